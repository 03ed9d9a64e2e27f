//! Item retry: what happens to an item after its call has failed, and which item goes next.
//!
//! The hard part is telling a bad item from an outage. An item is *suspect* once a call that began
//! after its first failure has succeeded, since the service then works for others. A suspect's
//! failures do not count against the breaker. With `when_open = pause`, a suspect gets a fresh round
//! of retries, and only in that can an item run out; any other is *held* until it has had one.

use std::mem;

use tokio::time::Instant;

use super::queue::{History, Key};
use super::{Action, Attempt, Failed, Scheduler, Supply};
use crate::failure::{Failure, Verdict};
use crate::options::{FailureAction, Role};
use crate::resilience::{
    Event, EventKind, ItemDecision, ItemFailure, Outcome, Query, Retry, is_too_long,
};
use crate::run::{Cancel, RunErrorKind};
use crate::time::{Clock, after, earliest};

impl Scheduler {
    /// The attempt's history, with one more call that has not succeeded.
    fn close_attempt(
        &mut self,
        attempt: &mut Attempt,
        failure: Failure,
        kept: bool,
    ) -> Box<History> {
        self.in_flight -= 1;
        let mut history = attempt.history.take().unwrap_or_else(|| {
            let mut failed = Failed::once(attempt.index, failure.clone());
            (failed.items, failed.attempts) = (attempt.items, 0);
            Box::new(History::new(failed, self.calls))
        });
        history.failed.attempts = history.failed.attempts.saturating_add(1);
        history.since_restart = history.since_restart.saturating_add(1);
        (history.failed.failure, history.kept) = (failure, kept);
        history.last_failed = self.calls;
        history
    }

    /// A cancelled call is no failure. Its item waits for a restart, or stays unsettled.
    pub(crate) fn cancelled(&mut self, mut attempt: Attempt, in_doubt: bool, kept: bool) {
        let previous = attempt.repeat().filter(|_| !in_doubt);
        let failure = previous.map_or_else(|| Failure::cancelled(in_doubt), |it| it.1);
        let mut history = self.close_attempt(&mut attempt, failure, kept);
        self.in_doubt += u64::from(in_doubt) * attempt.items as u64;
        self.restarts.forbidden |= in_doubt || !kept;
        history.due = None;
        self.queue.back_off(history);
    }

    /// `kept` says that the node still has the items.
    pub(crate) fn failed(
        &mut self,
        mut attempt: Attempt,
        failure: Failure,
        kept: bool,
        clock: &mut Clock,
    ) {
        let history = self.close_attempt(&mut attempt, failure.clone(), kept);
        self.watch_breaker(clock);
        let (suspect, probe) = (self.is_suspect(&history), attempt.permit.is_probe());
        if probe {
            self.queue.probe_was_retry = history.failed.attempts > 1;
        }
        if failure.verdict().counts_against_breaker() {
            self.queue.outage = Some(failure.clone());
            if !suspect {
                (self.config.gate).record(attempt.permit, Outcome::Failure, clock);
            }
        }
        self.watch_breaker(clock);
        // Other nodes' successes can keep a shared breaker from ever staying open.
        let limit = self.config.gate.pause().map(|it| it.max_pause);
        if let Some((since, limit)) = history.held_since.zip(limit).filter(|_| !suspect && !probe)
            && after(since, limit) <= clock.now()
        {
            self.queue.overdue = Some(since);
        }

        let outcomes = failure.outcomes(attempt.items);
        let Some(outcomes) = outcomes.filter(|_| self.config.takes_batches) else {
            return self.judge(history, clock);
        };
        let mut index = attempt.index;
        for (items, outcome) in outcomes {
            if let Err(failure) = outcome {
                let mut part = history.part(index, *items);
                part.failed.failure = failure.clone();
                self.judge(part, clock);
            } else {
                self.successes += 1;
                self.actions.push_back(Action::Settle(index, *items));
            }
            index += *items as u64;
        }
    }

