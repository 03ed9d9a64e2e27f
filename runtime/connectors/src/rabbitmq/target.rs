//! Queues and exchanges, on their way to being nodes.

use std::fmt;
use std::marker::PhantomData;
use std::sync::atomic::AtomicBool;

use lapin::types::ShortString;
use serde::Serialize;
use serde::de::DeserializeOwned;
use steadline::{BatchSinkNode, SourceNode};

use super::sink::{Address, MessageSink, Route};
use super::source::{Limits, QueueSource};
use super::{Error, RabbitMq, wire};
use crate::broker::{Decoder, Encoder};
use crate::queue::{self, CanBeSink, CanBeSource, ForSink, ForSource};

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

/// How the [kit](crate::queue) reaches a queue or an exchange. A [`Queue`] converts into the kit's own.
pub struct Adapter {
    pub(super) mq: RabbitMq,
    pub(super) name: Result<ShortString, Error>,
    pub(super) address: Result<Address, Error>,
    pub(super) limits: Limits,
    /// A source has found the queue, and that it has the rights which it needs.
    pub(super) is_checked: AtomicBool,
}

impl Adapter {
    fn queue(
        mq: RabbitMq,
        name: String,
        route: Route,
        limits: Limits,
        duplicates: bool,
    ) -> queue::Queue<Self> {
        let policies = mq.0.resilience.clone();
        let resilience = queue::Resilience::default()
            .opens(|_| policies.opens)
            .source(|_| policies.source)
            .sink(|_| policies.sink);
        let adapter = Self {
            mq,
            name: wire::name(&name),
            address: Address::new(&name, route),
            limits,
            is_checked: AtomicBool::new(false),
        };
        queue::Queue::new(name, adapter)
            .resilience(resilience)
            .with(|it| {
                it.limits.prefetch = limits.prefetch.map(usize::from);
                it.limits.max_deliveries = limits.max_deliveries.map(u32::from);
                it.duplicates = duplicates;
            })
    }
}

impl fmt::Debug for Adapter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Adapter").finish_non_exhaustive()
    }
}

impl<Side> From<Queue<Side>> for queue::Queue<Adapter, Side> {
    fn from(Queue { settings: it, .. }: Queue<Side>) -> Self {
        let waits_when_full = it.waits_when_full;
        let route = Route::Queue { waits_when_full };
        Adapter::queue(it.mq, it.name, route, it.limits, it.duplicates).with(|_| {})
    }
}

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
    /// above any window that the messages have to fill.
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
        queue::Queue::from(self).source_with(decoder)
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
        queue::Queue::from(self).sink_with(encoder)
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
        Adapter::queue(self.mq, self.name, route, Limits::DEFAULT, self.duplicates)
            .sink_with(encoder)
    }
}
