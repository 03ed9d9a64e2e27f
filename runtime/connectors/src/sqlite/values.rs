//! The driver's values and ours.

use rusqlite::types::{FromSql, ToSql, ToSqlOutput, ValueRef};
use steadline::Verdict;

use super::Backend;
use crate::Error;
use crate::sql::backend::{Decode, Encode, Value, private};

impl<V: ToSql> Encode<V> for Backend {
    #[inline]
    fn encode(value: &V, take: impl FnOnce(Value<'_>)) -> Result<(), Error> {
        const UNFIT: &str = "SQLite cannot hold the value";
        let output = value
            .to_sql()
            .map_err(|it| private(Verdict::Permanent, UNFIT, it))?;
        let value = match &output {
            ToSqlOutput::Borrowed(value) => *value,
            ToSqlOutput::Owned(value) => value.into(),
            _ => return Err(Error::new(Verdict::Permanent, UNFIT)),
        };
        match value {
            ValueRef::Real(number) if number.is_nan() => {
                return Err(Error::new(
                    Verdict::Permanent,
                    "SQLite would store NaN as NULL",
                ));
            }
            value => take(from_driver(value)),
        }
        Ok(())
    }
}

impl<V: FromSql> Decode<V> for Backend {
    #[inline]
    fn decode(value: Value<'_>) -> Option<V> {
        V::column_result(to_driver(value)).ok()
    }
}

#[inline]
pub(super) fn to_driver(value: Value<'_>) -> ValueRef<'_> {
    match value {
        Value::Null => ValueRef::Null,
        Value::Integer(number) => ValueRef::Integer(number),
        Value::Unsigned(_) => unreachable!("`from_driver` makes none"),
        Value::Real(number) => ValueRef::Real(number),
        Value::Text(bytes) => ValueRef::Text(bytes),
        Value::Blob(bytes) => ValueRef::Blob(bytes),
    }
}

#[inline]
pub(super) fn from_driver(value: ValueRef<'_>) -> Value<'_> {
    match value {
        ValueRef::Null => Value::Null,
        ValueRef::Integer(number) => Value::Integer(number),
        ValueRef::Real(number) => Value::Real(number),
        ValueRef::Text(bytes) => Value::Text(bytes),
        ValueRef::Blob(bytes) => Value::Blob(bytes),
    }
}