    fn judge(&mut self, mut history: Box<History>, clock: &mut Clock) {
        let (&Failed { index, items, .. }, config) = (&history.failed, &*self.config);
        let verdict = history.failed.failure.verdict();
        if config.split && verdict == Verdict::Permanent && items > 1 && history.kept {
            let half = items / 2;
            self.queue.back_off(history.part(index, half));
            return (self.queue).back_off(history.part(index + half as u64, items - half));
        }
        self.in_doubt += u64::from(verdict == Verdict::Unknown) * items as u64;
        if is_too_long(verdict.wait()) {
            return self.set_aside(history, FailureAction::Fail, clock);
        } else if !verdict.wait().is_zero() {
            let until = after(clock.now(), verdict.wait());
            self.waiter.hold_until(until);
            let event = self.waiter.report_wait(until, clock.now());
            self.actions.extend(event.map(Action::Emit));
        }
        history.counted = history.counted.saturating_add(1);
        let retry = self.retry_rule(&history);
        let default = match config.on_item_failure {
            _ if retry.is_due() => ItemDecision::Retry,
            action if !config.permits(action, verdict) => ItemDecision::Fail,
            FailureAction::Skip => ItemDecision::Skip,
            _ => ItemDecision::DeadLetter,
        };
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

    fn retry_rule<'a>(&'a self, history: &'a History) -> Retry<'a> {
        let (config, failure) = (&self.config, &history.failed.failure);
        let still_held = history.held_since.is_some() && failure.verdict().counts_against_breaker();
        Retry {
            schedule: &config.item_retry,
            failure,
            failures: history.counted,
            stalled: history.counted,
            safe: history.kept
                && config.role == Role::Transform
                && failure.is_safe_to_repeat(config.idempotent),
            curable: failure.verdict().is_retryable() && !still_held,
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

    /// The node can wait no longer for its policy, so the options decide. Says whether they had to.
    pub(super) fn stop_asking(&mut self, clock: &mut Clock) -> bool {
        let was_asking = self.queue.is_asking();
        for (history, default) in mem::take(&mut self.queue.asking).into_values() {
            self.apply(history, default, default, clock);
        }
        was_asking
    }

    fn apply(
        &mut self,
        mut history: Box<History>,
        decision: ItemDecision,
        default: ItemDecision,
        clock: &mut Clock,
    ) {
        let (retry, Failed { index, failure, .. }) = (self.retry_rule(&history), &history.failed);
        if let Some(delay) = retry.delay(Some(decision), |n| self.seed.draw(*index, n)) {
            let event = Event::failed(EventKind::Retry, failure, history.since_restart);
            self.emit(event.index(*index).delay(delay));
            history.due = Some(after(clock.now(), delay));
            return self.queue.back_off(history);
        }
        let action = match decision {
            ItemDecision::Fail => FailureAction::Fail,
            ItemDecision::Skip if self.config.permits(FailureAction::Skip, failure.verdict()) => {
                FailureAction::Skip
            }
            ItemDecision::DeadLetter => FailureAction::DeadLetter,
            _ => self.config.on_item_failure,
        };
        let ran_out = default != ItemDecision::Retry;
        let may_be_outage = ran_out && retry.safe && failure.verdict().counts_against_breaker();
        if !may_be_outage || self.config.gate.pause().is_none() {
            self.set_aside(history, action, clock);
        } else if history.fresh_round_epoch == Some(self.waiter.seen.epoch()) {
            self.queue.unconfirmed.push((history, action));
        } else {
            self.hold(history, clock);
        }
    }

    fn hold(&mut self, mut history: Box<History>, clock: &mut Clock) {
        let (Failed { index, failure, .. }, attempt) = (&history.failed, history.since_restart);
        let delay = (self.config.item_retry).delay(attempt, |n| self.seed.draw(*index, n));
        self.emit(
            Event::failed(EventKind::Hold, failure, attempt)
                .index(*index)
                .delay(delay),
        );
        let key = (history.first_failed, *index);
        (history.counted, history.due) = (0, Some(after(clock.now(), delay)));
        history.held_since.get_or_insert(clock.now());
        match history.first_failed < self.queue.newest_success {
            true => self.queue.back_off(history),
            false => _ = self.queue.held.insert(key, history),
        }
    }

    /// An item that fails its node is kept for a restart.
    fn set_aside(&mut self, history: Box<History>, action: FailureAction, clock: &mut Clock) {
        match (self.allowance).spend(&self.config, action, &history.failed, self.successes) {
            Ok(()) => (self.actions).push_back(Action::SetAside(history.failed, action)),
            Err(error) => {
                self.fail(error, clock);
                self.restarts.forbidden |= !history.kept;
                self.queue.back_off(history);
            }
        }
    }

    fn is_suspect(&self, history: &History) -> bool {
        self.waiter.seen.is_closed() && self.queue.newest_success > history.first_failed
    }

    /// The item that a free slot should take, or `None` for a new one. Otherwise, when to ask again.
    pub(super) fn pick(
        &mut self,
        supply: Supply,
        clock: &mut Clock,
    ) -> Result<Option<Key>, Option<Instant>> {
        let (config, queue) = (&*self.config, &self.queue);
        let strict = config.concurrency == 1 && config.on_item_failure == FailureAction::Fail;
        let fresh = matches!(supply, Supply::Ready(..));
        if queue.is_empty() {
            return if fresh { Ok(None) } else { Err(None) };
        }
        let (now, fresh) = (clock.now(), fresh && !strict);
        if !self.waiter.seen.is_closed() && config.gate.pause().is_some() {
            // An untried item makes the better probe, since those that have failed may be bad.
            return if fresh {
                Ok(None)
            } else {
                queue.longest_waiting(true, now).map(Some)
            };
        }
        let next = queue.backing_off.keys().next().copied();
        if let Some(key) = next.filter(|&(due, _)| due <= Some(now)) {
            return Ok(Some(Key::BackingOff(key)));
        }
        // An outage must not be met with a storm of new items.
        let resting = queue.backing_off.len() + queue.asking.len();
        if fresh && resting < config.concurrency {
            return Ok(None);
        } else if resting > 0 || self.in_flight > 0 || (supply == Supply::Blocked && !strict) {
            return Err(next.and_then(|(due, _)| due));
        } else if queue.held.is_empty() {
            for (history, action) in mem::take(&mut self.queue.unconfirmed) {
                self.set_aside(history, action, clock);
            }
            return Err(Some(now));
        }
        queue.longest_waiting(false, now).map(Some)
    }

    /// Takes an item for another call.
    pub(super) fn resume(&mut self, key: Key) -> Box<History> {
        let mut history = self.queue.take(key).expect("it was picked");
        let epoch = Some(self.waiter.seen.epoch());
        // The round starts with a call, since one that was already running may have met the outage.
        let pauses = self.config.gate.pause().is_some();
        if pauses && self.is_suspect(&history) && history.fresh_round_epoch != epoch {
            (
                history.fresh_round_epoch,
                history.counted,
                history.held_since,
            ) = (epoch, 0, None);
        }
        history
    }

    /// Acts on what the success of this call proves.
    pub(super) fn service_worked(&mut self, call: u64, clock: &mut Clock) {
        self.queue.newest_success = self.queue.newest_success.max(call);
        let proven = |(history, _): &mut (Box<History>, _)| history.last_failed < call;
        for (history, action) in self
            .queue
            .unconfirmed
            .extract_if(.., proven)
            .collect::<Vec<_>>()
        {
            self.set_aside(history, action, clock);
        }
        while let Some(held) = self.queue.held.first_entry().filter(|it| it.key().0 < call) {
            let history = held.remove();
            self.queue.back_off(history);
        }
    }

    pub(super) fn breaker_changed(&mut self, clock: &mut Clock) {
        self.queue.newest_success = 0;
        if self.waiter.seen.is_closed() {
            (self.queue.probe_was_retry, self.queue.paused_since) = (false, None);
        }
        for (history, _) in mem::take(&mut self.queue.unconfirmed) {
            self.hold(history, clock);
        }
    }

    /// Times the outage for as long as the node has something that waits for the breaker.
    pub(super) fn time_pause(&mut self, held_back: bool, clock: &mut Clock) {
        if !self.waiter.seen.is_closed() && self.config.gate.pause().is_some() {
            let since = self.queue.paused_since;
            let waiting =
                held_back || !self.queue.is_empty() || (since.is_some() && self.in_flight > 0);
            self.queue.paused_since = waiting.then(|| since.unwrap_or(clock.now()));
        }
    }

    pub(super) fn pause_limit(&self) -> Option<Instant> {
        let since = earliest(self.queue.paused_since, self.queue.overdue)?;
        Some(after(since, self.config.gate.pause()?.max_pause))
    }

    /// A few items that fail while there is nothing else to try are likelier bad than an outage.
    pub(super) fn end_pause(&mut self, supply: Supply, clock: &mut Clock) -> Option<Action> {
        if self.in_flight > 0 && !self.config.blocking {
            return Some(Action::Cancel(Cancel::All));
        }
        self.stop_asking(clock);
        (self.queue.paused_since, self.queue.overdue) = (None, None);
        let few = self.queue.len() < self.config.gate.pause()?.failures as usize;
        // An item that came after the last probe has had no turn, so it is no sign of an outage.
        let alone = self.queue.probe_was_retry || matches!(supply, Supply::None | Supply::Ended);
        let letters = self.config.on_item_failure == FailureAction::DeadLetter;
        if !(letters && few && alone && self.in_flight == 0) || self.restarts.forbidden {
            self.fail(self.refusal(RunErrorKind::PausedTooLong, supply), clock);
            return None;
        }
        for history in self.queue.take_all() {
            self.set_aside(history, FailureAction::DeadLetter, clock);
        }
        if !self.waiter.seen.is_closed() {
            self.config.gate.breaker.as_ref()?.close();
        }
        self.watch_breaker(clock);
        None
    }
}

impl History {
    fn part(&self, index: u64, items: usize) -> Box<Self> {
        let mut part = Box::new(self.clone());
        (part.failed.index, part.failed.items, part.due) = (index, items, None);
        part
    }
}
