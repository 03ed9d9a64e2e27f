//! The runner for calls that overlap. Each slot is made once, with its waker, and used again and again.

use std::collections::VecDeque;
use std::pin::Pin;
use std::task::{Context, Poll, Waker};

use tokio::time::Instant;

use super::guarded::{Guard, run_guarded};
use super::observed::run_observed;
use super::ready_set::ReadySet;
use super::shape::Shape;
use super::threads::{ThreadQueue, run_blocking};
use super::{Frame, Interrupt, Unfinished, Worker};
use crate::resilience::{Note, Stopwatch, with_expected_key};
use crate::run::{Cancel, NodeEnv};
use crate::schedule::Attempt;
use crate::sync::{Arc, AtomicU8, Ordering};
use crate::time::{Clock, earliest};

/// What a slot's future owns while its call runs.
pub(super) struct SlotFrame<W: Worker> {
    pub(super) frame: Frame<W>,
    pub(super) slot: usize,
    pub(super) interrupt: InterruptFlag,
    pub(super) queue: Option<Arc<ThreadQueue<W>>>,
    pub(super) guard: Option<Guard>,
    /// The call is within its guard already.
    pub(super) is_guarded: bool,
    /// It is within its span and its timing already.
    pub(super) is_observed: bool,
}

#[derive(Clone, Default)]
pub(super) struct InterruptFlag(Arc<AtomicU8>);

impl InterruptFlag {
    const VALUES: [Option<Interrupt>; 4] = [
        None,
        Some(Interrupt::Timeout),
        Some(Interrupt::Cancel(Cancel::Harmless)),
        Some(Interrupt::Cancel(Cancel::All)),
    ];

    #[inline]
    fn set(&self, interrupt: Option<Interrupt>) {
        let value = Self::VALUES.iter().position(|it| *it == interrupt);
        self.0.store(value.unwrap_or(0) as u8, Ordering::Relaxed);
    }

    #[inline]
    pub(super) fn get(&self) -> Option<Interrupt> {
        match self.0.load(Ordering::Relaxed) {
            0 => None,
            value => Self::VALUES[usize::from(value % 4)],
        }
    }
}

/// A call's result, and its frame unless that is stuck on another thread.
pub(super) type Returned<W> = (
    Option<Box<SlotFrame<W>>>,
    Result<<W as Worker>::Out, Unfinished>,
);

pub(super) async fn run_call<W: Worker, S: Shape<W>>(mut owned: Box<SlotFrame<W>>) -> Returned<W> {
    let env = &owned.frame.cx.env;
    if !env.is_plain() {
        if env.is_guarded() && !owned.is_guarded {
            return run_guarded::<W, S>(owned).await;
        } else if env.is_observed() && !owned.is_observed {
            return run_observed::<W, S>(owned).await;
        }
    }
    if W::NEVER_WAITS && owned.queue.is_some() {
        return run_blocking(owned).await;
    }
    let (frame, interrupt) = (&mut owned.frame, &owned.interrupt);
    let result = frame.attempt(|_, _| interrupt.get()).await;
    let result = result.map_err(|stopped| stopped.conclude(&frame.cx.env.config));
    (Some(owned), result)
}

/// Names the type of [`run_call`]'s future, so that a slot can hold it without a box of its own.
pub(super) trait RunCall<W: Worker>:
    Fn(Box<SlotFrame<W>>) -> Self::Future + Send + 'static
{
    type Future: Future<Output = Returned<W>> + Send;
}

impl<W: Worker, R, F> RunCall<W> for R
where
    R: Fn(Box<SlotFrame<W>>) -> F + Send + 'static,
    F: Future<Output = Returned<W>> + Send,
{
    type Future = F;
}

/// A call that has ended. Its items are still in the slot's [frame](Slots::frame).
pub(super) struct Completion<Out> {
    pub(super) slot: usize,
    pub(super) attempt: Attempt,
    pub(super) result: Result<Out, Unfinished>,
}

pub(super) struct Slots<W: Worker, R: RunCall<W>> {
    /// While it `is_serial`, this moves into the only slot. Otherwise each slot has a fork of it.
    worker: Option<W>,
    pub(super) is_serial: bool,
    run_call: R,
    slots: Vec<Slot<W, R::Future>>,
    /// First in, first out, so that calls that take equal time end in the order of their slots.
    idle: VecDeque<usize>,
    pub(super) ready: ReadySet,
    pub(super) queue: Option<Arc<ThreadQueue<W>>>,
    /// Calls that have just begun, and have no stopwatch yet.
    untimed: Vec<usize>,
    /// While calls take microseconds, they are timed only if they are still running at this time.
    untimed_until: Option<Instant>,
    /// No stopwatch is due before this.
    due: Option<Instant>,
    env: Arc<NodeEnv>,
}

