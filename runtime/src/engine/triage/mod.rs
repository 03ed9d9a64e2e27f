//! L1, item retry: what happens to an item after its call has failed, and which item goes next.
//!
//! The hard part is telling a poison item from an outage. Calls are numbered as they start. An item
//! is *suspect* once a call that began after its first failure has succeeded, since the service then
//! works for others. A suspect's failures do not count against the breaker. With `when_open = pause`,
//! a suspect gets a *trial*, a fresh round of retries, and only in that can an item run out; any
//! other is *held* until it has had one.

mod decide;
mod pick;

use std::collections::{BTreeMap, VecDeque};
use std::mem;
use std::sync::Arc;

pub(super) use decide::Remains;
pub(super) use pick::{Fresh, Pick};
use tokio::time::Instant;

use super::Env;
use super::rejects::Failed;
use crate::breaker::{Outcome, Permit, Status};
use crate::context::Context;
use crate::event::{Event, EventKind};
use crate::options::Fate;
use crate::policy::{Answer, ItemDecision};
use crate::time::Clock;

/// A call in flight.
pub(super) struct Call {
    pub(super) index: u64,
    number: u64,
    permit: Permit,
    history: Option<Box<History>>,
}

/// What an item's earlier calls have left behind.
struct History {
    /// Every call that was made for it.
    attempts: u32,
    /// The calls since the node last restarted.
    attempt: u32,
    /// The failures that count against its retries.
    tries: u32,
    /// The numbers of the newest calls at its first and its latest failure.
    first_failed: u64,
    last_failed: u64,
    /// The breaker's epoch when its latest trial began.
    on_trial_in: Option<u64>,
    held_since: Option<Instant>,
}

/// An item that has failed and has no outcome yet.
pub(super) struct Troubled<T> {
    pub(super) failed: Failed<T>,
    history: Box<History>,
    due: Instant,
}

struct Deciding<T> {
    troubled: Troubled<T>,
    default: ItemDecision,
    answer: Answer<ItemDecision>,
}

pub(super) struct Triage<T> {
    backing_off: BTreeMap<(Instant, u64), Troubled<T>>,
    held: VecDeque<Troubled<T>>,
    /// Suspects that have run out, and wait for proof that the service still works.
    condemned: Vec<(Troubled<T>, Fate)>,
    deciding: Vec<Deciding<T>>,
    decided: VecDeque<(Troubled<T>, Fate)>,
    /// How many items are in any of the above.
    len: usize,
    calls: u64,
    /// The newest call that has succeeded since the breaker last changed state.
    last_success: u64,
    breaker: Status,
    /// An item has been held for all of `max_pause` without the breaker staying open.
    overdue: bool,
    /// The latest probe of this outage was an item that had failed before, for want of another.
    ran_dry: bool,
    env: Arc<Env>,
}

impl<T> Triage<T> {
    pub(super) fn new(env: &Arc<Env>) -> Self {
        Self {
            backing_off: BTreeMap::new(),
            held: VecDeque::new(),
            condemned: Vec::new(),
            deciding: Vec::new(),
            decided: VecDeque::new(),
            len: 0,
            calls: 0,
            last_success: 0,
            breaker: (env.config.breaker.as_ref()).map_or_else(Status::default, |it| it.status()),
            overdue: false,
            ran_dry: false,
            env: env.clone(),
        }
    }

    #[inline]
    pub(super) fn len(&self) -> usize {
        self.len
    }

    #[inline]
    pub(super) fn breaker(&self) -> Status {
        self.breaker
    }

    pub(super) fn ran_dry(&self) -> bool {
        self.ran_dry
    }

    pub(super) fn take_overdue(&mut self) -> bool {
        mem::take(&mut self.overdue)
    }

    #[inline]
    pub(super) fn first_call(&mut self, index: u64, permit: Permit) -> Call {
        self.calls += 1;
        Call {
            index,
            number: self.calls,
            permit,
            history: None,
        }
    }

    /// The next call for `troubled`, which attempt that is, and the item with its last failure.
    pub(super) fn next_call(
        &mut self,
        mut troubled: Troubled<T>,
        permit: Permit,
    ) -> (Call, u32, Failed<T>) {
        self.env.counters.retries.add(1);
        let history = &mut *troubled.history;
        // A trial starts with a call, since one that was already running may have met the outage.
        let pauses = self.env.config.pause().is_some();
        if pauses && self.is_suspect(history) && !self.is_on_trial(history) {
            history.on_trial_in = Some(self.breaker.epoch());
            history.tries = 0;
            history.held_since = None;
        }
        let attempt = history.attempt.saturating_add(1);
        let call = Call {
            history: Some(troubled.history),
            ..self.first_call(troubled.failed.index, permit)
        };
        (call, attempt, troubled.failed)
    }

    fn is_suspect(&self, history: &History) -> bool {
        self.breaker.is_closed() && self.last_success > history.first_failed
    }

    fn is_on_trial(&self, history: &History) -> bool {
        history.on_trial_in == Some(self.breaker.epoch())
    }

