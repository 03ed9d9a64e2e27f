//! Errors that say what went wrong without quoting a row or a credential.

use std::error::Error as StdError;
use std::{fmt, io};

use steadline::{Classify, Failure, Verdict};
use tokio_postgres::error::{DbError, ErrorPosition, SqlState};
use tokio_postgres::types::{Type, WrongType};

use super::row::WouldRound;
use crate::Error;
use crate::sql::rules;

/// It displays only what is safe to log. The server's own words can quote a row, so they are shown
/// only where they cannot, and are never among the sources.
#[derive(Debug, Classify)]
struct Cause(Failure);

/// A fault that the connector itself finds.
#[derive(Debug, thiserror::Error)]
pub(super) enum Problem {
    #[error("{0}")]
    Setting(&'static str),
    #[error("no address was found for the host: {0}")]
    NoAddress(io::Error),
    #[error("no host is of the kind that `target_session_attrs` asks for")]
    WrongKind,
    #[error("the server's replies are out of step with the requests")]
    OutOfStep,
    #[error(
        "no table is named {0}, dot included; name its schema with `in_schema`, and the table alone"
    )]
    DottedTable(String),
    #[error("column {0}: {1}")]
    ColumnType(String, WrongType),
    #[error("column {0}: a value could not be converted to the column's type")]
    Value(String, #[source] Box<dyn StdError + Send + Sync>),
    #[error("the type of column {0} has changed from {1} to {2} since the run began")]
    TypeChanged(String, Type, Type),
    #[error(
        "`only_new` does not go with `{0}`, which would see only a part of the rows in each run, or leave some out"
    )]
    NeedsAllRows(String),
    #[error(
        "`only_new` needs the primary, since a standby cannot tell which rows are still being written; add `target_session_attrs=primary` if there are several hosts"
    )]
    Standby,
    #[error(
        "a store is locked for as long as its session lasts, which a pooler such as PgBouncer does not keep to; connect to the server itself"
    )]
    Pooled,
    #[error("another run has used the store while this one was cut off from it")]
    StoreTaken,
    #[error("the store is in use by a run")]
    StoreInUse,
    #[error("these letters are being replayed by another run or node")]
    BeingReplayed,
    #[error("a dead letter has format version {0}, which this release cannot read")]
    LetterVersion(u32),
}

impl Problem {
    /// For one that is no item's fault.
    pub(super) fn fatal(self) -> Error {
        error(self).with_verdict(Verdict::Fatal)
    }
}

impl Error {
    /// What PostgreSQL answered, if it did. Its message and detail may hold a row's values.
    pub fn answer(&self) -> Option<&DbError> {
        self.downcast_ref()
    }

    /// The five-character code of PostgreSQL's answer.
    pub fn sqlstate(&self) -> Option<&str> {
        Some(self.answer()?.code().code())
    }
}

pub(super) fn error(failure: impl Into<Failure>) -> Error {
    let cause = Cause(failure.into());
    let answer = cause.0.downcast_ref::<DbError>();
    let code = answer.map(|answer| answer.code().code().to_owned());
    let verdict = match answer {
        Some(answer) if is_stale_statement(answer) => Verdict::Refused,
        Some(answer) if is_poolers_refusal(answer) => Verdict::Fatal,
        _ => cause.0.verdict(),
    };
    let error = Error::of(verdict, cause);
    code.into_iter().fold(error, Error::with_code)
}

/// What the connector needs to know about its own errors.
pub(super) trait Judge {
    fn is_about_a_row(&self) -> bool;

    /// Whether the connection or the statement was torn down.
    fn is_teardown(&self) -> bool;

    fn is_read_only(&self) -> bool;

    fn is_stale_statement(&self) -> bool;

    fn is_decoding(&self) -> bool;

    /// Whether a column was asked for by a name or a type that no row will have.
    fn is_wrong_column(&self) -> bool;
}

impl Judge for Error {
    fn is_about_a_row(&self) -> bool {
        match self.answer() {
            // A missing partition has the code of a broken check, and every row of its range meets it.
            Some(answer) if answer.routine() == Some("ExecFindPartition") => false,
            // Bad data, a constraint, a key twice, a size limit, a view's check or a trigger.
            Some(answer) => {
                matches!(
                    class(answer),
                    "21" | "22" | "23" | "27" | "44" | "54" | "P0"
                ) || is_raised(answer)
            }
            None => matches!(self.downcast_ref(), Some(Problem::Value(..))),
        }
    }

    fn is_teardown(&self) -> bool {
        let is_drivers = self.downcast_ref::<tokio_postgres::Error>().is_some();
        self.verdict() == Verdict::Transient && is_drivers && !self.is_decoding()
    }

    fn is_read_only(&self) -> bool {
        self.sqlstate() == Some(SqlState::READ_ONLY_SQL_TRANSACTION.code())
    }

    fn is_stale_statement(&self) -> bool {
        self.answer().is_some_and(is_stale_statement)
    }

    fn is_decoding(&self) -> bool {
        (self.downcast_ref::<Cause>()).is_some_and(|it| it.driver_says("error deserializing"))
    }

