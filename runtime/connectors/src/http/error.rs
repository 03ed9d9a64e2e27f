//! The client's errors. None shows a path, a query, a header or a body.

use std::{fmt, io};

use reqwest::StatusCode;
use steadline::{EdgeError, Summary, Verdict};

use super::Response;
use super::exchange::Failed;

/// A request that failed, or a response that could not be used.
///
/// It carries its verdict as a mark, which survives `?` into `anyhow::Error`, a box or `io::Error`.
pub struct Error(Kind);

enum Kind {
    Call(EdgeError<Failed>),
    Unusable(Summary),
}

impl Error {
    /// `Exhausted` if the request ran out of attempts, `Unknown` if a write may have landed, and
    /// otherwise that of the last attempt.
    pub fn verdict(&self) -> Verdict {
        self.call().map_or(Verdict::Permanent, EdgeError::verdict)
    }

    /// How many attempts failed.
    pub fn attempts(&self) -> u32 {
        self.call().map_or(0, EdgeError::attempts)
    }

    /// The response that the last attempt failed with, if there was one.
    pub fn response(&self) -> Option<&Response> {
        self.call()?.downcast_ref().map(StatusError::response)
    }

    /// The status of that response.
    pub fn status(&self) -> Option<StatusCode> {
        self.response().map(Response::status)
    }

    fn call(&self) -> Option<&EdgeError<Failed>> {
        match &self.0 {
            Kind::Call(call) => Some(call),
            Kind::Unusable(_) => None,
        }
    }

    pub(super) fn of_call(call: EdgeError<Failed>) -> Self {
        Self(Kind::Call(call))
    }

    pub(super) fn unusable(summary: Summary) -> Self {
        Self(Kind::Unusable(summary))
    }
}

impl From<Error> for io::Error {
    fn from(error: Error) -> Self {
        match error.0 {
            Kind::Call(_) => Self::other(error),
            Kind::Unusable(_) => Self::new(io::ErrorKind::InvalidData, error),
        }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Kind::Call(call) => call.fmt(f),
            Kind::Unusable(summary) => summary.fmt(f),
        }
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Error({}: {self})", self.verdict())
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        match &self.0 {
            Kind::Call(call) => call.source(),
            // Not skipped, though it repeats this message: events find it there.
            Kind::Unusable(summary) => Some(summary),
        }
    }
}

/// The cause of an attempt that was answered with a failing status. A policy's rule can look at it:
///
/// ```
/// use steadline::Verdict;
/// use steadline_connectors::http::{Resilience, StatusError};
///
/// fn out_of_credit(error: &StatusError) -> Option<Verdict> {
///     let text = error.response().text().ok()?;
///     text.contains("insufficient_quota").then_some(Verdict::Fatal)
/// }
///
/// let resilience = Resilience::default().reads(|preset| preset.extend(out_of_credit));
/// ```
#[derive(Debug, thiserror::Error)]
#[error("{}", .0.status.canonical_reason().unwrap_or("an unknown status"))]
pub struct StatusError(pub(super) Response);

impl StatusError {
    /// The response, with as much of its body as could be read.
    pub fn response(&self) -> &Response {
        &self.0
    }
}
