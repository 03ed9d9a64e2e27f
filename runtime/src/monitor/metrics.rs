//! Publishes the measures to the `metrics` crate's recorder.

use std::collections::HashMap;

use metrics::{counter, describe_counter, describe_gauge, describe_histogram, gauge, histogram};

use super::measures::{Kind, MEASURES, Measure};
use super::vitals::{Node, Tracker};
use crate::pipeline::Job;

impl Job {
    /// Publishes the run to the installed `metrics` recorder, ten times a second and at the end.
    ///
    /// Each metric's name begins with `steadline_`, and it has the label `node`. They give the
    /// node's counts, state, breaker and pace, the latency of a sample of its calls, the age of its
    /// oldest item and the time of its last progress. `docs/guides/monitoring.md` lists them.
    pub fn metrics(mut self) -> Self {
        let (mut tracker, mut totals) = (Tracker::default(), HashMap::new());
        self.plan.is_measured = true;
        self.plan.watchers.push(Box::new(move |snapshot| {
            if totals.is_empty() {
                MEASURES.iter().for_each(describe);
            }
            for (place, node) in tracker.update(snapshot).iter().enumerate() {
                for measure in MEASURES {
                    publish(
                        measure,
                        node,
                        totals.entry((place, measure.name)).or_default(),
                    );
                }
            }
        }));
        self
    }
}

fn describe(
    &Measure {
        name, kind, help, ..
    }: &Measure,
) {
    match kind {
        Kind::Counter => describe_counter!(name, help),
        Kind::Gauge => describe_gauge!(name, help),
        Kind::Histogram(_) => describe_histogram!(name, help),
    }
}

/// A counter is added to, since other runs may share it. `total` is what this run has added so far.
fn publish(measure: &Measure, node: &Node<'_>, total: &mut f64) {
    for (label, value) in (measure.read)(node) {
        let mut labels = vec![("node", node.report.name.clone())];
        labels.extend(label.map(|(name, value)| (name, value.to_owned())));
        match measure.kind {
            Kind::Counter => {
                counter!(measure.name, &labels).increment((value - *total) as u64);
                *total = value;
            }
            Kind::Gauge => gauge!(measure.name, &labels).set(value),
            Kind::Histogram(_) => histogram!(measure.name, &labels).record(value),
        }
    }
}
