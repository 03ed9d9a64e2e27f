//! Between AMQP's typed headers and a [`Message`]'s, which are bytes.

use lapin::types::generation::gen_value;
use lapin::types::parsing::parse_value;
use lapin::types::{AMQPValue, FieldTable, ShortString};
use serde_json::Value;
use steadline::Verdict;

use super::wire::short;
use crate::Error;
use crate::broker::{COUNTERS, Dialect, Message, TypedHeaders};

/// A message's properties must fit in one frame, which is 128 KiB on a broker as it comes.
const MAX_HEADERS: usize = 64 * 1024;

/// What the encoding of a header adds to its name and value.
const HEADER_OVERHEAD: usize = 6;

/// The broker sends a message to the queues that this header names too, each time it is published.
pub(super) const CC: &str = "CC";

/// Text for bytes that lapin cannot carry as they are.
pub(super) fn escaped(bytes: &[u8]) -> ShortString {
    ShortString::truncated(bytes.escape_ascii().to_string())
}

/// The header that has the bytes of a property that was [`escaped`].
pub(super) fn raw_name(property: &str) -> String {
    format!("steadline-raw-{property}")
}

pub(super) fn read(table: &FieldTable, message: &mut Message) {
    for (name, value) in table.inner() {
        let name = match name.as_str() {
            CC => "steadline-cc".to_owned(),
            name if name.contains('\0') => escaped(name.as_bytes()).into(),
            name => name.to_owned(),
        };
        if !matches!(value, AMQPValue::LongString(_))
            && let Ok(encoded) = gen_value(value)(Vec::new().into())
        {
            message
                .typed_headers
                .push(Dialect::Amqp091, &name, &encoded.write);
        }
        message.headers.push((name, bytes(value)));
    }
}

/// A header gets back the type that it was read with, unless it has been changed since.
pub(super) fn write(
    headers: Vec<(String, Vec<u8>)>,
    mut typed: TypedHeaders,
) -> Result<FieldTable, Error> {
    let refuse = |words| Err(Error::new(Verdict::Permanent, words));
    let (mut table, mut size) = (FieldTable::default(), 0);
    for (name, value) in headers {
        let original = typed.take(Dialect::Amqp091, &name).and_then(|encoded| {
            let (_, original) = parse_value(&encoded[..]).ok()?;
            (bytes(&original) == value).then_some((original, encoded.len()))
        });
        size += name.len() + HEADER_OVERHEAD + original.as_ref().map_or(value.len(), |it| it.1);
        if size > MAX_HEADERS {
            return refuse("a message's headers are larger than 64 KiB");
        } else if name == CC || name == "BCC" {
            return refuse("the broker keeps the headers `CC` and `BCC` for routing");
        } else if !COUNTERS.contains(&&*name) {
            let value = original.map_or_else(|| AMQPValue::LongString(value.into()), |it| it.0);
            table.insert(short("a header's name", name)?, value);
        }
    }
    Ok(table)
}

fn bytes(value: &AMQPValue) -> Vec<u8> {
    match value {
        AMQPValue::FieldArray(_) | AMQPValue::FieldTable(_) => json(value).to_string().into(),
        _ => scalar(value),
    }
}

fn json(value: &AMQPValue) -> Value {
    match value {
        AMQPValue::FieldArray(it) => it.as_slice().iter().map(json).collect(),
        AMQPValue::FieldTable(it) => (it.inner().iter())
            .map(|(name, it)| (name.as_str(), json(it)))
            .collect(),
        AMQPValue::Void => Value::Null,
        AMQPValue::LongString(_) | AMQPValue::ByteArray(_) => {
            String::from_utf8(scalar(value)).map_or_else(|it| it.into_bytes().into(), Value::from)
        }
        AMQPValue::DecimalValue(_) => String::from_utf8_lossy(&scalar(value)).into(),
        _ => serde_json::from_slice(&scalar(value)).unwrap_or_default(),
    }
}

/// Identities are made from this, so it must not change.
pub(super) fn scalar(value: &AMQPValue) -> Vec<u8> {
    let text = match value {
        AMQPValue::LongString(bytes) => return bytes.as_bytes().to_vec(),
        AMQPValue::ByteArray(bytes) => return bytes.as_slice().to_vec(),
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
        AMQPValue::FieldArray(_) | AMQPValue::FieldTable(_) | AMQPValue::Void => String::new(),
    };
    text.into_bytes()
}
