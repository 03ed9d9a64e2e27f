//! A row as a serde value.
//!
//! The csv crate's own deserializer quotes values in its errors, numbers columns where people know
//! their names, and refuses a spreadsheet's `TRUE`.

use std::any::type_name;
use std::borrow::Cow;
use std::marker::PhantomData;
use std::{cell, fmt, slice};

use serde::de::{
    self, DeserializeOwned, DeserializeSeed, Deserializer, Expected, IntoDeserializer, MapAccess,
    SeqAccess, Unexpected, Visitor,
};
use serde::forward_to_deserialize_any;

use super::Fault;
use super::cell::{Cell, Content};
use super::notation::Notation;
use super::untyped::Untyped;
use crate::file::Unfit;
use crate::refusals;

/// The columns that have a name, in the file's order.
pub(super) struct Columns {
    pub(super) list: Vec<Column>,
    pub(super) notation: Notation,
    /// One has been asked for without a type, and has yet to be tried with samples.
    pub(super) has_untried: cell::Cell<bool>,
    /// Where each of a struct's fields is in `list`, if all are. It is found once a whole row has been
    /// read by its names, which shows that the type refuses none of them.
    pub(super) order: cell::OnceCell<Option<Vec<usize>>>,
}

pub(super) struct Column {
    pub(super) place: usize,
    pub(super) name: String,
    pub(super) untyped: Untyped,
}

#[derive(Debug, thiserror::Error)]
pub(super) enum Mismatch {
    /// No row under this header can fit.
    #[error(transparent)]
    Header(Box<Fault>),
    #[error("the row ends before a cell that is not optional")]
    Short,
    #[error("{}", .0.why)]
    Value(Box<UnfitCell>),
}

#[derive(Debug)]
pub(super) struct UnfitCell {
    pub(super) why: Unfit,
    /// The cell's place, once that is known.
    pub(super) place: Option<usize>,
    /// The address of the text that was refused, if it was text.
    pub(super) text: Option<usize>,
}

impl Mismatch {
    pub(super) fn value(reason: impl Into<Cow<'static, str>>) -> Self {
        Self::new(Unfit::new(reason), None)
    }

    fn new(why: Unfit, text: Option<usize>) -> Self {
        let place = None;
        Self::Value(Box::new(UnfitCell { why, place, text }))
    }
}

impl de::Error for Mismatch {
    fn custom<T: fmt::Display>(message: T) -> Self {
        refusals::note(None);
        Self::new(Unfit::refused(message), None)
    }

    fn invalid_type(found: Unexpected<'_>, expected: &dyn Expected) -> Self {
        refusals::note(Some(expected));
        let text = match found {
            Unexpected::Str(text) => Some(text.as_ptr().addr()),
            _ => None,
        };
        Self::new(Unfit::new(format!("expected {expected}")), text)
    }

    fn invalid_value(found: Unexpected<'_>, expected: &dyn Expected) -> Self {
        Self::invalid_type(found, expected)
    }

    fn unknown_variant(_: &str, expected: &'static [&'static str]) -> Self {
        Self::value(format!("expected one of `{}`", expected.join("`, `")))
    }

    fn missing_field(field: &'static str) -> Self {
        Self::Header(Fault::MissingColumn(field).into())
    }

    fn duplicate_field(field: &'static str) -> Self {
        Self::Header(Fault::RepeatedColumn(field.to_owned()).into())
    }
}

impl Columns {
    /// Reads a row with what is known so far. [`read`](Self::read) also learns from it.
    #[inline]
    pub(super) fn read_once<'a, T: DeserializeOwned>(
        &'a self,
        content: &impl Fn(usize) -> Content<'a>,
    ) -> Result<T, Mismatch> {
        T::deserialize(Row {
            columns: self,
            unread: self.list.iter(),
            content,
        })
    }

    #[inline(always)]
    pub(super) fn cell<'a>(
        &'a self,
        column: &'a Column,
        content: &impl Fn(usize) -> Content<'a>,
    ) -> Cell<'a> {
        Cell {
            content: content(column.place),
            column,
            columns: self,
        }
    }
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

struct Row<'a, 'f, F> {
    columns: &'a Columns,
    unread: slice::Iter<'a, Column>,
    content: &'f F,
}

