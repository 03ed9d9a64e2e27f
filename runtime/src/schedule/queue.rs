//! The items that have failed and have no outcome yet.

use std::collections::BTreeMap;
use std::mem;

use tokio::time::Instant;

use super::Failed;
use crate::failure::{Failure, Verdict};
use crate::options::FailureAction;
use crate::resilience::ItemDecision;

/// What an item's calls so far have left behind.
#[derive(Clone)]
pub(super) struct History {
    pub(super) failed: Failed,
    /// The node still has the item: its call did not consume it.
    pub(super) kept: bool,
    pub(super) since_restart: u32,
    /// The failures that count against its retries.
    pub(super) counted: u32,
    /// The numbers of the newest calls at its first and its latest failure.
    pub(super) first_failed: u64,
    pub(super) last_failed: u64,
    /// The breaker's epoch when its retries last began afresh.
    pub(super) fresh_round_epoch: Option<u64>,
    pub(super) held_since: Option<Instant>,
    /// With `None`, it goes before any item that is backing off.
    pub(super) due: Option<Instant>,
}

impl History {
    pub(super) fn new(failed: Failed, calls: u64) -> Self {
        Self {
            failed,
            kept: true,
            since_restart: 0,
            counted: 0,
            first_failed: calls,
            last_failed: calls,
            fresh_round_epoch: None,
            held_since: None,
            due: None,
        }
    }
}

#[derive(Clone, Copy)]
pub(super) enum Key {
    BackingOff((Option<Instant>, u64)),
    Held((u64, u64)),
}

#[derive(Default)]
pub(super) struct Queue {
    /// By when each is due.
    pub(super) backing_off: BTreeMap<(Option<Instant>, u64), Box<History>>,
    /// Out of retries, in what may be an outage. By their first failure.
    pub(super) held: BTreeMap<(u64, u64), Box<History>>,
    /// Out of retries, and waiting for a success to confirm that the service still works.
    pub(super) unconfirmed: Vec<(Box<History>, FailureAction)>,
    /// With the policy, each with what the options say.
    pub(super) asking: BTreeMap<u64, (Box<History>, ItemDecision)>,
    /// The newest call that has succeeded since the breaker last changed state.
    pub(super) newest_success: u64,
    /// When the node began to wait for its breaker to close.
    pub(super) paused_since: Option<Instant>,
    /// When the item that has failed for longest with the breaker closed was first held.
    pub(super) overdue: Option<Instant>,
    /// The latest probe was an item that had failed before, for want of another.
    pub(super) probe_was_retry: bool,
    /// The latest failure that the breaker counted.
    pub(super) outage: Option<Failure>,
}

impl Queue {
    #[inline]
    pub(super) fn len(&self) -> usize {
        self.backing_off.len() + self.held.len() + self.unconfirmed.len() + self.asking.len()
    }

    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub(super) fn is_asking(&self) -> bool {
        !self.asking.is_empty()
    }

    pub(super) fn back_off(&mut self, history: Box<History>) {
        (self.backing_off).insert((history.due, history.failed.index), history);
    }

    pub(super) fn take(&mut self, key: Key) -> Option<Box<History>> {
        match key {
            Key::BackingOff(key) => self.backing_off.remove(&key),
            Key::Held(key) => self.held.remove(&key),
        }
    }

    /// The first whose write is in doubt, or else the first.
    pub(super) fn first(&self) -> Option<&Failed> {
        let unconfirmed = self.unconfirmed.iter().map(|it| &it.0);
        let all = (self.backing_off.values().chain(self.held.values())).chain(unconfirmed);
        (all.map(|it| &it.failed))
            .min_by_key(|it| (it.failure.verdict() != Verdict::Unknown, it.index))
    }

    /// Of the held items, and with `all` those that back off too, the one that failed longest ago
    /// and is due. Otherwise, when one will be.
    pub(super) fn longest_waiting(&self, all: bool, now: Instant) -> Result<Key, Option<Instant>> {
        let held = self.held.iter().map(|(key, it)| (Key::Held(*key), it));
        let others = (self.backing_off.iter()).map(|(key, it)| (Key::BackingOff(*key), it));
        let items = held.chain(others.take_while(|_| all));
        let due = items.clone().filter(|(_, it)| it.due <= Some(now));
        let key = due.min_by_key(|(_, it)| it.last_failed).map(|it| it.0);
        key.ok_or_else(|| items.filter_map(|(_, it)| it.due).min())
    }

    #[expect(clippy::vec_box, reason = "they are kept in boxes")]
    pub(super) fn take_all(&mut self) -> Vec<Box<History>> {
        let mut all: Vec<_> = mem::take(&mut self.backing_off).into_values().collect();
        all.extend(mem::take(&mut self.held).into_values());
        all.extend(self.unconfirmed.drain(..).map(|it| it.0));
        all.sort_by_key(|it| it.failed.index);
        all
    }

    /// Every item goes again, in order, as if it had never failed.
    pub(super) fn restart(&mut self, calls: u64) {
        self.overdue = None;
        for history in self.take_all() {
            self.back_off(Box::new(History::new(history.failed, calls)));
        }
    }
}
