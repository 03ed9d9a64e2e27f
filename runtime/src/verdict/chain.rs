//! Walks the causes of an error, including those that `source()` passes over.

use std::error::Error;
use std::sync::Arc;
use std::{io, iter};

use super::mark::Stamp;
use super::{Classify, Verdict};

type Link<'a> = &'a (dyn Error + 'static);

/// Lets a type that derives `Classify` be found behind `dyn Error`.
pub struct Registration(for<'a> fn(Link<'a>) -> Option<&'a dyn Classify>);

impl Registration {
    /// The registration of `E`.
    pub const fn of<E: Error + Classify + 'static>() -> Self {
        Self(|error| Some(error.downcast_ref::<E>()?))
    }
}

inventory::collect!(Registration);

fn as_classify(error: Link<'_>) -> Option<&dyn Classify> {
    if let Some(stamp) = error.downcast_ref::<Stamp>() {
        return Some(stamp);
    }
    inventory::iter::<Registration>
        .into_iter()
        .find_map(|registration| registration.0(error))
}

pub(super) fn declared(error: Link<'_>) -> Option<Verdict> {
    as_classify(error)?.classify()
}

pub(super) fn as_io(error: Link<'_>) -> Option<&io::Error> {
    let shared = || error.downcast_ref::<Arc<io::Error>>().map(Arc::as_ref);
    error.downcast_ref().or_else(shared)
}

/// `error` and each of its causes, outermost first.
pub(crate) fn links(error: Link<'_>) -> impl Iterator<Item = Link<'_>> {
    iter::successors(Some(error), |&error| match as_io(error) {
        // `io::Error::source` skips the error that it wraps.
        Some(io) => io.get_ref().map(|inner| inner as Link<'_>),
        None => as_classify(error)
            .and_then(Classify::wrapped)
            .or_else(|| error.source()),
    })
}