impl<'de, F: Fn(usize) -> Content<'de>> Row<'de, '_, F> {
    #[inline]
    fn ends_absent(&self) -> bool {
        (self.unread.as_slice().last())
            .is_some_and(|it| matches!((self.content)(it.place), Content::Absent))
    }

    /// A struct is not told of the cells that a row leaves out, so its defaults apply.
    #[inline(never)]
    fn by_names<V: Visitor<'de>>(
        mut self,
        fields: &[&str],
        visitor: V,
    ) -> Result<V::Value, Mismatch> {
        let (columns, is_whole) = (self.columns, !self.ends_absent());
        while self.ends_absent() {
            self.unread.next_back();
        }
        let item = visitor.visit_map(self)?;
        if is_whole {
            columns.order.get_or_init(|| {
                // Only a derived visitor is sure to take a list in the order of its fields.
                let is_derived = type_name::<V>().contains("::__Visitor");
                let place = |field| columns.list.iter().position(|it| it.name == field);
                fields
                    .iter()
                    .map(|&it| place(it).filter(|_| is_derived))
                    .collect()
            });
        }
        Ok(item)
    }

    #[inline(always)]
    fn value<S: DeserializeSeed<'de>>(
        &self,
        column: &'de Column,
        seed: S,
    ) -> Result<S::Value, Mismatch> {
        let cell = || self.columns.cell(column, self.content);
        match seed.deserialize(cell()) {
            Ok(value) => Ok(value),
            Err(mismatch) => Err(cell().blame(mismatch)),
        }
    }
}

/// A row's cells in the order of a struct's fields, which is quicker than by their names.
struct InOrder<'a, 'f, F>(Row<'a, 'f, F>, slice::Iter<'a, usize>);

impl<'de, F: Fn(usize) -> Content<'de>> SeqAccess<'de> for InOrder<'de, '_, F> {
    type Error = Mismatch;

    #[inline(always)]
    fn next_element_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Mismatch> {
        match self.1.next() {
            Some(&place) => self.0.value(&self.0.columns.list[place], seed).map(Some),
            None => Ok(None),
        }
    }

    #[inline(always)]
    fn next_element<T: de::Deserialize<'de>>(&mut self) -> Result<Option<T>, Mismatch> {
        self.next_element_seed(PhantomData)
    }
}

impl<'de, F: Fn(usize) -> Content<'de>> Deserializer<'de> for Row<'de, '_, F> {
    type Error = Mismatch;

    #[inline(always)]
    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &str,
        fields: &[&str],
        visitor: V,
    ) -> Result<V::Value, Mismatch> {
        match self.columns.order.get() {
            Some(Some(order)) if !self.ends_absent() => {
                visitor.visit_seq(InOrder(self, order.iter()))
            }
            _ => self.by_names(fields, visitor),
        }
    }

    methods! { self, visitor;
        deserialize_any() => visitor.visit_map(self),
        deserialize_seq() | deserialize_tuple(usize) | deserialize_tuple_struct(&str, usize) =>
            visitor.visit_seq(self),
        deserialize_newtype_struct(&str) => visitor.visit_newtype_struct(self),
    }

    forward_to_deserialize_any! {
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char str string bytes byte_buf option
        unit unit_struct map enum identifier ignored_any
    }
}

impl<'de, F: Fn(usize) -> Content<'de>> SeqAccess<'de> for Row<'de, '_, F> {
    type Error = Mismatch;

    #[inline]
    fn next_element_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Mismatch> {
        let column = self.unread.next();
        column.map(|it| self.value(it, seed)).transpose()
    }
}

impl<'de, F: Fn(usize) -> Content<'de>> MapAccess<'de> for Row<'de, '_, F> {
    type Error = Mismatch;

    #[inline]
    fn next_key_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Mismatch> {
        let column = self.unread.as_slice().first();
        let key = column.map(|column| seed.deserialize(column.name.as_str().into_deserializer()));
        key.transpose()
    }

    #[inline]
    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Mismatch> {
        let value = self.next_element_seed(seed)?;
        value.ok_or_else(|| Mismatch::value("a value was asked for before its key"))
    }
}
