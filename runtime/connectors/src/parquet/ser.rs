//! Adds a serde value to a column.

use std::ptr;

use arrow_schema::DataType;
use serde::ser::{self, Impossible, Serialize, Serializer};

use super::column::Column;
use super::misfit::Misfit;
use crate::survey;

type Added = Result<(), Misfit>;

impl Column {
    #[inline(always)]
    fn add_integer(&mut self, value: i128) -> Added {
        let range = |_| Misfit::new("the number is out of range");
        match self.shape {
            DataType::Int8 => self.add(i8::try_from(value).map_err(range)?),
            DataType::Int16 => self.add(i16::try_from(value).map_err(range)?),
            DataType::Int32 => self.add(i32::try_from(value).map_err(range)?),
            DataType::Int64 => self.add(i64::try_from(value).map_err(range)?),
            DataType::UInt8 => self.add(u8::try_from(value).map_err(range)?),
            DataType::UInt16 => self.add(u16::try_from(value).map_err(range)?),
            DataType::UInt32 => self.add(u32::try_from(value).map_err(range)?),
            DataType::UInt64 => self.add(u64::try_from(value).map_err(range)?),
            _ => self.collect_str(&value),
        }
    }

    #[inline]
    fn begin(&mut self, fits: fn(&DataType) -> bool) -> Result<Nested<'_>, Misfit> {
        match fits(&self.shape) {
            true => Ok(Nested {
                column: self,
                next: 0,
            }),
            false => Err(self.refusal()),
        }
    }
}

macro_rules! methods {
    ($self:ident; $($method:ident($($name:tt: $type:ty),*) $(-> $output:ident)? => $body:expr,)*) => {$(
        #[inline]
        fn $method($self $(, $name: $type)*) -> Result<methods!(@output $($output)?), Misfit> {
            $body
        }
    )*};
    (@output) => { () };
    (@output $output:ident) => { Self::$output };
}

impl<'a> Serializer for &'a mut Column {
    type Ok = ();
    type Error = Misfit;
    type SerializeSeq = Nested<'a>;
    type SerializeMap = Nested<'a>;
    type SerializeStruct = Nested<'a>;
    type SerializeTuple = Impossible<(), Misfit>;
    type SerializeTupleStruct = Impossible<(), Misfit>;
    type SerializeTupleVariant = Impossible<(), Misfit>;
    type SerializeStructVariant = Impossible<(), Misfit>;

