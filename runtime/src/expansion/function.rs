//! Makes a node's [`Body`] from its state and a closure that calls the annotated function.
//!
//! The closure is bounded twice: by `AsyncFn`, from which the compiler infers its arguments, and by
//! [`CallFn`], which can say that its future is `Send` for every lifetime.

use std::marker::PhantomData;

use super::params::Params;
use crate::failure::Failure;
use crate::node::{Body, Borrowed, Node, Owned, Pass, kind};
use crate::options::{Options, Role};
use crate::run::{Context, Setup};

pub trait CallFn<'a, P: 'a, Arg, Out>: Fn(&'a mut P, Arg, &'a Context) -> Self::Future {
    type Future: Future<Output = Result<Out, Failure>> + Send + 'a;
}

impl<'a, P: 'a, Arg, Out, F, Fut> CallFn<'a, P, Arg, Out> for F
where
    F: Fn(&'a mut P, Arg, &'a Context) -> Fut,
    Fut: Future<Output = Result<Out, Failure>> + Send + 'a,
{
    type Future = Fut;
}

struct Function<How, Item: ?Sized, Out, P, F> {
    params: P,
    call: F,
    types: PhantomData<fn(How, &Item) -> Out>,
}

impl<K, How, Item, Out, P, F> Body<K> for Function<How, Item, Out, P, F>
where
    How: Pass<Item>,
    Item: ?Sized + 'static,
    Out: Send + 'static,
    P: Params,
    F: for<'a> CallFn<'a, P, How::Arg<'a>, Out> + Copy + Send + 'static,
{
    type Item = Item;
    type Pass = How;
    type Output = Out;

    const NEVER_WAITS: bool = P::NEVER_WAITS;

    #[inline]
    fn call<'a>(
        &'a mut self,
        item: How::Arg<'a>,
        cx: &'a Context,
    ) -> impl Future<Output = Result<Out, Failure>> + Send + 'a {
        (self.call)(&mut self.params, item, cx)
    }

    fn fork(&self) -> Option<Self> {
        let params = self.params.fork()?;
        Some(Self { params, ..*self })
    }

    fn open(&mut self, _: &Setup) -> impl Future<Output = Result<(), Failure>> + Send {
        self.params.open()
    }

    fn close(&mut self, completed: bool) -> impl Future<Output = Result<(), Failure>> + Send {
        self.params.close(completed)
    }
}

/// Makes the body of a function whose types can cross threads.
pub struct Maker;

impl Maker {
    /// The body of a function that borrows its item.
    pub fn borrowed<K, Item, Out, P, F>(
        self,
        params: P,
        call: F,
    ) -> impl Body<K, Item = Item, Pass = Borrowed, Output = Out>
    where
        Item: ?Sized + Sync + 'static,
        Out: Send + 'static,
        P: Params,
        F: AsyncFn(&mut P, &Item, &Context) -> Result<Out, Failure> + Copy + Send + 'static,
        F: for<'a> CallFn<'a, P, &'a Item, Out>, // Drop a guard or `Rc` before `.await`.
    {
        let types = PhantomData;
        Function::<Borrowed, Item, Out, P, F> {
            params,
            call,
            types,
        }
    }

    /// The body of a function that owns its item, or of a source.
    pub fn owned<K, Item, Out, P, F>(
        self,
        params: P,
        call: F,
    ) -> impl Body<K, Item = Item, Pass = Owned, Output = Out>
    where
        Item: Send + 'static,
        Out: Send + 'static,
        P: Params,
        F: AsyncFn(&mut P, &mut Option<Item>, &Context) -> Result<Out, Failure>
            + Copy
            + Send
            + 'static,
        F: for<'a> CallFn<'a, P, &'a mut Option<Item>, Out>, // Drop a guard or `Rc` before `.await`.
    {
        let types = PhantomData;
        Function::<Owned, Item, Out, P, F> {
            params,
            call,
            types,
        }
    }

    /// The body of an aggregate or a join, whose item comes with a second argument.
    pub fn paired<K, How, Item, Out, P, F>(
        self,
        params: P,
        call: F,
    ) -> impl Body<K, Item = Item, Pass = How, Output = Out>
    where
        How: Pass<Item>,
        Item: ?Sized + 'static,
        Out: Send + 'static,
        P: Params,
        F: AsyncFn(&mut P, How::Arg<'_>, &Context) -> Result<Out, Failure> + Copy + Send + 'static,
        F: for<'a> CallFn<'a, P, How::Arg<'a>, Out>, // Drop a guard or `Rc` before `.await`.
    {
        let types = PhantomData;
        Function::<How, Item, Out, P, F> {
            params,
            call,
            types,
        }
    }
}

/// Takes the place of [`Maker`] once a type has been reported as unfit. It asks nothing of the
/// types and its result fits anywhere, so the same mistake is not reported again.
pub struct Unfit;

#[expect(clippy::extra_unused_type_parameters, reason = "called like `Maker`")]
impl Unfit {
    pub fn borrowed<K, Item: ?Sized, Out, P, Any>(
        self,
        _: P,
        _: impl AsyncFn(&mut P, &Item, &Context) -> Result<Out, Failure>,
    ) -> Any {
        unreachable!("an unfit type does not compile")
    }

    pub fn owned<K, Item, Out, P, Any>(
        self,
        _: P,
        _: impl AsyncFn(&mut P, &mut Option<Item>, &Context) -> Result<Out, Failure>,
    ) -> Any {
        unreachable!("an unfit type does not compile")
    }

    pub fn paired<K, How: Pass<Item>, Item: ?Sized, Out, P, Any>(
        self,
        _: P,
        _: impl AsyncFn(&mut P, How::Arg<'_>, &Context) -> Result<Out, Failure>,
    ) -> Any {
        unreachable!("an unfit type does not compile")
    }
}

/// A kind of node that an attribute can make.
pub trait Kind {
    #[doc(hidden)]
    const ROLE: KindRole;
}

pub struct KindRole(Role);

impl Kind for kind::Source {
    const ROLE: KindRole = KindRole(Role::Source);
}

impl Kind for kind::Transform {
    const ROLE: KindRole = KindRole(Role::Transform);
}

impl Kind for kind::BatchTransform {
    const ROLE: KindRole = KindRole(Role::Transform);
}

impl Kind for kind::Sink {
    const ROLE: KindRole = KindRole(Role::Sink);
}

impl Kind for kind::BatchSink {
    const ROLE: KindRole = KindRole(Role::Sink);
}

impl Kind for kind::Aggregate {
    const ROLE: KindRole = KindRole(Role::Stateful);
}

impl Kind for kind::Join {
    const ROLE: KindRole = KindRole(Role::Stateful);
}

/// The node that an annotated function returns.
pub fn node<K: Kind, B, L>(
    name: &'static str,
    options: Options,
    can_keep_item: bool,
    letters: L,
    body: B,
) -> Node<K, B, L> {
    let mut node = Node::new(name, K::ROLE.0, options, body);
    node.settings.can_keep_item = can_keep_item;
    node.with_letters(letters)
}
