//! Walks over an item as a serializer would, and writes nothing.

use std::fmt::{self, Display};

use serde::ser::{self, Serialize, Serializer};

/// What a number, or a text that would have to be formatted to be measured, counts as.
const SCALAR_BYTES: usize = 8;

/// About how many bytes `item` takes to write, for [`steadline::BatchSink::bytes`].
#[allow(dead_code, reason = "not every connector writes batches")]
#[inline]
pub(crate) fn size(item: &(impl Serialize + ?Sized)) -> usize {
    Survey::of(item).bytes
}

/// Each NaN and infinity in `item`, with how many values that JSON writes as `null` come before it.
#[allow(dead_code, reason = "not every connector writes JSON")]
#[inline]
pub(crate) fn not_finite(item: &(impl Serialize + ?Sized)) -> Vec<(usize, f64)> {
    Survey::of(item).not_finite
}

/// Why an item that is `None` is not written. It is most often meant as "no item".
#[allow(dead_code, reason = "a format of the user's own has its own words")]
pub(crate) const NONE: &str = "the item is `None`; put `.flatten()` before the sink to leave such \
                               items out, or wrap them in a struct to write them";

/// Whether a `None` is anywhere in `item`.
#[allow(dead_code, reason = "not every connector writes JSON")]
pub(crate) fn has_none(item: &(impl Serialize + ?Sized)) -> bool {
    Survey::of(item).has_none
}

#[derive(Default)]
struct Survey {
    has_none: bool,
    bytes: usize,
    nulls: usize,
    not_finite: Vec<(usize, f64)>,
}

impl Survey {
    #[inline]
    fn of(item: &(impl Serialize + ?Sized)) -> Self {
        let mut survey = Self::default();
        // An item that refuses to be written says so again when it is.
        _ = item.serialize(&mut survey);
        survey
    }

    #[inline]
    fn add(&mut self, bytes: usize) -> fmt::Result {
        self.bytes += bytes + 1;
        Ok(())
    }

    #[inline]
    fn null(&mut self) -> fmt::Result {
        self.nulls += 1;
        self.add(SCALAR_BYTES)
    }

    #[inline]
    fn float(&mut self, float: f64) -> fmt::Result {
        if float.is_finite() {
            return self.add(SCALAR_BYTES);
        }
        self.not_finite.push((self.nulls, float));
        self.null()
    }
}

/// Writes a trait's methods, each from its parameters, its result and its body.
macro_rules! methods {
    ($self:ident; $($($name:ident$(<$T:ident: $bound:ident>)?($($arg:tt: $type:ty),*))|+ -> $ok:ty = $body:expr;)*) => {$($(
        #[inline]
        fn $name$(<$T: $bound + ?Sized>)?($self, $($arg: $type),*) -> Result<$ok, Self::Error> {
            $body
        }
    )+)*};
}

#[allow(
    unused_imports,
    reason = "not every connector has a serializer of its own"
)]
pub(crate) use methods;

impl Serializer for &mut Survey {
    type Ok = ();
    type Error = fmt::Error;
    type SerializeSeq = Self;
    type SerializeTuple = Self;
    type SerializeTupleStruct = Self;
    type SerializeTupleVariant = Self;
    type SerializeMap = Self;
    type SerializeStruct = Self;
    type SerializeStructVariant = Self;

    methods! { self;
        serialize_bool(_: bool) | serialize_char(_: char) | collect_str<T: Display>(_: &T)
        | serialize_i8(_: i8) | serialize_i16(_: i16) | serialize_i32(_: i32)
        | serialize_i64(_: i64) | serialize_i128(_: i128)
        | serialize_u8(_: u8) | serialize_u16(_: u16) | serialize_u32(_: u32)
        | serialize_u64(_: u64) | serialize_u128(_: u128)
            -> () = self.add(SCALAR_BYTES);
        serialize_f32(it: f32) -> () = self.float(it.into());
        serialize_f64(it: f64) -> () = self.float(it);
        serialize_str(it: &str) | serialize_bytes(it: &[u8])
        | serialize_unit_variant(_: &str, _: u32, it: &str)
            -> () = self.add(it.len());
        serialize_none() -> () = {
            self.has_none = true;
            self.null()
        };
        serialize_unit() | serialize_unit_struct(_: &str) -> () = self.null();
        serialize_some<T: Serialize>(it: &T) | serialize_newtype_struct<T: Serialize>(_: &str, it: &T)
        | serialize_newtype_variant<T: Serialize>(_: &str, _: u32, _: &str, it: &T)
            -> () = it.serialize(self);
        serialize_seq(_: Option<usize>) | serialize_tuple(_: usize)
        | serialize_tuple_struct(_: &str, _: usize)
        | serialize_tuple_variant(_: &str, _: u32, _: &str, _: usize)
        | serialize_map(_: Option<usize>) | serialize_struct(_: &str, _: usize)
        | serialize_struct_variant(_: &str, _: u32, _: &str, _: usize)
            -> Self = Ok(self);
    }
}

macro_rules! compound {
    ($($trait:ident: $($method:ident($($name:ident)?)),+;)*) => {$(
        impl ser::$trait for &mut Survey {
            type Ok = ();
            type Error = fmt::Error;

            $(
                #[inline]
                fn $method<T: Serialize + ?Sized>(&mut self, $($name: &str,)? it: &T) -> fmt::Result {
                    $(self.add($name.len())?;)?
                    it.serialize(&mut **self)
                }
            )+

            #[inline]
            fn end(self) -> fmt::Result {
                self.add(1)
            }
        }
    )*};
}

compound! {
    SerializeSeq: serialize_element();
    SerializeTuple: serialize_element();
    SerializeTupleStruct: serialize_field();
    SerializeTupleVariant: serialize_field();
    SerializeMap: serialize_key(), serialize_value();
    SerializeStruct: serialize_field(name);
    SerializeStructVariant: serialize_field(name);
}
