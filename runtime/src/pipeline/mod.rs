//! Builds a pipeline from nodes.

mod advice;
mod ends;
mod flatten;
mod graph;
mod inputs;
mod job;
mod mermaid;
#[cfg(feature = "checkpoint")]
mod original;
mod parts;
mod single_call;
mod stateful;
mod stream;
mod then;

use std::fmt;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use futures_core::Stream;
pub use graph::Routes;
pub use job::Job;
pub use stream::PipelineStream;
use tokio::sync::oneshot;

use self::flatten::Flatten;
use self::then::{IsTransform, PassesOn, Takes};
use crate::flow::{Batcher, Inlet, Input};
use crate::node::{
    Body, Fits, HasLetterSink, IsSink, IsSource, Owned, SinkArgument, SourceArgument,
    TransformArgument,
};
use crate::options::{Defaults, Options, Role, Settings};
use crate::run::{NodeEnv, NodePlan, Plan, RunError};
use crate::source::Output;
use crate::steps::{Batch, Collect, FlatMap, Fused, Gives, Step};

/// A source and the nodes after it, yielding items of type `T`.
///
/// End it with [`to`](Self::to), [`discard`](Self::discard), [`collect`](Self::collect) or
/// [`into_stream`](Self::into_stream). It runs on the caller's tokio runtime,
/// with a task for each node. `map`, `filter`, `flatten`, `batch`, `take` and `merge` run on the task
/// of the node after them.
#[must_use = "a pipeline does nothing until it is run"]
pub struct Pipeline<T> {
    pub(crate) plan: Plan,
    tail: Input<T>,
}

impl<T> Pipeline<T>
where
    T: Send + 'static, // The source names its item's type, as in `csv::source::<Order>(path)`.
{
    /// Starts from a source.
    pub fn new<N, B, Raw, S>(source: N) -> Self
    where
        N: SourceArgument<Body = B>,
        N::Kind: IsSource<Body<B> = S>,
        S: Body<N::Kind, Item = Output<T, Raw>, Pass = Owned, Output = ()>,
        N::Letters: HasLetterSink<Raw>,
        Raw: Send + 'static,
    {
        let mut plan = Plan::default();
        let tail = N::Kind::confirm(source.into()).wire_source(&mut plan);
        Self { plan, tail }
    }
}

