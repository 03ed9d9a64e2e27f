//! What MongoDB's errors mean. Their own text can quote a document, so it is never shown.

use ::mongodb::bson;
use ::mongodb::error::{Error as DriverError, ErrorKind, SYSTEM_OVERLOADED_ERROR};
use steadline::Verdict;

use crate::Error;
use crate::digits::careful::INEXACT;
use crate::documents::{described, flawed};

pub(super) const DUPLICATE_KEY: i32 = 11000;

/// The verdict for a code that is no document's fault.
fn verdict(code: i32) -> Verdict {
    match code {
        // The network, or a server that is stopping or is no longer the primary.
        6 | 7 | 89 | 91 | 133 | 134 | 189 | 202 | 9001 | 10058 | 10107 | 11600 | 11602 | 13435
        | 13436 => Verdict::Transient,
        // A lock, a time limit, a cursor that has expired, a conflict, or a chunk that is moving.
        24 | 43 | 50 | 64 | 112 | 237 | 262 | 365 | 11601 | 13388 => Verdict::Transient,
        // An upsert that has come too late for its fence.
        241 => Verdict::Refused,
        462 | 16500 => Verdict::Throttled(None),
        _ => Verdict::Fatal,
    }
}

/// For one write of a command. It fails if the document is not at fault.
pub(super) fn refused(code: i32) -> Result<Error, Error> {
    let flaw = match code {
        DUPLICATE_KEY => "another document has its value in a unique index",
        121 => "it does not pass the collection's validator",
        53 => "its `_id` is not of an allowed type",
        66 => "it would change a stored document's `_id`",
        61 => "it lacks the shard key",
        15 | 10334 | 17419 | 17420 => "it is too large, or nested too deeply",
        2 | 14 | 52 | 56 | 57 => "it has a field name or a value that is not allowed",
        171 | 16755 | 16766 | 17261 | 17262 | 17280 => "an index cannot hold one of its values",
        _ => return Err(unconfirmed(code)),
    };
    Ok(flawed(format!("MongoDB refused a document: {flaw}")).with_code(code.to_string()))
}

pub(super) fn unconfirmed(code: i32) -> Error {
    let words = format!("MongoDB did not confirm a write, with error {code}");
    Error::new(verdict(code), words).with_code(code.to_string())
}

/// For a call that has failed as a whole, so it is never `Permanent`.
pub(super) fn judge(error: impl Into<DriverError>) -> Error {
    let error = error.into();
    let (verdict, words) = match &*error.kind {
        ErrorKind::Command(answer) => {
            let (code, name) = (answer.code, &answer.code_name);
            let verdict = match error.contains_label(SYSTEM_OVERLOADED_ERROR) {
                true => Verdict::Throttled(error.base_backoff()),
                false => verdict(code),
            };
            let advice = match code {
                13 => ": it needs a user and a password, or this user lacks the right",
                _ => "",
            };
            let words = format!("MongoDB answered with error {code}, {name}{advice}");
            return described(verdict, words, error).with_code(code.to_string());
        }
        // The driver keeps only the text of each server's failure.
        ErrorKind::ServerSelection { message, .. } if message.contains("peer certificate") => {
            let words = format!("MongoDB's certificate was not accepted: {message}");
            (Verdict::Fatal, words)
        }
        kind @ (ErrorKind::ServerSelection { .. } | ErrorKind::DnsResolve { .. }) => {
            (Verdict::Refused, format!("MongoDB is out of reach: {kind}"))
        }
        ErrorKind::Io(cause) if cause.kind() == std::io::ErrorKind::NotFound => {
            let words = "a file that the MongoDB connection string names is missing";
            (Verdict::Fatal, words.to_owned())
        }
        ErrorKind::Io(_) | ErrorKind::ConnectionPoolCleared { .. } => {
            let words = "the connection to MongoDB was lost";
            (Verdict::Transient, words.to_owned())
        }
        ErrorKind::Authentication { .. } => {
            let words = "MongoDB refused the login; check the user, the password and `authSource`";
            (Verdict::Fatal, words.to_owned())
        }
        kind @ (ErrorKind::InvalidTlsConfig { .. } | ErrorKind::IncompatibleServer { .. }) => {
            (Verdict::Fatal, kind.to_string())
        }
        _ => (Verdict::Fatal, "the MongoDB driver failed".to_owned()),
    };
    described(verdict, words, error)
}

/// An item that does not become a document, or a document that does not become an item.
pub(super) fn misfit(words: &str, error: bson::error::Error) -> Error {
    // Serde's other messages quote the value.
    let detail =
        (error.message.as_deref()).filter(|it| it.starts_with("missing field") || *it == INEXACT);
    let words = match (detail, &error.kind) {
        (Some(detail), _) => format!("{words}: {detail}"),
        (_, bson::error::ErrorKind::TooLargeUnsignedInteger { .. }) => {
            format!("{words}: an integer is too large for 64 signed bits")
        }
        _ => words.to_owned(),
    };
    described(Verdict::Permanent, words, error)
}
