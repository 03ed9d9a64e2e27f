//! The conversion that `?` makes, with errors that say what to write.

#[diagnostic::on_unimplemented(
    message = "`?` cannot turn `{Cause}` into `{Self}`",
    label = "the function fails with `{Self}`",
    note = "if that is your own enum, give it a variant that keeps the error and its verdict: `#[error(transparent)] Call(#[from] {Cause})`",
    note = "or return `anyhow::Result`, which takes any error"
)]
pub trait HoldsError<Cause>: From<Cause> {}

#[diagnostic::do_not_recommend]
impl<Cause, E: From<Cause>> HoldsError<Cause> for E {}

#[diagnostic::on_unimplemented(
    message = "`?` needs a `Result` here, but this call gives `{Self}`",
    note = "for an `Option`, write `.ok_or(error)?`; after a call that cannot fail, leave `?` out"
)]
pub trait Fallible {
    type Value;
    type Error;

    fn result(self) -> Result<Self::Value, Self::Error>;
}

#[diagnostic::do_not_recommend]
impl<T, E> Fallible for Result<T, E> {
    type Value = T;
    type Error = E;

    #[inline]
    fn result(self) -> Self {
        self
    }
}

/// What an awaited call gives.
pub trait Awaited: Sized {
    /// Converts its error as `?` would, so that a `From` which notes its caller sees the same line.
    #[inline]
    #[track_caller]
    fn with_error<E>(self) -> Result<Self::Value, E>
    where
        Self: Fallible,
        E: HoldsError<Self::Error>,
    {
        Ok(self.result()?)
    }
}

impl<T> Awaited for T {}
