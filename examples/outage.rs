//! An outage costs time, not items.
//!
//! A rates service goes down for a second, and later drops the connection that the node holds. The
//! breaker pauses the node for the first, and a restart opens a new connection for the second.
//!
//!     cargo run --example outage

use std::io;
use std::time::Duration;

use steadline::{Mark, Pipeline, transform};
use tokio::time::{Instant, sleep};

#[transform(
    item_retry(retries = 2, backoff = exponential("20ms")),
    circuit_breaker(when_open = pause, failures = 3, open_for = "400ms", max_pause = "10s"),
    node_restart(restarts = 3, backoff = constant("100ms")),
)]
async fn price(order: &u32, #[setup] rates: &mut Connection) -> io::Result<u32> {
    match rates.quote(*order).await {
        // No retry of the item can mend this: the node needs a new connection.
        Err(lost) if lost.kind() == io::ErrorKind::BrokenPipe => Ok(Err(lost).broken()?),
        quoted => quoted,
    }
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    tracing_subscriber::fmt()
        .with_target(false)
        .without_time()
        .init();

    let started = Instant::now();
    let prices = Pipeline::iter(0..100)
        .then(price(move || Connection::open(started)))
        .collect()
        .await?;

    anyhow::ensure!(prices.iter().copied().eq((0..100).map(|order| order * 3)));
    println!(
        "all {} orders were priced, once each and in order",
        prices.len()
    );
    Ok(())
}

/// A connection to a pretend service.
struct Connection {
    service_started: Instant,
    calls_left: u32,
}

impl Connection {
    async fn open(service_started: Instant) -> io::Result<Self> {
        println!("opening a connection");
        Ok(Self {
            service_started,
            calls_left: 70,
        })
    }

    async fn quote(&mut self, order: u32) -> io::Result<u32> {
        sleep(Duration::from_millis(10)).await;
        if (300..1300).contains(&self.service_started.elapsed().as_millis()) {
            return Err(io::ErrorKind::TimedOut.into());
        }
        self.calls_left = self
            .calls_left
            .checked_sub(1)
            .ok_or(io::ErrorKind::BrokenPipe)?;
        Ok(order * 3)
    }
}
