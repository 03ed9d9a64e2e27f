//! Receiving, in peek-lock mode.
//!
//! Credit cannot safely be taken back, so messages can arrive after `receive` has returned, and are
//! locked from then on. Their locks are renewed along with the others. Otherwise, while the pipeline is
//! paused, one message could come and run out again and again, until the service gave up on it.

use std::collections::VecDeque;
use std::time::Duration;

use fe2o3_amqp::link::delivery::DeliveryInfo;
use fe2o3_amqp::link::{CreditMode, RecvError};
use fe2o3_amqp::types::definitions::{self, ErrorCondition, SenderSettleMode};
use fe2o3_amqp::{Receiver, ReceiverDisposer};
use futures_util::FutureExt;
use tokio::sync::Mutex;
use tokio::task::unconstrained;
use tokio::time::Instant;
use uuid::Uuid;

use super::connection::Connection;
use super::error::{self, Judged};
use super::requests::Requests;
use super::{Entity, Error, wire};
use crate::queue::{Delivery, Inbox, Poison};

/// An entity's `MaxDeliveryCount`, unless its owner has changed that.
const MAX_DELIVERIES: u32 = 10;

/// A lock that has just been renewed lasts this long, even if the local clock is ahead of the service's.
const LEAST_LEASE: Duration = Duration::from_secs(2);

/// The service's shortest lock lasts five of these.
const MOMENT: Duration = Duration::from_secs(1);

pub struct Receiving {
    arrivals: Mutex<Arrivals>,
    disposer: ReceiverDisposer,
    link: String,
    management: String,
    /// The links to `management` are attached for the first renewal.
    connection: Mutex<(Connection, Option<Requests>)>,
}

struct Arrivals {
    receiver: Receiver,
    /// Each with the time from which its lease counts.
    waiting: VecDeque<(Delivery<DeliveryInfo>, Instant)>,
}

impl Arrivals {
    /// Takes in what has come. With `wait`, it waits for the first.
    async fn gather(&mut self, mut wait: bool) -> Result<(), Error> {
        loop {
            let next = match std::mem::take(&mut wait) {
                true => Some(self.receiver.recv().await),
                false => unconstrained(self.receiver.recv()).now_or_never(),
            };
            match next {
                None => return Ok(()),
                Some(Ok(delivery)) => {
                    let (receipt, message) = delivery.into_parts();
                    (self.waiting).push_back((wire::read(receipt, message), Instant::now()));
                }
                Some(Err(RecvError::MessageDecode(it))) => {
                    tracing::warn!(
                        "a message is not valid AMQP, and goes to the dead-letter queue"
                    );
                    let condition = ErrorCondition::Custom("com.microsoft:dead-letter".into());
                    let reason = definitions::Error::new(condition, None, None);
                    self.receiver.reject(it.info, reason).await.or_lost()?;
                }
                Some(Err(other)) => return Err(error::lost(&other)),
            }
        }
    }

    fn take(&mut self, most: usize) -> Vec<Delivery<DeliveryInfo>> {
        let taken = self.waiting.drain(..most.min(self.waiting.len()));
        let as_of_now = taken.map(|(it, since)| Delivery {
            lease: it.lease.map(|lease| lease.saturating_sub(since.elapsed())),
            ..it
        });
        as_of_now.collect()
    }
}

impl Receiving {
    async fn renew(&self, receipts: &[DeliveryInfo]) -> Result<Vec<Option<Duration>>, Error> {
        let (connection, requests) = &mut *self.connection.lock().await;
        let requests = match requests {
            Some(requests) => requests,
            None => {
                requests.insert(Requests::attach(&mut connection.session, &self.management).await?)
            }
        };
        // The tag is the lock's token, in the order in which .NET lays out a GUID.
        let token = |it: &DeliveryInfo| Uuid::from_slice_le(it.delivery_tag()).unwrap_or_default();
        let tokens = Vec::from_iter(receipts.iter().map(token));
        let mut leases = requests.renew_locks(&self.link, &tokens).await?;
        for (receipt, lease) in receipts.iter().zip(&mut leases) {
            match lease {
                Some(lease) => *lease = LEAST_LEASE.max(*lease),
                // The link remembers each delivery until it is settled.
                None => self.disposer.release(receipt.clone()).await.or_lost()?,
            }
        }
        Ok(leases)
    }

