//! How much of a file has been read.

use std::fs::File;
use std::io::{self, Read};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

use steadline::Summary;

pub(super) struct Meter {
    /// The file's length when it was opened, if it has one.
    length: Option<u64>,
    bytes_read: AtomicU64,
    text_read: AtomicU64,
    transcoded: AtomicBool,
}

impl Meter {
    pub(super) fn new(length: Option<u64>) -> Arc<Self> {
        Arc::new(Self {
            length,
            bytes_read: AtomicU64::new(0),
            text_read: AtomicU64::new(0),
            transcoded: AtomicBool::new(false),
        })
    }

    pub(super) fn note_text(&self, bytes: usize) {
        self.text_read.fetch_add(bytes as u64, Relaxed);
    }

    pub(super) fn note_transcoded(&self) {
        self.transcoded.store(true, Relaxed);
    }

    /// Whether the text is other than the file's own bytes. It is known once any has been read.
    #[inline]
    pub(super) fn is_transcoded(&self) -> bool {
        self.transcoded.load(Relaxed)
    }

    /// How long the whole text will be, if the rest decodes as the start did.
    pub(super) fn text_length(&self) -> Option<u64> {
        let scaled = u128::from(self.length?) * u128::from(self.text_read.load(Relaxed));
        let length = scaled.checked_div(self.bytes_read.load(Relaxed).into())?;
        length.try_into().ok()
    }
}

/// Reads exactly the length that the file had. A job that appends to its own input, as a replay
/// may, still comes to an end, and one whose input is truncated does not pass for complete.
pub(super) struct Metered(pub(super) File, pub(super) Arc<Meter>);

impl Read for Metered {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let Self(file, meter) = self;
        let left = meter.length.map(|it| it - meter.bytes_read.load(Relaxed));
        let read = file.take(left.unwrap_or(u64::MAX)).read(buffer)?;
        if read == 0 && !buffer.is_empty() && left.is_some_and(|left| left > 0) {
            let shrunk = Summary::new("the file was cut short while it was being read");
            return Err(io::Error::new(io::ErrorKind::InvalidData, shrunk));
        }
        meter.bytes_read.fetch_add(read as u64, Relaxed);
        Ok(read)
    }
}
