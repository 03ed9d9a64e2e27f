//! What the nodes of one run share.
//!
//! A change of phase is rare, so it simply wakes every task. Any code that runs on a node's task
//! can therefore wait for one by reading a flag, with no waker of its own to register.

use std::future::poll_fn;
use std::pin::pin;
use std::task::{Poll, Waker};

use tokio::task::JoinSet;
use tokio::time::Instant;

use super::Journal;
use super::plan::Observer;
use crate::error::{Halt, RunErrorKind};
use crate::identity::Identity;
use crate::settle::Ledger;
use crate::sync::{Arc, AtomicU8, AtomicU64, Mutex, Ordering, lock};

const STOPPING: u8 = 1;
const CUT_OFF: u8 = 2;
const INPUT_LEFT: u8 = 4;
const FAILED: u8 = 8;

pub(crate) struct Run {
    pub(crate) id: Identity,
    pub(crate) seed: Option<Identity>,
    pub(crate) started: Instant,
    pub(crate) ledger: Ledger,
    pub(crate) journal: Option<Arc<dyn Journal>>,
    /// The tasks that hand tokens back to sources.
    pub(crate) returns: Mutex<JoinSet<()>>,
    pub(super) observer: Option<Observer>,
    flags: AtomicU8,
    not_set_up: AtomicU64,
    tasks: Mutex<Vec<Waker>>,
    failure: Mutex<Option<(Arc<str>, Halt)>>,
}

impl Run {
    pub(super) fn new(
        nodes: usize,
        seed: Option<u64>,
        observer: Option<Observer>,
        journal: Option<Arc<dyn Journal>>,
    ) -> Self {
        let id = Identity::random();
        Self {
            id,
            seed: seed.map(Identity::from),
            started: Instant::now(),
            ledger: Ledger::new(journal.as_ref().map(|it| it.book())),
            journal,
            returns: Mutex::default(),
            observer,
            flags: AtomicU8::new(0),
            not_set_up: AtomicU64::new(nodes as u64),
            tasks: Mutex::new(Vec::with_capacity(nodes)),
            failure: Mutex::new(None),
        }
    }

    pub(super) fn enlist(&self, task: Waker) {
        lock(&self.tasks).push(task);
    }

    pub(super) fn wake_all(&self) {
        lock(&self.tasks).iter().for_each(Waker::wake_by_ref);
    }

    /// A task holds the run, so the run must let go of its tasks.
    pub(super) fn disband(&self) {
        self.cut_off();
        drop(std::mem::take(&mut *lock(&self.tasks)));
        drop(std::mem::take(&mut *lock(&self.returns)));
        if let Some(journal) = &self.journal {
            journal.release();
        }
    }

    pub(crate) fn node_is_set_up(&self) {
        if self.not_set_up.fetch_sub(1, Ordering::AcqRel) == 1 {
            self.wake_all();
        }
    }

    pub(super) fn all_are_set_up(&self) -> bool {
        self.not_set_up.load(Ordering::Acquire) == 0
    }

    /// Sources stop reading. The other nodes finish what has been read.
    pub(super) fn stop(&self) {
        self.raise(STOPPING);
        self.wake_all();
    }

    /// Every node ends at once.
    pub(super) fn cut_off(&self) {
        self.raise(STOPPING | CUT_OFF);
        self.wake_all();
    }

    pub(super) fn note_input_left(&self) {
        self.raise(INPUT_LEFT);
    }

    #[inline]
    pub(crate) fn is_stopping(&self) -> bool {
        self.is(STOPPING)
    }

    #[inline]
    pub(super) fn is_cut_off(&self) -> bool {
        self.is(CUT_OFF)
    }

    pub(super) fn has_failed(&self) -> bool {
        self.is(FAILED)
    }

    pub(super) fn has_input_left(&self) -> bool {
        self.is(INPUT_LEFT)
    }

    /// Keeps the first failure, since later ones usually follow from it.
    pub(crate) fn fail(&self, node: &Arc<str>, halt: Halt) {
        // The end of the grace reaches all nodes at once; the one that was held up says the most.
        let weight = |halt: &Halt| match halt.kind {
            RunErrorKind::OutOfGrace => {
                u8::from(halt.is_unknown()) + u8::from(halt.index.is_some())
            }
            _ => u8::MAX,
        };
        let mut first = lock(&self.failure);
        if (first.as_ref()).is_none_or(|(_, first)| weight(&halt) > weight(first)) {
            *first = Some((node.clone(), halt));
        }
        drop(first);
        self.raise(FAILED);
        self.stop();
    }

    pub(super) fn failure(&self) -> Option<(Arc<str>, Halt)> {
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
pub(super) async fn unless<T>(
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
