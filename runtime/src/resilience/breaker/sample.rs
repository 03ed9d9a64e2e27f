//! The recent calls from which a failure rate is taken.

use std::collections::VecDeque;
use std::time::Duration;

use tokio::time::Instant;

const BUCKETS: u32 = 10;

/// Calls are counted in buckets, so that memory does not grow with the rate of calls.
#[derive(Default)]
pub(super) struct Sample {
    buckets: VecDeque<(Instant, Tally)>,
    pub(super) total: Tally,
}

#[derive(Default, Clone, Copy)]
pub(super) struct Tally {
    pub(super) calls: u64,
    pub(super) failures: u64,
}

impl Sample {
    pub(super) fn add(&mut self, new: Tally, now: Instant, length: Duration) {
        let expired = |bucket: &mut (Instant, Tally)| now - bucket.0 >= length;
        while let Some((_, old)) = self.buckets.pop_front_if(expired) {
            self.total.calls -= old.calls;
            self.total.failures -= old.failures;
        }
        match self.buckets.back_mut() {
            Some((start, tally)) if now - *start <= length / BUCKETS => tally.add(new),
            _ => self.buckets.push_back((now, new)),
        }
        self.total.add(new);
    }
}

impl Tally {
    fn add(&mut self, other: Self) {
        self.calls += other.calls;
        self.failures += other.failures;
    }
}
