//! The one error type.

use std::borrow::Cow;
use std::error::Error as StdError;
use std::sync::Arc;
use std::{fmt, io};

use steadline::{Classify, EdgeError, Failure, Marked, Summary, Verdict};

/// A call that failed, a record that is malformed, or a setting that cannot work, in any connector.
///
/// Its text quotes no item and no credential, so events and reports show it. It carries its
/// [`verdict`](Self::verdict) as a mark, which survives `?` into `anyhow::Error`, a box or
/// `io::Error`.
///
/// ```
/// use steadline::{Failure, Verdict};
/// use steadline_connectors::Error;
///
/// let full = Error::new(Verdict::Refused, "the spool is full").with_code("507");
/// assert_eq!(full.code(), Some("507"));
///
/// let failure = Failure::from(std::io::Error::from(full));
/// assert_eq!(failure.verdict(), Verdict::Refused);
/// assert_eq!(failure.summary().to_string(), "the spool is full");
/// ```
#[derive(Clone)]
pub struct Error {
    /// Holds a `Marked` or an `EdgeError`, either of which has its mark as its source.
    failure: Failure,
    code: Option<Cow<'static, str>>,
    attempts: u32,
}

impl Error {
    /// An error that says `words`, which must hold nothing private.
    pub fn new(verdict: Verdict, words: impl Into<Cow<'static, str>>) -> Self {
        Self::marked(verdict, Arc::new(Described(Summary::new(words))))
    }

    /// An error that reads as `cause`, whose text must hold nothing private.
    pub fn of(verdict: Verdict, cause: impl StdError + Send + Sync + 'static) -> Self {
        let summary = Summary::new(cause.to_string()).of(cause);
        Self::marked(verdict, Arc::new(Described(summary)))
    }

    /// A setting that cannot work. It is no item's fault, so it is `Fatal`.
    pub fn setting(problem: impl Into<Cow<'static, str>>) -> Self {
        Self::new(Verdict::Fatal, problem)
    }

    /// Sets the [`code`](Self::code).
    #[must_use]
    pub fn with_code(self, code: impl Into<Cow<'static, str>>) -> Self {
        let code = Some(code.into());
        Self { code, ..self }
    }

    /// The same error with another verdict. Nothing overrides a call's `Exhausted` or `Unknown`.
    #[must_use]
    pub fn with_verdict(self, verdict: Verdict) -> Self {
        let marked = self.failure.as_ref().downcast_ref::<Marked>();
        let Self { failure, .. } = match marked.and_then(Marked::downcast_ref::<Arc<Described>>) {
            Some(described) => Self::marked(verdict, described.clone()),
            None => Self::of(verdict, self.clone()),
        };
        Self { failure, ..self }
    }

    /// What it means for the layers that could repeat the work: `Exhausted` if a call ran out of
    /// attempts or time, `Unknown` if a write may have landed, and otherwise what its cause means.
    pub fn verdict(&self) -> Verdict {
        self.failure.verdict()
    }

    /// The server's own code, if it answered: an HTTP status, a SQLSTATE, an AMQP reply code or the
    /// name of a Kafka error.
    pub fn code(&self) -> Option<&str> {
        self.code.as_deref()
    }

    /// How many attempts failed, if it is the error of a call under a policy, and otherwise 0.
    pub fn attempts(&self) -> u32 {
        self.attempts
    }

    /// The outermost cause of type `E`, including those that [`source`](StdError::source) leaves out
    /// because their text may be private.
    pub fn downcast_ref<E: StdError + 'static>(&self) -> Option<&E> {
        self.failure.downcast_ref()
    }

    fn marked(verdict: Verdict, described: Arc<Described>) -> Self {
        Self {
            failure: Marked::new(described, verdict).into(),
            code: None,
            attempts: 0,
        }
    }
}

impl<E: 'static> From<EdgeError<E>> for Error {
    fn from(call: EdgeError<E>) -> Self {
        Self {
            code: (call.downcast_ref::<Self>()).and_then(|last| last.code.clone()),
            attempts: call.attempts(),
            failure: call.into(),
        }
    }
}

/// Keeps its verdict, and of its text only the summary.
impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        Self::new(failure.verdict(), failure.summary().to_string())
    }
}

impl From<Error> for io::Error {
    fn from(error: Error) -> Self {
        match error.verdict() {
            Verdict::Permanent => Self::new(io::ErrorKind::InvalidData, error),
            _ => Self::other(error),
        }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.failure)
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Error({}: {self})", self.verdict())
    }
}

impl StdError for Error {
    fn source(&self) -> Option<&(dyn StdError + 'static)> {
        self.failure.as_ref().source()
    }
}

/// Events and rules reach the summary and its cause through `Classify`. `source` passes over both,
/// since they would only repeat the text.
#[derive(Debug, Classify)]
struct Described(Summary);

impl fmt::Display for Described {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl StdError for Described {
    fn source(&self) -> Option<&(dyn StdError + 'static)> {
        self.0.source()?.source()
    }
}
