//! A value for each item that a node holds. Indices come in order, and mostly leave nearly so.

use std::collections::VecDeque;

use foldhash::HashMap;

pub(super) struct ByIndex<T> {
    /// The last is that of the newest index.
    recent: VecDeque<Option<T>>,
    /// Those that have stayed while many later ones have left.
    old: HashMap<u64, T>,
    next: u64,
    len: usize,
}

impl<T> ByIndex<T> {
    #[inline]
    pub(super) fn len(&self) -> usize {
        self.len
    }

    /// Takes the next index.
    #[inline]
    pub(super) fn push(&mut self, value: Option<T>) {
        self.len += usize::from(value.is_some());
        self.recent.push_back(value);
        self.next += 1;
        if self.recent.len() > 64 + 2 * self.len {
            self.shorten();
        }
    }

    /// Gives the newest index up.
    pub(super) fn pop(&mut self) -> Option<T> {
        let value = self.remove(self.next - 1);
        self.recent.pop_back();
        self.next -= 1;
        value
    }

    fn shorten(&mut self) {
        let first = self.next - self.recent.len() as u64;
        let oldest = (first..).zip(self.recent.drain(..self.recent.len() / 2));
        self.old
            .extend(oldest.filter_map(|(index, value)| Some((index, value?))));
    }

    #[inline]
    pub(super) fn remove(&mut self, index: u64) -> Option<T> {
        let value = match (index + self.recent.len() as u64).checked_sub(self.next) {
            Some(place) => self.recent[place as usize].take(),
            None => self.old.remove(&index),
        };
        self.len -= usize::from(value.is_some());
        value
    }
}

impl<T> Default for ByIndex<T> {
    fn default() -> Self {
        Self {
            recent: VecDeque::new(),
            old: HashMap::default(),
            next: 0,
            len: 0,
        }
    }
}
