//! Opens and closes a node's resources. Node retry repeats the opening while nothing has been read.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use tokio::time::{sleep, timeout};

use super::Worker;
use crate::failure::{Failure, Verdict, catch_panic};
use crate::resilience::{Event, EventKind, NodeFailure, Query, Retry, Writes, for_no_item};
use crate::run::{Closer, DRAIN, NodeEnv, NodeError, RunErrorKind, Setup, Waiting, unless};

/// Opens the resources of a node that is not a source. `Ok(false)` means that the run stopped first.
pub(crate) async fn set_up(
    worker: &mut impl Worker,
    env: &Arc<NodeEnv>,
) -> Result<bool, NodeError> {
    if !NodeRetries::default().open(worker, env).await? {
        return Ok(false);
    }
    if env.config.concurrency > 1 && worker.fork().is_none() {
        let problem = "`concurrency` must be 1 unless the node implements `fork`";
        return Err(NodeError::invalid(problem));
    } else if env.run.is_controlled {
        (env.config.live.can_fork).store(worker.fork().is_some(), Relaxed);
    }
    env.run.node_is_set_up();
    Ok(true)
}

/// A node's attempts to get going.
#[derive(Default)]
pub(crate) struct NodeRetries {
    failures: u32,
    /// Those of the latest opening, which another would make again.
    writes: Writes,
}

impl NodeRetries {
    /// `Ok(false)` means that the run stopped first.
    pub(crate) async fn open(
        &mut self,
        worker: &mut impl Worker,
        env: &Arc<NodeEnv>,
    ) -> Result<bool, NodeError> {
        loop {
            match unless(|| env.run.is_stopping(), open(worker, env)).await {
                None => return Ok(false),
                Some(Err(failure)) => self.back_off(RunErrorKind::Setup, failure, env).await?,
                Some(Ok(writes)) => {
                    self.writes = writes;
                    env.counters.set_waiting(Waiting::No);
                    return Ok(true);
                }
            }
        }
    }

    /// Waits until the next attempt is due or the run stops, unless there is to be no other.
    pub(crate) async fn back_off(
        &mut self,
        kind: RunErrorKind,
        failure: Failure,
        env: &NodeEnv,
    ) -> Result<(), NodeError> {
        self.failures += 1;
        let (attempts, failure) = (self.failures, self.writes.guard(failure, false));
        let error = |failure| NodeError {
            attempts,
            ..NodeError::new(kind, failure)
        };
        let retry = Retry {
            schedule: &env.config.node_retry,
            failure: &failure,
            failures: attempts,
            stalled: attempts,
            safe: failure.is_safe_to_repeat(true),
            curable: failure.verdict().is_retryable() || failure.verdict() == Verdict::Broken,
        };
        let mut decision = None;
        if let Some(policy) = env.config.policy.clone() {
            let answer = policy.ask(Query::Node(NodeFailure {
                question: retry.question(&env.name, attempts),
                input_consumed: false,
            }));
            let answer = unless(|| env.run.is_stopping(), answer).await;
            decision = answer.transpose().map_err(error)?;
        }
        let Some(delay) = retry.delay(decision, |n| env.seed().draw(u64::MAX, n)) else {
            return Err(error(failure));
        };
        env.emit(Event::failed(EventKind::NodeRetry, &failure, attempts).delay(delay));
        let slept = unless(|| env.run.is_stopping(), sleep(delay)).await;
        env.counters.retries.add(slept.is_some().into());
        Ok(())
    }
}

/// Returns the writes that the opening made.
pub(super) async fn open(worker: &mut impl Worker, env: &Arc<NodeEnv>) -> Result<Writes, Failure> {
    let (setup, mut writes) = (Setup { env: env.clone() }, Writes::default());
    let mut opening = pin!(for_no_item(catch_panic(worker.open(&setup))));
    let opened = poll_fn(|cx| {
        let baseline = writes.baseline();
        let polled = opening.as_mut().poll(cx);
        writes = Writes::since(baseline);
        polled
    });
    match opened.await.flatten() {
        Ok(()) => Ok(writes),
        Err(failure) => Err(writes.guard(failure, false)),
    }
}

/// Closes resources that are about to be opened again. They are probably broken, so an error or a
/// hang here must not stand in the way.
pub(crate) async fn discard(worker: &mut impl Worker, env: &NodeEnv) {
    let closed = timeout(DRAIN, for_no_item(catch_panic(worker.close(false)))).await;
    if let Err(failure) = closed.map_or_else(|_| Err(Failure::timed_out(DRAIN)), Result::flatten) {
        env.emit(Event::failed(EventKind::CloseFailed, &failure, 1));
    }
}

pub(crate) fn closer(mut worker: impl Worker) -> Closer {
    Box::new(|completed| {
        Box::pin(async move { catch_panic(worker.close(completed)).await.flatten() })
    })
}
