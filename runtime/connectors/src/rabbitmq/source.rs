//! A queue as the kit's [`Inbox`].

use std::mem;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::renewal::{Received, check_right, copy_of};
use super::subscription::Subscription;
use super::{Adapter, Error, wire};
use crate::broker::Message;
use crate::queue::{self, Delivery, Inbox, LAST_TRY, Outbox, Poison};

/// The body of a source made from a [`Queue`](super::Queue).
pub type QueueSource<T> = queue::QueueSource<Adapter, T>;

#[derive(Debug, Clone, Copy)]
pub(super) struct Limits {
    pub(super) prefetch: Option<u16>,
    pub(super) max_deliveries: Option<u8>,
}

impl Limits {
    pub(super) const DEFAULT: Self = Self {
        prefetch: None,
        max_deliveries: Some(10),
    };
}

#[derive(Clone)]
pub struct Receipt {
    tag: u64,
    /// Kept for one that may be put back, since a `Message` does not have all of it.
    original: Option<Arc<lapin::message::Delivery>>,
}

fn delivery(delivery: lapin::message::Delivery) -> Delivery<Receipt> {
    let Received {
        mut delivery,
        returns,
        is_last_try,
    } = delivery.into();
    let (tag, identity) = (delivery.delivery_tag, wire::identity(&delivery));
    let is_kept = returns > 1 || is_last_try;
    let body = match is_kept {
        true => delivery.data.clone(),
        false => mem::take(&mut delivery.data),
    };
    let mut message = wire::incoming(&delivery, body);
    if is_last_try {
        message = message.with_header(LAST_TRY, "true");
    }
    let original = is_kept.then(|| Arc::new(delivery));
    Delivery {
        returns,
        identity,
        ..Delivery::new(Receipt { tag, original }, message)
    }
}

impl Inbox for Adapter {
    type Connection = Subscription;
    type Receipt = Receipt;

    const BATCH: usize = 1024;
    /// One that is not set grows as far as AMQP lets it.
    const PREFETCH: usize = u16::MAX as usize;
    const ENDS_WITH_CONNECTION: bool = true;

    async fn connect(&self) -> Result<Subscription, Error> {
        let (queue, max_deliveries) = (self.name.clone()?, self.limits.max_deliveries);
        if max_deliveries > Some(18) {
            return Err(Error::setting(
                "`max_deliveries` must be from 3 to 18, since a quorum queue drops a message that \
                 has been returned 20 times",
            ));
        }
        let mut link = self.mq.connect().await?;
        if !self.is_checked.load(Relaxed) {
            link = link.expect_queue(&queue).await?;
            if max_deliveries.is_some() {
                link = match check_right(link, &queue).await? {
                    Some(link) => link,
                    None => self.mq.connect().await?,
                };
            }
            self.is_checked.store(true, Relaxed);
        }
        Ok(Subscription::new(link))
    }

    async fn receive(
        &self,
        on: &Subscription,
        room: usize,
    ) -> Result<Vec<Delivery<Receipt>>, Error> {
        let queue = self.name.as_ref().map_err(Error::clone)?;
        let lot = on.next(queue, self.limits.prefetch, room).await?;
        Ok(lot.into_iter().map(delivery).collect())
    }

    async fn acknowledge(&self, on: &Subscription, receipts: &[Receipt]) -> Result<(), Error> {
        on.acknowledge(receipts.iter().map(|it| it.tag)).await;
        Ok(())
    }

    /// Closing the channel, which follows, returns them all at once and in their order.
    async fn release(&self, _: &Subscription, _: &[Receipt], _: Duration) -> Result<(), Error> {
        Ok(())
    }

    async fn extend(
        &self,
        _: &Subscription,
        _: &[Receipt],
    ) -> Result<Vec<Option<Duration>>, Error> {
        Err(Error::setting("AMQP 0-9-1 has no leases"))
    }

    fn is_open(&self, on: &Subscription) -> bool {
        on.link.is_open()
    }

    fn poison(&self, _: &Subscription) -> Poison {
        Poison::PutBack
    }

    async fn put_back(&self, on: &Subscription, it: &Receipt, copy: Message) -> Result<(), Error> {
        let original = it.original.as_deref().expect("only a suspect is put back");
        let copy = copy_of(
            original,
            &self.name.clone()?,
            copy.header(LAST_TRY).is_some(),
        );
        let mut copies = on.copies.lock().await;
        let mut link = match copies.take().filter(|it| it.is_open()) {
            Some(link) => link,
            None => self.mq.connect().await?.confirming().await?,
        };
        let mut copy = [queue::Entry::new(0, copy)];
        self.send(&mut link, &mut copy).await?;
        *copies = Some(link);
        copy[0].outcome.take().unwrap_or(Ok(()))
    }

    async fn drain(&self, on: &Subscription) -> Vec<Delivery<Receipt>> {
        on.cancel().await.into_iter().map(delivery).collect()
    }

    async fn close(&self, on: Subscription) {
        on.link.close().await;
    }
}
