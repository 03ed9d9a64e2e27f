//! What each kind of node can do. The bounds exist for the sake of their error messages.

use super::Node;
use super::kind::{Aggregate, BatchSink, BatchTransform, Join, Sink, Source, Transform};

/// A bound that only a [`Node`] meets, which says what to write in place of anything else.
///
/// A further bound that starts from one of its types is reported on the argument.
macro_rules! node_argument {
    ($name:ident, $message:literal, $($note:literal),*) => {
        #[diagnostic::on_unimplemented(message = $message, label = "this is not a node", $(note = $note),*)]
        pub trait $name: Into<Node<Self::Kind, Self::Body, Self::Letters>> {
            type Kind;
            type Body;
            type Letters;
        }

        #[diagnostic::do_not_recommend]
        impl<K, B, L> $name for Node<K, B, L> {
            type Kind = K;
            type Body = B;
            type Letters = L;
        }
    };
}

node_argument!(
    SourceArgument,
    "`Pipeline::new` takes a source",
    "put `#[source]` on a function, and call it: `Pipeline::new(orders())`; a `Result` needs `?` first",
    "a connector's builder, such as a reader, a scan or a queue, becomes one with `.source(..)`",
    "to start from items that you have, write `Pipeline::iter(items)` or `Pipeline::stream(stream)`"
);
node_argument!(
    TransformArgument,
    "`.then` takes a transform",
    "put `#[transform]` on a function, and call it without the item: `.then(price())`",
    "a closure that neither waits nor fails goes in `.map(..)`"
);
node_argument!(
    SinkArgument,
    "a sink is needed here",
    "put `#[sink]` on a function, and call it without the item: `store()`; a `Result` needs `?` first",
    "a connector's builder, such as a writer or a dead-letter file, becomes one with `.sink()`, and a table with `.insert(..)` or `.upsert(..)`",
    "a file needs a connector's sink, such as `jsonl::sink(path)`; for a `Vec`, end with `.collect()`"
);
node_argument!(
    AggregateArgument,
    "`.aggregate` takes a key and an aggregate",
    "write `#[aggregate] fn total(sale: &Sale, sum: &mut u64)`, and `.aggregate(|sale| sale.shop.clone(), total())`"
);
node_argument!(
    JoinArgument,
    "`.join` takes a join, after the right side and the two keys",
    "write `#[join] fn pair(order: &Order, user: &User) -> Pair`, and pass `pair()`"
);

/// Whatever converts into `T`.
#[diagnostic::on_unimplemented(
    message = "this option cannot be set from `{Self}`",
    note = "a method takes a value, such as `Duration::from_secs(2)` or `Rate::per_second(50)`",
    note = "text such as \"2s\" or \"50/s\" works only in the attribute"
)]
pub trait OptionValue<T>: Into<T> {}

#[diagnostic::do_not_recommend]
impl<T, V: Into<T>> OptionValue<T> for V {}

/// A bound that only one kind meets.
macro_rules! only_kind {
    ($name:ident, $kind:ty, $message:literal, $label:literal, $note:literal) => {
        #[diagnostic::on_unimplemented(message = $message, label = $label, note = $note)]
        pub trait $name: Sized + 'static {
            /// `B` again. For another kind it is unknown, so bounds on it add no errors of their own.
            type Body<B>;

            fn confirm<B, L>(node: Node<Self, B, L>) -> Node<Self, Self::Body<B>, L>;
        }

        #[diagnostic::do_not_recommend]
        impl $name for $kind {
            type Body<B> = B;

            fn confirm<B, L>(node: Node<Self, B, L>) -> Node<Self, B, L> {
                node
            }
        }
    };
}

only_kind!(
    IsSource,
    Source,
    "a pipeline starts with a source",
    "this is not a `#[source]`",
    "to start from items that you have, write `Pipeline::iter(items)` or `Pipeline::stream(stream)`"
);
only_kind!(
    IsAggregate,
    Aggregate,
    "an aggregate is needed here",
    "this is not an `#[aggregate]`",
    "write `#[aggregate] fn total(sale: &Sale, sum: &mut u64)`; a transform goes in `.then(..)`"
);
only_kind!(
    IsJoin,
    Join,
    "a join is needed here",
    "this is not a `#[join]`",
    "write `#[join] fn pair(order: &Order, user: &User) -> Pair`; a transform goes in `.then(..)`"
);

#[diagnostic::on_unimplemented(
    message = "`item_retry`, `node_restart` and `circuit_breaker` are allowed only on a transform",
    label = "only a transform can be called again",
    note = "any other node's input can be read only once, so running it again would lose or repeat items",
    note = "retry the one call that failed: move it into an `#[edge(idempotent = ..)]` function, or use a connector",
    note = "to repeat a setup that fails before anything is read, use `.node_retry(..)`"
)]
pub trait CanRepeat {}

#[diagnostic::do_not_recommend]
impl CanRepeat for Transform {}
#[diagnostic::do_not_recommend]
impl CanRepeat for BatchTransform {}

#[diagnostic::on_unimplemented(
    message = "`timeout`, `deadline`, `ordered` and `window` are allowed only on a transform",
    label = "not a transform",
    note = "to limit one call in a source or a sink, move it into an `#[edge]` function, which has a `timeout`"
)]
pub trait HasAttempts {}

#[diagnostic::do_not_recommend]
impl HasAttempts for Transform {}
#[diagnostic::do_not_recommend]
impl HasAttempts for BatchTransform {}

#[diagnostic::on_unimplemented(
    message = "this option is allowed only on a transform or a sink",
    label = "not a transform or a sink",
    note = "a source runs once, and is slowed down by the node after it; an aggregate or a join makes one call at a time"
)]
pub trait TakesItems {}

#[diagnostic::do_not_recommend]
impl TakesItems for Transform {}
#[diagnostic::do_not_recommend]
impl TakesItems for BatchTransform {}
#[diagnostic::do_not_recommend]
impl TakesItems for Sink {}
#[diagnostic::do_not_recommend]
impl TakesItems for BatchSink {}

#[diagnostic::on_unimplemented(
    message = "`batch` and `linger` are allowed only on a node that takes batches",
    label = "this node does not take batches",
    note = "write `batch = 500` in the attribute of the sink or the transform, and take `&[T]`"
)]
pub trait TakesBatches {}

#[diagnostic::do_not_recommend]
impl TakesBatches for BatchSink {}
#[diagnostic::do_not_recommend]
impl TakesBatches for BatchTransform {}
