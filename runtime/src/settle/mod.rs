//! Settlement: how a source learns that everything that came from an item is done.
//!
//! An item that its source tracks travels with a [`Claim`] on an entry in a tracker. Flattening adds
//! claims, batching gathers them into a group, and writing, skipping or filtering releases them.
//! When an entry's last claim is released, its token goes back to the source. A claim that is merely
//! dropped releases nothing, so no fault can settle an item early.

mod entries;
mod groups;
mod spans;
mod tokens;

use std::collections::HashMap;

use entries::Entries;
pub use groups::Original;
use groups::{Group, Purpose};
pub(crate) use groups::{Unwritten, Watcher};
pub(crate) use tokens::Tokens;
pub use tokens::{Revoker, Settlement};

use crate::identity::{Identity, Key};
use crate::sync::{Arc, AtomicU64, Mutex, Ordering, lock};

/// What travels beside an item that has an identity or is tracked.
#[derive(Clone, Copy, Default)]
pub(crate) struct ItemMeta {
    pub(crate) identity: Option<Identity>,
    pub(crate) claim: Option<Claim>,
    /// Its source item's place in the job, if there is a checkpoint.
    pub(crate) ordinal: u64,
    /// The ordinal alone does not name this item.
    #[cfg_attr(not(feature = "checkpoint"), expect(dead_code))]
    pub(crate) derived: bool,
    /// Another run may give it another identity, as it may cut a batch elsewhere.
    pub(crate) fleeting: bool,
}

impl ItemMeta {
    /// What names it after a resume or a redelivery.
    pub(crate) fn lasting_identity(&self) -> Option<Identity> {
        self.identity.filter(|_| !self.fleeting)
    }

