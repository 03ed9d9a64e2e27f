//! A value as one line of JSON.

use std::io::{self, Write};
use std::vec;

use serde::Serialize;
use serde_json::ser::{Formatter, Serializer};

use super::structs::Fields;
use crate::survey;

const NOT_FINITE: &str = "a number is NaN or infinite, which JSON cannot hold";

/// What becomes of a NaN or an infinity, for which serde_json would write `null`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum NotFinite {
    Fails,
    /// `"NaN"`, `"inf"` or `"-inf"`, for a dead letter, which must be written whatever it holds.
    #[cfg_attr(
        not(any(feature = "broker", feature = "jsonl", feature = "postgres")),
        expect(dead_code)
    )]
    AsText,
}

pub(crate) enum Unwritable {
    /// serde_json would write `null` for it. The words say why.
    Null(&'static str),
    Refused(serde_json::Error),
}

/// Appends `item` to `out`, with no line end. After an error, `out` may end with a part of it.
#[inline]
pub(crate) fn write(
    item: &(impl Serialize + ?Sized),
    not_finite: NotFinite,
    out: &mut Vec<u8>,
) -> Result<(), Unwritable> {
    let (start, mut nulls) = (out.len(), Nulls::default());
    write_value(item, &mut nulls, out).map_err(Unwritable::Refused)?;
    if nulls.written == 0 {
        return Ok(());
    }
    let floats = survey::not_finite(item);
    match not_finite {
        NotFinite::Fails if out[start..] == *b"null" && survey::has_none(item) => {
            Err(Unwritable::Null(survey::NONE))
        }
        _ if floats.is_empty() => Ok(()),
        NotFinite::Fails => Err(Unwritable::Null(NOT_FINITE)),
        NotFinite::AsText => {
            let floats = floats.into_iter();
            out.truncate(start);
            write_any(item, &mut Nulls { written: 0, floats }, out).map_err(Unwritable::Refused)
        }
    }
}

#[inline(always)]
pub(super) fn write_value(
    value: &(impl Serialize + ?Sized),
    nulls: &mut Nulls,
    out: &mut Vec<u8>,
) -> serde_json::Result<()> {
    let before = (out.len(), nulls.written);
    if value.serialize(Fields { out, nulls }).is_ok() {
        return Ok(());
    }
    out.truncate(before.0);
    nulls.written = before.1;
    write_any(value, nulls, out)
}

#[inline]
fn write_any(
    value: &(impl Serialize + ?Sized),
    nulls: &mut Nulls,
    out: &mut Vec<u8>,
) -> serde_json::Result<()> {
    value.serialize(&mut Serializer::with_formatter(out, OneLine(nulls)))
}

#[derive(Default)]
pub(super) struct Nulls {
    written: usize,
    /// The floats to write as text, each with how many nulls come before it.
    floats: vec::IntoIter<(usize, f64)>,
}

struct OneLine<'a>(&'a mut Nulls);

impl Formatter for OneLine<'_> {
    #[inline]
    fn write_null<W: ?Sized + Write>(&mut self, out: &mut W) -> io::Result<()> {
        let Nulls { written, floats } = self.0;
        *written += 1;
        match floats.as_slice() {
            &[(before, float), ..] if before < *written => {
                floats.next();
                write!(out, "\"{float}\"")
            }
            _ => out.write_all(b"null"),
        }
    }

    /// A `RawValue` is copied as it is. Its line ends can only be space between its tokens.
    fn write_raw_fragment<W: ?Sized + Write>(&mut self, out: &mut W, raw: &str) -> io::Result<()> {
        out.write_all(raw.replace(['\n', '\r'], " ").as_bytes())
    }
}
