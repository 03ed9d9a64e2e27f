//! Looks through a driver's error.

use std::error::Error;
use std::{io, iter};

pub(crate) type Cause<'a> = &'a (dyn Error + 'static);

/// `error` and all below it, including what an `io::Error` wraps, which `source` passes over.
pub(crate) fn causes(error: Cause<'_>) -> impl Iterator<Item = Cause<'_>> {
    iter::successors(Some(error), |&it| match it.downcast_ref::<io::Error>() {
        Some(io) => io.get_ref().map(|inner| inner as Cause<'_>),
        None => it.source(),
    })
}

/// The outermost of them that is an `E`.
pub(crate) fn find_cause<E: Error + 'static>(error: Cause<'_>) -> Option<&E> {
    causes(error).find_map(|it| it.downcast_ref())
}
