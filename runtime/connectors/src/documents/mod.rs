//! What the document stores share: a client, a source that reads page by page and resumes, and a sink
//! with an outcome for each document.
//!
//! `mongodb::MongoDb` and `cosmos::Cosmos` are each a [`Client`].

#![allow(
    unreachable_pub,
    reason = "the traits that a store implements bound public types, and cannot be named outside the crate"
)]

mod client;
mod sink;
mod source;

use std::borrow::Cow;
use std::error::Error as StdError;

use futures_util::future::BoxFuture;
use steadline::{Summary, Verdict};

pub(crate) use self::client::Store;
pub use self::client::{Builder, Client, Collection};
pub use self::sink::DocumentSink;
pub(crate) use self::sink::{Refused, Writer};
pub(crate) use self::source::Reader;
pub use self::source::{DocumentSource, Query};
use crate::Error;

/// A driver's futures nest so deeply that a user's crate could pass rustc's limit on recursion, unless
/// their types are hidden.
fn boxed<'a, T>(future: impl Future<Output = T> + Send + 'a) -> BoxFuture<'a, T> {
    Box::pin(future)
}

/// The error of a document that is at fault.
pub(crate) fn flawed(problem: impl Into<Cow<'static, str>>) -> Error {
    Error::new(Verdict::Permanent, problem)
}

/// An error that says `words`, since the text of its `cause` can quote a document.
pub(crate) fn described(
    verdict: Verdict,
    words: impl Into<Cow<'static, str>>,
    cause: impl StdError + Send + Sync + 'static,
) -> Error {
    Error::of(verdict, Summary::new(words).of(cause))
}
