//! Moves items into the slots that call them, and out again with their results.

use std::task::Context;
use std::{iter, mem};

use tokio::task::coop::has_budget_remaining;

use super::{CallNode, take};
use crate::call::slots::{Completion, RunCall};
use crate::call::{Frame, Shape, Unfinished, Worker};
use crate::schedule::Attempt;
use crate::sync::lock;
use crate::time::Clock;

impl<W: Worker, S: Shape<W>, R: RunCall<W>> CallNode<W, S, R> {
    /// Puts the items of a call in the next frame.
    pub(super) fn load(&mut self, attempt: &Attempt) {
        let frame = self.slots.next_frame(&self.task);
        if let Some((number, previous)) = attempt.repeat() {
            let Frame { item, cx, .. } = &mut *frame;
            cx.metas.clear();
            let items = take(&mut self.kept, attempt.index, attempt.items);
            *item = S::pack(items.filter_map(|(item, meta)| {
                cx.metas.push(meta);
                item
            }));
            (cx.index, cx.items) = (attempt.index, attempt.items);
            (cx.attempt, cx.previous) = (number, Some(previous));
            self.shape.reload(frame);
        } else {
            self.shape.load(attempt.index, &mut self.inlet, frame);
        }
    }

    pub(super) fn poll_calls(&mut self, cx: &mut Context<'_>) {
        while let Some(slot) = self.slots.ready.next() {
            self.poll_slot(slot, cx);
            // With tokio's budget spent, a call that is polled only asks to be polled again.
            if self.steps >= self.burst.left() || !has_budget_remaining() {
                break;
            }
        }
        if self.has_rung {
            for slot in self.slots.time_out(&mut self.clock) {
                self.follows = None;
                self.poll_slot(slot, cx);
            }
        }
    }

    /// Under a grant, a success is followed at once by the next items, in the same slot.
    #[inline]
    pub(super) fn poll_slot(&mut self, slot: usize, cx: &mut Context<'_>) {
        self.steps += 1;
        if self.follows.is_none() {
            let left = self.burst.left().saturating_sub(self.steps);
            self.follows = self.grant(cx).map(|(grant, room)| (grant, room.min(left)));
        }
        let completion = self.slots.poll(slot, |frame, attempt, output| {
            let Some((grant, left @ 1..)) = &mut self.follows else {
                return Some(output);
            };
            let items = self.shape.ready(&mut self.inlet, self.burst.capacity(), cx);
            if items == 0 || !self.scheduler.covers(*grant, attempt) {
                return Some(output);
            }
            (*left, self.steps) = (*left - 1, self.steps + 1);
            let index = self.inlet.next_index() - self.shape.gathered() as u64;
            self.scheduler.follow(attempt, index, items);
            self.shape.deliver(frame, output, &mut self.delivery);
            self.shape.load(index, &mut self.inlet, frame);
            None
        });
        if let Some(completion) = completion {
            self.complete(completion);
        }
    }

    pub(super) fn complete(
        &mut self,
        Completion {
            slot,
            mut attempt,
            result,
        }: Completion<W::Out>,
    ) {
        self.follows = None;
        if let Some((charge, frame)) = attempt.charge.as_mut().zip(self.slots.frame(slot)) {
            charge.used = lock(&frame.cx.spent).take();
        }
        match (result, self.slots.frame(slot)) {
            (Ok(output), Some(frame)) => {
                self.shape.deliver(frame, output, &mut self.delivery);
                self.scheduler.succeeded(attempt, &mut self.clock);
            }
            (Ok(_), None) => unreachable!("a call that succeeds returns its frame"),
            (Err(unfinished), _) => self.keep(slot, attempt, unfinished),
        }
    }

    /// Takes the items of a call that has not succeeded out of its slot.
    #[cold]
    pub(super) fn keep(&mut self, slot: usize, attempt: Attempt, unfinished: Unfinished) {
        let frame = self.slots.frame(slot);
        let left = frame.map(|it| (it.item.take(), mem::take(&mut it.cx.metas)));
        let (argument, metas) = left.unwrap_or_default();
        let mut items = argument.into_iter().flat_map(S::unpack).peekable();
        let (kept, mut metas) = (items.peek().is_some(), metas.into_iter());
        let next = || (items.next(), metas.next().flatten());
        (self.kept).extend(
            (attempt.index..)
                .zip(iter::repeat_with(next))
                .take(attempt.items),
        );
        // The call may have run for a while, and a wait must be counted from its end.
        self.clock = Clock::default();
        match unfinished {
            Unfinished::Failed(mut failure) => {
                if self.env.config.takes_batches {
                    failure = failure.take_outputs(attempt.items, &mut self.outputs);
                }
                self.scheduler
                    .failed(attempt, failure, kept, &mut self.clock)
            }
            Unfinished::Cancelled { in_doubt } => self.scheduler.cancelled(attempt, in_doubt, kept),
        }
    }
}
