//! The frame around every node's task, which sees to it that the node ends in good order.

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::Poll;

use super::{NodeEnv, NodeError, RunErrorKind, unless};
use crate::failure::{Failure, catch_panic};
use crate::options::Role;
use crate::resilience::{NodeFailure, Query, Question};

pub(crate) type BoxFuture<T> = Pin<Box<dyn Future<Output = T> + Send>>;

/// Closes a node's resources once the run's outcome is known. Until then it keeps the node alive.
pub(crate) type Closer = Box<dyn FnOnce(bool) -> BoxFuture<Result<(), Failure>> + Send>;

pub(crate) trait Task: Sized + Send + 'static {
    /// Sets the node up and works until its input ends, it fails, or its results are not wanted.
    fn work(&mut self) -> impl Future<Output = Result<(), NodeError>> + Send;

    /// `work` was dropped or panicked. Cancels any calls, and says where the node had got to.
    fn interrupt(&mut self, error: NodeError) -> NodeError {
        error
    }

    /// Passes on what is finished, and ends the node's links.
    fn finish(self) -> Option<Closer> {
        None
    }
}

/// A task is large, and an `async fn` would hold it twice and copy it whenever it is wrapped.
pub(super) async fn drive(mut task: Box<impl Task>, env: Arc<NodeEnv>) -> Option<Closer> {
    let waker = poll_fn(|cx| Poll::Ready(cx.waker().clone())).await;
    env.run.register(waker);
    let ended = {
        let mut work = pin!(catch_panic(task.work()));
        poll_fn(|cx| {
            // The work is dropped only after a poll in which it could account for its calls.
            let cut_off = env.run.is_cut_off();
            match work.as_mut().poll(cx) {
                Poll::Pending if cut_off => Poll::Ready(Err(NodeError::out_of_grace())),
                polled => polled.map_err(|panic| NodeError::new(RunErrorKind::Failed, panic)),
            }
        })
        .await
    };
    let error = ended.map_or_else(|error| Some(task.interrupt(error)), Result::err);
    if let Some(error) = &error {
        env.fail(error.clone());
    }
    let closer = task.finish();
    env.counters.end(env.run.started.elapsed());
    if let Some(error) = error {
        tell_policy(&env, error).await;
    }
    closer
}

/// A policy hears of a failure that came after input was read, though no answer can repeat it.
async fn tell_policy(env: &NodeEnv, error: NodeError) {
    let told_already = matches!(error.kind, RunErrorKind::Options | RunErrorKind::OutOfGrace)
        || env.counters.read.get() == 0
        || env.config.role == Role::Step;
    if let Some(policy) = env.config.policy.clone().filter(|_| !told_already) {
        let failure = NodeFailure {
            question: Question {
                node: env.name.clone(),
                error: error.failure,
                attempt: 1,
                can_retry: false,
            },
            input_consumed: true,
        };
        unless(|| env.run.is_cut_off(), policy.ask(Query::Node(failure))).await;
    }
}
