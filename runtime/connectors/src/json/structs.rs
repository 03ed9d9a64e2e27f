//! Writes structs, and text that has nothing to escape. It leaves all else to serde_json.
//!
//! serde_json looks for what to escape one byte at a time, which is much of the time that a row takes.
//! Here the compiler searches the names, and a text is searched many bytes at once.

use std::fmt::{self, Display};

use serde::ser::{self, Impossible, Serialize, SerializeStruct, Serializer};

use super::write::{Nulls, write_value};
use crate::survey::methods;

pub(super) struct Fields<'a> {
    pub(super) out: &'a mut Vec<u8>,
    pub(super) nulls: &'a mut Nulls,
}

/// The value is of another kind, or it has refused to be written. serde_json will say which.
#[derive(Debug, thiserror::Error)]
#[error("it is not a plain struct or text")]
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
        serialize_str(text: &str) -> () = write_plain(text, b"\"", self.out);
        serialize_some<T: Serialize>(value: &T) -> () = value.serialize(self);
        serialize_bool(_: bool) | serialize_char(_: char) | collect_str<T: Display>(_: &T)
        | serialize_i8(_: i8) | serialize_i16(_: i16) | serialize_i32(_: i32) | serialize_i64(_: i64)
        | serialize_u8(_: u8) | serialize_u16(_: u16) | serialize_u32(_: u32) | serialize_u64(_: u64)
        | serialize_f32(_: f32) | serialize_f64(_: f64) | serialize_bytes(_: &[u8])
        | serialize_none() | serialize_unit()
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
        write_plain(name, b"\":", self.out)?;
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

#[inline(always)]
fn write_plain(text: &str, end: &[u8], out: &mut Vec<u8>) -> Result<(), Declined> {
    if needs_escape(text) {
        return Err(Declined);
    }
    out.reserve(1 + text.len() + end.len());
    out.extend_from_slice(b"\"");
    out.extend_from_slice(text.as_bytes());
    out.extend_from_slice(end);
    Ok(())
}

#[inline(always)]
fn needs_escape(text: &str) -> bool {
    // With no early exit, the compiler looks at all of these bytes at once.
    let among = |bytes: &[u8]| {
        let is_special = |it| (it < b' ') | (it == b'"') | (it == b'\\');
        bytes.iter().fold(false, |any, &it| any | is_special(it))
    };
    let bytes = text.as_bytes();
    match bytes.last_chunk::<8>() {
        Some(last) => among(last) || bytes.as_chunks::<8>().0.iter().any(|it| among(it)),
        None => among(bytes),
    }
}
