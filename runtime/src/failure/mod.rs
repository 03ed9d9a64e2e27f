//! An error together with its verdict.

mod builtin;
mod cause;
mod chain;
mod fault;
mod mark;
mod per_item;
mod sql;
mod summary;
mod variant;
mod verdict;

use std::any::{Any, type_name};
use std::borrow::Cow;
use std::error::Error;
use std::future::poll_fn;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::pin;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;
use std::{fmt, io, iter};

use builtin::recognise;
pub use cause::AnyError;
use cause::Cause;
pub(crate) use cause::{DynError, Plain, Wrapper};
pub use chain::Registration;
use chain::{as_classify, cast, links};
pub(crate) use fault::Fault;
use fault::PanicMessage;
pub(crate) use mark::Stamp;
pub use mark::{Mark, Marked};
pub use summary::Summary;
use variant::with_variant;
pub(crate) use verdict::judge;
pub use verdict::{Classify, Verdict};

/// An error and the verdict that it was given.
///
/// It displays as the original error, and `{:#}` adds each cause that says something new. `Debug`
/// shows only the verdict and the [`summary`](Self::summary), since an error's own text may hold
/// private data.
///
/// In a node written by hand, `?` converts any `std::error::Error`; use [`Failure::new`] for
/// `anyhow::Error` and the like.
#[derive(Clone)]
pub struct Failure(Box<Inner>);

#[derive(Clone)]
struct Inner {
    verdict: Verdict,
    cause: Arc<dyn Cause>,
    type_name: &'static str,
    /// The digest of the idempotency key of the write that it leaves in doubt.
    key: Option<u64>,
    /// Its attempt made a write that may have landed, which a `Fatal` verdict does not show.
    follows_write: bool,
}

impl Failure {
    /// Classifies `error` by its marks, derived [`Classify`] and the built-in rules.
    pub fn new<E: AnyError<Kind>, Kind>(error: E) -> Self {
        Self::judged(error, |_| None, |_| None)
    }

    #[cold]
    pub(crate) fn judged<E: AnyError<Kind>, Kind>(
        error: E,
        own: impl FnOnce(&E) -> Option<&dyn Classify>,
        classifier: impl FnOnce(&E) -> Option<Verdict>,
    ) -> Self {
        let verdict = judge(error.as_error(), own(&error), || classifier(&error));
        Self::with(error, verdict.unwrap_or(Verdict::Permanent))
    }

    pub(crate) fn with<E: AnyError<Kind>, Kind>(error: E, verdict: Verdict) -> Self {
        Self(Box::new(Inner {
            verdict,
            cause: Arc::new(error.into_cause()),
            type_name: type_name::<E>(),
            key: None,
            follows_write: false,
        }))
    }

    /// A `Fatal` failure that the runtime describes in full.
    pub(crate) fn stated(message: impl Into<Cow<'static, str>>) -> Self {
        Self::with(Fault::Stated(message.into()), Verdict::Fatal)
    }

    /// A `Fatal` failure that says what this one has prevented.
    pub(crate) fn explain(self, what: &str) -> Self {
        let message = format!("{what}: {}", self.summary());
        match self.downcast_ref() {
            Some(Fault::Stated(_)) => Self::stated(message),
            _ => Self::with(Fault::Explained(message, Stamp::over(self)), Verdict::Fatal),
        }
    }

    pub(crate) fn timed_out(limit: Duration) -> Self {
        Self::with(Fault::TimedOut(limit), Verdict::Transient)
    }

    /// Describes a cancelled call in the error of a run that had no time to finish it.
    pub(crate) fn cancelled(in_doubt: bool) -> Self {
        let verdict = if in_doubt {
            Verdict::Unknown
        } else {
            Verdict::Transient
        };
        Self::with(Fault::Cancelled, verdict)
    }

    #[cold]
    pub(crate) fn panic(payload: Box<dyn Any + Send>) -> Self {
        // The runtime itself unwinds with a failure where it has no result to put one in.
        let payload = match payload.downcast::<Self>() {
            Ok(failure) => return *failure,
            Err(payload) => payload,
        };
        let literal = payload.downcast_ref::<&str>().copied();
        let formatted = payload.downcast_ref::<String>().map(String::as_str);
        let message = literal.or(formatted).unwrap_or("no message").to_owned();
        Self::with(Fault::Panicked(PanicMessage(message)), Verdict::Fatal)
    }

    /// What the failure means.
    pub fn verdict(&self) -> Verdict {
        self.0.verdict
    }

