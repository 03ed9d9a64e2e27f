#![doc = include_str!("../README.md")]
//!
//! ## Where to look
//!
//! | To | Read |
//! |---|---|
//! | Write a node, and see its options | [`#[source]`](macro@source), [`#[transform]`](macro@transform), [`#[sink]`](macro@sink), [`#[aggregate]`](macro@aggregate), [`#[join]`](macro@join) |
//! | Join nodes and run them | [`Pipeline`], [`Job`] |
//! | Set options at run time | [`Node`], [`Defaults`], [`Policy`] |
//! | Change a limit, or pause, while a job runs | [`Control`] |
//! | Say which errors are retried | [`Verdict`], [`#[derive(Classify)]`](macro@Classify), [`Mark`] |
//! | Retry one call in a source or a sink | [`#[edge]`](macro@edge), [`ReadPolicy`], [`WritePolicy`] |
//! | See what became of each item | [`Report`], [`RunError`], [`DeadLetter`] |
//! | Write a connector | [`Source`], [`Sink`], [`BatchSink`] |

#![cfg_attr(docsrs, feature(doc_cfg))]
#![forbid(unsafe_code)]

// Each module uses only those in earlier groups, or above it in its own.
mod check;
mod identity;
mod sync;
mod time;

mod failure;
mod resilience;
pub mod store;

mod edge;
mod options;
mod settle;

mod run;

mod flow;
mod schedule;

mod call;

mod source;
mod state;
mod steps;

mod node;
mod pipeline;

#[cfg(feature = "checkpoint")]
pub mod checkpoint;
#[doc(hidden)]
pub mod expansion;
#[cfg(all(test, steadline_loom))]
mod interleavings;
mod monitor;
#[cfg(feature = "testing")]
pub mod testing;

pub use steadline_macros::{Classify, aggregate, edge, join, sink, source, transform};

pub use crate::call::DeadLetter;
pub use crate::edge::{Call, EdgeError, ReadPolicy, RetryBudget, WritePolicy};
pub use crate::failure::{AnyError, Classify, Failure, Mark, Marked, Summary, Verdict};
pub use crate::flow::Drafter;
pub use crate::identity::{Identity, Key};
pub use crate::monitor::Monitor;
#[cfg(feature = "serve")]
pub use crate::monitor::Server;
pub use crate::node::{
    BatchSink, BatchSinkNode, BatchTransformNode, Letters, Node, Sink, SinkNode, Source,
    SourceNode, Transform, TransformNode, kind,
};
pub use crate::options::{
    Concurrency, Defaults, ItemRetry, MaxFailures, NodeRestart, NodeRetry, OnItemFailure,
};
pub use crate::pipeline::{Job, Pipeline, PipelineStream, Routes};
pub use crate::resilience::{
    Backoff, Breaker, BreakerState, CircuitBreaker, ItemDecision, ItemFailure, Jitter,
    NodeDecision, NodeFailure, Policy, Quota, Rate, RateLimiter, RestartDecision, RestartFailure,
    WhenOpen, spawn,
};
#[cfg(feature = "signal")]
pub use crate::run::stop_signal;
pub use crate::run::{
    Context, Control, ControlError, NodeReport, NodeState, Report, RunError, RunErrorKind, Setup,
};
pub use crate::settle::{Original, Revoker, Settlement};
pub use crate::source::{Closed, Output, Tracked};
