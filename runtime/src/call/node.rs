//! The task of a transform or a sink. It holds the items, and does what its [`Scheduler`] says.
//!
//! It works in rounds. A round takes the results of calls that have ended, starts what it may, and
//! hands on what is finished. It never waits in between, so calls in flight are always polled.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::{iter, mem};

use foldhash::HashMap;
use tokio::task::coop::has_budget_remaining;
use tokio::time::{Instant, sleep_until};

use super::delivery::Outcome;
use super::guarded::{conclude, guard};
use super::inline::Inline;
use super::intake::{Intake, Measures, Taken};
use super::intent::Intent;
use super::recall::Arrival;
use super::set_aside::Rejected;
use super::setup::open;
use super::shape::Shape;
use super::slots::{Completion, InterruptFlag, RunCall, Slots, run_call};
use super::threads::Share;
use super::{Delivery, Frame, Unfinished, Watch, Worker, closer, discard, set_up};
use crate::flow::{Burst, End, Inlet, TICK};
use crate::resilience::Answer;
use crate::run::{Closer, NodeEnv, NodeError, Stop, Task, Waiting, unless};
use crate::schedule::{Action, Attempt, Failed, Grant, Scheduler, Supply};
use crate::settle::{ItemMeta, claim_of};
use crate::sync::lock;
use crate::time::{Alarm, Clock, earliest};

