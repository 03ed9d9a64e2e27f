//! The files that a job reads, and how a later run knows them again.
//!
//! A checkpoint has a digest of the files that are left. So it is small however many files there
//! are, and says nothing of those that are finished, which may be deleted meanwhile.

use std::time::{SystemTime, UNIX_EPOCH};

use serde::{Deserialize, Serialize};
use twox_hash::XxHash3_64;

use super::Location;
use super::store::Object;
use crate::Error;
use crate::file::Problem;

/// What a checkpoint keeps of the first run's listing.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Began {
    /// The digest of all the files.
    pub(super) files: u64,
    /// When the newest was written, in nanoseconds. A file that is newer still is not this job's.
    newest: u64,
}

pub(super) struct Listing {
    pub(super) files: Vec<Object>,
    /// For each file, and for the end, a digest of the files from there on.
    pub(super) digests: Vec<u64>,
    pub(super) began: Began,
}

impl Listing {
    pub(super) async fn of(location: &Location, saved: Option<Began>) -> Result<Self, Error> {
        let (mut files, folder) = location.files().await?;
        if files.is_empty() && saved.is_none() {
            return Err(Problem::NoFiles.at(&location.shown(), None));
        }
        files.sort_by(|a, b| a.name.cmp(&b.name));
        let times = files.iter().map(|it| nanoseconds(it.modified));
        let newest = saved.map_or_else(|| times.max().unwrap_or(0), |it| it.newest);
        let listed = files.len();
        files.retain(|it| nanoseconds(it.modified) <= newest);
        if let files @ 1.. = listed - files.len() {
            tracing::warn!(files, "files written since the job began are left out");
        }
        let mut digests = vec![0; files.len() + 1];
        for (place, file) in files.iter().enumerate().rev() {
            let time = || nanoseconds(file.modified).to_string();
            let version = file.version.clone().unwrap_or_else(time);
            // Without the folder's own name, so that it may be moved.
            let text = format!("{} {version} {}", file.size, &file.name[folder..]);
            digests[place] = XxHash3_64::oneshot_with_seed(digests[place + 1], text.as_bytes());
        }
        let began = saved.unwrap_or(Began {
            files: digests[0],
            newest,
        });
        Ok(Self {
            files,
            digests,
            began,
        })
    }
}

fn nanoseconds(time: SystemTime) -> u64 {
    let since = time.duration_since(UNIX_EPOCH).unwrap_or_default();
    since.as_nanos().try_into().unwrap_or(u64::MAX)
}
