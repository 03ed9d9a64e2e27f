//! Keeps the items of each key in single file.

use std::collections::VecDeque;
use std::collections::hash_map::Entry;

use foldhash::HashMap;

/// A key has a lane while one of its items is out. The lane holds those that wait for it.
pub(super) struct Lanes<T> {
    #[expect(clippy::box_collection, reason = "most lanes have no queue")]
    lanes: HashMap<u64, Option<Box<VecDeque<T>>>>,
    waiting: usize,
}

impl<T> Lanes<T> {
    #[inline]
    pub(super) fn waiting(&self) -> usize {
        self.waiting
    }

    /// Gives the item back if it may go at once.
    #[inline]
    pub(super) fn enter(&mut self, key: u64, item: T) -> Option<T> {
        match self.lanes.entry(key) {
            Entry::Vacant(lane) => {
                lane.insert(None);
                Some(item)
            }
            Entry::Occupied(lane) => {
                lane.into_mut().get_or_insert_default().push_back(item);
                self.waiting += 1;
                None
            }
        }
    }

    /// The item that was out has its outcome. Gives the next.
    #[inline]
    pub(super) fn leave(&mut self, key: u64) -> Option<T> {
        let Entry::Occupied(mut lane) = self.lanes.entry(key) else {
            return None;
        };
        let next = lane.get_mut().as_mut().and_then(|it| it.pop_front());
        match next {
            Some(_) => self.waiting -= 1,
            None => drop(lane.remove()),
        }
        next
    }
}

impl<T> Default for Lanes<T> {
    fn default() -> Self {
        Self {
            lanes: HashMap::default(),
            waiting: 0,
        }
    }
}
