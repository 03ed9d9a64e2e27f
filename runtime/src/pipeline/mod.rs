//! Builds a pipeline from nodes.

mod ends;
mod graph;
mod inputs;
mod job;
mod mermaid;
mod stateful;
mod stream;
mod then;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use futures_core::Stream;
pub use graph::Routes;
pub use job::Job;
pub use stream::PipelineStream;
use tokio::sync::oneshot;

use self::then::IsTransform;
use crate::engine::{self, Env, NodePlan, Plan, Receiver, Sender, Step, drive, link};
use crate::error::RunError;
use crate::node::{Body, Fits, Given, HasLetterSink, IsSink, IsSource, Node};
use crate::options::{Defaults, Options, Role, Settings};
use crate::output::Output;

/// A source and the nodes after it, yielding items of type `T`.
///
/// End it with [`to`](Self::to), [`discard`](Self::discard), [`collect`](Self::collect) or
/// [`into_stream`](Self::into_stream). It runs on the caller's tokio runtime,
/// with one task for each node.
#[must_use = "a pipeline does nothing until it is run"]
pub struct Pipeline<T> {
    pub(crate) plan: Plan,
    tail: Receiver<T>,
}

/// An item that holds others: a `Vec` or an `Option`.
#[diagnostic::on_unimplemented(
    message = "`.flatten()` needs items that are a `Vec` or an `Option`, but they are `{Self}`",
    label = "nothing to flatten",
    note = "a `Result` would lose its error: return it from a `#[transform]`, which retries, skips or dead-letters it",
    note = "for any other collection, collect it into a `Vec` first"
)]
pub trait Flatten: IntoIterator<Item: Send + 'static> {}

#[diagnostic::do_not_recommend]
impl<T: Send + 'static> Flatten for Vec<T> {}
#[diagnostic::do_not_recommend]
impl<T: Send + 'static> Flatten for Option<T> {}

impl<T: Send + 'static> Pipeline<T> {
    /// Starts from a source.
    pub fn new<K, B, L, Raw, S>(source: Node<K, B, L>) -> Self
    where
        K: IsSource<Body<B> = S>,
        S: Body<K, Item = Output<T, Raw>, Pass = Given, Output = ()>,
        L: HasLetterSink<Raw>,
        Raw: Send + 'static,
    {
        let mut plan = Plan::default();
        let tail = K::confirm(source).wire_source(&mut plan);
        Self { plan, tail }
    }

    /// Starts from an iterator, which is advanced only as fast as the pipeline has room.
    pub fn iter(items: impl IntoIterator<Item = T, IntoIter: Send + 'static>) -> Self {
        Self::new(inputs::node("iter", inputs::Iter(items.into_iter())))
    }

    /// Starts from a stream, which is polled only as fast as the pipeline has room.
    pub fn stream(items: impl Stream<Item = T> + Send + 'static) -> Self {
        Self::new(inputs::node("stream", inputs::Streamed(Box::pin(items))))
    }

    /// Passes each item through a transform.
    pub fn then<K, B, L>(self, transform: Node<K, B, L>) -> Pipeline<K::Yields<B::Output>>
    where
        K: IsTransform<T, Unit: Fits<B::Item, B::Pass>>,
        B: Body<K>,
        L: HasLetterSink<T>,
    {
        K::follow(self, transform)
    }

    /// Changes each item with a quick function that cannot fail.
    pub fn map<U: Send + 'static>(
        self,
        change: impl FnMut(T) -> U + Send + 'static,
    ) -> Pipeline<U> {
        self.step(Settings::step("map"), |_| engine::Map(change))
    }

    /// Keeps the items that pass `keep`. The others are settled, and reported as skipped.
    pub fn filter(self, keep: impl FnMut(&T) -> bool + Send + 'static) -> Self {
        self.step(Settings::step("filter"), |_| engine::Filter(keep))
    }

    /// Yields the contents of each `Vec` or `Option`. An item is settled once all of its parts are.
    pub fn flatten(self) -> Pipeline<T::Item>
    where
        T: Flatten,
    {
        self.step(Settings::step("flatten"), |_| engine::Expand)
    }

    /// Gathers items into `Vec`s of `size`. One that is not full goes after `linger`.
    pub fn batch(self, size: usize, linger: Duration) -> Pipeline<Vec<T>> {
        let options = Options {
            batch: size,
            linger,
            ..Options::DEFAULT
        };
        self.step(
            Settings::new("batch", Role::Step, options),
            engine::Batch::new,
        )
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
    pub fn to<K, B, L>(mut self, sink: Node<K, B, L>) -> Job
    where
        K: IsSink<T, Unit: Fits<B::Item, B::Pass>>,
        B: Body<K, Output = K::Nothing>,
        L: HasLetterSink<T>,
    {
        sink.wire_sink(self.tail, &mut self.plan);
        Job { plan: self.plan }
    }

    /// Runs the pipeline and returns all of its items. They are settled once the last has arrived.
    pub async fn collect(self) -> Result<Vec<T>, RunError> {
        let (sender, items) = oneshot::channel();
        let plan = self.add_step(Settings::step("collect"), None, |_| {
            engine::Collect::new(sender)
        });
        Job { plan }.run().await?;
        Ok(items
            .await
            .expect("a run that succeeds has read its whole input"))
    }

    /// Runs the pipeline as its items are asked for. If it fails, the error is the last item.
    pub fn into_stream(self) -> PipelineStream<T> {
        PipelineStream::new(self.plan, self.tail)
    }

    fn step<S: Step<T>>(
        self,
        settings: Settings,
        step: impl FnOnce(&Env) -> S + Send + 'static,
    ) -> Pipeline<S::Out> {
        let (output, tail) = link();
        let plan = self.add_step(settings, Some(output), step);
        Pipeline { plan, tail }
    }

    fn add_step<S: Step<T>>(
        self,
        settings: Settings,
        output: Option<Sender<S::Out>>,
        step: impl FnOnce(&Env) -> S + Send + 'static,
    ) -> Plan {
        let Self { mut plan, tail } = self;
        let start = |env: Arc<Env>| drive(engine::step(step(&env), tail, output, &env), env);
        plan.add(NodePlan::new(settings, start), Vec::new());
        plan
    }
}

impl<T> fmt::Debug for Pipeline<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Pipeline").field(&self.plan).finish()
    }
}
