//! Keeps the text that the parser has read, since the parser gives only fields.

use std::io::{self, BufRead, Read};

use crate::file::line_ends;

/// Holds everything from the start of the current record, and refuses to hold too much.
pub(super) struct Tape<R> {
    text: R,
    kept: Vec<u8>,
    /// The offsets in the text of `kept`, and of the current record.
    kept_from: u64,
    record_from: u64,
    /// The offset just after the last quote that has been read.
    quotes_end: u64,
    lines: LineCount,
    max_record: usize,
}

/// The line at an offset. A line ends with LF, CRLF or CR.
struct LineCount {
    offset: u64,
    line: u64,
    previous: u8,
}

impl<R> Tape<R> {
    pub(super) fn new(text: R, max_record: usize) -> Self {
        Self {
            text,
            kept: Vec::new(),
            kept_from: 0,
            record_from: 0,
            quotes_end: 0,
            lines: LineCount {
                offset: 0,
                line: 1,
                previous: 0,
            },
            max_record,
        }
    }

    pub(super) fn start_record(&mut self, offset: u64) {
        self.record_from = offset;
    }

    /// The current record's text, given the offset of its end, without the line ends around it.
    pub(super) fn record(&self, end: u64) -> &[u8] {
        match &self.kept[self.place(self.first_byte().min(end))..self.place(end)] {
            [text @ .., b'\n' | b'\r'] | text => text,
        }
    }

    /// Whether the record that ends at this offset has a line end. The last of a file may have none.
    pub(super) fn has_line_end(&self, end: u64) -> bool {
        matches!(self.kept[..self.place(end)], [.., b'\n' | b'\r'])
    }

    /// If not, the current record surely has none.
    pub(super) fn may_have_quote(&self) -> bool {
        self.quotes_end > self.record_from
    }

    /// The line on which the current record starts.
    pub(super) fn line(&mut self) -> u64 {
        let offset = self.first_byte();
        let text = &self.kept[self.place(self.lines.offset)..self.place(offset)];
        let parted = self.lines.previous == b'\r' && text.starts_with(b"\n");
        self.lines = LineCount {
            offset,
            line: self.lines.line + line_ends(text) - u64::from(parted),
            previous: text.last().copied().unwrap_or(self.lines.previous),
        };
        self.lines.line
    }

    /// Whether the current record, as far as it has been read, is past the limit.
    pub(super) fn is_overfull(&self) -> bool {
        self.kept.len() - self.place(self.first_byte()) > self.max_record
    }

    /// The parser counts empty lines as part of the record that follows them.
    fn first_byte(&self) -> u64 {
        let text = self.kept[self.place(self.record_from)..].iter();
        self.record_from + text.take_while(|it| matches!(it, b'\n' | b'\r')).count() as u64
    }

    fn place(&self, offset: u64) -> usize {
        (offset - self.kept_from) as usize
    }
}

impl<R: BufRead> Tape<R> {
    /// Whether only such bytes follow `offset`. It looks one buffer past what the parser has read.
    pub(super) fn has_only(
        &mut self,
        offset: u64,
        allowed: impl Fn(&u8) -> bool,
    ) -> io::Result<bool> {
        let kept = &self.kept[self.place(offset)..];
        Ok(kept.iter().all(&allowed) && self.text.fill_buf()?.iter().all(allowed))
    }
}

impl<R: Read> Read for Tape<R> {
    /// The parser calls this only once it has used all that it was given.
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.line();
        self.record_from = self.lines.offset;
        self.kept.drain(..self.place(self.record_from));
        self.kept_from = self.record_from;
        if self.is_overfull() {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        let read = self.text.read(buffer)?;
        if let Some(last) = memchr::memrchr(b'"', &buffer[..read]) {
            self.quotes_end = self.kept_from + (self.kept.len() + last + 1) as u64;
        }
        self.kept.extend_from_slice(&buffer[..read]);
        Ok(read)
    }
}
