//! A commit whose reply is lost may have landed, or not.
//!
//! This appends 100 events three times, through a connection that breaks at every tenth `COMMIT`:
//! once with a retry loop, once with the default, and once with tokens. It works in a schema of its
//! own, which it drops. `DATABASE_URL` must name a server that accepts TCP without TLS.
//!
//!     tests/services postgres -- cargo run --features servers --example ledger

use std::sync::atomic::{AtomicU32, Ordering};

use anyhow::{Context, bail, ensure};
use steadline::Verdict;
use steadline_connectors::postgres::tokio_postgres::config::{Config, Host};
use steadline_connectors::postgres::{Error, Postgres};
use tokio::io::{AsyncReadExt, AsyncWriteExt, copy, sink};
use tokio::net::{TcpListener, TcpStream};

const EVENTS: i64 = 100;

async fn append(db: &Postgres, way: &str, event: i64) -> Result<u64, Error> {
    db.commit(async |tx| {
        let insert = "INSERT INTO ledger (way, event) VALUES ($1, $2)";
        Ok(tx.execute(insert, &[&way, &event]).await?)
    })
    .await
}

async fn compare(db: &Postgres) -> anyhow::Result<()> {
    for event in 0..EVENTS {
        while append(db, "retry loop", event)
            .await
            .is_err_and(|it| it.verdict() == Verdict::Unknown)
        {}
    }
    let (doubled, _) = audit(db, "retry loop", 0).await?;
    ensure!(doubled > 0);

    let mut unknown = 0;
    for event in 0..EVENTS {
        match append(db, "default", event).await {
            Err(error) if error.verdict() == Verdict::Unknown => unknown += 1,
            result => drop(result?),
        }
    }
    let (doubled, missing) = audit(db, "default", unknown).await?;
    ensure!(doubled == 0 && missing <= unknown);

    let with_tokens = db.with_tokens();
    for event in 0..EVENTS {
        append(&with_tokens, "tokens", event).await?;
    }
    ensure!(audit(db, "tokens", 0).await? == (0, 0));
    Ok(())
}

async fn audit(db: &Postgres, way: &str, unknown: i64) -> anyhow::Result<(i64, i64)> {
    let count = "SELECT count(*), count(DISTINCT event) FROM ledger WHERE way = $1";
    let row = db
        .read(async |tx| Ok(tx.query_one(count, &[&way]).await?))
        .await?;
    let (rows, events): (i64, i64) = (row.get(0), row.get(1));
    let (doubled, missing) = (rows - events, EVENTS - events);
    println!("{way:>10}: {doubled} doubled, {missing} missing, {unknown} reported as unknown");
    Ok((doubled, missing))
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let url = std::env::var("DATABASE_URL").context(
        "set DATABASE_URL, or run `tests/services postgres -- cargo run --features servers --example ledger`",
    )?;
    let (direct, schema) = (
        Postgres::new(&url)?,
        format!("ledger_{}", std::process::id()),
    );
    let unreliable = Postgres::new(&unreliable_url(&url.parse()?, &schema).await?)?;

    let create = format!("CREATE SCHEMA {schema} CREATE TABLE ledger (way text, event bigint)");
    direct
        .commit(async |tx| Ok(tx.batch_execute(&create).await?))
        .await?;
    let compared = compare(&unreliable).await;
    let remove = format!("DROP SCHEMA {schema} CASCADE");
    direct
        .commit(async |tx| Ok(tx.batch_execute(&remove).await?))
        .await?;
    compared
}

/// Starts a relay to the server, and gives the way to connect through it.
async fn unreliable_url(config: &Config, schema: &str) -> anyhow::Result<String> {
    let Some(Host::Tcp(host)) = config.get_hosts().first() else {
        bail!("DATABASE_URL must name a TCP host");
    };
    let server = (
        host.clone(),
        config.get_ports().first().copied().unwrap_or(5432),
    );
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let mut url = format!(
        "host=127.0.0.1 port={} sslmode=disable options=-csearch_path={schema}",
        listener.local_addr()?.port()
    );
    let password = config.get_password().map(str::from_utf8).transpose()?;
    for (key, value) in [
        ("user", config.get_user()),
        ("dbname", config.get_dbname()),
        ("password", password),
    ] {
        if let Some(value) = value {
            url += &format!(
                " {key}='{}'",
                value.replace('\\', "\\\\").replace('\'', "\\'")
            );
        }
    }
    tokio::spawn(async move {
        while let Ok((client, _)) = listener.accept().await {
            tokio::spawn(relay(client, server.clone()));
        }
    });
    Ok(url)
}

/// Breaks the connection at every tenth `COMMIT`: by turns before it is delivered, and after.
async fn relay(mut client: TcpStream, server: (String, u16)) -> std::io::Result<()> {
    static COMMITS: AtomicU32 = AtomicU32::new(1);
    let mut server = TcpStream::connect(server).await?;
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    let (mut from_client, mut to_client) = client.split();
    let (mut from_server, mut to_server) = server.split();
    let requests = async {
        let mut request = Vec::new();
        while from_client.read_buf(&mut request).await? > 0 {
            let commit = request.ends_with(b"COMMIT\0");
            match commit.then(|| COMMITS.fetch_add(1, Ordering::Relaxed) % 20) {
                Some(0) => break,
                Some(10) => return Ok(request),
                _ => to_server.write_all(&std::mem::take(&mut request)).await?,
            }
        }
        std::io::Result::Ok(Vec::new())
    };
    let last = tokio::select! {
        last = requests => last?,
        closed = copy(&mut from_server, &mut to_client) => return closed.map(drop),
    };
    to_server.write_all(&last).await?;
    to_server.shutdown().await?;
    copy(&mut from_server, &mut sink()).await.map(drop)
}
