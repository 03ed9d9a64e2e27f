//! Keeps a quorum queue from dropping a message that has been returned to it too often.
//!
//! The queue counts every return, whoever was at fault, and drops the message at its
//! `delivery-limit`. AMQP can neither read that limit nor reset the count. So a message that is
//! getting close is published to its queue again, and acknowledged once the copy is confirmed.

use std::collections::BTreeMap;

use lapin::BasicProperties;
use lapin::message::Delivery;
use lapin::types::{AMQPValue, FieldTable, ShortString};
use tokio::time::timeout;

use super::headers::CC;
use super::link::{CLOSE_TIMEOUT, Link};
use super::wire::Outgoing;
use crate::Error;
use crate::broker::COUNTERS;

/// The header of a copy that has what could not be published as it was.
const ORIGINAL: &str = "steadline-original";

/// A delivery as it was first published, and its history.
pub(super) struct Received {
    pub(super) delivery: Delivery,
    /// How often the queue has had it back. A classic queue says only whether it has.
    pub(super) returns: u32,
    /// It is a copy that was put back for one last try.
    pub(super) is_last_try: bool,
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

pub(super) fn copy_of(delivery: &Delivery, queue: &ShortString, for_last_try: bool) -> Outgoing {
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
    if for_last_try {
        original.insert("last-try".into(), AMQPValue::Boolean(true));
    }
    headers.insert(ORIGINAL.into(), AMQPValue::FieldTable(original));
    Outgoing {
        routing_key: queue.clone(),
        properties: without_user_id(properties).with_headers(headers.into()),
        body: delivery.data.clone(),
        routes_itself: false,
        is_suspect: false,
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
            _ if !delivery.redelivered => 0,
            Some(&AMQPValue::LongLongInt(count)) => count.clamp(1, i32::MAX.into()) as u32,
            _ => 1,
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
