//! RabbitMQ: a source that acknowledges only what is settled, and a sink that waits for confirms.
//!
//! Each node has a connection of its own, since the broker stops reading from one that publishes
//! while it is short of memory, and would then miss the acknowledgements that free some. The client,
//! lapin, repeats nothing: [`Resilience`] alone does.
//!
//! ```no_run
//! use steadline::Pipeline;
//! use steadline_connectors::rabbitmq::RabbitMq;
//!
//! # async fn example() -> Result<(), Box<dyn std::error::Error>> {
//! let mq = RabbitMq::new("amqp://app:secret@localhost")?;
//! Pipeline::new(mq.queue("numbers").source::<u64>())
//!     .map(|number| number * 2)
//!     .to(mq.queue("doubled").sink::<u64>())
//!     .run()
//!     .await?;
//! # Ok(())
//! # }
//! ```

mod builder;
mod error;
mod frames;
mod headers;
mod link;
mod publish;
mod renewal;
mod returns;
mod sink;
mod source;
mod subscription;
mod target;
mod transport;
mod unacked;
mod wire;

use std::fmt;
use std::sync::Arc;

use lapin::options::QueueDeclareOptions;
use lapin::types::FieldTable;

pub use self::builder::{Builder, Resilience};
use self::error::Judged;
use self::link::{Link, Server};
pub use self::sink::MessageSink;
pub use self::source::QueueSource;
pub use self::target::{Adapter, Exchange, Queue};
pub use crate::Error;
pub use crate::queue::{ForSink, ForSource};

/// The way to one broker. Nodes that are made from it connect when their run starts.
#[derive(Clone)]
pub struct RabbitMq(Arc<Shared>);

struct Shared {
    server: Server,
    resilience: Resilience,
}

impl RabbitMq {
    /// The broker at an `amqp://` or `amqps://` URL, with the default settings.
    ///
    /// # Errors
    ///
    /// As [`Builder::build`].
    pub fn new(url: &str) -> Result<Self, Error> {
        Self::builder(url).build()
    }

    /// Begins settings of your own.
    pub fn builder(url: &str) -> Builder {
        Builder::new(url)
    }

    /// Begins a source or a sink for a queue, which must exist when the run starts.
    pub fn queue(&self, name: &str) -> Queue {
        Queue::new(self, name)
    }

    /// Begins a sink for an exchange, which must exist when the run starts.
    pub fn exchange(&self, name: &str) -> Exchange {
        Exchange::new(self, name)
    }

    /// Creates a durable queue of the virtual host's default type, unless one has this name.
    ///
    /// # Errors
    ///
    /// If the broker cannot be reached, or refuses.
    pub async fn declare_queue(&self, name: &str) -> Result<(), Error> {
        let declare = async || {
            let (name, link) = (wire::name(name)?, self.connect().await?);
            // Declaring a queue that exists with other arguments would fail.
            if link.find_queue(&name).await.is_err() {
                let channel = link.another_channel().await?;
                let durable = QueueDeclareOptions::durable();
                let declared = channel.queue_declare(name, durable, FieldTable::default());
                declared.await.judged()?;
            }
            link.close().await;
            Ok::<_, Error>(())
        };
        Ok(self.0.resilience.opens.call(&declare).await?)
    }

    async fn connect(&self) -> Result<Link, Error> {
        Link::open(&self.0.server).await
    }
}

impl fmt::Debug for RabbitMq {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RabbitMq").finish_non_exhaustive()
    }
}
