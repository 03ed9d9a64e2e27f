//! Keeps a quorum queue from dropping a message that has been returned to it too often.
//!
//! The queue counts every return, whoever was at fault, and drops the message at its
//! `delivery-limit`. AMQP can neither read that limit nor reset the count. So a message that is
//! getting close is published to its queue again, and acknowledged once the copy is confirmed.

use std::collections::BTreeMap;
use std::time::Duration;

use lapin::BasicProperties;
use lapin::message::Delivery;
use lapin::types::{AMQPValue, FieldTable, ShortString};
use steadline::Verdict;
use tokio::time::timeout;

use super::RabbitMq;
use super::headers::CC;
use super::link::{CLOSE_TIMEOUT, Link};
use super::publish::{Manner, Parcel, publish};
use super::subscription::Acks;
use super::wire::Outgoing;
use crate::Error;
use crate::broker::COUNTERS;

/// The header of a copy that has what could not be published as it was.
const ORIGINAL: &str = "steadline-original";

const TIMEOUT: Duration = Duration::from_secs(30);

/// A delivery as it was first published, and its history.
pub(super) struct Received {
    pub(super) delivery: Delivery,
    /// How often the queue has had it back. A classic queue does not count.
    pub(super) returns: u64,
    /// It is a copy that was put back [for one last try](Purpose::LastTry).
    pub(super) is_last_try: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Purpose {
    FreshStart,
    LastTry,
}

/// Refuses a quorum queue whose messages this user could not put back. That must come before any is
/// read, since each run that reads one and fails brings it nearer to being dropped.
///
/// Gives the link back, unless the broker has stopped reading it. One that is short of memory does
/// that to whoever publishes, and needs its queues read.
pub(super) async fn check_right(
    mut link: Link,
    queue: &ShortString,
) -> Result<Option<Link>, Error> {
    let Ok(may_publish) = timeout(CLOSE_TIMEOUT, link.may_publish(queue)).await else {
        link.awaits_answers = true;
        return Ok(None);
    };
    if may_publish? || !link.is_quorum(queue).await? {
        link.awaits_answers = link.is_blocked();
        return Ok(Some(link).filter(|it| !it.awaits_answers));
    }
    Err(Error::setting(
        "this is a quorum queue, which drops a message that runs keep returning, and the user may not \
         put one back; give the user the `write` right on `amq.default`, or set \
         `max_deliveries(None)` to rely on the queue's own `delivery-limit` and dead-letter exchange",
    ))
}

/// Publishes copies, on a connection that is opened when the first is due.
pub(super) struct Renewer<'a> {
    acks: &'a Acks,
    mq: RabbitMq,
    queue: ShortString,
    link: Option<Link>,
    has_failed: bool,
}

impl<'a> Renewer<'a> {
    pub(super) fn new(mq: &RabbitMq, queue: &ShortString, acks: &'a Acks) -> Self {
        Self {
            acks,
            mq: mq.clone(),
            queue: queue.clone(),
            link: None,
            has_failed: false,
        }
    }

    /// Whether a copy has taken its place. If not, the best hope for the message is the pipeline.
    pub(super) async fn renew(&mut self, delivery: &Delivery, purpose: Purpose) -> bool {
        if self.has_failed {
            return false;
        }
        let late = |_| {
            Err(Error::new(
                Verdict::Transient,
                "the broker did not confirm in time",
            ))
        };
        let renewed = timeout(
            TIMEOUT,
            self.publish(copy_of(delivery, &self.queue, purpose)),
        )
        .await;
        if let Err(error) = renewed.unwrap_or_else(late) {
            self.has_failed = true;
            tracing::error!(
                queue = %self.queue,
                %error,
                "messages that are near the queue's `delivery-limit` cannot be put back in it, so \
                 it will drop them if they keep being returned"
            );
            return false;
        }
        self.acks.discard(delivery.delivery_tag).await;
        true
    }

