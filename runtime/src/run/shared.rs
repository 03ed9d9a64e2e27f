//! What the nodes of one run share.
//!
//! A change of phase is rare, so it simply wakes every task. Any code that runs on a node's task
//! can therefore wait for one by reading a flag, with no waker of its own to register.

use std::collections::BTreeSet;
use std::future::poll_fn;
use std::mem::take;
use std::pin::pin;
use std::sync::{OnceLock, Weak};
use std::task::{Poll, Waker};

use tokio::task::JoinSet;
use tokio::time::Instant;

use super::plan::Observer;
use super::quotas::Account;
use super::{CheckpointStore, Journal, NodeEnv, NodeError, RunErrorKind};
use crate::identity::Identity;
use crate::settle::Ledger;
use crate::sync::{Arc, AtomicU8, AtomicU64, Mutex, Ordering, lock};

const STOPPING: u8 = 1;
const CUT_OFF: u8 = 2;
const INPUT_LEFT: u8 = 4;
const FAILED: u8 = 8;
const PAUSED: u8 = 16;

/// The batches that are waiting to fill.
#[derive(Default)]
pub(crate) struct Lingering {
    pub(crate) items: usize,
    /// How many times all of them have been sent on.
    pub(crate) flushes: u64,
}

pub(crate) struct Run {
    pub(crate) id: Identity,
    pub(crate) seed: Option<Identity>,
    pub(crate) started: Instant,
    pub(crate) ledger: Ledger,
    pub(crate) lingering: Mutex<Lingering>,
    pub(crate) checkpoint: Option<Arc<dyn CheckpointStore>>,
    pub(crate) journal: Option<Journal>,
    pub(super) accounts: tokio::sync::Mutex<Vec<Account>>,
    pub(super) nodes: Mutex<Vec<Weak<NodeEnv>>>,
    /// The tasks that hand tokens back to sources.
    pub(crate) returns: Mutex<JoinSet<()>>,
    /// The tasks that end with the run, done or not.
    pub(super) chores: Mutex<JoinSet<()>>,
    /// Each node's number with those of its inputs, in order.
    pub(super) graph: Vec<(u64, Vec<u64>)>,
    /// The only nodes that may go on, once the others' time after a failure is over.
    followers: OnceLock<BTreeSet<u64>>,
    pub(super) observer: Option<Observer>,
    /// Its limits can be changed while it runs.
    pub(crate) is_controlled: bool,
    flags: AtomicU8,
    not_set_up: AtomicU64,
    tasks: Mutex<Vec<Waker>>,
    failure: Mutex<Option<(Arc<str>, NodeError)>>,
}

impl Run {
    pub(crate) fn new(
        nodes: usize,
        seed: Option<u64>,
        observer: Option<Observer>,
        checkpoint: Option<Arc<dyn CheckpointStore>>,
    ) -> Self {
        let id = Identity::random();
        Self {
            id,
            seed: seed.map(Identity::from),
            started: Instant::now(),
            ledger: Ledger::new(checkpoint.as_ref().map(|it| it.tracker())),
            lingering: Mutex::default(),
            checkpoint,
            journal: None,
            accounts: Default::default(),
            nodes: Mutex::new(Vec::with_capacity(nodes)),
            returns: Mutex::default(),
            chores: Mutex::default(),
            graph: Vec::new(),
            followers: OnceLock::new(),
            observer,
            is_controlled: false,
            flags: AtomicU8::new(0),
            not_set_up: AtomicU64::new(nodes as u64),
            tasks: Mutex::new(Vec::with_capacity(nodes)),
            failure: Mutex::new(None),
        }
    }

    pub(crate) fn register(&self, task: Waker) {
        lock(&self.tasks).push(task);
    }

    pub(crate) fn wake_all(&self) {
        lock(&self.tasks).iter().for_each(Waker::wake_by_ref);
    }

    /// A task holds the run, so the run must let go of its tasks.
    pub(crate) fn shut_down(&self) {
        self.cut_off();
        drop(take(&mut *lock(&self.tasks)));
        drop(take(&mut *lock(&self.returns)));
        drop(take(&mut *lock(&self.chores)));
        if let Some(checkpoint) = &self.checkpoint {
            checkpoint.release();
        }
        self.journal.iter().for_each(|it| it.store.abandon());
    }