pub(crate) fn call_node<W: Worker, S: Shape<W>>(
    worker: W,
    shape: S,
    mut inlet: Inlet<S::Item>,
    measures: Measures<S::Item>,
    mut delivery: Delivery<S::Item, S::Output>,
) -> impl Task + use<W, S> {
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
        self.env.counters.unknown.set(self.scheduler.in_doubt);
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
        let config = &self.env.config;
        if config.concurrency == 1
            && !config.blocking
            && self.intake.is_none()
            && S::arguments(&mut self.inlet.unread).is_some()
            && self.scheduler.is_idle()
            && let Some(grant) = self.scheduler.grant(self.stop())
        {
            self.env.counters.set_waiting(Waiting::No);
            let available = self.inlet.available(self.burst.capacity(), cx);
            match available.min(self.burst.left()) {
                0 if self.inlet.end().is_some() || self.delivery.set_aside.is_holding() => {}
                0 => return self.burst.wait(),
                _ if self.writes && self.env.is_guarded() => {}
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

    #[inline(never)]
    fn round(&mut self, cx: &mut Context<'_>) -> Poll<Next> {
        (self.clock, self.follows, self.steps) = (Clock::default(), None, 0);
        self.take_back();
        // A sweep that is resumed has missed the slots behind it, so another must follow.
        let is_resumed = self.slots.ready.is_mid_sweep();
        self.poll_calls(cx);
        let (limit, mut wake_at) = (self.steps + self.burst.left(), None);
        let (mut next, mut is_done) = (None, false);
        while next.is_none() && (self.steps < limit || self.env.run.is_cut_off()) {
            self.poll_answers(cx);
            let (supply, stop) = (self.supply(cx), self.stop());
            match (self.scheduler).next(supply, stop, &mut self.clock, cx.waker()) {
                Action::Wait(until) => {
                    (wake_at, is_done) = (until, !is_resumed && !self.slots.ready.is_mid_sweep());
                    break;
                }
                action => next = self.perform(action, cx),
            }
        }
        self.delivery.outlet.flush();
        self.env.counters.unknown.set(self.scheduler.in_doubt);
        let waiting = self.scheduler.waiting();
        self.env.counters.set_waiting(waiting);
        if self.env.config.auto_concurrency {
            self.env
                .counters
                .concurrency
                .set(self.scheduler.limit() as u64);
        }
        let is_idle = self.scheduler.is_idle() && waiting == Waiting::No;
        (self.delivery.set_aside).poll(self.scheduler.newest_success(), is_idle, cx);
        if let Some(next) = next {
            return Poll::Ready(next);
        }
        let fast_until = self.burst.fast_until();
        wake_at = earliest(
            wake_at,
            self.slots.start_stopwatches(fast_until, self.has_rung),
        );
        // An intake and the threads may have more to give, and no wake-up would say so.
        is_done &= self.steps == 0 || (self.intake.is_none() && self.slots.queue.is_none());
        if self.slots.queue.is_some() {
            wake_at = earliest(wake_at, is_done.then(|| self.share(cx)).flatten());
        }
        self.has_rung = wake_at.is_some_and(|at| self.alarm.rang(at, cx));
        let polled = match is_done && !self.has_rung {
            true => self.burst.wait(),
            false => Poll::Ready(Next::Yield),
        };
        self.burst.spend(self.steps.max(polled.is_ready().into()));
        polled
    }

    fn perform(&mut self, action: Action, cx: &mut Context<'_>) -> Option<Next> {
        self.follows = None;
        match action {
            Action::Call(attempt) => {
                self.load(&attempt);
                (self.env.counters.retries).add(attempt.repeat().is_some().into());
                let slot = self.slots.start(attempt);
                self.poll_slot(slot, cx);
            }
            Action::Refuse(attempt, failure) => {
                self.load(&attempt);
                let slot = self.slots.next_slot(&self.task);
                self.keep(slot, attempt, Unfinished::Failed(failure));
                self.steps += 1;
            }
            Action::Expire(before) => {
                for slot in self.slots.expire(before) {
                    self.poll_slot(slot, cx);
                }
            }
            Action::Settle(index, items) => {
                let outputs = self.outputs.drain(..items);
                for ((index, (_, meta)), output) in (index..)
                    .zip(take(&mut self.kept, index, items))
                    .zip(outputs)
                {
                    self.delivery.put_output(index, output, meta.as_ref());
                }
            }
            Action::SetAside(failed, action) => {
                let items = take(&mut self.kept, failed.index, failed.items);
                for (index, (item, meta)) in (failed.index..).zip(items) {
                    let failed = Failed {
                        index,
                        ..failed.clone()
                    };
                    let rejected = Rejected {
                        after: self.scheduler.calls,
                        failed,
                        action,
                        item,
                        meta,
                    };
                    self.delivery
                        .put(index, Outcome::Rejected(Box::new(rejected)));
                }
            }
            Action::Ask(index, query) => {
                let answer = self.env.config.policy.clone()?.ask(query);
                self.answers.push((index, answer));
            }
            Action::Emit(event) => self.env.emit(event),
            Action::Cancel(cancel) => {
                for slot in self.slots.cancel(cancel) {
                    self.poll_slot(slot, cx);
                }
            }
            Action::Close(error) => {
                // In this order, so that the node before this one knows why it is closed.
                error
                    .into_iter()
                    .for_each(|it| self.env.fail_run(self.with_claim(it)));
                self.intake = None;
                self.inlet.close();
            }
            Action::Reopen(at) => return Some(Next::Reopen(at)),
            Action::Wait(_) => {}
            Action::End(result) => {
                if let Some(end) = self.inlet.end().filter(|_| self.scheduler.is_finished()) {
                    self.delivery.end(end);
                }
                return Some(Next::End(
                    result.err().map(|it| Box::new(self.with_claim(it))),
                ));
            }
        }
        None
    }

    fn with_claim(&self, error: NodeError) -> NodeError {
        let kept = error.index.and_then(|index| self.kept.get(&index));
        let claim = kept.and_then(|(_, meta)| claim_of(*meta));
        NodeError { claim, ..error }
    }

    #[inline]
    fn stop(&self) -> Stop {
        self.env.stop(self.delivery.is_closed())
    }

    #[inline]
    fn next_index(&self) -> u64 {
        self.inlet.next_index() - self.shape.gathered() as u64
    }

    #[inline]
    fn window_room(&self) -> usize {
        let held = (self.next_index() - self.delivery.delivered) as usize;
        self.env.config.window.saturating_sub(held)
    }

    /// Has the intake feed the node until a call is ready or nothing more can come.
    #[inline(never)]
    fn take_in(&mut self, cx: &mut Context<'_>) {
        let (capacity, limit) = (self.burst.capacity(), self.steps + self.burst.left());
        while self.steps < limit {
            let is_clear =
                self.shape.gathered() == 0 && self.window_room() > 0 && self.delivery.room(cx) > 0;
            let Some(intake) = &mut self.intake else {
                return;
            };
            let costs = &mut self.scheduler.costs;
            for index in self
                .delivery
                .finished
                .iter_mut()
                .flat_map(|it| it.drain(..))
            {
                intake.release(index);
                if !costs.is_empty() {
                    costs.remove(&index);
                }
            }
            let note_cost = |index, cost| _ = costs.insert(index, cost);
            match intake.poll(&mut self.inlet, is_clear, capacity, cx, note_cost) {
                Taken::Fed if self.shape.ready(&mut self.inlet, capacity, cx) == 0 => {}
                Taken::Nothing
                    if self.inlet.has_more()
                        && self.shape.ready(&mut self.inlet, capacity, cx) == 0 => {}
                Taken::Nothing | Taken::Fed => return,
                Taken::Recalled(
                    index,
                    Arrival {
                        item,
                        meta,
                        outcome,
                    },
                ) => {
                    self.steps += 1;
                    self.env.counters.recalled.add(1);
                    match outcome.expect("it has been recalled") {
                        Ok(output) => self.delivery.put_output(index, output, meta.as_ref()),
                        Err(failure) => {
                            self.kept.insert(index, (Some(item), meta));
                            return self
                                .scheduler
                                .found_in_doubt(Failed::once(index, failure), &mut self.clock);
                        }
                    }
                }
            }
        }
    }

    fn supply(&mut self, cx: &mut Context<'_>) -> Supply {
        if self.intake.is_some() {
            self.take_in(cx);
        }
        match self.shape.ready(&mut self.inlet, self.burst.capacity(), cx) {
            0 if self.inlet.end().is_some() => Supply::Ended,
            items if items == 0 || self.window_room() == 0 => Supply::None,
            _ if self.delivery.room(cx) == 0 => Supply::Blocked,
            items => Supply::Ready(self.next_index(), items),
        }
    }

    /// A grant, and how many items have room in the window and downstream.
    #[inline(never)]
    fn grant(&mut self, cx: &Context<'_>) -> Option<(Grant, usize)> {
        let grant = self.scheduler.grant(self.stop())?;
        Some((grant, self.window_room().min(self.delivery.room(cx))))
    }

    /// Puts the items of a call in the next frame.
    fn load(&mut self, attempt: &Attempt) {
        let frame = self.slots.next_frame(&self.task);
        if let Some((number, previous)) = attempt.repeat() {
            let Frame { item, cx, .. } = frame;
            cx.metas.clear();
            let items = take(&mut self.kept, attempt.index, attempt.items);
            *item = S::pack(items.filter_map(|(item, meta)| {
                cx.metas.push(meta);
                item
            }));
            (cx.index, cx.items) = (attempt.index, attempt.items);
            (cx.attempt, cx.previous) = (number, Some(previous));
        } else {
            self.shape.load(attempt.index, &mut self.inlet, frame);
        }
    }

    fn poll_calls(&mut self, cx: &mut Context<'_>) {
        while let Some(slot) = self.slots.ready.next() {
            self.poll_slot(slot, cx);
            // With tokio's budget spent, a call that is polled only asks to be polled again.
            if self.steps >= self.burst.left() || !has_budget_remaining() {
                break;
            }
        }
        if self.has_rung {
            for slot in self.slots.time_out(&mut self.clock) {
                self.follows = None;
                self.poll_slot(slot, cx);
            }
        }
    }

    /// Under a grant, a success is followed at once by the next items, in the same slot.
    #[inline]
    fn poll_slot(&mut self, slot: usize, cx: &mut Context<'_>) {
        self.steps += 1;
        if self.follows.is_none() {
            let left = self.burst.left().saturating_sub(self.steps);
            self.follows = self.grant(cx).map(|(grant, room)| (grant, room.min(left)));
        }
        let completion = self.slots.poll(slot, |frame, attempt, output| {
            let Some((grant, left @ 1..)) = &mut self.follows else {
                return Some(output);
            };
            let items = self.shape.ready(&mut self.inlet, self.burst.capacity(), cx);
            if items == 0 || !self.scheduler.covers(*grant, attempt) {
                return Some(output);
            }
            (*left, self.steps) = (*left - 1, self.steps + 1);
            let index = self.inlet.next_index() - self.shape.gathered() as u64;
            self.scheduler.follow(attempt, index, items);
            self.shape.deliver(frame, output, &mut self.delivery);
            self.shape.load(index, &mut self.inlet, frame);
            None
        });
        if let Some(completion) = completion {
            self.complete(completion);
        }
    }

    fn complete(
        &mut self,
        Completion {
            slot,
            mut attempt,
            result,
        }: Completion<W::Out>,
    ) {
        self.follows = None;
        if let Some((charge, frame)) = attempt.charge.as_mut().zip(self.slots.frame(slot)) {
            charge.used = lock(&frame.cx.spent).take();
        }
        match (result, self.slots.frame(slot)) {
            (Ok(output), Some(frame)) => {
                self.shape.deliver(frame, output, &mut self.delivery);
                self.scheduler.succeeded(attempt, &mut self.clock);
            }
            (Ok(_), None) => unreachable!("a call that succeeds returns its frame"),
            (Err(unfinished), _) => self.keep(slot, attempt, unfinished),
        }
    }

    /// Takes the items of a call that has not succeeded out of its slot.
    #[cold]
    fn keep(&mut self, slot: usize, attempt: Attempt, unfinished: Unfinished) {
        let frame = self.slots.frame(slot);
        let left = frame.map(|it| (it.item.take(), mem::take(&mut it.cx.metas)));
        let (argument, metas) = left.unwrap_or_default();
        let kept = argument.is_some();
        let (mut items, mut metas) = (argument.into_iter().flat_map(S::unpack), metas.into_iter());
        let next = || (items.next(), metas.next().flatten());
        (self.kept).extend(
            (attempt.index..)
                .zip(iter::repeat_with(next))
                .take(attempt.items),
        );
        // The call may have run for a while, and a wait must be counted from its end.
        self.clock = Clock::default();
        match unfinished {
            Unfinished::Failed(mut failure) => {
                if self.env.config.takes_batches {
                    failure = failure.take_outputs(attempt.items, &mut self.outputs);
                }
                self.scheduler
                    .failed(attempt, failure, kept, &mut self.clock)
            }
            Unfinished::Cancelled { in_doubt } => self.scheduler.cancelled(attempt, in_doubt, kept),
        }
    }

    fn poll_answers(&mut self, cx: &mut Context<'_>) {
        self.answers.retain_mut(|(index, answer)| {
            let answered = |it| self.scheduler.answered(*index, it, &mut Clock::default());
            answer.as_mut().poll(cx).map(answered).is_pending()
        });
    }

    /// Lets the threads of a `blocking` node go on to the next items. Says when to look again.
    fn share(&mut self, cx: &mut Context<'_>) -> Option<Instant> {
        let threads = Some(self.slots.in_flight()).filter(|_| self.intake.is_none())?;
        let queue =
            (self.slots.queue.clone()).filter(|_| threads == self.env.config.concurrency)?;
        let (grant, room) = self.grant(cx)?;
        let capacity = self.burst.capacity();
        if self.inlet.unread.len() < capacity.of::<S::Item>().min(room) {
            self.inlet.top_up(capacity, cx);
        }
        let first = self.inlet.next_index();
        let items = S::arguments(&mut self.inlet.unread).filter(|_| !self.env.is_guarded())?;
        self.shared_at = self.clock.now();
        self.look_at.take_if(|time| *time <= self.shared_at);
        let share = Share {
            grant,
            indices: first..first + items.len().min(room) as u64,
            wake_below: self.look_at.map_or(u64::MAX, |_| threads as u64),
            task: Some(cx.waker().clone()),
        };
        queue.share(items, share);
        self.look_at
    }

    /// Ends the sharing, so that the threads are left with one call each.
    fn take_back(&mut self) {
        let (items, delivery) = (
            S::arguments(&mut self.inlet.unread),
            S::outlets(&mut self.delivery),
        );
        let (Some(queue), Some(items), Some(delivery)) = (&self.slots.queue, items, delivery)
        else {
            return;
        };
        for it in queue.take_back(items) {
            let next = self.scheduler.began_under(it.grant, it.next_index);
            let attempt = mem::replace(self.slots.attempt(it.slot), next);
            delivery.put_output(attempt.index, it.output, it.meta.as_ref());
            self.scheduler.succeeded(attempt, &mut self.clock);
            self.steps += 1;
            // A paused clock stands still while a thread works, so its alarm would never ring.
            let now = self.clock.now();
            self.look_at = (now > self.shared_at).then(|| now + TICK);
        }
    }

    async fn reopen(&mut self, at: Instant) {
        let (env, delivery) = (&self.env, &mut self.delivery);
        let worker = self.slots.worker().as_mut().expect("no call is in flight");
        env.counters.set_waiting(Waiting::Backoff);
        let reopening = async {
            discard(worker, env).await;
            sleep_until(at).await;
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
