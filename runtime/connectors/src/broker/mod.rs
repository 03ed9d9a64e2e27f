//! What the message brokers share: a [`Message`], and the ways between it and an item.
//!
//! A broker's source and sink read and write JSON unless they are given a [`Decoder`] or an
//! [`Encoder`]. A message that cannot be decoded is rejected whole, so a source's dead letters are
//! `DeadLetter<Message>`.

mod decode;
mod encode;
mod identity;
#[cfg(any(feature = "kafka", feature = "queue"))]
mod ids;
mod message;
mod typed;

pub use self::decode::Decoder;
pub use self::encode::Encoder;
pub use self::message::{Message, Properties};

#[cfg(feature = "kafka")]
pub(crate) use self::decode::Rejected;
#[cfg(feature = "rabbitmq")]
pub(crate) use self::identity::COUNTERS;
#[cfg(any(feature = "kafka", feature = "queue"))]
pub(crate) use self::identity::identity;
#[cfg(any(feature = "kafka", feature = "queue"))]
pub(crate) use self::ids::Ids;
#[allow(unused_imports, reason = "each broker uses only some of it")]
pub(crate) use self::typed::{Dialect, TypedHeaders};
