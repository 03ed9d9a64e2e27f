//! The task of a source.

use std::future::poll_fn;
use std::pin::Pin;
use std::task::{Context, Poll, Waker};
use std::thread;

use tokio::runtime::Handle;
use tokio::sync::oneshot;
use tokio::time::Instant;

use super::gauges::Trouble;
use super::lane::{Cut, Lane, left_running};
use super::link::End;
use super::rejects::{Failed, Rejects};
use super::setup::{NodeRetries, discard};
use super::task::{Closer, closer};
use super::{DRAIN, Env, Moment, Outlet, Sender, Task, Worker};
use crate::dead_letter::DeadLetter;
use crate::error::{Halt, RunErrorKind};
use crate::event::{Event, EventKind};
use crate::failure::Failure;
use crate::output::{Closed, Output};
use crate::settle::Ticket;
use crate::sync::{Arc, Mutex, lock};
use crate::time::Alarm;
use crate::verdict::Verdict;

/// What a source's [`Output`] shares with its task, which hands items on whenever the body waits.
pub(crate) struct Outbox<T, Raw> {
    outlet: Outlet<T>,
    rejects: Rejects<Raw>,
    /// The body has been told that the run is stopping.
    told: bool,
    /// A rejected record has failed the node.
    halt: Option<Halt>,
    /// A plain function's thread, while it waits for room. A stop wakes only tasks.
    thread: Option<Waker>,
    env: Arc<Env>,
}

impl<T, Raw> Outbox<T, Raw> {
    #[inline]
    pub(crate) fn push(&mut self, item: T, ticket: Option<&Ticket>) {
        self.outlet.push(item, ticket);
    }

    pub(crate) fn extend(&mut self, items: impl Iterator<Item = T>) -> usize {
        self.outlet.extend(items)
    }

    pub(crate) fn flush(&mut self) {
        self.env.counters.read.add(self.outlet.buffered() as u64);
        self.outlet.flush();
    }

    /// How many items may be sent before asking again.
    pub(crate) fn poll_room(&mut self, cx: &Context<'_>) -> Poll<Result<usize, Closed>> {
        self.flush();
        let room = if self.rejects.has_room(cx) {
            self.outlet.room(cx)
        } else {
            0
        };
        if self.must_stop() {
            self.told = true;
            return Poll::Ready(Err(Closed));
        }
        if room == 0 {
            self.thread = self.env.config.blocking.then(|| cx.waker().clone());
            Poll::Pending
        } else {
            Poll::Ready(Ok(room))
        }
    }

    pub(crate) fn reject(
        &mut self,
        raw: Raw,
        failure: Failure,
        ticket: Option<Ticket>,
    ) -> Result<(), Closed> {
        self.flush();
        let failed = Failed {
            index: self.env.counters.read.get(),
            item: Some(raw),
            ticket,
            failure,
            attempts: 1,
        };
        self.env.counters.read.add(1);
        let fate = self.env.config.on_item_failure;
        if let Err(kind) = self.rejects.admit(fate, &failed.failure, 1) {
            (self.halt, self.told) = (Some(failed.halt(kind)), true);
            return Err(Closed);
        }
        self.rejects.deliver(fate, failed);
        Ok(())
    }

    /// Fails the node on its options.
    pub(crate) fn refuse(&mut self, problem: &'static str) {
        self.halt.get_or_insert_with(|| Halt::invalid(problem));
    }

    fn must_stop(&self) -> bool {
        self.env.run.is_stopping()
            || self.outlet.is_closed()
            || self.rejects.is_closed()
            || self.halt.is_some()
    }

    fn end(&mut self, end: End) {
        self.flush();
        self.outlet.end(end);
        self.rejects.end(end);
    }
}

pub(crate) fn source<T, Raw, W>(
    worker: W,
    output: Sender<T>,
    letters: Option<Sender<DeadLetter<Raw>>>,
    env: &Arc<Env>,
) -> impl Task + use<T, Raw, W>
where
    T: Send + 'static,
    Raw: Send + 'static,
    W: Worker<In = Output<T, Raw>, Out = ()>,
{
    let outbox = Arc::new(Mutex::new(Outbox {
        outlet: Outlet::new(Some(output), env),
        rejects: Rejects::new(letters, env),
        told: false,
        halt: None,
        thread: None,
        env: env.clone(),
    }));
    let mut lane = Lane::new(worker, env);
    lane.item = Some(Output::new(outbox.clone(), env));
    Source {
        lane: Some(lane),
        outbox,
        complete: false,
        env: env.clone(),
    }
}

struct Source<T, Raw, W: Worker> {
    /// `None` while the body is on another thread.
    lane: Option<Lane<W>>,
    outbox: Arc<Mutex<Outbox<T, Raw>>>,
    complete: bool,
    env: Arc<Env>,
}

