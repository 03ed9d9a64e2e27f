//! The driver's values and ours. Dates and times go as text, which the driver's types also read.

use std::panic::{AssertUnwindSafe, catch_unwind};

use mysql_async::consts::{ColumnFlags, ColumnType};
use mysql_async::prelude::{FromValue, ToValue};
use mysql_async::{Column, Value as Driver};
use steadline::Verdict;

use super::Backend;
use crate::Error;
use crate::sql::backend::{self, Decode, Encode, Value};

/// The character set of bytes, numbers and times.
const BINARY: u16 = 63;

impl<V: ToValue> Encode<V> for Backend {
    fn encode(value: &V, take: impl FnOnce(Value<'_>)) -> Result<(), Error> {
        let unfit = |words| Error::new(Verdict::Permanent, words);
        // The driver panics at a date of chrono's whose year is not from 1000 to 9999.
        let value = catch_unwind(AssertUnwindSafe(|| value.to_value()));
        let value = value.map_err(|_| unfit("MySQL cannot hold the value"))?;
        lend(&value, None, |value| {
            let is_held = !matches!(value, Value::Real(number) if !number.is_finite());
            (is_held.then(|| take(value))).ok_or_else(|| unfit("MySQL has no NaN or infinity"))
        })
    }
}

impl<V: FromValue> Decode<V> for Backend {
    #[inline]
    fn decode(value: Value<'_>) -> Option<V> {
        // The driver reads no integer as a float, and no float as an integer.
        read(value).or_else(|| match value {
            Value::Integer(number) if number as f64 as i128 == i128::from(number) => {
                read(Value::Real(number as f64))
            }
            Value::Real(number) if number.fract() == 0.0 => {
                read(Value::Integer((number as i128).try_into().ok()?))
            }
            _ => None,
        })
    }
}

#[inline(always)]
fn read<V: FromValue>(value: Value<'_>) -> Option<V> {
    let value = match value {
        // The driver reads an `f32` only from its own kind, and an `f64` from either.
        Value::Real(number) if f64::from(number as f32) == number => Driver::Float(number as f32),
        value => to_driver(value),
    };
    V::from_value_opt(value).ok()
}

#[inline]
pub(super) fn to_driver(value: Value<'_>) -> Driver {
    match value {
        Value::Null => Driver::NULL,
        Value::Integer(number) => Driver::Int(number),
        Value::Unsigned(number) => Driver::UInt(number),
        Value::Real(number) => Driver::Double(number),
        Value::Text(bytes) | Value::Blob(bytes) => Driver::Bytes(bytes.to_vec()),
    }
}

/// Hands `take` our form of a value, which is from `column` if it was read.
#[inline]
pub(super) fn lend<T>(
    value: &Driver,
    column: Option<&Column>,
    take: impl FnOnce(Value<'_>) -> T,
) -> T {
    let clock = |hours: u32, minutes, seconds, micros| match micros {
        0 => format!("{hours:02}:{minutes:02}:{seconds:02}"),
        _ => format!("{hours:02}:{minutes:02}:{seconds:02}.{micros:06}"),
    };
    let text;
    take(match *value {
        Driver::NULL => Value::Null,
        Driver::Int(number) => Value::Integer(number),
        Driver::UInt(it) => i64::try_from(it).map_or(Value::Unsigned(it), Value::Integer),
        Driver::Float(number) => Value::Real(number.into()),
        Driver::Double(number) => Value::Real(number),
        Driver::Bytes(ref bytes) if column.is_some_and(|it| it.character_set() == BINARY) => {
            Value::Blob(bytes)
        }
        Driver::Bytes(ref bytes) => Value::Text(bytes),
        Driver::Date(year, month, day, hours, minutes, seconds, micros) => {
            let date = format!("{year:04}-{month:02}-{day:02}");
            text = match column.is_some_and(|it| it.column_type() == ColumnType::MYSQL_TYPE_DATE) {
                true => date,
                false => format!("{date} {}", clock(hours.into(), minutes, seconds, micros)),
            };
            Value::Blob(text.as_bytes())
        }
        Driver::Time(is_negative, days, hours, minutes, seconds, micros) => {
            let hours = days.saturating_mul(24).saturating_add(hours.into());
            let sign = if is_negative { "-" } else { "" };
            text = format!("{sign}{}", clock(hours, minutes, seconds, micros));
            Value::Blob(text.as_bytes())
        }
    })
}

pub(super) fn column(column: &Column) -> backend::Column {
    use ColumnType::*;
    let order = match column.column_type() {
        // These sort by their members' numbers, and compare as text.
        _ if (column.flags()).intersects(ColumnFlags::ENUM_FLAG | ColumnFlags::SET_FLAG) => None,
        MYSQL_TYPE_STRING | MYSQL_TYPE_VAR_STRING | MYSQL_TYPE_VARCHAR => Some("string"),
        MYSQL_TYPE_DATE | MYSQL_TYPE_DATETIME | MYSQL_TYPE_TIMESTAMP | MYSQL_TYPE_TIME => {
            Some("time")
        }
        kind if kind.is_numeric_type() => Some("number"),
        // `TEXT` and `BLOB` are sorted by their first bytes alone.
        _ => None,
    };
    backend::Column {
        name: column.name_str().into_owned(),
        order,
    }
}
