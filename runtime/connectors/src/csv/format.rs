//! CSV as one of the formats of [`crate::files`].

use std::io;

use serde::Serialize;
use serde::de::DeserializeOwned;
use steadline::{Summary, Verdict};

use super::table::Table;
use super::writer::Encoder;
use super::{Audience, Reader, check_delimiter};
use crate::Error;
use crate::file::{self, Encode};
use crate::files::{Contents, Format, Records};

/// CSV as a [`Format`], for [`Parts`](crate::files::Parts). Each part has a header.
#[derive(Debug, Clone)]
#[must_use]
pub struct Csv {
    pub(super) reader: Reader,
    pub(super) audience: Audience,
    pub(super) columns: Option<Vec<String>>,
}

impl Csv {
    /// The format, for this audience.
    pub fn new(audience: Audience) -> Self {
        Self {
            reader: Reader::new(""),
            audience,
            columns: None,
        }
    }

    /// As [`Writer::delimiter`](super::Writer::delimiter).
    pub fn delimiter(mut self, delimiter: u8) -> Self {
        self.reader.delimiter = Some(delimiter);
        self
    }

    /// The header to write. By default it is the names of the fields of a part's first item.
    pub fn columns(mut self, names: impl IntoIterator<Item: Into<String>>) -> Self {
        self.columns = Some(names.into_iter().map(Into::into).collect());
        self
    }
}

/// The rows of a part.
pub struct Draft(Encoder, Vec<u8>);

impl Format for Csv {
    const EXTENSION: &'static str = "csv";

    type Draft = Draft;

    fn read<T: DeserializeOwned + Send + 'static>(
        &self,
        file: Contents,
        after: u64,
        out: &mut Records<T>,
    ) -> io::Result<()> {
        let table = |text| Table::new(text, false, &self.reader);
        file::read_text(&self.reader.input, file, (after, out), table)
    }

    fn begin(&self) -> Result<Draft, Error> {
        let delimiter = self.reader.delimiter.map(check_delimiter).transpose();
        delimiter.map_err(|fault| Error::of(Verdict::Fatal, fault))?;
        Ok(Draft(Encoder::new(self), Vec::new()))
    }

    fn encode<T: Serialize>(&self, draft: &mut Draft, items: &[T]) -> Result<(), Summary> {
        file::encode_all(&mut draft.0, items, &mut draft.1)
    }

    fn finish(&self, Draft(encoder, mut rows): Draft) -> io::Result<Vec<u8>> {
        rows.splice(..0, Encode::<()>::preamble(&encoder).bytes);
        Ok(rows)
    }
}
