//! The MySQL and SQLite sinks and sources beside their bare drivers, and their memory at two sizes.
//!
//! Every way of loading uses one connection, and commits 5,000 rows at a time to a table with a primary
//! key. The ways take turns, and times are medians. A name after `--` picks one database.
//!
//!     benches/run sql

use std::hint::black_box;
use std::path::Path;
use std::time::Instant;
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use steadline::{Job, Pipeline};
use steadline_connectors::mysql::MySql;
use steadline_connectors::mysql::mysql_async::prelude::Queryable;
use steadline_connectors::mysql::mysql_async::{Conn, Value};
use steadline_connectors::sql::Client;
use steadline_connectors::sql::backend::{Decode, Encode};
use steadline_connectors::sqlite::Sqlite;
use steadline_connectors::sqlite::rusqlite::{Connection, ToSql, params_from_iter};
use tokio::process::Command;

const ROWS: usize = 1_000_000;
const ROUNDS: usize = 7;
/// Memory is measured at this many rows, and at ten times as many.
const COPIED: usize = 200_000;
const BATCH: usize = 5_000;
const COLUMNS: &str = "(id INTEGER PRIMARY KEY, route VARCHAR(20), km DOUBLE)";
const SELECT: &str = "SELECT id, route, km FROM flights";

/// They tell a copy of this program where to copy how many rows.
const ADDRESS: &str = "STEADLINE_MEMORY_ADDRESS";
const COUNT: &str = "STEADLINE_MEMORY_ROWS";

struct Flight {
    id: i64,
    route: String,
    km: f64,
}

fn flight(id: i64) -> Flight {
    Flight {
        id,
        route: format!("AKL-{id:08}"),
        km: id as f64 / 7.0,
    }
}

fn insert(rows: usize) -> String {
    format!(
        "INSERT INTO flights VALUES {}",
        vec!["(?,?,?)"; rows].join(",")
    )
}

trait Takes:
    Encode<i64> + Encode<String> + Encode<f64> + Decode<i64> + Decode<String> + Decode<f64>
{
}

impl<D: Encode<i64> + Encode<String> + Encode<f64> + Decode<i64> + Decode<String> + Decode<f64>>
    Takes for D
{
}

fn sink<D: Takes, T: AsRef<Flight> + Send + Sync + 'static>(
    db: &Client<D>,
    table: &str,
    rows: Pipeline<T>,
) -> Job {
    rows.to(db.table(table).insert(["id", "route", "km"], |it: &T| {
        let it = it.as_ref();
        [&it.id, &it.route, &it.km]
    }))
}

impl AsRef<Flight> for Flight {
    fn as_ref(&self) -> &Self {
        self
    }
}

fn scan<D: Takes>(db: &Client<D>) -> Pipeline<Flight> {
    Pipeline::new(db.scan(SELECT, ["id"]).source(|row| {
        Ok(Flight {
            id: row.try_get(0)?,
            route: row.try_get(1)?,
            km: row.try_get(2)?,
        })
    }))
}

/// A connection that does not go through the connector.
enum Bare {
    MySql(Conn),
    Sqlite(Connection),
}

impl Bare {
    async fn run(&mut self, statement: &str) -> Result<()> {
        match self {
            Self::MySql(it) => it.query_drop(statement).await?,
            Self::Sqlite(it) => it.execute_batch(statement)?,
        }
        Ok(())
    }

    async fn empty(&mut self, table: &str) -> Result<()> {
        self.run(&format!(
            "DROP TABLE IF EXISTS {table}; CREATE TABLE {table} {COLUMNS}"
        ))
        .await
    }

    /// With one row in a statement, the driver sends MariaDB the whole batch in one request.
    async fn write(&mut self, flights: &[Flight], rows: usize) -> Result<()> {
        let insert = insert(rows);
        for batch in flights.chunks(BATCH) {
            self.run("BEGIN").await?;
            match self {
                Self::MySql(connection) => {
                    let row = |it: &Flight| [Value::from(it.id), (&it.route).into(), it.km.into()];
                    let each = batch
                        .chunks(rows)
                        .map(|it| Vec::from_iter(it.iter().flat_map(row)));
                    connection.exec_batch(&insert, Vec::from_iter(each)).await?;
                }
                Self::Sqlite(connection) => {
                    let mut statement = connection.prepare_cached(&insert)?;
                    for rows in batch.chunks(rows) {
                        let values = rows
                            .iter()
                            .flat_map(|it| [&it.id as &dyn ToSql, &it.route, &it.km]);
                        statement.execute(params_from_iter(values))?;
                    }
                }
            }
            self.run("COMMIT").await?;
        }
        Ok(())
    }

    /// One query for all rows, which could not be resumed.
    async fn read(&mut self) -> Result<usize> {
        let (query, mut count) = (format!("{SELECT} ORDER BY id"), 0);
        let mut take = |(id, route, km)| {
            black_box(Flight { id, route, km });
            count += 1;
        };
        match self {
            Self::MySql(connection) => {
                let mut rows = connection.exec_iter(query, ()).await?;
                while let Some(row) = rows.next().await? {
                    take(steadline_connectors::mysql::mysql_async::from_row(row));
                }
            }
            Self::Sqlite(connection) => {
                for row in connection
                    .prepare_cached(&query)?
                    .query_map([], |it| it.try_into())?
                {
                    take(row?);
                }
            }
        }
        Ok(count)
    }
}

