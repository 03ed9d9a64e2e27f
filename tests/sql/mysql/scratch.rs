//! The server that `tests/services` has started, and a database on it for each test.

use std::path::PathBuf;
use std::{env, fs};

use steadline_connectors::mysql::mysql_async::prelude::Queryable;
use steadline_connectors::mysql::mysql_async::{Conn, Opts, OptsBuilder, Row, from_value};
pub(crate) use steadline_connectors::mysql::{Backend, MySql};
use tokio::process::Command;
use tokio::sync::{RwLock, RwLockReadGuard, RwLockWriteGuard};

pub(crate) const ANY_CASE: &str = "VARCHAR(9) COLLATE utf8mb4_general_ci";
pub(crate) const LONG_TEXT: &str = "LONGTEXT";
pub(crate) const NO_UNIQUE_INDEX: &str = "the columns of a unique index";

/// A test that crashes the server or changes its settings has it to itself. No test may hold two
/// turns at once.
static SERVER: RwLock<()> = RwLock::const_new(());

type Turn = Result<RwLockReadGuard<'static, ()>, RwLockWriteGuard<'static, ()>>;

/// The folder of the server under test.
pub(crate) fn home() -> PathBuf {
    let variable = |name| env::var(name).expect("run this through `tests/services mysql`");
    PathBuf::from(variable("STEADLINE_MYSQL_HOME")).join(variable("STEADLINE_MYSQL_SERVER"))
}

pub(crate) fn options() -> Opts {
    Opts::from_url(&fs::read_to_string(home().join("url")).unwrap()).unwrap()
}

pub(crate) async fn control(command: &str) {
    let mut control = Command::new(home().join("control"));
    assert!(control.arg(command).status().await.unwrap().success());
}

pub(crate) struct Scratch {
    pub(crate) name: String,
    _turn: Turn,
}

impl Scratch {
    pub(crate) async fn new(tables: &str) -> Self {
        Self::create(Ok(SERVER.read().await), tables).await
    }

    pub(crate) async fn alone(tables: &str) -> Self {
        Self::create(Err(SERVER.write().await), tables).await
    }

    async fn create(_turn: Turn, tables: &str) -> Self {
        let name = format!("test_{:x}", fastrand::u64(..));
        let create = format!("CREATE DATABASE {name} CHARACTER SET utf8mb4; USE {name}; {tables}");
        connect("tests").await.query_drop(create).await.unwrap();
        Self { name, _turn }
    }

    pub(crate) fn url(&self) -> String {
        self.url_at(options().tcp_port())
    }

    pub(crate) fn url_at(&self, port: u16) -> String {
        format!(
            "mysql://tester:{}@127.0.0.1:{port}/{}",
            options().pass().unwrap(),
            self.name
        )
    }

    pub(crate) fn db(&self) -> MySql {
        MySql::new(&self.url()).unwrap()
    }

    /// Runs `statements` without the connector. The connection keeps any transaction that they begin.
    pub(crate) async fn run(&self, statements: &str) -> Conn {
        let mut connection = connect(&self.name).await;
        connection.query_drop(statements).await.unwrap();
        connection
    }

    /// Each row, with a bar between its values.
    pub(crate) async fn rows(&self, query: &str) -> Vec<String> {
        let text = |value| from_value::<Option<String>>(value).unwrap_or("NULL".into());
        let line = |row: Row| Vec::from_iter(row.unwrap().into_iter().map(text)).join("|");
        connect(&self.name)
            .await
            .query_map(query, line)
            .await
            .unwrap()
    }

    pub(crate) async fn ids(&self) -> Vec<String> {
        self.rows("SELECT id FROM events ORDER BY id").await
    }
}

async fn connect(database: &str) -> Conn {
    let options = OptsBuilder::from_opts(options()).db_name(Some(database));
    Conn::new(options.prefer_socket(false)).await.unwrap()
}
