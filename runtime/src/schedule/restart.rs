//! Node restart: a failed transform is opened again, and resumes at the first item with no outcome.
//!
//! A node keeps every item until it has an outcome, so there is nothing to replay.

use std::mem;
use std::time::Duration;

use tokio::time::Instant;

use super::{Action, Scheduler};
use crate::failure::Failure;
use crate::options::{Config, Role};
use crate::resilience::{Event, EventKind, ItemDecision, Query, RestartFailure, Retry};
use crate::run::{Drain, NodeError, RunErrorKind};
use crate::time::{Clock, after};

/// A node that has worked for this long since it last failed has its restarts back.
const HEALTHY: Duration = Duration::from_secs(60 * 60);

#[derive(Default)]
pub(super) struct Restarts {
    /// A write is in doubt, an item is lost, or a failure must not be repeated.
    pub(super) forbidden: bool,
    /// The options or the policy have said no.
    pub(super) refused: bool,
    deciding: bool,
    /// The restarts that count against the limit, and those of them since the last outcome.
    spent: u32,
    stalled: u32,
    /// The node's outcomes, and the time, when it last failed.
    last: Option<(u64, Instant)>,
}

impl Restarts {
    pub(super) fn spend(&mut self, outcomes: u64, config: &Config, now: Instant) {
        if let Some((before, then)) = self.last.replace((outcomes, now))
            && outcomes > before
        {
            self.stalled = 0;
            if outcomes - before >= config.reset_after || now - then >= HEALTHY {
                self.spent = 0;
            }
        }
        self.stalled = self.stalled.saturating_add(1);
        self.spent = self.spent.saturating_add(1);
    }
}

impl Scheduler {
    fn restart_rule(&self) -> Option<(Retry<'_>, &NodeError)> {
        let error = (self.error.as_ref()).filter(|_| self.config.role == Role::Transform)?;
        let retry = Retry {
            schedule: &self.config.node_restart,
            failure: &error.failure,
            failures: self.restarts.spent,
            stalled: self.restarts.stalled,
            safe: !self.restarts.forbidden,
            curable: true,
        };
        Some((retry, error))
    }

    pub(super) fn may_restart(&self) -> bool {
        let has_policy = self.config.policy.is_some();
        let may = |retry: Retry<'_>| retry.is_due() || (has_policy && retry.is_possible());
        !self.restarts.refused && self.restart_rule().is_some_and(|(retry, _)| may(retry))
    }

    /// The node has failed, and has no call in flight.
    pub(super) fn restart(&mut self, clock: &mut Clock) -> Option<Action> {
        if mem::replace(&mut self.restarts.deciding, true) {
            return Some(Action::Wait(None));
        }
        if let (Some((retry, _)), Some(_)) = (self.restart_rule(), &self.config.policy) {
            let question = retry.question(&self.name, retry.failures);
            return Some(Action::Ask(
                None,
                Query::Restart(RestartFailure { question }),
            ));
        }
        self.decide_restart(Ok(None), clock);
        None
    }

    pub(super) fn decide_restart(
        &mut self,
        answer: Result<Option<ItemDecision>, Failure>,
        clock: &mut Clock,
    ) {
        let decision = answer.unwrap_or_else(|panic| {
            self.fail(NodeError::new(RunErrorKind::Failed, panic), clock);
            Some(ItemDecision::Fail)
        });
        let now = clock.now();
        let actions = self.restart_rule().and_then(|(retry, error)| {
            let delay = retry.delay(decision, |n| self.seed.draw(u64::MAX - 1, n))?;
            let probe = (self.config.gate.breaker.as_ref()).and_then(|it| it.open_until());
            let at = after(now, delay).max(probe.unwrap_or(now));
            let event = Event::failed(EventKind::Restart, &error.failure, retry.failures);
            let event = event.index(error.index).delay(at - now);
            Some([Action::Emit(event), Action::Reopen(at)])
        });
        self.restarts.refused = actions.is_none();
        self.actions.extend(actions.into_iter().flatten());
    }

    pub(crate) fn reopened(&mut self, result: Result<(), Failure>, clock: &mut Clock) {
        (self.error, self.cancelled, self.restarts.deciding) = (None, None, false);
        self.drain = Drain::default();
        match result {
            Ok(()) => {
                self.allowance.row_is_void = false;
                self.queue.restart();
            }
            Err(failure) => self.fail(NodeError::new(RunErrorKind::Setup, failure), clock),
        }
    }
}
