//! What a place that keeps files has to do.

use std::ops::Range;
use std::path::PathBuf;
use std::pin::Pin;
use std::time::SystemTime;

use bytes::Bytes;

use crate::Error;

pub(crate) type Call<'a, T> = Pin<Box<dyn Future<Output = Result<T, Error>> + Send + 'a>>;

/// Keeps files by name, with `/` between folders. A call that fails has been retried if that could
/// help, and is no item's fault.
pub(crate) trait Store: Send + Sync {
    /// What an error calls a file.
    fn shown(&self, name: &str) -> PathBuf;

    /// The file of this name, if there is one.
    fn find<'a>(&'a self, name: &'a str) -> Call<'a, Option<Object>>;

    /// The files in `folder` in any order, and with `deep` those in the folders below it too.
    /// `folder` is empty or ends with `/`, and has no files if it does not exist.
    fn list<'a>(&'a self, folder: &'a str, deep: bool) -> Call<'a, Vec<Object>>;

    /// It fails if the file has changed since it was listed. The range is not empty. `room` is
    /// empty, and the bytes are put in its memory.
    fn read<'a>(&'a self, file: &'a Object, range: Range<u64>, room: Vec<u8>) -> Call<'a, Bytes>;

    /// Makes or replaces a file for good. No reader sees only some of it under this name.
    fn write<'a>(&'a self, name: &'a str, bytes: Bytes) -> Call<'a, ()>;

    /// Removes a file for good. It succeeds if there is none.
    fn delete<'a>(&'a self, name: &'a str) -> Call<'a, ()>;
}

/// A file in a [`Store`].
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Object {
    pub(crate) name: String,
    pub(crate) size: u64,
    pub(crate) modified: SystemTime,
    /// What changes whenever the file does, such as an ETag, if the store has that.
    pub(crate) version: Option<String>,
}
