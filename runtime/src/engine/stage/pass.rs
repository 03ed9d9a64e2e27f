//! One pass over a stage's calls.

use std::task::{Context, Poll};

use tokio::task::coop::has_budget_remaining;
use tokio::time::Instant;

use super::Stage;
use crate::engine::Worker;
use crate::engine::gauges::Trouble;
use crate::engine::slots::Launch;
use crate::time::earliest;

pub(super) enum Next {
    Breathe,
    /// This many items can go straight through.
    Sprint(usize),
    /// The input has ended, or the node is stopping and has no call in flight.
    Done,
}

/// What a pass did, and what it has to wait for.
#[derive(Default)]
pub(super) struct Progress {
    pub(super) steps: usize,
    pub(super) wake_at: Option<Instant>,
    /// The breaker held a call back.
    pub(super) refused: bool,
    /// How many untried items are known to be free to start.
    pub(super) may_follow: usize,
}

impl Progress {
    pub(super) fn wake_by(&mut self, at: Option<Instant>) {
        self.wake_at = earliest(self.wake_at, at);
    }
}

impl<W: Worker, L: Launch<W>> Stage<W, L> {
    #[inline]
    pub(super) fn pass(&mut self, cx: &mut Context<'_>) -> Poll<Next> {
        self.triage.watch_breaker();
        if self.can_sprint() {
            self.env.counters.set_trouble(Trouble::None);
            match (self.inlet.available(&self.pace, cx), self.pace.left()) {
                (0, _) if self.inlet.end().is_none() => return self.pace.wait(),
                (0, _) | (_, 0) => {}
                (available, left) => {
                    return match self.delivery.room(cx) {
                        0 => self.pace.wait(),
                        room => Poll::Ready(Next::Sprint(available.min(left).min(room))),
                    };
                }
            }
        }
        match self.pace.left() {
            0 => Poll::Ready(Next::Breathe),
            _ => self.full_pass(cx),
        }
    }

    #[inline(never)]
    fn full_pass(&mut self, cx: &mut Context<'_>) -> Poll<Next> {
        self.clock.forget();
        let mut progress = Progress::default();
        if self.slots.in_flight() > 0 {
            progress.steps += self.recall_loan();
            self.poll_calls(&mut progress, cx);
        }
        self.end_overlong_pause(cx);
        if self.is_stopping() {
            self.drain(&mut progress);
        } else {
            self.start_calls(&mut progress, cx);
        }
        progress.steps += usize::from(self.triage.poll_policy(cx));
        progress.steps += self.carry_out_fates();
        self.slots.stamp(&mut self.clock);
        self.delivery.outlet.flush();
        self.time_outage(&mut progress);
        self.env.counters.set_trouble(self.trouble());

        if self.is_done() {
            return Poll::Ready(Next::Done);
        }
        progress.wake_by(self.slots.next_deadline());
        self.lend(&mut progress, cx);
        if progress.steps == 0 && !progress.wake_at.is_some_and(|at| self.alarm.rang(at, cx)) {
            return self.pace.wait();
        }
        self.pace.spend(progress.steps.max(1));
        Poll::Ready(Next::Breathe)
    }

    fn trouble(&self) -> Trouble {
        let resting = self.triage.len() > 0 || self.throttle.asked_until().is_some();
        if self.outage_began.is_some() {
            Trouble::Paused
        } else if resting && self.slots.in_flight() == 0 {
            Trouble::BackingOff
        } else {
            Trouble::None
        }
    }

    #[inline]
    fn can_sprint(&self) -> bool {
        self.sequential
            && self.slots.in_flight() == 0
            && self.is_calm()
            && self.outage_began.is_none()
            && !self.is_unwanted()
    }

    /// No item, breaker, limit or failure stands in the way of the next call.
    #[inline(always)]
    pub(super) fn is_calm(&self) -> bool {
        self.triage.len() == 0
            && self.triage.breaker().ignores_success()
            && self.throttle.is_idle()
            && self.halt.is_none()
    }

    fn is_done(&mut self) -> bool {
        if self.slots.in_flight() > 0 || self.triage.is_asking_policy() {
            return false;
        }
        if let Some(end) = self.inlet.end().filter(|_| self.is_finished()) {
            self.delivery.end(end);
            return true;
        }
        self.is_stopping()
    }

    /// Every item that the node was given has its outcome.
    pub(super) fn is_finished(&self) -> bool {
        self.inlet.end().is_some() && self.delivery.delivered == self.env.counters.read.get()
    }

    fn poll_calls(&mut self, progress: &mut Progress, cx: &Context<'_>) {
        // A sweep that is resumed has missed the slots behind it, so another must follow.
        progress.steps += usize::from(self.slots.is_mid_sweep());
        while let Some(slot) = self.slots.next_woken() {
            self.poll_slot(slot, progress, cx);
            // With tokio's budget spent, a call that is polled only asks to be polled again.
            if progress.steps >= self.pace.left() || !has_budget_remaining() {
                break;
            }
        }
        for landing in self.slots.time_out(&mut self.clock) {
            self.land(landing);
            progress.steps += 1;
        }
    }
}
