//! What a checkpoint holds, and its bytes.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};

use crate::identity::{Identity, Key};
use crate::run::{Outline, change_of_keys};

const FORMAT: u32 = 1;

/// Everything that a checkpoint holds.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Saved {
    pub(super) job: String,
    /// The names of the sources, the sinks and the nodes with state.
    pub(super) ends: Vec<String>,
    pub(super) phase: Phase,
    pub(super) watermark: u64,
    pub(super) sources: BTreeMap<String, SavedSource>,
    pub(super) state: BTreeMap<String, Box<RawValue>>,
    /// The keys of `state` that the next job starts from.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub(super) carried: BTreeSet<String>,
    /// As in the job's outline.
    #[serde(default)]
    pub(super) keyed: BTreeMap<String, String>,
    /// The files that the job leaves when it has finished.
    #[serde(default)]
    pub(super) outputs: BTreeSet<String>,
    #[serde(default)]
    pub(super) has_journal: bool,
    /// In seconds since 1970.
    pub(super) saved_at: Option<u64>,
}

impl Saved {
    pub(super) fn new_job(ends: Vec<String>) -> Self {
        Self {
            job: Key::new(Identity::random()).to_string(),
            ends,
            phase: Phase::Reading,
            watermark: 0,
            sources: BTreeMap::new(),
            state: BTreeMap::new(),
            carried: BTreeSet::new(),
            keyed: BTreeMap::new(),
            outputs: BTreeSet::new(),
            has_journal: false,
            saved_at: None,
        }
    }

    /// What keeps a job with this outline from carrying on.
    pub(super) fn mismatch(&self, outline: &Outline) -> Option<String> {
        if self.ends != outline.ends {
            let [then, now] = [&self.ends, &outline.ends].map(|ends| ends.join(", "));
            return Some(format!(
                "was made by a job with other nodes ({then}) than this one ({now}); delete it to start again"
            ));
        } else if self.phase != Phase::Reading {
            let is_gone = |path: &&String| matches!(Path::new(path).try_exists(), Ok(false));
            let gone = self
                .outputs
                .iter()
                .find(is_gone)
                .filter(|_| self.phase == Phase::Finished)?;
            return Some(format!(
                "is of a job that has finished, but its output {gone} is gone; delete the checkpoint to write that again"
            ));
        }
        let change = change_of_keys(&self.keyed, &outline.keyed)?;
        Some(format!("{change}, or delete the checkpoint to start again"))
    }

    pub(super) fn has_next_job(&self) -> bool {
        self.phase == Phase::Finished && !self.carried.is_empty()
    }

    pub(super) fn into_next_job(mut self) -> Self {
        self.state.retain(|key, _| self.carried.contains(key));
        Self {
            state: self.state,
            ..Self::new_job(self.ends)
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Phase {
    Reading,
    /// Every item is settled, and the nodes have yet to be closed.
    Closing,
    Finished,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct SavedSource {
    pub(super) items: u64,
    /// About how much of the input those items are.
    pub(super) share: Option<f32>,
    pub(super) position: Box<RawValue>,
}

#[derive(Deserialize)]
struct Version {
    format: u32,
}

#[derive(Serialize, Deserialize)]
struct Envelope {
    format: u32,
    checksum: String,
    saved: Box<RawValue>,
}

fn checksum(saved: &RawValue) -> String {
    Key::new(Identity::from(saved.get())).to_string()
}

impl Saved {
    /// The error says what is wrong with the checkpoint.
    pub(super) fn decode(bytes: &[u8]) -> Result<Self, String> {
        let damaged = || "is damaged; restore it, or delete it to start again".to_owned();
        let Version { format } = serde_json::from_slice(bytes).map_err(|_| damaged())?;
        if format != FORMAT {
            return Err(format!(
                "has format {format}, and this version reads format {FORMAT}"
            ));
        }
        let envelope = serde_json::from_slice::<Envelope>(bytes).ok();
        let intact = envelope.filter(|it| it.checksum == checksum(&it.saved));
        let saved = intact.and_then(|it| serde_json::from_str(it.saved.get()).ok());
        saved.ok_or_else(damaged)
    }

    pub(super) fn encode(&self) -> serde_json::Result<Vec<u8>> {
        let saved = to_raw_value(self)?;
        serde_json::to_vec(&Envelope {
            format: FORMAT,
            checksum: checksum(&saved),
            saved,
        })
    }
}
