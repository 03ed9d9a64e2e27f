//! The rules that every SQL connector follows, with no SQL in them.
//!
//! They ask three things of a connector: an [`Engine`] for transactions, a [`sink::Writer`] for a
//! table and [`scan::Pages`] for a query. A [`Client`](super::Client) has all three for any
//! [`Database`](super::Database). PostgreSQL has its own, since binary COPY and requests that are
//! sent without waiting do not fit into statements and values.

pub(crate) mod attempts;
pub(crate) mod closure;
pub(crate) mod places;
mod problem;
pub(crate) mod references;
pub(crate) mod scan;
pub(crate) mod search;
pub(crate) mod sink;
pub(crate) mod tokens;

use std::time::Duration;

use steadline::{Failure, ReadPolicy, WritePolicy};

use self::places::{Found, Record, Sink};
pub(crate) use self::problem::Problem;
use self::tokens::{Token, Tokens};
use crate::kit::{Connector, patient_read, patient_write};
use crate::{Error, Resilience};

/// A connection that was last handed out longer ago than this is tested before it is used.
pub(crate) const TRUSTED_FOR: Duration = Duration::from_secs(1);

/// A unit of work: `async |tx| { … }`, without `move`, so that it can be run more than once.
///
/// This trait only adds that its future is `Send`, which `AsyncFn` cannot say.
pub trait Work<'a, T, Tx: 'a>: Fn(&'a Tx) -> Self::Future + Send + Sync {
    /// One run of the work.
    type Future: Future<Output = Result<T, Failure>> + Send;
}

impl<'a, T, Tx: 'a, W, F> Work<'a, T, Tx> for W
where
    W: Fn(&'a Tx) -> F + Send + Sync,
    F: Future<Output = Result<T, Failure>> + Send,
{
    type Future = F;
}

/// A future that can move between threads.
pub(crate) trait Gives<T>: Future<Output = T> + Send {}

impl<T, F: Future<Output = T> + Send> Gives<T> for F {}

/// A handle on a pool of connections.
pub(crate) trait Engine: Clone + Send + Sync + 'static {
    /// It begins the keys of what a checkpoint holds.
    const NAME: &'static str;

    /// A connection that is out of the pool. If it is dropped, it is closed.
    type Tx: Send + Sync + 'static;
    type Kind: Connector<Opens = ReadPolicy, Source = ReadPolicy, Sink = WritePolicy>;

    fn resilience(&self) -> &Resilience<Self::Kind>;

    /// `None` if this handle's commits have none.
    fn tokens(&self) -> Option<&Tokens>;

    /// Puts the failure of a unit of work into words that are safe to log.
    fn error(failure: Failure) -> Error;

    /// The error for a read that has failed with `error`.
    fn in_a_read(error: Error) -> Error {
        error
    }

    /// The error for a unit of work that has failed with `error`, and was rolled back.
    fn rolled_back(error: Error) -> Error {
        attempts::harmless(error)
    }

    /// None of the caller's work has been sent yet, so any failure that may pass is `Refused`.
    fn begin(&self, is_read_only: bool) -> impl Gives<Result<Self::Tx, Error>>;

    /// A connection on which no transaction has begun.
    fn connection(&self) -> impl Gives<Result<Self::Tx, Error>>;

    /// Puts an unused token in `kept`, begins a transaction with it, and does the work in that. The
    /// outer error is not the work's.
    fn work_behind_token<T: Send>(
        &self,
        tx: &Self::Tx,
        kept: &mut Option<Token>,
        work: impl Gives<Result<T, Failure>>,
    ) -> impl Gives<Result<Result<T, Failure>, Failure>>;

    /// Begins a transaction with the token of an earlier attempt; `false` if that has committed.
    fn claim(&self, tx: &Self::Tx, token: &Token) -> impl Gives<Result<bool, Failure>>;

    /// Fails as `Transient` if the commit may have landed.
    fn commit(tx: Self::Tx) -> impl Gives<Result<(), Error>>;

    /// Ends a transaction, perhaps after its work has failed. Says whether the server confirmed it.
    fn roll_back(tx: Self::Tx, after: Option<&Error>) -> impl Gives<bool>;

    /// Waits for any commit of `sink` that is in flight, and gives what the checkpoint has not passed
    /// at `from`. Those records must then last until each of their spans has been passed.
    fn load_places(tx: &Self::Tx, sink: &Sink, from: i64) -> impl Gives<Result<Found, Failure>>;

    /// Stores `record` under the next number, which it gives, and deletes those that are passed.
    fn record_places(
        tx: &Self::Tx,
        sink: &Sink,
        record: &Record,
    ) -> impl Gives<Result<i64, Failure>>;

    /// Deletes the records of `sink`, whose job has ended at `end`, and those of jobs long gone.
    fn clear_places(tx: &Self::Tx, sink: &Sink, end: i64) -> impl Gives<Result<(), Failure>>;
}

/// The policies of every SQL connector, with the `names` of those for opens, pages, batches, reads and commits.
pub(crate) fn preset<K>(names: [&'static str; 5]) -> Resilience<K>
where
    K: Connector<
            Opens = ReadPolicy,
            Source = ReadPolicy,
            Sink = WritePolicy,
            Reads = ReadPolicy,
            Writes = WritePolicy,
            Extra = (),
        >,
{
    let [open, page, batch, read, commit] = names;
    Resilience {
        opens: patient_read(open),
        source: patient_read(page),
        sink: patient_write(batch),
        reads: ReadPolicy::new().name(read),
        writes: WritePolicy::new().name(commit),
        extra: (),
    }
}

pub(crate) fn check_pool(connections: usize, patience: Option<Duration>) -> Result<(), Error> {
    let refuse = |problem| Err(Error::setting(problem));
    if !(1..=100_000).contains(&connections) {
        refuse("`connections` must be from 1 to 100,000")
    } else if patience == Some(Duration::ZERO) {
        refuse("a `connect_timeout` of zero would let no connection open")
    } else {
        Ok(())
    }
}
