//! Kafka: a source that commits only what is settled, and a sink on the idempotent producer.
//!
//! librdkafka knows the protocol, so once a node is open it owns every retry.
//! [`Resilience`] configures it, and what it gives up on is marked so that no layer of a pipeline tries again.
//!
//! ```no_run
//! use steadline::Pipeline;
//! use steadline_connectors::kafka::Kafka;
//!
//! # async fn example() -> Result<(), Box<dyn std::error::Error>> {
//! let kafka = Kafka::new("localhost:9092")?;
//! Pipeline::new(kafka.topic("readings").group("doubling").source::<u64>())
//!     .map(|reading| reading * 2)
//!     .to(kafka.topic("doubled").sink::<u64>())
//!     .run()
//!     .await?;
//! # Ok(())
//! # }
//! ```

mod builder;
mod client;
mod error;
mod health;
mod member;
mod offsets;
mod poller;
mod producer;
mod record;
mod resilience;
mod settings;
mod sink;
mod source;
mod watch;

use std::fmt;
use std::sync::Arc;

pub use self::builder::{Builder, Sasl};
pub use self::resilience::{Resilience, SinkPolicy, SourcePolicy};
use self::settings::Settings;
pub use self::sink::TopicSink;
pub use self::source::{Group, GroupSource};
pub use crate::Error;

/// The way to one cluster. Each node that is made from it has a client of its own.
#[derive(Clone)]
pub struct Kafka(Arc<Settings>);

impl Kafka {
    /// A cluster with the default settings, for a list such as `one:9092,two:9092`. It is connected
    /// to when a node opens.
    ///
    /// # Errors
    ///
    /// As [`Builder::build`].
    pub fn new(brokers: &str) -> Result<Self, Error> {
        Self::builder(brokers).build()
    }

    /// Begins a cluster with settings of your own.
    pub fn builder(brokers: &str) -> Builder {
        Builder::new(brokers)
    }

    /// Begins a source from, or a sink into, a topic that exists.
    pub fn topic(&self, name: &str) -> Topic {
        Topic {
            settings: self.0.clone(),
            name: name.into(),
            has_ids: false,
        }
    }
}

impl fmt::Debug for Kafka {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Kafka").finish_non_exhaustive()
    }
}

/// A topic, on its way to being a source or a sink. Made by [`Kafka::topic`].
#[derive(Clone)]
#[must_use]
pub struct Topic {
    settings: Arc<Settings>,
    name: Arc<str>,
    has_ids: bool,
}

impl Topic {
    /// Says that a message's `message-id` header, with its content, names it for good.
    ///
    /// A sink then gives each message that has no id its item's [key](steadline::Context::key), as it
    /// does anyway for an item that a resume or a redelivery could bring again. A
    /// source takes an item's identity from the id, key, headers and body, not from its offset, so a
    /// message that was written twice has the same keys both times.
    pub fn with_ids(mut self) -> Self {
        self.has_ids = true;
        self
    }

    /// Kafka's own rule. It also keeps librdkafka from reading a name as a pattern.
    fn check_name(&self) -> Result<(), Error> {
        let is_legal = |byte: u8| byte.is_ascii_alphanumeric() || b"._-".contains(&byte);
        if (1..=249).contains(&self.name.len()) && self.name.bytes().all(is_legal) {
            return Ok(());
        }
        let rule = "a topic's name is 1 to 249 ASCII letters, digits, `.`, `_` and `-`";
        Err(Error::setting(rule))
    }
}

impl fmt::Debug for Topic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Topic").field(&self.name).finish()
    }
}
