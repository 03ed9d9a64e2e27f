//! The attempts at a read, and at a commit with a token or without.

use std::pin::pin;
use std::time::SystemTime;

use futures_util::future::{join, maybe_done, poll_immediate};
use steadline::{Call, Failure, ReadPolicy, Verdict, WritePolicy};

use super::error::{Judge, Problem, error};
use super::tokens::{self, Token, Tokens};
use super::transaction::{Transaction, Work};
use super::{Postgres, sql};
use crate::Error;

/// What a commit with a token keeps between its attempts, any of which may be cut off.
struct Progress<T> {
    token: Option<Token>,
    /// The result of an attempt whose `COMMIT` has had no answer, and when that was sent.
    in_doubt: Option<(T, SystemTime)>,
}

impl Postgres {
    pub(super) async fn read_under<T, W>(&self, policy: &ReadPolicy, work: W) -> Result<T, Error>
    where
        W: AsyncFn(&Transaction) -> Result<T, Failure> + for<'a> Work<'a, T>,
    {
        repeat(policy.start(), || self.try_read(&work), as_it_says).await
    }

    /// A read that a node depends on, whose failure is therefore no item's fault.
    pub(super) async fn read_for_node<T, W>(&self, policy: &ReadPolicy, work: W) -> Result<T, Error>
    where
        W: AsyncFn(&Transaction) -> Result<T, Failure> + for<'a> Work<'a, T>,
    {
        self.read_under(policy, work).await.map_err(never_an_items)
    }

    async fn try_read<T>(&self, work: &impl for<'a> Work<'a, T>) -> Result<T, Error> {
        // Read-only, or a write could come this way and be repeated like a read.
        let begin = sql::begin(self.isolation) + " READ ONLY";
        let tx = self.shared.pool.begin(&begin).await?;
        match work(&tx).await {
            Ok(value) => {
                tx.roll_back().await;
                Ok(value)
            }
            Err(failure) => {
                let mut error = error(failure);
                // Here it is no sign of a failover.
                if error.is_read_only() {
                    error = error.with_verdict(Verdict::Permanent);
                }
                tx.abandon(&error).await;
                Err(error)
            }
        }
    }

    /// `with_token` begins the call if it has a token, and so says whether the journal guards that.
    pub(super) async fn commit_under<T, W>(
        &self,
        policy: &WritePolicy,
        with_token: fn(&WritePolicy) -> Call<'_>,
        work: W,
    ) -> Result<T, Error>
    where
        W: AsyncFn(&Transaction) -> Result<T, Failure> + for<'a> Work<'a, T>,
    {
        match self.uses_tokens {
            true => self.commit_with_token(with_token(policy), &work).await,
            false => self.commit_without_token(policy, &work).await,
        }
    }

    /// Commits work on our own tables that does no harm twice, so it is repeated like a read.
    pub(super) async fn housekeep<T, W>(&self, work: W) -> Result<T, Error>
    where
        W: AsyncFn(&Transaction) -> Result<T, Failure> + for<'a> Work<'a, T>,
    {
        let attempt = || self.try_commit(&work);
        let done = repeat(self.shared.resilience.opens.start(), attempt, as_it_says);
        done.await.map_err(never_an_items)
    }

    async fn commit_without_token<T>(
        &self,
        policy: &WritePolicy,
        work: &impl for<'a> Work<'a, T>,
    ) -> Result<T, Error> {
        // Said outright, so that no rule of the user's can have it repeated.
        let judge = |error: &Error| match error.verdict() {
            Verdict::Transient => Some(Verdict::Unknown),
            verdict => Some(verdict),
        };
        repeat(policy.start(), || self.try_commit(work), judge).await
    }

    async fn try_commit<T>(&self, work: &impl for<'a> Work<'a, T>) -> Result<T, Error> {
        let tx = self.shared.pool.begin(&sql::begin(self.isolation)).await?;
        let result = work(&tx).await;
        let (tx, value) = conclude(tx, result).await?;
        tx.commit().await.map(|()| value)
    }

    async fn commit_with_token<T>(
        &self,
        mut call: Call<'_>,
        work: &impl for<'a> Work<'a, T>,
    ) -> Result<T, Error> {
        let mut progress = Progress {
            token: None,
            in_doubt: None,
        };
        let result = loop {
            let attempt = self.try_with_token(&mut progress, work);
            let error = match call.attempt_with(attempt, as_it_says).await {
                Ok(value) => break Ok(value),
                Err(error) => error,
            };
            if progress.in_doubt.is_none() && error.verdict() != Verdict::Unknown {
                call.nothing_landed();
                // A lost connection that stopped in mid-statement can hold its token for hours.
                if let Some(token) =
                    (progress.token).take_if(|_| error.verdict() == Verdict::Transient)
                {
                    self.shared.tokens.retire(token);
                }
            }
            if let Err(error) = call.retry(error).await {
                break Err(error.into());
            }
        };
        // A token in doubt may still be locked, and would hold up the next commit.
        if let (Some(token), None) = (progress.token, progress.in_doubt) {
            self.shared.tokens.put_back(token);
        }
        result
    }

