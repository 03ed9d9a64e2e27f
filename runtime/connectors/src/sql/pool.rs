//! Hands out connections that work, within a time limit.

use std::time::Duration;

use deadpool::managed::{self, Manager, Metrics, PoolError, RecycleError, RecycleResult};
use steadline::Verdict;
use tokio::time::timeout;

use super::Transaction;
use super::backend::{Access, Answer, Connection, Database, Values};
use super::rules::attempts::{harmless, never_an_items};
use super::rules::{Problem, TRUSTED_FOR};
use crate::Error;

pub(super) struct Pool<D: Database>(managed::Pool<Opener<D>>);

pub(super) struct Opener<D> {
    database: D,
    patience: Duration,
}

impl<D: Database> Pool<D> {
    pub(super) fn new(database: D, size: usize, patience: Duration) -> Self {
        let pool = managed::Pool::builder(Opener { database, patience }).max_size(size);
        Self(pool.build().expect("it has no timeout to need a runtime"))
    }

    pub(super) fn database(&self) -> &D {
        &self.0.manager().database
    }

    /// A connection on which no transaction has begun.
    pub(super) async fn connection(&self) -> Result<Transaction<D>, Error> {
        let connection = self.in_time(async {
            self.0.get().await.map_err(|error| match error {
                PoolError::Backend(error) => never_an_items(error),
                _ => unreachable!("the pool has no hook or timeout, and is never closed"),
            })
        });
        Ok(Transaction::new(connection.await?))
    }

    pub(super) async fn begin(&self, tx: &Transaction<D>, access: Access) -> Result<(), Error> {
        self.in_time(tx.begin(access)).await
    }

    /// None of the caller's work has been sent yet, so any failure that may pass is `Refused`.
    async fn in_time<T>(&self, step: impl Future<Output = Result<T, Error>>) -> Result<T, Error> {
        let patience = self.0.manager().patience;
        // The step's future is large, and would otherwise be part of every call's.
        match timeout(patience, Box::pin(step)).await {
            Ok(result) => result.map_err(harmless),
            Err(_) => Err(Problem::NoConnection(patience).error(Verdict::Refused)),
        }
    }
}

impl<D: Database> Manager for Opener<D> {
    type Type = D::Connection;
    type Error = Error;

    async fn create(&self) -> Result<D::Connection, Error> {
        self.database.connect().await
    }

    async fn recycle(&self, it: &mut D::Connection, used: &Metrics) -> RecycleResult<Error> {
        if used.last_used() < TRUSTED_FOR {
            return Ok(());
        }
        let test = it.run("SELECT 1", Values::default(), Answer::up_to(0));
        match timeout(self.patience / 4, test).await {
            Ok(Ok(_)) => Ok(()),
            _ => Err(RecycleError::message("stale")),
        }
    }
}
