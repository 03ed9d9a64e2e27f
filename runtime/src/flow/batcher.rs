//! Collects items into a batch until it is full, has lingered long enough, or nothing more will come.

use std::task::Context;

use tokio::time::Instant;

use super::lingering::Share;
use super::{Capacity, Chunk, Inlet};
use crate::time::{Alarm, after};

/// A batch whose items have a known size is full at this many bytes.
pub(crate) const MAX_BYTES: usize = 8 << 20;

/// The size of a batch's items, from the one at a given place on.
pub(crate) type Scale<T> = Box<dyn FnMut(&mut Vec<T>, usize) -> usize + Send>;

pub(crate) struct Batcher<T> {
    batch: Chunk<T>,
    scale: Option<Scale<T>>,
    bytes: usize,
    due: Option<Instant>,
    alarm: Alarm,
    share: Option<Share>,
}

impl<T> Batcher<T> {
    pub(crate) fn new(scale: Option<Scale<T>>) -> Self {
        Self {
            batch: Chunk::default(),
            scale,
            bytes: 0,
            due: None,
            alarm: Alarm::default(),
            share: None,
        }
    }

    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.batch.len()
    }

    /// Takes what fits from `inlet`, and says whether the batch should go. If not, the task is woken
    /// when that changes.
    #[inline]
    pub(crate) fn is_ready(
        &mut self,
        inlet: &mut Inlet<T>,
        capacity: Capacity,
        cx: &mut Context<'_>,
    ) -> bool {
        let size = inlet.env.config.batch;
        while self.len() < size && self.bytes < MAX_BYTES {
            let count = inlet.available(capacity, cx).min(size - self.len());
            if count == 0 {
                return !self.batch.is_empty() && self.has_lingered(inlet, cx);
            }
            let first = self.len();
            let Some(scale) = &mut self.scale else {
                self.batch.take_from(&mut inlet.unread, count);
                continue;
            };
            // Items are weighed a few at a time, and singly once they are large.
            let fit = (MAX_BYTES - self.bytes) * first / self.bytes.max(1);
            (self.batch).take_from(&mut inlet.unread, count.min(fit.clamp(1, 16)));
            self.bytes = self
                .bytes
                .saturating_add(scale(&mut self.batch.items, first));
        }
        true
    }

    fn has_lingered(&mut self, inlet: &Inlet<T>, cx: &mut Context<'_>) -> bool {
        let due = *(self.due).get_or_insert_with(|| after(Instant::now(), inlet.env.config.linger));
        let may_grow =
            || inlet.end().is_none() && !inlet.is_stalled && !inlet.env.run.is_flushing();
        while may_grow() && Instant::now() < due {
            if !self.batch.metas.is_empty() {
                let share = self.share.get_or_insert_with(|| Share::new(&inlet.env));
                if share.is_in_vain(self.batch.len()) {
                    break;
                }
            }
            if !self.alarm.rang(due, cx) {
                return false;
            }
        }
        true
    }

    /// Takes the batch. The next is gathered in `spare`, which must be empty.
    #[inline]
    pub(crate) fn take(&mut self, mut spare: Chunk<T>) -> Chunk<T> {
        (self.due, self.bytes, self.share) = (None, 0, None);
        spare.items.reserve(self.len());
        std::mem::replace(&mut self.batch, spare)
    }
}
