//! How items become calls: one by one, or in batches.

use std::task::Context;
use std::{iter, mem};

use super::delivery::Delivery;
use super::{Frame, Worker};
use crate::failure::Failure;
use crate::flow::{Batcher, Capacity, Chunk, Drafting, Inlet, Scale, Unread};
use crate::run;
use crate::sync::lock;

pub(crate) trait Shape<W: Worker>: Send + 'static {
    type Item: Send + 'static;
    /// What comes of one item.
    type Output: Send + 'static;

    /// Tells an item's size, if each is the argument of one call.
    const SIZE_OF: Option<fn(&Self::Item) -> usize> = None;

    /// How many items it has taken from the inlet for a call that has not begun.
    fn gathered(&self) -> usize;

    /// Gives those items up.
    fn give_back(&mut self) -> Chunk<Self::Item> {
        Chunk::default()
    }

    /// How many items the next call would take. If none, the task is woken when that changes.
    fn ready(
        &mut self,
        inlet: &mut Inlet<Self::Item>,
        capacity: Capacity,
        cx: &mut Context<'_>,
    ) -> usize;

    /// Puts the items that are ready, from `index` on, in `frame`.
    fn load(&mut self, index: u64, inlet: &mut Inlet<Self::Item>, frame: &mut Frame<W>);

    /// `frame` has been given items that have had a call already.
    fn reload(&mut self, _frame: &mut Frame<W>) {}

    fn deliver(
        &mut self,
        frame: &mut Frame<W>,
        output: W::Out,
        to: &mut Delivery<Self::Item, Self::Output>,
    );

    /// Each item's part of a call's output.
    fn each(output: &W::Out, items: usize) -> impl Iterator<Item = &Self::Output>;

    /// The result of a call whose items have these outcomes.
    fn combine(
        outcomes: impl Iterator<Item = Result<Self::Output, Failure>>,
    ) -> Result<W::Out, Failure>;

    fn pack(items: impl Iterator<Item = Self::Item>) -> Option<W::In>;

    fn unpack(argument: W::In) -> impl Iterator<Item = Self::Item>;

    /// The outlets of the faster runners take a call's output as it is.
    fn outlets(
        to: &mut Delivery<Self::Item, Self::Output>,
    ) -> Option<&mut Delivery<Self::Item, W::Out>>;

    /// The items as they are, if each is the argument of one call. The faster runners need that.
    fn arguments(items: &mut Unread<Self::Item>) -> Option<&mut Unread<W::In>>;
}

pub(crate) struct Singles;

impl<W: Worker> Shape<W> for Singles {
    type Item = W::In;
    type Output = W::Out;

    const SIZE_OF: Option<fn(&W::In) -> usize> = Some(W::size_of);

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

    fn each(output: &W::Out, _: usize) -> impl Iterator<Item = &W::Out> {
        [output].into_iter()
    }

    fn combine(
        mut outcomes: impl Iterator<Item = Result<W::Out, Failure>>,
    ) -> Result<W::Out, Failure> {
        outcomes.next().expect("a call has an item")
    }

    fn pack(mut items: impl Iterator<Item = W::In>) -> Option<W::In> {
        items.next()
    }

    fn unpack(item: W::In) -> impl Iterator<Item = W::In> {
        [item].into_iter()
    }

    #[inline(always)]
    fn outlets(to: &mut Delivery<W::In, W::Out>) -> Option<&mut Delivery<W::In, W::Out>> {
        Some(to)
    }

    fn arguments(items: &mut Unread<W::In>) -> Option<&mut Unread<W::In>> {
        Some(items)
    }
}

/// What the call for a batch returns: nothing in a sink, and an output for each item in a transform.
pub(crate) trait Outputs: Sized {
    type One: Send + 'static;

    fn deliver<T>(self, cx: &run::Context, to: &mut Delivery<T, Self::One>);

    fn each(&self, items: usize) -> impl Iterator<Item = &Self::One>;

    fn from_vec(outputs: Vec<Self::One>) -> Self;
}

impl Outputs for () {
    type One = ();

