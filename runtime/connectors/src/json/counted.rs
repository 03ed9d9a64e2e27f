//! An error that is [counted](crate::refusals) as it is made.

use std::fmt::Display;

use serde::de::{Error, Expected, Unexpected};

use crate::refusals;

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(super) struct Counted<E>(pub(super) E);

impl<E: Error> Error for Counted<E> {
    fn custom<T: Display>(message: T) -> Self {
        refusals::note(None);
        Self(E::custom(message))
    }

    fn invalid_type(found: Unexpected<'_>, expected: &dyn Expected) -> Self {
        refusals::note(Some(expected));
        Self(E::invalid_type(found, expected))
    }

    fn invalid_value(found: Unexpected<'_>, expected: &dyn Expected) -> Self {
        refusals::note(Some(expected));
        Self(E::invalid_value(found, expected))
    }
}

#[inline]
pub(super) fn plain<T, E>(result: Result<T, Counted<E>>) -> Result<T, E> {
    result.map_err(|error| error.0)
}
