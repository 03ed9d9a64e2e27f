//! The most memory that a process holds while 4,000 rows of 1 MiB pass through each default sink.
//!
//! Each sink gets a process of its own, and the figure is Linux's `VmHWM`. The rows are made as fast as
//! they are taken. The HTTP server and Kafka's mock cluster run in this first process.
//!
//!     benches/run memory [NAME]

use std::convert::Infallible;
use std::time::Instant;
use std::{env, fs};

use anyhow::{Context, Result, bail, ensure};
use http_body_util::{BodyExt, Empty};
use hyper::body::{Bytes, Incoming};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use serde::Serialize;
use steadline::Pipeline;
use steadline_connectors::csv::{self, Audience};
use steadline_connectors::postgres::Postgres;
use steadline_connectors::rabbitmq::RabbitMq;
use steadline_connectors::{http, jsonl};
use tokio::net::TcpListener;
use tokio::process::Command;

const ROWS: i64 = 4_000;
const SINKS: [&str; 8] = [
    "jsonl",
    "csv",
    "http",
    "http-batch",
    "insert",
    "upsert",
    "rabbitmq",
    "kafka",
];
/// They tell a copy of this program which sink to fill, and where.
const SINK: &str = "STEADLINE_MEMORY_SINK";
const ADDRESS: &str = "STEADLINE_MEMORY_ADDRESS";
const NAME: &str = "large_rows";

#[derive(Serialize)]
struct Row {
    id: i64,
    text: String,
}

async fn fill(sink: &str, address: &str) -> Result<()> {
    let rows = Pipeline::iter((0..ROWS).map(|id| Row {
        id,
        text: "x".repeat(1 << 20),
    }));
    let post = || anyhow::Ok(http::Client::builder().no_proxy().build()?.post(address));
    let table = || anyhow::Ok(Postgres::new(address)?.table(NAME));
    let job = match sink {
        "jsonl" => rows.to(jsonl::sink(address)),
        "csv" => rows.to(csv::sink(address, Audience::Program)),
        "http" => rows.to(http::sink(post()?)?),
        "http-batch" => rows.to(http::Writer::new(post()?).batch_sink(1_000)?),
        "insert" => rows.to(table()?.insert(["id", "text"], |it: &Row| [&it.id, &it.text])),
        "upsert" => rows.to(table()?.upsert(["id"], ["id", "text"], |it: &Row| [&it.id, &it.text])),
        "rabbitmq" => rows.to(RabbitMq::new(address)?
            .exchange("amq.fanout")
            .allow_unrouted()
            .sink()),
        #[cfg(feature = "kafka")]
        "kafka" => {
            let kafka = steadline_connectors::kafka::Kafka::builder(address);
            rows.to(kafka
                .set("message.max.bytes", "2000000")
                .build()?
                .topic(NAME)
                .sink())
        }
        _ => bail!("this build has no sink `{sink}`"),
    };
    let (began, report) = (Instant::now(), job.run().await?);
    ensure!(
        report.nodes().iter().all(|it| it.delivered == ROWS as u64),
        "{report}"
    );
    let status = fs::read_to_string("/proc/self/status")?;
    let peak = status
        .lines()
        .find_map(|it| it.strip_prefix("VmHWM:")?.strip_suffix("kB"));
    let megabytes = peak.context("no peak")?.trim().parse::<f64>()? * 1024.0 / 1e6;
    println!(
        "{sink:<12}{megabytes:>6.0} MB{:>8.1} s",
        began.elapsed().as_secs_f64()
    );
    Ok(())
}

async fn http_server() -> Result<String> {
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let url = format!("http://{}/", listener.local_addr()?);
    let drain = async |request: hyper::Request<Incoming>| {
        let mut body = request.into_body();
        while body.frame().await.is_some() {}
        Ok::<_, Infallible>(hyper::Response::new(Empty::<Bytes>::new()))
    };
    tokio::spawn(async move {
        while let Ok((socket, _)) = listener.accept().await {
            tokio::spawn(
                http1::Builder::new().serve_connection(TokioIo::new(socket), service_fn(drain)),
            );
        }
    });
    Ok(url)
}

/// The address of a server that `tests/services` has started, whose folder is in `home`.
fn service(home: &str, address: &str) -> Result<(String, String)> {
    let home = env::var(home).context("run this through `tests/services`")?;
    Ok((home, env::var(address)?))
}

async fn empty_table() -> Result<String> {
    let (_, url) = service("STEADLINE_POSTGRES_HOME", "DATABASE_URL")?;
    let create = format!(
        "DROP TABLE IF EXISTS {NAME}; CREATE TABLE {NAME} (id bigint PRIMARY KEY, text text)"
    );
    (Postgres::new(&url)?.commit(async |tx| Ok(tx.batch_execute(&create).await?))).await?;
    Ok(url)
}

/// The tests' broker has a lower limit on a message's size than RabbitMQ's own.
async fn roomy_broker() -> Result<String> {
    let (home, url) = service("STEADLINE_RABBITMQ_HOME", "AMQP_URL")?;
    let raise = "application:set_env(rabbit, max_message_size, 16777216), \
        persistent_term:put(max_message_size, 16777216).";
    let raised = Command::new(format!("{home}/control"))
        .args(["eval", raise])
        .output()
        .await?;
    ensure!(raised.status.success(), "{raised:?}");
    Ok(url)
}

#[tokio::main]
async fn main() -> Result<()> {
    if let (Ok(sink), Ok(address)) = (env::var(SINK), env::var(ADDRESS)) {
        return fill(&sink, &address).await;
    }
    #[cfg(feature = "kafka")]
    let cluster = rdkafka::mocking::MockCluster::new(1)?;
    let chosen = env::args().skip(1).find(|it| !it.starts_with('-'));
    for sink in SINKS
        .into_iter()
        .filter(|it| chosen.as_ref().is_none_or(|name| name == it))
    {
        let folder = tempfile::tempdir()?;
        let address = match sink {
            "jsonl" | "csv" => folder.path().join(NAME).display().to_string(),
            "http" | "http-batch" => http_server().await?,
            "insert" | "upsert" => empty_table().await?,
            "rabbitmq" => roomy_broker().await?,
            #[cfg(feature = "kafka")]
            "kafka" => cluster
                .create_topic(NAME, 1, 1)
                .map(|()| cluster.bootstrap_servers())?,
            _ => continue,
        };
        let mut copy = Command::new(env::current_exe()?);
        ensure!(
            copy.env(SINK, sink)
                .env(ADDRESS, address)
                .status()
                .await?
                .success()
        );
    }
    Ok(())
}
