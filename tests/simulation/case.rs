//! One simulated run, as plain data. Every time is in milliseconds.

use steadline::{Jitter, Verdict};

#[derive(Debug, Clone)]
pub(crate) struct Case {
    pub(crate) flow: Flow,
    pub(crate) sink: Sink,
    /// What the transforms that ask for a shared breaker share.
    pub(crate) shared_breaker: Breaker,
    pub(crate) stop: Stop,
    /// It has a checkpoint, and is run again when it has ended.
    pub(crate) resumes: bool,
    pub(crate) seed: u64,
}

/// A source and the steps after it.
#[derive(Debug, Clone)]
pub(crate) struct Flow {
    pub(crate) source: Source,
    pub(crate) steps: Vec<Step>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Stop {
    Never,
    Signal { at: u64, grace: u64 },
    Drop { at: u64 },
}

#[derive(Debug, Clone)]
pub(crate) struct Source {
    pub(crate) node: Node,
    pub(crate) items: u64,
    /// The longest wait between two bursts of records.
    pub(crate) lull: u64,
    /// The share of its records that are malformed.
    pub(crate) malformed: u8,
    /// The body fails before this record, this many times.
    pub(crate) fails: Option<(u64, usize, Fault)>,
    pub(crate) identities: bool,
    /// How long it needs to take a lot of tokens back, and the token at which that fails.
    pub(crate) ack_time: u64,
    pub(crate) ack_fails_at: Option<usize>,
}

#[derive(Debug, Clone)]
pub(crate) enum Step {
    Transform(Box<Transform>),
    Map {
        panics_at: Option<u64>,
    },
    Filter {
        keeps: u8,
    },
    Flatten {
        most: u64,
    },
    Batch {
        size: usize,
        linger: u64,
    },
    Take {
        count: u64,
    },
    Aggregate(Box<Aggregate>),
    Fork(Box<Fork>),
    /// Another source's items come in from the right.
    Meet(Box<(Flow, Meeting)>),
}

#[derive(Debug, Clone)]
pub(crate) struct Transform {
    pub(crate) node: Node,
    pub(crate) form: Form,
    pub(crate) retry: Layer,
    pub(crate) restart: Layer,
    pub(crate) reset_after: Option<u64>,
    pub(crate) guard: Guard,
    pub(crate) timeout: Option<u64>,
    pub(crate) idempotent: bool,
    pub(crate) ordered: bool,
    /// How much larger than the concurrency the window is.
    pub(crate) slack: Option<usize>,
}

/// How a transform is written.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Form {
    Borrows,
    Owns,
    Blocking,
    /// Its call is an edge that has no retries.
    Reads,
    /// It makes a write through an edge before its call.
    Writes,
}

