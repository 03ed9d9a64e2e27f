//! Splits text into lines of a bounded length.

use std::io::BufRead;

use crate::file::{Entry, FromText, Problem, Records, Text};

/// Makes a record of a line.
pub(crate) trait Parser: Send + 'static {
    type Item: Send + 'static;

    /// Does what [`parse`](Self::parse) does, if that needs nothing but the line's text.
    const FROM_TEXT: Option<FromText<Self::Item>> = None;

    fn parse(&mut self, line: &[u8]) -> Result<Option<Entry<Self::Item>>, Problem>;
}

impl<T, F> Parser for F
where
    T: Send + 'static,
    F: FnMut(&[u8]) -> Result<Option<Entry<T>>, Problem> + Send + 'static,
{
    type Item = T;

    fn parse(&mut self, line: &[u8]) -> Result<Option<Entry<T>>, Problem> {
        self(line)
    }
}

/// Records that are one line each. A line ends with LF, CRLF or CR.
pub(crate) struct Lines<Parse> {
    text: Text,
    parse: Parse,
    max_record: usize,
    line: Vec<u8>,
    number: u64,
    offset: u64,
    after_cr: bool,
}

impl<Parse> Lines<Parse> {
    pub(crate) fn new(text: Text, max_record: usize, parse: Parse) -> Self {
        Self {
            text,
            parse,
            max_record,
            line: Vec::new(),
            number: 0,
            offset: 0,
            after_cr: false,
        }
    }
}

impl<Parse: Parser> Records for Lines<Parse> {
    type Item = Parse::Item;

    fn advance(&mut self) -> Result<bool, Problem> {
        self.line.clear();
        self.number += 1;
        loop {
            let text = self.text.fill_buf().map_err(Problem::Read)?;
            let Some(&first) = text.first() else {
                return Ok(!self.line.is_empty());
            };
            let start = usize::from(std::mem::take(&mut self.after_cr) && first == b'\n');
            let end = memchr::memchr2(b'\n', b'\r', &text[start..]).map(|at| start + at);
            let part = &text[start..end.unwrap_or(text.len())];
            if self.line.len() + part.len() > self.max_record {
                return Err(Problem::TooLong(self.max_record));
            }
            self.line.extend_from_slice(part);
            self.after_cr = end.is_some_and(|end| text[end] == b'\r');
            let read = end.map_or(text.len(), |end| end + 1);
            self.text.consume(read);
            self.offset += read as u64;
            if end.is_some() {
                return Ok(true);
            }
        }
    }

    fn parse(&mut self) -> Result<Option<Entry<Self::Item>>, Problem> {
        match without_mark(&self.line) {
            line if line.trim_ascii().is_empty() => Ok(None),
            line => self.parse.parse(line),
        }
    }

    #[inline]
    fn as_text(&self) -> Option<(&str, u64, FromText<Self::Item>)> {
        let (parse, line) = (Parse::FROM_TEXT?, without_mark(&self.line));
        let text = str::from_utf8(line).ok()?;
        (!text.trim_ascii().is_empty()).then_some((text, self.number, parse))
    }

    fn raw(&self) -> &[u8] {
        without_mark(&self.line)
    }

    fn line(&mut self) -> u64 {
        self.number
    }

    fn offset(&self) -> u64 {
        self.offset
    }
}

/// Files that were joined end to end keep their byte-order marks.
fn without_mark(line: &[u8]) -> &[u8] {
    line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line)
}
