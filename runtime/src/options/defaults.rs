//! Options for every node of a pipeline.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use super::{ItemRetry, NodeRestart, NodeRetry, Options, Overlay};
use crate::resilience::{CircuitBreaker, DynPolicy, Policy};

/// Options for a whole pipeline. A node's attribute and its methods override them, and a node that
/// cannot take one, such as a sink for `item_retry`, is passed over.
#[derive(Clone)]
#[must_use]
pub struct Defaults {
    pub(super) options: Options,
    pub(super) policy: Option<Arc<dyn DynPolicy>>,
}

impl Defaults {
    /// Nothing is set.
    pub const fn new() -> Self {
        Self {
            options: Options::DEFAULT,
            policy: None,
        }
    }

    /// Item retry for every transform.
    pub fn item_retry(mut self, retry: impl Into<ItemRetry>) -> Self {
        self.options.item_retry = Some(retry.into());
        self
    }

    /// Node restart for every transform.
    pub fn node_restart(mut self, restart: impl Into<NodeRestart>) -> Self {
        self.options.node_restart = Some(restart.into());
        self
    }

    /// Node retry for every node.
    pub fn node_retry(mut self, retry: impl Into<NodeRetry>) -> Self {
        self.options.node_retry = Some(retry.into());
        self
    }

    /// A breaker of its own for every transform.
    pub fn circuit_breaker(mut self, breaker: CircuitBreaker) -> Self {
        self.options.circuit_breaker = Some(Some(breaker));
        self
    }

    /// The limit for one attempt of every async transform.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.options.timeout = Some(Some(timeout));
        self
    }

    /// The policy of every node.
    pub fn policy(mut self, policy: impl Policy) -> Self {
        self.policy = Some(Arc::new(policy));
        self
    }

    pub(crate) fn problem(&self) -> Option<&'static str> {
        self.options.problem("", &[])
    }

    pub(crate) fn over(self, earlier: &Self) -> Self {
        Self {
            options: self.options.over(&earlier.options),
            policy: self.policy.or_else(|| earlier.policy.clone()),
        }
    }
}

impl Options {
    /// Inherits the options that [`Defaults`] can set.
    pub(super) fn over(mut self, earlier: &Self) -> Self {
        fn inherit<T: Overlay>(later: Option<T>, earlier: Option<T>) -> Option<T> {
            later.map(|later| later.over_any(earlier)).or(earlier)
        }
        self.item_retry = inherit(self.item_retry, earlier.item_retry);
        self.node_restart = inherit(self.node_restart, earlier.node_restart);
        self.node_retry = inherit(self.node_retry, earlier.node_retry);
        self.circuit_breaker = self.circuit_breaker.or(earlier.circuit_breaker);
        self.timeout = self.timeout.or(earlier.timeout);
        self
    }
}

impl Default for Defaults {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for Defaults {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Defaults").finish_non_exhaustive()
    }
}
