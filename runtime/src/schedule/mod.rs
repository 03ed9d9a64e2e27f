//! The state machine that decides about every item of a transform or a sink.
//!
//! It is told what has happened and is given the time, and answers with [`Action`]s. It knows items
//! only by their index, does no I/O and calls none of the user's code. A fast path is a [`Grant`]
//! from it, and never a second copy of its rules. Each test in `tests/` states one of them.

mod allowance;
mod concurrency;
mod control;
mod deadline;
mod evidence;
mod outage;
mod queue;
mod recall;
mod restart;
mod retry;
#[cfg(test)]
mod tests;

use std::collections::VecDeque;
use std::mem;
use std::sync::Arc;
use std::task::Waker;
use std::time::Duration;

pub(crate) use allowance::{Allowance, Failed, Totals};
use concurrency::Finder;
use deadline::Deadlines;
use evidence::Record;
use foldhash::HashMap;
use outage::Outage;
use queue::{History, Queue};
use restart::Restarts;
use tokio::time::Instant;

use crate::failure::{Failure, Fault, Verdict};
use crate::identity::Identity;
use crate::options::{Concurrency, Config, FailureAction};
use crate::resilience::{Charge, Denied, Event, Outcome, Permit, Query, Quota, Status, Waiter};
use crate::run::{Cancel, Drain, NodeError, RunErrorKind, Stop, Waiting};
use crate::time::{Clock, earliest};

/// What a node is to do.
pub(crate) enum Action {
    /// Make a call: for the next items, or if it is a repeat for ones that the node has kept.
    Call(Attempt),
    /// Take the items for a call, and fail them without making it.
    Refuse(Attempt, Failure),
    /// Cut off the calls for items before this index.
    Expire(u64),
    /// These items of a batch that failed have succeeded all the same.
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
    /// It has none yet.
    None,
    /// The window is full, until its oldest item has an outcome.
    Full,
    Ended,
}

impl Supply {
    /// Whether no new item can be had, however well the later nodes do.
    fn is_dry(self) -> bool {
        matches!(self, Self::None | Self::Full | Self::Ended)
    }
}

/// One call, for one item or for a batch of neighbours.
pub(crate) struct Attempt {
    pub(crate) index: u64,
    pub(crate) items: usize,
    /// Calls are numbered as they start.
    number: u64,
    /// How many calls were in flight once it had begun.
    among: u32,
    permit: Permit,
    pub(crate) charge: Option<Box<Charge>>,
    history: Option<Box<History>>,
}

impl Attempt {
    /// For a repeat, which attempt it is, and why the last one failed.
    pub(crate) fn repeat(&self) -> Option<(u32, Failure)> {
        let history = self.history.as_ref()?;
        Some((history.since_restart + 1, history.failed.failure.clone()))
    }

