//! Hands out connections that work, within a time limit.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use deadpool::Runtime;
use deadpool::managed::{self, Manager, Metrics, Object, PoolError, RecycleError, RecycleResult};
use steadline::Verdict;
use tokio::time::timeout;

use super::error::{Judge, error};
use super::hosts::{Endpoint, Hosts};
use super::session::Session;
use super::transaction::Transaction;
use crate::Error;
use crate::sql::rules::attempts::harmless;
use crate::sql::rules::{Problem, TRUSTED_FOR};

pub(super) struct Pool(managed::Pool<Opener>);

pub(super) struct Opener {
    hosts: Hosts,
    patience: Duration,
    /// Connections of an earlier generation are not used again.
    generation: AtomicU64,
}

pub(super) struct Connection {
    pub(super) session: Session,
    endpoint: Endpoint,
    generation: u64,
}

impl Pool {
    pub(super) fn new(hosts: Hosts, size: usize, patience: Duration) -> Self {
        let opener = Opener {
            hosts,
            patience,
            generation: AtomicU64::new(0),
        };
        let pool = managed::Pool::builder(opener).max_size(size);
        let pool = pool.wait_timeout(Some(patience)).runtime(Runtime::Tokio1);
        Self(pool.build().expect("its timeout has a runtime"))
    }

    /// A connection on which `begin` has been run. None of the caller's work has been sent yet, so
    /// any failure that may pass is `Refused`.
    pub(super) async fn begin(&self, begin: &str) -> Result<Transaction, Error> {
        let tx = self.connection().await?;
        match timeout(self.0.manager().patience, tx.session().begin(begin)).await {
            Ok(Ok(())) => Ok(tx),
            Ok(Err(failure)) => Err(harmless(error(failure))),
            Err(_) => Err(self.too_slow()),
        }
    }

    /// A connection whose transaction is for the caller to begin.
    pub(super) async fn connection(&self) -> Result<Transaction, Error> {
        match self.0.get().await {
            Ok(connection) => Ok(Transaction::new(connection)),
            Err(PoolError::Backend(error)) => Err(error),
            Err(_) => Err(self.too_slow()),
        }
    }

    /// A connection that takes no place in the pool.
    pub(super) async fn apart(&self) -> Result<Connection, Error> {
        self.0.manager().create().await
    }

    /// For a connection whose server has turned out to be read-only.
    pub(super) fn put_last(&self, connection: &Connection) {
        self.0.manager().hosts.put_last(connection.endpoint);
    }

    fn too_slow(&self) -> Error {
        error(Problem::NoConnection(self.0.manager().patience)).with_verdict(Verdict::Refused)
    }
}

/// Gives up connections after a refusal that only new ones can cure.
pub(super) fn retire_after(refusal: &Error, connection: &Object<Opener>) {
    let Some(pool) = Object::pool(connection) else {
        return;
    };
    if refusal.is_read_only() {
        pool.manager().hosts.put_last(connection.endpoint);
    }
    if refusal.is_read_only() || refusal.is_stale_statement() {
        pool.manager().retire_all(connection);
    }
}

impl Opener {
    /// Connections that are as old as this one are likely to share its fault.
    fn retire_all(&self, like: &Connection) {
        (self.generation).fetch_max(like.generation + 1, Ordering::Relaxed);
    }
}

impl Manager for Opener {
    type Type = Connection;
    type Error = Error;

    async fn create(&self) -> Result<Connection, Error> {
        let generation = self.generation.load(Ordering::Relaxed);
        // This future is large, and would otherwise be part of every call's.
        let (session, endpoint) = Box::pin(self.hosts.connect()).await?;
        Ok(Connection {
            session,
            endpoint,
            generation,
        })
    }

    async fn recycle(&self, connection: &mut Connection, used: &Metrics) -> RecycleResult<Error> {
        let (client, stale) = (&connection.session.client, RecycleError::message("stale"));
        if client.is_closed() || connection.generation < self.generation.load(Ordering::Relaxed) {
            return Err(stale);
        } else if used.last_used() < TRUSTED_FOR {
            return Ok(());
        }
        match timeout(self.patience / 4, client.check_connection()).await {
            Ok(answer) => answer.map_err(|_| stale),
            Err(_) => {
                // To wait as long for each of the others would use up the attempt.
                self.retire_all(connection);
                Err(stale)
            }
        }
    }
}
