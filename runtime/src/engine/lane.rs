//! One call of the user's function: its panics, its interruption, and the doubt it may leave.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{self, Poll, Waker};

use pin_project_lite::pin_project;

use super::Env;
use super::chunk::Unread;
use crate::context::{Context, Setup};
use crate::failure::{Failure, Fault};
use crate::options::Role;
use crate::verdict::Verdict;
use crate::writes::{Mark, Writes};

/// A node's function and state, bound to the type of item that the pipeline gives it.
pub(crate) trait Worker: Send + Sized + 'static {
    type In: Send + 'static;
    type Out: Send + 'static;

    /// It is a plain function, so its calls need no place in the task's state.
    const NEVER_WAITS: bool;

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
    pub(super) fn new(worker: W, env: &Arc<Env>) -> Self {
        Self {
            worker,
            item: None,
            cx: Context::new(env.clone()),
        }
    }

    /// Takes the next of `items` for its first attempt.
    #[inline(always)]
    pub(super) fn load_fresh(&mut self, index: u64, items: &mut Unread<W::In>) {
        self.item = items.pop_into(&mut self.cx.tickets);
        (self.cx.index, self.cx.attempt, self.cx.previous) = (index, 1, None);
    }

    /// Makes one call. Whenever it has to wait, `waiting` is asked whether to cut it off.
    #[inline(always)]
    pub(super) fn attempt(
        &mut self,
        mut waiting: impl FnMut(&mut task::Context<'_>) -> Option<Cut>,
    ) -> impl Future<Output = Result<W::Out, Failure>> {
        let (mut writes, described) = (Writes::default(), &self.cx);
        Attempt {
            call: self.worker.call(&mut self.item, described),
            watch: move |mark, failure, cx: &mut task::Context<'_>| {
                writes.add_since(mark);
                conclude(failure, || waiting(cx), writes, &described.env)
            },
        }
    }

    /// As [`attempt`](Self::attempt), for a loop that keeps the state of the call itself. `watch`
    /// sees each poll that does not end in success, and must [`conclude`] it.
    #[inline(always)]
    pub(super) fn attempt_under(
        &mut self,
        watch: impl FnMut(Mark, Option<Failure>, &mut task::Context<'_>) -> Poll<Failure>,
    ) -> impl Future<Output = Result<W::Out, Failure>> {
        let call = self.worker.call(&mut self.item, &self.cx);
        Attempt { call, watch }
    }

    /// Calls a plain function, whose future is ready on its first poll.
    #[inline(always)]
    pub(super) fn attempt_now(&mut self) -> Result<W::Out, Failure> {
        let mut cx = task::Context::from_waker(Waker::noop());
        match pin!(self.attempt(|_| Some(Cut::Now))).poll(&mut cx) {
            Poll::Ready(result) => result,
            Poll::Pending => unreachable!("a call that waits is cut off"),
        }
    }
}

pin_project! {
    /// Written by hand, since an `async fn` is seldom inlined into the loop that awaits it.
    struct Attempt<F, Watch> {
        #[pin]
        call: F,
        watch: Watch,
    }
}

impl<T, F, Watch> Future for Attempt<F, Watch>
where
    F: Future<Output = Result<T, Failure>>,
    Watch: FnMut(Mark, Option<Failure>, &mut task::Context<'_>) -> Poll<Failure>,
{
    type Output = Result<T, Failure>;

    #[inline(always)]
    fn poll(self: Pin<&mut Self>, cx: &mut task::Context<'_>) -> Poll<Self::Output> {
        let (this, mark) = (self.project(), Writes::mark());
        let failure = match catch_unwind(AssertUnwindSafe(|| this.call.poll(cx))) {
            Ok(Poll::Ready(Ok(output))) => return Poll::Ready(Ok(output)),
            Ok(Poll::Ready(Err(failure))) => Some(failure),
            Ok(Poll::Pending) => None,
            Err(payload) => Some(Failure::panic(payload)),
        };
        (this.watch)(mark, failure, cx).map(Err)
    }
}

/// Ready if the call has failed, or if it is waiting and `order` ends it.
#[inline(always)]
pub(super) fn conclude(
    failure: Option<Failure>,
    order: impl FnOnce() -> Option<Cut>,
    writes: Writes,
    env: &Env,
) -> Poll<Failure> {
    match failure.or_else(|| cut(order()?, writes, env)) {
        Some(failure) => Poll::Ready(with_doubt(failure, writes, env)),
        None => Poll::Pending,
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
        // Nothing runs a source again once it is stopped, so a write that has ended leaves no doubt.
        _ if env.config.role == Role::Source && failure.is_cut_off() => writes.any_unconfirmed(),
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
