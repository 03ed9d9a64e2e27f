//! A file to read, and the options that every format has.

use std::fmt;
use std::fs::File;
use std::hash::Hasher;
use std::io::{self, BufRead, BufReader, Read, Seek};
use std::path::PathBuf;
use std::sync::Arc;

use encoding_rs::{Encoding, UTF_8};
use serde::{Deserialize, Serialize};
use twox_hash::XxHash3_64;

use super::meter::{Meter, Metered};
use super::pipe::{Bell, Pipe};
use super::{Problem, Text, text};
use crate::files::{Compression, decompressed};

type Bytes = Box<dyn Read + Send>;

#[derive(Clone)]
pub(crate) struct Input {
    pub(crate) path: PathBuf,
    /// `None` for a label that is not known.
    pub(crate) encoding: Option<&'static Encoding>,
    pub(crate) max_record: usize,
    pub(crate) through: Option<Arc<dyn Fn(Bytes) -> Bytes + Send + Sync>>,
}

impl Input {
    pub(crate) fn new(path: PathBuf) -> Self {
        Self {
            path,
            encoding: Some(UTF_8),
            max_record: 16 << 20,
            through: None,
        }
    }

    #[cfg(feature = "jsonl")]
    pub(crate) fn text(&self) -> Result<Text, Problem> {
        Ok(self.open(false, None)?.text)
    }

    /// A `resumable` job reads the file once more, for its fingerprint.
    pub(super) fn open(&self, resumable: bool, pipe: Option<Bell>) -> Result<Opened, Problem> {
        if resumable && pipe.is_some() {
            return Err(Problem::NotResumable);
        }
        let mut file = File::open(&self.path).map_err(Problem::Read)?;
        let metadata = file.metadata().map_err(Problem::Read)?;
        if metadata.is_file() {
            Compression::check_length(&self.path, metadata.len()).map_err(Problem::Read)?;
        }
        let fingerprint = resumable.then(|| Fingerprint::of(&mut file, metadata.len()));
        let fingerprint = fingerprint.transpose().map_err(Problem::Read)?;
        // Pipes and the like have no length.
        let meter = Meter::new(Some(metadata.len()).filter(|&it| it > 0 && metadata.is_file()));
        let bytes: Bytes = match pipe {
            Some(bell) => Box::new(Pipe(file, bell)),
            None => Box::new(Metered(file, meter.clone())),
        };
        Ok(Opened {
            text: self.decode(bytes, &meter)?,
            meter,
            fingerprint,
        })
    }

    pub(super) fn decode(&self, stored: Bytes, meter: &Arc<Meter>) -> Result<Text, Problem> {
        let encoding = self.encoding.ok_or(Problem::UnknownEncoding)?;
        let bytes = decompressed(match &self.through {
            Some(adapter) => adapter(stored),
            None => stored,
        });
        Ok(text::decode(bytes, encoding, meter))
    }
}

pub(super) struct Opened {
    pub(super) text: Text,
    pub(super) meter: Arc<Meter>,
    pub(super) fingerprint: Option<Fingerprint>,
}

/// A file's contents, whatever its name and times.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Fingerprint {
    length: u64,
    hash: u64,
}

impl Fingerprint {
    fn of(file: &mut File, length: u64) -> io::Result<Self> {
        let mut bytes = BufReader::with_capacity(128 << 10, file.take(length));
        let mut hasher = XxHash3_64::new();
        while let block @ [_, ..] = bytes.fill_buf()? {
            hasher.write(block);
            bytes.consume(bytes.buffer().len());
        }
        file.rewind()?;
        let hash = hasher.finish();
        Ok(Self { length, hash })
    }
}

impl fmt::Debug for Input {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.path.fmt(f)
    }
}

/// The methods of a builder that has an [`Input`] in this field.
macro_rules! input_options {
    ($($input:ident).+) => {
        /// The encoding of a file with no byte-order mark, by its
        /// [label](https://encoding.spec.whatwg.org/#names-and-labels), such as `"windows-1252"`.
        /// The default is UTF-8.
        pub fn encoding(mut self, label: &str) -> Self {
            self.$($input).+.encoding = encoding_rs::Encoding::for_label_no_replacement(label.as_bytes());
            self
        }

        /// The longest record, in bytes of UTF-8. A longer one fails the run. The default is 16 MiB.
        pub fn max_record(mut self, bytes: usize) -> Self {
            self.$($input).+.max_record = bytes;
            self
        }

        /// Reads the file through an adapter, such as one that decrypts it. gzip and zstd need none.
        pub fn through<R: std::io::Read + Send + 'static>(
            mut self,
            adapter: impl Fn(Box<dyn std::io::Read + Send>) -> R + Send + Sync + 'static,
        ) -> Self {
            self.$($input).+.through = Some(std::sync::Arc::new(move |bytes| Box::new(adapter(bytes))));
            self
        }
    };
}

pub(crate) use input_options;
