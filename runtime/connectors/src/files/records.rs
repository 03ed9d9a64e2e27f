//! The way from a format's thread to its source node.

use std::sync::atomic::Ordering::Relaxed;
use std::{fmt, io, mem};

use steadline::Summary;
use tokio::sync::mpsc;

use super::Contents;
use crate::file::{BLOCK_BYTES, BLOCK_RECORDS, Block, Landmark, Problem};

/// Some records of one file.
pub(super) struct Parsed<T> {
    pub(super) block: Block<T>,
    /// It comes before them all.
    pub(super) landmark: Landmark,
    /// The file's place in the listing.
    pub(super) file: usize,
    /// The file has no later record.
    pub(super) is_last: bool,
    /// About how many of its bytes have been read.
    pub(super) taken: u64,
}

/// Where a [`Format`](super::Format) puts the records of a file.
///
/// Each has a position, which is above 0 and above that of the record before, and is the same in
/// every run. The offset of the record's end is best, since it also bounds the bytes held in memory.
pub struct Records<T> {
    file: Contents,
    out: mpsc::Sender<Parsed<T>>,
    pub(crate) block: Block<T>,
    /// Where a format of text could begin again, to reach the records in `block`.
    pub(crate) landmark: Landmark,
    /// The block before. It waits until it is known whether the file ends with it, so that the position
    /// of a file's last record can say that the file is finished.
    held: Option<(Block<T>, Landmark)>,
    /// Earlier runs have finished the records up to this position.
    after: u64,
    /// The position at which `block` is full.
    limit: u64,
}

impl<T: Send> Records<T> {
    /// Sends an item, and waits if the pipeline is full.
    ///
    /// # Errors
    ///
    /// If the run has ended. Return the error.
    #[inline]
    pub fn push(&mut self, item: T, position: u64) -> io::Result<()> {
        if position > self.after {
            self.block.push(item, position);
        }
        self.flush_if_full(position)
    }

    /// Reports a malformed record, which meets the node's `on_item_failure`. `raw` is its text.
    ///
    /// # Errors
    ///
    /// If the run has ended. Return the error.
    pub fn reject(&mut self, raw: String, why: Summary, position: u64) -> io::Result<()> {
        let error = Problem::Format(why).of_item(&self.file.path, None);
        if position > self.after {
            self.block.reject(raw, error, position);
        }
        self.flush_if_full(position)
    }

    #[inline]
    fn flush_if_full(&mut self, position: u64) -> io::Result<()> {
        if self.block.len() < BLOCK_RECORDS && position < self.limit {
            return Ok(());
        }
        self.limit = position.saturating_add(BLOCK_BYTES);
        self.flush()
    }

    pub(super) fn new(
        file: Contents,
        (after, landmark): (u64, Landmark),
        out: mpsc::Sender<Parsed<T>>,
    ) -> Self {
        Self {
            file,
            out,
            block: Block::default(),
            landmark,
            held: None,
            after,
            limit: after.saturating_add(BLOCK_BYTES),
        }
    }

    /// Ends the block, if it has a record.
    pub(crate) fn flush(&mut self) -> io::Result<()> {
        if self.block.len() == 0 {
            return Ok(());
        }
        let unmade = self.block.unmade.as_ref().map_or(0, |it| it.count);
        let next = Block::with_capacity(self.block.len() - unmade);
        let block = mem::replace(&mut self.block, next);
        let earlier = self.held.replace((block, self.landmark));
        earlier.map_or(Ok(()), |block| self.send(block, false))
    }

    /// Sends what is left. The file `is_whole` unless the format has failed.
    pub(super) fn end(mut self, is_whole: bool) -> io::Result<()> {
        self.flush()?;
        let (last, passed_over) = (self.held.take(), mem::take(&mut self.block));
        last.map_or(Ok(()), |block| self.send(block, is_whole))?;
        self.send((passed_over, self.landmark), is_whole)
    }

    fn send(&self, (block, landmark): (Block<T>, Landmark), is_last: bool) -> io::Result<()> {
        let parsed = Parsed {
            block,
            landmark,
            file: self.file.file,
            is_last,
            taken: self.file.taken.load(Relaxed),
        };
        (self.out.blocking_send(parsed)).map_err(|_| io::ErrorKind::BrokenPipe.into())
    }
}

impl<T> fmt::Debug for Records<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Records").field(&self.file.path).finish()
    }
}
