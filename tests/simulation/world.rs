//! The clock, the dice and the journal that a run's nodes share.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::io;
use std::panic::resume_unwind;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use steadline::{Failure, Marked, Verdict};
use tokio::task::yield_now;
use tokio::time::{Instant, sleep};

use crate::case::{Fault, HANG};
use crate::journal::{Call, Ending, ItemId, Journal, Log, Moment, NodeId, Role};

const REAL_THROTTLES: u32 = 4;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Clock {
    /// One thread, on which time passes only when nothing can run.
    Paused,
    /// Several threads, on which a case's times shrink to almost nothing.
    Real,
}

pub(crate) struct World {
    clock: Clock,
    seed: u64,
    began: Instant,
    journal: Mutex<Journal>,
    throttles: AtomicU32,
    /// Every item holds a count of this.
    alive: Arc<()>,
}

#[derive(Clone)]
pub(crate) struct Item {
    pub(crate) id: ItemId,
    _alive: Arc<()>,
}

impl Clock {
    pub(crate) fn span(self, millis: u64) -> Duration {
        match self {
            Self::Paused => Duration::from_millis(millis),
            Self::Real => Duration::from_micros(millis.min(10_000) + millis / 1_000),
        }
    }
}

impl World {
    pub(crate) fn new(clock: Clock, seed: u64) -> Arc<Self> {
        Arc::new(Self {
            clock,
            seed,
            began: Instant::now(),
            journal: Mutex::default(),
            throttles: AtomicU32::new(0),
            alive: Arc::default(),
        })
    }

    pub(crate) fn journal(&self) -> MutexGuard<'_, Journal> {
        self.journal.lock().unwrap()
    }

    pub(crate) fn span(&self, millis: u64) -> Duration {
        self.clock.span(millis)
    }

    /// Throttles that go on are waited out for minutes, so the real clock has only the first few.
    fn to_scale(&self, fault: Fault) -> Fault {
        match fault {
            Fault::Error(Verdict::Throttled(wait)) if !self.is_paused() => {
                let wait = wait.map(|it| self.span(it.as_millis() as u64));
                Fault::Error(match self.throttles.fetch_add(1, Ordering::Relaxed) {
                    ..REAL_THROTTLES => Verdict::Throttled(wait),
                    _ => Verdict::Refused,
                })
            }
            _ => fault,
        }
    }

    pub(crate) fn is_paused(&self) -> bool {
        self.clock == Clock::Paused
    }

    pub(crate) fn elapsed(&self) -> Duration {
        self.began.elapsed()
    }

    pub(crate) fn now(&self, journal: &mut Journal) -> Moment {
        journal.ticks += 1;
        let (tick, time) = (journal.ticks, self.elapsed());
        Moment { tick, time }
    }

    pub(crate) async fn wait(&self, millis: u64) {
        match self.span(millis) {
            Duration::ZERO => {}
            span if span < Duration::from_millis(1) => yield_now().await,
            span => sleep(span).await,
        }
    }

    pub(crate) fn items_alive(&self) -> usize {
        Arc::strong_count(&self.alive) - 1
    }

    pub(crate) fn add(self: &Arc<Self>, kind: &str, role: Role, after: Vec<NodeId>) -> Actor {
        let nodes = &mut self.journal().nodes;
        let id = nodes.len();
        nodes.push(Log {
            name: format!("{kind}{id}"),
            role,
            after,
            calls: Vec::new(),
            openings: Vec::new(),
            closings: Vec::new(),
            chores: Vec::new(),
            keyed: Default::default(),
            accepted: 0,
            exhausted: false,
            resumed_at: None,
        });
        let world = self.clone();
        Actor { world, id }
    }

    pub(crate) fn item(&self, journal: &mut Journal, maker: Option<NodeId>) -> Item {
        journal.makers.push(maker);
        journal.most_alive = journal.most_alive.max(self.items_alive());
        Item {
            id: journal.makers.len() - 1,
            _alive: self.alive.clone(),
        }
    }
}

