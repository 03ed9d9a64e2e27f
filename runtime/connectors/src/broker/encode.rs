//! From an item to a message.

use std::fmt;
use std::sync::Arc;

use serde::Serialize;
use steadline::{DeadLetter, Failure};

use super::Message;
use crate::json;
use crate::redact::redact;
use crate::survey;

const LETTER_VERSION: &str = "1";

/// Brokers limit the size of a message's headers, and an error's text has no limit.
const MAX_ERROR: usize = 2048;
const MAX_HEADER: usize = 16 << 10;

/// A function of the user's tells an item's size only by encoding it, so it is asked about a sample.
/// A prime keeps the sample from falling into step with a pattern in the input.
const SAMPLE: usize = 13;

/// How a sink makes a message of each item.
///
/// ```
/// use steadline_connectors::broker::{Encoder, Message};
///
/// let by_region = Encoder::new(|(region, cents): &(String, u64)| {
///     Ok(Message::json(cents)?.with_key(region.as_str()))
/// });
/// ```
pub struct Encoder<T> {
    encode: Arc<Function<T>>,
    /// For a dead letter, which must be written even if its item failed for having no such form.
    leniently: Option<fn(&T) -> Encoded>,
    size: Arc<dyn Fn(&T) -> usize + Send + Sync>,
    /// One item in this many is weighed.
    stride: usize,
    pub(crate) is_for_letters: bool,
}

type Encoded = Result<Message, Failure>;
type Function<T> = dyn Fn(&T) -> Encoded + Send + Sync;

impl<T: 'static> Encoder<T> {
    /// Writes the item as JSON.
    pub fn json() -> Self
    where
        T: Serialize,
    {
        let leniently = |item: &T| Ok(Message::of_json(json::to_vec_leniently(item)?));
        Self {
            leniently: Some(leniently),
            ..Self::sized(Message::json, survey::size)
        }
    }

    /// Sends the item's bytes as they are.
    pub fn bytes() -> Self
    where
        T: AsRef<[u8]>,
    {
        Self::sized(
            |item| Ok(Message::new(item.as_ref())),
            |item| item.as_ref().len(),
        )
    }

    /// Calls `encode`. An item that it fails on meets the sink's `on_item_failure`.
    ///
    /// For some items it is called twice, first to learn how large a batch would be.
    pub fn new(encode: impl Fn(&T) -> Result<Message, Failure> + Send + Sync + 'static) -> Self {
        let encode = Arc::new(encode);
        let weighed = encode.clone();
        let size = move |item: &T| weighed(item).map_or(0, |it| it.size());
        Self {
            stride: SAMPLE,
            ..Self::sized(move |item| encode(item), size)
        }
    }

    fn sized(
        encode: impl Fn(&T) -> Result<Message, Failure> + Send + Sync + 'static,
        size: impl Fn(&T) -> usize + Send + Sync + 'static,
    ) -> Self {
        Self {
            encode: Arc::new(encode),
            leniently: None,
            size: Arc::new(size),
            stride: 1,
            is_for_letters: false,
        }
    }

    /// An encoder for the dead letters of such items.
    ///
    /// A letter's message is that of its item, so it can be moved back to where the item came from.
    /// The rest is in the headers `steadline-version`, `-id`, `-node`, `-index`, `-attempts`, `-verdict`,
    /// `-time` and `-error`, and in `-position` and `-originals` if it has those and each fits 16 KiB.
    /// The error's text is cut at 2 KiB, and has neither URL queries nor anything that looks like a
    /// credential. A letter never expires: its message's `expiration` moves to the header
    /// `steadline-expiration`.
    ///
    /// A queue's sink sends a letter again if the answer is lost, as with `at_least_once()`.
    pub fn letters(self) -> Encoder<DeadLetter<T>> {
        let size = self.size.clone();
        let encode = move |letter: &DeadLetter<T>| {
            let mut error = redact(format!("{:#}", letter.error));
            error.truncate(error.floor_char_boundary(MAX_ERROR));
            let time = humantime::format_rfc3339_millis(letter.time);
            let mut message = match self.leniently {
                Some(encode) => encode(&letter.item)?,
                None => self.encode(&letter.item)?,
            };
            if let Some(expiration) = message.properties.expiration.take() {
                message = message.with_header("steadline-expiration", expiration);
            }
            let originals = Some(json::originals(letter)).filter(|it| !it.is_empty());
            let originals = originals.map(|it| json::to_vec(&it)).transpose()?;
            let position = letter.position.clone().map(Vec::from);
            for (name, value) in [
                ("steadline-position", position),
                ("steadline-originals", originals),
            ] {
                // A message that was a letter before may have them from then.
                message.headers.retain(|(other, _)| other != name);
                match value {
                    Some(value) if value.len() <= MAX_HEADER => {
                        message.headers.push((name.into(), value))
                    }
                    Some(_) => tracing::warn!(name, "a header is too large for its dead letter"),
                    None => {}
                }
            }
            Ok(message
                .with_header("steadline-version", LETTER_VERSION)
                .with_header("steadline-id", letter.id.to_string())
                .with_header("steadline-node", letter.node.as_str())
                .with_header("steadline-index", letter.index.to_string())
                .with_header("steadline-attempts", letter.attempts.to_string())
                .with_header("steadline-verdict", letter.verdict.name())
                .with_header("steadline-time", time.to_string())
                .with_header("steadline-error", error))
        };
        Encoder {
            is_for_letters: true,
            ..Encoder::sized(encode, move |letter| size(&letter.item))
        }
    }

    /// Says about how many bytes an item's message has.
    #[allow(dead_code, reason = "the feature can be on without any broker")]
    pub(crate) fn scale(&self) -> impl FnMut(&T) -> usize + Send + use<T> {
        let (size, mut places, mut last) = (self.size.clone(), (0..self.stride).cycle(), 0);
        move |item| {
            if places.next() == Some(0) {
                last = size(item);
            }
            last
        }
    }

    pub(crate) fn encode(&self, item: &T) -> Result<Message, Failure> {
        (self.encode)(item)
    }
}

impl Encoder<Message> {
    /// Sends a message as it is.
    pub fn message() -> Self {
        Self::sized(|message| Ok(message.clone()), Message::size)
    }
}

impl<T> Clone for Encoder<T> {
    fn clone(&self) -> Self {
        Self {
            encode: self.encode.clone(),
            leniently: self.leniently,
            size: self.size.clone(),
            stride: self.stride,
            is_for_letters: self.is_for_letters,
        }
    }
}

impl<T> fmt::Debug for Encoder<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Encoder").finish_non_exhaustive()
    }
}
