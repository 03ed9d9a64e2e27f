//! Calls that survive a crash, beside durare, with files and with PostgreSQL.
//!
//! 64 calls are in flight. Each does nothing and gives 100 bytes, which are stored. Steadline syncs an
//! intent before each call too. The ways take turns, and rates are medians.
//!
//!     benches/run journal

use std::env;
use std::fs::File;
use std::io::Write;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use durare::{DurableContext, DurableEngine, WorkflowOptions};
use futures::{StreamExt, TryStreamExt, stream};
use steadline::checkpoint::Checkpoint;
use steadline::{Output, Pipeline, source, transform};
use steadline_connectors::postgres::Postgres;

const ROUNDS: usize = 3;
const IN_FLIGHT: usize = 64;

static CALLS: AtomicU64 = AtomicU64::new(0);

fn result() -> String {
    CALLS.fetch_add(1, Relaxed);
    "x".repeat(100)
}

#[source]
async fn numbers(#[output] out: &mut Output<u64>, count: u64) -> std::io::Result<()> {
    let mut out = out.positions::<u64>()?;
    for number in 0..count {
        out.send(number, number).await?;
    }
    Ok(())
}

#[transform(concurrency = IN_FLIGHT, idempotent = false)]
async fn call(_number: &u64) -> String {
    result()
}

async fn steadline(checkpoint: Checkpoint, calls: u64) -> Result<Duration> {
    let job = Pipeline::new(numbers(calls)).then(call()).discard();
    let began = Instant::now();
    job.checkpoint(checkpoint).run().await?;
    Ok(began.elapsed())
}

#[durare::step]
async fn step(ctx: &DurableContext) -> durare::Result<String> {
    Ok(result())
}

#[durare::workflow]
async fn steps(ctx: DurableContext, count: u64) -> durare::Result<()> {
    for _ in 0..count {
        step(&ctx).await?;
    }
    Ok(())
}

/// Making its tables is not timed.
async fn durare(url: &str, calls: u64, each: u64) -> Result<Duration> {
    let engine = Arc::new(DurableEngine::connect(url).await?.build().await?);
    let workflow = async |_| {
        let handle = engine.start_with(Steps, each, WorkflowOptions::default());
        handle.await?.await
    };
    let began = Instant::now();
    let workflows = stream::iter(0..calls / each).map(workflow);
    workflows
        .buffer_unordered(IN_FLIGHT)
        .try_collect::<()>()
        .await?;
    let took = began.elapsed();
    engine.shutdown(Duration::from_secs(5)).await?;
    Ok(took)
}

/// The intents of all the calls in flight and then their results, each appended with one sync.
fn limit(path: &Path, calls: u64) -> Result<Duration> {
    let (mut file, began) = (File::create(path)?, Instant::now());
    for _ in 0..calls / IN_FLIGHT as u64 {
        file.write_all(&[0; 16 * IN_FLIGHT])?;
        file.sync_data()?;
        file.write_all(String::from_iter((0..IN_FLIGHT).map(|_| result())).as_bytes())?;
        file.sync_data()?;
    }
    Ok(began.elapsed())
}

#[derive(Debug, Clone, Copy)]
enum Way {
    Limit,
    Files,
    Postgres,
    /// With this many steps to a workflow.
    DurareSqlite(u64),
    DurarePostgres(u64),
}

const WAYS: [(Way, u64); 7] = [
    (Way::Limit, 64_000),
    (Way::Files, 128_000),
    (Way::Postgres, 64_000),
    (Way::DurareSqlite(1), 2_560),
    (Way::DurareSqlite(200), 12_800),
    (Way::DurarePostgres(1), 2_560),
    (Way::DurarePostgres(200), 12_800),
];

#[tokio::main]
async fn main() -> Result<()> {
    // So that it is never some other `DATABASE_URL` that is used.
    env::var("STEADLINE_POSTGRES_HOME").context("run this through `tests/services postgres`")?;
    let url = env::var("DATABASE_URL")? + "?sslmode=disable";
    let db = Postgres::new(&url)?;
    let fsync = db.read(async |tx| Ok(tx.query_one_scalar::<String, _>("SHOW fsync", &[]).await?));
    ensure!(fsync.await? == "on", "set STEADLINE_POSTGRES_FSYNC=on");

    let mut rates = WAYS.map(|_| Vec::new());
    for round in 0..ROUNDS {
        for ((way, calls), rates) in WAYS.into_iter().zip(&mut rates) {
            let folder = tempfile::tempdir()?;
            let path = folder.path().join("store");
            let took = match way {
                Way::Limit => limit(&path, calls)?,
                Way::Files => steadline(path.into(), calls).await?,
                Way::Postgres => steadline(db.store(&round.to_string()).into(), calls).await?,
                Way::DurareSqlite(each) => {
                    durare(&format!("sqlite://{}", path.display()), calls, each).await?
                }
                Way::DurarePostgres(each) => durare(&url, calls, each).await?,
            };
            ensure!(CALLS.swap(0, Relaxed) == calls, "{way:?} made other calls");
            rates.push(calls as f64 / took.as_secs_f64());
        }
    }
    for ((way, _), mut rates) in WAYS.into_iter().zip(rates) {
        rates.sort_by(f64::total_cmp);
        let (way, [low, median, high]) = (
            format!("{way:?}"),
            [0, ROUNDS / 2, ROUNDS - 1].map(|it| rates[it]),
        );
        println!("{way:<22}{median:>8.0} calls a second ({low:.0} to {high:.0})");
    }
    Ok(())
}
