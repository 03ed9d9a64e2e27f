//! A row as a serde value.
//!
//! The csv crate's own deserializer quotes values in its errors, numbers columns where people know
//! their names, and refuses a spreadsheet's `TRUE`.

use std::borrow::Cow;
use std::{fmt, slice};

use serde::de::{
    self, DeserializeOwned, DeserializeSeed, Deserializer, Expected, IntoDeserializer, MapAccess,
    SeqAccess, Unexpected, Visitor,
};
use serde::forward_to_deserialize_any;

use super::Fault;
use super::cell::Cell;
use crate::file::Unfit;

pub(super) struct Column {
    pub(super) place: usize,
    pub(super) name: String,
}

#[derive(Debug, thiserror::Error)]
pub(super) enum Mismatch {
    /// No row under this header can fit.
    #[error(transparent)]
    Header(Fault),
    #[error(transparent)]
    Value(Unfit),
}

impl Mismatch {
    pub(super) fn value(reason: impl Into<Cow<'static, str>>) -> Self {
        Self::Value(Unfit::new(reason))
    }

    #[cold]
    fn in_column(mut self, column: &Column) -> Self {
        if let Self::Value(Unfit { reason, .. }) = &mut self {
            *reason = format!("column `{}`: {reason}", column.name).into();
        }
        self
    }
}

impl de::Error for Mismatch {
    fn custom<T: fmt::Display>(message: T) -> Self {
        Self::Value(Unfit::refused(message))
    }

    fn invalid_type(_: Unexpected<'_>, expected: &dyn Expected) -> Self {
        Self::value(format!("expected {expected}"))
    }

    fn invalid_value(found: Unexpected<'_>, expected: &dyn Expected) -> Self {
        Self::invalid_type(found, expected)
    }

    fn unknown_variant(_: &str, expected: &'static [&'static str]) -> Self {
        Self::value(format!("expected one of `{}`", expected.join("`, `")))
    }

    fn missing_field(field: &'static str) -> Self {
        Self::Header(Fault::MissingColumn(field))
    }

    fn duplicate_field(field: &'static str) -> Self {
        Self::Header(Fault::RepeatedColumn(field.to_owned()))
    }
}

#[inline]
pub(super) fn from_row<'a, T: DeserializeOwned>(
    columns: &[Column],
    cell: impl Fn(usize) -> &'a str,
    decimal_comma: bool,
) -> Result<T, Mismatch> {
    T::deserialize(Row {
        columns: columns.iter(),
        cell,
        decimal_comma,
    })
}

/// Writes `deserialize_*` methods, each from its extra parameters' types and its body.
macro_rules! methods {
    ($self:ident, $visitor:ident; $($($name:ident($($extra:ty),*))|+ => $body:expr,)*) => {$($(
        #[inline]
        fn $name<V: Visitor<'de>>($self, $(_: $extra,)* $visitor: V) -> Result<V::Value, Mismatch> {
            $body
        }
    )+)*};
}

pub(super) use methods;

/// How a type takes its cells.
#[derive(Clone, Copy, Default)]
pub(super) struct Shape {
    /// The names of a struct's fields, and their aliases. Any other type has none.
    pub(super) fields: &'static [&'static str],
    /// A tuple or a list takes them in order, whatever their names.
    pub(super) by_place: bool,
}

impl Shape {
    pub(super) fn of<T: DeserializeOwned>() -> Self {
        let mut shape = Self::default();
        drop(T::deserialize(&mut shape));
        shape
    }
}

impl<'de> Deserializer<'de> for &mut Shape {
    type Error = Mismatch;

    fn deserialize_any<V: Visitor<'de>>(self, _: V) -> Result<V::Value, Mismatch> {
        Err(Mismatch::value("there is no row"))
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Mismatch> {
        self.fields = fields;
        self.deserialize_any(visitor)
    }

    methods! { self, visitor;
        deserialize_seq() | deserialize_tuple(usize) | deserialize_tuple_struct(&str, usize) => {
            self.by_place = true;
            self.deserialize_any(visitor)
        },
        deserialize_newtype_struct(&str) => visitor.visit_newtype_struct(self),
    }

    forward_to_deserialize_any! {
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char str string bytes byte_buf option
        unit unit_struct map enum identifier ignored_any
    }
}

struct Row<'c, F> {
    columns: slice::Iter<'c, Column>,
    cell: F,
    decimal_comma: bool,
}

impl<'de, 'a, F: Fn(usize) -> &'a str> Deserializer<'de> for Row<'_, F> {
    type Error = Mismatch;

    methods! { self, visitor;
        deserialize_any() => visitor.visit_map(self),
        deserialize_seq() | deserialize_tuple(usize) | deserialize_tuple_struct(&str, usize) =>
            visitor.visit_seq(self),
        deserialize_newtype_struct(&str) => visitor.visit_newtype_struct(self),
    }

    forward_to_deserialize_any! {
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char str string bytes byte_buf option
        unit unit_struct map struct enum identifier ignored_any
    }
}

impl<'de, 'a, F: Fn(usize) -> &'a str> SeqAccess<'de> for Row<'_, F> {
    type Error = Mismatch;

    #[inline]
    fn next_element_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Mismatch> {
        let value = self.columns.next().map(|column| {
            let cell = Cell {
                text: (self.cell)(column.place),
                decimal_comma: self.decimal_comma,
            };
            seed.deserialize(cell).map_err(|it| it.in_column(column))
        });
        value.transpose()
    }
}

impl<'de, 'a, F: Fn(usize) -> &'a str> MapAccess<'de> for Row<'_, F> {
    type Error = Mismatch;

    #[inline]
    fn next_key_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Mismatch> {
        let column = self.columns.as_slice().first();
        let key = column.map(|column| seed.deserialize(column.name.as_str().into_deserializer()));
        key.transpose()
    }

    #[inline]
    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Mismatch> {
        let value = self.next_element_seed(seed)?;
        value.ok_or_else(|| Mismatch::value("a value was asked for before its key"))
    }
}
