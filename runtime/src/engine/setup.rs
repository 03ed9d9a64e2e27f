//! L3, node retry: repeats a node's setup while it has read nothing.

use std::sync::Arc;

use tokio::time::{sleep, timeout};

use super::run::unless;
use super::{DRAIN, Env, MAX_THROTTLE, Worker};
use crate::context::Setup;
use crate::error::{Halt, RunErrorKind};
use crate::event::{Event, EventKind};
use crate::failure::{Failure, Fault, catch_panic};
use crate::policy::{MAX_EXTRA_REPEATS, NodeDecision, NodeFailure, Question};
use crate::verdict::Verdict;

/// Counts a node's attempts to get going.
#[derive(Default)]
pub(super) struct NodeRetries {
    failed: u32,
}

impl NodeRetries {
    /// Opens the node's resources. `Ok(false)` means that the run stopped first.
    pub(super) async fn set_up(
        &mut self,
        worker: &mut impl Worker,
        env: &Arc<Env>,
    ) -> Result<bool, Halt> {
        loop {
            match unless(|| env.run.is_stopping(), open(worker, env)).await {
                None => return Ok(false),
                Some(Ok(())) => return Ok(true),
                Some(Err(failure)) => self.back_off(RunErrorKind::Setup, failure, env).await?,
            }
        }
    }

    /// Waits until the next attempt is due or the run stops, unless there is to be no other.
    pub(super) async fn back_off(
        &mut self,
        kind: RunErrorKind,
        failure: Failure,
        env: &Env,
    ) -> Result<(), Halt> {
        self.failed += 1;
        let (attempt, verdict, schedule) = (self.failed, failure.verdict(), &env.config.node_retry);
        let halt = |kind, failure| Halt {
            attempts: attempt,
            ..Halt::new(kind, failure)
        };
        if verdict.wait() > MAX_THROTTLE {
            return Err(halt(RunErrorKind::LongWait, failure));
        }
        let may_pass = verdict.may_pass() || verdict == Verdict::Broken;
        let question = NodeFailure {
            question: Question {
                node: env.name.clone(),
                error: failure.clone(),
                attempt,
                can_retry: may_pass && attempt <= schedule.repeats,
            },
            input_consumed: false,
        };
        let default = Ok(question.default_decision());
        let decision = match env.config.policy.clone() {
            Some(policy) => unless(|| env.run.is_stopping(), policy.node(question))
                .await
                .unwrap_or(default),
            None => default,
        };
        let allowed = failure.is_safe_to_repeat(true)
            && attempt <= schedule.repeats.saturating_add(MAX_EXTRA_REPEATS);
        let delay = match decision.map_err(|panic| halt(kind, panic))? {
            NodeDecision::Retry if allowed => env.delay(schedule, attempt, u64::MAX),
            NodeDecision::RetryAfter(delay) if allowed => delay,
            _ => return Err(halt(kind, failure)),
        };
        let delay = delay.max(verdict.wait());
        env.emit(Event::failed(EventKind::NodeRetry, &failure, attempt).delay(delay));
        if unless(|| env.run.is_stopping(), sleep(delay))
            .await
            .is_some()
        {
            env.counters.retries.add(1);
        }
        Ok(())
    }
}

pub(super) async fn open(worker: &mut impl Worker, env: &Arc<Env>) -> Result<(), Failure> {
    let setup = Setup { env: env.clone() };
    catch_panic(worker.open(&setup)).await.flatten()
}

/// Closes resources that are about to be opened again. They are probably broken, so an error or a
/// hang here must not stand in the way.
pub(super) async fn discard(worker: &mut impl Worker, env: &Env) {
    let closed = timeout(DRAIN, catch_panic(worker.close(false))).await;
    let timed_out = || Err(Failure::with(Fault::TimedOut(DRAIN), Verdict::Transient));
    if let Err(failure) = closed.map_or_else(|_| timed_out(), Result::flatten) {
        env.emit(Event::failed(EventKind::CloseFailed, &failure, 1));
    }
}
