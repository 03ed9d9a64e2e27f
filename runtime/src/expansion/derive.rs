//! What `#[derive(Classify)]` calls.

use std::error::Error;
use std::time::Duration;

pub use crate::failure::Registration;
use crate::failure::{Classify, Verdict, judge};

/// The verdict of a variant that has none of its own.
pub fn classify(wrapped: &(dyn Error + 'static)) -> Option<Verdict> {
    judge(wrapped, None, || None)
}

#[diagnostic::on_unimplemented(
    message = "`Classify` is derived for errors, and `{Self}` is not one",
    label = "does not implement `std::error::Error`",
    note = "implement it, for example with `#[derive(Debug, thiserror::Error)]`"
)]
pub trait IsError {
    const REGISTRATION: Registration;
}

#[diagnostic::do_not_recommend]
impl<E: Error + Classify + 'static> IsError for E {
    const REGISTRATION: Registration = Registration::of::<E>();
}

/// Lets `E` be found behind `dyn Error`.
pub const fn register<E: IsError>() -> Registration {
    E::REGISTRATION
}

#[diagnostic::on_unimplemented(
    message = "a `throttled` wait cannot be a `{Self}`",
    label = "this field is named as the wait",
    note = "make it a `Duration`, or an `Option<Duration>` if the other side does not always say"
)]
pub trait Wait: Copy + Into<Option<Duration>> {}

#[diagnostic::do_not_recommend]
impl Wait for Duration {}
#[diagnostic::do_not_recommend]
impl Wait for Option<Duration> {}

/// The wait of a `Throttled` verdict.
pub fn wait<W: Wait>(field: &W) -> Option<Duration> {
    (*field).into()
}
