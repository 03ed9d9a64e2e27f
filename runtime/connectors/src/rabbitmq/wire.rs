//! Between a [`Message`] and AMQP's form of it.

use std::fmt::Display;

use lapin::BasicProperties;
use lapin::message::Delivery;
use lapin::types::{AMQPValue, FieldTable, ShortString, is_sendable_short_string};
use steadline::{Identity, Verdict};

use super::Error;
use super::headers::{self, escaped, raw_name, scalar};
use super::returns::Likeness;
use crate::broker::{self, Message, Properties};

const PERSISTENT: u8 = 2;

/// The broker answers a message that is too large by closing the channel, which would leave its
/// neighbours in doubt. So one of this size, which is far below the usual limits, goes alone.
const LARGE: usize = 1024 * 1024;

/// The name of a queue or an exchange.
pub(super) fn name(name: &str) -> Result<ShortString, Error> {
    let problem = "the name of a queue or an exchange must be 1 to 255 bytes long, with no NUL";
    let usable = !name.is_empty() && is_sendable_short_string(name);
    (usable.then(|| name.into())).ok_or_else(|| Error::setting(problem))
}

pub(super) fn short(what: impl Display, text: impl Into<Vec<u8>>) -> Result<ShortString, Error> {
    match String::from_utf8(text.into()) {
        Ok(text) if is_sendable_short_string(&text) => Ok(text.into()),
        _ => {
            let words = format!("{what} must be text of at most 255 bytes, with no NUL");
            Err(Error::new(Verdict::Permanent, words))
        }
    }
}

pub(super) fn identity(delivery: &Delivery) -> Option<Identity> {
    let content = content(&delivery.routing_key, &delivery.properties, &delivery.data)?;
    Some(content.and(delivery.exchange.as_str()))
}

fn content(key: &ShortString, it: &BasicProperties, body: &[u8]) -> Option<Identity> {
    let (id, key) = (it.message_id().as_ref()?.as_str(), key.as_str().as_bytes());
    let headers = it.headers().iter().flat_map(fields);
    let content = broker::identity(id.as_bytes(), Some(key), Some(body), headers)?;
    let texts = [
        it.content_type(),
        it.content_encoding(),
        it.correlation_id(),
        it.reply_to(),
        it.expiration(),
        it.kind(),
        it.user_id(),
        it.app_id(),
        it.cluster_id(),
    ];
    let texts = texts.map(|it| it.as_ref().map(|it| Identity::from(it.as_str())));
    let small = [it.delivery_mode(), it.priority()].map(|it| it.map(u64::from));
    let numbers = small.into_iter().chain([*it.timestamp()]);
    let properties = (0..).zip(
        texts
            .into_iter()
            .chain(numbers.map(|it| it.map(Identity::from))),
    );
    let present = properties.filter_map(|(place, it): (u64, _)| Some((place, it?)));
    Some(present.fold(content, |all, (place, it)| all.and(place).and(it)))
}

fn fields(table: &FieldTable) -> impl Iterator<Item = (&str, Identity)> {
    (table.inner().iter()).map(|(name, value)| (name.as_str(), digest(value)))
}

fn digest(value: &AMQPValue) -> Identity {
    let kind = Identity::from(u64::from(value.get_type().get_id()));
    match value {
        AMQPValue::FieldArray(it) => it.as_slice().iter().map(digest).fold(kind, Identity::and),
        AMQPValue::FieldTable(it) => fields(it).fold(kind, |all, (name, it)| all.and(name).and(it)),
        _ => kind.and(&scalar(value)),
    }
}

pub(super) fn likeness(key: &ShortString, properties: &BasicProperties, body: &[u8]) -> Likeness {
    let id = properties.message_id().as_ref();
    let bare = id.map(|id| Identity::from(id.as_str()).and(key.as_str()).and(body));
    [content(key, properties, body), bare, None]
}

