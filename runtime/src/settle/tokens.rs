//! A source's tokens, from when it sends them until it has them back.

use std::collections::HashSet;
use std::hash::Hash;
use std::{fmt, mem};

use foldhash::HashMap;
use tokio::sync::Notify;

use super::entries::Entries;
use super::{AckTracker, Claim};
use crate::identity::Key;
use crate::sync::{Arc, AtomicU64, Mutex, Ordering, lock};

/// How many settled tokens may wait for a source's callback before the source waits too.
const MAX_SETTLED: usize = 4096;

/// What became of a tracked item.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Settlement {
    /// Everything that came from it was written, dead-lettered, filtered or skipped.
    Settled,
    /// The run ended first, or it was [revoked](Revoker). Some of what came from it may have been written.
    Abandoned,
}

/// Tells a run which messages are no longer its source's own, as when a lease has run out. Made by
/// [`Tracked::revoker`](crate::Tracked::revoker).
pub struct Revoker<Token>(pub(crate) Arc<Tokens<Token>>);

impl<Token> Revoker<Token> {
    /// Keeps nodes from starting on the items whose tokens are picked. A node counts such an item as
    /// skipped, and its token comes back [abandoned](Settlement::Abandoned).
    ///
    /// A call that has begun goes on, with its retries. So does a dead letter, a part in `each_part`,
    /// and whatever a `batch` step, an aggregate or a join has made of the item.
    ///
    /// `is_lost` is asked about every token that is out, and nothing is sent or settled meanwhile.
    pub fn revoke(&self, mut is_lost: impl FnMut(&Token) -> bool) {
        let State { out, revoked, .. } = &mut *lock(&self.0.state);
        let before = revoked.len();
        for (entry, _) in out.iter().filter(|(_, token)| is_lost(token)) {
            revoked.entry(entry).or_insert(Settlement::Settled);
        }
        if revoked.len() > before {
            self.0.revocations.fetch_add(1, Ordering::Relaxed);
        }
    }

    /// Lets revoked items go on after all, as when their messages have been delivered to this source again.
    ///
    /// `choose` is given the revoked tokens of which no node has left anything out yet, and those that are
    /// settled and still waiting for the callback, since they need no second run either. It keeps in the set
    /// those that are back. No node leaves anything out meanwhile.
    pub fn restore(&self, choose: impl FnOnce(&mut HashSet<Token>))
    where
        Token: Clone + Eq + Hash,
    {
        let State {
            out,
            revoked,
            settled,
            ..
        } = &mut *lock(&self.0.state);
        let whole = |entry, outcome| out.get(entry).filter(|_| outcome == Settlement::Settled);
        let tokens = revoked.iter().filter_map(|(&entry, &it)| whole(entry, it));
        let mut back = tokens.chain(&*settled).cloned().collect();
        choose(&mut back);
        revoked.retain(|&entry, &mut it| whole(entry, it).is_none_or(|it| !back.contains(it)));
    }
}

impl<Token> Clone for Revoker<Token> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<Token> fmt::Debug for Revoker<Token> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Revoker").finish_non_exhaustive()
    }
}

pub(crate) struct Tokens<K> {
    number: u32,
    state: Mutex<State<K>>,
    changed: Notify,
    taken: Notify,
    revocations: Arc<AtomicU64>,
}

struct State<K> {
    out: Entries<K>,
    settled: Vec<K>,
    /// How each revoked token will come back: abandoned, once any of its work has been left out.
    revoked: HashMap<u32, Settlement>,
    left_out: Vec<K>,
    /// The journal's entries for the items that are out, and for those that are settled.
    keys: HashMap<u32, Vec<Key>>,
    settled_keys: Vec<Key>,
    /// The source will send no more.
    sealed: bool,
    abandoned: bool,
    limit: Option<usize>,
    /// The source sends no more until all are settled.
    awaits_all: bool,
}

