//! Verdicts given at the call site.

use std::error::Error;
use std::time::Duration;
use std::{fmt, io};

use super::{AnyError, Classify, Failure, Verdict};

/// An error with a verdict attached. It reads as the error inside it.
///
/// `?` converts it to `anyhow::Error`, a boxed error or `io::Error`, and the verdict survives those
/// and `#[error(transparent)]`.
pub struct Marked(Box<Stamp>);

/// Holds the verdict one link down the chain, where a transparent wrapper cannot hide it.
pub(crate) struct Stamp {
    pub(crate) failure: Failure,
    /// Every attempt of the call that it marks was turned away.
    pub(crate) only_refused: bool,
    pub(crate) is_of_edge: bool,
    /// The link above has already shown the error's own message.
    shown: bool,
}

impl Stamp {
    pub(crate) fn over(failure: Failure) -> Self {
        Self {
            failure,
            only_refused: false,
            is_of_edge: false,
            shown: false,
        }
    }
}

impl Marked {
    /// Attaches `verdict` to `error`.
    pub fn new<Kind>(error: impl AnyError<Kind>, verdict: Verdict) -> Self {
        Self(Box::new(Stamp {
            shown: true,
            ..Stamp::over(Failure::with(error, verdict))
        }))
    }

    /// The verdict that was attached.
    pub fn verdict(&self) -> Verdict {
        self.0.failure.verdict()
    }

    /// The outermost cause of type `E`.
    pub fn downcast_ref<E: Error + 'static>(&self) -> Option<&E> {
        self.0.failure.downcast_ref()
    }
}

impl fmt::Display for Marked {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self.0.failure.as_ref(), f)
    }
}

impl fmt::Debug for Marked {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Marked")
            .field(&self.verdict())
            .field(&self.0.failure.as_ref())
            .finish()
    }
}

impl Error for Marked {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        Some(&*self.0)
    }
}

impl From<Marked> for io::Error {
    fn from(marked: Marked) -> Self {
        Self::new(marked.0.failure.io_kind(), marked)
    }
}

impl fmt::Display for Stamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let verdict = self.failure.verdict();
        let meaning = match verdict {
            Verdict::Refused => "nothing was done, and it may pass",
            Verdict::Transient => "it may pass",
            Verdict::Throttled(_) => "the other side asked for fewer calls",
            Verdict::Exhausted => "it is not retried any further",
            Verdict::Permanent => "a repeat would fail the same way",
            Verdict::Broken => "the resource has to be opened again",
            Verdict::Unknown => "it may have been applied",
            Verdict::Unusable => "the answer was of no use",
            Verdict::Fatal => "no later item can succeed",
        };
        write!(f, "{verdict}: {meaning}")
    }
}

impl fmt::Debug for Stamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl Error for Stamp {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        let error = self.failure.as_ref();
        if self.shown {
            error.source()
        } else {
            Some(error)
        }
    }
}

impl Classify for Stamp {
    fn classify(&self) -> Option<Verdict> {
        Some(self.failure.verdict())
    }

    fn wrapped(&self) -> Option<&(dyn Error + 'static)> {
        Some(self.failure.as_ref())
    }
}

macro_rules! marks {
    ($($name:ident => $verdict:ident,)*) => {$(
        #[doc = concat!("Marks the error [`Verdict::", stringify!($verdict), "`].")]
        fn $name(self) -> Result<T, Marked> {
            self.mark(Verdict::$verdict)
        }
    )*};
}

/// Gives one call's error a verdict: `client.get(id).await.transient()?`.
pub trait Mark<T, Kind>: Sized {
    /// Marks the error with `verdict`.
    fn mark(self, verdict: Verdict) -> Result<T, Marked>;

    /// Marks the error [`Verdict::Throttled`], with the time to wait if it is known.
    fn throttled(self, wait: impl Into<Option<Duration>>) -> Result<T, Marked> {
        self.mark(Verdict::Throttled(wait.into()))
    }

    marks! {
        refused => Refused,
        transient => Transient,
        exhausted => Exhausted,
        unusable => Unusable,
        permanent => Permanent,
        broken => Broken,
        unknown => Unknown,
        fatal => Fatal,
    }
}

impl<T, E: AnyError<Kind>, Kind> Mark<T, Kind> for Result<T, E> {
    fn mark(self, verdict: Verdict) -> Result<T, Marked> {
        self.map_err(|error| Marked::new(error, verdict))
    }
}
