//! The rows below the header, and which of them are data.

use std::io::{BufRead, Chain, Cursor, Read};
use std::marker::PhantomData;

use serde::de::DeserializeOwned;

use super::cell::Content;
use super::de::Mismatch;
use super::header::Header;
use super::rows::Rows;
use super::{Fault, Reader};
use crate::file::{Entry, Problem, Records, SAMPLE_BYTES, Text};

pub(super) struct Table<T> {
    rows: Rows<Chain<Cursor<Vec<u8>>, Text>>,
    header: Header,
    reader: Reader,
    /// An earlier row has left out its last cells.
    is_ragged: bool,
    item: PhantomData<fn() -> T>,
}

impl<T: DeserializeOwned> Table<T> {
    pub(super) fn new(mut text: Text, is_pipe: bool, reader: &Reader) -> Result<Self, Problem> {
        if reader.notation.thousands == Some(reader.notation.point()) {
            return Err(Fault::BadThousands.into());
        }
        let mut sample = Vec::new();
        let header = Self::find_header(&mut text, is_pipe, &mut sample, reader)?;
        let text = Cursor::new(sample).chain(text);
        let mut rows = Rows::new(
            text,
            header.delimiter,
            reader.syntax,
            reader.input.max_record,
        );
        while rows.offset() < header.end && rows.advance()? {}
        if rows.offset() > header.end {
            return Err(Fault::LongHeader.into());
        }
        if header.cells.len() == 1 {
            rows.keep_empty_lines();
        }
        Ok(Self {
            rows,
            header,
            reader: reader.clone(),
            is_ragged: false,
            item: PhantomData,
        })
    }

    /// Reads the `sample` in which the header is. That of a pipe ends as soon as it shows one.
    fn find_header(
        text: &mut Text,
        is_pipe: bool,
        sample: &mut Vec<u8>,
        reader: &Reader,
    ) -> Result<Header, Problem> {
        let mut text = text.take(SAMPLE_BYTES);
        while let part @ [_, ..] = text.fill_buf().map_err(Problem::Read)? {
            let line_end = memchr::memrchr2(b'\n', b'\r', part).map(|at| sample.len() + at);
            sample.extend_from_slice(part);
            let read = part.len();
            text.consume(read);
            let lines = line_end.filter(|_| is_pipe).map(|end| &sample[..=end]);
            if let Some(found) = lines.and_then(|lines| Header::find_early::<T>(lines, reader)) {
                return found;
            }
        }
        Header::find::<T>(sample, reader)
    }

    /// Whether the current row is meant as data. The outer error is the file's, not the row's.
    fn screen(&mut self) -> Result<Result<bool, Problem>, Problem> {
        if let Err(problem) = self.rows.check() {
            // After a quote that has run over line ends, nobody knows where the rows begin.
            let raw = self.rows.raw();
            let quotes = raw.iter().filter(|&&byte| byte == b'"').count();
            let misquoted = matches!(problem, Problem::Csv(_)) || quotes % 2 == 1;
            let ran_over = misquoted && raw.iter().any(|byte| matches!(byte, b'\n' | b'\r'));
            return if ran_over {
                Err(problem)
            } else {
                Ok(Err(problem))
            };
        }
        if self.rows.may_be_joined(self.header.cells.len()) {
            return Err(Fault::JoinedRows.into());
        }
        let (first, width) = (self.rows.cell(0), self.rows.width());
        let fault = if first.trim_start().is_empty() && !self.reader.psql && self.rows.is_blank() {
            return Ok(Ok(false));
        } else if width != self.header.cells.len() && !self.may_differ_in_width() {
            self.wrong_width()
        } else if let Some((line, end)) = self.header.units
            && self.rows.offset() == end
        {
            Fault::Units(line)
        } else if width == 1 {
            return Ok(Ok(true));
        } else if first == self.header.cells[0] && self.repeats_header() {
            Fault::RepeatedHeader
        } else if !self.reader.keep_total
            && is_total(first, self.rows.cells())
            && self.rows.is_last()?
        {
            Fault::Total
        } else {
            return Ok(Ok(true));
        };
        Ok(Err(fault.into()))
    }

    fn repeats_header(&self) -> bool {
        (self.header.cells.iter().enumerate()).all(|(place, name)| self.rows.cell(place) == name)
    }

