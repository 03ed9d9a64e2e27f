//! The task of a transform or a sink. It holds the items, and does what its [`Scheduler`] says:
//! inline while it has a grant and calls one item at a time, and otherwise in rounds.

mod calls;
mod round;
mod sharing;
mod supply;

use std::collections::VecDeque;
use std::future::poll_fn;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use foldhash::HashMap;
use tokio::task::yield_now;
use tokio::time::{Instant, sleep_until};

use super::guarded::{conclude, guard};
use super::inline::Inline;
use super::intake::{Intake, Measures};
use super::intent::Intent;
use super::setup::open;
use super::shape::Shape;
use super::slots::{Completion, InterruptFlag, RunCall, Slots, run_call};
use super::{Delivery, Watch, Worker, closer, discard, set_up};
use crate::flow::{Burst, End, Inlet};
use crate::resilience::Answer;
use crate::run::{Closer, NodeEnv, NodeError, Stop, Task, Waiting, unless};
use crate::schedule::{Grant, Scheduler, Supply};
use crate::settle::ItemMeta;
use crate::time::{Alarm, Clock};

pub(crate) fn call_node<W: Worker, S: Shape<W>>(
    worker: W,
    shape: S,
    mut inlet: Inlet<S::Item>,
    measures: Measures<S::Item>,
    mut delivery: Delivery<S::Item, S::Output>,
) -> impl Task + use<W, S> {
    inlet.size_of = S::SIZE_OF;
    let (env, intake) = (inlet.env.clone(), Intake::before(&mut inlet, measures));
    delivery.finished = intake.iter().any(|it| it.wants_outcomes()).then(Vec::new);
    CallNode {
        scheduler: Scheduler::new(
            env.name.clone(),
            env.config.clone(),
            env.seed(),
            delivery.set_aside.earlier,
        ),
        intake,
        inlet,
        shape,
        delivery,
        kept: HashMap::default(),
        outputs: VecDeque::new(),
        answers: Vec::new(),
        slots: Slots::new(worker, run_call::<W, S>, &env),
        watch: Watch::default(),
        burst: Burst::new(env.run.started),
        steps: 0,
        follows: None,
        writes: env.config.writes_once() || env.config.remember,
        shared_at: env.run.started,
        look_at: None,
        alarm: Alarm::default(),
        has_rung: false,
        clock: Clock::default(),
        task: Waker::noop().clone(),
        env,
    }
}

struct CallNode<W: Worker, S: Shape<W>, R: RunCall<W>> {
    scheduler: Scheduler,
    intake: Option<Box<Intake<S::Item, S::Output>>>,
    inlet: Inlet<S::Item>,
    shape: S,
    delivery: Delivery<S::Item, S::Output>,
    /// The items that have had a call and have no outcome. A call may have consumed one.
    kept: HashMap<u64, (Option<S::Item>, Option<ItemMeta>)>,
    /// Of the items that succeeded in a batch that failed, until the scheduler has them delivered.
    outputs: VecDeque<S::Output>,
    answers: Vec<(Option<u64>, Answer)>,
    slots: Slots<W, R>,
    watch: Watch,
    burst: Burst,
    /// How many calls this round has polled.
    steps: usize,
    /// The grant that the slots work under in this round, and how many more calls it is good for.
    follows: Option<(Grant, usize)>,
    /// Its calls are known to need the journal, if their items could come again.
    writes: bool,
    /// When items were last shared with threads, and when the node will look at their results by
    /// itself, so that no thread need wake it for each.
    shared_at: Instant,
    look_at: Option<Instant>,
    alarm: Alarm,
    /// At the end of the last round. Until it has, no call can be out of time.
    has_rung: bool,
    clock: Clock,
    task: Waker,
    env: Arc<NodeEnv>,
}

/// What a round cannot do without waiting.
enum Next {
    Yield,
    Inline(Grant, usize),
    Reopen(Instant),
    End(Option<Box<NodeError>>),
}

impl<W: Worker, S: Shape<W>, R: RunCall<W>> Task for CallNode<W, S, R> {
    async fn work(&mut self) -> Result<(), NodeError> {
        self.task = poll_fn(|cx| Poll::Ready(cx.waker().clone())).await;
        let worker = self.slots.worker().as_mut().expect("no call has begun");
        if !set_up(worker, &self.env).await? {
            return Ok(());
        }
        loop {
            match poll_fn(|cx| self.poll(cx)).await {
                Next::Yield => self.burst.maybe_yield(self.inlet.has_more()).await,
                Next::Inline(grant, count) if self.env.is_guarded() => {
                    let (intent, scope) = guard::<S::Output>(&self.env);
                    Box::pin(scope.around_call(self.run_inline(grant, count, Some(&intent)))).await;
                }
                Next::Inline(grant, count) => self.run_inline(grant, count, None).await,
                Next::Reopen(at) => Box::pin(self.reopen(at)).await,
                Next::End(error) => return error.map_or(Ok(()), |it| Err(*it)),
            }
        }
    }

