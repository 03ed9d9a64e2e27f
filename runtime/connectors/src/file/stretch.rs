//! Reads one of several files of text, or one that is not on this machine.
//!
//! A resumed run should not fetch what it has finished, but a parser needs the start of its file,
//! where the header is. So it is given the start, and then the text from a [`Landmark`] on.

use std::io::{self, Read};
use std::mem;
use std::sync::Mutex;

use serde::{Deserialize, Serialize};

use super::meter::Meter;
use super::source::{Cursor, Item};
use super::{Input, Problem, Records, Text, text};
use crate::files::{self, Bytes, Compression, Contents};
use crate::kit::lock;

/// A header is looked for in this much text.
pub(crate) const SAMPLE_BYTES: u64 = 1 << 20;
/// How much of the start is fetched, to find the end of a record beyond that.
const START_BYTES: u64 = SAMPLE_BYTES + (256 << 10);

/// The end of a record, from which the rest of a file can be parsed.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub(crate) struct Landmark {
    pub(super) offset: u64,
    pub(super) line: u64,
    notes: u8,
}

impl Landmark {
    fn at(records: &impl Records) -> Option<Self> {
        Some(Self {
            notes: records.notes()?,
            offset: records.offset(),
            line: records.line() + text::line_ends(records.raw()),
        })
    }
}

/// [`Format::read`](files::Format::read), for a format of text.
pub(crate) fn read_text<R: Records>(
    input: &Input,
    file: Contents,
    (after, out): (u64, &mut files::Records<Item<R>>),
    begin: impl Fn(Text) -> Result<R, Problem>,
) -> io::Result<()> {
    let (path, meter) = (file.path.clone(), Meter::new(None));
    let open =
        |stored: Box<dyn Read + Send>, meter: &_| input.decode(stored, meter).and_then(&begin);
    let (mut joint, mut start, mut rest) = (Landmark::default(), Bytes::new(), 0);
    if out.landmark.offset > 2 * START_BYTES && input.through.is_none() {
        let (bytes, meter) = (
            file.range(0..START_BYTES.min(file.size()))?,
            Meter::new(None),
        );
        let records = open(Box::new(io::Cursor::new(bytes.clone())), &meter);
        // The text's offsets are the file's own only if it is neither compressed nor transcoded.
        if let Some(found) = records.ok().and_then(first_joint)
            && Compression::of_start(&bytes[..4]) == Some(Compression::Plain)
            && !meter.is_transcoded()
        {
            let mark = if bytes.starts_with(text::MARK) {
                text::MARK.len() as u64
            } else {
                0
            };
            // The line end is the landmark's own, since half of a CRLF may follow it.
            start = bytes.slice(..(mark + found.offset - 1) as usize);
            (joint, rest) = (found, mark + out.landmark.offset - 1);
        }
    }
    let located = |problem: Problem| problem.at(&path, None);
    let stored = io::Cursor::new(start).chain(file.stored(rest));
    let mut records = open(Box::new(stored), &meter).map_err(located)?;
    let mut left_out = Landmark::default();
    if rest > 0 {
        while records.offset() < joint.offset && records.advance().map_err(located)? {}
        records.recall(out.landmark.notes);
        left_out.offset = out.landmark.offset - joint.offset;
        left_out.line = out.landmark.line - joint.line;
    }
    let mut cursor = Cursor::with_gap(records, path, meter, after, left_out);
    loop {
        let block = Mutex::new(mem::take(&mut out.block));
        let more = cursor.fill(&block);
        out.block = mem::take(&mut lock(&block));
        if !more? {
            return Ok(());
        }
        out.flush()?;
        if let Some(here) = Landmark::at(&cursor.records) {
            out.landmark = Landmark {
                offset: here.offset + left_out.offset,
                line: here.line + left_out.line,
                ..here
            };
        }
    }
}

/// The first landmark past the header's sample. Another record must follow, or it could be one that
/// the end of the bytes has cut.
fn first_joint(mut records: impl Records) -> Option<Landmark> {
    while records.advance().ok()? {
        if records.offset() > SAMPLE_BYTES
            && let Some(joint) = Landmark::at(&records)
        {
            return records.advance().ok()?.then_some(joint);
        }
    }
    None
}
