//! PostgreSQL's part in the rules that the SQL connectors share.

use std::pin::pin;

use futures_util::future::{join, maybe_done, poll_immediate};
use steadline::{Failure, Verdict};

use super::error::{Judge, error};
use super::tokens::Tokens;
use super::transaction::Transaction;
use super::{Postgres, Resilience, places, sql};
use crate::Error;
use crate::sql::rules::attempts::harmless;
use crate::sql::rules::places::{Found, Record, Sink};
use crate::sql::rules::tokens::{self, Token};
use crate::sql::rules::{Engine, Gives, Problem};

impl Engine for Postgres {
    const NAME: &str = "postgres";

    type Tx = Transaction;
    type Kind = Self;

    fn resilience(&self) -> &Resilience {
        &self.shared.resilience
    }

    fn tokens(&self) -> Option<&tokens::Tokens> {
        self.uses_tokens.then_some(&self.shared.tokens.spare)
    }

    fn error(failure: Failure) -> Error {
        error(failure)
    }

    fn in_a_read(error: Error) -> Error {
        // Here it is no sign of a failover.
        match error.is_read_only() {
            true => error.with_verdict(Verdict::Permanent),
            false => error,
        }
    }

    fn rolled_back(error: Error) -> Error {
        match error.is_decoding() {
            true => error.with_verdict(Verdict::Refused),
            false => harmless(error),
        }
    }

    async fn begin(&self, is_read_only: bool) -> Result<Transaction, Error> {
        let begin = sql::begin(self.isolation) + if is_read_only { " READ ONLY" } else { "" };
        self.shared.pool.begin(&begin).await
    }

    async fn connection(&self) -> Result<Transaction, Error> {
        self.shared.pool.connection().await
    }

    /// Nothing can have committed this token, so the work does not wait for its answer: the server
    /// writes it while the reply to `BEGIN` is on its way.
    async fn work_behind_token<T: Send>(
        &self,
        tx: &Transaction,
        kept: &mut Option<Token>,
        work: impl Gives<Result<T, Failure>>,
    ) -> Result<Result<T, Failure>, Failure> {
        let (tokens, begin) = (&self.shared.tokens, sql::begin(self.isolation));
        let token = kept.insert(tokens.take(tx).await?);
        let statement = Tokens::prepare(tx).await?;
        let not_begun = {
            let mut claim = pin!(maybe_done(tokens.claim(tx, statement.as_ref(), token)));
            match join(tx.session().begin(&begin), poll_immediate(&mut claim)).await {
                (Err(error), _) => error,
                (Ok(()), _) => {
                    let (result, ()) = join(work, &mut claim).await;
                    return match claim.take_output().expect("it was awaited")? {
                        true => Ok(result),
                        false => Err(Problem::TokenLost.into()),
                    };
                }
            }
        };
        // With no transaction around it, the token may have been committed by itself.
        if let Some(token) = kept.take() {
            tokens.spare.retire(token);
        }
        Err(not_begun.into())
    }

    async fn claim(&self, tx: &Transaction, token: &Token) -> Result<bool, Failure> {
        let statement = Tokens::prepare(tx).await?;
        tx.session().begin(&sql::begin(self.isolation)).await?;
        Ok((self.shared.tokens.claim(tx, statement.as_ref(), token)).await?)
    }

    async fn commit(tx: Transaction) -> Result<(), Error> {
        tx.commit().await
    }

    async fn roll_back(tx: Transaction, after: Option<&Error>) -> bool {
        match after {
            Some(error) => tx.abandon(error).await,
            None => tx.roll_back().await,
        }
    }

    async fn load_places(tx: &Transaction, sink: &Sink, from: i64) -> Result<Found, Failure> {
        places::load(tx, sink, from).await
    }

    async fn record_places(tx: &Transaction, sink: &Sink, record: &Record) -> Result<i64, Failure> {
        places::record(tx, sink, record).await
    }

    async fn clear_places(tx: &Transaction, sink: &Sink, end: i64) -> Result<(), Failure> {
        places::clear(tx, sink, end).await
    }
}
