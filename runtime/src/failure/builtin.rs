//! The verdicts of errors from the standard library, tokio and the supported clients.

use std::error::Error;
use std::fmt;
use std::io::{self, ErrorKind};

use super::Verdict;
use super::chain::{cast, links};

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

fn certain(verdict: Verdict, words: &'static str) -> Finding {
    Finding::Certain(known(verdict, Reason::Words(words)))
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
            ErrorKind::InvalidData if refuses_certificate(io) => refused_certificate(),
            _ => Finding::Certain(found),
        });
    }
    if cast::<tokio::time::error::Elapsed>(error).is_some() {
        return Some(certain(Verdict::Transient, "timed out"));
    }
    if cast(error).is_some_and(tokio::task::JoinError::is_panic) {
        return Some(certain(Verdict::Fatal, "a task panicked"));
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

/// rustls and OpenSSL are known by their words, so that any client and any version of them is.
fn refuses_certificate(error: &(dyn Error + 'static)) -> bool {
    const WORDS: [&str; 6] = [
        "invalid peer certificate",
        "received fatal alert: BadCertificate",
        "received fatal alert: Certificate",
        "received fatal alert: UnknownCA",
        "received fatal alert: UnsupportedCertificate",
        "certificate verify failed",
    ];
    says(error, &WORDS)
}

fn says(error: &(dyn Error + 'static), any_of: &[&str]) -> bool {
    let mut texts = links(error).map(|link| link.to_string());
    texts.any(|text| any_of.iter().any(|words| text.contains(words)))
}

fn refused_certificate() -> Finding {
    certain(Verdict::Fatal, "the TLS handshake failed on a certificate")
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
    if let Some(status) = error.status().map(|status| status.as_u16()) {
        Finding::Certain(known(Verdict::of_http_status(status), Reason::Http(status)))
    } else if error.is_timeout() {
        certain(Verdict::Transient, "the request timed out")
    } else if (error.is_connect() || error.is_request()) && refuses_certificate(error) {
        // With TLS 1.3, a server refuses the client's certificate only after it has connected.
        refused_certificate()
    } else if error.is_connect() && says(error, &["proxy authorization required"]) {
        // The 407 of a proxy that is asked for a tunnel comes with no status.
        certain(Verdict::Fatal, "the proxy wants a password")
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
fn of_sql_error(code: &str, message: &str) -> Finding {
    let reason = Reason::Sqlstate(code.to_owned());
    Finding::Certain(known(Verdict::of_sql_error(code, message), reason))
}

/// Whether the built-in rules would take `cause` for the item's fault.
#[cfg(any(feature = "sqlx", feature = "tokio-postgres"))]
fn looks_permanent(cause: Option<&(dyn Error + 'static)>) -> bool {
    recognise(cause.into_iter().flat_map(links)).is_none_or(|it| it.verdict == Verdict::Permanent)
}

/// The server's answer and any I/O error are links of their own, below the driver's error.
#[cfg(feature = "tokio-postgres")]
fn of_tokio_postgres(error: &(dyn Error + 'static)) -> Option<Finding> {
    if let Some(answer) = cast::<tokio_postgres::error::DbError>(error) {
        return Some(of_sql_error(answer.code().code(), answer.message()));
    }
    let driver = cast::<tokio_postgres::Error>(error)?;
    // The driver keeps the kinds of its errors private, so their fixed texts stand for them.
    let (verdict, words) = match driver.to_string().as_str() {
        _ if driver.is_closed() => (Verdict::Transient, "the connection was lost"),
        _ if !looks_permanent(driver.source()) => return None,
        // A socket file that is missing while the server is down, or no host that takes writes.
        "error connecting to server" => (Verdict::Refused, "could not connect"),
        "timeout waiting for server" => (Verdict::Transient, "timed out"),
        "error performing TLS handshake" => (Verdict::Fatal, "the TLS handshake failed"),
        "authentication error" | "invalid configuration" | "invalid connection string" => {
            (Verdict::Fatal, "the connection's settings do not work")
        }
        _ => return None,
    };
    Some(certain(verdict, words))
}

#[cfg(feature = "sqlx")]
fn of_sqlx(error: &sqlx::Error) -> Option<Finding> {
    let (verdict, words) = match error {
        sqlx::Error::Database(answer) => {
            return Some(of_sql_error(&answer.code()?, answer.message()));
        }
        sqlx::Error::PoolTimedOut => (Verdict::Refused, "no connection came free"),
        sqlx::Error::PoolClosed => (Verdict::Fatal, "the pool is closed"),
        sqlx::Error::WorkerCrashed => (Verdict::Transient, "the connection was lost"),
        // A socket file is missing while its server is down.
        sqlx::Error::Io(io) if io.kind() == ErrorKind::NotFound => {
            (Verdict::Refused, "could not connect")
        }
        sqlx::Error::Configuration(_) | sqlx::Error::Io(_) | sqlx::Error::Tls(_)
            if looks_permanent(error.source()) =>
        {
            (Verdict::Fatal, "the connection's settings do not work")
        }
        // A value that ends early is reported with an I/O error, though no repeat would mend it.
        sqlx::Error::ColumnDecode { .. } | sqlx::Error::Decode(_) | sqlx::Error::Encode(_) => {
            (Verdict::Permanent, "a value could not be converted")
        }
        _ => return None,
    };
    Some(certain(verdict, words))
}
