//! The CSV sink.

use std::collections::HashMap;
use std::path::PathBuf;

use serde::Serialize;
use steadline::{BatchSink, BatchSinkNode};

use super::rows::{Rows, Syntax};
use super::ser::{Cell, Kind, Row};
use super::sheet::Sheet;
use super::{Csv, Fault, check_delimiter};
use crate::file::{Encode, Existing, Layout, Mode, Preamble, Problem, Target, Unfit};

/// Who will open a CSV file. No one form is right for both.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Audience {
    /// Every value is written exactly as it is. Lines end with LF.
    Program,
    /// Text that a spreadsheet would run as a formula gets a `'` before it. All text is in quotes,
    /// lines end with CRLF, and a byte-order mark says that the file is UTF-8.
    Spreadsheet,
}

/// A CSV [`sink`](super::sink) with options.
#[derive(Debug, Clone)]
#[must_use]
pub struct Writer {
    path: PathBuf,
    format: Csv,
    mode: Mode,
}

impl Writer {
    /// Names the file. Its folder must exist when the run starts.
    pub fn new(path: impl Into<PathBuf>, audience: Audience) -> Self {
        Self {
            path: path.into(),
            format: Csv::new(audience),
            mode: Mode::Replace,
        }
    }

    /// What separates fields. The default is a comma.
    pub fn delimiter(mut self, delimiter: u8) -> Self {
        self.format = self.format.delimiter(delimiter);
        self
    }

    /// The header, which is then written even if there are no items. By default it is the names of
    /// the first item's fields, so a tuple needs this.
    pub fn columns(mut self, names: impl IntoIterator<Item: Into<String>>) -> Self {
        self.format = self.format.columns(names);
        self
    }

    /// Adds to the file, as [`csv::append`](super::append) does.
    pub fn append(mut self) -> Self {
        self.mode = Mode::Append { private: false };
        self
    }

    /// The node, which is named after the file.
    pub fn sink<T: Serialize + Sync + 'static>(self) -> BatchSinkNode<impl BatchSink<Item = T>> {
        Target::new(self.path, self.mode).sink(Encoder::new(&self.format))
    }
}

pub(super) struct Encoder {
    style: Style,
    /// `None` until the first item with named fields.
    columns: Option<Vec<String>>,
    /// The columns are those that the file had, and no item has fitted them yet.
    is_unproven: bool,
    row: Row,
}

impl Encoder {
    pub(super) fn new(format: &Csv) -> Self {
        Self {
            style: Style {
                audience: format.audience,
                delimiter: format.reader.delimiter.unwrap_or(b','),
            },
            columns: format.columns.clone(),
            is_unproven: false,
            row: Row::default(),
        }
    }
}

impl<T: Serialize> Encode<T> for Encoder {
    fn open(&mut self, existing: Existing) -> Result<(), Problem> {
        check_delimiter(self.style.delimiter)?;
        if existing
            .layout
            .style
            .is_some_and(|it| it != self.style.name())
        {
            return Err(Problem::OtherStyle);
        }
        if let Some(columns) = existing.layout.columns {
            self.columns = Some(columns);
        } else if let Some(header) = self.style.header(&existing.start)? {
            if self.columns.as_ref().is_some_and(|it| *it != header) {
                return Err(Fault::OtherHeader.into());
            }
            self.is_unproven = self.columns.replace(header).is_none();
        }
        // Unlike half a line of JSON, half a row can pass for a whole one.
        match existing.has_line_end {
            true => Ok(()),
            false => Err(Fault::UnendedRow.into()),
        }
    }

    fn encode(&mut self, item: &T, out: &mut Vec<u8>) -> Result<(), Problem> {
        self.row.fill(item)?;
        let names = || self.row.cells().map(|(name, _)| name);
        if self.columns.is_none() {
            self.columns = names().map(|name| name.map(str::to_owned)).collect();
        }
        let cells = self.row.cells().map(|(_, cell)| cell);
        match &self.columns {
            Some(columns) if names().all(|name| name.is_some()) => {
                if names().eq(columns.iter().map(|name| Some(&**name))) {
                    self.style.row(cells, out);
                } else {
                    let arranged =
                        arrange(&self.row, columns).map_err(|unfit| match self.is_unproven {
                            true => Fault::OtherHeader.into(),
                            false => Problem::from(unfit),
                        });
                    self.style.row(arranged?.into_iter(), out);
                }
            }
            Some(columns) if columns.len() != cells.len() => {
                let (found, expected) = (cells.len(), columns.len());
                return Err(Fault::Width { found, expected }.into());
            }
            Some(_) => self.style.row(cells, out),
            None => return Err(Fault::Unnamed.into()),
        }
        self.is_unproven = false;
        Ok(())
    }

