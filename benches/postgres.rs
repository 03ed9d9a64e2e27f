//! The PostgreSQL sink beside plain inserts and bare COPY, and what tokens cost.
//!
//! Every way of loading uses one connection without TLS, and commits 5,000 rows at a time to a table
//! with no index. The ways take turns, and times are medians.
//!
//!     benches/run postgres

use std::env;
use std::pin::pin;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use futures::future::try_join_all;
use steadline::Pipeline;
use steadline_connectors::postgres::{Postgres, Table};
use tokio_postgres::binary_copy::BinaryCopyInWriter;
use tokio_postgres::types::{ToSql, Type};
use tokio_postgres::{Client, NoTls};

const BATCH: usize = 5_000;
const INSERT: &str = "INSERT INTO flights VALUES ($1, $2, $3)";

struct Flight {
    id: i64,
    route: String,
    km: f64,
}

impl Flight {
    fn values(&self) -> [&(dyn ToSql + Sync); 3] {
        [&self.id, &self.route, &self.km]
    }
}

#[derive(Debug, Clone, Copy)]
enum Way {
    /// One prepared statement for each row, all of a batch sent without waiting.
    PipelinedInserts,
    BareCopy,
    SinkWithoutTokens,
    Sink,
    /// One row in each transaction.
    CommitWithoutTokens,
    CommitWithTokens,
}

/// Ways that are compared with the one before, each with its rows, and how many rounds they get.
/// The disk's speed drifts, so short turns and many rounds keep the comparison steady.
const RACES: [(&[(Way, usize)], usize); 2] = [
    (
        &[
            (Way::PipelinedInserts, 5_000),
            (Way::BareCopy, 100_000),
            (Way::SinkWithoutTokens, 100_000),
            (Way::Sink, 100_000),
        ],
        31,
    ),
    (
        &[(Way::CommitWithoutTokens, 50), (Way::CommitWithTokens, 50)],
        201,
    ),
];

async fn load(
    way: Way,
    client: &mut Client,
    db: &Postgres,
    flights: &'static [Flight],
) -> Result<()> {
    match way {
        Way::PipelinedInserts => {
            let insert = client.prepare(INSERT).await?;
            for batch in flights.chunks(BATCH) {
                let tx = client.transaction().await?;
                try_join_all(batch.iter().map(|it| tx.execute_raw(&insert, it.values()))).await?;
                tx.commit().await?;
            }
        }
        Way::BareCopy => {
            let copy = client
                .prepare("COPY flights FROM STDIN (FORMAT binary)")
                .await?;
            for batch in flights.chunks(BATCH) {
                let types = [Type::INT8, Type::TEXT, Type::FLOAT8];
                let mut writer = pin!(BinaryCopyInWriter::new(
                    client.copy_in(&copy).await?,
                    &types
                ));
                for flight in batch {
                    writer.as_mut().write(&flight.values()).await?;
                }
                writer.finish().await?;
            }
        }
        Way::SinkWithoutTokens => sink(db.table("flights").without_tokens(), flights).await?,
        Way::Sink => sink(db.table("flights"), flights).await?,
        Way::CommitWithoutTokens => commit_each(db, flights).await?,
        Way::CommitWithTokens => commit_each(&db.with_tokens(), flights).await?,
    }
    Ok(())
}

async fn sink(table: Table, flights: &'static [Flight]) -> Result<()> {
    let sink = table.insert(["id", "route", "km"], |it: &&Flight| it.values());
    Pipeline::iter(flights).to(sink.batch(BATCH)).run().await?;
    Ok(())
}

async fn commit_each(db: &Postgres, flights: &[Flight]) -> Result<()> {
    for flight in flights {
        db.commit(async |tx| {
            Ok(tx
                .execute(&tx.prepare_cached(INSERT).await?, &flight.values())
                .await?)
        })
        .await?;
    }
    Ok(())
}

#[tokio::main]
async fn main() -> Result<()> {
    env::var("STEADLINE_POSTGRES_HOME").context("run this through `tests/services postgres --`")?;
    let url = env::var("DATABASE_URL")? + "?sslmode=disable";
    let db = Postgres::builder(&url).connections(1).build()?;
    let (mut client, connection) = tokio_postgres::connect(&url, NoTls).await?;
    tokio::spawn(connection);
    client
        .batch_execute("CREATE TABLE flights (id bigint, route text, km float8)")
        .await?;

    let flight = |id| Flight {
        id,
        route: format!("AKL-{id:08}"),
        km: id as f64 / 7.0,
    };
    let flights = &*Vec::from_iter((0..100_000).map(flight)).leak();
    for (ways, rounds) in RACES {
        let mut rates = vec![Vec::new(); ways.len()];
        for _ in 0..rounds {
            for (&(way, rows), rates) in ways.iter().zip(&mut rates) {
                client.batch_execute("TRUNCATE flights").await?;
                let started = Instant::now();
                load(way, &mut client, &db, &flights[..rows]).await?;
                rates.push(rows as f64 / started.elapsed().as_secs_f64());
                let count: i64 = client
                    .query_one_scalar("SELECT count(*) FROM flights", &[])
                    .await?;
                ensure!(count == rows as i64);
            }
        }
        for (place, (way, _)) in ways.iter().enumerate() {
            print!(
                "{:<20} {:>9.0} rows/s",
                format!("{way:?}"),
                median(rates[place].clone())
            );
            if place > 0 {
                let ratios = rates[place]
                    .iter()
                    .zip(&rates[place - 1])
                    .map(|(it, before)| it / before);
                print!(", {:.3} times the way above", median(ratios.collect()));
            }
            println!();
        }
    }
    Ok(())
}

fn median(mut figures: Vec<f64>) -> f64 {
    figures.sort_by(f64::total_cmp);
    figures[figures.len() / 2]
}
