//! A run of items and, beside them, their tickets.

use std::collections::VecDeque;
use std::mem;

use crate::settle::Ticket;

/// `tickets` may be shorter than `items`, so that an item without one costs nothing.
pub(crate) struct Chunk<T> {
    pub(super) items: VecDeque<T>,
    pub(super) tickets: VecDeque<Option<Ticket>>,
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

    #[inline]
    pub(crate) fn push(&mut self, item: T, ticket: Option<Ticket>) {
        if ticket.is_some() {
            self.pad();
            self.tickets.push_back(ticket);
        }
        self.items.push_back(item);
    }

    #[inline]
    pub(crate) fn pop(&mut self) -> Option<(T, Option<Ticket>)> {
        let item = self.items.pop_front()?;
        Some((item, self.tickets.pop_front().flatten()))
    }

    /// [`pop`](Self::pop) for a hot loop: the ticket goes straight to `ticket`, so that an item
    /// without one costs a branch and no copy.
    #[inline]
    pub(super) fn pop_into(&mut self, ticket: &mut Vec<Option<Ticket>>) -> Option<T> {
        ticket.clear();
        if let Some(next) = self.tickets.front() {
            ticket.push(*next);
            self.tickets.pop_front();
        }
        self.items.pop_front()
    }

    /// The counterpart of [`pop_into`](Self::pop_into).
    #[inline]
    pub(super) fn push_from(&mut self, item: T, ticket: &[Option<Ticket>]) {
        if let Some(ticket) = ticket.first() {
            self.pad();
            self.tickets.push_back(*ticket);
        }
        self.items.push_back(item);
    }

    /// Moves all of `other` to the end. Onto an empty chunk this trades buffers, and copies nothing.
    pub(crate) fn append(&mut self, other: &mut Self) {
        if self.is_empty() {
            return mem::swap(self, other);
        }
        if !other.tickets.is_empty() {
            self.pad();
            self.tickets.append(&mut other.tickets);
        }
        self.items.append(&mut other.items);
    }

    /// Moves the first `count` items of `other` to the end.
    pub(crate) fn take_from(&mut self, other: &mut Self, count: usize) {
        if !other.tickets.is_empty() {
            self.pad();
            let ticketed = count.min(other.tickets.len());
            self.tickets.extend(other.tickets.drain(..ticketed));
        }
        self.items.extend(other.items.drain(..count));
    }

    pub(crate) fn clear(&mut self) {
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
            items: VecDeque::new(),
            tickets: VecDeque::new(),
        }
    }
}