    /// Renews the locks of the messages that wait, and forgets those that are lost.
    async fn renew_waiting(&self, Arrivals { waiting, .. }: &mut Arrivals) -> Result<(), Error> {
        let receipts = Vec::from_iter(waiting.iter().map(|(it, _)| it.receipt.clone()));
        let (asked, mut leases) = (Instant::now(), self.renew(&receipts).await?.into_iter());
        waiting.retain_mut(|(it, since)| {
            (it.lease, *since) = (leases.next().flatten(), asked);
            it.lease.is_some()
        });
        Ok(())
    }
}

impl Inbox for Entity {
    type Connection = Receiving;
    type Receipt = DeliveryInfo;

    /// Each message that waits takes a request to renew, and the standard tier has 1,000 a second.
    const PREFETCH: usize = 1000;
    const ENDS_WITH_CONNECTION: bool = true;

    async fn connect(&self) -> Result<Receiving, Error> {
        let (link, management) = (wire::link_name(), format!("{}/$management", self.path));
        let mut connection = self.namespace.connect(&[&self.path, &management]).await?;
        let receiver = Receiver::builder()
            .name(&link)
            .source(&self.path)
            .sender_settle_mode(SenderSettleMode::Unsettled)
            .credit_mode(CreditMode::Manual);
        let receiver = receiver
            .attach(&mut connection.session)
            .await
            .or_refused()?;
        let waiting = VecDeque::new();
        Ok(Receiving {
            disposer: receiver.disposer(),
            arrivals: Mutex::new(Arrivals { receiver, waiting }),
            link,
            management,
            connection: Mutex::new((connection, None)),
        })
    }

    async fn receive(
        &self,
        from: &Receiving,
        room: usize,
    ) -> Result<Vec<Delivery<DeliveryInfo>>, Error> {
        let arrivals = &mut *from.arrivals.lock().await;
        let credit = room.saturating_sub(arrivals.waiting.len()) as u32;
        if arrivals.receiver.credit() < credit {
            arrivals.receiver.set_credit(credit).await.or_lost()?;
        }
        arrivals.gather(arrivals.waiting.is_empty()).await?;
        // Only the service knows whether a lock has run out, or the local clock is ahead.
        let mut leases =
            (arrivals.waiting.iter()).filter_map(|(it, since)| Some((it.lease?, since)));
        if leases.any(|(lease, since)| lease < since.elapsed() + MOMENT) {
            from.renew_waiting(arrivals).await?;
        }
        Ok(arrivals.take(room))
    }

    async fn drain(&self, from: &Receiving) -> Vec<Delivery<DeliveryInfo>> {
        let arrivals = &mut *from.arrivals.lock().await;
        _ = arrivals.gather(false).await;
        // What is released must not come straight back.
        _ = arrivals.receiver.set_credit(0).await;
        arrivals.take(usize::MAX)
    }

    async fn acknowledge(&self, from: &Receiving, receipts: &[DeliveryInfo]) -> Result<(), Error> {
        for receipt in receipts {
            from.disposer.accept(receipt.clone()).await.or_lost()?;
        }
        Ok(())
    }

    /// Abandoning them would count as a delivery, so an outage would send good messages to the
    /// dead-letter queue.
    async fn release(
        &self,
        from: &Receiving,
        receipts: &[DeliveryInfo],
        _: Duration,
    ) -> Result<(), Error> {
        for receipt in receipts {
            from.disposer.release(receipt.clone()).await.or_lost()?;
        }
        Ok(())
    }

    async fn extend(
        &self,
        from: &Receiving,
        receipts: &[DeliveryInfo],
    ) -> Result<Vec<Option<Duration>>, Error> {
        let leases = from.renew(receipts).await?;
        // If it is locked, a `receive` is taking the messages as they come.
        if let Ok(mut arrivals) = from.arrivals.try_lock() {
            let is_recent =
                (arrivals.waiting.front()).is_some_and(|(_, since)| since.elapsed() < MOMENT);
            if !is_recent {
                arrivals.gather(false).await?;
                from.renew_waiting(&mut arrivals).await?;
            }
        }
        Ok(leases)
    }

    fn is_open(&self, from: &Receiving) -> bool {
        (from.connection.try_lock()).map_or(true, |it| it.0.is_open())
    }

    fn poison(&self, _: &Receiving) -> Poison {
        Poison::MovedAfter(MAX_DELIVERIES)
    }

    async fn close(&self, from: Receiving) {
        // The answer to this comes after the service has read every settlement.
        _ = from.arrivals.into_inner().receiver.close().await;
        let (connection, _requests) = from.connection.into_inner();
        connection.close().await;
    }
}
