//! Spaces calls evenly, with no burst after a pause.

use std::collections::VecDeque;
use std::fmt;
use std::task::Waker;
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
    turns: Arc<Mutex<Turns>>,
}

/// Callers queue for turns and reserve none, so one that gives up takes no turn with it.
#[derive(Debug, Default)]
struct Turns {
    next: Option<Instant>,
    queue: VecDeque<(u64, Waker)>,
    places: u64,
}

/// A place in a limiter's queue. Dropping it leaves the queue.
pub(crate) struct Place {
    turns: Arc<Mutex<Turns>>,
    number: u64,
}

impl RateLimiter {
    /// A limiter that lets calls start at `rate`, evenly spaced.
    pub fn new(rate: Rate) -> Self {
        let turns = Arc::default();
        Self { rate, turns }
    }

    pub(crate) fn rate(&self) -> Rate {
        self.rate
    }

    /// Takes a turn, or else gives the caller its place in the queue and the time of its turn.
    ///
    /// A caller whose time has come may pass those before it, which may be futures that nobody polls.
    pub(super) fn take_turn(
        &self,
        place: Option<Place>,
        now: Instant,
        waker: &Waker,
    ) -> Result<(), (Place, Instant)> {
        let gap = self.rate.period.as_nanos().div_ceil(self.rate.calls.into());
        let gap = Duration::from_nanos_u128(gap);
        let turns = &mut *lock(&self.turns);
        let rank = (place.as_ref()).map_or(turns.queue.len(), |it| turns.rank(it));
        let next = turns.next.unwrap_or(now);
        let due = after(next, gap.saturating_mul(rank as u32));
        if due <= now {
            let on_time = next + TIMER_SLACK >= now;
            turns.next = Some(after(if on_time { next } else { now }, gap));
            return Ok(());
        }
        let place = place.unwrap_or_else(|| {
            turns.places += 1;
            turns.queue.push_back((turns.places, waker.clone()));
            Place {
                turns: self.turns.clone(),
                number: turns.places,
            }
        });
        turns.queue[rank].1.clone_from(waker);
        Err((place, due))
    }
}

impl Turns {
    fn rank(&self, place: &Place) -> usize {
        self.queue.partition_point(|it| it.0 < place.number)
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        let mut turns = lock(&self.turns);
        let rank = turns.rank(self);
        turns.queue.remove(rank);
        let first = turns.queue.front().filter(|_| rank == 0).cloned();
        drop(turns);
        first.into_iter().for_each(|(_, waker)| waker.wake());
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
