//! Spaces calls evenly, with no burst after a pause: at a rate that was set, or the service's pace.

use std::collections::VecDeque;
use std::fmt;
use std::task::Waker;
use std::time::Duration;

use tokio::time::Instant;

use super::pace::Pacer;
use crate::sync::{Arc, AtomicBool, Mutex, Ordering, lock};
use crate::time::after;

/// Timers are only this exact. A caller that is no later keeps the schedule, so that rates above
/// one call a millisecond can be reached.
const TIMER_SLACK: Duration = Duration::from_millis(2);

/// A number of calls in a period: `"50/s"` in an attribute.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Rate {
    pub(super) calls: u32,
    pub(super) period: Duration,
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
///
/// Once a call through it is throttled, it also keeps to the pace that the service is seen to take.
#[derive(Debug, Clone)]
pub struct RateLimiter(Arc<Shared>);

#[derive(Debug)]
struct Shared {
    /// Calls take turns. Until then they need neither the lock nor the clock.
    is_active: AtomicBool,
    turns: Mutex<Turns>,
}

/// Callers queue for turns and reserve none, so one that gives up takes no turn with it.
#[derive(Debug, Default)]
struct Turns {
    rate: Option<Rate>,
    next: Option<Instant>,
    queue: VecDeque<(u64, Waker)>,
    places: u64,
    pacer: Pacer,
}

/// A place in a limiter's queue. Dropping it leaves the queue.
pub(crate) struct Place {
    limiter: RateLimiter,
    number: u64,
}

impl RateLimiter {
    /// A limiter that lets calls start at `rate`, evenly spaced.
    pub fn new(rate: Rate) -> Self {
        Self::of(Some(rate), true)
    }

    /// A limiter with no rate of its own, which holds nothing back until a call is throttled.
    pub fn auto() -> Self {
        Self::of(None, true)
    }

    pub(crate) fn of(rate: Option<Rate>, is_active: bool) -> Self {
        Self(Arc::new(Shared {
            is_active: AtomicBool::new(is_active || rate.is_some()),
            turns: Mutex::new(Turns {
                rate,
                ..Turns::default()
            }),
        }))
    }

    /// The calls a second that the service was seen to take, if it has throttled any.
    pub fn pace(&self) -> Option<f64> {
        lock(&self.0.turns).pacer.rate()
    }

    pub(crate) fn rate(&self) -> Option<Rate> {
        lock(&self.0.turns).rate
    }

    /// The turn that is due next moves too, and those who wait look again.
    pub(crate) fn set_rate(&self, rate: Option<Rate>) {
        let mut turns = lock(&self.0.turns);
        let last = turns.next.and_then(|it| it.checked_sub(turns.gap()));
        turns.rate = rate;
        turns.next = last.map(|it| after(it, turns.gap()));
        self.activate();
        let queue = turns.queue.clone();
        drop(turns);
        queue.into_iter().for_each(|(_, waker)| waker.wake());
    }

    pub(crate) fn activate(&self) {
        self.0.is_active.store(true, Ordering::Relaxed);
    }

    pub(crate) fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    #[inline]
    pub(crate) fn is_active(&self) -> bool {
        self.0.is_active.load(Ordering::Relaxed)
    }

    /// A call was throttled. `in_flight` stands for the recent calls, if they took no turns.
    pub(crate) fn throttled(
        &self,
        began: Option<Instant>,
        wait: Option<Duration>,
        in_flight: usize,
        now: Instant,
    ) {
        let turns = &mut *lock(&self.0.turns);
        if !self.0.is_active.swap(true, Ordering::Relaxed) {
            (0..in_flight).for_each(|_| turns.pacer.called(now));
        }
        let rest = turns.pacer.throttled(began, wait.unwrap_or_default(), now);
        turns.next = turns.next.max(rest.map(|rest| after(now, rest)));
    }

    /// Takes a turn, or else gives the caller its place in the queue and the time of its turn.
    ///
    /// A caller whose time has come may pass those before it, which may be futures that nobody polls.
    pub(crate) fn take_turn(
        &self,
        place: Option<Place>,
        now: Instant,
        waker: &Waker,
    ) -> Result<(), (Place, Instant)> {
        let turns = &mut *lock(&self.0.turns);
        let set = turns.set_gap();
        let rank = (place.as_ref()).map_or(turns.queue.len(), |it| turns.rank(it));
        let next = turns.next.unwrap_or(now);
        let due = after(next, set.max(turns.pacer.gap()).saturating_mul(rank as u32));
        if due <= now {
            let on_time = next + TIMER_SLACK >= now;
            turns.pacer.called(now);
            let gap = set.max(turns.pacer.gap());
            turns.next = Some(after(if on_time { next } else { now }, gap));
            return Ok(());
        }
        let place = place.unwrap_or_else(|| {
            turns.places += 1;
            turns.queue.push_back((turns.places, waker.clone()));
            Place {
                limiter: self.clone(),
                number: turns.places,
            }
        });
        turns.queue[rank].1.clone_from(waker);
        Err((place, due))
    }
}

impl Turns {
    /// The time between calls at the rate that was set.
    fn set_gap(&self) -> Duration {
        let nanos = |rate: Rate| rate.period.as_nanos().div_ceil(rate.calls.max(1).into());
        Duration::from_nanos_u128(self.rate.map_or(0, nanos))
    }

    fn gap(&self) -> Duration {
        self.set_gap().max(self.pacer.gap())
    }

    fn rank(&self, place: &Place) -> usize {
        self.queue.partition_point(|it| it.0 < place.number)
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        let mut turns = lock(&self.limiter.0.turns);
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
