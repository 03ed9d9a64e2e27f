//! Turns "no method named …" into advice, for a method that is called in the wrong place.
//!
//! Nothing implements these traits, so the methods never apply, and hide none of a user's own. The
//! compiler reports the trait's message, or for a method that `Iterator` has too, only its name.

use std::future::Pending;

use super::{Job, Pipeline};
use crate::node::Node;

macro_rules! methods {
    ($($name:ident)*) => {$(
        #[doc(hidden)]
        pub fn $name(self) {}
    )*};
}

macro_rules! advice {
    ($name:ident $(, $message:literal, $note:literal)?; $(<$($param:ident),*> $ty:ty: $($method:ident)*;)*) => {
        $(#[diagnostic::on_unimplemented(message = $message, label = "not here", note = $note)])?
        pub trait $name {}

        $(impl<$($param),*> $ty where for<'a> Self: $name {
            methods!($($method)*);
        })*
    };
}

advice!(
    HasAnEnd,
    "this pipeline's items have nowhere to go yet",
    "first write them with `.to(sink)` or drop them with `.discard()`; to get them back, end with `.collect()` or `.into_stream()`";
    <T> Pipeline<T>: run_until checkpoint store progress metrics monitor and sink;
);
advice!(
    IsANode,
    "this is an option of one node, not of a pipeline",
    "call it on the node, inside the parentheses: `.then(price().concurrency(8))`";
    <T> Pipeline<T>: retry on_item_failure max_failures item_retry node_retry node_restart
        circuit_breaker policy timeout concurrency rate_limit ordered window linger name
        order_by remember quota at_least_once deadline;
    <> Job: dead_letters on_item_failure max_failures item_retry node_retry node_restart
        circuit_breaker policy timeout concurrency rate_limit batch linger name order_by remember quota
        at_least_once deadline;
);
advice!(
    IsAPipeline,
    "this is a method of a pipeline, not of one node",
    "start with `Pipeline::new(source())`, and give each node a step of its own: `.then(a()).then(b()).to(c())`";
    <K, B, L> Node<K, B, L>: then to run discard into_stream checkpoint;
);
advice!(
    HasThatOption,
    "a node has no option of this name",
    "write `.item_retry(5)` for retries, `.concurrency(8)` for calls at once, and `.dead_letters(sink)` for failed items";
    <K, B, L> Node<K, B, L>: retry retries max_retries backoff parallel workers dead_letter;
);
advice!(
    HasNoEnd,
    "this pipeline has already ended in a sink",
    "for two sinks, write `let [a, b] = items.broadcast();`, and run `a.to(one()).and(b.to(other()))`";
    <> Job: to then discard into_stream;
);
advice!(
    CanBeCloned,
    "a pipeline's items can be read only once",
    "to give each item to two branches, write `let [a, b] = items.broadcast();`, and run `a.to(one()).and(b.to(other()))`";
    <T> Pipeline<T>: clone tee fork fan_out;
);
advice!(
    IsRoutes,
    "each branch of a route is a pipeline of its own",
    "write `let mut routes = items.route();`, and run `routes.when(test).to(one()).and(routes.otherwise().to(other()))`";
    <T> Pipeline<T>: when otherwise;
    <> Job: when otherwise;
);
advice!(
    HasThatStep,
    "a pipeline has no step of this name",
    "work that waits or fails is a `#[transform]`, as in `.then(price().concurrency(8))`; groups come from `.batch(size, linger)`";
    <T> Pipeline<T>: transform pipe via and_then try_map map_async buffered buffer_unordered chunks ready_chunks;
);
advice!(
    IsStartedSo,
    "a job has no method of this name",
    "write `.run().await`, or `.run_until(signal, grace).await`";
    <> Job: execute start spawn build;
);
advice!(WriteAggregateOrCollect; <T> Pipeline<T>: fold reduce sum count;);
advice!(CallIntoStreamFirst; <T> Pipeline<T>: next try_next try_collect;);
advice!(EndItWithToAndASinkFunction; <T> Pipeline<T>: for_each try_for_each;);
advice!(WriteMapAndThenFlatten; <T> Pipeline<T>: filter_map flat_map;);
advice!(WriteMapAndReturnTheItem; <T> Pipeline<T>: inspect;);
advice!(HasEndedInASinkSoCallRun; <> Job: map filter collect;);
advice!(PassItToPipelineNewFirst; <K, B, L> Node<K, B, L>: map filter collect;);

// With the bound on the item, this adds no error after one that has left the item unknown.
impl<T> Pipeline<T> {
    #[doc(hidden)]
    pub fn run<Any>(self) -> Any
    where
        T: HasAnEnd,
    {
        unreachable!("no item has an end")
    }

    #[doc(hidden)]
    pub fn dead_letters<Any>(self, _: impl Sized) -> Any
    where
        T: IsANode,
    {
        unreachable!("no item is a node")
    }
}

#[doc(hidden)]
#[rustfmt::skip]
impl<K: IsAPipeline, B, L> IntoFuture for Node<K, B, L> /* To run one item: `f().call(item)` */ {
    type Output = ();
    type IntoFuture = Pending<()>;

    fn into_future(self) -> Pending<()> {
        unreachable!("no node runs by itself")
    }
}

#[doc(hidden)]
#[rustfmt::skip]
impl<T: HasAnEnd> IntoFuture for Pipeline<T> /* End it with `.to(sink)` or `.collect()` */ {
    type Output = ();
    type IntoFuture = Pending<()>;

    fn into_future(self) -> Pending<()> {
        unreachable!("no item has an end")
    }
}