    methods! { self;
        serialize_bool(value: bool) => match self.shape {
            DataType::Boolean => self.add(u8::from(value)),
            _ => self.collect_str(&value),
        },
        serialize_i8(value: i8) => self.add_integer(value.into()),
        serialize_i16(value: i16) => self.add_integer(value.into()),
        serialize_i32(value: i32) => self.add_integer(value.into()),
        serialize_i64(value: i64) => self.add_integer(value.into()),
        serialize_i128(value: i128) => self.add_integer(value),
        serialize_u8(value: u8) => self.add_integer(value.into()),
        serialize_u16(value: u16) => self.add_integer(value.into()),
        serialize_u32(value: u32) => self.add_integer(value.into()),
        serialize_u64(value: u64) => self.add_integer(value.into()),
        serialize_u128(value: u128) => self.collect_str(&value),
        serialize_f32(value: f32) => match self.shape {
            DataType::Float32 => self.add(value),
            DataType::Float64 => self.add(f64::from(value)),
            _ => self.collect_str(&value),
        },
        serialize_f64(value: f64) => match self.shape {
            DataType::Float64 => self.add(value),
            _ => self.collect_str(&value),
        },
        serialize_char(value: char) => self.collect_str(&value),
        serialize_str(text: &str) => match self.shape {
            DataType::Utf8 | DataType::Binary => self.add_bytes(text.as_bytes()),
            _ => self.add_parsed(text),
        },
        serialize_bytes(bytes: &[u8]) => match self.shape {
            DataType::Binary => self.add_bytes(bytes),
            _ => Err(self.refusal()),
        },
        serialize_none() => {
            // Only the row itself has no name.
            if self.name.is_empty() {
                return Err(Misfit::new(survey::NONE));
            }
            self.add_null();
            Ok(())
        },
        serialize_unit() => self.serialize_none(),
        serialize_unit_struct(_: &'static str) => self.serialize_none(),
        serialize_unit_variant(_: &'static str, _: u32, name: &'static str) => self.serialize_str(name),
        serialize_seq(_: Option<usize>) -> SerializeSeq => self.begin(|it| matches!(it, DataType::List(_))),
        serialize_map(_: Option<usize>) -> SerializeMap => self.begin(|it| matches!(it, DataType::Map(..))),
        serialize_struct(_: &'static str, _: usize) -> SerializeStruct =>
            self.begin(|it| matches!(it, DataType::Struct(_))),
        serialize_tuple(_: usize) -> SerializeTuple => Err(self.refusal()),
        serialize_tuple_struct(_: &'static str, _: usize) -> SerializeTupleStruct => Err(self.refusal()),
        serialize_tuple_variant(_: &'static str, _: u32, _: &'static str, _: usize)
            -> SerializeTupleVariant => Err(self.refusal()),
        serialize_struct_variant(_: &'static str, _: u32, _: &'static str, _: usize)
            -> SerializeStructVariant => Err(self.refusal()),
    }

    #[inline]
    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Added {
        value.serialize(self)
    }

    fn serialize_newtype_struct<T: Serialize + ?Sized>(self, _: &str, value: &T) -> Added {
        value.serialize(self)
    }

    fn serialize_newtype_variant<T: ?Sized>(self, _: &str, _: u32, _: &str, _: &T) -> Added {
        Err(self.refusal())
    }
}

/// A list, a map or a struct that is being added.
pub(super) struct Nested<'a> {
    column: &'a mut Column,
    /// The place of the field that is likely to come next.
    next: usize,
}

impl Nested<'_> {
    #[inline(always)]
    fn field(&mut self, name: &'static str) -> Result<&mut Column, Misfit> {
        let likely = self.column.children.get(self.next);
        let is_it = |it: &Column| it.named.is_some_and(|it| ptr::eq(it, name));
        if !likely.is_some_and(|it| is_it(it) && it.len() == self.column.len()) {
            self.find(name)?;
        }
        self.next += 1;
        Ok(&mut self.column.children[self.next - 1])
    }

    fn find(&mut self, name: &'static str) -> Added {
        let (rows, fields) = (self.column.len(), &mut self.column.children);
        let mut places = (self.next..fields.len()).chain(0..self.next);
        let Some(place) = places.find(|&it| fields[it].name == name && fields[it].len() == rows)
        else {
            return Err(Misfit::new("the type's `Deserialize` has no such field").within(name));
        };
        (self.next, fields[place].named) = (place, Some(name));
        Ok(())
    }
}

impl ser::SerializeStruct for Nested<'_> {
    type Ok = ();
    type Error = Misfit;

    #[inline(always)]
    fn serialize_field<T: Serialize + ?Sized>(&mut self, name: &'static str, value: &T) -> Added {
        (value.serialize(self.field(name)?)).map_err(|it| it.within(name))
    }

    fn skip_field(&mut self, name: &'static str) -> Added {
        self.field(name).map(drop)
    }

    #[inline]
    fn end(self) -> Added {
        self.column.end_struct()
    }
}

impl ser::SerializeSeq for Nested<'_> {
    type Ok = ();
    type Error = Misfit;

    fn serialize_element<T: Serialize + ?Sized>(&mut self, value: &T) -> Added {
        value.serialize(&mut self.column.children[0])
    }

    fn end(self) -> Added {
        self.column.end_run()
    }
}

impl ser::SerializeMap for Nested<'_> {
    type Ok = ();
    type Error = Misfit;

    fn serialize_key<T: Serialize + ?Sized>(&mut self, key: &T) -> Added {
        let keys = &mut self.column.children[0].children[0];
        key.serialize(&mut *keys)?;
        match keys.ends_with_null() {
            true => Err(Misfit::new("a map's key cannot be null")),
            false => Ok(()),
        }
    }

    fn serialize_value<T: Serialize + ?Sized>(&mut self, value: &T) -> Added {
        let pairs = &mut self.column.children[0];
        value.serialize(&mut pairs.children[1])?;
        pairs.end_struct()
    }

    fn end(self) -> Added {
        self.column.end_run()
    }
}
