//! Whose fault a failure is: the item's, or the service's.
//!
//! A failure counts against an item only if the service has worked for others since the item's last
//! one. An item is at fault once as many have counted as it has attempts, and more while others are
//! seen to come through several failures.

use super::queue::History;
use super::{Scheduler, Supply};

/// What one item has come through is forgotten by one failure for each of this many successes.
const MEMORY: u64 = 200;
/// A service may turn away a good part of all calls, so it takes many throttles to blame an item.
const THROTTLES: u32 = 20;

/// What is known against one item. Calls are named by their numbers.
#[derive(Clone, Default)]
pub(super) struct Case {
    failures: u32,
    pub(super) throttles: u32,
    /// The node's successes when it last failed.
    pub(super) successes: u64,
    first_call: Option<u64>,
    /// The breaker's epoch at its last failure, and its first call that failed in that.
    first_in_epoch: Option<(u64, u64)>,
    /// How many throttles it had when the node last rested for it.
    rested_at: u32,
    /// The service had worked for others when its latest call began.
    is_suspect: bool,
    /// How many times the node has looked past it.
    pub(super) looks: u32,
}

impl Case {
    /// How many turns the node lets pass before this item's next call. At a pace that is too fast,
    /// the item that follows each success would otherwise always be the one that is throttled.
    pub(super) fn take_rest(&mut self) -> Option<u32> {
        let is_due = self.throttles >= 2 * self.rested_at.max(1);
        is_due.then(|| {
            self.rested_at = self.throttles;
            self.throttles
        })
    }

    /// The breaker has opened or stays so, and so the last failure may have been the service's. One
    /// that flaps as fast as it answers is down again whenever a probe's success lets the items go.
    pub(super) fn forgive(&mut self) {
        self.failures = self.failures.saturating_sub(1);
    }

    pub(super) fn has_evidence(&self) -> bool {
        self.failures + self.throttles > 0
    }
}

/// What is known of the service.
#[derive(Default)]
pub(super) struct Record {
    /// The newest call that has succeeded.
    pub(super) newest_success: u64,
    newest_failure: u64,
    failures: Cure,
    throttles: Cure,
}

impl Record {
    /// Says how many calls after the newest failure this one began. Failures often come back sooner
    /// than successes, so only the order of their beginnings shows how common they are.
    pub(super) fn note_failure(&mut self, call: u64) -> u64 {
        let gap = call.saturating_sub(self.newest_failure);
        self.newest_failure += gap;
        gap
    }
}

/// The most that a recent item came through, and the node's successes then.
#[derive(Default)]
struct Cure(u32, u64);

impl Cure {
    fn get(&self, successes: u64) -> u32 {
        u64::from(self.0).saturating_sub((successes - self.1) / MEMORY) as u32
    }

    fn note(&mut self, count: u32, successes: u64) {
        if count >= self.get(successes) {
            *self = Self(count.min(30), successes);
        }
    }
}

impl Scheduler {
    /// An item is about to be called again. A call that hangs in an outage may outlast it, so only
    /// what is known now can count.
    pub(super) fn before_repeat(&self, history: &mut History, supply: Supply) {
        let (case, status) = (&history.case, self.waiter.seen);
        // A call that began earlier may have succeeded just before an outage.
        let succeeded_after = |call| self.record.newest_success > call;
        let witnessed =
            self.successes > case.successes && case.first_call.is_some_and(succeeded_after);
        // With no new item to be had, no further success can come.
        let stands_out = supply.is_dry()
            && status.is_closed()
            && !history.is_deferred()
            && (case.first_in_epoch)
                .is_some_and(|it| it.0 == status.epoch() && succeeded_after(it.1));
        history.case.is_suspect = witnessed || stands_out;
    }

    /// Weighs the failure of this call, and says whether it is the item's own.
    pub(super) fn weigh(&self, history: &mut History, call: u64) -> bool {
        let (deferred, epoch) = (history.is_deferred(), self.waiter.seen.epoch());
        let case = &mut history.case;
        case.first_in_epoch =
            (case.first_in_epoch.filter(|it| it.0 == epoch)).or(Some((epoch, call)));
        case.first_call.get_or_insert(call);
        case.successes = self.successes;
        let count = if deferred {
            &mut case.throttles
        } else {
            &mut case.failures
        };
        *count += u32::from(case.is_suspect);
        // The pace must hear of a few throttles, and of more than other items have come through.
        let heard = 2 * (1 + self.record.throttles.get(self.successes));
        case.is_suspect && (!deferred || *count > heard)
    }

    /// An item that had failed has succeeded.
    pub(super) fn note_cure(&mut self, history: &History, was_probe: bool) {
        let failures = match self.is_serial() {
            // What a probe has come through is an outage, which has rules of its own.
            true if was_probe => history.tries.min(2),
            true => history.tries,
            false => history.tries.min(history.case.failures + 1),
        };
        self.record.failures.note(failures, self.successes);
        (self.record.throttles).note(history.case.throttles, self.successes);
    }

    /// How many failures a good item may meet, by what others have lately come through.
    pub(super) fn excusable(&self) -> u32 {
        3 * self.record.failures.get(self.successes)
    }

    /// How many failures it takes to blame an item.
    pub(super) fn needed(&self, history: &History) -> u32 {
        let retries = match history.verdict().is_retryable() {
            true => self.config.item_retry.repeats,
            false => 0,
        };
        retries.saturating_add(1 + self.excusable())
    }

    pub(super) fn is_at_fault(&self, history: &History) -> bool {
        match history.is_deferred() {
            true => {
                history.case.throttles >= THROTTLES + 3 * self.record.throttles.get(self.successes)
            }
            false => history.case.failures >= self.needed(history),
        }
    }
}
