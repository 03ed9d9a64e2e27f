//! One value to and from one line.

use std::io::{self, Write};

use serde::{Deserialize, Serialize};
use serde_json::ser::{Formatter, Serializer};

use super::field::unfit_field;
use crate::file::{Problem, Unfit};

pub(crate) fn from_line<'a, T: Deserialize<'a>>(line: &'a [u8]) -> Result<T, Problem> {
    let line = str::from_utf8(line).map_err(|_| Problem::NotText)?;
    serde_json::from_str(line).map_err(|error| explain::<T>(line, &error).into())
}

#[cold]
fn explain<'a, T: Deserialize<'a>>(line: &'a str, error: &serde_json::Error) -> Unfit {
    let mut unfit = without_values(error);
    if let Some(field) = error.is_data().then(|| unfit_field::<T>(line)).flatten() {
        unfit.reason = format!("field `{field}`: {}", unfit.reason).into();
    }
    unfit
}

pub(crate) fn to_line(item: &impl Serialize, out: &mut Vec<u8>) -> Result<(), Problem> {
    let mut serializer = Serializer::with_formatter(&mut *out, OneLine);
    item.serialize(&mut serializer).map_err(Unfit::refused)?;
    out.push(b'\n');
    Ok(())
}

struct OneLine;

impl Formatter for OneLine {
    /// A `RawValue` is copied as it is. Its line ends can only be space between its tokens.
    fn write_raw_fragment<W: ?Sized + Write>(&mut self, out: &mut W, raw: &str) -> io::Result<()> {
        out.write_all(raw.replace(['\n', '\r'], " ").as_bytes())
    }
}

/// serde's messages quote what they found, and then say what they expected.
fn without_values(error: &serde_json::Error) -> Unfit {
    let message = error.to_string();
    let message = message
        .rsplit_once(" at line ")
        .map_or(&*message, |it| it.0);
    let starts_with = |starts: &[&str]| starts.iter().any(|start| message.starts_with(start));
    let mut unfit = if error.is_eof() {
        return Unfit::new(
            "the line ends in the middle of a value; each must be whole on its own line, with no \
             array around them",
        );
    } else if error.is_syntax() {
        Unfit::new(format!("not JSON: {message}"))
    } else if starts_with(&["missing field `", "duplicate field `"]) {
        Unfit::new(message.to_owned())
    } else if starts_with(&[
        "invalid type",
        "invalid value",
        "invalid length",
        "unknown ",
    ]) && let Some((_, expected)) = message.rsplit_once(", expected ")
    {
        Unfit::new(format!("expected {expected}"))
    } else {
        Unfit::refused(message)
    };
    unfit.reason = format!("{}, at byte {}", unfit.reason, error.column()).into();
    unfit
}
