//! Passes one subscription's deliveries to the pipeline, and finds the message that keeps ending runs.
//!
//! A run that fails returns all that it held, so a count of returns does not show which message
//! was at fault, or whether any was. From half of `max_deliveries` on, messages therefore go through
//! the pipeline one at a time. The good ones leave the queue, and the bad one ends up at its head.
//!
//! Before the head's last try, the next message goes first. If that is settled, the pipeline works,
//! and the head is put back with a mark. The mark holds only if the run that receives it has settled
//! another message, and only a marked message that fails yet again is rejected.
//! Any other that reaches `max_deliveries` is [renewed](super::renewal) and starts afresh.

use std::mem;
use std::time::Duration;

use lapin::message::Delivery;
use steadline::{Closed, Tracked, Verdict};

use super::renewal::{Purpose, Received, Renewer};
use super::subscription::{Acks, Subscription};
use super::unacked::{Arrival, Token};
use super::wire;
use crate::Error;
use crate::broker::{Decoder, Message};

/// A pipeline that holds a lone message for longer is filling a window, or waiting for a service.
const ALONE: Duration = Duration::from_secs(10);

/// If no other message comes in this time, the one that is suspected is alone in its queue.
const QUIET: Duration = Duration::from_secs(2);

pub(super) struct Intake<'a, 'o, T> {
    pub(super) subscription: Subscription<'a>,
    pub(super) acks: &'a Acks,
    pub(super) decoder: &'a Decoder<T>,
    pub(super) out: &'a mut Tracked<'o, T, Token, Message>,
    pub(super) renewer: Renewer<'a>,
    pub(super) max_deliveries: Option<u8>,
    pub(super) seen: Seen,
}

#[derive(Default)]
pub(super) struct Seen {
    /// A message has come for the first time.
    pub(super) news: bool,
    /// The pipeline has been given an item, so it works if it owes none.
    items: bool,
    /// How often the last message had been returned.
    returns: u64,
    /// The pipeline did not settle a suspect in time, so the rest of them are not waited for.
    slowness: bool,
}

/// Why no more deliveries are passed on.
pub(super) enum End {
    Lost(Error),
    Closed(Closed),
}

impl<T> Intake<'_, '_, T> {
    pub(super) async fn run(&mut self) -> End {
        loop {
            let taken = match self.subscription.next().await {
                Ok(delivery) => self.take(delivery.into()).await,
                Err(error) => Err(End::Lost(error)),
            };
            if let Err(end) = taken {
                return end;
            }
        }
    }

    async fn take(&mut self, it: Received) -> Result<(), End> {
        let is_head = it.returns > mem::replace(&mut self.seen.returns, it.returns);
        match self.max_deliveries.map(u64::from) {
            Some(max) if it.returns >= max / 2 || it.is_last_try => {
                Box::pin(self.take_suspect(it, max, is_head)).await
            }
            _ => {
                self.seen.slowness = false;
                self.send(&it.delivery, None).await
            }
        }
    }

    async fn take_suspect(&mut self, it: Received, max: u64, is_head: bool) -> Result<(), End> {
        let delivery = &it.delivery;
        if it.returns >= max && self.renewer.renew(delivery, Purpose::FreshStart).await {
            return Ok(());
        }
        let is_alone = self.has_settled_all_but(0).await;
        let may_be_outage = it.is_last_try && it.returns == 0 && !(is_alone && self.seen.items);
        if may_be_outage && self.renewer.renew(delivery, Purpose::FreshStart).await {
            return Ok(());
        }
        let is_singled_out = is_alone && is_head;
        let is_due = is_singled_out && it.returns + 1 == max;
        // With a prefetch of one, putting it back is the only way to let another go first.
        let must_make_way = self.subscription.is_one_at_a_time();
        let is_poison = if is_due && (must_make_way || self.pipeline_works().await?) {
            if self.renewer.renew(delivery, Purpose::LastTry).await {
                return Ok(());
            }
            self.seen.items
        } else {
            is_singled_out && it.is_last_try && it.returns == 1
        };
        // Any of those runs may have written it.
        let words = "a message has been delivered too often: each run that took it ended before it \
                     was settled";
        let objection = is_poison.then(|| Error::new(Verdict::Unknown, words));
        self.send(delivery, objection).await?;
        self.has_settled_all_but(0).await;
        Ok(())
    }

    async fn pipeline_works(&mut self) -> Result<bool, End> {
        let Some(other) = self.subscription.next_within(QUIET).await else {
            return Ok(false);
        };
        let other = Received::from(other.map_err(End::Lost)?);
        self.send(&other.delivery, None).await?;
        Ok(self.has_settled_all_but(1).await)
    }

    async fn has_settled_all_but(&mut self, messages: usize) -> bool {
        self.seen.slowness = self.seen.slowness || !self.acks.owes_at_most(messages, ALONE).await;
        !self.seen.slowness
    }

    /// With an `objection`, the message is rejected.
    async fn send(&mut self, delivery: &Delivery, objection: Option<Error>) -> Result<(), End> {
        let (tag, again) = (delivery.delivery_tag, delivery.redelivered);
        let identity = wire::identity(delivery);
        let arrival = (self.acks.if_open()).map(|mut it| it.unacked.arrived(tag, identity, again));
        let token = match arrival {
            Some(Arrival::New(token)) => token,
            Some(Arrival::Done(token)) => {
                self.acks.settle(vec![token]).await;
                return Ok(());
            }
            // What a lost channel has left in the client's buffer will be delivered again.
            Some(Arrival::Held) | None => return Ok(()),
        };
        self.seen.news |= !again;
        let message = || wire::incoming(delivery);
        if let Some(objection) = objection {
            let rejected = self.out.reject(message(), objection, token);
            return rejected.await.map_err(End::Closed);
        }
        let decoded = self.decoder.decode(&delivery.data, message);
        self.seen.items |= decoded.is_ok();
        let sent = match (decoded, identity) {
            (Ok(item), Some(identity)) => self.out.send(item, identity, token).await,
            (Ok(item), None) => self.out.send_anonymous(item, token).await,
            (Err(bad), _) => self.out.reject(bad.message, bad.error, token).await,
        };
        sent.map_err(End::Closed)
    }
}
