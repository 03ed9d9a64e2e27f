//! The frame around every node's task, which sees to it that the node ends in good order.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::task::Poll;

use super::run::unless;
use super::{BoxFuture, Env, Worker};
use crate::error::{Halt, RunErrorKind};
use crate::failure::{Failure, catch_panic};
use crate::options::Role;
use crate::policy::{NodeFailure, Question};
use crate::repeats;

/// Closes a node's resources once the run's outcome is known. Until then it keeps the node alive.
pub(crate) type Closer = Box<dyn FnOnce(bool) -> BoxFuture<Result<(), Failure>> + Send>;

pub(super) fn closer(mut worker: impl Worker) -> Closer {
    Box::new(|completed| {
        Box::pin(async move { catch_panic(worker.close(completed)).await.flatten() })
    })
}

pub(crate) trait Task: Send + 'static {
    /// Sets the node up and works until its input ends, it fails, or its results are not wanted.
    fn work(&mut self) -> impl Future<Output = Result<(), Halt>> + Send;

    /// `work` was dropped or panicked. Cuts off any calls, and says where the node had got to.
    fn interrupt(&mut self, halt: Halt) -> Halt {
        halt
    }

    /// Passes on what is finished, and ends the node's links.
    fn finish(self) -> Option<Closer>;
}

pub(crate) async fn drive(mut task: impl Task, env: Arc<Env>) -> Option<Closer> {
    let waker = poll_fn(|cx| Poll::Ready(cx.waker().clone())).await;
    env.run.enlist(waker);
    let mut seed = env.run.seed.map(|seed| seed.and(env.identity));
    let ended = {
        let mut work = pin!(catch_panic(task.work()));
        poll_fn(|cx| {
            // The work is dropped only after a poll in which it could account for its calls.
            let cut_off = env.run.is_cut_off();
            let (polled, retries) = repeats::during(&mut seed, || work.as_mut().poll(cx));
            if retries > 0 {
                env.counters.retries.add(retries);
            }
            match polled {
                Poll::Pending if cut_off => Poll::Ready(Err(Halt::out_of_grace())),
                polled => polled.map_err(|panic| Halt::new(RunErrorKind::Failed, panic)),
            }
        })
        .await
    };
    let halt = match ended {
        Ok(worked) => worked.err(),
        Err(halt) => Some(task.interrupt(halt)),
    };
    if let Some(halt) = &halt {
        env.fail(halt.clone());
    }
    let closer = task.finish();
    env.counters.end(env.run.started.elapsed());
    if let Some(halt) = halt {
        tell_policy(&env, halt).await;
    }
    closer
}

/// A policy hears of a failure that came after input was read, though no answer can repeat it.
async fn tell_policy(env: &Env, halt: Halt) {
    let told_already = matches!(halt.kind, RunErrorKind::Options | RunErrorKind::OutOfGrace)
        || env.counters.read.get() == 0
        || env.config.role == Role::Step;
    if let Some(policy) = env.config.policy.clone().filter(|_| !told_already) {
        let failure = NodeFailure {
            question: Question {
                node: env.name.clone(),
                error: halt.failure,
                attempt: 1,
                can_retry: false,
            },
            input_consumed: true,
        };
        unless(|| env.run.is_cut_off(), policy.node(failure)).await;
    }
}
