//! What a file format has to do.

use std::io;

use serde::Serialize;
use serde::de::DeserializeOwned;
use steadline::Summary;

use super::{Contents, Records};
use crate::Error;

/// Turns a file into items, and items into a file.
///
/// It knows nothing of places, compression, retries or checkpoints. An error's text is shown only if
/// it is a [`Summary`], which must quote no value.
pub trait Format: Send + Sync + 'static {
    /// How the name of a part ends, without the dot.
    const EXTENSION: &'static str;

    /// Whether its files are compressed inside, so that gzip or zstd around one is a mistake.
    const IS_COMPRESSED: bool = false;

    /// The items of one file that have been encoded so far.
    type Draft: Send + 'static;

    /// Gives `out` the records of `file`, on a thread that may block. Those up to the position `after`
    /// are finished, so it need not read them, and `out` drops them if it does.
    ///
    /// # Errors
    ///
    /// If the file cannot be read any further, which fails the run. A file that is cut short is such
    /// an error, wherever the format can tell.
    fn read<T: DeserializeOwned + Send + 'static>(
        &self,
        file: Contents,
        after: u64,
        out: &mut Records<T>,
    ) -> io::Result<()>;

    /// Starts a file. It is also called as a sink opens.
    ///
    /// # Errors
    ///
    /// If the format's settings cannot work.
    fn begin(&self) -> Result<Self::Draft, Error>;

    /// Adds up to about a thousand items. It runs on an async thread, so slow work belongs in
    /// [`finish`](Self::finish).
    ///
    /// # Errors
    ///
    /// If any of them cannot be written. `draft` must then hold none of them, and each is tried alone.
    fn encode<T: Serialize>(&self, draft: &mut Self::Draft, items: &[T]) -> Result<(), Summary>;

    /// Makes the whole file, on a thread that may block.
    ///
    /// # Errors
    ///
    /// If it cannot, which fails the run.
    fn finish(&self, draft: Self::Draft) -> io::Result<Vec<u8>>;
}
