//! The runner for plain functions that block.
//!
//! Waking a thread costs as much as many a call does. So under a grant, the node shares its next
//! items through a [`ThreadQueue`], and a thread whose call has succeeded goes straight on to one of
//! them. The node takes back the rest before it decides anything.

use std::future::poll_fn;
use std::pin::Pin;
use std::task::{Context, Poll, Waker};
use std::{mem, thread};

use tokio::runtime::Handle;
use tokio::sync::oneshot;
use tracing::Span;

use super::slots::{Returned, SlotFrame};
use super::{Interrupt, Unfinished, Worker};
use crate::flow::Unread;
use crate::options::Role;
use crate::resilience::Scope;
use crate::run::{Cancel, NodeEnv};
use crate::schedule::Grant;
use crate::settle::ItemMeta;
use crate::sync::{Mutex, lock};

/// Runs `work` on another thread. That cannot be interrupted, so it is left running only if `watch`
/// cancels all calls.
pub(crate) async fn on_thread<T: Send + 'static>(
    env: &NodeEnv,
    work: impl FnOnce() -> T + Send + 'static,
    mut watch: impl FnMut(&mut Context<'_>) -> Option<Interrupt>,
) -> Result<T, Unfinished> {
    let (sender, mut receiver) = oneshot::channel();
    let (runtime, span, mut scope) = (Handle::current(), Span::current(), env.scope.clone());
    scope.intent = Scope::intent();
    let job = move || {
        let _entered = (runtime.enter(), span.enter());
        if !sender.is_closed() {
            drop(sender.send(scope.enter(work)));
        }
    };
    if env.config.role == Role::Source {
        // A source can run for days, and on the blocking pool would keep a paused clock still.
        let spawned = thread::Builder::new().spawn(job);
        spawned.map_err(|error| Unfinished::Failed(error.into()))?;
    } else {
        tokio::task::spawn_blocking(job);
    }
    poll_fn(|cx| match Pin::new(&mut receiver).poll(cx) {
        Poll::Pending if watch(cx) == Some(Interrupt::Cancel(Cancel::All)) => {
            let in_doubt = env.config.writes();
            Poll::Ready(Err(Unfinished::Cancelled { in_doubt }))
        }
        polled => polled.map_err(|error| Unfinished::Failed(error.into())),
    })
    .await
}

pub(super) async fn run_blocking<W: Worker>(mut owned: Box<SlotFrame<W>>) -> Returned<W> {
    let (env, interrupt) = (owned.frame.cx.env.clone(), owned.interrupt.clone());
    let queue = owned.queue.clone().expect("a blocking node has a queue");
    let shared = queue.clone();
    let work = move || (shared.work(&mut owned), owned);
    match on_thread(&env, work, |_| interrupt.get()).await {
        Ok((result, owned)) => {
            lock(&queue.0).unseen_failures -= usize::from(result.is_err());
            (Some(owned), result)
        }
        Err(unfinished) => (None, Err(unfinished)),
    }
}

pub(super) struct ThreadQueue<W: Worker>(Mutex<State<W>>);

struct State<W: Worker> {
    items: Unread<W::In>,
    share: Option<Share>,
    finished: Vec<Finished<W::Out>>,
    /// After a failure, no thread takes an item until the node has heard of it.
    unseen_failures: usize,
}

/// Which of the items the threads may take.
pub(super) struct Share {
    pub(super) grant: Grant,
    pub(super) indices: std::ops::Range<u64>,
    /// The node is woken by the first result that leaves no more than this many.
    pub(super) wake_below: u64,
    pub(super) task: Option<Waker>,
}

/// A call that succeeded, after which its thread went on to the item at `next_index`.
pub(super) struct Finished<Out> {
    pub(super) slot: usize,
    pub(super) output: Out,
    pub(super) meta: Option<ItemMeta>,
    pub(super) grant: Grant,
    pub(super) next_index: u64,
}

impl<W: Worker> Default for ThreadQueue<W> {
    fn default() -> Self {
        Self(Mutex::new(State {
            items: Unread::default(),
            share: None,
            finished: Vec::new(),
            unseen_failures: 0,
        }))
    }
}

impl<W: Worker> ThreadQueue<W> {
    pub(super) fn share(&self, items: &mut Unread<W::In>, share: Share) {
        let state = &mut *lock(&self.0);
        mem::swap(items, &mut state.items);
        state.share = Some(share);
    }

    /// Takes back the items that no thread has begun, and returns the results so far.
    pub(super) fn take_back(&self, items: &mut Unread<W::In>) -> Vec<Finished<W::Out>> {
        let state = &mut *lock(&self.0);
        if state.share.take().is_some() {
            mem::swap(items, &mut state.items);
        }
        mem::take(&mut state.finished)
    }

    /// Makes the call in the frame, and as many more as are shared. Returns the last one's result.
    fn work(&self, owned: &mut SlotFrame<W>) -> Result<W::Out, Unfinished> {
        let (frame, slot, is_observed) = (&mut owned.frame, owned.slot, owned.is_observed);
        loop {
            let output = frame.attempt_now().map_err(|stopped| {
                lock(&self.0).unseen_failures += 1;
                stopped.conclude(&frame.cx.env.config)
            })?;
            frame.item = None;
            let (env, mut guard) = (&frame.cx.env, lock(&self.0));
            let state = &mut *guard;
            let is_open = state.unseen_failures == 0 && env.stop(false).allows_calls();
            let is_open = is_open && !is_observed && !env.may_hold_revoked();
            let holds = |it: &&mut Share| is_open && env.config.gate.status() == it.grant.0;
            let share = state.share.as_mut().filter(holds);
            let Some((next_index, share)) = share.and_then(|it| Some((it.indices.next()?, it)))
            else {
                return Ok(output);
            };
            state.finished.push(Finished {
                slot,
                output,
                meta: frame.cx.meta().copied(),
                grant: share.grant,
                next_index,
            });
            frame.load(next_index, &mut state.items);
            let runs_low = share.indices.end - share.indices.start <= share.wake_below;
            let task = share.task.take_if(|_| runs_low);
            drop(guard);
            task.into_iter().for_each(Waker::wake);
        }
    }
}
