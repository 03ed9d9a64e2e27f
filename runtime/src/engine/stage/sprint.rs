//! The loop for concurrency 1 while nothing is wrong: call, push, repeat.
//!
//! It leaves every decision to the general pass. At the first failure, or once the breaker has seen
//! one, it hands over and returns.

use std::future::poll_fn;
use std::task::{Context, Poll};

use tokio::time::Instant;

use super::Stage;
use super::delivery::Delivery;
use crate::breaker::Permit;
use crate::engine::lane::Cut;
use crate::engine::slots::Launch;
use crate::engine::triage::Remains;
use crate::engine::{DRAIN, Env, Worker};
use crate::time::{Alarm, after, earliest};

impl<W: Worker, L: Launch<W>> Stage<W, L> {
    /// Runs at most `items` items, which are known to be available and to have room downstream.
    pub(super) async fn sprint(&mut self, items: usize) {
        poll_fn(|cx| {
            self.slots.next_lane(cx.waker());
            Poll::Ready(())
        })
        .await;
        let Self {
            inlet,
            delivery,
            slots,
            alarm,
            env,
            ..
        } = self;
        let Some(lane) = slots.lane(0) else { return };
        (lane.cx.attempt, lane.cx.previous) = (1, None);
        let breaker = env.config.breaker.as_ref();
        let first = inlet.next_index();
        let (mut index, end) = (first, first + items as u64);
        let mut watch = Watch {
            alarm,
            env,
            call: None,
            timeout_at: None,
            drain_until: None,
        };

        let failure = loop {
            let Some((item, ticket)) = inlet.pop() else {
                break None;
            };
            lane.load(index, item, ticket);
            match lane.attempt(|cx| watch.waiting(index, delivery, cx)).await {
                Ok(output) => delivery.outlet.push(output, lane.cx.ticket()),
                Err(failure) => break Some((Remains::of(Some(lane)), failure)),
            }
            lane.item = None;
            index += 1;
            if index == end
                || breaker.is_some_and(|breaker| !breaker.status().is_clean())
                || (watch.call.is_some() && (delivery.is_closed() || env.run.is_cut_off()))
            {
                break None;
            }
        };

        let successes = index - first;
        self.delivery.delivered += successes;
        self.delivery.outlet.flush();
        self.clock.forget();
        self.pace.spend(successes.max(1) as usize);
        let admitted_in = self.triage.breaker();
        if successes > 0 {
            self.delivery.rejects.note_success();
            self.restarts.note_outcomes(successes);
            let call = self.triage.first_call(index - 1, Permit::from(admitted_in));
            self.triage.succeeded(call, successes, &mut self.clock);
        }
        if let Some((remains, failure)) = failure {
            let call = self.triage.first_call(index, Permit::from(admitted_in));
            self.failed(call, remains, failure);
            self.carry_out_fates();
        }
    }
}

/// Looks after a call that has to wait. One that is ready at once never gets here.
struct Watch<'a> {
    alarm: &'a mut Alarm,
    env: &'a Env,
    /// The latest item whose call has waited.
    call: Option<u64>,
    timeout_at: Option<Instant>,
    drain_until: Option<Instant>,
}

impl Watch<'_> {
    #[inline(never)]
    fn waiting<In, Out>(
        &mut self,
        index: u64,
        delivery: &mut Delivery<In, Out>,
        cx: &mut Context<'_>,
    ) -> Option<Cut> {
        if self.call.replace(index) != Some(index) {
            delivery.outlet.flush();
            let timeout = self.env.config.timeout;
            self.timeout_at = timeout.map(|timeout| after(Instant::now(), timeout));
        }
        if self.env.run.is_cut_off() {
            return Some(Cut::Now);
        }
        if self.drain_until.is_none() && delivery.is_closed() {
            self.drain_until = Some(Instant::now() + DRAIN);
        }
        let deadline = earliest(self.timeout_at, self.drain_until)?;
        while self.alarm.rang(deadline, cx) {
            if deadline <= Instant::now() {
                let timed_out = self.timeout_at == Some(deadline);
                return Some(if timed_out { Cut::Timeout } else { Cut::Now });
            }
        }
        self.drain_until.map(|_| Cut::IfHarmless)
    }
}
