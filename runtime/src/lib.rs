//! Data pipelines that survive failure.
//!
//! Write ordinary functions, mark them [`#[source]`](macro@source),
//! [`#[transform]`](macro@transform) or [`#[sink]`](macro@sink), and join them in a [`Pipeline`].
//! Each failure is retried by exactly one layer, a write that may have landed is never repeated,
//! and the [`Report`] accounts for every item.
//!
//! ```
//! use steadline::{Pipeline, sink, transform};
//!
//! #[transform(item_retry = 5, timeout = "2s", concurrency = 32)]
//! async fn length(url: &str) -> std::io::Result<usize> {
//!     Ok(url.len())
//! }
//!
//! #[sink(batch = 500)]
//! async fn store(lengths: &[usize]) {
//!     println!("{lengths:?}");
//! }
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), steadline::RunError> {
//! let report = Pipeline::iter(["a", "bb"]).then(length()).to(store()).run().await?;
//! println!("{report}");
//! # Ok(())
//! # }
//! ```
//!
//! Every failure gets a [`Verdict`], which decides what each layer may do about it: [`ItemRetry`]
//! repeats one call, [`NodeRestart`] reopens a transform, and [`NodeRetry`] repeats a setup.

#![forbid(unsafe_code)]

mod backoff;
mod breaker;
mod cause;
#[cfg(feature = "checkpoint")]
pub mod checkpoint;
mod context;
mod dead_letter;
mod edge;
mod engine;
mod error;
mod event;
#[doc(hidden)]
pub mod expansion;
mod failure;
mod identity;
mod limiter;
mod monitor;
mod node;
mod options;
mod outcomes;
mod output;
mod pipeline;
mod policy;
mod repeats;
mod report;
mod settle;
mod sync;
#[cfg(feature = "testing")]
pub mod testing;
mod time;
mod verdict;
mod writes;

pub use steadline_macros::{Classify, aggregate, edge, join, sink, source, transform};

pub use crate::backoff::{Backoff, Jitter};
pub use crate::breaker::{Breaker, BreakerState, CircuitBreaker, WhenOpen};
pub use crate::cause::AnyError;
pub use crate::context::{Context, Setup};
pub use crate::dead_letter::DeadLetter;
pub use crate::edge::{Call, EdgeError, ReadPolicy, RetryBudget, WritePolicy};
pub use crate::error::{RunError, RunErrorKind};
pub use crate::failure::Failure;
pub use crate::identity::{Identity, Key};
pub use crate::limiter::{Rate, RateLimiter};
pub use crate::monitor::Monitor;
pub use crate::node::{
    BatchSink, BatchSinkNode, Letters, Node, Sink, SinkNode, Source, SourceNode, Transform,
    TransformNode, kind,
};
pub use crate::options::{Defaults, ItemRetry, MaxFailures, NodeRestart, NodeRetry, OnItemFailure};
pub use crate::output::{Closed, Output, Tracked};
pub use crate::pipeline::{Job, Pipeline, PipelineStream, Routes};
pub use crate::policy::{
    ItemDecision, ItemFailure, NodeDecision, NodeFailure, Policy, RestartDecision, RestartFailure,
};
pub use crate::report::{NodeReport, NodeState, Report};
pub use crate::settle::Settlement;
pub use crate::verdict::{Classify, Mark, Marked, Summary, Verdict};
