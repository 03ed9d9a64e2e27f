//! Rows as the parameters of a statement.
//!
//! One array for each column is much the quickest for the server to plan. But there are no arrays of
//! arrays, so if a column holds those, each value is a parameter of its own.

use std::borrow::Cow;
use std::error::Error as StdError;

use bytes::{BufMut, BytesMut};
use tokio_postgres::types::{Format, IsNull, Kind, ToSql, Type, to_sql_checked};
use tokio_postgres::{Client, Error};

use super::rows::{Cell, Column, Rows};

/// The protocol counts a statement's parameters in 16 bits, which some poolers take as signed.
const MAX_PARAMETERS: usize = i16::MAX as usize;

const ARRAY_TYPES: &str = "SELECT typarray, typdelim
    FROM unnest($1::oid[]) WITH ORDINALITY AS given (oid, place) JOIN pg_type USING (oid)
    WHERE typarray <> 0 ORDER BY place";

/// How the rows of one sink are sent.
pub(super) struct Layout {
    width: usize,
    /// One for each column, if each has one.
    arrays: Option<Vec<ArrayType>>,
}

struct ArrayType {
    type_: Type,
    element: u32,
    delimiter: u8,
}

/// A query that gives some rows, with its parameters.
pub(super) struct Given<'a> {
    pub(super) query: String,
    parameters: Vec<Parameter<'a>>,
}

#[derive(Debug)]
struct Parameter<'a> {
    bytes: Option<Cow<'a, [u8]>>,
    type_: &'a Type,
    is_text: bool,
}

impl Layout {
    pub(super) async fn new(client: &Client, columns: &[Column]) -> Result<Self, Error> {
        let elements = Vec::from_iter(columns.iter().map(|column| column.type_.oid()));
        let mut arrays = Vec::new();
        for (row, element) in (client.query(ARRAY_TYPES, &[&elements]).await?.iter()).zip(elements)
        {
            arrays.push(ArrayType {
                // Only its number is sent.
                type_: Type::new(String::new(), row.try_get(0)?, Kind::Simple, String::new()),
                element,
                delimiter: row.try_get::<_, i8>(1)?.cast_unsigned(),
            });
        }
        Ok(Self {
            width: columns.len(),
            arrays: Some(arrays).filter(|arrays| arrays.len() == columns.len()),
        })
    }

    /// The most rows that one statement takes.
    pub(super) fn max_rows(&self) -> usize {
        match self.arrays {
            Some(_) => usize::MAX,
            None => MAX_PARAMETERS / self.width,
        }
    }

    /// If `numbered`, each row has one more column, which counts up.
    pub(super) fn give<'a>(&'a self, batch: &'a Rows, rows: &[usize], numbered: bool) -> Given<'a> {
        let Some(arrays) = &self.arrays else {
            let tuples = (0..rows.len()).map(|row| {
                let values = (1..=self.width).map(|it| format!("${}", row * self.width + it));
                let values = Vec::from_iter(values.chain(numbered.then(|| row.to_string())));
                format!("({})", values.join(", "))
            });
            let cells = rows.iter().flat_map(|&row| batch.cells(row));
            return Given {
                query: format!("VALUES {}", Vec::from_iter(tuples).join(", ")),
                parameters: cells.map(Parameter::from).collect(),
            };
        };
        let mut columns = Vec::from_iter(arrays.iter().map(|_| Vec::with_capacity(rows.len())));
        for &row in rows {
            (columns.iter_mut().zip(batch.cells(row))).for_each(|(column, it)| column.push(it));
        }
        let list = (1..=self.width).map(|it| format!("unnest(${it})"));
        let list = list.chain(numbered.then(|| format!("generate_series(1, {})", rows.len())));
        Given {
            query: format!("SELECT {}", Vec::from_iter(list).join(", ")),
            parameters: (arrays.iter().zip(columns).map(|(it, cells)| it.of(&cells))).collect(),
        }
    }
}

impl ArrayType {
    fn of(&self, cells: &[Cell<'_>]) -> Parameter<'_> {
        let is_text = cells.iter().any(|cell| cell.is_text);
        let bytes = match is_text {
            true => self.text(cells),
            false => self.binary(cells),
        };
        Parameter {
            bytes: Some(bytes.into()),
            type_: &self.type_,
            is_text,
        }
    }

    fn binary(&self, cells: &[Cell<'_>]) -> Vec<u8> {
        // One dimension, which may hold NULLs and counts from 1.
        let header = [1, 1, self.element, cells.len() as u32, 1];
        let mut array = header.map(u32::to_be_bytes).concat();
        for cell in cells {
            array.put_i32(cell.bytes.map_or(-1, |bytes| bytes.len() as i32));
            array.put_slice(cell.bytes.unwrap_or_default());
        }
        array
    }

    fn text(&self, cells: &[Cell<'_>]) -> Vec<u8> {
        let mut array = Vec::new();
        for cell in cells {
            array.push(if array.is_empty() {
                b'{'
            } else {
                self.delimiter
            });
            let Some(bytes) = cell.bytes else {
                array.put_slice(b"NULL");
                continue;
            };
            array.push(b'"');
            for &byte in bytes {
                array.extend(matches!(byte, b'"' | b'\\').then_some(b'\\'));
                array.push(byte);
            }
            array.push(b'"');
        }
        array.push(b'}');
        array
    }
}

impl Given<'_> {
    pub(super) fn parameters(&self) -> Vec<(&(dyn ToSql + Sync), Type)> {
        let parameters = self.parameters.iter();
        parameters.map(|it| (it as _, it.type_.clone())).collect()
    }
}

impl<'a> From<Cell<'a>> for Parameter<'a> {
    fn from(cell: Cell<'a>) -> Self {
        Self {
            bytes: cell.bytes.map(Cow::from),
            type_: cell.type_,
            is_text: cell.is_text,
        }
    }
}

impl ToSql for Parameter<'_> {
    fn to_sql(
        &self,
        _: &Type,
        out: &mut BytesMut,
    ) -> Result<IsNull, Box<dyn StdError + Send + Sync>> {
        self.bytes.as_deref().to_sql(&Type::BYTEA, out)
    }

    fn accepts(_: &Type) -> bool {
        true
    }

    fn encode_format(&self, _: &Type) -> Format {
        match self.is_text {
            true => Format::Text,
            false => Format::Binary,
        }
    }

    to_sql_checked!();
}
