//! Replays a service's answers against limits that it might have, to see which would give just those.
//!
//! A count of calls cannot tell a bucket's burst from its rate, nor say where a window began. Each
//! wrong pace costs a wait, so until one has held, every answer is made to count.

use std::collections::VecDeque;

use tokio::time::Instant;

const REMEMBERED: usize = 4096;
/// How many limits of each kind are tried.
const CANDIDATES: u32 = 250;
/// Calls do not arrive just when they begin, so a limit may miss by this share of its allowance.
const TOLERANCE: f64 = 0.04;
/// Of the rates that fit, the one chosen is at least this share of the highest: a pace that is too
/// fast is put right by the next throttle, and one that is too slow lasts.
const BOLDNESS: f64 = 0.97;

/// The latest calls: when each began, and whether it counts as taken.
#[derive(Debug, Default)]
pub(super) struct Answers(VecDeque<(Instant, bool)>);

impl Answers {
    pub(super) fn add(&mut self, now: Instant) {
        if self.0.len() == REMEMBERED {
            self.0.pop_front();
        }
        self.0.push_back((now, true));
    }

    /// Marks the last call that had begun by then.
    pub(super) fn refuse(&mut self, began: Instant) {
        let mut calls = self.0.iter_mut().rev();
        if let Some((_, taken)) = calls.find(|(time, taken)| *taken && *time <= began) {
            *taken = false;
        }
    }

    /// The answers up to `end`, if there was a throttle by `earlier` too. Any limit would fit just one.
    pub(super) fn trial(&self, earlier: Instant, end: Instant) -> Option<Trial> {
        (self.0.iter()).find(|(time, taken)| !taken && *time <= earlier)?;
        let calls = self.0.iter().take_while(|(time, _)| *time <= end);
        let calls = calls.map(|(time, taken)| (super::seconds(self.0[0].0, *time), *taken));
        Some(Trial(calls.collect()))
    }
}

/// Answers, with their times in seconds.
pub(super) struct Trial(Vec<(f64, bool)>);

impl Trial {
    /// The rate of a token bucket that fits, between these two.
    pub(super) fn bucket(&self, least: f64, most: f64) -> Option<f64> {
        choose(|step| {
            let rate = most * (least / most).powf(step);
            let (_, miss) = self.replay(|used, from, to| (used - rate * (to - from)).max(0.0))?;
            Some((rate, miss))
        })
    }

    /// The rate of a short fixed window that fits. A long one shows in its waits.
    pub(super) fn window(&self) -> Option<f64> {
        let of_length = |length: f64| {
            choose(|phase| {
                // Rounding must not part calls that began on one tick of the timer.
                let window = |time: f64| (time / length + phase + 1e-6) as u64;
                let (allowance, miss) =
                    self.replay(|used, from, to| used * f64::from(window(from) == window(to)))?;
                Some((allowance / length, miss))
            })
        };
        [1.0, 2.0].into_iter().find_map(of_length)
    }

    /// The most of its allowance that a limit let be used, and how much less was in use when it
    /// refused a call. `left` says how much of what was in use at one time still is at another.
    fn replay(&self, left: impl Fn(f64, f64, f64) -> f64) -> Option<(f64, f64)> {
        let (mut used, mut last, mut allowance, mut refused_at) = (0.0, 0.0, 0.0, f64::MAX);
        for &(time, taken) in &self.0 {
            (used, last) = (left(used, last, time) + f64::from(taken), time);
            allowance = used.max(allowance);
            if !taken {
                refused_at = used.min(refused_at);
            }
            if allowance - refused_at >= (TOLERANCE * allowance).max(1.0) {
                return None;
            }
        }
        Some((allowance, allowance - refused_at))
    }
}

/// `candidate` takes a number from 0 to 1, and gives a rate and by how many calls it misses.
fn choose(candidate: impl Fn(f64) -> Option<(f64, f64)>) -> Option<f64> {
    let steps = (0..CANDIDATES).map(|it| f64::from(it) / f64::from(CANDIDATES));
    let mut fits: Vec<_> = steps.filter_map(candidate).collect();
    let best = fits.iter().map(|(_, miss)| *miss).reduce(f64::min)?;
    fits.retain(|(_, miss)| *miss <= best + 0.5);
    fits.sort_by(|a, b| a.0.total_cmp(&b.0));
    Some(fits[fits.len() / 2].0.max(BOLDNESS * fits.last()?.0))
}
