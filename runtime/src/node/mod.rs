//! A node before it joins a pipeline: a body, and the options that can still be set.

mod body;
mod bounds;
mod by_hand;
mod key;
pub mod kind;
mod measures;
mod once;
mod remember;
mod stateful;
mod wiring;

use std::borrow::Cow;
use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;
use std::time::Duration;

pub use body::{Body, Borrowed, Owned};
pub(crate) use body::{Bound, Fits, Pass};
pub(crate) use bounds::{
    AggregateArgument, IsAggregate, IsJoin, IsSource, JoinArgument, SinkArgument, SourceArgument,
    TransformArgument,
};
use bounds::{CanRepeat, HasAttempts, OptionValue, TakesBatches, TakesItems};
pub use by_hand::{BatchSink, Sink, Source, Transform};
pub(crate) use key::{IsKey, OwnsItsData};
pub(crate) use remember::Storable;
pub use stateful::{Folding, Joining};
pub(crate) use wiring::{HasLetterSink, IsSink};
pub use wiring::{Letters, NeedsLetters, NoLetters};

use crate::call::DeadLetter;
use crate::options::{
    Concurrency, ItemRetry, MaxFailures, NodeRestart, NodeRetry, OnItemFailure, Options, Overlay,
    Role, Settings,
};
use crate::resilience::{Breaker, Policy, RateLimiter};

/// A source, a transform or a sink, ready to join a [`Pipeline`](crate::Pipeline).
///
/// Its methods set options whose values are known only at run time. They override the attribute,
/// and are checked in the same way before any item is read.
#[must_use = "a node does nothing until it is put in a pipeline"]
pub struct Node<K, B, L = NoLetters> {
    body: B,
    pub(crate) settings: Settings,
    letters: L,
    kind: PhantomData<fn() -> K>,
}

/// What a [`#[source]`](macro@crate::source) function returns.
pub type SourceNode<B, L = NoLetters> = Node<kind::Source, B, L>;
/// What a [`#[transform]`](macro@crate::transform) function returns.
pub type TransformNode<B, L = NoLetters> = Node<kind::Transform, B, L>;
/// What a [`#[transform]`](macro@crate::transform) function with `batch` returns.
pub type BatchTransformNode<B, L = NoLetters> = Node<kind::BatchTransform, B, L>;
/// What a [`#[sink]`](macro@crate::sink) function returns.
pub type SinkNode<B, L = NoLetters> = Node<kind::Sink, B, L>;
/// What a [`#[sink]`](macro@crate::sink) function with `batch` returns.
pub type BatchSinkNode<B, L = NoLetters> = Node<kind::BatchSink, B, L>;

impl<K, B> Node<K, B> {
    pub(crate) fn new(
        name: impl Into<Cow<'static, str>>,
        role: Role,
        options: Options,
        body: B,
    ) -> Self {
        Self {
            body,
            settings: Settings::new(name, role, options),
            letters: NoLetters,
            kind: PhantomData,
        }
    }
}

impl<K, B, L> Node<K, B, L> {
    /// The name in reports, events and errors. [Keys](crate::Context::key) derive from it.
    pub fn name(mut self, name: impl Into<Cow<'static, str>>) -> Self {
        self.settings.name = name.into();
        self
    }

    /// Sends items that have failed for good to `sink`, as [`DeadLetter`]s.
    pub fn dead_letters<T, N, S, Nothing>(self, sink: N) -> Node<K, B, Letters<T>>
    where
        T: Send + 'static,
        N: SinkArgument<Body = S>,
        N::Kind: IsSink<DeadLetter<T>, Unit: Fits<S::Item, S::Pass>, Nothing = Nothing>,
        S: Body<N::Kind, Output = Nothing>,
        N::Letters: HasLetterSink<DeadLetter<T>>,
    {
        let mut sink = sink.into();
        sink.settings.role = Role::LetterSink;
        self.with_letters(Letters::to(sink))
    }

    /// Fails or skips an item that has failed for good, in place of any dead letter.
    pub fn on_item_failure(mut self, action: OnItemFailure) -> Node<K, B> {
        self.settings.options.on_item_failure = action;
        self.with_letters(NoLetters)
    }

    /// How many skips and dead letters are allowed before the node fails.
    pub fn max_failures(self, limit: impl Into<MaxFailures>) -> Self {
        self.set(|it| it.max_failures = limit.into().over(it.max_failures))
    }

