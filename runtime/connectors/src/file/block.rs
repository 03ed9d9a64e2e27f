//! Records that have been read and not yet sent, each with its position.
//!
//! An allocator is slow to take back on one thread what it gave out on another, and to reuse memory
//! that has left the cache. So where a format allows, its thread only splits or decodes, and the source's own task
//! makes a few items at a time, just before it sends them.

use std::mem;

use steadline::{Closed, Failure};

use super::Outlet;
use crate::Error;

/// A block ends with whichever of these it reaches first.
pub(crate) const BLOCK_RECORDS: usize = 16 << 10;
pub(crate) const BLOCK_BYTES: u64 = 1 << 20;

/// How many items are made before they are sent together.
pub(crate) const MADE_AT_ONCE: usize = 256;

pub(crate) struct Block<T> {
    pub(super) items: Vec<T>,
    ends: Vec<u64>,
    rejected: Vec<Rejected>,
    /// How many were passed over after the last that was rejected.
    pub(super) passed_over: u64,
    /// They come after all the others.
    pub(crate) unmade: Option<Unmade<T>>,
    /// Earlier items, whose memory goes to the next ones.
    spent: Vec<T>,
}

/// Records whose items have yet to be made.
pub(crate) struct Unmade<T> {
    pub(crate) count: usize,
    /// The position of the last.
    pub(crate) end: u64,
    pub(crate) make: Make<T>,
}

/// Adds the next few to a block, and says whether any are left.
type Make<T> = Box<dyn FnMut(&mut Block<T>) -> Result<bool, Error> + Send>;

struct Rejected {
    /// How many of the block's items come before it.
    after: usize,
    /// How many were passed over since the one before it.
    passed_over: u64,
    raw: String,
    error: Error,
    end: u64,
}

impl<T> Block<T> {
    pub(crate) fn with_capacity(items: usize) -> Self {
        Self {
            items: Vec::with_capacity(items),
            ends: Vec::with_capacity(items),
            rejected: Vec::new(),
            passed_over: 0,
            unmade: None,
            spent: Vec::new(),
        }
    }

    #[inline]
    pub(crate) fn push(&mut self, item: T, end: u64) {
        self.items.push(item);
        self.end_item(end);
    }

    /// Gives the position of an item that has just been added.
    #[inline]
    pub(super) fn end_item(&mut self, end: u64) {
        self.ends.push(end);
        self.spent.truncate(self.spent.len().saturating_sub(1));
    }

    #[cold]
    pub(crate) fn reject(&mut self, raw: String, error: Error, end: u64) {
        self.rejected.push(Rejected {
            after: self.items.len(),
            passed_over: mem::take(&mut self.passed_over),
            raw,
            error,
            end,
        });
    }

    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.items.len() + self.rejected.len() + self.unmade.as_ref().map_or(0, |it| it.count)
    }

    /// The position of its last record.
    pub(crate) fn end(&self) -> Option<u64> {
        let last_item = self.ends.last().copied();
        let last_made = last_item.max(self.rejected.last().map(|it| it.end));
        self.unmade.as_ref().map(|it| it.end).or(last_made)
    }
}

impl<T> Default for Block<T> {
    fn default() -> Self {
        Self::with_capacity(0)
    }
}

impl<T: Send> Block<T> {
    /// Empties the block. `length` is that of the whole text.
    pub(crate) async fn send(
        &mut self,
        out: &mut impl Outlet<T>,
        length: Option<u64>,
    ) -> Result<(), Failure> {
        let mut unmade = self.unmade.take();
        loop {
            let more = unmade.as_mut().map_or(Ok(false), |it| {
                out.reclaim(&mut self.spent);
                (it.make)(self)
            });
            self.send_made(out, length).await?;
            if !more? {
                self.spent.clear();
                return Ok(());
            }
        }
    }

    async fn send_made(
        &mut self,
        out: &mut impl Outlet<T>,
        length: Option<u64>,
    ) -> Result<(), Closed> {
        let count = self.items.len();
        let (mut items, mut rejected) = (self.items.drain(..), self.rejected.drain(..));
        loop {
            let next = rejected.next();
            let behind = next.as_ref().map_or(0, |it| count - it.after);
            while let ready @ 1.. = items.len() - behind {
                let ends = &self.ends[count - items.len()..][..ready];
                let mut some = (&mut items).take(ready).zip(ends.iter().copied());
                out.send_some(&mut some).await?;
                if let Some(length) = length {
                    let done = self.ends[count - items.len() - 1];
                    out.progress(done, length.max(done));
                }
            }
            let last = || mem::take(&mut self.passed_over);
            if let records @ 1.. = next.as_ref().map_or_else(last, |it| it.passed_over) {
                out.count_skipped(records);
            }
            match next {
                Some(it) => out.reject(it.raw, it.error, it.end).await?,
                None => break,
            }
        }
        self.ends.clear();
        Ok(())
    }
}
