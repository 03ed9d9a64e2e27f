//! How long a call waits at its gate, and when it gives up there.

use std::task::{Context, Poll, ready};
use std::time::Duration;

use tokio::time::Instant;

use super::Call;
use super::error::GiveUp;
use crate::resilience::{Denied, Gate, Scope, is_long_wait};
use crate::sync::{Mutex, lock};
use crate::time::{Clock, after, earliest};

impl Call<'_> {
    /// Whether an attempt has been admitted already, or nothing could hold it back.
    #[inline(always)]
    pub(super) fn is_admitted(&mut self) -> bool {
        let (config, status) = (self.config, self.config.gate.status());
        self.epoch = status.epoch();
        match &*self.state {
            Some(state) => state.admitted.is_some(),
            None => status.is_closed() && config.is_plain && self.overrides.suit(&config.limits),
        }
    }

    /// Waits for a permit, and keeps it for the next attempt.
    #[cold]
    pub(super) fn poll_admit(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), GiveUp>> {
        if let Some(problem) = self.limits().problem("").or(self.config.invalid_guard) {
            return Poll::Ready(Err(GiveUp::Invalid(problem)));
        }
        let (gate, name) = (&self.config.gate, self.name());
        let stop = loop {
            let mut clock = Clock::default();
            let now = clock.now();
            let deadline = self.deadline(now);
            let too_late = |time| deadline.is_some_and(|deadline| deadline <= time);
            let state = self.state();
            // Of the many calls at a breaker, only the one that changes it reports the change.
            state.waiter.seen = gate.status();
            let admitted = gate.admit(&mut state.waiter, &mut clock, cx.waker());
            let mut event = gate.news(&mut state.waiter, &mut clock);
            let until = match admitted {
                Ok(permit) => {
                    (state.admitted, state.paused_since) = (Some(permit), None);
                    None
                }
                Err(Denied::Open | Denied::Spent) => break GiveUp::Breaker,
                Err(Denied::Asked(until)) if is_long_wait(until - now) || too_late(until) => {
                    break GiveUp::Asked(until - now);
                }
                Err(Denied::Turn(until)) if too_late(until) => break GiveUp::Deadline,
                Err(Denied::Asked(until) | Denied::Turn(until)) => {
                    event = event.or_else(|| state.waiter.report_wait(until, now));
                    state.queue_until(until, now);
                    Some(until)
                }
                Err(Denied::Paused(until)) => {
                    let since = *state.paused_since.get_or_insert(now);
                    let limit = gate.pause().map(|it| after(since, it.max_pause));
                    match earliest(limit, deadline) {
                        Some(limit) if limit <= now => break GiveUp::Breaker,
                        limit => earliest(limit, Some(until)),
                    }
                }
            };
            event.inspect(|event| event.of_edge(name));
            match until {
                None => return Poll::Ready(Ok(())),
                Some(until) if !state.alarm.rang(until, cx) => {
                    self.leave_note(cx);
                    return Poll::Pending;
                }
                Some(_) => {}
            }
        };
        self.state().waiter.place = None;
        Poll::Ready(Err(stop))
    }

    /// Waits until the journal knows of the write, if its item could come again.
    pub(super) fn poll_intent(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), GiveUp>> {
        let Some(intent) = Scope::intent() else {
            return Poll::Ready(Ok(()));
        };
        let state = self.state();
        let start = || (Mutex::new(intent.record(true)), Instant::now());
        let (record, began) = state.recording.get_or_insert_with(start);
        let recorded = ready!(lock(record).as_mut().poll(cx));
        let waited = began.elapsed();
        state.recording = None;
        state.excuse(waited);
        state.recorded = Some(recorded.map_err(GiveUp::Invalid)?);
        Poll::Ready(Ok(()))
    }

    /// A write that was turned away is not in flight, so a crash before its next attempt leaves no doubt.
    pub(super) fn withdraw_intent(&mut self) {
        let state = self.state();
        if let Some(call) = state.recorded.take().filter(|_| !state.in_doubt)
            && let Some(intent) = Scope::intent()
        {
            intent.withdraw(call);
        }
    }

    /// A node's `rate_limit` and quota count the retries of its edges.
    pub(super) fn poll_nodes_turn(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        let own = self.config.gate.limiter.as_ref();
        let gate = Scope::with(|scope| Gate {
            breaker: None,
            limiter: (scope.node.limiter.clone()).filter(|it| !own.is_some_and(|own| own.is(it))),
            quota: scope.node.quota.clone(),
        });
        let (gate, state) = (gate.unwrap_or_default(), self.state());
        while let Err(Denied::Turn(until)) =
            gate.admit(&mut state.at_node, &mut Clock::default(), cx.waker())
        {
            state.queue_until(until, Instant::now());
            if !state.alarm.rang(until, cx) {
                return Poll::Pending;
            }
        }
        state.at_node.charge = None;
        Poll::Ready(())
    }

    /// Tells the edge's own pace, or else its node's.
    pub(super) fn note_throttle(&self, began: Option<Instant>, wait: Option<Duration>) {
        let (own, now) = (self.config.gate.limiter.as_ref(), Instant::now());
        let nodes = Scope::with(|scope| {
            own.inspect(|&it| _ = scope.node.edge_limiter.set(it.clone()));
            scope.node.limiter.clone()
        });
        if let Some(limiter) = own.or(nodes.flatten().as_ref()) {
            limiter.throttled(began.or(Some(now)), wait, 1, now);
        }
    }
}
