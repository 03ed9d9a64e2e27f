//! One call, from its first attempt to its verdict.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll};
use std::time::Duration;
use std::{fmt, mem, ptr};

use tokio::task::yield_now;
use tokio::time::{Instant, sleep};

use super::attempt::AttemptFuture;
use super::cold_option::ColdOption;
use super::error::GiveUp;
use super::policy::EdgeConfig;
use super::{EdgeError, Limits, Overrides};
use crate::failure::{AnyError, Failure, Fault, Verdict};
use crate::resilience::{
    Event, EventKind, Note, Outcome, Permit, Recording, Retry, Scope, Stopwatch, Waiter, Write,
    Writes, is_long_wait,
};
use crate::sync::Mutex;
use crate::time::{Alarm, Clock, after};

/// What a second attempt would do if the first had landed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Effect {
    Idempotent,
    Once,
    Keyed,
    /// Keyed, but only within this process.
    Token,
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
    pub(super) config: &'a EdgeConfig,
    pub(super) overrides: &'static Overrides,
    pub(super) effect: Effect,
    attempts: u32,
    write: Write,
    /// The breaker's epoch when an attempt was admitted at once.
    pub(super) epoch: u64,
    pub(super) state: ColdOption<Box<RetryState>>,
}

/// What only a call that has waited or failed needs.
#[derive(Default)]
pub(super) struct RetryState {
    /// When the call first waited or failed. The time before that is too short to read the clock for.
    began: Option<Instant>,
    pub(super) waiter: Waiter,
    pub(super) alarm: Alarm,
    pub(super) paused_since: Option<Instant>,
    /// The permit for the next attempt, which `retry` gets while it still has an error to give up with.
    pub(super) admitted: Option<Permit>,
    /// The latest attempt's permit. It is kept after a failure, since the breaker weighs whole calls.
    pub(super) permit: Option<Permit>,
    /// Some attempt may have reached the other side: it was neither refused nor throttled.
    reached: bool,
    /// Whether the last attempt's verdict lets it be repeated.
    repeatable: bool,
    /// Whether a failed attempt at a write may have landed.
    pub(super) in_doubt: bool,
    /// The digest of the idempotency key that it sends, if it has been told.
    pub(super) key: Option<u64>,
    /// The waits of over five minutes that it has been asked for. They do not count against a deadline.
    long_waits: Duration,
    /// The journal's write of the call's intent, and when that began. The lock only keeps a call `Sync`.
    pub(super) recording: Option<(Mutex<Recording>, Instant)>,
    /// What the journal gave for the latest attempt, by which that can be withdrawn.
    pub(super) recorded: Option<u64>,
    /// Its state at its node's limiter and quota.
    pub(super) at_node: Waiter,
    /// For how long it has waited for turns, and the end of the latest such wait.
    queued: (Duration, Option<Instant>),
}

impl Drop for RetryState {
    fn drop(&mut self) {
        Note::withdraw(ptr::from_ref(self).addr());
    }
}

impl RetryState {
    pub(super) fn excuse(&mut self, waited: Duration) {
        self.queued.0 += waited;
    }

    pub(super) fn queue_until(&mut self, until: Instant, now: Instant) {
        let unspent = self.queued.1.map_or(Duration::ZERO, |end| end - now);
        self.queued = (
            self.queued.0.saturating_sub(unspent) + (until - now),
            Some(until),
        );
    }
}

impl<'a> Call<'a> {
    #[inline]
    pub(super) fn new(
        config: &'a EdgeConfig,
        overrides: &'static Overrides,
        effect: Effect,
    ) -> Self {
        Self {
            config,
            overrides,
            effect,
            attempts: 0,
            write: Write::default(),
            epoch: 0,
            state: ColdOption::NONE,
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

    /// Waits until an attempt is admitted, and runs `attempt` under the timeout.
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
        AttemptFuture::new(self, attempt, judge)
    }

    pub(super) fn name(&self) -> &'static str {
        self.overrides.name.unwrap_or(self.config.name)
    }

    #[inline]
    pub(super) fn limits(&self) -> Limits {
        self.overrides.over(self.config.limits)
    }

    pub(super) fn state(&mut self) -> &mut RetryState {
        self.state.get_or_insert_default()
    }

    /// Counts an attempt that has been admitted, unless it is a write that must not be made.
    #[inline(always)]
    pub(super) fn begin(&mut self) -> Result<(), GiveUp> {
        if self.effect != Effect::Idempotent || self.state.is_some() {
            self.begin_with_care()?;
        }
        self.attempts = self.attempts.saturating_add(1);
        Ok(())
    }

