//! The bodies of the sources behind `Pipeline::iter` and `Pipeline::stream`.

use std::future::poll_fn;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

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
                if self.env.run.is_stopping() {
                    return Poll::Ready(false);
                }
                let mut outbox = lock(&self.outbox);
                let (before, chunk) = (outbox.chunk().len(), &mut outbox.chunk().items);
                let ended = fill(chunk, items.as_mut(), self.credit, cx);
                self.credit -= chunk.len() - before;
                outbox.flush();
                match ended {
                    Poll::Pending => self.burst.wait(),
                    ended => ended,
                }
            });
            if ended.await {
                return Ok(());
            }
        }
    }
}

/// Adds at most `count` items, and says whether the stream has ended. As an argument, the stream is
/// known not to overlap the chunk, so its state can stay in registers.
#[inline(never)]
fn fill<T>(
    chunk: &mut Vec<T>,
    mut items: Pin<&mut impl Stream<Item = T>>,
    count: usize,
    cx: &mut Context<'_>,
) -> Poll<bool> {
    for _ in 0..count {
        match ready!(items.as_mut().poll_next(cx)) {
            Some(item) => chunk.push(item),
            None => return Poll::Ready(true),
        }
    }
    Poll::Ready(false)
}
