//! One call, from its first attempt to its verdict.

use std::time::Duration;
use std::{fmt, mem};

use tokio::task::yield_now;
use tokio::time::{Instant, sleep};

use super::attempt::Attempt;
use super::error::Stop;
use super::policy::Terms;
use super::rare::Rare;
use super::{EdgeError, Limits, Overrides};
use crate::breaker::{Outcome, Permit};
use crate::cause::AnyError;
use crate::engine::MAX_THROTTLE;
use crate::event::{Event, EventKind};
use crate::failure::{Failure, Fault};
use crate::time::{Clock, after, earliest};
use crate::verdict::Verdict;
use crate::writes::{Claim, Writes};

/// What a second attempt would do if the first had landed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Effect {
    Idempotent,
    Once,
    Keyed,
}

/// A call in progress, for an attempt that borrows mutably or gives its own verdicts.
///
/// ```
/// use steadline::{EdgeError, ReadPolicy};
/// # struct Socket;
/// # impl Socket { async fn ask(&mut self) -> std::io::Result<u32> { Ok(1) } }
///
/// async fn ask(socket: &mut Socket, reads: &ReadPolicy) -> Result<u32, EdgeError<std::io::Error>> {
///     let mut call = reads.start();
///     loop {
///         match call.attempt(socket.ask()).await {
///             Ok(answer) => return Ok(answer),
///             Err(error) => call.retry(error).await?,
///         }
///     }
/// }
/// ```
#[must_use]
pub struct Call<'a> {
    pub(super) terms: &'a Terms,
    pub(super) overrides: &'static Overrides,
    effect: Effect,
    attempts: u32,
    claim: Claim,
    /// The breaker's epoch when an attempt was admitted at once.
    pub(super) epoch: u64,
    pub(super) trouble: Rare<Box<Trouble>>,
}

/// What only a call that has waited or failed needs.
#[derive(Default)]
pub(super) struct Trouble {
    /// What came before the first wait or failure took too little time to read the clock for.
    began: Option<Instant>,
    pub(super) not_before: Option<Instant>,
    /// Leave for the next attempt, which `retry` gets while it still has an error to give up with.
    pub(super) admitted: Option<Permit>,
    /// Leave for the latest attempt. If that fails, it is kept until it is known whether the call has.
    pub(super) permit: Option<Permit>,
    /// Some attempt was not simply turned away.
    reached: bool,
    /// Whether the last attempt's verdict lets it be repeated.
    repeatable: bool,
    /// Whether a failed attempt at a write may have landed.
    in_doubt: bool,
}

impl<'a> Call<'a> {
    #[inline]
    pub(super) fn new(terms: &'a Terms, overrides: &'static Overrides, effect: Effect) -> Self {
        Self {
            terms,
            overrides,
            effect,
            attempts: 0,
            claim: Claim::default(),
            epoch: 0,
            trouble: Rare::NONE,
        }
    }

    #[inline]
    pub(super) async fn run<T, E: AnyError<Kind>, Kind, F: Future<Output = Result<T, E>>>(
        mut self,
        mut attempt: impl FnMut() -> F,
    ) -> Result<T, EdgeError<E>> {
        loop {
            // Whatever the closure itself does is part of the attempt.
            match self.attempt(async { attempt().await }).await {
                Ok(value) => return Ok(value),
                Err(error) => self.retry(error).await?,
            }
        }
    }

    /// Waits for leave to make an attempt, and runs `attempt` under the timeout.
    ///
    /// # Errors
    ///
    /// The attempt's error, to be handed to [`retry`](Self::retry).
    #[inline]
    pub fn attempt<T, E: AnyError<Kind>, Kind>(
        &mut self,
        attempt: impl Future<Output = Result<T, E>>,
    ) -> impl Future<Output = Result<T, EdgeError<E>>> {
        self.attempt_judged(attempt, Failure::new)
    }

    /// Like [`attempt`](Self::attempt), with a classifier that is asked after the policy's rules
    /// and before the built-in ones.
    ///
    /// # Errors
    ///
    /// The attempt's error, to be handed to [`retry`](Self::retry).
    #[inline]
    pub fn attempt_with<T, E: AnyError<Kind>, Kind>(
        &mut self,
        attempt: impl Future<Output = Result<T, E>>,
        classifier: impl FnOnce(&E) -> Option<Verdict>,
    ) -> impl Future<Output = Result<T, EdgeError<E>>> {
        self.attempt_judged(attempt, |error| {
            Failure::judged(error, |_| None, classifier)
        })
    }

