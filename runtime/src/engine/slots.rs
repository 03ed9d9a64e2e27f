//! A node's calls in flight. Each slot is made once, with its waker, and used again and again.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::pin::Pin;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use tokio::time::Instant;

use super::gauges::Trouble;
use super::lane::{Cut, Lane};
use super::offload::{Backlog, offload};
use super::setup::NodeRetries;
use super::woken::Woken;
use super::{Env, Worker};
use crate::error::Halt;
use crate::failure::Failure;
use crate::sync::{Arc, AtomicU8, Ordering};
use crate::time::{Clock, after, earliest};

/// A lane, and the means to reach it while a future owns it.
pub(super) struct Seat<W: Worker> {
    pub(super) lane: Lane<W>,
    pub(super) cut: Order,
    pub(super) slot: usize,
    pub(super) backlog: Option<Arc<Backlog<W::In, W::Out>>>,
}

#[derive(Clone, Default)]
pub(super) struct Order(Arc<AtomicU8>);

impl Order {
    #[inline]
    fn set(&self, cut: Option<Cut>) {
        self.0
            .store(cut.map_or(0, |it| it as u8), Ordering::Relaxed);
    }

    #[inline]
    pub(super) fn get(&self) -> Option<Cut> {
        match self.0.load(Ordering::Relaxed) {
            0 => None,
            1 => Some(Cut::IfHarmless),
            2 => Some(Cut::Timeout),
            _ => Some(Cut::Now),
        }
    }
}

/// A call's result, and its seat unless that is stuck on another thread.
pub(super) type Landed<W> = (Option<Box<Seat<W>>>, Result<<W as Worker>::Out, Failure>);

/// Names the type of [`fly`]'s future.
pub(super) trait Launch<W: Worker>:
    Fn(Box<Seat<W>>) -> Self::Flight + Send + 'static
{
    type Flight: Future<Output = Landed<W>> + Send;
}

impl<W: Worker, L, F> Launch<W> for L
where
    L: Fn(Box<Seat<W>>) -> F + Send + 'static,
    F: Future<Output = Landed<W>> + Send,
{
    type Flight = F;
}

pub(super) async fn fly<W: Worker>(mut seat: Box<Seat<W>>) -> Landed<W> {
    if W::NEVER_WAITS && seat.lane.cx.env.config.blocking {
        return offload(seat).await;
    }
    let Seat { lane, cut, .. } = &mut *seat;
    let result = lane.attempt(|_| cut.get()).await;
    (Some(seat), result)
}

/// A call that has ended. Its item and tickets are still in the slot's [lane](Slots::lane).
pub(super) struct Landing<Out, Job> {
    pub(super) slot: usize,
    pub(super) job: Job,
    pub(super) result: Result<Out, Failure>,
}

pub(super) struct Slots<W: Worker, L: Launch<W>, Job> {
    /// With concurrency 1 this moves into the only slot. Otherwise each slot has a fork of it.
    worker: Option<W>,
    launch: L,
    slots: Vec<Slot<W, L::Flight, Job>>,
    /// First in, first out, so that calls that take equal time end in the order of their slots.
    idle: VecDeque<usize>,
    in_flight: usize,
    woken: Woken,
    task: Waker,
    pub(super) backlog: Option<Arc<Backlog<W::In, W::Out>>>,
    /// Calls that began in this pass, and have no deadline yet.
    unstamped: Vec<usize>,
    /// No deadline is earlier than this.
    next_deadline: Option<Instant>,
    timeout: Option<Duration>,
    env: Arc<Env>,
}

struct Slot<W: Worker, F, Job> {
    seat: Option<Box<Seat<W>>>,
    flight: Pin<Box<Option<F>>>,
    job: Option<Job>,
    deadline: Option<Instant>,
    cut: Order,
    waker: Waker,
}

