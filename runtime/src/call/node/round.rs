//! A round takes the results of calls that have ended, starts what it may, and hands on what is
//! finished. It never waits in between, so calls in flight are always polled.

use std::task::{Context, Poll};

use super::{CallNode, Next, take};
use crate::call::delivery::Outcome;
use crate::call::set_aside::Rejected;
use crate::call::slots::RunCall;
use crate::call::{Shape, Unfinished, Worker};
use crate::run::{NodeError, Waiting};
use crate::schedule::{Action, Failed};
use crate::settle::claim_of;
use crate::time::{Clock, earliest};

impl<W: Worker, S: Shape<W>, R: RunCall<W>> CallNode<W, S, R> {
    #[inline(never)]
    pub(super) fn round(&mut self, cx: &mut Context<'_>) -> Poll<Next> {
        (self.clock, self.follows, self.steps) = (Clock::default(), None, 0);
        self.take_back();
        // A sweep that is resumed has missed the slots behind it, so another must follow.
        let is_resumed = self.slots.ready.is_mid_sweep();
        self.poll_calls(cx);
        if !self.scheduler.is_current() {
            self.retune();
        }
        let (limit, mut wake_at) = (self.steps + self.burst.left(), None);
        let (mut next, mut is_done) = (None, false);
        while next.is_none() && (self.steps < limit || self.env.run.is_cut_off()) {
            self.poll_answers(cx);
            let (steps, supply, stop) = (self.steps, self.supply(cx), self.stop());
            match (self.scheduler).next(supply, stop, &mut self.clock, cx.waker()) {
                Action::Wait(until) => {
                    (wake_at, is_done) = (until, !is_resumed && !self.slots.ready.is_mid_sweep());
                    // An intake that has just recalled items may have more, with no wake-up to say so.
                    is_done &= self.steps == steps;
                    break;
                }
                action => next = self.perform(action, cx),
            }
        }
        self.delivery.outlet.flush();
        self.count_doubts();
        let waiting = self.scheduler.waiting();
        self.env.counters.set_waiting(waiting);
        self.env.counters.concurrency.set(self.scheduler.found());
        if self.env.scope.node.recent.is_some() {
            let first = self.slots.indices().chain(self.kept.keys().copied()).min();
            (self.env.counters.first_open).set(first.map_or(0, |index| index + 1));
        }
        let is_idle = self.scheduler.is_idle() && waiting == Waiting::No;
        (self.delivery.set_aside).poll(self.scheduler.newest_success(), is_idle, cx);
        if let Some(next) = next {
            return Poll::Ready(next);
        }
        let fast_until = self.burst.fast_until();
        wake_at = earliest(
            wake_at,
            self.slots.start_stopwatches(fast_until, self.has_rung),
        );
        if self.slots.queue.is_some() {
            // The threads may have more to give, and no wake-up would say so.
            is_done &= self.steps == 0;
            wake_at = earliest(wake_at, is_done.then(|| self.share(cx)).flatten());
        }
        self.has_rung = wake_at.is_some_and(|at| self.alarm.rang(at, cx));
        let polled = match is_done && !self.has_rung {
            true => self.burst.wait(),
            false => Poll::Ready(Next::Yield),
        };
        self.burst.spend(self.steps.max(polled.is_ready().into()));
        polled
    }

    #[inline]
    pub(super) fn count_doubts(&self) {
        let in_doubt = self.scheduler.in_doubt + self.delivery.set_aside.in_doubt;
        self.env.counters.unknown.set(in_doubt);
    }

    #[cold]
    fn retune(&mut self) {
        self.scheduler.retune();
        if self.slots.is_serial && !self.scheduler.is_serial() {
            self.slots.worker();
            self.slots.is_serial = false;
        }
    }

    pub(super) fn perform(&mut self, action: Action, cx: &mut Context<'_>) -> Option<Next> {
        self.follows = None;
        match action {
            Action::Call(attempt) => {
                self.load(&attempt);
                (self.env.counters.retries).add(attempt.repeat().is_some().into());
                let slot = self.slots.start(attempt);
                self.poll_slot(slot, cx);
            }
            Action::Refuse(attempt, failure) => {
                self.load(&attempt);
                let slot = self.slots.next_slot(&self.task);
                self.keep(slot, attempt, Unfinished::Failed(failure));
                self.steps += 1;
            }
            Action::Expire(before) => {
                for slot in self.slots.expire(before) {
                    self.poll_slot(slot, cx);
                }
            }
            Action::Settle(index, items) => {
                let outputs = self.outputs.drain(..items);
                for ((index, (_, meta)), output) in (index..)
                    .zip(take(&mut self.kept, index, items))
                    .zip(outputs)
                {
                    self.delivery.put_output(index, output, meta.as_ref());
                }
            }
            Action::SetAside(failed, action) => {
                let items = take(&mut self.kept, failed.index, failed.items);
                for (index, (item, meta)) in (failed.index..).zip(items) {
                    let failed = Failed {
                        index,
                        ..failed.clone()
                    };
                    let rejected = Rejected {
                        after: self.scheduler.calls,
                        failed,
                        action,
                        item,
                        meta,
                    };
                    self.delivery
                        .put(index, Outcome::Rejected(Box::new(rejected)));
                }
            }
            Action::Ask(index, query) => {
                let answer = self.env.config.policy.clone()?.ask(query);
                self.answers.push((index, answer));
            }
            Action::Emit(event) => {
                let kept = event.index.and_then(|index| self.kept.get(&index));
                self.env.emit_for(kept.and_then(|it| it.1), event);
            }
            Action::Cancel(cancel) => {
                for slot in self.slots.cancel(cancel) {
                    self.poll_slot(slot, cx);
                }
            }
            Action::Close(error) => {
                // In this order, so that the node before this one knows why it is closed.
                error
                    .into_iter()
                    .for_each(|it| self.env.fail_run(self.with_claim(it)));
                self.intake = None;
                self.inlet.close();
            }
            Action::Reopen(at) => return Some(Next::Reopen(at)),
            Action::Wait(_) => {}
            Action::End(result) => {
                if let Some(end) = self.inlet.end().filter(|_| self.scheduler.is_finished()) {
                    self.delivery.end(end);
                }
                return Some(Next::End(
                    result.err().map(|it| Box::new(self.with_claim(it))),
                ));
            }
        }
        None
    }

    fn with_claim(&self, error: NodeError) -> NodeError {
        let kept = error.index.and_then(|index| self.kept.get(&index));
        let claim = kept.and_then(|(_, meta)| claim_of(*meta));
        NodeError { claim, ..error }
    }

    fn poll_answers(&mut self, cx: &mut Context<'_>) {
        self.answers.retain_mut(|(index, answer)| {
            let answered = |it| self.scheduler.answered(*index, it, &mut Clock::default());
            answer.as_mut().poll(cx).map(answered).is_pending()
        });
    }
}
