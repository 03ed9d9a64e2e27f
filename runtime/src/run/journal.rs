//! Which entries a run's journal holds, and when they leave it.
//!
//! An entry is needed for as long as its item could come again: until the saved watermark has passed
//! it, or until some time after its source has acknowledged it.

use std::cmp::Reverse;
use std::collections::{BTreeSet, BinaryHeap};
use std::sync::Arc;
use std::time::Duration;

use foldhash::HashSet;
use tokio::sync::Notify;
use tokio::time::sleep;

use super::checkpoint::{Found, Moment};
use super::keyed::{self, Keyed, change_of_keys};
use super::shared::Run;
use crate::failure::Failure;
use crate::identity::{Identity, Key};
use crate::settle::{ItemMeta, Ledger};
use crate::store::{Change, Entry, Reply, Session, head, read_head};
use crate::sync::{Mutex, lock};

/// Also the time before the first trim, in which what an earlier run left unacknowledged comes again.
const TRIM_INTERVAL: Duration = Duration::from_secs(60);
/// Entries are removed in groups of this many, so that the buffers stay small.
const TRIM_GROUP: usize = 2048;
/// This many new entries bring the next save forward, so that a faster job has no larger a journal.
const SAVE_AFTER: usize = 8 * TRIM_GROUP;

pub(crate) struct Journal {
    pub(crate) store: Arc<Session>,
    /// The digest of the job's name, from its checkpoint. With none, other copies may share the journal.
    job: Option<u64>,
    state: Mutex<State>,
    pub(super) has_grown: Notify,
}

#[derive(Default)]
struct State {
    /// What the store holds is an earlier job's. It goes when this one first needs the journal.
    is_stale: bool,
    /// The nodes that have entries. Each has an entry of its own that says so.
    writers: HashSet<Identity>,
    /// Its entries that have an ordinal, the lowest first.
    by_ordinal: BinaryHeap<Reverse<(u64, Key)>>,
    /// How many entries `by_ordinal` has ever been given.
    tied: usize,
    /// The watermark below which entries have been removed, once there has been any entry.
    trimmed: Option<u64>,
    /// Some item's source acknowledges nothing, so it can come again even when the job is complete.
    has_lasting_entries: bool,
}

/// The key of the entry that says what the other keys are made from, where no checkpoint does.
fn names() -> Key {
    Key::new(Identity::from("the names of a job's nodes"))
}

impl Journal {
    pub(super) async fn open(
        store: Arc<Session>,
        checkpoint: Option<Found>,
        nodes: &[Arc<str>],
    ) -> Result<Self, Failure> {
        let nodes = Vec::from_iter(nodes.iter().map(|name| Identity::from(&**name)));
        let keys = nodes.iter().copied().map(Key::new).chain([head()]);
        let mut entries = store
            .apply(keys.map(|it| (it, Change::Read)).collect())
            .await?;
        let head = read_head(entries.pop().flatten());
        let job = checkpoint.map(|it| it.job);
        let trimmed = head.and_then(|[owner, trimmed]| (Some(owner) == job).then_some(trimmed));
        if let Some(found) = checkpoint.filter(|it| !it.read_all) {
            let problem = match trimmed {
                None if found.has_journal => "has lost its journal",
                Some(trimmed) if trimmed > found.watermark => "is older than its journal",
                _ => "",
            };
            if !problem.is_empty() {
                return Err(store.refusal(&format!(
                    "{problem}, so a resume would make writes again; restore both as they last were, or delete the checkpoint to make them all again"
                )));
            }
        }
        let is_stale = job.is_some() && head.is_some() && trimmed.is_none();
        let writers = nodes.into_iter().zip(entries);
        let writers = writers.filter_map(|(node, entry)| entry.filter(|_| !is_stale).map(|_| node));
        let state = State {
            writers: writers.collect(),
            trimmed,
            is_stale,
            ..State::default()
        };
        Ok(Self {
            store,
            job,
            state: Mutex::new(state),
            has_grown: Notify::new(),
        })
    }

    /// Refuses a job whose items would get other keys than its last run gave them.
    pub(super) async fn check_keys(&self, now: &Keyed) -> Result<(), Failure> {
        let found = self.store.apply(vec![(names(), Change::Read)]).await?;
        let then = match &found[..] {
            [Some(Entry::Done(bytes))] => keyed::decode(bytes),
            _ => Keyed::new(),
        };
        if let Some(change) = change_of_keys(&then, now) {
            return Err(self.store.refusal(&format!(
                "{change}, or use a new store once none of that job's items can come again"
            )));
        } else if then != *now {
            let record = Change::Finish(keyed::encode(now));
            self.store.apply(vec![(names(), record)]).await?;
        }
        Ok(())
    }

