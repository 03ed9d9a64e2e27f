//! What `cargo steadline` reads and changes in a store. It may change in any release.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use super::positioned::identity_of;
use super::saved::{Phase, Saved};
use super::watermark::MAX_AHEAD;
use crate::failure::Failure;
use crate::identity::{Identity, Key};
pub use crate::store::look::Contents;
use crate::store::{APPLIED, Change, Connection, Entry, Store, read_head};

/// What the [`Contents`] of a store mean.
#[derive(Debug, Default)]
#[expect(missing_docs, reason = "the command's manual has them")]
pub struct Status {
    pub runs: u64,
    pub has_checkpoint: bool,
    pub is_finished: bool,
    pub saved_at: Option<SystemTime>,
    pub sources: Vec<Source>,
    pub in_flight: u64,
    pub in_doubt: Vec<Doubt>,
}

/// How far one source's items are finished.
#[derive(Debug, serde::Serialize)]
#[expect(missing_docs, reason = "the command's manual has them")]
pub struct Source {
    pub name: String,
    pub items: u64,
    pub share: Option<f32>,
    pub position: Box<serde_json::value::RawValue>,
}

/// A write that may or may not have been applied.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Doubt {
    /// Its node, its item's source, and which of that source's items it is, from 1.
    pub origin: Option<(String, String, u64)>,
    /// That of its entry.
    pub key: Key,
}

impl Status {
    /// The error says what is wrong with the checkpoint.
    pub fn of(contents: Contents) -> Result<Self, String> {
        let saved = contents
            .checkpoint
            .as_deref()
            .map(Saved::decode)
            .transpose()?;
        let job = (saved.as_ref()).map(|it| Identity::from(&it.job).low_bits());
        // The journal of a job whose checkpoint was deleted means nothing to the next.
        let is_current = read_head(contents.head).map(|it| it[0]) == job
            && saved.as_ref().is_none_or(|it| it.phase == Phase::Reading);
        let keys = contents.in_doubt.into_iter().filter(|_| is_current);
        let mut doubts = BTreeMap::from_iter(keys.map(|it| (Key::from_u128(it), None)));
        let mut status = Self {
            runs: contents.runs,
            in_flight: if is_current { contents.in_flight } else { 0 },
            ..Self::default()
        };
        if let Some(saved) = saved {
            find_origins(&saved, &mut doubts);
            (status.has_checkpoint, status.is_finished) = (true, saved.phase == Phase::Finished);
            let since_1970 = saved.saved_at.map(Duration::from_secs);
            status.saved_at = since_1970.and_then(|it| SystemTime::UNIX_EPOCH.checked_add(it));
            status.sources = Vec::from_iter(saved.sources.into_iter().map(|(name, it)| Source {
                name,
                items: it.items,
                share: it.share,
                position: it.position,
            }));
        }
        status.in_doubt = Vec::from_iter(
            doubts
                .into_iter()
                .map(|(key, origin)| Doubt { origin, key }),
        );
        status.in_doubt.sort();
        Ok(status)
    }
}

/// An entry holds only a digest. So this works out the keys of the items that follow the watermark,
/// which finds those that are known by their count.
fn find_origins(saved: &Saved, doubts: &mut BTreeMap<Key, Option<(String, String, u64)>>) {
    let nodes = Vec::from_iter(saved.keyed.keys().map(|it| (it, Identity::from(it))));
    let sources = saved
        .ends
        .iter()
        .filter(|it| !saved.keyed.contains_key(*it));
    let sources = Vec::from_iter(sources.map(|name| {
        let before = saved.sources.get(name).map_or(0, |it| it.items);
        (name, identity_of(&saved.job, name), before)
    }));
    let mut left = doubts.len();
    for ahead in 1..=MAX_AHEAD as u64 {
        if left == 0 {
            return;
        }
        for &(source, series, before) in &sources {
            let number = before.saturating_add(ahead);
            for &(node, identity) in &nodes {
                if let Some(origin) = doubts.get_mut(&Key::new(identity.and(series.plus(number)))) {
                    left -= usize::from(
                        origin
                            .replace((node.clone(), source.clone(), number))
                            .is_none(),
                    );
                }
            }
        }
    }
}

/// Records what became of writes that are in doubt. If one is not, nothing changes.
pub async fn mark(store: &impl Store, keys: &[Key], is_applied: bool) -> Result<(), Failure> {
    let in_use = || Failure::stated("a run is using it; stop that first");
    let mut store = store.open(false).await?.ok_or_else(in_use)?;
    let all = |change: Change| Vec::from_iter(keys.iter().map(|&key| (key, change.clone())));
    let found = store.apply(all(Change::Read)).await?;
    if let Some((key, _)) = (keys.iter().zip(found)).find(|it| it.1 != Some(Entry::InDoubt)) {
        return Err(Failure::stated(format!("{key} is no longer in doubt")));
    }
    let change = match is_applied {
        true => Change::Finish(APPLIED.into()),
        false => Change::Remove,
    };
    store.apply(all(change)).await.map(drop)
}
