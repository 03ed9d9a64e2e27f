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
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use futures_util::future::join_all;
use futures_util::{FutureExt, StreamExt};
use lapin::message::Delivery;
use lapin::options::{BasicAckOptions, BasicCancelOptions, BasicConsumeOptions, BasicQosOptions};
use lapin::types::{AMQPValue, FieldTable, ShortString};
use lapin::{Channel, Consumer};
use steadline::Verdict;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep, timeout};

use super::error::Judged;
use super::unacked::{Ack, Arrival, Token, Unacked};
use crate::Error;

const FIRST_PREFETCH: u16 = 256;

/// A prefetch below this grows if the pipeline gets through it in less than [`BRISK`].
const AMPLE_PREFETCH: u16 = 2048;
const BRISK: Duration = Duration::from_millis(100);

/// How long a source waits at a limit that the user set before it says so.
const STALL: Duration = Duration::from_secs(30);

/// Shared by a source's body and the callback that is handed its tokens.
#[derive(Default)]
pub(super) struct Acks {
    state: Mutex<State>,
    /// Held from working acks out to sending them, since a tag acknowledged twice closes a channel.
    turn: tokio::sync::Mutex<()>,
    sent: Notify,
}

#[derive(Default)]
pub(super) struct State {
    pub(super) unacked: Unacked,
    channel: Option<Channel>,
    /// Keeps the consumer from being cancelled with the source's body, for [`Acks::flush`].
    consumer: Option<Consumer>,
    /// How long the next acks are held back.
    delay: Option<Duration>,
}

impl State {
    fn lose_channel(&mut self) {
        self.consumer = None;
        if self.channel.take().is_some() {
            self.unacked.channel_lost();
        }
    }
}

impl Acks {
    /// The state, unless the channel has been lost.
    pub(super) fn if_open(&self) -> Option<MutexGuard<'_, State>> {
        Some(self.lock()).filter(|state| state.channel.is_some())
    }

    pub(super) fn lose_channel(&self) {
        self.lock().lose_channel();
    }

    pub(super) async fn settle(&self, tokens: Vec<Token>) {
        let delay = self.lock().delay.take();
        if let Some(delay) = delay {
            sleep(delay).await;
        }
        let _turn = self.turn.lock().await;
        let (acks, channel) = {
            let mut state = self.lock();
            (state.unacked.settle(tokens), state.channel.clone())
        };
        let Some(channel) = channel else { return };
        let send = |Ack { tag, multiple }| channel.basic_ack(tag, BasicAckOptions { multiple });
        // An ack fails only with its channel. The reader then reconnects, and the message comes again.
        join_all(acks.into_iter().map(send)).await;
        self.sent.notify_one();
    }

    /// Acknowledges a delivery that the pipeline is not given.
    pub(super) async fn discard(&self, tag: u64) {
        let arrival = (self.if_open()).map(|mut it| it.unacked.arrived(tag, None, false));
        if let Some(Arrival::New(token)) = arrival {
            self.settle(vec![token]).await;
        }
    }

    /// Waits up to `limit` for all but this many deliveries to have been acknowledged.
    pub(super) async fn owes_at_most(&self, deliveries: usize, limit: Duration) -> bool {
        let paid = async {
            while self.lock().unacked.owed() > deliveries {
                self.sent.notified().await;
            }
            drop(self.turn.lock().await);
        };
        timeout(limit, paid).await.is_ok()
    }

    /// While a quorum queue is busy its acks wait in the broker's end of the channel, and are lost
    /// if that is closed. Cancelling the consumer sends them on, and waits for the queue.
    ///
    /// Returns the deliveries that were never read.
    pub(super) async fn flush(&self) -> Vec<Delivery> {
        let open = (self.if_open()).and_then(|mut it| it.channel.clone().zip(it.consumer.take()));
        let mut unread = Vec::new();
        if let Some((channel, mut consumer)) = open
            && cancel(&channel, &consumer).await.is_ok()
        {
            while let Some(Some(Ok(delivery))) = consumer.next().now_or_never() {
                unread.push(delivery);
            }
        }
        unread
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        let mut state = self.state.lock().unwrap_or_else(PoisonError::into_inner);
        if (state.channel.as_ref()).is_some_and(|it| !it.status().connected()) {
            state.lose_channel();
        }
        state
    }
}

