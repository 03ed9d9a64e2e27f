//! Asks the compiler what a user's type can do.
//!
//! Each question is a method of [`Probe`] with a bound. Where the bound does not hold, the call
//! falls through `Deref` to the method of the same name on [`Otherwise`].

use std::error::Error;
use std::marker::PhantomData;
use std::ops::Deref;

use super::checks::NotAResult;
use super::function::{Maker, Unfit};
use crate::failure::{AnyError, Classify, Failure, Plain, Verdict, Wrapper};
use crate::run::Context;

/// Stands for the type `T`.
pub struct Probe<T>(PhantomData<fn() -> T>);

impl<T> Probe<T> {
    /// The probe of `T`.
    pub const NEW: Self = Self(PhantomData);

    /// The probe of `value`'s type.
    pub fn of(_value: &T) -> Self {
        Self::NEW
    }
}

/// The parts of a return type that is written without them, such as `io::Result<T>`.
#[diagnostic::on_unimplemented(message = "`{Self}` is named `Result`, but is not one")]
pub trait Returned {
    /// The value.
    type Ok;
    /// The error.
    type Error;
}

impl<T, E> Returned for Result<T, E> {
    type Ok = T;
    type Error = E;
}

/// An owned item that can be cloned for a call.
pub struct Clones;

/// An owned item that a call consumes.
pub struct Moves;

impl Clones {
    pub fn can_keep(&self) -> bool {
        true
    }

    #[inline]
    pub fn pass<T: Clone>(self, held: &mut Option<T>, cx: &Context) -> T {
        let item = if cx.keep_item {
            held.clone()
        } else {
            held.take()
        };
        item.expect("a call has its item")
    }
}

impl Moves {
    pub fn can_keep(&self) -> bool {
        false
    }

    #[inline]
    pub fn pass<T>(self, held: &mut Option<T>, _: &Context) -> T {
        held.take().expect("a call has its item")
    }
}

type Own<E> = fn(&E) -> Option<&dyn Classify>;

/// Gives a node's error its verdict.
pub fn failure<E: AnyError<Kind>, Kind>(
    error: E,
    _kind: PhantomData<Kind>,
    own: Own<E>,
    classifier: impl FnOnce(&E) -> Option<Verdict>,
) -> Failure {
    Failure::judged(error, own, classifier)
}

/// The classifier of a node that has none.
pub fn no_classifier<E>(_: &E) -> Option<Verdict> {
    None
}

impl<T: Clone> Probe<T> {
    /// What passes an owned item to a call.
    #[inline]
    pub fn keeper(&self) -> Clones {
        Clones
    }
}

impl<T, E> Probe<Result<T, E>> {
    /// Never compiles. `Written` is the type again, so that the error is shown there.
    pub fn cannot_fail<Written: NotAResult>(&self) {}
}

impl<Types: Send> Probe<Types> {
    /// What makes the body of a function with these types.
    pub fn maker(&self) -> Maker {
        Maker
    }
}

impl<E: Error> Probe<E> {
    /// Which kind of [`AnyError`] the type is.
    pub fn error_kind(&self) -> PhantomData<Plain> {
        PhantomData
    }
}

impl<E: Classify> Probe<E> {
    /// The way to the type's own verdicts.
    pub fn own_verdict(&self) -> Own<E> {
        |error| Some(error)
    }
}

/// The answers for a type that does not meet a question's bound.
pub struct Otherwise<T>(PhantomData<fn() -> T>);

impl<T> Deref for Probe<T> {
    type Target = Otherwise<T>;

    #[inline]
    fn deref(&self) -> &Otherwise<T> {
        &Otherwise(PhantomData)
    }
}

impl<T> Otherwise<T> {
    #[inline]
    pub fn keeper(&self) -> Moves {
        Moves
    }

    pub fn cannot_fail<Written>(&self) {}

    pub fn maker(&self) -> Unfit {
        Unfit
    }

    pub fn error_kind(&self) -> PhantomData<Wrapper> {
        PhantomData
    }

    pub fn own_verdict(&self) -> Own<T> {
        |_| None
    }
}
