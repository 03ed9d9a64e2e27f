//! The task of a source.

use std::future::poll_fn;
use std::mem;
use std::task::{Context, Poll, Waker};

use super::outbox::Outbox;
use super::{Closed, Output};
use crate::call::{
    Delivery, Frame, Interrupt, NodeRetries, Unfinished, Worker, closer, discard, on_thread,
    refusing_writes,
};
use crate::failure::{Failure, Verdict};
use crate::flow::End;
use crate::run::{Closer, Drain, Moment, NodeEnv, NodeError, RunErrorKind, Stop, Task};
use crate::schedule::Failed;
use crate::sync::{Arc, Mutex, lock};
use crate::time::{Alarm, Clock};

pub(crate) fn source<T, Raw, W>(worker: W, delivery: Delivery<Raw, T>) -> impl Task + use<T, Raw, W>
where
    T: Send + 'static,
    Raw: Send + 'static,
    W: Worker<In = Output<T, Raw>, Out = ()>,
{
    let env = delivery.outlet.env.clone();
    let outbox = Arc::new(Mutex::new(Outbox::new(delivery)));
    let output = Output::new(outbox.clone(), &env);
    Source {
        frame: Some(Frame::new(worker, Some(output), &env)),
        outbox,
        end: End::Interrupted,
        env,
    }
}

struct Source<T, Raw, W: Worker> {
    /// `None` while the body is on another thread.
    frame: Option<Frame<W>>,
    outbox: Arc<Mutex<Outbox<T, Raw>>>,
    end: End,
    env: Arc<NodeEnv>,
}

impl<T, Raw, W: Worker<Out = ()>> Source<T, Raw, W> {
    /// Runs the body once. It is dropped where it waits when the run stops, unless it has been or is
    /// about to be told so by `Closed`, and may tidy up.
    async fn read(&mut self) -> Result<(), Unfinished> {
        let (outbox, env) = (&*self.outbox, &*self.env);
        let (mut alarm, mut drain) = (Alarm::default(), Drain::default());
        let mut watch = |cx: &mut Context<'_>| loop {
            let mut outbox = lock(outbox);
            outbox.flush();
            outbox.poll_rejected(cx);
            let patient = mem::take(&mut outbox.sending) || outbox.told || env.config.blocking;
            outbox.must_stop().then_some(())?;
            outbox.thread.take().into_iter().for_each(Waker::wake);
            let stop = Stop {
                failed: true,
                cut_off: !patient || env.run.is_cut_off(),
                ..Stop::default()
            };
            let cancel = drain.cancel(stop, &mut Clock::default());
            if cancel.is_some() || !alarm.rang(drain.until?, cx) {
                return cancel.map(Interrupt::Cancel);
            }
        };
        if let Some(frame) = self.frame.as_mut().filter(|_| !env.config.blocking) {
            let result = frame.attempt(|_, cx| watch(cx)).await;
            return result.map_err(|stopped| stopped.conclude(&env.config));
        }
        let mut frame = self.frame.take().expect("the body is not running");
        let work = move || {
            let result = frame.attempt_now();
            (
                result.map_err(|it| it.conclude(&frame.cx.env.config)),
                frame,
            )
        };
        let (result, frame) = on_thread(env, work, watch).await?;
        self.frame = Some(frame);
        result
    }
}

/// Waits until every node is set up. `false` means that the run stopped first.
async fn start_together(env: &NodeEnv) -> bool {
    env.run.node_is_set_up();
    let started = poll_fn(
        |_| match (env.run.is_stopping(), env.run.all_are_set_up()) {
            (false, false) => Poll::Pending,
            (stopping, _) => Poll::Ready(!stopping),
        },
    );
    started.await && env.run.record(Moment::Start).await
}

/// Whether a failure is only [`Closed`] coming back. A wrapper may have kept nothing but its text.
fn is_closed(failure: &Failure) -> bool {
    failure.verdict() != Verdict::Fatal
        && (failure.downcast_ref::<Closed>().is_some()
            || format!("{failure:#}").contains(&Closed.to_string()))
}

impl<T: Send + 'static, Raw: Send + 'static, W: Worker<Out = ()>> Task for Source<T, Raw, W> {
    async fn work(&mut self) -> Result<(), NodeError> {
        let env = self.env.clone();
        let (mut retries, mut started) = (NodeRetries::default(), false);
        while let Some(frame) = &mut self.frame {
            if started {
                discard(&mut frame.worker, &env).await;
            }
            started = retries.open(&mut frame.worker, &env).await?
                && (started || start_together(&env).await);
            if !started {
                break;
            } else if env.run.found().read_all {
                self.end = End::Complete;
                break;
            }
            let result = refusing_writes(&env, self.read()).await;
            let told = {
                let mut outbox = lock(&self.outbox);
                outbox.flush();
                outbox.error.take().map_or(Ok(outbox.told), Err)?
            };
            let read = env.counters.read.get();
            let failure = match result {
                Ok(()) if !told => {
                    self.end = End::Complete;
                    break;
                }
                Ok(()) | Err(Unfinished::Cancelled { in_doubt: false }) => break,
                Err(Unfinished::Failed(failure)) if told && is_closed(&failure) => break,
                Err(Unfinished::Failed(failure)) if read == 0 && !told => {
                    retries
                        .back_off(RunErrorKind::Failed, failure, &env)
                        .await?;
                    continue;
                }
                Err(Unfinished::Failed(failure)) => failure,
                Err(Unfinished::Cancelled { .. }) => Failure::cancelled(true),
            };
            return Err(Failed::once(read, failure).error(RunErrorKind::Failed));
        }
        Ok(())
    }

    fn finish(self) -> Option<Closer> {
        if self.end == End::Interrupted && self.env.run.is_stopping() {
            self.env.run.note_input_left();
        }
        lock(&self.outbox).end(self.end);
        self.frame.map(|frame| closer(frame.worker))
    }
}
