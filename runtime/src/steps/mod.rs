//! The pipeline's own steps. Most need no task: they run on that of the node which reads from them.

mod collect;
mod fan_out;
mod parts;
mod simple;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::task::{Context, Poll};

pub(crate) use collect::Collect;
pub(crate) use fan_out::{FanOut, FanOutMode, Predicate};
pub(crate) use parts::{Gather, Split, Wholes};
pub(crate) use simple::{Batch, FlatMap, Gives, Merge, Take};

use crate::failure::Failure;
use crate::flow::{Capacity, Chunk, End, Upstream};
use crate::run::{NodeEnv, NodeError, RunErrorKind};

pub(crate) trait Step: Send + 'static {
    type Out;

    /// Adds results to `chunk`, and says how they end once it has no more. If it adds nothing, it
    /// has arranged for the task to be woken.
    fn advance(
        &mut self,
        chunk: &mut Chunk<Self::Out>,
        capacity: Capacity,
        cx: &mut Context<'_>,
    ) -> Option<End>;

    /// `advance` has panicked.
    fn interrupt(&mut self, error: NodeError) -> NodeError {
        error
    }
}

/// A step as its reader sees it. Its failure is its own, and to the reader an end.
pub(crate) struct Fused<S> {
    pub(crate) step: S,
    pub(crate) env: Arc<NodeEnv>,
}

impl<S: Step> Upstream<S::Out> for Fused<S> {
    fn poll_chunk(
        &mut self,
        chunk: &mut Chunk<S::Out>,
        capacity: Capacity,
        cx: &mut Context<'_>,
    ) -> Poll<Option<End>> {
        let before = chunk.len();
        let advance = AssertUnwindSafe(|| self.step.advance(chunk, capacity, cx));
        let end = catch_unwind(advance).unwrap_or_else(|payload| {
            let error = NodeError::new(RunErrorKind::Failed, Failure::panic(payload));
            self.env.fail(self.step.interrupt(error));
            Some(End::Interrupted)
        });
        match end.is_some() || chunk.len() > before {
            true => Poll::Ready(end),
            false => Poll::Pending,
        }
    }
}

impl<S> Drop for Fused<S> {
    fn drop(&mut self) {
        self.env.counters.end(self.env.run.started.elapsed());
    }
}
