//! Writes the braces and names of a struct, and leaves its values to serde_json.
//!
//! serde_json searches each name for bytes to escape as the program runs, which is a third of the time
//! that a row takes. Here the compiler does that search.

use std::fmt::{self, Display};

use serde::ser::{self, Impossible, Serialize, SerializeStruct, Serializer};

use super::write::{Nulls, write_value};
use crate::survey::methods;

pub(super) struct Fields<'a> {
    pub(super) out: &'a mut Vec<u8>,
    pub(super) nulls: &'a mut Nulls,
}

/// The item is not a struct, or it has refused to be written. serde_json will say which.
#[derive(Debug, thiserror::Error)]
#[error("it is not a plain struct")]
pub(super) struct Declined;

impl ser::Error for Declined {
    fn custom<T: fmt::Display>(_: T) -> Self {
        Self
    }
}

type Never = Impossible<(), Declined>;

impl Serializer for Fields<'_> {
    type Ok = ();
    type Error = Declined;
    type SerializeStruct = Self;
    type SerializeSeq = Never;
    type SerializeTuple = Never;
    type SerializeTupleStruct = Never;
    type SerializeTupleVariant = Never;
    type SerializeMap = Never;
    type SerializeStructVariant = Never;

    methods! { self;
        // serde_json's own types pass for structs, with such names.
        serialize_struct(name: &'static str, _: usize) -> Self = match name.starts_with('$') {
            true => Err(Declined),
            false => {
                self.out.push(b'{');
                Ok(self)
            }
        };
        serialize_bool(_: bool) | serialize_char(_: char) | collect_str<T: Display>(_: &T)
        | serialize_i8(_: i8) | serialize_i16(_: i16) | serialize_i32(_: i32) | serialize_i64(_: i64)
        | serialize_u8(_: u8) | serialize_u16(_: u16) | serialize_u32(_: u32) | serialize_u64(_: u64)
        | serialize_f32(_: f32) | serialize_f64(_: f64) | serialize_str(_: &str) | serialize_bytes(_: &[u8])
        | serialize_none() | serialize_some<T: Serialize>(_: &T) | serialize_unit()
        | serialize_unit_struct(_: &str) | serialize_unit_variant(_: &str, _: u32, _: &str)
        | serialize_newtype_struct<T: Serialize>(_: &str, _: &T)
        | serialize_newtype_variant<T: Serialize>(_: &str, _: u32, _: &str, _: &T)
            -> () = Err(Declined);
        serialize_seq(_: Option<usize>) | serialize_map(_: Option<usize>) | serialize_tuple(_: usize)
        | serialize_tuple_struct(_: &str, _: usize)
        | serialize_tuple_variant(_: &str, _: u32, _: &str, _: usize)
        | serialize_struct_variant(_: &str, _: u32, _: &str, _: usize)
            -> Never = Err(Declined);
    }
}

impl SerializeStruct for Fields<'_> {
    type Ok = ();
    type Error = Declined;

    #[inline(always)]
    fn serialize_field<T: Serialize + ?Sized>(
        &mut self,
        name: &'static str,
        value: &T,
    ) -> Result<(), Declined> {
        if name.bytes().any(|it| matches!(it, ..b' ' | b'"' | b'\\')) {
            return Err(Declined);
        }
        self.out.push(b'"');
        self.out.extend_from_slice(name.as_bytes());
        self.out.extend_from_slice(b"\":");
        write_value(value, self.nulls, self.out).map_err(|_| Declined)?;
        self.out.push(b',');
        Ok(())
    }

    #[inline(always)]
    fn end(self) -> Result<(), Declined> {
        match self.out.last_mut() {
            Some(last @ b',') => *last = b'}',
            _ => self.out.push(b'}'),
        }
        Ok(())
    }
}
