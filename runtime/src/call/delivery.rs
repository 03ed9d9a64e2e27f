//! Delivers each item's outcome exactly once, in the order of the input if that is asked for.

use std::collections::VecDeque;
use std::sync::Arc;
use std::task::Context;

use super::LetterSender;
use super::set_aside::{Rejected, SetAside};
use crate::flow::{End, Outlet, Sender};
use crate::run::NodeEnv;
use crate::settle::ItemMeta;

pub(crate) struct Delivery<In, Out> {
    pub(crate) outlet: Outlet<Out>,
    pub(crate) set_aside: SetAside<In>,
    /// How many outcomes have been delivered.
    pub(super) delivered: u64,
    /// Outcomes that wait for an earlier item, starting with the place of that item.
    early: VecDeque<Option<Outcome<In, Out>>>,
    ordered: bool,
    /// The items that have been delivered since the node's intake last looked, if it wants to know.
    pub(super) finished: Option<Vec<u64>>,
}

pub(super) enum Outcome<In, Out> {
    Output(Out, Option<ItemMeta>),
    Rejected(Box<Rejected<In>>),
}

impl<In, Out> Delivery<In, Out> {
    /// With no `output`, the node is a sink, and a success settles its item.
    pub(crate) fn new(
        output: Option<Sender<Out>>,
        letters: Option<LetterSender<In>>,
        env: &Arc<NodeEnv>,
    ) -> Self {
        Self {
            outlet: Outlet::new(output, env),
            set_aside: SetAside::new(letters, env),
            delivered: 0,
            early: VecDeque::new(),
            ordered: env.config.ordered,
            finished: None,
        }
    }

    #[inline(always)]
    pub(super) fn put_output(&mut self, index: u64, output: Out, meta: Option<&ItemMeta>) {
        if self.may_go(index) {
            self.count(index, 1);
            self.outlet.chunk.push(output, meta);
        } else {
            self.put(index, Outcome::Output(output, meta.copied()));
        }
    }

    /// The outputs of a batch.
    #[inline]
    pub(super) fn put_outputs(
        &mut self,
        index: u64,
        outputs: Vec<Out>,
        metas: &[Option<ItemMeta>],
    ) {
        if self.may_go(index) {
            self.count(index, outputs.len());
            return self.outlet.chunk.extend(outputs, metas);
        }
        for (place, output) in outputs.into_iter().enumerate() {
            let meta = metas.get(place).copied().flatten();
            self.put(index + place as u64, Outcome::Output(output, meta));
        }
    }

    #[inline(always)]
    fn may_go(&self, index: u64) -> bool {
        !self.ordered || (index == self.delivered && self.early.is_empty())
    }

    pub(super) fn put(&mut self, index: u64, outcome: Outcome<In, Out>) {
        if self.ordered && index != self.delivered {
            let place = (index - self.delivered) as usize;
            if self.early.len() <= place {
                self.early.resize_with(place + 1, || None);
            }
            self.early[place] = Some(outcome);
            return;
        }
        self.deliver(index, outcome);
        self.early.pop_front();
        while let Some(outcome) = self.early.pop_front_if(|next| next.is_some()).flatten() {
            self.deliver(self.delivered, outcome);
        }
    }

    #[inline]
    fn deliver(&mut self, index: u64, outcome: Outcome<In, Out>) {
        self.count(index, 1);
        match outcome {
            Outcome::Output(output, meta) => self.outlet.chunk.push(output, meta.as_ref()),
            Outcome::Rejected(rejected) => self.set_aside.hold(*rejected),
        }
    }

    #[inline(always)]
    fn count(&mut self, index: u64, items: usize) {
        self.delivered += items as u64;
        if let Some(finished) = &mut self.finished {
            finished.extend(index..index + items as u64);
        }
    }

    /// A sink has written a batch.
    #[inline]
    pub(super) fn settle(&mut self, index: u64, items: usize, metas: &[Option<ItemMeta>]) {
        self.count(index, items);
        self.outlet.env.counters.delivered.add(items as u64);
        self.outlet.env.run.ledger.settle(metas);
    }

    /// How many more outcomes fit downstream. If none do, the task is woken when that changes.
    #[inline]
    pub(crate) fn room(&mut self, cx: &Context<'_>) -> usize {
        match self.set_aside.has_room(cx) {
            true => self.outlet.room(cx),
            false => 0,
        }
    }

    /// The next node or the dead-letter sink has gone, so further work would be lost.
    #[inline]
    pub(crate) fn is_closed(&self) -> bool {
        self.outlet.is_closed() || self.set_aside.is_closed()
    }

    pub(crate) fn end(&mut self, end: End) {
        self.outlet.flush();
        let end = self.set_aside.end(end);
        self.outlet.end(end);
    }
}
