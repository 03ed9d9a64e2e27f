//! What a failure means, and how that is read from an error.

use std::error::Error;
use std::fmt;
use std::time::Duration;

use super::{Stamp, chain, links, recognise};

/// What a failure means for the layers that could repeat the work.
///
/// | Verdict | Item and node retry | Breaker | Restart | `skip`, `dead_letter` |
/// |---|---|---|---|---|
/// | `Refused`, `Transient` | yes | counts | yes | with evidence |
/// | `Throttled` | yes, and spends no item retry | neutral | yes | with evidence |
/// | `Exhausted` | no | counts | yes | with evidence |
/// | `Unusable` | yes | neutral | yes | yes |
/// | `Permanent` | no | neutral | yes | yes |
/// | `Broken` | node retry only | neutral | yes | no |
/// | `Unknown` | no | counts | no | dead letter only |
/// | `Fatal` | no | neutral | no | no |
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Verdict {
    /// It may pass, and nothing was done: a refused connection, a deadlock that was rolled back.
    Refused,
    /// It may pass, and the call may have taken effect: a timeout, a reset, HTTP 5xx.
    Transient,
    /// The other side asked for fewer calls, perhaps with a time to wait.
    Throttled(Option<Duration>),
    /// A lower layer has already retried it.
    Exhausted,
    /// The service works, but its answer for this item is of no use, and another might be: a
    /// model's reply that does not parse.
    Unusable,
    /// A repeat would fail the same way. Any error that is not recognised gets this verdict.
    Permanent,
    /// The node's own resource is lost, and has to be opened again.
    Broken,
    /// A write may have been applied. Nothing repeats it.
    Unknown,
    /// No later item can succeed either: a panic, a full disk, HTTP 401.
    Fatal,
}

impl Verdict {
    /// The verdict for an HTTP status that reports a failure.
    pub const fn of_http_status(status: u16) -> Self {
        match status {
            // The credentials, the account or the proxy, which are the same for every item.
            401 | 402 | 407 => Self::Fatal,
            // Sent to the wrong server or too early, and so not processed.
            421 | 425 => Self::Refused,
            429 => Self::Throttled(None),
            408 | 500..=599 => Self::Transient,
            _ => Self::Permanent,
        }
    }

    /// Its name in lower case, as events and dead letters spell it.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Refused => "refused",
            Self::Transient => "transient",
            Self::Throttled(_) => "throttled",
            Self::Exhausted => "exhausted",
            Self::Unusable => "unusable",
            Self::Permanent => "permanent",
            Self::Broken => "broken",
            Self::Unknown => "unknown",
            Self::Fatal => "fatal",
        }
    }

    pub(crate) const fn is_retryable(self) -> bool {
        matches!(
            self,
            Self::Refused | Self::Transient | Self::Throttled(_) | Self::Unusable
        )
    }

    pub(crate) const fn counts_against_breaker(self) -> bool {
        matches!(
            self,
            Self::Refused | Self::Transient | Self::Exhausted | Self::Unknown
        )
    }

    /// The least time that the other side asked us to wait.
    pub(crate) const fn wait(self) -> Duration {
        match self {
            Self::Throttled(Some(wait)) => wait,
            _ => Duration::ZERO,
        }
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// An error type that knows its own verdicts. It is usually [derived](macro@crate::Classify).
///
/// An implementation written by hand, or derived for a generic type, is consulted when the type is
/// a node's own error type. Any other derived one is also found deep in a chain of causes, such as
/// inside an `anyhow::Error`.
pub trait Classify {
    /// The verdict for this error, or `None` to leave it to the built-in rules.
    fn classify(&self) -> Option<Verdict>;

    /// The error inside this one, which `#[error(transparent)]` hides from `source()`.
    fn wrapped(&self) -> Option<&(dyn Error + 'static)> {
        None
    }

    /// The path of this variant, such as `shop::Error::SoldOut`, for events and reports.
    #[doc(hidden)]
    fn variant(&self) -> Option<&'static str> {
        None
    }
}

/// Reads the verdict from a chain of causes; `None` if no rule knows any of them.
pub(crate) fn judge(
    error: &(dyn Error + 'static),
    own: Option<&dyn Classify>,
    classifier: impl FnOnce() -> Option<Verdict>,
) -> Option<Verdict> {
    let hidden = own.and_then(Classify::wrapped);
    let causes = || links(error).chain(hidden.into_iter().flat_map(links));

    let mut outermost = None;
    let mut exhausted = false;
    let declared = causes().filter_map(chain::declared);
    for verdict in own.and_then(Classify::classify).into_iter().chain(declared) {
        match verdict {
            Verdict::Unknown => return Some(verdict),
            Verdict::Exhausted => exhausted = true,
            _ => outermost = outermost.or(Some(verdict)),
        }
    }
    if exhausted {
        return Some(Verdict::Exhausted);
    }
    classifier()
        .or(outermost)
        .or_else(|| recognise(causes()).map(|known| known.verdict))
}

/// Whether a lower layer gave up after attempts that were all turned away.
pub(crate) fn only_refused(error: &(dyn Error + 'static)) -> bool {
    let mut exhausted = links(error)
        .filter_map(|link| link.downcast_ref::<Stamp>())
        .filter(|stamp| stamp.failure.verdict() == Verdict::Exhausted)
        .peekable();
    exhausted.peek().is_some() && exhausted.all(|stamp| stamp.only_refused)
}
