//! The bodies of the sources behind `Pipeline::iter` and `Pipeline::stream`.

use std::future::poll_fn;
use std::pin::Pin;
use std::task::Poll;

use futures_core::Stream;

use super::{Closed, Output};
use crate::flow::Chunk;
use crate::sync::lock;

impl<T, Raw> Output<T, Raw> {
    /// Sends a burst under one lock. It takes no item that it cannot send.
    pub(crate) async fn drain_iter(
        &mut self,
        mut items: impl Iterator<Item = T>,
    ) -> Result<(), Closed> {
        let (least, most) = items.size_hint();
        let total = most.filter(|&most| most == least).unwrap_or(0);
        loop {
            let fill = |chunk: &mut Chunk<T>, room| chunk.items.extend(items.by_ref().take(room));
            let more = self.put_burst(fill).await?;
            self.progress(self.env.counters.read.get(), total as u64);
            if !more {
                return Ok(());
            }
        }
    }

    /// As [`drain_iter`](Self::drain_iter), for a stream.
    pub(crate) async fn drain_stream(
        &mut self,
        mut items: Pin<&mut impl Stream<Item = T>>,
    ) -> Result<(), Closed> {
        loop {
            self.wait_for_room().await?;
            let ended = poll_fn(|cx| {
                let mut outbox = lock(&self.outbox);
                while self.credit > 0 && !self.env.run.is_stopping() {
                    match items.as_mut().poll_next(cx) {
                        Poll::Ready(Some(item)) => outbox.chunk().push(item, None),
                        Poll::Ready(None) => return Poll::Ready(true),
                        Poll::Pending => return self.burst.wait(),
                    }
                    self.credit -= 1;
                }
                outbox.flush();
                Poll::Ready(false)
            });
            if ended.await {
                return Ok(());
            }
        }
    }
}
