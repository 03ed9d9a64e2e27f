//! The one list of what is measured, for the `metrics` crate and for `/metrics`.

use std::time::{Duration, UNIX_EPOCH};

use super::vitals::Node;
use crate::resilience::{BreakerState, EventKind};
use crate::run::NodeState;

pub(super) struct Measure {
    pub(super) name: &'static str,
    pub(super) kind: Kind,
    pub(super) help: &'static str,
    pub(super) read: fn(&Node<'_>) -> Vec<Reading>,
}

/// A number, with the name and the value of its label if it has one besides `node`.
pub(super) type Reading = (Option<Label>, f64);
pub(super) type Label = (&'static str, &'static str);

#[derive(Clone, Copy)]
pub(super) enum Kind {
    /// It reads as the total so far.
    Counter,
    Gauge,
    /// It reads as the samples since the last snapshot. These are the upper bounds of its buckets.
    Histogram(#[cfg_attr(not(feature = "serve"), allow(dead_code))] &'static [f64]),
}

const SECONDS: &[f64] = &[
    0.0001, 0.001, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0, 60.0, 300.0,
];

const STATES: [(NodeState, &str); 7] = [
    (NodeState::Idle, "idle"),
    (NodeState::Working, "working"),
    (NodeState::BackingOff, "backing_off"),
    (NodeState::Paused, "paused"),
    (NodeState::Throttled, "throttled"),
    (NodeState::Blocked, "blocked"),
    (NodeState::Ended, "ended"),
];

const BREAKER_STATES: [(BreakerState, &str); 3] = [
    (BreakerState::Closed, "closed"),
    (BreakerState::Open, "open"),
    (BreakerState::HalfOpen, "half_open"),
];

pub(super) const MEASURES: &[Measure] = &[
    Measure {
        name: "steadline_read_total",
        kind: Kind::Counter,
        help: "Items handed to the node",
        read: |it| count(it.report.read),
    },
    Measure {
        name: "steadline_delivered_total",
        kind: Kind::Counter,
        help: "Items whose result was passed on or written",
        read: |it| count(it.report.delivered),
    },
    Measure {
        name: "steadline_skipped_total",
        kind: Kind::Counter,
        help: "Items skipped after a failure, or filtered out",
        read: |it| count(it.report.skipped),
    },
    Measure {
        name: "steadline_dead_lettered_total",
        kind: Kind::Counter,
        help: "Items whose dead letter was written",
        read: |it| count(it.report.dead_lettered),
    },
    Measure {
        name: "steadline_retries_total",
        kind: Kind::Counter,
        help: "Repeated calls, with those of the node's edges",
        read: |it| count(it.report.retries),
    },
    Measure {
        name: "steadline_restarts_total",
        kind: Kind::Counter,
        help: "Node restarts",
        read: |it| count(it.report.restarts),
    },
    Measure {
        name: "steadline_unsettled",
        kind: Kind::Gauge,
        help: "Items that the node has in hand",
        read: |it| count(it.report.unsettled),
    },
    Measure {
        name: "steadline_unknown",
        kind: Kind::Gauge,
        help: "Items whose write may or may not have been applied",
        read: |it| count(it.report.unknown),
    },
    Measure {
        name: "steadline_state",
        kind: Kind::Gauge,
        help: "1 for the state that the node is in, and 0 for the others",
        read: |it| one_of(&STATES, Some(it.report.state)),
    },
    Measure {
        name: "steadline_breaker",
        kind: Kind::Gauge,
        help: "1 for the state that its breaker is in, and 0 for the others",
        read: |it| one_of(&BREAKER_STATES, it.details.breaker),
    },
    Measure {
        name: "steadline_bottleneck",
        kind: Kind::Gauge,
        help: "1 if the job has mostly been waiting for this node in the last few seconds",
        read: |it| count(it.is_bottleneck().into()),
    },
    Measure {
        name: "steadline_pace",
        kind: Kind::Gauge,
        help: "The calls a second that its service was seen to take, once that has throttled it",
        read: |it| numbers(it.report.pace),
    },
    Measure {
        name: "steadline_concurrency",
        kind: Kind::Gauge,
        help: "The calls in flight that `concurrency = auto` has found",
        read: |it| numbers(it.report.concurrency.map(|calls| calls as f64)),
    },
    Measure {
        name: "steadline_paused_seconds",
        kind: Kind::Gauge,
        help: "For how long it has been paused in all",
        read: |it| seconds([it.report.paused]),
    },
    Measure {
        name: "steadline_throttled_seconds",
        kind: Kind::Gauge,
        help: "For how long it has been throttled in all",
        read: |it| seconds([it.report.throttled]),
    },
    Measure {
        name: "steadline_oldest_item_seconds",
        kind: Kind::Gauge,
        help: "For how long it has had the oldest item that is in hand",
        read: |it| seconds(it.vitals.oldest),
    },
    Measure {
        name: "steadline_last_progress_timestamp_seconds",
        kind: Kind::Gauge,
        help: "When it last finished with an item, or else when the run began",
        read: |it| seconds(it.vitals.progressed_at.duration_since(UNIX_EPOCH)),
    },
    Measure {
        name: "steadline_input_ratio",
        kind: Kind::Gauge,
        help: "The share of its input that a source has read, if it knows",
        read: |it| numbers(it.report.progress),
    },
    Measure {
        name: "steadline_call_seconds",
        kind: Kind::Histogram(SECONDS),
        help: "How long a call took, for up to ten calls a second",
        read: |it| seconds(it.details.recent.calls.iter().copied()),
    },
    Measure {
        name: "steadline_backoff_seconds",
        kind: Kind::Histogram(SECONDS),
        help: "Each delay before a repeat",
        read: backoffs,
    },
    Measure {
        name: "steadline_failed_item_attempts",
        kind: Kind::Histogram(&[1.0, 2.0, 3.0, 5.0, 10.0, 20.0]),
        help: "The calls made for each item that was skipped or dead-lettered",
        read: |it| {
            let events = it.details.recent.events.iter();
            let failed =
                events.filter(|it| matches!(it.kind, EventKind::Skip | EventKind::DeadLetter));
            numbers(failed.map(|it| it.attempt.unwrap_or(1).into()))
        },
    },
];

fn numbers(all: impl IntoIterator<Item = f64>) -> Vec<Reading> {
    all.into_iter().map(|it| (None, it)).collect()
}

fn count(count: u64) -> Vec<Reading> {
    numbers([count as f64])
}

fn seconds(times: impl IntoIterator<Item = Duration>) -> Vec<Reading> {
    numbers(times.into_iter().map(|it| it.as_secs_f64()))
}

fn one_of<T: PartialEq>(states: &[(T, &'static str)], current: Option<T>) -> Vec<Reading> {
    let reading = |(state, name): &(T, _)| {
        let is_current = current.as_ref()? == state;
        Some((Some(("state", *name)), is_current.into()))
    };
    states.iter().filter_map(reading).collect()
}

fn backoffs(node: &Node<'_>) -> Vec<Reading> {
    let readings = node.details.recent.events.iter().filter_map(|event| {
        let layer = match event.kind {
            EventKind::Retry if event.edge.is_some() => "edge",
            EventKind::Retry => "item_retry",
            EventKind::Restart => "node_restart",
            EventKind::NodeRetry => "node_retry",
            _ => return None,
        };
        let delay = event.delay.unwrap_or_default();
        Some((Some(("layer", layer)), delay.as_secs_f64()))
    });
    readings.collect()
}
