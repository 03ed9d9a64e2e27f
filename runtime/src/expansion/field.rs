//! Finds the error in a field of a type that derives `Classify`, if the field holds one.
//!
//! Called on `&&&Field`, the implementation with the most `&` whose bound holds is chosen.

use std::error::Error;

use crate::cause::DynError;

type Wrapped<'a> = Option<&'a (dyn Error + 'static)>;

/// A field that may hold an error.
pub struct Field<'a, T>(pub &'a T);

pub trait IsError<'a> {
    fn wrapped_error(&self) -> Wrapped<'a>;
}

impl<'a, T: Error + 'static> IsError<'a> for &&Field<'a, T> {
    fn wrapped_error(&self) -> Wrapped<'a> {
        Some(self.0)
    }
}

pub trait WrapsError<'a> {
    fn wrapped_error(&self) -> Wrapped<'a>;
}

impl<'a, T: AsRef<DynError>> WrapsError<'a> for &Field<'a, T> {
    fn wrapped_error(&self) -> Wrapped<'a> {
        Some(T::as_ref(self.0))
    }
}

pub trait IsNoError<'a> {
    fn wrapped_error(&self) -> Wrapped<'a> {
        None
    }
}

impl<'a, T> IsNoError<'a> for Field<'a, T> {}

/// The traits that hold `wrapped_error`, without their names.
pub mod wrappers {
    pub use super::{IsError as _, IsNoError as _, WrapsError as _};
}
