//! One cell's text as a serde value.

use std::any::type_name;
use std::num::{IntErrorKind, ParseIntError};
use std::str::FromStr;

use serde::de::{Deserializer, IntoDeserializer, Visitor};
use serde::forward_to_deserialize_any;

use super::de::{Column, Columns, Mismatch, methods};
use super::notation::{holds, whole_digits};
use super::untyped::Offer;
use crate::digits::long;

/// Whether it is what programs commonly write for a missing value.
pub(super) fn may_mean_missing(text: &str) -> bool {
    const MARKS: [&str; 8] = ["NA", "N/A", "#N/A", "\\N", "NULL", "None", "nil", "-"];
    MARKS.iter().any(|it| it.eq_ignore_ascii_case(text))
}

/// What a row holds in one column.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Content<'a> {
    /// It has no value if it is empty.
    Usual(&'a str),
    /// It is a value even if it is empty.
    Value(&'a str),
    /// The file says that there is no value.
    Missing,
    /// The row ends before this column.
    Absent,
}

impl<'a> Content<'a> {
    #[inline]
    pub(super) fn text(self) -> &'a str {
        match self {
            Self::Usual(text) | Self::Value(text) => text,
            Self::Missing | Self::Absent => "",
        }
    }

    #[inline]
    fn is_none(self) -> bool {
        matches!(self, Self::Usual("") | Self::Missing | Self::Absent)
    }
}

#[derive(Clone, Copy)]
pub(super) struct Cell<'a> {
    pub(super) content: Content<'a>,
    pub(super) column: &'a Column,
    pub(super) columns: &'a Columns,
}

