//! One value of an Arrow array as a serde value. Decimals, dates and times are text, which is what
//! their Rust types take.

use std::fmt::Write;
use std::ops::Range;

use arrow_array::cast::AsArray;
use arrow_array::types::*;
use arrow_array::{Array, ArrayRef, ArrowPrimitiveType, StructArray};
use arrow_schema::{DataType, TimeUnit};
use serde::de::value::{SeqDeserializer, StrDeserializer};
use serde::de::{self, DeserializeSeed, Deserializer, Visitor};

use super::misfit::{ColumnId, Misfit};
use crate::digits::{Float, long};

/// Floats above this are not all the whole numbers that they look like.
const EXACT: f64 = (1_u64 << 53) as f64;

#[derive(Clone, Copy)]
pub(super) struct Value<'a> {
    pub(super) array: &'a dyn Array,
    pub(super) row: usize,
    /// The columns whose nulls are left out, so that their fields take their defaults.
    pub(super) hidden: &'a [ColumnId],
}

impl<'a> Value<'a> {
    #[inline]
    fn is_null(self) -> bool {
        self.array.is_null(self.row) || self.array.data_type().is_null()
    }

    #[inline]
    fn get<P: ArrowPrimitiveType>(self) -> P::Native {
        self.array.as_primitive::<P>().value(self.row)
    }

