//! What the runtime tells `tracing`. Nothing here can hold an item or the text of a user's error.

use std::time::Duration;

use super::BreakerState;
use crate::failure::Failure;

/// A delay that an operator would otherwise take for a hang.
pub(crate) const LONG_WAIT: Duration = Duration::from_secs(10);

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
    fn message(self) -> &'static str {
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

    pub(crate) fn trace(&self, node: &str) {
        macro_rules! at {
            ($level:ident) => {
                tracing::$level!(
                    target: "steadline",
                    node,
                    index = self.index,
                    attempt = self.attempt,
                    verdict = self.failure.as_ref().map(|failure| failure.verdict().name()),
                    reason = self.failure.as_ref().map(|failure| tracing::field::display(failure.summary())),
                    delay = self.delay.map(tracing::field::debug),
                    "{}",
                    self.kind.message()
                )
            };
        }
        let brief = self.delay.is_none_or(|delay| delay < LONG_WAIT);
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
