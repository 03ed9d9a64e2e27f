//! Queues and exchanges, on their way to being nodes.

use serde::Serialize;
use serde::de::DeserializeOwned;
use steadline::{BatchSinkNode, Node, SourceNode};

use super::RabbitMq;
use super::sink::{MessageSink, Route};
use super::source::QueueSource;
use crate::broker::{Decoder, Encoder};

/// A queue, on its way to being a source or a sink. Made by [`RabbitMq::queue`].
#[derive(Debug)]
#[must_use]
pub struct Queue {
    mq: RabbitMq,
    name: String,
    prefetch: Option<u16>,
    duplicates: bool,
    waits_when_full: bool,
}

impl Queue {
    pub(super) fn new(mq: &RabbitMq, name: &str) -> Self {
        Self {
            mq: mq.clone(),
            name: name.to_owned(),
            prefetch: None,
            duplicates: false,
            waits_when_full: false,
        }
    }

    /// The most messages that a source holds unacknowledged.
    ///
    /// Unless set, it starts at 256, and grows whenever the pipeline has taken all of those and has
    /// room for more, or gets through them quickly. A limit that you set never grows, so it must be above any batch or window that
    /// the messages have to fill.
    pub fn prefetch(mut self, messages: u16) -> Self {
        self.prefetch = Some(messages);
        self
    }

    /// Lets a sink publish again a message that the broker may or may not have taken. It has the same
    /// id each time. Without this, such a message fails as `Unknown`.
    pub fn allow_duplicates(mut self) -> Self {
        self.duplicates = true;
        self
    }

    /// Lets a sink take a message that the broker turns down as a sign that the queue is full, and
    /// publish it again until there is room.
    ///
    /// A classic queue that crashes, or whose node goes down, gives the same answer for messages that
    /// it may have stored, and those can then be doubled. So without this or
    /// [`allow_duplicates`](Self::allow_duplicates), such a message fails as `Unknown`.
    pub fn wait_when_full(mut self) -> Self {
        self.waits_when_full = true;
        self
    }

    /// A source that reads each message as JSON. It runs until the run is stopped.
    pub fn source<T: DeserializeOwned + Send + 'static>(self) -> SourceNode<QueueSource<T>> {
        self.source_with(Decoder::json())
    }

    /// A source that reads each message with `decoder`.
    pub fn source_with<T: Send + 'static>(self, decoder: Decoder<T>) -> SourceNode<QueueSource<T>> {
        let source = QueueSource::new(self.mq, &self.name, self.prefetch, decoder);
        Node::source(self.name, source)
    }

    /// A sink that publishes each item to this queue as JSON.
    pub fn sink<T: Serialize + Sync + 'static>(self) -> BatchSinkNode<MessageSink<T>> {
        self.sink_with(Encoder::json())
    }

    /// A sink that publishes what `encoder` makes of each item, whatever its key.
    pub fn sink_with<T: Sync + 'static>(
        self,
        encoder: Encoder<T>,
    ) -> BatchSinkNode<MessageSink<T>> {
        let waits_when_full = self.waits_when_full;
        let route = Route::Queue { waits_when_full };
        MessageSink::node(self.mq, self.name, route, self.duplicates, encoder)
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
}

impl Exchange {
    pub(super) fn new(mq: &RabbitMq, name: &str) -> Self {
        Self {
            mq: mq.clone(),
            name: name.to_owned(),
            key: None,
            duplicates: false,
        }
    }

    /// The routing key of every message, in place of its own [key](crate::broker::Message::key).
    pub fn routing_key(mut self, key: &str) -> Self {
        self.key = Some(key.to_owned());
        self
    }

    /// As [`Queue::allow_duplicates`].
    pub fn allow_duplicates(mut self) -> Self {
        self.duplicates = true;
        self
    }

    /// A sink that publishes each item as JSON. One that reaches no queue fails as `Permanent`.
    pub fn sink<T: Serialize + Sync + 'static>(self) -> BatchSinkNode<MessageSink<T>> {
        self.sink_with(Encoder::json())
    }

    /// A sink that publishes what `encoder` makes of each item.
    pub fn sink_with<T: Sync + 'static>(
        self,
        encoder: Encoder<T>,
    ) -> BatchSinkNode<MessageSink<T>> {
        let route = Route::Exchange { key: self.key };
        MessageSink::node(self.mq, self.name, route, self.duplicates, encoder)
    }
}
