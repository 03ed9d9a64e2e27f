//! The loop for concurrency 1 while nothing is wrong: call, push, repeat.
//!
//! It leaves every decision to the general pass. At a failure that cannot simply be retried on the
//! spot, or once the breaker has seen another node's, it hands over and returns.

use std::task::{Context, Poll};

use tokio::time::Instant;

use super::Stage;
use super::delivery::Delivery;
use crate::breaker::{Breaker, Outcome, Status};
use crate::engine::chunk::Unread;
use crate::engine::lane::{Cut, Lane, conclude};
use crate::engine::slots::Launch;
use crate::engine::triage::{Remains, Triage};
use crate::engine::{DRAIN, Env, Worker};
use crate::failure::Failure;
use crate::time::{Alarm, Clock, after, earliest};
use crate::writes::{Mark, Writes};

impl<W: Worker, L: Launch<W>> Stage<W, L> {
    /// Runs at most `items` items, which are known to be available and to have room downstream.
    #[inline]
    pub(super) async fn sprint(&mut self, items: usize) {
        let first = self.inlet.next_index();
        let end = first + items as u64;
        let (lane, env) = (self.slots.next_lane(), &*self.env);
        lane.load_fresh(first, &mut self.inlet.unread);
        let admitted_in = self.triage.breaker();
        let ticketed = !lane.cx.tickets.is_empty();
        let mut watch = Watch {
            unread: &mut self.inlet.unread,
            delivery: &mut self.delivery,
            alarm: &mut self.alarm,
            env,
            admitted_in,
            plain_in: if ticketed { Status::NEVER } else { admitted_in },
            untimed_until: self.pace.brisk_until(),
            writes: Writes::default(),
            timeout_at: None,
            drain_until: None,
        };
        let breaker = env.config.breaker.as_ref();

        let failure = loop {
            let result = if W::NEVER_WAITS {
                lane.attempt_now()
            } else {
                lane.attempt_under(|mark, failure, cx| watch.see(mark, failure, cx))
                    .await
            };
            // What outlives an `await` is read from memory at each use, and this does not.
            let lane = &mut *lane;
            match result {
                Ok(output) => {
                    watch.delivery.outlet.push(output, None);
                    lane.cx.index += 1;
                    let more = lane.cx.index != end;
                    let status = breaker.map_or_else(Status::default, Breaker::status);
                    let goes_on = match status == watch.plain_in {
                        true => more,
                        false => watch.carry_on(&mut lane.cx, more),
                    };
                    if !goes_on {
                        lane.item = None;
                        break None;
                    }
                    let Some(next) = watch.unread.items.next() else {
                        break None;
                    };
                    lane.item = Some(next);
                }
                // A burst of one means slow calls, between which the task must be able to yield.
                Err(failure) if end == first + 1 => break Some(failure),
                Err(failure) => {
                    if let Err(failure) = watch.retry(failure, lane, &self.triage) {
                        break Some(failure);
                    }
                }
            }
        };

        let successes = lane.cx.index - first;
        self.delivery.delivered += successes;
        self.delivery.outlet.flush();
        self.pace.spend(successes.max(1) as usize);
        if successes > 0 {
            self.delivery.rejects.note_success();
            self.restarts.note_outcomes(successes);
        }
        if let Some(failure) = failure {
            self.hand_over(failure);
        }
    }

    #[cold]
    fn hand_over(&mut self, failure: Failure) {
        let lane = self.slots.next_lane();
        let call = self.triage.adopt(&lane.cx);
        let remains = Remains::of(Some(lane));
        self.failed(call, remains, failure);
        self.carry_out_fates();
    }
}

/// Looks after a call that waits or fails. One that succeeds at once never gets here.
struct Watch<'a, In, Out> {
    unread: &'a mut Unread<In>,
    delivery: &'a mut Delivery<In, Out>,
    alarm: &'a mut Alarm,
    env: &'a Env,
    admitted_in: Status,
    /// The breaker's status if a success leaves nothing to do, and so one comparison tests for a
    /// ticket, a wait, a retry and a change in the breaker.
    plain_in: Status,
    /// While calls take microseconds, reading the clock for each would be much of their cost. So
    /// the timeout of one that waits is counted from this time, if it is still waiting then.
    untimed_until: Option<Instant>,
    writes: Writes,
    timeout_at: Option<Instant>,
    drain_until: Option<Instant>,
}

impl<In, Out> Watch<'_, In, Out> {
    #[inline(never)]
    fn see(&mut self, mark: Mark, failure: Option<Failure>, cx: &mut Context<'_>) -> Poll<Failure> {
        self.plain_in = Status::NEVER;
        self.writes.add_since(mark);
        let (writes, env) = (self.writes, self.env);
        conclude(failure, || self.waiting(cx), writes, env)
    }

    #[inline]
    fn waiting(&mut self, cx: &mut Context<'_>) -> Option<Cut> {
        self.delivery.outlet.flush();
        if self.env.run.is_cut_off() {
            return Some(Cut::Now);
        }
        if let (Some(timeout), None) = (self.env.config.timeout, self.timeout_at)
            && (self.untimed_until).is_none_or(|time| self.alarm.rang(time, cx))
        {
            self.untimed_until = None;
            self.timeout_at = Some(after(Instant::now(), timeout));
        }
        let unwanted = self.delivery.is_closed();
        if unwanted && self.drain_until.is_none() && self.env.run.has_failed() {
            self.drain_until = Some(Instant::now() + DRAIN);
        }
        while let Some(deadline) = earliest(self.timeout_at, self.drain_until)
            && self.alarm.rang(deadline, cx)
        {
            if deadline <= Instant::now() {
                let timed_out = self.timeout_at == Some(deadline);
                return Some(if timed_out { Cut::Timeout } else { Cut::Now });
            }
        }
        unwanted.then_some(Cut::IfHarmless)
    }

    #[inline]
    fn is_wanted(&self) -> bool {
        !self.delivery.is_closed() && !self.env.run.is_cut_off()
    }

    /// Makes `lane` ready for another attempt, or gives `failure` back.
    #[inline(never)]
    fn retry(
        &mut self,
        failure: Failure,
        lane: &mut Lane<impl Worker<In = In>>,
        triage: &Triage<In>,
    ) -> Result<(), Failure> {
        if !(self.is_wanted() && triage.retries_at_once(lane, &failure)) {
            return Err(failure);
        }
        (lane.cx.attempt, lane.cx.previous) = (lane.cx.attempt + 1, Some(failure));
        self.plain_in = Status::NEVER;
        (self.writes, self.timeout_at) = Default::default();
        Ok(())
    }

    /// Tidies up after a success that was not plain, and says whether the next item may follow.
    #[inline(never)]
    fn carry_on(&mut self, cx: &mut crate::Context, more: bool) -> bool {
        if let Some(ticket) = cx.ticket() {
            self.delivery.outlet.label(ticket);
        }
        (cx.attempt, cx.previous) = (1, None);
        (self.writes, self.timeout_at) = Default::default();
        let undisturbed = self.env.config.breaker.as_ref().is_none_or(|breaker| {
            let permit = self.admitted_in.into();
            breaker.record(permit, Outcome::Success, &mut Clock::default());
            breaker.status() == self.admitted_in
        });
        let goes_on = more && undisturbed && self.is_wanted();
        if goes_on {
            if !self.unread.has_tickets() {
                self.plain_in = self.admitted_in;
            }
            self.unread.pop_ticket_into(&mut cx.tickets);
        }
        goes_on
    }
}
