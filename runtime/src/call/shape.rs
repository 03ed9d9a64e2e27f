//! How items become calls: one by one, or in batches.

use std::mem;
use std::task::Context;

use super::delivery::Delivery;
use super::{Frame, Worker};
use crate::flow::{Batcher, Capacity, Chunk, Inlet, Scale, Unread};

pub(crate) trait Shape<W: Worker>: Send + 'static {
    type Item: Send + 'static;

    /// How many items it has taken from the inlet for a call that has not begun.
    fn gathered(&self) -> usize;

    /// How many items the next call would take. If none, the task is woken when that changes.
    fn ready(
        &mut self,
        inlet: &mut Inlet<Self::Item>,
        capacity: Capacity,
        cx: &mut Context<'_>,
    ) -> usize;

    /// Puts the items that are ready, from `index` on, in `frame`.
    fn load(&mut self, index: u64, inlet: &mut Inlet<Self::Item>, frame: &mut Frame<W>);

    fn deliver(
        &mut self,
        frame: &mut Frame<W>,
        output: W::Out,
        to: &mut Delivery<Self::Item, W::Out>,
    );

    fn pack(items: impl Iterator<Item = Self::Item>) -> Option<W::In>;

    fn unpack(argument: W::In) -> impl Iterator<Item = Self::Item>;

    /// The items as they are, if each is the argument of one call. The faster runners need that.
    fn arguments(items: &mut Unread<Self::Item>) -> Option<&mut Unread<W::In>>;
}

pub(crate) struct Singles;

impl<W: Worker> Shape<W> for Singles {
    type Item = W::In;

    fn gathered(&self) -> usize {
        0
    }

    #[inline(always)]
    fn ready(
        &mut self,
        inlet: &mut Inlet<W::In>,
        capacity: Capacity,
        cx: &mut Context<'_>,
    ) -> usize {
        inlet.available(capacity, cx).min(1)
    }

    #[inline(always)]
    fn load(&mut self, index: u64, inlet: &mut Inlet<W::In>, frame: &mut Frame<W>) {
        frame.load(index, &mut inlet.unread);
    }

    #[inline(always)]
    fn deliver(&mut self, frame: &mut Frame<W>, output: W::Out, to: &mut Delivery<W::In, W::Out>) {
        frame.item = None;
        to.put_output(frame.cx.index, output, frame.cx.meta());
    }

    fn pack(mut items: impl Iterator<Item = W::In>) -> Option<W::In> {
        items.next()
    }

    fn unpack(item: W::In) -> impl Iterator<Item = W::In> {
        [item].into_iter()
    }

    fn arguments(items: &mut Unread<W::In>) -> Option<&mut Unread<W::In>> {
        Some(items)
    }
}

/// For a sink.
pub(crate) struct Batches<T> {
    batcher: Batcher<T>,
    spare: Vec<T>,
}

impl<T> Batches<T> {
    pub(crate) fn new(scale: Option<Scale<T>>) -> Self {
        let (batcher, spare) = (Batcher::new(scale), Vec::new());
        Self { batcher, spare }
    }
}

impl<T: Send + 'static, W: Worker<In = Vec<T>, Out = ()>> Shape<W> for Batches<T> {
    type Item = T;

    fn gathered(&self) -> usize {
        self.batcher.len()
    }

    #[inline]
    fn ready(&mut self, inlet: &mut Inlet<T>, capacity: Capacity, cx: &mut Context<'_>) -> usize {
        usize::from(self.batcher.is_ready(inlet, capacity, cx)) * self.batcher.len()
    }

    #[inline]
    fn load(&mut self, index: u64, _: &mut Inlet<T>, Frame { item, cx, .. }: &mut Frame<W>) {
        cx.metas.clear();
        let (items, metas) = (mem::take(&mut self.spare), mem::take(&mut cx.metas));
        let Chunk { items, metas } = self.batcher.take(Chunk { items, metas });
        (cx.index, cx.attempt, cx.previous) = (index, 1, None);
        (cx.items, cx.metas, *item) = (items.len(), metas, Some(items));
    }

    #[inline]
    fn deliver(&mut self, frame: &mut Frame<W>, (): (), to: &mut Delivery<T, ()>) {
        to.settle(frame.cx.items, &frame.cx.metas);
        self.spare = frame.item.take().unwrap_or_default();
        self.spare.clear();
    }

    fn pack(items: impl Iterator<Item = T>) -> Option<Vec<T>> {
        Some(items.collect())
    }

    fn unpack(batch: Vec<T>) -> impl Iterator<Item = T> {
        batch.into_iter()
    }

    fn arguments(_: &mut Unread<T>) -> Option<&mut Unread<Vec<T>>> {
        None
    }
}
