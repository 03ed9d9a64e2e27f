//! Item retry: what happens to an item after its call has failed.
//!
//! It is called again while it has retries, and a throttle spends none. In a node that pauses, an
//! item whose failure may be the service's is then *held*, and called again until there is
//! [evidence](super::evidence) that it is at fault.

use std::mem;
use std::time::Duration;

use super::queue::History;
use super::{Action, Attempt, Failed, Scheduler};
use crate::failure::{Failure, Fault, Verdict};
use crate::options::{FailureAction, Role};
use crate::resilience::{
    Event, EventKind, ItemDecision, ItemFailure, Outcome, Query, Retry, Writes,
};
use crate::run::RunErrorKind;
use crate::time::{Clock, after};

/// Repeats that no count limits must not spin, whatever the backoff.
const LEAST_DELAY: Duration = Duration::from_millis(10);
/// Two failures are not in a row if this many calls began between them.
const APART: u64 = 5;

impl Scheduler {
    /// The attempt's history, with one more call that has not succeeded.
    fn close_attempt(
        &mut self,
        attempt: &mut Attempt,
        failure: Failure,
        kept: bool,
    ) -> Box<History> {
        self.in_flight -= 1;
        if let Some(mut charge) = attempt.charge.take() {
            charge.is_free = !failure.may_have_landed();
        }
        let mut history = attempt.history.take().unwrap_or_else(|| {
            let mut failed = Failed::once(attempt.index, failure.clone());
            (failed.items, failed.attempts) = (attempt.items, 0);
            History::new(failed)
        });
        history.failed.attempts = history.failed.attempts.saturating_add(1);
        history.since_restart = history.since_restart.saturating_add(1);
        (history.failed.failure, history.kept, history.unwritten) = (failure, kept, false);
        history
    }

    /// A cancelled call is no failure. Its item waits for a restart, or stays unsettled.
    pub(crate) fn cancelled(&mut self, mut attempt: Attempt, in_doubt: bool, kept: bool) {
        let previous = attempt.repeat().filter(|_| !in_doubt);
        let failure = previous.map_or_else(|| Failure::cancelled(in_doubt), |it| it.1);
        let history = self.close_attempt(&mut attempt, failure, kept);
        self.note_doubt(&history, in_doubt);
        self.restarts.forbidden |= in_doubt || !kept;
        self.queue.push(history);
    }

    fn note_doubt(&mut self, history: &History, in_doubt: bool) {
        let is_new = in_doubt && history.failed.key.is_none();
        self.in_doubt += u64::from(is_new) * history.failed.items as u64;
    }

    /// `kept` says that the node still has the items.
    pub(crate) fn failed(
        &mut self,
        mut attempt: Attempt,
        failure: Failure,
        kept: bool,
        clock: &mut Clock,
    ) {
        let mut history = self.close_attempt(&mut attempt, failure.clone(), kept);
        // A write that is sent again with its key takes effect once, so it can wait as a read does.
        let may_hold = kept && self.config.gate.pause().is_some() && !self.config.writes();
        if let Some(key) = failure.key().filter(|_| may_hold && !self.config.blocking) {
            self.note_doubt(&history, true);
            history.failed.key = Some(key);
            history.failed.failure = failure.clone().into_verdict(Verdict::Exhausted);
        }
        let (first, call) = (attempt.index, attempt.number);
        let Some(outcomes) =
            (failure.outcomes(attempt.items)).filter(|_| self.config.takes_batches)
        else {
            let is_own = self.weigh(&mut history, call);
            self.blame_service(attempt, &history, is_own, clock);
            return self.judge(history, clock);
        };
        // A service that has done a part of a batch is working.
        let is_transform = self.config.role == Role::Transform;
        match outcomes.iter().any(|it| it.1.is_ok()) && is_transform {
            true => (self.config.gate).record(attempt.permit, Outcome::Success, clock),
            false => self.blame_service(attempt, &history, false, clock),
        }
        let (mut index, wrote) = (first, is_transform && failure.follows_write());
        for (items, outcome) in outcomes {
            if let Err(failure) = outcome {
                let mut part = history.part(index, *items);
                let in_doubt = wrote && failure.may_have_landed();
                part.failed.failure = Writes::default().guard(failure.clone(), in_doubt);
                part.unwritten = !is_transform && failure.left_no_trace();
                self.weigh(&mut part, call);
                self.judge(part, clock);
            } else {
                self.service_worked(call);
                self.batched += *items as u64 - 1;
                self.actions.push_back(Action::Settle(index, *items));
            }
            index += *items as u64;
        }
    }

