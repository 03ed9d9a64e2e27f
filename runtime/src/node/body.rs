//! What the engine calls, whether it came from an attribute or was written by hand.

use std::borrow::Borrow;
use std::marker::PhantomData;

use crate::call::Worker;
use crate::failure::Failure;
use crate::flow::Terms;
use crate::run::{Context, Draft, Setup};

/// The function and state of a node of kind `K`. The attributes implement it.
pub trait Body<K>: Send + Sized + 'static {
    /// What the function takes, behind the `&` if it borrows.
    type Item: ?Sized + 'static;
    /// Whether it borrows or owns its item.
    type Pass: Pass<Self::Item>;
    /// What it returns when it succeeds.
    type Output: Send + 'static;

    #[doc(hidden)]
    const NEVER_WAITS: bool = false;

    #[doc(hidden)]
    fn call<'a>(
        &'a mut self,
        item: <Self::Pass as Pass<Self::Item>>::Arg<'a>,
        cx: &'a Context,
    ) -> impl Future<Output = Result<Self::Output, Failure>> + Send + 'a;

    #[doc(hidden)]
    fn bytes_from(&self) -> Option<BytesFrom<Self::Pass, Self::Item>> {
        None
    }

    #[doc(hidden)]
    fn draft_from(&self) -> Option<DraftFrom<Self::Pass, Self::Item>> {
        None
    }

    #[doc(hidden)]
    fn fork(&self) -> Option<Self>;

    #[doc(hidden)]
    fn open(&mut self, setup: &Setup) -> impl Future<Output = Result<(), Failure>> + Send;

    #[doc(hidden)]
    fn close(&mut self, completed: bool) -> impl Future<Output = Result<(), Failure>> + Send;
}

/// Gives the bytes of the items of a batch, from a given item on.
pub(super) type BytesFrom<P, Item> =
    Box<dyn for<'a> FnMut(<P as Pass<Item>>::Arg<'a>, usize) -> usize + Send>;

/// Like [`BytesFrom`], and also adds those items to a draft.
pub(super) type DraftFrom<P, Item> = (
    Box<dyn for<'a> FnMut(&mut Draft, <P as Pass<Item>>::Arg<'a>, usize) -> usize + Send>,
    Terms,
);

/// How an item reaches a function.
pub trait Pass<Item: ?Sized>: 'static {
    /// What the function is handed.
    type Arg<'a>: Send;
}

/// The function borrows its item.
#[derive(Debug)]
pub enum Borrowed {}

/// The function owns its item.
#[derive(Debug)]
pub enum Owned {}

impl<Item: ?Sized + Sync + 'static> Pass<Item> for Borrowed {
    type Arg<'a> = &'a Item;
}

impl<Item: Send + 'static> Pass<Item> for Owned {
    type Arg<'a> = &'a mut Option<Item>;
}

#[diagnostic::on_unimplemented(
    message = "this node takes `{Item}`, but it would be given `{Self}`",
    label = "takes `{Item}`",
    note = "to unpack an `Option` or a `Vec`, put `.flatten()` before the node; to convert another type, `.map(..)`",
    note = "a node that takes `&[T]` needs the option `batch = 100`, or `.batch(size, linger)` before it, but not both",
    note = "a dead-letter sink takes `DeadLetter<T>`, and a left join `Option<&R>`",
    note = "for a future or a `Result` from `.map(..)`, move the work into a `#[transform]` function, and write `.then(work())`",
    note = "the item is the function's first parameter: `&T` accepts anything that is `Borrow<T>`, and `T` only `T`"
)]
pub trait Fits<Item: ?Sized, P: Pass<Item>>: Send + Sized + 'static {
    fn pass(held: &mut Option<Self>) -> P::Arg<'_>;

    fn view(&self) -> &Item;
}

#[diagnostic::do_not_recommend]
impl<T, Item> Fits<Item, Borrowed> for T
where
    T: Borrow<Item> + Send + 'static,
    Item: ?Sized + Sync + 'static,
{
    #[inline]
    fn pass(held: &mut Option<T>) -> &Item {
        T::borrow(held.as_ref().expect("a call has its item"))
    }

    fn view(&self) -> &Item {
        self.borrow()
    }
}

#[diagnostic::do_not_recommend]
impl<T: Send + 'static> Fits<T, Owned> for T {
    #[inline]
    fn pass(held: &mut Option<T>) -> &mut Option<T> {
        held
    }

    fn view(&self) -> &T {
        self
    }
}

/// A body, once the type of its input is known.
pub(crate) struct Bound<K, B, In> {
    body: B,
    open: bool,
    types: PhantomData<fn(K, In)>,
}

impl<K, B, In> Bound<K, B, In> {
    pub(crate) fn new(body: B) -> Self {
        Self {
            body,
            open: false,
            types: PhantomData,
        }
    }
}

impl<K: 'static, B: Body<K>, In: Fits<B::Item, B::Pass>> Worker for Bound<K, B, In> {
    type In = In;
    type Out = B::Output;

    const NEVER_WAITS: bool = B::NEVER_WAITS;

    #[inline]
    fn call<'a>(
        &'a mut self,
        item: &'a mut Option<In>,
        cx: &'a Context,
    ) -> impl Future<Output = Result<B::Output, Failure>> + Send + 'a {
        self.body.call(In::pass(item), cx)
    }

    fn size_of(item: &In) -> usize {
        size_of_val(item.view())
    }

    fn fork(&self) -> Option<Self> {
        self.body.fork().map(Self::new)
    }

    async fn open(&mut self, setup: &Setup) -> Result<(), Failure> {
        self.body.open(setup).await?;
        self.open = true;
        Ok(())
    }

    async fn close(&mut self, completed: bool) -> Result<(), Failure> {
        if std::mem::take(&mut self.open) {
            self.body.close(completed).await?;
        }
        Ok(())
    }
}
