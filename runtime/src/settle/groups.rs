//! Claims that stand for other claims, and what each kind remembers until it is released.

use std::collections::HashSet;

use tracing::Span;

use super::{Claim, GROUPS, Ledger};
use crate::failure::Failure;
use crate::identity::Key;
use crate::sync::{Arc, lock};

pub(super) struct Group {
    pub(super) claims: Vec<Claim>,
    pub(super) purpose: Purpose,
}

pub(super) enum Purpose {
    /// Its items are written as one.
    Batch,
    Letter(Unwritten),
    #[cfg_attr(not(feature = "checkpoint"), expect(dead_code))]
    Original(Original),
    /// Its release releases nothing, but tells the watcher, which has the item.
    Whole {
        watcher: Arc<dyn Watcher>,
        number: u64,
        is_complete: bool,
    },
    /// It holds a whole, and has this place in it.
    Part(u64),
    /// Its item was sent in this span.
    Span(Span),
}

/// The failure that a dead letter was to record.
#[derive(Clone)]
pub(crate) struct Unwritten {
    pub(crate) node: Arc<str>,
    pub(crate) index: u64,
    pub(crate) failure: Failure,
}

/// A source's record as it was, for a dead letter of any later node to carry.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Original {
    /// The same in every letter that comes from this record.
    pub id: Key,
    /// The record as JSON.
    pub json: String,
}

/// Waits for the parts of wholes.
pub(crate) trait Watcher: Send + Sync {
    /// They are all done with. The whole `is_complete` unless one of them was set aside.
    fn done(&self, number: u64, is_complete: bool);
}

impl Ledger {
    /// Visits the groups under `claim`, nearest first, and those under each for which `visit` says so.
    pub(super) fn descend(
        &self,
        claim: Option<Claim>,
        mut visit: impl FnMut(&mut Purpose) -> bool,
    ) {
        let Some(claim) = claim.filter(|it| it.tracker == GROUPS) else {
            return;
        };
        let (mut groups, mut unseen, mut seen) = (lock(&self.groups), Vec::new(), HashSet::new());
        let mut next = Some(claim);
        while let Some(claim) = next.take().or_else(|| unseen.pop()) {
            if let Some(group) = groups.get_mut(claim.entry)
                && visit(&mut group.purpose)
            {
                let mut inner = group
                    .claims
                    .iter()
                    .copied()
                    .filter(|it| it.tracker == GROUPS);
                match group.claims.len() {
                    1 => next = inner.next(),
                    _ => unseen.extend(inner.rev().filter(|it| seen.insert(it.entry))),
                }
            }
        }
    }

    /// Whether `claim` and all that is under it are groups with such a purpose.
    pub(super) fn has_only(&self, claim: Claim, is_such: fn(&Purpose) -> bool) -> bool {
        let (groups, mut unseen) = (lock(&self.groups), vec![claim]);
        while let Some(claim) = unseen.pop() {
            let group = groups.get(claim.entry).filter(|_| claim.tracker == GROUPS);
            match group.filter(|it| is_such(&it.purpose)) {
                Some(group) => unseen.extend(&group.claims),
                None => return false,
            }
        }
        true
    }

    /// Whether the item would have no claim if it kept no original and no span.
    #[inline]
    pub(crate) fn is_hollow(&self, claim: Claim) -> bool {
        let only_carries =
            |it: &Purpose| matches!(it, Purpose::Original(_) | Purpose::Span(_) | Purpose::Batch);
        claim.tracker == GROUPS && self.has_only(claim, only_carries)
    }

    /// The claim of a dead letter. It remembers the failure, in case the letter cannot be written.
    pub(crate) fn letter(&self, item: Option<Claim>, letter: Unwritten) -> Claim {
        self.insert(item.into_iter().collect(), Purpose::Letter(letter))
    }

    pub(crate) fn unwritten(&self, claim: Claim) -> Option<Unwritten> {
        let mut found = None;
        self.descend(Some(claim), |purpose| {
            if let Purpose::Letter(letter) = purpose {
                found = Some(letter.clone());
            }
            false
        });
        found
    }

    /// A claim that stands for the item's, and keeps `original`.
    #[cfg(feature = "checkpoint")]
    pub(crate) fn keep(&self, item: Option<Claim>, original: Original) -> Claim {
        self.insert(item.into_iter().collect(), Purpose::Original(original))
    }

    /// The claim that the item would have if it kept no original and no span.
    pub(super) fn own_claim(&self, mut claim: Claim) -> Claim {
        while claim.tracker == GROUPS
            && let Some(group) = lock(&self.groups).get(claim.entry)
            && let (Purpose::Original(_) | Purpose::Span(_), &[inner]) =
                (&group.purpose, &group.claims[..])
        {
            claim = inner;
        }
        claim
    }

    pub(crate) fn originals(&self, claim: Option<Claim>) -> Vec<Original> {
        let mut originals = Vec::new();
        self.descend(claim, |purpose| {
            let Purpose::Original(original) = purpose else {
                return true;
            };
            originals.push(original.clone());
            false
        });
        originals.dedup();
        originals
    }

    /// The claim on a whole, for its [parts](Self::part) to hold.
    pub(crate) fn watch(
        &self,
        item: Option<Claim>,
        watcher: Arc<dyn Watcher>,
        number: u64,
    ) -> Claim {
        let whole = Purpose::Whole {
            watcher,
            number,
            is_complete: true,
        };
        self.insert(item.into_iter().collect(), whole)
    }

    pub(crate) fn part(&self, whole: Claim, place: u64) -> Claim {
        self.hold(&[whole]);
        self.insert(vec![whole], Purpose::Part(place))
    }

    /// The number of the whole that an item is a part of, and its place there.
    pub(crate) fn whole_of(&self, claim: Claim) -> Option<(u64, u64)> {
        let (mut whole, mut place) = (None, None);
        self.descend(Some(claim), |purpose| {
            match purpose {
                Purpose::Part(it) => place = Some(*it),
                Purpose::Whole { number, .. } => whole = Some(*number),
                _ => {}
            }
            whole.is_none()
        });
        whole.zip(place)
    }

    /// The item is set aside, so a whole that it is a part of will not be complete.
    pub(crate) fn spoil(&self, claim: Option<Claim>) {
        self.descend(claim, |purpose| {
            let Purpose::Whole { is_complete, .. } = purpose else {
                return true;
            };
            *is_complete = false;
            false
        });
    }
}
