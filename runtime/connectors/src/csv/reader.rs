//! The CSV source.

use std::io::{BufRead, Chain, Cursor, Read};
use std::marker::PhantomData;
use std::path::PathBuf;

use serde::de::DeserializeOwned;
use steadline::{Source, SourceNode};

use super::Fault;
use super::de::{self, Mismatch};
use super::header::Header;
use super::rows::Rows;
use crate::file::{self, Entry, Input, Problem, Records, Text, input_options, malformed};

/// The header is looked for in this much text.
const SAMPLE_BYTES: u64 = 1 << 20;

/// A CSV [`source`](super::source) with options.
#[derive(Debug, Clone)]
#[must_use]
pub struct Reader {
    input: Input,
    pub(super) delimiter: Option<u8>,
    pub(super) header_line: Option<u64>,
    pub(super) columns: Option<Vec<String>>,
    pub(super) decimal_comma: bool,
    trim: bool,
    keep_total: bool,
}

impl Reader {
    /// Names the file. It is opened when the run starts.
    pub fn new(path: impl Into<PathBuf>) -> Self {
        Self {
            input: Input::new(path.into()),
            delimiter: None,
            header_line: None,
            columns: None,
            decimal_comma: false,
            trim: true,
            keep_total: false,
        }
    }

    /// What separates fields. By default a comma, a semicolon or a tab is found from the header.
    pub fn delimiter(mut self, delimiter: u8) -> Self {
        self.delimiter = Some(delimiter);
        self
    }

    /// The line of the header, from 1. Whatever is above it is passed over.
    pub fn header_line(mut self, line: u64) -> Self {
        self.header_line = Some(line);
        self
    }

    /// Names the columns of a file that has no header. With [`header_line`](Self::header_line), they
    /// take the place of the names on that line.
    pub fn columns(mut self, names: impl IntoIterator<Item: Into<String>>) -> Self {
        self.columns = Some(names.into_iter().map(Into::into).collect());
        self
    }

    /// Reads `12,5` as twelve and a half, and rejects a number with a point.
    pub fn decimal_comma(mut self) -> Self {
        self.decimal_comma = true;
        self
    }

    /// Keeps the spaces around a field that is not in quotes.
    pub fn keep_spaces(mut self) -> Self {
        self.trim = false;
        self
    }

    /// Takes a last row that is labelled `Total` or `Sum` for data. By default it is rejected, since
    /// it would count everything twice.
    pub fn keep_total(mut self) -> Self {
        self.keep_total = true;
        self
    }

    input_options!();

    /// The node, which is named after the file.
    pub fn source<T: DeserializeOwned + Send + 'static>(
        self,
    ) -> SourceNode<impl Source<Item = T, Raw = String>> {
        file::source(self.input.clone(), move |text, _| Table::new(text, &self))
    }
}

/// The rows below the header.
struct Table<T> {
    rows: Rows<Chain<Cursor<Vec<u8>>, Text>>,
    header: Header,
    decimal_comma: bool,
    keep_total: bool,
    item: PhantomData<fn() -> T>,
}

impl<T: DeserializeOwned> Table<T> {
    fn new(mut text: Text, reader: &Reader) -> Result<Self, Problem> {
        let mut sample = Vec::new();
        let header = Self::find_header(&mut text, &mut sample, reader)?;
        let max_record = reader.input.max_record;
        let text = Cursor::new(sample).chain(text);
        let mut rows = Rows::new(text, header.delimiter, reader.trim, max_record);
        while rows.offset() < header.end && rows.advance()? {}
        if rows.offset() > header.end {
            return Err(Fault::LongHeader.into());
        }
        Ok(Self {
            rows,
            header,
            decimal_comma: reader.decimal_comma,
            keep_total: reader.keep_total,
            item: PhantomData,
        })
    }

    /// Reads the `sample` in which the header is. That of a pipe ends as soon as it shows one.
    fn find_header(
        text: &mut Text,
        sample: &mut Vec<u8>,
        reader: &Reader,
    ) -> Result<Header, Problem> {
        let is_pipe = text.is_pipe();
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
        let first = self.rows.cell(0);
        let (found, expected) = (self.rows.width(), self.header.cells.len());
        let fault = if first.trim_start().is_empty() && self.rows.is_blank() {
            return Ok(Ok(false));
        } else if !self.header.allows_width(found) {
            Fault::Width { found, expected }
        } else if found == 1 {
            return Ok(Ok(true));
        } else if first == self.header.cells[0] && self.rows.cells().eq(&self.header.cells) {
            Fault::RepeatedHeader
        } else if !self.keep_total && is_total(first, self.rows.cells()) && self.rows.is_last()? {
            Fault::Total
        } else {
            return Ok(Ok(true));
        };
        Ok(Err(fault.into()))
    }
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

    fn advance(&mut self) -> Result<bool, Problem> {
        self.rows.advance()
    }

    fn parse(&mut self) -> Result<Option<Entry<T>>, Problem> {
        let screened = self.screen()?;
        let cell = |place| self.rows.cell(place);
        let problem = match screened {
            Err(problem) => problem,
            Ok(false) => return Ok(None),
            Ok(true) => match de::from_row(&self.header.columns, cell, self.decimal_comma) {
                Ok(item) => return Ok(Some(Ok(item))),
                Err(Mismatch::Value(unfit)) => unfit.into(),
                // No other row would do better.
                Err(Mismatch::Header(fault)) => return Err(fault.into()),
            },
        };
        Ok(Some(Err(malformed(self.rows.raw(), problem))))
    }

    fn line(&mut self) -> u64 {
        self.rows.line()
    }

    fn offset(&self) -> u64 {
        self.rows.offset()
    }
}
