//! Finds the error in a field of a type that derives `Classify`, if the field holds one.
//!
//! Each type here knows one way in which a field can hold an error. Where its bound does not hold,
//! a call of `error` falls through `Deref` to the next.

use std::error::Error;
use std::ops::Deref;

use crate::failure::DynError;

type Found<'a> = Option<&'a (dyn Error + 'static)>;

/// A field that may hold an error.
pub struct Field<'a, T>(Wrapper<'a, T>);
pub struct Wrapper<'a, T>(Plain<'a, T>);
pub struct Plain<'a, T>(&'a T);
pub struct NoError;

impl<'a, T> Field<'a, T> {
    /// Looks at `field`.
    pub fn new(field: &'a T) -> Self {
        Self(Wrapper(Plain(field)))
    }
}

impl<'a, E: Error + 'static> Field<'a, Option<E>> {
    /// The error that the field holds.
    pub fn error(&self) -> Found<'a> {
        Some(self.0.0.0.as_ref()?)
    }
}

impl<'a, T: AsRef<DynError>> Wrapper<'a, T> {
    pub fn error(&self) -> Found<'a> {
        Some(T::as_ref(self.0.0))
    }
}

impl<'a, E: Error + 'static> Plain<'a, E> {
    pub fn error(&self) -> Found<'a> {
        Some(self.0)
    }
}

impl NoError {
    pub fn error(&self) -> Found<'static> {
        None
    }
}

impl<'a, T> Deref for Field<'a, T> {
    type Target = Wrapper<'a, T>;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl<'a, T> Deref for Wrapper<'a, T> {
    type Target = Plain<'a, T>;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl<T> Deref for Plain<'_, T> {
    type Target = NoError;

    fn deref(&self) -> &NoError {
        &NoError
    }
}
