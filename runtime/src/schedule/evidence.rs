//! Whose fault a failure is: the item's, or the service's.
//!
//! A failure counts against an item only if the service has worked for others since the item's last
//! one. An item is at fault once as many failures have counted as it has attempts. It takes more while
//! other items are seen to succeed after failing, since the service then fails at random.

use super::queue::History;
use super::{Scheduler, Supply};

/// A [`Cure`] shrinks by one with each of this many successes.
const MEMORY: u64 = 200;
/// Without a limit, one very unlucky item would make bad ones cost any number of calls.
const LONGEST_CURE: u32 = 30;
/// A service may turn away a good part of all calls, so it takes many throttles to blame an item.
const THROTTLES: u32 = 20;

/// What is known against one item. Calls are named by their numbers.
#[derive(Clone, Default)]
pub(super) struct Case {
    /// The failures and the throttles that count against it.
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

    /// Takes back one failure, since the breaker is open. Otherwise a service that is up only for
    /// the probes would have each of them bear witness against all the items that follow it.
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

/// The most failures after which an item has lately succeeded.
#[derive(Default)]
struct Cure {
    count: u32,
    /// The node's successes at that time.
    successes: u64,
}

impl Cure {
    fn get(&self, successes: u64) -> u32 {
        u64::from(self.count).saturating_sub((successes - self.successes) / MEMORY) as u32
    }

    fn note(&mut self, count: u32, successes: u64) {
        if count >= self.get(successes) {
            (self.count, self.successes) = (count.min(LONGEST_CURE), successes);
        }
    }
}

impl Scheduler {
    /// Decides whether the failure of an item's next call would count against it. That cannot wait
    /// for the failure, since a call that hangs in an outage may end after others have succeeded again.
    pub(super) fn before_repeat(&self, history: &mut History, supply: Supply) {
        let (case, epoch) = (&history.case, self.waiter.seen.epoch());
        // A call that began earlier may have succeeded just before an outage.
        let succeeded_after = |call| self.record.newest_success > call;
        let witnessed =
            self.successes > case.successes && case.first_call.is_some_and(succeeded_after);
        // With no new item to be had, no further success can come. An earlier one has to do, if
        // the breaker has not changed since.
        let stands_out = supply.is_dry()
            && !history.is_deferred()
            && (case.first_in_epoch).is_some_and(|it| it.0 == epoch && succeeded_after(it.1));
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
        // An item's first throttles may mean that the pace is too fast, so they are not its own.
        let heard = 2 * (1 + self.record.throttles.get(self.successes));
        case.is_suspect && (!deferred || *count > heard)
    }

    /// Notes how many failures an item came through before it succeeded.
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