    #[inline(never)]
    fn begin_with_care(&mut self) -> Result<(), GiveUp> {
        if self.effect != Effect::Idempotent {
            if !Write::is_expected(self.state.as_ref().and_then(|it| it.key)) {
                return Err(GiveUp::OtherKey);
            } else if !self.write.begin() {
                return Err(GiveUp::Invalid(
                    "the attempt that this write is part of has ended",
                ));
            }
        }
        if let Some(state) = &mut *self.state {
            state.permit = state.admitted.take();
        }
        Ok(())
    }

    pub(super) fn address(&self) -> usize {
        (self.state.as_deref()).map_or(0, |state| ptr::from_ref(state).addr())
    }

    /// Tells an attempt around this call, should its time be up, what it would be cutting off.
    pub(super) fn leave_note(&self, cx: &Context<'_>) {
        if let Some(state) = &*self.state {
            let note = Note {
                waker: cx.waker().data().addr(),
                call: self.address(),
                queued: state.queued.0,
                retried: self.attempts > 1,
                key: state.key.filter(|_| self.write.is_counted()),
            };
            note.leave();
        }
    }

    /// For an attempt that has to wait from now on: its timeout, or the deadline if that is sooner.
    pub(super) fn stopwatch(&mut self) -> Option<Stopwatch> {
        let (limits, now) = (self.limits(), Instant::now());
        let attempt = limits.timeout.map(|it| Stopwatch::new(now, Some(it)));
        let call = (limits.deadline).map(|it| Stopwatch::new(self.began(now), Some(it)));
        call.into_iter().chain(attempt).min_by_key(Stopwatch::ends)
    }

    fn began(&mut self, now: Instant) -> Instant {
        *self.state().began.get_or_insert(now)
    }

    pub(super) fn deadline(&mut self, now: Instant) -> Option<Instant> {
        let deadline = self.limits().deadline?;
        Some(after(self.began(now), deadline))
    }

    #[inline(always)]
    pub(super) fn succeeded(&mut self) {
        self.write.confirm();
        if !self.config.gate.status().ignores_success() {
            self.weigh_success();
        }
        if let Some(budget) = &self.config.budget {
            budget.earn();
        }
    }

    #[inline(never)]
    fn weigh_success(&mut self) {
        let permit = self.take_permit();
        self.weigh(permit, Outcome::Success);
    }

    fn take_permit(&mut self) -> Permit {
        let waited_for = self.state.as_mut().and_then(|it| it.permit.take());
        waited_for.unwrap_or_else(|| Permit::in_epoch(self.epoch))
    }

    fn weigh(&self, permit: Permit, outcome: Outcome) {
        let (gate, clock) = (&self.config.gate, &mut Clock::default());
        let mut waiter = Waiter::at(gate);
        gate.record(permit, outcome, clock);
        gate.news(&mut waiter, clock)
            .inspect(|it| it.of_edge(self.name()));
    }

    #[cold]
    pub(super) fn failed<E>(
        &mut self,
        mut failure: Failure,
        inner: Writes,
        began: Option<Instant>,
    ) -> EdgeError<E> {
        let had_landed = failure.may_have_landed();
        let ruled = self.config.rules.ask(&failure);
        if let Some(verdict) = ruled {
            failure = failure.into_verdict(verdict);
        }
        let verdict = failure.verdict();
        if let (Verdict::Throttled(wait), false) = (verdict, failure.is_of_edge()) {
            self.note_throttle(began, wait);
        }
        let (permit, effect, exclusive) =
            (self.take_permit(), self.effect, self.config.rules.exclusive);
        let state = self.state();
        state.permit = verdict.counts_against_breaker().then_some(permit);
        state.reached |= !failure.left_no_trace();

        // A user's rule that calls a timeout `Permanent` does not show that the write had no effect.
        // Only one that calls the failure of an unkeyed write `Refused` or `Throttled` vouches for that.
        let vouched = effect == Effect::Once && failure.left_no_trace();
        let had_no_effect = vouched || !(had_landed || failure.may_have_landed());
        state.in_doubt |= effect != Effect::Idempotent && !had_no_effect;
        let failure = inner.guard(failure, effect == Effect::Once && state.in_doubt);
        state.repeatable = failure.verdict().is_retryable() && (ruled.is_some() || !exclusive);
        if !state.in_doubt {
            self.write.release();
        }
        EdgeError::new(self.name(), self.attempts, failure)
    }

