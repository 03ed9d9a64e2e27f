//! From a message to an item.

use std::error::Error;
use std::fmt;

use serde::de::DeserializeOwned;
use steadline::Failure;

use super::message::{Message, parse};

/// How a source makes an item of each message.
///
/// ```
/// use steadline_connectors::broker::{Decoder, Message};
///
/// let with_key = Decoder::new(|message: &Message| {
///     Ok((message.key.clone(), message.parse::<u32>()?))
/// });
/// ```
pub struct Decoder<T>(Reads<T>);

type Function<T> = dyn Fn(&Message) -> Result<T, Failure> + Send + Sync;

/// Most decoders need only the body, and are spared the copying of the rest.
enum Reads<T> {
    Body(fn(&[u8]) -> Result<T, Failure>),
    Whole(Box<Function<T>>),
}

/// A message that could not be decoded.
#[allow(dead_code, reason = "the feature can be on without any broker")]
pub(crate) struct Rejected {
    pub(crate) message: Message,
    pub(crate) error: Box<dyn Error + Send + Sync>,
}

impl<T> Decoder<T> {
    /// Reads the body as JSON, whatever its content type.
    pub fn json() -> Self
    where
        T: DeserializeOwned,
    {
        Self(Reads::Body(|body| parse(body)))
    }

    /// Calls `decode`. A message that it fails on is rejected.
    pub fn new(decode: impl Fn(&Message) -> Result<T, Failure> + Send + Sync + 'static) -> Self {
        Self(Reads::Whole(Box::new(decode)))
    }

    #[cfg(feature = "queue")]
    pub(crate) fn decode_whole(&self, message: Message) -> Result<T, Box<Rejected>> {
        let decoded = match &self.0 {
            Reads::Body(decode) => decode(&message.body),
            Reads::Whole(decode) => decode(&message),
        };
        decoded.map_err(|failure| {
            let error = Box::new(Undecodable(failure));
            Box::new(Rejected { message, error })
        })
    }

    /// `whole` makes the message that `body` is from, and is called only if that is needed.
    #[allow(dead_code, reason = "the feature can be on without any broker")]
    pub(crate) fn decode(
        &self,
        body: &[u8],
        whole: impl FnOnce() -> Message,
    ) -> Result<T, Box<Rejected>> {
        let (failure, message) = match &self.0 {
            Reads::Body(decode) => match decode(body) {
                Ok(item) => return Ok(item),
                Err(failure) => (failure, whole()),
            },
            Reads::Whole(decode) => {
                let message = whole();
                match decode(&message) {
                    Ok(item) => return Ok(item),
                    Err(failure) => (failure, message),
                }
            }
        };
        let error = Box::new(Undecodable(failure));
        Err(Box::new(Rejected { message, error }))
    }

    #[cfg(feature = "kafka")]
    pub(crate) fn reads_headers(&self) -> bool {
        matches!(self.0, Reads::Whole(_))
    }

    /// A decoder that sees only bodies would mistake a tombstone for an empty message.
    #[cfg(feature = "kafka")]
    pub(crate) fn decode_tombstone(&self, message: Message) -> Result<T, Box<Rejected>> {
        if self.reads_headers() {
            return self.decode(&[], || message);
        }
        let error =
            "a tombstone has no body; read it with `Decoder::new` or `Decoder::message`".into();
        Err(Box::new(Rejected { message, error }))
    }
}

impl Decoder<Vec<u8>> {
    /// Takes the body as it is.
    pub fn bytes() -> Self {
        Self(Reads::Body(|body| Ok(body.to_vec())))
    }
}

impl Decoder<Message> {
    /// Takes the whole message as it is.
    pub fn message() -> Self {
        Self::new(|message| Ok(message.clone()))
    }
}

impl<T> fmt::Debug for Decoder<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Decoder").finish_non_exhaustive()
    }
}

#[derive(Debug)]
struct Undecodable(Failure);

impl fmt::Display for Undecodable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a message could not be decoded")
    }
}

impl Error for Undecodable {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        Some(self.0.as_ref())
    }
}