impl<T, Raw, W> Source<T, Raw, W>
where
    T: Send + 'static,
    Raw: Send + 'static,
    W: Worker<In = Output<T, Raw>, Out = ()>,
{
    /// Runs the body once. It is dropped where it waits when the run stops, unless it has been told
    /// so by `Closed`, and may be tidying up.
    async fn read(&mut self) -> Result<(), Failure> {
        let (outbox, env) = (&*self.outbox, &*self.env);
        let (mut alarm, mut drain_until) = (Alarm::default(), None);
        let mut waiting = |cx: &mut Context<'_>| {
            let mut outbox = lock(outbox);
            outbox.flush();
            if !outbox.must_stop() {
                return None;
            }
            if let Some(thread) = outbox.thread.take() {
                thread.wake();
            }
            let until = *drain_until.get_or_insert_with(|| Instant::now() + DRAIN);
            let patient = (outbox.told || env.config.blocking) && !env.run.is_cut_off();
            (!patient || alarm.rang(until, cx)).then_some(Cut::Now)
        };
        if let Some(lane) = self.lane.as_mut().filter(|_| !env.config.blocking) {
            return lane.attempt(waiting).await;
        }

        // Not the blocking pool: a source can run for days, and would keep a paused clock still.
        let (sender, mut receiver) = oneshot::channel();
        let (mut lane, runtime) = (self.lane.take(), Handle::current());
        thread::Builder::new().spawn(move || {
            let _entered = runtime.enter();
            let result = lane.as_mut().map_or(Ok(()), |lane| lane.attempt_now());
            drop(sender.send((lane, result)));
        })?;
        let result;
        (self.lane, result) = poll_fn(|cx| match Pin::new(&mut receiver).poll(cx) {
            Poll::Ready(ended) => Poll::Ready(ended.map_err(Failure::from)),
            Poll::Pending => match waiting(cx).and_then(|cut| left_running(cut, env)) {
                Some(failure) => Poll::Ready(Err(failure)),
                None => Poll::Pending,
            },
        })
        .await?;
        result
    }

    /// Waits until every node is set up. `false` means that the run stopped first.
    async fn start_together(env: &Env) -> bool {
        env.run.node_is_set_up();
        poll_fn(
            |_| match (env.run.is_stopping(), env.run.all_are_set_up()) {
                (false, false) => Poll::Pending,
                (stopping, _) => Poll::Ready(!stopping),
            },
        )
        .await
            && env.run.record(Moment::Start).await
    }
}

/// Whether the failure of a source that was stopped is only that stop, and not one of its tidying up.
fn follows_from_stop(failure: &Failure, env: &Env) -> bool {
    if failure.is_cut_off() {
        return !failure.is_cut_off_in_doubt();
    }
    let closed = failure.downcast_ref::<Closed>().is_some();
    // `Closed` may have been turned into text or into a variant with no source, which no rule knows.
    let unrecognised = failure.verdict() == Verdict::Permanent;
    if unrecognised && !closed {
        env.emit(Event::failed(EventKind::Ignored, failure, 1));
    }
    unrecognised || (closed && failure.verdict() != Verdict::Fatal)
}

impl<T, Raw, W> Task for Source<T, Raw, W>
where
    T: Send + 'static,
    Raw: Send + 'static,
    W: Worker<In = Output<T, Raw>, Out = ()>,
{
    async fn work(&mut self) -> Result<(), Halt> {
        let env = self.env.clone();
        let mut retries = NodeRetries::default();
        let mut started = false;
        while let Some(lane) = &mut self.lane {
            if started {
                discard(&mut lane.worker, &env).await;
            }
            if !retries.set_up(&mut lane.worker, &env).await? {
                break;
            }
            started = started || Self::start_together(&env).await;
            if !started {
                break;
            }

            env.counters.set_trouble(Trouble::None);
            if env.run.journal.as_ref().is_some_and(|it| it.has_read_all()) {
                self.complete = true;
                break;
            }

            let result = self.read().await;
            let told = {
                let mut outbox = lock(&self.outbox);
                outbox.flush();
                outbox.halt.take().map_or(Ok(outbox.told), Err)?
            };
            let Err(failure) = result else {
                self.complete = !told;
                break;
            };
            let read = env.counters.read.get();
            let stopped = told || failure.is_cut_off();
            if stopped && follows_from_stop(&failure, &env) {
                break;
            } else if read > 0 || stopped {
                return Err(Halt {
                    index: Some(read),
                    attempts: 1,
                    ..Halt::new(RunErrorKind::Failed, failure)
                });
            }
            retries
                .back_off(RunErrorKind::Failed, failure, &env)
                .await?;
        }
        Ok(())
    }

    fn finish(self) -> Option<Closer> {
        let end = if self.complete {
            End::Complete
        } else {
            End::Interrupted
        };
        if !self.complete && self.env.run.is_stopping() {
            self.env.run.note_input_left();
        }
        lock(&self.outbox).end(end);
        self.lane.map(|lane| closer(lane.worker))
    }
}