struct Slot<W: Worker, F> {
    frame: Option<Box<SlotFrame<W>>>,
    future: Pin<Box<Option<F>>>,
    attempt: Option<Attempt>,
    /// The key that a repeat has yet to send.
    key: Option<u64>,
    stopwatch: Option<Stopwatch>,
    interrupt: InterruptFlag,
    waker: Waker,
}

impl<W: Worker, R: RunCall<W>> Slots<W, R> {
    pub(super) fn new(worker: W, run_call: R, env: &Arc<NodeEnv>) -> Self {
        Self {
            worker: Some(worker),
            is_serial: env.config.concurrency == 1,
            run_call,
            slots: Vec::new(),
            idle: VecDeque::new(),
            ready: ReadySet::default(),
            queue: env.config.blocking.then(Arc::default),
            untimed: Vec::new(),
            untimed_until: None,
            due: None,
            env: env.clone(),
        }
    }

    /// Empties the slots and returns the worker, unless it is stuck on another thread.
    pub(super) fn worker(&mut self) -> &mut Option<W> {
        for owned in self.slots.drain(..).filter_map(|slot| slot.frame) {
            self.worker.get_or_insert(owned.frame.worker);
        }
        self.idle.clear();
        self.untimed.clear();
        self.ready = ReadySet::default();
        &mut self.worker
    }

    #[inline]
    pub(super) fn in_flight(&self) -> usize {
        self.slots.len() - self.idle.len()
    }

    /// The first item of each call in flight.
    pub(super) fn indices(&self) -> impl Iterator<Item = u64> {
        (self.slots.iter()).filter_map(|slot| Some(slot.attempt.as_ref()?.index))
    }

    #[inline]
    pub(super) fn next_slot(&mut self, task: &Waker) -> usize {
        (self.idle.front().copied()).unwrap_or_else(|| self.grow(task))
    }

    /// The frame that the next call will use.
    #[inline]
    pub(super) fn next_frame(&mut self, task: &Waker) -> &mut Frame<W> {
        let slot = self.next_slot(task);
        self.frame(slot).expect("an idle slot has its frame")
    }

    #[inline]
    pub(super) fn frame(&mut self, slot: usize) -> Option<&mut Frame<W>> {
        Some(&mut self.slots[slot].frame.as_mut()?.frame)
    }

    pub(super) fn attempt(&mut self, slot: usize) -> &mut Attempt {
        // Its thread has gone on to another call, which is timed afresh.
        self.slots[slot].stopwatch = None;
        self.untimed.push(slot);
        (self.slots[slot].attempt.as_mut()).expect("the slot has a call")
    }

    #[cold]
    fn grow(&mut self, task: &Waker) -> usize {
        let worker = match self.is_serial {
            true => self.worker.take(),
            false => self.worker.as_ref().and_then(W::fork),
        };
        let worker = worker.expect("the node forked when it was set up");
        let (slot, interrupt) = (self.slots.len(), InterruptFlag::default());
        self.idle.push_back(slot);
        self.slots.push(Slot {
            interrupt: interrupt.clone(),
            frame: Some(Box::new(SlotFrame {
                frame: Frame::new(worker, None, &self.env),
                slot,
                interrupt,
                queue: self.queue.clone(),
                guard: None,
                is_guarded: false,
                is_observed: false,
            })),
            future: Box::pin(None),
            attempt: None,
            key: None,
            stopwatch: None,
            waker: self.ready.add(task),
        });
        slot
    }

    /// Takes the slot of the [next frame](Self::next_frame). Its call begins when it is polled.
    #[inline]
    pub(super) fn start(&mut self, attempt: Attempt) -> usize {
        let place = self.idle.pop_front().expect("the frame has a slot");
        let slot = &mut self.slots[place];
        slot.interrupt.set(None);
        (slot.key, slot.attempt) = (attempt.key(), Some(attempt));
        slot.future.set(slot.frame.take().map(&self.run_call));
        self.untimed.push(place);
        place
    }

