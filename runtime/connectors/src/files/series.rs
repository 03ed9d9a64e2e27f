//! The names of one sink's parts, which say whether a resumed job keeps them.
//!
//! A part's items are [tied](steadline::Context::tie), so it is wholly below the watermark or wholly
//! above. Its name has its lowest ordinal and the run that wrote it, and the checkpoint has the
//! watermark at which each run ended. No name is used twice, so an upload that outlives its run
//! cannot replace another's part.

use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::SystemTime;

use steadline::{Failure, Setup};
use twox_hash::XxHash3_64;

pub(super) const PREFIX: &str = "part-";

pub(super) struct Series {
    /// What each name starts with. It stands for the job and the node.
    start: String,
    /// The watermark that each earlier run left.
    ends: Vec<u64>,
    written: AtomicU64,
    /// The lowest ordinal in a part that has been stored, by any run.
    lowest: Arc<AtomicU64>,
}

impl Series {
    pub(super) fn open(setup: &Setup) -> Result<Self, Failure> {
        let (mut id, mut ends) = (RandomState::new().hash_one(SystemTime::now()), Vec::new());
        let lowest = Arc::new(AtomicU64::new(u64::MAX));
        if let Some(resume) = setup.resume() {
            id = XxHash3_64::oneshot(format!("{} {}", resume.job(), setup.node()).as_bytes());
            if let Some((earlier, stored)) = resume.saved::<(Vec<u64>, u64)>(setup.node())? {
                ends = [earlier, vec![resume.resumed_at()]].concat();
                if stored < resume.resumed_at() {
                    lowest.store(stored, Relaxed);
                }
            }
            let (ends, lowest) = (ends.clone(), lowest.clone());
            resume.on_save(setup.node(), move |_| {
                Ok((ends.clone(), lowest.load(Relaxed)))
            });
        }
        Ok(Self {
            start: format!("{PREFIX}{:012x}-", id >> 16),
            ends,
            written: AtomicU64::new(0),
            lowest,
        })
    }

    pub(super) fn is_resumed(&self) -> bool {
        !self.ends.is_empty()
    }

    /// The name of a new part, without its extension. Names sort in the order of the input.
    pub(super) fn next(&self, ordinal: u64) -> String {
        let (run, number) = (self.ends.len(), self.written.fetch_add(1, Relaxed));
        format!("{}{ordinal:012}-{run:03}-{number:06}", self.start)
    }

    pub(super) fn stored(&self, ordinal: u64) {
        self.lowest.fetch_min(ordinal, Relaxed);
    }

    /// Whether the folder, which has these names, has lost the first part that was stored in it.
    pub(super) fn is_gone<'a>(&self, mut names: impl Iterator<Item = &'a str>) -> bool {
        let lowest = self.lowest.load(Relaxed);
        let first = format!("{}{lowest:012}-", self.start);
        lowest != u64::MAX && !names.any(|it| it.starts_with(&first))
    }

    /// Whether this is a part of the series, or a draft of one, whose items are sent again.
    pub(super) fn is_stale(&self, name: &str) -> bool {
        let is_stale = || {
            let mut numbers = (name.trim_start_matches('.').strip_prefix(&self.start)?).split('-');
            let ordinal: u64 = numbers.next()?.parse().ok()?;
            let run: usize = numbers.next()?.parse().ok()?;
            Some(match self.ends.get(run) {
                Some(&end) => ordinal >= end,
                // Before this run has written, such parts mean that an older checkpoint was put back.
                None => self.written.load(Relaxed) == 0,
            })
        };
        is_stale() == Some(true)
    }
}