pub(super) fn incoming(delivery: &Delivery, body: Vec<u8>) -> Message {
    let it = &delivery.properties;
    let text = |text: &Option<ShortString>| text.clone().map(String::from);
    let mut message = Message {
        key: Some(delivery.routing_key.as_str().into()),
        id: text(it.message_id()),
        content_type: text(it.content_type()).map(Into::into),
        properties: Properties {
            content_encoding: text(it.content_encoding()),
            correlation_id: text(it.correlation_id()),
            reply_to: text(it.reply_to()),
            expiration: text(it.expiration()),
            kind: text(it.kind()),
            app_id: text(it.app_id()),
            priority: *it.priority(),
            timestamp: *it.timestamp(),
        },
        ..Message::new(body)
    };
    if let Some(table) = it.headers() {
        headers::read(table, &mut message);
    }
    match text(it.user_id()) {
        // The broker takes no name in that property but the publisher's own.
        Some(user) => message.with_header("steadline-user-id", user),
        None => message,
    }
}

/// A message that the client and the broker will both take, as far as can be told from here.
pub struct Outgoing {
    pub(super) routing_key: ShortString,
    pub(super) properties: BasicProperties,
    pub(super) body: Vec<u8>,
    /// Its own key or headers decide where it goes, so another message could fare differently.
    pub(super) routes_itself: bool,
    /// The broker has closed a channel over it, or over one that was sent with it.
    pub(super) is_suspect: bool,
}

impl Outgoing {
    pub(super) fn new(
        mut message: Message,
        routing_key: Option<&ShortString>,
    ) -> Result<Self, Error> {
        let it = message.properties;
        let texts: [(_, _, fn(_, _) -> _); _] = [
            ("message-id", message.id, BasicProperties::with_message_id),
            (
                "content-type",
                message.content_type.map(Into::into),
                BasicProperties::with_content_type,
            ),
            (
                "content-encoding",
                it.content_encoding,
                BasicProperties::with_content_encoding,
            ),
            (
                "correlation-id",
                it.correlation_id,
                BasicProperties::with_correlation_id,
            ),
            ("reply-to", it.reply_to, BasicProperties::with_reply_to),
            (
                "expiration",
                it.expiration,
                BasicProperties::with_expiration,
            ),
            ("type", it.kind, BasicProperties::with_type),
            ("app-id", it.app_id, BasicProperties::with_app_id),
        ];
        let mut properties = BasicProperties::default().with_delivery_mode(PERSISTENT);
        for (name, text, set) in texts {
            let text = match text {
                None => continue,
                // lapin reads a NUL, as in an id that is a number in binary, but does not write one.
                Some(text) if text.contains('\0') => {
                    let readable = escaped(text.as_bytes());
                    message.headers.push((raw_name(name), text.into()));
                    readable
                }
                Some(text) => short(format_args!("a message's {name}"), text)?,
            };
            properties = set(properties, text);
        }
        properties = it
            .priority
            .into_iter()
            .fold(properties, BasicProperties::with_priority);
        properties = it
            .timestamp
            .into_iter()
            .fold(properties, BasicProperties::with_timestamp);
        let headers = headers::write(message.headers, message.typed_headers)?;
        if !headers.inner().is_empty() {
            properties = properties.with_headers(headers);
        }
        let has_key = message.key.as_ref().is_some_and(|key| !key.is_empty());
        let routes_itself = routing_key.is_none() && (has_key || properties.headers().is_some());
        let routing_key = match routing_key {
            Some(fixed) => fixed.clone(),
            None => short("a routing key", message.key.unwrap_or_default())?,
        };
        Ok(Self {
            routing_key,
            properties,
            body: message.body,
            routes_itself,
            is_suspect: false,
        })
    }

    pub(super) fn goes_alone(&self) -> bool {
        self.is_suspect || self.body.len() >= LARGE
    }

    pub(super) fn likeness(&self) -> Likeness {
        likeness(&self.routing_key, &self.properties, &self.body)
    }
}
