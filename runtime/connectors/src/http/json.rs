//! JSON, with errors that quote no value.

use std::collections::HashMap;

use serde::Deserialize;
use serde_json::value::RawValue;
use steadline::Summary;

pub(super) fn parse<'a, T: Deserialize<'a>>(what: &str, bytes: &'a [u8]) -> Result<T, Summary> {
    let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
    serde_json::from_slice(bytes).map_err(|error| {
        let text = error.to_string();
        let starts = |prefixes: &[&str]| prefixes.iter().any(|it| text.starts_with(it));
        // serde quotes what it found before it says what it expected.
        let expected = text.rsplit_once(", expected ");
        Summary::new(
            match expected.filter(|_| starts(&["invalid type", "invalid value"])) {
                _ if !error.is_data() => format!("{what} is not JSON: {text}"),
                Some((_, expected)) => format!("{what} does not fit its type: expected {expected}"),
                None if starts(&["missing field"]) => {
                    format!("{what} does not fit its type: {text}")
                }
                None => {
                    let (line, column) = (error.line(), error.column());
                    format!("{what} does not fit its type at line {line} column {column}")
                }
            },
        )
    })
}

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
