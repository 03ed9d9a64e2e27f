//! Refuses the writes of a source, an aggregate or a join, if another run would make them again.
//!
//! The journal cannot guard those: it stands in for a call with its stored output, and what these
//! calls leave behind is a position or a state.

use std::future::ready;
use std::pin::pin;
use std::sync::Arc;

use crate::resilience::{RecordIntent, Recording};
use crate::run::{NodeEnv, NodeError};

const PROBLEM: &str = "after a crash it would make a write again that is not idempotent, and the journal guards only transforms and sinks; move the write into one of those, send an idempotency key with it, or accept repeats with `.at_least_once()` on this node; a request that does no harm twice, such as a query or a login, can be declared idempotent";

struct Refusal(Arc<NodeEnv>);

impl RecordIntent for Refusal {
    fn record(self: Arc<Self>, _is_edge: bool) -> Recording {
        self.0.fail(NodeError::invalid(PROBLEM));
        Box::pin(ready(Err(PROBLEM)))
    }

    fn withdraw(&self, _call: u64) {}

    fn is_declared(&self) -> bool {
        false
    }
}

/// Runs `calls` of the node's function. Its setup, and a source's acknowledgements, are not among them.
pub(crate) async fn refusing_writes<T>(env: &Arc<NodeEnv>, calls: impl Future<Output = T>) -> T {
    let calls = pin!(calls);
    if env.config.at_least_once || !(env.run.checkpoint.is_some() || env.is_guarded()) {
        return calls.await;
    }
    let mut scope = env.scope.clone();
    // In a run within a call, that call's intent covers the write.
    (scope.intent).get_or_insert_with(|| Arc::new(Refusal(env.clone())));
    Arc::new(scope).around_call(calls).await
}
