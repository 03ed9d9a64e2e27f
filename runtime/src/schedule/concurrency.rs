//! Finds how many calls to have in flight, for `concurrency = auto`. It is given the time.
//!
//! The number grows quickly until calls slow down or many fail. More calls in flight then bring
//! only a longer queue at the service, so it is cut, and from there it grows as a cubic.

use std::mem;
use std::time::Duration;

use super::Attempt;

const START: f64 = 4.0;
/// A service that fails more than this share of recent calls is overloaded. Fewer is its noise.
const OVERLOADED: f64 = 0.18;
/// Calls that take this many times as long as they did at best are queueing.
const QUEUEING: f64 = 2.5;

pub(super) struct Finder {
    limit: f64,
    max: f64,
    /// The limit after the last cut, and the successes since.
    cut: Option<(f64, f64)>,
    /// The newest call at the last cut. Earlier ones say nothing about the present limit.
    cut_at: u64,
    failing: f64,
    /// The successes of this round, the seconds that they took, and the calls that they began among.
    round: (f64, f64, f64),
    /// The mean time of a call in the best round.
    best: f64,
    /// The mean time that led to the last cut, if slowness did.
    slow: Option<f64>,
}

impl Finder {
    pub(super) fn new(max: usize) -> Self {
        Self {
            limit: START.min(max as f64),
            max: max as f64,
            cut: None,
            cut_at: 0,
            failing: 0.0,
            round: (0.0, 0.0, 0.0),
            best: f64::INFINITY,
            slow: None,
        }
    }

    pub(super) fn limit(&self) -> usize {
        self.limit as usize
    }

    /// `call` has succeeded, with `others` in flight and `newest` the last to have begun.
    pub(super) fn succeeded(&mut self, call: &Attempt, took: Duration, others: usize, newest: u64) {
        self.failing *= 31.0 / 32.0;
        if call.number <= self.cut_at {
            return;
        }
        // A limit that is not reached has not been tried.
        if 2 * (others + 1) >= self.limit() {
            let grown = match &mut self.cut {
                None => self.limit + 2.0,
                Some((base, successes)) => {
                    *successes += 1.0;
                    let age = *successes / (2.0 * *base).max(200.0);
                    *base + (0.05 * *base).max(1.0) * age.powi(3)
                }
            };
            self.limit = grown.min(self.limit + 2.0).min(self.max);
        }
        self.round.0 += 1.0;
        self.round.1 += took.as_secs_f64();
        self.round.2 += f64::from(call.among);
        let is_racing = self.cut.is_none() && self.limit < self.max;
        if self.round.0 >= 16.0 && (is_racing || self.round.0 >= self.limit / 2.0) {
            let (calls, seconds, among) = mem::take(&mut self.round);
            // Timers are too coarse to tell shorter times apart.
            let mean = (seconds / calls).max(0.001);
            // Fewer calls were no quicker, so the service itself has slowed down.
            if self.slow.take().is_some_and(|before| mean > 0.9 * before) {
                (self.best, self.cut) = (mean, None);
            }
            self.best = self.best.min(mean);
            if mean > QUEUEING * self.best {
                // As many as would keep the service busy, and a short queue.
                self.cut_to(among / calls * 0.7 * QUEUEING * self.best / mean, newest);
                self.slow = Some(mean);
            }
        }
    }

    pub(super) fn failed(&mut self, call: &Attempt, newest: u64) {
        self.failing += (1.0 - self.failing) / 32.0;
        if self.failing > OVERLOADED && call.number > self.cut_at {
            self.cut_to(0.95 * f64::from(call.among - 1), newest);
        }
    }

    fn cut_to(&mut self, limit: f64, newest: u64) {
        self.limit = limit.round().clamp(1.0, self.limit);
        (self.cut, self.cut_at, self.round) = (Some((self.limit, 0.0)), newest, (0.0, 0.0, 0.0));
    }
}