    /// Repeats the node's setup while it has read nothing.
    pub fn node_retry(self, retry: impl Into<NodeRetry>) -> Self {
        self.set(|it| it.node_retry = Some(retry.into().over_any(it.node_retry)))
    }

    /// The longest wait that the node obeys when its service names one; 90 minutes unless set.
    pub fn max_wait(self, wait: Duration) -> Self {
        self.set(|it| it.max_wait = Some(wait))
    }

    /// Makes the decision at each layer in code.
    pub fn policy(mut self, policy: impl Policy) -> Self {
        self.settings.policy = Some(Arc::new(policy));
        self
    }

    /// Repeats one item's call after a temporary failure.
    pub fn item_retry(self, retry: impl Into<ItemRetry>) -> Self
    where
        K: CanRepeat,
    {
        self.set(|it| it.item_retry = Some(retry.into().over_any(it.item_retry)))
    }

    /// Reopens the node's resources when it fails, and resumes at the first item with no outcome.
    pub fn node_restart(self, restart: impl Into<NodeRestart>) -> Self
    where
        K: CanRepeat,
    {
        self.set(|it| it.node_restart = Some(restart.into().over_any(it.node_restart)))
    }

    /// Guards each attempt with a breaker: [`CircuitBreaker`](crate::CircuitBreaker) settings for
    /// one of its own, or a `&Breaker` to share.
    pub fn circuit_breaker(mut self, breaker: impl Into<Breaker>) -> Self
    where
        K: CanRepeat,
    {
        let breaker = breaker.into();
        self.settings.options.circuit_breaker = Some(Some(*breaker.options()));
        self.settings.breaker = Some(breaker);
        self
    }

    /// Does without a breaker, whatever the attribute or the pipeline's defaults say.
    pub fn no_circuit_breaker(mut self) -> Self
    where
        K: CanRepeat,
    {
        self.settings.breaker = None;
        self.set(|it| it.circuit_breaker = Some(None))
    }

    /// The longest that one attempt may take, or `None` for no limit.
    pub fn timeout(self, timeout: impl OptionValue<Option<Duration>>) -> Self
    where
        K: HasAttempts,
    {
        self.set(|it| it.timeout = Some(timeout.into()))
    }

    /// The longest from an item's first call to its outcome, with all its attempts and waits.
    pub fn deadline(self, deadline: Duration) -> Self
    where
        K: HasAttempts,
    {
        self.set(|it| it.deadline = Some(deadline))
    }

    /// Whether results leave in the order in which their items came.
    pub fn ordered(self, ordered: bool) -> Self
    where
        K: HasAttempts,
    {
        self.set(|it| it.ordered = ordered)
    }

    /// The most items held between reading and delivery.
    pub fn window(self, items: usize) -> Self
    where
        K: HasAttempts,
    {
        self.set(|it| it.window = Some(items))
    }

    /// How many calls may be in flight at once: a number, or [`Concurrency::AUTO`].
    pub fn concurrency(self, calls: impl Into<Concurrency>) -> Self
    where
        K: TakesItems,
    {
        let Concurrency { max, auto } = calls.into();
        self.set(|it| (it.concurrency, it.auto_concurrency) = (max, auto))
    }

    /// Spaces the node's attempts evenly: a [`Rate`](crate::Rate) for a limit of its own, or a
    /// `&RateLimiter` to share.
    pub fn rate_limit(mut self, limiter: impl OptionValue<RateLimiter>) -> Self
    where
        K: TakesItems,
    {
        let limiter = limiter.into();
        self.settings.options.rate_limit = limiter.rate();
        self.settings.limiter = Some(limiter);
        self
    }

    /// The most items in one call.
    pub fn batch(self, items: usize) -> Self
    where
        K: TakesBatches,
    {
        self.set(|it| it.batch = items)
    }

    /// How long a batch that is not full waits for more.
    pub fn linger(self, linger: Duration) -> Self
    where
        K: TakesBatches,
    {
        self.set(|it| it.linger = linger)
    }

    fn set(mut self, change: impl FnOnce(&mut Options)) -> Self {
        change(&mut self.settings.options);
        self
    }

    /// A failure that would be skipped or dead-lettered is what a test of one item wants to see.
    pub(crate) fn failing(self) -> Node<K, B> {
        let mut node = self.on_item_failure(OnItemFailure::Fail);
        node.settings.options.max_failures = MaxFailures::new(0);
        node
    }
}

impl<K, B, L> fmt::Debug for Node<K, B, L> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Node").field(&self.settings.name).finish()
    }
}
