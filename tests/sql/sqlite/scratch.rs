//! A database for each test.

use std::path::PathBuf;
use std::time::Duration;

use steadline_connectors::sqlite::rusqlite::types::ValueRef;
use steadline_connectors::sqlite::rusqlite::{Connection, Row};
pub(crate) use steadline_connectors::sqlite::{Backend, Sqlite};
use tempfile::{TempDir, tempdir};
use tokio::task::spawn_blocking;

pub(crate) const ANY_CASE: &str = "TEXT COLLATE NOCASE";
pub(crate) const LONG_TEXT: &str = "TEXT";
pub(crate) const NO_UNIQUE_INDEX: &str = "does not match any PRIMARY KEY or UNIQUE";

pub(crate) struct Scratch(TempDir);

impl Scratch {
    pub(crate) async fn new(tables: &str) -> Self {
        let scratch = Self(tempdir().unwrap());
        scratch.run(tables).await;
        scratch
    }

    pub(crate) fn path(&self) -> PathBuf {
        self.0.path().join("test.db")
    }

    /// However slow the disk, a wait for a lock is not what ends a test.
    pub(crate) fn db(&self) -> Sqlite {
        let builder = Sqlite::builder(self.path());
        builder
            .busy_timeout(Duration::from_secs(25))
            .build()
            .unwrap()
    }

    /// Runs `statements` without the connector. The connection keeps any transaction that they begin.
    pub(crate) async fn run(&self, statements: &str) -> Connection {
        let (path, statements) = (self.path(), statements.to_owned());
        let run = spawn_blocking(move || {
            let connection = Connection::open(path).unwrap();
            connection.busy_timeout(Duration::from_secs(600)).unwrap();
            connection.execute_batch(&statements).unwrap();
            connection
        });
        run.await.unwrap()
    }

    /// Each row, with a bar between its values.
    pub(crate) async fn rows(&self, query: &str) -> Vec<String> {
        let (connection, query) = (self.run("").await, query.to_owned());
        let line = |row: &Row<'_>| {
            let text = |place| match row.get_ref_unwrap(place) {
                ValueRef::Null => "NULL".to_owned(),
                ValueRef::Integer(number) => number.to_string(),
                ValueRef::Real(number) => number.to_string(),
                value => value.as_str().unwrap().to_owned(),
            };
            Ok(Vec::from_iter((0..row.as_ref().column_count()).map(text)).join("|"))
        };
        let read = spawn_blocking(move || {
            let mut statement = connection.prepare(&query).unwrap();
            statement
                .query_map([], line)
                .unwrap()
                .map(Result::unwrap)
                .collect()
        });
        read.await.unwrap()
    }

    pub(crate) async fn ids(&self) -> Vec<String> {
        self.rows("SELECT id FROM events ORDER BY id").await
    }
}
