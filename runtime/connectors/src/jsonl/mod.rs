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

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use steadline::{BatchSink, BatchSinkNode, SourceNode};

use self::json::from_line;
pub(crate) use self::json::to_line;
pub(crate) use self::lines::Lines;
pub use crate::Error;
use crate::file::{self, Encode, FileRecords, Input, Mode, Problem, Target, input_options};
use crate::json::NotFinite;
use crate::survey;

/// Reads a `T` from each line. Blank lines are passed over, and a malformed one is rejected with
/// its text and a [`FileError`](crate::FileError). [`Reader`] has the options.
pub fn source<T: for<'de> Deserialize<'de> + Send + 'static>(
    path: impl Into<PathBuf>,
) -> SourceNode<FileRecords<T>> {
    Reader::new(path).source()
}

/// Writes one line for each item.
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
    input: Input,
}

impl Reader {
    /// Names the file. It is opened when the run starts.
    pub fn new(path: impl Into<PathBuf>) -> Self {
        Self {
            input: Input::new(path.into()),
        }
    }

    input_options!(input);

    /// The node, which is named after the file.
    pub fn source<T: for<'de> Deserialize<'de> + Send + 'static>(
        self,
    ) -> SourceNode<FileRecords<T>> {
        let parse = |line: &[u8]| Ok(Some(from_line(line).map_err(Box::new)));
        let max_record = self.input.max_record;
        file::source(self.input, move |text, _| {
            Ok(Lines::new(text, max_record, parse))
        })
    }
}

struct Json;

impl<T: Serialize> Encode<T> for Json {
    fn bytes(item: &T) -> usize {
        survey::size(item)
    }

    fn encode(&mut self, item: &T, out: &mut Vec<u8>) -> Result<(), Problem> {
        to_line(item, NotFinite::Fails, out)
    }
}
