//! The verdicts of errors from the standard library, tokio and the supported clients.

use std::error::Error;
use std::fmt;
use std::io::{self, ErrorKind};

use super::Verdict;
use super::chain::cast;

/// An error that a built-in rule knows.
pub(crate) struct Known {
    pub(crate) verdict: Verdict,
    pub(crate) reason: Reason,
}

/// What went wrong, in words that cannot hold an item, a credential or a URL.
pub(crate) enum Reason {
    Io(ErrorKind),
    Words(&'static str),
    #[cfg(feature = "reqwest")]
    Http(u16),
    #[cfg(any(feature = "sqlx", feature = "tokio-postgres"))]
    Sqlstate(String),
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Io(ErrorKind::Other) => f.write_str("I/O error"),
            Self::Io(kind) => kind.fmt(f),
            Self::Words(words) => f.write_str(words),
            #[cfg(feature = "reqwest")]
            Self::Http(status) => write!(f, "HTTP {status}"),
            #[cfg(any(feature = "sqlx", feature = "tokio-postgres"))]
            Self::Sqlstate(code) => write!(f, "SQLSTATE {code}"),
        }
    }
}

/// What one link of a chain says.
enum Finding {
    Certain(Known),
    /// It holds unless a deeper cause is more specific.
    Likely(Known),
}

fn known(verdict: Verdict, reason: Reason) -> Known {
    Known { verdict, reason }
}

pub(crate) fn recognise<'a>(
    causes: impl Iterator<Item = &'a (dyn Error + 'static)>,
) -> Option<Known> {
    let mut outer = Vec::new();
    let mut likely = None;
    for cause in causes {
        match examine(cause) {
            Some(Finding::Certain(mut known)) => {
                if known.verdict == Verdict::Refused && outer.into_iter().any(may_redirect) {
                    known.verdict = Verdict::Transient;
                }
                return Some(known);
            }
            Some(Finding::Likely(known)) => likely = Some(known),
            None => {}
        }
        outer.push(cause);
    }
    likely
}

/// An HTTP client can deliver a write, follow a redirect and only then be refused. The text is what
/// identifies reqwest when its feature is off, its version differs or its error is `transparent`.
fn may_redirect(error: &dyn Error) -> bool {
    error.to_string().starts_with("error sending request")
}

fn examine(error: &(dyn Error + 'static)) -> Option<Finding> {
    if let Some(io) = cast::<io::Error>(error) {
        let found = known(of_io(io.kind()), Reason::Io(io.kind()));
        return Some(match io.kind() {
            ErrorKind::Other => Finding::Likely(found),
            _ => Finding::Certain(found),
        });
    }
    if cast::<tokio::time::error::Elapsed>(error).is_some() {
        let timed_out = known(Verdict::Transient, Reason::Words("timed out"));
        return Some(Finding::Certain(timed_out));
    }
    if cast(error).is_some_and(tokio::task::JoinError::is_panic) {
        let panicked = known(Verdict::Fatal, Reason::Words("a task panicked"));
        return Some(Finding::Certain(panicked));
    }
    #[cfg(feature = "reqwest")]
    if let Some(error) = cast(error) {
        return Some(of_reqwest(error));
    }
    #[cfg(feature = "tokio-postgres")]
    if let Some(finding) = of_tokio_postgres(error) {
        return Some(finding);
    }
    #[cfg(feature = "sqlx")]
    if let Some(error) = cast(error) {
        return of_sqlx(error);
    }
    None
}

fn of_io(kind: ErrorKind) -> Verdict {
    use ErrorKind::*;
    match kind {
        ConnectionRefused => Verdict::Refused,
        StorageFull | QuotaExceeded | ReadOnlyFilesystem => Verdict::Fatal,
        NotFound | PermissionDenied | AlreadyExists | InvalidInput | InvalidData | Unsupported
        | NotADirectory | IsADirectory | DirectoryNotEmpty | NotSeekable | FileTooLarge
        | CrossesDevices | TooManyLinks | InvalidFilename | ArgumentListTooLong => {
            Verdict::Permanent
        }
        _ => Verdict::Transient,
    }
}

#[cfg(feature = "reqwest")]
fn of_reqwest(error: &reqwest::Error) -> Finding {
    let certain = |verdict, words| Finding::Certain(known(verdict, Reason::Words(words)));
    if let Some(status) = error.status().map(|status| status.as_u16()) {
        Finding::Certain(known(Verdict::of_http_status(status), Reason::Http(status)))
    } else if error.is_timeout() {
        certain(Verdict::Transient, "the request timed out")
    } else if error.is_connect() {
        // Not `Refused`: an earlier hop of a redirect may have been delivered.
        certain(Verdict::Transient, "could not connect")
    } else if error.is_request() || error.is_body() {
        certain(Verdict::Transient, "the connection was lost")
    } else if error.is_decode() {
        // A body that was cut short is reported as a decoding error around the real cause.
        let words = Reason::Words("the response could not be decoded");
        Finding::Likely(known(Verdict::Permanent, words))
    } else {
        certain(Verdict::Permanent, "the request could not be made")
    }
}

#[cfg(any(feature = "sqlx", feature = "tokio-postgres"))]
fn of_sqlstate(code: &str) -> Finding {
    let reason = Reason::Sqlstate(code.to_owned());
    Finding::Certain(known(Verdict::of_sqlstate(code), reason))
}

/// The server's answer and any I/O error are links of their own, below the driver's error.
#[cfg(feature = "tokio-postgres")]
fn of_tokio_postgres(error: &(dyn Error + 'static)) -> Option<Finding> {
    if let Some(answer) = cast::<tokio_postgres::error::DbError>(error) {
        return Some(of_sqlstate(answer.code().code()));
    }
    let closed = cast::<tokio_postgres::Error>(error)?.is_closed();
    let lost = Reason::Words("the connection was lost");
    closed.then(|| Finding::Certain(known(Verdict::Transient, lost)))
}

#[cfg(feature = "sqlx")]
fn of_sqlx(error: &sqlx::Error) -> Option<Finding> {
    let (verdict, words) = match error {
        sqlx::Error::Database(answer) => return Some(of_sqlstate(&answer.code()?)),
        sqlx::Error::PoolTimedOut => (Verdict::Refused, "no connection came free"),
        sqlx::Error::WorkerCrashed => (Verdict::Transient, "the connection was lost"),
        // A value that ends early is reported with an I/O error, though no repeat would mend it.
        sqlx::Error::ColumnDecode { .. } | sqlx::Error::Decode(_) | sqlx::Error::Encode(_) => {
            (Verdict::Permanent, "a value could not be converted")
        }
        _ => return None,
    };
    Some(Finding::Certain(known(verdict, Reason::Words(words))))
}
