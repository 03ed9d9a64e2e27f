//! The parts of a JSON document.

use std::collections::HashMap;

use serde::Deserialize;
use serde_json::value::RawValue;

pub(super) use crate::json::parse;

/// What a JSON pointer (RFC 6901) names, as the server wrote it, so that no digit is lost.
pub(super) fn find<'a>(document: &'a RawValue, pointer: &str) -> Option<&'a RawValue> {
    pointer
        .split('/')
        .skip(1)
        .try_fold(document, |within, step| {
            if let Ok(array) = Vec::<&RawValue>::deserialize(within) {
                return array.get(step.parse::<usize>().ok()?).copied();
            }
            let mut object = HashMap::<String, &RawValue>::deserialize(within).ok()?;
            object.remove(&step.replace("~1", "/").replace("~0", "~"))
        })
}
