//! Where a source sends its items. Every way of sending comes down to [`Output::put`] or a burst.

use std::error::Error;
use std::future::poll_fn;
use std::pin::pin;
use std::task::Poll;
use std::{fmt, io, mem};

use tokio::runtime::Handle;
use tokio::task::coop::has_budget_remaining;
use tokio::time::sleep;
use tracing::level_filters::LevelFilter;
use tracing::span::Id;
use tracing::{Span, dispatcher};

use super::outbox::Outbox;
use crate::failure::{DynError, Failure, Verdict, Wrapper};
use crate::flow::{Burst, Chunk, TICK};
use crate::identity::Identity;
use crate::run::{NO_POSITIONS, NodeEnv, NodeError};
use crate::settle::ItemMeta;
use crate::sync::{Arc, Mutex, lock};

/// The run is stopping, so the item was not taken. A source should return when it gets this, with
/// `?` or otherwise; that is never a failure.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Closed;

impl fmt::Display for Closed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the run is stopping")
    }
}

impl Error for Closed {}

impl From<Closed> for io::Error {
    fn from(closed: Closed) -> Self {
        Self::new(io::ErrorKind::BrokenPipe, closed)
    }
}

/// Where a source sends its items. `Raw` is the type of a record that it cannot turn into one.
///
/// The `tracing` span in which an item is sent goes with it: its calls in later nodes run in that
/// span, which stays open until the item is settled.
///
/// A source that is waiting for anything else when the run stops is dropped at that point.
pub struct Output<T, Raw = String> {
    pub(super) outbox: Arc<Mutex<Outbox<T, Raw>>>,
    /// How many more items may be sent before room is asked for again, out of how many.
    pub(super) credit: usize,
    granted: usize,
    pub(super) burst: Burst,
    /// The job has a checkpoint, and the items that are being sent have no positions.
    lacks_positions: bool,
    /// The span that the run was started in, which every call is in already.
    run_span: Option<Id>,
    pub(crate) env: Arc<NodeEnv>,
}

impl<T, Raw> Output<T, Raw> {
    pub(crate) fn new(outbox: Arc<Mutex<Outbox<T, Raw>>>, env: &Arc<NodeEnv>) -> Self {
        Self {
            outbox,
            credit: 0,
            granted: 0,
            burst: Burst::new(env.run.started),
            lacks_positions: env.run.checkpoint.is_some(),
            run_span: Span::current().id(),
            env: env.clone(),
        }
    }

    /// Sends one item, first waiting for room if the next node is behind.
    ///
    /// A `send` that is dropped before it has completed, as in a `select!`, has not sent its item.
    #[inline]
    pub fn send(&mut self, item: T) -> impl Future<Output = Result<(), Closed>> {
        self.put(item, || None)
    }

    /// Sends an item with an identity, so that its [keys](crate::Context::key) outlast this run.
    pub fn send_as(
        &mut self,
        item: T,
        identity: impl Into<Identity>,
    ) -> impl Future<Output = Result<(), Closed>> {
        let meta = ItemMeta {
            identity: Some(self.env.identity.plus(identity)),
            ..ItemMeta::default()
        };
        self.put(item, move || Some(meta))
    }

    /// Reports a malformed record, which meets the source's `on_item_failure`.
    ///
    /// With `fail`, the default, this fails the run and returns [`Closed`].
    pub fn reject(
        &mut self,
        raw: impl Into<Raw>,
        error: impl Into<Box<DynError>>,
    ) -> impl Future<Output = Result<(), Closed>> {
        self.put_rejected(raw.into(), error.into(), || None)
    }

    /// [`send`](Self::send), for a source that is a plain function.
    ///
    /// # Panics
    ///
    /// If it is called from async code.
    pub fn blocking_send(&mut self, item: T) -> Result<(), Closed> {
        Handle::current().block_on(self.send(item))
    }

    /// [`reject`](Self::reject), for a source that is a plain function.
    ///
    /// # Panics
    ///
    /// If it is called from async code.
    pub fn blocking_reject(
        &mut self,
        raw: impl Into<Raw>,
        error: impl Into<Box<DynError>>,
    ) -> Result<(), Closed> {
        Handle::current().block_on(self.reject(raw, error))
    }

    /// Counts records that the source has read and left out on purpose, such as blank rows. The
    /// report shows them as skipped.
    pub fn count_skipped(&mut self, records: u64) {
        lock(&self.outbox).flush();
        self.env.counters.read.add(records);
        self.env.counters.skipped.add(records);
    }

    /// Says how much of the input has been read, in any unit, for a [`Monitor`](crate::Monitor).
    pub fn progress(&mut self, done: u64, total: u64) {
        self.env.counters.input_done.set(done);
        self.env.counters.input_total.set(total);
    }

    #[cfg(feature = "checkpoint")]
    pub(crate) fn reclaim(&self, spent: &mut Vec<T>) {
        lock(&self.outbox).delivery.outlet.reclaim(spent);
    }

    #[cfg(feature = "checkpoint")]
    pub(crate) fn has_sent(&self) -> bool {
        lock(&self.outbox).flush();
        self.env.counters.read.get() > 0
    }

