//! Adds a serde value to a column.

use std::ptr;

use arrow_schema::DataType;
use serde::ser::{self, Impossible, Serialize, Serializer};

use super::column::Column;
use super::misfit::Misfit;
use crate::survey::{self, methods};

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
        let (column, next) = (self, 0);
        match fits(&column.shape) {
            true => Ok(Nested { column, next }),
            false => Err(column.refusal()),
        }
    }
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
        serialize_bool(value: bool) -> () = match self.shape {
            DataType::Boolean => self.add(u8::from(value)),
            _ => self.collect_str(&value),
        };
        serialize_i8(it: i8) | serialize_i16(it: i16) | serialize_i32(it: i32) | serialize_i64(it: i64)
        | serialize_u8(it: u8) | serialize_u16(it: u16) | serialize_u32(it: u32) | serialize_u64(it: u64)
            -> () = self.add_integer(it.into());
        serialize_i128(value: i128) -> () = self.add_integer(value);
        serialize_u128(value: u128) | serialize_char(value: char) -> () = self.collect_str(&value);
        serialize_f32(value: f32) -> () = match self.shape {
            DataType::Float32 => self.add(value),
            DataType::Float64 => self.add(f64::from(value)),
            _ => self.collect_str(&value),
        };
        serialize_f64(value: f64) -> () = match self.shape {
            DataType::Float64 => self.add(value),
            _ => self.collect_str(&value),
        };
        serialize_str(text: &str) | serialize_unit_variant(_: &str, _: u32, text: &str) -> () = match self.shape {
            DataType::Utf8 | DataType::Binary => self.add_bytes(text.as_bytes()),
            _ => self.add_parsed(text),
        };
        serialize_bytes(bytes: &[u8]) -> () = match self.shape {
            DataType::Binary => self.add_bytes(bytes),
            _ => Err(self.refusal()),
        };
        serialize_none() | serialize_unit() | serialize_unit_struct(_: &str) -> () = {
            // Only the row itself has no name.
            if self.name.is_empty() {
                return Err(Misfit::new(survey::NONE));
            }
            self.add_null();
            Ok(())
        };
        serialize_some<T: Serialize>(it: &T) | serialize_newtype_struct<T: Serialize>(_: &str, it: &T)
            -> () = it.serialize(self);
        serialize_seq(_: Option<usize>) -> Nested<'a> = self.begin(|it| matches!(it, DataType::List(_)));
        serialize_map(_: Option<usize>) -> Nested<'a> = self.begin(|it| matches!(it, DataType::Map(..)));
        serialize_struct(_: &str, _: usize) -> Nested<'a> = self.begin(|it| matches!(it, DataType::Struct(_)));
        serialize_newtype_variant<T: Serialize>(_: &str, _: u32, _: &str, _: &T) -> () = Err(self.refusal());
        serialize_tuple(_: usize) | serialize_tuple_struct(_: &str, _: usize)
        | serialize_tuple_variant(_: &str, _: u32, _: &str, _: usize)
        | serialize_struct_variant(_: &str, _: u32, _: &str, _: usize)
            -> Impossible<(), Misfit> = Err(self.refusal());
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
