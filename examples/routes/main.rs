//! Measures flight routes with the help of a service that often fails.
//!
//!     cargo run --release --example routes
//!     cargo run --release --example routes -- --routes FILE --airports FILE --out DIR

mod directory;
mod flags;
mod sample;
#[cfg(test)]
mod tests;

use std::process::ExitCode;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use steadline::{Pipeline, Report, transform};
use steadline_connectors::dead_letters::DeadLetterFile;
use steadline_connectors::{csv, http, jsonl};

use crate::directory::Position;
use crate::flags::Files;

#[derive(Clone, Deserialize, Serialize)]
struct Route {
    origin: String,
    destination: String,
    count: u64,
}

#[derive(Serialize)]
struct Measured {
    #[serde(flatten)]
    route: Route,
    km: f64,
}

/// The client tries again after a 503, a 429 or a dropped connection. An unknown airport is a 404,
/// which no retry would mend, so that route becomes a dead letter.
#[transform(concurrency = 32, on_item_failure = dead_letter)]
async fn measure(route: &Route, client: &http::Client, url: &str) -> Result<Measured, http::Error> {
    let ends = [("from", &route.origin), ("to", &route.destination)];
    let [from, to]: [Position; 2] = client.get(url).query(&ends).send().await?.json()?;
    Ok(Measured {
        route: route.clone(),
        km: from.km_to(to),
    })
}

async fn run(files: &Files, stop: impl Future) -> anyhow::Result<Report> {
    let url = directory::serve(&files.airports).await?;
    let client = http::Client::builder().no_proxy().build()?;
    let rejected = DeadLetterFile::new(&files.rejected);

    let report = Pipeline::new(csv::source::<Route>(&files.routes).dead_letters(rejected.sink()))
        .then(measure(client, url).dead_letters(rejected.sink()))
        .to(jsonl::sink(&files.measured))
        .checkpoint(&files.checkpoint)
        .progress()
        .run_until(stop, Duration::from_secs(10))
        .await?;
    Ok(report)
}

#[tokio::main]
async fn main() -> anyhow::Result<ExitCode> {
    let files = Files::from_flags()?;
    let report = run(&files, steadline::stop_signal()).await?;
    println!("{report}\n");
    if report.stopped() {
        eprintln!("run again with `--out {}` to carry on", files.out.display());
        return Ok(ExitCode::FAILURE);
    }
    println!("{files}");
    Ok(ExitCode::SUCCESS)
}
