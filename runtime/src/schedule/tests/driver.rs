//! Stands in for a node's task: it tells the machine what happens, and writes down what it says.

use std::collections::HashMap;
use std::mem;
use std::sync::Arc;
use std::task::Waker;

use tokio::time::Instant;

use super::{failure, ms};
use crate::failure::{Failure, Verdict};
use crate::options::{Defaults, FailureAction, Settings};
use crate::resilience::{Event, EventKind, ItemDecision, Query};
use crate::run::{Cancel, NodeError, RunErrorKind, Stop};
use crate::schedule::{Action, Attempt, Failed, Scheduler, Supply, Totals};
use crate::time::Clock;

pub(super) struct Driver {
    pub(super) machine: Scheduler,
    start: Instant,
    now: Instant,
    /// The items that no call has taken, and what the input says once there are none.
    unread: std::ops::Range<u64>,
    afterwards: Supply,
    stop: Stop,
    in_flight: Vec<Attempt>,
    pub(super) question: Option<Query>,
    pub(super) story: Story,
    /// When the machine last asked to be woken.
    alarm: Option<Instant>,
    has_ended: bool,
}

#[derive(Default)]
pub(super) struct Story {
    /// Each call's first item, and when it began.
    pub(super) calls: Vec<(u64, u64)>,
    pub(super) set_aside: Vec<u64>,
    pub(super) error: Option<NodeError>,
}

impl Story {
    pub(super) fn calls_for(&self, item: u64) -> usize {
        self.calls.iter().filter(|it| it.0 == item).count()
    }

    pub(super) fn order(&self) -> Vec<u64> {
        self.calls.iter().map(|it| it.0).collect()
    }

    /// The items that were set aside, and why the node failed.
    pub(super) fn losses(&self) -> (Vec<u64>, Option<RunErrorKind>) {
        let error = self.error.as_ref().map(|it| it.kind);
        (self.set_aside.clone(), error)
    }
}

/// The steps of a script.
impl Driver {
    pub(super) fn start(&mut self) {}

    pub(super) fn at(&mut self, millis: u64) {
        self.now = self.start + ms(millis);
    }

    pub(super) fn receives(&mut self, items: u64) {
        self.unread.end += items;
    }

    pub(super) fn input_is(&mut self, supply: Supply) {
        self.afterwards = supply;
    }

    pub(super) fn stops(&mut self, stop: Stop) {
        self.stop = stop;
    }

    pub(super) fn succeeds(&mut self, item: u64) {
        let (attempt, clock) = (self.take(item), &mut self.clock());
        self.machine.succeeded(attempt, clock);
    }

    pub(super) fn fails(&mut self, item: u64, verdict: Verdict) {
        self.fails_with(item, failure(verdict));
    }

    pub(super) fn fails_with(&mut self, item: u64, failure: Failure) {
        let (attempt, clock) = (self.take(item), &mut self.clock());
        self.machine.failed(attempt, failure, true, clock);
    }

    /// The call fails, and has not given its item back.
    pub(super) fn consumes(&mut self, item: u64, failure: Failure) {
        let (attempt, clock) = (self.take(item), &mut self.clock());
        self.machine.failed(attempt, failure, false, clock);
    }

    pub(super) fn is_cancelled(&mut self, item: u64, in_doubt: bool, kept: bool) {
        let attempt = self.take(item);
        self.machine.cancelled(attempt, in_doubt, kept);
    }

    /// An earlier run has left the next item with this failure.
    pub(super) fn recalls(&mut self, failure: Failure) {
        let (index, clock) = (self.unread.start, &mut self.clock());
        self.unread = index + 1..self.unread.end + 1;
        (self.machine).found_in_doubt(Failed::once(index, failure), clock);
    }

    pub(super) fn answers(&mut self, item: impl Into<Option<u64>>, decision: ItemDecision) {
        let clock = &mut self.clock();
        self.machine.answered(item.into(), Ok(decision), clock);
    }

