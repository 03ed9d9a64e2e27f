//! Errors that say what went wrong without quoting a row or a credential.

use std::error::Error as StdError;
use std::fmt;
use std::time::Duration;

use steadline::{Classify, Failure, Summary, Verdict};
use tokio_postgres::error::{DbError, ErrorPosition};
use tokio_postgres::types::WrongType;

/// A failed attempt, or a setting that cannot work.
///
/// The server's own words can quote a row, so they are shown only where they cannot, and are never
/// among the [sources](StdError::source). [`answer`](Self::answer) has them in full.
#[derive(Classify)]
pub struct Error {
    cause: Cause,
    verdict: Verdict,
    /// Events and reports find this error's words here, and rules find its cause behind them.
    source: Summary,
}

/// It displays only what is safe to log.
#[derive(Debug, Clone, Classify)]
struct Cause(Failure);

/// A fault that the connector itself finds.
#[derive(Debug, thiserror::Error)]
pub(super) enum Problem {
    #[error("{0}")]
    Setting(&'static str),
    #[error(
        "the connection string is not valid: write `postgres://user:password@host:port/database` with special characters percent-encoded; `sslmode` is `disable`, `prefer` or `require` (which verifies, like `verify-full`), and `root_certificates` stands for `sslrootcert`"
    )]
    Url,
    #[error("TLS could not be set up: {0}")]
    Tls(#[from] rustls::Error),
    #[error("no connection was ready within {0:?}")]
    NoConnection(Duration),
    #[error("the server's replies are out of step with the requests")]
    OutOfStep,
    #[error("a statement failed and its error was ignored, so the transaction was rolled back")]
    RolledBack,
    #[error("the unit of work ended its own transaction")]
    EndedByWork,
    #[error("the commit's token can no longer tell whether it landed")]
    TokenLost,
    #[error("the table `{0}` is in a format that this version does not know")]
    Format(&'static str),
    #[error(
        "no table is named {0}, dot included; name its schema with `in_schema`, and the table alone"
    )]
    DottedTable(String),
    #[error("column {0}: {1}")]
    ColumnType(String, WrongType),
    #[error("the query has no column `{0}` for its key")]
    NoKeyColumn(String),
    #[error(
        "two rows have the same key, so a page could end between them; add a unique column to the key"
    )]
    KeyNotUnique,
    #[error(
        "a row has NULL in its key, so it has no place in the order; choose another key or leave such rows out"
    )]
    KeyIsNull,
    #[error(
        "the checkpoint was made with another database, query, parameter or key; delete it to start again"
    )]
    ScanChanged,
    #[error(
        "the database lacks batches that this job committed: it is another database, or lost them in a restore or a failover"
    )]
    CommitsLost,
    #[error(
        "a resumed job would write its rows twice, since it cannot recognise them because of `{0}`; use `upsert` or `insert_or_ignore` with a unique index over all rows, on columns that the sink writes, or accept repeated rows with `at_least_once`"
    )]
    WouldRepeat(String),
}

impl Error {
    /// What the server answered, if it did. Its message and detail may hold a row's values.
    pub fn answer(&self) -> Option<&DbError> {
        self.downcast_ref()
    }

    /// The five-character code of the server's answer.
    pub fn sqlstate(&self) -> Option<&str> {
        Some(self.answer()?.code().code())
    }

    /// The outermost cause of type `E`, such as the error that a unit of work returned.
    pub fn downcast_ref<E: StdError + 'static>(&self) -> Option<&E> {
        self.cause.0.downcast_ref()
    }

    pub(super) fn new(failure: impl Into<Failure>) -> Self {
        let cause = Cause(failure.into());
        Self {
            verdict: cause.0.verdict(),
            source: Summary::new(cause.to_string()).of(cause.clone()),
            cause,
        }
    }

    pub(super) fn verdict(&self) -> Verdict {
        self.verdict
    }

    pub(super) fn judge(&self) -> Option<Verdict> {
        Some(self.verdict)
    }

    pub(super) fn meaning(self, verdict: Verdict) -> Self {
        Self { verdict, ..self }
    }

    /// For a failure that is known to have had no effect.
    pub(super) fn harmless(self) -> Self {
        match self.verdict {
            Verdict::Transient => self.meaning(Verdict::Refused),
            _ => self,
        }
    }

    /// Whether the connection or the statement was torn down.
    pub(super) fn is_teardown(&self) -> bool {
        self.verdict == Verdict::Transient && self.cause.driver().is_some() && !self.is_decoding()
    }

    pub(super) fn is_connecting(&self) -> bool {
        self.cause.driver_says("error connecting")
    }

    pub(super) fn is_decoding(&self) -> bool {
        self.cause.driver_says("error deserializing")
    }

    /// Whether other rows could fare better, as they cannot when the table is missing.
    pub(super) fn is_about_a_row(&self) -> bool {
        match self.answer() {
            // Bad data, a constraint, a key twice, a size limit, a view's check or a trigger.
            Some(answer) => {
                matches!(
                    class(answer),
                    "21" | "22" | "23" | "27" | "44" | "54" | "P0"
                ) || is_raised(answer)
            }
            None => self.cause.driver_says("error serializing") && !self.cause.is_wrong_type(),
        }
    }

    /// Whether a column was asked for by a name or a type that no row will have.
    pub(super) fn is_wrong_column(&self) -> bool {
        self.cause.is_wrong_type() || self.cause.driver_says("invalid column")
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
        let public = self.is_wrong_type() || PUBLIC.iter().any(|words| self.driver_says(words));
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

/// Whether the message holds nothing but fixed words and the names of objects.
fn has_public_message(answer: &DbError) -> bool {
    let public = match (class(answer), answer.code().code()) {
        ("21" | "23" | "25" | "3D" | "40" | "53" | "57", _) => true,
        (_, "42501" | "42P10" | "428C9" | "55P03") => true,
        // A missing table, column or function, unless it was a value that named it.
        (_, "42P01" | "42703" | "42883") => {
            matches!(answer.position(), Some(ErrorPosition::Original(_)))
        }
        _ => false,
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
        _ => "",
    })?;
    match answer.position() {
        Some(ErrorPosition::Original(at)) => write!(f, ", at character {at}"),
        _ => Ok(()),
    }
}

impl From<Problem> for Error {
    fn from(problem: Problem) -> Self {
        Self::new(problem)
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.source.fmt(f)
    }
}

impl StdError for Cause {}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(answer) = self.0.downcast_ref() {
            describe(answer, f)
        } else if let Some(problem) = self.0.downcast_ref::<Problem>() {
            problem.fmt(f)
        } else if let Some(driver) = self.driver() {
            driver.fmt(f)?;
            (self.public_cause()).map_or(Ok(()), |cause| write!(f, ": {cause}"))
        } else if let Some(mismatch) = self.0.downcast_ref::<WrongType>() {
            mismatch.fmt(f)
        } else {
            write!(f, "your function failed ({})", self.0.summary())
        }
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "postgres::Error({self})")
    }
}

impl StdError for Error {
    fn source(&self) -> Option<&(dyn StdError + 'static)> {
        let described = self.answer().is_some()
            || self.cause.driver().is_some()
            || self.downcast_ref::<Problem>().is_some();
        (!described).then(|| self.cause.0.as_ref() as _)
    }
}
