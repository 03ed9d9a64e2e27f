//! A node's two ends, which buffer items and keep its counts.

use std::sync::Arc;
use std::task::{Context, Poll};

use super::chunk::{Chunk, Unread};
use super::link::{End, Receiver, Sender};
use super::{Env, Pace};
use crate::error::{Halt, RunErrorKind};
use crate::settle::{Claim, Ticket, claims_of};

/// Where a node reads its items.
pub(crate) struct Inlet<T> {
    pub(super) unread: Unread<T>,
    /// How many items have entered `unread` in all.
    received: u64,
    end: Option<End>,
    link: Receiver<T>,
    env: Arc<Env>,
}

impl<T> Inlet<T> {
    pub(crate) fn new(link: Receiver<T>, env: &Arc<Env>) -> Self {
        Self {
            unread: Unread::default(),
            received: 0,
            end: None,
            link,
            env: env.clone(),
        }
    }

    /// How many items can be popped. If none, the task is woken when that changes.
    #[inline]
    pub(crate) fn available(&mut self, pace: &Pace, cx: &Context<'_>) -> usize {
        if self.unread.len() == 0 && self.end.is_none() {
            self.refill(pace.queue_length(), cx);
        }
        self.unread.len()
    }

    #[inline]
    pub(super) fn has_more(&self) -> bool {
        self.unread.len() > 0
    }

    fn refill(&mut self, capacity: usize, cx: &Context<'_>) {
        if let Poll::Ready(end) = self.link.poll_take(&mut self.unread, capacity, cx) {
            self.end = end;
            self.received += self.unread.len() as u64;
            self.env.counters.read.add(self.unread.len() as u64);
        }
    }

    #[inline]
    pub(crate) fn pop(&mut self) -> Option<(T, Option<Ticket>)> {
        self.unread.pop()
    }

    pub(super) fn move_to(&mut self, chunk: &mut Chunk<T>, count: usize) {
        chunk.take_from(&mut self.unread, count);
    }

    /// Returns items that were [moved out](Self::move_to), to be popped before the rest.
    pub(super) fn put_back(&mut self, earlier: &mut Chunk<T>) {
        if !earlier.is_empty() {
            self.move_to(earlier, self.unread.len());
            self.unread.refill(earlier);
        }
    }

    /// The index of the item that would be popped next.
    #[inline]
    pub(crate) fn next_index(&self) -> u64 {
        self.received - self.unread.len() as u64
    }

    /// How the input ended, once every item has been popped.
    pub(crate) fn end(&self) -> Option<End> {
        self.end.filter(|_| self.unread.len() == 0)
    }

    /// Puts a panic down to the item that was popped last.
    pub(super) fn blame(&self, halt: Halt) -> Halt {
        let panicked = halt.kind == RunErrorKind::Failed;
        let index = self.next_index().checked_sub(1).filter(|_| panicked);
        Halt { index, ..halt }
    }

    /// Tells the node before this one to stop. What it had handed over counts as read.
    pub(crate) fn close(&mut self) {
        if self.end.is_none() {
            self.end = Some(End::Interrupted);
            let left = self.link.close();
            self.env.counters.read.add(left.len() as u64);
            self.env.run.wake_all();
        }
    }
}

impl<T> Drop for Inlet<T> {
    fn drop(&mut self) {
        self.close();
    }
}

/// Where a node puts its results: a link, or for a sink nowhere, which settles them.
pub(crate) struct Outlet<T> {
    chunk: Chunk<T>,
    link: Option<Sender<T>>,
    /// The room in the link when it was last seen.
    room: usize,
    claims: Vec<Claim>,
    env: Arc<Env>,
}

impl<T> Outlet<T> {
    pub(crate) fn new(link: Option<Sender<T>>, env: &Arc<Env>) -> Self {
        Self {
            chunk: Chunk::default(),
            room: if link.is_some() { 0 } else { usize::MAX },
            link,
            claims: Vec::new(),
            env: env.clone(),
        }
    }

    #[inline(always)]
    pub(crate) fn push(&mut self, item: T, ticket: Option<&Ticket>) {
        self.chunk.push(item, ticket);
    }

    /// Gives the item that was pushed last its ticket.
    pub(super) fn label(&mut self, ticket: &Ticket) {
        self.chunk.label(ticket);
    }

    /// Moves `count` items from `inlet`, and returns their tickets.
    pub(super) fn take_from(
        &mut self,
        inlet: &mut Inlet<T>,
        count: usize,
    ) -> &mut [Option<Ticket>] {
        self.chunk.take_from(&mut inlet.unread, count)
    }

    pub(crate) fn extend(&mut self, items: impl Iterator<Item = T>) -> usize {
        let before = self.chunk.len();
        self.chunk.items.extend(items);
        self.chunk.len() - before
    }

    pub(crate) fn buffered(&self) -> usize {
        self.chunk.len()
    }

    /// How many more results fit. If none do, the task is woken when that changes.
    #[inline]
    pub(crate) fn room(&mut self, cx: &Context<'_>) -> usize {
        if self.room <= self.chunk.len() {
            self.flush();
            self.room = self.link.as_ref().map_or(usize::MAX, |link| link.room(cx));
            self.env.counters.set_blocked(self.room == 0);
        }
        self.room - self.chunk.len()
    }

    /// Whether the buffer already takes up the room that was last seen.
    #[inline]
    pub(crate) fn is_full(&self) -> bool {
        self.room <= self.chunk.len()
    }

    #[inline]
    pub(crate) fn flush(&mut self) {
        if !self.chunk.is_empty() {
            self.flush_for(self.chunk.len());
        }
    }

    /// Hands on the buffer as the results of `inputs` items, unless the next node has gone.
    pub(crate) fn flush_for(&mut self, inputs: usize) -> bool {
        if let Some(link) = &self.link {
            let Some(room) = link.send(&mut self.chunk) else {
                self.chunk.clear();
                return false;
            };
            self.room = room;
        } else {
            if !self.chunk.tickets.is_empty() {
                self.claims.extend(claims_of(&self.chunk.tickets));
                self.env.run.ledger.release(&self.claims);
                self.claims.clear();
            }
            self.chunk.clear();
        }
        self.env.counters.delivered.add(inputs as u64);
        true
    }

    #[inline]
    pub(crate) fn is_closed(&self) -> bool {
        self.link.as_ref().is_some_and(Sender::is_closed)
    }

    pub(crate) fn end(&mut self, end: End) {
        self.flush();
        if let Some(link) = &self.link {
            link.end(end);
        }
    }
}
