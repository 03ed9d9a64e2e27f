//! The loop for concurrency 1 while nothing is wrong: call, push, repeat.
//!
//! It leaves every decision to the general pass. At the first failure, or once the breaker has seen
//! one, it hands over and returns.

use std::future::poll_fn;
use std::mem;
use std::pin::{Pin, pin};
use std::task::{Context, Poll, Waker};

use tokio::time::Instant;

use super::Stage;
use super::delivery::Delivery;
use crate::breaker::Permit;
use crate::engine::lane::{Attempt, Cut};
use crate::engine::slots::Launch;
use crate::engine::triage::Remains;
use crate::engine::{DRAIN, Env, Worker};
use crate::failure::{Failure, catch_panic};
use crate::time::{Alarm, after, earliest};

impl<W: Worker, L: Launch<W>> Stage<W, L> {
    /// Runs at most `items` items, which are known to be available and to have room downstream.
    pub(super) async fn sprint(&mut self, items: usize) {
        let waker = poll_fn(|cx| Poll::Ready(cx.waker().clone())).await;
        let first = self.inlet.next_index();
        // One catch for the whole loop, since one for each call would keep it from being inlined.
        let ended = catch_panic(self.call_each(first + items as u64, &waker)).await;
        let lane = self.slots.next_lane(&waker);
        let failure = ended.flatten().err();
        let index = lane.cx.index + u64::from(failure.is_none());
        let failure = failure.map(|failure| (Remains::of(Some(lane)), failure));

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

    /// Calls the function for each item before `end`. The lane is left describing the last call.
    async fn call_each(&mut self, mut end: u64, waker: &Waker) -> Result<(), Failure> {
        let Self {
            inlet,
            delivery,
            slots,
            alarm,
            env,
            ..
        } = self;
        let (env, lane) = (&**env, slots.next_lane(waker));
        (lane.cx.index, lane.cx.attempt, lane.cx.previous) = (inlet.next_index(), 1, None);
        let mut watch = Watch {
            alarm,
            env,
            drain_until: None,
        };
        loop {
            lane.item = inlet.pop_into(&mut lane.cx.tickets);
            let output = {
                // The first poll is made here, so that a call that is ready involves no `await`.
                let mut call = pin!(lane.worker.call(&mut lane.item, &lane.cx));
                let mut attempt = Attempt::new(env);
                let first = attempt.poll(call.as_mut(), &mut Context::from_waker(waker));
                if let Poll::Ready(result) = first {
                    result?
                } else {
                    let output = watch.wait(call, attempt, delivery).await?;
                    if delivery.is_closed() || env.run.is_cut_off() {
                        end = lane.cx.index + 1;
                    }
                    output
                }
            };
            lane.item = None;
            delivery.outlet.push_from(output, &lane.cx.tickets);
            let breaker = env.config.breaker.as_ref();
            if lane.cx.index + 1 == end || breaker.is_some_and(|it| !it.status().is_clean()) {
                return Ok(());
            }
            lane.cx.index += 1;
        }
    }
}

/// Looks after a call that has to wait. One that is ready at once never gets here.
struct Watch<'a> {
    alarm: &'a mut Alarm,
    env: &'a Env,
    drain_until: Option<Instant>,
}

impl Watch<'_> {
    /// Sees to the end a call that has just returned `Pending`.
    fn wait<In, Out>(
        &mut self,
        mut call: Pin<&mut impl Future<Output = Result<Out, Failure>>>,
        mut attempt: Attempt<'_>,
        delivery: &mut Delivery<In, Out>,
    ) -> impl Future<Output = Result<Out, Failure>> {
        delivery.outlet.flush();
        let timeout_at = self.env.config.timeout.map(|it| after(Instant::now(), it));
        let mut just_polled = true;
        poll_fn(move |cx| {
            if !mem::take(&mut just_polled)
                && let Poll::Ready(result) = attempt.poll(call.as_mut(), cx)
            {
                return Poll::Ready(result);
            }
            attempt
                .cut(self.order(timeout_at, delivery.is_closed(), cx))
                .map(Err)
        })
    }

    fn order(
        &mut self,
        timeout_at: Option<Instant>,
        unwanted: bool,
        cx: &mut Context<'_>,
    ) -> Option<Cut> {
        if self.env.run.is_cut_off() {
            return Some(Cut::Now);
        }
        if self.drain_until.is_none() && unwanted && self.env.run.has_failed() {
            self.drain_until = Some(Instant::now() + DRAIN);
        }
        while let Some(deadline) = earliest(timeout_at, self.drain_until)
            && self.alarm.rang(deadline, cx)
        {
            if deadline <= Instant::now() {
                let timed_out = timeout_at == Some(deadline);
                return Some(if timed_out { Cut::Timeout } else { Cut::Now });
            }
        }
        unwanted.then_some(Cut::IfHarmless)
    }
}
