//! Finds a type's columns by watching what its `Deserialize` asks for.
//!
//! Each look follows one path into the type and ends there, so no valid item has to be made up.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::iter;
use std::sync::Arc;

use arrow_array::types::{Decimal128Type, validate_decimal_precision_and_scale};
use arrow_schema::{DataType, Field, TimeUnit};
use serde::de::value::{Error, SeqDeserializer, StrDeserializer};
use serde::de::{self, DeserializeOwned, DeserializeSeed, Deserializer, IntoDeserializer, Visitor};

/// A type that is deeper than this holds itself.
const MAX_DEPTH: usize = 24;

/// What the user has said of the columns.
#[derive(Debug, Clone, Default)]
pub(super) struct Choices {
    pub(super) fields: BTreeMap<String, DataType>,
    pub(super) in_microseconds: bool,
}

/// The struct of `T`'s columns, or why it has none.
pub(super) fn of<T: DeserializeOwned>(choices: &Choices) -> Result<DataType, String> {
    if fields_of::<T>().is_none() {
        return Err("a Parquet row must be a struct with named fields, and none flattened".into());
    }
    let mut unused = choices.clone();
    let shape = at::<T>(&[], "", &mut unused)?;
    match unused.fields.keys().next() {
        Some(field) => Err(format!("the item has no single value called `{field}`")),
        None => Ok(shape),
    }
}

/// The names that a struct's fields go by.
pub(super) fn fields_of<T: DeserializeOwned>() -> Option<&'static [&'static str]> {
    match look::<T>(&[], "x").0 {
        Asked::Struct(fields) => Some(fields),
        _ => None,
    }
}

fn at<T: DeserializeOwned>(
    path: &[usize],
    name: &str,
    choices: &mut Choices,
) -> Result<DataType, String> {
    let unfit = |why: &str| {
        Err(format!(
            "the field `{name}` cannot be a Parquet column: {why}"
        ))
    };
    if path.len() > MAX_DEPTH {
        return unfit("its type holds itself");
    }
    let (asked, takes) = (look::<T>(path, "x").0, |text: &str| look::<T>(path, text).1);
    let wants = |text: &str| takes(text) && !takes(&text.replace(char::is_numeric, "x"));
    if !matches!(asked, Asked::List | Asked::Map | Asked::Struct(_))
        && let Some(chosen) = choices.fields.remove(name)
    {
        let DataType::Decimal128(digits, scale) = chosen else {
            return Ok(chosen);
        };
        return match validate_decimal_precision_and_scale::<Decimal128Type>(digits, scale) {
            Ok(()) => Ok(chosen),
            Err(_) => unfit("a decimal has 1 to 38 digits, and a scale of no more than that"),
        };
    }
    let unit = match choices.in_microseconds {
        true => TimeUnit::Microsecond,
        false => TimeUnit::Nanosecond,
    };
    let mut child = |place, label: &str, name: &str| {
        let shape = at::<T>(&[path, &[place]].concat(), name, choices)?;
        Ok::<_, String>(Field::new(label, shape, true))
    };
    Ok(match asked {
        Asked::Plain(shape) => shape,
        Asked::List => DataType::List(child(0, "element", name)?.into()),
        Asked::Map => {
            let key = child(0, "key", &format!("{name}.key"))?.with_nullable(false);
            let pair = DataType::Struct(vec![key, child(1, "value", name)?].into());
            DataType::Map(Arc::new(Field::new("key_value", pair, false)), false)
        }
        Asked::Struct(fields @ [_, ..]) => {
            let dot = if name.is_empty() { "" } else { "." };
            let own = (fields.iter().enumerate())
                .filter(|&(place, field)| path.is_empty() || !is_alias::<T>(path, place, field));
            let own = own.map(|(place, field)| child(place, field, &format!("{name}{dot}{field}")));
            DataType::Struct(own.collect::<Result<_, _>>()?)
        }
        Asked::Enum(variants) if variants.iter().all(|it| takes(it)) => DataType::Utf8,
        Asked::Text | Asked::Anything if wants("00:00:00") => DataType::Time64(unit),
        Asked::Text | Asked::Anything if wants("1.25") => {
            return unfit(&format!(
                "say how many digits it has, as with `.decimal(\"{name}\", 18, 2)`"
            ));
        }
        Asked::Text if wants("2001-02-03T04:05:06Z") => {
            DataType::Timestamp(unit, Some("UTC".into()))
        }
        Asked::Text if wants("2001-02-03T04:05:06") => DataType::Timestamp(unit, None),
        Asked::Text if wants("2001-02-03") => DataType::Date32,
        Asked::Text => DataType::Utf8,
        _ => return unfit("it has no one shape; if it is written as text, set `text`"),
    })
}