impl<W: Worker, L: Launch<W>, Job> Slots<W, L, Job> {
    pub(super) fn new(worker: W, launch: L, env: &Arc<Env>) -> Self {
        Self {
            worker: Some(worker),
            launch,
            slots: Vec::new(),
            idle: VecDeque::new(),
            in_flight: 0,
            woken: Woken::default(),
            task: Waker::noop().clone(),
            backlog: None,
            unstamped: Vec::new(),
            next_deadline: None,
            timeout: env.config.timeout,
            env: env.clone(),
        }
    }

    /// Opens the node's resources. `Ok(false)` means that the run stopped first.
    pub(super) async fn set_up(&mut self) -> Result<bool, Halt> {
        self.task = poll_fn(|cx| Poll::Ready(cx.waker().clone())).await;
        let (Some(worker), env) = (&mut self.worker, &self.env) else {
            return Ok(false);
        };
        if !NodeRetries::default().set_up(worker, env).await? {
            return Ok(false);
        }
        if env.config.concurrency > 1 && worker.fork().is_none() {
            return Err(Halt::invalid(
                "`concurrency` must be 1 unless the node implements `fork`",
            ));
        }
        env.counters.set_trouble(Trouble::None);
        env.run.node_is_set_up();
        Ok(true)
    }

    /// Empties the slots and returns the worker, unless it is stuck on another thread.
    pub(super) fn recall(&mut self) -> &mut Option<W> {
        for seat in self.slots.drain(..).filter_map(|slot| slot.seat) {
            self.worker.get_or_insert(seat.lane.worker);
        }
        self.idle.clear();
        self.unstamped.clear();
        self.woken = Woken::default();
        &mut self.worker
    }

    #[inline]
    pub(super) fn in_flight(&self) -> usize {
        self.in_flight
    }

    /// How many more calls may be in flight.
    #[inline]
    pub(super) fn room(&self) -> usize {
        self.env.config.concurrency - self.in_flight
    }

    #[inline]
    pub(super) fn has_room(&self) -> bool {
        self.room() > 0
    }

    /// The lane that the next call will use. There must be room.
    #[inline]
    pub(super) fn next_lane(&mut self) -> &mut Lane<W> {
        let slot = match self.idle.front() {
            Some(&slot) => slot,
            None => self.grow(),
        };
        self.lane(slot).expect("an idle slot has its lane")
    }

    #[inline]
    pub(super) fn lane(&mut self, slot: usize) -> Option<&mut Lane<W>> {
        Some(&mut self.slots[slot].seat.as_mut()?.lane)
    }

    #[cold]
    fn grow(&mut self) -> usize {
        let worker = match self.env.config.concurrency {
            1 => self.worker.take(),
            _ => self.worker.as_ref().and_then(W::fork),
        };
        let lane = Lane::new(
            worker.expect("the node forked when it was set up"),
            &self.env,
        );
        let cut = Order::default();
        self.idle.push_back(self.slots.len());
        self.slots.push(Slot {
            cut: cut.clone(),
            seat: Some(Box::new(Seat {
                lane,
                cut,
                slot: self.slots.len(),
                backlog: self.backlog.clone(),
            })),
            flight: Box::pin(None),
            job: None,
            deadline: None,
            waker: self.woken.add(&self.task),
        });
        self.slots.len() - 1
    }

    /// Takes the slot whose lane was loaded through [`next_lane`](Self::next_lane). Its call begins
    /// when it is polled.
    #[inline]
    pub(super) fn start(&mut self, job: Job) -> usize {
        let place = self.idle.pop_front().expect("the lane has a slot");
        let slot = &mut self.slots[place];
        slot.cut.set(None);
        slot.job = Some(job);
        slot.flight.set(slot.seat.take().map(&self.launch));
        self.in_flight += 1;
        if self.timeout.is_some() {
            self.unstamped.push(place);
        }
        place
    }

    /// The thread of a call in flight has gone on to another item.
    pub(super) fn replace_job(&mut self, slot: usize, next: Job) -> Job {
        (self.slots[slot].job.replace(next)).expect("a call in flight has its job")
    }