    #[doc(hidden)]
    #[inline]
    pub fn attempt_judged<T, E>(
        &mut self,
        attempt: impl Future<Output = Result<T, E>>,
        judge: impl FnOnce(E) -> Failure,
    ) -> impl Future<Output = Result<T, EdgeError<E>>> {
        Attempt::new(self, attempt, judge)
    }

    pub(super) fn name(&self) -> &'static str {
        self.overrides.name.unwrap_or(self.terms.name)
    }

    #[inline]
    pub(super) fn limits(&self) -> Limits {
        self.overrides.over(self.terms.limits)
    }

    pub(super) fn trouble(&mut self) -> &mut Trouble {
        self.trouble.get_or_insert_default()
    }

    /// Counts an attempt that has been admitted.
    #[inline]
    pub(super) fn begin(&mut self) {
        self.attempts = self.attempts.saturating_add(1);
        if self.effect != Effect::Idempotent {
            self.claim.hold();
        }
        if let Some(trouble) = &mut *self.trouble {
            trouble.permit = trouble.admitted.take();
        }
    }

    /// When an attempt that has to wait from now on is ended.
    pub(super) fn cut_off_at(&mut self) -> Option<Instant> {
        self.limits().timeout.or(self.limits().deadline)?;
        let now = Instant::now();
        let timeout = self.limits().timeout.map(|timeout| after(now, timeout));
        earliest(timeout, self.deadline(now))
    }

    pub(super) fn deadline(&mut self, now: Instant) -> Option<Instant> {
        let deadline = self.limits().deadline?;
        Some(after(*self.trouble().began.get_or_insert(now), deadline))
    }

    pub(super) fn outlasts_deadline(&mut self, now: Instant, until: Instant) -> bool {
        self.deadline(now).is_some_and(|deadline| deadline <= until)
    }

    #[inline(always)]
    pub(super) fn succeeded(&mut self) {
        self.claim.confirm();
        let Terms {
            breaker, budget, ..
        } = self.terms;
        if breaker
            .as_ref()
            .is_some_and(|it| !it.status().ignores_success())
        {
            self.weigh_success();
        }
        if let Some(budget) = budget {
            budget.earn();
        }
    }

    #[inline(never)]
    fn weigh_success(&mut self) {
        let permit = self.take_permit();
        self.weigh(permit, Outcome::Success);
    }

    fn take_permit(&mut self) -> Permit {
        let waited_for = self.trouble.as_mut().and_then(|it| it.permit.take());
        waited_for.unwrap_or_else(|| Permit::in_epoch(self.epoch))
    }

    fn weigh(&self, permit: Permit, outcome: Outcome) {
        if let Some(breaker) = &self.terms.breaker {
            let before = breaker.status();
            breaker.record(permit, outcome, &mut Clock::default());
            if breaker.status().epoch() != before.epoch() {
                Event::new(EventKind::Breaker(breaker.state())).trace(self.name());
            }
        }
    }

    #[cold]
    pub(super) fn timed_out(&mut self) -> Failure {
        let now = Instant::now();
        let deadline = (self.limits().deadline).filter(|_| self.outlasts_deadline(now, now));
        let limit = deadline.or(self.limits().timeout).unwrap_or_default();
        Failure::with(Fault::TimedOut(limit), Verdict::Transient)
    }

    #[cold]
    pub(super) fn failed<E>(&mut self, mut failure: Failure, inner: Writes) -> EdgeError<E> {
        let is_clean =
            |failure: &Failure| failure.left_no_trace() || failure.verdict() == Verdict::Permanent;
        let was_clean = is_clean(&failure);
        let ruled = self.terms.rules.ask(&failure);
        if let Some(verdict) = ruled {
            failure = failure.into_verdict(verdict);
        }
        let verdict = failure.verdict();
        let (permit, effect, exclusive) =
            (self.take_permit(), self.effect, self.terms.rules.exclusive);
        let trouble = self.trouble();
        trouble.permit = verdict.counts_against_breaker().then_some(permit);
        trouble.reached |= !failure.left_no_trace();

        // A rule can stop a repeat without settling what happened. Only by asking for a plain write
        // to be repeated does it vouch that nothing did.
        let vouched = effect == Effect::Once && failure.left_no_trace();
        let had_no_effect = vouched || (was_clean && is_clean(&failure));
        trouble.in_doubt |= effect != Effect::Idempotent && !had_no_effect;
        let unsafe_to_repeat = inner.any() || (effect == Effect::Once && trouble.in_doubt);
        if unsafe_to_repeat && verdict != Verdict::Fatal {
            failure = failure.into_verdict(Verdict::Unknown);
        }
        trouble.repeatable = failure.verdict().may_pass() && (ruled.is_some() || !exclusive);
        if !trouble.in_doubt {
            self.claim.release();
        }
        EdgeError::new(self.name(), self.attempts, failure)
    }

    #[cold]
    pub(super) fn never_admitted<E>(&mut self, stop: Stop) -> EdgeError<E> {
        let failure = match stop {
            Stop::Invalid(problem) => Failure::stated(problem),
            _ => Failure::with(Fault::NotAdmitted, Verdict::Refused),
        };
        self.trouble().repeatable = false;
        let error = EdgeError::new(self.name(), self.attempts, failure);
        self.give_up(error, Some(stop))
    }

    /// Waits until the next attempt may be made.
    ///
    /// # Errors
    ///
    /// `error`, with the verdict for the whole call, if there is to be no other attempt.
    #[cold]
    pub fn retry<E>(
        &mut self,
        error: EdgeError<E>,
    ) -> impl Future<Output = Result<(), EdgeError<E>>> {
        // Boxed, so that a call that succeeds does not carry this state.
        Box::pin(async move {
            let waited = match mem::take(&mut self.trouble().repeatable) {
                true => self.wait_to_retry(error.failure()).await.map_err(Some),
                false => Err(None),
            };
            waited.map_err(|stop| self.give_up(error, stop))
        })
    }

    async fn wait_to_retry(&mut self, failure: &Failure) -> Result<(), Stop> {
        let now = Instant::now();
        let held = self
            .trouble()
            .not_before
            .map_or(Duration::ZERO, |time| time - now);
        let asked = failure.verdict().wait().max(held);
        let delay = self.limits().delay(self.attempts).max(asked);
        if asked > MAX_THROTTLE {
            return Err(Stop::Asked(asked));
        } else if self.attempts > self.limits().schedule.repeats {
            return Err(Stop::Attempts);
        } else if self.outlasts_deadline(now, after(now, delay)) {
            return Err(Stop::Deadline);
        } else if (self.terms.budget.as_ref()).is_some_and(|budget| !budget.spend()) {
            return Err(Stop::Budget);
        }
        if let Some(probe) = self.trouble().permit.take_if(|permit| permit.is_probe()) {
            self.weigh(probe, Outcome::Failure);
        }

        let event = Event::failed(EventKind::Retry, failure, self.attempts);
        event.delay(delay).trace(self.name());
        match delay {
            Duration::ZERO => yield_now().await,
            _ => sleep(delay).await,
        }
        self.admit().await?;
        crate::repeats::note();
        Ok(())
    }

    fn give_up<E>(&mut self, error: EdgeError<E>, stop: Option<Stop>) -> EdgeError<E> {
        if let Some(permit) = self.trouble().permit.take() {
            self.weigh(permit, Outcome::Failure);
        }
        let verdict = match (error.verdict(), stop) {
            (Verdict::Fatal, _) => Verdict::Fatal,
            _ if self.trouble().in_doubt => Verdict::Unknown,
            // No layer sleeps this long, so the verdict can stay, and fail the node with the wait.
            (_, Some(Stop::Asked(wait))) if wait > MAX_THROTTLE => Verdict::Throttled(Some(wait)),
            (verdict, _) if verdict.may_pass() && verdict.wait() <= MAX_THROTTLE => {
                Verdict::Exhausted
            }
            (verdict, _) => verdict,
        };
        error.conclude(verdict, !self.trouble().reached, stop)
    }

    /// Holds the next attempt back until `time`, as the other side has asked of all its callers.
    ///
    /// The wait counts against the deadline, and not against the timeout.
    pub fn not_before(&mut self, time: Instant) {
        let trouble = self.trouble();
        trouble.not_before = trouble.not_before.max(Some(time));
    }

    /// Records proof that no attempt so far has taken effect, such as a token that was not found.
    ///
    /// Call it on a keyed write between `attempt` and `retry`. If the call then fails, it is not
    /// `Unknown`, and the node around it may be repeated.
    pub fn nothing_landed(&mut self) {
        self.trouble().in_doubt = false;
        self.trouble().reached = false;
        self.claim.release();
    }
}

impl fmt::Debug for Call<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Call")
            .field("name", &self.name())
            .field("attempts", &self.attempts)
            .finish_non_exhaustive()
    }
}