impl<T> Pipeline<T>
where
    T: Send + 'static, // An item owns its data: pass values or clones, and `Arc` in place of `Rc`.
{
    /// Starts from an iterator, which is advanced only as fast as the pipeline has room.
    pub fn iter<I: IntoIterator<Item = T>>(items: I) -> Self
    where
        I::IntoIter: Send + 'static, // It outlives this call: pass `items` or `items.clone()`.
    {
        Self::new(inputs::node("iter", inputs::Iter(items.into_iter())))
    }

    /// Starts from a stream, which is polled only as fast as the pipeline has room.
    pub fn stream(
        items: impl Stream<Item = T> + Send + 'static, // A collection goes in `Pipeline::iter`.
    ) -> Self {
        Self::new(inputs::node("stream", inputs::Streamed(Box::pin(items))))
    }

    /// Passes each item through a transform.
    pub fn then<N, B, Y, U>(self, transform: N) -> Pipeline<U>
    where
        N: TransformArgument<Body = B>,
        N::Kind: IsTransform<Kind: Takes<T, B::Output, Unit: Fits<B::Item, B::Pass>, Yields = Y>>,
        B: Body<N::Kind>,
        N::Letters: HasLetterSink<T> + PassesOn<Y, U>,
    {
        let pipeline = <N::Kind as IsTransform>::Kind::follow(self, transform.into());
        N::Letters::same(pipeline)
    }

    /// Changes each item with a quick function that cannot fail.
    pub fn map<U: Send + 'static>(
        self,
        mut change: impl FnMut(T) -> U + Send + 'static, // A node goes in `.then(price())`.
    ) -> Pipeline<U> {
        let change = move |item| [change(item)];
        self.step(Settings::step("map"), |it| {
            FlatMap::new(it, change, Gives::One)
        })
    }

    /// Keeps the items that pass `keep`. The others are settled, and reported as skipped.
    pub fn filter(
        self,
        mut keep: impl FnMut(&T) -> bool + Send + 'static, // For a node: `.then(f()).flatten()`.
    ) -> Self {
        let keep = move |item| keep(&item).then_some(item);
        self.step(Settings::step("filter"), |it| {
            FlatMap::new(it, keep, Gives::AtMostOne)
        })
    }

    /// Yields the contents of each `Vec`, `Option`, set or map. An item is settled once all of its
    /// parts are.
    ///
    /// After a crash, a part of a `Vec` is known by its place. So flatten a `HashSet` as it is, and not
    /// a `Vec` that has its order.
    pub fn flatten(self) -> Pipeline<T::Item>
    where
        T: Flatten,
    {
        self.step(Settings::step("flatten").renaming_items(), |it| {
            FlatMap::new(it, |parts| parts, Gives::Parts(T::name))
        })
    }

    /// Gathers items into `Vec`s of `size`. One that is not full goes after `linger`.
    pub fn batch(self, size: usize, linger: Duration) -> Pipeline<Vec<T>> {
        let options = Options {
            batch: size,
            linger,
            ..Options::DEFAULT
        };
        let settings = Settings::new("batch", Role::Step, options).renaming_items();
        self.step(settings, |it| Batch(it, Batcher::new(None, None)))
    }

    /// Sets options for every node of the pipeline, before this call or after it.
    pub fn defaults(mut self, defaults: Defaults) -> Self {
        self.plan.defaults = defaults.over(&self.plan.defaults);
        self
    }

    /// Makes the jitter the same in every run.
    pub fn seed(mut self, seed: u64) -> Self {
        self.plan.seed = Some(seed);
        self
    }

    /// Ends the pipeline with a sink.
    pub fn to<N, B, Nothing>(mut self, sink: N) -> Job
    where
        N: SinkArgument<Body = B>,
        N::Kind: IsSink<T, Unit: Fits<B::Item, B::Pass>, Nothing = Nothing>,
        B: Body<N::Kind, Output = Nothing>,
        N::Letters: HasLetterSink<T>,
    {
        sink.into().wire_sink(self.tail, &mut self.plan);
        Job { plan: self.plan }
    }

    /// Runs the pipeline and returns all of its items. They are settled once the last has arrived.
    pub async fn collect(self) -> Result<Vec<T>, RunError> {
        let (sender, items) = oneshot::channel();
        let Self { mut plan, tail } = self;
        let collect = NodePlan::task(Settings::step("collect"), |env| Collect {
            inlet: Inlet::new(tail, env),
            result: Some(sender),
        });
        plan.add(collect, Vec::new());
        Job { plan }.run().await?;
        Ok(items
            .await
            .expect("a run that succeeds has read its whole input"))
    }

    /// Runs the pipeline as its items are asked for. If it fails, the error is the last item.
    pub fn into_stream(self) -> PipelineStream<T> {
        PipelineStream::new(self.plan, self.tail)
    }

    fn step<S: Step>(
        self,
        settings: Settings,
        step: impl FnOnce(Inlet<T>) -> S + Send + 'static,
    ) -> Pipeline<S::Out> {
        add_step(self.plan, settings, |env| step(Inlet::new(self.tail, env)))
    }
}

fn add_step<S: Step>(
    mut plan: Plan,
    settings: Settings,
    step: impl FnOnce(&Arc<NodeEnv>) -> S + Send + 'static,
) -> Pipeline<S::Out> {
    let started = Arc::new(OnceLock::new());
    plan.add(NodePlan::step(settings, started.clone()), Vec::new());
    let tail = Input(Box::new(move || {
        let env = started.get().expect("nodes start in order").clone();
        let step = step(&env);
        Box::new(Fused { step, env })
    }));
    Pipeline { plan, tail }
}

impl<T> fmt::Debug for Pipeline<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Pipeline").field(&self.plan).finish()
    }
}
