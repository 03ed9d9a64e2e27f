//! `collect`. Its items are settled only with the whole input, since a failed run drops them.

use std::future::poll_fn;
use std::task::Poll;

use tokio::sync::oneshot;

use crate::flow::{Burst, Chunk, End, Inlet};
use crate::run::{NodeError, Task};

pub(crate) struct Collect<T> {
    pub(crate) inlet: Inlet<T>,
    pub(crate) result: Option<oneshot::Sender<Vec<T>>>,
}

impl<T: Send + 'static> Task for Collect<T> {
    async fn work(&mut self) -> Result<(), NodeError> {
        let (inlet, mut all) = (&mut self.inlet, Chunk::default());
        let mut burst = Burst::new(inlet.env.run.started);
        inlet.env.run.node_is_set_up();
        while inlet.end().is_none() {
            let count = poll_fn(|cx| match inlet.available(burst.capacity(), cx) {
                0 if inlet.end().is_none() => burst.wait(),
                count => Poll::Ready(count),
            });
            let count = count.await;
            all.take_from(&mut inlet.unread, count);
            burst.spend(count);
            burst.maybe_yield(false).await;
        }
        if let (Some(End::Complete), Some(result)) = (inlet.end(), self.result.take()) {
            inlet.env.counters.delivered.add(all.len() as u64);
            inlet.env.run.ledger.settle(&all.metas);
            drop(result.send(all.items));
        }
        Ok(())
    }
}