    /// The meta of one of several items that come from this one.
    pub(crate) fn part(self, part: impl Into<Identity>) -> Self {
        Self {
            identity: self.identity.map(|whole| whole.and(part)),
            derived: true,
            ..self
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Claim {
    tracker: u32,
    pub(crate) entry: u32,
}

impl Claim {
    #[cfg(feature = "checkpoint")]
    pub(crate) fn in_checkpoint(ordinal: u64) -> Self {
        let (tracker, entry) = (CHECKPOINT, ordinal as u32);
        Self { tracker, entry }
    }
}

pub(crate) fn claim_of(meta: Option<ItemMeta>) -> Option<Claim> {
    meta?.claim
}

pub(crate) fn claims_of(metas: &[Option<ItemMeta>]) -> impl Iterator<Item = Claim> {
    metas.iter().filter_map(|meta| meta.as_ref()?.claim)
}

/// The unsettled items of one source, whatever its type of token.
pub(crate) trait AckTracker: Send + Sync {
    fn hold(&self, claims: &[Claim]);
    fn release(&self, claims: &[Claim]);
    fn abandon(&self) {}

    /// The most items that its source may have unsettled.
    fn limit(&self) -> Option<usize> {
        None
    }

    /// How many items its source has unsettled, if it sends no more until some of them are.
    fn waits_for(&self) -> Option<usize> {
        None
    }

    /// Says whether the item has been revoked. If so, it can no longer be settled.
    fn forfeit(&self, _claim: Claim) -> bool {
        false
    }

    /// The journal has an entry for what came from the item.
    fn attach(&self, _claim: Claim, _key: Key) {}

    /// The items will be written as one.
    fn tie(&self, _claims: &[Claim]) {}
}

const GROUPS: u32 = 0;
const CHECKPOINT: u32 = u32::MAX;

/// Every tracker of one run.
pub(crate) struct Ledger {
    checkpoint: Option<Arc<dyn AckTracker>>,
    trackers: Mutex<Trackers>,
    groups: Mutex<Entries<Group>>,
    revocations: Arc<AtomicU64>,
}

#[derive(Default)]
struct Trackers {
    open: HashMap<u32, Arc<dyn AckTracker>>,
    last: u32,
}

impl Ledger {
    pub(crate) fn new(checkpoint: Option<Arc<dyn AckTracker>>) -> Self {
        Self {
            checkpoint,
            trackers: Mutex::default(),
            groups: Mutex::default(),
            revocations: Arc::default(),
        }
    }

    pub(crate) fn open<K: Send + 'static>(&self) -> Arc<Tokens<K>> {
        let mut trackers = lock(&self.trackers);
        trackers.last += 1;
        let number = trackers.last;
        let tokens = Arc::new(Tokens::new(number, self.revocations.clone()));
        trackers.open.insert(number, tokens.clone());
        tokens
    }

    pub(crate) fn forget<K>(&self, tokens: &Tokens<K>) {
        lock(&self.trackers).open.remove(&tokens.number());
    }

    /// One claim that stands for all of `claims`.
    pub(crate) fn group(&self, claims: Vec<Claim>) -> Option<Claim> {
        match claims[..] {
            [] => None,
            // A token's own claim would be revoked with it, and take the untracked items along.
            [only] if only.tracker == CHECKPOINT => Some(only),
            _ => {
                self.tie(claims.iter().copied());
                Some(self.insert(claims, Purpose::Batch))
            }
        }
    }

    /// Keeps the checkpoint's watermark from stopping among these.
    pub(crate) fn tie(&self, claims: impl IntoIterator<Item = Claim>) {
        if let Some(checkpoint) = &self.checkpoint {
            let mut positions = self.ungroup(claims);
            positions.retain(|it| it.tracker == CHECKPOINT);
            checkpoint.tie(&positions);
        }
    }

    /// `claims`, with each group replaced by what it stands for.
    fn ungroup(&self, claims: impl IntoIterator<Item = Claim>) -> Vec<Claim> {
        let (groups, mut unseen) = (lock(&self.groups), Vec::from_iter(claims));
        let mut plain = Vec::with_capacity(unseen.len());
        while let Some(claim) = unseen.pop() {
            match claim.tracker {
                GROUPS => unseen.extend(groups.get(claim.entry).iter().flat_map(|it| &it.claims)),
                _ => plain.push(claim),
            }
        }
        plain
    }

    /// Whether releasing `claim` can hand a token back to a source.
    pub(crate) fn holds_token(&self, claim: Claim) -> bool {
        (self.ungroup([claim]).iter()).any(|it| it.tracker != CHECKPOINT)
    }

    /// Has `key` handed back with each token that `claim` holds.
    pub(crate) fn attach(&self, claim: Claim, key: Key) {
        for claim in self.ungroup([claim]) {
            self.tracker(claim.tracker)
                .inspect(|it| it.attach(claim, key));
        }
    }

    /// The limit of a source that can send nothing more until one of `claims` is released.
    pub(crate) fn limit_reached_by(
        &self,
        claims: impl IntoIterator<Item = Claim>,
    ) -> Option<usize> {
        let mut claims = self.ungroup(claims);
        claims.sort_unstable();
        claims.dedup();
        let mut by_source = claims.chunk_by(|a, b| a.tracker == b.tracker);
        by_source.find_map(|held| {
            self.tracker(held[0].tracker)?
                .limit()
                .filter(|&it| it <= held.len())
        })
    }

    /// Whether a source sends no more until something is settled, and has at most `items` unsettled.
    pub(crate) fn is_held_up_by(&self, items: usize) -> bool {
        let trackers = lock(&self.trackers);
        (trackers.open.values()).any(|it| it.waits_for().is_some_and(|out| out <= items))
    }

    fn insert(&self, claims: Vec<Claim>, purpose: Purpose) -> Claim {
        let entry = lock(&self.groups).insert(Group { claims, purpose });
        let tracker = GROUPS;
        Claim { tracker, entry }
    }

    /// Makes a second copy of each claim valid. This must precede handing the copy on.
    pub(crate) fn hold(&self, claims: &[Claim]) {
        for claims in claims.chunk_by(|a, b| a.tracker == b.tracker) {
            if claims[0].tracker == GROUPS {
                lock(&self.groups).hold(claims);
            } else if let Some(tracker) = self.tracker(claims[0].tracker) {
                tracker.hold(claims);
            }
        }
    }

    /// Releases the claims of items that are done with.
    #[inline]
    pub(crate) fn settle(&self, metas: &[Option<ItemMeta>]) {
        if !metas.is_empty() {
            self.release(&claims_of(metas).collect::<Vec<_>>());
        }
    }

    pub(crate) fn release(&self, claims: &[Claim]) {
        // A span closes once the lock is free, since that runs the subscriber.
        let (mut freed, mut wholes, mut spans) = (Vec::new(), Vec::new(), Vec::new());
        for claims in claims.chunk_by(|a, b| a.tracker == b.tracker) {
            if claims[0].tracker == GROUPS {
                lock(&self.groups).release(claims, |_, group| match group.purpose {
                    Purpose::Whole {
                        watcher,
                        number,
                        is_complete,
                    } => wholes.push((watcher, number, is_complete)),
                    Purpose::Span(span) => {
                        spans.push(span);
                        freed.extend(group.claims);
                    }
                    _ => freed.extend(group.claims),
                });
            } else if let Some(tracker) = self.tracker(claims[0].tracker) {
                tracker.release(claims);
            }
        }
        for (watcher, number, is_complete) in wholes {
            watcher.done(number, is_complete);
        }
        if !freed.is_empty() {
            self.release(&freed);
        }
    }

    /// How many times a source has revoked items.
    #[inline]
    pub(crate) fn revocations(&self) -> u64 {
        self.revocations.load(Ordering::Relaxed)
    }

    /// Releases an item's claim if the item comes from a revoked one alone, and says whether it did.
    #[cold]
    pub(crate) fn release_if_revoked(&self, claim: Claim) -> bool {
        let own = self.own_claim(claim);
        let is_revoked = self.tracker(own.tracker).is_some_and(|it| it.forfeit(own));
        if is_revoked {
            self.release(&[claim]);
        }
        is_revoked
    }

    /// Hands back every token that is still out. No node is running by now.
    pub(crate) fn abandon(&self) {
        let trackers: Vec<_> = lock(&self.trackers).open.values().cloned().collect();
        trackers.iter().for_each(|tracker| tracker.abandon());
    }

    fn tracker(&self, number: u32) -> Option<Arc<dyn AckTracker>> {
        match number {
            CHECKPOINT => self.checkpoint.clone(),
            _ => lock(&self.trackers).open.get(&number).cloned(),
        }
    }
}