    /// The call that `cx` describes, whose earlier attempts were all [retried at
    /// once](Self::retries_at_once).
    pub(super) fn adopt(&mut self, cx: &Context) -> Call {
        let (call, failed) = (
            self.first_call(cx.index, self.breaker.into()),
            cx.attempt - 1,
        );
        let history = History {
            attempts: failed,
            attempt: failed,
            tries: failed,
            ..History::new(self.calls)
        };
        let history = Some(Box::new(history));
        Call { history, ..call }
    }

    /// Turns a first call that has succeeded into the first for item `index`, unless the breaker has
    /// changed since it was last seen, when it had no use for a success.
    #[inline(always)]
    pub(super) fn follow(&mut self, call: &mut Call, index: u64) -> bool {
        let breaker = self.env.config.breaker.as_ref();
        let plain = call.history.is_none()
            && call.permit.epoch() == self.breaker.epoch()
            && breaker.is_none_or(|it| it.status() == self.breaker);
        if plain {
            self.last_success = self.last_success.max(call.number);
            self.calls += 1;
            (call.index, call.number) = (index, self.calls);
        }
        plain
    }

    #[inline]
    pub(super) fn succeeded(&mut self, call: Call, clock: &mut Clock) {
        let Some(breaker) = &self.env.config.breaker else {
            return;
        };
        let current = call.permit.epoch() == breaker.status().epoch();
        breaker.record(call.permit, Outcome::Success, clock);
        self.watch_breaker();
        if current && self.breaker.is_closed() {
            self.last_success = self.last_success.max(call.number);
            if self.len > 0 {
                self.review();
            }
        }
    }

    /// Catches up with the breaker, which other nodes may share.
    #[inline]
    pub(super) fn watch_breaker(&mut self) {
        if let Some(breaker) = &self.env.config.breaker {
            let before = mem::replace(&mut self.breaker, breaker.status());
            if before.epoch() != self.breaker.epoch() {
                self.breaker_changed();
            }
        }
    }

    #[cold]
    fn breaker_changed(&mut self) {
        if let Some(breaker) = &self.env.config.breaker {
            let wait = breaker.open_until().map(|until| until - Instant::now());
            let event = Event::new(EventKind::Breaker(breaker.state()));
            self.env.emit(event.delay(wait));
        }
        self.last_success = 0;
        self.ran_dry &= !self.breaker.is_closed();
        for (troubled, _) in mem::take(&mut self.condemned) {
            self.hold(troubled, Instant::now());
        }
    }

    /// Acts on what the latest success proves.
    #[cold]
    fn review(&mut self) {
        let proof = self.last_success;
        let proven = |(troubled, _): &mut (Troubled<T>, Fate)| troubled.history.last_failed < proof;
        self.decided.extend(self.condemned.extract_if(.., proven));
        for troubled in mem::take(&mut self.held) {
            if troubled.history.first_failed < proof {
                self.back_off(troubled);
            } else {
                self.held.push_back(troubled);
            }
        }
    }

    fn back_off(&mut self, troubled: Troubled<T>) {
        let key = (troubled.due, troubled.failed.index);
        self.backing_off.insert(key, troubled);
    }

    /// The next item that has run out of chances, and what the options or the policy want for it.
    #[inline]
    pub(super) fn next_decided(&mut self) -> Option<(Troubled<T>, Fate)> {
        let decided = self.decided.pop_front()?;
        self.len -= 1;
        Some(decided)
    }

    /// Keeps an item that failed its node, for a restart.
    pub(super) fn keep(&mut self, troubled: Troubled<T>) {
        self.len += 1;
        self.back_off(troubled);
    }

    /// The waiting item that comes first in the input.
    pub(super) fn first(&self) -> Option<&Failed<T>> {
        let condemned = self.condemned.iter().map(|(troubled, _)| troubled);
        let deciding = self.deciding.iter().map(|deciding| &deciding.troubled);
        let all = (self.backing_off.values().chain(&self.held)).chain(condemned.chain(deciding));
        all.map(|troubled| &troubled.failed)
            .min_by_key(|it| it.index)
    }

    /// After `max_pause`: every waiting item becomes a dead letter.
    pub(super) fn give_up(&mut self) {
        let waiting = self.take_waiting().into_iter();
        self.decided
            .extend(waiting.map(|it| (it, Fate::DeadLetter)));
    }

    /// After a restart: every waiting item goes again, in order, as if it had never failed.
    pub(super) fn restart(&mut self, now: Instant) {
        for mut troubled in self.take_waiting() {
            *troubled.history = History {
                attempts: troubled.history.attempts,
                ..History::new(self.calls)
            };
            troubled.due = now;
            self.back_off(troubled);
        }
    }

    fn take_waiting(&mut self) -> Vec<Troubled<T>> {
        let mut all: Vec<_> = mem::take(&mut self.backing_off).into_values().collect();
        all.extend(self.held.drain(..));
        all.extend(self.condemned.drain(..).map(|(troubled, _)| troubled));
        all.sort_by_key(|troubled| troubled.failed.index);
        all
    }
}

impl History {
    fn new(calls: u64) -> Self {
        Self {
            attempts: 0,
            attempt: 0,
            tries: 0,
            first_failed: calls,
            last_failed: calls,
            on_trial_in: None,
            held_since: None,
        }
    }
}
