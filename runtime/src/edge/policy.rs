//! How reads and writes are repeated. They are two types, so that tuning one cannot loosen the other.

use std::error::Error;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::Duration;

use super::call::Effect;
use super::rules::Rules;
use super::{Call, EdgeError, Limits, Overrides, RetryBudget};
use crate::check::first_problem;
use crate::failure::{AnyError, Verdict};
use crate::resilience::{Backoff, Breaker, Gate, Jitter, RateLimiter};

/// What both kinds of policy hold.
#[derive(Debug, Clone)]
pub(super) struct EdgeConfig {
    pub(super) name: &'static str,
    pub(super) limits: Limits,
    pub(super) gate: Gate,
    pub(super) budget: Option<RetryBudget>,
    pub(super) rules: Rules,
    /// What is wrong with the breaker, the limiter or the budget.
    pub(super) invalid_guard: Option<&'static str>,
    /// Nothing is wrong and there is no limiter, so only the breaker can hold a first attempt back.
    pub(super) is_plain: bool,
}

impl EdgeConfig {
    const fn problem(&self) -> Option<&'static str> {
        match self.limits.problem("") {
            None => self.invalid_guard,
            problem => problem,
        }
    }

    const fn check(&mut self) {
        self.is_plain = self.gate.limiter.is_none() && self.problem().is_none();
    }

    fn check_guards(&mut self) {
        let breaker = |breaker: &Breaker| first_problem(&breaker.options().rules(), "", &[]);
        self.invalid_guard = (self.gate.breaker.as_ref().and_then(breaker))
            .or_else(|| self.gate.limiter.as_ref()?.rate()?.problem())
            .or_else(|| self.budget.as_ref()?.problem());
        self.check();
    }
}

/// `T`, once `F` is inferred. If the argument is no closure then it never is, and the compiler says
/// so once, and not again wherever the `impl Future` turns up.
type Given<F, T> = <F as Inferred>::Then<T>;

pub trait Inferred {
    type Then<T>;
}

impl<F> Inferred for F {
    type Then<T> = T;
}

macro_rules! policy {
    ($(#[$doc:meta])* $name:ident, $effect:ident) => {
        $(#[$doc])*
        ///
        /// Unless set: 3 retries, exponential from 50 ms with full jitter, and 30 seconds for each
        /// attempt. Clones share the breaker, the limiter and the budget.
        #[derive(Debug, Clone)]
        #[must_use]
        pub struct $name(EdgeConfig);

        impl $name {
            /// The default policy.
            pub const fn new() -> Self {
                Self(EdgeConfig {
                    name: "edge",
                    limits: Limits::DEFAULT,
                    gate: Gate { breaker: None, limiter: None, quota: None },
                    budget: None,
                    rules: Rules::new(false),
                    invalid_guard: None,
                    is_plain: true,
                })
            }

            const fn with(mut self, change: Overrides) -> Self {
                self.0.limits = change.over(self.0.limits);
                self.0.check();
                self
            }

            /// What events and errors call it.
            pub const fn name(mut self, name: &'static str) -> Self {
                self.0.name = name;
                self
            }

            /// Allows this many attempts after the first.
            pub const fn retries(self, retries: u32) -> Self {
                self.with(Overrides::NONE.retries(retries))
            }

            /// Retries as often as fits in `deadline`.
            pub const fn retry_for(self, deadline: Duration) -> Self {
                self.retries(Overrides::FOREVER).deadline(deadline)
            }

            /// The delay before each retry.
            pub const fn backoff(self, backoff: Backoff) -> Self {
                self.with(Overrides::NONE.backoff(backoff))
            }

            /// How the delay is randomised.
            pub const fn jitter(self, jitter: Jitter) -> Self {
                self.with(Overrides::NONE.jitter(jitter))
            }

            /// Gives every call the same jitter, for tests.
            pub const fn seed(mut self, seed: u64) -> Self {
                self.0.limits.seed = Some(seed);
                self
            }

            /// The longest that one attempt may take.
            pub const fn timeout(self, timeout: Duration) -> Self {
                self.with(Overrides::NONE.timeout(Some(timeout)))
            }

            /// Lets an attempt take as long as the deadline allows.
            pub const fn no_timeout(self) -> Self {
                self.with(Overrides::NONE.timeout(None))
            }

            /// The longest that a call may take, with all its attempts and waits.
            pub const fn deadline(self, deadline: Duration) -> Self {
                self.with(Overrides::NONE.deadline(Some(deadline)))
            }

            /// Asks `breaker` before each attempt.
            ///
            /// The breaker weighs whole calls: one that fails after four attempts is one failure.
            /// While it is open, a call fails as [`Verdict::Exhausted`], or waits if the breaker
            /// is set to pause.
            pub fn circuit_breaker(mut self, breaker: impl Into<Breaker>) -> Self {
                self.0.gate.breaker = Some(breaker.into());
                self.0.check_guards();
                self
            }

            /// Makes each attempt wait for its turn. With [`RateLimiter::auto`], calls keep to the
            /// service's own pace.
            pub fn rate_limit(mut self, limiter: impl Into<RateLimiter>) -> Self {
                self.0.gate.limiter = Some(limiter.into());
                self.0.check_guards();
                self
            }

            /// Retries only while `budget` lasts.
            pub fn budget(mut self, budget: RetryBudget) -> Self {
                self.0.budget = Some(budget);
                self.0.check_guards();
                self
            }

            /// Asks `rule` first about any failure that has an `E` among its causes.
            ///
            /// Nothing overrides an `Exhausted` or `Unknown` mark, and a write that may have landed
            /// is still `Unknown` if the rule calls its failure `Permanent`.
            pub fn extend<E: Error + 'static>(
                mut self,
                rule: impl Fn(&E) -> Option<Verdict> + Send + Sync + 'static,
            ) -> Self {
                self.0.rules.add(rule);
                self
            }

            /// Repeats only what `rule`, or one that is added later, gives a verdict that may pass.
            pub fn replace<E: Error + 'static>(
                mut self,
                rule: impl Fn(&E) -> Option<Verdict> + Send + Sync + 'static,
            ) -> Self {
                self.0.rules = Rules::new(true);
                self.extend(rule)
            }

            /// The breaker that it asks, if it has one.
            pub fn breaker(&self) -> Option<&Breaker> {
                self.0.gate.breaker.as_ref()
            }

            /// The limiter at which it waits, if it has one.
            pub fn limiter(&self) -> Option<&RateLimiter> {
                self.0.gate.limiter.as_ref()
            }

            /// What is wrong with the settings. With a problem, every call fails as `Fatal`.
            pub const fn problem(&self) -> Option<&'static str> {
                self.0.problem()
            }

            /// Awaits `attempt()` until it succeeds or may not be repeated.
            ///
            /// # Errors
            ///
            /// The last attempt's error, marked with the verdict for the whole call.
            #[inline]
            pub fn call<T, E: AnyError<Kind>, Kind, F: Future<Output = Result<T, E>>>(
                &self,
                attempt: impl FnMut() -> F,
            ) -> Given<F, impl Future<Output = Result<T, EdgeError<E>>>> {
                self.start().run(attempt)
            }

            /// Begins a call whose loop you write yourself.
            #[inline]
            pub fn start(&self) -> Call<'_> {
                self.start_with(&Overrides::NONE)
            }

            #[doc(hidden)]
            #[inline]
            pub fn start_with(&self, overrides: &'static Overrides) -> Call<'_> {
                Call::new(&self.0, overrides, Effect::$effect)
            }
        }

        impl Default for $name {
            fn default() -> Self {
                Self::new()
            }
        }
    };
}

