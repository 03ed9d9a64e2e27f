//! A node's options: as written, checked, and resolved against the defaults.
//!
//! An attribute becomes a constant [`Options`]. The methods on a node change it, and when the run
//! starts it is laid over the pipeline's [`Defaults`] to give the [`Config`] that the engine reads.

mod check;
mod config;
mod defaults;
#[cfg(test)]
mod documented;
mod failures;
mod layers;
mod live;
#[cfg(feature = "config")]
mod outside;

use std::time::Duration;

pub(crate) use config::{Config, Role, Settings};
pub use defaults::Defaults;
pub(crate) use failures::FailureAction;
pub use failures::{MaxFailures, OnItemFailure};
pub(crate) use layers::Overlay;
pub use layers::{ItemRetry, NodeRestart, NodeRetry};
pub(crate) use live::Limits;
#[cfg(feature = "config")]
pub(crate) use outside::Wanted;

use crate::resilience::{CircuitBreaker, Rate};

/// What was written for one node. `None` means that an option was not set.
#[derive(Debug, Clone, Copy)]
#[expect(missing_docs, reason = "each field is the option of that name")]
pub struct Options {
    pub item_retry: Option<ItemRetry>,
    pub node_restart: Option<NodeRestart>,
    pub node_retry: Option<NodeRetry>,
    pub circuit_breaker: Option<Option<CircuitBreaker>>,
    pub on_item_failure: OnItemFailure,
    pub max_failures: MaxFailures,
    pub timeout: Option<Option<Duration>>,
    pub deadline: Option<Duration>,
    pub idempotent: bool,
    pub remember: bool,
    pub at_least_once: bool,
    pub concurrency: usize,
    /// `concurrency` is the most that may be found.
    pub auto_concurrency: bool,
    pub max_wait: Option<Duration>,
    pub rate_limit: Option<Rate>,
    pub blocking: bool,
    pub ordered: bool,
    pub window: Option<usize>,
    pub max_bytes: u64,
    pub batch: usize,
    pub linger: Duration,
    pub split: bool,
    pub count: Option<usize>,
    pub period: Option<Duration>,
    pub max_state: usize,

    /// The function is not `async`.
    pub plain: bool,
    /// The function returns no `Result`.
    pub infallible: bool,
    /// The function takes `&mut` state.
    pub exclusive: bool,
    /// The function takes its right item as an `Option`.
    pub left_join: bool,
}

impl Options {
    /// Nothing is set.
    pub const DEFAULT: Self = Self {
        item_retry: None,
        node_restart: None,
        node_retry: None,
        circuit_breaker: None,
        on_item_failure: OnItemFailure::Fail,
        max_failures: MaxFailures::DEFAULT,
        timeout: None,
        deadline: None,
        idempotent: true,
        remember: false,
        at_least_once: false,
        concurrency: 1,
        auto_concurrency: false,
        max_wait: None,
        rate_limit: None,
        blocking: false,
        ordered: true,
        window: None,
        max_bytes: 64 << 20,
        batch: 1,
        linger: Duration::from_millis(100),
        split: false,
        count: None,
        period: None,
        max_state: 1_000_000,
        left_join: false,
        plain: false,
        infallible: false,
        exclusive: false,
    };
}

/// How many calls a node may have in flight. A plain count converts to this type.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Concurrency {
    pub(crate) max: usize,
    pub(crate) auto: bool,
}

impl Concurrency {
    /// As many as make the job faster, up to 256.
    pub const AUTO: Self = Self::auto(256);

    /// As many as make the job faster, up to `max`.
    pub const fn auto(max: usize) -> Self {
        Self { max, auto: true }
    }
}

impl From<usize> for Concurrency {
    fn from(max: usize) -> Self {
        Self { max, auto: false }
    }
}
