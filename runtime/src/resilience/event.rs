//! What the runtime tells `tracing`. Nothing here can hold an item or the text of a user's error.

use std::time::Duration;

use super::{BreakerState, NodeScope, Scope};
use crate::failure::Failure;

/// A delay that an operator would otherwise take for a hang.
pub(crate) const NOTICEABLE_WAIT: Duration = Duration::from_secs(10);

/// Something that a node did about a failure.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
#[cfg_attr(not(feature = "testing"), allow(unreachable_pub))]
pub enum EventKind {
    /// An item's call will be repeated.
    Retry,
    /// An item waits for an outage to end.
    Hold,
    /// An item was left out.
    Skip,
    /// An item was sent to the dead-letter sink.
    DeadLetter,
    /// A transform will be restarted.
    Restart,
    /// A node's setup will be repeated.
    NodeRetry,
    /// The node's breaker has entered this state.
    Breaker(BreakerState),
    /// The node waits for its rate limit, or because it was throttled.
    Wait,
    /// A resource could not be closed before a restart.
    CloseFailed,
    /// A call has taken a minute or more, and is still running.
    Slow,
    /// The node has failed for good.
    Failed,
}

impl EventKind {
    pub(crate) fn message(self) -> &'static str {
        match self {
            Self::Retry => "retrying",
            Self::Hold => "holding an item",
            Self::Skip => "skipped an item",
            Self::DeadLetter => "dead-lettered an item",
            Self::Restart => "restarting",
            Self::NodeRetry => "retrying setup",
            Self::Breaker(BreakerState::Open) => "breaker opened",
            Self::Breaker(BreakerState::HalfOpen) => "breaker is probing",
            Self::Breaker(BreakerState::Closed) => "breaker closed",
            Self::Wait => "waiting",
            Self::CloseFailed => "could not close before restarting",
            Self::Slow => "a call is still running",
            Self::Failed => "failed",
        }
    }
}

pub(crate) struct Event {
    pub(crate) kind: EventKind,
    pub(crate) index: Option<u64>,
    pub(crate) attempt: Option<u32>,
    pub(crate) failure: Option<Failure>,
    pub(crate) delay: Option<Duration>,
}

/// What has happened in a node since its watchers last looked.
#[derive(Default)]
pub(crate) struct Recent {
    pub(crate) events: Vec<Noted>,
    /// How long the calls that were sampled took.
    pub(crate) calls: Vec<Duration>,
}

/// An event that has let go of its error.
#[cfg_attr(not(feature = "serve"), allow(dead_code))]
pub(crate) struct Noted {
    pub(crate) kind: EventKind,
    pub(crate) edge: Option<&'static str>,
    pub(crate) attempt: Option<u32>,
    pub(crate) reason: Option<String>,
    pub(crate) delay: Option<Duration>,
}

impl Event {
    pub(crate) fn new(kind: EventKind) -> Self {
        Self {
            kind,
            index: None,
            attempt: None,
            failure: None,
            delay: None,
        }
    }

    pub(crate) fn failed(kind: EventKind, failure: &Failure, attempt: u32) -> Self {
        Self {
            attempt: Some(attempt),
            failure: Some(failure.clone()),
            ..Self::new(kind)
        }
    }

    pub(crate) fn index(self, index: impl Into<Option<u64>>) -> Self {
        let index = index.into();
        Self { index, ..self }
    }

    pub(crate) fn delay(self, delay: impl Into<Option<Duration>>) -> Self {
        let delay = delay.into();
        Self { delay, ..self }
    }

    /// Reports the event of an edge, with the node and the item that it is working for.
    pub(crate) fn of_edge(&self, edge: &'static str) {
        match Scope::with(|scope| (scope.node.clone(), scope.item())) {
            Some((node, index)) => self.report(&node, Some(edge), index),
            None => self.report(&NodeScope::default(), Some(edge), None),
        }
    }

    pub(crate) fn of_node(&self, node: &NodeScope) {
        self.report(node, None, self.index);
    }

    fn report(&self, node: &NodeScope, edge: Option<&'static str>, index: Option<u64>) {
        node.note(|recent| {
            recent.events.push(Noted {
                kind: self.kind,
                edge,
                attempt: self.attempt,
                reason: self.failure.as_ref().map(Failure::in_safe_words),
                delay: self.delay,
            });
        });
        macro_rules! at {
            ($level:ident) => {
                tracing::$level!(
                    target: "steadline",
                    node = node.name.as_deref(),
                    edge,
                    index,
                    attempt = self.attempt,
                    verdict = self.failure.as_ref().map(|failure| failure.verdict().name()),
                    reason = self.failure.as_ref().map(|failure| tracing::field::display(failure.summary())),
                    delay = self.delay.map(tracing::field::debug),
                    "{}",
                    self.kind.message()
                )
            };
        }
        let brief = self.delay.is_none_or(|delay| delay < NOTICEABLE_WAIT);
        match self.kind {
            EventKind::Failed => at!(error),
            EventKind::Retry
            | EventKind::Hold
            | EventKind::Wait
            | EventKind::Breaker(BreakerState::HalfOpen | BreakerState::Closed)
                if brief =>
            {
                at!(info);
            }
            _ => at!(warn),
        }
    }
}
