//! SQLite: reads that retry, commits that are never doubled, a sink and a keyset source.
//!
//! [`Sqlite`] is a [`sql::Client`], which has the methods.
//!
//! ```no_run
//! use steadline_connectors::sqlite::Sqlite;
//!
//! # async fn example() -> Result<(), Box<dyn std::error::Error>> {
//! let db = Sqlite::builder("shop.db").create_if_missing().build()?;
//! db.commit(async |tx| {
//!     Ok(tx.execute("CREATE TABLE IF NOT EXISTS ledger (account, cents)", &[]).await?)
//! })
//! .await?;
//! # Ok(())
//! # }
//! ```

mod dialect;
mod error;
mod session;
mod values;

use std::path::{self, PathBuf};
use std::sync::Arc;
use std::time::Duration;

pub use rusqlite;
use tokio::sync::Mutex;

pub use crate::Error;
use crate::sql;
pub use crate::sql::Resilience;

/// A pool of connections to one file. Clones share it.
pub type Sqlite = sql::Client<Backend>;

/// A row of a query.
pub type Row = sql::Row<Backend>;

/// An open transaction.
pub type Transaction = sql::Transaction<Backend>;

impl Sqlite {
    /// A pool with the default settings, for a file that exists. It opens the file when used.
    ///
    /// # Errors
    ///
    /// As [`Builder::build`].
    pub fn new(path: impl Into<PathBuf>) -> Result<Self, Error> {
        Self::builder(path).build()
    }

    /// Begins a pool with settings of your own.
    pub fn builder(path: impl Into<PathBuf>) -> Builder {
        let backend = Backend {
            path: path.into(),
            creates: false,
            busy_timeout: Duration::from_secs(5),
            writer: Arc::default(),
        };
        Builder {
            backend,
            connections: 8,
            resilience: Resilience::default(),
        }
    }
}

/// The settings of a [`Sqlite`] pool.
#[derive(Debug)]
#[must_use]
pub struct Builder {
    backend: Backend,
    connections: usize,
    resilience: Resilience,
}

impl Builder {
    /// Makes an empty database if there is no file. Without this, a missing file is an error.
    pub fn create_if_missing(mut self) -> Self {
        self.backend.creates = true;
        self
    }

    /// The most connections open at once; 8 unless set. One of them writes at a time.
    pub fn connections(mut self, connections: usize) -> Self {
        self.connections = connections;
        self
    }

    /// How long a statement waits for another connection's lock before its attempt fails; 5 seconds
    /// unless set. Keep it well below a policy's timeout.
    pub fn busy_timeout(mut self, timeout: Duration) -> Self {
        self.backend.busy_timeout = timeout;
        self
    }

    /// Replaces the [preset](Resilience::default).
    pub fn resilience(mut self, resilience: Resilience) -> Self {
        self.resilience = resilience;
        self
    }

    /// Makes the pool, which opens the file when it is used.
    ///
    /// # Errors
    ///
    /// If the path or a setting is not valid.
    pub fn build(mut self) -> Result<Sqlite, Error> {
        let Backend {
            path, busy_timeout, ..
        } = &mut self.backend;
        if path.as_os_str() == ":memory:" {
            return Err(Error::setting(
                "each connection would have a `:memory:` of its own; use a file",
            ));
        } else if busy_timeout.as_millis() > i32::MAX as u128 {
            return Err(Error::setting("`busy_timeout` must be at most 24 days"));
        }
        // So that each connection opens the same file, and SQLite takes no name for a URI.
        *path = path::absolute(&*path)
            .map_err(|it| Error::setting(format!("the path is not valid: {it}")))?;
        let patience = *busy_timeout + Duration::from_secs(5);
        Sqlite::from_backend(self.backend, self.connections, patience, self.resilience)
    }
}

/// Stands for SQLite in the types of [`sql`].
#[derive(Debug)]
pub struct Backend {
    path: PathBuf,
    creates: bool,
    busy_timeout: Duration,
    /// SQLite's own wait for its lock is by polling, in which a writer can starve.
    writer: Arc<Mutex<()>>,
}
