//! Letters as `cargo steadline` shows them. It may change in any release.

use std::collections::HashSet;

use serde::Serialize;
use steadline::Verdict;

#[cfg(feature = "jsonl")]
pub use super::from_file::{mark_file, read_file};
pub use super::letter::Details;
use super::sieve::{self, Choice, Id, Past, Sieve, Unreadable};

/// What has become of a letter.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    /// A replay will send it.
    Waiting,
    /// Its write may have been applied, so a replay leaves it out.
    InDoubt,
    /// A replay has sent it.
    Replayed,
    /// An operator has found that its write was applied.
    Applied,
}

/// One letter.
#[derive(Debug)]
pub struct Letter<'a> {
    /// Its id, or a digest of a letter that has none.
    pub id: u128,
    /// What has become of it.
    pub state: State,
    /// What it says.
    pub details: Details,
    /// The JSON that is stored.
    pub line: &'a [u8],
}

/// A letter, or why the one with this number cannot be read.
pub type Found<'a> = Result<Letter<'a>, (u64, String)>;

/// Reads letters as a replay does, and gives each once.
pub(crate) struct Reader {
    pub(crate) sieve: Sieve,
    seen: HashSet<Id>,
}

impl Reader {
    pub(crate) fn new(past: Past) -> Self {
        let (sieve, seen) = (Sieve::new(Choice::default(), past), HashSet::new());
        Self { sieve, seen }
    }

    pub(crate) fn read<'a>(&mut self, number: u64, line: &'a [u8]) -> Option<Found<'a>> {
        let read = sieve::open(line).and_then(|it| Ok((it, sieve::parse::<Details>(line)?)));
        let ((letter, id), details) = match read {
            Ok(read) => read,
            Err(Unreadable::Damaged(why)) => return Some(Err((number, why.to_string()))),
            Err(Unreadable::Version(it)) => {
                let why = format!("the letter has version {it}, which needs a later release");
                return Some(Err((number, why)));
            }
        };
        let state = self.sieve.state(&letter, id);
        // Of the copies of a letter, one that says that the item may have been written counts.
        let has_doubt = state == State::InDoubt || self.sieve.marks.contains_key(&id);
        let counts = !has_doubt || details.verdict == Verdict::Unknown.name();
        (counts && self.seen.insert(id)).then_some(Ok(Letter {
            id,
            state,
            details,
            line,
        }))
    }
}