impl<K> Tokens<K> {
    pub(super) fn new(number: u32, revocations: Arc<AtomicU64>) -> Self {
        Self {
            number,
            state: Mutex::new(State {
                out: Entries::default(),
                settled: Vec::new(),
                revoked: HashMap::default(),
                left_out: Vec::new(),
                keys: HashMap::default(),
                settled_keys: Vec::new(),
                sealed: false,
                abandoned: false,
                limit: None,
                awaits_all: false,
            }),
            changed: Notify::new(),
            taken: Notify::new(),
            revocations,
        }
    }

    pub(super) fn number(&self) -> u32 {
        self.number
    }

    /// The token's claim, and whether the source should [let its callback catch up](Self::catch_up).
    #[inline]
    pub(crate) fn issue(&self, token: K) -> (Claim, bool) {
        let mut state = lock(&self.state);
        let (tracker, entry) = (self.number, state.out.insert(token));
        (Claim { tracker, entry }, state.settled.len() >= MAX_SETTLED)
    }

    pub(crate) async fn catch_up(&self) {
        while lock(&self.state).settled.len() >= MAX_SETTLED {
            self.taken.notified().await;
        }
    }

    pub(crate) fn set_limit(&self, limit: usize) {
        lock(&self.state).limit = Some(limit);
    }

    pub(crate) fn set_awaits_all(&self, awaits_all: bool) {
        lock(&self.state).awaits_all = awaits_all;
    }

    pub(crate) fn seal(&self) {
        lock(&self.state).sealed = true;
        self.changed.notify_one();
    }

    /// The next tokens to hand back, with their entries in the journal, or `None` once all have been.
    pub(crate) async fn returned(&self) -> Option<(Vec<K>, Settlement, Vec<Key>)> {
        loop {
            {
                let mut state = lock(&self.state);
                if !state.settled.is_empty() {
                    self.taken.notify_one();
                    let keys = mem::take(&mut state.settled_keys);
                    return Some((mem::take(&mut state.settled), Settlement::Settled, keys));
                }
                if !state.left_out.is_empty() {
                    let tokens = mem::take(&mut state.left_out);
                    return Some((tokens, Settlement::Abandoned, Vec::new()));
                }
                if state.out.is_empty() && (state.sealed || state.abandoned) {
                    return None;
                }
                if state.abandoned {
                    let tokens = mem::take(&mut state.out).into_values();
                    return Some((tokens, Settlement::Abandoned, Vec::new()));
                }
            }
            self.changed.notified().await;
        }
    }
}

impl<K: Send> AckTracker for Tokens<K> {
    fn hold(&self, claims: &[Claim]) {
        let mut state = lock(&self.state);
        if !state.abandoned {
            state.out.hold(claims);
        }
    }

    fn release(&self, claims: &[Claim]) {
        let state = &mut *lock(&self.state);
        if !state.abandoned {
            state.out.release(claims, |entry, token| {
                if !state.revoked.is_empty()
                    && state.revoked.remove(&entry) == Some(Settlement::Abandoned)
                {
                    state.keys.remove(&entry);
                    return state.left_out.push(token);
                }
                state.settled.push(token);
                if !state.keys.is_empty() {
                    (state.settled_keys).extend(state.keys.remove(&entry).into_iter().flatten());
                }
            });
            self.changed.notify_one();
        }
    }

    fn forfeit(&self, claim: Claim) -> bool {
        let mut state = lock(&self.state);
        let revoked = state.revoked.get_mut(&claim.entry);
        revoked.map(|it| *it = Settlement::Abandoned).is_some()
    }

    fn attach(&self, claim: Claim, key: Key) {
        lock(&self.state)
            .keys
            .entry(claim.entry)
            .or_default()
            .push(key);
    }

    fn limit(&self) -> Option<usize> {
        lock(&self.state).limit
    }

    fn waits_for(&self) -> Option<usize> {
        let state = lock(&self.state);
        let limit = if state.awaits_all {
            Some(1)
        } else {
            state.limit
        };
        Some(state.out.len()).filter(|&out| limit.is_some_and(|it| it <= out))
    }

    fn abandon(&self) {
        lock(&self.state).abandoned = true;
        self.changed.notify_one();
    }
}