/// A struct lists its aliases among its fields. Given one twice, it complains under the field's own name.
fn is_alias<T: DeserializeOwned>(path: &[usize], place: usize, name: &str) -> bool {
    const SAMPLES: [&str; 7] = [
        "x",
        "1",
        "00:00:00",
        "2001-02-03",
        "2001-02-03T04:05:06",
        "2001-02-03T04:05:06Z",
        "00000000-0000-0000-0000-000000000001",
    ];
    let own = SAMPLES.into_iter().find_map(|sample| {
        let read = T::deserialize(Probe {
            path: &[path, &[place]].concat(),
            sample,
            gives_twice: true,
            asked: &Cell::default(),
            is_taken: &Cell::default(),
        });
        let words = read.err()?.to_string();
        Some(
            words
                .strip_prefix("duplicate field `")?
                .strip_suffix('`')?
                .to_owned(),
        )
    });
    own.is_some_and(|it| it != name)
}

#[derive(Default)]
enum Asked {
    Plain(DataType),
    Text,
    Anything,
    List,
    Map,
    Struct(&'static [&'static str]),
    Enum(&'static [&'static str]),
    #[default]
    Other,
}

/// What is asked for at the end of `path`, and whether `sample` is taken there.
fn look<T: DeserializeOwned>(path: &[usize], sample: &str) -> (Asked, bool) {
    let (asked, is_taken) = (Cell::default(), Cell::new(false));
    _ = T::deserialize(Probe {
        path,
        sample,
        gives_twice: false,
        asked: &asked,
        is_taken: &is_taken,
    });
    (asked.take(), is_taken.get())
}

#[derive(Clone, Copy)]
struct Probe<'a> {
    /// The place of a field, 0 for a list's element or a map's key, or 1 for a map's value.
    path: &'a [usize],
    sample: &'a str,
    /// The field at the end of the path is given the least value that it takes, and is then named again.
    gives_twice: bool,
    asked: &'a Cell<Asked>,
    is_taken: &'a Cell<bool>,
}

impl<'a> Probe<'a> {
    fn makes_up(self) -> bool {
        self.gives_twice && self.path.is_empty()
    }

    /// Notes what is asked for if the path ends here, and otherwise takes its next step.
    fn step(self, asked: Asked) -> Result<(usize, Self), Error> {
        let Some((&place, path)) = self.path.split_first() else {
            self.asked.set(asked);
            return Err(de::Error::custom("the look has ended"));
        };
        Ok((place, Self { path, ..self }))
    }

    fn end<V>(self, asked: Asked, given: Result<V, Error>) -> Result<V, Error> {
        if self.path.is_empty() {
            self.asked.set(asked);
            self.is_taken.set(given.is_ok());
        }
        given
    }
}

macro_rules! plain {
    ($($method:ident => $shape:ident, $visit:ident($value:expr);)*) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
            self.end(Asked::Plain(DataType::$shape), visitor.$visit($value))
        }
    )*};
}

