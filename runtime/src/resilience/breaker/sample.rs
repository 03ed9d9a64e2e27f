//! The recent calls from which a failure rate is taken.

use std::collections::VecDeque;
use std::time::Duration;

use tokio::time::Instant;

const BUCKETS: u32 = 10;

/// Calls are counted in buckets, so that memory does not grow with the rate of calls.
#[derive(Default)]
pub(super) struct Sample {
    buckets: VecDeque<(Instant, Results)>,
    pub(super) total: Results,
}

#[derive(Default, Clone, Copy)]
pub(super) struct Results {
    pub(super) calls: u64,
    pub(super) failures: u64,
}

impl Sample {
    pub(super) fn add(&mut self, new: Results, now: Instant, length: Duration) {
        let expired = |bucket: &mut (Instant, Results)| now - bucket.0 >= length;
        while let Some((_, old)) = self.buckets.pop_front_if(expired) {
            self.total.calls -= old.calls;
            self.total.failures -= old.failures;
        }
        match self.buckets.back_mut() {
            Some((start, results)) if now - *start <= length / BUCKETS => results.add(new),
            _ => self.buckets.push_back((now, new)),
        }
        self.total.add(new);
    }
}

impl Results {
    fn add(&mut self, other: Self) {
        self.calls += other.calls;
        self.failures += other.failures;
    }
}
