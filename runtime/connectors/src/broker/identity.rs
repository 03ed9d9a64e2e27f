//! What makes two messages the same message.

use steadline::Identity;

/// RabbitMQ's quorum queues count deliveries in these, and a relay can carry them on to other brokers.
pub(crate) const COUNTERS: [&str; 2] = ["x-delivery-count", "x-acquired-count"];

/// The identity of a message that has an id.
///
/// Producers often give one id to every message about an order, and tell them apart by a header or
/// by the body. To take one for another would lose it, so everything counts.
#[allow(dead_code, reason = "the feature can be on without any broker")]
pub(crate) fn identity<'a>(
    id: &[u8],
    key: Option<&[u8]>,
    body: Option<&[u8]>,
    headers: impl IntoIterator<Item = (&'a str, impl Into<Identity>)>,
) -> Option<Identity> {
    if id.is_empty() {
        return None;
    }
    let part = |bytes: Option<&[u8]>| bytes.map_or(0.into(), Identity::from);
    let content = Identity::from(id).and(part(key)).and(part(body));
    let lasting = (headers.into_iter()).filter(|(name, _)| !COUNTERS.contains(name));
    Some(lasting.fold(content, |all, (name, value)| all.and(name).and(value)))
}
