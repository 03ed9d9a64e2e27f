//! The node's side of a [`Backlog`].

use std::task::Context;

use tokio::time::Instant;

use super::Stage;
use super::pass::Progress;
use crate::breaker::Status;
use crate::engine::Worker;
use crate::engine::chunk::Chunk;
use crate::engine::offload::{Backlog, Finished, Loan};
use crate::engine::pace::TICK;
use crate::engine::slots::Launch;
use crate::sync::Arc;

pub(super) struct Lending<In, Out> {
    pub(super) backlog: Arc<Backlog<In, Out>>,
    items: Chunk<In>,
    finished: Vec<Finished<Out>>,
    admitted_in: Status,
    lent_at: Instant,
    /// When the node will look again by itself, so that no thread need wake it for each result.
    look_at: Option<Instant>,
}

impl<In, Out> Lending<In, Out> {
    pub(super) fn new(now: Instant) -> Box<Self> {
        Box::new(Self {
            backlog: Arc::new(Backlog::new()),
            items: Chunk::default(),
            finished: Vec::new(),
            admitted_in: Status::default(),
            lent_at: now,
            look_at: None,
        })
    }
}

impl<W: Worker, L: Launch<W>> Stage<W, L> {
    /// Ends the loan, so that the threads are left with one call each, and says how many results it
    /// has brought.
    pub(super) fn recall_loan(&mut self) -> usize {
        let Some(mut lending) = self.lending.take() else {
            return 0;
        };
        (lending.backlog).recall(&mut lending.items, &mut lending.finished);
        self.inlet.put_back(&mut lending.items);
        let results = lending.finished.len();
        for finished in lending.finished.drain(..) {
            let permit = lending.admitted_in.into();
            let next = self.triage.first_call(finished.next_index, permit);
            let call = self.slots.replace_job(finished.slot, next);
            (self.delivery).put_output(call.index, finished.output, finished.ticket.as_ref());
            self.succeeded(call);
        }
        if results > 0 {
            // A paused clock stands still while a thread works, so its alarm would never ring.
            let now = self.clock.now();
            lending.look_at = (now > lending.lent_at).then(|| now + TICK);
        }
        self.lending = Some(lending);
        results
    }

    pub(super) fn lend(&mut self, progress: &mut Progress, cx: &Context<'_>) {
        if self.lending.is_none() || self.slots.in_flight() == 0 {
            return;
        }
        let may_lend = self.is_calm() && !self.is_unwanted() && !self.slots.has_room();
        let Some(mut lending) = self.lending.take_if(|_| may_lend) else {
            return;
        };
        let next_index = self.inlet.next_index();
        while let count @ 1.. = self.startable(lending.items.len(), cx) {
            self.inlet.move_to(&mut lending.items, count);
        }
        let now = self.clock.now();
        lending.look_at.take_if(|time| *time <= now);
        (lending.admitted_in, lending.lent_at) = (self.triage.breaker(), now);
        progress.wake_by(lending.look_at);
        let loan = Loan {
            next_index,
            admitted_in: lending.admitted_in,
            wake_below: (lending.look_at).map_or(usize::MAX, |_| self.slots.in_flight()),
            task: Some(cx.waker().clone()),
        };
        lending.backlog.lend(&mut lending.items, loan);
        self.lending = Some(lending);
    }
}
