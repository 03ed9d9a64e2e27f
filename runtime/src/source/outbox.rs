//! What a source's body shares with its task, which hands items on whenever the body waits.

use std::task::{Context, Poll, Waker};

use super::Closed;
use crate::call::Delivery;
use crate::failure::{Failure, Verdict};
use crate::flow::{Chunk, End};
use crate::run::{NodeEnv, NodeError};
use crate::schedule::Failed;
use crate::settle::ItemMeta;

pub(crate) struct Outbox<T, Raw> {
    pub(super) delivery: Delivery<Raw, T>,
    /// The body has been told that the run is stopping.
    pub(super) told: bool,
    /// The body was last seen waiting in a `send`, where it will be told.
    pub(super) sending: bool,
    /// A rejected record, or a lack of positions, has failed the node.
    pub(super) error: Option<NodeError>,
    /// A plain function's thread, while it waits for room. A stop wakes only tasks.
    pub(super) thread: Option<Waker>,
}

impl<T, Raw> Outbox<T, Raw> {
    pub(super) fn new(delivery: Delivery<Raw, T>) -> Self {
        Self {
            delivery,
            told: false,
            sending: false,
            error: None,
            thread: None,
        }
    }

    fn env(&self) -> &NodeEnv {
        &self.delivery.outlet.env
    }

    #[inline]
    pub(crate) fn chunk(&mut self) -> &mut Chunk<T> {
        &mut self.delivery.outlet.chunk
    }

    pub(super) fn flush(&mut self) {
        let outlet = &mut self.delivery.outlet;
        outlet.env.counters.read.add(outlet.chunk.len() as u64);
        outlet.flush();
    }

    /// Carries out the rejections that a later record, or a while with none, has confirmed.
    pub(super) fn poll_rejected(&mut self, cx: &mut Context<'_>) {
        let sent = self.env().counters.delivered.get();
        self.delivery.set_aside.poll(sent, true, cx);
    }

    /// How many items may be sent before asking again. With `held_back`, it only looks for a stop.
    pub(super) fn poll_room(
        &mut self,
        held_back: bool,
        cx: &Context<'_>,
    ) -> Poll<Result<usize, Closed>> {
        self.flush();
        let sent = self.env().counters.delivered.get();
        self.delivery.set_aside.release(sent);
        let room = if held_back { 0 } else { self.delivery.room(cx) };
        self.told |= self.must_stop();
        self.sending = room == 0;
        if self.told {
            return Poll::Ready(Err(Closed));
        } else if room > 0 {
            return Poll::Ready(Ok(room));
        }
        self.thread = self.env().config.blocking.then(|| cx.waker().clone());
        Poll::Pending
    }

    pub(super) fn reject(
        &mut self,
        raw: Raw,
        failure: Failure,
        meta: Option<ItemMeta>,
    ) -> Result<(), Closed> {
        self.flush();
        let counters = &self.env().counters;
        counters
            .unknown
            .add((failure.verdict() == Verdict::Unknown).into());
        let (failed, sent) = (
            Failed::once(counters.read.get(), failure),
            counters.delivered.get(),
        );
        counters.read.add(1);
        if self.env().config.blocking && !self.delivery.set_aside.is_holding() {
            // The task keeps the time for which the record is held.
            self.env().run.wake_all();
        }
        let rejected = self
            .delivery
            .set_aside
            .reject(failed, Some(raw), meta, sent);
        rejected.map_err(|error| {
            (self.error, self.told) = (Some(error), true);
            Closed
        })
    }

    pub(super) fn must_stop(&self) -> bool {
        self.env().run.is_stopping() || self.delivery.is_closed() || self.error.is_some()
    }

    pub(super) fn end(&mut self, end: End) {
        self.flush();
        self.delivery.end(end);
    }
}