    #[inline]
    fn deliver<T>(self, cx: &run::Context, to: &mut Delivery<T, ()>) {
        to.settle(cx.index, cx.items, &cx.metas);
    }

    fn each(&self, items: usize) -> impl Iterator<Item = &()> {
        iter::repeat_n(self, items)
    }

    fn from_vec(_: Vec<()>) {}
}

impl<U: Send + 'static> Outputs for Vec<U> {
    type One = U;

    fn deliver<T>(self, cx: &run::Context, to: &mut Delivery<T, U>) {
        to.put_outputs(cx.index, self, &cx.metas);
    }

    fn each(&self, _: usize) -> impl Iterator<Item = &U> {
        self.iter()
    }

    fn from_vec(outputs: Self) -> Self {
        outputs
    }
}

pub(crate) struct Batches<T> {
    batcher: Batcher<T>,
    spare: Vec<T>,
    /// How many items the last batch had. For large ones that is far fewer than the option allows.
    last_len: usize,
}

impl<T> Batches<T> {
    pub(crate) fn new(scale: Option<Scale<T>>, drafting: Option<Drafting<T>>) -> Self {
        Self {
            batcher: Batcher::new(scale, drafting),
            spare: Vec::new(),
            last_len: 0,
        }
    }
}

impl<T: Send + 'static, W: Worker<In = Vec<T>, Out: Outputs>> Shape<W> for Batches<T> {
    type Item = T;
    type Output = <W::Out as Outputs>::One;

    fn gathered(&self) -> usize {
        self.batcher.len()
    }

    fn give_back(&mut self) -> Chunk<T> {
        self.batcher.give_back()
    }

    #[inline]
    fn ready(&mut self, inlet: &mut Inlet<T>, capacity: Capacity, cx: &mut Context<'_>) -> usize {
        let capacity = capacity.for_calls_of(self.last_len.max(self.batcher.len()));
        usize::from(self.batcher.is_ready(inlet, capacity, cx)) * self.batcher.len()
    }

    #[inline]
    fn load(&mut self, index: u64, _: &mut Inlet<T>, Frame { item, cx, .. }: &mut Frame<W>) {
        cx.metas.clear();
        (cx.items, self.last_len) = (self.batcher.len(), self.batcher.len());
        let (items, metas) = (mem::take(&mut self.spare), mem::take(&mut cx.metas));
        let Chunk { items, metas } = self.batcher.take(Chunk { items, metas });
        (cx.index, cx.attempt, cx.previous) = (index, 1, None);
        (cx.metas, *item) = (metas, Some(items));
        if let draft @ Some(_) = self.batcher.take_draft() {
            *lock(&cx.draft) = draft;
        }
    }

    fn reload(&mut self, Frame { item, cx, .. }: &mut Frame<W>) {
        *lock(&cx.draft) = item.as_mut().and_then(|it| self.batcher.draft_of(it));
    }

    #[inline]
    fn deliver(
        &mut self,
        frame: &mut Frame<W>,
        output: W::Out,
        to: &mut Delivery<T, Self::Output>,
    ) {
        output.deliver(&frame.cx, to);
        self.spare = frame.item.take().unwrap_or_default();
        self.spare.clear();
    }

    fn each(output: &W::Out, items: usize) -> impl Iterator<Item = &Self::Output> {
        output.each(items)
    }

    fn combine(
        outcomes: impl Iterator<Item = Result<Self::Output, Failure>>,
    ) -> Result<W::Out, Failure> {
        Failure::unless_all(outcomes).map(Outputs::from_vec)
    }

    fn pack(items: impl Iterator<Item = T>) -> Option<Vec<T>> {
        Some(items.collect())
    }

    fn unpack(batch: Vec<T>) -> impl Iterator<Item = T> {
        batch.into_iter()
    }

    fn outlets(_: &mut Delivery<T, Self::Output>) -> Option<&mut Delivery<T, W::Out>> {
        None
    }

    fn arguments(_: &mut Unread<T>) -> Option<&mut Unread<Vec<T>>> {
        None
    }
}
