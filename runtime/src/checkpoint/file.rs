//! The checkpoint on disk: locked while in use, replaced whole, and checked when read.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};

use crate::failure::Failure;
use crate::identity::{Identity, Key};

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
        }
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

pub(super) struct CheckpointFile {
    path: PathBuf,
    /// The system releases it when the process ends, however that happens.
    lock: File,
}

impl CheckpointFile {
    pub(super) fn lock(path: PathBuf) -> Result<Self, Failure> {
        let lock = create(&path.with_added_extension("lock"));
        let lock = lock.map_err(|error| io_failure(&path, "cannot be opened", error))?;
        match lock.try_lock() {
            Ok(()) => Ok(Self { path, lock }),
            Err(TryLockError::WouldBlock) => Err(refusal(&path, "is in use by another run")),
            Err(TryLockError::Error(error)) => Err(io_failure(&path, "cannot be locked", error)),
        }
    }

    pub(super) fn paths(&self) -> Vec<PathBuf> {
        let beside = ["lock", "new"].map(|it| self.path.with_added_extension(it));
        [self.path.clone()].into_iter().chain(beside).collect()
    }

    pub(super) fn unlock(&self) {
        // If this fails, closing the file will do it.
        _ = self.lock.unlock();
    }

    pub(super) fn read(&self) -> Result<Option<Saved>, Failure> {
        let bytes = match fs::read(&self.path) {
            Ok(bytes) => bytes,
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            Err(error) => return Err(io_failure(&self.path, "cannot be read", error)),
        };
        let damaged = || self.refusal("is damaged; restore it, or delete it to start again");
        let Version { format } = serde_json::from_slice(&bytes).map_err(|_| damaged())?;
        if format != FORMAT {
            let problem = format!("has format {format}, and this version reads format {FORMAT}");
            return Err(self.refusal(&problem));
        }
        let envelope = serde_json::from_slice::<Envelope>(&bytes).ok();
        let intact = envelope.filter(|it| it.checksum == checksum(&it.saved));
        let saved = intact.and_then(|it| serde_json::from_str(it.saved.get()).ok());
        saved.map(Some).ok_or_else(damaged)
    }

    pub(super) fn write(&self, saved: &Saved) -> Result<(), Failure> {
        let written = self.replace(saved);
        written.map_err(|error| io_failure(&self.path, "cannot be written", error))
    }

    fn replace(&self, saved: &Saved) -> io::Result<()> {
        let saved = to_raw_value(saved)?;
        let envelope = Envelope {
            format: FORMAT,
            checksum: checksum(&saved),
            saved,
        };
        let new = self.path.with_added_extension("new");
        let mut file = create(&new)?;
        file.write_all(&serde_json::to_vec(&envelope)?)?;
        file.sync_all()?;
        fs::rename(new, &self.path)?;
        // The new name is durable only once its folder is.
        #[cfg(unix)]
        if let Some(folder) = std::path::absolute(&self.path)?.parent() {
            File::open(folder)?.sync_all()?;
        }
        Ok(())
    }

    pub(super) fn refusal(&self, problem: &str) -> Failure {
        refusal(&self.path, problem)
    }
}

/// A sink's state can hold the text of items, so only the owner may read it.
fn create(path: &Path) -> io::Result<File> {
    let mut options = File::options();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options.write(true).create(true).truncate(true).open(path)
}

fn refusal(path: &Path, problem: &str) -> Failure {
    let message = format!("the checkpoint {} {problem}", path.display());
    Failure::stated(message)
}

fn io_failure(path: &Path, problem: &str, error: io::Error) -> Failure {
    refusal(path, &format!("{problem}: {error}"))
}
