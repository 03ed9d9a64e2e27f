//! A run's counts and delays, for the `metrics` crate's recorder.

use std::sync::Arc;

use metrics::{counter, gauge, histogram};

use crate::pipeline::Job;
use crate::resilience::{Event, EventKind};
use crate::run::{NodeReport, Report};

type Count = fn(&NodeReport) -> u64;

const COUNTERS: [(&str, Count); 7] = [
    ("steadline_read_total", |node| node.read),
    ("steadline_delivered_total", |node| node.delivered),
    ("steadline_skipped_total", |node| node.skipped),
    ("steadline_dead_lettered_total", |node| node.dead_lettered),
    ("steadline_unknown_total", |node| node.unknown),
    ("steadline_retries_total", |node| node.retries),
    ("steadline_restarts_total", |node| node.restarts),
];

impl Job {
    /// Publishes the run to the installed `metrics` recorder, with the label `node`.
    ///
    /// | Name | Kind |
    /// |---|---|
    /// | `steadline_{read,delivered,skipped,dead_lettered,unknown,retries,restarts}_total` | Counters, brought up to date ten times a second and at the end |
    /// | `steadline_unsettled` | Gauge: the items that the node has in hand |
    /// | `steadline_{pace,concurrency,paused_seconds,throttled_seconds}` | Gauges of the [`NodeReport`](crate::NodeReport) fields, once they have a value |
    /// | `steadline_backoff_seconds` | Histogram: each delay, with the label `layer` (`item_retry`, `node_restart` or `node_retry`) |
    /// | `steadline_failed_item_attempts` | Histogram: the calls made for each item that was skipped or dead-lettered |
    pub fn metrics(mut self) -> Self {
        let mut published = Report::default();
        self.plan.watchers.push(Box::new(move |report| {
            publish(report, &published);
            published.clone_from(report);
        }));
        self.plan.observe(Arc::new(observe));
        self
    }
}

fn publish(report: &Report, published: &Report) {
    for (place, node) in report.nodes().iter().enumerate() {
        let labels = [("node", node.name.clone())];
        for (name, count) in COUNTERS {
            let before = published.nodes().get(place).map_or(0, count);
            counter!(name, &labels).increment(count(node) - before);
        }
        gauge!("steadline_unsettled", &labels).set(node.unsettled as f64);
        let found = [
            ("steadline_pace", node.pace),
            (
                "steadline_concurrency",
                node.concurrency.map(|it| it as f64),
            ),
            ("steadline_paused_seconds", Some(node.paused.as_secs_f64())),
            (
                "steadline_throttled_seconds",
                Some(node.throttled.as_secs_f64()),
            ),
        ];
        for (name, value) in found {
            value
                .filter(|&it| it > 0.0)
                .inspect(|&it| gauge!(name, &labels).set(it));
        }
    }
}

fn observe(node: &str, event: &Event) {
    let layer = match event.kind {
        EventKind::Retry => "item_retry",
        EventKind::Restart => "node_restart",
        EventKind::NodeRetry => "node_retry",
        EventKind::Skip | EventKind::DeadLetter => {
            let attempts = histogram!("steadline_failed_item_attempts", "node" => node.to_owned());
            return attempts.record(event.attempt.unwrap_or(1));
        }
        _ => return,
    };
    histogram!("steadline_backoff_seconds", "node" => node.to_owned(), "layer" => layer)
        .record(event.delay.unwrap_or_default());
}