#[derive(Debug, Clone, Copy)]
enum Way {
    /// With this many rows in a statement.
    BareInserts(usize),
    Sink,
    BareQuery,
    Source,
    /// In a job with a checkpoint.
    SavedSource,
}

/// The sink is held to the best of the bare ways of writing.
async fn race<D: Takes>(db: &Client<D>, bare: &mut Bare, sizes: &[usize]) -> Result<()> {
    let flights = &*Vec::from_iter((0..ROWS as i64).map(flight)).leak();
    let writes = sizes.iter().map(|&it| Way::BareInserts(it));
    let ways =
        Vec::from_iter(writes.chain([Way::Sink, Way::BareQuery, Way::Source, Way::SavedSource]));
    let mut rates = vec![Vec::new(); ways.len()];
    for _ in 0..ROUNDS {
        for (&way, rates) in ways.iter().zip(&mut rates) {
            if matches!(way, Way::BareInserts(_) | Way::Sink) {
                bare.empty("flights").await?;
            }
            let (folder, started) = (tempfile::tempdir()?, Instant::now());
            match way {
                Way::BareInserts(rows) => bare.write(flights, rows).await?,
                Way::Sink => _ = sink(db, "flights", Pipeline::iter(flights)).run().await?,
                Way::BareQuery => ensure!(bare.read().await? == ROWS),
                Way::Source | Way::SavedSource => {
                    let rows = scan(db).filter(|it| black_box(it).id < 0).discard();
                    let job = match way {
                        Way::Source => rows,
                        _ => rows.checkpoint(folder.path().join("job")),
                    };
                    ensure!(job.run().await?.nodes()[0].delivered == ROWS as u64);
                }
            }
            rates.push(ROWS as f64 / started.elapsed().as_secs_f64());
        }
    }
    let mut best = 0;
    for (place, way) in ways.iter().enumerate() {
        let rate = |place: usize| median(rates[place].clone());
        print!("  {:<18} {:>9.0} rows/s", format!("{way:?}"), rate(place));
        if let Way::Sink | Way::Source | Way::SavedSource = way {
            let ratios = rates[place]
                .iter()
                .zip(&rates[best])
                .map(|(it, bare)| it / bare);
            print!(", {:.2} times {:?}", median(ratios.collect()), ways[best]);
        } else if matches!(way, Way::BareQuery) || rate(place) > rate(best) {
            best = place;
        }
        println!();
    }
    Ok(())
}

fn median(mut figures: Vec<f64>) -> f64 {
    figures.sort_by(f64::total_cmp);
    figures[figures.len() / 2]
}

/// Fills one table and copies it to another, with a checkpoint, and prints Linux's `VmHWM`.
async fn copy<D: Takes>(db: &Client<D>, rows: i64) -> Result<()> {
    let folder = tempfile::tempdir()?;
    sink(db, "flights", Pipeline::iter((0..rows).map(flight)))
        .run()
        .await?;
    let report = sink(db, "copied", scan(db))
        .checkpoint(folder.path().join("job"))
        .run()
        .await?;
    ensure!(report.nodes().iter().all(|it| it.delivered == rows as u64));
    let status = fs::read_to_string("/proc/self/status")?;
    let peak = (status.lines()).find_map(|it| it.strip_prefix("VmHWM:")?.strip_suffix("kB"));
    let megabytes = peak.context("no peak")?.trim().parse::<f64>()? * 1024.0 / 1e6;
    println!("  a copy of {rows:>8} rows: {megabytes:.1} MB");
    Ok(())
}

async fn weigh(bare: &mut Bare, address: &str) -> Result<()> {
    for rows in [COPIED, 10 * COPIED] {
        bare.empty("flights").await?;
        bare.empty("copied").await?;
        let mut copy = Command::new(env::current_exe()?);
        copy.env(ADDRESS, address).env(COUNT, rows.to_string());
        ensure!(copy.status().await?.success());
    }
    Ok(())
}

#[tokio::main]
async fn main() -> Result<()> {
    if let (Ok(address), Ok(rows)) = (env::var(ADDRESS), env::var(COUNT)) {
        return match address.starts_with("mysql:") {
            true => copy(&MySql::new(&address)?, rows.parse()?).await,
            false => copy(&Sqlite::new(address)?, rows.parse()?).await,
        };
    }
    let chosen = env::args().skip(1).find(|it| !it.starts_with('-'));
    let names = ["sqlite", "mysql", "mariadb"].into_iter();
    for name in names.filter(|it| chosen.as_ref().is_none_or(|name| name == it)) {
        println!("{name}");
        if name == "sqlite" {
            let folder = tempfile::tempdir()?;
            let path = folder.path().join("flights.db").display().to_string();
            let mut bare = Bare::Sqlite(Connection::open(&path)?);
            race(&Sqlite::new(&path)?, &mut bare, &[1, 100]).await?;
            weigh(&mut bare, &path).await?;
        } else {
            let home = env::var("STEADLINE_MYSQL_HOME")
                .context("run this through `tests/services mysql --`")?;
            let url = fs::read_to_string(Path::new(&home).join(name).join("url"))?;
            let mut bare = Bare::MySql(Conn::from_url(format!("{url}?prefer_socket=false")).await?);
            let sizes: &[usize] = if name == "mariadb" {
                &[1, 1000]
            } else {
                &[1000, BATCH]
            };
            race(&MySql::new(&url)?, &mut bare, sizes).await?;
            weigh(&mut bare, &url).await?;
        }
    }
    Ok(())
}
