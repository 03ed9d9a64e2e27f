//! JSON Lines files: one JSON value on each line.
//!
//! ```no_run
//! use steadline::Pipeline;
//! use steadline_connectors::jsonl;
//!
//! #[derive(serde::Deserialize, serde::Serialize)]
//! struct Order {
//!     id: u64,
//!     paid: bool,
//! }
//!
//! # async fn run() -> Result<(), steadline::RunError> {
//! Pipeline::new(jsonl::source::<Order>("orders.jsonl"))
//!     .filter(|order| !order.paid)
//!     .to(jsonl::sink("unpaid.jsonl"))
//!     .run()
//!     .await?;
//! # Ok(())
//! # }
//! ```

mod json;
mod lines;

use std::io;
use std::path::PathBuf;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use steadline::{BatchSink, BatchSinkNode, SourceNode, Summary};

use self::json::from_line;
pub(crate) use self::json::to_line;
pub(crate) use self::lines::Lines;
pub use crate::Error;
use crate::file::input_options;
use crate::file::{self, Encode, FileRecords, FileSource, Input, Mode, Problem, Target};
use crate::files::{self, Contents, Format, Location, Records};
use crate::json::NotFinite;

/// Reads a `T` from each line of a file, a folder or a glob. Blank lines are passed over, and a
/// malformed one is rejected with its text and a [`FileError`](crate::FileError). [`Reader`] has the
/// options.
pub fn source<T: for<'de> Deserialize<'de> + Send + 'static>(
    path: impl Into<Location>,
) -> SourceNode<FileRecords<T>> {
    Reader::new(path).source()
}

/// Writes one line for each item, compressed if the name ends with `.gz` or `.zst`.
///
/// The lines go to `NAME.partial`, which takes the place of `NAME` only when the run completes. So
/// it refuses the items of a queue, which need [`append`].
pub fn sink<T: Serialize + Sync + 'static>(
    path: impl Into<PathBuf>,
) -> BatchSinkNode<impl BatchSink<Item = T>> {
    Target::new(path.into(), Mode::Replace).sink(Json)
}

/// Adds one line for each item to the end of a file. Each is on disk before it is settled, so this
/// is the sink for input that cannot be read again, such as a queue.
pub fn append<T: Serialize + Sync + 'static>(
    path: impl Into<PathBuf>,
) -> BatchSinkNode<impl BatchSink<Item = T>> {
    Target::new(path.into(), Mode::Append { private: false }).sink(Json)
}

/// A JSON Lines [`source`] with options.
#[derive(Debug, Clone)]
#[must_use]
pub struct Reader {
    location: Location,
    input: Input,
}

impl Reader {
    /// Names a file, a folder or a glob. It is opened when the run starts.
    pub fn new(path: impl Into<Location>) -> Self {
        let location = path.into();
        let input = Input::new(location.shown());
        Self { location, input }
    }

    input_options!(input);

    /// The node, which is named after the file.
    pub fn source<T: for<'de> Deserialize<'de> + Send + 'static>(
        self,
    ) -> SourceNode<FileRecords<T>> {
        let Self { location, input } = self;
        let max_record = input.max_record;
        let one = FileSource::new(input.clone(), move |text, _| {
            Ok(Lines::new(text, max_record, from_line::<T>))
        });
        files::text_source(location, JsonLines { input }, one)
    }
}

/// JSON Lines as a [`Format`], for [`Parts`](files::Parts).
#[derive(Debug, Clone)]
pub struct JsonLines {
    input: Input,
}

impl JsonLines {
    /// The format.
    pub fn new() -> Self {
        let input = Input::new(PathBuf::new());
        Self { input }
    }
}

impl Default for JsonLines {
    fn default() -> Self {
        Self::new()
    }
}

impl Format for JsonLines {
    const EXTENSION: &'static str = "jsonl";

    type Draft = Vec<u8>;

    fn read<T: DeserializeOwned + Send + 'static>(
        &self,
        file: Contents,
        after: u64,
        out: &mut Records<T>,
    ) -> io::Result<()> {
        let lines = |text| Ok(Lines::new(text, self.input.max_record, from_line::<T>));
        file::read_text(&self.input, file, (after, out), lines)
    }

    fn begin(&self) -> Result<Vec<u8>, Error> {
        Ok(Vec::new())
    }

    fn encode<T: Serialize>(&self, lines: &mut Vec<u8>, items: &[T]) -> Result<(), Summary> {
        file::encode_all(&mut Json, items, lines)
    }

    fn finish(&self, lines: Vec<u8>) -> io::Result<Vec<u8>> {
        Ok(lines)
    }
}

struct Json;

impl<T: Serialize> Encode<T> for Json {
    fn encode(&mut self, item: &T, out: &mut Vec<u8>) -> Result<(), Problem> {
        to_line(item, NotFinite::Fails, out)
    }
}