/// One node's hold on the world.
#[derive(Clone)]
pub(crate) struct Actor {
    pub(crate) world: Arc<World>,
    pub(crate) id: NodeId,
}

/// Which of a node's functions is called.
#[derive(Clone, Copy)]
pub(crate) enum Function {
    Body,
    Open,
    Close { completed: bool },
    Chore,
}

/// A call in progress. Dropping it records that it was cut off.
pub(crate) struct Visit<'a> {
    actor: &'a Actor,
    function: Function,
    place: usize,
}

impl Actor {
    pub(crate) fn log<T>(&self, with: impl FnOnce(&mut Log) -> T) -> T {
        with(&mut self.world.journal().nodes[self.id])
    }

    /// A number below `limit` that depends only on the case, the node and `about`.
    pub(crate) fn roll(&self, limit: u64, about: impl Hash) -> u64 {
        let mut hasher = DefaultHasher::new();
        (self.world.seed, self.id, about).hash(&mut hasher);
        hasher.finish() % limit
    }

    pub(crate) fn chance(&self, hundredths: u8, about: impl Hash) -> bool {
        self.roll(100, about) < hundredths.into()
    }

    pub(crate) fn begin(&self, function: Function, mut call: Call) -> Visit<'_> {
        let journal = &mut *self.world.journal();
        call.began = self.world.now(journal);
        let log = &mut journal.nodes[self.id];
        call.life = log.openings.len();
        let push = |calls: &mut Vec<Call>, call| {
            calls.push(call);
            calls.len()
        };
        let count = match function {
            Function::Body => push(&mut log.calls, call),
            Function::Open => push(&mut log.openings, call),
            Function::Chore => push(&mut log.chores, call),
            Function::Close { completed } => {
                log.closings.push((call, completed));
                log.closings.len()
            }
        };
        Visit {
            actor: self,
            function,
            place: count - 1,
        }
    }

    /// Makes a call that takes `latency` and then meets `fault`, or else makes `outputs` items.
    pub(crate) async fn perform(
        &self,
        function: Function,
        call: Call,
        (latency, fault): (u64, Option<Fault>),
        outputs: u64,
    ) -> Result<Vec<Item>, Failure> {
        let latency = if fault == Some(Fault::Hang) {
            HANG
        } else {
            latency
        };
        let planned = self.world.span(latency);
        let visit = self.begin(function, Call { planned, ..call });
        self.world.wait(latency).await;
        visit.end(fault, outputs)
    }
}

impl Visit<'_> {
    pub(crate) fn end(self, fault: Option<Fault>, outputs: u64) -> Result<Vec<Item>, Failure> {
        let fault = fault.map(|fault| self.actor.world.to_scale(fault));
        let outputs = self.record(fault.into(), if fault.is_none() { outputs } else { 0 });
        match (fault, fault.into()) {
            // Unlike `panic!`, this prints nothing.
            (Some(Fault::Panic), _) => resume_unwind(Box::new("scripted")),
            (_, Ending::Failed(verdict)) => {
                Err(Marked::new(io::Error::other("scripted"), verdict).into())
            }
            _ => Ok(outputs),
        }
    }

    fn record(&self, ending: Ending, outputs: u64) -> Vec<Item> {
        let Actor { world, id } = self.actor;
        let journal = &mut *world.journal();
        let now = world.now(journal);
        let outputs: Vec<_> = (0..outputs)
            .map(|_| world.item(journal, Some(*id)))
            .collect();
        let log = &mut journal.nodes[*id];
        let call = match self.function {
            Function::Body => &mut log.calls[self.place],
            Function::Open => &mut log.openings[self.place],
            Function::Close { .. } => &mut log.closings[self.place].0,
            Function::Chore => &mut log.chores[self.place],
        };
        if call.ending == Ending::Running {
            (call.ending, call.ended) = (ending, now);
            call.outputs = outputs.iter().map(|item| item.id).collect();
        }
        outputs
    }
}

impl Drop for Visit<'_> {
    fn drop(&mut self) {
        self.record(Ending::Cut, 0);
    }
}
