//! The verdicts of sqlx's errors. They are tested here so that no other suite has to build sqlx.

use std::borrow::Cow;
use std::error::Error;
use std::io;

use sqlx::error::{DatabaseError, ErrorKind};
use steadline::{Failure, Verdict};

/// What a driver makes of the server's answer.
#[derive(Debug, thiserror::Error)]
#[error("a row's private value")]
struct Answer(&'static str);

impl DatabaseError for Answer {
    fn code(&self) -> Option<Cow<'_, str>> {
        Some(self.0.into())
    }

    fn message(&self) -> &str {
        "a row's private value"
    }

    fn kind(&self) -> ErrorKind {
        ErrorKind::Other
    }

    fn as_error(&self) -> &(dyn Error + Send + Sync + 'static) {
        self
    }

    fn as_error_mut(&mut self) -> &mut (dyn Error + Send + Sync + 'static) {
        self
    }

    fn into_error(self: Box<Self>) -> Box<dyn Error + Send + Sync> {
        self
    }
}

#[test]
fn each_kind_of_error_has_its_verdict() {
    let early_end = || io::Error::from(io::ErrorKind::UnexpectedEof);
    for (error, verdict) in [
        (Answer("40001").into(), Verdict::Refused),
        (Answer("57P01").into(), Verdict::Transient),
        (Answer("23505").into(), Verdict::Permanent),
        (sqlx::Error::PoolTimedOut, Verdict::Refused),
        (sqlx::Error::Io(early_end()), Verdict::Transient),
        (sqlx::Error::Decode(early_end().into()), Verdict::Permanent),
        (sqlx::Error::RowNotFound, Verdict::Permanent),
    ] {
        assert_eq!(Failure::from(error).verdict(), verdict);
    }
}

#[test]
fn the_summary_is_the_code_alone() {
    let failure = Failure::from(sqlx::Error::from(Answer("23505")));
    assert_eq!(failure.summary().to_string(), "SQLSTATE 23505");
}
