//! How requests are repeated.

use std::time::Duration;

use steadline::{Backoff, CircuitBreaker, ReadPolicy, WhenOpen, WritePolicy};

/// How a [`Client`](super::Client) repeats its requests.
///
/// The preset makes 4 attempts of 30 seconds each, backs off exponentially from 200 ms, and gives
/// each host a breaker. Once 5 requests in a row have failed for good, that admits one probe every
/// 2 seconds, and other requests wait up to 30 seconds for it to close.
///
/// ```
/// # use steadline_connectors::http::Resilience;
/// let resilience = Resilience::default().reads(|preset| preset.retries(8));
/// ```
#[derive(Debug, Clone)]
#[must_use]
pub struct Resilience {
    pub(super) reads: ReadPolicy,
    pub(super) writes: WritePolicy,
    host_breaker: Option<CircuitBreaker>,
}

impl Resilience {
    /// Changes the policy for requests that can be repeated: GET, HEAD, PUT, DELETE, OPTIONS and TRACE.
    pub fn reads(mut self, change: impl FnOnce(ReadPolicy) -> ReadPolicy) -> Self {
        self.reads = change(self.reads);
        self
    }

    /// Changes the policy for the others, such as POST and PATCH.
    pub fn writes(mut self, change: impl FnOnce(WritePolicy) -> WritePolicy) -> Self {
        self.writes = change(self.writes);
        self
    }

    /// The breaker that each host gets, or `None`. A policy that has its own breaker keeps that.
    pub fn host_breaker(mut self, breaker: impl Into<Option<CircuitBreaker>>) -> Self {
        self.host_breaker = breaker.into();
        self
    }

    /// The same policies, around a new breaker.
    pub(super) fn for_host(&self) -> Self {
        let mut host = self.clone();
        if let Some(breaker) = self.host_breaker.map(steadline::Breaker::new) {
            if host.reads.breaker().is_none() {
                host.reads = host.reads.circuit_breaker(&breaker);
            }
            if host.writes.breaker().is_none() {
                host.writes = host.writes.circuit_breaker(breaker);
            }
        }
        host
    }

    pub(super) fn problem(&self) -> Option<&'static str> {
        let host = self.for_host();
        host.reads.problem().or(host.writes.problem())
    }
}

impl Default for Resilience {
    fn default() -> Self {
        let backoff = Backoff::exponential(Duration::from_millis(200));
        // A few bad items in a row look like an outage. Failing at once would cost the good ones too.
        let breaker = CircuitBreaker::DEFAULT
            .when_open(WhenOpen::Pause)
            .open_for(Duration::from_secs(2))
            .max_pause(Duration::from_secs(30));
        Self {
            reads: ReadPolicy::new().name("http").backoff(backoff),
            writes: WritePolicy::new().name("http").backoff(backoff),
            host_breaker: Some(breaker),
        }
    }
}
