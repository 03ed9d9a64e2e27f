//! Splits text into lines of a bounded length.

use std::io::BufRead;

use crate::file::{Entry, Problem, Records, Text};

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

impl<T, Parse> Records for Lines<Parse>
where
    T: Send + 'static,
    Parse: FnMut(&[u8]) -> Result<Option<Entry<T>>, Problem> + Send + 'static,
{
    type Item = T;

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

    fn parse(&mut self) -> Result<Option<Entry<T>>, Problem> {
        match without_mark(&self.line) {
            line if line.trim_ascii().is_empty() => Ok(None),
            line => (self.parse)(line),
        }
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
