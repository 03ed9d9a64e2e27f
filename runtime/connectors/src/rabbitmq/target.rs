//! Queues and exchanges, on their way to being nodes.

use std::marker::PhantomData;

use serde::Serialize;
use serde::de::DeserializeOwned;
use steadline::{BatchSinkNode, Node, SourceNode};

use super::RabbitMq;
use super::sink::{MessageSink, Route};
use super::source::{Limits, QueueSource};
use crate::broker::{Decoder, Encoder};

/// A queue, on its way to being a source or a sink. Made by [`RabbitMq::queue`].
///
/// Its first setting decides which, so one that would do nothing does not compile:
///
/// ```compile_fail,E0277
/// # fn example(mq: steadline_connectors::rabbitmq::RabbitMq) {
/// mq.queue("orders").prefetch(10).sink::<u64>();
/// # }
/// ```
///
/// ```compile_fail,E0277
/// # fn example(mq: steadline_connectors::rabbitmq::RabbitMq) {
/// mq.queue("orders").at_least_once().source::<u64>();
/// # }
/// ```
///
/// ```
/// # fn example(mq: steadline_connectors::rabbitmq::RabbitMq) {
/// let source = mq.queue("orders").prefetch(10).source::<u64>();
/// let sink = mq.queue("orders").at_least_once().sink::<u64>();
/// # }
/// ```
#[derive(Debug)]
#[must_use]
pub struct Queue<Side = ()> {
    settings: Settings,
    side: PhantomData<Side>,
}

#[derive(Debug)]
struct Settings {
    mq: RabbitMq,
    name: String,
    limits: Limits,
    duplicates: bool,
    waits_when_full: bool,
}

/// The side of a [`Queue`] that has a setting for a source.
#[derive(Debug)]
pub enum ForSource {}

/// The side of a [`Queue`] that has a setting for a sink.
#[derive(Debug)]
pub enum ForSink {}

#[diagnostic::on_unimplemented(
    message = "this queue has a setting for a sink, which would do nothing in a source",
    label = "`at_least_once` and `wait_when_full` are for sinks"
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

impl Queue {
    pub(super) fn new(mq: &RabbitMq, name: &str) -> Self {
        let settings = Settings {
            mq: mq.clone(),
            name: name.to_owned(),
            limits: Limits::DEFAULT,
            duplicates: false,
            waits_when_full: false,
        };
        let side = PhantomData;
        Self { settings, side }
    }
}

impl<Side> Queue<Side> {
    /// The most messages that a source holds unacknowledged.
    ///
    /// Unless set, it starts at 256, and grows whenever the pipeline has taken all of those and has
    /// room for more, or gets through them quickly. A limit that you set never grows, so it must be
    /// above any batch or window that the messages have to fill.
    pub fn prefetch(self, messages: u16) -> Queue<ForSource>
    where
        Side: CanBeSource,
    {
        self.with(|it| it.limits.prefetch = Some(messages))
    }

    /// How often a quorum queue may deliver a message to runs that end without settling it; 10
    /// unless set, and from 3 to 18.
    ///
    /// After that the message is rejected if others get through. Otherwise it is moved to the back
    /// of the queue, which would soon drop it. `None` leaves all this to the queue's own
    /// `delivery-limit` and dead-letter exchange.
    pub fn max_deliveries(self, deliveries: impl Into<Option<u8>>) -> Queue<ForSource>
    where
        Side: CanBeSource,
    {
        self.with(|it| it.limits.max_deliveries = deliveries.into())
    }

    /// Lets a sink publish again a message that the broker may or may not have taken. It has the same
    /// id each time. Without this, such a message fails as `Unknown`.
    pub fn at_least_once(self) -> Queue<ForSink>
    where
        Side: CanBeSink,
    {
        self.with(|it| it.duplicates = true)
    }