    /// Whether an item can come twice within this run, or come to another at the same time.
    pub(crate) fn is_shared(&self) -> bool {
        self.job.is_none()
    }

    pub(crate) fn has_entries_of(&self, node: Identity) -> bool {
        lock(&self.state).writers.contains(&node)
    }

    pub(crate) fn is_used(&self) -> bool {
        lock(&self.state).trimmed.is_some()
    }

    /// Must come before the node's first entry.
    pub(crate) fn enrol(&self, node: Identity) {
        let state = &mut *lock(&self.state);
        if std::mem::take(&mut state.is_stale) {
            self.store.clear();
        }
        if state.writers.insert(node) {
            let mut changes = vec![(Key::new(node), Change::Finish(Vec::new()))];
            changes.extend(self.head(state, 0));
            self.store.apply(changes);
        }
    }

    /// Adds to a counter of this job, and gives its total.
    pub(super) fn count(&self, name: Identity, amount: i64) -> Reply<i64> {
        if amount != 0 {
            self.enrol(name);
        }
        (self.store).add(Key::new(name.and(self.job.unwrap_or(0))), amount)
    }

    fn head(&self, state: &mut State, trimmed: u64) -> Option<(Key, Change)> {
        let numbers = [self.job?, trimmed.max(state.trimmed.unwrap_or(0))];
        state.trimmed = Some(numbers[1]);
        let bytes = numbers.map(u64::to_le_bytes).concat();
        Some((head(), Change::Finish(bytes)))
    }

    /// Has an entry leave once its item can come no more.
    pub(crate) fn tie(&self, key: Key, item: &ItemMeta, ledger: &Ledger) {
        match (self.job, item.claim.filter(|&it| !ledger.is_hollow(it))) {
            (Some(_), Some(_)) => {
                let state = &mut *lock(&self.state);
                state.by_ordinal.push(Reverse((item.ordinal, key)));
                state.tied += 1;
                if state.tied.is_multiple_of(SAVE_AFTER) {
                    self.has_grown.notify_one();
                }
            }
            (None, Some(claim)) => ledger.attach(claim, key),
            (_, None) => lock(&self.state).has_lasting_entries = true,
        }
    }

    /// The items of these entries have been acknowledged.
    pub(crate) fn settle(&self, keys: &[Key]) {
        if !keys.is_empty() {
            // Each attempt has tied its key, and a key that is repeated would take a sync of its own.
            let keys = BTreeSet::from_iter(keys).into_iter();
            self.store
                .apply(keys.map(|&key| (key, Change::Settle)).collect());
        }
    }

    /// The checkpoint has been saved with this watermark.
    pub(super) async fn saved(&self, moment: Moment, watermark: u64) -> Result<(), Failure> {
        if moment == Moment::Closed && self.is_used() {
            self.store.clear().await?;
            let head = self.head(&mut lock(&self.state), u64::MAX);
            self.store.apply(Vec::from_iter(head)).await?;
        } else if moment == Moment::Progress {
            while let Some(changes) = self.removals(watermark) {
                self.store.apply(changes).await?;
            }
        }
        Ok(())
    }

    /// The next group of entries that `watermark` has passed.
    fn removals(&self, watermark: u64) -> Option<Vec<(Key, Change)>> {
        let (state, mut changes) = (&mut *lock(&self.state), Vec::new());
        while let Some(&Reverse((ordinal, key))) = state.by_ordinal.peek()
            && (ordinal < watermark && changes.len() < TRIM_GROUP)
        {
            if changes.is_empty() {
                changes.extend(self.head(state, watermark));
            }
            changes.push((key, Change::Remove));
            state.by_ordinal.pop();
        }
        changes.dedup();
        Some(changes).filter(|it| !it.is_empty())
    }
}

impl Run {
    async fn trim_journal(&self) {
        if let Some(journal) = self.journal.as_ref().filter(|it| it.is_shared()) {
            self.check_store(journal.store.trim().await);
        }
    }

    /// The whole input is done with, so the store's next job may be another.
    pub(super) async fn complete_journal(&self) {
        let is_free = |it: &&Journal| it.is_shared() && !lock(&it.state).has_lasting_entries;
        if let Some(journal) = self.journal.as_ref().filter(is_free) {
            journal.store.apply(vec![(names(), Change::Remove)]);
        }
        self.trim_journal().await;
    }

    pub(super) async fn trim_regularly(self: Arc<Self>) {
        loop {
            sleep(TRIM_INTERVAL).await;
            self.trim_journal().await;
        }
    }
}
