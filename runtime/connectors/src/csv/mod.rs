//! CSV files, as programs write them and as people save them.
//!
//! ```no_run
//! use steadline::Pipeline;
//! use steadline_connectors::csv::{self, Audience};
//!
//! #[derive(serde::Deserialize, serde::Serialize)]
//! struct Order {
//!     id: u64,
//!     paid: bool,
//! }
//!
//! # async fn run() -> Result<(), steadline::RunError> {
//! Pipeline::new(csv::source::<Order>("orders.csv"))
//!     .filter(|order| !order.paid)
//!     .to(csv::sink("unpaid.csv", Audience::Spreadsheet))
//!     .run()
//!     .await?;
//! # Ok(())
//! # }
//! ```

mod cell;
mod de;
mod format;
mod header;
mod items;
mod marks;
mod notation;
mod reader;
mod rows;
mod ser;
mod sheet;
mod table;
mod untyped;
mod writer;

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use steadline::{BatchSink, BatchSinkNode, SourceNode};

use crate::file::FileRecords;
use crate::files::Location;

pub use self::format::Csv;
pub use self::reader::Reader;
pub use self::writer::{Audience, Writer};
pub use crate::Error;

/// Reads a `T` from each row of a file, a folder or a glob. [`Reader`] has the options.
///
/// The delimiter and the header are found by the names of `T`'s fields, in any order, case or
/// spacing. A title above the header and empty rows are passed over. A malformed row is rejected
/// with its text and a [`FileError`](crate::FileError); a missing column fails the run.
pub fn source<T: for<'de> Deserialize<'de> + Send + 'static>(
    path: impl Into<Location>,
) -> SourceNode<FileRecords<T>> {
    Reader::new(path).source()
}

/// Writes a header, and one row for each item, compressed if the name ends with `.gz` or `.zst`.
/// [`Writer`] has the options.
///
/// The rows go to `NAME.partial`, which takes the place of `NAME` only when the run completes. So
/// it refuses the items of a queue, which need [`append`].
pub fn sink<T: Serialize + Sync + 'static>(
    path: impl Into<PathBuf>,
    audience: Audience,
) -> BatchSinkNode<impl BatchSink<Item = T>> {
    Writer::new(path, audience).sink()
}

/// Adds one row for each item to the end of a file, under the header that the file has. Each is on
/// disk before it is settled, so this is the sink for input that cannot be read again, such as a
/// queue. [`Writer::append`] has the options.
pub fn append<T: Serialize + Sync + 'static>(
    path: impl Into<PathBuf>,
    audience: Audience,
) -> BatchSinkNode<impl BatchSink<Item = T>> {
    Writer::new(path, audience).append().sink()
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum Fault {
    #[error("the `delimiter` must be a tab, a space or ASCII punctuation other than a quote")]
    BadDelimiter,
    #[error("is empty, with not even a header")]
    Empty,
    #[error(
        "no header names any of the columns `{}`; if the file has none, set `columns`, or else \
         check its `delimiter`", .0.join("`, `")
    )]
    NoHeader(&'static [&'static str]),
    #[error("both {0:?} and {1:?} could be the delimiter; set `delimiter`")]
    TwoDelimiters(char, char),
    #[error(
        "a row above the header on line {0} reads as data; remove it, or set `header_line({0})`"
    )]
    DataAboveHeader(u64),
    #[error("the header does not end within the first MiB; a quote in it may not be closed")]
    LongHeader,
    #[error("the header has no column `{0}`")]
    MissingColumn(&'static str),
    #[error("the header has more than one column `{0}`")]
    RepeatedColumn(String),
    #[error("column {0} of the header has the name of an earlier one")]
    RepeatedName(usize),
    #[error("line {0} reads as data, not as a header; set `columns`, or `header_line({0})`")]
    HeaderIsData(u64),
    #[error("the item's fields have no names to make a header from; set `columns`")]
    Unnamed,
    #[error("the row should have {expected} fields, and has {found}")]
    Width { found: usize, expected: usize },
    /// The field, and whether the file may have no quoting.
    #[error(
        "a quote in field {field} is not closed, or has text outside it{hint}",
        field = .0,
        hint = if *.1 { "; if the file has no quoting, set `quoting(false)`" } else { "" }
    )]
    Quote(usize, bool),
    #[error(
        "quotes join several lines, each of which could be a row; set `quoting(false)` if they are \
         rows, or `quoting(true)` if they are one"
    )]
    JoinedRows,
    #[error(
        "the rows from line {1} on are wider than line {0}; set `header_line({1})`, or \
         `header_line({0})` if that is the header"
    )]
    WiderTable(u64, u64),
    #[error("`thousands` is the same as the decimal mark, which `decimal_comma` chooses")]
    BadThousands,
    #[error(
        "has another header than these rows need, or another `delimiter`; add them to a new file"
    )]
    OtherHeader,
    #[error(
        "ends with a row that has no line end, and may be cut short; end that row, or remove it"
    )]
    UnendedRow,
    #[error("the row repeats the header")]
    RepeatedHeader,
    #[error("the last row reads as a total; if it is data, set `keep_total`")]
    Total,
    #[error("the row below the header reads as units; if it is data, set `header_line({0})`")]
    Units(u64),
    #[error("line {0} has gaps, so it may name groups of columns; set `header_line`")]
    GapsInHeader(u64),
}

fn check_delimiter(delimiter: u8) -> Result<u8, Fault> {
    let usable = matches!(delimiter, b'\t' | b' ') || delimiter.is_ascii_punctuation();
    (usable && delimiter != b'"')
        .then_some(delimiter)
        .ok_or(Fault::BadDelimiter)
}