    /// Lets a sink take a message that the broker turns down as a sign that the queue is full, and
    /// publish it again until there is room.
    ///
    /// A classic queue that crashes, or whose node goes down, gives the same answer for messages that
    /// it may have stored, and those can then be doubled. So without this or
    /// [`at_least_once`](Self::at_least_once), such a message fails as `Unknown`.
    pub fn wait_when_full(self) -> Queue<ForSink>
    where
        Side: CanBeSink,
    {
        self.with(|it| it.waits_when_full = true)
    }

    /// A source that reads each message as JSON. It runs until the run is stopped.
    pub fn source<T>(self) -> SourceNode<QueueSource<T>>
    where
        Side: CanBeSource,
        T: DeserializeOwned + Send + 'static,
    {
        self.source_with(Decoder::json())
    }

    /// A source that reads each message with `decoder`.
    pub fn source_with<T: Send + 'static>(self, decoder: Decoder<T>) -> SourceNode<QueueSource<T>>
    where
        Side: CanBeSource,
    {
        let it = self.settings;
        let source = QueueSource::new(it.mq, &it.name, it.limits, decoder);
        Node::source(it.name, source)
    }

    /// A sink that publishes each item to this queue as JSON.
    pub fn sink<T: Serialize + Sync + 'static>(self) -> BatchSinkNode<MessageSink<T>>
    where
        Side: CanBeSink,
    {
        self.sink_with(Encoder::json())
    }

    /// A sink that publishes what `encoder` makes of each item, whatever its key.
    pub fn sink_with<T: Sync + 'static>(self, encoder: Encoder<T>) -> BatchSinkNode<MessageSink<T>>
    where
        Side: CanBeSink,
    {
        let it = self.settings;
        let waits_when_full = it.waits_when_full;
        let route = Route::Queue { waits_when_full };
        MessageSink::node(it.mq, it.name, route, it.duplicates, encoder)
    }

    fn with<Next>(self, change: impl FnOnce(&mut Settings)) -> Queue<Next> {
        let (mut settings, side) = (self.settings, PhantomData);
        change(&mut settings);
        Queue { settings, side }
    }
}

/// An exchange, on its way to being a sink. Made by [`RabbitMq::exchange`].
#[derive(Debug)]
#[must_use]
pub struct Exchange {
    mq: RabbitMq,
    name: String,
    key: Option<String>,
    duplicates: bool,
    allows_unrouted: bool,
}

impl Exchange {
    pub(super) fn new(mq: &RabbitMq, name: &str) -> Self {
        Self {
            mq: mq.clone(),
            name: name.to_owned(),
            key: None,
            duplicates: false,
            allows_unrouted: false,
        }
    }

    /// The routing key of every message, in place of its own [key](crate::broker::Message::key).
    pub fn routing_key(mut self, key: &str) -> Self {
        self.key = Some(key.to_owned());
        self
    }

    /// As [`Queue::at_least_once`].
    pub fn at_least_once(mut self) -> Self {
        self.duplicates = true;
        self
    }

    /// Counts a message that reaches no queue as written. It suits events that nobody need be
    /// listening for, and an exchange that delays its messages and so cannot say where they will go.
    pub fn allow_unrouted(mut self) -> Self {
        self.allows_unrouted = true;
        self
    }

    /// A sink that publishes each item as JSON. One that reaches no queue fails.
    pub fn sink<T: Serialize + Sync + 'static>(self) -> BatchSinkNode<MessageSink<T>> {
        self.sink_with(Encoder::json())
    }

    /// A sink that publishes what `encoder` makes of each item.
    pub fn sink_with<T: Sync + 'static>(
        self,
        encoder: Encoder<T>,
    ) -> BatchSinkNode<MessageSink<T>> {
        let route = Route::Exchange {
            key: self.key,
            allows_unrouted: self.allows_unrouted,
        };
        MessageSink::node(self.mq, self.name, route, self.duplicates, encoder)
    }
}
