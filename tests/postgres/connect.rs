//! Settings, TLS, and what errors keep to themselves.

use std::fmt::{Debug, Write};
use std::sync::{Arc, Mutex};
use std::{fs, io};

use steadline::{DeadLetter, EdgeError, Pipeline, Verdict, sink};
use steadline_connectors::postgres::{Builder, Error, Postgres};
use tracing::instrument::WithSubscriber;

use crate::server::{Schema, home, password, port};

const SECRET: &str = "hunter2";

fn builder(host: &str, query: &str) -> Builder {
    Postgres::builder(&format!(
        "postgres://postgres:{}@{host}:{}/postgres?{query}",
        password(),
        port()
    ))
}

async fn is_encrypted(builder: Builder) -> Result<bool, EdgeError<Error>> {
    let ssl = "SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()";
    let db = builder.build().unwrap();
    db.read(async |tx| Ok(tx.query_one_scalar(ssl, &[]).await?))
        .await
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn tls_that_is_asked_for_is_verified() {
    let _turn = Schema::new("").await;
    let authority = fs::read(home().join("ca.crt")).unwrap();
    let trusting = |host| builder(host, "channel_binding=require").root_certificates(&*authority);
    assert!(is_encrypted(trusting("localhost")).await.unwrap());
    assert!(is_encrypted(builder("localhost", "")).await.unwrap());
    assert!(
        !is_encrypted(builder("localhost", "sslmode=disable"))
            .await
            .unwrap()
    );

    for (builder, why) in [
        (builder("localhost", "sslmode=require"), "UnknownIssuer"),
        (trusting("127.0.0.1"), "not valid for name"),
    ] {
        let error = is_encrypted(builder).await.unwrap_err();
        assert_eq!((error.verdict(), error.attempts()), (Verdict::Permanent, 1));
        let message = error.get_ref().unwrap().to_string();
        assert!(message.contains(why), "{message}");
    }
}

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
        (builder("sslmode=verify-full"), "`require`"),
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