    fn interrupt(&mut self, error: NodeError) -> NodeError {
        let (task, cut_off) = (self.task.clone(), Stop::CUT_OFF);
        let cx = &mut Context::from_waker(&task);
        self.take_back();
        let own = loop {
            let action = (self.scheduler).next(Supply::None, cut_off, &mut self.clock, &task);
            if let Some(Next::End(own)) = self.perform(action, cx) {
                break own.map(|it| *it);
            }
        };
        own.filter(|own| !error.outranks(own)).unwrap_or(error)
    }

    fn finish(mut self) -> Option<Closer> {
        self.count_doubts();
        self.delivery.set_aside.row_is_void = self.scheduler.allowance.row_is_void;
        self.delivery.end(End::Interrupted);
        self.slots.worker().take().map(closer)
    }
}

impl<W: Worker, S: Shape<W>, R: RunCall<W>> CallNode<W, S, R> {
    #[inline]
    fn poll(&mut self, cx: &mut Context<'_>) -> Poll<Next> {
        if self.burst.left() == 0 && !self.env.run.is_cut_off() {
            return Poll::Ready(Next::Yield);
        }
        if self.scheduler.is_serial()
            && !self.env.config.blocking
            && self.intake.is_none()
            && S::arguments(&mut self.inlet.unread).is_some()
            && self.scheduler.is_idle()
            && !self.env.may_hold_revoked()
            && let Some(grant) = self.scheduler.grant(self.stop())
        {
            self.env.counters.set_waiting(Waiting::No);
            let available = self.inlet.available(self.burst.capacity(), cx);
            match available.min(self.burst.left()) {
                0 if self.inlet.end().is_some() || self.delivery.set_aside.is_holding() => {}
                0 => return self.burst.wait(),
                _ if self.env.is_observed() || (self.writes && self.env.is_guarded()) => {}
                count => match self.delivery.room(cx) {
                    0 => return self.burst.wait(),
                    room => return Poll::Ready(Next::Inline(grant, count.min(room))),
                },
            }
        }
        self.round(cx)
    }

    #[inline]
    async fn run_inline(&mut self, grant: Grant, count: usize, intent: Option<&Intent>) {
        let (first, frame) = (self.inlet.next_index(), self.slots.next_frame(&self.task));
        let (Some(unread), Some(delivery)) = (
            S::arguments(&mut self.inlet.unread),
            S::outlets(&mut self.delivery),
        ) else {
            return;
        };
        frame.load(first, unread);
        if let Some(intent) = intent {
            let metas = frame.cx.metas.iter().chain(unread.metas());
            intent.load_calls(first, 1, metas.take(count));
        }
        self.watch.untimed_until = self.burst.fast_until();
        let mut inline = Inline {
            unread,
            delivery,
            watch: &mut self.watch,
            env: &self.env,
            intent,
            grant,
            expected: grant.0,
            unrecorded: first,
            end: first + count as u64,
        };
        let stopped = inline.run(frame).await.err();
        // The call that the run has ended with, if there is more to do about it.
        let mut last = stopped.map(|it| Err(it.conclude(&self.env.config)));
        let intent = intent.filter(|it| it.is_asked());
        if last.is_none() && intent.is_some() {
            frame.cx.index -= 1;
            last = inline.delivery.outlet.chunk.items.pop().map(Ok);
        } else if last.is_none() {
            frame.item = None;
        }
        let (index, successes) = (frame.cx.index, frame.cx.index - first);
        inline.record_before(index);
        self.delivery.delivered += successes;
        self.delivery.outlet.flush();
        self.scheduler.succeeded_under(grant, successes);
        self.delivery
            .set_aside
            .release(self.scheduler.newest_success());
        self.burst.spend(successes.max(1) as usize);
        if let Some(mut result) = last {
            if let Some(intent) = intent {
                self.writes = true;
                let never = InterruptFlag::default();
                result = Box::pin(conclude::<W, S>(&self.env, intent, result, 1, &never)).await;
            }
            let attempt = self.scheduler.began_under(grant, index);
            self.complete(Completion {
                slot: 0,
                attempt,
                result,
            });
        }
    }

    #[inline]
    fn stop(&self) -> Stop {
        self.env.stop(self.delivery.is_closed())
    }

    async fn reopen(&mut self, at: Instant) {
        let (env, delivery) = (&self.env, &mut self.delivery);
        let worker = self.slots.worker().as_mut().expect("no call is in flight");
        env.counters.set_waiting(Waiting::Backoff);
        let reopening = async {
            discard(worker, env).await;
            // A timer would round even no wait up to its next tick.
            match at <= Instant::now() {
                true => yield_now().await,
                false => sleep_until(at).await,
            }
            env.counters.restarts.add(1);
            open(worker, env).await.map(drop)
        };
        let unwanted = move || env.stop(delivery.is_closed()).unwanted;
        if let Some(result) = unless(unwanted, reopening).await {
            self.scheduler.reopened(result, &mut Clock::default());
        }
    }
}

fn take<T>(kept: &mut HashMap<u64, T>, index: u64, items: usize) -> impl Iterator<Item = T> {
    (index..index + items as u64).filter_map(|index| kept.remove(&index))
}