    fn preamble(&self) -> Preamble {
        let mut bytes = Vec::new();
        if let Some(columns) = &self.columns {
            if self.style.audience == Audience::Spreadsheet {
                bytes.extend("\u{feff}".bytes());
            }
            let kind = Kind::Text;
            let names = columns.iter().map(|text| Cell { text, kind });
            self.style.row(names, &mut bytes);
        }
        let (columns, style) = (self.columns.clone(), Some(self.style.name()));
        let layout = Layout { columns, style };
        Preamble { bytes, layout }
    }
}

/// Puts a row's cells under the columns of their names.
fn arrange<'a>(row: &'a Row, columns: &'a [String]) -> Result<Vec<Cell<'a>>, Unfit> {
    const EMPTY: Cell<'_> = Cell {
        text: "",
        kind: Kind::Plain,
    };
    let mut cells: HashMap<_, _> = row.cells().collect();
    let take = |name: &'a String| cells.remove(&Some(&**name)).unwrap_or(EMPTY);
    let arranged = columns.iter().map(take).collect();
    match cells.is_empty() {
        true => Ok(arranged),
        false => Err(Unfit::new(
            "the item has a field that is not in the header; set `columns`",
        )),
    }
}

#[derive(Debug, Clone, Copy)]
struct Style {
    audience: Audience,
    delimiter: u8,
}

impl Style {
    /// What a checkpoint knows it by.
    fn name(self) -> String {
        let audience = match self.audience {
            Audience::Program => "program",
            Audience::Spreadsheet => "spreadsheet",
        };
        format!("{audience}{}", char::from(self.delimiter))
    }

    /// The names in the first row of a file that starts with these bytes, if it has a row.
    fn header(self, start: &[u8]) -> Result<Option<Vec<String>>, Problem> {
        let mut rows = Rows::new(start, self.delimiter, Syntax::default(), usize::MAX);
        let mut sheet = Sheet::default();
        if !rows.advance(&mut sheet)? {
            return Ok(None);
        }
        rows.check()?;
        let name = |cell: &str| match cell.strip_prefix('\'') {
            Some(text) if self.audience == Audience::Spreadsheet && is_formula(text) => {
                text.to_owned()
            }
            _ => cell.to_owned(),
        };
        Ok(Some(sheet.current().cells().map(name).collect()))
    }

    fn row<'a>(self, cells: impl Iterator<Item = Cell<'a>>, out: &mut Vec<u8>) {
        let (start, mut empty) = (out.len(), true);
        for (place, cell) in cells.enumerate() {
            if place > 0 {
                out.push(self.delimiter);
            }
            self.cell(cell, out);
            empty &= cell.text.is_empty();
        }
        // Readers pass over a row that has nothing in it.
        if empty && out.get(start) != Some(&b'"') {
            out.splice(start..start, *b"\"\"");
        }
        out.extend_from_slice(match self.audience {
            Audience::Program => b"\n",
            Audience::Spreadsheet => b"\r\n",
        });
    }

    fn cell(self, Cell { text, kind }: Cell<'_>, out: &mut Vec<u8>) {
        let guarded = self.audience == Audience::Spreadsheet && kind == Kind::Text;
        let is_special = |byte| byte == self.delimiter || matches!(byte, b'"' | b'\n' | b'\r');
        let is_padded = text.trim().len() < text.len() || text.starts_with('\u{feff}');
        if !(guarded || is_padded || text.bytes().any(is_special)) {
            return out.extend_from_slice(text.as_bytes());
        }
        out.push(b'"');
        if guarded && is_formula(text) {
            out.push(b'\'');
        }
        for byte in text.bytes() {
            out.extend(std::iter::repeat_n(byte, 1 + usize::from(byte == b'"')));
        }
        out.push(b'"');
    }
}

/// Some spreadsheets look past leading spaces and control characters, or take full-width signs.
fn is_formula(text: &str) -> bool {
    let visible = text.trim_start_matches(|it: char| it.is_whitespace() || it.is_control());
    visible.starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠'])
}
