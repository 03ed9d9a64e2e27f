//! The values of one column, laid out as Arrow has them, from which the last can be taken back.

use std::mem;

use arrow_array::types::Date32Type;
use arrow_buffer::{ArrowNativeType, BooleanBuffer, Buffer, NullBufferBuilder, ToByteSlice};
use arrow_data::ArrayData;
use arrow_schema::{ArrowError, DataType, FieldRef, TimeUnit};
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
    bytes: Vec<u8>,
    /// For a text, a list or a map, where the first value starts and where each ends.
    offsets: Vec<i32>,
}

impl Column {
    pub(super) fn new(name: &str, shape: DataType) -> Self {
        let of_field = |it: &FieldRef| Self::new(it.name(), it.data_type().clone());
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
            bytes: Vec::new(),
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
        self.bytes.resize(self.bytes.len() + self.width(), 0);
        match self.offsets.last() {
            Some(&end) => self.offsets.push(end),
            None => self.children.iter_mut().for_each(Self::add_null),
        }
    }

    #[inline]
    pub(super) fn add<N: ArrowNativeType>(&mut self, value: N) -> Result<(), Misfit> {
        self.bytes.extend_from_slice(value.to_byte_slice());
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
        let end = i32::try_from(end).map_err(|_| Misfit::new("the part would pass 2 GiB"))?;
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
            DataType::Date32 => self.add(Date32Type::from_naive_date(text.parse().map_err(|_| self.refusal())?)),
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
        let shape = &self.shape;
        Misfit::new(format!("the value does not fit the column's type, {shape}"))
    }

    /// Gives up its values, and makes room for about as many again.
    pub(super) fn take(&mut self) -> Result<ArrayData, ArrowError> {
        let mut valid = NullBufferBuilder::new_with_len(self.length);
        self.nulls.iter().for_each(|&it| valid.set_bit(it, false));
        let room = Vec::with_capacity(self.bytes.len() + self.bytes.len() / 8);
        let bytes = Buffer::from_vec(mem::replace(&mut self.bytes, room));
        let offsets = Buffer::from_slice_ref(&self.offsets);
        let bits = || BooleanBuffer::collect_bool(bytes.len(), |it| bytes[it] != 0);
        let buffers = match self.shape {
            DataType::Struct(_) => vec![],
            DataType::List(_) | DataType::Map(..) => vec![offsets],
            DataType::Utf8 | DataType::Binary => vec![offsets, bytes],
            DataType::Boolean => vec![bits().into_inner()],
            _ => vec![bytes],
        };
        let children = self.children.iter_mut().map(Self::take);
        let data = ArrayData::builder(self.shape.clone()).len(self.length);
        let data = data.nulls(valid.finish()).buffers(buffers);
        let data = data.child_data(children.collect::<Result<_, _>>()?);
        self.truncate(0);
        data.align_buffers(true).build()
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