    /// Tells the breaker, the pace and the concurrency of a failure, unless it is the item's own.
    fn blame_service(
        &mut self,
        attempt: Attempt,
        history: &History,
        is_own: bool,
        clock: &mut Clock,
    ) {
        let (gate, failure) = (&self.config.gate, &history.failed.failure);
        let is_probe = attempt.permit.is_probe();
        if let Verdict::Throttled(wait) = failure.verdict() {
            self.outage.cause = Some(failure.clone());
            // An edge has told the pace of each of its attempts.
            let limiter = gate.limiter.as_ref();
            if let Some(limiter) = limiter.filter(|_| !is_own && !failure.is_of_edge()) {
                limiter.throttled(attempt.permit.began, wait, self.in_flight + 1, clock.now());
            }
            if let Some((finder, _)) = self.finder.as_mut().zip(gate.pace()) {
                finder.throttled();
            }
        } else if failure.verdict().counts_against_breaker() {
            self.outage.cause = Some(failure.clone());
            if is_own && !is_probe {
                return self.watch_breaker(clock);
            }
            let gap = self.record.note_failure(attempt.number);
            let finder = self.finder.as_mut().filter(|_| !is_probe);
            let is_overload = finder.is_some_and(|it| it.failed(&attempt, gap, self.calls));
            // The calls between two failures may be on their way to success.
            let is_apart =
                self.config.implied_breaker && (APART..attempt.among.into()).contains(&gap);
            // One bad item can fail many times before the first of the slower good ones succeeds.
            let is_early = history.since_restart > 1 && self.in_flight > 0;
            let is_look = self.outage.look.is_some()
                || self.is_look_due(history, history.tries.saturating_add(1));
            let says_little = gate.pause().is_some() && (is_early || is_look || is_overload);
            if is_probe || !(says_little || is_apart) {
                gate.record(attempt.permit, Outcome::Failure, clock);
            }
        }
        self.watch_breaker(clock);
    }

    /// Decides what the options say about a failed item, and then asks the policy, if there is one.
    fn judge(&mut self, mut history: Box<History>, clock: &mut Clock) {
        let (index, verdict) = (history.failed.index, history.verdict());
        let is_too_costly = matches!(
            history.failed.failure.downcast_ref(),
            Some(Fault::TooCostly(..))
        );
        if (is_too_costly || self.config.split)
            && verdict == Verdict::Permanent
            && self.can_halve(&history)
        {
            return self.halve(&history);
        }
        self.note_doubt(&history, verdict == Verdict::Unknown);
        let excusable = self.excusable();
        if let Some(look) = &mut self.outage.look {
            look.failed(&history, excusable);
        }
        if verdict.wait() > self.config.item_retry.max_wait {
            self.fail(history.failed.error(RunErrorKind::LongWait), clock);
            self.restarts.forbidden = true;
            return self.queue.push(history);
        } else if !verdict.wait().is_zero() {
            let (now, until) = (clock.now(), after(clock.now(), verdict.wait()));
            self.outage.asked += until - self.waiter.not_before.unwrap_or(now).max(now);
            self.waiter.hold_until(until);
            self.actions
                .extend(self.waiter.report_wait(until, now).map(Action::Emit));
        }
        history.tries = history
            .tries
            .saturating_add(u32::from(!history.is_deferred()));
        let (retry, config) = (self.retry_rule(&history), &*self.config);
        let default = match config.on_item_failure {
            _ if retry.is_due() => ItemDecision::Retry,
            action if !config.permits(action, verdict) => ItemDecision::Fail,
            FailureAction::Skip => ItemDecision::Skip,
            _ => ItemDecision::DeadLetter,
        };
        // One bad item must not take a transform's whole batch with it.
        let sets_aside = matches!(default, ItemDecision::Skip | ItemDecision::DeadLetter);
        if sets_aside && retry.safe && self.can_halve(&history) {
            return self.halve(&history);
        }
        if config.policy.is_none() || config.role != Role::Transform {
            return self.apply(history, default, default, clock);
        }
        let query = Query::Item(ItemFailure {
            question: retry.question(&self.name, history.since_restart),
            index,
            default,
        });
        self.actions.push_back(Action::Ask(Some(index), query));
        self.queue.asking.insert(index, (history, default));
    }

    fn can_halve(&self, history: &History) -> bool {
        history.failed.items > 1 && history.kept && !self.deadlines.is_overdue(history.failed.index)
    }

    /// What was held against the batch is held against neither half, and a single item has its own retries.
    fn halve(&mut self, history: &History) {
        let Failed { index, items, .. } = history.failed;
        for (index, items) in [
            (index, items / 2),
            (index + items as u64 / 2, items - items / 2),
        ] {
            let mut half = history.part(index, items);
            (half.case, half.held_for) = Default::default();
            half.tries *= u32::from(items > 1);
            self.queue.push(half);
        }
    }

    fn retry_rule<'a>(&'a self, history: &'a History) -> Retry<'a> {
        let (config, failure) = (&self.config, &history.failed.failure);
        let is_free = history.is_deferred() && !self.is_at_fault(history);
        Retry {
            schedule: &config.item_retry,
            failure,
            failures: match history.is_deferred() {
                true if is_free => 0,
                true => history
                    .since_restart
                    .max(config.item_retry.repeats.saturating_add(1)),
                false => history.tries,
            },
            stalled: if is_free {
                0
            } else {
                history.tries.max(history.case.throttles)
            },
            safe: history.kept
                && (config.role == Role::Transform || history.unwritten)
                && failure.is_safe_to_repeat(config.idempotent),
            curable: failure.verdict().is_retryable(),
        }
    }

