//! Holds what a node's constructor was given, one holder for each parameter, in a nested pair.

use std::borrow::Borrow;
use std::future::ready;
use std::sync::Arc;

use crate::failure::{Failure, catch_panic};

pub trait Params: Send + Sized + 'static {
    const NEVER_WAITS: bool = false;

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

/// Ends the pairs of a plain function, in the place of `()`.
pub struct NeverWaits;

impl Params for NeverWaits {
    const NEVER_WAITS: bool = true;

    fn fork(&self) -> Option<Self> {
        Some(Self)
    }
}

impl<First: Params, Rest: Params> Params for (First, Rest) {
    const NEVER_WAITS: bool = Rest::NEVER_WAITS;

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

/// Inferred only if a constructor's argument fits. Until then the node's type is unknown.
pub trait Proof {
    /// `N` again.
    type Then<N>;

    /// Returns `node`.
    fn then<N>(node: N) -> Self::Then<N>;

    /// `S` again. The next argument must hold this, so it is checked only if this one fits.
    type Next<S: ?Sized>: ?Sized;

    /// Returns `state`.
    fn next<S: ?Sized>(state: &Self::Next<S>) -> &S;
}

/// The proof for an argument that fits as it is, or for the assertions in the constant.
pub struct Fitting<const ASSERTED: u32 = 0>;

impl Proof for Fitting {
    type Then<N> = N;
    type Next<S: ?Sized> = S;

    fn then<N>(node: N) -> N {
        node
    }

    #[inline]
    fn next<S: ?Sized>(state: &S) -> &S {
        state
    }
}

/// Nothing has this trait. With a single implementation to choose from, the compiler would infer a
/// [`Proof`] before it had checked the bounds.
pub trait Rival: FnMut() -> std::future::Pending<()> + Send + Sync + 'static {}

/// What a constructor takes for `&S`: any `Borrow<S>` that threads can share.
#[diagnostic::on_unimplemented(
    message = "this argument must hold a `{S}` that threads can share, but it is `{Self}`",
    label = "the node takes `&{S}` here",
    note = "if `{S}` is the node's item, make it the function's first parameter: the constructor takes those after it, in order",
    note = "otherwise pass the value, a clone or an `Arc`, with no `&`; a `Result` needs `?` first, and a future `.await`",
    note = "for `&str`, pass a `String`; for `&dyn Trait`, `Arc::new(value)`"
)]
pub trait Holds<S: ?Sized, How, const KEY: u32>: Send + Sync {
    #[doc(hidden)]
    fn lend(&self) -> &S;
}

#[diagnostic::do_not_recommend]
impl<S: ?Sized, B: Borrow<S> + Send + Sync, const KEY: u32> Holds<S, Fitting, KEY> for B {
    #[inline]
    fn lend(&self) -> &S {
        self.borrow()
    }
}

#[diagnostic::do_not_recommend]
impl<S: ?Sized, B: Rival, const KEY: u32> Holds<S, (), KEY> for B {
    fn lend(&self) -> &S {
        unreachable!("there is no rival")
    }
}

/// `&S` or `&self`.
pub struct Shared<B>(pub(super) Arc<B>);

impl<B> Shared<B> {
    /// Holds `state`.
    pub fn new(state: B) -> Self {
        Self(Arc::new(state))
    }

    /// The argument for one call.
    #[inline]
    pub fn get(&self) -> &B {
        &self.0
    }
}

impl<B: Send + Sync + 'static> Params for Shared<B> {
    fn fork(&self) -> Option<Self> {
        Some(Self(self.0.clone()))
    }
}

/// `&mut S` or `&mut self`.
pub struct Exclusive<S>(pub(super) S);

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
