//! Turns items into rows in the binary format of COPY, once for all attempts at a batch.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use bytes::{Buf, Bytes, BytesMut};
use tokio_postgres::types::{IsNull, Kind, ToSql, Type, WrongType};
use twox_hash::XxHash3_64;

use super::error::{Problem, error};
use crate::sql::rules::sink::{self, Key, Unfit};

/// The values of an item's columns.
pub(super) type Values<T, const N: usize> = fn(&T) -> [&(dyn ToSql + Sync); N];

type Compute<T> = Box<dyn Fn(&T, &mut dyn FnMut(&dyn ToSql)) + Send + Sync>;

/// The columns that [`Table::computed`](super::Table::computed) has been given.
pub struct Computed<T> {
    pub(super) names: Vec<String>,
    values: Vec<Compute<T>>,
}

impl<T> Computed<T> {
    pub(super) fn and<V: ToSql>(
        mut self,
        name: &str,
        value: impl Fn(&T) -> V + Send + Sync + 'static,
    ) -> Self {
        self.names.push(name.to_owned());
        (self.values).push(Box::new(move |item, take| take(&value(item))));
        self
    }
}

impl<T> From<()> for Computed<T> {
    fn from((): ()) -> Self {
        Self {
            names: Vec::new(),
            values: Vec::new(),
        }
    }
}

impl<T> fmt::Debug for Computed<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Computed").field(&self.names).finish()
    }
}

/// Where the values of a row come from.
pub(super) struct Mapping<T, const N: usize> {
    pub(super) values: Values<T, N>,
    pub(super) computed: Computed<T>,
}

/// A column of the table. Its name is quoted.
pub(super) struct Column {
    pub(super) name: String,
    pub(super) type_: Type,
}

/// The rows of a batch that is being gathered. The first tells which columns are given as text.
pub(super) struct Encoder {
    columns: Arc<[Column]>,
    as_text: Vec<bool>,
    buffer: BytesMut,
    rows: Vec<Range<usize>>,
    failed: Unfit,
}

impl Encoder {
    /// `buffer` must be empty.
    pub(super) fn new(columns: Arc<[Column]>, buffer: BytesMut) -> Self {
        Self {
            columns,
            as_text: Vec::new(),
            buffer,
            rows: Vec::new(),
            failed: Unfit::new(),
        }
    }

    /// Adds a row for each of `items`, and gives their size.
    pub(super) fn add<T, const N: usize>(&mut self, mapping: &Mapping<T, N>, items: &[T]) -> usize {
        let before = self.buffer.len();
        for item in items {
            let start = self.buffer.len();
            (self.buffer).extend_from_slice(&(self.columns.len() as i16).to_be_bytes());
            mapping.each(
                item,
                #[inline(always)]
                |place, value| {
                    if let Err(problem) = self.cell(place, value) {
                        self.failed.entry(self.rows.len()).or_insert(error(problem));
                    }
                },
            );
            self.rows.push(start..self.buffer.len());
        }
        self.buffer.len() - before
    }

    pub(super) fn finish(self) -> (Rows, Unfit) {
        // The binary form of an enum's value is its label.
        let is_enum = |column: &Column| matches!(column.type_.kind(), Kind::Enum(_));
        let as_text = self.as_text.iter().zip(self.columns.iter());
        let rows = Rows {
            columns: self.columns.clone(),
            as_text: as_text.map(|(text, it)| *text && !is_enum(it)).collect(),
            buffer: self.buffer.freeze(),
            rows: self.rows,
        };
        (rows, self.failed)
    }

