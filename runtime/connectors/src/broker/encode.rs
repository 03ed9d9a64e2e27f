//! From an item to a message.

use std::fmt;
use std::sync::Arc;

use serde::Serialize;
use steadline::{DeadLetter, Failure};

use super::Message;
use crate::redact::redact;

const LETTER_VERSION: &str = "1";

/// Brokers limit the size of a message's headers, and an error's text has no limit.
const MAX_ERROR: usize = 2048;

/// How a sink makes a message of each item.
///
/// ```
/// use steadline_connectors::broker::{Encoder, Message};
///
/// let by_region = Encoder::new(|(region, cents): &(String, u64)| {
///     Ok(Message::json(cents)?.with_key(region.as_str()))
/// });
/// ```
pub struct Encoder<T>(Arc<Function<T>>);

type Function<T> = dyn Fn(&T) -> Result<Message, Failure> + Send + Sync;

impl<T: 'static> Encoder<T> {
    /// Writes the item as JSON.
    pub fn json() -> Self
    where
        T: Serialize,
    {
        Self::new(|item| Message::json(item))
    }

    /// Sends the item's bytes as they are.
    pub fn bytes() -> Self
    where
        T: AsRef<[u8]>,
    {
        Self::new(|item| Ok(Message::new(item.as_ref())))
    }

    /// Calls `encode`. An item that it fails on meets the sink's `on_item_failure`.
    pub fn new(encode: impl Fn(&T) -> Result<Message, Failure> + Send + Sync + 'static) -> Self {
        Self(Arc::new(encode))
    }

    /// An encoder for the dead letters of such items.
    ///
    /// A letter's message is that of its item, so it can be moved back to where the item came from.
    /// The rest is in the headers `steadline-version`, `-node`, `-index`, `-attempts`, `-verdict`,
    /// `-time` and `-error`. The error's text is cut at 2 KiB, and has neither URL queries nor
    /// anything that looks like a credential.
    pub fn letters(self) -> Encoder<DeadLetter<T>> {
        Encoder::new(move |letter: &DeadLetter<T>| {
            let mut error = redact(format!("{:#}", letter.error));
            error.truncate(error.floor_char_boundary(MAX_ERROR));
            let time = humantime::format_rfc3339_millis(letter.time);
            Ok((self.encode(&letter.item)?)
                .with_header("steadline-version", LETTER_VERSION)
                .with_header("steadline-node", letter.node.as_str())
                .with_header("steadline-index", letter.index.to_string())
                .with_header("steadline-attempts", letter.attempts.to_string())
                .with_header("steadline-verdict", letter.verdict.name())
                .with_header("steadline-time", time.to_string())
                .with_header("steadline-error", error))
        })
    }

    pub(crate) fn encode(&self, item: &T) -> Result<Message, Failure> {
        self.0(item)
    }
}

impl Encoder<Message> {
    /// Sends a message as it is.
    pub fn message() -> Self {
        Self::new(|message| Ok(message.clone()))
    }
}

impl<T> Clone for Encoder<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T> fmt::Debug for Encoder<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Encoder").finish_non_exhaustive()
    }
}