impl<'de> Deserializer<'de> for Probe<'_> {
    type Error = Error;

    plain! {
        deserialize_bool => Boolean, visit_bool(true);
        deserialize_i8 => Int8, visit_u8(1);
        deserialize_i16 => Int16, visit_u8(1);
        deserialize_i32 => Int32, visit_u8(1);
        deserialize_i64 => Int64, visit_u8(1);
        deserialize_u8 => UInt8, visit_u8(1);
        deserialize_u16 => UInt16, visit_u8(1);
        deserialize_u32 => UInt32, visit_u8(1);
        deserialize_u64 => UInt64, visit_u8(1);
        deserialize_f32 => Float32, visit_u8(1);
        deserialize_f64 => Float64, visit_u8(1);
        deserialize_char => Utf8, visit_char('x');
        deserialize_bytes => Binary, visit_bytes(b"x");
        deserialize_byte_buf => Binary, visit_bytes(b"x");
    }

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        self.end(Asked::Anything, visitor.visit_str(self.sample))
    }

    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        self.end(Asked::Text, visitor.visit_str(self.sample))
    }

    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        self.deserialize_str(visitor)
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.makes_up() {
            true => visitor.visit_none(),
            false => visitor.visit_some(self),
        }
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        _: &str,
        visitor: V,
    ) -> Result<V::Value, Error> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        if self.makes_up() {
            return visitor.visit_seq(One(None, None));
        }
        visitor.visit_seq(One(Some(self.step(Asked::List)?.1), None))
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        if self.makes_up() {
            return visitor.visit_map(One(None, None));
        }
        let (place, inner) = self.step(Asked::Map)?;
        visitor.visit_map(One(Some(inner), Some(Key::OfMap(place))))
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        if self.makes_up() {
            return visitor.visit_seq(SeqDeserializer::new(iter::repeat_n(self, fields.len())));
        }
        let (place, inner) = self.step(Asked::Struct(fields))?;
        let key = Key::Field(fields[place], inner.makes_up());
        visitor.visit_map(One(Some(inner), Some(key)))
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &str,
        variants: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        let variant = variants
            .iter()
            .find(|it| **it == self.sample)
            .or(variants.first());
        let variant = StrDeserializer::new(variant.copied().unwrap_or_default());
        self.end(Asked::Enum(variants), visitor.visit_enum(variant))
    }

    serde::forward_to_deserialize_any! {
        i128 u128 unit unit_struct tuple tuple_struct identifier ignored_any
    }
}

impl IntoDeserializer<'_> for Probe<'_> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

/// A list, a map or a struct with one thing in it.
struct One<'a>(Option<Probe<'a>>, Option<Key>);

enum Key {
    /// With `true`, it comes once more.
    Field(&'static str, bool),
    /// With 0, it is the key that is looked at.
    OfMap(usize),
}

impl<'de> de::SeqAccess<'de> for One<'_> {
    type Error = Error;

    fn next_element_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Error> {
        self.0.take().map(|it| seed.deserialize(it)).transpose()
    }
}

impl<'de> de::MapAccess<'de> for One<'_> {
    type Error = Error;

    fn next_key_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Error> {
        let (asked, is_taken) = (&Cell::default(), &Cell::default());
        match self.1.take() {
            Some(Key::Field(name, comes_again)) => {
                self.1 = comes_again.then_some(Key::Field(name, false));
                seed.deserialize(StrDeserializer::new(name)).map(Some)
            }
            Some(Key::OfMap(0)) => de::SeqAccess::next_element_seed(self, seed),
            Some(Key::OfMap(_)) => {
                let any_key = Probe {
                    path: &[],
                    sample: "x",
                    gives_twice: false,
                    asked,
                    is_taken,
                };
                seed.deserialize(any_key).map(Some)
            }
            None => Ok(None),
        }
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Error> {
        let value = de::SeqAccess::next_element_seed(self, seed)?;
        value.ok_or_else(|| de::Error::custom("the look has ended"))
    }
}