    #[inline(always)]
    fn cell(&mut self, place: usize, value: &dyn ToSql) -> Result<(), Problem> {
        let (column, start) = (&self.columns[place], self.buffer.len());
        if place == self.as_text.len() {
            self.as_text.push(is_text_for(value, &column.type_));
        }
        let type_ = match self.as_text[place] {
            true => &Type::TEXT,
            false => &column.type_,
        };
        self.buffer.extend_from_slice(&(-1_i32).to_be_bytes());
        let length = match value.to_sql_checked(type_, &mut self.buffer) {
            Ok(IsNull::Yes) => Ok(-1),
            Ok(IsNull::No) => i32::try_from(self.buffer.len() - start - 4).map_err(Box::from),
            Err(error) => Err(error),
        };
        let length = length.map_err(|error| {
            self.buffer.truncate(start + 4);
            match error.downcast() {
                Ok(mismatch) => Problem::ColumnType(column.name.clone(), *mismatch),
                Err(error) => Problem::Value(column.name.clone(), error),
            }
        })?;
        self.buffer[start..][..4].copy_from_slice(&length.to_be_bytes());
        Ok(())
    }
}

/// Whether `value` is text for the server to parse, and not of the column's own type.
#[cold]
fn is_text_for(value: &dyn ToSql, column: &Type) -> bool {
    let fits = |type_| {
        let tried = value.to_sql_checked(type_, &mut BytesMut::new());
        !tried.is_err_and(|error| error.is::<WrongType>())
    };
    !fits(column) && fits(&Type::TEXT)
}

impl<T, const N: usize> Mapping<T, N> {
    #[inline(always)]
    fn each(&self, item: &T, mut take: impl FnMut(usize, &dyn ToSql)) {
        for (place, value) in (self.values)(item).into_iter().enumerate() {
            take(place, value);
        }
        for (place, compute) in (N..).zip(&self.computed.values) {
            compute(item, &mut |value| take(place, value));
        }
    }
}

/// The rows of a batch, each known by its item's place in it.
pub(super) struct Rows {
    columns: Arc<[Column]>,
    as_text: Vec<bool>,
    pub(super) buffer: Bytes,
    rows: Vec<Range<usize>>,
}

impl Rows {
    /// Whether the server has to parse some values, which binary COPY does not do.
    pub(super) fn has_text(&self) -> bool {
        self.as_text.contains(&true)
    }

    /// The bytes of `rows`, a run of neighbours at a time.
    pub(super) fn runs(&self, rows: &[usize]) -> Vec<Bytes> {
        let runs = rows.chunk_by(|row, next| row + 1 == *next);
        let bytes = |run: &[usize]| self.rows[run[0]].start..self.rows[run[run.len() - 1]].end;
        runs.map(|run| self.buffer.slice(bytes(run))).collect()
    }

    pub(super) fn cells(&self, row: usize) -> impl Iterator<Item = Cell<'_>> {
        let mut rest = &self.buffer[self.rows[row].clone()][2..];
        (self.columns.iter().zip(&self.as_text)).map(move |(column, &is_text)| {
            let length = usize::try_from(rest.get_i32()).ok();
            Cell {
                bytes: length.and_then(|length| rest.split_off(..length)),
                type_: &column.type_,
                is_text,
            }
        })
    }
}

impl sink::Rows for Rows {
    fn count(&self) -> usize {
        self.rows.len()
    }

    fn digest(&self, row: usize) -> u64 {
        XxHash3_64::oneshot(&self.buffer[self.rows[row].clone()])
    }

    fn value(&self, row: usize, key: &Key) -> Option<Vec<Vec<u8>>> {
        let cell = |&place: &usize| self.cells(row).nth(place)?.comparable();
        key.iter().map(cell).collect()
    }
}

/// One value of a row.
pub(super) struct Cell<'a> {
    pub(super) bytes: Option<&'a [u8]>,
    pub(super) type_: &'a Type,
    pub(super) is_text: bool,
}

impl Cell<'_> {
    /// Bytes that are equal if the values are, even as integers of two sizes; `None` for NULL.
    fn comparable(&self) -> Option<Vec<u8>> {
        let mut bytes = self.bytes?;
        if self.is_text || ![Type::INT2, Type::INT4, Type::INT8].contains(self.type_) {
            return Some(bytes.to_vec());
        }
        Some(bytes.get_int(bytes.len().min(8)).to_string().into())
    }
}
