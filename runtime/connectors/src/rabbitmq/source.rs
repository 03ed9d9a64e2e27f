//! The source: a queue's messages, through any number of connections.

use std::convert::Infallible;
use std::fmt;
use std::future::ready;
use std::sync::Arc;
use std::time::Duration;

use lapin::types::ShortString;
use steadline::{Failure, Output, Settlement, Setup, Source, Verdict};
use tokio::time::{Instant, timeout};

use super::intake::{End, Intake, Seen};
use super::link::{CLOSE_TIMEOUT, Link};
use super::renewal::{Purpose, Received, Renewer, check_right};
use super::subscription::{Acks, Subscription};
use super::{Error, RabbitMq, wire};
use crate::broker::{Decoder, Message};

/// A subscription that is lost sooner than this, having brought nothing new, did not end the outage.
const HEALTHY: Duration = Duration::from_secs(2);

#[derive(Debug, Clone, Copy)]
pub(super) struct Limits {
    pub(super) prefetch: Option<u16>,
    pub(super) max_deliveries: Option<u8>,
}

impl Limits {
    pub(super) const DEFAULT: Self = Self {
        prefetch: None,
        max_deliveries: Some(10),
    };

    fn check(self) -> Result<(), Error> {
        if self.prefetch == Some(0) {
            Err(Error::setting(
                "a `prefetch` of zero would let no message in",
            ))
        } else if self
            .max_deliveries
            .is_some_and(|it| !(3..=18).contains(&it))
        {
            let problem = "`max_deliveries` must be from 3 to 18, since a quorum queue drops a \
                           message that has been returned 20 times";
            Err(Error::setting(problem))
        } else {
            Ok(())
        }
    }
}

/// The body of a source made from a [`Queue`](super::Queue).
pub struct QueueSource<T> {
    mq: RabbitMq,
    queue: Result<ShortString, Error>,
    limits: Limits,
    decoder: Decoder<T>,
    link: Option<Link>,
    acks: Arc<Acks>,
}

impl<T> QueueSource<T> {
    pub(super) fn new(mq: RabbitMq, queue: &str, limits: Limits, decoder: Decoder<T>) -> Self {
        Self {
            mq,
            queue: wire::name(queue),
            limits,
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
        let (queue, prefetch) = (self.queue.clone()?, self.limits.prefetch);
        let subscription = Subscription::start(&link.channel, &queue, prefetch, acks).await?;
        self.link = Some(link);
        Ok(subscription)
    }

    /// Closing the channel returns what was fetched and never looked at, which counts against it too.
    async fn wind_up(&self) -> Option<()> {
        let unread = self.acks.flush().await;
        let max = self.limits.max_deliveries?.into();
        let mut renewer = Renewer::new(&self.mq, self.queue.as_ref().ok()?, &self.acks);
        for it in unread.into_iter().map(Received::from) {
            if it.returns >= max {
                renewer.renew(&it.delivery, Purpose::FreshStart).await;
            }
        }
        Some(())
    }
}

impl<T: Send + 'static> Source for QueueSource<T> {
    type Item = T;
    type Raw = Message;

    async fn open(&mut self, _: &Setup) -> Result<(), Failure> {
        let (mq, queue) = (&self.mq, &self.queue.clone()?);
        self.limits.check()?;
        let renews = self.limits.max_deliveries.is_some();
        let open = || async move {
            let link = mq.connect().await?.expect_queue(queue).await?;
            match renews {
                true => check_right(link, queue).await,
                false => Ok(Some(link)),
            }
        };
        self.link = mq.0.resilience.opens.call(open).await?;
        Ok(())
    }

    async fn read(&mut self, out: &mut Output<T, Message>) -> Result<(), Failure> {
        let (mq, acks) = (self.mq.clone(), self.acks.clone());
        let shared = acks.clone();
        let out = out.track(move |tokens, settlement| {
            let acks = shared.clone();
            async move {
                // The rest go back to the queue, in their order, when the channel is closed.
                if settlement == Settlement::Settled {
                    acks.settle(tokens).await;
                }
                Ok::<_, Infallible>(())
            }
        });
        // One that is not set grows as far as AMQP lets it.
        let mut out = out.limited_to(self.limits.prefetch.unwrap_or(u16::MAX).into());

        let policy = &mq.0.resilience.source;
        let mut outage = policy.start();
        loop {
            let error = match outage.attempt(self.subscribe(&acks)).await {
                Ok(subscription) => {
                    let began = Instant::now();
                    let mut intake = Intake {
                        subscription,
                        acks: &acks,
                        decoder: &self.decoder,
                        out: &mut out,
                        renewer: Renewer::new(&mq, &self.queue.clone()?, &acks),
                        max_deliveries: self.limits.max_deliveries,
                        seen: Seen::default(),
                    };
                    let lost = match intake.run().await {
                        End::Closed(closed) => return Err(closed.into()),
                        // Whatever the broker said, subscribing again shows whether it lasts.
                        End::Lost(it) if it.code().is_some() => it.with_verdict(Verdict::Transient),
                        End::Lost(it) => it,
                    };
                    if intake.seen.news || began.elapsed() >= HEALTHY {
                        outage = policy.start();
                    }
                    drop(intake);
                    // Closing the channel is what returns its messages, if the broker has not.
                    acks.lose_channel();
                    self.link = None;
                    let Err(error) = outage.attempt(ready(Err::<Infallible, _>(lost))).await;
                    error
                }
                Err(error) => error,
            };
            outage.retry(error).await?;
        }
    }

    async fn close(&mut self, _: bool) -> Result<(), Failure> {
        if let Some(link) = self.link.take() {
            let _ = timeout(CLOSE_TIMEOUT, self.wind_up()).await;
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
