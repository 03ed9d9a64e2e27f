//! Between a [`Message`] and SQS's form of it.
//!
//! SQS takes ten attributes, with narrow rules for their names, and a dead letter alone has about as many
//! headers. So what does not fit goes into one attribute, as the JSON of a message that has no body.

use std::collections::HashMap;
use std::mem;

use aws_sdk_sqs::primitives::Blob;
use aws_sdk_sqs::types::{
    Message as Received, MessageAttributeValue, MessageSystemAttributeName,
    SendMessageBatchRequestEntry,
};
use steadline::Verdict;
use twox_hash::XxHash3_128;

use super::Error;
use crate::broker::{Dialect, Message};

const ID: &str = "steadline-message-id";
const CONTENT_TYPE: &str = "content-type";
const REST: &str = "steadline-rest";

const MAX_ATTRIBUTES: usize = 10;

/// The group of the messages that have no key, in a FIFO queue.
const NO_KEY: &str = "default";

/// A message that SQS will take, as far as can be told from here.
pub struct Outgoing {
    pub(super) entry: SendMessageBatchRequestEntry,
    pub(super) bytes: usize,
    /// SQS has turned a call down over it, or over one that was sent with it.
    pub(super) goes_alone: bool,
}

/// The characters of XML, which are all that SQS takes.
fn text(bytes: &[u8]) -> Option<&str> {
    let is_allowed = |it| matches!(it, '\t' | '\n' | '\r' | ' '..='\u{fffd}' | '\u{10000}'..);
    let text = str::from_utf8(bytes).ok();
    text.filter(|it| !it.is_empty() && it.chars().all(is_allowed))
}

fn is_attribute_name(name: &str) -> bool {
    let is_allowed = |it: char| it.is_ascii_alphanumeric() || "_-".contains(it);
    let is_word = |word: &str| !word.is_empty() && word.chars().all(is_allowed);
    let first = name.split_once('.').map(|it| it.0.to_ascii_lowercase());
    name.len() <= 256
        && name.split('.').all(is_word)
        && !matches!(first.as_deref(), Some("aws" | "amazon"))
        && ![ID, CONTENT_TYPE, REST].contains(&name)
}

/// The type of an attribute that has not been read with another.
fn usual_type(value: &[u8]) -> &'static str {
    text(value).map_or("Binary", |_| "String")
}

/// A header's type and its value, as a message keeps them.
fn typed(data_type: &str, value: &[u8]) -> Vec<u8> {
    [data_type.as_bytes(), b"\0", value].concat()
}

/// Takes the type with which a header was read, unless its value has been changed since.
fn take_type(message: &mut Message, name: &str, value: &[u8]) -> Option<String> {
    let typed = message.typed_headers.take(Dialect::Sqs, name)?;
    let data_type = typed.strip_suffix(value)?.strip_suffix(b"\0")?;
    String::from_utf8(data_type.to_vec())
        .ok()
        .filter(|it| !it.contains('\0'))
}

fn attribute(value: &[u8], data_type: &str) -> MessageAttributeValue {
    let attribute = MessageAttributeValue::builder().data_type(data_type);
    let attribute = match text(value).filter(|_| !data_type.starts_with("Binary")) {
        Some(text) => attribute.string_value(text),
        None => attribute.binary_value(Blob::new(value)),
    };
    attribute.build().expect("it has a type")
}

fn digest(bytes: &[u8]) -> String {
    format!("{:032x}", XxHash3_128::oneshot(bytes))
}

fn json(message: &Message) -> Vec<u8> {
    serde_json::to_vec(message).expect("a message has a JSON form")
}

