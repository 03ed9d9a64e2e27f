#![doc = include_str!("../README.md")]
//!
//! ## Where to look
//!
//! | To | Read |
//! |---|---|
//! | Write a node, and see its options | [`#[source]`](macro@source), [`#[transform]`](macro@transform), [`#[sink]`](macro@sink), [`#[aggregate]`](macro@aggregate), [`#[join]`](macro@join) |
//! | Join nodes and run them | [`Pipeline`], [`Job`] |
//! | Set options at run time | [`Node`], [`Defaults`], [`Policy`] |
//! | Say which errors are retried | [`Verdict`], [`#[derive(Classify)]`](macro@Classify), [`Mark`] |
//! | Retry one call in a source or a sink | [`#[edge]`](macro@edge), [`ReadPolicy`], [`WritePolicy`] |
//! | See what became of each item | [`Report`], [`RunError`], [`DeadLetter`] |
//! | Write a connector | [`Source`], [`Sink`], [`BatchSink`] |

#![cfg_attr(docsrs, feature(doc_cfg))]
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
