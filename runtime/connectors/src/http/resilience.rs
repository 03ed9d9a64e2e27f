//! How requests are repeated.

use std::time::Duration;

use steadline::{Backoff, Breaker, CircuitBreaker, RateLimiter, ReadPolicy, WhenOpen, WritePolicy};

use crate::kit::{Connector, OUTAGE, Unused, patient_read, patient_write};

/// How a [`Client`](super::Client) repeats its requests.
///
/// | Word | Covers | Preset |
/// |---|---|---|
/// | `reads` | Your GET, HEAD, PUT, DELETE, OPTIONS and TRACE requests | 4 attempts |
/// | `writes` | Your other requests, such as POST and PATCH | 4 attempts |
/// | `source` | Each page of a source | Retries for 5 minutes |
/// | `sink` | Each request of a sink | Retries for 5 minutes |
///
/// An attempt has 30 seconds. Each host also has a breaker: once 5 requests in a row have failed for
/// good, it admits one probe every 2 seconds. Other requests wait for it to close, your own for up
/// to 30 seconds and a node's for up to 5 minutes.
///
/// ```
/// # use steadline_connectors::http::Resilience;
/// let resilience = Resilience::default().reads(|preset| preset.retries(8));
/// ```
///
/// A client has nothing to open:
///
/// ```compile_fail,E0277
/// # use steadline_connectors::http::Resilience;
/// let resilience = Resilience::default().opens(|preset| preset);
/// ```
pub type Resilience = crate::Resilience<Http>;

/// Names this connector's [`Resilience`].
#[derive(Debug, Clone)]
pub enum Http {}

/// The breakers that each host gets. They are two since a breaker sets how long its callers wait.
#[derive(Debug, Clone)]
pub struct HostBreakers {
    calls: CircuitBreaker,
    nodes: CircuitBreaker,
}

impl Connector for Http {
    type Opens = Unused;
    type Source = ReadPolicy;
    type Sink = WritePolicy;
    type Reads = ReadPolicy;
    type Writes = WritePolicy;
    type Extra = Option<HostBreakers>;

    fn preset() -> Resilience {
        let backoff = Backoff::exponential(Duration::from_millis(200));
        // A few bad items in a row look like an outage. Failing at once would cost the good ones too.
        let breaker = CircuitBreaker::DEFAULT
            .when_open(WhenOpen::Pause)
            .open_for(Duration::from_secs(2));
        Resilience {
            opens: Unused,
            source: patient_read("http"),
            sink: patient_write("http"),
            reads: ReadPolicy::new().name("http").backoff(backoff),
            writes: WritePolicy::new().name("http").backoff(backoff),
            extra: Some(HostBreakers {
                calls: breaker.max_pause(Duration::from_secs(30)),
                nodes: breaker.max_pause(OUTAGE),
            }),
        }
    }
}

impl Resilience {
    /// The breaker that each HTTP host gets, or `None`. A policy that has its own breaker keeps that.
    pub fn host_breaker(mut self, breaker: impl Into<Option<CircuitBreaker>>) -> Self {
        self.extra = (breaker.into()).map(|calls| HostBreakers {
            calls,
            nodes: calls,
        });
        self
    }

    /// The same policies, around new breakers and one new pace.
    pub(super) fn for_host(&self) -> Self {
        let mut host = self.clone();
        if let Some(HostBreakers { calls, nodes }) = self.extra {
            (host.reads, host.writes) = guard(host.reads, host.writes, calls);
            (host.source, host.sink) = guard(host.source, host.sink, nodes);
        }
        let pace = RateLimiter::auto();
        for policy in [&mut host.reads, &mut host.source] {
            *policy = policy.clone().rate_limit(policy.limiter().unwrap_or(&pace));
        }
        for policy in [&mut host.writes, &mut host.sink] {
            *policy = policy.clone().rate_limit(policy.limiter().unwrap_or(&pace));
        }
        host
    }
}

fn guard(
    mut reads: ReadPolicy,
    mut writes: WritePolicy,
    breaker: CircuitBreaker,
) -> (ReadPolicy, WritePolicy) {
    let breaker = Breaker::new(breaker);
    if reads.breaker().is_none() {
        reads = reads.circuit_breaker(&breaker);
    }
    if writes.breaker().is_none() {
        writes = writes.circuit_breaker(breaker);
    }
    (reads, writes)
}
