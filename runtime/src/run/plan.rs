//! A pipeline that has been built and not yet started.
//!
//! Each [`Pipeline`](crate::Pipeline) owns the plan of everything upstream of it. The branches of a
//! fan-out share theirs through a [`Fork`], until the run gathers all the pieces.

use std::collections::HashSet;
use std::fmt;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use super::checkpoint::OpenCheckpoint;
use super::counters::Counters;
use super::task::drive;
use super::watchers::Watcher;
use super::{BoxFuture, Closer, Control, Gauges, NodeEnv, Task};
use crate::options::{Defaults, Settings};
use crate::resilience::Event;
use crate::store::Opener;
use crate::sync::{Mutex, lock};

pub(crate) type Observer = Arc<dyn Fn(&str, &Event) + Send + Sync>;

/// Gives the node's task, if it has one.
type Start = Box<dyn FnOnce(Arc<NodeEnv>) -> Option<BoxFuture<Option<Closer>>> + Send>;

/// Numbers nodes as they are added, which puts every node after its inputs.
static NEXT_NODE: AtomicU64 = AtomicU64::new(0);

#[derive(Default)]
pub(crate) struct Plan {
    pub(crate) nodes: Vec<NodePlan>,
    /// The nodes whose items the next one will read.
    pub(crate) tails: Vec<u64>,
    /// One entry for each branch that this plan continues.
    forks: Vec<Fork>,
    /// The branches whose items go only to the tails.
    pub(crate) branches: Vec<BranchDone>,
    pub(crate) defaults: Defaults,
    pub(crate) seed: Option<u64>,
    pub(crate) observer: Option<Observer>,
    pub(crate) checkpoint: Option<(Opener, OpenCheckpoint)>,
    pub(crate) store: Option<Opener>,
    pub(crate) monitors: Vec<Arc<OnceLock<Gauges>>>,
    pub(crate) watchers: Vec<Watcher>,
    /// Some watcher wants each node's events, and a sample of its calls.
    pub(crate) is_measured: bool,
    pub(crate) controls: Vec<Control>,
    #[cfg(feature = "config")]
    pub(crate) outside: super::outside::Outside,
}

pub(crate) struct NodePlan {
    pub(crate) settings: Settings,
    pub(crate) number: u64,
    pub(crate) inputs: Vec<u64>,
    pub(super) counters: Arc<Counters>,
    pub(super) letters: Vec<Arc<Counters>>,
    pub(super) start: Start,
}

/// The plan up to and including a fan-out, shared by its branches.
#[derive(Clone)]
pub(crate) struct Fork {
    shared: Arc<Mutex<Trunk>>,
    node: u64,
}

struct Trunk {
    plan: Plan,
    name: &'static str,
    /// The branches that no run has gathered.
    loose: usize,
}

/// Whether a branch of a fan-out wants no more items. A closed link alone could also mean that it
/// has failed, and then the items that it misses must not be settled.
#[derive(Clone, Default)]
pub(crate) struct BranchDone(Arc<AtomicBool>);

impl BranchDone {
    pub(crate) fn set(&self) {
        self.0.store(true, Ordering::Release);
    }

    pub(crate) fn get(&self) -> bool {
        self.0.load(Ordering::Acquire)
    }
}

impl NodePlan {
    pub(crate) fn task<T: Task>(
        settings: Settings,
        task: impl FnOnce(&Arc<NodeEnv>) -> T + Send + 'static,
    ) -> Self {
        let start = |env: Arc<NodeEnv>| -> Option<BoxFuture<_>> {
            Some(Box::pin(drive(Box::new(task(&env)), env)))
        };
        Self::new(settings, Box::new(start))
    }

    /// A node with no task. It starts before the node that reads from it.
    pub(crate) fn step(settings: Settings, started: Arc<OnceLock<Arc<NodeEnv>>>) -> Self {
        let start = move |env: Arc<NodeEnv>| {
            env.run.node_is_set_up();
            _ = started.set(env);
            None
        };
        Self::new(settings, Box::new(start))
    }

    fn new(settings: Settings, start: Start) -> Self {
        Self {
            settings,
            number: 0,
            inputs: Vec::new(),
            counters: Arc::default(),
            letters: Vec::new(),
            start,
        }
    }
}

