//! Splits text into rows of cells.
//!
//! The csv crate finds a parse for any text, so one stray quote would silently join many rows into
//! one cell. Each row that has a quote is therefore compared with its own text.

use std::io::BufRead;
use std::mem;

use csv::{ErrorKind, ReaderBuilder, StringRecord};

use super::Fault;
use super::tape::Tape;
use crate::file::Problem;
use crate::file::line_ends;

#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Syntax {
    /// `None` takes quotes for quotes, unless that is in doubt.
    pub(super) quoting: Option<bool>,
    pub(super) keep_spaces: bool,
}

pub(super) struct Rows<R> {
    parser: csv::Reader<Tape<R>>,
    record: StringRecord,
    is_text: bool,
    /// Which fields were in quotes. It is empty if none was.
    quoted: Vec<bool>,
    delimiter: u8,
    syntax: Syntax,
    max_record: usize,
    empty_lines: Option<EmptyLines>,
}

/// The parser passes over empty lines, so they are given out before the row that it found next.
struct EmptyLines {
    /// The line after the last that has been given out.
    next_line: u64,
    /// The next row, or `None` at the end, and its line.
    ahead: Option<(Option<StringRecord>, u64)>,
    /// Each empty line ends one byte after the row before it. No other row ends there.
    offset: u64,
}

impl<R: BufRead> Rows<R> {
    pub(super) fn new(text: R, delimiter: u8, syntax: Syntax, max_record: usize) -> Self {
        let parser = ReaderBuilder::new()
            .delimiter(delimiter)
            .quoting(syntax.quoting != Some(false))
            .has_headers(false)
            .flexible(true)
            .buffer_capacity(64 << 10)
            .from_reader(Tape::new(text, max_record));
        Self {
            parser,
            record: StringRecord::new(),
            is_text: true,
            quoted: Vec::new(),
            delimiter,
            syntax,
            max_record,
            empty_lines: None,
        }
    }

    /// From here on, an empty line is a row of one empty cell.
    pub(super) fn keep_empty_lines(&mut self) {
        self.empty_lines = Some(EmptyLines {
            next_line: if self.offset() == 0 {
                1
            } else {
                self.line_after()
            },
            ahead: None,
            offset: self.offset(),
        });
    }

    fn line_after(&mut self) -> u64 {
        self.line() + line_ends(self.raw()) + 1
    }

    /// Moves to the next row, or returns `false` at the end.
    #[inline]
    pub(super) fn advance(&mut self) -> Result<bool, Problem> {
        let Some(mut empty) = self.empty_lines.take() else {
            return self.parse();
        };
        let (row, line) = match empty.ahead.take() {
            Some(ahead) => ahead,
            None => (
                self.parse()?.then(|| mem::take(&mut self.record)),
                self.line(),
            ),
        };
        let more = empty.next_line < line || row.is_some();
        if empty.next_line < line {
            self.record = StringRecord::from(vec![""]);
            (empty.next_line, empty.offset) = (empty.next_line + 1, empty.offset + 1);
            empty.ahead = Some((row, line));
        } else {
            self.record = row.unwrap_or_default();
            (empty.next_line, empty.offset) = (self.line_after(), self.offset());
        }
        self.empty_lines = Some(empty);
        Ok(more)
    }

    /// If the current row is an empty line, where that is.
    #[inline]
    fn empty_line(&self) -> Option<&EmptyLines> {
        self.empty_lines.as_ref().filter(|it| it.ahead.is_some())
    }

    fn parse(&mut self) -> Result<bool, Problem> {
        let start = self.offset();
        self.parser.get_mut().start_record(start);
        let read = self.parser.read_record(&mut self.record);
        self.is_text = read.is_ok();
        let more = match read.map_err(csv::Error::into_kind) {
            Ok(more) => more,
            Err(ErrorKind::Io(_)) if self.parser.get_ref().is_overfull() => {
                return Err(Problem::TooLong(self.max_record));
            }
            Err(ErrorKind::Io(error)) => return Err(Problem::Read(error)),
            Err(_) => true,
        };
        if self.offset() - start > self.max_record as u64 && self.raw().len() > self.max_record {
            return Err(Problem::TooLong(self.max_record));
        }
        Ok(more)
    }

    /// Checks the current row's text, which must be done before its cells are read.
    #[inline]
    pub(super) fn check(&mut self) -> Result<(), Problem> {
        self.quoted.clear();
        if self.empty_line().is_some() {
            return Ok(());
        } else if !self.is_text {
            return Err(Problem::NotText);
        }
        match self.parser.get_ref().may_have_quote() && self.syntax.quoting != Some(false) {
            true => self.check_quotes(),
            false => Ok(()),
        }
    }

