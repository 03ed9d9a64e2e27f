//! The PostgreSQL sink beside plain inserts and bare COPY, and what tokens cost.
//!
//! Every way of loading uses one connection without TLS, and commits 5,000 rows at a time to a table
//! with no index. The ways take turns, and times are medians.
//!
//!     STEADLINE_POSTGRES_FSYNC=on tests/services postgres -- cargo bench --bench postgres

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

const ROUNDS: usize = 7;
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

const WAYS: [(Way, i64); 6] = [
    (Way::PipelinedInserts, 20_000),
    (Way::BareCopy, 500_000),
    (Way::SinkWithoutTokens, 500_000),
    (Way::Sink, 500_000),
    (Way::CommitWithoutTokens, 300),
    (Way::CommitWithTokens, 300),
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
    let flights = &*Vec::from_iter((0..500_000).map(flight)).leak();
    let mut rates = WAYS.map(|_| Vec::new());
    for _ in 0..ROUNDS {
        for ((way, rows), rates) in WAYS.into_iter().zip(&mut rates) {
            client.batch_execute("TRUNCATE flights").await?;
            let started = Instant::now();
            load(way, &mut client, &db, &flights[..rows as usize]).await?;
            rates.push(rows as f64 / started.elapsed().as_secs_f64());
            let count: i64 = client
                .query_one_scalar("SELECT count(*) FROM flights", &[])
                .await?;
            ensure!(count == rows);
        }
    }
    for ((way, _), mut rates) in WAYS.into_iter().zip(rates) {
        rates.sort_by(f64::total_cmp);
        let (way, [least, median, most]) = (
            format!("{way:?}"),
            [0, ROUNDS / 2, ROUNDS - 1].map(|it| rates[it]),
        );
        println!("{way:<20} {median:>9.0} rows/s ({least:.0} to {most:.0})");
    }
    Ok(())
}
