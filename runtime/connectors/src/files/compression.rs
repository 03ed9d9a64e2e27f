//! gzip and zstd. A reader goes by a file's first bytes, and a writer by what it is told.

use std::borrow::Cow;
use std::io::{self, Cursor, ErrorKind, Read};
use std::mem;
use std::path::Path;

use serde::{Deserialize, Serialize};
use steadline::Summary;

type Stream = Box<dyn Read + Send>;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Compression {
    #[default]
    Plain,
    Gzip,
    Zstd,
}

impl Compression {
    pub(crate) fn of_name(path: &Path) -> Self {
        let has =
            |extension| (path.extension()).is_some_and(|it| it.eq_ignore_ascii_case(extension));
        match (has("gz"), has("zst") || has("zstd")) {
            (true, _) => Self::Gzip,
            (_, true) => Self::Zstd,
            _ => Self::Plain,
        }
    }

    /// `None` if it takes more bytes to tell.
    pub(crate) fn of_start(start: &[u8]) -> Option<Self> {
        match start {
            [0x1f, 0x8b, ..] => Some(Self::Gzip),
            // The second is a frame to skip, with which pzstd begins.
            [0x28, 0xb5, 0x2f, 0xfd] | [0x50..=0x5f, 0x2a, 0x4d, 0x18] => Some(Self::Zstd),
            [] | [0x1f | 0x28 | 0x50..=0x5f] => None,
            [0x28, 0xb5] | [0x28, 0xb5, 0x2f] | [0x50..=0x5f, 0x2a] | [_, 0x2a, 0x4d] => None,
            _ => Some(Self::Plain),
        }
    }

    pub(crate) fn is_plain(&self) -> bool {
        *self == Self::Plain
    }

    pub(crate) fn suffix(self) -> &'static str {
        match self {
            Self::Plain => "",
            Self::Gzip => ".gz",
            Self::Zstd => ".zst",
        }
    }

    /// Refuses a file that was cut too short to show the compression that its name promises.
    pub(crate) fn check_length(path: &Path, length: u64) -> io::Result<()> {
        match Self::of_name(path) {
            named @ (Self::Gzip | Self::Zstd) if length < 4 => Err(named.fault("is cut short")),
            _ => Ok(()),
        }
    }

    /// `text` as one gzip member or zstd frame.
    pub(crate) fn member<'a>(self, text: impl Into<Cow<'a, [u8]>>) -> io::Result<Cow<'a, [u8]>> {
        let text = text.into();
        match self {
            Self::Plain => Ok(text),
            #[cfg(feature = "gzip")]
            Self::Gzip => {
                let mut out = flate2::write::GzEncoder::new(Vec::new(), Default::default());
                io::Write::write_all(&mut out, &text)?;
                out.finish().map(Cow::Owned)
            }
            #[cfg(feature = "zstd")]
            Self::Zstd => {
                let mut out = zstd::bulk::Compressor::new(zstd::DEFAULT_COMPRESSION_LEVEL)?;
                out.include_checksum(true)?;
                out.compress(&text).map(Cow::Owned)
            }
            #[cfg(not(all(feature = "gzip", feature = "zstd")))]
            _ => Err(self.missing()),
        }
    }

    /// It reads every member or frame, and not only the first.
    fn decoder(self, bytes: Stream) -> io::Result<Stream> {
        match self {
            Self::Plain => Ok(bytes),
            #[cfg(feature = "gzip")]
            Self::Gzip => Ok(Box::new(flate2::read::MultiGzDecoder::new(bytes))),
            #[cfg(feature = "zstd")]
            Self::Zstd => Ok(Box::new(zstd::Decoder::new(bytes)?)),
            #[cfg(not(all(feature = "gzip", feature = "zstd")))]
            _ => Err(self.missing()),
        }
    }

    fn name(self) -> &'static str {
        match self {
            Self::Plain => "plain",
            Self::Gzip => "gzip",
            Self::Zstd => "zstd",
        }
    }

    #[cfg(not(all(feature = "gzip", feature = "zstd")))]
    fn missing(self) -> io::Error {
        let name = self.name();
        self.fault(&format!(
            "needs the feature `{name}` of steadline-connectors"
        ))
    }

    fn fault(self, what: &str) -> io::Error {
        let words = Summary::new(format!("its {} stream {what}", self.name()));
        io::Error::new(ErrorKind::InvalidData, words)
    }
}

/// `bytes`, decompressed if they are compressed. None is read before the first call.
pub(crate) fn decompressed(bytes: Stream) -> Stream {
    let (start, found) = (Vec::new(), None);
    Box::new(Decompressed {
        bytes,
        start,
        found,
    })
}

struct Decompressed {
    bytes: Stream,
    start: Vec<u8>,
    found: Option<Compression>,
}

impl Decompressed {
    /// It takes one byte at a time, since a pipe's next may be long in coming.
    fn find(&mut self) -> io::Result<Compression> {
        let found = loop {
            match Compression::of_start(&self.start) {
                Some(found) => break found,
                None if (&mut self.bytes).take(1).read_to_end(&mut self.start)? > 0 => {}
                None => break Compression::Plain,
            }
        };
        let rest = mem::replace(&mut self.bytes, Box::new(io::empty()));
        self.bytes = found.decoder(Box::new(Cursor::new(self.start.clone()).chain(rest)))?;
        Ok(*self.found.insert(found))
    }
}

impl Read for Decompressed {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let found = self.found.map_or_else(|| self.find(), Ok)?;
        self.bytes.read(buffer).map_err(|error| match error.kind() {
            _ if found.is_plain() => error,
            ErrorKind::UnexpectedEof => found.fault("is cut short"),
            ErrorKind::InvalidInput | ErrorKind::Other => found.fault("is damaged"),
            _ => error,
        })
    }
}
