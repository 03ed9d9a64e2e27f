//! What an aggregate and a join share: their ends, their calls, and their account.

use std::mem;
use std::ops::ControlFlow::{self, Break, Continue};
use std::task::{Context, Poll};
use std::time::Duration;

use tokio::time::Instant;
use tracing::Instrument;

use crate::call::{Delivery, Frame, Stopped, Unfinished, Watch, Worker, closer};
use crate::failure::{Failure, Verdict};
use crate::flow::{Burst, End, Inlet};
use crate::run::{Closer, NodeEnv, NodeError, RunErrorKind};
use crate::schedule::Failed;
use crate::settle::{Claim, ItemMeta};
use crate::time::Alarm;

pub(super) struct Caller<W: Worker, T, Out> {
    pub(super) frame: Frame<W>,
    pub(super) inlet: Inlet<T>,
    pub(super) out: Results<T, Out>,
    pub(super) burst: Burst,
    pub(super) successes: u64,
    watch: Watch,
    alarm: Alarm,
    /// How many items had been read when it last looked for a deadlock.
    checked_at: u64,
}

pub(super) struct Results<T, Out> {
    pub(super) delivery: Delivery<T, Out>,
    /// The items whose results are in the outlet's chunk.
    pub(super) passed: usize,
    /// The claims of items that are done with.
    pub(super) released: Vec<Claim>,
}

impl<T, Out> Results<T, Out> {
    #[inline(always)]
    pub(super) fn push(&mut self, result: Out, meta: Option<&ItemMeta>) {
        self.delivery.outlet.chunk.push(result, meta);
    }

    pub(super) fn leave_out(&mut self, meta: Option<&ItemMeta>) {
        self.delivery.outlet.env.counters.skipped.add(1);
        self.released.extend(meta.and_then(|it| it.claim));
    }

    fn flush(&mut self) {
        let outlet = &mut self.delivery.outlet;
        outlet.env.run.ledger.release(&self.released);
        self.released.clear();
        if self.passed > 0 || !outlet.chunk.is_empty() {
            outlet.flush_for(mem::take(&mut self.passed));
        }
    }
}

impl<W: Worker, T, Out> Caller<W, T, Out> {
    /// The function's arguments are borrowed from `arguments`, which stays in the frame.
    pub(super) fn new(
        worker: W,
        arguments: W::In,
        inlet: Inlet<T>,
        delivery: Delivery<T, Out>,
    ) -> Self {
        Self {
            frame: Frame::new(worker, Some(arguments), &inlet.env),
            burst: Burst::new(inlet.env.run.started),
            inlet,
            out: Results {
                delivery,
                passed: 0,
                released: Vec::new(),
            },
            successes: 0,
            watch: Watch::default(),
            alarm: Alarm::default(),
            checked_at: 0,
        }
    }

    pub(super) fn env(&self) -> &NodeEnv {
        &self.inlet.env
    }

    #[inline]
    pub(super) fn arguments(&mut self) -> &mut W::In {
        self.frame.item.as_mut().expect("they are only ever lent")
    }

    pub(super) fn is_unwanted(&self) -> bool {
        self.env().stop(self.out.delivery.is_closed()).unwanted
    }

    /// How many items can be taken now, or how the work ends.
    pub(super) fn poll_items(&mut self, cx: &mut Context<'_>) -> Poll<ControlFlow<End, usize>> {
        self.out.flush();
        self.out.delivery.set_aside.poll(self.successes, true, cx);
        let has_room = self.out.delivery.room(cx) > 0;
        let available = self.inlet.available(self.burst.capacity(), cx);
        self.watch.untimed_until = self.burst.fast_until();
        match self.inlet.end() {
            _ if self.is_unwanted() => Poll::Ready(Break(End::Interrupted)),
            Some(end) => Poll::Ready(Break(end)),
            None if available > 0 && has_room => {
                Poll::Ready(Continue(available.min(self.burst.left())))
            }
            None => Poll::Pending,
        }
    }

    /// Fails a node that waits for input which cannot come, because the node has `held` all the items
    /// that a source may have unsettled. It checks that once the wait has lasted a second.
    pub(super) fn poll_deadlock(
        &mut self,
        held: impl Iterator<Item = Claim>,
        advice: &str,
        cx: &mut Context<'_>,
    ) -> Poll<NodeError> {
        let (env, read) = (&self.inlet.env, self.inlet.env.counters.read.get());
        if self.checked_at == read || !self.alarm.rang(Instant::now() + Duration::from_secs(1), cx)
        {
            return Poll::Pending;
        }
        self.checked_at = read;
        let Some(limit) = env.run.ledger.limit_reached_by(held) else {
            return Poll::Pending;
        };
        let message = format!(
            "holds all {limit} items that its source may have unsettled, so no more can come; \
             raise that limit, or {advice}"
        );
        Poll::Ready(NodeError::stated(RunErrorKind::StateLimit, read, message))
    }

    /// Pops the next item, and describes it to the calls that follow.
    #[inline(always)]
    pub(super) fn pop(&mut self) -> Option<T> {
        self.frame.cx.index = self.inlet.next_index();
        self.inlet.unread.pop_into(&mut self.frame.cx.metas)
    }

    #[inline(always)]
    pub(super) fn call(&mut self) -> impl Future<Output = Result<W::Out, Stopped>> {
        self.watch.stopwatch = None;
        let (out, watch, env) = (&mut self.out, &mut self.watch, &*self.inlet.env);
        self.frame.attempt(|index, cx| {
            out.flush();
            watch.poll(env, index, out.delivery.is_closed(), cx)
        })
    }

    #[cold]
    pub(super) fn call_in_span(&mut self) -> impl Future<Output = Result<W::Out, Stopped>> {
        let span = self.frame.cx.span();
        Box::pin(self.call().instrument(span))
    }

    /// Skips or dead-letters the item that was popped last, unless the node must end. A call that
    /// was cancelled leaves it unsettled, and then this returns `false`.
    #[cold]
    pub(super) fn reject(&mut self, item: Option<T>, stopped: Stopped) -> Result<bool, NodeError> {
        let (env, cx) = (&self.inlet.env, &self.frame.cx);
        let (failure, cancelled) = match stopped.conclude(&env.config) {
            Unfinished::Failed(failure) => (failure, false),
            Unfinished::Cancelled { in_doubt } => (Failure::cancelled(in_doubt), true),
        };
        (env.counters.unknown).add((failure.verdict() == Verdict::Unknown).into());
        let (failed, meta) = (Failed::once(cx.index, failure), cx.meta().copied());
        if !cancelled {
            (self.out.delivery.set_aside).reject(failed, item, meta, self.successes)?;
        } else if env.run.is_cut_off() {
            return Err(failed.error(RunErrorKind::OutOfGrace));
        }
        Ok(!cancelled)
    }

    /// Ends a stretch of work on this many items.
    pub(super) async fn rest(&mut self, items: usize) {
        self.out.flush();
        self.burst.spend(items);
        self.burst.maybe_yield(self.inlet.has_more()).await;
    }

    #[cold]
    pub(super) fn over_limit(&self, index: u64, held: &str, advice: &str) -> NodeError {
        let limit = self.env().config.max_state;
        let message =
            format!("would hold more than {limit} {held}; raise its `max_state`, or {advice}");
        NodeError::stated(RunErrorKind::StateLimit, index, message)
    }

    pub(super) fn end(&mut self, end: End) {
        self.out.flush();
        self.out.delivery.end(end);
    }

    pub(super) fn finish(mut self) -> Option<Closer> {
        self.end(End::Interrupted);
        Some(closer(self.frame.worker))
    }
}
