//! Splits text into rows of cells.
//!
//! The csv crate finds a parse for any text, so one stray quote would silently join many rows into
//! one cell. Nor does it give a row's own text, or say which cells were in quotes.

use std::io::{self, BufRead};
use std::mem;

use super::Fault;
use super::marks::Marks;
use super::sheet::{MAX_ROW, Row, Sheet};
use crate::file::Problem;

#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Syntax {
    /// `None` takes quotes for quotes, unless that is in doubt.
    pub(super) quoting: Option<bool>,
    pub(super) keep_spaces: bool,
}

/// A line ends with LF, CRLF or CR. A row ends with the first byte of that.
pub(super) struct Rows<R> {
    marks: Marks<R>,
    delimiter: u8,
    syntax: Syntax,
    max_record: usize,
    /// From here on, an empty line is a row of one empty cell.
    pub(super) keeps_empty_lines: bool,
    /// The line that has been reached, and the offset at which an LF would be the end of a CRLF.
    next_line: u64,
    after_cr: u64,
    current: Current,
}

#[derive(Default)]
struct Current {
    line: u64,
    /// Its length without its line end, and with it.
    length: usize,
    whole: usize,
    end: u64,
    has_quote: bool,
    is_text: bool,
    /// The number of the first field whose quotes are wrong.
    misquoted: Option<usize>,
}

impl<R: BufRead> Rows<R> {
    pub(super) fn new(text: R, delimiter: u8, syntax: Syntax, max_record: usize) -> Self {
        let max_record = max_record.min(MAX_ROW);
        Self {
            marks: Marks::new(text, delimiter, syntax.quoting != Some(false), max_record),
            delimiter,
            syntax,
            max_record,
            keeps_empty_lines: false,
            next_line: 1,
            after_cr: u64::MAX,
            current: Current::default(),
        }
    }

    /// Makes the next row the current one of `sheet`, or returns `false` at the end.
    #[inline]
    pub(super) fn advance(&mut self, sheet: &mut Sheet) -> Result<bool, Problem> {
        self.current.length = 0;
        self.marks.skip(mem::take(&mut self.current.whole));
        sheet.begin_row();
        (self.current.line, self.current.has_quote) = (self.next_line, false);
        let (length, whole, is_ended) = self.split(sheet).map_err(Problem::Read)?;
        let row = &mut self.current;
        (row.length, row.whole, row.misquoted) = (length, whole, None);
        row.end = match (length, whole) {
            // Checkpoints hold an empty line's end as one past that of the row before, even after a CRLF.
            (0, 1) => row.end + 1,
            _ => self.marks.offset() + whole as u64,
        };
        if whole - usize::from(is_ended) > self.max_record {
            return Err(Problem::TooLong(self.max_record));
        }
        let text = self.marks.text(length);
        row.is_text = text.is_some();
        if let Some(text) = text {
            row.misquoted = sheet.end_row(text, row.has_quote, self.syntax.keep_spaces);
        }
        Ok(whole > 0)
    }

    /// Finds the row's fields, and gives its length without its line end, its length with that, and whether
    /// it has come to an end before the text did.
    #[inline]
    fn split(&mut self, sheet: &mut Sheet) -> io::Result<(usize, usize, bool)> {
        // A quote opens at the start of a field, or straight after one that has closed.
        let (mut field, mut may_open) = (0, 0);
        while let Some((at, mark)) = self.marks.next()? {
            if mark == self.delimiter {
                sheet.add_field(field..at);
                (field, may_open) = (at + 1, at + 1);
            } else if mark == b'"' {
                self.current.has_quote = true;
                if at == may_open {
                    may_open = self.close_quote()?;
                }
            } else if (self.end_line(at, mark) && self.keeps_empty_lines) || at > 0 {
                sheet.add_field(field..at);
                return Ok((at, at + 1, true));
            } else {
                self.marks.skip(1);
                self.current.line = self.next_line;
            }
        }
        // A line end here is inside a quote that is never closed.
        let rest = self.marks.row();
        let ([text @ .., b'\n' | b'\r'] | text) = rest;
        sheet.add_field(field..text.len());
        Ok((text.len(), rest.len(), false))
    }

    /// Gives the place after the next quote.
    fn close_quote(&mut self) -> io::Result<usize> {
        while let Some((at, mark)) = self.marks.next()? {
            match mark {
                b'"' => return Ok(at + 1),
                b'\n' | b'\r' => _ = self.end_line(at, mark),
                _ => {}
            }
        }
        Ok(0)
    }

    /// Says whether this mark ends a line, as the LF of a CRLF does not.
    #[inline]
    fn end_line(&mut self, at: usize, mark: u8) -> bool {
        let offset = self.marks.offset() + at as u64;
        let ends = mark == b'\r' || offset != self.after_cr;
        if mark == b'\r' {
            self.after_cr = offset + 1;
        }
        self.next_line += u64::from(ends);
        ends
    }

    /// Checks the current row's text, which must be done before its cells are used.
    #[inline]
    pub(super) fn check(&self) -> Result<(), Problem> {
        match self.current.misquoted {
            _ if !self.current.is_text => Err(Problem::NotText),
            Some(field) => Err(Fault::Quote(field, self.quoting_is_in_doubt()).into()),
            None => Ok(()),
        }
    }

    /// Files with other delimiters are often written with no quoting at all.
    fn quoting_is_in_doubt(&self) -> bool {
        self.syntax.quoting.is_none() && !matches!(self.delimiter, b',' | b';')
    }

    /// Whether quotes have made one row of several lines, each of which has `width` cells by itself.
    #[inline]
    pub(super) fn may_be_joined(&self, width: usize) -> bool {
        self.current.has_quote && self.quoting_is_in_doubt() && {
            let lines = self.raw().split(|byte| matches!(byte, b'\n' | b'\r'));
            let mut lines = lines.filter(|line| !line.is_empty());
            lines.clone().count() > 1
                && lines.all(|line| line.split(|&byte| byte == self.delimiter).count() == width)
        }
    }

    /// Whether `row`, which is the current one, has nothing but delimiters and spaces.
    pub(super) fn is_blank(&self, row: Row<'_>) -> bool {
        !self.current.has_quote && row.cells().all(|cell| cell.trim().is_empty())
    }

    /// The last row of a file may have none.
    pub(super) fn has_line_end(&self) -> bool {
        self.current.whole > self.current.length
    }

    /// Whether only blank rows follow.
    pub(super) fn is_last(&mut self) -> Result<bool, Problem> {
        let is_blank = |byte: &u8| byte.is_ascii_whitespace() || *byte == self.delimiter;
        (self.marks.has_only(self.current.whole, is_blank)).map_err(Problem::Read)
    }

    pub(super) fn raw(&self) -> &[u8] {
        &self.marks.row()[..self.current.length]
    }

    /// The line on which the current row starts.
    #[inline]
    pub(super) fn line(&self) -> u64 {
        self.current.line
    }

    /// How much text lies before the end of the current row.
    #[inline]
    pub(super) fn offset(&self) -> u64 {
        self.current.end
    }
}
