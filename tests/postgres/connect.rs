//! Settings, and what errors keep to themselves.

use std::fmt::{Debug, Write};
use std::io;
use std::sync::{Arc, Mutex};

use steadline::{DeadLetter, Pipeline, sink};
use steadline_connectors::postgres::{Error, Postgres};
use tracing::instrument::WithSubscriber;

use crate::server::{Schema, password, port};

const SECRET: &str = "hunter2";

#[test]
fn a_setting_that_cannot_work_is_refused() {
    let builder =
        |query| Postgres::builder(&format!("postgres://app:{SECRET}@localhost/app?{query}"));
    for (builder, why) in [
        (builder("").connections(0), "`connections`"),
        (
            builder("").connect_timeout(Default::default()),
            "`connect_timeout`",
        ),
        (
            builder("").idle_timeout(Default::default()),
            "`idle_timeout`",
        ),
        (builder("").root_certificates("junk"), "PEM"),
        (
            builder("sslmode=disable").root_certificates(""),
            "requires TLS",
        ),
        (builder("sslmode=always"), "`sslmode`"),
        (builder("sslcrl=revoked.pem"), "`sslcrl`"),
        (builder("gssencmode=require"), "`gssencmode`"),
        (
            builder("target_session_attrs=best"),
            "`target_session_attrs`",
        ),
        (builder("keepalives=often"), "`keepalives`"),
        (builder("port=1,2"), "`port`"),
        (builder("hostaddr=127.0.0.1,127.0.0.1"), "`hostaddr`"),
        (builder(&format!("{SECRET}=1")), "not one of libpq's"),
        (
            Postgres::builder(&format!("postgres://app:{SECRET}")),
            "`port`",
        ),
        (
            Postgres::builder(&format!("password='{SECRET}")),
            "not valid",
        ),
        (Postgres::builder(""), "names no host"),
        (
            Postgres::builder(&format!("password=my {SECRET}=")),
            "not valid",
        ),
    ] {
        assert!(!format!("{builder:?}").contains(SECRET));
        let text = everything_in(builder.build().unwrap_err());
        assert!(text.contains(why) && !text.contains(SECRET), "{text}");
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn each_form_of_a_connection_string_is_read() {
    let (_turn, port, password) = (Schema::new("").await, port(), password());
    let encoded = String::from_iter(password.bytes().map(|byte| format!("%{byte:02X}")));
    let name = "application_name=it%27s%20a%5C@b";
    for url in [
        format!("postgresql://postgres:{encoded}@127.0.0.1:{port}/postgres?{name}"),
        format!("postgres://[::ffff:127.0.0.1]:{port}/?user=postgres&password={password}&{name}"),
        format!(
            "postgres:///postgres?host=127.0.0.1&port={port}&user=postgres&password={password}&fallback_{name}&keepalives_count=3&gssencmode=disable"
        ),
        format!(
            r" host = 127.0.0.1 port={port} user='postgres' password={password} application_name='it\'s a\\@b' options=''"
        ),
    ] {
        let (db, name) = (Postgres::new(&url).unwrap(), "SHOW application_name");
        let name = db.read(async |tx| Ok(tx.query_one_scalar::<String, _>(name, &[]).await?));
        assert_eq!(name.await.unwrap(), r"it's a\@b", "{url}");
    }
}

/// The error and all its causes, in every way that they can be printed.
fn everything_in(error: impl std::error::Error + Send + Sync + 'static) -> String {
    let error = anyhow::Error::new(error);
    error.chain().map(|it| format!("{it} {it:?}\n")).collect()
}

#[derive(Clone, Default)]
struct Log(Arc<Mutex<String>>);

impl Log {
    fn add(&self, entry: impl Debug) {
        writeln!(self.0.lock().unwrap(), "{entry:?}").unwrap();
    }
}

impl io::Write for Log {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.add(String::from_utf8_lossy(bytes));
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[sink]
async fn log_error(letter: DeadLetter<String>, log: &Log) {
    log.add(format_args!("{:#} {:?}", letter.error, letter.error));
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn no_password_or_row_value_is_shown() {
    let schema = Schema::new("CREATE TABLE names (name text CONSTRAINT one_each UNIQUE)").await;
    let (db, log) = (schema.db(), Log::default());
    let writer = log.clone();
    let events = tracing_subscriber::fmt().with_max_level(tracing::Level::TRACE);
    let _events =
        tracing::subscriber::set_default(events.with_writer(move || writer.clone()).finish());

    let twice = || Pipeline::iter([SECRET.to_owned(), SECRET.to_owned()]);
    let names = || db.table("names").insert(["name"], |name: &String| [name]);
    let job = twice().to(names().dead_letters(log_error(log.clone())));
    log.add(job.run().with_current_subscriber().await.unwrap());
    let error = twice().to(names()).run().await.unwrap_err();
    let answer = error.downcast_ref::<Error>().unwrap().answer().unwrap();
    assert!(answer.detail().unwrap().contains(SECRET));
    assert!(error.to_string().contains("one_each"), "{error}");
    log.add(everything_in(error));

    for statement in [
        "SELECT $1::text::int",
        "SELECT $1::text::regclass",
        "SELECT to_tsquery($1::text || ' & &')",
        "SELECT $1::int",
        "DO $$ BEGIN RAISE serialization_failure USING MESSAGE = 'hunter2'; END $$",
    ] {
        let values = [&SECRET as _];
        let values = &values[..statement.matches("$1").count()];
        let error = db
            .commit(async |tx| Ok(tx.execute(statement, values).await?))
            .await;
        log.add(everything_in(error.unwrap_err()));
    }
    let wrong = Postgres::new(&format!("{} password={SECRET}", schema.url(port()))).unwrap();
    log.add(&wrong);
    log.add(everything_in(
        wrong.read(async |_| Ok(())).await.unwrap_err(),
    ));

    let log = log.0.lock().unwrap();
    for useful in ["one_each", "23505", "22P02", "28P01", "WARN"] {
        assert!(log.contains(useful), "no {useful} in {log}");
    }
    assert!(!log.contains(SECRET) && !log.contains(&password()), "{log}");
}