    /// The outermost cause of type `E`, at any depth.
    pub fn downcast_ref<E: Error + 'static>(&self) -> Option<&E> {
        links(self.as_ref()).find_map(cast)
    }

    /// A few words that are safe to log, such as `HTTP 503` or the error's type and variant.
    pub fn summary(&self) -> impl fmt::Display {
        fmt::from_fn(|f| {
            if let Some(fault) = self.downcast_ref::<Fault>() {
                write!(f, "{fault}")
            } else if let Some(summary) = self.downcast_ref::<Summary>() {
                write!(f, "{summary}")
            } else if let Some(known) = recognise(links(self.as_ref())) {
                write!(f, "{}", known.reason)
            } else {
                f.write_str(&self.name())
            }
        })
    }

    /// The verdict and the summary, as in `permanent: HTTP 404`.
    pub(crate) fn in_safe_words(&self) -> String {
        format!("{}: {}", self.verdict(), self.summary())
    }

    /// The type and the variant of the error under the innermost mark, since a wrapper's name tells
    /// nothing.
    fn name(&self) -> String {
        let stamps = links(self.as_ref()).filter_map(|link| link.downcast_ref::<Stamp>());
        let innermost = stamps.last().map_or(self, |stamp| &stamp.failure);
        let (name, error) = (innermost.0.type_name, innermost.as_ref());
        let derived = |link| as_classify(link)?.variant();
        match (name.split("::").next(), derived(error)) {
            (_, Some(path)) => path.into(),
            (Some("alloc" | "anyhow" | "eyre"), _) => {
                let path = links(error).find_map(derived);
                path.unwrap_or("an unrecognised error").into()
            }
            (Some("std"), _) => name.into(),
            _ => with_variant(name, error),
        }
    }

    pub(crate) fn original<E: 'static>(&self) -> Option<&E> {
        self.0.cause.original()
    }

    pub(crate) fn into_original<E: Send + Sync + 'static>(self) -> Option<E> {
        self.0.cause.into_original()
    }

    /// The kind for an `io::Error` that wraps this failure.
    pub(crate) fn io_kind(&self) -> io::ErrorKind {
        match self.downcast_ref() {
            Some(Fault::TimedOut(_)) => io::ErrorKind::TimedOut,
            _ => (self.downcast_ref()).map_or(io::ErrorKind::Other, io::Error::kind),
        }
    }

    pub(crate) fn into_verdict(mut self, verdict: Verdict) -> Self {
        self.0.verdict = verdict;
        self
    }

    pub(crate) fn with_key(mut self, key: Option<u64>) -> Self {
        self.0.key = key;
        self
    }

    pub(crate) fn after_write(mut self, wrote: bool) -> Self {
        self.0.follows_write = wrote;
        self
    }

    /// Whether the attempt that ended with it made a write that may have landed.
    pub(crate) fn follows_write(&self) -> bool {
        self.0.follows_write
    }

    pub(crate) fn key(&self) -> Option<u64> {
        self.0.key
    }

    fn stamps(&self) -> impl Iterator<Item = &Stamp> {
        links(self.as_ref()).filter_map(|link| link.downcast_ref())
    }

    /// Its own key, or that of the edge call that it comes from.
    pub(crate) fn find_key(&self) -> Option<u64> {
        (self.key()).or_else(|| self.stamps().find_map(|it| it.failure.key()))
    }

    pub(crate) fn is_of_edge(&self) -> bool {
        self.stamps().any(|it| it.is_of_edge)
    }

    pub(crate) fn is_clone_of(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0.cause, &other.0.cause) && self.verdict() == other.verdict()
    }

    /// Whether the other side is known to have turned the call away.
    pub(crate) fn left_no_trace(&self) -> bool {
        match self.verdict() {
            Verdict::Refused | Verdict::Throttled(_) => true,
            Verdict::Exhausted => verdict::only_refused(self.as_ref()),
            _ => false,
        }
    }

    /// Whether a write that failed this way may have taken effect all the same.
    pub(crate) fn may_have_landed(&self) -> bool {
        match self.verdict() {
            Verdict::Permanent => false,
            // A panic or a full disk can come halfway. Any other is an answer, such as HTTP 402.
            Verdict::Fatal => {
                self.0.follows_write
                    || self.io_kind() != io::ErrorKind::Other
                    || matches!(self.downcast_ref(), Some(Fault::Panicked(_)))
            }
            _ => !self.left_no_trace(),
        }
    }

    /// The one rule that every layer and policy obeys before it does work again.
    pub(crate) fn is_safe_to_repeat(&self, idempotent: bool) -> bool {
        !matches!(self.verdict(), Verdict::Unknown | Verdict::Fatal)
            && (idempotent || self.left_no_trace())
    }
}

impl<E: Error + Send + Sync + 'static> From<E> for Failure {
    fn from(error: E) -> Self {
        Self::new::<E, Plain>(error)
    }
}

impl AsRef<DynError> for Failure {
    fn as_ref(&self) -> &DynError {
        self.0.cause.error()
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let error = self.as_ref();
        if !f.alternate() {
            return write!(f, "{error}");
        }
        let mut text = error.to_string();
        let causes = iter::successors(error.source(), |&cause| cause.source());
        for cause in causes
            .filter(|it| !it.is::<Stamp>())
            .map(|it| it.to_string())
        {
            if !text.contains(&cause) {
                text.extend([": ", &cause]);
            }
        }
        f.write_str(&text)
    }
}

impl fmt::Debug for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Failure({}: {})", self.verdict(), self.summary())
    }
}

/// Turns a panic in the user's code into a `Fatal` failure.
pub(crate) async fn catch_panic<T>(future: impl Future<Output = T>) -> Result<T, Failure> {
    let mut future = pin!(future);
    poll_fn(
        |cx| match catch_unwind(AssertUnwindSafe(|| future.as_mut().poll(cx))) {
            Ok(polled) => polled.map(Ok),
            Err(payload) => Poll::Ready(Err(Failure::panic(payload))),
        },
    )
    .await
}
