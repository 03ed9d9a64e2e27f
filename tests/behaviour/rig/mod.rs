//! A few scripted nodes that most tests share, since each new node function compiles the engine again.
//!
//! A timeline such as `"0@0 1@0 1@100"` lists calls as `item@millisecond`.

mod nodes;
mod policy;

use std::fmt::Display;
use std::sync::{Arc, Mutex};
use std::time::Duration;

pub(crate) use policy::Answers;
use steadline::Verdict::{self, *};
use steadline::testing::{EventKind, Faults, Recorder};
use steadline::{
    Backoff, BreakerState, CircuitBreaker, DeadLetter, ItemRetry, Jitter, Job, NodeRestart,
    NodeRetry, Pipeline, Report, Revoker, RunError, Settlement, WhenOpen,
};
use tokio::time::{Instant, timeout};

pub(crate) const VERDICTS: [Verdict; 9] = [
    Refused,
    Transient,
    Throttled(None),
    Exhausted,
    Unusable,
    Permanent,
    Broken,
    Unknown,
    Fatal,
];

/// What [`Rig::opens`] and [`Rig::closes`] call each node.
pub(crate) const FEED: u64 = 0;
pub(crate) const ECHO: u64 = 1;
pub(crate) const STORE: u64 = 2;

/// The scripts that the nodes follow, and what came of them.
#[derive(Clone, Default)]
pub(crate) struct Rig {
    /// For `feed`, which rejects an item whose fault is `Permanent`.
    pub(crate) source: Faults,
    /// For `echo` and `post`.
    pub(crate) service: Faults,
    /// For `store`, `bulk` and `atomic`.
    pub(crate) sink: Faults,
    /// For `review`.
    pub(crate) letter_sink: Faults,
    pub(crate) opens: Faults,
    pub(crate) closes: Faults,
    pub(crate) seen: Seen,
}

#[derive(Clone, Default)]
pub(crate) struct Seen {
    pub(crate) events: Recorder,
    pub(crate) rows: Log<u64>,
    /// Every batch that was attempted.
    pub(crate) batches: Log<Vec<u64>>,
    pub(crate) letters: Log<DeadLetter<u64>>,
    pub(crate) tokens: Log<(u64, Settlement)>,
    pub(crate) revokers: Log<Revoker<u64>>,
    resources: Log<(u64, &'static str)>,
}

impl Rig {
    pub(crate) fn new(service: Faults) -> Self {
        Self {
            service,
            ..Self::default()
        }
    }

    pub(crate) fn with_sink(sink: Faults) -> Self {
        Self {
            sink,
            ..Self::default()
        }
    }

    pub(crate) fn with_source(source: Faults) -> Self {
        Self {
            source,
            ..Self::default()
        }
    }

    /// Runs `pipeline` into `store`.
    pub(crate) async fn run(&self, pipeline: Pipeline<u64>) -> Result<Report, RunError> {
        self.finish(pipeline.to(self.store())).await
    }

    pub(crate) async fn finish(&self, job: Job) -> Result<Report, RunError> {
        let run = job.record(&self.seen.events).run();
        timeout(secs(1_000_000), run).await.expect("the run hung")
    }

    /// Milliseconds since the rig was made.
    pub(crate) fn now(&self) -> u128 {
        self.seen.rows.started.elapsed().as_millis()
    }

    pub(crate) fn calls(&self) -> String {
        timeline(&self.service)
    }

    pub(crate) fn rows(&self) -> Vec<u64> {
        self.seen.rows.values()
    }

    pub(crate) fn letters(&self) -> Vec<u64> {
        let letters = self.seen.letters.values();
        letters.iter().map(|letter| letter.item).collect()
    }

    pub(crate) fn tokens(&self, settlement: Settlement) -> Vec<u64> {
        let tokens = self.seen.tokens.values().into_iter();
        let mut tokens: Vec<_> = tokens
            .filter_map(|(token, how)| (how == settlement).then_some(token))
            .collect();
        tokens.sort_unstable();
        tokens
    }

    /// When a node's resource was opened, closed, or dropped: closed before the run had completed.
    pub(crate) fn resource(&self, node: u64) -> String {
        let uses = self.seen.resources.timed().into_iter();
        stamps(uses.filter_map(|((owner, what), at)| (owner == node).then_some((what, at))))
    }

