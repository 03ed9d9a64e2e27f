//! The task of a sink that writes batches.

use std::future::poll_fn;
use std::mem;
use std::sync::Arc;
use std::task::{Context, Poll};

use tokio::time::Instant;

use super::gather::{BytesFrom, Gather, Gathered};
use super::lane::Cut;
use super::link::End;
use super::rejects::{Failed, Rejects};
use super::slots::{Landing, Launch, Slots, fly};
use super::task::{Closer, closer};
use super::throttle::Throttle;
use super::{DRAIN, Env, Inlet, Pace, Receiver, Sender, Task, Worker};
use crate::dead_letter::DeadLetter;
use crate::error::Halt;
use crate::failure::Failure;
use crate::settle::claims_of;
use crate::time::{Alarm, Clock, earliest};
use crate::verdict::Verdict;

pub(crate) fn batch_sink<T: Send + 'static, W: Worker<In = Vec<T>, Out = ()>>(
    worker: W,
    bytes_from: BytesFrom<T>,
    input: Receiver<T>,
    letters: Option<Sender<DeadLetter<T>>>,
    env: &Arc<Env>,
) -> impl Task + use<T, W> {
    BatchSink {
        inlet: Inlet::new(input, env),
        gather: Gather::new(env.config.batch, env.config.linger).weighing(bytes_from),
        halves: Vec::new(),
        spare: Vec::new(),
        slots: Slots::new(worker, fly::<W>, env),
        rejects: Rejects::new(letters, env),
        throttle: Throttle::new(env),
        pace: Pace::new(env.run.started),
        alarm: Alarm::default(),
        halt: None,
        drain_until: None,
        env: env.clone(),
    }
}

struct BatchSink<T, W: Worker, L: Launch<W>> {
    inlet: Inlet<T>,
    gather: Gather<T>,
    /// What `split` has made of failed batches, with their attempts so far; the next is last.
    halves: Vec<(Gathered<T>, u32)>,
    spare: Vec<T>,
    slots: Slots<W, L, Write>,
    rejects: Rejects<T>,
    throttle: Throttle,
    pace: Pace,
    alarm: Alarm,
    halt: Option<Halt>,
    drain_until: Option<Instant>,
    env: Arc<Env>,
}

/// A write in flight.
#[derive(Clone, Copy)]
struct Write {
    index: u64,
    items: usize,
    attempt: u32,
}

