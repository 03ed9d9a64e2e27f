//! A pipeline whose last node is the caller.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::{fmt, mem, vec};

use futures_core::Stream;
use tokio::sync::oneshot;

use super::Job;
use crate::flow::{Burst, Inlet, Input};
use crate::options::Settings;
use crate::run::{BoxFuture, NodeEnv, NodeError, NodePlan, Plan, Report, RunError, Task};
use crate::settle::ItemMeta;

/// The items of a running pipeline. Made by [`Pipeline::into_stream`](crate::Pipeline::into_stream).
///
/// An item is settled when the one after it is asked for. Dropping the stream ends the run.
#[must_use = "a stream does nothing until it is polled"]
pub struct PipelineStream<T> {
    /// The next items, if they have nothing to settle and so need no more than handing out.
    plain: vec::IntoIter<T>,
    run: Option<BoxFuture<Result<Report, RunError>>>,
    state: State<T>,
    result: Option<Result<Report, RunError>>,
}

enum State<T> {
    Starting(oneshot::Receiver<Reader<T>>),
    Reading(Box<Reader<T>>),
    Ended,
}

struct Reader<T> {
    inlet: Inlet<T>,
    burst: Burst,
    /// How many items the caller was given last, and the metadata of the first.
    lent: (usize, Option<ItemMeta>),
    /// Dropped last, which lets the run end.
    _reading: oneshot::Sender<()>,
}

/// Stands for the caller among the run's tasks.
struct Consumer {
    reading: oneshot::Receiver<()>,
    env: Arc<NodeEnv>,
}

impl Task for Consumer {
    async fn work(&mut self) -> Result<(), NodeError> {
        self.env.run.node_is_set_up();
        _ = (&mut self.reading).await;
        Ok(())
    }
}

impl<T: Send + 'static> PipelineStream<T> {
    pub(super) fn new(mut plan: Plan, tail: Input<T>) -> Self {
        let (started, starting) = oneshot::channel();
        let start = move |env: &Arc<NodeEnv>| {
            let (_reading, reading) = oneshot::channel();
            drop(started.send(Reader {
                inlet: Inlet::new(tail, env),
                burst: Burst::new(env.run.started),
                lent: (0, None),
                _reading,
            }));
            let env = env.clone();
            Consumer { reading, env }
        };
        let settings = Settings::step("into_stream");
        plan.add(NodePlan::task(settings, start), Vec::new());
        Self {
            plain: vec::IntoIter::default(),
            run: Some(Box::pin(Job { plan }.run())),
            state: State::Starting(starting),
            result: None,
        }
    }
}

impl<T> PipelineStream<T> {
    /// The report, once the stream has ended without an error.
    pub fn report(&self) -> Option<&Report> {
        self.result.as_ref()?.as_ref().ok()
    }

    #[cold]
    fn poll_more(&mut self, cx: &mut Context<'_>) -> Poll<Option<Result<T, RunError>>> {
        loop {
            match &mut self.state {
                State::Starting(_) => {
                    // The run's first poll starts its tasks. They need no more until they end.
                    _ = self.poll_run(cx);
                    if let State::Starting(starting) = &mut self.state {
                        let reader = starting.try_recv().map(Box::new);
                        self.state = reader.map_or(State::Ended, State::Reading);
                    }
                }
                State::Reading(reader) => match ready!(reader.poll_next(&mut self.plain, cx)) {
                    Some(item) => return Poll::Ready(Some(Ok(item))),
                    None => self.state = State::Ended,
                },
                State::Ended => {
                    ready!(self.poll_run(cx));
                    let failed = self.result.take_if(|result| result.is_err());
                    return Poll::Ready(failed.and_then(Result::err).map(Err));
                }
            }
        }
    }

    fn poll_run(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        if let Some(run) = &mut self.run {
            self.result = Some(ready!(run.as_mut().poll(cx)));
            self.run = None;
        }
        Poll::Ready(())
    }
}

impl<T> Reader<T> {
    /// `plain` must be empty.
    fn poll_next(&mut self, plain: &mut vec::IntoIter<T>, cx: &mut Context<'_>) -> Poll<Option<T>> {
        if let (count @ 1.., meta) = mem::take(&mut self.lent) {
            self.inlet.env.counters.delivered.add(count as u64);
            self.inlet.env.run.ledger.settle(meta.map(Some).as_slice());
            self.burst.spend(count);
            self.burst.end_burst();
        }
        self.inlet.available(self.burst.capacity(), cx);
        if let Some((item, meta)) = self.inlet.unread.pop() {
            if meta.is_none() && !self.inlet.unread.has_metas() {
                mem::swap(plain, &mut self.inlet.unread.items);
            }
            self.lent = (1 + plain.len(), meta);
            return Poll::Ready(Some(item));
        }
        self.inlet
            .end()
            .map_or(Poll::Pending, |_| Poll::Ready(None))
    }
}

impl<T> Stream for PipelineStream<T> {
    type Item = Result<T, RunError>;

    #[inline]
    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        match self.plain.next() {
            Some(item) => Poll::Ready(Some(Ok(item))),
            None => self.poll_more(cx),
        }
    }
}

impl<T> Unpin for PipelineStream<T> {}

impl<T> fmt::Debug for PipelineStream<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PipelineStream").finish_non_exhaustive()
    }
}