    #[cold]
    pub(super) fn never_admitted<E>(&mut self, stop: GiveUp) -> EdgeError<E> {
        let failure = match stop {
            GiveUp::Invalid(problem) => Failure::stated(problem),
            GiveUp::OtherKey => Failure::with(Fault::OtherKey, Verdict::Unknown),
            _ => Failure::with(Fault::NotAdmitted, Verdict::Refused),
        };
        self.state().repeatable = false;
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
            let waited = match mem::take(&mut self.state().repeatable) {
                true => self.wait_to_retry(error.failure()).await.map_err(Some),
                false => Err(None),
            };
            waited.map_err(|stop| self.give_up(error, stop))
        })
    }

    async fn wait_to_retry(&mut self, failure: &Failure) -> Result<(), GiveUp> {
        let now = Instant::now();
        let not_before = self.state().waiter.not_before;
        let held = not_before.map_or(Duration::ZERO, |time| time - now);
        let (mut limits, asked) = (self.limits(), failure.verdict().wait().max(held));
        if is_long_wait(asked) {
            let is_patient =
                limits.deadline.is_none() || limits.schedule.repeats == Overrides::FOREVER;
            let max_wait = Scope::with(|scope| scope.node.max_wait).flatten();
            let (began, state) = (self.began(now), self.state());
            state.long_waits = state.long_waits.saturating_add(asked);
            if !is_patient || max_wait < Some(state.long_waits) {
                return Err(GiveUp::Asked(asked));
            }
            (state.began, limits.schedule.max_wait) = (Some(after(began, asked)), asked);
        }
        let retry = Retry {
            schedule: &limits.schedule,
            failure,
            failures: self.attempts,
            stalled: self.attempts,
            safe: true,
            curable: true,
        };
        let delay = retry.delay(None, |repeat| limits.random(repeat));
        let delay = delay.ok_or(GiveUp::Attempts)?.max(held);
        if self.deadline(now).is_some_and(|it| it <= after(now, delay)) {
            return Err(GiveUp::Deadline);
        } else if (self.config.budget.as_ref()).is_some_and(|budget| !budget.spend()) {
            return Err(GiveUp::Budget);
        }
        if let Some(probe) = self.state().permit.take_if(|permit| permit.is_probe()) {
            self.weigh(probe, Outcome::Failure);
        }
        self.withdraw_intent();

        let event = Event::failed(EventKind::Retry, failure, self.attempts);
        event.delay(delay).of_edge(self.name());
        let mut backoff = pin!(async {
            match delay {
                Duration::ZERO => yield_now().await,
                _ => sleep(delay).await,
            }
        });
        let mut is_over = false;
        poll_fn(|cx| {
            is_over = is_over || backoff.as_mut().poll(cx).is_ready();
            let polled = if is_over {
                self.poll_nodes_turn(cx)
            } else {
                Poll::Pending
            };
            self.leave_note(cx);
            polled
        })
        .await;
        poll_fn(|cx| self.poll_admit(cx)).await?;
        Scope::with(|scope| scope.node.retries.fetch_add(1, Relaxed));
        Ok(())
    }

    fn give_up<E>(&mut self, error: EdgeError<E>, stop: Option<GiveUp>) -> EdgeError<E> {
        if let Some(permit) = self.state().permit.take() {
            self.weigh(permit, Outcome::Failure);
        }
        let verdict = match (error.verdict(), stop) {
            (Verdict::Fatal, _) => Verdict::Fatal,
            _ if self.state().in_doubt => Verdict::Unknown,
            // A throttle is for the node to wait out, and costs the item nothing.
            (_, Some(GiveUp::Asked(wait))) if is_long_wait(wait) || !self.state().reached => {
                Verdict::Throttled(Some(wait))
            }
            (verdict @ Verdict::Throttled(_), _) if !self.state().reached => verdict,
            // The item is at fault, and has had its attempts.
            (Verdict::Unusable, Some(_)) => Verdict::Permanent,
            (verdict, _) if verdict.is_retryable() && !is_long_wait(verdict.wait()) => {
                Verdict::Exhausted
            }
            (verdict, _) => verdict,
        };
        let is_counted = self.write.is_counted();
        let state = self.state();
        // Only a call that ran out of attempts or time is worth making again.
        let key = state.key.filter(|_| is_counted && stop.is_some());
        error.conclude(verdict, !state.reached, stop).with_key(key)
    }

    /// Holds the next attempt back until `time`, as the other side has asked of all its callers.
    ///
    /// The wait counts against the deadline, and not against the timeout.
    pub fn not_before(&mut self, time: Instant) {
        self.state().waiter.hold_until(time);
    }

    /// Records proof that no attempt so far has taken effect, such as a token that was not found.
    ///
    /// Call it on a keyed write between `attempt` and `retry`. If the call then fails, it is not
    /// `Unknown`, and the node around it may be repeated.
    pub fn nothing_landed(&mut self) {
        self.state().in_doubt = false;
        self.state().reached = false;
        self.write.release();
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
