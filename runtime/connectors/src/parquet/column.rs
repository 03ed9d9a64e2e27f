//! The values of one column, laid out as Arrow has them, from which the last can be taken back.

use std::sync::Arc;

use arrow_array::{ArrayRef, BooleanArray, RecordBatch, cast::AsArray, make_array};
use arrow_buffer::{ArrowNativeType, Buffer, MutableBuffer, NullBufferBuilder};
use arrow_data::ArrayData;
use arrow_schema::{ArrowError, DataType, Field, TimeUnit};
use chrono::{DateTime, NaiveDate, NaiveDateTime, NaiveTime, Timelike, Utc};

use super::misfit::Misfit;

#[derive(Debug)]
pub(super) struct Column {
    pub(super) name: String,
    pub(super) shape: DataType,
    pub(super) children: Vec<Column>,
    /// Its name as an item has given it. None names an alias, or a field that is only read.
    pub(super) named: Option<&'static str>,
    length: usize,
    /// The places of the values that are null, in order.
    nulls: Vec<usize>,
    bytes: MutableBuffer,
    /// For a text, a list or a map, where the first value starts and where each ends.
    offsets: Vec<i32>,
}

impl Column {
    pub(super) fn new(name: &str, shape: DataType) -> Self {
        let of_field = |it: &Arc<Field>| Self::new(it.name(), it.data_type().clone());
        let (children, offsets) = match &shape {
            DataType::Struct(fields) => (fields.iter().map(of_field).collect(), vec![]),
            DataType::List(inner) | DataType::Map(inner, _) => (vec![of_field(inner)], vec![0]),
            DataType::Utf8 | DataType::Binary => (vec![], vec![0]),
            _ => (vec![], vec![]),
        };
        Self {
            name: name.to_owned(),
            shape,
            children,
            named: None,
            length: 0,
            nulls: Vec::new(),
            bytes: MutableBuffer::new(0),
            offsets,
        }
    }

    #[inline]
    pub(super) fn len(&self) -> usize {
        self.length
    }

    pub(super) fn ends_with_null(&self) -> bool {
        self.nulls.last() == Some(&(self.length - 1))
    }

    fn width(&self) -> usize {
        (self.shape.primitive_width()).unwrap_or((self.shape == DataType::Boolean).into())
    }

    pub(super) fn truncate(&mut self, length: usize) {
        self.length = self.length.min(length);
        self.nulls
            .truncate(self.nulls.partition_point(|&it| it < length));
        self.offsets.truncate(length + 1);
        let end = self.offsets.last().map(|&it| it as usize);
        self.bytes.truncate(end.unwrap_or(length * self.width()));
        (self.children.iter_mut()).for_each(|it| it.truncate(end.unwrap_or(length)));
    }

    pub(super) fn add_null(&mut self) {
        self.nulls.push(self.length);
        self.length += 1;
        self.bytes.extend_zeros(self.width());
        match self.offsets.last() {
            Some(&end) => self.offsets.push(end),
            None => self.children.iter_mut().for_each(Self::add_null),
        }
    }

    #[inline]
    pub(super) fn add<N: ArrowNativeType>(&mut self, value: N) -> Result<(), Misfit> {
        self.bytes.push(value);
        self.length += 1;
        Ok(())
    }

    /// Ends a struct. The fields that it has left out are null.
    #[inline]
    pub(super) fn end_struct(&mut self) -> Result<(), Misfit> {
        self.length += 1;
        for child in &mut self.children {
            if child.len() < self.length {
                child.add_null();
            }
        }
        Ok(())
    }

    /// Ends a text, a list or a map.
    #[inline]
    pub(super) fn end_run(&mut self) -> Result<(), Misfit> {
        let end = self.children.first().map_or(self.bytes.len(), Self::len);
        let end = end
            .try_into()
            .map_err(|_| Misfit::new("the part would pass 2 GiB"))?;
        self.offsets.push(end);
        self.length += 1;
        Ok(())
    }

    #[inline]
    pub(super) fn add_bytes(&mut self, bytes: &[u8]) -> Result<(), Misfit> {
        self.bytes.extend_from_slice(bytes);
        self.end_run()
    }

