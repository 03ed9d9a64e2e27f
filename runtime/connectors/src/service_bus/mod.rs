//! Azure Service Bus, over AMQP 1.0: a source for a queue or a subscription, and a sink for a queue or a topic.
//!
//! It has been tested against RabbitMQ's AMQP 1.0 and a mock, and not against the service itself.
//! `docs/connectors/service-bus.md` in the repository is its manual.
//!
//! ```no_run
//! use steadline::Pipeline;
//! use steadline_connectors::service_bus::ServiceBus;
//!
//! # async fn work() -> Result<(), Box<dyn std::error::Error>> {
//! let bus = ServiceBus::new(&std::env::var("SERVICE_BUS")?)?;
//! Pipeline::new(bus.subscription("orders", "billing").source::<u64>())
//!     .to(bus.queue("invoices").sink())
//!     .run()
//!     .await?;
//! # Ok(())
//! # }
//! ```

mod builder;
mod connection;
mod error;
mod inbox;
mod outbox;
mod requests;
mod wire;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

pub use self::builder::Builder;
use self::connection::Namespace;
pub use crate::Error;
use crate::queue::Queue;
pub use crate::queue::Resilience;

/// A namespace. Each node that is made from it has a connection of its own.
#[derive(Clone)]
pub struct ServiceBus {
    namespace: Arc<Namespace>,
    resilience: Resilience,
}

impl ServiceBus {
    /// The namespace of a connection string, with the default settings. It does not connect.
    ///
    /// # Errors
    ///
    /// If the string is not valid, or has no key or signature.
    pub fn new(connection_string: &str) -> Result<Self, Error> {
        Self::builder(connection_string).build()
    }

    /// Begins with a connection string or, for use with a [`token`](Builder::token), a host's name.
    pub fn builder(address: &str) -> Builder {
        Builder::new(address)
    }

    /// A queue, to read or to write. Its dead-letter queue is `NAME/$DeadLetterQueue`.
    pub fn queue(&self, name: &str) -> Queue<Entity> {
        self.entity(name, name.to_owned())
    }

    /// A topic, to write.
    pub fn topic(&self, name: &str) -> Queue<Entity> {
        self.queue(name)
    }

    /// One of a topic's subscriptions, to read.
    pub fn subscription(&self, topic: &str, name: &str) -> Queue<Entity> {
        self.entity(name, format!("{topic}/Subscriptions/{name}"))
    }

    fn entity(&self, name: &str, path: String) -> Queue<Entity> {
        let entity = Entity {
            namespace: self.namespace.clone(),
            path,
            duplicate_detection: Duration::ZERO,
        };
        Queue::new(name, entity).resilience(self.resilience.clone())
    }
}

/// A queue, a topic or a subscription.
#[derive(Clone)]
pub struct Entity {
    namespace: Arc<Namespace>,
    path: String,
    duplicate_detection: Duration,
}

impl Queue<Entity> {
    /// Says that the entity has duplicate detection, with at least this window, which AMQP has no way to
    /// ask. The sink then repeats a send whose answer was lost.
    pub fn detects_duplicates(mut self, window: Duration) -> Self {
        self.adapter.duplicate_detection = window;
        self
    }
}

impl fmt::Debug for ServiceBus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ServiceBus").finish_non_exhaustive()
    }
}

impl fmt::Debug for Entity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Entity").field(&self.path).finish()
    }
}
