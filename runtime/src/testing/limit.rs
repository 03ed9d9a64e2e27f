//! The ways in which a service limits its callers.

use std::time::Duration;

use crate::failure::Verdict;

/// How many calls a [`Service`](super::Service) accepts.
#[derive(Debug, Clone)]
#[must_use]
pub struct Limit {
    meter: Meter,
    names_wait: bool,
}

/// A limit's figures, and how much of it is in use. Times are counted from when it came into force.
#[derive(Debug, Clone)]
enum Meter {
    None,
    Bucket {
        per_second: f64,
        burst: f64,
        tokens: f64,
        filled: Duration,
    },
    Window {
        calls: u32,
        length: Duration,
        used: u32,
        ends: Duration,
    },
    Pool {
        workers: usize,
        queue: usize,
        /// When each accepted call will end, soonest first.
        ends: Vec<Duration>,
    },
}

impl Limit {
    /// Every call is accepted.
    pub const NONE: Self = Self::new(Meter::None);

    /// Each call takes a token from a bucket that holds `burst`, starts full and gains `per_second`.
    /// A call that finds none is [throttled](Verdict::Throttled).
    ///
    /// # Panics
    ///
    /// If either figure is not above zero.
    pub fn token_bucket(per_second: f64, burst: u32) -> Self {
        assert!(
            per_second > 0.0 && burst > 0,
            "a token bucket needs a rate and a burst above zero"
        );
        Self::new(Meter::Bucket {
            per_second,
            burst: burst.into(),
            tokens: burst.into(),
            filled: Duration::ZERO,
        })
    }

    /// Accepts `calls` in each period of this `length`, and [throttles](Verdict::Throttled) the rest.
    ///
    /// # Panics
    ///
    /// If `length` is zero.
    pub fn fixed_window(calls: u32, length: Duration) -> Self {
        assert!(!length.is_zero(), "a window needs a length above zero");
        Self::new(Meter::Window {
            calls,
            length,
            used: 0,
            ends: length,
        })
    }

    /// Works on `workers` calls at once, while up to `queue` more wait their turn. The rest fail as
    /// [`Verdict::Transient`], like an HTTP 503. A call whose caller has given up keeps its place.
    ///
    /// # Panics
    ///
    /// If `workers` is zero.
    pub fn worker_pool(workers: usize, queue: usize) -> Self {
        assert!(workers > 0, "a pool needs at least one worker");
        Self::new(Meter::Pool {
            workers,
            queue,
            ends: Vec::new(),
        })
    }

    /// Each refusal is a throttle that says how long to wait, in whole seconds, as `Retry-After` does.
    pub fn naming_the_wait(mut self) -> Self {
        self.names_wait = true;
        self
    }

    const fn new(meter: Meter) -> Self {
        Self {
            meter,
            names_wait: false,
        }
    }

    /// How long a call that needs this much `work` will take, or why it is refused.
    pub(super) fn admit(&mut self, now: Duration, work: Duration) -> Result<Duration, Verdict> {
        self.meter.admit(now, work).map_err(|wait| {
            if self.names_wait {
                let seconds = wait.as_secs() + u64::from(wait.subsec_nanos() > 0);
                Verdict::Throttled(Some(Duration::from_secs(seconds)))
            } else if matches!(self.meter, Meter::Pool { .. }) {
                Verdict::Transient
            } else {
                Verdict::Throttled(None)
            }
        })
    }
}

impl Meter {
    /// How long the call will take, or else how long it is until there is room.
    fn admit(&mut self, now: Duration, work: Duration) -> Result<Duration, Duration> {
        match self {
            Self::None => Ok(work),
            Self::Bucket {
                per_second,
                burst,
                tokens,
                filled,
            } => {
                *tokens = burst.min(*tokens + (now - *filled).as_secs_f64() * *per_second);
                *filled = now;
                // Rounding must not refuse a caller who keeps exactly to the rate.
                if *tokens < 1.0 - 1e-9 {
                    return Err(Duration::from_secs_f64((1.0 - *tokens) / *per_second));
                }
                *tokens -= 1.0;
                Ok(work)
            }
            Self::Window {
                calls,
                length,
                used,
                ends,
            } => {
                while *ends <= now {
                    (*used, *ends) = (0, *ends + *length);
                }
                if used == calls {
                    return Err(*ends - now);
                }
                *used += 1;
                Ok(work)
            }
            Self::Pool {
                workers,
                queue,
                ends,
            } => {
                ends.retain(|end| *end > now);
                let start = match ends.len().checked_sub(*workers) {
                    None => now,
                    Some(waiting) if waiting < *queue => ends[waiting],
                    Some(_) => return Err(ends[0] - now),
                };
                let end = start + work;
                ends.insert(ends.partition_point(|other| *other <= end), end);
                Ok(end - now)
            }
        }
    }
}
