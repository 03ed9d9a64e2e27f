//! What a checkpoint keeps of a file that is being written.
//!
//! Lines need not be written in the order of their items. So a snapshot is the prefix that holds
//! only settled lines, and a copy of the few settled lines beyond it. Restoring it is a truncation
//! and an append, which can be cut short and done again any number of times.

use std::borrow::Cow;
use std::fs::File;
use std::io::{self, Cursor, Read, Seek, SeekFrom, Write};
use std::ops::Range;

use serde::{Deserialize, Serialize};
use twox_hash::XxHash3_64;

use super::marks::Member;
use crate::files::{Compression, decompressed};

/// How much of the end of the prefix is compared, to recognise the file.
const TAIL: u64 = 4096;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(super) struct Snapshot {
    pub(super) prefix: u64,
    tail_hash: u64,
    late: String,
    #[serde(default, skip_serializing_if = "Compression::is_plain")]
    pub(super) compression: Compression,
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
        Self::new(file, prefix, lines)
    }

    /// The prefix of a compressed file of this `length` ends where the first of `members` begins.
    pub(super) fn of_members(file: &File, length: u64, members: Vec<Member>) -> io::Result<Self> {
        let (prefix, mut lines) = (members.first().map_or(length, |it| it.0.start), Vec::new());
        for (member, late) in members.into_iter().filter(|it| !it.1.is_empty()) {
            let mut text = Vec::new();
            decompressed(Box::new(Cursor::new(read(file, member)?))).read_to_end(&mut text)?;
            for line in late {
                let line = text.get(line.start as usize..line.end as usize);
                lines.extend(line.ok_or(io::ErrorKind::InvalidData)?);
            }
        }
        Self::new(file, prefix, lines)
    }

    fn new(file: &File, prefix: u64, late: Vec<u8>) -> io::Result<Self> {
        Ok(Self {
            prefix,
            tail_hash: tail_hash(file, prefix)?,
            late: String::from_utf8(late).map_err(io::Error::other)?,
            ..Self::default()
        })
    }

    /// The length of the restored file, if the lines beyond its prefix were not compressed.
    pub(super) fn length(&self) -> u64 {
        self.prefix + self.late.len() as u64
    }

    /// The lines beyond the prefix, as they are restored.
    fn rest(&self) -> io::Result<Cow<'_, [u8]>> {
        match self.late.as_bytes() {
            [] => Ok(Cow::default()),
            lines => self.compression.member(lines),
        }
    }

    pub(super) fn compare(&self, file: &File) -> io::Result<Likeness> {
        let length = file.metadata()?.len();
        let (prefix, rest) = (self.prefix, self.rest()?);
        if length < prefix || (prefix > 0 && tail_hash(file, prefix)? != self.tail_hash) {
            Ok(Likeness::Different)
        } else if length - prefix == rest.len() as u64 && read(file, prefix..length)? == *rest {
            Ok(Likeness::Same)
        } else {
            Ok(Likeness::Restorable)
        }
    }

    /// Returns the file's length.
    pub(super) fn restore(&self, mut file: &File) -> io::Result<u64> {
        file.set_len(self.prefix)?;
        file.seek(SeekFrom::End(0))?;
        file.write_all(&self.rest()?)?;
        file.stream_position()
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
