//! The decision at each layer, made in code.

use std::future::{Future, ready};
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use super::for_no_item;
use crate::failure::{Failure, Verdict, catch_panic};

/// Decides what each layer does about a failure. Every method's default follows the node's options.
///
/// A policy may repeat work more often than the options say, by at most 100 repeats without
/// progress. It cannot repeat an `Unknown` or `Fatal` failure, or skip or dead-letter a failure
/// whose [`Verdict`] forbids that; the runtime then does what the options say.
///
/// ```
/// use steadline::{ItemDecision, ItemFailure, Policy, Verdict};
///
/// /// Drops what is throttled, and treats the rest as usual.
/// struct ShedLoad;
///
/// impl Policy for ShedLoad {
///     async fn decide_item(&self, failure: &ItemFailure) -> ItemDecision {
///         match failure.verdict() {
///             Verdict::Throttled(_) => ItemDecision::Skip,
///             _ => failure.default_decision(),
///         }
///     }
/// }
/// ```
pub trait Policy: Send + Sync + 'static {
    /// One item's call in a transform has failed.
    fn decide_item(&self, failure: &ItemFailure) -> impl Future<Output = ItemDecision> + Send {
        ready(failure.default_decision())
    }

    /// A transform has failed.
    fn decide_restart(
        &self,
        failure: &RestartFailure,
    ) -> impl Future<Output = RestartDecision> + Send {
        ready(failure.default_decision())
    }

    /// A node has failed. Once it has read input, the answer is taken as `Fail`.
    fn decide_node(&self, failure: &NodeFailure) -> impl Future<Output = NodeDecision> + Send {
        ready(failure.default_decision())
    }
}

/// What to do about one item's failed call.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum ItemDecision {
    /// Call again after the node's backoff.
    Retry,
    /// Call again after this delay, or after a `Throttled` wait if that is longer.
    RetryAfter(Duration),
    /// Count the item and leave it out.
    Skip,
    /// Send the item to the node's dead-letter sink. Without one, the node fails.
    DeadLetter,
    /// Fail the node.
    Fail,
}

/// What to do about a failed transform.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum RestartDecision {
    /// Restart after the node's backoff.
    Restart,
    /// Restart after this delay.
    RestartAfter(Duration),
    /// Fail the run.
    Fail,
}

/// What to do about a failed node.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum NodeDecision {
    /// Set it up again after the node's backoff.
    Retry,
    /// Set it up again after this delay.
    RetryAfter(Duration),
    /// Fail the run.
    Fail,
}

/// What every layer tells a policy.
#[derive(Debug)]
pub(crate) struct Question {
    pub(crate) node: Arc<str>,
    pub(crate) error: Failure,
    pub(crate) attempt: u32,
    pub(crate) can_retry: bool,
}

/// A failed call, for [`Policy::decide_item`].
#[derive(Debug)]
pub struct ItemFailure {
    pub(crate) question: Question,
    pub(crate) index: u64,
    pub(crate) default: ItemDecision,
}

/// A failed transform, for [`Policy::decide_restart`].
#[derive(Debug)]
pub struct RestartFailure {
    pub(crate) question: Question,
}

/// A failed node, for [`Policy::decide_node`].
#[derive(Debug)]
pub struct NodeFailure {
    pub(crate) question: Question,
    pub(crate) input_consumed: bool,
}

macro_rules! question {
    ($($failure:ty),*) => {$(
        impl $failure {
            /// The node's name.
            pub fn node(&self) -> &str {
                &self.question.node
            }

            /// What went wrong.
            pub fn error(&self) -> &Failure {
                &self.question.error
            }

            /// The error's verdict.
            pub fn verdict(&self) -> Verdict {
                self.question.error.verdict()
            }

            /// Which attempt at this layer failed, counted from 1.
            pub fn attempt(&self) -> u32 {
                self.question.attempt
            }

            /// Whether the verdict and the node's options allow another attempt at this layer.
            pub fn can_retry(&self) -> bool {
                self.question.can_retry
            }
        }
    )*};
}

question!(ItemFailure, RestartFailure, NodeFailure);

impl ItemFailure {
    /// The item's place in the node's input, from 0.
    pub fn index(&self) -> u64 {
        self.index
    }

    /// What the node's options say.
    pub fn default_decision(&self) -> ItemDecision {
        self.default
    }
}

impl RestartFailure {
    /// What the node's options say.
    pub fn default_decision(&self) -> RestartDecision {
        if self.can_retry() {
            RestartDecision::Restart
        } else {
            RestartDecision::Fail
        }
    }
}

impl NodeFailure {
    /// Whether the node has read input, after which it is never run again.
    pub fn input_consumed(&self) -> bool {
        self.input_consumed
    }

    /// What the node's options say.
    pub fn default_decision(&self) -> NodeDecision {
        if self.can_retry() {
            NodeDecision::Retry
        } else {
            NodeDecision::Fail
        }
    }
}

pub(crate) enum Query {
    Item(ItemFailure),
    Restart(RestartFailure),
    Node(NodeFailure),
}

/// A policy's panic, or its decision. Every layer's is one that could be made about an item.
pub(crate) type Answer = Pin<Box<dyn Future<Output = Result<ItemDecision, Failure>> + Send>>;

/// [`Policy`] in a form that can be stored and polled beside running attempts.
pub(crate) trait DynPolicy: Send + Sync {
    fn ask(self: Arc<Self>, query: Query) -> Answer;
}

impl<P: Policy> DynPolicy for P {
    fn ask(self: Arc<Self>, query: Query) -> Answer {
        Box::pin(for_no_item(catch_panic(async move {
            match query {
                Query::Item(failure) => self.decide_item(&failure).await,
                Query::Restart(failure) => match self.decide_restart(&failure).await {
                    RestartDecision::Restart => ItemDecision::Retry,
                    RestartDecision::RestartAfter(delay) => ItemDecision::RetryAfter(delay),
                    RestartDecision::Fail => ItemDecision::Fail,
                },
                Query::Node(failure) => match self.decide_node(&failure).await {
                    NodeDecision::Retry => ItemDecision::Retry,
                    NodeDecision::RetryAfter(delay) => ItemDecision::RetryAfter(delay),
                    NodeDecision::Fail => ItemDecision::Fail,
                },
            }
        })))
    }
}
