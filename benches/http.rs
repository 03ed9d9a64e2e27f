//! The HTTP client beside bare reqwest, on loopback.
//!
//! The server does next to nothing, on the client's own thread, so that no time passes in waking
//! another and the client's share is as large as it can be. Bare reqwest has no timeout, so it also
//! runs with one. The clients take turns, and each figure is a median.
//!
//!     benches/run http

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use bytes::Bytes;
use futures::future::try_join_all;
use reqwest::Method;
use steadline_connectors::http::Client;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};

const ROUNDS: usize = 121;

struct Load {
    name: &'static str,
    /// The lengths of the two bodies. A request with none is a GET.
    request: usize,
    response: usize,
    concurrency: usize,
    /// How many requests each of those makes in a round.
    requests: usize,
}

const LOADS: [Load; 4] = [
    Load {
        name: "GET of 256 B",
        request: 0,
        response: 256,
        concurrency: 1,
        requests: 512,
    },
    Load {
        name: "GET of 256 B, 32 at once",
        request: 0,
        response: 256,
        concurrency: 32,
        requests: 16,
    },
    Load {
        name: "POST of 2 KiB with a token",
        request: 2 << 10,
        response: 64,
        concurrency: 1,
        requests: 512,
    },
    Load {
        name: "GET of 1 MiB",
        request: 0,
        response: 1 << 20,
        concurrency: 1,
        requests: 16,
    },
];

async fn listen(load: &'static Load) -> Result<String> {
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let url = format!("http://{}/stock?sku=1", listener.local_addr()?);
    let reply = Bytes::from(format!(
        "HTTP/1.1 200 OK\r\ncontent-type: application/json\r\n\
        date: Sun, 06 Nov 1994 08:49:37 GMT\r\ncontent-length: {}\r\n\r\n{}",
        load.response,
        "1".repeat(load.response)
    ));
    tokio::spawn(async move {
        while let Ok((socket, _)) = listener.accept().await {
            tokio::spawn(serve(socket, load.request, reply.clone()));
        }
    });
    Ok(url)
}

async fn serve(socket: TcpStream, body: usize, reply: Bytes) -> Result<()> {
    socket.set_nodelay(true)?;
    let (mut socket, mut line, mut body) = (BufReader::new(socket), Vec::new(), vec![0; body]);
    while socket.read_until(b'\n', &mut line).await? > 0 {
        if line == b"\r\n" {
            if !body.is_empty() {
                socket.read_exact(&mut body).await?;
            }
            socket.write_all(&reply).await?;
        }
        line.clear();
    }
    Ok(())
}

/// The microseconds for one request.
async fn round(load: &Load, request: impl AsyncFn() -> Result<usize>) -> Result<f64> {
    let start = Instant::now();
    let lanes = (0..load.concurrency).map(async |_| {
        for _ in 0..load.requests {
            ensure!(request().await? == load.response);
        }
        Ok(())
    });
    try_join_all(lanes).await?;
    Ok(start.elapsed().as_secs_f64() * 1e6 / (load.concurrency * load.requests) as f64)
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    println!(
        "{:<28} {:>10} {:>10} {:>8} {:>15}",
        "µs a request", "reqwest", "Steadline", "cost", "over a timeout"
    );
    for load in &LOADS {
        let url = listen(load).await?;
        let bare = reqwest::Client::builder().no_proxy().build()?;
        let timed = reqwest::Client::builder()
            .no_proxy()
            .timeout(Duration::from_secs(30))
            .build()?;
        let ours = Client::builder().no_proxy().build()?;
        let body = (load.request > 0).then(|| Bytes::from(vec![b'1'; load.request]));
        let method = body.as_ref().map_or(Method::GET, |_| Method::POST);
        let by_reqwest = async |client: &reqwest::Client| {
            let mut request = client.request(method.clone(), &url);
            if let Some(body) = body.clone() {
                request = request.bearer_auth("token").body(body);
            }
            Ok(request
                .send()
                .await?
                .error_for_status()?
                .bytes()
                .await?
                .len())
        };
        let by_steadline = async || {
            let mut request = ours.request(method.clone(), &url);
            if let Some(body) = body.clone() {
                request = request.bearer_auth("token").body(body);
            }
            Ok(request.send().await?.bytes().len())
        };

        let mut rounds = Vec::new();
        for _ in 0..ROUNDS {
            let bare = round(load, async || by_reqwest(&bare).await).await?;
            let timed = round(load, async || by_reqwest(&timed).await).await?;
            let ours = round(load, by_steadline).await?;
            let cost = |peer: f64| (ours / peer - 1.0) * 100.0;
            rounds.push([bare, ours, cost(bare), cost(timed)]);
        }
        let [bare, ours, cost, over_timed] = [0, 1, 2, 3].map(|figure| {
            rounds.sort_by(|a, b| a[figure].total_cmp(&b[figure]));
            rounds[ROUNDS / 2][figure]
        });
        println!(
            "{:<28} {bare:>10.1} {ours:>10.1} {cost:>7.1}% {over_timed:>14.1}%",
            load.name
        );
    }
    Ok(())
}
