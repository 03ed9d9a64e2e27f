//! The bodies of the sources behind `Pipeline::iter` and `Pipeline::stream`.

use std::future::poll_fn;
use std::pin::Pin;
use std::task::Poll;

use futures_core::Stream;

use super::{Closed, Output};
use crate::sync::lock;

impl<T, Raw> Output<T, Raw> {
    /// Sends a burst under one lock. It takes no item that it cannot send.
    pub(crate) async fn drain_iter(
        &mut self,
        mut items: impl Iterator<Item = T>,
    ) -> Result<(), Closed> {
        let (least, most) = items.size_hint();
        let (mut done, total) = (0, most.filter(|&most| most == least).unwrap_or(0));
        loop {
            self.wait_for_room().await?;
            let wanted = std::mem::take(&mut self.credit);
            let sent = lock(&self.outbox).extend(items.by_ref().take(wanted));
            done += sent as u64;
            self.progress(done, total as u64);
            if sent < wanted {
                return Ok(());
            }
            self.hand_on().await;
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
                        Poll::Ready(Some(item)) => outbox.push(item, None),
                        Poll::Ready(None) => return Poll::Ready(true),
                        Poll::Pending => return self.pace.wait(),
                    }
                    self.credit -= 1;
                }
                self.credit = 0;
                Poll::Ready(false)
            });
            if ended.await {
                return Ok(());
            }
            self.hand_on().await;
        }
    }
}