    /// The policy has answered about the item at `index`, or about the node.
    pub(crate) fn answered(
        &mut self,
        index: Option<u64>,
        answer: Result<ItemDecision, Failure>,
        clock: &mut Clock,
    ) {
        let Some(index) = index else {
            return self.decide_restart(answer.map(Some), clock);
        };
        match (self.queue.asking.remove(&index), answer) {
            (Some((history, default)), Ok(decision)) => {
                self.apply(history, decision, default, clock)
            }
            (Some((mut history, _)), Err(panic)) => {
                history.failed.failure = panic;
                self.set_aside(history, FailureAction::Fail, clock);
            }
            (None, _) => {}
        }
    }

    /// Lets the options decide about the items that wait for the policy. Says whether there were any.
    pub(super) fn stop_asking(&mut self, clock: &mut Clock) -> bool {
        let was_asking = self.queue.is_asking();
        for (history, default) in mem::take(&mut self.queue.asking).into_values() {
            self.apply(history, default, default, clock);
        }
        was_asking
    }

    /// Carries out a `decision`, as far as it is safe. `default` is what the options said.
    fn apply(
        &mut self,
        mut history: Box<History>,
        decision: ItemDecision,
        default: ItemDecision,
        clock: &mut Clock,
    ) {
        let (retry, index) = (self.retry_rule(&history), history.failed.index);
        let is_deferred = history.is_deferred();
        let delay = match retry.delay(Some(decision), |n| self.seed.draw(index, n)) {
            Some(_) if is_deferred && decision == default => Some(self.extra_delay(&history)),
            delay => delay,
        };
        let action = match decision {
            ItemDecision::Fail => FailureAction::Fail,
            ItemDecision::Skip if self.config.permits(FailureAction::Skip, history.verdict()) => {
                FailureAction::Skip
            }
            ItemDecision::DeadLetter => FailureAction::DeadLetter,
            _ => self.config.on_item_failure,
        };
        let pauses = self.config.gate.pause().is_some();
        let may_be_outage = pauses && history.verdict().counts_against_breaker();
        let lacks_evidence =
            may_be_outage && default != ItemDecision::Retry && !self.is_at_fault(&history);
        let (kind, delay) = match delay {
            _ if self.deadlines.is_overdue(index) => return self.set_aside(history, action, clock),
            Some(delay) => (EventKind::Retry, delay),
            None if lacks_evidence && retry.safe => (EventKind::Hold, self.extra_delay(&history)),
            // The call has consumed the item, so it can neither wait nor be shown to be at fault.
            None if self.config.implied_breaker
                && !history.kept
                && (may_be_outage || is_deferred) =>
            {
                return self.set_aside(history, FailureAction::Fail, clock);
            }
            None => return self.set_aside(history, action, clock),
        };
        let event = Event::failed(kind, &history.failed.failure, history.since_restart);
        let (event, now) = (event.index(index).delay(delay), clock.now());
        history.due = Some(after(now, delay));
        history.held_for = (kind == EventKind::Hold).then_some(action);
        if may_be_outage || is_deferred {
            self.outage.since.get_or_insert(now);
        }
        match kind {
            EventKind::Hold => self.outage.news.push(event),
            _ => self.emit(event),
        }
        // Otherwise an item that is always throttled would take every turn, and the service would
        // seem to throttle every call.
        let needs_witness = kind == EventKind::Hold || (is_deferred && history.since_restart > 1);
        match needs_witness && !self.is_serial() {
            true => _ = self.queue.held.insert((history.due, index), history),
            false => self.queue.push(history),
        }
        if self.outage.look.is_none() && self.pause_limit().is_some_and(|limit| limit <= now) {
            self.take_last_look(index + 1, clock);
        }
    }

    /// The delay before a repeat that spends no retry. It grows no further than the retries' own.
    fn extra_delay(&self, history: &History) -> Duration {
        let (schedule, attempt) = (&self.config.item_retry, history.since_restart);
        let step = attempt.min(schedule.repeats.max(1));
        let delay = schedule.delay(step, |_| self.seed.draw(history.failed.index, attempt));
        delay.max(LEAST_DELAY).max(history.verdict().wait())
    }

    /// If `action` or `max_failures` does not allow that, fails the node and keeps the item for a restart.
    pub(super) fn set_aside(
        &mut self,
        history: Box<History>,
        action: FailureAction,
        clock: &mut Clock,
    ) {
        let failed = Failed {
            failure: history.failed.outcome(),
            ..history.failed.clone()
        };
        match (self.allowance).spend(&self.config, action, &failed, self.successes + self.batched) {
            Ok(()) => (self.actions).push_back(Action::SetAside(failed, action)),
            Err(error) => {
                self.fail(error, clock);
                self.restarts.forbidden |=
                    !history.kept || self.deadlines.is_overdue(history.failed.index);
                self.queue.push(history);
            }
        }
        if self.is_idle() && !self.is_paused() {
            self.outage.end();
        }
    }
}