    fn is_wrong_column(&self) -> bool {
        let cause = self.downcast_ref::<Cause>();
        cause.is_some_and(|it| it.is_wrong_type() || it.driver_says("invalid column"))
    }
}

impl Cause {
    fn is_wrong_type(&self) -> bool {
        self.0.downcast_ref::<WrongType>().is_some()
    }

    fn driver(&self) -> Option<&tokio_postgres::Error> {
        self.0.downcast_ref()
    }

    /// The driver keeps the kinds of its errors private, so their fixed texts stand for them.
    fn driver_says(&self, words: &str) -> bool {
        (self.driver()).is_some_and(|error| error.to_string().starts_with(words))
    }

    fn public_cause(&self) -> Option<&(dyn StdError + 'static)> {
        const PUBLIC: [&str; 5] = [
            "authentication error",
            "error communicating",
            "error connecting",
            "error performing TLS",
            "invalid configuration",
        ];
        let public = self.is_wrong_type()
            || self.0.downcast_ref::<WouldRound>().is_some()
            || PUBLIC.iter().any(|words| self.driver_says(words));
        self.driver()?.source().filter(|_| public)
    }
}

fn class(answer: &DbError) -> &str {
    answer.code().code().get(..2).unwrap_or_default()
}

/// A function's `RAISE` can give any text under any code.
fn is_raised(answer: &DbError) -> bool {
    answer.routine() == Some("exec_stmt_raise")
}

/// A prepared statement is gone, or a table has been altered under it.
fn is_stale_statement(answer: &DbError) -> bool {
    match answer.code().code() {
        "0A000" => answer.routine() == Some("RevalidateCachedQuery"),
        code => matches!(code, "26000" | "42P05") && !is_raised(answer),
    }
}

/// PgBouncer gives one code for all its own errors, and names no routine.
fn is_poolers(answer: &DbError) -> bool {
    *answer.code() == SqlState::PROTOCOL_VIOLATION && answer.routine().is_none()
}

fn is_poolers_refusal(answer: &DbError) -> bool {
    let refusals = ["authentication failed", "no such", "unsupported startup"];
    is_poolers(answer) && (refusals.iter()).any(|words| answer.message().contains(words))
}

/// Whether the message holds nothing but fixed words and the names of objects.
fn has_public_message(answer: &DbError) -> bool {
    let public = match (class(answer), answer.code().code()) {
        ("21" | "23" | "25" | "3D" | "40" | "53" | "57", _) => true,
        (_, "2200H" | "26000" | "42501" | "42P10" | "428C9" | "55000" | "55P03") => true,
        // The server has stopped for want of transaction ids.
        (_, "54000") => answer.routine().is_some_and(|it| it.starts_with("GetNew")),
        // A missing table, column or function, unless it was a value that named it.
        (_, "42P01" | "42703" | "42883") => {
            matches!(answer.position(), Some(ErrorPosition::Original(_)))
        }
        _ => is_stale_statement(answer) || is_poolers(answer),
    };
    public && !is_raised(answer)
}

fn describe(answer: &DbError, f: &mut fmt::Formatter<'_>) -> fmt::Result {
    write!(f, "the server answered {}", answer.code().code())?;
    if has_public_message(answer) {
        return write!(f, ": {}", answer.message());
    }
    f.write_str(match class(answer) {
        _ if is_raised(answer) => ": a function raised an exception",
        "22" => ": a value is not valid for its type or its column",
        "28" => ": the user or the password was not accepted",
        "42" => ": the statement is not valid",
        "54" => ": a value or a statement is too large",
        _ => "",
    })?;
    match answer.position() {
        Some(ErrorPosition::Original(at)) => write!(f, ", at character {at}"),
        _ => Ok(()),
    }
}

impl StdError for Cause {
    /// Only an error of the user's own.
    fn source(&self) -> Option<&(dyn StdError + 'static)> {
        let described = self.0.downcast_ref::<DbError>().is_some()
            || self.driver().is_some()
            || self.0.downcast_ref::<Problem>().is_some()
            || self.0.downcast_ref::<rules::Problem>().is_some();
        (!described).then(|| self.0.as_ref() as _)
    }
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(answer) = self.0.downcast_ref() {
            describe(answer, f)
        } else if let Some(problem) = self.0.downcast_ref::<Problem>() {
            problem.fmt(f)
        } else if let Some(problem) = self.0.downcast_ref::<rules::Problem>() {
            problem.fmt(f)
        } else if let Some(driver) = self.driver() {
            driver.fmt(f)?;
            (self.public_cause()).map_or(Ok(()), |cause| write!(f, ": {cause}"))?;
            if self.driver_says("error performing TLS") && self.0.verdict() == Verdict::Fatal {
                f.write_str("; if the server's certificate is a private one, give its authority with `sslrootcert`, and add `sslmode=verify-ca` if it has another name. To connect unchecked, or without TLS, write `sslmode=prefer`")?;
            }
            Ok(())
        } else if let Some(mismatch) = self.0.downcast_ref::<WrongType>() {
            mismatch.fmt(f)
        } else {
            write!(f, "your function failed ({})", self.0.summary())
        }
    }
}
