//! Delivers each item's outcome exactly once, in the order of the input if that is asked for.

use std::collections::VecDeque;
use std::task::Context;

use crate::engine::Outlet;
use crate::engine::link::End;
use crate::engine::rejects::{Failed, Rejects};
use crate::options::Fate;
use crate::settle::Ticket;

pub(super) struct Delivery<In, Out> {
    pub(super) outlet: Outlet<Out>,
    pub(super) rejects: Rejects<In>,
    /// How many outcomes have been delivered. When ordered, this is the checkpoint.
    pub(super) delivered: u64,
    /// Outcomes that wait for an earlier item, starting at the checkpoint.
    early: VecDeque<Option<Outcome<In, Out>>>,
    ordered: bool,
}

pub(super) enum Outcome<In, Out> {
    Output(Out, Option<Ticket>),
    Rejected(Fate, Box<Failed<In>>),
}

impl<In, Out> Delivery<In, Out> {
    pub(super) fn new(outlet: Outlet<Out>, rejects: Rejects<In>, ordered: bool) -> Self {
        Self {
            outlet,
            rejects,
            delivered: 0,
            early: VecDeque::new(),
            ordered,
        }
    }

    #[inline(always)]
    pub(super) fn put_output(&mut self, index: u64, output: Out, ticket: Option<&Ticket>) {
        if !self.ordered || (index == self.delivered && self.early.is_empty()) {
            self.delivered += 1;
            self.outlet.push(output, ticket);
        } else {
            self.put(index, Outcome::Output(output, ticket.copied()));
        }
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
        self.deliver(outcome);
        self.early.pop_front();
        while let Some(outcome) = self.early.pop_front_if(|next| next.is_some()).flatten() {
            self.deliver(outcome);
        }
    }

    #[inline]
    fn deliver(&mut self, outcome: Outcome<In, Out>) {
        self.delivered += 1;
        match outcome {
            Outcome::Output(output, ticket) => self.outlet.push(output, ticket.as_ref()),
            Outcome::Rejected(fate, failed) => self.rejects.deliver(fate, *failed),
        }
    }

    /// How many more outcomes fit downstream. If none do, the task is woken when that changes.
    #[inline]
    pub(super) fn room(&mut self, cx: &Context<'_>) -> usize {
        if self.rejects.has_room(cx) {
            self.outlet.room(cx)
        } else {
            0
        }
    }

    /// The next node or the dead-letter sink has gone, so further work would be lost.
    #[inline]
    pub(super) fn is_closed(&self) -> bool {
        self.outlet.is_closed() || self.rejects.is_closed()
    }

    pub(super) fn end(&mut self, end: End) {
        self.outlet.end(end);
        self.rejects.end(end);
    }
}
