//! Names the field at which a value stops fitting its type.
//!
//! The path to an error is made of the value's own keys, and those of a map are data. So the path is
//! followed through the type, and shown only as far as the type itself declares its names.

use std::iter;

use serde::de::value::{Error, MapDeserializer, SeqDeserializer};
use serde::de::{Error as _, IntoDeserializer, Visitor};
use serde::{Deserialize, Deserializer, forward_to_deserialize_any};
use serde_path_to_error::{Path, Segment};

/// A path such as `lines[2].price`.
pub(super) fn shown_path<'a, T: Deserialize<'a>>(path: &Path) -> Option<String> {
    let mut shown = String::new();
    drop(T::deserialize(Follower {
        path: &Vec::from_iter(path),
        shown: &mut shown,
    }));
    (!shown.is_empty()).then(|| shown.trim_start_matches('.').to_owned())
}

/// Offers a type nothing but the next step of `path`.
struct Follower<'a> {
    path: &'a [&'a Segment],
    shown: &'a mut String,
}

impl<'de> Deserializer<'de> for Follower<'_> {
    type Error = Error;

    fn deserialize_any<V: Visitor<'de>>(self, _: V) -> Result<V::Value, Error> {
        Err(Error::custom("the path is not followed any further"))
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        match self.path {
            [Segment::Map { key }, path @ ..] if fields.contains(&key.as_str()) => {
                self.shown.extend([".", key]);
                let field = (key.as_str(), Self { path, ..self });
                visitor.visit_map(MapDeserializer::new(iter::once(field)))
            }
            _ => self.deserialize_any(visitor),
        }
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.path {
            [Segment::Seq { index }, path @ ..] => {
                self.shown.push_str(&format!("[{index}]"));
                visitor.visit_seq(SeqDeserializer::new(iter::once(Self { path, ..self })))
            }
            _ => self.deserialize_any(visitor),
        }
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_some(self)
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        _: &str,
        visitor: V,
    ) -> Result<V::Value, Error> {
        visitor.visit_newtype_struct(self)
    }

    forward_to_deserialize_any! {
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char str string bytes byte_buf unit
        unit_struct tuple tuple_struct map enum identifier ignored_any
    }
}

impl IntoDeserializer<'_> for Follower<'_> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}