policy! {
    /// Repeats a call that does no harm when it is made twice: a read, an upsert, a delete.
    ///
    /// ```
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> std::io::Result<()> {
    /// # async fn fetch(page: u32) -> std::io::Result<u32> { Ok(page) }
    /// let reads = steadline::ReadPolicy::new().retries(5);
    /// let page = reads.call(|| fetch(7)).await?;
    /// # Ok(())
    /// # }
    /// ```
    ReadPolicy, Idempotent
}

policy! {
    /// Repeats a call that must not take effect twice, only while it surely has had no effect.
    ///
    /// `Refused` and `Throttled` are repeated. A timeout or any other failure that leaves the
    /// outcome in doubt is [`Verdict::Unknown`]. Once such a call may have landed, the node or edge
    /// that made it is not repeated either.
    WritePolicy, Once
}

impl WritePolicy {
    /// Like [`call`](Self::call), for a write that sends the same key or token with each attempt,
    /// so that the other side applies it once.
    ///
    /// It repeats what a read would. The node around it might make a new key, so it is still not
    /// repeated once the write may have landed; [`call_with_key`](Self::call_with_key) allows that.
    ///
    /// # Errors
    ///
    /// The last attempt's error, marked `Unknown` if any attempt may have landed.
    #[inline]
    pub fn call_keyed<T, E: AnyError<Kind>, Kind, F: Future<Output = Result<T, E>>>(
        &self,
        attempt: impl FnMut() -> F,
    ) -> Given<F, impl Future<Output = Result<T, EdgeError<E>>>> {
        self.start_keyed().run(attempt)
    }

    /// Begins a [keyed](Self::call_keyed) call whose loop you write yourself.
    #[inline]
    pub fn start_keyed(&self) -> Call<'_> {
        Call::new(&self.0, &Overrides::NONE, Effect::Keyed)
    }

    /// As [`start_keyed`](Self::start_keyed), for a key that does not outlive the process, such as a
    /// commit's token. So the journal guards the call, as it does one with no key.
    pub fn start_with_token(&self) -> Call<'_> {
        Call::new(&self.0, &Overrides::NONE, Effect::Token)
    }

    /// Like [`call_keyed`](Self::call_keyed), and is told the key.
    ///
    /// If it runs out of attempts, a transform that pauses holds its item and repeats it, as it would
    /// a read. A repeat that brings another key is not sent, and fails as `Unknown`.
    ///
    /// # Errors
    ///
    /// The last attempt's error, marked `Unknown` if any attempt may have landed.
    pub fn call_with_key<T, E: AnyError<Kind>, Kind, F: Future<Output = Result<T, E>>>(
        &self,
        key: impl Hash,
        attempt: impl FnMut() -> F,
    ) -> Given<F, impl Future<Output = Result<T, EdgeError<E>>>> {
        self.start_with_key(key).run(attempt)
    }

    /// Begins a [call with a key](Self::call_with_key) whose loop you write yourself.
    pub fn start_with_key(&self, key: impl Hash) -> Call<'_> {
        let (mut call, mut digest) = (self.start_keyed(), DefaultHasher::new());
        key.hash(&mut digest);
        call.state().key = Some(digest.finish());
        call
    }
}
