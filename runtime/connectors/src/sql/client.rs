//! The handle from which reads, commits, sinks and sources are made.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use steadline::{ReadPolicy, WritePolicy};

use super::backend::{Access, Database};
use super::pool::Pool;
use super::rules::closure::{AsyncClosure, Outcome};
use super::rules::tokens::Tokens;
use super::rules::{attempts, check_pool, preset};
use super::{Scan, Table, Transaction};
use crate::Error;
use crate::kit::Connector;

/// How each kind of call is repeated. The drivers and the pool repeat nothing themselves.
///
/// `reads` is for [`Client::read`] and `writes` for [`Client::commit`]. `source` is for each page
/// of a scan, and `sink` for each batch. Each attempt has 30 seconds.
pub type Resilience = crate::Resilience<Sql>;

#[derive(Debug, Clone)]
pub struct Sql;

impl Connector for Sql {
    type Opens = ReadPolicy;
    type Source = ReadPolicy;
    type Sink = WritePolicy;
    type Reads = ReadPolicy;
    type Writes = WritePolicy;
    type Extra = ();

    fn preset() -> Resilience {
        preset([
            "sql open",
            "sql page",
            "sql batch",
            "sql read",
            "sql commit",
        ])
    }
}

/// A pool of connections to one database. Clones share it.
pub struct Client<D: Database> {
    pub(super) shared: Arc<Shared<D>>,
    pub(super) uses_tokens: bool,
    /// That of its commits.
    pub(super) access: Access,
}

pub(super) struct Shared<D: Database> {
    pub(super) pool: Pool<D>,
    pub(super) tokens: Tokens,
    pub(super) resilience: Resilience,
}

impl<D: Database> Client<D> {
    /// A pool for a [backend](super::backend) of your own. It connects when it is used.
    ///
    /// At most so many `connections` are open at once. `connect_timeout` is the longest wait for each
    /// of a connection and the start of a transaction.
    ///
    /// # Errors
    ///
    /// If a setting is not valid.
    pub fn from_backend(
        database: D,
        connections: usize,
        connect_timeout: Duration,
        resilience: Resilience,
    ) -> Result<Self, Error> {
        check_pool(connections, Some(connect_timeout))?;
        resilience.check()?;
        let pool = Pool::new(database, connections, connect_timeout);
        Ok(Self {
            shared: Arc::new(Shared {
                pool,
                tokens: Tokens::default(),
                resilience,
            }),
            uses_tokens: false,
            access: Access::Write,
        })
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
        work: impl AsyncClosure<T, Transaction<D>> + FnOnce(&'static Transaction<D>) -> F + 'a,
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
        work: impl AsyncClosure<T, Transaction<D>> + FnOnce(&'static Transaction<D>) -> F + 'a,
    ) -> Outcome<'a, T> {
        let policy = &self.shared.resilience.writes;
        Box::pin(attempts::commit(
            self,
            policy,
            WritePolicy::start_with_token,
            work.into_work(),
        ))
    }

    /// Begins a sink into the table of this name.
    pub fn table(&self, name: &str) -> Table<D> {
        Table::new(self, name)
    }

    /// Begins a source of the rows of `query`, in the order of the columns in `key`.
    ///
    /// The source adds the ordering and the paging, so `query` needs neither. The key must be unique
    /// and never NULL, or the run fails. Without an index on it, each page reads the whole table.
    pub fn scan<'a>(&self, query: &str, key: impl AsRef<[&'a str]>) -> Scan<D> {
        Scan::new(self, query, key.as_ref())
    }
}

impl<D: Database> Clone for Client<D> {
    fn clone(&self) -> Self {
        Self {
            shared: self.shared.clone(),
            ..*self
        }
    }
}

impl<D: Database> fmt::Debug for Client<D> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Client")
            .field("database", &D::DIALECT.name)
            .field("tokens", &self.uses_tokens)
            .finish_non_exhaustive()
    }
}
