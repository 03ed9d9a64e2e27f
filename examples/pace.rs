//! A node finds its service's limit, and follows it.
//!
//! A server on loopback allows 100 calls a second, then 30, then 200, and answers the rest with a bare
//! 429. The node is told none of this.
//!
//!     cargo run --example pace
//!     cargo run --example pace -- --serve 127.0.0.1:9090

use std::convert::Infallible;
use std::time::Duration;

use clap::Parser;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Response, StatusCode};
use hyper_util::rt::TokioIo;
use steadline::testing::{Limit, Service};
use steadline::{Monitor, Pipeline, transform};
use tokio::net::TcpListener;
use tokio::time::sleep;

const ITEMS: usize = 3000;

/// The calls a second that the server allows, and the second from which it does.
const LIMITS: [(f64, u64); 3] = [(100.0, 0), (30.0, 8), (200.0, 16)];

/// Calls a server whose limit keeps changing, and prints the pace that it finds.
#[derive(Parser)]
struct Flags {
    /// Serve a live page, metrics and health checks here, such as 127.0.0.1:9090
    #[arg(long, value_name = "ADDRESS")]
    serve: Option<String>,
}

#[transform(concurrency = auto)]
async fn fetch(url: &str, client: &reqwest::Client) -> anyhow::Result<()> {
    client.get(url).send().await?.error_for_status()?;
    Ok(())
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let flags = Flags::parse();
    let client = reqwest::Client::builder().no_proxy().build()?;
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let urls = vec![format!("http://{}/", listener.local_addr()?); ITEMS];
    let mut service = Service::new().latency(Duration::from_millis(20)..=Duration::from_millis(60));
    for (rate, from) in LIMITS {
        service = service.limit_from(Duration::from_secs(from), Limit::token_bucket(rate, 10));
    }
    tokio::spawn(serve(listener, service.clone()));

    let mut job = Pipeline::iter(urls).then(fetch(client)).discard();
    if let Some(address) = flags.serve {
        println!("watch it at http://{}/", job.serve(address)?.address());
    }
    tokio::spawn(show(job.monitor(), service.clone()));
    let report = job.run().await?;
    println!("{report}\n{} calls for {ITEMS} items", service.calls());
    Ok(())
}

async fn show(monitor: Monitor, service: Service) {
    println!("second  allowed  served  refused  pace found");
    let counts = || (service.served(), service.calls() - service.served());
    for second in 0.. {
        let before = counts();
        sleep(Duration::from_secs(1)).await;
        let now = counts();
        let (served, refused) = (now.0 - before.0, now.1.saturating_sub(before.1));
        let allowed = LIMITS
            .iter()
            .rfind(|(_, from)| *from <= second)
            .map_or(0.0, |it| it.0);
        let pace = monitor.report().node("fetch").and_then(|node| node.pace);
        let pace = pace.map_or("none".to_owned(), |pace| format!("{pace:.0}"));
        println!("{second:>6}  {allowed:>7}  {served:>6}  {refused:>7}  {pace:>10}");
    }
}

async fn serve(listener: TcpListener, service: Service) -> std::io::Result<()> {
    loop {
        let (socket, _) = listener.accept().await?;
        let service = service.clone();
        let answer = service_fn(move |_| respond(service.clone()));
        tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(socket), answer));
    }
}

async fn respond(service: Service) -> Result<Response<String>, Infallible> {
    let mut response = Response::default();
    if service.call().await.is_err() {
        *response.status_mut() = StatusCode::TOO_MANY_REQUESTS;
    }
    Ok(response)
}

#[cfg(test)]
mod tests {
    use std::iter;

    use super::*;

    /// What each of two copies gets of a limit of 100 calls a second, in the 12 s that they share it.
    async fn parts(limit: Limit) -> anyhow::Result<[u64; 2]> {
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let url = format!("http://{}/", listener.local_addr()?);
        tokio::spawn(serve(listener, Service::new().limit(limit)));
        let start = || {
            let client = reqwest::Client::builder().no_proxy().build()?;
            let mut job = Pipeline::iter(iter::repeat(url.clone()))
                .then(fetch(client))
                .discard();
            let monitor = job.monitor();
            tokio::spawn(job.run());
            anyhow::Ok(move || monitor.report().node("fetch").map_or(0, |it| it.delivered))
        };
        let first = start()?;
        sleep(Duration::from_secs(3)).await;
        let (head_start, second) = (first(), start()?);
        sleep(Duration::from_secs(12)).await;
        Ok([first() - head_start, second()])
    }

    #[tokio::test]
    async fn two_copies_share_the_servers_limit() -> anyhow::Result<()> {
        let (bucket, window) = tokio::try_join!(
            parts(Limit::token_bucket(100.0, 10)),
            parts(Limit::fixed_window(100, Duration::from_secs(1))),
        )?;
        println!("bucket {bucket:?}, window {window:?}");
        for [first, second] in [bucket, window] {
            assert!(
                4 * first.min(second) > first + second,
                "{first} and {second}"
            );
            assert!(first + second > 600, "{first} and {second}");
        }
        Ok(())
    }
}