    /// A row may end with a delimiter, or leave out its last cells. Neither must hide a row whose
    /// cells have moved, a note below the table, or a file that was cut short.
    fn may_differ_in_width(&self) -> bool {
        let (rows, header) = (&self.rows, &self.header);
        if rows.width() > header.cells.len() {
            let mut extra = rows.cells().skip(header.cells.len());
            return header.allows_trailing && extra.all(str::is_empty);
        }
        let is_note = rows.width() == 1 && is_note(rows.cell(0));
        !self.is_short() || (!is_note && (self.is_ragged || rows.has_line_end()))
    }

    fn is_short(&self) -> bool {
        self.rows.width() < self.header.named_width()
    }

    #[inline]
    fn is_ragged_by_now(&self) -> bool {
        self.is_ragged || (self.is_short() && !self.rows.cell(0).is_empty())
    }

    fn wrong_width(&self) -> Fault {
        let (found, expected) = (self.rows.width(), self.header.cells.len());
        Fault::Width { found, expected }
    }

    #[inline(never)]
    fn unusual_content(&self, place: usize) -> Content<'_> {
        let (text, Reader { missing, psql, .. }) = (self.rows.cell(place), &self.reader);
        let is_missing = match &missing[..] {
            [] => *psql && text.is_empty(),
            marks => marks.iter().any(|mark| mark == text),
        };
        if place >= self.rows.width() {
            Content::Absent
        } else if is_missing && !self.rows.is_quoted(place) {
            Content::Missing
        } else if *psql {
            Content::Value(text)
        } else {
            Content::Usual(text)
        }
    }
}

/// A sentence, a comment or a rule, such as people put around a table.
fn is_note(text: &str) -> bool {
    !text
        .trim_start_matches(['-', '+'])
        .starts_with(char::is_alphanumeric)
        || text.contains(": ")
        || text.split(' ').count() > 2
}

/// A label such as `Total`, with nothing but numbers beside it.
#[inline]
fn is_total<'a>(first: &str, cells: impl Iterator<Item = &'a str>) -> bool {
    const LABELS: [&str; 4] = ["total", "totals", "grand total", "sum"];
    let label = first.strip_suffix(':').unwrap_or(first);
    LABELS.iter().any(|it| it.eq_ignore_ascii_case(label))
        && !cells
            .skip(1)
            .any(|cell| cell.starts_with(char::is_alphabetic))
}

impl<T: DeserializeOwned + Send + 'static> Records for Table<T> {
    type Item = T;

    const COUNTS_PASSED_OVER: bool = true;

    fn advance(&mut self) -> Result<bool, Problem> {
        // Here, since a resumed run does not parse the rows that it has done.
        self.is_ragged = self.is_ragged_by_now();
        self.rows.advance()
    }

    fn parse(&mut self) -> Result<Option<Entry<T>>, Problem> {
        match self.screen()? {
            Ok(true) => {}
            Ok(false) => return Ok(None),
            Err(problem) => return Ok(Some(Err(problem.into()))),
        }
        let is_short = self.is_short();
        let is_usual = !is_short && !self.reader.psql && self.reader.missing.is_empty();
        let content = |place| match is_usual {
            true => Content::Usual(self.rows.cell(place)),
            false => self.unusual_content(place),
        };
        let problem = match self.header.columns.read(content) {
            Ok(item) => return Ok(Some(Ok(item))),
            Err(Mismatch::Value(unfit)) => Problem::from(unfit.why),
            // No other row would do better.
            Err(Mismatch::Header(fault)) if !is_short => return Err(fault.into()),
            Err(Mismatch::Header(_) | Mismatch::Short) => self.wrong_width().into(),
        };
        Ok(Some(Err(problem.into())))
    }

    fn raw(&self) -> &[u8] {
        self.rows.raw()
    }

    fn line(&mut self) -> u64 {
        self.rows.line()
    }

    fn offset(&self) -> u64 {
        self.rows.offset()
    }

    /// The offset of an empty line is not exact.
    fn notes(&self) -> Option<u8> {
        (!self.rows.raw().is_empty()).then(|| self.is_ragged_by_now().into())
    }

    fn recall(&mut self, notes: u8) {
        self.is_ragged = notes != 0;
    }
}
