//! The calls that a service has taken, and the token bucket that would have taken just those.

use std::collections::VecDeque;

use tokio::time::Instant;

const REMEMBERED: usize = 1024;
/// Timers are only this exact, in seconds.
const TICK: f64 = 0.001;

/// A call counts as taken until it is known to have been throttled.
#[derive(Debug, Default)]
pub(super) struct Taken {
    latest: VecDeque<Instant>,
    forgotten: usize,
}

impl Taken {
    pub(super) fn add(&mut self, now: Instant) {
        if self.latest.len() == REMEMBERED {
            self.latest.pop_front();
            self.forgotten += 1;
        }
        self.latest.push_back(now);
    }

    /// Takes back the last call that had begun by then.
    pub(super) fn refuse(&mut self, began: Instant) {
        let place = self.remembered_by(began).checked_sub(1);
        place.and_then(|place| self.latest.remove(place));
    }

    pub(super) fn count(&self) -> f64 {
        (self.forgotten + self.latest.len()) as f64
    }

    /// Leaves out the calls after `time`, whose answers may be yet to come.
    pub(super) fn count_by(&self, time: Instant) -> f64 {
        (self.forgotten + self.remembered_by(time)) as f64
    }

    /// When the last of those began.
    pub(super) fn last_by(&self, time: Instant) -> Option<Instant> {
        Some(self.latest[self.remembered_by(time).checked_sub(1)?])
    }

    /// Calls a second, among the latest.
    pub(super) fn rate(&self) -> f64 {
        let span = (self.latest.back().zip(self.latest.front())).map(|(a, b)| *a - *b);
        self.latest.len().saturating_sub(1) as f64 / (span.unwrap_or_default().as_secs_f64() + TICK)
    }

    /// How many tokens a bucket holds, if it fills at `rate` and these calls had emptied it at `time`.
    pub(super) fn burst(&self, rate: f64, time: Instant) -> f64 {
        let drained = self.runs(time).map(|(calls, took)| calls - rate * took);
        drained.fold(1.0, f64::max) + self.forgotten as f64
    }

    /// How fast a bucket fills, if it holds `burst` and these calls had emptied it at `time`.
    pub(super) fn refill(&self, burst: f64, time: Instant) -> f64 {
        let runs = self.runs(time).filter(|(calls, _)| *calls > burst);
        // A part of a token was left.
        let rates = runs.map(|(calls, took)| (calls + 0.5 - burst) / (took + TICK));
        rates.fold(0.0, f64::max)
    }

    /// Each run of calls that ends at `time`: how many they are, and in how many seconds.
    fn runs(&self, time: Instant) -> impl Iterator<Item = (f64, f64)> {
        let starts = self.latest.range(..self.remembered_by(time)).rev();
        (1..)
            .zip(starts)
            .map(move |(calls, start)| (f64::from(calls), (time - *start).as_secs_f64()))
    }

    fn remembered_by(&self, time: Instant) -> usize {
        self.latest.partition_point(|it| *it <= time)
    }
}