    /// The items that events of this kind were about.
    pub(crate) fn events(&self, kind: EventKind) -> String {
        let events = self.seen.events.of(kind).into_iter();
        stamps(events.map(|event| (event.index.unwrap(), event.at)))
    }

    pub(crate) fn delays(&self, kind: EventKind) -> Vec<Duration> {
        let events = self.seen.events.of(kind).into_iter();
        events.map(|event| event.delay.unwrap()).collect()
    }

    pub(crate) fn breaker(&self) -> String {
        let events = self.seen.events.events().into_iter();
        stamps(events.filter_map(|event| match event.kind {
            EventKind::Breaker(BreakerState::Open) => Some(("open", event.at)),
            EventKind::Breaker(BreakerState::HalfOpen) => Some(("probing", event.at)),
            EventKind::Breaker(BreakerState::Closed) => Some(("closed", event.at)),
            _ => None,
        }))
    }
}

/// Values, each with the time at which it was pushed. Its clones share them.
#[derive(Clone)]
pub(crate) struct Log<T> {
    started: Instant,
    entries: Arc<Mutex<Vec<(T, Duration)>>>,
}

impl<T> Default for Log<T> {
    fn default() -> Self {
        Self {
            started: Instant::now(),
            entries: Arc::default(),
        }
    }
}

impl<T: Clone> Log<T> {
    pub(crate) fn push(&self, value: T) {
        let entry = (value, self.started.elapsed());
        self.entries.lock().unwrap().push(entry);
    }

    pub(crate) fn timed(&self) -> Vec<(T, Duration)> {
        self.entries.lock().unwrap().clone()
    }

    pub(crate) fn values(&self) -> Vec<T> {
        self.timed().into_iter().map(|(value, _)| value).collect()
    }

    pub(crate) fn timeline<D: Display>(&self, show: impl Fn(T) -> D) -> String {
        stamps(self.timed().into_iter().map(|(it, at)| (show(it), at)))
    }
}

pub(crate) fn timeline(faults: &Faults) -> String {
    stamps(faults.calls().iter().map(|call| (call.item, call.at)))
}

fn stamps(entries: impl Iterator<Item = (impl Display, Duration)>) -> String {
    let stamps = entries.map(|(what, at)| format!("{what}@{}", at.as_millis()));
    stamps.collect::<Vec<_>>().join(" ")
}

/// Read, delivered, skipped, dead-lettered and unsettled.
pub(crate) fn counts(report: &Report, node: &str) -> [u64; 5] {
    let node = report.node(node).unwrap();
    [
        node.read,
        node.delivered,
        node.skipped,
        node.dead_lettered,
        node.unsettled,
    ]
}

pub(crate) fn report_of(result: &Result<Report, RunError>) -> &Report {
    result.as_ref().unwrap_or_else(|error| error.report())
}

pub(crate) fn numbers(count: u64) -> Pipeline<u64> {
    Pipeline::iter(0..count)
}

pub(crate) fn upto(count: u64) -> Vec<u64> {
    (0..count).collect()
}

pub(crate) const fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

pub(crate) const fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

/// Exactly 100 ms apart.
pub(crate) const fn retries(count: u32) -> ItemRetry {
    let retry = ItemRetry::new(count).jitter(Jitter::None);
    retry.backoff(Backoff::constant(ms(100)))
}

/// After exactly a second.
pub(crate) const fn restarts(count: u32) -> NodeRestart {
    let restart = NodeRestart::new(count).jitter(Jitter::None);
    restart.backoff(Backoff::constant(secs(1)))
}

/// After exactly a second.
pub(crate) const fn node_retries(count: u32) -> NodeRetry {
    let retry = NodeRetry::new(count).jitter(Jitter::None);
    retry.backoff(Backoff::constant(secs(1)))
}

/// Open for a second.
pub(crate) const fn fail_after(failures: u32) -> CircuitBreaker {
    CircuitBreaker::DEFAULT.failures(failures).open_for(secs(1))
}

/// Open for a second, and paused for at most 5.5.
pub(crate) const fn pause_after(failures: u32) -> CircuitBreaker {
    let breaker = fail_after(failures).when_open(WhenOpen::Pause);
    breaker.max_pause(ms(5500))
}
