//! Walks the causes of an error, including those that `source()` passes over.

use std::error::Error;
use std::sync::Arc;
use std::{io, iter};

use super::mark::Stamp;
use super::{Classify, DynError, Verdict};

type Link<'a> = &'a (dyn Error + 'static);

/// Lets a type that derives `Classify` be found behind `dyn Error`.
pub struct Registration(for<'a> fn(Link<'a>) -> Option<&'a dyn Classify>);

impl Registration {
    /// The registration of `E`.
    pub const fn of<E: Error + Classify + 'static>() -> Self {
        Self(|error| Some(cast::<E>(error)?))
    }
}

inventory::collect!(Registration);

pub(super) fn as_classify(error: Link<'_>) -> Option<&dyn Classify> {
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

/// `downcast_ref` that sees into a `Box` or an `Arc`, whose `source()` passes over what it holds.
pub(crate) fn cast<E: Error + 'static>(error: Link<'_>) -> Option<&E> {
    (error.downcast_ref())
        .or_else(|| error.downcast_ref::<Box<E>>().map(Box::as_ref))
        .or_else(|| error.downcast_ref::<Arc<E>>().map(Arc::as_ref))
}

/// `error` and each of its causes, outermost first.
pub(crate) fn links(error: Link<'_>) -> impl Iterator<Item = Link<'_>> {
    iter::successors(Some(error), |&error| {
        if let Some(io) = cast::<io::Error>(error) {
            // `io::Error::source` skips the error that it wraps.
            io.get_ref().map(|inner| inner as Link<'_>)
        } else if let Some(shared) = error.downcast_ref::<Arc<DynError>>() {
            Some(&**shared)
        } else {
            (as_classify(error).and_then(Classify::wrapped)).or_else(|| error.source())
        }
    })
}
