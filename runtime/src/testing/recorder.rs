//! Keeps a run's events as values.

use std::time::Duration;

use tokio::time::Instant;

use crate::failure::{Failure, Verdict};
use crate::pipeline::{Job, Pipeline};
use crate::resilience::{self, EventKind};
use crate::run::Plan;
use crate::sync::{Arc, Mutex, lock};

/// Something that a node did about a failure, as it was also told to `tracing`.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Event {
    /// What happened.
    pub kind: EventKind,
    /// When, counted from [`Recorder::new`].
    pub at: Duration,
    /// The node's name, as the report shows it.
    pub node: String,
    /// The item's place in the node's input, if the event is about one.
    pub index: Option<u64>,
    /// Which attempt failed, at the layer that the event is about.
    pub attempt: Option<u32>,
    /// The verdict of that failure.
    pub verdict: Option<Verdict>,
    /// How long the node will wait.
    pub delay: Option<Duration>,
}

/// Keeps the events of the runs that are given to it with [`Job::record`] or [`Pipeline::record`].
/// Its clones share them.
#[derive(Debug, Clone)]
pub struct Recorder {
    started: Instant,
    events: Arc<Mutex<Vec<Event>>>,
}

impl Recorder {
    /// An empty recorder. Times are counted from now.
    pub fn new() -> Self {
        Self {
            started: Instant::now(),
            events: Arc::default(),
        }
    }

    /// Every event so far, in order.
    pub fn events(&self) -> Vec<Event> {
        lock(&self.events).clone()
    }

    /// The events of one kind.
    pub fn of(&self, kind: EventKind) -> Vec<Event> {
        let mut events = self.events();
        events.retain(|event| event.kind == kind);
        events
    }

    fn watch(&self, plan: &mut Plan) {
        let recorder = self.clone();
        plan.observe(Arc::new(move |node, event| recorder.keep(node, event)));
    }

    fn keep(&self, node: &str, event: &resilience::Event) {
        lock(&self.events).push(Event {
            kind: event.kind,
            at: self.started.elapsed(),
            node: node.to_owned(),
            index: event.index,
            attempt: event.attempt,
            verdict: event.failure.as_ref().map(Failure::verdict),
            delay: event.delay,
        });
    }
}

impl Default for Recorder {
    fn default() -> Self {
        Self::new()
    }
}

impl Job {
    /// Keeps the events of every node in `recorder`. Needs the feature `testing`.
    pub fn record(mut self, recorder: &Recorder) -> Self {
        recorder.watch(&mut self.plan);
        self
    }
}

impl<T> Pipeline<T> {
    /// Keeps the events of every node, before this call or after it, in `recorder`. Needs the
    /// feature `testing`.
    pub fn record(mut self, recorder: &Recorder) -> Self {
        recorder.watch(&mut self.plan);
        self
    }
}
