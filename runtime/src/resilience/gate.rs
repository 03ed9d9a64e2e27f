//! Whether a call may start now. A node and an edge ask the same gate in the same way.

use std::mem;
use std::task::Waker;

use tokio::time::Instant;

use super::breaker::Refusal;
use super::event::NOTICEABLE_WAIT;
use super::limiter::Place;
use super::quota::Booking;
use super::{
    Breaker, Charge, CircuitBreaker, Event, EventKind, Outcome, Permit, Quota, RateLimiter, Status,
};
use crate::time::Clock;

/// What the callers of one service share.
#[derive(Debug, Clone, Default)]
pub(crate) struct Gate {
    pub(crate) breaker: Option<Breaker>,
    pub(crate) limiter: Option<RateLimiter>,
    pub(crate) quota: Option<Quota>,
}

/// One caller's own state at a gate.
#[derive(Default)]
pub(crate) struct Waiter {
    /// The other side has asked for no call before this.
    pub(crate) not_before: Option<Instant>,
    /// Its place in the limiter's queue. It must give that up while it has no call to make.
    pub(crate) place: Option<Place>,
    /// What its next call is expected to use of the quota.
    pub(crate) cost: u64,
    /// What the quota has charged for the call that was admitted last.
    pub(crate) charge: Option<Box<Charge>>,
    booking: Option<Booking>,
    /// The breaker's status when the caller last reported it.
    pub(crate) seen: Status,
    /// The end of the last wait that it reported.
    reported: Option<Instant>,
}

/// Why a call may not start, and when to ask again at the latest.
#[derive(Clone, Copy)]
pub(crate) enum Denied {
    Asked(Instant),
    Turn(Instant),
    /// The breaker is open and pauses, or its probes are running.
    Paused(Instant),
    /// The breaker is open, and does not pause.
    Open,
    /// The quota's budget cannot pay for the call, and no call in flight can give any back.
    Spent,
}

impl Gate {
    #[inline]
    pub(crate) fn status(&self) -> Status {
        (self.breaker.as_ref()).map_or_else(Status::default, Breaker::status)
    }

    #[inline]
    pub(crate) fn active_limiter(&self) -> Option<&RateLimiter> {
        self.limiter.as_ref().filter(|it| it.is_active())
    }

    /// Calls a second, if a throttle has set a pace.
    pub(crate) fn pace(&self) -> Option<f64> {
        self.active_limiter()?.pace()
    }

    /// The breaker's options, if callers wait out an outage.
    pub(crate) fn pause(&self) -> Option<&CircuitBreaker> {
        Some(self.breaker.as_ref()?.options()).filter(|it| it.pauses())
    }

    /// Admits one call. After a denial, `waker` is woken if it is worth asking sooner.
    #[inline]
    pub(crate) fn admit(
        &self,
        waiter: &mut Waiter,
        clock: &mut Clock,
        waker: &Waker,
    ) -> Result<Permit, Denied> {
        let place = waiter.place.take();
        waiter.not_before.take_if(|time| *time <= clock.now());
        if let Some(until) = waiter.not_before {
            return Err(Denied::Asked(until));
        }
        let mut permit = match self.breaker.as_ref().map(|it| it.admit(clock, waker)) {
            None => Permit::default(),
            Some(Ok(permit)) => permit,
            Some(Err(Refusal::Open { .. })) if self.pause().is_none() => return Err(Denied::Open),
            Some(Err(Refusal::Open { until } | Refusal::Probing { until })) => {
                return Err(Denied::Paused(until));
            }
        };
        if self.quota.is_some() || self.active_limiter().is_some() {
            self.take_turn(waiter, place, clock.now(), waker)?;
            permit.began = Some(clock.now());
        }
        Ok(permit)
    }

    fn take_turn(
        &self,
        waiter: &mut Waiter,
        place: Option<Place>,
        now: Instant,
        waker: &Waker,
    ) -> Result<(), Denied> {
        let turn = || {
            let taken = self
                .active_limiter()
                .map_or(Ok(()), |it| it.take_turn(place, now, waker));
            taken.map_err(|(place, until)| {
                waiter.place = Some(place);
                Denied::Turn(until)
            })
        };
        let Some(quota) = &self.quota else {
            return turn();
        };
        let charged = quota.admit(waiter.cost, &mut waiter.booking, now, turn);
        waiter.charge = Some(Box::new(charged?));
        Ok(())
    }

    #[inline]
    pub(crate) fn record(&self, permit: Permit, outcome: Outcome, clock: &mut Clock) {
        if let Some(breaker) = &self.breaker {
            breaker.record(permit, outcome, clock);
        }
    }

    #[inline]
    pub(crate) fn record_successes(&self, status: Status, calls: u64) {
        if calls > 0
            && !status.ignores_success()
            && let Some(breaker) = &self.breaker
        {
            breaker.record_successes(status, calls);
        }
    }

    /// The event for a breaker that has changed state since `waiter` last looked.
    #[inline]
    pub(crate) fn news(&self, waiter: &mut Waiter, clock: &mut Clock) -> Option<Event> {
        let breaker = self.breaker.as_ref()?;
        let before = mem::replace(&mut waiter.seen, breaker.status());
        (before.epoch() != waiter.seen.epoch()).then(|| {
            let wait = breaker.open_until().map(|until| until - clock.now());
            Event::new(EventKind::Breaker(breaker.state())).delay(wait)
        })
    }
}

impl Waiter {
    pub(crate) fn at(gate: &Gate) -> Self {
        let seen = gate.status();
        Self {
            seen,
            ..Self::default()
        }
    }

    pub(crate) fn is_queued(&self) -> bool {
        self.place.is_some() || self.booking.is_some()
    }

    pub(crate) fn hold_until(&mut self, time: Instant) {
        self.not_before = self.not_before.max(Some(time));
    }

    /// The event for a wait that is long and has not been reported.
    pub(crate) fn report_wait(&mut self, until: Instant, now: Instant) -> Option<Event> {
        let is_new = self
            .reported
            .is_none_or(|end| end + NOTICEABLE_WAIT <= until);
        (is_new && until - now >= NOTICEABLE_WAIT).then(|| {
            self.reported = Some(until);
            Event::new(EventKind::Wait).delay(until - now)
        })
    }
}