impl<'a> Cell<'a> {
    /// Its address tells it from every other cell of the row, even if it is empty.
    pub(super) fn text(self) -> &'a str {
        match self.content.text() {
            "" => &self.column.name[..0],
            text => text,
        }
    }

    /// Says which cell an error is about, and which setting would read it.
    #[cold]
    pub(super) fn blame(self, mismatch: Mismatch) -> Mismatch {
        let mut unfit = match mismatch {
            Mismatch::Value(_) if self.content == Content::Absent => return Mismatch::Short,
            Mismatch::Value(unfit) if unfit.place.is_none() => unfit,
            other => return other,
        };
        let (name, text) = (&self.column.name, self.content.text());
        let hint = if may_mean_missing(text) {
            "; if the cell stands for a missing value, set `missing`".to_owned()
        } else {
            self.columns.notation.hint(text)
        };
        let reason = match self.content {
            Content::Missing => "the value is missing, and the field is not an `Option`",
            _ => &unfit.why.reason,
        };
        unfit.why.reason = format!("column `{name}`: {reason}{hint}").into();
        unfit.place = Some(self.column.place);
        Mismatch::Value(unfit)
    }

    #[inline]
    fn string(self) -> Result<&'a str, Mismatch> {
        match self.content {
            Content::Usual(text) | Content::Value(text) => Ok(text),
            Content::Missing | Content::Absent => Err(self.not("text")),
        }
    }

    #[inline]
    fn integer<N: FromStr<Err = ParseIntError>>(self) -> Result<N, Mismatch> {
        self.content
            .text()
            .parse()
            .or_else(|_| self.unusual_integer())
    }

    #[inline(never)]
    fn unusual_integer<N: FromStr<Err = ParseIntError>>(self) -> Result<N, Mismatch> {
        let text = self
            .columns
            .notation
            .plain(self.content.text())
            .unwrap_or_default();
        let parsed = whole_digits(&text).as_deref().unwrap_or(&text).parse();
        parsed.map_err(|error: ParseIntError| match error.kind() {
            IntErrorKind::PosOverflow | IntErrorKind::NegOverflow => out_of_range(),
            _ => self.not_number(&format!("a whole number ({})", type_name::<N>())),
        })
    }

    #[inline]
    fn float<N: FromStr + Into<f64> + Copy>(self) -> Result<N, Mismatch> {
        match (!self.columns.notation.decimal_comma).then(|| self.content.text().parse::<N>()) {
            Some(Ok(number)) if number.into().is_finite() => Ok(number),
            _ => self.unusual_float(),
        }
    }

    #[inline(never)]
    fn unusual_float<N: FromStr + Into<f64> + Copy>(self) -> Result<N, Mismatch> {
        let text = self.columns.notation.plain(self.content.text());
        let text = text.ok_or_else(|| self.misplaced_mark())?;
        match text.parse::<N>() {
            Ok(it) if it.into().is_infinite() && text.contains(char::is_numeric) => {
                Err(out_of_range())
            }
            Ok(number) => Ok(number),
            Err(_) => Err(self.not_number("a number")),
        }
    }

    #[inline]
    fn bool(self) -> Result<bool, Mismatch> {
        match self.content.text() {
            "true" => Ok(true),
            "false" => Ok(false),
            _ => self.unusual_bool(),
        }
    }

    fn unusual_bool(self) -> Result<bool, Mismatch> {
        let is = |word: &str| self.content.text().trim().eq_ignore_ascii_case(word);
        match (is("true") || is("1"), is("false") || is("0")) {
            (false, false) => Err(self.not("true or false")),
            (truth, _) => Ok(truth),
        }
    }

    /// For a type that does not say what it wants.
    fn untyped<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Mismatch> {
        let (state, text) = (&self.column.untyped, self.text());
        state.note_variant(text, &self.columns.has_untried);
        let value = Some(text).filter(|_| !self.content.is_none());
        let offer = state.ask(value, &self.columns.has_untried);
        match (offer, self.content) {
            (Offer::SampleText(sample), _) => visitor.visit_str(sample),
            (Offer::SampleLetter(letter), _) => visitor.visit_char(letter),
            (Offer::SampleFloat, _) => visitor.visit_f64(1.5),
            (Offer::SampleNaN, _) => visitor.visit_f64(f64::NAN),
            (Offer::SampleNone, _) => visitor.visit_none(),
            // Or a note below the table would be a row.
            (_, Content::Absent) if state.takes_anything() => Err(Mismatch::Short),
            (_, Content::Missing | Content::Absent) => visitor.visit_none(),
            (Offer::Typed | Offer::Rounded, Content::Usual("")) => visitor.visit_none(),
            (_, Content::Usual("")) if state.is_optional() => visitor.visit_none(),
            (Offer::Text, _) => visitor.visit_borrowed_str(long::offer(text)),
            (Offer::Digits, _) => match self.columns.notation.plain(text) {
                Some(digits) if digits != text => visitor.visit_str(long::offer(&digits)),
                Some(_) => visitor.visit_borrowed_str(long::offer(text)),
                None => Err(self.misplaced_mark()),
            },
            (Offer::Guess, _) => self.guess(visitor),
            (Offer::Typed | Offer::Rounded, _) => self.typed(offer == Offer::Rounded, visitor),
        }
    }

    pub(super) fn is_fraction(self) -> bool {
        let plain = self.columns.notation.plain(self.text());
        plain.is_some_and(|it| it.contains('.') && it.parse::<f64>().is_ok())
    }

    /// `007`, and a number that is too long to hold, stay text.
    fn guess<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Mismatch> {
        let text = self.text();
        let digits = text.strip_prefix('-').unwrap_or(text).as_bytes();
        let numeric = matches!(digits, [b'1'..=b'9', ..] | [b'0'] | [b'0', b'.' | b',', ..]);
        let plain = self
            .columns
            .notation
            .plain(text)
            .filter(|_| numeric)
            .unwrap_or_default();
        if text.starts_with(char::is_alphabetic)
            && let Ok(truth) = self.bool()
        {
            visitor.visit_bool(truth)
        } else if let Ok(number) = plain.parse() {
            visitor.visit_u64(number)
        } else if let Ok(number) = plain.parse() {
            visitor.visit_i64(number)
        } else if plain.contains('.')
            && let Ok(number) = plain.parse::<f64>()
            && (number.is_finite() && holds(number, &plain))
        {
            visitor.visit_f64(number)
        } else {
            visitor.visit_borrowed_str(long::offer(text))
        }
    }

    /// Anything but text, if that can be.
    fn typed<V: Visitor<'a>>(self, rounded: bool, visitor: V) -> Result<V::Value, Mismatch> {
        if let Ok(number) = self.integer() {
            visitor.visit_u64(number)
        } else if let Ok(number) = self.integer() {
            visitor.visit_i64(number)
        } else if let Ok(number) = self.float()
            && (rounded
                || self
                    .columns
                    .notation
                    .plain(self.text())
                    .is_some_and(|it| holds(number, &it)))
        {
            visitor.visit_f64(number)
        } else if let Ok(truth) = self.bool() {
            visitor.visit_bool(truth)
        } else {
            visitor.visit_borrowed_str(long::offer(self.text()))
        }
    }

    #[cold]
    fn misplaced_mark(self) -> Mismatch {
        match self.columns.notation.thousands {
            Some(_) => self.not("a number whose thousands are in groups of three"),
            None => self.not("a number with no point"),
        }
    }

    #[cold]
    fn not_number(self, expected: &str) -> Mismatch {
        match self.content.text().contains(char::is_numeric) {
            true => self.not(&format!(
                "{expected}, written out in 0-9 with no separators or units"
            )),
            false => self.not(expected),
        }
    }

    #[cold]
    fn not(self, expected: &str) -> Mismatch {
        match self.content.text() {
            "" => Mismatch::value(format!("expected {expected}, but it is empty")),
            _ => Mismatch::value(format!("expected {expected}")),
        }
    }
}

fn out_of_range() -> Mismatch {
    Mismatch::value("the number is out of range")
}

impl<'de> Deserializer<'de> for Cell<'de> {
    type Error = Mismatch;

    methods! { self, visitor;
        deserialize_any() => self.untyped(visitor),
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
        deserialize_char() | deserialize_str() | deserialize_string() =>
            visitor.visit_str(long::offer(self.string()?)),
        deserialize_identifier() => {
            self.column.untyped.is_tag.set(true);
            self.column.untyped.note_variant(self.text(), &self.columns.has_untried);
            visitor.visit_str(self.string()?)
        },
        deserialize_bytes() | deserialize_byte_buf() => visitor.visit_bytes(self.string()?.as_bytes()),
        deserialize_option() => match self.content.is_none() {
            true => visitor.visit_none(),
            false => visitor.visit_some(self),
        },
        deserialize_unit() | deserialize_unit_struct(&str) | deserialize_ignored_any() =>
            visitor.visit_unit(),
        deserialize_newtype_struct(&str) => visitor.visit_newtype_struct(self),
        deserialize_enum(&str, &[&str]) => visitor.visit_enum(self.string()?.into_deserializer()),
    }

    forward_to_deserialize_any! { seq tuple tuple_struct map struct }
}
