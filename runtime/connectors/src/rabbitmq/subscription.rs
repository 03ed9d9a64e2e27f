//! A consumer on one channel, and the acknowledgements that go back over it.
//!
//! No fixed prefetch suits every pipeline. A large one lets a slow worker hoard what others could
//! do, and a small one starves a batch or a window that has to fill before anything is settled. So
//! it starts small, and doubles whenever the pipeline holds all that the broker may send. The
//! pipeline takes only what it has room for, and its own bounds are thus the bound.
//!
//! A pipeline that keeps up never holds that many, yet waits a round trip for each lot. Its acks are
//! then held back for a moment, which fills the prefetch and so makes it grow in the same way.

use std::mem;
use std::sync::{Mutex, MutexGuard};
use std::time::Duration;

use futures_util::future::join_all;
use futures_util::{FutureExt, StreamExt};
use lapin::message::Delivery;
use lapin::options::{BasicAckOptions, BasicCancelOptions, BasicConsumeOptions, BasicQosOptions};
use lapin::types::{AMQPValue, FieldTable, ShortString};
use lapin::{Channel, Consumer};
use steadline::Verdict;
use tokio::time::{Instant, sleep};

use super::error::Judged;
use super::link::Link;
use super::unacked::{Ack, Unacked};
use crate::Error;
use crate::kit;

const FIRST_PREFETCH: u16 = 256;

/// A prefetch below this grows if the pipeline gets through it in less than [`BRISK`].
const AMPLE_PREFETCH: u16 = 2048;
const BRISK: Duration = Duration::from_millis(100);

/// A source's connection.
pub struct Subscription {
    pub(super) link: Link,
    /// The connection on which copies are published, from when the first is due.
    pub(super) copies: tokio::sync::Mutex<Option<Link>>,
    feed: tokio::sync::Mutex<Option<Feed>>,
    acks: Mutex<Acks>,
    /// Held from working acks out to sending them, since a tag acknowledged twice closes a channel.
    turn: tokio::sync::Mutex<()>,
}

#[derive(Default)]
struct Acks {
    unacked: Unacked,
    /// How long the next are held back.
    delay: Option<Duration>,
}

struct Feed {
    consumer: Consumer,
    prefetch: u16,
    may_grow: bool,
    /// When the present lot of `prefetch` deliveries began, and how many of them have come.
    lot: (Instant, usize),
    /// The error that followed the last deliveries.
    end: Option<Error>,
}

impl Subscription {
    pub(super) fn new(link: Link) -> Self {
        Self {
            link,
            copies: tokio::sync::Mutex::default(),
            feed: tokio::sync::Mutex::default(),
            acks: Mutex::default(),
            turn: tokio::sync::Mutex::default(),
        }
    }

