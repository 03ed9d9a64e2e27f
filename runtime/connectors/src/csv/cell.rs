//! One cell's text as a serde value.

use std::any::type_name;
use std::num::{IntErrorKind, ParseIntError};
use std::str::FromStr;

use serde::de::{Deserializer, IntoDeserializer, Visitor};
use serde::forward_to_deserialize_any;

use super::de::{Mismatch, methods};

#[derive(Clone, Copy)]
pub(super) struct Cell<'a> {
    pub(super) text: &'a str,
    pub(super) decimal_comma: bool,
}

impl Cell<'_> {
    #[inline]
    fn integer<N: FromStr<Err = ParseIntError>>(self) -> Result<N, Mismatch> {
        self.text.parse().or_else(|_| {
            let text = self.text.trim();
            let digits = whole_digits(text, if self.decimal_comma { ',' } else { '.' });
            let parsed = digits.as_deref().unwrap_or(text).parse();
            parsed.map_err(|error: ParseIntError| match error.kind() {
                IntErrorKind::PosOverflow | IntErrorKind::NegOverflow => out_of_range(),
                _ => self.not_number(&format!("a whole number ({})", type_name::<N>())),
            })
        })
    }

    #[inline]
    fn float<N: FromStr + Into<f64> + Copy>(self) -> Result<N, Mismatch> {
        match (!self.decimal_comma).then(|| self.text.parse::<N>()) {
            Some(Ok(number)) if number.into().is_finite() => Ok(number),
            _ => self.unusual_float(),
        }
    }

    #[inline(never)]
    fn unusual_float<N: FromStr + Into<f64> + Copy>(self) -> Result<N, Mismatch> {
        let text = self.text.trim();
        let parsed = match self.decimal_comma {
            false => text.parse::<N>(),
            true if text.contains('.') => return Err(self.not("a number with no point")),
            true => text.replace(',', ".").parse(),
        };
        match parsed {
            Ok(it) if it.into().is_infinite() && text.contains(char::is_numeric) => {
                Err(out_of_range())
            }
            Ok(number) => Ok(number),
            Err(_) if text.contains(',') && !self.decimal_comma => {
                Err(self.not("a number with no comma; if it marks decimals, set `decimal_comma`"))
            }
            Err(_) => Err(self.not_number("a number")),
        }
    }

    fn bool(self) -> Result<bool, Mismatch> {
        let is = |word: &str| self.text.trim().eq_ignore_ascii_case(word);
        match (is("true") || is("1"), is("false") || is("0")) {
            (false, false) => Err(self.not("true or false")),
            (truth, _) => Ok(truth),
        }
    }

    /// For a type that takes anything. `007` and a number too long to hold stay text.
    fn guess<'de, V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Mismatch> {
        let digits = self.text.strip_prefix('-').unwrap_or(self.text).as_bytes();
        let numeric = matches!(digits, [b'1'..=b'9', ..] | [b'0'] | [b'0', b'.' | b',', ..]);
        if let Ok(truth) = self.text.parse() {
            visitor.visit_bool(truth)
        } else if numeric && let Ok(number) = self.text.parse() {
            visitor.visit_u64(number)
        } else if numeric && let Ok(number) = self.text.parse() {
            visitor.visit_i64(number)
        } else if (numeric && self.text.contains(['.', ',']))
            && let Ok(number) = self.float()
        {
            visitor.visit_f64(number)
        } else {
            visitor.visit_str(self.text)
        }
    }

    #[cold]
    fn not_number(self, expected: &str) -> Mismatch {
        match self.text.contains(char::is_numeric) {
            true => self.not(&format!(
                "{expected}, written out in 0-9 with no separators or units"
            )),
            false => self.not(expected),
        }
    }

    #[cold]
    fn not(self, expected: &str) -> Mismatch {
        let empty = if self.text.is_empty() {
            ", but it is empty"
        } else {
            ""
        };
        Mismatch::value(format!("expected {expected}{empty}"))
    }
}

/// The digits of a whole number that is written as `12.0` or `1.25e2`. Not of `1.000`, which may be
/// a thousand, nor of `1.2e9`, which a spreadsheet has rounded.
fn whole_digits(text: &str, point: char) -> Option<String> {
    let (number, exponent) = match text.split_once(['e', 'E']) {
        Some((number, exponent)) => (number, Some(exponent.parse().ok()?)),
        None => (text, None),
    };
    let (whole, fraction) = number.split_once(point).unwrap_or((number, ""));
    let (moved, rest) = fraction.split_at_checked(exponent.unwrap_or(0))?;
    let may_be_thousands = exponent.is_none() && rest.len() == 3;
    let is_whole = rest.bytes().all(|digit| digit == b'0') && !may_be_thousands;
    is_whole.then(|| format!("{whole}{moved}"))
}

fn out_of_range() -> Mismatch {
    Mismatch::value("the number is out of range")
}

impl<'de> Deserializer<'de> for Cell<'_> {
    type Error = Mismatch;

    methods! { self, visitor;
        deserialize_any() => self.guess(visitor),
        deserialize_bool() => visitor.visit_bool(self.bool()?),
        deserialize_i8() => visitor.visit_i8(self.integer()?),
        deserialize_i16() => visitor.visit_i16(self.integer()?),
        deserialize_i32() => visitor.visit_i32(self.integer()?),
        deserialize_i64() => visitor.visit_i64(self.integer()?),
        deserialize_i128() => visitor.visit_i128(self.integer()?),
        deserialize_u8() => visitor.visit_u8(self.integer()?),
        deserialize_u16() => visitor.visit_u16(self.integer()?),
        deserialize_u32() => visitor.visit_u32(self.integer()?),
        deserialize_u64() => visitor.visit_u64(self.integer()?),
        deserialize_u128() => visitor.visit_u128(self.integer()?),
        deserialize_f32() => visitor.visit_f32(self.float()?),
        deserialize_f64() => visitor.visit_f64(self.float()?),
        deserialize_char() | deserialize_str() | deserialize_string() | deserialize_identifier() =>
            visitor.visit_str(self.text),
        deserialize_bytes() | deserialize_byte_buf() => visitor.visit_bytes(self.text.as_bytes()),
        deserialize_option() => match self.text {
            "" => visitor.visit_none(),
            _ => visitor.visit_some(self),
        },
        deserialize_unit() | deserialize_unit_struct(&str) | deserialize_ignored_any() =>
            visitor.visit_unit(),
        deserialize_newtype_struct(&str) => visitor.visit_newtype_struct(self),
        deserialize_enum(&str, &[&str]) => visitor.visit_enum(self.text.into_deserializer()),
    }

    forward_to_deserialize_any! { seq tuple tuple_struct map struct }
}
