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
    may_follow: usize,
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

    fn start_calls(&mut self, progress: &mut Progress, cx: &mut Context<'_>) {
        let earlier = progress.steps;
        while progress.steps - earlier < self.pace.left() {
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
            progress.may_follow = 0;
            match self.load(pick, permit) {
                Some(call) => {
                    let slot = self.slots.start(call);
                    self.poll_slot(slot, progress, cx);
                }
                None => progress.steps += 1,
            }
        }
    }

    /// Polls one call. While nothing is wrong there is nothing to decide, so a success is followed
    /// at once by the next item, in the same slot.
    #[inline(always)]
    fn poll_slot(&mut self, slot: usize, progress: &mut Progress, cx: &Context<'_>) {
        progress.steps += 1;
        if progress.may_follow == 0 && self.is_calm() && !self.is_unwanted() {
            let left = self.pace.left().saturating_sub(progress.steps);
            progress.may_follow = self.startable(0, cx).min(left);
        }
        let landing = self.slots.poll_reusing(slot, |lane, call, output| {
            let index = self.inlet.next_index();
            if progress.may_follow == 0 || !self.triage.follow(call, index) {
                return Some(output);
            }
            (progress.may_follow, progress.steps) = (progress.may_follow - 1, progress.steps + 1);
            (self.delivery).put_output(lane.cx.index, output, lane.cx.ticket());
            self.delivery.rejects.note_success();
            self.restarts.note_outcomes(1);
            lane.load_fresh(index, &mut self.inlet.unread);
            None
        });
        if let Some(landing) = landing {
            progress.may_follow = 0;
            self.land(landing);
        }
    }

    /// How many untried items could start, besides `promised` that have been given room.
    #[inline(never)]
    pub(super) fn startable(&mut self, promised: usize, cx: &Context<'_>) -> usize {
        match self.fresh(cx) {
            Fresh::Ready => (self.env.config.window - self.held())
                .min(self.inlet.unread.len())
                .min(self.delivery.room(cx).saturating_sub(promised)),
            Fresh::Blocked | Fresh::None => 0,
        }
    }

    fn held(&self) -> usize {
        (self.inlet.next_index() - self.delivery.delivered) as usize
    }

    #[inline]
    pub(super) fn fresh(&mut self, cx: &Context<'_>) -> Fresh {
        if self.held() >= self.env.config.window || self.inlet.available(&self.pace, cx) == 0 {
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
    fn load(&mut self, pick: Pick, permit: Permit) -> Option<Call> {
        let Pick::Again(place) = pick else {
            let index = self.inlet.next_index();
            (self.slots.next_lane()).load_fresh(index, &mut self.inlet.unread);
            return Some(self.triage.first_call(index, permit));
        };
        let troubled = self.triage.take(place)?;
        let (call, attempt, failed) = self.triage.next_call(troubled, permit);
        let lane = self.slots.next_lane();
        (lane.item, lane.cx.index) = (Some(failed.item?), call.index);
        lane.cx.tickets.clear();
        lane.cx.tickets.extend(failed.ticket.map(Some));
        (lane.cx.attempt, lane.cx.previous) = (attempt, Some(failed.failure));
        Some(call)
    }

    pub(super) fn land(&mut self, landing: Landing<W::Out, Call>) {
        let Landing {
            slot,
            job: call,
            result,
        } = landing;
        let lane = self.slots.lane(slot);
        match result {
            Ok(output) => {
                let ticket = lane.and_then(|lane| {
                    lane.item = None;
                    lane.cx.ticket()
                });
                self.delivery.put_output(call.index, output, ticket);
                self.succeeded(call);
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

    #[inline(always)]
    pub(super) fn succeeded(&mut self, call: Call) {
        self.delivery.rejects.note_success();
        self.restarts.note_outcomes(1);
        self.triage.succeeded(call, &mut self.clock);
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
