//! Asks the compiler what a user's type can do.
//!
//! Each question is a method in two traits. Called on `&Probe<T>`, the one for `Probe<T>` is chosen
//! if its bound holds, and the one for `&Probe<T>` otherwise.

use std::error::Error;
use std::marker::PhantomData;

use crate::cause::{AnyError, Plain, Wrapper};
use crate::context::Context;
use crate::failure::Failure;
use crate::verdict::{Classify, Verdict};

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

#[diagnostic::on_unimplemented(
    message = "this node may need its item again after a failed call, but `{Self}` is not `Clone`",
    label = "each call consumes it",
    note = "take `&{Self}`: the node then keeps the item, and nothing is cloned",
    note = "or derive `Clone`; or do without item retry (`item_retry = off`), restarts, pauses, `split` and dead letters"
)]
pub trait CloneForRetry {}

#[diagnostic::do_not_recommend]
impl<T: Clone> CloneForRetry for T {}

/// Compiles if an owned item can be kept.
pub fn must_clone<T: CloneForRetry>() {}

pub struct HiddenResult<T>(PhantomData<T>);

pub struct NoResult;

#[diagnostic::on_unimplemented(
    message = "this return type is a `Result` under another name",
    label = "its errors would be passed on as items, and never retried",
    note = "a node can fail only if its return type ends in `Result`: write `Result<T, E>`, or a path such as `api::Result<T>`"
)]
pub trait NotAnAliasOfResult {}

#[diagnostic::do_not_recommend]
impl NotAnAliasOfResult for NoResult {}

/// Compiles if a return type that does not look like a `Result` is none.
pub fn must_not_be_result(_: impl NotAnAliasOfResult) {}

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

macro_rules! question {
    ($method:ident: $yes:ident [$($generics:tt)*] $type:ty => $if_yes:ty = $a:expr; $no:ident => $if_no:ty = $b:expr) => {
        #[doc(hidden)]
        pub trait $yes {
            type Answer;
            fn $method(&self) -> Self::Answer;
        }

        impl<$($generics)*> $yes for Probe<$type> {
            type Answer = $if_yes;

            #[inline]
            fn $method(&self) -> $if_yes {
                $a
            }
        }

        #[doc(hidden)]
        pub trait $no {
            type Answer;
            fn $method(&self) -> Self::Answer;
        }

        impl<T> $no for &Probe<T> {
            type Answer = $if_no;

            #[inline]
            fn $method(&self) -> $if_no {
                $b
            }
        }
    };
}

/// The traits that hold the questions, without their names.
pub mod probes {
    pub use super::{
        HasClassify as _, HasNoClassify as _, IsClone as _, IsError as _, IsNotClone as _,
        IsNotResult as _, IsResult as _, WrapsError as _,
    };
}

question!(keeper: IsClone [T: Clone] T => Clones = Clones; IsNotClone => Moves = Moves);
question!(
    result: IsResult [T, E] Result<T, E> => HiddenResult<Result<T, E>> = HiddenResult(PhantomData);
    IsNotResult => NoResult = NoResult
);
question!(
    error_kind: IsError [T: Error] T => PhantomData<Plain> = PhantomData;
    WrapsError => PhantomData<Wrapper> = PhantomData
);
question!(
    own_verdict: HasClassify [T: Classify] T => Own<T> = |error| Some(error);
    HasNoClassify => Own<T> = |_| None
);
