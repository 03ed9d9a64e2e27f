//! What an operator can do to a node that runs: pause it, or change its concurrency.

use super::concurrency::Finder;
use super::{Action, Scheduler};
use crate::time::{Clock, after};

impl Scheduler {
    /// Whether its concurrency is still the one that is wanted.
    #[inline]
    pub(crate) fn is_current(&self) -> bool {
        self.concurrency == self.config.live.concurrency()
    }

    /// Takes up the concurrency that is wanted. With one call at a time, items keep their order, so
    /// the change waits until none is under way.
    #[cold]
    pub(crate) fn retune(&mut self) {
        if !self.is_serial || self.is_idle() {
            self.concurrency = self.config.live.concurrency();
            self.finder = Finder::of(self.concurrency);
            self.is_serial &= self.concurrency.max == 1;
        }
    }

    #[cold]
    pub(super) fn stand_still(&mut self, clock: &mut Clock) -> Action {
        self.still_since.get_or_insert(clock.now());
        self.waiter.place = None;
        Action::Wait(None)
    }

    /// A pause counts towards neither a `deadline` nor `max_pause`, or it would cost items.
    #[inline]
    pub(super) fn move_on(&mut self, clock: &mut Clock) {
        if let Some(began) = self.still_since.take() {
            let (now, outage) = (clock.now(), &mut self.outage);
            let later = |time| after(time, now - began);
            outage.since = outage.since.map(|it| later(it).min(now));
            (outage.look.iter_mut()).for_each(|it| it.until = it.until.map(later));
            self.deadlines.postpone(now - began);
        }
    }
}