    pub(super) fn policy_panics(&mut self, item: impl Into<Option<u64>>) {
        let (panic, clock) = (Failure::panic(Box::new("no")), &mut self.clock());
        self.machine.answered(item.into(), Err(panic), clock);
    }

    pub(super) fn reopens(&mut self, failure: impl Into<Option<Failure>>) {
        let (result, clock) = (failure.into().map_or(Ok(()), Err), &mut self.clock());
        self.machine.reopened(result, clock);
    }
}

impl Driver {
    pub(super) fn new(node: &Settings, items: u64) -> Self {
        let config = Arc::new(node.resolve(&Defaults::new()).unwrap());
        let start = Instant::now();
        Self {
            machine: Scheduler::new("node".into(), config, "seed".into(), Totals::default()),
            start,
            now: start,
            unread: 0..items,
            afterwards: Supply::Ended,
            stop: Stop::default(),
            in_flight: Vec::new(),
            question: None,
            story: Story::default(),
            alarm: None,
            has_ended: false,
        }
    }

    pub(super) fn then(mut self, supply: Supply) -> Self {
        self.afterwards = supply;
        self
    }

    /// A throttle then sets no pace, which would move every time after it.
    pub(super) fn unpaced(mut self) -> Self {
        Arc::get_mut(&mut self.machine.config).unwrap().gate.limiter = None;
        self
    }

    /// With its first calls in flight.
    pub(super) fn started(mut self) -> Self {
        self.actions();
        self
    }

    /// Lets time pass until this item has a call in flight.
    pub(super) fn await_call(&mut self, item: u64) {
        for _ in 0..10 {
            self.actions();
            if self.in_flight.iter().any(|it| it.index == item) {
                return;
            }
            self.now = self.alarm.expect("the machine waits for nothing");
        }
        panic!("item {item} is not called");
    }

    /// Fails the next calls of an item.
    pub(super) fn fails_times(&mut self, item: u64, times: u32, verdict: Verdict) {
        for _ in 0..times {
            self.await_call(item);
            self.fails(item, verdict);
        }
    }

    /// A new item comes, and succeeds.
    pub(super) fn another_succeeds(&mut self) {
        let item = self.unread.end;
        self.receives(1);
        self.await_call(item);
        self.succeeds(item);
    }

    pub(super) fn clock(&self) -> Clock {
        Clock(Some(self.now))
    }

    pub(super) fn attempt(&self, item: u64) -> &Attempt {
        self.in_flight.iter().find(|it| it.index == item).unwrap()
    }

    pub(super) fn take(&mut self, item: u64) -> Attempt {
        let place = self.in_flight.iter().position(|it| it.index == item);
        (self.in_flight).remove(place.expect("the item has a call in flight"))
    }

    fn millis(&self, time: Instant) -> u64 {
        (time - self.start).as_millis() as u64
    }

    /// Does all that the machine asks for until it waits, and says what that was.
    pub(super) fn actions(&mut self) -> String {
        let mut done = Vec::new();
        loop {
            let batch = self.unread.clone().take(self.machine.config.batch);
            let supply = match batch.count() {
                0 => self.afterwards,
                items => Supply::Ready(self.unread.start, items),
            };
            let clock = &mut self.clock();
            let action = self.machine.next(supply, self.stop, clock, Waker::noop());
            let is_last = matches!(action, Action::Wait(_) | Action::Reopen(_) | Action::End(_));
            done.extend(self.perform(action));
            assert!(done.len() < 1_000, "the machine spins: {:?}", &done[990..]);
            if is_last {
                return done.join(", ");
            }
        }
    }