impl Fork {
    /// `plan` must end with the node that fans out.
    pub(crate) fn new(plan: Plan, name: &'static str) -> Self {
        Self {
            node: plan.tails[0],
            shared: Arc::new(Mutex::new(Trunk {
                plan,
                name,
                loose: 0,
            })),
        }
    }

    pub(crate) fn branch(&self) -> Plan {
        lock(&self.shared).loose += 1;
        Plan {
            tails: vec![self.node],
            forks: vec![self.clone()],
            ..Plan::default()
        }
    }
}

impl Plan {
    /// Adds `node`, and after it the chain of its dead-letter sinks, if any.
    pub(crate) fn add(&mut self, mut node: NodePlan, letters: Vec<NodePlan>) {
        node.letters = letters.iter().map(|sink| sink.counters.clone()).collect();
        node.settings.dead_letters = !letters.is_empty();
        let first = NEXT_NODE.fetch_add(1 + letters.len() as u64, Ordering::Relaxed);
        let mut inputs = std::mem::replace(&mut self.tails, vec![first]);
        for (number, mut node) in (first..).zip([node].into_iter().chain(letters)) {
            node.number = number;
            node.inputs = std::mem::replace(&mut inputs, vec![number]);
            self.nodes.push(node);
        }
    }

    pub(crate) fn observe(&mut self, observer: Observer) {
        self.observer = Some(match self.observer.take() {
            None => observer,
            Some(earlier) => Arc::new(move |node, event| {
                earlier(node, event);
                observer(node, event);
            }),
        });
    }

    /// Whether some node upstream also feeds another branch.
    pub(crate) fn has_fork(&self) -> bool {
        !self.forks.is_empty()
    }

    /// Both plans as one. Where their settings differ, those of `later` win.
    pub(crate) fn and(mut self, later: Self) -> Self {
        self.nodes.extend(later.nodes);
        self.tails.extend(later.tails);
        self.forks.extend(later.forks);
        self.branches.extend(later.branches);
        self.defaults = later.defaults.over(&self.defaults);
        self.seed = later.seed.or(self.seed);
        self.checkpoint = later.checkpoint.or(self.checkpoint.take());
        self.store = later.store.or(self.store.take());
        self.monitors.extend(later.monitors);
        self.watchers.extend(later.watchers);
        self.is_measured |= later.is_measured;
        self.controls.extend(later.controls);
        #[cfg(feature = "config")]
        self.outside.and(later.outside);
        if let Some(observer) = later.observer {
            self.observe(observer);
        }
        self
    }

    /// The whole plan in order, and the name of a fan-out with a branch that is not part of it.
    pub(super) fn gather(mut self) -> (Self, Option<&'static str>) {
        let mut seen = Vec::new();
        while let Some(fork) = self.forks.pop() {
            let mut trunk = lock(&fork.shared);
            trunk.loose -= 1;
            self = std::mem::take(&mut trunk.plan).and(self);
            drop(trunk);
            seen.push(fork);
        }
        self.nodes.sort_by_key(|node| node.number);
        let unconnected = seen.iter().find_map(|fork| {
            let trunk = lock(&fork.shared);
            let taken_by_another_run = !self.nodes.iter().any(|node| node.number == fork.node);
            (trunk.loose > 0 || taken_by_another_run).then_some(trunk.name)
        });
        (self, unconnected)
    }

    /// Visits this plan after each plan upstream of it, once each.
    pub(crate) fn visit(&self, seen: &mut HashSet<u64>, visitor: &mut impl FnMut(&Self)) {
        for fork in &self.forks {
            if seen.insert(fork.node) {
                lock(&fork.shared).plan.visit(seen, visitor);
            }
        }
        visitor(self);
    }
}

/// A name for each node. Keys derive from them, so no two may be the same.
pub(crate) fn unique_names<'a>(wanted: impl Iterator<Item = &'a str>) -> Vec<Arc<str>> {
    let mut taken = HashSet::new();
    let unique = |wanted: &str| {
        let (mut name, mut number) = (Arc::<str>::from(wanted), 1);
        while !taken.insert(name.clone()) {
            number += 1;
            name = format!("{wanted}#{number}").into();
        }
        name
    };
    wanted.map(unique).collect()
}

impl fmt::Debug for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut names = f.debug_list();
        self.visit(&mut HashSet::new(), &mut |plan| {
            names.entries(plan.nodes.iter().map(|node| &node.settings.name));
        });
        names.finish()
    }
}
