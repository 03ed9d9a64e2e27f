//! The traits for a node that is written without an attribute, as a library does.

use std::borrow::Cow;
use std::future::ready;

use super::body::{Body, Borrowed, BytesFrom, DraftFrom, Owned};
use super::{BatchSinkNode, Node, SinkNode, SourceNode, TransformNode, kind};
use crate::failure::Failure;
use crate::flow::Drafter;
use crate::options::{Options, Role};
use crate::run::{Context, Setup};
use crate::source::Output;

macro_rules! resources {
    () => {
        /// Opens the node's resources, before any source starts and again at each restart or node
        /// retry. After an error it may be called again, and [`close`](Self::close) is not.
        fn open(&mut self, setup: &Setup) -> impl Future<Output = Result<(), Failure>> + Send {
            let _ = setup;
            ready(Ok(()))
        }

        /// Closes them. `completed` says that the whole input went through and nothing has failed.
        fn close(&mut self, completed: bool) -> impl Future<Output = Result<(), Failure>> + Send {
            let _ = completed;
            ready(Ok(()))
        }
    };
}

macro_rules! fork {
    () => {
        /// Another handle on the same state and open resources, which `concurrency` above 1 needs.
        /// A fork is neither opened nor closed.
        fn fork(&self) -> Option<Self> {
            None
        }
    };
}

/// A source written by hand. [`SourceNode::source`] makes it a node.
pub trait Source: Send + Sized + 'static {
    /// What it sends.
    type Item: Send + 'static;
    /// The form in which it rejects a malformed record.
    type Raw: Send + 'static;

    /// Sends the whole input. It is called again only by node retry, if it has sent nothing.
    fn read(
        &mut self,
        out: &mut Output<Self::Item, Self::Raw>,
    ) -> impl Future<Output = Result<(), Failure>> + Send;

    resources!();
}

/// A transform written by hand. [`TransformNode::transform`] makes it a node.
///
/// ```
/// use steadline::{Context, Failure, Node, Pipeline, Transform};
///
/// struct Parse;
///
/// impl Transform for Parse {
///     type Item = str;
///     type Output = u32;
///
///     async fn call(&mut self, text: &str, _: &Context) -> Result<u32, Failure> {
///         Ok(text.parse()?)
///     }
/// }
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), steadline::RunError> {
/// let parse = Node::transform("parse", Parse).item_retry(5);
/// assert_eq!(Pipeline::iter(["1", "2"]).then(parse).collect().await?, [1, 2]);
/// # Ok(())
/// # }
/// ```
pub trait Transform: Send + Sized + 'static {
    /// What it borrows from each item.
    type Item: ?Sized + Sync + 'static;
    /// What it makes.
    type Output: Send + 'static;

    /// Whether a call that may have taken effect can be repeated.
    const IDEMPOTENT: bool = true;

    /// Makes one attempt at one item.
    fn call(
        &mut self,
        item: &Self::Item,
        cx: &Context,
    ) -> impl Future<Output = Result<Self::Output, Failure>> + Send;

    fork!();
    resources!();
}

/// A sink written by hand. [`SinkNode::sink`] makes it a node.
pub trait Sink: Send + Sized + 'static {
    /// What it borrows from each item.
    type Item: ?Sized + Sync + 'static;

    /// Writes one item. `Ok` settles it, so it must have been flushed.
    fn write(
        &mut self,
        item: &Self::Item,
        cx: &Context,
    ) -> impl Future<Output = Result<(), Failure>> + Send;

    fork!();
    resources!();
}

/// A sink of batches written by hand. [`BatchSinkNode::batch_sink`] makes it a node.
pub trait BatchSink: Send + Sized + 'static {
    /// What a batch holds.
    type Item: Sync + 'static;

    /// Whether a write is atomic, so that a batch that fails permanently can be bisected.
    const SPLIT: bool = false;

    /// About how many bytes an item takes to write. A batch stops growing once its items come to
    /// 8 MiB, however few they are. This is called for every item, so it should be quick.
    fn bytes(item: &Self::Item) -> usize {
        let _ = item;
        0
    }

    /// Takes the place of [`bytes`](Self::bytes) where an item's size depends on the sink. It is made
    /// before the sink is opened, and used only afterwards.
    fn scale(&self) -> impl FnMut(&Self::Item) -> usize + Send + use<Self> + 'static {
        Self::bytes
    }

    /// Has each batch encoded as its items arrive, for [`write`](Self::write) to take from
    /// [`Context::draft`]. It is made before the sink is opened, and used only afterwards.
    fn drafter(&self) -> Option<Drafter<Self::Item>> {
        None
    }

    /// Writes one batch. `Ok` settles its items, so they must have been flushed.
    fn write(
        &mut self,
        batch: &[Self::Item],
        cx: &Context,
    ) -> impl Future<Output = Result<(), Failure>> + Send;

    fork!();
    resources!();
}