    fn perform(&mut self, action: Action) -> Option<String> {
        Some(match action {
            Action::Call(attempt) => format!("call {}", self.begin(attempt)),
            Action::Refuse(attempt, failure) => {
                let (index, items) = (attempt.index, self.begin(attempt));
                self.fails_with(index, failure);
                format!("refuse {items}")
            }
            Action::Expire(index) => format!("expire ..{index}"),
            Action::Settle(index, count) => format!("settle {}", items(index, count)),
            Action::SetAside(failed, action) => {
                // The node notes this count, to wait for the success of a later call.
                assert_eq!(self.machine.calls, self.story.calls.len() as u64);
                (self.story.set_aside).extend((failed.index..).take(failed.items));
                let is_skip = action == FailureAction::Skip;
                let fate = if is_skip { "skip" } else { "letter" };
                let items = items(failed.index, failed.items);
                format!("{fate} {items}{}", doubt(&failed.failure))
            }
            Action::Ask(index, query) => {
                self.question = Some(query);
                index.map_or("ask".into(), |it| format!("ask {it}"))
            }
            Action::Emit(event) => describe(&event),
            Action::Cancel(Cancel::Harmless) => "cancel harmless".into(),
            Action::Cancel(Cancel::All) => "cancel all".into(),
            Action::Close(_) => "close".into(),
            Action::Reopen(at) => {
                self.now = at;
                format!("reopen at {}", self.millis(at))
            }
            Action::Wait(until) => {
                self.alarm = until;
                format!("until {}", self.millis(until?))
            }
            Action::End(result) => {
                (self.has_ended, self.story.error) = (true, result.err());
                self.story.error.as_ref().map_or("end".into(), |it| {
                    let index = it.index.map(|it| format!(" at {it}")).unwrap_or_default();
                    format!("{:?}{index}{}", it.kind, doubt(&it.failure))
                })
            }
        })
    }

    fn begin(&mut self, attempt: Attempt) -> String {
        let (index, count) = (attempt.index, attempt.items);
        self.unread.start = self.unread.start.max(index + count as u64);
        self.story.calls.push((index, self.millis(self.now)));
        self.in_flight.push(attempt);
        items(index, count)
    }

    /// Runs the job to its end, with calls that take 10 ms. `service` is given the item, which call
    /// for it this is, and when that began.
    pub(super) fn serve(mut self, service: impl Fn(u64, u32, u64) -> Option<Verdict>) -> Story {
        let (mut calls, mut answered) = (HashMap::new(), 0);
        for _ in 0..100_000 {
            self.actions();
            if self.has_ended {
                return mem::take(&mut self.story);
            }
            let oldest = self.story.calls.get(answered).copied();
            let is_first = |end| self.alarm.is_none_or(|it| self.start + ms(end) <= it);
            let Some((item, began)) = oldest.filter(|it| is_first(it.1 + 10)) else {
                self.now = self.alarm.expect("the machine waits for nothing");
                continue;
            };
            (self.now, answered) = (self.now.max(self.start + ms(began + 10)), answered + 1);
            let call = calls.entry(item).and_modify(|it| *it += 1).or_insert(1);
            match service(item, *call, began) {
                Some(verdict) => self.fails(item, verdict),
                None => self.succeeds(item),
            }
        }
        panic!("the job does not end");
    }

    /// As [`serve`](Self::serve), where these items always fail and the others never do.
    pub(super) fn with_bad(self, items: &[u64], verdict: Verdict) -> Story {
        self.serve(|item, _, _| items.contains(&item).then_some(verdict))
    }

    /// As [`serve`](Self::serve), where the calls that begin at these times fail.
    pub(super) fn down(self, during: std::ops::Range<u64>, verdict: Verdict) -> Story {
        self.serve(|_, _, time| during.contains(&time).then_some(verdict))
    }
}

fn items(index: u64, count: usize) -> String {
    match count {
        1 => index.to_string(),
        _ => format!("{index}..{}", index + count as u64),
    }
}

fn doubt(failure: &Failure) -> &'static str {
    match failure.verdict() {
        Verdict::Unknown => " in doubt",
        _ => "",
    }
}

fn describe(event: &Event) -> String {
    match (event.kind, event.index) {
        (EventKind::Breaker(state), _) => format!("{state:?}"),
        (EventKind::Retry, Some(index)) => format!("retry {index}"),
        (EventKind::Hold, Some(index)) => format!("hold {index}"),
        (kind, _) => format!("{kind:?} in {}", event.delay.unwrap().as_millis()),
    }
}
