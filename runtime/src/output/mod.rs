//! A source's outlet.

mod drain;
mod tracked;

use std::future::poll_fn;
use std::{fmt, io};

use tokio::runtime::Handle;
pub use tracked::Tracked;

use crate::cause::{DynError, Wrapper};
use crate::engine::{Env, NO_POSITIONS, Outbox, Pace};
use crate::failure::Failure;
use crate::identity::Identity;
use crate::settle::Ticket;
use crate::sync::{Arc, Mutex, lock};
use crate::verdict::Verdict;

/// The run is stopping, so the item was not taken. A source should return when it gets this, with
/// `?` or otherwise; that is never a failure.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error("the run is stopping")]
pub struct Closed;

impl From<Closed> for io::Error {
    fn from(closed: Closed) -> Self {
        Self::new(io::ErrorKind::BrokenPipe, closed)
    }
}

/// Where a source sends its items. `Raw` is the type of a record that it cannot turn into one.
///
/// A source that is waiting for anything else when the run stops is dropped at that point.
pub struct Output<T, Raw = String> {
    outbox: Arc<Mutex<Outbox<T, Raw>>>,
    /// How many more items may be sent before room is asked for again, out of how many.
    credit: usize,
    granted: usize,
    pace: Pace,
    /// The job has a checkpoint, and the items that are being sent have no positions.
    lacks_positions: bool,
    pub(crate) env: Arc<Env>,
}

impl<T, Raw> Output<T, Raw> {
    pub(crate) fn new(outbox: Arc<Mutex<Outbox<T, Raw>>>, env: &Arc<Env>) -> Self {
        Self {
            outbox,
            credit: 0,
            granted: 0,
            pace: Pace::new(env.run.started),
            lacks_positions: env.run.journal.is_some(),
            env: env.clone(),
        }
    }

    /// Sends one item, first waiting for room if the next node is behind.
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
        let ticket = Ticket {
            identity: Some(self.env.identity.plus(identity)),
            ..Ticket::default()
        };
        self.put(item, move || Some(ticket))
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
    pub(crate) fn has_sent(&self) -> bool {
        lock(&self.outbox).flush();
        self.env.counters.read.get() > 0
    }

    #[cfg(feature = "checkpoint")]
    pub(crate) fn gives_positions(&mut self, gives: bool) {
        self.lacks_positions = !gives && self.env.run.journal.is_some();
        self.granted -= std::mem::take(&mut self.credit);
    }

    #[inline]
    pub(crate) async fn put(
        &mut self,
        item: T,
        ticket: impl FnOnce() -> Option<Ticket>,
    ) -> Result<(), Closed> {
        if self.credit == 0 || self.env.run.is_stopping() {
            self.wait_for_room().await?;
        }
        lock(&self.outbox).push(item, ticket().as_ref());
        self.credit -= 1;
        if self.credit == 0 {
            self.hand_on().await;
        }
        Ok(())
    }

    /// Waits for room, and has `fill` push at most that many items under one lock. It returns how
    /// many it pushed.
    #[cfg(feature = "checkpoint")]
    pub(crate) async fn put_burst(
        &mut self,
        fill: impl FnOnce(&mut Outbox<T, Raw>, usize) -> usize,
    ) -> Result<(), Closed> {
        self.wait_for_room().await?;
        self.granted = fill(&mut lock(&self.outbox), std::mem::take(&mut self.credit));
        self.hand_on().await;
        Ok(())
    }

    pub(crate) async fn put_rejected(
        &mut self,
        raw: Raw,
        error: Box<DynError>,
        ticket: impl FnOnce() -> Option<Ticket>,
    ) -> Result<(), Closed> {
        self.wait_for_room().await?;
        let failure = Failure::with::<_, Wrapper>(error, Verdict::Permanent);
        (self.credit, self.granted) = (0, 1);
        lock(&self.outbox).reject(raw, failure, ticket())?;
        self.hand_on().await;
        Ok(())
    }

    async fn wait_for_room(&mut self) -> Result<(), Closed> {
        self.pace.spend(self.granted - self.credit);
        (self.credit, self.granted) = (0, 0);
        if self.lacks_positions {
            lock(&self.outbox).refuse(NO_POSITIONS);
        }
        let room = poll_fn(|cx| lock(&self.outbox).poll_room(cx)).await?;
        // Nothing sees a plain function wait, so each of its items is handed on at once.
        let burst = if self.env.config.blocking {
            1
        } else {
            self.pace.left().max(1)
        };
        self.granted = room.min(burst);
        self.credit = self.granted;
        Ok(())
    }

    async fn hand_on(&mut self) {
        lock(&self.outbox).flush();
        self.pace.spend(std::mem::take(&mut self.granted));
        if !self.env.config.blocking {
            self.pace.breathe(false).await;
        }
    }
}

impl<T, Raw> fmt::Debug for Output<T, Raw> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Output").field(&self.env.name).finish()
    }
}
