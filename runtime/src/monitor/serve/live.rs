//! What the page draws: each node as it is now, and the recent past.

use std::collections::VecDeque;
use std::time::Duration;

use serde::Serialize;
use serde_json::{Value, json};

use crate::monitor::vitals::Node;
use crate::resilience::EventKind;
use crate::run::NodeState;

/// One a second, for a quarter of an hour.
const MOMENTS: usize = 15 * 60;
const EVENTS: usize = 30;
const CALLS: usize = 50;

#[derive(Default)]
pub(super) struct Live {
    nodes: Vec<Value>,
    /// For each node, how long its latest sampled calls took.
    calls: Vec<VecDeque<f64>>,
    counts: Vec<Counts>,
    moments: VecDeque<Moment>,
    /// The latest last. Those that say the same are one.
    events: VecDeque<Happening>,
}

#[derive(Serialize)]
struct Moment {
    at: f64,
    nodes: Vec<Counts>,
}

#[derive(Serialize, Clone, Default)]
struct Counts {
    done: u64,
    /// Failed calls that are to be made again.
    retried: u64,
    set_aside: u64,
    pace: Option<f64>,
    state: NodeState,
}

#[derive(Serialize)]
struct Happening {
    at: f64,
    count: u64,
    #[serde(flatten)]
    what: What,
}

#[derive(Serialize, PartialEq)]
struct What {
    node: usize,
    edge: Option<&'static str>,
    message: &'static str,
    reason: Option<String>,
}

impl Live {
    pub(super) fn update(&mut self, nodes: &[Node<'_>], elapsed: Duration) {
        let at = elapsed.as_secs_f64();
        self.calls.resize_with(nodes.len(), VecDeque::new);
        self.counts.resize_with(nodes.len(), Counts::default);
        self.nodes.clear();
        for (place, node) in nodes.iter().enumerate() {
            let (recent, calls) = (&node.details.recent, &mut self.calls[place]);
            (recent.calls.iter()).for_each(|it| push(calls, it.as_secs_f64(), CALLS));
            self.nodes.push(describe(node, calls));
            let (counts, report) = (&mut self.counts[place], node.report);
            counts.done = report.read - report.unsettled;
            (counts.pace, counts.state) = (report.pace, report.state);
            for event in &recent.events {
                match event.kind {
                    EventKind::Retry | EventKind::Hold | EventKind::NodeRetry => {
                        counts.retried += 1
                    }
                    EventKind::Skip | EventKind::DeadLetter => counts.set_aside += 1,
                    _ => {}
                }
                let what = What {
                    node: place,
                    edge: event.edge,
                    message: event.kind.message(),
                    reason: event.reason.clone(),
                };
                let earlier = self.events.iter().rposition(|it| it.what == what);
                let earlier = earlier.and_then(|it| self.events.remove(it));
                let count = earlier.map_or(1, |it| it.count + 1);
                push(&mut self.events, Happening { at, count, what }, EVENTS);
            }
        }
        if self.moments.back().is_none_or(|last| last.at + 1.0 <= at) {
            let nodes = self.counts.clone();
            push(&mut self.moments, Moment { at, nodes }, MOMENTS);
        }
    }

    /// Includes only the moments `after` that second of the run, since the page has the earlier ones.
    pub(super) fn json(&self, after: f64) -> Value {
        let moments = Vec::from_iter(self.moments.iter().filter(|it| it.at > after));
        json!({ "nodes": self.nodes, "moments": moments, "events": self.events })
    }
}

fn push<T>(latest: &mut VecDeque<T>, new: T, most: usize) {
    if latest.len() == most {
        latest.pop_front();
    }
    latest.push_back(new);
}

fn describe(node: &Node<'_>, calls: &VecDeque<f64>) -> Value {
    json!({
        "role": format!("{:?}", node.details.role),
        "inputs": node.details.inputs,
        "bottleneck": node.is_bottleneck(),
        "oldest": node.vitals.oldest.map(|it| it.as_secs_f64()),
        "quiet": node.vitals.progressed_at.elapsed().unwrap_or_default().as_secs_f64(),
        "calls": calls,
    })
}
