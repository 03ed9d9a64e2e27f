//! Runs a pipeline: one task for each node, with items handed on in chunks.
//!
//! A node's task is generic over its function, so a call is dispatched statically, and the links
//! between tasks erase that type again. Success is the only path that is tuned. It allocates
//! nothing, and reads the clock once for a burst of items. Everything about failure is cold.

mod batch_sink;
mod chunk;
mod env;
mod fan_out;
mod gather;
mod gauges;
#[cfg(all(test, steadline_loom))]
mod interleavings;
mod journal;
mod lane;
mod launch;
mod link;
mod merge;
mod offload;
mod pace;
mod plan;
mod ports;
mod rejects;
mod run;
mod setup;
mod slots;
mod source;
mod stage;
mod steps;
mod supervisor;
mod task;
mod throttle;
mod triage;
mod woken;

use std::pin::Pin;
use std::time::Duration;

pub(crate) use batch_sink::batch_sink;
pub(crate) use env::Env;
pub(crate) use fan_out::{Deal, Demand, Predicate, fan_out};
pub(crate) use gauges::Gauges;
#[cfg(feature = "checkpoint")]
pub(crate) use journal::Outline;
pub(crate) use journal::{Journal, Moment, NO_POSITIONS};
pub(crate) use lane::Worker;
pub(crate) use link::{Receiver, Sender, link};
pub(crate) use merge::merge;
pub(crate) use pace::Pace;
pub(crate) use plan::{Fork, NodePlan, Plan, unique_names};
pub(crate) use ports::{Inlet, Outlet};
pub(crate) use run::Run;
pub(crate) use source::{Outbox, source};
pub(crate) use stage::stage;
pub(crate) use steps::{
    Batch, Collect, Expand, Filter, Fold, Map, Match, Side, Step, Take, aggregate, join, step,
};
pub(crate) use supervisor::supervise;
pub(crate) use task::{Closer, Task, drive};

pub(crate) type BoxFuture<T> = Pin<Box<dyn Future<Output = T> + Send>>;

/// How long calls in flight are given to end once their node is stopping.
const DRAIN: Duration = Duration::from_secs(5);

/// The longest `Throttled` wait that is obeyed. A longer one fails the node.
pub(crate) const MAX_THROTTLE: Duration = Duration::from_secs(5 * 60);