    /// Polls one call. A success is offered to `follow`, which either gives it back, or loads the
    /// frame with another call that then begins in the same slot.
    #[inline(always)]
    pub(super) fn poll(
        &mut self,
        place: usize,
        mut follow: impl FnMut(&mut Frame<W>, &mut Attempt, W::Out) -> Option<W::Out>,
    ) -> Option<Completion<W::Out>> {
        let slot = &mut self.slots[place];
        let (attempt, mut cx) = (slot.attempt.as_mut()?, Context::from_waker(&slot.waker));
        let (frame, result) = loop {
            let future = slot.future.as_mut().as_pin_mut()?;
            let polled = match slot.key {
                None => future.poll(&mut cx),
                Some(_) => with_expected_key(&mut slot.key, || future.poll(&mut cx)),
            };
            match polled {
                Poll::Pending => {
                    if let Some(note) = Note::under(&slot.waker) {
                        // It is timed from now, if it has only just begun.
                        let timeout = self.env.config.timeout;
                        let new = || Stopwatch::new(Instant::now(), timeout);
                        slot.stopwatch.get_or_insert_with(new).excuse(Some(note));
                    }
                    return None;
                }
                Poll::Ready((Some(mut owned), Ok(output))) => {
                    if let Some(output) = follow(&mut owned.frame, attempt, output) {
                        break (Some(owned), Ok(output));
                    }
                    slot.future.set(Some((self.run_call)(owned)));
                    if slot.stopwatch.take().is_some() {
                        // It may have succeeded just as it ran out of time.
                        slot.interrupt.set(None);
                        self.untimed.push(place);
                    }
                }
                Poll::Ready(returned) => break returned,
            }
        };
        slot.future.set(None);
        if frame.is_some() {
            self.idle.push_back(place);
        }
        (slot.frame, slot.stopwatch) = (frame, None);
        Some(Completion {
            slot: place,
            attempt: slot.attempt.take()?,
            result,
        })
    }

    /// Interrupts each call for which `choose` gives a reason, and returns their slots, to be polled.
    fn interrupt(
        &mut self,
        mut choose: impl FnMut(&mut Option<Stopwatch>, u64) -> Option<Interrupt>,
    ) -> Vec<usize> {
        let chosen = self
            .slots
            .iter_mut()
            .enumerate()
            .filter_map(|(place, slot)| {
                let interrupt = choose(&mut slot.stopwatch, slot.attempt.as_ref()?.index)?;
                slot.interrupt.set(Some(interrupt));
                Some(place)
            });
        chosen.collect()
    }

    pub(super) fn cancel(&mut self, cancel: Cancel) -> Vec<usize> {
        self.interrupt(|_, _| Some(Interrupt::Cancel(cancel)))
    }

    /// Interrupts the calls for items before this index.
    pub(super) fn expire(&mut self, before: u64) -> Vec<usize> {
        self.interrupt(|_, index| (index < before).then_some(Interrupt::Timeout))
    }

    /// Interrupts the calls that have run out of time, and warns of slow ones.
    pub(super) fn time_out(&mut self, clock: &mut Clock) -> Vec<usize> {
        if self.in_flight() == 0 || self.due.is_none_or(|due| due > clock.now()) {
            return Vec::new();
        }
        let (env, mut due) = (self.env.clone(), None);
        let timed_out = self.interrupt(|stopwatch, index| {
            let Ok(warning) = stopwatch.as_mut()?.check(clock.now()) else {
                return Some(Interrupt::Timeout);
            };
            warning.into_iter().for_each(|it| env.emit(it.index(index)));
            due = earliest(due, stopwatch.map(|it| it.due()));
            None
        });
        self.due = due;
        timed_out
    }

    /// Starts the stopwatches of new calls, and says when the next is due. The clock is read after
    /// the calls began, so no timeout is early.
    pub(super) fn start_stopwatches(
        &mut self,
        fast_until: Option<Instant>,
        has_rung: bool,
    ) -> Option<Instant> {
        if self.in_flight() == 0 {
            self.untimed.clear();
            return None;
        } else if !self.untimed.is_empty() {
            self.untimed_until = self.untimed_until.or(fast_until).filter(|_| !has_rung);
            if self.untimed_until.is_some() {
                return earliest(self.due, self.untimed_until);
            }
            let stopwatch = Stopwatch::new(Instant::now(), self.env.config.timeout);
            for place in self.untimed.drain(..) {
                let slot = &mut self.slots[place];
                slot.stopwatch =
                    (slot.attempt.as_ref()).map(|_| slot.stopwatch.unwrap_or(stopwatch));
                self.due = earliest(self.due, slot.stopwatch.map(|it| it.due()));
            }
        }
        self.due
    }
}
