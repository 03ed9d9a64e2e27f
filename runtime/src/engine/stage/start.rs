//! Which calls a pass starts.

use std::task::Context;

use super::Stage;
use super::pass::Progress;
use crate::breaker::{Permit, Refusal};
use crate::engine::Worker;
use crate::engine::slots::Launch;
use crate::engine::triage::{Call, Fresh, Pick};
use crate::error::RunErrorKind;

impl<W: Worker, L: Launch<W>> Stage<W, L> {
    pub(super) fn start_calls(&mut self, progress: &mut Progress, cx: &mut Context<'_>) {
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
    pub(super) fn poll_slot(&mut self, slot: usize, progress: &mut Progress, cx: &Context<'_>) {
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
}
