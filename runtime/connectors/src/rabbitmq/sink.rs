//! A queue or an exchange as the kit's [`Outbox`].

use lapin::types::ShortString;
use steadline::Verdict;

use super::link::Link;
use super::publish::{Manner, publish};
use super::wire::{self, Outgoing};
use super::{Adapter, Error};
use crate::broker::Message;
use crate::queue::{Entry, Outbox, QueueSink};

/// The body of a sink made from a [`Queue`](super::Queue) or an [`Exchange`](super::Exchange).
pub type MessageSink<T> = QueueSink<Adapter, T>;

pub(super) enum Route {
    Queue {
        waits_when_full: bool,
    },
    Exchange {
        key: Option<String>,
        allows_unrouted: bool,
    },
}

pub(super) struct Address {
    manner: Manner,
    routing_key: Option<ShortString>,
}

impl Address {
    pub(super) fn new(name: &str, route: Route) -> Result<Self, Error> {
        let (name, mut manner) = (Some(wire::name(name)?), Manner::default());
        let routing_key = match route {
            Route::Queue { waits_when_full } => {
                manner.nack_means_full = waits_when_full;
                name
            }
            Route::Exchange {
                key,
                allows_unrouted,
            } => {
                (manner.exchange, manner.allows_unrouted) = (name, allows_unrouted);
                let key = key.map(|key| wire::short("a routing key", key)).transpose();
                key.map_err(|error| error.with_verdict(Verdict::Fatal))?
            }
        };
        Ok(Self {
            manner,
            routing_key,
        })
    }
}

impl Adapter {
    fn address(&self) -> Result<&Address, Error> {
        self.address.as_ref().map_err(Error::clone)
    }
}

impl Outbox for Adapter {
    type Connection = Link;
    type Prepared = Outgoing;

    const BATCH: usize = 1_000;

    async fn connect(&self) -> Result<Link, Error> {
        let (address, link) = (self.address()?, self.mq.connect().await?);
        let link = match (&address.manner.exchange, &address.routing_key) {
            (Some(exchange), _) => link.expect_exchange(exchange).await?,
            (None, Some(queue)) => link.expect_queue(queue).await?,
            (None, None) => link,
        };
        link.confirming().await
    }

    fn prepare(&self, message: Message) -> Result<Outgoing, Error> {
        Outgoing::new(message, self.address()?.routing_key.as_ref())
    }

    async fn send(&self, link: &mut Link, entries: &mut [Entry<Outgoing>]) -> Result<(), Error> {
        publish(link, &self.address()?.manner, entries).await;
        Ok(())
    }

    fn fit(&self, entries: &[Entry<Outgoing>]) -> usize {
        let together = entries.iter().take_while(|it| !it.message.goes_alone());
        together.count()
    }

    fn is_open(&self, link: &Link) -> bool {
        link.is_open()
    }

    async fn close(&self, link: Link) {
        link.close().await;
    }
}
