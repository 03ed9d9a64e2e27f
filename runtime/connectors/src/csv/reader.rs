//! The CSV source.

use serde::Deserialize;
use steadline::SourceNode;

use super::notation::Notation;
use super::rows::Syntax;
use super::table::Table;
use super::{Audience, Csv};
use crate::file::{FileRecords, FileSource, Input, input_options};
use crate::files::{self, Location};

/// A CSV [`source`](super::source) with options.
#[derive(Debug, Clone)]
#[must_use]
pub struct Reader {
    location: Location,
    pub(super) input: Input,
    pub(super) delimiter: Option<u8>,
    pub(super) header_line: Option<u64>,
    pub(super) columns: Option<Vec<String>>,
    pub(super) notation: Notation,
    pub(super) syntax: Syntax,
    pub(super) missing: Vec<String>,
    pub(super) psql: bool,
    pub(super) keep_total: bool,
}

impl Reader {
    /// Names a file, a folder or a glob. It is opened when the run starts.
    pub fn new(path: impl Into<Location>) -> Self {
        let location = path.into();
        Self {
            input: Input::new(location.shown()),
            location,
            delimiter: None,
            header_line: None,
            columns: None,
            notation: Notation::default(),
            syntax: Syntax::default(),
            missing: Vec::new(),
            psql: false,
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
        self.notation.decimal_comma = true;
        self
    }

    /// What separates thousands, such as the comma of `1,250.75`. A space stands for any kind of space.
    pub fn thousands(mut self, mark: char) -> Self {
        self.notation.thousands = Some(mark);
        self
    }

    /// What the file writes for a missing value, such as `NA` or `\N`. Such a cell is `None`, unless it
    /// is in quotes. Its row is rejected if the field is not an `Option`.
    pub fn missing(mut self, marks: impl IntoIterator<Item: Into<String>>) -> Self {
        self.missing = marks.into_iter().map(Into::into).collect();
        self
    }

    /// Reads the file as PostgreSQL's `COPY … CSV` and psql's `\copy` mean it. An empty cell is NULL,
    /// `""` is empty text, spaces are kept, and a row of NULLs or a last row `Total` is data.
    pub fn psql(mut self) -> Self {
        self.psql = true;
        self.keep_spaces().keep_total()
    }

    /// With `false`, a `"` is a character like any other, as in most tab-separated files. With `true`,
    /// quotes may join lines even if each of those could be a row.
    pub fn quoting(mut self, quoting: bool) -> Self {
        self.syntax.quoting = Some(quoting);
        self
    }

    /// Keeps the spaces around a field that is not in quotes.
    pub fn keep_spaces(mut self) -> Self {
        self.syntax.keep_spaces = true;
        self
    }

    /// Takes a last row that is labelled `Total` or `Sum` for data. By default it is rejected, since
    /// it would count everything twice.
    pub fn keep_total(mut self) -> Self {
        self.keep_total = true;
        self
    }

    input_options!(input);

    /// The node, which is named after the file.
    pub fn source<T: for<'de> Deserialize<'de> + Send + 'static>(
        self,
    ) -> SourceNode<FileRecords<T>> {
        let (location, input) = (self.location.clone(), self.input.clone());
        let mut format = Csv::new(Audience::Program);
        format.reader = self.clone();
        let one = FileSource::new(input, move |text, is_pipe| Table::new(text, is_pipe, &self));
        files::text_source(location, format, one)
    }
}
