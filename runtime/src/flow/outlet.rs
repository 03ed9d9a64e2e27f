//! Where a node puts its results: a link, or for a sink nowhere, which settles them.

use std::sync::Arc;
use std::task::Context;

use super::{Chunk, End, Sender};
use crate::run::NodeEnv;

pub(crate) struct Outlet<T> {
    /// Results that have not been handed on yet.
    pub(crate) chunk: Chunk<T>,
    link: Option<Sender<T>>,
    /// The room in the link when it was last seen.
    room: usize,
    pub(crate) env: Arc<NodeEnv>,
}

impl<T> Outlet<T> {
    pub(crate) fn new(link: Option<Sender<T>>, env: &Arc<NodeEnv>) -> Self {
        Self {
            chunk: Chunk::default(),
            room: if link.is_some() { 0 } else { usize::MAX },
            link,
            env: env.clone(),
        }
    }

    /// How many more results fit. If none do, the task is woken when that changes.
    #[inline]
    pub(crate) fn room(&mut self, cx: &Context<'_>) -> usize {
        if self.is_full() {
            self.flush();
            self.room = self.link.as_ref().map_or(usize::MAX, |link| link.room(cx));
            self.env.counters.set_blocked(self.room == 0);
        }
        self.room - self.chunk.len()
    }

    /// Whether the chunk already takes up the room that was last seen.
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

    /// Hands on the chunk as the results of `inputs` items, unless the next node has gone.
    pub(crate) fn flush_for(&mut self, inputs: usize) -> bool {
        let room = match &self.link {
            Some(link) => link.send(&mut self.chunk),
            None => {
                self.env.run.ledger.settle(&self.chunk.metas);
                Some(usize::MAX)
            }
        };
        self.chunk.clear();
        if let Some(room) = room {
            self.room = room;
            self.env.counters.delivered.add(inputs as u64);
        }
        room.is_some()
    }

    #[cfg(feature = "checkpoint")]
    pub(crate) fn reclaim(&self, spent: &mut Vec<T>) {
        self.link.iter().for_each(|link| link.reclaim(spent));
    }

    #[inline]
    pub(crate) fn is_closed(&self) -> bool {
        self.link.as_ref().is_some_and(Sender::is_closed)
    }

    pub(crate) fn end(&mut self, end: End) {
        self.flush();
        self.link.iter().for_each(|link| link.end(end));
    }
}
