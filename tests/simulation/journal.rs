//! What the nodes' own functions saw. The model is fed from here, and never by the engine.

use std::fmt;
use std::time::Duration;

use steadline::{Key, Settlement, Verdict};

use crate::case::{self, Fault};

pub(crate) type NodeId = usize;
pub(crate) type ItemId = usize;

/// `tick` orders the things that happen at one `time`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Moment {
    pub(crate) tick: u64,
    pub(crate) time: Duration,
}

#[derive(Default)]
pub(crate) struct Journal {
    pub(crate) nodes: Vec<Log>,
    /// The node that made each item, or `None` for a source's raw record, which is also its token.
    pub(crate) makers: Vec<Option<NodeId>>,
    pub(crate) returned: Vec<(ItemId, Settlement, Moment)>,
    pub(crate) signalled: Option<Moment>,
    pub(crate) most_alive: usize,
    pub(crate) ticks: u64,
}

#[derive(Clone)]
pub(crate) enum Role {
    Source(case::Source),
    Transform(case::Transform),
    /// One of the pipeline's own steps, as a `map` beside it sees it.
    Step(case::Step),
    /// Makes the item, or the copies, that a fan-out deals.
    Fan(case::Deal),
    /// The start of a fan-out's first or second branch.
    Branch(usize),
    Aggregate(case::Aggregate),
    /// Is given each group that an aggregate passes on.
    Groups,
    Join(case::Join),
    Sink(case::Sink),
    /// The dead-letter sink of another node.
    Letters(case::Sink, NodeId),
}

pub(crate) struct Log {
    pub(crate) name: String,
    pub(crate) role: Role,
    /// The nodes whose results it is given.
    pub(crate) after: Vec<NodeId>,
    pub(crate) calls: Vec<Call>,
    pub(crate) openings: Vec<Call>,
    /// Each with what it was told about the run being complete.
    pub(crate) closings: Vec<(Call, bool)>,
    /// A source's waits and failures between records, and its calls to take tokens back.
    pub(crate) chores: Vec<Call>,
    /// The left and the right items whose keys a join has asked for.
    pub(crate) keyed: [Vec<(ItemId, Moment)>; 2],
    /// How many of a source's records were taken, and whether that was all of them.
    pub(crate) accepted: usize,
    pub(crate) exhausted: bool,
    /// The first record that a source with a checkpoint was to read.
    pub(crate) resumed_at: Option<usize>,
}

#[derive(Debug, Clone, Default)]
pub(crate) struct Call {
    pub(crate) items: Vec<ItemId>,
    /// The right item, in a join.
    pub(crate) partner: Option<ItemId>,
    pub(crate) letters: Vec<Letter>,
    pub(crate) outputs: Vec<ItemId>,
    pub(crate) index: u64,
    pub(crate) key: Option<Key>,
    /// How many times the node had been opened.
    pub(crate) life: usize,
    pub(crate) planned: Duration,
    pub(crate) began: Moment,
    pub(crate) ended: Moment,
    pub(crate) ending: Ending,
}

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(crate) enum Ending {
    #[default]
    Running,
    Done,
    Failed(Verdict),
    /// Its future was dropped.
    Cut,
}

#[derive(Debug, Clone)]
pub(crate) struct Letter {
    pub(crate) node: String,
    pub(crate) index: u64,
    pub(crate) attempts: u32,
    pub(crate) verdict: Verdict,
}

impl From<Option<Fault>> for Ending {
    fn from(fault: Option<Fault>) -> Self {
        match fault {
            None => Self::Done,
            Some(Fault::Error(verdict)) => Self::Failed(verdict),
            Some(Fault::Hang) => Self::Failed(Verdict::Transient),
            Some(Fault::Panic) => Self::Failed(Verdict::Fatal),
        }
    }
}

impl Call {
    pub(crate) fn is_done(&self) -> bool {
        self.ending == Ending::Done
    }

    pub(crate) fn took(&self) -> Duration {
        self.ended.time - self.began.time
    }
}

impl Log {
    pub(crate) fn node(&self) -> Option<&case::Node> {
        match &self.role {
            Role::Source(source) => Some(&source.node),
            Role::Transform(transform) => Some(&transform.node),
            Role::Sink(sink) | Role::Letters(sink, _) => Some(&sink.node),
            Role::Aggregate(aggregate) => Some(&aggregate.node),
            Role::Join(join) => Some(&join.node),
            Role::Step(_) | Role::Fan(_) | Role::Branch(_) | Role::Groups => None,
        }
    }

    pub(crate) fn transform(&self) -> Option<&case::Transform> {
        match &self.role {
            Role::Transform(transform) => Some(transform),
            _ => None,
        }
    }

    pub(crate) fn sink(&self) -> Option<&case::Sink> {
        match &self.role {
            Role::Sink(sink) | Role::Letters(sink, _) => Some(sink),
            _ => None,
        }
    }

    pub(crate) fn is_stateful(&self) -> bool {
        matches!(self.role, Role::Aggregate(_) | Role::Join(_))
    }

    pub(crate) fn has_resources(&self) -> bool {
        self.node().is_some() && !self.is_stateful()
    }

    pub(crate) fn is_source(&self) -> bool {
        matches!(self.role, Role::Source(_))
    }

    /// Every call of any of its functions.
    pub(crate) fn everything(&self) -> impl Iterator<Item = &Call> {
        let closings = self.closings.iter().map(|(call, _)| call);
        (self.calls.iter().chain(&self.openings)).chain(self.chores.iter().chain(closings))
    }
}

impl fmt::Display for Journal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut lines = Vec::new();
        for log in &self.nodes {
            let closings = log.closings.iter().map(|(call, _)| ("close", call));
            let calls = (log.calls.iter().map(|call| ("call", call)))
                .chain(log.openings.iter().map(|call| ("open", call)))
                .chain(closings);
            lines.extend(calls.map(|(what, call)| {
                let Call {
                    index,
                    items,
                    outputs,
                    ending,
                    ended,
                    ..
                } = call;
                let (name, until) = (&log.name, ended.time);
                let text = format!(
                    "{name} {what} #{index} {items:?}: {ending:?} {outputs:?} at {until:?}"
                );
                (call.began, text)
            }));
        }
        let returned = self.returned.iter();
        lines.extend(returned.map(|(token, how, at)| (*at, format!("token {token} {how:?}"))));
        lines.extend(self.signalled.map(|at| (at, "signal".to_owned())));
        lines.sort();
        (lines.iter()).try_for_each(|(at, text)| writeln!(f, "{:>10?} {text}", at.time))
    }
}
