//! Spaces calls evenly, with no burst after a pause.

use std::fmt;
use std::time::Duration;

use tokio::time::Instant;

use crate::sync::{Arc, Mutex, lock};
use crate::time::after;

/// Timers are only this exact. A caller that is no later keeps the schedule, so that rates above
/// one call a millisecond can be reached.
const TIMER_SLACK: Duration = Duration::from_millis(2);

/// A number of calls in a period: `"50/s"` in an attribute.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Rate {
    calls: u32,
    period: Duration,
}

impl Rate {
    /// `calls` in each `period`.
    pub const fn new(calls: u32, period: Duration) -> Self {
        Self { calls, period }
    }

    /// `calls` each second.
    pub const fn per_second(calls: u32) -> Self {
        Self::new(calls, Duration::from_secs(1))
    }

    /// `calls` each minute.
    pub const fn per_minute(calls: u32) -> Self {
        Self::new(calls, Duration::from_secs(60))
    }

    pub(crate) const fn problem(&self) -> Option<&'static str> {
        if self.calls == 0 {
            Some("a rate of zero would never let a call start; write a rate such as \"50/s\"")
        } else if self.period.is_zero() {
            Some("a rate's period must be longer than zero; write a rate such as \"50/s\"")
        } else {
            None
        }
    }
}

impl fmt::Display for Rate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{:?}", self.calls, self.period)
    }
}

/// A rate limit that nodes and runs can share. Its clones are the same limit.
#[derive(Debug, Clone)]
pub struct RateLimiter {
    rate: Rate,
    next_turn: Arc<Mutex<Option<Instant>>>,
}

impl RateLimiter {
    /// A limiter that lets calls start at `rate`, evenly spaced.
    pub fn new(rate: Rate) -> Self {
        Self {
            rate,
            next_turn: Arc::default(),
        }
    }

    pub(crate) fn rate(&self) -> Rate {
        self.rate
    }

    /// Takes the next free turn, and says when it is.
    pub(crate) fn reserve(&self, now: Instant) -> Instant {
        let mut next_turn = lock(&self.next_turn);
        let turn = next_turn
            .filter(|&turn| turn + TIMER_SLACK >= now)
            .unwrap_or(now);
        let gap = self.rate.period.as_nanos().div_ceil(self.rate.calls.into());
        *next_turn = Some(after(turn, Duration::from_nanos_u128(gap)));
        turn
    }
}

impl From<Rate> for RateLimiter {
    fn from(rate: Rate) -> Self {
        Self::new(rate)
    }
}

impl From<&Self> for RateLimiter {
    fn from(limiter: &Self) -> Self {
        limiter.clone()
    }
}
