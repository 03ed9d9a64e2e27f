//! One file of text: records in, lines out, and the errors of all files. [`crate::files`] has
//! folders, buckets and parts.
//!
//! A format only turns text into records, or items into lines. Everything that touches the disk is
//! here, and runs off the async threads one block at a time.

#![cfg_attr(
    not(any(feature = "csv", feature = "jsonl")),
    allow(unused, reason = "only the formats of text use all of it")
)]

mod block;
mod boxed;
mod destination;
pub(crate) mod disk;
mod error;
mod input;
mod later;
mod marks;
mod meter;
mod pipe;
mod refused;
mod reservation;
mod sink;
mod snapshot;
mod source;
mod stretch;
mod text;
mod working;

use std::path::Path;

use steadline::Failure;

pub(crate) use block::{BLOCK_BYTES, BLOCK_RECORDS, Block, MADE_AT_ONCE, Unmade};
pub(crate) use boxed::FileRecords;
pub(crate) use destination::{Existing, Mode};
pub use error::FileError;
pub(crate) use error::{Problem, Unfit};
pub(crate) use input::{Input, input_options};
pub(crate) use later::{Kept, Made};
pub(crate) use pipe::start_reading;
pub(crate) use refused::Refused;
pub(crate) use sink::{Encode, Preamble, Target, encode_all};
pub(crate) use snapshot::Layout;
pub(crate) use source::{Entry, FileSource, Outlet, Records};
pub(crate) use stretch::{Landmark, read_text};
pub(crate) use text::Text;
#[cfg(feature = "csv")]
pub(crate) use {stretch::SAMPLE_BYTES, text::MARK};

/// A file's node is named after the file.
pub(crate) fn node_name(path: &Path) -> String {
    let name = path.file_name().unwrap_or(path.as_os_str());
    name.to_string_lossy().into_owned()
}

/// `Unit Price`, `unit_price` and `unitPrice` are one name for a column.
#[cfg(any(feature = "csv", feature = "parquet"))]
pub(crate) fn fold(name: &str) -> String {
    let letters = name
        .chars()
        .filter(|&it| !it.is_whitespace() && !matches!(it, '_' | '-'));
    letters.flat_map(char::to_lowercase).collect()
}

pub(crate) async fn off_thread<T: Send + 'static>(
    path: &Path,
    work: impl FnOnce() -> Result<T, Problem> + Send + 'static,
) -> Result<T, Failure> {
    let done = tokio::task::spawn_blocking(work).await?;
    Ok(done.map_err(|problem| problem.at(path, None))?)
}
