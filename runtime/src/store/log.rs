//! A file of frames, each of which is synced before the next is written.
//!
//! After the first line, a frame is its length, a checksum of that and of its place, a checksum of
//! its body, and the body; each number is 8 bytes, little-endian. Zeros follow the last frame. Only
//! that frame can be torn, so a bad one with a good one after it is damage.

use std::fs::File;
use std::io::{self, BufReader, Read, Seek, SeekFrom, Write};
use std::path::Path;

use super::disk::{if_found, replace};
use crate::identity::Identity;

const FIRST_LINE: &[u8] = b"steadline journal 1\n";
const HEADER: u64 = 24;
/// The file grows by this much at a time, since a sync that changes its length takes longer.
const GROWTH: u64 = 256 << 10;

#[derive(Clone, Copy, PartialEq)]
#[cfg_attr(not(feature = "checkpoint"), expect(dead_code))]
pub(super) enum Access {
    Write,
    Read,
    /// A run is writing, so frames may appear behind one that is not whole yet.
    ReadLive,
}

pub(super) struct Log {
    file: File,
    /// Where the next frame goes.
    end: u64,
    capacity: u64,
}

impl Log {
    /// Gives `read` the place and the bytes of each body.
    pub(super) fn open(
        path: &Path,
        access: Access,
        mut read: impl FnMut(u64, &[u8]) -> Option<()>,
    ) -> io::Result<Option<Self>> {
        let writes = access == Access::Write;
        let Some(file) = if_found(File::options().read(true).write(writes).open(path))? else {
            return Ok(None);
        };
        let damaged = || io::Error::other(format!("{} is damaged; restore it", path.display()));
        let (size, mut reader) = (file.metadata()?.len(), BufReader::new(&file));
        let (mut bytes, mut end) = (Vec::new(), FIRST_LINE.len() as u64);
        reader.by_ref().take(end).read_to_end(&mut bytes)?;
        if bytes != FIRST_LINE {
            let problem = format!("{} is not a journal of format 1", path.display());
            return Err(io::Error::other(problem));
        }
        loop {
            bytes.clear();
            reader.by_ref().take(HEADER).read_to_end(&mut bytes)?;
            let length = length(end, &bytes).unwrap_or(0);
            reader.by_ref().take(length).read_to_end(&mut bytes)?;
            let Some(body) = body(end, &bytes) else { break };
            read(end + HEADER, body).ok_or_else(damaged)?;
            end += HEADER + length;
        }
        match access {
            Access::ReadLive => bytes.clear(),
            _ => drop(reader.read_to_end(&mut bytes)?),
        }
        let written = bytes.iter().rposition(|&byte| byte != 0).unwrap_or(0);
        if (1..written).any(|skip| body(end + skip as u64, &bytes[skip..]).is_some()) {
            return Err(damaged());
        }
        let mut log = Self {
            file,
            end,
            capacity: size,
        };
        if writes {
            if written > 0 {
                log.cut()?;
            }
            // What a killed process wrote may not have reached the disk, and will now be relied on.
            log.file.sync_data()?;
        }
        Ok(Some(log))
    }

    /// Makes a log in the place of any other, with what `fill` [writes](Self::write) to it.
    pub(super) fn create(
        path: &Path,
        fill: impl FnOnce(&mut Self) -> io::Result<()>,
    ) -> io::Result<Self> {
        replace(path, |file| {
            file.write_all(FIRST_LINE)?;
            let end = FIRST_LINE.len() as u64;
            let mut log = Self {
                file: file.try_clone()?,
                end,
                capacity: end,
            };
            fill(&mut log).map(|()| log)
        })
    }

    pub(super) fn len(&self) -> u64 {
        self.end
    }

    /// Where the next frame's body will be.
    pub(super) fn next_place(&self) -> u64 {
        self.end + HEADER
    }

    /// Writes a frame and syncs it. Returns the place of its body.
    pub(super) fn append(&mut self, body: &[u8]) -> io::Result<u64> {
        let before = self.end;
        let appended = (self.write(body)).and_then(|place| self.file.sync_data().map(|()| place));
        appended.inspect_err(|_| {
            // Nobody will act on this frame, so a later run should not find it.
            self.end = before;
            _ = self.cut();
        })
    }

    pub(super) fn write(&mut self, body: &[u8]) -> io::Result<u64> {
        let (place, length) = (self.next_place(), body.len() as u64);
        let header = [length, length_check(self.end, length), checksum(body)];
        let mut frame = [header.map(u64::to_le_bytes).as_flattened(), body].concat();
        if place + length > self.capacity {
            frame.resize(frame.len() + GROWTH as usize, 0);
            self.capacity = place + length + GROWTH;
        }
        self.file.seek(SeekFrom::Start(self.end))?;
        self.file.write_all(&frame)?;
        self.end = place + length;
        Ok(place)
    }

    pub(super) fn read(&mut self, place: u64, length: u32) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; length as usize];
        self.file.seek(SeekFrom::Start(place))?;
        self.file.read_exact(&mut bytes)?;
        Ok(bytes)
    }

    fn cut(&mut self) -> io::Result<()> {
        self.capacity = self.end;
        self.file.set_len(self.end)
    }
}

fn checksum(bytes: &[u8]) -> u64 {
    Identity::from(bytes).low_bits()
}

fn length_check(place: u64, length: u64) -> u64 {
    Identity::from(place).and(length).low_bits()
}

fn number(frame: &[u8], which: usize) -> Option<u64> {
    Some(u64::from_le_bytes(*frame.as_chunks().0.get(which)?))
}

fn length(place: u64, frame: &[u8]) -> Option<u64> {
    number(frame, 0).filter(|&length| number(frame, 1) == Some(length_check(place, length)))
}

/// The body of the frame that `bytes` begins with, if that is whole.
fn body(place: u64, bytes: &[u8]) -> Option<&[u8]> {
    let length = usize::try_from(length(place, bytes)?).ok()?;
    let body = bytes.get(HEADER as usize..)?.get(..length)?;
    (number(bytes, 2) == Some(checksum(body))).then_some(body)
}
