//! What an edge knows of the node on whose task it runs.

use std::cell::Cell;
use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use tokio::task::{JoinError, JoinSet};
use tracing::Instrument;

use super::write_guard::Tally;
use super::{Quota, RateLimiter, Recent, Relay};
use crate::identity::Identity;
use crate::sync::{Mutex, lock};

tokio::task_local! {
    /// It is swapped in and out at each poll of a task, which is cheapest for one pointer.
    static SCOPE: Arc<Scope>;
}

thread_local! {
    /// The index of the item whose call was polled last. Whatever else runs the user's code on a
    /// node's task clears it, which spares each call a second store.
    static ITEM: Cell<u64> = const { Cell::new(NO_ITEM) };
}

const NO_ITEM: u64 = u64::MAX;

#[derive(Clone)]
pub(crate) struct Scope {
    pub(crate) node: Arc<NodeScope>,
    pub(crate) writes: Arc<Tally>,
    /// This is a task that an attempt has spawned, and not the node's own.
    pub(crate) is_spawned: bool,
    /// For such a task, the item of the call that spawned it.
    pub(crate) spawned_for: Option<u64>,
    /// Tells the journal of a write by the call that is running, if its item could come again.
    pub(crate) intent: Option<Arc<dyn RecordIntent>>,
}

/// Ends once a write may be made, with the number of the call that it is part of, or says why it may not.
pub(crate) type Recording = Pin<Box<dyn Future<Output = Result<u64, &'static str>> + Send>>;

/// Puts on record that a call is about to make a write that must not be made twice.
pub(crate) trait RecordIntent: Send + Sync {
    /// Unless it `is_edge`, nothing but the call's own failure will tell how the write went.
    fn record(self: Arc<Self>, is_edge: bool) -> Recording;

    /// Takes back one recording of that `call`, whose write has had no effect.
    fn withdraw(&self, call: u64);

    /// Whether the call has said that it is such a write as a whole.
    fn is_declared(&self) -> bool;
}

#[derive(Default)]
pub(crate) struct NodeScope {
    /// The node's name, or `None` in a task that was spawned outside of any job.
    pub(crate) name: Option<Arc<str>>,
    pub(crate) is_source: bool,
    /// Kept only if the job has metrics or a server.
    pub(crate) recent: Option<Mutex<Recent>>,
    /// The repeats that the node's edges have made.
    pub(crate) retries: AtomicU64,
    /// The pipeline's seed, which their jitter follows.
    pub(crate) seed: Option<Identity>,
    pub(crate) draws: AtomicU64,
    /// The node's limiter and quota, at which its edges' retries take turns too.
    pub(crate) limiter: Option<RateLimiter>,
    pub(crate) quota: Option<Quota>,
    /// Nothing repeats the node's calls, so its edges must make long waits themselves, up to this.
    pub(crate) max_wait: Option<Duration>,
    /// The limiter of the node's first edge to be throttled, whose pace the report shows.
    pub(crate) edge_limiter: OnceLock<RateLimiter>,
}

impl NodeScope {
    pub(crate) fn note<T>(&self, change: impl FnOnce(&mut Recent) -> T) -> Option<T> {
        self.recent.as_ref().map(|it| change(&mut lock(it)))
    }
}

impl Scope {
    #[inline(always)]
    pub(crate) fn work_for(index: u64) {
        ITEM.set(index);
    }

    /// The index of the item that the running code works for.
    pub(crate) fn item(&self) -> Option<u64> {
        match self.is_spawned {
            true => self.spawned_for,
            false => Some(ITEM.get()).filter(|&it| it != NO_ITEM && !self.node.is_source),
        }
    }

    pub(crate) fn with<T>(read: impl FnOnce(&Self) -> T) -> Option<T> {
        SCOPE.try_with(|scope| read(scope)).ok()
    }

    pub(crate) fn intent() -> Option<Arc<dyn RecordIntent>> {
        Self::with(|scope| scope.intent.clone())?
    }

    pub(crate) fn around<F: Future>(self, task: F) -> impl Future<Output = F::Output> {
        Arc::new(self).around_call(task.in_current_span())
    }

    pub(crate) fn around_call<F: Future>(
        self: Arc<Self>,
        call: F,
    ) -> impl Future<Output = F::Output> {
        SCOPE.scope(self, call)
    }

    pub(crate) fn enter<T>(self, work: impl FnOnce() -> T) -> T {
        SCOPE.sync_scope(Arc::new(self), work)
    }

    /// The node's next random number, if its pipeline has a seed.
    pub(crate) fn draw(&self) -> Option<u64> {
        let seed = self.node.seed?;
        Some(seed.and(self.node.draws.fetch_add(1, Relaxed)).low_bits())
    }
}

/// Runs code of the user's that is not a call, so that its edges' events name no item.
pub(crate) async fn for_no_item<T>(work: impl Future<Output = T>) -> T {
    let mut work = pin!(work);
    poll_fn(|cx| {
        Scope::work_for(NO_ITEM);
        work.as_mut().poll(cx)
    })
    .await
}

/// Runs `task` on a task of its own, as part of the current attempt of a node or an edge.
///
/// Unlike with `tokio::spawn`, a non-idempotent edge that it calls keeps that attempt from being
/// repeated. Dropping the result ends the task, so that no write comes after the attempt.
///
/// ```
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), tokio::task::JoinError> {
/// let sum = steadline::spawn(async { 1 + 1 });
/// assert_eq!(sum.await?, 2);
/// # Ok(())
/// # }
/// ```
pub fn spawn<T: Send + 'static>(
    task: impl Future<Output = T> + Send + 'static,
) -> impl Future<Output = Result<T, JoinError>> + Send + 'static {
    let (relay, mut tasks) = (Relay::new(), JoinSet::new());
    let scope = Scope {
        node: Scope::with(|scope| scope.node.clone()).unwrap_or_default(),
        writes: relay.tally.clone(),
        is_spawned: true,
        spawned_for: Scope::with(Scope::item).flatten(),
        intent: Scope::intent(),
    };
    tasks.spawn(scope.around(task));
    relay.during(async move { tasks.join_next().await.expect("the set has one task") })
}
