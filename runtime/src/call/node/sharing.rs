//! The node's side of sharing its next items with the threads of a `blocking` function.

use std::mem;
use std::task::Context;

use tokio::time::Instant;

use super::CallNode;
use crate::call::slots::RunCall;
use crate::call::threads::Share;
use crate::call::{Shape, Worker};
use crate::flow::TICK;

impl<W: Worker, S: Shape<W>, R: RunCall<W>> CallNode<W, S, R> {
    /// Lets the threads of a `blocking` node go on to the next items. Says when to look again.
    pub(super) fn share(&mut self, cx: &mut Context<'_>) -> Option<Instant> {
        let threads = Some(self.slots.in_flight()).filter(|_| self.intake.is_none())?;
        let queue = (self.slots.queue.clone()).filter(|_| threads == self.scheduler.limit())?;
        let (grant, room) = self.grant(cx)?;
        let capacity = self.burst.capacity();
        if self.inlet.unread.len() < capacity.of::<S::Item>().min(room) {
            self.inlet.top_up(capacity, cx);
        }
        let first = self.inlet.next_index();
        let items = S::arguments(&mut self.inlet.unread).filter(|_| self.env.is_plain())?;
        self.shared_at = self.clock.now();
        self.look_at.take_if(|time| *time <= self.shared_at);
        let share = Share {
            grant,
            indices: first..first + items.len().min(room) as u64,
            wake_below: self.look_at.map_or(u64::MAX, |_| threads as u64),
            task: Some(cx.waker().clone()),
        };
        queue.share(items, share);
        self.look_at
    }

    /// Ends the sharing, so that the threads are left with one call each.
    pub(super) fn take_back(&mut self) {
        let (items, delivery) = (
            S::arguments(&mut self.inlet.unread),
            S::outlets(&mut self.delivery),
        );
        let (Some(queue), Some(items), Some(delivery)) = (&self.slots.queue, items, delivery)
        else {
            return;
        };
        for it in queue.take_back(items) {
            let next = self.scheduler.began_under(it.grant, it.next_index);
            let attempt = mem::replace(self.slots.attempt(it.slot), next);
            delivery.put_output(attempt.index, it.output, it.meta.as_ref());
            self.scheduler.succeeded(attempt, &mut self.clock);
            self.steps += 1;
            // A paused clock stands still while a thread works, so its alarm would never ring.
            let now = self.clock.now();
            self.look_at = (now > self.shared_at).then(|| now + TICK);
        }
    }
}
