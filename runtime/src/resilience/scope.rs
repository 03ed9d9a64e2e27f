//! What an edge knows of the node on whose task it runs.

use std::pin::Pin;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use tokio::task::{JoinError, JoinSet};
use tracing::Instrument;

use super::write_guard::Tally;
use super::{Quota, RateLimiter, Relay};
use crate::identity::Identity;

tokio::task_local! {
    /// It is swapped in and out at each poll of a task, which is cheapest for one pointer.
    static SCOPE: Arc<Scope>;
}

#[derive(Clone)]
pub(crate) struct Scope {
    pub(crate) node: Arc<NodeScope>,
    pub(crate) writes: Arc<Tally>,
    /// This is a task that an attempt has spawned, and not the node's own.
    pub(crate) is_spawned: bool,
    /// That of the call that is running, if its item could come again.
    pub(crate) intent: Option<Arc<dyn RecordIntent>>,
}

/// Ends once a write may be made, or says why it may not.
pub(crate) type Recording = Pin<Box<dyn Future<Output = Result<(), &'static str>> + Send>>;

/// Puts on record that a call is about to make a write that must not be made twice.
pub(crate) trait RecordIntent: Send + Sync {
    /// Unless it `is_edge`, nothing but the call's own failure will tell how the write went.
    fn record(self: Arc<Self>, is_edge: bool) -> Recording;

    /// Whether the call has said that it is such a write as a whole.
    fn is_declared(&self) -> bool;
}

#[derive(Default)]
pub(crate) struct NodeScope {
    /// The repeats that the node's edges have made.
    pub(crate) retries: AtomicU64,
    /// The pipeline's seed, which their jitter follows.
    pub(crate) seed: Option<Identity>,
    pub(crate) draws: AtomicU64,
    /// The node's own, at which its edges' retries take turns too.
    pub(crate) limiter: Option<RateLimiter>,
    pub(crate) quota: Option<Quota>,
    /// Nothing repeats the node's calls, so its edges must make long waits themselves, up to this.
    pub(crate) max_wait: Option<Duration>,
    /// That of an edge which has been throttled, for the report.
    pub(crate) edge_limiter: OnceLock<RateLimiter>,
}

impl Scope {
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
        intent: Scope::intent(),
    };
    tasks.spawn(scope.around(task));
    relay.during(async move { tasks.join_next().await.expect("the set has one task") })
}
