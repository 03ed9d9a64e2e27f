//! The suite that every connector passes. SQLite's outage is a lock that another connection holds.
//! It has no reply to lose, no throttle and no server to count requests; see `files` for those.

use std::sync::Mutex;
use std::time::Duration;

use steadline::{Job, Pipeline};
use steadline_connectors::conformance::{Backend, Fault, Readable, Row, Writable, suite};
use steadline_connectors::sqlite::Sqlite;
use steadline_connectors::sqlite::rusqlite::Connection;

use crate::scratch::Scratch;
use crate::shared::{self, ROWS};

suite!(sink for File: undisturbed, outage, bad_row, kills);
suite!(source for File: undisturbed, outage, bad_row, kills);

struct File {
    scratch: Scratch,
    lock: Mutex<Option<Connection>>,
}

/// The wait is shorter than an outage, so that it takes retries to get through one.
fn connect(address: &str, retries: Option<u32>) -> Sqlite {
    let builder = Sqlite::builder(address).busy_timeout(Duration::from_millis(50));
    builder
        .resilience(shared::resilience(retries))
        .build()
        .unwrap()
}

impl Backend for File {
    async fn create() -> Self {
        Self {
            scratch: Scratch::new(ROWS).await,
            lock: Mutex::default(),
        }
    }

    fn address(&self) -> String {
        self.scratch.path().display().to_string()
    }

    async fn set_fault(&self, fault: Option<Fault>) {
        let lock = match fault {
            Some(_) => Some(self.scratch.run("BEGIN EXCLUSIVE").await),
            None => None,
        };
        *self.lock.lock().unwrap() = lock;
    }

    async fn faults_met(&self) -> Option<usize> {
        None
    }
}

impl Writable for File {
    fn write(rows: Pipeline<Row>, address: &str, retries: Option<u32>) -> Job {
        shared::write_rows(&connect(address, retries), rows)
    }

    async fn stored(&self) -> Vec<Row> {
        shared::stored_rows(&self.scratch).await
    }
}

impl Readable for File {
    fn read(address: &str, retries: Option<u32>) -> Pipeline<Row> {
        shared::read_rows(&connect(address, retries))
    }

    async fn fill(&self, rows: &[Row]) {
        shared::fill_rows(&self.scratch, rows).await;
    }
}
