//! A run's counts and states, which its nodes write and anyone may read.

use std::sync::OnceLock;
use std::time::Duration;

use tokio::time::Instant;

use super::{NodeReport, NodeState, Report};
use crate::failure::Failure;
use crate::options::Role;
use crate::resilience::{Breaker, NodeScope, RateLimiter};
use crate::sync::{Arc, AtomicU64, Mutex, Ordering, lock};

/// A number that one node writes, so that adding needs no atomic exchange.
#[derive(Default)]
pub(crate) struct Counter(AtomicU64);

impl Counter {
    #[inline]
    pub(crate) fn add(&self, count: u64) {
        self.set(self.get() + count);
    }

    #[inline]
    pub(crate) fn set(&self, count: u64) {
        self.0.store(count, Ordering::Release);
    }

    #[inline]
    pub(crate) fn get(&self) -> u64 {
        self.0.load(Ordering::Acquire)
    }
}

/// Aligned so that two nodes on two threads never write to one cache line.
#[derive(Default)]
#[repr(align(128))]
pub(crate) struct Counters {
    pub(crate) read: Counter,
    pub(crate) delivered: Counter,
    pub(crate) skipped: Counter,
    pub(crate) unknown: Counter,
    /// The letters that the journal has made `Unknown`. The task of its dead-letter sink counts them.
    pub(crate) found_written: Counter,
    pub(crate) recalled: Counter,
    /// These count as read and skipped, and get no index.
    pub(crate) revoked: Counter,
    pub(crate) retries: Counter,
    pub(crate) restarts: Counter,
    /// One more than the nanoseconds for which the node ran, once it has ended.
    ended: Counter,
    /// How far a source has got, out of `input_total`.
    pub(crate) input_done: Counter,
    pub(crate) input_total: Counter,
    blocked: Counter,
    /// Whether it found no input when it last looked.
    pub(crate) starved: Counter,
    /// One more than the index of its first item that is in a call or waits for another.
    pub(crate) first_open: Counter,
    waiting: Counter,
    /// When that last changed, and for how long the node was paused and throttled before.
    waits: Mutex<(Option<Instant>, [Duration; 2])>,
    /// What `concurrency = auto` has found.
    pub(crate) concurrency: Counter,
    first_failure: OnceLock<String>,
}

/// What, other than its neighbours, a node is waiting for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Waiting {
    No,
    Turn,
    Throttle,
    Backoff,
    Pause,
}

impl Counters {
    #[inline]
    pub(crate) fn set_blocked(&self, blocked: bool) {
        self.blocked.set(blocked.into());
    }

    #[inline]
    pub(crate) fn set_waiting(&self, waiting: Waiting) {
        if self.waiting.get() != waiting as u64 {
            self.waits(Some(waiting));
        }
    }

    /// For how long the node has been paused and throttled, before it waits for `next`.
    fn waits(&self, next: Option<Waiting>) -> [Duration; 2] {
        let ((since, totals), now) = (&mut *lock(&self.waits), Instant::now());
        let passed = now - since.replace(now).unwrap_or(now);
        for (total, kind) in totals.iter_mut().zip([Waiting::Pause, Waiting::Throttle]) {
            *total += passed * u32::from(self.waiting.get() == kind as u64);
        }
        next.inspect(|&next| self.waiting.set(next as u64));
        *totals
    }

    pub(crate) fn note_failed_item(&self, failure: &Failure) {
        self.first_failure.get_or_init(|| failure.in_safe_words());
    }

    pub(crate) fn end(&self, elapsed: Duration) {
        self.set_waiting(Waiting::No);
        if self.ended.get() == 0 {
            self.ended.set(elapsed.as_nanos() as u64 + 1);
        }
    }

    fn state(&self, busy: bool) -> NodeState {
        match self.waiting.get() {
            _ if self.ended.get() > 0 => NodeState::Ended,
            waiting if waiting == Waiting::Pause as u64 => NodeState::Paused,
            waiting if waiting == Waiting::Throttle as u64 => NodeState::Throttled,
            waiting if waiting == Waiting::Backoff as u64 => NodeState::BackingOff,
            _ if self.blocked.get() > 0 => NodeState::Blocked,
            _ if busy => NodeState::Working,
            _ => NodeState::Idle,
        }
    }
}

#[derive(Clone)]
pub(crate) struct Gauges {
    pub(super) nodes: Arc<[NodeGauges]>,
    pub(super) started: Instant,
    pub(super) resumed: Option<u64>,
}

pub(super) struct NodeGauges {
    pub(super) name: Arc<str>,
    pub(super) role: Role,
    pub(super) counters: Arc<Counters>,
    pub(super) breaker: Option<Breaker>,
    pub(super) edges: Arc<NodeScope>,
    /// The counts of its dead-letter sink, and of that one's. A letter counts once it is written.
    pub(super) letters: Vec<Arc<Counters>>,
}

impl Gauges {
    pub(crate) fn report(&self) -> Report {
        let running = self.started.elapsed();
        let mut nodes: Vec<_> = self.nodes.iter().map(|node| node.report(running)).collect();
        // A dead-letter sink comes right after the node that it serves.
        for (served, sink) in self.nodes.iter().zip(1..nodes.len()) {
            if self.nodes[sink].role == Role::LetterSink {
                nodes[sink].letters_of = Some(served.name.to_string());
            }
        }
        Report {
            elapsed: nodes.iter().map(|it| it.elapsed).max().unwrap_or_default(),
            nodes,
            resumed: self.resumed,
            ..Report::default()
        }
    }
}

impl NodeGauges {
    fn report(&self, running: Duration) -> NodeReport {
        let counters = &self.counters;
        let (delivered, skipped) = (counters.delivered.get(), counters.skipped.get());
        let dead_lettered = self.letters.iter().map(|sink| sink.delivered.get()).sum();
        // Loaded last, so that it covers the others even while the node is running.
        let read = counters.read.get();
        let unsettled = read - delivered - skipped - dead_lettered;
        let (done, total) = (counters.input_done.get(), counters.input_total.get());
        let ended = counters.ended.get().checked_sub(1);
        let [paused, throttled] = counters.waits(None);
        let limiters = self
            .edges
            .limiter
            .iter()
            .chain(self.edges.edge_limiter.get());
        NodeReport {
            paused,
            throttled,
            pace: limiters.filter_map(RateLimiter::pace).reduce(f64::min),
            concurrency: Some(counters.concurrency.get() as usize).filter(|&it| it > 0),
            name: self.name.to_string(),
            read,
            delivered,
            skipped,
            dead_lettered,
            unsettled,
            recalled: counters.recalled.get(),
            unknown: counters.unknown.get() + counters.found_written.get(),
            retries: counters.retries.get() + self.edges.retries.load(Ordering::Relaxed),
            restarts: counters.restarts.get(),
            elapsed: ended.map_or(running, Duration::from_nanos),
            state: counters.state(self.role == Role::Source || unsettled > 0),
            progress: (total > 0).then(|| (done as f64 / total as f64).min(1.0)),
            first_failure: counters.first_failure.get().cloned(),
            letters_of: None,
        }
    }
}