macro_rules! forward_resources {
    ($trait:ident) => {
        fn open(&mut self, setup: &Setup) -> impl Future<Output = Result<(), Failure>> + Send {
            $trait::open(self, setup)
        }

        fn close(&mut self, completed: bool) -> impl Future<Output = Result<(), Failure>> + Send {
            $trait::close(self, completed)
        }
    };
}

macro_rules! borrowing_body {
    ($trait:ident::$method:ident($item:ty) -> $output:ty $(, $more:item)*) => {
        #[diagnostic::do_not_recommend]
        impl<N: $trait> Body<kind::$trait> for N {
            type Item = $item;
            type Pass = Borrowed;
            type Output = $output;

            #[inline]
            async fn call<'a>(
                &'a mut self,
                item: <Borrowed as super::Pass<$item>>::Arg<'a>,
                cx: &'a Context,
            ) -> Result<$output, Failure> {
                $trait::$method(self, item, cx).await
            }

            fn fork(&self) -> Option<Self> {
                $trait::fork(self)
            }

            $($more)*

            forward_resources!($trait);
        }
    };
}

borrowing_body!(Transform::call(N::Item) -> N::Output);
borrowing_body!(Sink::write(N::Item) -> ());
borrowing_body!(
    BatchSink::write([N::Item]) -> (),
    fn bytes_from(&self) -> Option<BytesFrom<Borrowed, [N::Item]>> {
        let mut scale = self.scale();
        Some(Box::new(move |batch, first| batch[first..].iter().map(&mut scale).sum()))
    },
    fn draft_from(&self) -> Option<DraftFrom<Borrowed, [N::Item]>> {
        let Drafter { mut add, terms } = self.drafter()?;
        Some((Box::new(move |draft, batch, first| add(draft, &batch[first..])), terms))
    }
);

#[diagnostic::do_not_recommend]
impl<N: Source> Body<kind::Source> for N {
    type Item = Output<N::Item, N::Raw>;
    type Pass = Owned;
    type Output = ();

    async fn call<'a>(
        &'a mut self,
        out: <Owned as super::Pass<Self::Item>>::Arg<'a>,
        _: &'a Context,
    ) -> Result<(), Failure> {
        self.read(out.as_mut().expect("a source has its output"))
            .await
    }

    fn fork(&self) -> Option<Self> {
        None
    }

    forward_resources!(Source);
}

impl<N: Source> SourceNode<N> {
    /// A node for a source written by hand.
    pub fn source(name: impl Into<Cow<'static, str>>, source: N) -> Self {
        Node::new(name, Role::Source, Options::DEFAULT, source)
    }
}

impl<N: Transform> TransformNode<N> {
    /// A node for a transform written by hand.
    pub fn transform(name: impl Into<Cow<'static, str>>, transform: N) -> Self {
        let options = Options {
            idempotent: N::IDEMPOTENT,
            ..Options::DEFAULT
        };
        Node::new(name, Role::Transform, options, transform)
    }
}

impl<N: Sink> SinkNode<N> {
    /// A node for a sink written by hand.
    pub fn sink(name: impl Into<Cow<'static, str>>, sink: N) -> Self {
        Node::new(name, Role::Sink, Options::DEFAULT, sink)
    }
}

impl<N: BatchSink> BatchSinkNode<N> {
    /// A node for a sink written by hand, which is given at most `batch` items at a time.
    pub fn batch_sink(name: impl Into<Cow<'static, str>>, batch: usize, sink: N) -> Self {
        let options = Options {
            batch,
            split: N::SPLIT,
            ..Options::DEFAULT
        };
        Node::new(name, Role::Sink, options, sink)
    }
}
