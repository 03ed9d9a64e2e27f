//! A `blocking` node's calls, on tokio's blocking pool.
//!
//! Waking a thread costs as much as many a call does. So while nothing is wrong, the node lends its
//! next items to a [`Backlog`], and a thread whose call has succeeded goes straight on to one of
//! them. The node takes back the rest before it decides anything.

use std::future::poll_fn;
use std::mem;
use std::pin::Pin;
use std::task::{Poll, Waker};

use tokio::task::{JoinHandle, spawn_blocking};

use super::Worker;
use super::chunk::{Chunk, Unread};
use super::lane::left_running;
use super::slots::{Landed, Seat};
use crate::breaker::Status;
use crate::failure::Failure;
use crate::settle::Ticket;
use crate::sync::{Mutex, lock};

pub(super) async fn offload<W: Worker>(mut seat: Box<Seat<W>>) -> Landed<W> {
    /// Keeps a call that is still queued for a thread from ever starting.
    struct AbortOnDrop<T>(JoinHandle<T>);

    impl<T> Drop for AbortOnDrop<T> {
        fn drop(&mut self) {
            self.0.abort();
        }
    }

    let (env, cut) = (seat.lane.cx.env.clone(), seat.cut.clone());
    let backlog = seat.backlog.clone();
    let mut call = AbortOnDrop(spawn_blocking(move || {
        let result = match seat.backlog.clone() {
            Some(backlog) => backlog.work(&mut seat),
            None => seat.lane.attempt_now(),
        };
        (seat, result)
    }));
    poll_fn(|cx| match Pin::new(&mut call.0).poll(cx) {
        Poll::Ready(Ok((seat, result))) => {
            if let (Some(backlog), Err(_)) = (&backlog, &result) {
                lock(&backlog.0).unseen_failures -= 1;
            }
            Poll::Ready((Some(seat), result))
        }
        Poll::Ready(Err(error)) => Poll::Ready((None, Err(error.into()))),
        Poll::Pending => match cut.get().and_then(|cut| left_running(cut, &env)) {
            Some(failure) => Poll::Ready((None, Err(failure))),
            None => Poll::Pending,
        },
    })
    .await
}

pub(super) struct Backlog<In, Out>(Mutex<State<In, Out>>);

struct State<In, Out> {
    items: Unread<In>,
    finished: Vec<Finished<Out>>,
    loan: Option<Loan>,
    /// After a failure, no thread takes an item until the node has had its say.
    unseen_failures: usize,
}

/// The terms on which threads may take items.
pub(super) struct Loan {
    pub(super) next_index: u64,
    pub(super) admitted_in: Status,
    /// The node is woken by the first result that leaves no more than this many items.
    pub(super) wake_below: usize,
    pub(super) task: Option<Waker>,
}

/// A call that succeeded, after which its thread went on to the item at `next_index`.
pub(super) struct Finished<Out> {
    pub(super) slot: usize,
    pub(super) output: Out,
    pub(super) ticket: Option<Ticket>,
    pub(super) next_index: u64,
}

impl<In, Out> Backlog<In, Out> {
    pub(super) fn new() -> Self {
        Self(Mutex::new(State {
            items: Unread::default(),
            finished: Vec::new(),
            loan: None,
            unseen_failures: 0,
        }))
    }

    pub(super) fn lend(&self, items: &mut Chunk<In>, loan: Loan) {
        let mut state = lock(&self.0);
        state.items.refill(items);
        state.loan = Some(loan);
    }

    /// Takes back the items that no thread has begun, and the results so far.
    pub(super) fn recall(&self, items: &mut Chunk<In>, finished: &mut Vec<Finished<Out>>) {
        let state = &mut *lock(&self.0);
        let left = state.items.len();
        items.take_from(&mut state.items, left);
        mem::swap(finished, &mut state.finished);
        state.loan = None;
    }

    /// Makes the call in `seat`, and as many more as the loan allows. Returns the last one's result.
    fn work(&self, seat: &mut Seat<impl Worker<In = In, Out = Out>>) -> Result<Out, Failure> {
        loop {
            let result = seat.lane.attempt_now();
            let output = result.inspect_err(|_| lock(&self.0).unseen_failures += 1)?;
            if let Some(last) = self.go_on(seat, output) {
                return Ok(last);
            }
        }
    }

    /// Loads the next item into `seat`, or else gives `output` back.
    fn go_on(&self, seat: &mut Seat<impl Worker<In = In>>, output: Out) -> Option<Out> {
        let lane = &mut seat.lane;
        lane.item = None;
        let breaker = lane.cx.env.config.breaker.as_ref();
        let mut guard = lock(&self.0);
        let state = &mut *guard;
        let open =
            state.unseen_failures == 0 && state.items.len() > 0 && !lane.cx.env.run.is_cut_off();
        let holds =
            |loan: &&mut Loan| open && breaker.is_none_or(|it| it.status() == loan.admitted_in);
        let Some(loan) = state.loan.as_mut().filter(holds) else {
            return Some(output);
        };
        state.finished.push(Finished {
            slot: seat.slot,
            output,
            ticket: lane.cx.ticket().copied(),
            next_index: loan.next_index,
        });
        lane.load_fresh(loan.next_index, &mut state.items);
        loan.next_index += 1;
        let task = loan.task.take_if(|_| state.items.len() <= loan.wake_below);
        drop(guard);
        task.into_iter().for_each(Waker::wake);
        None
    }
}
