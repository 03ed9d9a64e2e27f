//! The verdicts of sqlx's errors. They are tested here so that no other suite has to build sqlx.

use std::borrow::Cow;
use std::error::Error;
use std::io;

use sqlx::error::{DatabaseError, ErrorKind};
use steadline::{Failure, Verdict};

/// What a driver makes of the server's answer.
#[derive(Debug, thiserror::Error)]
#[error("{1}")]
struct Answer(&'static str, &'static str);

fn answer(code: &'static str) -> sqlx::Error {
    Answer(code, "a row's private value").into()
}

impl DatabaseError for Answer {
    fn code(&self) -> Option<Cow<'_, str>> {
        Some(self.0.into())
    }

    fn message(&self) -> &str {
        self.1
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
        (answer("40001"), Verdict::Refused),
        (answer("57P01"), Verdict::Transient),
        (answer("23505"), Verdict::Permanent),
        (answer("25006"), Verdict::Refused),
        (answer("28P01"), Verdict::Fatal),
        (sqlx::Error::Tls("no TLS".into()), Verdict::Fatal),
        (sqlx::Error::Tls(early_end().into()), Verdict::Transient),
        (
            sqlx::Error::Io(io::ErrorKind::InvalidData.into()),
            Verdict::Fatal,
        ),
        (
            sqlx::Error::Io(io::ErrorKind::NotFound.into()),
            Verdict::Refused,
        ),
        (sqlx::Error::PoolClosed, Verdict::Fatal),
        (sqlx::Error::PoolTimedOut, Verdict::Refused),
        (sqlx::Error::Io(early_end()), Verdict::Transient),
        (sqlx::Error::Decode(early_end().into()), Verdict::Permanent),
        (sqlx::Error::RowNotFound, Verdict::Permanent),
    ] {
        assert_eq!(Failure::from(error).verdict(), verdict);
    }
}

#[test]
fn the_message_tells_apart_troubles_that_share_a_code() {
    let wraparound =
        r#"database is not accepting commands to avoid wraparound data loss in database "jsonb""#;
    let long_key = r#"index row size 2712 exceeds btree version 4 maximum 2704 for index "t_pkey""#;
    let closed = r#"database "shop" is not currently accepting connections"#;
    for (answer, verdict) in [
        (Answer("54000", wraparound), Verdict::Fatal),
        (Answer("54000", long_key), Verdict::Permanent),
        (
            Answer(
                "55000",
                "ON CONFLICT does not support deferrable unique constraints",
            ),
            Verdict::Fatal,
        ),
        (Answer("55000", closed), Verdict::Refused),
    ] {
        assert_eq!(Failure::from(sqlx::Error::from(answer)).verdict(), verdict);
    }
}

#[test]
fn the_summary_is_the_code_alone() {
    let failure = Failure::from(answer("23505"));
    assert_eq!(failure.summary().to_string(), "SQLSTATE 23505");
}
