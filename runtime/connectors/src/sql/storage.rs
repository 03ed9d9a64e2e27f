//! The numbers that a column would change without a word.

use super::backend::Value;
use crate::digits::{self, Float};

/// How a column stores a number, or text that looks like one.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Storage {
    /// Exactly, with this many digits after the point.
    Fixed(u32),
    /// As an `f32`.
    Single,
    /// As an `f64`.
    Double,
    /// As an `i64` if it is one, and otherwise as an `f64`.
    IntegerOrDouble,
    /// The same, though the column is not declared to hold numbers. So `1.10` is not `1.1` there.
    Undeclared,
}

impl Storage {
    /// How `value` would be changed, if it would be.
    #[inline]
    pub(super) fn change_to(self, value: Value<'_>) -> Option<&'static str> {
        let is_kept = match (self, value) {
            (_, Value::Text(text)) => return self.change_to_text(str::from_utf8(text).ok()?),
            (_, Value::Blob(_)) => true,
            (Self::Single, value) => is_held(Float::Single, value),
            (Self::Double, value) => is_held(Float::Double, value),
            // A float is seldom exact, so one for a decimal column is meant to be rounded.
            (Self::Fixed(0), Value::Real(number)) => number.fract() == 0.0,
            _ => true,
        };
        (!is_kept).then_some(ROUNDED)
    }

    fn change_to_text(self, text: &str) -> Option<&'static str> {
        let number = text.trim();
        let float = number.parse::<f64>().ok();
        let float = float.filter(|_| number.contains(|it: char| it.is_ascii_digit()))?;
        let is_integer = number.parse::<i64>().is_ok();
        let is_plain = match text.trim_start_matches('-').as_bytes() {
            [b'+', ..] | [b'0', b'0'..=b'9', ..] => false,
            _ if self != Self::Undeclared => number == text,
            _ if is_integer => number == text && text != "-0",
            _ => text.contains('.') && float.to_string() == text,
        };
        let is_kept = match self {
            _ if !is_plain => return Some(RESPELT),
            Self::Fixed(places) => digits::places(text) <= places.into(),
            Self::Single => Float::Single.holds_text(text),
            Self::Double => Float::Double.holds_text(text),
            Self::IntegerOrDouble | Self::Undeclared => {
                is_integer || Float::Double.holds_text(text)
            }
        };
        (!is_kept).then_some(ROUNDED)
    }
}

const ROUNDED: &str =
    "the column would round this number; round it first, or give the column a type that holds it";
const RESPELT: &str = "the column would store this text as a number, and lose how it is written; parse it first, or give the column a type for text";

/// Whether a float keeps the digits of `value`, if that is a number.
#[inline]
pub(super) fn is_held(float: Float, value: Value<'_>) -> bool {
    match value {
        Value::Null => true,
        Value::Integer(number) => float.holds_integer(number.into()),
        Value::Unsigned(number) => float.holds_integer(number.into()),
        Value::Real(number) => float.holds_double(number),
        Value::Text(text) | Value::Blob(text) => {
            str::from_utf8(text).is_ok_and(|it| float.holds_text(it))
        }
    }
}