    async fn publish(&mut self, copy: Outgoing) -> Result<(), Error> {
        let mut link = match self.link.take().filter(Link::is_open) {
            Some(link) => link,
            None => self.mq.connect().await?.confirming().await?,
        };
        let mut copy = [Parcel::new(0, copy)];
        publish(&mut link, &Manner::default(), &mut copy).await?;
        self.link = Some(link);
        let [Parcel { outcome, .. }] = copy;
        outcome.expect("a round that succeeds gives each parcel an outcome")
    }
}

fn copy_of(delivery: &Delivery, queue: &ShortString, purpose: Purpose) -> Outgoing {
    let text = |it: &ShortString| AMQPValue::LongString(it.as_str().into());
    let properties = &delivery.properties;
    let mut headers = headers_of(delivery);
    headers.retain(|name, _| !COUNTERS.contains(&name.as_str()));

    let mut original = FieldTable::default();
    original.insert("exchange".into(), text(&delivery.exchange));
    original.insert("routing-key".into(), text(&delivery.routing_key));
    if let Some(queues) = headers.remove(CC) {
        original.insert(CC.into(), queues);
    }
    // The broker takes no name here but the publisher's own.
    if let Some(user) = properties.user_id() {
        original.insert("user-id".into(), text(user));
    }
    if purpose == Purpose::LastTry {
        original.insert("last-try".into(), AMQPValue::Boolean(true));
    }
    headers.insert(ORIGINAL.into(), AMQPValue::FieldTable(original));
    Outgoing {
        routing_key: queue.clone(),
        properties: without_user_id(properties).with_headers(headers.into()),
        body: delivery.data.clone(),
        routes_itself: false,
    }
}

/// The headers are left out too.
fn without_user_id(it: &BasicProperties) -> BasicProperties {
    let mut copy = BasicProperties::default();
    macro_rules! keep {
        ($($get:ident $set:ident,)*) => {$(
            copy = it.$get().iter().cloned().fold(copy, BasicProperties::$set);
        )*};
    }
    keep! {
        app_id with_app_id,
        cluster_id with_cluster_id,
        content_encoding with_content_encoding,
        content_type with_content_type,
        correlation_id with_correlation_id,
        delivery_mode with_delivery_mode,
        expiration with_expiration,
        kind with_type,
        message_id with_message_id,
        priority with_priority,
        reply_to with_reply_to,
        timestamp with_timestamp,
    }
    copy
}

impl From<Delivery> for Received {
    fn from(delivery: Delivery) -> Self {
        let headers = delivery.properties.headers().as_ref();
        let header = |name| headers?.inner().get(name);
        let returns = match header("x-delivery-count") {
            Some(&AMQPValue::LongLongInt(count)) if delivery.redelivered => count.max(0) as u64,
            _ => 0,
        };
        let original = header(ORIGINAL)
            .and_then(AMQPValue::as_field_table)
            .cloned();
        Self {
            returns,
            is_last_try: (original.as_ref()).is_some_and(|it| it.contains_key("last-try")),
            delivery: original.iter().fold(delivery, restore),
        }
    }
}

/// Makes a copy look as its original did, so that it has the same identity.
fn restore(mut copy: Delivery, original: &FieldTable) -> Delivery {
    let mut headers = headers_of(&copy);
    headers.remove(ORIGINAL);
    for (name, value) in original.inner() {
        let text = (value.as_long_string()).map(|it| ShortString::truncated(it.to_string()));
        match (name.as_str(), text) {
            ("exchange", Some(name)) => copy.exchange = name,
            ("routing-key", Some(key)) => copy.routing_key = key,
            ("user-id", Some(user)) => copy.properties = copy.properties.with_user_id(user),
            (CC, _) => drop(headers.insert(CC.into(), value.clone())),
            _ => {}
        }
    }
    copy.properties = copy.properties.with_headers(headers.into());
    copy
}

fn headers_of(delivery: &Delivery) -> BTreeMap<ShortString, AMQPValue> {
    let headers = delivery.properties.headers().as_ref();
    headers.map(FieldTable::inner).cloned().unwrap_or_default()
}
