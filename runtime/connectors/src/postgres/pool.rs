//! Hands out connections, within a time limit.

use std::time::Duration;

use deadpool_postgres::{Manager, PoolError};
use steadline::Verdict;
use tokio::time::timeout;
use tokio_postgres::Config;
use tokio_postgres_rustls::MakeRustlsConnect;

use super::error::{Error, Problem};
use super::transaction::Transaction;

pub(super) struct Pool {
    connections: deadpool_postgres::Pool,
    tls: MakeRustlsConnect,
    patience: Duration,
}

impl Pool {
    pub(super) fn new(
        config: Config,
        tls: MakeRustlsConnect,
        size: usize,
        patience: Duration,
    ) -> Self {
        let builder = deadpool_postgres::Pool::builder(Manager::new(config, tls.clone()));
        Self {
            connections: (builder.max_size(size).build()).expect("no timeout needs a runtime"),
            tls,
            patience,
        }
    }

    /// A connection on which `begin` has been run.
    pub(super) async fn begin(&self, begin: &str) -> Result<Transaction, Error> {
        self.in_time(async {
            let tx = self.take().await?;
            tx.batch_execute(begin).await.map_err(Error::new)?;
            Ok(tx)
        })
        .await
    }

    /// A connection whose transaction is for the caller to begin.
    pub(super) async fn connection(&self) -> Result<Transaction, Error> {
        self.in_time(self.take()).await
    }

    async fn take(&self) -> Result<Transaction, Error> {
        let error = match self.connections.get().await {
            Ok(connection) => return Ok(Transaction::new(connection, self.tls.clone())),
            Err(PoolError::Backend(error)) => Error::new(error),
            Err(error) => Error::new(error),
        };
        // This takes in a socket file that is gone and a primary that is not yet elected.
        Err(match error.is_connecting() {
            true => error.meaning(Verdict::Refused),
            false => error,
        })
    }

    /// The driver's timeout leaves out the handshake, and the pool's leaves out `BEGIN`. None of the
    /// caller's work has been sent yet, so any failure that may pass is `Refused`.
    async fn in_time<T>(
        &self,
        opening: impl Future<Output = Result<T, Error>>,
    ) -> Result<T, Error> {
        match timeout(self.patience, opening).await {
            Ok(opened) => opened.map_err(Error::harmless),
            Err(_) => {
                Err(Error::new(Problem::NoConnection(self.patience)).meaning(Verdict::Refused))
            }
        }
    }
}
