//! A message, apart from its broker.

use std::borrow::Cow;
use std::fmt;

use serde::{Deserialize, Serialize};
use steadline::Failure;

use super::TypedHeaders;

/// A message as a source read it, or as a sink will send it.
///
/// `Debug` shows none of its content.
#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "Stored", into = "Stored")]
#[non_exhaustive]
pub struct Message {
    /// The payload.
    pub body: Vec<u8>,
    /// What it is routed by: Kafka's key, or RabbitMQ's routing key.
    pub key: Option<Vec<u8>>,
    /// What its producer calls it.
    pub id: Option<String>,
    /// The body's media type.
    pub content_type: Option<Cow<'static, str>>,
    /// Names and values. One that is a number or a boolean is given as text, and a table or an array as
    /// JSON. A null is empty. Unless it is changed, it keeps its type if it goes to a broker of the
    /// kind that it came from.
    pub headers: Vec<(String, Vec<u8>)>,
    /// It has no body at all, which in Kafka says that its key is deleted.
    pub tombstone: bool,
    /// AMQP's other properties.
    pub properties: Properties,
    pub(crate) typed_headers: TypedHeaders,
}

/// The properties that a RabbitMQ message has besides its id and its content type.
///
/// Kafka has none of them, so there they are written as headers such as `correlation-id`.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Properties {
    /// How the body is compressed, such as `gzip`.
    pub content_encoding: Option<String>,
    /// The request that it answers.
    pub correlation_id: Option<String>,
    /// The queue that should get the answer.
    pub reply_to: Option<String>,
    /// How many milliseconds it may wait in a queue.
    pub expiration: Option<String>,
    /// What sort of message it is. AMQP calls this `type`.
    pub kind: Option<String>,
    /// The application that sent it.
    pub app_id: Option<String>,
    /// Higher goes first, in a queue that has priorities.
    pub priority: Option<u8>,
    /// When it was made, in seconds since 1970.
    pub timestamp: Option<u64>,
}

impl Properties {
    pub(crate) fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

impl Message {
    /// A message with only a body.
    pub fn new(body: impl Into<Vec<u8>>) -> Self {
        Self {
            body: body.into(),
            ..Self::default()
        }
    }

    /// A message whose body is `item` as JSON.
    ///
    /// # Errors
    ///
    /// If the item has no JSON form, as a NaN has none, nor a map whose keys are not text; or if it is
    /// `None`.
    pub fn json(item: &(impl Serialize + ?Sized)) -> Result<Self, Failure> {
        Ok(Self::of_json(crate::json::to_vec(item)?))
    }

    pub(super) fn of_json(body: Vec<u8>) -> Self {
        Self {
            content_type: Some("application/json".into()),
            ..Self::new(body)
        }
    }

    /// About how many bytes it takes to send.
    pub(super) fn size(&self) -> usize {
        let headers = self.headers.iter().map(|(name, it)| name.len() + it.len());
        self.body.len() + self.key.as_ref().map_or(0, Vec::len) + headers.sum::<usize>()
    }

    /// A [tombstone](#structfield.tombstone) for `key`.
    pub fn tombstone(key: impl Into<Vec<u8>>) -> Self {
        Self {
            key: Some(key.into()),
            tombstone: true,
            ..Self::default()
        }
    }

    /// Reads the body as JSON.
    ///
    /// # Errors
    ///
    /// If it is not JSON or does not fit `T`. The error quotes no value.
    pub fn parse<'a, T: Deserialize<'a>>(&'a self) -> Result<T, Failure> {
        parse(&self.body)
    }

    /// Sets the [key](Self::key).
    #[must_use]
    pub fn with_key(mut self, key: impl Into<Vec<u8>>) -> Self {
        self.key = Some(key.into());
        self
    }

    /// Sets the [id](Self::id).
    #[must_use]
    pub fn with_id(mut self, id: impl Into<String>) -> Self {
        self.id = Some(id.into());
        self
    }

    /// Sets a header, in place of any with the same name.
    #[must_use]
    pub fn with_header(mut self, name: impl Into<String>, value: impl Into<Vec<u8>>) -> Self {
        let name = name.into();
        self.headers.retain(|(other, _)| *other != name);
        self.headers.push((name, value.into()));
        self
    }

    /// The value of the last header with this name.
    pub fn header(&self, name: &str) -> Option<&[u8]> {
        let (_, value) = self.headers.iter().rfind(|(other, _)| other == name)?;
        Some(value)
    }
}

pub(super) fn parse<'a, T: Deserialize<'a>>(body: &'a [u8]) -> Result<T, Failure> {
    Ok(crate::json::parse("the message", body)?)
}

impl fmt::Debug for Message {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Message({} bytes)", self.body.len())
    }
}

/// The form of a message in a dead-letter file, where a person will read it.
#[derive(Serialize, Deserialize)]
struct Stored {
    body: Bytes,
    key: Option<Bytes>,
    id: Option<String>,
    content_type: Option<Cow<'static, str>>,
    headers: Vec<(String, Bytes)>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    tombstone: bool,
    #[serde(default, skip_serializing_if = "Properties::is_empty")]
    properties: Properties,
    #[serde(default, skip_serializing_if = "TypedHeaders::is_empty")]
    typed_headers: TypedHeaders,
}

#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum Bytes {
    Text(String),
    Other(Vec<u8>),
}

impl From<Vec<u8>> for Bytes {
    fn from(bytes: Vec<u8>) -> Self {
        String::from_utf8(bytes).map_or_else(|error| Self::Other(error.into_bytes()), Self::Text)
    }
}

impl From<Bytes> for Vec<u8> {
    fn from(bytes: Bytes) -> Self {
        match bytes {
            Bytes::Text(text) => text.into_bytes(),
            Bytes::Other(bytes) => bytes,
        }
    }
}

macro_rules! convert {
    ($from:ident => $to:ident) => {
        impl From<$from> for $to {
            fn from(it: $from) -> Self {
                let headers = it.headers.into_iter();
                Self {
                    body: it.body.into(),
                    key: it.key.map(Into::into),
                    id: it.id,
                    content_type: it.content_type,
                    headers: headers.map(|(name, value)| (name, value.into())).collect(),
                    tombstone: it.tombstone,
                    properties: it.properties,
                    typed_headers: it.typed_headers,
                }
            }
        }
    };
}

convert!(Message => Stored);
convert!(Stored => Message);
