//! What shows only over time: how long items have waited, when a node last got anywhere, and which
//! node holds up the rest. It is worked out from the counts, so the nodes read no clock for it.

use std::collections::VecDeque;
use std::time::{Duration, SystemTime};

use crate::options::Role;
use crate::run::{Details, NodeReport, NodeState, Phase, Snapshot};

/// The weight of one snapshot in a node's load, which so follows about the last two seconds.
const WEIGHT: f64 = 0.05;

/// All that is known of a node.
pub(super) struct Node<'a> {
    pub(super) report: &'a NodeReport,
    pub(super) details: &'a Details,
    pub(super) vitals: &'a Vitals,
}

pub(super) struct Vitals {
    /// `None` for a node that holds items by design.
    pub(super) oldest: Option<Duration>,
    pub(super) progressed_at: SystemTime,
    progress: u64,
    /// How many items it had read by each of some times, from the oldest item's on.
    arrivals: VecDeque<(u64, Duration)>,
    /// The share of the time for which the job has been waiting for it.
    load: f64,
}

#[derive(Default)]
pub(super) struct Tracker(Vec<Vitals>);

impl Tracker {
    pub(super) fn update<'a>(&'a mut self, snapshot: &'a Snapshot) -> Vec<Node<'a>> {
        let nodes = || snapshot.report.nodes().iter().zip(&snapshot.details);
        self.0.resize_with(nodes().len(), Vitals::new);
        // The nodes before the bottleneck are blocked, and those after it wait for input.
        let awaited = nodes().rposition(|(node, details)| match node.state {
            NodeState::Idle | NodeState::Blocked | NodeState::Ended => false,
            NodeState::Working => !details.is_starved,
            _ => true,
        });
        let awaited = awaited.filter(|_| snapshot.phase != Phase::Paused);
        let all = self.0.iter_mut().zip(nodes()).enumerate();
        all.map(|(place, (vitals, (report, details)))| {
            vitals.load += WEIGHT * (f64::from(awaited == Some(place)) - vitals.load);
            vitals.update(report, details, snapshot.report.elapsed());
            Node {
                report,
                details,
                vitals,
            }
        })
        .collect()
    }
}

impl Node<'_> {
    pub(super) fn is_bottleneck(&self) -> bool {
        self.vitals.load > 0.5 && self.report.state != NodeState::Ended
    }
}

impl Vitals {
    fn new() -> Self {
        Self {
            oldest: None,
            progressed_at: SystemTime::now(),
            progress: 0,
            arrivals: VecDeque::new(),
            load: 0.0,
        }
    }

    fn update(&mut self, node: &NodeReport, details: &Details, now: Duration) {
        let (holds_items, done) = (details.role == Role::Stateful, node.read - node.unsettled);
        let progress = if holds_items { node.read + done } else { done };
        if progress != self.progress {
            (self.progress, self.progressed_at) = (progress, SystemTime::now());
        }
        if holds_items {
            return;
        }
        // Of the first `done + 1` items to come, one is still here. A straggler may be older.
        let first = details.first_open.map_or(done, |it| it.min(done));
        let first = if node.state == NodeState::Ended {
            node.read
        } else {
            first
        };
        while self.arrivals.pop_front_if(|it| it.0 <= first).is_some() {}
        let age = self
            .arrivals
            .front()
            .map_or(Duration::ZERO, |it| now.saturating_sub(it.1));
        // Times are kept to a hundredth of that age, so a straggler makes the list grow only slowly.
        let is_news = |&(read, at): &(u64, Duration)| read < node.read && at + age / 100 <= now;
        if self.arrivals.back().is_none_or(is_news) {
            self.arrivals.push_back((node.read, now));
        }
        self.oldest = Some(age);
    }
}
