//! The state machine that decides about every item of a transform or a sink.
//!
//! It is told what has happened and is given the time, and answers with [`Action`]s. It knows items
//! only by their index, does no I/O and calls none of the user's code. A fast path is a [`Grant`]
//! from it, and never a second copy of its rules.

mod allowance;
mod queue;
mod restart;
mod retry;
#[cfg(test)]
mod tests;

use std::collections::VecDeque;
use std::mem;
use std::sync::Arc;
use std::task::Waker;

pub(crate) use allowance::{Allowance, Failed};
use queue::{History, Queue};
use restart::Restarts;
use tokio::time::Instant;

use crate::failure::{Failure, Fault, Verdict};
use crate::identity::Identity;
use crate::options::{Config, FailureAction};
use crate::resilience::{Denied, Event, Outcome, Permit, Query, Status, Waiter};
use crate::run::{Cancel, Drain, NodeError, RunErrorKind, Stop, Waiting};
use crate::time::{Clock, earliest};

/// What a node is to do.
pub(crate) enum Action {
    /// Make a call: for the next items, or if it is a repeat for ones that the node has kept.
    Call(Attempt),
    /// These items of a batch that failed were written all the same.
    Settle(u64, usize),
    SetAside(Failed, FailureAction),
    /// Ask the policy, about the item at this index or about the node.
    Ask(Option<u64>, Query),
    Emit(Event),
    Cancel(Cancel),
    /// No more items will be taken. The node's error, if it has one, fails the run now.
    Close(Option<NodeError>),
    /// Close the node's resources, and open them again at this time.
    Reopen(Instant),
    /// Nothing, until something happens or this time comes.
    Wait(Option<Instant>),
    End(Result<(), NodeError>),
}

/// What the node's input has for the next call.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Supply {
    /// This many items, from this index on.
    Ready(u64, usize),
    /// It has some, but the next node has no room.
    Blocked,
    /// It has none yet, or the window is full.
    None,
    Ended,
}

/// One call, for one item or for a batch of neighbours.
pub(crate) struct Attempt {
    pub(crate) index: u64,
    pub(crate) items: usize,
    /// Calls are numbered as they start.
    number: u64,
    permit: Permit,
    history: Option<Box<History>>,
}

impl Attempt {
    /// For a repeat, which attempt it is, and why the last one failed.
    pub(crate) fn repeat(&self) -> Option<(u32, Failure)> {
        let history = self.history.as_ref()?;
        Some((history.since_restart + 1, history.failed.failure.clone()))
    }
}

/// Permission to follow each success with the next item, for as long as the gate keeps this status.
/// It ends with any other outcome, and with any reason to [`Stop`].
#[derive(Clone, Copy)]
pub(crate) struct Grant(pub(crate) Status);

pub(crate) struct Scheduler {
    name: Arc<str>,
    config: Arc<Config>,
    seed: Identity,
    actions: VecDeque<Action>,
    waiter: Waiter,
    queue: Queue,
    allowance: Allowance,
    restarts: Restarts,
    drain: Drain,
    in_flight: usize,
    calls: u64,
    successes: u64,
    /// How many items have a write that may or may not have been applied.
    pub(crate) in_doubt: u64,
    /// Why the node has failed. It starts nothing more, and lets its calls end.
    error: Option<NodeError>,
    cancelled: Option<Cancel>,
    closed: bool,
}

impl Scheduler {
    pub(crate) fn new(name: Arc<str>, config: Arc<Config>, seed: Identity) -> Self {
        Self {
            waiter: Waiter::at(&config.gate),
            name,
            config,
            seed,
            actions: VecDeque::new(),
            queue: Queue::default(),
            allowance: Allowance::default(),
            restarts: Restarts::default(),
            drain: Drain::default(),
            in_flight: 0,
            calls: 0,
            successes: 0,
            in_doubt: 0,
            error: None,
            cancelled: None,
            closed: false,
        }
    }