    /// The key that its write must bring, since an earlier one with that key may have landed.
    #[inline(always)]
    pub(crate) fn key(&self) -> Option<u64> {
        self.history.as_ref()?.failed.key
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
    record: Record,
    outage: Outage,
    concurrency: Concurrency,
    /// Its concurrency has always been 1, so its items succeed in order.
    is_serial: bool,
    finder: Option<Finder>,
    /// Since when an operator has had the job paused.
    still_since: Option<Instant>,
    deadlines: Deadlines,
    /// What each item that has no outcome is expected to use of the quota, if not 1.
    pub(crate) costs: HashMap<u64, u64>,
    pub(crate) allowance: Allowance,
    restarts: Restarts,
    drain: Drain,
    in_flight: usize,
    pub(crate) calls: u64,
    /// How many calls have succeeded.
    successes: u64,
    /// How many items those calls had beyond one each.
    batched: u64,
    /// How many items have a write that may or may not have been applied.
    pub(crate) in_doubt: u64,
    /// Why the node has failed. It starts nothing more, and lets its calls end.
    error: Option<NodeError>,
    /// How far the node has been told to cancel its calls.
    cancelled: Option<Cancel>,
    closed: bool,
}

impl Scheduler {
    pub(crate) fn new(
        name: Arc<str>,
        config: Arc<Config>,
        seed: Identity,
        earlier: Totals,
    ) -> Self {
        let concurrency = config.live.concurrency();
        Self {
            waiter: Waiter::at(&config.gate),
            concurrency,
            is_serial: concurrency.max == 1,
            finder: Finder::of(concurrency),
            still_since: None,
            name,
            config,
            seed,
            actions: VecDeque::new(),
            queue: Queue::default(),
            record: Record::default(),
            outage: Outage::default(),
            deadlines: Deadlines::default(),
            costs: HashMap::default(),
            allowance: Allowance::after(earlier),
            restarts: Restarts::default(),
            drain: Drain::default(),
            in_flight: 0,
            calls: 0,
            successes: 0,
            batched: 0,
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
            } else if stop.paused {
                Some(self.stand_still(clock))
            } else {
                self.move_on(clock);
                self.work(supply, clock, waker)
            };
            // Whatever was queued meanwhile goes first. A call has been counted as begun, so it is
            // kept; any other action is decided on again.
            match action {
                Some(action) if self.actions.is_empty() => return action,
                Some(call @ (Action::Call(_) | Action::Refuse(..))) => self.actions.push_back(call),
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

    pub(crate) fn has_actions(&self) -> bool {
        !self.actions.is_empty()
    }

    pub(crate) fn is_finished(&self) -> bool {
        self.is_idle() && self.error.is_none()
    }

    /// How many calls may be in flight.
    #[inline]
    pub(crate) fn limit(&self) -> usize {
        (self.finder.as_ref()).map_or(self.concurrency.max, Finder::limit)
    }

    /// What `concurrency = auto` has found, and otherwise 0.
    #[inline]
    pub(crate) fn found(&self) -> u64 {
        self.finder.as_ref().map_or(0, Finder::limit) as u64
    }

    pub(crate) fn waiting(&self) -> Waiting {
        let is_paced = || self.waiter.place.is_some() && self.config.gate.pace().is_some();
        if self.still_since.is_some() || (self.outage.since.is_some() && self.is_paused()) {
            Waiting::Pause
        } else if self.waiter.not_before.is_some() || is_paced() {
            Waiting::Throttle
        } else if self.in_flight > 0 {
            Waiting::No
        } else if !self.queue.is_empty() {
            Waiting::Backoff
        } else if self.waiter.is_queued() {
            Waiting::Turn
        } else {
            Waiting::No
        }
    }

    /// When the last look ends or, in a pause that has had none yet, when that begins.
    fn look_limit(&self) -> Option<Instant> {
        match &self.outage.look {
            Some(look) => look.until,
            None => self.pause_limit().filter(|_| self.is_paused()),
        }
    }

    /// What a node that has no reason to stop does next. With `None`, it must decide again.
    fn work(&mut self, supply: Supply, clock: &mut Clock, waker: &Waker) -> Option<Action> {
        if self.config.deadline.is_some() {
            self.expire(clock);
        }
        if !self.queue.is_empty() {
            self.review(supply, clock);
        }
        if self.has_actions() || self.error.is_some() {
            return None;
        }
        // A call that was cut off may have left a write in doubt, so not even a success undoes that.
        if self.cancelled.is_some() {
            return self.end_look(supply, clock);
        } else if self.look_limit().is_some_and(|it| it <= clock.now()) {
            match &self.outage.look {
                Some(_) => return self.end_look(supply, clock),
                None => self.take_last_look(0, clock),
            }
        }
        let pick = (self.in_flight < self.limit()).then(|| self.pick(supply, clock));
        match pick.unwrap_or(Err(None)) {
            Ok(kept) => self.admit(kept, supply, clock, waker),
            Err(_)
                if self.outage.look.is_some() && self.in_flight == 0 && !self.queue.is_asking() =>
            {
                self.end_look(supply, clock)
            }
            Err(until) => {
                self.waiter.place = None;
                self.waiter.not_before.take_if(|time| *time <= clock.now());
                if self.is_idle() {
                    self.outage.end();
                }
                Some(self.wait(earliest(until, self.waiter.not_before)))
            }
        }
    }

    /// Waits until this time, but not past a deadline or the limit of a pause.
    fn wait(&self, until: Option<Instant>) -> Action {
        let limit = earliest(self.look_limit(), self.deadlines.next());
        Action::Wait(earliest(until, limit))
    }

    /// Asks the gate about the call that has been picked: for a `kept` item, or else for new ones.
    fn admit(
        &mut self,
        kept: Option<queue::Key>,
        supply: Supply,
        clock: &mut Clock,
        waker: &Waker,
    ) -> Option<Action> {
        if let Some(quota) = &self.config.gate.quota {
            let (index, items) = self.items_of(kept, supply);
            let cost_of = |item| self.costs.get(&item).copied().unwrap_or(1);
            let costs = (index..).take(items).map(cost_of);
            self.waiter.cost = costs.fold(0, u64::saturating_add);
            if self.waiter.cost > quota.most() {
                let fault = Fault::TooCostly(self.waiter.cost, quota.most());
                let failure = Failure::with(fault, Verdict::Permanent);
                let attempt = self.start(kept, supply, Permit::default());
                return Some(Action::Refuse(attempt, failure));
            }
        }
        let history = kept.and_then(|key| self.queue.waiting.get_mut(&key));
        if let Some(turns) = history.and_then(|it| it.case.take_rest()) {
            let pace = self.config.gate.pace();
            let rest = pace.map_or(0.0, |pace| f64::from(turns) / pace);
            (self.waiter).hold_until(clock.now() + Duration::from_secs_f64(rest));
        }
        if let (Some(_), Some(breaker)) = (&self.outage.look, &self.config.gate.breaker) {
            breaker.hasten(clock.now());
        }
        let admitted = self.config.gate.admit(&mut self.waiter, clock, waker);
        self.watch_breaker(clock);
        if self.is_paused() {
            self.outage.since.get_or_insert(clock.now());
        }
        let error = match admitted {
            Ok(permit) => {
                let attempt = self.start(kept, supply, permit);
                let end = attempt.index + attempt.items as u64;
                if let Some(look) = &mut self.outage.look {
                    look.called(end, clock.now());
                }
                if let Some(deadline) = self.config.deadline.filter(|_| kept.is_none()) {
                    self.deadlines.note(end, deadline, clock.now());
                }
                return Some(Action::Call(attempt));
            }
            Err(Denied::Paused(time)) => return Some(self.wait(Some(time))),
            Err(Denied::Asked(time) | Denied::Turn(time)) => {
                let event = self.waiter.report_wait(time, clock.now());
                self.actions.extend(event.map(Action::Emit));
                return Some(self.wait(Some(time)));
            }
            Err(Denied::Open) => self.refusal(RunErrorKind::BreakerOpen, supply),
            Err(Denied::Spent) => {
                let spent = self.config.gate.quota.as_ref().map_or(0, Quota::spent);
                let failure = Failure::stated(format!(
                    "has used up its budget: {spent} units are spent, and the next call would cost {}; raise the budget to go on",
                    self.waiter.cost
                ));
                NodeError::new(RunErrorKind::OverBudget, failure)
            }
        };
        self.fail(error, clock);
        None
    }

    /// The first item and the count, of a call that has been picked.
    fn items_of(&self, kept: Option<queue::Key>, supply: Supply) -> (u64, usize) {
        match (kept, supply) {
            (Some(key), _) => (key.1, self.queue.waiting[&key].failed.items),
            (None, Supply::Ready(index, items)) => (index, items),
            (None, _) => unreachable!("new items are picked only if there are some"),
        }
    }

    fn start(&mut self, kept: Option<queue::Key>, supply: Supply, permit: Permit) -> Attempt {
        let (index, items) = self.items_of(kept, supply);
        let mut history = kept.and_then(|key| self.queue.waiting.remove(&key));
        if let Some(history) = &mut history {
            self.before_repeat(history, supply);
        }
        self.in_flight += 1;
        self.calls += 1;
        Attempt {
            index,
            items,
            number: self.calls,
            among: self.in_flight as u32,
            permit,
            charge: self.waiter.charge.take(),
            history,
        }
    }

    #[inline]
    pub(crate) fn succeeded(&mut self, attempt: Attempt, clock: &mut Clock) {
        self.in_flight -= 1;
        self.batched += attempt.items as u64 - 1;
        if let Some(history) = &attempt.history {
            self.in_doubt -= u64::from(history.failed.key.is_some());
            self.note_cure(history, attempt.permit.is_probe());
        }
        if let Some((finder, began)) = self.finder.as_mut().zip(attempt.permit.began) {
            finder.succeeded(&attempt, clock.now() - began, self.in_flight, self.calls);
        }
        let has_looked = self.outage.look.is_some() && self.is_serial();
        self.service_worked(attempt.number);
        if has_looked {
            let has_passed =
                (self.queue.oldest()).is_some_and(|it| it.failed.index < attempt.index);
            self.outage.finds = self.outage.finds.saturating_add(has_passed.into());
            self.blame_before(attempt.index, clock);
            // If an earlier item could not be set aside, a restart would let it succeed out of order.
            self.restarts.forbidden |= self.error.is_some();
        }
        (self.config.gate).record(attempt.permit, Outcome::Success, clock);
        self.watch_breaker(clock);
    }

    #[inline]
    fn service_worked(&mut self, call: u64) {
        self.count_success(call);
        self.outage.end();
        self.queue.release_held();
    }

    #[inline(always)]
    fn count_success(&mut self, call: u64) {
        self.successes += 1;
        self.record.newest_success = self.record.newest_success.max(call);
    }

    /// Gives a grant while no item, limit or failure stands in the way of the next call.
    #[inline]
    pub(crate) fn grant(&self, stop: Stop) -> Option<Grant> {
        let (gate, status) = (&self.config.gate, self.waiter.seen);
        let calm = self.queue.is_empty() && self.outage.since.is_none();
        let free = gate.active_limiter().is_none() && self.waiter.not_before.is_none();
        let free = free && gate.quota.is_none() && self.config.deadline.is_none();
        let free = free && self.is_current() && self.in_flight <= self.concurrency.max;
        let healthy = self.error.is_none() && stop.allows_calls() && self.actions.is_empty();
        let healthy = healthy && self.still_since.is_none() && self.cancelled.is_none();
        (calm && free && healthy && status.is_clean() && status == gate.status())
            .then_some(Grant(status))
    }

    /// Counts calls that have begun and succeeded under a grant.
    #[inline]
    pub(crate) fn succeeded_under(&mut self, _: Grant, calls: u64) {
        (self.successes, self.calls) = (self.successes + calls, self.calls + calls);
        if calls > 0 {
            self.record.newest_success = self.calls;
        }
    }

    #[inline]
    pub(crate) fn newest_success(&self) -> u64 {
        self.record.newest_success
    }

    /// Counts a call that has begun under a grant, and whose outcome will be reported as usual.
    pub(crate) fn began_under(&mut self, Grant(status): Grant, index: u64) -> Attempt {
        self.start(None, Supply::Ready(index, 1), status.into())
    }

    /// Whether the success of `attempt` leaves nothing to decide.
    #[inline(always)]
    pub(crate) fn covers(&self, Grant(status): Grant, attempt: &Attempt) -> bool {
        attempt.history.is_none()
            && status.ignores_success()
            && attempt.permit.epoch() == status.epoch()
            && self.config.gate.status() == status
    }

    /// Turns an attempt that has succeeded, and that a grant covers, into the next.
    #[inline(always)]
    pub(crate) fn follow(&mut self, attempt: &mut Attempt, index: u64, items: usize) {
        self.count_success(attempt.number);
        self.batched += attempt.items as u64 - 1;
        self.calls += 1;
        (attempt.index, attempt.items, attempt.number) = (index, items, self.calls);
    }

    /// Catches up with the breaker, which other nodes may share.
    #[inline]
    fn watch_breaker(&mut self, clock: &mut Clock) {
        if let Some(event) = self.config.gate.news(&mut self.waiter, clock) {
            self.emit(event);
            if self.waiter.seen.is_closed() {
                self.queue.hurry();
            } else {
                self.queue.iter_mut().for_each(|it| it.case.forgive());
            }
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

    /// Lets the calls in flight end, and then restarts or ends the node.
    #[cold]
    fn wind_down(&mut self, mut stop: Stop, clock: &mut Clock) -> Option<Action> {
        self.waiter.place = None;
        self.outage.end();
        self.outage.news.clear();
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
