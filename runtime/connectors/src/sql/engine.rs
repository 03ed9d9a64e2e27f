//! A client's part in the [rules](super::rules).

use steadline::Failure;

use super::backend::{Access, Database};
use super::client::Sql;
use super::rules::places::{Found, Record, Sink};
use super::rules::tokens::{Token, Tokens};
use super::rules::{Engine, Gives, Problem};
use super::{Client, Resilience, Transaction, error, own_tables};
use crate::Error;

impl<D: Database> Engine for Client<D> {
    const NAME: &str = D::DIALECT.name;

    type Tx = Transaction<D>;
    type Kind = Sql;

    fn resilience(&self) -> &Resilience {
        &self.shared.resilience
    }

    fn tokens(&self) -> Option<&Tokens> {
        self.uses_tokens.then_some(&self.shared.tokens)
    }

    fn error(failure: Failure) -> Error {
        error::of_work(failure)
    }

    async fn begin(&self, is_read_only: bool) -> Result<Self::Tx, Error> {
        let tx = self.connection().await?;
        let access = if is_read_only {
            Access::Read
        } else {
            self.access
        };
        self.shared.pool.begin(&tx, access).await?;
        Ok(tx)
    }

    async fn connection(&self) -> Result<Self::Tx, Error> {
        self.shared.pool.connection().await
    }

    async fn work_behind_token<T: Send>(
        &self,
        tx: &Self::Tx,
        kept: &mut Option<Token>,
        work: impl Gives<Result<T, Failure>>,
    ) -> Result<Result<T, Failure>, Failure> {
        // A retired writer's row may be locked, so it is left to expire.
        let tidy = async |_| Ok(own_tables::prepare_tokens(tx).await?);
        let token = kept.insert(self.shared.tokens.take(tidy).await?);
        match self.claim(tx, token).await? {
            true => Ok(work.await),
            false => Err(Problem::TokenLost.fatal().into()),
        }
    }

    async fn claim(&self, tx: &Self::Tx, token: &Token) -> Result<bool, Failure> {
        self.shared.pool.begin(tx, self.access).await?;
        Ok(own_tables::claim(tx, token).await?)
    }

    async fn commit(tx: Self::Tx) -> Result<(), Error> {
        tx.commit().await
    }

    async fn roll_back(tx: Self::Tx, _: Option<&Error>) -> bool {
        tx.roll_back().await
    }

    async fn load_places(tx: &Self::Tx, sink: &Sink, from: i64) -> Result<Found, Failure> {
        Ok(own_tables::load(tx, sink, from).await?)
    }

    async fn record_places(tx: &Self::Tx, sink: &Sink, record: &Record) -> Result<i64, Failure> {
        Ok(own_tables::record(tx, sink, record).await?)
    }

    async fn clear_places(tx: &Self::Tx, sink: &Sink, end: i64) -> Result<(), Failure> {
        Ok(own_tables::clear(tx, sink, end).await?)
    }
}
