//! A job to watch, and a client that blocks, so that a paused clock stands still during a request.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::time::Duration;

use steadline::testing::{Faults, Service};
use steadline::{Job, Pipeline, Server, sink, transform};

pub(crate) const MANUAL: &str = include_str!("../../docs/guides/monitoring.md");

/// It would break out of a label, an attribute or an element that did not escape it.
pub(crate) const MARKUP: &str = "<img src=x onerror=alert(1)>\"\\\n</script>";

pub(crate) const fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

pub(crate) const fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

#[transform(concurrency = auto, on_item_failure = skip)]
pub(crate) async fn fetch(item: &u64, service: &Service) -> anyhow::Result<u64> {
    service.call().await?;
    Ok(*item)
}

#[sink]
pub(crate) async fn store(item: &u64, faults: &Faults) -> anyhow::Result<()> {
    Ok(faults.call(*item, async {}).await?)
}

/// An endless input through `fetch`.
pub(crate) fn fetching(service: Service) -> Job {
    let job = Pipeline::iter(0..).then(fetch(service.seed(1)));
    job.to(store(Faults::new())).seed(1)
}

pub(crate) fn serve(job: &mut Job) -> Server {
    job.serve("127.0.0.1:0").unwrap()
}

pub(crate) fn start(mut job: Job) -> Server {
    let server = serve(&mut job);
    tokio::spawn(job.run());
    server
}

pub(crate) struct Reply {
    pub(crate) status: u16,
    pub(crate) body: String,
}

pub(crate) fn request(address: SocketAddr, method: &str, path: &str, body: &str) -> Reply {
    let mut socket = TcpStream::connect(address).unwrap();
    let head = format!("Host: {address}\r\nContent-Length: {}", body.len());
    let message = format!("{method} {path} HTTP/1.1\r\n{head}\r\n\r\n{body}");
    socket.write_all(message.as_bytes()).unwrap();
    let mut reader = BufReader::new(socket);
    let lines = reader.by_ref().lines().map(|it| it.unwrap().to_lowercase());
    let head: Vec<_> = lines.take_while(|it| !it.is_empty()).collect();
    let length =
        (head.iter()).find_map(|it| it.strip_prefix("content-length:")?.trim().parse().ok());
    let mut body = String::new();
    reader
        .take(length.unwrap())
        .read_to_string(&mut body)
        .unwrap();
    let status = head[0].split(' ').nth(1).unwrap().parse().unwrap();
    Reply { status, body }
}

pub(crate) fn get(server: &Server, path: &str) -> Reply {
    request(server.address(), "GET", path, "")
}

/// Each series of `/metrics`, with its value.
pub(crate) fn scrape(server: &Server) -> Vec<(String, f64)> {
    let text = get(server, "/metrics").body;
    let samples = text.lines().filter(|line| !line.starts_with('#'));
    let samples = samples.map(|line| line.rsplit_once(' ').unwrap());
    samples
        .map(|(series, value)| (series.to_owned(), value.parse().unwrap()))
        .collect()
}

/// The value of a series, whose name is given without `steadline_`.
pub(crate) fn value(server: &Server, series: &str) -> Option<f64> {
    let mut all = scrape(server).into_iter();
    all.find_map(|(name, value)| (name.strip_prefix("steadline_") == Some(series)).then_some(value))
}