    /// `waker` is woken if a gate that others share makes it worth asking again.
    pub(crate) fn next(
        &mut self,
        supply: Supply,
        stop: Stop,
        clock: &mut Clock,
        waker: &Waker,
    ) -> Action {
        self.watch_breaker(clock);
        while self.actions.is_empty() {
            let action = if supply == Supply::Ended && self.is_finished() {
                Some(Action::End(Ok(())))
            } else if self.error.is_some() || stop.unwanted {
                self.wind_down(stop, clock)
            } else {
                self.work(supply, clock, waker)
            };
            match action {
                Some(action) if self.actions.is_empty() => return action,
                Some(call @ Action::Call(_)) => self.actions.push_back(call),
                _ => {}
            }
        }
        self.actions.pop_front().expect("the loop has left one")
    }

    /// Whether every item that has been started has its outcome.
    #[inline]
    pub(crate) fn is_idle(&self) -> bool {
        self.in_flight == 0 && self.queue.is_empty()
    }

    pub(crate) fn is_finished(&self) -> bool {
        self.is_idle() && self.error.is_none()
    }

    pub(crate) fn waiting(&self) -> Waiting {
        let resting = !self.queue.is_empty() || self.waiter.not_before.is_some();
        match self.queue.paused_since {
            Some(_) => Waiting::Pause,
            None if resting && self.in_flight == 0 => Waiting::Backoff,
            None => Waiting::No,
        }
    }

    fn work(&mut self, supply: Supply, clock: &mut Clock, waker: &Waker) -> Option<Action> {
        let limit = self.pause_limit();
        if limit.is_some_and(|limit| limit <= clock.now()) {
            return self.end_pause(supply, clock);
        }
        let has_room = self.in_flight < self.config.concurrency;
        let pick = has_room.then(|| self.pick(supply, clock));
        let kept = match pick.unwrap_or(Err(None)) {
            Ok(kept) => kept,
            Err(until) => {
                self.waiter.place = None;
                self.time_pause(false, clock);
                return Some(Action::Wait(earliest(until, self.pause_limit())));
            }
        };
        let admitted = self.config.gate.admit(&mut self.waiter, clock, waker);
        self.watch_breaker(clock);
        let held_back = (admitted.as_ref()).map_or_else(
            |denied| matches!(denied, Denied::Paused(_)),
            Permit::is_probe,
        );
        self.time_pause(held_back, clock);
        let until = match admitted {
            Ok(permit) => return Some(Action::Call(self.start(kept, supply, permit))),
            Err(Denied::Open) => {
                self.fail(self.refusal(RunErrorKind::BreakerOpen, supply), clock);
                return None;
            }
            Err(Denied::Paused(time)) => Some(time),
            Err(Denied::Asked(time) | Denied::Turn(time)) => {
                let event = self.waiter.report_wait(time, clock.now());
                self.actions.extend(event.map(Action::Emit));
                Some(time)
            }
        };
        Some(Action::Wait(earliest(until, self.pause_limit())))
    }

    fn start(&mut self, kept: Option<queue::Key>, supply: Supply, permit: Permit) -> Attempt {
        let history = kept.map(|key| self.resume(key));
        let (index, items) = match (&history, supply) {
            (Some(history), _) => (history.failed.index, history.failed.items),
            (None, Supply::Ready(index, items)) => (index, items),
            (None, _) => unreachable!("new items are picked only if there are some"),
        };
        self.in_flight += 1;
        self.calls += 1;
        Attempt {
            index,
            items,
            number: self.calls,
            permit,
            history,
        }
    }

    #[inline]
    pub(crate) fn succeeded(&mut self, attempt: Attempt, clock: &mut Clock) {
        self.in_flight -= 1;
        self.successes += 1;
        let epoch = attempt.permit.epoch();
        let current = epoch == self.config.gate.status().epoch();
        (self.config.gate).record(attempt.permit, Outcome::Success, clock);
        self.watch_breaker(clock);
        if current && self.waiter.seen.is_closed() {
            self.service_worked(attempt.number, clock);
        }
    }

    /// Gives one while no item, limit or failure stands in the way of the next call.
    #[inline]
    pub(crate) fn grant(&self, stop: Stop) -> Option<Grant> {
        let (gate, status) = (&self.config.gate, self.waiter.seen);
        let calm = self.queue.is_empty() && self.queue.paused_since.is_none();
        let free = gate.limiter.is_none() && self.waiter.not_before.is_none();
        let healthy = self.error.is_none() && !stop.unwanted && self.actions.is_empty();
        (calm && free && healthy && status.ignores_success() && status == gate.status())
            .then_some(Grant(status))
    }

