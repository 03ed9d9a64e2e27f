//! Holds what a node's constructor was given, one holder for each parameter, in a nested pair.

use std::borrow::Borrow;
use std::future::ready;
use std::sync::Arc;

use crate::engine::BoxFuture;
use crate::failure::{Failure, catch_panic};

pub trait Params: Send + Sized + 'static {
    /// The same state for another call that runs at the same time, if it can be shared.
    fn fork(&self) -> Option<Self>;

    fn open(&mut self) -> impl Future<Output = Result<(), Failure>> + Send {
        ready(Ok(()))
    }

    fn close(&mut self, _completed: bool) -> impl Future<Output = Result<(), Failure>> + Send {
        ready(Ok(()))
    }
}

impl Params for () {
    fn fork(&self) -> Option<Self> {
        Some(())
    }
}

impl<First: Params, Rest: Params> Params for (First, Rest) {
    fn fork(&self) -> Option<Self> {
        Some((self.0.fork()?, self.1.fork()?))
    }

    async fn open(&mut self) -> Result<(), Failure> {
        self.0.open().await?;
        let opened = catch_panic(self.1.open()).await.flatten();
        if opened.is_err() {
            // The failure to open is the one worth reporting.
            _ = self.0.close(false).await;
        }
        opened
    }

    async fn close(&mut self, completed: bool) -> Result<(), Failure> {
        let rest = catch_panic(self.1.close(completed)).await.flatten();
        let first = self.0.close(completed && rest.is_ok()).await;
        rest.and(first)
    }
}

/// `&S` or `&self`.
pub struct Shared<B>(Arc<B>);

impl<B> Shared<B> {
    /// Holds `state`.
    pub fn new(state: B) -> Self {
        Self(Arc::new(state))
    }

    /// The argument for one call.
    #[inline]
    pub fn get<S: ?Sized>(&self) -> &S
    where
        B: Borrow<S>,
    {
        B::borrow(&self.0)
    }
}

impl<B: Send + Sync + 'static> Params for Shared<B> {
    fn fork(&self) -> Option<Self> {
        Some(Self(self.0.clone()))
    }
}

/// `&mut S` or `&mut self`.
pub struct Exclusive<S>(S);

impl<S> Exclusive<S> {
    /// Holds `state`.
    pub fn new(state: S) -> Self {
        Self(state)
    }

    /// The argument for one call.
    #[inline]
    pub fn get(&mut self) -> &mut S {
        &mut self.0
    }
}

impl<S: Send + 'static> Params for Exclusive<S> {
    fn fork(&self) -> Option<Self> {
        None
    }
}

#[diagnostic::on_unimplemented(
    message = "`{Self}` is taken by value, so each call needs its own copy, but it is not `Clone`",
    label = "cloned for each call",
    note = "take `&{Self}` to share it between calls, or `&mut {Self}` to change it"
)]
pub trait CloneForEachCall: Sized {
    fn copy(&self) -> Self;
}

#[diagnostic::do_not_recommend]
impl<S: Clone> CloneForEachCall for S {
    fn copy(&self) -> Self {
        self.clone()
    }
}

/// `S`.
pub struct Cloned<S> {
    value: S,
    /// Kept here so that only `cloned` has the bound, and a missing `Clone` is one error.
    copy: fn(&S) -> S,
}

/// Holds `value`.
pub fn cloned<S: CloneForEachCall>(value: S) -> Cloned<S> {
    let copy = S::copy;
    Cloned { value, copy }
}

impl<S> Cloned<S> {
    /// The argument for one call.
    #[inline]
    pub fn get(&self) -> S {
        (self.copy)(&self.value)
    }
}

impl<S: Send + 'static> Params for Cloned<S> {
    fn fork(&self) -> Option<Self> {
        let value = self.get();
        Some(Self { value, ..*self })
    }
}

/// What opens a `#[setup]` resource: a closure such as `|| async { … }`.
#[diagnostic::on_unimplemented(
    message = "this does not open a `{R}`",
    label = "expected a closure whose future gives `Result<{R}, _>`",
    note = "a `#[setup]` resource may be opened more than once, so write `|| async {{ … }}`",
    note = "its error must convert into `{E}`"
)]
pub trait Open<R, E>: Send + 'static {
    #[doc(hidden)]
    fn open(&mut self) -> BoxFuture<Result<R, E>>;
}

#[diagnostic::do_not_recommend]
impl<R, E, F, Fut, Cause> Open<R, E> for F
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

/// What a `close` function may return.
#[diagnostic::on_unimplemented(
    message = "a `close` function cannot return `{Self}`",
    note = "return nothing, or a `Result<(), _>` whose error converts into `{E}`"
)]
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
    pub fn new<E: 'static>(mut opener: impl Open<H::Value, E>, judge: fn(E) -> Failure) -> Self {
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
    pub fn closed_by<E: 'static, F>(
        mut self,
        close: impl Fn(H::Value, bool) -> F + Send + 'static,
        judge: fn(E) -> Failure,
    ) -> Self
    where
        F: Future<Output: Closing<E>> + Send + 'static,
    {
        self.closer = Some(Box::new(move |value, completed| {
            let closing = close(value, completed);
            Box::pin(async move { closing.await.into_result().map_err(judge) })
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
