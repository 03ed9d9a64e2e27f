//! One pass over a stage's calls.

use std::task::{Context, Poll};

use tokio::task::coop::has_budget_remaining;
use tokio::time::Instant;

use super::Stage;
use super::delivery::Outcome;
use crate::breaker::{Permit, Refusal};
use crate::engine::gauges::Trouble;
use crate::engine::slots::{Landing, Launch};
use crate::engine::triage::{Call, Fresh, Pick, Remains};
use crate::engine::{MAX_THROTTLE, Worker};
use crate::error::RunErrorKind;
use crate::event::{Event, EventKind, LONG_WAIT};
use crate::failure::Failure;
use crate::time::{after, earliest};

pub(super) enum Next {
    Pass,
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
}

impl Progress {
    pub(super) fn wake_by(&mut self, at: Option<Instant>) {
        self.wake_at = earliest(self.wake_at, at);
    }
}

impl<W: Worker, L: Launch<W>> Stage<W, L> {
    pub(super) fn pass(&mut self, cx: &mut Context<'_>) -> Poll<Next> {
        self.clock.forget();
        self.triage.watch_breaker();
        let mut progress = Progress::default();
        if self.slots.in_flight() > 0 {
            self.poll_calls(&mut progress);
        } else if self.can_sprint() {
            self.env.counters.set_trouble(Trouble::None);
            let available = self.inlet.available(&self.pace, cx);
            let items = available.min(self.pace.left());
            if items > 0 {
                return match self.delivery.room(cx) {
                    0 => Poll::Pending,
                    room => Poll::Ready(Next::Sprint(items.min(room))),
                };
            } else if self.inlet.end().is_none() {
                return Poll::Pending;
            }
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
        if progress.steps == 0 && !progress.wake_at.is_some_and(|at| self.alarm.rang(at, cx)) {
            return Poll::Pending;
        }
        self.pace.spend(progress.steps.max(1));
        Poll::Ready(Next::Pass)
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

    fn can_sprint(&self) -> bool {
        self.sequential
            && self.triage.len() == 0
            && self.triage.breaker().is_clean()
            && self.throttle.asked_until().is_none()
            && self.outage_began.is_none()
            && !self.is_stopping()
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

    fn poll_calls(&mut self, progress: &mut Progress) {
        // A sweep that is resumed has missed the slots behind it, so another must follow.
        progress.steps += usize::from(self.slots.is_mid_sweep());
        let mut polls = 0;
        while let Some(slot) = self.slots.next_woken() {
            if let Some(landing) = self.slots.poll(slot) {
                self.land(landing);
            }
            polls += 1;
            // With tokio's budget spent, a call that is polled only asks to be polled again.
            if polls >= self.pace.left() || !has_budget_remaining() {
                break;
            }
        }
        progress.steps += polls;
        for landing in self.slots.time_out(&mut self.clock) {
            self.land(landing);
            progress.steps += 1;
        }
    }

    fn start_calls(&mut self, progress: &mut Progress, cx: &mut Context<'_>) {
        for _ in 0..self.pace.left() {
            if !self.slots.has_room() || self.halt.is_some() {
                return;
            }
            let fresh = self.fresh(cx);
            let pick = self
                .triage
                .pick(fresh, self.slots.in_flight(), &mut self.clock);
            if let Pick::Wait(until) = pick {
                self.throttle.lapse();
                return progress.wake_by(until);
            }
            let Some(permit) = self.admit(progress, cx) else {
                return;
            };
            progress.steps += 1;
            if let Some(call) = self.load(pick, permit, cx)
                && let Some(landing) = self.slots.start(call)
            {
                self.land(landing);
            }
        }
    }

    #[inline]
    pub(super) fn fresh(&mut self, cx: &Context<'_>) -> Fresh {
        let held = self.inlet.next_index() - self.delivery.delivered;
        if held >= self.env.config.window as u64 || self.inlet.available(&self.pace, cx) == 0 {
            Fresh::None
        } else if self.delivery.room(cx) == 0 {
            Fresh::Blocked
        } else {
            Fresh::Ready
        }
    }

    /// Asks the throttle and the breaker for leave to start one call.
    #[inline]
    fn admit(&mut self, progress: &mut Progress, cx: &Context<'_>) -> Option<Permit> {
        if let Some(until) = self.throttle.blocked_until(&self.env, &mut self.clock) {
            progress.wake_by(Some(until));
            return None;
        }
        let admitted = match &self.env.config.breaker {
            Some(breaker) => breaker.admit(&mut self.clock, Some(cx.waker())),
            None => Ok(Permit::default()),
        };
        self.triage.watch_breaker();
        match admitted {
            Ok(permit) => {
                self.throttle.spend();
                progress.refused |= permit.is_probe();
                return Some(permit);
            }
            Err(Refusal::Open { .. }) if self.env.config.pause().is_none() => {
                self.halt_with(self.refusal(RunErrorKind::BreakerOpen));
                progress.steps += 1;
            }
            Err(Refusal::Open { until } | Refusal::Probing { until }) => {
                progress.wake_by(Some(until));
                progress.refused = true;
            }
        }
        self.throttle.lapse();
        None
    }

    #[inline]
    fn load(&mut self, pick: Pick, permit: Permit, cx: &Context<'_>) -> Option<Call> {
        let lane = self.slots.next_lane(cx.waker());
        if let Pick::Again(place) = pick {
            let troubled = self.triage.take(place)?;
            let (call, attempt, failed) = self.triage.next_call(troubled, permit);
            lane.load(call.index, failed.item?, failed.ticket);
            (lane.cx.attempt, lane.cx.previous) = (attempt, Some(failed.failure));
            return Some(call);
        }
        let index = self.inlet.next_index();
        lane.item = self.inlet.pop_into(&mut lane.cx.tickets);
        lane.cx.index = index;
        (lane.cx.attempt, lane.cx.previous) = (1, None);
        Some(self.triage.first_call(index, permit))
    }

    #[inline(always)]
    pub(super) fn land(&mut self, landing: Landing<W::Out, Call>) {
        let Landing {
            slot,
            job: call,
            result,
        } = landing;
        let lane = self.slots.lane(slot);
        match result {
            Ok(output) => {
                let ticket = lane.map_or(&[][..], |lane| {
                    lane.item = None;
                    &lane.cx.tickets
                });
                self.delivery.put_output(call.index, output, ticket);
                self.delivery.rejects.note_success();
                self.restarts.note_outcomes(1);
                self.triage.succeeded(call, 1, &mut self.clock);
            }
            Err(failure) => {
                let remains = Remains::of(lane);
                self.failed(call, remains, failure);
            }
        }
        if self.triage.len() > 0 {
            self.carry_out_fates();
        }
    }

    #[cold]
    pub(super) fn failed(&mut self, call: Call, remains: Remains<W::In>, failure: Failure) {
        // The call may have run for a while, and a wait must be counted from its end.
        self.clock.forget();
        let verdict = failure.verdict();
        let wait = verdict.wait();
        if !wait.is_zero() && wait <= MAX_THROTTLE {
            self.throttle.hold_until(after(self.clock.now(), wait));
            if wait >= LONG_WAIT {
                self.env.emit(Event::new(EventKind::Wait).delay(wait));
            }
        }
        if self.env.config.breaker.is_some()
            && verdict.counts_against_breaker()
            && !failure.is_cut_off()
        {
            self.last_failure = Some(failure.clone());
        }
        self.triage.failed(call, remains, failure, &mut self.clock);
    }

    /// Skips, dead-letters or fails on the items that have run out of chances.
    pub(super) fn carry_out_fates(&mut self) -> usize {
        let mut count = 0;
        while let Some((troubled, fate)) = self.triage.next_decided() {
            count += 1;
            let failed = &troubled.failed;
            match self.delivery.rejects.admit(fate, &failed.failure, 1) {
                Ok(()) => {
                    let index = failed.index;
                    let outcome = Outcome::Rejected(fate, Box::new(troubled.failed));
                    self.delivery.put(index, outcome);
                    self.restarts.note_outcomes(1);
                }
                Err(kind) => {
                    self.halt_with(failed.halt(kind));
                    self.restarts.item_lost |= failed.item.is_none();
                    self.triage.keep(troubled);
                }
            }
        }
        count
    }
}
