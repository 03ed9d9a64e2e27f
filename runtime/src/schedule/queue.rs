//! The items that have failed and have no outcome yet.

use std::collections::BTreeMap;

use tokio::time::Instant;

use super::Failed;
use super::evidence::Case;
use crate::failure::Verdict;
use crate::options::FailureAction;
use crate::resilience::ItemDecision;

/// What an item's calls so far have left behind.
#[derive(Clone)]
pub(super) struct History {
    pub(super) failed: Failed,
    /// The node still has the item: its call did not consume it.
    pub(super) kept: bool,
    /// A batch sink has said of these items alone that they were not written.
    pub(super) unwritten: bool,
    /// Its calls since the node last started.
    pub(super) since_restart: u32,
    /// The failures that count against its retries.
    pub(super) tries: u32,
    pub(super) case: Case,
    /// It is out of retries, and this is its fate if it proves to be at fault.
    pub(super) held_for: Option<FailureAction>,
    /// When its backoff ends. With `None`, it goes before any item that is backing off.
    pub(super) due: Option<Instant>,
}

impl History {
    pub(super) fn new(failed: Failed) -> Box<Self> {
        Box::new(Self {
            failed,
            kept: true,
            unwritten: false,
            since_restart: 0,
            tries: 0,
            case: Case::default(),
            held_for: None,
            due: None,
        })
    }

    pub(super) fn part(&self, index: u64, items: usize) -> Box<Self> {
        let mut part = Box::new(self.clone());
        (part.failed.index, part.failed.items, part.due) = (index, items, None);
        part
    }

    pub(super) fn verdict(&self) -> Verdict {
        self.failed.failure.verdict()
    }

    /// Whether its last call was turned away, which costs time and no attempt.
    pub(super) fn is_deferred(&self) -> bool {
        self.unwritten || matches!(self.verdict(), Verdict::Throttled(_))
    }
}

/// When an item is due, and its index.
pub(super) type Key = (Option<Instant>, u64);

#[derive(Default)]
pub(super) struct Queue {
    pub(super) waiting: BTreeMap<Key, Box<History>>,
    /// Another call for these would prove nothing until some other item has succeeded.
    pub(super) held: BTreeMap<Key, Box<History>>,
    /// The items that wait for the policy's answer, each with what the options say.
    pub(super) asking: BTreeMap<u64, (Box<History>, ItemDecision)>,
}

impl Queue {
    #[inline]
    pub(super) fn len(&self) -> usize {
        self.waiting.len() + self.held.len() + self.asking.len()
    }

    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub(super) fn is_asking(&self) -> bool {
        !self.asking.is_empty()
    }

    pub(super) fn push(&mut self, history: Box<History>) {
        (self.waiting).insert((history.due, history.failed.index), history);
    }

    #[inline]
    pub(super) fn release_held(&mut self) {
        while let Some((key, history)) = self.held.pop_first() {
            self.waiting.insert(key, history);
        }
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &History> {
        (self.waiting.values().chain(self.held.values())).map(|it| &**it)
    }

    pub(super) fn iter_mut(&mut self) -> impl Iterator<Item = &mut History> {
        (self.waiting.values_mut().chain(self.held.values_mut())).map(|it| &mut **it)
    }

    /// The item that an error should name: the first whose write is in doubt, or else the first.
    pub(super) fn first(&self) -> Option<&Failed> {
        let all = self.iter().map(|it| &it.failed);
        all.min_by_key(|it| (it.outcome().verdict() != Verdict::Unknown, it.index))
    }

    pub(super) fn oldest(&self) -> Option<&History> {
        self.iter().min_by_key(|it| it.failed.index)
    }

    /// The first that waits, from this index on.
    pub(super) fn first_from(&self, index: u64) -> Option<Key> {
        let keys = self.waiting.keys().filter(|key| key.1 >= index);
        keys.min_by_key(|key| key.1).copied()
    }

    /// Takes the items before `index`, in order.
    pub(super) fn take_before(&mut self, index: u64) -> impl Iterator<Item = Box<History>> + use<> {
        self.release_held();
        let taken = self.waiting.extract_if(.., |key, _| key.1 < index);
        let by_index: BTreeMap<_, _> = taken.map(|(key, it)| (key.1, it)).collect();
        by_index.into_values()
    }

    /// Every item goes again at once, in order.
    pub(super) fn hurry(&mut self) {
        self.release_held();
        while let Some(last) = self.waiting.last_entry().filter(|it| it.key().0.is_some()) {
            let mut history = last.remove();
            history.due = None;
            self.push(history);
        }
    }

    /// Every item goes again, in order, as if it had never failed.
    pub(super) fn restart(&mut self) {
        for history in self.take_before(u64::MAX) {
            self.push(History::new(history.failed));
        }
    }
}
