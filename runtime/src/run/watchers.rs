//! What a run shows its progress bars, its metrics and its server, ten times a second and at the end.
#![cfg_attr(not(feature = "serve"), allow(dead_code))]

use std::mem::take;
use std::time::Duration;

use tokio::time::sleep;

use super::counters::NodeGauges;
use super::shared::Run;
use super::{Gauges, NodeEnv, Report};
use crate::options::Role;
use crate::resilience::{BreakerState, Recent};
use crate::sync::{Arc, Mutex, lock};

const INTERVAL: Duration = Duration::from_millis(100);

pub(crate) type Watcher = Box<dyn FnMut(&Snapshot) + Send>;

pub(crate) struct Snapshot {
    pub(crate) phase: Phase,
    pub(crate) report: Report,
    /// One for each node of the report.
    pub(crate) details: Vec<Details>,
}

#[derive(Clone, Default, PartialEq)]
pub(crate) enum Phase {
    /// Some node has yet to open its resources.
    #[default]
    Starting,
    Running,
    /// By its operator.
    Paused,
    /// It reads no more, because of a signal or a failure.
    Stopping,
    Stopped,
    Finished,
    /// Why, in safe words.
    Failed(String),
}

/// What the report leaves out about a node.
pub(crate) struct Details {
    pub(crate) role: Role,
    /// The places of the nodes that it reads from.
    pub(crate) inputs: Vec<usize>,
    pub(crate) breaker: Option<BreakerState>,
    /// It found no input when it last looked.
    pub(crate) is_starved: bool,
    /// How many items it had read before the first that is in a call or waits for another.
    pub(crate) first_open: Option<u64>,
    /// Since the last snapshot.
    pub(crate) recent: Recent,
}

#[derive(Clone)]
pub(super) struct Watchers {
    all: Arc<Mutex<Vec<Watcher>>>,
    gauges: Gauges,
    run: Arc<Run>,
}

impl Watchers {
    pub(super) fn new(all: Vec<Watcher>, gauges: &Gauges, run: &Arc<Run>) -> Option<Self> {
        (!all.is_empty()).then(|| Self {
            all: Arc::new(Mutex::new(all)),
            gauges: gauges.clone(),
            run: run.clone(),
        })
    }

    pub(super) async fn show_regularly(self, nodes: Vec<Arc<NodeEnv>>) {
        loop {
            nodes.iter().for_each(|node| node.ask_for_sample());
            sleep(INTERVAL).await;
            let phase = match (self.run.is_stopping(), self.run.all_are_set_up()) {
                (true, _) => Phase::Stopping,
                (false, true) if self.run.is_paused() => Phase::Paused,
                (false, true) => Phase::Running,
                (false, false) => Phase::Starting,
            };
            self.show(&mut lock(&self.all), phase, self.gauges.report());
        }
    }

    /// They are shown nothing after this.
    pub(super) fn show_end(&self, phase: Phase, report: &Report) {
        self.show(&mut take(&mut *lock(&self.all)), phase, report.clone());
    }

    fn show(&self, watchers: &mut [Watcher], phase: Phase, report: Report) {
        let graph = &self.run.graph;
        let place = |number: &u64| graph.partition_point(|(it, _)| it < number);
        let details = |(node, (_, inputs)): (&NodeGauges, &(u64, Vec<u64>))| Details {
            role: node.role,
            inputs: inputs.iter().map(place).collect(),
            breaker: node.breaker.as_ref().map(|it| it.state()),
            is_starved: node.counters.starved.get() > 0,
            first_open: (node.counters.first_open.get().checked_sub(1))
                .map(|index| index + node.counters.revoked.get()),
            recent: node.edges.note(take).unwrap_or_default(),
        };
        let snapshot = Snapshot {
            phase,
            report,
            details: self.gauges.nodes.iter().zip(graph).map(details).collect(),
        };
        watchers.iter_mut().for_each(|watch| watch(&snapshot));
    }
}
