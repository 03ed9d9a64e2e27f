//! The parts of a JSON document, kept as they were written so that no digit is lost.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::value::{RawValue, to_raw_value};

pub(super) use crate::json::{parse, to_vec};

pub(super) type Members<'a> = BTreeMap<String, &'a RawValue>;

/// `body` as one JSON value. An error says where it is not, and quotes nothing.
pub(super) fn document(body: &[u8]) -> serde_json::Result<&RawValue> {
    serde_json::from_slice(body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body))
}

/// The members of `value`; none if it is not an object.
pub(super) fn members(value: &RawValue) -> Members<'_> {
    Members::deserialize(value).unwrap_or_default()
}

/// The names and indexes in a JSON pointer (RFC 6901).
pub(super) fn steps(pointer: &str) -> impl Iterator<Item = String> {
    (pointer.split('/').skip(1)).map(|step| step.replace("~1", "/").replace("~0", "~"))
}

/// The element of `value` at `index`, if it is an array.
pub(super) fn element<'a>(value: &'a RawValue, index: &str) -> Option<&'a RawValue> {
    let index: usize = index.parse().ok()?;
    Vec::<&RawValue>::deserialize(value)
        .ok()?
        .get(index)
        .copied()
}

/// What `pointer` names.
pub(super) fn find<'a>(document: &'a RawValue, pointer: &str) -> Option<&'a RawValue> {
    steps(pointer).try_fold(document, |within, step| {
        members(within)
            .remove(&step)
            .or_else(|| element(within, &step))
    })
}

/// `document` with `value` at the end of `steps`, and any missing object on the way there. It is
/// `None` if something else is in the way.
pub(super) fn replace(
    document: &RawValue,
    mut steps: impl Iterator<Item = String>,
    value: &RawValue,
) -> Option<Box<RawValue>> {
    let Some(step) = steps.next() else {
        return Some(value.to_owned());
    };
    let inner;
    if let Ok(mut array) = Vec::<&RawValue>::deserialize(document) {
        let element = array.get_mut(step.parse::<usize>().ok()?)?;
        inner = replace(element, steps, value)?;
        *element = &inner;
        return to_raw_value(&array).ok();
    }
    let mut object = Option::<Members<'_>>::deserialize(document)
        .ok()?
        .unwrap_or_default();
    inner = replace(object.get(&step).unwrap_or(&RawValue::NULL), steps, value)?;
    object.insert(step, &inner);
    to_raw_value(&object).ok()
}

/// Whether `value` is null, false, zero or empty.
pub(super) fn is_blank(value: &RawValue) -> bool {
    let text = value.get();
    match text.strip_prefix(['[', '{']) {
        Some(rest) => rest.trim_start().len() == 1,
        None => matches!(text, "null" | "false" | "0" | "\"\""),
    }
}

/// The member, if any, in which a successful reply says that it has failed, as those of GraphQL,
/// Slack and Elasticsearch do.
pub(super) fn reported_error<'a>(reply: &'a Members<'_>) -> Option<&'a str> {
    let is_error = |name: &str, value: &RawValue| match name {
        "error" | "errors" => !is_blank(value),
        "ok" | "success" => value.get() == "false",
        _ => false,
    };
    (reply.iter()).find_map(|(name, value)| is_error(name, value).then_some(&**name))
}