    #[cfg(feature = "checkpoint")]
    pub(crate) fn gives_positions(&mut self, gives: bool) {
        self.lacks_positions = !gives && self.env.run.checkpoint.is_some();
        self.granted -= mem::take(&mut self.credit);
    }

    #[inline]
    pub(crate) async fn put(
        &mut self,
        item: T,
        meta: impl FnOnce() -> Option<ItemMeta>,
    ) -> Result<(), Closed> {
        if self.credit == 0 || self.env.run.is_stopping() {
            self.wait_for_room().await?;
        }
        let mut outbox = lock(&self.outbox);
        outbox.chunk().push(item, meta().as_ref());
        if is_listened_to() {
            let last = outbox.chunk().len() - 1;
            self.put_in_span(outbox.chunk(), last);
        }
        self.credit -= 1;
        if self.credit == 0 {
            outbox.flush();
        }
        Ok(())
    }

    /// Waits for room, and has `fill` push at most that many items under one lock. Says whether it
    /// pushed that many.
    pub(crate) async fn put_burst(
        &mut self,
        fill: impl FnOnce(&mut Chunk<T>, usize),
    ) -> Result<bool, Closed> {
        self.wait_for_room().await?;
        let (room, mut outbox) = (mem::take(&mut self.credit), lock(&self.outbox));
        fill(outbox.chunk(), room);
        if is_listened_to() {
            self.put_in_span(outbox.chunk(), 0);
        }
        self.granted = outbox.chunk().len();
        outbox.flush();
        Ok(self.granted == room)
    }

    /// The record is at fault, whatever its error, unless that says that it may have been written.
    pub(crate) async fn put_rejected(
        &mut self,
        raw: Raw,
        error: Box<DynError>,
        meta: impl FnOnce() -> Option<ItemMeta>,
    ) -> Result<(), Closed> {
        self.wait_for_room().await?;
        let mut failure = Failure::new::<_, Wrapper>(error);
        if failure.verdict() != Verdict::Unknown {
            failure = failure.into_verdict(Verdict::Permanent);
        }
        (self.credit, self.granted) = (0, 1);
        let mut meta = meta();
        if let Some(span) = self.items_span() {
            self.env.run.ledger.put_in_span(&mut meta, span);
        }
        lock(&self.outbox).reject(raw, failure, meta)
    }

    /// Has the items from `first` on carry the span in which they are being sent, if there is one.
    #[inline(never)]
    fn put_in_span(&self, chunk: &mut Chunk<T>, first: usize) {
        if let Some(span) = self.items_span() {
            chunk.metas.resize(chunk.len(), None);
            for meta in &mut chunk.metas[first..] {
                self.env.run.ledger.put_in_span(meta, span.clone());
            }
        }
    }

    fn items_span(&self) -> Option<Span> {
        let current = dispatcher::get_default(|it| it.current_span().id().cloned())?;
        (Some(current) != self.run_span).then(|| {
            self.env.trace_followers();
            Span::current()
        })
    }

    /// Waits for something other than room, as a part of sending.
    #[cold]
    pub(crate) async fn wait_for(&mut self, wait: impl Future<Output = ()>) -> Result<(), Closed> {
        let mut wait = pin!(wait);
        poll_fn(|cx| match wait.as_mut().poll(cx) {
            Poll::Ready(()) => Poll::Ready(Ok(())),
            Poll::Pending => lock(&self.outbox).poll_room(true, cx).map_ok(drop),
        })
        .await
    }

    /// All waiting comes before an item is taken, so that sending is cancel-safe.
    pub(super) async fn wait_for_room(&mut self) -> Result<(), Closed> {
        self.burst
            .spend(mem::take(&mut self.granted) - mem::take(&mut self.credit));
        if !self.env.config.blocking {
            let (outbox, mut yielding) = (&self.outbox, pin!(self.burst.maybe_yield(false)));
            poll_fn(|cx| {
                let polled = yielding.as_mut().poll(cx);
                lock(outbox).sending = polled.is_pending();
                polled
            })
            .await;
            if !has_budget_remaining() && lock(outbox).told {
                // A body that ignores `Closed` must let time pass, so that it can be dropped.
                sleep(TICK).await;
            }
        }
        if self.lacks_positions {
            let refusal = || NodeError::invalid(NO_POSITIONS);
            lock(&self.outbox).error.get_or_insert_with(refusal);
        }
        let mut polls = 0;
        let room = poll_fn(|cx| {
            polls += 1;
            lock(&self.outbox).poll_room(false, cx)
        });
        let room = room.await?;
        if polls > 1 {
            self.burst.begin_again();
        }
        // Nothing sees a plain function wait, so each of its items is handed on at once.
        let burst = if self.env.config.blocking {
            1
        } else {
            self.burst.left()
        };
        (self.granted, self.credit) = (room.min(burst), room.min(burst));
        Ok(())
    }
}

#[inline(always)]
fn is_listened_to() -> bool {
    LevelFilter::current() != LevelFilter::OFF
}

impl<T, Raw> fmt::Debug for Output<T, Raw> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Output").field(&self.env.name).finish()
    }
}
