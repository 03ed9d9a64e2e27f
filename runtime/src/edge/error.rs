//! The error of an edge call.

use std::error::Error;
use std::marker::PhantomData;
use std::time::Duration;
use std::{fmt, io};

use crate::failure::{Failure, Fault, Stamp, Verdict};

/// An edge call that failed: its last error, its attempts, and its verdict as a mark.
///
/// `?` converts it to `anyhow::Error`, a boxed error or `io::Error`, and the mark survives those
/// and `#[error(transparent)]`. `Display` and `Debug` leave out the text of the original error,
/// which may be private; it is among the [sources](Error::source).
pub struct EdgeError<E>(Box<Inner>, PhantomData<fn() -> E>);

struct Inner {
    name: &'static str,
    attempts: u32,
    stop: Option<GiveUp>,
    wait: Option<Duration>,
    stamp: Stamp,
}

/// Why a call was given up, though its failure could have been retried.
#[derive(Debug, Clone, Copy)]
pub(super) enum GiveUp {
    Attempts,
    Deadline,
    Budget,
    Breaker,
    Asked(Duration),
    Invalid(&'static str),
    OtherKey,
}

impl<E> EdgeError<E> {
    pub(super) fn new(name: &'static str, attempts: u32, failure: Failure) -> Self {
        let mut inner = Inner {
            name,
            attempts,
            stop: None,
            wait: Some(failure.verdict().wait()).filter(|wait| !wait.is_zero()),
            stamp: Stamp::over(failure),
        };
        inner.stamp.is_of_edge = true;
        Self(Box::new(inner), PhantomData)
    }

    pub(super) fn conclude(
        mut self,
        verdict: Verdict,
        refused: bool,
        stop: Option<GiveUp>,
    ) -> Self {
        self.0.stamp.failure = self.0.stamp.failure.into_verdict(verdict);
        self.0.stamp.only_refused = refused;
        self.0.stop = stop.or(self.0.stop);
        if let Some(GiveUp::Asked(wait)) = stop {
            self.0.wait = Some(wait);
        }
        self
    }

    pub(super) fn with_key(mut self, key: Option<u64>) -> Self {
        self.0.stamp.failure = self.0.stamp.failure.with_key(key);
        self
    }

    pub(super) fn failure(&self) -> &Failure {
        &self.0.stamp.failure
    }

    /// What the failure means to the layers above: `Exhausted` if the call ran out of attempts or
    /// time, `Throttled` if each was turned away and the last throttled, `Unknown` if a write may have
    /// landed, and otherwise the error's own verdict.
    pub fn verdict(&self) -> Verdict {
        self.failure().verdict()
    }

    /// How many attempts were made; none if the breaker or the deadline let none start.
    pub fn attempts(&self) -> u32 {
        self.0.attempts
    }

    /// Whether the last attempt was cut off by the timeout or the deadline.
    pub fn timed_out(&self) -> bool {
        let error = self.failure().as_ref();
        matches!(error.downcast_ref(), Some(Fault::TimedOut(_)))
    }

    /// How long the other side last asked us to wait, if that wait was not made.
    pub fn retry_after(&self) -> Option<Duration> {
        self.0.wait
    }

    /// The outermost cause of type `T`, at any depth.
    pub fn downcast_ref<T: Error + 'static>(&self) -> Option<&T> {
        self.failure().downcast_ref()
    }
}

impl<E: Send + Sync + 'static> EdgeError<E> {
    /// The last attempt's error. There is none if it timed out, or if no attempt was made.
    pub fn get_ref(&self) -> Option<&E> {
        self.failure().original()
    }

    /// Takes the last attempt's error, without the mark that keeps a node from repeating it.
    pub fn into_inner(self) -> Option<E> {
        self.0.stamp.failure.into_original()
    }
}

impl<E> fmt::Display for EdgeError<E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (name, summary) = (self.0.name, self.failure().summary());
        match self.0.attempts {
            0 => write!(f, "`{name}` was not attempted ({summary})"),
            1 => write!(f, "`{name}` failed after 1 attempt ({summary})"),
            attempts => write!(f, "`{name}` failed after {attempts} attempts ({summary})"),
        }?;
        match self.0.stop {
            Some(GiveUp::Deadline) => f.write_str("; its deadline leaves no time")?,
            Some(GiveUp::Budget) => f.write_str("; its retry budget is spent")?,
            Some(GiveUp::Breaker) => f.write_str("; its circuit breaker is open")?,
            Some(GiveUp::Attempts | GiveUp::Asked(_) | GiveUp::Invalid(_) | GiveUp::OtherKey)
            | None => {}
        }
        if let Some(wait) = self.0.wait {
            write!(f, "; it was asked to wait {wait:.0?}")?;
        }
        if self.verdict() == Verdict::Unknown {
            f.write_str("; it may have taken effect")?;
        }
        Ok(())
    }
}

impl<E> fmt::Debug for EdgeError<E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "EdgeError({}: {self})", self.verdict())
    }
}

impl<E> Error for EdgeError<E> {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        Some(&self.0.stamp)
    }
}

impl<E: 'static> From<EdgeError<E>> for io::Error {
    fn from(error: EdgeError<E>) -> Self {
        Self::new(error.failure().io_kind(), error)
    }
}
