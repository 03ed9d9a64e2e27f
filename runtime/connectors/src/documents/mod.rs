//! What the document stores share: a source that reads page by page and resumes, and a sink with an
//! outcome for each document. A store is a [`Reader`] and a [`Writer`].

#![allow(
    unreachable_pub,
    reason = "each store has a public name of its own for the nodes"
)]

mod sink;
mod source;

use std::borrow::Cow;
use std::error::Error as StdError;

use steadline::{ReadPolicy, Summary, Verdict};

pub(crate) use self::sink::{DocumentSink, Refused, Writer};
pub(crate) use self::source::{DocumentSource, Reader};
use crate::kit::{Connector, Unused, patient_read};
use crate::{Error, Resilience};

/// The `names` are those for opens, the source and the sink. Every write does no harm twice, so it is
/// repeated like a read.
pub(crate) fn preset<C>(names: [&'static str; 3], extra: C::Extra) -> Resilience<C>
where
    C: Connector<
            Opens = ReadPolicy,
            Source = ReadPolicy,
            Sink = ReadPolicy,
            Reads = Unused,
            Writes = Unused,
        >,
{
    let [opens, source, sink] = names.map(patient_read);
    Resilience {
        opens,
        source,
        sink,
        reads: Unused,
        writes: Unused,
        extra,
    }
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
