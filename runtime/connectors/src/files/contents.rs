//! A file's bytes, for a format that reads them on a thread of its own.

use std::collections::VecDeque;
use std::io::{self, Read};
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use bytes::{Buf, Bytes, BytesMut};
use steadline::Summary;
use tokio::sync::{mpsc, oneshot};

use super::decompressed;

/// The most that one request asks for, which is also the most that a retry fetches again.
const CHUNK: u64 = 4 << 20;
/// How many chunks are on their way while one is read.
const CHUNKS_AHEAD: usize = 3;

/// A read for the source's own task to make, so that its retries are that node's.
pub(super) struct Fetch {
    /// The file's place in the listing.
    pub(super) file: usize,
    pub(super) range: Range<u64>,
    pub(super) reply: oneshot::Sender<Bytes>,
}

/// A file that a [`Format`](super::Format) is reading, wherever it is kept. Reads block, and have
/// been retried by the time that they fail.
#[derive(Debug, Clone)]
pub struct Contents {
    pub(crate) path: Arc<Path>,
    pub(super) file: usize,
    pub(super) size: u64,
    pub(super) fetches: mpsc::UnboundedSender<Fetch>,
    /// All of a small file, which was fetched before its turn.
    pub(super) whole: Option<Bytes>,
    /// How many of its bytes the format has taken or passed over.
    pub(super) taken: Arc<AtomicU64>,
}

impl Contents {
    /// The whole file, decompressed if it is gzip or zstd.
    pub fn stream(self) -> impl Read + Send {
        decompressed(Box::new(self.stored(0)))
    }

    /// Its length as it is stored.
    pub fn size(&self) -> u64 {
        self.size
    }

    /// Some of it as it is stored. Each call may be a request, so ask for megabytes.
    ///
    /// # Errors
    ///
    /// If the range is not within the file, or the run has ended.
    pub fn range(&self, range: Range<u64>) -> io::Result<Bytes> {
        if range.start > range.end || range.end > self.size {
            let words = Summary::new("it is cut short or damaged");
            return Err(io::Error::new(io::ErrorKind::UnexpectedEof, words));
        }
        let length = range.end - range.start;
        self.taken.fetch_add(length, Relaxed);
        let mut chunks = Chunks::new(self.clone(), range);
        if length <= CHUNK {
            return chunks.next();
        }
        let mut bytes = BytesMut::with_capacity(length as usize);
        while bytes.len() < length as usize {
            bytes.extend_from_slice(&chunks.next()?);
        }
        Ok(bytes.freeze())
    }

    /// The file as it is stored, from this offset on.
    pub(crate) fn stored(self, start: u64) -> impl Read + Send {
        self.taken.store(start, Relaxed);
        let rest = start..self.size;
        Stored(Bytes::new(), Chunks::new(self, rest))
    }

    pub(super) fn ask(&self, range: Range<u64>) -> Pending {
        let (file, (reply, bytes)) = (self.file, oneshot::channel());
        match &self.whole {
            Some(whole) => _ = reply.send(whole.slice(range.start as usize..range.end as usize)),
            None => _ = self.fetches.send(Fetch { file, range, reply }),
        }
        Pending(bytes)
    }
}

pub(super) struct Pending(oneshot::Receiver<Bytes>);

impl Pending {
    pub(super) fn wait(self) -> io::Result<Bytes> {
        (self.0.blocking_recv()).map_err(|_| io::ErrorKind::BrokenPipe.into())
    }
}

struct Chunks {
    file: Contents,
    asked: VecDeque<Pending>,
    unasked: Range<u64>,
}

impl Chunks {
    fn new(file: Contents, unasked: Range<u64>) -> Self {
        Self {
            file,
            asked: VecDeque::new(),
            unasked,
        }
    }

    /// It is empty at the end.
    fn next(&mut self) -> io::Result<Bytes> {
        while self.asked.len() <= CHUNKS_AHEAD && !self.unasked.is_empty() {
            let start = self.unasked.start;
            self.unasked.start = self.unasked.end.min(start + CHUNK);
            (self.asked).push_back(self.file.ask(start..self.unasked.start));
        }
        (self.asked.pop_front()).map_or(Ok(Bytes::new()), Pending::wait)
    }
}

struct Stored(Bytes, Chunks);

impl Read for Stored {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let Self(chunk, rest) = self;
        if chunk.is_empty() {
            *chunk = rest.next()?;
        }
        let read = chunk.reader().read(buffer)?;
        rest.file.taken.fetch_add(read as u64, Relaxed);
        Ok(read)
    }
}
