//! A response that has been read to its end.

use std::fmt;

use bytes::Bytes;
use reqwest::header::HeaderMap;
use reqwest::{StatusCode, Url};
use serde::Deserialize;
use steadline::Verdict;

use super::error::Unreadable;
use super::{Error, json};

/// A whole response. Its `Debug` shows only the status and the size.
#[derive(Clone)]
pub struct Response {
    pub(super) status: StatusCode,
    pub(super) headers: HeaderMap,
    pub(super) url: Url,
    pub(super) body: Bytes,
}

impl Response {
    /// The status.
    pub fn status(&self) -> StatusCode {
        self.status
    }

    /// The headers.
    pub fn headers(&self) -> &HeaderMap {
        &self.headers
    }

    /// Where it came from, after any redirects.
    pub fn url(&self) -> &Url {
        &self.url
    }

    /// The body, decompressed if it came as gzip.
    pub fn bytes(&self) -> &Bytes {
        &self.body
    }

    /// The body as text.
    ///
    /// # Errors
    ///
    /// If it is not UTF-8, which is `Permanent`.
    pub fn text(&self) -> Result<&str, Error> {
        str::from_utf8(&self.body)
            .map_err(|_| unreadable(Verdict::Permanent, "the response is not UTF-8"))
    }

    /// The body as JSON.
    ///
    /// # Errors
    ///
    /// If it is not a `T`. The error says where, and quotes no value. It is `Permanent`, except that
    /// a 200 which is not JSON at all is `Transient`: a maintenance page is no item's fault.
    pub fn json<'a, T: Deserialize<'a>>(&'a self) -> Result<T, Error> {
        json::parse("the response", &self.body).map_err(|words| {
            match self.status == StatusCode::OK && json::document(&self.body).is_err() {
                true => unreadable(Verdict::Transient, words),
                false => unreadable(Verdict::Permanent, words),
            }
        })
    }
}

fn unreadable(verdict: Verdict, words: impl ToString) -> Error {
    Error::of(verdict, Unreadable(words.to_string()))
}

impl fmt::Debug for Response {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Response")
            .field("status", &self.status)
            .field("bytes", &self.body.len())
            .finish_non_exhaustive()
    }
}
