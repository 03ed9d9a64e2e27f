//! An item as a row of named cells.
//!
//! The csv crate's own serializer does not tell text from numbers, which a spreadsheet's safety
//! needs, and shifts the later columns when a field is skipped.

use std::fmt::{Debug, Write};
use std::ops::Range;

use serde::Serialize;
use serde::ser::{
    Impossible, SerializeMap, SerializeSeq, SerializeStruct, SerializeTuple, SerializeTupleStruct,
    Serializer,
};

use crate::file::Unfit;
use crate::survey::{NONE, methods};

/// One item's cells. It is kept from item to item, for its buffers.
#[derive(Default)]
pub(super) struct Row {
    text: String,
    /// Places in `text`: each cell's name, and its value.
    cells: Vec<(Option<Range<usize>>, Range<usize>, Kind)>,
    name: Option<Range<usize>>,
    /// The item's own fields have begun, so any further list or struct is nested.
    begun: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Text,
    /// A finite number, a truth value or nothing.
    Plain,
}

#[derive(Clone, Copy)]
pub(super) struct Cell<'a> {
    pub(super) text: &'a str,
    pub(super) kind: Kind,
}

impl Row {
    pub(super) fn fill(&mut self, item: &impl Serialize) -> Result<(), Unfit> {
        self.text.clear();
        self.cells.clear();
        (self.name, self.begun) = (None, false);
        item.serialize(self)
    }

    pub(super) fn cells(&self) -> impl ExactSizeIterator<Item = (Option<&str>, Cell<'_>)> {
        self.cells.iter().map(|(name, value, kind)| {
            let (text, kind) = (&self.text[value.clone()], *kind);
            (name.clone().map(|it| &self.text[it]), Cell { text, kind })
        })
    }

    fn keep(&mut self, text: &str) -> Range<usize> {
        self.text.push_str(text);
        self.text.len() - text.len()..self.text.len()
    }

    fn push(&mut self, text: &str, kind: Kind) -> Result<(), Unfit> {
        let value = self.keep(text);
        self.cells.push((self.name.take(), value, kind));
        Ok(())
    }

    /// A float's `Debug` is its shortest exact form, with an exponent if it is very large or small.
    fn push_plain(&mut self, value: impl Debug) -> Result<(), Unfit> {
        let start = self.text.len();
        write!(self.text, "{value:?}").map_err(Unfit::refused)?;
        let kind = match &self.text[start..] {
            "-inf" => Kind::Text,
            _ => Kind::Plain,
        };
        let cell = (self.name.take(), start..self.text.len(), kind);
        self.cells.push(cell);
        Ok(())
    }

    fn begin(&mut self) -> Result<&mut Self, Unfit> {
        match std::mem::replace(&mut self.begun, true) {
            false => Ok(self),
            true => Err(nested()),
        }
    }
}

fn nested() -> Unfit {
    Unfit::new(
        "a cell cannot hold a list, a map or a struct; use `#[serde(flatten)]`, or JSON Lines",
    )
}

impl Serializer for &mut Row {
    type Ok = ();
    type Error = Unfit;
    type SerializeSeq = Self;
    type SerializeTuple = Self;
    type SerializeTupleStruct = Self;
    type SerializeMap = Self;
    type SerializeStruct = Self;
    type SerializeTupleVariant = Impossible<(), Unfit>;
    type SerializeStructVariant = Impossible<(), Unfit>;

    methods! { self;
        serialize_bool(it: bool) | serialize_f32(it: f32) | serialize_f64(it: f64)
        | serialize_i8(it: i8) | serialize_i16(it: i16) | serialize_i32(it: i32)
        | serialize_i64(it: i64) | serialize_i128(it: i128)
        | serialize_u8(it: u8) | serialize_u16(it: u16) | serialize_u32(it: u32)
        | serialize_u64(it: u64) | serialize_u128(it: u128)
            -> () = self.push_plain(it);
        serialize_str(it: &str) | serialize_unit_variant(_: &str, _: u32, it: &str)
            -> () = self.push(it, Kind::Text);
        serialize_char(it: char) -> () = self.push(it.encode_utf8(&mut [0; 4]), Kind::Text);
        serialize_bytes(it: &[u8]) -> () = match str::from_utf8(it) {
            Ok(text) => self.push(text, Kind::Text),
            Err(_) => Err(Unfit::new("a cell cannot hold bytes that are not text")),
        };
        serialize_none() -> () = match self.begun {
            true => self.push("", Kind::Plain),
            false => Err(Unfit::new(NONE)),
        };
        serialize_unit() | serialize_unit_struct(_: &str) -> () = self.push("", Kind::Plain);
        serialize_some<T: Serialize>(it: &T) | serialize_newtype_struct<T: Serialize>(_: &str, it: &T)
            -> () = it.serialize(self);
        serialize_seq(_: Option<usize>) | serialize_tuple(_: usize)
        | serialize_tuple_struct(_: &str, _: usize)
        | serialize_map(_: Option<usize>) | serialize_struct(_: &str, _: usize)
            -> Self = self.begin();
        serialize_newtype_variant<T: Serialize>(_: &str, _: u32, _: &str, _: &T) -> () = Err(nested());
        serialize_tuple_variant(_: &str, _: u32, _: &str, _: usize)
        | serialize_struct_variant(_: &str, _: u32, _: &str, _: usize)
            -> Impossible<(), Unfit> = Err(nested());
    }
}

macro_rules! compound {
    ($($trait:ident { $($methods:tt)* })*) => {$(
        impl $trait for &mut Row {
            type Ok = ();
            type Error = Unfit;

            $($methods)*

            fn end(self) -> Result<(), Unfit> {
                Ok(())
            }
        }
    )*};
}

macro_rules! value {
    ($name:ident) => {
        fn $name<T: Serialize + ?Sized>(&mut self, value: &T) -> Result<(), Unfit> {
            value.serialize(&mut **self)
        }
    };
}

compound! {
    SerializeSeq { value!(serialize_element); }
    SerializeTuple { value!(serialize_element); }
    SerializeTupleStruct { value!(serialize_field); }
    SerializeMap {
        fn serialize_key<T: Serialize + ?Sized>(&mut self, key: &T) -> Result<(), Unfit> {
            key.serialize(&mut **self)?;
            self.name = self.cells.pop().map(|(_, text, _)| text);
            Ok(())
        }

        value!(serialize_value);
    }
    SerializeStruct {
        fn serialize_field<T: Serialize + ?Sized>(&mut self, name: &str, value: &T) -> Result<(), Unfit> {
            self.name = Some(self.keep(name));
            value.serialize(&mut **self)
        }

        fn skip_field(&mut self, name: &'static str) -> Result<(), Unfit> {
            SerializeStruct::serialize_field(self, name, &())
        }
    }
}
