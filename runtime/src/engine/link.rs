//! The bounded hand-off between two nodes.
//!
//! Sending never waits, so a node can always pass on what it has finished and go on polling its
//! calls. The bound is kept by asking for room before new work is started.
//!
//! The receiver sets the capacity from its own speed. A fast one gets long chunks. A slow one gets
//! a short queue, which holds little memory and drains quickly at shutdown.

use std::task::{Context, Poll, Waker};

use super::chunk::{Chunk, Unread};
use crate::sync::{Arc, AtomicBool, Mutex, Ordering, lock};

const MIN_CAPACITY: usize = 16;
/// A longer queue of large items would only push them out of the processor's cache.
const MAX_BYTES: usize = 64 * 1024;

pub(crate) fn link<T>() -> (Sender<T>, Receiver<T>) {
    let shared = Arc::new(Shared {
        closed: AtomicBool::new(false),
        state: Mutex::new(State {
            queue: Chunk::default(),
            capacity: MIN_CAPACITY,
            end: None,
            sender: None,
            receiver: None,
        }),
    });
    (Sender(shared.clone()), Receiver(shared))
}

/// How a link's items came to an end.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum End {
    /// They were the whole input.
    Complete,
    /// The run failed or was stopped.
    Interrupted,
}

struct Shared<T> {
    /// Written under the lock, and also read without it.
    closed: AtomicBool,
    state: Mutex<State<T>>,
}

struct State<T> {
    queue: Chunk<T>,
    capacity: usize,
    end: Option<End>,
    sender: Option<Waker>,
    receiver: Option<Waker>,
}

impl<T> State<T> {
    fn room(&self) -> usize {
        self.capacity.saturating_sub(self.queue.len())
    }
}

fn wake(waker: Option<Waker>) {
    if let Some(waker) = waker {
        waker.wake();
    }
}

pub(crate) struct Sender<T>(Arc<Shared<T>>);

impl<T> Sender<T> {
    /// Empties `chunk` into the link and returns the room left, unless the receiver has gone.
    pub(crate) fn send(&self, chunk: &mut Chunk<T>) -> Option<usize> {
        let mut state = lock(&self.0.state);
        if self.is_closed() {
            return None;
        }
        state.queue.append(chunk);
        let (room, receiver) = (state.room(), state.receiver.take());
        drop(state);
        wake(receiver);
        Some(room)
    }

    /// How many more items fit. If none do, the task is woken when that changes.
    pub(crate) fn room(&self, cx: &Context<'_>) -> usize {
        let mut state = lock(&self.0.state);
        let room = state.room();
        if room == 0 {
            state.sender = Some(cx.waker().clone());
        }
        room
    }

    #[inline]
    pub(crate) fn is_closed(&self) -> bool {
        self.0.closed.load(Ordering::Acquire)
    }

    /// The first end that is given stands.
    pub(crate) fn end(&self, end: End) {
        let mut state = lock(&self.0.state);
        state.end.get_or_insert(end);
        let receiver = state.receiver.take();
        drop(state);
        wake(receiver);
    }
}

impl<T> Drop for Sender<T> {
    fn drop(&mut self) {
        self.end(End::Interrupted);
    }
}

pub(crate) struct Receiver<T>(Arc<Shared<T>>);

impl<T> Receiver<T> {
    /// Takes everything queued into the empty `unread`. Also returns the end, once it is known.
    pub(crate) fn poll_take(
        &self,
        unread: &mut Unread<T>,
        capacity: usize,
        cx: &Context<'_>,
    ) -> Poll<Option<End>> {
        let mut state = lock(&self.0.state);
        if state.queue.is_empty() && state.end.is_none() {
            state.receiver = Some(cx.waker().clone());
            return Poll::Pending;
        }
        unread.refill(&mut state.queue);
        state.capacity = capacity
            .min(MAX_BYTES / size_of::<T>().max(1))
            .max(MIN_CAPACITY);
        let (end, sender) = (state.end, state.sender.take());
        drop(state);
        wake(sender);
        Poll::Ready(end)
    }

    /// Refuses any more, and returns what was still queued.
    pub(crate) fn close(&self) -> Chunk<T> {
        let mut state = lock(&self.0.state);
        self.0.closed.store(true, Ordering::Release);
        let (left, sender) = (std::mem::take(&mut state.queue), state.sender.take());
        drop(state);
        wake(sender);
        left
    }
}

impl<T> Drop for Receiver<T> {
    fn drop(&mut self) {
        self.close();
    }
}
