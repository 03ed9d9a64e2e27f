//! One call of the user's function: its panics, its interruption, and the doubt it may leave.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{self, Poll, Waker};

use pin_project_lite::pin_project;

use crate::failure::{Failure, Verdict};
use crate::flow::Unread;
use crate::options::{Config, Role};
use crate::resilience::{Note, Scope, Write, Writes};
use crate::run::{Cancel, Context, NodeEnv, Setup};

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

    /// The size of what the function would see of an item, such as the contents of its box.
    fn size_of(item: &Self::In) -> usize;

    /// Another worker on the same state and resources, if they can be shared.
    fn fork(&self) -> Option<Self>;

    fn open(&mut self, setup: &Setup) -> impl Future<Output = Result<(), Failure>> + Send;

    /// Does nothing unless the worker is open.
    fn close(&mut self, completed: bool) -> impl Future<Output = Result<(), Failure>> + Send;
}

/// Why a call that is waiting should end.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Interrupt {
    Cancel(Cancel),
    Timeout,
}

/// How a call ended, if not in success.
pub(crate) enum Unfinished {
    Failed(Failure),
    Cancelled { in_doubt: bool },
}

/// Everything that a call borrows, kept together so that it is still there when the call has failed.
pub(crate) struct Frame<W: Worker> {
    pub(crate) worker: W,
    pub(crate) item: Option<W::In>,
    pub(crate) cx: Context,
}

impl<W: Worker> Frame<W> {
    pub(crate) fn new(worker: W, item: Option<W::In>, env: &Arc<NodeEnv>) -> Self {
        let cx = Context::new(env.clone());
        Self { worker, item, cx }
    }

    /// Takes the next of `items` for its first attempt.
    #[inline(always)]
    pub(super) fn load(&mut self, index: u64, items: &mut Unread<W::In>) {
        self.item = items.pop_into(&mut self.cx.metas);
        (self.cx.index, self.cx.attempt, self.cx.previous) = (index, 1, None);
    }

    /// Makes one call. Whenever that waits, `watch` is given its index, and may interrupt it.
    #[inline(always)]
    pub(crate) fn attempt(
        &mut self,
        watch: impl FnMut(u64, &mut task::Context<'_>) -> Option<Interrupt>,
    ) -> impl Future<Output = Result<W::Out, Stopped>> {
        CallFuture {
            call: self.worker.call(&mut self.item, &self.cx),
            cx: &self.cx,
            writes: Writes::default(),
            watch,
        }
    }

    /// Calls a plain function, whose future is ready on its first poll.
    #[inline(always)]
    pub(crate) fn attempt_now(&mut self) -> Result<W::Out, Stopped> {
        let mut cx = task::Context::from_waker(Waker::noop());
        match pin!(self.attempt(|_, _| Some(Interrupt::Cancel(Cancel::All)))).poll(&mut cx) {
            Poll::Ready(result) => result,
            Poll::Pending => unreachable!("a call that waits is cancelled"),
        }
    }
}

pin_project! {
    /// Written by hand, since an `async fn` is seldom inlined into the loop that awaits it.
    struct CallFuture<'a, F, Watch> {
        #[pin]
        call: F,
        cx: &'a Context,
        writes: Writes,
        watch: Watch,
    }
}

impl<T, F, Watch> Future for CallFuture<'_, F, Watch>
where
    F: Future<Output = Result<T, Failure>>,
    Watch: FnMut(u64, &mut task::Context<'_>) -> Option<Interrupt>,
{
    type Output = Result<T, Stopped>;

    #[inline(always)]
    fn poll(self: Pin<&mut Self>, cx: &mut task::Context<'_>) -> Poll<Self::Output> {
        let this = self.project();
        let baseline = this.writes.baseline();
        Scope::work_for(this.cx.index);
        let failure = match catch_unwind(AssertUnwindSafe(|| this.call.poll(cx))) {
            Ok(Poll::Ready(Ok(output))) => return Poll::Ready(Ok(output)),
            Ok(Poll::Ready(Err(failure))) => Some(failure),
            Err(payload) => Some(Failure::panic(payload)),
            Ok(Poll::Pending) => {
                *this.writes = Writes::since(baseline);
                let config = &this.cx.env.config;
                // A result that would be remembered has been paid for.
                let has_written = || this.writes.any() || this.cx.is_writing();
                let harmless = || !config.writes() && !config.remember && !has_written();
                match (this.watch)(this.cx.index, cx) {
                    Some(Interrupt::Timeout) => config
                        .timeout
                        .or(config.deadline)
                        .map(|it| Note::cut_off(it, cx.waker())),
                    Some(Interrupt::Cancel(cancel)) if cancel == Cancel::All || harmless() => None,
                    _ => return Poll::Pending,
                }
            }
        };
        if this.cx.is_writing() && failure.as_ref().is_none_or(Failure::may_have_landed) {
            Write::default().begin();
        }
        Poll::Ready(Err(Stopped(Box::new((failure, baseline)))))
    }
}

/// A call that has just ended, with its failure unless it was cancelled.
pub(crate) struct Stopped(Box<(Option<Failure>, Writes)>);

impl Stopped {
    /// Must follow the call's last poll at once. By then the call has been dropped, so the tasks
    /// that it spawned have reported their writes.
    #[cold]
    pub(crate) fn conclude(self, config: &Config) -> Unfinished {
        let (failure, writes) = (self.0.0, Writes::since(self.0.1));
        let Some(failure) = failure else {
            // Nothing runs a source again once it is stopped, so a write that has ended leaves no doubt.
            let in_doubt = match config.role {
                Role::Source => writes.any_unconfirmed(),
                _ => writes.any() || config.writes(),
            };
            return Unfinished::Cancelled { in_doubt };
        };
        // A lost resource fails the node, which is not restarted either, so it keeps its verdict.
        let landed = failure.may_have_landed() && failure.verdict() != Verdict::Broken;
        Unfinished::Failed(writes.guard(failure, landed && !config.idempotent))
    }
}
