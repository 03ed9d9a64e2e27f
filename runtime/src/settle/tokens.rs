//! A source's tokens, from when it sends them until it has them back.

use std::mem;

use foldhash::HashMap;
use tokio::sync::Notify;

use super::entries::Entries;
use super::{AckTracker, Claim};
use crate::identity::Key;
use crate::sync::{Mutex, lock};

/// How many settled tokens may wait for a source's callback before the source waits too.
const MAX_SETTLED: usize = 4096;

/// What became of a tracked item.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Settlement {
    /// Everything that came from it was written, dead-lettered, filtered or skipped.
    Settled,
    /// The run ended first. Some of what came from it may have been written.
    Abandoned,
}

pub(crate) struct Tokens<K> {
    number: u32,
    state: Mutex<State<K>>,
    changed: Notify,
    taken: Notify,
}

struct State<K> {
    out: Entries<K>,
    settled: Vec<K>,
    /// The journal's entries for the items that are out, and for those that are settled.
    keys: HashMap<u32, Vec<Key>>,
    settled_keys: Vec<Key>,
    /// The source will send no more.
    sealed: bool,
    abandoned: bool,
    limit: Option<usize>,
}

impl<K> Tokens<K> {
    pub(super) fn new(number: u32) -> Self {
        Self {
            number,
            state: Mutex::new(State {
                out: Entries::default(),
                settled: Vec::new(),
                keys: HashMap::default(),
                settled_keys: Vec::new(),
                sealed: false,
                abandoned: false,
                limit: None,
            }),
            changed: Notify::new(),
            taken: Notify::new(),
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
                state.settled.push(token);
                if !state.keys.is_empty() {
                    (state.settled_keys).extend(state.keys.remove(&entry).into_iter().flatten());
                }
            });
            self.changed.notify_one();
        }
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

    fn abandon(&self) {
        lock(&self.state).abandoned = true;
        self.changed.notify_one();
    }
}
