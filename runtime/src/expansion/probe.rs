//! Asks the compiler what a user's type can do.
//!
//! Each question is a method of [`Probe`] with a bound. Where the bound does not hold, the call
//! falls through `Deref` to the method of the same name on [`Otherwise`].

use std::error::Error;
use std::marker::PhantomData;
use std::ops::Deref;

use super::checks::{CloneForRetry, NotAResult};
use super::function::{Maker, Unfit};
use super::params::{Fitting, Rival};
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
#[diagnostic::on_unimplemented(message = "`{Self}` is named like a `Result`, but is not one")]
pub trait Returned<const IS_RESULT: bool = true> {
    /// The value.
    type Ok;
    /// The error.
    type Error;

    /// The same value, as a `Result`.
    fn into_result(self) -> Result<Self::Ok, Self::Error>;
}

#[diagnostic::do_not_recommend]
impl<T, E> Returned for Result<T, E> {
    type Ok = T;
    type Error = E;

    #[inline]
    fn into_result(self) -> Self {
        self
    }
}

#[diagnostic::do_not_recommend]
impl<T> Returned<false> for T {
    type Ok = T;
    type Error = super::BoxError;

    #[inline]
    fn into_result(self) -> Result<T, Self::Error> {
        Ok(self)
    }
}

/// The answer for a type whose [`Probe`] has no constant of this name.
pub trait NoResult {
    /// It is not a `Result`.
    const IS_RESULT: bool = false;
}

impl<T> NoResult for Probe<T> {}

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

    pub fn hand_over<S: Clone>(self, held: &mut Option<S>) -> Result<S, Failure> {
        Moves.hand_over(&mut held.clone())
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

    /// A source's state, which a node retry that is set at run time may ask for again.
    pub fn hand_over<S>(self, held: &mut Option<S>) -> Result<S, Failure> {
        let problem = "a source that consumed an argument cannot be retried: take it by `&mut`";
        held.take().ok_or_else(|| Failure::stated(problem))
    }
}

type Own<E> = fn(&E) -> Option<&dyn Classify>;

#[diagnostic::on_unimplemented(
    message = "a classifier here must be a `fn(&{E}) -> Option<Verdict>`",
    label = "it is given this function's own error",
    note = "to judge a cause of another type, find it with `error.downcast_ref()`"
)]
pub trait Classifier<E, How>: FnOnce(&E) -> Option<Verdict> {}

#[diagnostic::do_not_recommend]
impl<E, F: FnOnce(&E) -> Option<Verdict>> Classifier<E, Fitting> for F {}

#[diagnostic::do_not_recommend]
impl<E, F: FnOnce(&E) -> Option<Verdict> + Rival> Classifier<E, ()> for F {}

/// Gives a node's error its verdict.
pub fn failure<E: AnyError<Kind>, Kind, How>(
    error: E,
    _kind: PhantomData<Kind>,
    own: Own<E>,
    classifier: impl Classifier<E, How>,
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
    /// It is a `Result`.
    pub const IS_RESULT: bool = true;

    /// Compiles if an owned item can be kept, for the failures that this type can hold.
    pub fn must_clone<Item: CloneForRetry>(&self) {}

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

    pub fn must_clone<Item>(&self) {}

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
