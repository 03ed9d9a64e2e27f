//! A queue as the kit's [`Inbox`].

use std::time::Duration;

use aws_sdk_sqs::types::MessageSystemAttributeName::{ApproximateReceiveCount, MessageGroupId};
use aws_sdk_sqs::types::{
    BatchResultErrorEntry, ChangeMessageVisibilityBatchRequestEntry, DeleteMessageBatchRequestEntry,
};
use steadline::Verdict;

use super::error::{call, of_entry};
use super::{Adapter, Error, wire};
use crate::broker::Message;
use crate::queue::{Delivery, Entry, Inbox, Outbox, Poison};

/// How many seconds a receive waits for a message. SQS allows 20, but a stop has to wait as long: one
/// that is given up can still take messages, which are then hidden for a whole visibility timeout.
const WAIT: i32 = 2;

/// The places of the receipts that are out of date. Any other failure is the whole call's.
fn stale(call: &str, failed: &[BatchResultErrorEntry]) -> Result<Vec<usize>, Error> {
    let place = |entry: &BatchResultErrorEntry| match of_entry(call, entry) {
        error if error.verdict() == Verdict::Permanent => {
            Ok(entry.id.parse().unwrap_or(usize::MAX))
        }
        error => Err(error),
    };
    failed.iter().map(place).collect()
}

impl Adapter {
    async fn hide(&self, receipts: &[String], time: Duration) -> Result<Vec<usize>, Error> {
        const CALL: &str = "ChangeMessageVisibilityBatch";
        let entries = receipts.iter().enumerate().map(|(place, receipt)| {
            let entry = ChangeMessageVisibilityBatchRequestEntry::builder().id(place.to_string());
            let entry = entry.visibility_timeout(time.as_secs() as i32);
            entry.receipt_handle(receipt).build().expect("it is whole")
        });
        let request = self.client.change_message_visibility_batch();
        let request = request.queue_url(&self.find().await?.url);
        let request = request.set_entries(Some(entries.collect()));
        stale(CALL, &call(CALL, request.send()).await?.failed)
    }
}

impl Inbox for Adapter {
    type Connection = ();
    type Receipt = String;

    const BATCH: usize = super::BATCH;
    const CALLS: usize = super::CALLS;

    async fn connect(&self) -> Result<(), Error> {
        self.find().await.map(drop)
    }

    async fn receive(&self, (): &(), room: usize) -> Result<Vec<Delivery<String>>, Error> {
        let found = self.find().await?;
        let request = (self.client.receive_message().queue_url(&found.url))
            .max_number_of_messages(room as i32)
            .wait_time_seconds(WAIT)
            .visibility_timeout(found.lease as i32)
            .message_attribute_names("All")
            .message_system_attribute_names(ApproximateReceiveCount)
            .message_system_attribute_names(MessageGroupId);
        let messages = call("ReceiveMessage", request.send()).await?.messages;
        let deliveries = messages.into_iter().flatten().map(|mut it| {
            let count = wire::system(&it, ApproximateReceiveCount).and_then(|it| it.parse().ok());
            let receipt = it.receipt_handle.take().unwrap_or_default();
            Delivery::new(receipt, wire::incoming(it, self.is_fifo))
                .with_lease(found.lease())
                .with_returns(count.unwrap_or(1_u32).saturating_sub(1))
        });
        Ok(deliveries.collect())
    }

    async fn acknowledge(&self, (): &(), receipts: &[String]) -> Result<(), Error> {
        const CALL: &str = "DeleteMessageBatch";
        let entries = receipts.iter().enumerate().map(|(place, receipt)| {
            let entry = DeleteMessageBatchRequestEntry::builder().id(place.to_string());
            entry.receipt_handle(receipt).build().expect("it is whole")
        });
        let request = self.client.delete_message_batch();
        let request = request.queue_url(&self.find().await?.url);
        let request = request.set_entries(Some(entries.collect()));
        stale(CALL, &call(CALL, request.send()).await?.failed).map(drop)
    }

    async fn release(&self, (): &(), receipts: &[String], delay: Duration) -> Result<(), Error> {
        self.hide(receipts, delay).await.map(drop)
    }

    async fn extend(&self, (): &(), receipts: &[String]) -> Result<Vec<Option<Duration>>, Error> {
        let lease = self.find().await?.lease();
        let stale = self.hide(receipts, lease).await?;
        let places = 0..receipts.len();
        Ok(Vec::from_iter(
            places.map(|it| (!stale.contains(&it)).then_some(lease)),
        ))
    }

    fn poison(&self, (): &()) -> Poison {
        match self.found.get().and_then(|it| it.moved_after) {
            Some(deliveries) => Poison::MovedAfter(deliveries),
            None if self.is_fifo => Poison::Stays,
            None => Poison::PutBack,
        }
    }

    async fn put_back(&self, (): &(), _: &String, copy: Message) -> Result<(), Error> {
        let mut copy = [Entry::new(0, self.prepare(copy)?)];
        self.send(&mut (), &mut copy).await?;
        copy[0].outcome.take().unwrap_or(Ok(()))
    }
}