impl<T: Send + 'static, W: Worker<In = Vec<T>, Out = ()>, L: Launch<W>> BatchSink<T, W, L> {
    /// Ready with `true` once there is nothing more to do.
    fn pass(&mut self, cx: &mut Context<'_>) -> Poll<bool> {
        let mut clock = Clock::default();
        let mut steps = usize::from(self.slots.is_mid_sweep());
        if let Some(slot) = self.slots.next_woken() {
            steps += 1;
            if let Some(landing) = self.slots.poll(slot) {
                self.land(landing);
            }
        }

        let mut wake_at = None;
        let stopping = self.halt.is_some() || self.rejects.is_closed() || self.env.run.is_cut_off();
        if stopping {
            self.inlet.close();
            let until = *self.drain_until.get_or_insert(clock.now() + DRAIN);
            if self.env.run.is_cut_off() || until <= clock.now() {
                self.cut();
            }
            wake_at = Some(until);
        } else {
            steps += self.gather.fill(&mut self.inlet, &self.pace, cx);
            steps += usize::from(self.start(&mut wake_at, &mut clock, cx));
        }

        if self.slots.in_flight() == 0 && (stopping || self.is_finished()) {
            return Poll::Ready(true);
        }
        if steps == 0 && !wake_at.is_some_and(|at| self.alarm.rang(at, cx)) {
            return self.pace.wait();
        }
        self.pace.spend(steps.max(1));
        Poll::Ready(false)
    }

    fn is_finished(&self) -> bool {
        self.inlet.end().is_some() && self.gather.is_empty() && self.halves.is_empty()
    }

    /// Starts a write if one can start, or else says when to look again.
    fn start(
        &mut self,
        wake_at: &mut Option<Instant>,
        clock: &mut Clock,
        cx: &Context<'_>,
    ) -> bool {
        let gathered = self
            .gather
            .is_ready(&self.inlet, self.env.run.is_flushing(), clock);
        let ready = gathered || !self.halves.is_empty();
        if !(ready && self.slots.has_room() && self.rejects.has_room(cx)) {
            *wake_at = self.gather.due().filter(|_| !gathered);
            self.throttle.lapse();
            return false;
        }
        if let Some(until) = self.throttle.blocked_until(&self.env, clock) {
            *wake_at = earliest(*wake_at, Some(until));
            return false;
        }
        self.throttle.spend();

        let next = self.halves.pop();
        let (batch, earlier) =
            next.unwrap_or_else(|| (self.gather.take(&self.inlet, mem::take(&mut self.spare)), 0));
        let write = Write {
            index: batch.index,
            items: batch.items.len(),
            attempt: earlier + 1,
        };
        let lane = self.slots.next_lane();
        (lane.cx.index, lane.cx.items, lane.cx.attempt) = (write.index, write.items, write.attempt);
        (lane.item, lane.cx.tickets) = (Some(batch.items), batch.tickets);
        let slot = self.slots.start(write);
        if let Some(landing) = self.slots.poll(slot) {
            self.land(landing);
        }
        true
    }

    fn cut(&mut self) {
        for landing in self.slots.cut(Cut::Now) {
            self.land(landing);
        }
    }

    fn land(
        &mut self,
        Landing {
            slot,
            job: write,
            result,
        }: Landing<(), Write>,
    ) {
        let lane = self.slots.lane(slot);
        let left = lane.map(|lane| (lane.item.take(), mem::take(&mut lane.cx.tickets)));
        let (items, tickets) = left.unwrap_or_default();
        let batch = Gathered {
            index: write.index,
            items: items.unwrap_or_default(),
            tickets,
        };
        self.conclude(batch, write, result);
    }

    fn conclude(&mut self, mut batch: Gathered<T>, write: Write, result: Result<(), Failure>) {
        if let Err(failure) = result {
            return match failure.outcomes(write.items) {
                Some(outcomes) => self.divide(batch, write, outcomes),
                None => self.failed(batch, write, failure),
            };
        }
        self.env.counters.delivered.add(write.items as u64);
        if !batch.tickets.is_empty() {
            let claims: Vec<_> = claims_of(&batch.tickets).collect();
            self.env.run.ledger.release(&claims);
        }
        self.rejects.note_success();
        batch.items.clear();
        self.spare = batch.items;
    }

    /// Treats each run of items with one outcome as a write of its own.
    #[cold]
    fn divide(&mut self, batch: Gathered<T>, write: Write, runs: &[(usize, Result<(), Failure>)]) {
        let (mut rest, mut tickets) = (batch.items.into_iter(), batch.tickets.into_iter());
        let mut index = write.index;
        for &(items, ref outcome) in runs {
            let part = Gathered {
                index,
                items: rest.by_ref().take(items).collect(),
                tickets: tickets.by_ref().take(items).collect(),
            };
            let write = Write {
                index,
                items,
                ..write
            };
            self.conclude(part, write, outcome.clone());
            index += items as u64;
        }
    }

    #[cold]
    fn failed(&mut self, mut batch: Gathered<T>, write: Write, failure: Failure) {
        let (config, verdict) = (&self.env.config, failure.verdict());
        if config.split && verdict == Verdict::Permanent && batch.items.len() > 1 {
            let middle = write.items / 2;
            let second = Gathered {
                index: batch.index + middle as u64,
                items: batch.items.split_off(middle),
                tickets: batch.tickets.split_off(middle.min(batch.tickets.len())),
            };
            self.env.counters.retries.add(2);
            return self
                .halves
                .extend([(second, write.attempt), (batch, write.attempt)]);
        }
        if verdict == Verdict::Unknown {
            self.env.counters.unknown.add(write.items as u64);
        }

        let (mut items, mut tickets) = (batch.items.into_iter(), batch.tickets.into_iter());
        let mut failed = (write.index..).take(write.items).map(|index| Failed {
            index,
            item: items.next(),
            ticket: tickets.next().flatten(),
            failure: failure.clone(),
            attempts: write.attempt,
        });
        let fate = config.on_item_failure;
        match self.rejects.admit(fate, &failure, write.items) {
            Ok(()) => failed.for_each(|failed| self.rejects.deliver(fate, failed)),
            Err(kind) => {
                // The first failure is reported, unless only a later one leaves a write in doubt.
                self.halt
                    .take_if(|first| verdict == Verdict::Unknown && !first.is_unknown());
                self.halt = self.halt.take().or(failed.next().map(|it| it.halt(kind)));
            }
        }
    }
}

impl<T: Send + 'static, W: Worker<In = Vec<T>, Out = ()>, L: Launch<W>> Task
    for BatchSink<T, W, L>
{
    async fn work(&mut self) -> Result<(), Halt> {
        if !self.slots.set_up().await? {
            return Ok(());
        }
        while !poll_fn(|cx| self.pass(cx)).await {
            self.pace.breathe(self.inlet.has_more()).await;
        }
        let settled = self.halt.is_none() && self.is_finished();
        if self.env.run.is_cut_off() && !settled {
            return Err(self.interrupt(Halt::out_of_grace()));
        }
        if let Some(end) = self.inlet.end().filter(|_| settled) {
            self.rejects.end(end);
        }
        self.halt.take().map_or(Ok(()), Err)
    }

    fn interrupt(&mut self, halt: Halt) -> Halt {
        self.cut();
        halt.unless_own(self.halt.take())
    }

    fn finish(mut self) -> Option<Closer> {
        self.rejects.end(End::Interrupted);
        self.slots.recall().take().map(closer)
    }
}
