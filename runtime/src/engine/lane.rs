//! One call of the user's function: its panics, its interruption, and the doubt it may leave.

use std::future::poll_fn;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{self, Poll, Waker};

use super::Env;
use crate::context::{Context, Setup};
use crate::failure::{Failure, Fault};
use crate::settle::Ticket;
use crate::verdict::Verdict;
use crate::writes::Writes;

/// A node's function and state, bound to the type of item that the pipeline gives it.
pub(crate) trait Worker: Send + Sized + 'static {
    type In: Send + 'static;
    type Out: Send + 'static;

    /// Leaves the item in place, unless the function owns it and no layer needs it again.
    fn call<'a>(
        &'a mut self,
        item: &'a mut Option<Self::In>,
        cx: &'a Context,
    ) -> impl Future<Output = Result<Self::Out, Failure>> + Send + 'a;

    /// Another worker on the same state and resources, if they can be shared.
    fn fork(&self) -> Option<Self>;

    fn open(&mut self, setup: &Setup) -> impl Future<Output = Result<(), Failure>> + Send;

    /// Does nothing unless the worker is open.
    fn close(&mut self, completed: bool) -> impl Future<Output = Result<(), Failure>> + Send;
}

/// An order to end a call that is waiting.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Cut {
    /// Only if that cannot leave a write in doubt.
    IfHarmless = 1,
    Timeout,
    Now,
}

/// Everything that a call borrows, kept together so that it is still there when the call has failed.
pub(super) struct Lane<W: Worker> {
    pub(super) worker: W,
    pub(super) item: Option<W::In>,
    pub(super) cx: Context,
}

impl<W: Worker> Lane<W> {
    pub(super) fn new(worker: W, env: &Arc<Env>) -> Box<Self> {
        Box::new(Self {
            worker,
            item: None,
            cx: Context::new(env.clone()),
        })
    }

    #[inline]
    pub(super) fn load(&mut self, index: u64, item: W::In, ticket: Option<Ticket>) {
        self.item = Some(item);
        self.describe(index, ticket);
    }

    #[inline]
    pub(super) fn describe(&mut self, index: u64, ticket: Option<Ticket>) {
        self.cx.index = index;
        self.cx.tickets.clear();
        if ticket.is_some() {
            self.cx.tickets.push(ticket);
        }
    }

    /// Makes one call. Whenever it has to wait, `waiting` is asked whether to cut it off.
    #[inline]
    pub(super) async fn attempt(
        &mut self,
        mut waiting: impl FnMut(&mut task::Context<'_>) -> Option<Cut>,
    ) -> Result<W::Out, Failure> {
        let env = &*self.cx.env;
        let mut call = pin!(self.worker.call(&mut self.item, &self.cx));
        let mut attempt = Attempt::new(env);
        poll_fn(
            |cx| match catch_unwind(AssertUnwindSafe(|| attempt.poll(call.as_mut(), cx))) {
                Ok(Poll::Pending) => attempt.cut(waiting(cx)).map(Err),
                Ok(ready) => ready,
                Err(payload) => Poll::Ready(Err(Failure::panic(&*payload))),
            },
        )
        .await
    }

    /// Calls a plain function, whose future is ready on its first poll.
    pub(super) fn attempt_now(&mut self) -> Result<W::Out, Failure> {
        let mut cx = task::Context::from_waker(Waker::noop());
        match pin!(self.attempt(|_| Some(Cut::Now))).poll(&mut cx) {
            Poll::Ready(result) => result,
            Poll::Pending => unreachable!("a call that waits is cut off"),
        }
    }
}

/// Watches one call from poll to poll.
pub(super) struct Attempt<'a> {
    writes: Writes,
    env: &'a Env,
}

impl<'a> Attempt<'a> {
    #[inline]
    pub(super) fn new(env: &'a Env) -> Self {
        let writes = Writes::default();
        Self { writes, env }
    }

    /// Leaves a panic to the caller.
    #[inline(always)]
    pub(super) fn poll<T>(
        &mut self,
        call: Pin<&mut impl Future<Output = Result<T, Failure>>>,
        cx: &mut task::Context<'_>,
    ) -> Poll<Result<T, Failure>> {
        match self.writes.watch(
            #[inline(always)]
            || call.poll(cx),
        ) {
            Poll::Ready(Err(failure)) => {
                Poll::Ready(Err(with_doubt(failure, self.writes, self.env)))
            }
            polled => polled,
        }
    }

    /// Ready with its failure if `order` ends the call, which is waiting.
    #[inline]
    pub(super) fn cut(&self, order: Option<Cut>) -> Poll<Failure> {
        match order.and_then(|order| cut(order, self.writes, self.env)) {
            Some(failure) => Poll::Ready(with_doubt(failure, self.writes, self.env)),
            None => Poll::Pending,
        }
    }
}

/// The failure that a cut gives a call, unless it leaves the call alone.
#[cold]
fn cut(cut: Cut, writes: Writes, env: &Env) -> Option<Failure> {
    let harmless = env.config.idempotent && !env.config.is_sink() && !writes.any();
    let fault = match (cut, env.config.timeout) {
        (Cut::IfHarmless, _) if !harmless => return None,
        (Cut::Timeout, Some(timeout)) => Fault::TimedOut(timeout),
        _ => Fault::CutOff,
    };
    Some(Failure::with(fault, Verdict::Transient))
}

/// As [`cut`], for a call on another thread, which goes on running unwatched.
pub(super) fn left_running(order: Cut, env: &Env) -> Option<Failure> {
    let writes = Writes::default();
    cut(order, writes, env).map(|failure| with_doubt(failure, writes, env))
}

/// Turns the verdict into `Unknown` if a write that must not be repeated may have landed.
#[cold]
fn with_doubt(failure: Failure, writes: Writes, env: &Env) -> Failure {
    let in_doubt = match failure.verdict() {
        Verdict::Fatal => false,
        _ if writes.any() => true,
        _ if env.config.is_sink() => failure.is_cut_off(),
        Verdict::Transient | Verdict::Exhausted => {
            !env.config.idempotent && !failure.left_no_trace()
        }
        _ => false,
    };
    if in_doubt {
        failure.into_verdict(Verdict::Unknown)
    } else {
        failure
    }
}
