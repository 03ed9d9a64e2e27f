//! Holds a `#[setup]` parameter, and opens and closes it.

use std::sync::Arc;

use super::params::{Exclusive, Fitting, Params, Rival, Shared};
use crate::failure::Failure;
use crate::run::BoxFuture;

/// Has the compiler read a closure as `FnMut`, and so point at any value that it gives away.
pub trait Repeatable: FnMut() -> Self::Made {
    type Made;
}

impl<T, F: FnMut() -> T> Repeatable for F {
    type Made = T;
}

/// What opens a `#[setup]` resource: a closure such as `|| async { … }`.
#[diagnostic::on_unimplemented(
    message = "`#[setup]` needs a closure that opens a `{R}`",
    label = "expected a closure whose future gives `Result<{R}, {E}>`",
    note = "a resource may be opened more than once, so write `|| async {{ … }}`",
    note = "the future may have another error, if that converts into `{E}`"
)]
pub trait Open<R, E, How>: Repeatable + Send + 'static {
    #[doc(hidden)]
    fn open(&mut self) -> BoxFuture<Result<R, E>>;
}

#[diagnostic::do_not_recommend]
impl<R, E, F, Fut, Cause> Open<R, E, Fitting> for F
where
    F: FnMut() -> Fut + Send + 'static,
    Fut: Future<Output = Result<R, Cause>> + Send + 'static,
    Cause: Into<E>,
{
    fn open(&mut self) -> BoxFuture<Result<R, E>> {
        let opening = self();
        Box::pin(async { opening.await.map_err(Into::into) })
    }
}

#[diagnostic::do_not_recommend]
impl<R, E, F: Rival> Open<R, E, ()> for F {
    fn open(&mut self) -> BoxFuture<Result<R, E>> {
        unreachable!("there is no rival")
    }
}

/// What `#[setup(close = …)]` names.
#[diagnostic::on_unimplemented(
    message = "this cannot close a `{R}`",
    label = "expected an `async fn({R}, bool)`",
    note = "it is given the resource, and whether the run completed",
    note = "it returns nothing, or a `Result<(), _>` whose error converts into the node's"
)]
pub trait Close<R, E>: Send + 'static {
    fn close(&self, resource: R, completed: bool) -> BoxFuture<Result<(), E>>;
}

#[diagnostic::do_not_recommend]
impl<R, E, F, Fut> Close<R, E> for F
where
    F: Fn(R, bool) -> Fut + Send + 'static,
    Fut: Future<Output: Closing<E>> + Send + 'static,
{
    fn close(&self, resource: R, completed: bool) -> BoxFuture<Result<(), E>> {
        let closing = self(resource, completed);
        Box::pin(async { closing.await.into_result() })
    }
}

/// What a `close` function may return.
pub trait Closing<E> {
    fn into_result(self) -> Result<(), E>;
}

impl<E> Closing<E> for () {
    fn into_result(self) -> Result<(), E> {
        Ok(())
    }
}

impl<E, Cause: Into<E>> Closing<E> for Result<(), Cause> {
    fn into_result(self) -> Result<(), E> {
        self.map_err(Into::into)
    }
}

/// How an open resource is held: [`Shared`] for `&R`, [`Exclusive`] for `&mut R`.
pub trait Holder: Params {
    type Value: Send + 'static;

    fn hold(value: Self::Value) -> Self;

    /// `None` if a call that could not be interrupted is still using it.
    fn release(self) -> Option<Self::Value>;
}

impl<R: Send + Sync + 'static> Holder for Shared<R> {
    type Value = R;

    fn hold(value: R) -> Self {
        Self::new(value)
    }

    fn release(self) -> Option<R> {
        Arc::into_inner(self.0)
    }
}

impl<R: Send + 'static> Holder for Exclusive<R> {
    type Value = R;

    fn hold(value: R) -> Self {
        Self(value)
    }

    fn release(self) -> Option<R> {
        Some(self.0)
    }
}

type Opener<R> = Box<dyn FnMut() -> BoxFuture<Result<R, Failure>> + Send>;
type Closer<R> = Box<dyn Fn(R, bool) -> BoxFuture<Result<(), Failure>> + Send>;

/// `#[setup]`. A fork has the resource, and cannot open or close it.
pub struct Resource<H: Holder> {
    held: Option<H>,
    opener: Option<Opener<H::Value>>,
    closer: Option<Closer<H::Value>>,
}

impl<H: Holder> Resource<H> {
    /// A resource that is not yet open. `judge` gives an error its verdict.
    pub fn new<E: 'static, How>(
        mut opener: impl Open<H::Value, E, How>,
        judge: fn(E) -> Failure,
    ) -> Self {
        Self {
            held: None,
            opener: Some(Box::new(move || {
                let opening = opener.open();
                Box::pin(async move { opening.await.map_err(judge) })
            })),
            closer: None,
        }
    }

    /// Adds its `close` function.
    #[must_use]
    pub fn closed_by<E: 'static>(
        mut self,
        close: impl Close<H::Value, E>, // Write `async fn(resource: R, completed: bool)`.
        judge: fn(E) -> Failure,
    ) -> Self {
        self.closer = Some(Box::new(move |value, completed| {
            let closing = close.close(value, completed);
            Box::pin(async move { closing.await.map_err(judge) })
        }));
        self
    }

    /// The open resource.
    #[inline]
    pub fn opened(&mut self) -> &mut H {
        self.held
            .as_mut()
            .expect("a node is set up before any call")
    }
}

impl<H: Holder> Params for Resource<H> {
    fn fork(&self) -> Option<Self> {
        Some(Self {
            held: Some(self.held.as_ref()?.fork()?),
            opener: None,
            closer: None,
        })
    }

    async fn open(&mut self) -> Result<(), Failure> {
        if let Some(opener) = &mut self.opener {
            self.held = Some(H::hold(opener().await?));
        }
        Ok(())
    }

    async fn close(&mut self, completed: bool) -> Result<(), Failure> {
        let value = self.held.take().and_then(H::release);
        let closing = value.and_then(|value| Some(self.closer.as_ref()?(value, completed)));
        match closing {
            Some(closing) => closing.await,
            None => Ok(()),
        }
    }
}
