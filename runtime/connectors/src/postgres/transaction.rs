//! A connection that is out of the pool. It goes back only once its transaction is seen to end.

use std::fmt;
use std::ops::Deref;
use std::time::Duration;

use deadpool_postgres::Object;
use steadline::{Failure, Verdict};
use tokio::runtime::Handle;
use tokio::time::timeout;
use tokio_postgres::error::{Severity, SqlState};
use tokio_postgres::types::Type;
use tokio_postgres::{Client, Statement};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::error::{Error, Problem};

/// An open transaction. It has the query methods of the driver's [`Client`].
pub struct Transaction {
    connection: Option<Object>,
    /// The means to cancel a statement, while there may be one that should be.
    cancel_with: Option<MakeRustlsConnect>,
}

/// A unit of work: `async |tx| { … }`, without `move`, so that it can be run more than once.
///
/// This trait only adds that its future is `Send`, which `AsyncFn` cannot say.
pub trait Work<'a, T>: Fn(&'a Transaction) -> Self::Future + Send + Sync {
    /// One run of the work.
    type Future: Future<Output = Result<T, Failure>> + Send;
}

impl<'a, T, W, F> Work<'a, T> for W
where
    W: Fn(&'a Transaction) -> F + Send + Sync,
    F: Future<Output = Result<T, Failure>> + Send,
{
    type Future = F;
}

impl Transaction {
    pub(super) fn new(connection: Object, tls: MakeRustlsConnect) -> Self {
        Self {
            connection: Some(connection),
            cancel_with: Some(tls),
        }
    }

    /// Prepares `query` once for each connection, which saves a round trip on every later use.
    ///
    /// # Errors
    ///
    /// As [`Client::prepare`].
    pub async fn prepare_cached(&self, query: &str) -> Result<Statement, tokio_postgres::Error> {
        self.prepare_as(query, &[]).await
    }

    pub(super) async fn prepare_as(
        &self,
        query: &str,
        types: &[Type],
    ) -> Result<Statement, tokio_postgres::Error> {
        self.connection().prepare_typed_cached(query, types).await
    }

    /// Fails as `Transient` if the commit may have landed.
    pub(super) async fn commit(mut self) -> Result<(), Error> {
        // A cancelled commit stops waiting for its replicas, and yet stands.
        self.cancel_with = None;
        // `COMMIT` alone reports success for a transaction that has failed or has already ended.
        let error = match self.end("SAVEPOINT steadline; COMMIT").await {
            Ok(()) => return Ok(()),
            Err(error) => error,
        };
        // A server that is going down can give any code, after the commit was written.
        let refusal = error.answer().filter(|answer| {
            answer.parsed_severity() == Some(Severity::Error) && !error.is_teardown()
        });
        let error = match refusal.map(|answer| answer.code()) {
            None => return Err(error.meaning(Verdict::Transient)),
            Some(&SqlState::IN_FAILED_SQL_TRANSACTION) => Problem::RolledBack.into(),
            Some(&SqlState::NO_ACTIVE_SQL_TRANSACTION) => {
                Error::new(Problem::EndedByWork).meaning(Verdict::Unknown)
            }
            Some(_) => error,
        };
        self.roll_back().await;
        Err(error)
    }

    /// Whether the server confirmed it.
    pub(super) async fn roll_back(mut self) -> bool {
        self.end("ROLLBACK").await.is_ok()
    }

    /// Ends a transaction whose work has failed, and says whether the server confirmed that.
    pub(super) async fn abandon(mut self, failure: Failure) -> (Error, bool) {
        let error = Error::new(failure);
        if error.is_teardown() {
            self.cancel_with = None;
            return (error, false);
        }
        // This is how a cached statement fails once its table has been altered.
        if error.sqlstate() == Some(SqlState::FEATURE_NOT_SUPPORTED.code()) {
            self.connection().statement_cache.clear();
        }
        (error, self.roll_back().await)
    }

    async fn end(&mut self, statements: &str) -> Result<(), Error> {
        // After a COPY that fails to start, the driver takes a spare reply for the next request's.
        if self
            .simple_query(statements)
            .await
            .map_err(Error::new)?
            .is_empty()
        {
            return Err(Problem::OutOfStep.into());
        }
        self.connection = None;
        Ok(())
    }

    fn connection(&self) -> &Object {
        self.connection
            .as_ref()
            .expect("it is not used after its end")
    }
}

impl Deref for Transaction {
    type Target = Client;

    fn deref(&self) -> &Client {
        self.connection()
    }
}

impl Drop for Transaction {
    fn drop(&mut self) {
        let Some(connection) = self.connection.take().map(Object::take) else {
            return;
        };
        // The server would finish the statement, locks and all, before it missed its client.
        let tls = self.cancel_with.take().filter(|_| !connection.is_closed());
        if let Some((tls, runtime)) = tls.zip(Handle::try_current().ok()) {
            let token = connection.cancel_token();
            let limit = Duration::from_secs(2);
            runtime.spawn(async move { timeout(limit, token.cancel_query(tls)).await });
        }
    }
}

impl fmt::Debug for Transaction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Transaction").finish_non_exhaustive()
    }
}
