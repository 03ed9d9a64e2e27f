//! Between a [`Message`] and AMQP's form of it.

use lapin::BasicProperties;
use lapin::message::Delivery;
use lapin::types::{AMQPValue, FieldTable, ShortString, is_sendable_short_string};
use steadline::{Identity, Key, Verdict};

use super::Error;
use super::returns::Likeness;
use crate::broker::{self, Message};

const PERSISTENT: u8 = 2;

/// A message's properties must fit in one frame, which is 128 KiB on a broker as it comes.
const MAX_HEADERS: usize = 64 * 1024;

/// What the encoding of a header adds to its name and value.
const HEADER_OVERHEAD: usize = 6;

/// The name of a queue or an exchange.
pub(super) fn name(name: &str) -> Result<ShortString, Error> {
    let problem = "the name of a queue or an exchange must be 1 to 255 bytes long, with no NUL";
    let usable = !name.is_empty() && is_sendable_short_string(name);
    (usable.then(|| name.into())).ok_or_else(|| Error::setting(problem))
}

pub(super) fn short(what: &str, text: impl Into<Vec<u8>>) -> Result<ShortString, Error> {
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
        _ => kind.and(&scalar(value).unwrap_or_default()),
    }
}

pub(super) fn likeness(key: &ShortString, properties: &BasicProperties, body: &[u8]) -> Likeness {
    let id = properties.message_id().as_ref();
    let bare = id.map(|id| Identity::from(id.as_str()).and(key.as_str()).and(body));
    [content(key, properties, body), bare, None]
}

pub(super) fn incoming(delivery: &Delivery) -> Message {
    let properties = &delivery.properties;
    let headers = properties.headers().iter().flat_map(FieldTable::inner);
    let headers = headers.filter_map(|(name, value)| Some((name.to_string(), scalar(value)?)));
    Message {
        key: Some(delivery.routing_key.as_str().into()),
        id: properties.message_id().clone().map(String::from),
        content_type: (properties.content_type().as_ref()).map(|it| it.to_string().into()),
        headers: headers.collect(),
        ..Message::new(delivery.data.clone())
    }
}

fn scalar(value: &AMQPValue) -> Option<Vec<u8>> {
    let text = match value {
        AMQPValue::LongString(bytes) => return Some(bytes.as_bytes().to_vec()),
        AMQPValue::ByteArray(bytes) => return Some(bytes.as_slice().to_vec()),
        AMQPValue::ShortString(it) => it.to_string(),
        AMQPValue::Boolean(it) => it.to_string(),
        AMQPValue::ShortShortInt(it) => it.to_string(),
        AMQPValue::ShortShortUInt(it) => it.to_string(),
        AMQPValue::ShortInt(it) => it.to_string(),
        AMQPValue::ShortUInt(it) => it.to_string(),
        AMQPValue::LongInt(it) => it.to_string(),
        AMQPValue::LongUInt(it) => it.to_string(),
        AMQPValue::LongLongInt(it) => it.to_string(),
        AMQPValue::Timestamp(it) => it.to_string(),
        AMQPValue::Float(it) => it.to_string(),
        AMQPValue::Double(it) => it.to_string(),
        AMQPValue::DecimalValue(it) => format!("{}e-{}", it.value, it.scale),
        AMQPValue::FieldArray(_) | AMQPValue::FieldTable(_) | AMQPValue::Void => return None,
    };
    Some(text.into_bytes())
}

/// A message that the client and the broker will both take, as far as can be told from here.
pub(super) struct Outgoing {
    pub(super) routing_key: ShortString,
    pub(super) properties: BasicProperties,
    pub(super) body: Vec<u8>,
}

impl Outgoing {
    pub(super) fn new(
        message: Message,
        routing_key: Option<&ShortString>,
        key: Key,
    ) -> Result<Self, Error> {
        let id = message.id.filter(|id| !id.is_empty());
        let id = short("a message's id", id.unwrap_or_else(|| key.to_string()))?;
        let mut properties = BasicProperties::default()
            .with_delivery_mode(PERSISTENT)
            .with_message_id(id);
        if let Some(text) = message.content_type {
            properties = properties.with_content_type(short("a content type", text.into_owned())?);
        }
        if !message.headers.is_empty() {
            properties = properties.with_headers(table(message.headers)?);
        }
        let routing_key = match routing_key {
            Some(fixed) => fixed.clone(),
            None => short("a routing key", message.key.unwrap_or_default())?,
        };
        Ok(Self {
            routing_key,
            properties,
            body: message.body,
        })
    }

    pub(super) fn likeness(&self) -> Likeness {
        likeness(&self.routing_key, &self.properties, &self.body)
    }
}

fn table(headers: Vec<(String, Vec<u8>)>) -> Result<FieldTable, Error> {
    let refuse = |words| Err(Error::new(Verdict::Permanent, words));
    let (mut table, mut size) = (FieldTable::default(), 0);
    for (name, value) in headers {
        size += name.len() + value.len() + HEADER_OVERHEAD;
        if size > MAX_HEADERS {
            return refuse("a message's headers are larger than 64 KiB");
        } else if name == "CC" || name == "BCC" {
            return refuse("the broker keeps the headers `CC` and `BCC` for routing");
        }
        let name = short("a header's name", name)?;
        table.insert(name, AMQPValue::LongString(value.into()));
    }
    Ok(table)
}