    pub(crate) fn node_is_set_up(&self) {
        if self.not_set_up.fetch_sub(1, Ordering::AcqRel) == 1 {
            self.wake_all();
        }
    }

    pub(crate) fn all_are_set_up(&self) -> bool {
        self.not_set_up.load(Ordering::Acquire) == 0
    }

    /// Sources stop reading. The other nodes finish what has been read.
    pub(crate) fn stop(&self) {
        self.raise(STOPPING);
        self.wake_all();
    }

    /// Every node ends at once.
    pub(crate) fn cut_off(&self) {
        self.raise(STOPPING | CUT_OFF);
        self.wake_all();
    }

    pub(super) fn set_paused(&self, is_paused: bool) {
        let before = match is_paused {
            true => self.flags.fetch_or(PAUSED, Ordering::Release),
            false => self.flags.fetch_and(!PAUSED, Ordering::Release),
        };
        match (before & PAUSED != 0, is_paused) {
            (false, true) => tracing::warn!(target: "steadline", "the job is paused"),
            (true, false) => tracing::info!(target: "steadline", "the job goes on"),
            _ => {}
        }
        self.wake_all();
    }

    pub(super) fn is_paused(&self) -> bool {
        self.is(PAUSED)
    }

    #[inline]
    pub(super) fn is_undisturbed(&self) -> bool {
        !self.is(STOPPING | PAUSED)
    }

    pub(crate) fn note_input_left(&self) {
        self.raise(INPUT_LEFT);
    }

    #[inline]
    pub(crate) fn is_stopping(&self) -> bool {
        self.is(STOPPING)
    }

    #[inline]
    pub(crate) fn is_cut_off(&self) -> bool {
        self.is(CUT_OFF)
    }

    pub(crate) fn has_failed(&self) -> bool {
        self.is(FAILED)
    }

    pub(crate) fn has_input_left(&self) -> bool {
        self.is(INPUT_LEFT)
    }

    /// This node, and all that are downstream of it.
    pub(super) fn followers_of(&self, node: u64) -> BTreeSet<u64> {
        let mut followers = BTreeSet::from([node]);
        for (node, inputs) in &self.graph {
            if inputs.iter().any(|it| followers.contains(it)) {
                followers.insert(*node);
            }
        }
        followers
    }

    pub(super) fn abandon_all_but_followers_of(&self, failed: u64) {
        _ = self.followers.set(self.followers_of(failed));
        self.wake_all();
    }

    pub(super) fn has_abandoned(&self, node: u64) -> bool {
        self.followers.get().is_some_and(|it| !it.contains(&node))
    }

    /// Says whether this is the first failure. Those of other nodes usually follow from that one.
    pub(crate) fn fail(&self, node: &Arc<str>, error: NodeError) -> bool {
        let mut kept = lock(&self.failure);
        let is_first = kept.is_none();
        // The end of the grace reaches all nodes at once, so there the first has no claim.
        let yields = |(name, first): &(Arc<str>, NodeError)| {
            (name == node || first.kind == RunErrorKind::OutOfGrace) && error.outranks(first)
        };
        if kept.as_ref().is_none_or(yields) {
            *kept = Some((node.clone(), error));
        }
        drop(kept);
        self.raise(FAILED);
        self.stop();
        is_first
    }

    pub(crate) fn failure(&self) -> Option<(Arc<str>, NodeError)> {
        lock(&self.failure).clone()
    }

    fn raise(&self, flags: u8) {
        self.flags.fetch_or(flags, Ordering::Release);
    }

    #[inline]
    fn is(&self, flag: u8) -> bool {
        self.flags.load(Ordering::Acquire) & flag != 0
    }
}

/// Drops `future` once `give_up` holds. Whatever makes it hold must wake the task.
pub(crate) async fn unless<T>(
    mut give_up: impl FnMut() -> bool,
    future: impl Future<Output = T>,
) -> Option<T> {
    let mut future = pin!(future);
    poll_fn(|cx| {
        if give_up() {
            return Poll::Ready(None);
        }
        future.as_mut().poll(cx).map(Some)
    })
    .await
}
