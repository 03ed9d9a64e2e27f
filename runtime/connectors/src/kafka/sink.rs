//! The sink: each item is settled once every in-sync replica has its message.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use serde::Serialize;
use steadline::{BatchSink, BatchSinkNode, Context, Failure, Node, Setup};

use super::Topic;
use super::client::ClientThread;
use super::producer::Producer;
use crate::broker::{Encoder, Ids};

/// Batches overlap, so that the producer is never idle, and still reach it in order.
const BATCH: usize = 1_000;
const CONCURRENCY: usize = 16;

impl Topic {
    /// Writes each item as JSON, with no key.
    pub fn sink<T: Serialize + Sync + 'static>(self) -> BatchSinkNode<TopicSink<T>> {
        self.sink_with(Encoder::json())
    }

    /// Writes the message that `encoder` makes of each item.
    pub fn sink_with<T: Sync + 'static>(self, encoder: Encoder<T>) -> BatchSinkNode<TopicSink<T>> {
        let name = self.name.to_string();
        let sink = TopicSink {
            topic: self,
            encoder,
            is_resumable: false,
            producer: None,
            client: None,
        };
        // The producer does its own lingering.
        (Node::batch_sink(name, BATCH, sink).concurrency(CONCURRENCY)).linger(Duration::ZERO)
    }
}

/// The body of a sink made from a [`Topic`].
pub struct TopicSink<T> {
    topic: Topic,
    encoder: Encoder<T>,
    is_resumable: bool,
    producer: Option<Arc<Producer>>,
    client: Option<ClientThread>,
}

impl<T: Sync + 'static> BatchSink for TopicSink<T> {
    type Item = T;

    async fn open(&mut self, setup: &Setup) -> Result<(), Failure> {
        self.is_resumable = setup.resume().is_some();
        self.topic.check_name()?;
        let opens = &self.topic.settings.resilience.opens;
        let (producer, client) = opens.call(|| Producer::open(self.topic.clone())).await?;
        (self.producer, self.client) = (Some(Arc::new(producer)), Some(client));
        Ok(())
    }

    fn scale(&self) -> impl FnMut(&T) -> usize + Send + use<T> + 'static {
        // Until it is acknowledged, the producer holds a copy of each message beside its item.
        let mut scale = self.encoder.scale();
        move |item| 2 * scale(item)
    }

    async fn write(&mut self, batch: &[T], cx: &Context) -> Result<(), Failure> {
        let producer = self.producer.as_deref().expect("a sink is opened first");
        let mut outcomes = vec![Ok(()); batch.len()];
        let has_ids = self.topic.has_ids || self.is_resumable || cx.is_tracked();
        let mut ids = Ids::new(cx);
        let messages = batch.iter().enumerate().filter_map(|(place, item)| {
            let encoded = self.encoder.encode(item);
            let message = encoded.map_err(|it| outcomes[place] = Err(it)).ok()?;
            Some((
                place,
                if has_ids {
                    ids.give(place, message)
                } else {
                    message
                },
            ))
        });
        // Each is a failure of its own, so that `max_failures` stops an outage within one batch.
        for (place, error) in producer.send(messages).await? {
            outcomes[place] = Err(error.into());
        }
        Failure::per_item(outcomes)
    }

    fn fork(&self) -> Option<Self> {
        Some(Self {
            topic: self.topic.clone(),
            encoder: self.encoder.clone(),
            is_resumable: self.is_resumable,
            producer: self.producer.clone(),
            client: None,
        })
    }

    async fn close(&mut self, _: bool) -> Result<(), Failure> {
        self.producer = None;
        if let Some(client) = self.client.take() {
            client.end().await;
        }
        Ok(())
    }
}

impl<T> fmt::Debug for TopicSink<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TopicSink").finish_non_exhaustive()
    }
}
