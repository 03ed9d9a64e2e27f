//! Four attempts stay four.
//!
//! A service answers every request with 503, and a node with item retry asks it for one item. With
//! a retry loop of its own inside the node, the two layers multiply. An edge marks its error, so
//! item retry knows that the call has been retried already.
//!
//!     cargo run --example edge

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use steadline::{RunError, edge, transform};
use steadline_connectors::http;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpListener;
use tokio::time::sleep;

async fn ask(url: &str, client: &reqwest::Client) -> reqwest::Result<String> {
    client
        .get(url)
        .send()
        .await?
        .error_for_status()?
        .text()
        .await
}

// The lint that is silenced here exists to point out this very loop.
#[transform(item_retry = 3, allow(nested_retry))]
async fn with_a_loop(url: &str, client: &reqwest::Client) -> reqwest::Result<String> {
    for _ in 0..3 {
        match ask(url, client).await {
            Ok(answer) => return Ok(answer),
            Err(_) => sleep(Duration::from_millis(20)).await,
        }
    }
    ask(url, client).await
}

#[edge(idempotent = true, retries = 3)]
async fn ask_again(url: &str, client: &reqwest::Client) -> reqwest::Result<String> {
    ask(url, client).await
}

#[transform(item_retry = 3)]
async fn with_an_edge(url: &str, client: &reqwest::Client) -> anyhow::Result<String> {
    Ok(ask_again(url, client).await?)
}

#[transform(item_retry = 3)]
async fn with_the_client(url: &str, client: &http::Client) -> Result<String, http::Error> {
    Ok(client.get(url).send().await?.text()?.to_owned())
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let url = format!("http://{}/stock", listener.local_addr()?);
    let requests = Arc::new(AtomicU32::new(0));
    tokio::spawn(fail_every_request(listener, requests.clone()));

    let count = |how: &str, result: Result<String, RunError>| {
        let requests = requests.swap(0, Ordering::Relaxed);
        if let Err(error) = result {
            println!("{how:<16}{requests:>3} requests, then {}", error.verdict());
        }
        requests
    };
    let plain = reqwest::Client::builder().no_proxy().build()?;
    let ours = http::Client::builder().no_proxy().build()?;
    let counts = [
        count("a loop", with_a_loop(plain.clone()).call(url.clone()).await),
        count("#[edge]", with_an_edge(plain).call(url.clone()).await),
        count("the HTTP client", with_the_client(ours).call(url).await),
    ];
    anyhow::ensure!(counts == [16, 4, 4]);
    Ok(())
}

async fn fail_every_request(
    listener: TcpListener,
    requests: Arc<AtomicU32>,
) -> std::io::Result<()> {
    loop {
        let (mut socket, _) = listener.accept().await?;
        let mut lines = BufReader::new(&mut socket).lines();
        while lines
            .next_line()
            .await?
            .is_some_and(|line| !line.is_empty())
        {}
        requests.fetch_add(1, Ordering::Relaxed);
        let answer = "HTTP/1.1 503 Service Unavailable\r\nconnection: close\r\n\r\n";
        socket.write_all(answer.as_bytes()).await?;
    }
}
