//! A row that was read. It is the driver's, but for refusing a `numeric` that would be rounded.

use std::error::Error as StdError;
use std::fmt;
use std::ops::Deref;
use std::sync::LazyLock;

use tokio_postgres::Error;
use tokio_postgres::row::RowIndex;
use tokio_postgres::types::{FromSql, Type, WrongType};

use crate::digits::long::{self, UNROUNDED};

/// A row of a query. It also has the methods of the [driver's](tokio_postgres::Row).
#[derive(Debug, Clone)]
pub struct Row(pub(super) tokio_postgres::Row);

impl Row {
    /// The value in a column, which is given by its name or its number from 0.
    ///
    /// # Errors
    ///
    /// If there is no such column, or `T` cannot hold its value. `rust_decimal` holds about 28 digits.
    pub fn try_get<'a, I: RowIndex + fmt::Display, T: FromSql<'a>>(
        &'a self,
        column: I,
    ) -> Result<T, Error> {
        self.0.try_get(column).map(Exact::into_inner)
    }

    /// As [`try_get`](Self::try_get), but it panics in place of an error.
    #[track_caller]
    pub fn get<'a, I: RowIndex + fmt::Display, T: FromSql<'a>>(&'a self, column: I) -> T {
        Exact::into_inner(self.0.get(column))
    }
}

impl Deref for Row {
    type Target = tokio_postgres::Row;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl From<Row> for tokio_postgres::Row {
    fn from(row: Row) -> Self {
        row.0
    }
}

#[derive(Debug, thiserror::Error)]
#[error("expected {UNROUNDED}; round it in the query, or cast it to text")]
pub(super) struct WouldRound;

type Converted<T> = Result<T, Box<dyn StdError + Send + Sync>>;

/// A `T` that has all the digits that the server sent.
pub(super) struct Exact<T>(T);

impl<T> Exact<T> {
    pub(super) fn into_inner(self) -> T {
        self.0
    }
}

impl<'a, T: FromSql<'a>> FromSql<'a> for Exact<T> {
    fn from_sql(type_: &Type, bytes: &'a [u8]) -> Converted<Self> {
        let has_long = match *type_ {
            Type::NUMERIC => is_long(bytes),
            Type::NUMERIC_ARRAY => Vec::<Option<IsLong>>::from_sql(type_, bytes)
                .is_ok_and(|all| all.iter().flatten().any(|it| it.0)),
            _ => false,
        };
        match has_long && has_96_bits::<T>(type_) {
            true => Err(WouldRound.into()),
            false => T::from_sql(type_, bytes).map(Self),
        }
    }

    fn from_sql_null(type_: &Type) -> Converted<Self> {
        T::from_sql_null(type_).map(Self)
    }

    /// If `T` does not take the column, the driver's error should name `T`.
    fn from_sql_nullable(type_: &Type, bytes: Option<&'a [u8]>) -> Converted<Self> {
        if !T::accepts(type_) {
            return Err(WrongType::new::<T>(type_.clone()).into());
        }
        bytes.map_or_else(
            || Self::from_sql_null(type_),
            |it| Self::from_sql(type_, it),
        )
    }

    fn accepts(_: &Type) -> bool {
        true
    }
}

struct IsLong(bool);

impl FromSql<'_> for IsLong {
    fn from_sql(_: &Type, bytes: &[u8]) -> Converted<Self> {
        Ok(Self(is_long(bytes)))
    }

    fn accepts(_: &Type) -> bool {
        true
    }
}

/// A `numeric` is the count of its digits, the power of the first, a sign, a scale, and the digits, whose
/// base is 10,000.
fn is_long(numeric: &[u8]) -> bool {
    let [_, power, _, _, digits @ .., last] = numeric.as_chunks().0 else {
        return false;
    };
    let last = u16::from_be_bytes(*last);
    let zeros = (1..4)
        .take_while(|&it| last.is_multiple_of(10_u16.pow(it)))
        .count() as u32;
    let places =
        4 * (digits.len() as i64 - i64::from(i16::from_be_bytes(*power))) - i64::from(zeros);
    let append =
        |sum: u128, base: u128, digit: u16| sum.saturating_mul(base).saturating_add(digit.into());
    let unscaled = (digits.iter()).fold(0, |sum, &it| append(sum, 10_000, u16::from_be_bytes(it)));
    let unscaled = append(unscaled, 10_u128.pow(4 - zeros), last / 10_u16.pow(zeros));
    let whole = 10_u128.saturating_pow(u32::try_from(-places).unwrap_or(0));
    long::is_beyond_96_bits(unscaled.saturating_mul(whole), places)
}

/// Such a decimal rounds a long fraction without a word, but is known by taking a whole number of 28
/// digits and refusing one of 32.
#[cold]
fn has_96_bits<'a, T: FromSql<'a>>(type_: &Type) -> bool {
    static ARRAYS: LazyLock<[Vec<u8>; 2]> = LazyLock::new(|| {
        [7, 8].map(|count: u16| {
            let array = [1, 0, Type::NUMERIC.oid(), 1, 1, 8 + 2 * u32::from(count)];
            let numeric = [count, count - 1, 0, 0]
                .into_iter()
                .chain(vec![9_999; count.into()]);
            let array = array.into_iter().flat_map(u32::to_be_bytes);
            array.chain(numeric.flat_map(u16::to_be_bytes)).collect()
        })
    });
    let start = if *type_ == Type::NUMERIC { 24 } else { 0 };
    ARRAYS
        .each_ref()
        .map(|it| T::from_sql(type_, &it[start..]).is_ok())
        == [true, false]
}
