//! Collects items into a batch until it is full, has lingered long enough, or nothing more will come.

use std::task::Context;
use std::time::Duration;

use tokio::time::Instant;

use super::chunk::Chunk;
use super::{Inlet, Pace};
use crate::settle::Ticket;
use crate::time::{Clock, after};

/// A batch whose items have a known size is full at this many bytes.
const MAX_BYTES: usize = 8 << 20;
/// Items are weighed this many at a time, so a batch can pass `MAX_BYTES` by as many.
const WEIGHED_TOGETHER: usize = 16;

/// The size of a batch's items, from the one at a given place on.
pub(super) type BytesFrom<T> = Box<dyn FnMut(&mut Vec<T>, usize) -> usize + Send>;

pub(super) struct Gather<T> {
    bytes_from: Option<BytesFrom<T>>,
    bytes: usize,
    chunk: Chunk<T>,
    size: usize,
    linger: Duration,
    due: Option<Instant>,
}

/// A batch. `tickets` may be shorter than `items`.
pub(super) struct Gathered<T> {
    pub(super) index: u64,
    pub(super) items: Vec<T>,
    pub(super) tickets: Vec<Option<Ticket>>,
}

impl<T> Gather<T> {
    pub(super) fn new(size: usize, linger: Duration) -> Self {
        Self {
            bytes_from: None,
            bytes: 0,
            chunk: Chunk::default(),
            size,
            linger,
            due: None,
        }
    }

    pub(super) fn weighing(self, bytes_from: BytesFrom<T>) -> Self {
        let bytes_from = Some(bytes_from);
        Self { bytes_from, ..self }
    }

    fn is_full(&self) -> bool {
        self.chunk.len() == self.size || self.bytes >= MAX_BYTES
    }

    /// Takes what fits from `inlet`, and returns how many items that was.
    pub(super) fn fill(&mut self, inlet: &mut Inlet<T>, pace: &Pace, cx: &Context<'_>) -> usize {
        let before = self.chunk.len();
        while !self.is_full() {
            let first = self.chunk.len();
            match (
                inlet.available(pace, cx).min(self.size - first),
                &mut self.bytes_from,
            ) {
                (0, _) => break,
                (count, None) => inlet.move_to(&mut self.chunk, count),
                (count, Some(bytes_from)) => {
                    inlet.move_to(&mut self.chunk, count.min(WEIGHED_TOGETHER));
                    self.bytes += bytes_from(&mut self.chunk.items, first);
                }
            }
        }
        self.chunk.len() - before
    }

    pub(super) fn is_empty(&self) -> bool {
        self.chunk.is_empty()
    }

    /// Whether the batch should go. A run that is stopping does not wait for more.
    pub(super) fn is_ready(&mut self, inlet: &Inlet<T>, stopping: bool, clock: &mut Clock) -> bool {
        if self.chunk.is_empty() {
            return false;
        }
        self.is_full() || stopping || inlet.end().is_some() || {
            let now = clock.now();
            *self.due.get_or_insert(after(now, self.linger)) <= now
        }
    }

    /// When a batch that is not ready will be.
    pub(super) fn due(&self) -> Option<Instant> {
        self.due
    }

    /// Takes the batch. The next is gathered in `spare`, which must be empty.
    pub(super) fn take(&mut self, inlet: &Inlet<T>, mut spare: Vec<T>) -> Gathered<T> {
        (self.due, self.bytes) = (None, 0);
        let count = self.chunk.len();
        spare.reserve(count);
        Gathered {
            index: inlet.next_index() - count as u64,
            items: std::mem::replace(&mut self.chunk.items, spare),
            tickets: self.chunk.tickets.drain(..).collect(),
        }
    }
}