pub(super) struct Subscription<'a> {
    channel: Channel,
    consumer: Consumer,
    prefetch: u16,
    may_grow: bool,
    /// When the present lot of `prefetch` deliveries began, and how many of them have come.
    lot: (Instant, u16),
    acks: &'a Acks,
}

impl<'a> Subscription<'a> {
    pub(super) async fn start(
        channel: &Channel,
        queue: &ShortString,
        limit: Option<u16>,
        acks: &'a Acks,
    ) -> Result<Self, Error> {
        let prefetch = limit.unwrap_or(FIRST_PREFETCH);
        let consumer = consume(channel, queue.clone(), prefetch).await?;
        let mut state = acks.lock();
        state.lose_channel();
        (state.channel, state.consumer) = (Some(channel.clone()), Some(consumer.clone()));
        Ok(Self {
            channel: channel.clone(),
            consumer,
            prefetch,
            may_grow: limit.is_none(),
            lot: (Instant::now(), 0),
            acks,
        })
    }

    /// The pipeline must have taken every earlier delivery.
    pub(super) async fn next(&mut self) -> Result<Delivery, Error> {
        let next = match self.consumer.next().now_or_never() {
            Some(next) => next,
            None => self.wait().await?,
        };
        if self.may_grow && self.prefetch < AMPLE_PREFETCH {
            self.time_lot();
        }
        received(next)
    }

    /// The next delivery, if it comes in time without a larger prefetch.
    pub(super) async fn next_within(&mut self, limit: Duration) -> Option<Result<Delivery, Error>> {
        timeout(limit, self.consumer.next())
            .await
            .ok()
            .map(received)
    }

    /// Whether no message can come while another is held.
    pub(super) fn is_one_at_a_time(&self) -> bool {
        self.prefetch == 1
    }

    fn time_lot(&mut self) {
        self.lot.1 += 1;
        if self.lot.1 > self.prefetch {
            let (began, _) = mem::replace(&mut self.lot, (Instant::now(), 0));
            self.acks.lock().delay = Some(began.elapsed()).filter(|&took| took < BRISK);
        }
    }

    async fn wait(&mut self) -> Result<Option<lapin::Result<Delivery>>, Error> {
        if self.is_full() && self.may_grow {
            self.grow().await?;
        } else if self.is_full() {
            match timeout(STALL, self.consumer.next()).await {
                Ok(next) => return Ok(next),
                Err(_) => tracing::warn!(
                    queue = %self.consumer.queue(),
                    prefetch = self.prefetch,
                    "the pipeline holds the whole prefetch and settles none of it; if it is \
                     filling a batch or a window, raise `prefetch` or leave it unset"
                ),
            }
        }
        Ok(self.consumer.next().await)
    }

    fn is_full(&self) -> bool {
        self.acks.lock().unacked.owed_to_consumer() >= self.prefetch.into()
    }

    /// A consumer's prefetch cannot change, so another takes its place.
    async fn grow(&mut self) -> Result<(), Error> {
        // While no ack is sent the old consumer gets nothing, so the queue's order is kept.
        let _turn = self.acks.turn.lock().await;
        if self.is_full() {
            self.prefetch = self.prefetch.saturating_mul(2);
            // In this order, since a queue may be set to go with its last consumer.
            let new = consume(&self.channel, self.consumer.queue(), self.prefetch).await?;
            cancel(&self.channel, &self.consumer).await?;
            if let Some(Ok(_)) = self.consumer.next().await {
                let words = "the broker delivered more than the prefetch allows";
                return Err(Error::new(Verdict::Transient, words));
            }
            let mut state = self.acks.lock();
            state.unacked.consumer_replaced();
            self.lot = (Instant::now(), 0);
            (self.consumer, state.consumer) = (new.clone(), Some(new));
        }
        Ok(())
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
