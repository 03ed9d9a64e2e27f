//! The attempts at a read, and at a commit with a token or without.

use std::time::SystemTime;

use steadline::{Call, Failure, ReadPolicy, Verdict, WritePolicy};

use super::tokens::{self, Token, Tokens};
use super::{Engine, Gives, Problem, Work};
use crate::Error;

/// What a commit with a token keeps between its attempts, any of which may be cut off.
struct Progress<T> {
    token: Option<Token>,
    /// The result of an attempt whose `COMMIT` has had no answer, and when that was sent.
    in_doubt: Option<(T, SystemTime)>,
}

pub(crate) fn read<E: Engine, T: Send, W>(
    db: &E,
    policy: &ReadPolicy,
    work: W,
) -> impl Gives<Result<T, Error>>
where
    W: AsyncFn(&E::Tx) -> Result<T, Failure> + for<'a> Work<'a, T, E::Tx>,
{
    async move { repeat(policy.start(), || try_read(db, &work), as_it_says).await }
}

/// A read that a node depends on, whose failure is therefore no item's fault.
pub(crate) fn read_for_node<E: Engine, T: Send, W>(
    db: &E,
    policy: &ReadPolicy,
    work: W,
) -> impl Gives<Result<T, Error>>
where
    W: AsyncFn(&E::Tx) -> Result<T, Failure> + for<'a> Work<'a, T, E::Tx>,
{
    async move { read(db, policy, work).await.map_err(never_an_items) }
}

/// `with_token` begins the call if it has a token, and so says whether the journal guards that.
pub(crate) fn commit<E: Engine, T: Send, W>(
    db: &E,
    policy: &WritePolicy,
    with_token: fn(&WritePolicy) -> Call<'_>,
    work: W,
) -> impl Gives<Result<T, Error>>
where
    W: AsyncFn(&E::Tx) -> Result<T, Failure> + for<'a> Work<'a, T, E::Tx>,
{
    // Said outright, so that no rule of the user's can have it repeated.
    let judge = |error: &Error| match error.verdict() {
        Verdict::Transient => Some(Verdict::Unknown),
        verdict => Some(verdict),
    };
    async move {
        match db.tokens() {
            Some(tokens) => commit_with_token(db, tokens, with_token(policy), &work).await,
            None => repeat(policy.start(), || try_commit(db, &work), judge).await,
        }
    }
}

/// Commits work of our own that does no harm twice, so it is repeated like a read.
pub(crate) fn housekeep<E: Engine, T: Send, W>(db: &E, work: W) -> impl Gives<Result<T, Error>>
where
    W: AsyncFn(&E::Tx) -> Result<T, Failure> + for<'a> Work<'a, T, E::Tx>,
{
    let policy = &db.resilience().opens;
    async move {
        let done = repeat(policy.start(), || try_commit(db, &work), as_it_says);
        done.await.map_err(never_an_items)
    }
}

async fn try_read<E: Engine, T>(
    db: &E,
    work: &impl for<'a> Work<'a, T, E::Tx>,
) -> Result<T, Error> {
    // Read-only, or a write could come this way and be repeated like a read.
    let tx = db.begin(true).await?;
    let result = (work(&tx).await).map_err(|failure| E::in_a_read(E::error(failure)));
    E::roll_back(tx, result.as_ref().err()).await;
    result
}

async fn try_commit<E: Engine, T>(
    db: &E,
    work: &impl for<'a> Work<'a, T, E::Tx>,
) -> Result<T, Error> {
    let tx = db.begin(false).await?;
    let result = work(&tx).await;
    let (tx, value) = conclude::<E, T>(tx, result).await?;
    E::commit(tx).await.map(|()| value)
}

async fn commit_with_token<E: Engine, T: Send>(
    db: &E,
    tokens: &Tokens,
    mut call: Call<'_>,
    work: &impl for<'a> Work<'a, T, E::Tx>,
) -> Result<T, Error> {
    let mut progress = Progress {
        token: None,
        in_doubt: None,
    };
    let result = loop {
        let attempt = try_with_token(db, &mut progress, work);
        let error = match call.attempt_with(attempt, as_it_says).await {
            Ok(value) => break Ok(value),
            Err(error) => error,
        };
        if progress.in_doubt.is_none() && error.verdict() != Verdict::Unknown {
            call.nothing_landed();
            // A lost connection that stopped in mid-statement can hold its token for hours.
            if let Some(token) = (progress.token).take_if(|_| error.verdict() == Verdict::Transient)
            {
                tokens.retire(token);
            }
        }
        if let Err(error) = call.retry(error).await {
            break Err(error.into());
        }
    };
    // A token in doubt may still be locked, and would hold up the next commit.
    if let (Some(token), None) = (progress.token, progress.in_doubt) {
        tokens.put_back(token);
    }
    result
}

async fn try_with_token<E: Engine, T: Send>(
    db: &E,
    progress: &mut Progress<T>,
    work: &impl for<'a> Work<'a, T, E::Tx>,
) -> Result<T, Error> {
    let token_lost = || Problem::TokenLost.error(Verdict::Unknown);
    let tx = db.connection().await?;
    let worked = match &progress.token {
        None => {
            db.work_behind_token(&tx, &mut progress.token, async { work(&tx).await })
                .await
        }
        Some(token) => match db.claim(&tx, token).await {
            Ok(true) => match progress.in_doubt.take() {
                Some((_, sent)) if tokens::may_be_pruned(sent) => return Err(token_lost()),
                _ => Ok(work(&tx).await),
            },
            Ok(false) => {
                E::roll_back(tx, None).await;
                let value = progress.in_doubt.take().map(|(value, _)| value);
                return value.ok_or_else(token_lost);
            }
            Err(failure) => Err(failure),
        },
    };
    let (tx, value) = match worked {
        Ok(result) => conclude::<E, T>(tx, result).await?,
        Err(failure) => {
            let error = E::error(failure);
            E::roll_back(tx, Some(&error)).await;
            return Err(error);
        }
    };
    progress.in_doubt = Some((value, SystemTime::now()));
    match E::commit(tx).await {
        Err(error) if error.verdict() == Verdict::Transient => Err(error),
        answered => {
            let (value, _) = progress.in_doubt.take().expect("it was set above");
            answered.map(|()| value)
        }
    }
}

pub(crate) fn as_it_says(error: &Error) -> Option<Verdict> {
    Some(error.verdict())
}

pub(crate) fn never_an_items(error: Error) -> Error {
    match error.verdict() {
        Verdict::Permanent => error.with_verdict(Verdict::Fatal),
        _ => error,
    }
}

/// For a failure that is known to have had no effect.
pub(crate) fn harmless(error: Error) -> Error {
    match error.verdict() {
        Verdict::Transient => error.with_verdict(Verdict::Refused),
        _ => error,
    }
}

/// Rolls back work that has failed.
async fn conclude<E: Engine, T>(
    tx: E::Tx,
    result: Result<T, Failure>,
) -> Result<(E::Tx, T), Error> {
    let error = match result {
        Ok(value) => return Ok((tx, value)),
        Err(failure) => E::error(failure),
    };
    Err(match E::roll_back(tx, Some(&error)).await {
        true => E::rolled_back(error),
        false => error,
    })
}

pub(crate) async fn repeat<T, F: Future<Output = Result<T, Error>>>(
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
