//! Finds how many calls to have in flight, for `concurrency = auto`. It is given the time.
//!
//! The number grows quickly until calls slow down or fail more than is usual. More calls in flight
//! then bring only a longer queue at the service, so it is cut, and from there it grows as a cubic.

use std::mem;
use std::time::Duration;

use super::Attempt;
use crate::options::Concurrency;

const START: f64 = 8.0;
/// The most that one success adds.
const STEP: f64 = 3.0;
/// A share of failures that is always tolerated, and one that never is, whatever is usual.
const NOISE: f64 = 0.04;
const OVERLOADED: f64 = 0.18;
/// This many failures beyond the tolerated share lead to a cut.
const EXCESS: f64 = 7.0;
/// Calls that take this many times as long as they did at best are queueing.
const QUEUEING: f64 = 2.5;
/// The fewest calls whose mean time is worth anything.
const ROUND: f64 = 16.0;
/// After a cut, the limit stays low for at least this many successes.
const PLATEAU: f64 = 300.0;

#[derive(Default)]
pub(super) struct Finder {
    limit: f64,
    max: f64,
    /// The limit after the last cut, and the successes since.
    cut: Option<(f64, f64)>,
    /// The newest call at the last cut. Earlier ones say nothing about the present limit.
    cut_at: u64,
    /// The share of calls that failed even while the limit was low.
    usual: f64,
    /// The failures since the last cut, and the recent ones beyond what is usual.
    failures: f64,
    excess: f64,
    /// How many calls were in flight at the first of those.
    failed_among: u32,
    round: Round,
    /// The mean time of a call over the last few rounds, and the least that it has been.
    lately: f64,
    best: f64,
    /// How many of the first calls have given those their starting value.
    firsts: f64,
    /// The mean time that led to the last cut, if slowness did.
    slow: Option<f64>,
}

/// The successes since the mean time of a call was last taken.
#[derive(Default)]
struct Round {
    calls: f64,
    /// The sums of their times, and of the calls that were in flight when each began.
    seconds: f64,
    among: f64,
}

impl Finder {
    pub(super) fn of(Concurrency { max, auto }: Concurrency) -> Option<Self> {
        auto.then_some(Self {
            limit: START.min(max as f64),
            max: max as f64,
            ..Self::default()
        })
    }

    pub(super) fn limit(&self) -> usize {
        self.limit as usize
    }

    /// A pace now spaces the calls, and a limit that is still growing would only bunch them.
    pub(super) fn throttled(&mut self) {
        if self.cut.is_none() {
            self.limit = self.max;
        }
    }

    /// Whether the limit is still in its first quick growth.
    fn is_racing(&self) -> bool {
        self.cut.is_none() && self.limit < self.max
    }

    /// `call` has succeeded, with `others` in flight and `newest` the last to have begun.
    pub(super) fn succeeded(&mut self, call: &Attempt, took: Duration, others: usize, newest: u64) {
        // Timers are too coarse to tell shorter times apart.
        let took = took.as_secs_f64().max(0.001);
        // The first calls to end are the quick ones, so it is the first to begin that count.
        if call.number <= ROUND as u64 || self.firsts == 0.0 {
            self.firsts += 1.0;
            self.best += (took - self.best) / self.firsts;
            self.lately = self.best;
        }
        if call.number <= self.cut_at {
            return;
        }
        // A limit that is not reached has not been tried.
        if 2 * (others + 1) >= self.limit() {
            let grown = self.cut.as_mut().map_or(self.max, |(base, successes)| {
                *successes += 1.0;
                if *successes == PLATEAU {
                    self.usual += (self.failures / PLATEAU - self.usual) / 2.0;
                }
                let age = *successes / (2.0 * *base).max(PLATEAU);
                *base + (0.03 * *base).max(1.0) * age.powi(3)
            });
            self.limit = grown.min(self.limit + STEP).min(self.max);
        }
        self.round.calls += 1.0;
        self.round.seconds += took;
        self.round.among += f64::from(call.among);
        if self.round.calls >= ROUND && (self.is_racing() || self.round.calls >= self.limit / 2.0) {
            let round = mem::take(&mut self.round);
            let (mean, among) = (round.seconds / round.calls, round.among / round.calls);
            // Fewer calls were no quicker, so the service itself has slowed down.
            if self.slow.take().is_some_and(|before| mean > 0.9 * before) {
                (self.best, self.lately, self.cut) = (mean, mean, None);
            } else if !self.is_racing() {
                self.lately += (mean - self.lately) / 8.0;
                self.best = self.best.min(self.lately);
            }
            if mean > QUEUEING * self.best {
                // As many as would keep the service busy, and a short queue.
                self.cut_to(among * 0.7 * QUEUEING * self.best / mean, newest);
                self.slow = Some(mean);
            }
        }
    }

    /// `call` has failed, and began `gap` calls after the last that did. Says whether it was one
    /// too many, which the limit has been cut for.
    pub(super) fn failed(&mut self, call: &Attempt, gap: u64, newest: u64) -> bool {
        if call.number <= self.cut_at {
            return true;
        }
        let tolerated = match self.is_racing() {
            true => OVERLOADED,
            false => (NOISE + 1.5 * self.usual).min(OVERLOADED),
        };
        self.excess = (self.excess - tolerated * gap as f64).max(0.0);
        if self.excess == 0.0 {
            self.failed_among = call.among;
        }
        (self.failures, self.excess) = (self.failures + 1.0, self.excess + 1.0);
        if self.excess >= EXCESS {
            // Failures that go on however often the limit is cut are not its doing.
            if self.cut.is_some_and(|(_, successes)| successes < PLATEAU) {
                self.usual += 0.01;
            }
            let among = f64::from(self.failed_among).max(0.92 * f64::from(call.among));
            self.cut_to(0.97 * (among - 1.0), newest);
        }
        call.number <= self.cut_at
    }

    fn cut_to(&mut self, limit: f64, newest: u64) {
        self.limit = limit.round().clamp(1.0, self.limit);
        (self.cut, self.cut_at) = (Some((self.limit, 0.0)), newest);
        (self.round, self.failures, self.excess) = Default::default();
    }
}