/// A fan-out, with the steps of each of its two branches.
#[derive(Debug, Clone)]
pub(crate) struct Fork {
    pub(crate) deal: Deal,
    pub(crate) branches: [Vec<Step>; 2],
    pub(crate) ending: ForkEnding,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Deal {
    Broadcast,
    /// If it is `leaky`, a few items match no branch.
    Route {
        leaky: bool,
    },
}

#[derive(Debug, Clone)]
pub(crate) enum ForkEnding {
    Meet(Meeting),
    /// The second branch has a sink of its own.
    Apart(Box<Sink>),
}

#[derive(Debug, Clone)]
pub(crate) enum Meeting {
    Merge,
    Join(Box<Join>),
}

#[derive(Debug, Clone)]
pub(crate) struct Join {
    pub(crate) node: Node,
    pub(crate) keys: usize,
    pub(crate) max_state: usize,
    /// A left item with no partner is passed on too.
    pub(crate) left: bool,
}

#[derive(Debug, Clone)]
pub(crate) struct Aggregate {
    pub(crate) node: Node,
    pub(crate) keys: usize,
    pub(crate) max_state: usize,
    pub(crate) count: Option<usize>,
    pub(crate) period: Option<u64>,
}

#[derive(Debug, Clone)]
pub(crate) struct Sink {
    pub(crate) node: Node,
    pub(crate) batch: Option<Batch>,
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct Batch {
    pub(crate) size: usize,
    pub(crate) linger: u64,
    pub(crate) split: bool,
}

/// What every kind of node has.
#[derive(Debug, Clone)]
pub(crate) struct Node {
    pub(crate) script: Script,
    pub(crate) fate: Fate,
    pub(crate) max_failures: Option<u64>,
    pub(crate) node_retry: Layer,
    pub(crate) policy: Option<Policy>,
    pub(crate) concurrency: usize,
    /// The time between two calls that its rate limit asks for.
    pub(crate) spacing: Option<u64>,
}

#[derive(Debug, Clone)]
pub(crate) enum Fate {
    Fail,
    Skip,
    DeadLetter(Box<Sink>),
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct Layer {
    pub(crate) repeats: u32,
    pub(crate) backoff: u64,
    pub(crate) jitter: Jitter,
}

#[derive(Debug, Clone, Copy)]
pub(crate) enum Guard {
    /// The one that setting items aside brings with it, if it does.
    Implied,
    Off,
    Own(Breaker),
    Shared,
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct Breaker {
    pub(crate) failures: u32,
    pub(crate) by_rate: bool,
    pub(crate) open_for: u64,
    pub(crate) probes: u32,
    pub(crate) close_after: u32,
    pub(crate) max_pause: Option<u64>,
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct Policy {
    pub(crate) temper: Temper,
    pub(crate) thinks_for: u64,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Temper {
    /// Follows the options.
    Obedient,
    /// Always asks for a repeat.
    Stubborn,
    /// Answers anything.
    Erratic,
}

/// How the world treats a node. Shares are in hundredths.
#[derive(Debug, Clone, Default)]
pub(crate) struct Script {
    /// The longest that a call takes.
    pub(crate) latency: u64,
    /// Faults that strike a share of the calls.
    pub(crate) flaky: Vec<(u8, Fault)>,
    /// Places in the input whose every call fails.
    pub(crate) poison: Vec<(u64, Fault)>,
    pub(crate) outage: Option<Outage>,
    /// What each opening meets, in turn.
    pub(crate) openings: Vec<Option<Fault>>,
    pub(crate) closing: Option<Fault>,
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct Outage {
    pub(crate) from: u64,
    pub(crate) lasts: u64,
    pub(crate) fault: Fault,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Fault {
    Error(Verdict),
    /// No answer for [`HANG`], and then a transient error.
    Hang,
    Panic,
}

pub(crate) const HANG: u64 = 3_600_000;

/// No backoff grows past this many times its first delay.
pub(crate) const BACKOFF_GROWTH: u64 = 4;

impl Transform {
    pub(crate) fn window(&self) -> usize {
        let concurrency = self.node.concurrency;
        (self.slack).map_or(concurrency * 64, |slack| concurrency + slack)
    }

    pub(crate) fn breaker(&self, case: &Case) -> Option<Breaker> {
        match self.guard {
            Guard::Implied if !matches!(self.node.fate, Fate::Fail) => Some(Breaker {
                open_for: 30_000,
                max_pause: Some(300_000),
                ..case.shared_breaker
            }),
            Guard::Implied | Guard::Off => None,
            Guard::Own(breaker) => Some(breaker),
            Guard::Shared => Some(case.shared_breaker),
        }
    }
}

impl Deal {
    /// The branch for `item`, which is at `place` among the copies that were made for the fan-out.
    pub(crate) fn branch(self, item: usize, place: usize) -> Option<usize> {
        match self {
            Self::Broadcast => Some(place),
            Self::Route { leaky: true } if item % 23 == 22 => None,
            Self::Route { .. } => Some(item % 5 % 2),
        }
    }
}

impl Node {
    /// Whether its policy may depart from the options.
    pub(crate) fn is_wilful(&self) -> bool {
        self.policy.is_some_and(|it| it.temper != Temper::Obedient)
    }
}