    /// Decimals, dates and times come as text.
    pub(super) fn add_parsed(&mut self, text: &str) -> Result<(), Misfit> {
        match self.shape {
            DataType::Decimal128(digits, scale) => self.add(scaled(text, digits, scale).ok_or_else(|| {
                Misfit::new(format!("the value is not a number that fits {digits} digits, with {scale} after the point"))
            })?),
            DataType::Date32 => {
                let date: NaiveDate = text.parse().map_err(|_| self.refusal())?;
                self.add((date - DateTime::UNIX_EPOCH.date_naive()).num_days() as i32)
            }
            DataType::Time64(unit) => {
                let time: NaiveTime = text.parse().map_err(|_| self.refusal())?;
                let seconds = i64::from(time.num_seconds_from_midnight());
                let per_unit = if unit == TimeUnit::Nanosecond { 1 } else { 1000 };
                self.add((seconds * 1_000_000_000 + i64::from(time.nanosecond())) / per_unit)
            }
            DataType::Timestamp(unit, ref zone) => {
                let time = match zone {
                    Some(_) => DateTime::parse_from_rfc3339(text).map(|it| it.to_utc()).or_else(|_| text.parse::<DateTime<Utc>>()),
                    None => (text.parse::<NaiveDateTime>())
                        .or_else(|_| text.parse::<NaiveDate>().map(Into::into))
                        .map(|it| it.and_utc()),
                };
                let time = time.map_err(|_| self.refusal())?;
                let count = match unit {
                    TimeUnit::Nanosecond => time.timestamp_nanos_opt(),
                    _ => Some(time.timestamp_micros()),
                };
                let why = "the year is not between 1677 and 2262; set `microseconds` to write it";
                self.add(count.ok_or_else(|| Misfit::new(why))?)
            }
            _ => Err(self.refusal()),
        }
    }

    #[cold]
    pub(super) fn refusal(&self) -> Misfit {
        Misfit::new(format!(
            "the value does not fit the column's type, {}",
            self.shape
        ))
    }

    /// Every row names the same fields, so each part loses the same columns. That is not so for a
    /// nested struct, which may be null throughout a part.
    pub(super) fn into_batch(mut self) -> Result<RecordBatch, ArrowError> {
        if self.children.iter().any(|it| it.named.is_some()) {
            self.children.retain(|it| it.named.is_some());
        }
        Ok(self.into_array()?.as_struct().into())
    }

    fn into_array(self) -> Result<ArrayRef, ArrowError> {
        let mut valid = NullBufferBuilder::new(self.length);
        valid.append_n_non_nulls(self.length);
        self.nulls.iter().for_each(|&it| valid.set_bit(it, false));
        let (length, nulls, mut fields) = (self.length, valid.finish(), Vec::new());
        let mut children = Vec::new();
        for mut child in self.children {
            let name = std::mem::take(&mut child.name);
            let array = child.into_array()?;
            fields.push(Arc::new(Field::new(name, array.data_type().clone(), true)));
            children.push(array.to_data());
        }
        let required = |it: &Arc<Field>| Arc::new(Field::clone(it).with_nullable(false));
        let offsets = Buffer::from_vec(self.offsets);
        let (shape, buffers) = match self.shape {
            DataType::Boolean => {
                let values = self.bytes.iter().map(|&it| it != 0).collect();
                return Ok(Arc::new(BooleanArray::new(values, nulls)));
            }
            DataType::Struct(declared) => {
                // A map's key is the one field that cannot be null.
                if !declared[0].is_nullable() {
                    fields[0] = required(&fields[0]);
                }
                (DataType::Struct(fields.into()), vec![])
            }
            DataType::List(_) => (DataType::List(fields[0].clone()), vec![offsets]),
            DataType::Map(..) => (DataType::Map(required(&fields[0]), false), vec![offsets]),
            shape @ (DataType::Utf8 | DataType::Binary) => {
                (shape, vec![offsets, self.bytes.into()])
            }
            shape => (shape, vec![self.bytes.into()]),
        };
        let data = ArrayData::builder(shape)
            .len(length)
            .nulls(nulls)
            .align_buffers(true);
        Ok(make_array(
            data.buffers(buffers).child_data(children).build()?,
        ))
    }
}

/// The number times ten to the `scale`, if that is whole and has no more than so many digits.
fn scaled(text: &str, digits: u8, scale: i8) -> Option<i128> {
    let (number, exponent) = match text.split_once(['e', 'E']) {
        Some((number, exponent)) => (number, exponent.parse::<i32>().ok()?),
        None => (text, 0),
    };
    let unsigned = number.strip_prefix(['-', '+']).unwrap_or(number);
    let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
    let point = whole.len() as i64 + i64::from(exponent) + i64::from(scale);
    let (mut value, mut count) = (0_i128, 0);
    for digit in whole.chars().chain(fraction.chars()) {
        match i128::from(digit.to_digit(10)?) {
            digit if count < point => value = value.checked_mul(10)?.checked_add(digit)?,
            0 => {}
            _ => return None,
        }
        count += 1;
    }
    if value != 0 && count < point {
        value = value.checked_mul(10_i128.checked_pow((point - count).try_into().ok()?)?)?;
    }
    let sign = if number.starts_with('-') { -1 } else { 1 };
    (count > 0 && value < 10_i128.pow(digits.into())).then_some(sign * value)
}
