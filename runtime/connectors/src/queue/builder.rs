//! An adapter, on its way to being a node.

use std::fmt;
use std::marker::PhantomData;
use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;
use steadline::{BatchSinkNode, Node, SourceNode};

use super::session::Limits;
use super::{Inbox, Outbox, QueueSink, QueueSource, Resilience};
use crate::broker::{Decoder, Encoder};

/// A queue, on its way to being a source or a sink.
///
/// Its first setting for either decides which, so one that would do nothing does not compile.
#[must_use]
pub struct Queue<A, Side = ()> {
    pub(crate) adapter: A,
    settings: Settings,
    side: PhantomData<Side>,
}

#[derive(Debug)]
pub(crate) struct Settings {
    name: String,
    resilience: Resilience,
    pub(crate) limits: Limits,
    pub(crate) duplicates: bool,
}

/// The side of a queue that has a setting for a source.
#[derive(Debug)]
pub enum ForSource {}

/// The side of a queue that has a setting for a sink.
#[derive(Debug)]
pub enum ForSink {}

#[diagnostic::on_unimplemented(
    message = "this queue has a setting for a sink, which would do nothing in a source",
    label = "settings such as `at_least_once` are for sinks"
)]
pub trait CanBeSource {}

impl CanBeSource for () {}
impl CanBeSource for ForSource {}

#[diagnostic::on_unimplemented(
    message = "this queue has a setting for a source, which would do nothing in a sink",
    label = "`prefetch` and `max_deliveries` are for sources"
)]
pub trait CanBeSink {}

impl CanBeSink for () {}
impl CanBeSink for ForSink {}

impl<A> Queue<A> {
    /// The queue that `adapter` reaches. Its nodes are called `name`.
    pub fn new(name: impl Into<String>, adapter: A) -> Self {
        let settings = Settings {
            name: name.into(),
            resilience: Resilience::default(),
            limits: Limits::DEFAULT,
            duplicates: false,
        };
        Self {
            adapter,
            settings,
            side: PhantomData,
        }
    }
}

impl<A, Side> Queue<A, Side> {
    /// Replaces the [preset](Resilience::default).
    pub fn resilience(self, resilience: Resilience) -> Self {
        self.with(|it| it.resilience = resilience)
    }

    pub(crate) fn with<Next>(mut self, change: impl FnOnce(&mut Settings)) -> Queue<A, Next> {
        change(&mut self.settings);
        Queue {
            adapter: self.adapter,
            settings: self.settings,
            side: PhantomData,
        }
    }
}

impl<A: Inbox, Side> Queue<A, Side> {
    /// The most messages that a source holds unacknowledged; [`Inbox::PREFETCH`] unless set.
    ///
    /// Below that it takes only what the pipeline has room for. A batch that holds them all is written
    /// without waiting to fill.
    pub fn prefetch(self, messages: usize) -> Queue<A, ForSource>
    where
        Side: CanBeSource,
    {
        self.with(|it| it.limits.prefetch = Some(messages))
    }

    /// How often a message may be delivered to runs that end without settling it; 10 unless set, and
    /// at least 3. From half of that on, it goes through the pipeline alone; see
    /// [`Poison`](super::Poison). `None` leaves all this to the queue.
    pub fn max_deliveries(self, deliveries: impl Into<Option<u32>>) -> Queue<A, ForSource>
    where
        Side: CanBeSource,
    {
        self.with(|it| it.limits.max_deliveries = deliveries.into())
    }

    /// A source that reads each message as JSON. It runs until the run is stopped.
    pub fn source<T>(self) -> SourceNode<QueueSource<A, T>>
    where
        Side: CanBeSource,
        T: DeserializeOwned + Send + 'static,
    {
        self.source_with(Decoder::json())
    }

    /// A source that reads each message with `decoder`.
    pub fn source_with<T>(self, decoder: Decoder<T>) -> SourceNode<QueueSource<A, T>>
    where
        Side: CanBeSource,
        T: Send + 'static,
    {
        let it = self.settings;
        let body = QueueSource::new(self.adapter, it.resilience, it.limits, decoder);
        Node::source(it.name, body)
    }
}

impl<A: Outbox, Side> Queue<A, Side> {
    /// Lets a sink send again a message that the queue may or may not have stored. It has the same id
    /// each time. Without this, such a message fails as `Unknown`, unless the queue drops repeats.
    pub fn at_least_once(self) -> Queue<A, ForSink>
    where
        Side: CanBeSink,
    {
        self.with(|it| it.duplicates = true)
    }

    /// A sink that sends each item as JSON.
    pub fn sink<T: Serialize + Sync + 'static>(self) -> BatchSinkNode<QueueSink<A, T>>
    where
        Side: CanBeSink,
    {
        self.sink_with(Encoder::json())
    }

    /// A sink that sends what `encoder` makes of each item.
    pub fn sink_with<T: Sync + 'static>(self, encoder: Encoder<T>) -> BatchSinkNode<QueueSink<A, T>>
    where
        Side: CanBeSink,
    {
        let (it, concurrency) = (self.settings, self.adapter.concurrency());
        let body = QueueSink::new(self.adapter, it.resilience, encoder);
        // A batch is whatever has gathered while the last one waited for its answer.
        let node = Node::batch_sink(it.name, A::BATCH, body).linger(Duration::ZERO);
        let node = match concurrency {
            1 => node,
            _ => node.concurrency(concurrency),
        };
        match it.duplicates {
            true => node.at_least_once(),
            false => node,
        }
    }
}

impl<A, Side> fmt::Debug for Queue<A, Side> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Queue").field(&self.settings).finish()
    }
}
