//! JSON, with errors that quote no value.

use serde::Deserialize;
use steadline::Summary;

pub(crate) fn parse<'a, T: Deserialize<'a>>(what: &str, bytes: &'a [u8]) -> Result<T, Summary> {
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