impl Outgoing {
    pub(super) fn new(
        mut message: Message,
        is_fifo: bool,
        max_bytes: usize,
    ) -> Result<Self, Error> {
        let mut entry = SendMessageBatchRequestEntry::builder().id("");
        if is_fifo {
            // Producers often give one id to several messages, and SQS would drop all but the first.
            entry = entry.message_deduplication_id(digest(&json(&message)));
            let is_group = |it: &mut Vec<u8>| {
                (1..=128).contains(&it.len()) && it.iter().all(u8::is_ascii_graphic)
            };
            entry = entry.message_group_id(match (message.key.take_if(is_group), &message.key) {
                (Some(key), _) => String::from_utf8_lossy(&key).into(),
                (None, Some(key)) => digest(key),
                (None, None) => NO_KEY.to_owned(),
            });
        }
        let body = mem::take(&mut message.body);
        let Some(body) = text(&body) else {
            let words =
                "SQS takes only a body of text that is not empty, and has no control character";
            return Err(Error::new(Verdict::Permanent, words));
        };

        let (mut attributes, mut types) = (HashMap::new(), HashMap::new());
        let id = message.id.take_if(|it| !it.is_empty()).map(Vec::from);
        let content_type = message.content_type.take_if(|it| !it.is_empty());
        attributes.extend(id.map(|it| (ID.to_owned(), it)));
        attributes.extend(content_type.map(|it| (CONTENT_TYPE.to_owned(), it.as_bytes().into())));
        for (name, value) in mem::take(&mut message.headers) {
            // One that has the name of an earlier one must stay behind it.
            let is_first = !attributes.contains_key(&name) && message.header(&name).is_none();
            let has_room = attributes.len() + 1 < MAX_ATTRIBUTES;
            if has_room && is_first && is_attribute_name(&name) && !value.is_empty() {
                types.extend(take_type(&mut message, &name, &value).map(|it| (name.clone(), it)));
                attributes.insert(name, value);
            } else {
                message.headers.push((name, value));
            }
        }
        if message != Message::default() {
            attributes.insert(REST.to_owned(), json(&message));
        }

        let type_of = |name: &str, value: &[u8]| types.get(name).map_or(usual_type(value), |it| it);
        let sizes =
            (attributes.iter()).map(|(name, it)| name.len() + type_of(name, it).len() + it.len());
        let bytes = body.len() + sizes.sum::<usize>();
        if bytes > max_bytes {
            let words = format!("a message has {bytes} bytes, and the queue takes {max_bytes}");
            return Err(Error::new(Verdict::Permanent, words));
        }
        let attributes = attributes
            .iter()
            .map(|(name, it)| (name.clone(), attribute(it, type_of(name, it))));
        let entry = entry.set_message_attributes(Some(attributes.collect()));
        Ok(Self {
            entry: (entry.message_body(body).build()).expect("it has an id and a body"),
            bytes,
            goes_alone: false,
        })
    }
}

pub(super) fn system(it: &Received, name: MessageSystemAttributeName) -> Option<&str> {
    it.attributes.as_ref()?.get(&name).map(String::as_str)
}

pub(super) fn incoming(it: Received, is_fifo: bool) -> Message {
    let group = system(&it, MessageSystemAttributeName::MessageGroupId);
    let group = group.filter(|_| is_fifo).map(Vec::from);
    let (mut attributes, mut types) = (HashMap::new(), Vec::new());
    for (name, it) in it.message_attributes.into_iter().flatten() {
        let binary = it.binary_value.map(Blob::into_inner);
        let value = it
            .string_value
            .map(Vec::from)
            .or(binary)
            .unwrap_or_default();
        if it.data_type != usual_type(&value) {
            types.push((name.clone(), typed(&it.data_type, &value)));
        }
        attributes.insert(name, value);
    }
    types.sort();

    let rest = attributes
        .get(REST)
        .and_then(|it| serde_json::from_slice(it).ok());
    let mut message: Message = rest
        .inspect(|_| drop(attributes.remove(REST)))
        .unwrap_or_default();
    let mut take = |name| {
        let text = String::from_utf8(attributes.get(name)?.clone()).ok()?;
        attributes.remove(name).map(|_| text)
    };
    message.id = take(ID).or(it.message_id);
    message.content_type = take(CONTENT_TYPE).map(Into::into).or(message.content_type);
    message.key = message.key.or(group);
    message.body = it.body.unwrap_or_default().into();
    message.headers.splice(..0, attributes);
    for (name, typed) in types {
        message.typed_headers.push(Dialect::Sqs, &name, &typed);
    }
    // SQS keeps no order among them, and a message's identity depends on one.
    message.headers.sort_by(|a, b| a.0.cmp(&b.0));
    message
}
