//! A run of items and, beside them, their tickets.
//!
//! There may be fewer tickets than items, so that an item without one costs nothing. A ticket is
//! too large to pass around in registers, so the hot loops move it straight from place to place.

use std::collections::VecDeque;
use std::{mem, vec};

use crate::settle::Ticket;

/// A chunk that is being filled.
pub(crate) struct Chunk<T> {
    pub(super) items: Vec<T>,
    pub(super) tickets: Vec<Option<Ticket>>,
}

impl<T> Chunk<T> {
    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.items.len()
    }

    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        self.items.is_empty()
    }

    #[inline(always)]
    pub(crate) fn push(&mut self, item: T, ticket: Option<&Ticket>) {
        self.items.push(item);
        if let Some(ticket) = ticket {
            self.label(ticket);
        }
    }

    /// Gives the last item its ticket.
    #[inline]
    pub(super) fn label(&mut self, ticket: &Ticket) {
        if self.tickets.len() + 1 < self.items.len() {
            self.tickets.resize(self.items.len() - 1, None);
        }
        self.tickets.push(Some(*ticket));
    }

    pub(super) fn ticket(&self, place: usize) -> Option<&Ticket> {
        self.tickets.get(place)?.as_ref()
    }

    /// Moves all of `other` to the end. Onto an empty chunk this trades buffers, and copies nothing.
    #[inline]
    pub(super) fn append(&mut self, other: &mut Self) {
        if self.is_empty() {
            return mem::swap(self, other);
        }
        if !other.tickets.is_empty() {
            self.pad();
            self.tickets.append(&mut other.tickets);
        }
        self.items.append(&mut other.items);
    }

    /// Moves the first `count` items of `other` to the end, and returns their tickets.
    pub(super) fn take_from(
        &mut self,
        other: &mut Unread<T>,
        count: usize,
    ) -> &mut [Option<Ticket>] {
        if other.has_tickets() {
            self.pad();
        }
        let first = self.tickets.len();
        self.tickets.extend(other.tickets.by_ref().take(count));
        // A copy of the iterator can stay in registers.
        let mut items = mem::take(&mut other.items);
        self.items.extend(items.by_ref().take(count));
        other.items = items;
        &mut self.tickets[first..]
    }

    pub(super) fn clear(&mut self) {
        self.items.clear();
        self.tickets.clear();
    }

    #[inline]
    fn pad(&mut self) {
        if self.tickets.len() < self.items.len() {
            self.tickets.resize(self.items.len(), None);
        }
    }
}

impl<T> Default for Chunk<T> {
    fn default() -> Self {
        Self {
            items: Vec::new(),
            tickets: Vec::new(),
        }
    }
}

/// A chunk that is being emptied.
pub(crate) struct Unread<T> {
    pub(super) items: vec::IntoIter<T>,
    tickets: vec::IntoIter<Option<Ticket>>,
}

impl<T> Unread<T> {
    #[inline]
    pub(super) fn len(&self) -> usize {
        self.items.len()
    }

    #[inline]
    pub(super) fn has_tickets(&self) -> bool {
        self.tickets.len() > 0
    }

    #[inline]
    pub(super) fn pop(&mut self) -> Option<(T, Option<Ticket>)> {
        Some((self.items.next()?, self.tickets.next().flatten()))
    }

    /// [`pop`](Self::pop) for a hot loop. `ticket` is left empty, or with the item's own.
    #[inline(always)]
    pub(super) fn pop_into(&mut self, ticket: &mut Vec<Option<Ticket>>) -> Option<T> {
        self.pop_ticket_into(ticket);
        self.items.next()
    }

    #[inline(always)]
    pub(super) fn pop_ticket_into(&mut self, ticket: &mut Vec<Option<Ticket>>) {
        ticket.clear();
        if let Some(next) = self.tickets.as_slice().first() {
            ticket.push(*next);
            self.tickets.next();
        }
    }

    /// Takes the items of `chunk`, and gives it the buffers that have been emptied.
    #[inline]
    pub(super) fn refill(&mut self, chunk: &mut Chunk<T>) {
        trade(&mut self.items, &mut chunk.items);
        if !chunk.tickets.is_empty() {
            trade(&mut self.tickets, &mut chunk.tickets);
        }
    }
}

#[inline]
fn trade<T>(emptied: &mut vec::IntoIter<T>, full: &mut Vec<T>) {
    let emptied = mem::replace(emptied, mem::take(full).into_iter());
    // Only by way of a `VecDeque` does an iterator give its buffer back.
    *full = VecDeque::from_iter(emptied).into();
}

impl<T> Default for Unread<T> {
    fn default() -> Self {
        Self {
            items: vec::IntoIter::default(),
            tickets: vec::IntoIter::default(),
        }
    }
}
