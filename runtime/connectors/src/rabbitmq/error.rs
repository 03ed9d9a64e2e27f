//! Errors that say what went wrong without quoting a message or a credential.

use std::borrow::Cow;
use std::sync::Arc;
use std::{fmt, io};

use lapin::ErrorKind;
use lapin::protocol::AMQPError;
use steadline::{Marked, Summary, Verdict};

pub(super) const PRECONDITION_FAILED: u16 = 406;

/// A failed attempt, or a setting that cannot work.
///
/// It carries its verdict as a mark, which survives `?` into `anyhow::Error` or a box.
#[derive(Clone)]
pub struct Error {
    marked: Arc<Marked>,
    reply_code: Option<u16>,
}

impl Error {
    /// The AMQP reply code that the broker answered with, if it did, such as 404 for a missing queue.
    pub fn reply_code(&self) -> Option<u16> {
        self.reply_code
    }

    pub(super) fn new(verdict: Verdict, words: impl Into<Cow<'static, str>>) -> Self {
        Self::of(verdict, Summary::new(words))
    }

    pub(super) fn setting(problem: impl Into<Cow<'static, str>>) -> Self {
        Self::new(Verdict::Fatal, problem)
    }

    pub(super) fn with_reply_code(self, code: u16) -> Self {
        let reply_code = Some(code);
        Self { reply_code, ..self }
    }

    pub(super) fn verdict(&self) -> Verdict {
        self.marked.verdict()
    }

    /// The same failure, as it bears on one message.
    pub(super) fn meaning(&self, verdict: Verdict) -> Self {
        Self {
            reply_code: self.reply_code,
            ..Self::new(verdict, self.to_string())
        }
    }

    /// The error of a connection that could not be opened, so that nothing was sent.
    pub(super) fn connecting(error: io::Error) -> Self {
        // That is how rustls reports a certificate or a handshake that it does not accept.
        let verdict = match error.kind() {
            io::ErrorKind::InvalidData => Verdict::Fatal,
            _ => Verdict::Refused,
        };
        let words = format!("cannot connect to the broker: {error}");
        Self::of(verdict, Summary::new(words).of(error))
    }

    fn of(verdict: Verdict, summary: Summary) -> Self {
        Self {
            marked: Arc::new(Marked::new(summary, verdict)),
            reply_code: None,
        }
    }

    fn answered(reply: &AMQPError) -> Self {
        let (code, text) = (reply.get_id(), reply.get_message().as_str());
        let verdict = match code {
            // A queue is also not found while its node is down, or is starting it.
            404 if !text.contains("no queue") && !text.contains("no exchange") => Verdict::Refused,
            320 | 506 | 541 => Verdict::Transient,
            _ => Verdict::Fatal,
        };
        // These texts hold names and limits. Others can hold a dump of what the broker was handling.
        let words = match code {
            320 | 403..=406 | 530 => format!("the broker answered {code}: {text}"),
            _ => format!("the broker answered {code}"),
        };
        Self::new(verdict, words).with_reply_code(code)
    }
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
            ErrorKind::ProtocolError(reply) => Error::answered(reply),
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

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.marked, f)
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "rabbitmq::Error({}: {self})", self.verdict())
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        self.marked.source()
    }
}
