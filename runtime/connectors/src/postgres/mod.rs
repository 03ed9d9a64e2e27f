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

mod attempts;
mod builder;
mod copy;
mod error;
mod keyset;
mod places;
mod pool;
mod resilience;
mod sink;
mod source;
mod sql;
mod tls;
mod tokens;
mod transaction;

use std::fmt;
use std::sync::Arc;

use steadline::{EdgeError, Failure};
pub use tokio_postgres::{self, IsolationLevel, Row};

pub use self::builder::Builder;
pub use self::error::Error;
use self::pool::Pool;
pub use self::resilience::Resilience;
pub use self::sink::{Table, TableSink};
pub use self::source::{Scan, ScanSource};
use self::tokens::Tokens;
pub use self::transaction::{Transaction, Work};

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
    pub fn read<T: Send, W>(
        &self,
        work: W,
    ) -> impl Future<Output = Result<T, EdgeError<Error>>> + Send
    where
        W: AsyncFn(&Transaction) -> Result<T, Failure> + for<'a> Work<'a, T>,
    {
        self.read_under(&self.shared.resilience.reads, work)
    }

    /// Runs `work` in one transaction and commits it, at most once.
    ///
    /// Each attempt runs `work` afresh, so it should have no effect outside the transaction, and it
    /// must not end the transaction itself. An error from it rolls the transaction back.
    ///
    /// # Errors
    ///
    /// `Unknown` if the work may have been committed. `Exhausted` and `Permanent` mean that it was
    /// not.
    pub fn commit<T: Send, W>(
        &self,
        work: W,
    ) -> impl Future<Output = Result<T, EdgeError<Error>>> + Send
    where
        W: AsyncFn(&Transaction) -> Result<T, Failure> + for<'a> Work<'a, T>,
    {
        self.commit_under(&self.shared.resilience.writes, work)
    }

    /// Begins a sink into the table with exactly this name.
    pub fn table(&self, name: &str) -> Table {
        Table::new(self, name)
    }

    /// Begins a source of the rows of `query`, in the order of the columns in `key`.
    ///
    /// The source adds the ordering and the paging, so `query` needs neither. The key must be unique
    /// and never NULL, or the run fails. Without an index on it, each page reads the whole table.
    pub fn scan(&self, query: &str, key: &[&str]) -> Scan {
        Scan::new(self, query, key)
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
