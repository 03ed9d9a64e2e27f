//! What the client adds to the shared error. No text here shows a path, a query, a header or a body.

use std::error::Error as StdError;
use std::fmt;
use std::time::Duration;

use reqwest::{Method, StatusCode};
use steadline::{Classify, Summary, Verdict};

use super::excerpt::Sent;
use super::{Error, Response};
use crate::kit::{Cause, causes};

impl Error {
    /// The response that the last attempt at an HTTP request failed with, if there was one.
    pub fn response(&self) -> Option<&Response> {
        self.downcast_ref::<Failed>()?.response.as_deref()
    }

    /// The status of that response.
    pub fn status(&self) -> Option<StatusCode> {
        self.response().map(Response::status)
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

/// The cause of an error in reading a response as text or JSON.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(super) struct Unreadable(pub(super) String);

/// A failed attempt.
#[derive(Debug, Classify)]
pub(super) struct Failed {
    pub(super) method: Method,
    pub(super) origin: String,
    pub(super) verdict: Verdict,
    pub(super) wait: Option<Duration>,
    pub(super) response: Option<Box<Response>>,
    pub(super) sent: Sent,
    pub(super) source: Box<Summary>,
}

impl Failed {
    pub(super) fn with(self, response: Response, request: &reqwest::Request) -> Self {
        Self {
            response: Some(Box::new(response)),
            sent: Sent::by(request),
            ..self
        }
    }
}

impl fmt::Display for Failed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} to {}", self.method, self.origin)
    }
}

impl StdError for Failed {
    /// Only the root cause: those between say "error" in the words of each layer of the transport.
    /// Rules and `downcast_ref` still see them all.
    fn source(&self) -> Option<Cause<'_>> {
        causes(&*self.source).last()
    }
}
