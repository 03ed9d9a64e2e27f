//! Measures flight routes with the help of a service that often fails.
//!
//!     cargo run --release --example routes
//!     cargo run --release --example routes -- --routes FILE --airports FILE --out DIR
//!     cargo run --release --example routes -- --serve 127.0.0.1:9090

mod directory;
mod flags;
mod sample;
#[cfg(test)]
mod tests;

use std::process::ExitCode;
use std::time::Duration;

use clap::Parser;
use serde::{Deserialize, Serialize};
use steadline::{Job, Pipeline, stop_signal, transform};
use steadline_connectors::dead_letters::DeadLetterFile;
use steadline_connectors::{csv, http, jsonl};

use crate::directory::Position;
use crate::flags::{Files, Flags};

const GRACE: Duration = Duration::from_secs(10);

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

async fn job(files: &Files) -> anyhow::Result<Job> {
    let url = directory::serve(&files.airports).await?;
    let client = http::Client::builder().no_proxy().build()?;
    let rejected = DeadLetterFile::new(&files.rejected);

    let job = Pipeline::new(csv::source::<Route>(&files.routes).dead_letters(rejected.sink()))
        .then(measure(client, url).dead_letters(rejected.sink()))
        .to(jsonl::sink(&files.measured))
        .checkpoint(&files.checkpoint)
        .progress();
    Ok(job)
}

#[tokio::main]
async fn main() -> anyhow::Result<ExitCode> {
    let flags = Flags::parse();
    let files = Files::from_flags(&flags)?;
    let mut job = job(&files).await?;
    let server = flags.serve.map(|it| job.serve(it)).transpose()?;
    if let Some(server) = &server {
        println!("watch it at http://{}/, until Ctrl-C", server.address());
    }
    let report = job.run_until(stop_signal(), GRACE).await?;
    println!("{report}\n");
    if report.stopped() {
        eprintln!("run again with `--out {}` to carry on", files.out.display());
        return Ok(ExitCode::FAILURE);
    }
    println!("{files}");
    if server.is_some() {
        stop_signal().await;
    }
    Ok(ExitCode::SUCCESS)
}
