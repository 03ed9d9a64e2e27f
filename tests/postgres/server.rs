//! The server that `tests/services` has started, and a schema on it for each test.

use std::env;
use std::path::PathBuf;
use std::time::Duration;

use steadline_connectors::postgres::{Builder, Postgres, Resilience};
use tokio::process::Command;
use tokio::sync::{RwLock, RwLockReadGuard, RwLockWriteGuard};
use tokio::time::{sleep, timeout};
use tokio_postgres::types::FromSqlOwned;
use tokio_postgres::{Client, Config, NoTls};

/// A test that crashes the server has it to itself. No test may hold two turns at once.
static SERVER: RwLock<()> = RwLock::const_new(());

pub(crate) fn variable(name: &str) -> String {
    env::var(name).unwrap_or_else(|_| panic!("{name} is not set; run `tests/services postgres`"))
}

pub(crate) fn home() -> PathBuf {
    variable("STEADLINE_POSTGRES_HOME").into()
}

/// Asks for the server's folder first, so that it is never some other `DATABASE_URL` that is used.
fn config() -> Config {
    assert!(home().is_dir());
    variable("DATABASE_URL").parse().unwrap()
}

pub(crate) fn port() -> u16 {
    config().get_ports()[0]
}

pub(crate) fn password() -> String {
    String::from_utf8(config().get_password().unwrap().to_vec()).unwrap()
}

/// Ends every process of the server at once, so that it has to recover from its log.
pub(crate) async fn crash() {
    control("control", &["stop", "--mode", "immediate"]).await;
}

pub(crate) async fn start() {
    control("control", &["start"]).await;
}

pub(crate) async fn control(script: &str, arguments: &[&str]) {
    let mut control = Command::new(home().join(script));
    assert!(control.args(arguments).status().await.unwrap().success());
}

/// A copy of this program that runs only `test`.
pub(crate) fn another_process(test: &str) -> Command {
    let mut command = Command::new(env::current_exe().unwrap());
    command.args([test, "--exact", "--include-ignored", "--nocapture"]);
    command.kill_on_drop(true);
    command
}

/// Runs `command`, and gives what it printed after the word `result`.
pub(crate) async fn result_of(command: &mut Command) -> String {
    let output = command.output().await.unwrap();
    let printed = String::from_utf8(output.stdout).unwrap();
    let result = printed
        .split_once("result ")
        .filter(|_| output.status.success());
    let (_, result) = result.unwrap_or_else(|| panic!("{}", output.stderr.escape_ascii()));
    result.lines().next().unwrap().to_owned()
}

/// A connection that does not go through the connector.
pub(crate) async fn connect(schema: &str) -> Result<Client, tokio_postgres::Error> {
    let options = format!("-csearch_path={schema}");
    let (client, connection) = config().options(options).connect(NoTls).await?;
    tokio::spawn(connection);
    Ok(client)
}

pub(crate) struct Schema {
    pub(crate) name: String,
    _turn: Result<RwLockReadGuard<'static, ()>, RwLockWriteGuard<'static, ()>>,
}

impl Schema {
    pub(crate) async fn new(tables: &str) -> Self {
        Self::create(Ok(SERVER.read().await), tables).await
    }

    pub(crate) async fn alone(tables: &str) -> Self {
        Self::create(Err(SERVER.write().await), tables).await
    }

    async fn create(
        _turn: Result<RwLockReadGuard<'static, ()>, RwLockWriteGuard<'static, ()>>,
        tables: &str,
    ) -> Self {
        let name = format!("test_{:x}", fastrand::u64(..));
        let schema = Self { name, _turn };
        schema
            .run(&format!("CREATE SCHEMA {}; {tables}", schema.name))
            .await;
        schema
    }

    pub(crate) fn url(&self, port: u16) -> String {
        let (password, name) = (password(), &self.name);
        format!(
            "host=127.0.0.1 port={port} user=postgres password={password} sslmode=disable \
            options=-csearch_path={name} application_name={name}"
        )
    }

    pub(crate) fn db(&self) -> Postgres {
        Postgres::new(&self.url(port())).unwrap()
    }

    pub(crate) async fn client(&self) -> Client {
        connect(&self.name).await.unwrap()
    }

    pub(crate) async fn run(&self, statements: &str) {
        self.client().await.batch_execute(statements).await.unwrap();
    }

    pub(crate) async fn column<T: FromSqlOwned>(&self, query: &str) -> Vec<T> {
        self.client().await.query_scalar(query, &[]).await.unwrap()
    }

    pub(crate) async fn count(&self, from: &str) -> i64 {
        self.column(&format!("SELECT count(*) FROM {from}")).await[0]
    }

    pub(crate) async fn ids(&self) -> Vec<i64> {
        self.column("SELECT id FROM events ORDER BY id").await
    }

    pub(crate) async fn until_count(&self, from: &str, count: i64) {
        let wait = async {
            while self.count(from).await != count {
                sleep(Duration::from_millis(10)).await;
            }
        };
        timeout(Duration::from_secs(20), wait).await.expect(from);
    }

    /// Waits until this many of the connector's sessions meet `condition`.
    pub(crate) async fn until_sessions(&self, sessions: i64, condition: &str) {
        let name = &self.name;
        let from = format!("pg_stat_activity WHERE application_name = '{name}' AND {condition}");
        self.until_count(&from, sessions).await;
    }

    /// Waits until no commit can still land.
    pub(crate) async fn until_quiet(&self) {
        self.until_sessions(0, "state <> 'idle'").await;
    }
}

/// With no key, so that a row that is written twice is there twice.
pub(crate) const EVENTS: &str = "CREATE TABLE events (id bigint);";

/// Settings under which a stalled connection costs little time.
pub(crate) fn impatient(url: &str) -> Builder {
    let limit = Duration::from_secs(1);
    let resilience = Resilience::default()
        .writes(|it| it.timeout(limit))
        .source(|it| it.timeout(limit))
        .sink(|it| it.timeout(limit));
    let builder = Postgres::builder(url).resilience(resilience);
    builder.idle_timeout(limit * 3 / 2)
}
