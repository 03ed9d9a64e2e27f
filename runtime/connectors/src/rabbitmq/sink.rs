//! The sink: each message of a batch has an outcome of its own, and only what is safe is repeated.

use std::fmt;
use std::time::Duration;

use lapin::types::ShortString;
use steadline::{
    BatchSink, BatchSinkNode, Context, EdgeError, Failure, Marked, Node, Setup, Verdict,
};

use super::link::Link;
use super::publish::{Manner, Parcel, publish, rounds};
use super::wire::{self, Outgoing};
use super::{Error, RabbitMq};
use crate::broker::{Encoder, Ids};

const BATCH: usize = 1_000;

pub(super) enum Route {
    Queue {
        waits_when_full: bool,
    },
    Exchange {
        key: Option<String>,
        allows_unrouted: bool,
    },
}

/// The body of a sink made from a [`Queue`](super::Queue) or an [`Exchange`](super::Exchange).
pub struct MessageSink<T> {
    mq: RabbitMq,
    address: Result<Address, Error>,
    duplicates: bool,
    encoder: Encoder<T>,
    link: Option<Link>,
}

#[derive(Clone)]
struct Address {
    manner: Manner,
    routing_key: Option<ShortString>,
}

impl Address {
    fn new(name: &str, route: Route) -> Result<Self, Error> {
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

    async fn connect(&self, mq: &RabbitMq) -> Result<Link, Error> {
        let link = mq.connect().await?;
        let link = match (&self.manner.exchange, &self.routing_key) {
            (Some(exchange), _) => link.expect_exchange(exchange).await?,
            (None, Some(queue)) => link.expect_queue(queue).await?,
            (None, None) => link,
        };
        link.confirming().await
    }
}

impl<T: Sync + 'static> MessageSink<T> {
    pub(super) fn node(
        mq: RabbitMq,
        name: String,
        route: Route,
        duplicates: bool,
        encoder: Encoder<T>,
    ) -> BatchSinkNode<Self> {
        let sink = Self {
            mq,
            address: Address::new(&name, route),
            duplicates,
            encoder,
            link: None,
        };
        // A batch is whatever has gathered while the last one waited for its confirms.
        let node = Node::batch_sink(name, BATCH, sink).linger(Duration::ZERO);
        if duplicates {
            node.at_least_once()
        } else {
            node
        }
    }

    /// The link is held here meanwhile, so an attempt that is dropped takes its connection with it.
    async fn attempt(&mut self, address: &Address, parcels: &mut [Parcel]) -> Result<(), Error> {
        for round in rounds(parcels) {
            let mut link = match self.link.take().filter(Link::is_open) {
                Some(link) => link,
                None => address.connect(&self.mq).await?,
            };
            let published = publish(&mut link, &address.manner, round).await;
            self.link = Some(link);
            published?;
        }
        Ok(())
    }

    async fn deliver(
        &mut self,
        address: &Address,
        mut parcels: Vec<Parcel>,
        outcomes: &mut [Result<(), Failure>],
    ) {
        let mq = self.mq.clone();
        // Keyed, since what may be repeated is decided here, for each message.
        let start = || mq.0.resilience.sink.start_keyed();
        let mut call = start();
        while !parcels.is_empty() {
            let result = call.attempt(self.attempt(address, &mut parcels)).await;
            let progressed = parcels.iter().any(|it| matches!(it.outcome, Some(Ok(()))));
            let unrepeatable = result.as_ref().err().filter(|_| !self.duplicates);
            let unrepeatable = unrepeatable.map(cause);
            parcels.retain_mut(|parcel| {
                let doubt = || {
                    unrepeatable
                        .as_ref()
                        .filter(|_| parcel.in_doubt)
                        .map(|it| Err(in_doubt(it)))
                };
                let outcome = parcel.outcome.take().map(|it| Ok(it?)).or_else(doubt);
                outcome.map(|it| outcomes[parcel.place] = it).is_none()
            });

            let Some(error) = result.err().filter(|_| !parcels.is_empty()) else {
                return;
            };
            call.nothing_landed();
            if let Err(error) = call.retry(error).await {
                let (cause, unsent) = (cause(&error), Failure::from(error));
                for parcel in parcels {
                    outcomes[parcel.place] = Err(match parcel.in_doubt {
                        true => in_doubt(&cause),
                        false => unsent.clone(),
                    });
                }
                return;
            } else if progressed {
                call = start();
            }
        }
    }
}

fn cause(error: &EdgeError<Error>) -> Error {
    let timed_out = || Error::new(Verdict::Transient, "the broker did not confirm in time");
    error.get_ref().cloned().unwrap_or_else(timed_out)
}

/// Each message gets a failure of its own, since clones of one count once against `max_failures`.
fn in_doubt(cause: &Error) -> Failure {
    match cause.verdict() {
        Verdict::Fatal => cause.clone().into(),
        _ => Marked::new(cause.clone(), Verdict::Unknown).into(),
    }
}

impl<T: Sync + 'static> BatchSink for MessageSink<T> {
    type Item = T;

    async fn open(&mut self, setup: &Setup) -> Result<(), Failure> {
        self.duplicates |= setup.is_at_least_once();
        let (mq, address) = (&self.mq, self.address.clone()?);
        self.link = Some(mq.0.resilience.opens.call(|| address.connect(mq)).await?);
        Ok(())
    }

    fn scale(&self) -> impl FnMut(&T) -> usize + Send + use<T> + 'static {
        self.encoder.scale()
    }

    async fn write(&mut self, batch: &[T], cx: &Context) -> Result<(), Failure> {
        let address = self.address.clone()?;
        let mut outcomes = vec![Ok(()); batch.len()];
        let mut parcels = Vec::with_capacity(batch.len());
        let (to, mut ids) = (address.routing_key.as_ref(), Ids::new(cx));
        for (place, item) in batch.iter().enumerate() {
            let message = self.encoder.encode(item).map(|it| ids.give(place, it));
            match message.and_then(|it| Ok(Outgoing::new(it, to)?)) {
                Ok(message) => parcels.push(Parcel::new(place, message)),
                Err(failure) => outcomes[place] = Err(failure),
            }
        }
        self.deliver(&address, parcels, &mut outcomes).await;
        Failure::per_item(outcomes)
    }

    fn fork(&self) -> Option<Self> {
        Some(Self {
            mq: self.mq.clone(),
            address: self.address.clone(),
            duplicates: self.duplicates,
            encoder: self.encoder.clone(),
            link: None,
        })
    }

    async fn close(&mut self, _: bool) -> Result<(), Failure> {
        if let Some(link) = self.link.take() {
            link.close().await;
        }
        Ok(())
    }
}

impl<T> fmt::Debug for MessageSink<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("MessageSink").finish_non_exhaustive()
    }
}
