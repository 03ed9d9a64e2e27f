//! What the broker's replies and the client's errors mean. None quotes a message or a credential.

use std::borrow::Cow;
use std::{fmt, io};

use lapin::ErrorKind;
use lapin::protocol::AMQPError;
use steadline::{Summary, Verdict};

use crate::Error;

pub(super) const NO_ROUTE: u16 = 312;
pub(super) const ACCESS_REFUSED: u16 = 403;
pub(super) const PRECONDITION_FAILED: u16 = 406;

#[derive(Debug, thiserror::Error)]
#[error("{words}")]
struct Reply {
    code: u16,
    words: Cow<'static, str>,
}

impl Error {
    /// The AMQP reply code that RabbitMQ answered with, if it did, such as 404 for a missing queue.
    pub fn reply_code(&self) -> Option<u16> {
        self.downcast_ref::<Reply>().map(|reply| reply.code)
    }
}

pub(super) fn reply(verdict: Verdict, code: u16, words: impl Into<Cow<'static, str>>) -> Error {
    let words = words.into();
    Error::of(verdict, Reply { code, words }).with_code(code.to_string())
}

/// The error of a connection that could not be opened, so that nothing was sent.
pub(super) fn connecting(error: io::Error) -> Error {
    // That is how rustls reports a certificate or a handshake that it does not accept.
    let verdict = match error.kind() {
        io::ErrorKind::InvalidData => Verdict::Fatal,
        _ => Verdict::Refused,
    };
    let words = format!("cannot connect to the broker: {error}");
    Error::of(verdict, Summary::new(words).of(error))
}

fn answered(answer: &AMQPError) -> Error {
    let (code, text) = (answer.get_id(), answer.get_message().as_str());
    let verdict = match code {
        // A queue is also not found while its node is down, or is starting it.
        404 if !text.contains("no queue") && !text.contains("no exchange") => Verdict::Refused,
        530 if text.contains("connection limit") => Verdict::Refused,
        PRECONDITION_FAILED if text.ends_with("rabbit_stream_queue") => {
            let words = "the queue is a stream, which this source cannot read: it keeps no offset \
                         and would miss messages; use a quorum or a classic queue";
            return reply(Verdict::Fatal, code, words);
        }
        320 | 506 | 541 => Verdict::Transient,
        _ => Verdict::Fatal,
    };
    // These texts hold names and limits. Others can hold a dump of what the broker was handling.
    let words = match code {
        320 | 403..=406 | 530 => format!("the broker answered {code}: {text}"),
        _ => format!("the broker answered {code}"),
    };
    reply(verdict, code, words)
}

/// Not `From`, which would make the client's version part of this crate's interface.
pub(super) trait Judged<T> {
    fn judged(self) -> Result<T, Error>;
}

impl<T> Judged<T> for lapin::Result<T> {
    fn judged(self) -> Result<T, Error> {
        let lost = |why: &dyn fmt::Display| {
            let words = format!("the connection to the broker was lost: {why}");
            Error::new(Verdict::Transient, words)
        };
        self.map_err(|error| match error.kind() {
            ErrorKind::ProtocolError(answer) => answered(answer),
            // TLS 1.3 turns a client's certificate down only after the handshake.
            ErrorKind::IOError(cause) if cause.kind() == io::ErrorKind::InvalidData => {
                Error::new(Verdict::Fatal, format!("TLS failed: {cause}"))
            }
            ErrorKind::IOError(cause) => lost(cause),
            ErrorKind::ParsingError(_) => Error::new(
                Verdict::Fatal,
                "the server sent something that cannot be read as AMQP 0-9-1; check the URL's \
                 port and scheme",
            ),
            _ if error.can_be_recovered() => lost(&error),
            _ => Error::new(Verdict::Fatal, error.to_string()),
        })
    }
}