    fn bytes(self) -> Option<&'a [u8]> {
        match self.array.data_type() {
            _ if self.is_null() => None,
            DataType::Binary => Some(self.array.as_binary::<i32>().value(self.row)),
            DataType::FixedSizeBinary(_) => Some(self.array.as_fixed_size_binary().value(self.row)),
            _ => None,
        }
    }

    /// A decimal, a date or a time.
    fn text(self) -> Result<String, Misfit> {
        macro_rules! shown {
            ($type:ty, $method:ident) => {
                (self.array.as_primitive::<$type>().$method(self.row)).map(|it| {
                    let mut text = String::with_capacity(32);
                    _ = write!(text, "{it:?}");
                    text
                })
            };
        }
        let text = match self.array.data_type() {
            DataType::Decimal128(..) => Some(
                self.array
                    .as_primitive::<Decimal128Type>()
                    .value_as_string(self.row),
            ),
            DataType::Decimal256(..) => Some(
                self.array
                    .as_primitive::<Decimal256Type>()
                    .value_as_string(self.row),
            ),
            DataType::Date32 => shown!(Date32Type, value_as_date),
            DataType::Time32(_) => shown!(Time32MillisecondType, value_as_time),
            DataType::Time64(TimeUnit::Microsecond) => shown!(Time64MicrosecondType, value_as_time),
            DataType::Time64(_) => shown!(Time64NanosecondType, value_as_time),
            DataType::Timestamp(unit, zone) => match unit {
                TimeUnit::Second => shown!(TimestampSecondType, value_as_datetime),
                TimeUnit::Millisecond => shown!(TimestampMillisecondType, value_as_datetime),
                TimeUnit::Microsecond => shown!(TimestampMicrosecondType, value_as_datetime),
                TimeUnit::Nanosecond => shown!(TimestampNanosecondType, value_as_datetime),
            }
            .map(|text| text + zone.as_ref().map_or("", |_| "Z")),
            other => {
                return Err(Misfit::new(format!(
                    "a value of type {other} cannot be read"
                )));
            }
        };
        text.ok_or_else(|| Misfit::new("the date or time is out of range"))
    }

    #[inline]
    fn visit<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Misfit> {
        let within = |array, offsets: &[i32]| Items {
            rows: offsets[self.row] as usize..offsets[self.row + 1] as usize,
            value: Self { array, ..self },
        };
        match self.array.data_type() {
            _ if self.is_null() => visitor.visit_none(),
            DataType::Boolean => visitor.visit_bool(self.array.as_boolean().value(self.row)),
            DataType::Int8 => visitor.visit_i8(self.get::<Int8Type>()),
            DataType::Int16 => visitor.visit_i16(self.get::<Int16Type>()),
            DataType::Int32 => visitor.visit_i32(self.get::<Int32Type>()),
            DataType::Int64 => visitor.visit_i64(self.get::<Int64Type>()),
            DataType::UInt8 => visitor.visit_u8(self.get::<UInt8Type>()),
            DataType::UInt16 => visitor.visit_u16(self.get::<UInt16Type>()),
            DataType::UInt32 => visitor.visit_u32(self.get::<UInt32Type>()),
            DataType::UInt64 => visitor.visit_u64(self.get::<UInt64Type>()),
            DataType::Float16 => visitor.visit_f32(self.get::<Float16Type>().into()),
            DataType::Float32 => visitor.visit_f32(self.get::<Float32Type>()),
            DataType::Float64 => visitor.visit_f64(self.get::<Float64Type>()),
            DataType::Utf8 => visitor
                .visit_borrowed_str(long::offer(self.array.as_string::<i32>().value(self.row))),
            DataType::Binary | DataType::FixedSizeBinary(_) => {
                let bytes = self.bytes().unwrap_or_default().iter().copied();
                SeqDeserializer::new(bytes).deserialize_any(visitor)
            }
            DataType::Struct(_) => {
                let mut fields = Fields {
                    of: self.array.as_struct(),
                    value: self,
                    next: 0,
                };
                (visitor.visit_map(&mut fields)).map_err(|it| fields.blame_alias(it))
            }
            DataType::List(_) => {
                let list = self.array.as_list::<i32>();
                let mut items = within(&**list.values(), list.value_offsets());
                let read = visitor.visit_seq(&mut items)?;
                match items.rows.is_empty() {
                    true => Ok(read),
                    false => Err(Misfit::new("the list is longer than the field")),
                }
            }
            DataType::Map(..) => {
                let map = self.array.as_map();
                visitor.visit_map(within(map.entries(), map.value_offsets()))
            }
            _ => visitor.visit_str(long::offer(&self.text()?)),
        }
    }

    /// A decimal or a float may hold a whole number, as pandas makes of one that has nulls beside it.
    #[inline]
    fn integer<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Misfit> {
        let whole = match self.array.data_type() {
            DataType::Float64 if !self.is_null() => Some(self.get::<Float64Type>())
                .filter(|it| it.fract() == 0.0 && it.abs() <= EXACT)
                .map(|it| it as i128),
            DataType::Float32 if !self.is_null() => Some(self.get::<Float32Type>())
                .filter(|it| it.fract() == 0.0 && it.abs() <= (1 << 24) as f32)
                .map(|it| it as i128),
            &DataType::Decimal128(_, scale @ 0..=38) if !self.is_null() => {
                let (number, one) = (self.get::<Decimal128Type>(), 10_i128.pow(scale as u32));
                (number % one == 0).then_some(number / one)
            }
            _ => return self.visit(visitor),
        };
        let whole = whole.ok_or_else(|| Misfit::new("expected a whole number"))?;
        match (i64::try_from(whole), u64::try_from(whole)) {
            (Ok(number), _) => visitor.visit_i64(number),
            (_, Ok(number)) => visitor.visit_u64(number),
            _ => visitor.visit_i128(whole),
        }
    }

    #[inline]
    fn single<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Misfit> {
        self.float(Float::Single, visitor)
    }

    #[inline]
    fn double<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Misfit> {
        self.float(Float::Double, visitor)
    }

    /// serde would cast any number to the field's float.
    #[inline]
    fn float<V: Visitor<'a>>(self, float: Float, visitor: V) -> Result<V::Value, Misfit> {
        let held = match self.array.data_type() {
            _ if self.is_null() => return visitor.visit_none(),
            DataType::Float64 => {
                Some(self.get::<Float64Type>()).filter(|&it| float.holds_double(it))
            }
            DataType::Decimal128(..) | DataType::Decimal256(..) => (Some(self.text()?)
                .filter(|it| float.holds_text(it)))
            .and_then(|it| it.parse().ok()),
            shape if shape.is_integer() => {
                let whole = <i128 as de::Deserialize>::deserialize(self)?;
                float.holds_integer(whole).then_some(whole as f64)
            }
            _ => return self.visit(visitor),
        };
        visitor
            .visit_f64(held.ok_or_else(|| Misfit::new("the field's type cannot hold the number"))?)
    }

    /// Old writers do not mark text, and a UUID is 16 bytes.
    #[inline]
    fn string<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Misfit> {
        match self.bytes() {
            Some(bytes) => visitor.visit_borrowed_bytes(bytes),
            None if self.array.data_type().is_integer() && !self.is_null() => {
                visitor.visit_string(<i128 as de::Deserialize>::deserialize(self)?.to_string())
            }
            None => self.visit(visitor),
        }
    }
}

