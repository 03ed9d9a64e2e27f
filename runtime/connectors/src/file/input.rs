//! A file to read, and the options that every format has.

use std::fmt;
use std::fs::File;
use std::io::Read;
use std::path::PathBuf;
use std::sync::Arc;

use encoding_rs::{Encoding, UTF_8};

use super::{Problem, Text};

type Bytes = Box<dyn Read + Send>;

#[derive(Clone)]
pub(crate) struct Input {
    pub(crate) path: PathBuf,
    /// `None` for a label that is not known.
    pub(crate) encoding: Option<&'static Encoding>,
    pub(crate) max_record: usize,
    pub(crate) through: Arc<dyn Fn(Bytes) -> Bytes + Send + Sync>,
}

impl Input {
    pub(crate) fn new(path: PathBuf) -> Self {
        Self {
            path,
            encoding: Some(UTF_8),
            max_record: 16 << 20,
            through: Arc::new(|bytes| bytes),
        }
    }

    pub(super) fn open(&self) -> Result<Text, Problem> {
        let encoding = self.encoding.ok_or(Problem::UnknownEncoding)?;
        let file = File::open(&self.path).map_err(Problem::Read)?;
        let metadata = file.metadata().map_err(Problem::Read)?;
        // A job that appends to its own input, as a replay may, must still come to an end.
        let length = metadata.is_file().then_some(metadata.len());
        let bytes = Box::new(file.take(length.unwrap_or(u64::MAX)));
        Ok(Text::new((self.through)(bytes), encoding))
    }
}

impl fmt::Debug for Input {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.path.fmt(f)
    }
}

/// The methods of a builder that has an `input`.
macro_rules! input_options {
    () => {
        /// The encoding of a file with no byte-order mark, by its
        /// [label](https://encoding.spec.whatwg.org/#names-and-labels), such as `"windows-1252"`.
        /// The default is UTF-8.
        pub fn encoding(mut self, label: &str) -> Self {
            self.input.encoding = encoding_rs::Encoding::for_label_no_replacement(label.as_bytes());
            self
        }

        /// The longest record, in bytes of UTF-8. A longer one fails the run. The default is 16 MiB.
        pub fn max_record(mut self, bytes: usize) -> Self {
            self.input.max_record = bytes;
            self
        }

        /// Reads the file through an adapter, such as a decompressor.
        pub fn through<R: std::io::Read + Send + 'static>(
            mut self,
            adapter: impl Fn(Box<dyn std::io::Read + Send>) -> R + Send + Sync + 'static,
        ) -> Self {
            self.input.through = std::sync::Arc::new(move |bytes| Box::new(adapter(bytes)));
            self
        }
    };
}

pub(crate) use input_options;
