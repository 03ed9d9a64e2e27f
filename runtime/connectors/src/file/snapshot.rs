//! What a checkpoint keeps of a file that is being written.
//!
//! Lines need not be written in the order of their items. So a snapshot is the prefix that holds
//! only settled lines, and a copy of the few settled lines beyond it. Restoring it is a truncation
//! and an append, which can be cut short and done again any number of times.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::ops::Range;

use serde::{Deserialize, Serialize};
use twox_hash::XxHash3_64;

/// How much of the end of the prefix is compared, to recognise the file.
const TAIL: u64 = 4096;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(super) struct Snapshot {
    pub(super) prefix: u64,
    tail_hash: u64,
    late: String,
    #[serde(flatten)]
    pub(super) layout: Layout,
}

/// What every later line of a file must agree with.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Layout {
    /// The names in its header.
    pub(crate) columns: Option<Vec<String>>,
    /// The options that it is written with, in the format's own words.
    pub(crate) style: Option<String>,
}

/// How a file compares with a snapshot.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum Likeness {
    Same,
    Restorable,
    Different,
}

impl Snapshot {
    pub(super) fn take(file: &File, prefix: u64, late: Vec<Range<u64>>) -> io::Result<Self> {
        let mut lines = Vec::new();
        for line in late {
            lines.extend(read(file, line)?);
        }
        Ok(Self {
            prefix,
            tail_hash: tail_hash(file, prefix)?,
            late: String::from_utf8(lines).map_err(io::Error::other)?,
            layout: Layout::default(),
        })
    }

    /// The length of the restored file.
    pub(super) fn length(&self) -> u64 {
        self.prefix + self.late.len() as u64
    }

    pub(super) fn compare(&self, file: &File) -> io::Result<Likeness> {
        let length = file.metadata()?.len();
        let prefix = self.prefix;
        if length < prefix || (prefix > 0 && tail_hash(file, prefix)? != self.tail_hash) {
            Ok(Likeness::Different)
        } else if length == self.length() && read(file, prefix..length)? == self.late.as_bytes() {
            Ok(Likeness::Same)
        } else {
            Ok(Likeness::Restorable)
        }
    }

    pub(super) fn restore(&self, mut file: &File) -> io::Result<()> {
        file.set_len(self.prefix)?;
        file.seek(SeekFrom::End(0))?;
        file.write_all(self.late.as_bytes())
    }
}

fn tail_hash(file: &File, prefix: u64) -> io::Result<u64> {
    let tail = read(file, prefix.saturating_sub(TAIL)..prefix)?;
    Ok(XxHash3_64::oneshot(&tail))
}

pub(super) fn read(mut file: &File, place: Range<u64>) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; (place.end - place.start) as usize];
    file.seek(SeekFrom::Start(place.start))?;
    file.read_exact(&mut bytes)?;
    Ok(bytes)
}
