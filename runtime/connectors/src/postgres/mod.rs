//! PostgreSQL: reads that retry, commits that are never doubled, a COPY sink and a keyset source.
//!
//! A client whose `COMMIT` gets no reply cannot tell whether it landed. So [`Postgres::commit`]
//! repeats a unit of work only when it surely left nothing behind, and otherwise says
//! [`Unknown`](steadline::Verdict::Unknown). [With tokens](Postgres::with_tokens) it finds out.
//!
//! ```no_run
//! use steadline_connectors::postgres::Postgres;
//!
//! # async fn example() -> Result<(), Box<dyn std::error::Error>> {
//! let db = Postgres::new("postgres://app@localhost/shop")?.with_tokens();
//! let (account, cents) = (7_i64, 250_i64);
//! db.commit(async |tx| {
//!     let append = "INSERT INTO ledger (account, cents) VALUES ($1, $2)";
//!     Ok(tx.execute(append, &[&account, &cents]).await?)
//! })
//! .await?;
//! # Ok(())
//! # }
//! ```

mod authorities;
mod batch_size;
mod builder;
mod conninfo;
mod engine;
mod error;
mod frontier;
mod hosts;
mod inspect;
mod keyset;
mod lease;
mod letters;
mod parameters;
mod places;
mod pool;
mod process_id;
mod row;
mod rows;
mod session;
mod sink;
mod source;
mod sql;
mod store;
mod table;
mod tls;
mod tokens;
mod transaction;
mod verifier;
mod writer;

use std::fmt;
use std::sync::Arc;

use steadline::{ReadPolicy, WritePolicy};
pub use tokio_postgres::{self, IsolationLevel};

pub use self::builder::Builder;
pub use self::letters::{LetterSink, LetterSource};
use self::pool::Pool;
pub use self::row::Row;
pub use self::rows::Computed;
pub use self::sink::TableSink;
pub use self::source::{Scan, ScanSource};
pub use self::store::{OpenStore, Store};
pub use self::table::Table;
use self::tokens::Tokens;
pub use self::transaction::{Transaction, Work};
pub use crate::Error;
use crate::kit::Connector;
use crate::sql::rules::closure::{AsyncClosure, Outcome};
use crate::sql::rules::{attempts, preset};

/// How each kind of call is repeated. The driver and the pool repeat nothing themselves.
///
/// `reads` is for [`Postgres::read`] and `writes` for [`Postgres::commit`]. `source` is for each
/// page of a scan, and `sink` for each batch. Each attempt has 30 seconds.
///
/// ```
/// # use steadline_connectors::postgres::Resilience;
/// let resilience = Resilience::default().reads(|preset| preset.retries(8));
/// ```
pub type Resilience = crate::Resilience<Postgres>;

impl Connector for Postgres {
    type Opens = ReadPolicy;
    type Source = ReadPolicy;
    type Sink = WritePolicy;
    type Reads = ReadPolicy;
    type Writes = WritePolicy;
    type Extra = ();

    fn preset() -> Resilience {
        preset([
            "postgres open",
            "postgres page",
            "postgres batch",
            "postgres read",
            "postgres commit",
        ])
    }
}

/// A pool of connections to one database. Clones share it.
#[derive(Clone)]
pub struct Postgres {
    shared: Arc<Shared>,
    isolation: Option<IsolationLevel>,
    uses_tokens: bool,
}

struct Shared {
    pool: Pool,
    tokens: Tokens,
    resilience: Resilience,
}

impl Postgres {
    /// A pool with the default settings, for a URL or a `key=value` string. It connects when used.
    ///
    /// What the string leaves out is taken from libpq's environment variables, such as `PGHOST` and
    /// `PGPASSWORD`, so it may be empty.
    ///
    /// # Errors
    ///
    /// As [`Builder::build`].
    pub fn new(url: &str) -> Result<Self, Error> {
        Self::builder(url).build()
    }

    /// Begins a pool with settings of your own.
    pub fn builder(url: &str) -> Builder {
        Builder::new(url)
    }

    /// A handle on the same pool whose transactions have this isolation level.
    #[must_use]
    pub fn with_isolation(&self, level: IsolationLevel) -> Self {
        Self {
            isolation: Some(level),
            ..self.clone()
        }
    }

    /// A handle on the same pool whose commits outlive a timeout or a lost connection.
    ///
    /// Each commit also writes a token to the table `steadline_tokens`, which is created if it is
    /// missing. The next attempt learns from the token whether the last one landed.
    #[must_use]
    pub fn with_tokens(&self) -> Self {
        Self {
            uses_tokens: true,
            ..self.clone()
        }
    }

    /// Runs `work` in a read-only transaction, and again after any failure that may pass.
    ///
    /// # Errors
    ///
    /// The last attempt's error, with the verdict for the whole call.
    pub fn read<'a, T: Send + 'a, F>(
        &'a self,
        work: impl AsyncClosure<T, Transaction> + FnOnce(&'static Transaction) -> F + 'a,
    ) -> Outcome<'a, T> {
        Box::pin(attempts::read(
            self,
            &self.shared.resilience.reads,
            work.into_work(),
        ))
    }

    /// Runs `work` in one transaction and commits it, at most once.
    ///
    /// Each attempt runs `work` afresh, so it should have no effect outside the transaction, and it
    /// must not end the transaction itself. An error from it rolls the transaction back.
    ///
    /// # Errors
    ///
    /// `Unknown` if the work may have been committed. Any other verdict means that it was not.
    pub fn commit<'a, T: Send + 'a, F>(
        &'a self,
        work: impl AsyncClosure<T, Transaction> + FnOnce(&'static Transaction) -> F + 'a,
    ) -> Outcome<'a, T> {
        Box::pin(attempts::commit(
            self,
            &self.shared.resilience.writes,
            WritePolicy::start_with_token,
            work.into_work(),
        ))
    }

    /// Begins a sink into the table with exactly this name.
    pub fn table(&self, name: &str) -> Table {
        Table::new(self, name)
    }

    /// The store of this name, for a job's checkpoint, its journal and its dead letters.
    pub fn store(&self, name: &str) -> Store {
        Store::new(self, name)
    }

    /// Begins a source of the rows of `query`, in the order of the columns in `key`.
    ///
    /// The source adds the ordering and the paging, so `query` needs neither. The key must be unique
    /// and never NULL, or the run fails. Without an index on it, each page reads the whole table.
    pub fn scan<'a>(&self, query: &str, key: impl AsRef<[&'a str]>) -> Scan {
        Scan::new(self, query, key.as_ref())
    }
}

impl fmt::Debug for Postgres {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Postgres")
            .field("isolation", &self.isolation)
            .field("tokens", &self.uses_tokens)
            .finish_non_exhaustive()
    }
}
