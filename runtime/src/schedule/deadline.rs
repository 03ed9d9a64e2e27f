//! The deadline of each item, which counts from its first call.

use std::collections::VecDeque;
use std::time::Duration;

use tokio::time::Instant;

use super::{Action, Scheduler};
use crate::time::{Clock, after};

/// Items are first called in the order of their indices, so their time runs out in that order.
#[derive(Default)]
pub(super) struct Deadlines {
    /// Each time, with the index before which all items are then overdue.
    ahead: VecDeque<(Instant, u64)>,
    overdue_before: u64,
}

impl Deadlines {
    /// Times are rounded up by a thousandth of the deadline, so that there are only so many.
    pub(super) fn note(&mut self, end: u64, deadline: Duration, now: Instant) {
        let due = after(now, deadline);
        match self.ahead.back_mut() {
            Some(last) if last.0 >= due => last.1 = end,
            _ => self.ahead.push_back((after(due, deadline / 1000), end)),
        }
    }

    pub(super) fn postpone(&mut self, by: Duration) {
        self.ahead.iter_mut().for_each(|it| it.0 = after(it.0, by));
    }

    pub(super) fn next(&self) -> Option<Instant> {
        Some(self.ahead.front()?.0)
    }

    pub(super) fn is_overdue(&self, index: u64) -> bool {
        index < self.overdue_before
    }
}

impl Scheduler {
    /// Gives up on the items whose time is up, and has their calls cut off.
    pub(super) fn expire(&mut self, clock: &mut Clock) {
        let (before, deadlines) = (self.deadlines.overdue_before, &mut self.deadlines);
        while let Some((_, end)) = deadlines.ahead.pop_front_if(|it| it.0 <= clock.now()) {
            deadlines.overdue_before = end;
        }
        let overdue = deadlines.overdue_before;
        if overdue > before && !self.is_idle() {
            self.blame_before(overdue, clock);
            self.actions.push_back(Action::Expire(overdue));
        }
    }
}