    #[inline]
    pub(super) fn next_woken(&mut self) -> Option<usize> {
        self.woken.next()
    }

    #[inline]
    pub(super) fn is_mid_sweep(&self) -> bool {
        self.woken.is_mid_sweep()
    }

    pub(super) fn poll(&mut self, place: usize) -> Option<Landing<W::Out, Job>> {
        self.poll_reusing(place, |_, _, output| Some(output))
    }

    /// Offers a success to `reuse`, which either gives it back, or loads the lane and the job with
    /// another call that then begins in the same slot.
    #[inline(always)]
    pub(super) fn poll_reusing(
        &mut self,
        place: usize,
        mut reuse: impl FnMut(&mut Lane<W>, &mut Job, W::Out) -> Option<W::Out>,
    ) -> Option<Landing<W::Out, Job>> {
        let slot = &mut self.slots[place];
        let (job, mut cx) = (slot.job.as_mut()?, Context::from_waker(&slot.waker));
        let (seat, result) = loop {
            match slot.flight.as_mut().as_pin_mut()?.poll(&mut cx) {
                Poll::Pending => return None,
                Poll::Ready((Some(mut seat), Ok(output))) => {
                    if let Some(output) = reuse(&mut seat.lane, job, output) {
                        break (Some(seat), Ok(output));
                    }
                    slot.flight.set(Some((self.launch)(seat)));
                    if slot.deadline.take().is_some() {
                        self.unstamped.push(place);
                    }
                }
                Poll::Ready(landed) => break landed,
            }
        };
        slot.flight.set(None);
        slot.deadline = None;
        if seat.is_some() {
            self.idle.push_back(place);
        }
        slot.seat = seat;
        self.in_flight -= 1;
        Some(Landing {
            slot: place,
            job: slot.job.take()?,
            result,
        })
    }

    /// Cuts off every call that `cut` applies to.
    pub(super) fn cut(&mut self, cut: Cut) -> Vec<Landing<W::Out, Job>> {
        self.cut_where(cut, |_| true)
    }

    fn cut_where(
        &mut self,
        cut: Cut,
        chosen: impl Fn(Option<Instant>) -> bool,
    ) -> Vec<Landing<W::Out, Job>> {
        let landings = (0..self.slots.len()).filter_map(|place| {
            let slot = &self.slots[place];
            chosen(slot.deadline).then(|| slot.cut.set(Some(cut)))?;
            self.poll(place)
        });
        landings.collect()
    }

    /// Ends the calls that have run out of time.
    pub(super) fn time_out(&mut self, clock: &mut Clock) -> Vec<Landing<W::Out, Job>> {
        if self.in_flight == 0 || self.next_deadline.is_none_or(|next| next > clock.now()) {
            return Vec::new();
        }
        let now = clock.now();
        let landings = self.cut_where(Cut::Timeout, |deadline| {
            deadline.is_some_and(|at| at <= now)
        });
        self.next_deadline = self.slots.iter().filter_map(|slot| slot.deadline).min();
        landings
    }

    /// Gives this pass's new calls their deadline. It is read after they began, so never early.
    pub(super) fn stamp(&mut self, clock: &mut Clock) {
        if let Some(timeout) = self.timeout
            && !self.unstamped.is_empty()
        {
            if self.in_flight == 0 {
                return self.unstamped.clear();
            }
            clock.forget();
            let deadline = Some(after(clock.now(), timeout));
            for place in self.unstamped.drain(..) {
                let slot = &mut self.slots[place];
                slot.deadline = deadline.filter(|_| slot.job.is_some());
            }
            self.next_deadline = earliest(self.next_deadline, deadline);
        }
    }

    pub(super) fn next_deadline(&self) -> Option<Instant> {
        self.next_deadline.filter(|_| self.in_flight > 0)
    }
}
