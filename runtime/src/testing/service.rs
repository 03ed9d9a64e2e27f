//! A simulated service, with limits, latency and bad days.

use std::error::Error;
use std::fmt;
use std::future::pending;
use std::ops::{Range, RangeInclusive};
use std::time::Duration;

use tokio::time::Instant;

use super::{Limit, check_share, draw, pass};
use crate::failure::{Marked, Verdict};
use crate::identity::Identity;
use crate::sync::{Arc, Mutex, lock};

/// Stands in for a service that limits its callers, takes time to answer, and sometimes fails.
///
/// It treats all calls alike; [`Faults`](super::Faults) scripts those of one item. Its clones are the
/// same service, so two pipelines can compete for it. Times are counted from [`Service::new`].
///
/// ```
/// use std::time::Duration;
/// use steadline::Verdict;
/// use steadline::testing::{Limit, Service};
///
/// # #[tokio::main(flavor = "current_thread", start_paused = true)]
/// # async fn main() {
/// let minute = Duration::from_secs(60);
/// let service = Service::new().limit(Limit::fixed_window(1, minute).naming_the_wait());
///
/// assert!(service.call().await.is_ok());
/// assert_eq!(service.call().await.unwrap_err().verdict(), Verdict::Throttled(Some(minute)));
/// assert_eq!((service.calls(), service.served()), (2, 1));
/// # }
/// ```
#[derive(Debug, Clone)]
#[must_use]
pub struct Service(Arc<Mutex<State>>);

#[derive(Debug)]
struct State {
    started: Instant,
    seed: u64,
    latency: RangeInclusive<Duration>,
    failure_latency: Duration,
    /// Each with the time at which it comes into force, earliest first.
    limits: Vec<(Duration, Limit)>,
    troubles: Vec<(Range<Duration>, Trouble)>,
    calls: u64,
    served: u64,
}

#[derive(Debug, Clone, Copy)]
enum Trouble {
    Outage,
    Hang,
    Brownout(f64),
}

enum Answer {
    After(Duration, Result<(), Verdict>),
    Never,
}

#[derive(Debug)]
struct NotServed;

impl fmt::Display for NotServed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the simulated service did not serve the call")
    }
}

impl Error for NotServed {}

impl Service {
    /// A service that serves every call at once.
    pub fn new() -> Self {
        Self(Arc::new(Mutex::new(State {
            started: Instant::now(),
            seed: 0,
            latency: Duration::ZERO..=Duration::ZERO,
            failure_latency: Duration::ZERO,
            limits: vec![(Duration::ZERO, Limit::NONE)],
            troubles: Vec::new(),
            calls: 0,
            served: 0,
        })))
    }

    /// Decides each call's latency, and which calls a brownout fails. It is 0 unless you set it.
    pub fn seed(self, seed: u64) -> Self {
        self.with(|state| state.seed = seed)
    }

    /// Serving a call takes a time drawn evenly from `range`.
    ///
    /// # Panics
    ///
    /// If the range is empty.
    pub fn latency(self, range: RangeInclusive<Duration>) -> Self {
        assert!(!range.is_empty(), "write the shorter latency first");
        self.with(|state| state.latency = range)
    }

    /// Refusing or failing a call takes this long.
    pub fn failure_latency(self, latency: Duration) -> Self {
        self.with(|state| state.failure_latency = latency)
    }

    /// Limits calls from the start.
    pub fn limit(self, limit: Limit) -> Self {
        self.limit_from(Duration::ZERO, limit)
    }

    /// At `time`, replaces the limit with this one, of which nothing is used yet.
    pub fn limit_from(self, time: Duration, limit: Limit) -> Self {
        self.with(|state| {
            state.limits.push((time, limit));
            state.limits.sort_by_key(|(from, _)| *from);
        })
    }

    /// Every call that begins within `period` is [refused](Verdict::Refused).
    pub fn outage(self, period: Range<Duration>) -> Self {
        self.with(|state| state.troubles.push((period, Trouble::Outage)))
    }

    /// No call that begins within `period` is ever answered.
    pub fn hang(self, period: Range<Duration>) -> Self {
        self.with(|state| state.troubles.push((period, Trouble::Hang)))
    }

    /// A random `share` of the calls that begin within `period` fail as [`Verdict::Transient`].
    ///
    /// # Panics
    ///
    /// If `share` is not between 0 and 1.
    pub fn brownout(self, period: Range<Duration>, share: f64) -> Self {
        check_share(share);
        self.with(|state| state.troubles.push((period, Trouble::Brownout(share))))
    }

    fn with(self, change: impl FnOnce(&mut State)) -> Self {
        change(&mut lock(&self.0));
        self
    }

    /// Makes one call. One that meets an outage, a hang or a brownout uses none of the limit.
    ///
    /// `?` converts the error to `anyhow::Error`, a boxed error or `io::Error`, with its verdict.
    pub async fn call(&self) -> Result<(), Marked> {
        let Answer::After(time, result) = lock(&self.0).answer() else {
            return pending().await;
        };
        pass(time).await;
        result.map_err(|verdict| Marked::new(NotServed, verdict))
    }

    /// How many calls have begun.
    pub fn calls(&self) -> u64 {
        lock(&self.0).calls
    }

    /// How many of them were accepted, whether or not the caller waited for the answer.
    pub fn served(&self) -> u64 {
        lock(&self.0).served
    }
}

impl Default for Service {
    fn default() -> Self {
        Self::new()
    }
}

impl State {
    fn answer(&mut self) -> Answer {
        let now = self.started.elapsed();
        let call = Identity::from(self.seed).and(self.calls);
        self.calls += 1;

        let failed = |verdict| Answer::After(self.failure_latency, Err(verdict));
        for (place, (period, trouble)) in (0_u64..).zip(&self.troubles) {
            match *trouble {
                _ if !period.contains(&now) => {}
                Trouble::Outage => return failed(Verdict::Refused),
                Trouble::Hang => return Answer::Never,
                Trouble::Brownout(share) if draw(call.and(place)) < share => {
                    return failed(Verdict::Transient);
                }
                Trouble::Brownout(_) => {}
            }
        }

        let (least, most) = (*self.latency.start(), *self.latency.end());
        let work = least + (most - least).mul_f64(draw(call));
        let in_force = self.limits.partition_point(|(from, _)| *from <= now) - 1;
        let (from, limit) = &mut self.limits[in_force];
        match limit.admit(now - *from, work) {
            Ok(time) => {
                self.served += 1;
                Answer::After(time, Ok(()))
            }
            Err(verdict) => failed(verdict),
        }
    }
}