    /// Calls have begun and succeeded under a grant.
    pub(crate) fn succeeded_under(&mut self, _: Grant, calls: u64) {
        self.successes += calls;
    }

    /// A call has begun under a grant, and the machine is to hear of its outcome.
    pub(crate) fn began_under(&mut self, Grant(status): Grant, index: u64) -> Attempt {
        self.start(None, Supply::Ready(index, 1), status.into())
    }

    /// Whether the success of `attempt` leaves nothing to decide.
    #[inline(always)]
    pub(crate) fn covers(&self, Grant(status): Grant, attempt: &Attempt) -> bool {
        attempt.history.is_none()
            && attempt.permit.epoch() == status.epoch()
            && self.config.gate.status() == status
    }

    /// Turns an attempt that has succeeded, and that a grant covers, into the next.
    #[inline(always)]
    pub(crate) fn follow(&mut self, attempt: &mut Attempt, index: u64, items: usize) {
        self.queue.newest_success = self.queue.newest_success.max(attempt.number);
        (self.successes, self.calls) = (self.successes + 1, self.calls + 1);
        (attempt.index, attempt.items, attempt.number) = (index, items, self.calls);
    }

    /// Catches up with the breaker, which other nodes may share.
    #[inline]
    fn watch_breaker(&mut self, clock: &mut Clock) {
        if let Some(event) = self.config.gate.news(&mut self.waiter, clock) {
            self.emit(event);
            self.breaker_changed(clock);
        }
    }

    fn emit(&mut self, event: Event) {
        self.actions.push_back(Action::Emit(event));
    }

    fn fail(&mut self, error: NodeError, clock: &mut Clock) {
        let idempotent = self.config.idempotent || error.kind == RunErrorKind::Setup;
        self.restarts.forbidden |= !error.failure.is_safe_to_repeat(idempotent);
        if self.error.is_none() {
            let outcomes = self.successes + self.allowance.total;
            self.restarts.spend(outcomes, &self.config, clock.now());
        }
        if self.error.as_ref().is_none_or(|it| error.outranks(it)) {
            self.error = Some(error);
        }
    }

    /// The failure of a node whose breaker admits nothing. No call was made, whatever opened it.
    fn refusal(&self, kind: RunErrorKind, supply: Supply) -> NodeError {
        let failure = match self.queue.outage.clone() {
            Some(failure) => failure.into_verdict(Verdict::Refused),
            None => Failure::with(Fault::NotAdmitted, Verdict::Refused),
        };
        let mut error = NodeError::new(kind, failure);
        match (self.queue.first(), supply) {
            (Some(first), _) => (error.index, error.attempts) = (Some(first.index), first.attempts),
            (None, Supply::Ready(index, _)) => error.index = Some(index),
            (None, _) => {}
        }
        error
    }

    /// Lets the calls in flight end, and then restarts or ends the node.
    #[cold]
    fn wind_down(&mut self, mut stop: Stop, clock: &mut Clock) -> Option<Action> {
        (self.waiter.place, self.queue.paused_since) = (None, None);
        let may_restart = !stop.unwanted && self.may_restart();
        if !may_restart && !mem::replace(&mut self.closed, true) {
            return Some(Action::Close(self.error.clone()));
        }
        if self.in_flight > 0 || self.queue.is_asking() {
            // A thread cannot be interrupted, and a restart needs the item that it holds.
            stop.failed |= self.error.is_some() && !(may_restart && self.config.blocking);
            let cancel = self.drain.cancel(stop, clock);
            if cancel.is_some() && self.stop_asking(clock) {
                return None;
            }
            let is_new = cancel > mem::replace(&mut self.cancelled, cancel);
            let action = cancel.filter(|_| is_new).map(Action::Cancel);
            return action.or(Some(Action::Wait(self.drain.until)));
        }
        match &self.error {
            Some(_) if !stop.unwanted && !self.restarts.refused => self.restart(clock),
            Some(error) => Some(Action::End(Err(error.clone()))),
            None => {
                let first = self.queue.first().filter(|_| stop.cut_off);
                let error = first.map(|it| it.error(RunErrorKind::OutOfGrace));
                Some(Action::End(error.map_or(Ok(()), Err)))
            }
        }
    }
}