macro_rules! forward {
    ($($($method:ident)+ => $to:ident;)*) => {$($(
        #[inline]
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Misfit> {
            self.$to(visitor)
        }
    )+)*};
}

impl<'de> Deserializer<'de> for Value<'de> {
    type Error = Misfit;

    forward! {
        deserialize_any => visit;
        deserialize_i8 deserialize_i16 deserialize_i32 deserialize_i64 deserialize_i128 => integer;
        deserialize_u8 deserialize_u16 deserialize_u32 deserialize_u64 deserialize_u128 => integer;
        deserialize_f32 => single;
        deserialize_f64 => double;
        deserialize_str deserialize_string deserialize_bytes deserialize_byte_buf => string;
    }

    #[inline]
    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Misfit> {
        match self.is_null() {
            true => visitor.visit_none(),
            false => visitor.visit_some(self),
        }
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        _: &str,
        visitor: V,
    ) -> Result<V::Value, Misfit> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &str,
        _: &[&str],
        visitor: V,
    ) -> Result<V::Value, Misfit> {
        match self
            .array
            .as_string_opt::<i32>()
            .filter(|_| !self.is_null())
        {
            Some(names) => visitor.visit_enum(StrDeserializer::new(names.value(self.row))),
            None => self.visit(visitor),
        }
    }

    fn deserialize_ignored_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Misfit> {
        visitor.visit_unit()
    }

    serde::forward_to_deserialize_any! {
        bool char unit unit_struct seq tuple tuple_struct map struct identifier
    }
}

struct Fields<'a> {
    of: &'a StructArray,
    value: Value<'a>,
    next: usize,
}

impl Fields<'_> {
    /// A field that comes twice may have an empty column under an alias.
    #[cold]
    fn blame_alias(&self, mut misfit: Misfit) -> Misfit {
        if let Some(array) = self
            .of
            .columns()
            .get(self.next)
            .filter(|_| misfit.is_repeat())
        {
            misfit.blame_null(ColumnId::of(&**array));
        }
        misfit
    }
}

impl<'de> de::MapAccess<'de> for Fields<'de> {
    type Error = Misfit;

    #[inline]
    fn next_key_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Misfit> {
        let is_hidden = |array: &ArrayRef| {
            let array = &**array;
            self.value.hidden.contains(&ColumnId::of(array))
                && Value {
                    array,
                    ..self.value
                }
                .is_null()
        };
        while self.of.columns().get(self.next).is_some_and(is_hidden) {
            self.next += 1;
        }
        let name = self
            .of
            .fields()
            .get(self.next)
            .map(|it| StrDeserializer::new(it.name()));
        name.map(|it| seed.deserialize(it)).transpose()
    }

    #[inline]
    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Misfit> {
        let (array, field) = (&**self.of.column(self.next), &self.of.fields()[self.next]);
        self.next += 1;
        let value = Value {
            array,
            ..self.value
        };
        seed.deserialize(value).map_err(|mut misfit| {
            if value.is_null() {
                misfit.blame_null(ColumnId::of(array));
            }
            misfit.of_type(array.data_type()).within(field.name())
        })
    }
}

/// Some rows of a list's elements, or of a map's pairs.
struct Items<'a> {
    value: Value<'a>,
    rows: Range<usize>,
}

impl<'a> Items<'a> {
    fn of_pair(&self, side: usize, row: usize) -> Value<'a> {
        let array = &**self.value.array.as_struct().column(side);
        Value {
            array,
            row,
            ..self.value
        }
    }
}

impl<'de> de::SeqAccess<'de> for Items<'de> {
    type Error = Misfit;

    fn next_element_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Misfit> {
        let element = self.rows.next().map(|row| Value { row, ..self.value });
        element.map(|it| seed.deserialize(it)).transpose()
    }

    fn size_hint(&self) -> Option<usize> {
        Some(self.rows.len())
    }
}

impl<'de> de::MapAccess<'de> for Items<'de> {
    type Error = Misfit;

    fn next_key_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Misfit> {
        let key = self.rows.clone().next().map(|row| self.of_pair(0, row));
        key.map(|it| seed.deserialize(it)).transpose()
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Misfit> {
        self.rows.start += 1;
        seed.deserialize(self.of_pair(1, self.rows.start - 1))
    }
}