    fn check_quotes(&mut self) -> Result<(), Problem> {
        let mut raw = self.parser.get_ref().record(self.offset());
        if memchr::memchr(b'"', raw).is_none() {
            return Ok(());
        }
        for (place, field) in self.record.iter().enumerate() {
            let quoted = raw.first() == Some(&b'"');
            let rest = if quoted {
                after_quoted(raw, field)
            } else {
                let text = field.trim();
                let whole = !text.starts_with('"') || unquote(text).is_some();
                raw.get(field.len()..).filter(|_| whole)
            };
            raw = match rest {
                Some([next, rest @ ..]) if *next == self.delimiter => rest,
                Some([]) => &[],
                _ => return Err(Fault::Quote(place + 1, self.quoting_is_in_doubt()).into()),
            };
            self.quoted.push(quoted);
        }
        Ok(())
    }

    /// Files with other delimiters are often written with no quoting at all.
    fn quoting_is_in_doubt(&self) -> bool {
        self.syntax.quoting.is_none() && !matches!(self.delimiter, b',' | b';')
    }

    /// Whether quotes have made one row of several lines, each of which has `width` cells by itself.
    #[inline]
    pub(super) fn may_be_joined(&self, width: usize) -> bool {
        !self.quoted.is_empty() && self.quoting_is_in_doubt() && {
            let lines = self.raw().split(|byte| matches!(byte, b'\n' | b'\r'));
            let mut lines = lines.filter(|line| !line.is_empty());
            lines.clone().count() > 1
                && lines.all(|line| line.split(|&byte| byte == self.delimiter).count() == width)
        }
    }

    pub(super) fn is_quoted(&self, place: usize) -> bool {
        self.quoted.get(place) == Some(&true)
    }

    pub(super) fn has_line_end(&self) -> bool {
        self.parser.get_ref().has_line_end(self.offset())
    }

    pub(super) fn width(&self) -> usize {
        self.record.len()
    }

    #[inline]
    pub(super) fn cell(&self, place: usize) -> &str {
        let field = self.record.get(place).unwrap_or_default();
        match field.as_bytes() {
            [] | [b'#'..=b'~'] | [b'#'..=b'~', .., b'!'..=b'~'] => field,
            _ => self.tidy(field, place),
        }
    }

    /// Apart from `cell`, since the usual field has no space or quote at its ends.
    #[inline(never)]
    fn tidy<'a>(&self, field: &'a str, place: usize) -> &'a str {
        match self.quoted.get(place) {
            _ if self.syntax.keep_spaces => field,
            None => field.trim(),
            Some(true) => field,
            // A space before a quote hides it from the parser.
            Some(false) => unquote(field.trim()).unwrap_or(field.trim()),
        }
    }

    pub(super) fn cells(&self) -> impl Iterator<Item = &str> {
        (0..self.width()).map(|place| self.cell(place))
    }

    /// Whether the row has nothing but delimiters and spaces. A quoted empty cell is something.
    pub(super) fn is_blank(&self) -> bool {
        self.quoted.is_empty() && self.record.iter().all(|field| field.trim().is_empty())
    }

    /// Whether only blank rows follow.
    pub(super) fn is_last(&mut self) -> Result<bool, Problem> {
        let (offset, delimiter) = (self.offset(), self.delimiter);
        let is_blank = |byte: &u8| byte.is_ascii_whitespace() || *byte == delimiter;
        let last = self.parser.get_mut().has_only(offset, is_blank);
        last.map_err(Problem::Read)
    }

    pub(super) fn raw(&self) -> &[u8] {
        match self.empty_line() {
            Some(_) => &[],
            None => self.parser.get_ref().record(self.offset()),
        }
    }

    pub(super) fn line(&mut self) -> u64 {
        match self.empty_line() {
            Some(empty) => empty.next_line - 1,
            None => self.parser.get_mut().line(),
        }
    }

    #[inline]
    pub(super) fn offset(&self) -> u64 {
        (self.empty_line()).map_or(self.parser.position().byte(), |it| it.offset)
    }
}

/// What follows `field` in `raw`, if `raw` starts with its proper quoted form.
fn after_quoted<'a>(mut raw: &'a [u8], field: &str) -> Option<&'a [u8]> {
    for part in field.split('"') {
        let opened = raw.strip_prefix(b"\"")?;
        raw = opened.strip_prefix(part.as_bytes())?.strip_prefix(b"\"")?;
    }
    Some(raw)
}

fn unquote(text: &str) -> Option<&str> {
    let inner = text.strip_prefix('"')?.strip_suffix('"')?;
    (!inner.contains('"')).then_some(inner)
}
