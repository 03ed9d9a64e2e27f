//! Reads a store without taking it from the run that may be using it.

use std::fs::{self, File, TryLockError};
use std::io::{self, Read};

use super::disk::if_found;
use super::entries::{BEGUN, Entries, IN_DOUBT};
use super::log::Access;
use super::{Change, Entry, Files, head};

/// More than any checkpoint, for a path that is some other file.
const LONGEST: u64 = 256 << 20;

/// What a store holds at one moment.
#[derive(Debug, Default)]
pub struct Contents {
    /// How many runs have it open.
    pub runs: u64,
    /// The checkpoint.
    pub checkpoint: Option<Vec<u8>>,
    /// The entry with the key [`head`](Self::head()).
    pub head: Option<Entry>,
    /// How many entries are running.
    pub in_flight: u64,
    /// The keys of those that are in doubt, and whose items have not been acknowledged.
    pub in_doubt: Vec<u128>,
}

impl Contents {
    /// The key of the entry that says whose journal it is.
    pub fn head() -> u128 {
        head().as_u128()
    }

    /// What `files` hold, or `None` if none of them exists. It writes nothing.
    pub fn of(files: &Files) -> io::Result<Option<Self>> {
        let (lock, journal) = (files.beside("lock"), files.beside("journal"));
        if !(fs::exists(&files.path)? || fs::exists(&lock)? || fs::exists(&journal)?) {
            return Ok(None);
        }
        // A run that starts in the moment for which this holds the lock waits for it.
        let is_in_use = || match if_found(File::open(&lock))?.map(|it| it.try_lock_shared()) {
            Some(Err(TryLockError::Error(error))) => Err(error),
            locked => Ok(matches!(locked, Some(Err(TryLockError::WouldBlock)))),
        };
        let was_in_use = is_in_use()?;
        let idle = (!was_in_use).then(|| Entries::open(journal.clone(), Access::Read));
        let is_live = was_in_use || is_in_use()?;
        let idle = idle.filter(|_| !is_live);
        let mut entries = idle.unwrap_or_else(|| Entries::open(journal, Access::ReadLive))?;
        let mut checkpoint = None;
        if let Some(file) = if_found(File::open(&files.path))? {
            file.take(LONGEST)
                .read_to_end(checkpoint.insert(Vec::new()))?;
        }
        Ok(Some(Self {
            runs: is_live.into(),
            checkpoint,
            head: entries.apply(vec![(head(), Change::Read)])?.pop().flatten(),
            in_flight: entries.unsettled(BEGUN).count() as u64,
            in_doubt: entries.unsettled(IN_DOUBT).map(|it| it.as_u128()).collect(),
        }))
    }
}
