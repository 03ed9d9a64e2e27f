//! Leave to make an attempt: from the other side, the breaker and the limiter, in that order.

use std::future::poll_fn;
use std::pin::pin;
use std::task::Poll;

use tokio::time::{Instant, sleep_until};

use super::Call;
use super::error::Stop;
use crate::breaker::{Breaker, Permit, Refusal};
use crate::engine::MAX_THROTTLE;
use crate::event::{Event, EventKind, LONG_WAIT};
use crate::time::{Clock, after};

impl Call<'_> {
    /// Begins an attempt, if leave for it is at hand or needs no clock.
    #[inline(always)]
    pub(super) fn begin_at_once(&mut self) -> bool {
        let status = (self.terms.breaker.as_ref()).map_or_else(Default::default, Breaker::status);
        self.epoch = status.epoch();
        let admitted = match &*self.trouble {
            Some(trouble) => trouble.admitted.is_some(),
            None => {
                status.is_closed() && self.terms.is_plain && self.overrides.suit(&self.terms.limits)
            }
        };
        if admitted {
            self.begin();
        }
        admitted
    }

    /// Waits for leave, and keeps it for the next attempt.
    pub(super) async fn admit(&mut self) -> Result<(), Stop> {
        let permit = self.wait_for_leave().await?;
        self.trouble().admitted = Some(permit);
        Ok(())
    }

    async fn wait_for_leave(&mut self) -> Result<Permit, Stop> {
        if let Some(problem) = self.limits().problem("").or(self.terms.invalid_guard) {
            return Err(Stop::Invalid(problem));
        }
        if let Some(time) = self.trouble().not_before.take() {
            let asked = time - Instant::now();
            if asked > MAX_THROTTLE || self.wait_until(time).await.is_err() {
                return Err(Stop::Asked(asked));
            }
        }
        let Some(breaker) = &self.terms.breaker else {
            return self.take_turn().await.map(|()| Permit::default());
        };
        loop {
            let permit = self.pass(breaker).await?;
            self.take_turn().await?;
            // The breaker may have opened during the wait for a turn.
            let status = breaker.status();
            if status.is_closed() || status.epoch() == permit.epoch() {
                return Ok(permit);
            }
        }
    }

    async fn take_turn(&mut self) -> Result<(), Stop> {
        match &self.terms.limiter {
            Some(limiter) => self.wait_until(limiter.reserve(Instant::now())).await,
            None => Ok(()),
        }
    }

    async fn wait_until(&mut self, time: Instant) -> Result<(), Stop> {
        let now = Instant::now();
        if time <= now {
            return Ok(());
        } else if self.outlasts_deadline(now, time) {
            return Err(Stop::Deadline);
        } else if time - now >= LONG_WAIT {
            let event = Event::new(EventKind::Wait).delay(time - now);
            event.trace(self.name());
        }
        sleep_until(time).await;
        Ok(())
    }

    async fn pass(&mut self, breaker: &Breaker) -> Result<Permit, Stop> {
        let options = breaker.options();
        if !options.pauses() {
            return (breaker.admit(&mut Clock::default(), None)).map_err(|_| Stop::Breaker);
        }
        let now = Instant::now();
        let patience = after(now, options.max_pause);
        let patience = self.deadline(now).map_or(patience, |it| it.min(patience));
        let mut timer = pin!(sleep_until(patience));
        poll_fn(|cx| {
            loop {
                let mut clock = Clock::default();
                let until = match breaker.admit(&mut clock, Some(cx.waker())) {
                    Ok(permit) => return Poll::Ready(Ok(permit)),
                    Err(_) if patience <= clock.now() => return Poll::Ready(Err(Stop::Breaker)),
                    Err(Refusal::Open { until } | Refusal::Probing { until }) => until,
                };
                timer.as_mut().reset(until.min(patience));
                std::task::ready!(timer.as_mut().poll(cx));
            }
        })
        .await
    }
}