    async fn try_with_token<T>(
        &self,
        progress: &mut Progress<T>,
        work: &impl for<'a> Work<'a, T>,
    ) -> Result<T, Error> {
        let tx = self.shared.pool.connection().await?;
        let worked = match &progress.token {
            None => self.work_behind_token(&tx, &mut progress.token, work).await,
            Some(token) => match self.claim_again(&tx, token).await {
                Ok(true) => match progress.in_doubt.take() {
                    Some((_, sent)) if tokens::may_be_pruned(sent) => return Err(token_lost()),
                    _ => Ok(work(&tx).await),
                },
                Ok(false) => {
                    tx.roll_back().await;
                    let value = progress.in_doubt.take().map(|(value, _)| value);
                    return value.ok_or_else(token_lost);
                }
                Err(error) => Err(error.into()),
            },
        };
        let (tx, value) = match worked {
            Ok(result) => conclude(tx, result).await?,
            Err(failure) => {
                let error = error(failure);
                tx.abandon(&error).await;
                return Err(error);
            }
        };
        progress.in_doubt = Some((value, SystemTime::now()));
        match tx.commit().await {
            Err(error) if error.verdict() == Verdict::Transient => Err(error),
            answered => {
                let (value, _) = progress.in_doubt.take().expect("it was set above");
                answered.map(|()| value)
            }
        }
    }

    /// Begins a transaction with a new token, and does the work in it. The outer error is not the
    /// work's.
    ///
    /// Nothing can have committed this token, so the work does not wait for its answer: the server
    /// writes it while the reply to `BEGIN` is on its way.
    async fn work_behind_token<T>(
        &self,
        tx: &Transaction,
        kept: &mut Option<Token>,
        work: &impl for<'a> Work<'a, T>,
    ) -> Result<Result<T, Failure>, Failure> {
        let (tokens, begin) = (&self.shared.tokens, sql::begin(self.isolation));
        let token = kept.insert(tokens.take(tx).await?);
        let statement = Tokens::prepare(tx).await?;
        let not_begun = {
            let mut claim = pin!(maybe_done(tokens.claim(tx, statement.as_ref(), token)));
            match join(tx.session().begin(&begin), poll_immediate(&mut claim)).await {
                (Err(error), _) => error,
                (Ok(()), _) => {
                    let (result, ()) = join(work(tx), &mut claim).await;
                    return match claim.take_output().expect("it was awaited")? {
                        true => Ok(result),
                        false => Err(Problem::TokenLost.into()),
                    };
                }
            }
        };
        // With no transaction around it, the token may have been committed by itself.
        if let Some(token) = kept.take() {
            tokens.retire(token);
        }
        Err(not_begun.into())
    }

    /// Begins a transaction with the token of an earlier attempt; `false` if that has committed.
    async fn claim_again(
        &self,
        tx: &Transaction,
        token: &Token,
    ) -> Result<bool, tokio_postgres::Error> {
        let statement = Tokens::prepare(tx).await?;
        tx.session().begin(&sql::begin(self.isolation)).await?;
        self.shared
            .tokens
            .claim(tx, statement.as_ref(), token)
            .await
    }
}

fn token_lost() -> Error {
    error(Problem::TokenLost).with_verdict(Verdict::Unknown)
}

pub(super) fn as_it_says(error: &Error) -> Option<Verdict> {
    Some(error.verdict())
}

pub(super) fn never_an_items(error: Error) -> Error {
    match error.verdict() {
        Verdict::Permanent => error.with_verdict(Verdict::Fatal),
        _ => error,
    }
}

/// Rolls back work that has failed.
async fn conclude<T>(
    tx: Transaction,
    result: Result<T, Failure>,
) -> Result<(Transaction, T), Error> {
    let error = match result {
        Ok(value) => return Ok((tx, value)),
        Err(failure) => error(failure),
    };
    Err(match tx.abandon(&error).await {
        true if error.is_decoding() => error.with_verdict(Verdict::Refused),
        true => error.harmless(),
        false => error,
    })
}

async fn repeat<T, F: Future<Output = Result<T, Error>>>(
    mut call: Call<'_>,
    attempt: impl Fn() -> F,
    judge: fn(&Error) -> Option<Verdict>,
) -> Result<T, Error> {
    loop {
        match call.attempt_with(attempt(), judge).await {
            Ok(value) => return Ok(value),
            Err(error) => call.retry(error).await?,
        }
    }
}
