//! The source: a queue's messages, through any number of connections.

use std::convert::Infallible;
use std::fmt;
use std::future::ready;
use std::sync::Arc;
use std::time::Duration;

use lapin::types::ShortString;
use steadline::{Closed, Failure, Output, Settlement, Setup, Source, Tracked, Verdict};
use tokio::time::{Instant, timeout};

use super::link::{CLOSE_TIMEOUT, Link};
use super::subscription::{Acks, Subscription};
use super::unacked::{Arrival, Token};
use super::{Error, RabbitMq, wire};
use crate::broker::{Decoder, Message};

/// A subscription that is lost sooner than this, having brought nothing new, did not end the outage.
const HEALTHY: Duration = Duration::from_secs(2);

/// The body of a source made from a [`Queue`](super::Queue).
pub struct QueueSource<T> {
    mq: RabbitMq,
    queue: Result<ShortString, Error>,
    prefetch: Option<u16>,
    decoder: Decoder<T>,
    link: Option<Link>,
    acks: Arc<Acks>,
}

type Outlet<'a, T> = Tracked<'a, T, Token, Message>;

/// How a subscription ended.
struct Lost {
    error: Error,
    was_healthy: bool,
}

impl<T> QueueSource<T> {
    pub(super) fn new(
        mq: RabbitMq,
        queue: &str,
        prefetch: Option<u16>,
        decoder: Decoder<T>,
    ) -> Self {
        Self {
            mq,
            queue: wire::name(queue),
            prefetch,
            decoder,
            link: None,
            acks: Arc::default(),
        }
    }

    async fn subscribe<'a>(&mut self, acks: &'a Acks) -> Result<Subscription<'a>, Error> {
        let link = match self.link.take().filter(Link::is_open) {
            Some(link) => link,
            None => self.mq.connect().await?,
        };
        let queue = self.queue.clone()?;
        let subscription = Subscription::start(&link.channel, &queue, self.prefetch, acks).await?;
        self.link = Some(link);
        Ok(subscription)
    }

    async fn forward(
        &self,
        mut subscription: Subscription<'_>,
        acks: &Acks,
        out: &mut Outlet<'_, T>,
    ) -> Result<Lost, Closed> {
        let (began, mut brought_news) = (Instant::now(), false);
        let error = loop {
            let delivery = match subscription.next().await {
                Ok(delivery) => delivery,
                Err(error) => break error,
            };
            let (tag, again) = (delivery.delivery_tag, delivery.redelivered);
            let identity = wire::identity(&delivery);
            let arrival = (acks.if_open()).map(|mut it| it.unacked.arrived(tag, identity, again));
            let token = match arrival {
                Some(Arrival::New(token)) => token,
                Some(Arrival::Done(token)) => {
                    acks.settle(vec![token]).await;
                    continue;
                }
                // What a lost channel has left in the client's buffer will be delivered again.
                Some(Arrival::Held) | None => continue,
            };
            brought_news |= !again;
            let item = (self.decoder).decode(&delivery.data, || wire::incoming(&delivery));
            match (item, identity) {
                (Ok(item), Some(identity)) => out.send(item, identity, token).await?,
                (Ok(item), None) => out.send_anonymous(item, token).await?,
                (Err(bad), _) => out.reject(bad.message, bad.error, token).await?,
            }
        };
        Ok(Lost {
            // Whatever ended it, such as a `consumer_timeout`, subscribing again shows if it lasts.
            error: match error.reply_code() {
                Some(_) => error.meaning(Verdict::Transient),
                None => error,
            },
            was_healthy: brought_news || began.elapsed() >= HEALTHY,
        })
    }
}

impl<T: Send + 'static> Source for QueueSource<T> {
    type Item = T;
    type Raw = Message;

    async fn open(&mut self, _: &Setup) -> Result<(), Failure> {
        let (mq, queue) = (&self.mq, &self.queue.clone()?);
        if self.prefetch == Some(0) {
            return Err(Error::setting("a `prefetch` of zero would let no message in").into());
        }
        let open = || async move {
            let link = mq.connect().await?;
            link.find_queue(queue).await.map(|()| link)
        };
        self.link = Some(mq.0.resilience.opens.call(open).await?);
        Ok(())
    }

    async fn read(&mut self, out: &mut Output<T, Message>) -> Result<(), Failure> {
        let (mq, acks) = (self.mq.clone(), self.acks.clone());
        let shared = acks.clone();
        let mut out = out.track(move |tokens, settlement| {
            let acks = shared.clone();
            async move {
                // The rest go back to the queue, in their order, when the channel is closed.
                if settlement == Settlement::Settled {
                    acks.settle(tokens).await;
                }
                Ok::<_, Infallible>(())
            }
        });

        let policy = &mq.0.resilience.reads;
        let mut outage = policy.start();
        loop {
            let error = match outage.attempt(self.subscribe(&acks)).await {
                Ok(subscription) => {
                    let lost = self.forward(subscription, &acks, &mut out).await?;
                    // Closing the channel is what returns its messages, if the broker has not.
                    acks.lose_channel();
                    self.link = None;
                    if lost.was_healthy {
                        outage = policy.start();
                    }
                    let lost = ready(Err::<Infallible, _>(lost.error));
                    let Err(error) = outage.attempt(lost).await;
                    error
                }
                Err(error) => error,
            };
            outage.retry(error).await?;
        }
    }

    async fn close(&mut self, _: bool) -> Result<(), Failure> {
        if let Some(link) = self.link.take() {
            let _ = timeout(CLOSE_TIMEOUT, self.acks.flush()).await;
            link.close().await;
        }
        Ok(())
    }
}

impl<T> fmt::Debug for QueueSource<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("QueueSource").finish_non_exhaustive()
    }
}