    fn acks(&self) -> MutexGuard<'_, Acks> {
        kit::lock(&self.acks)
    }

    /// The first call begins to consume. The pipeline must have taken every earlier delivery.
    pub(super) async fn next(
        &self,
        queue: &ShortString,
        limit: Option<u16>,
        room: usize,
    ) -> Result<Vec<Delivery>, Error> {
        let feed = &mut *self.feed.lock().await;
        let feed = match feed {
            Some(feed) => feed,
            None => {
                let prefetch = limit.unwrap_or(FIRST_PREFETCH);
                feed.insert(Feed {
                    consumer: consume(&self.link.channel, queue.clone(), prefetch).await?,
                    prefetch,
                    may_grow: limit.is_none(),
                    lot: (Instant::now(), 0),
                    end: None,
                })
            }
        };
        // Whatever the broker said, subscribing again shows whether it lasts.
        let passing = |error: Error| match error.code() {
            Some(_) => error.with_verdict(Verdict::Transient),
            None => error,
        };
        self.take(feed, room).await.map_err(passing)
    }

    async fn take(&self, feed: &mut Feed, room: usize) -> Result<Vec<Delivery>, Error> {
        let mut lot = Vec::new();
        feed.take_ready(&mut lot, room);
        if lot.is_empty() {
            feed.end.take().map_or(Ok(()), Err)?;
            if feed.may_grow && self.is_full(feed) {
                self.grow(feed).await?;
            }
            lot.push(received(feed.consumer.next().await)?);
            feed.take_ready(&mut lot, room);
        }
        let mut acks = self.acks();
        acks.unacked.arrived_up_to(lot[lot.len() - 1].delivery_tag);
        if feed.may_grow && feed.prefetch < AMPLE_PREFETCH {
            feed.lot.1 += lot.len();
            if feed.lot.1 > feed.prefetch.into() {
                let (began, _) = mem::replace(&mut feed.lot, (Instant::now(), 0));
                acks.delay = Some(began.elapsed()).filter(|&took| took < BRISK);
            }
        }
        Ok(lot)
    }

    fn is_full(&self, feed: &Feed) -> bool {
        self.acks().unacked.owed_to_consumer() >= feed.prefetch.into()
    }

    /// A consumer's prefetch cannot change, so another takes its place.
    async fn grow(&self, feed: &mut Feed) -> Result<(), Error> {
        // While no ack is sent the old consumer gets nothing, so the queue's order is kept.
        let _turn = self.turn.lock().await;
        if self.is_full(feed) {
            let channel = &self.link.channel;
            feed.prefetch = feed.prefetch.saturating_mul(2);
            // In this order, since a queue may be set to go with its last consumer.
            let new = consume(channel, feed.consumer.queue(), feed.prefetch).await?;
            cancel(channel, &feed.consumer).await?;
            if let Some(Ok(_)) = feed.consumer.next().await {
                let words = "the broker delivered more than the prefetch allows";
                return Err(Error::new(Verdict::Transient, words));
            }
            self.acks().unacked.consumer_replaced();
            (feed.consumer, feed.lot) = (new, (Instant::now(), 0));
        }
        Ok(())
    }

    pub(super) async fn acknowledge(&self, tags: impl Iterator<Item = u64>) {
        let delay = self.acks().delay.take();
        if let Some(delay) = delay {
            sleep(delay).await;
        }
        let _turn = self.turn.lock().await;
        let (acks, channel) = (self.acks().unacked.settle(tags), &self.link.channel);
        let send = |Ack { tag, multiple }| channel.basic_ack(tag, BasicAckOptions { multiple });
        // An ack fails only with its channel, whose consumer is told why.
        join_all(acks.into_iter().map(send)).await;
    }

    /// While a quorum queue is busy its acks wait in the broker's end of the channel, and are lost
    /// if that is closed. Cancelling the consumer sends them on, and waits for the queue.
    ///
    /// Returns the deliveries that were never read.
    pub(super) async fn cancel(&self) -> Vec<Delivery> {
        let mut unread = Vec::new();
        if let Some(mut feed) = self.feed.lock().await.take()
            && cancel(&self.link.channel, &feed.consumer).await.is_ok()
        {
            feed.take_ready(&mut unread, usize::MAX);
        }
        let last = unread.last().map_or(0, |it| it.delivery_tag);
        self.acks().unacked.arrived_up_to(last);
        unread
    }
}

impl Feed {
    fn take_ready(&mut self, lot: &mut Vec<Delivery>, room: usize) {
        while lot.len() < room
            && self.end.is_none()
            && let Some(next) = self.consumer.next().now_or_never()
        {
            match received(next) {
                Ok(delivery) => lot.push(delivery),
                Err(error) => self.end = Some(error),
            }
        }
    }
}

fn received(next: Option<lapin::Result<Delivery>>) -> Result<Delivery, Error> {
    let cancelled = || Error::new(Verdict::Transient, "the broker cancelled the consumer");
    next.ok_or_else(cancelled)?.judged()
}

async fn consume(channel: &Channel, queue: ShortString, prefetch: u16) -> Result<Consumer, Error> {
    let limited = channel.basic_qos(prefetch, BasicQosOptions::default());
    limited.await.judged()?;
    let (options, mut arguments) = (BasicConsumeOptions::default(), FieldTable::default());
    // This is every consumer's priority anyway. A stream refuses it, and nothing else gives one away.
    arguments.insert("x-priority".into(), AMQPValue::LongInt(0));
    let consumer = channel.basic_consume(queue, ShortString::default(), options, arguments);
    consumer.await.judged()
}

async fn cancel(channel: &Channel, consumer: &Consumer) -> Result<(), Error> {
    let cancelled = channel.basic_cancel(consumer.tag(), BasicCancelOptions::default());
    cancelled.await.judged()
}
