//! Holds any kind of error so that it can still be downcast.
//!
//! `anyhow::Error` and `eyre::Report` lose their outermost type when converted to `Box<dyn Error>`,
//! so they are stored whole and reached through `AsRef`.

use std::any::Any;
use std::error::Error;
use std::sync::Arc;

pub(crate) type DynError = dyn Error + Send + Sync + 'static;

/// A stored error.
pub trait Cause: Any + Send + Sync {
    /// The error, as its own type.
    fn error(&self) -> &DynError;
}

impl dyn Cause {
    /// The value that was stored, if it is an `E`.
    pub(crate) fn original<E: 'static>(&self) -> Option<&E> {
        let any: &dyn Any = self;
        let plain = any.downcast_ref().map(|Plain(error)| error);
        plain.or_else(|| any.downcast_ref().map(|Wrapper(error)| error))
    }

    /// As [`Self::original`], if nothing else holds it.
    pub(crate) fn into_original<E: Send + Sync + 'static>(self: Arc<Self>) -> Option<E> {
        let any: Arc<dyn Any + Send + Sync> = self;
        match any.downcast() {
            Ok(plain) => Arc::into_inner(plain).map(|Plain(error)| error),
            Err(any) => Arc::into_inner(any.downcast().ok()?).map(|Wrapper(error)| error),
        }
    }
}

/// A `std::error::Error`, `anyhow::Error`, `eyre::Report` or `Box<dyn Error + Send + Sync>`.
///
/// `Kind` only tells the two implementations apart, and is always inferred.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not an error that can be classified",
    label = "not a `std::error::Error` that is `Send + Sync`",
    note = "whether a failure is retried is read from its type and its causes, on any thread",
    note = "use your own error type, `anyhow::Error`, `eyre::Report` or `Box<dyn Error + Send + Sync>`"
)]
pub trait AnyError<Kind>: Sized + Send + Sync + 'static {
    #[doc(hidden)]
    fn as_error(&self) -> &DynError;

    #[doc(hidden)]
    fn into_cause(self) -> impl Cause;
}

/// The kind of a type that implements `Error`.
pub struct Plain<E = ()>(E);

/// The kind of a type that wraps a `dyn Error`.
pub struct Wrapper<E = ()>(E);

#[diagnostic::do_not_recommend]
impl<E: Error + Send + Sync + 'static> AnyError<Plain> for E {
    fn as_error(&self) -> &DynError {
        self
    }

    fn into_cause(self) -> impl Cause {
        Plain(self)
    }
}

#[diagnostic::do_not_recommend]
impl<E: AsRef<DynError> + Send + Sync + 'static> AnyError<Wrapper> for E {
    fn as_error(&self) -> &DynError {
        self.as_ref()
    }

    fn into_cause(self) -> impl Cause {
        Wrapper(self)
    }
}

impl<E: AnyError<Plain>> Cause for Plain<E> {
    fn error(&self) -> &DynError {
        self.0.as_error()
    }
}

impl<E: AnyError<Wrapper>> Cause for Wrapper<E> {
    fn error(&self) -> &DynError {
        self.0.as_error()
    }
}
