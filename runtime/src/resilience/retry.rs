//! Whether work that has failed is done again, and after how long. Every layer asks here.

use std::sync::Arc;
use std::time::Duration;

use super::{ItemDecision, Question, Schedule};
use crate::failure::Failure;

/// How far a policy may go past the configured count while nothing makes progress.
const MAX_EXTRA_REPEATS: u32 = 100;

/// An edge hands a longer wait up to its node, where it is seen and can be stopped.
pub(crate) const LONGEST_EDGE_WAIT: Duration = Duration::from_secs(5 * 60);

/// Whether an edge would hand it up. A node that cannot make it either fails with `LongWait`.
pub(crate) fn is_long_wait(wait: Duration) -> bool {
    wait > LONGEST_EDGE_WAIT
}

/// A failure, as the layer that could repeat the work sees it.
pub(crate) struct Retry<'a> {
    pub(crate) schedule: &'a Schedule,
    pub(crate) failure: &'a Failure,
    /// How many failures count against the schedule, this one included.
    pub(crate) failures: u32,
    /// How many of those have come since the last progress.
    pub(crate) stalled: u32,
    /// A repeat can double no write and needs nothing that is lost.
    pub(crate) safe: bool,
    /// This layer is meant for failures of this kind.
    pub(crate) curable: bool,
}

impl Retry<'_> {
    /// Whether even a policy could have the work repeated.
    pub(crate) fn is_possible(&self) -> bool {
        self.safe && self.failure.verdict().wait() <= self.schedule.max_wait
    }

    /// Whether the options have it repeated.
    pub(crate) fn is_due(&self) -> bool {
        self.is_possible() && self.curable && self.failures <= self.schedule.repeats
    }

    pub(crate) fn question(&self, node: &Arc<str>, attempt: u32) -> Question {
        Question {
            node: node.clone(),
            error: self.failure.clone(),
            attempt,
            can_retry: self.is_due(),
        }
    }

    /// The delay before the repeat, if there is to be one. With no `decision`, the options decide.
    pub(crate) fn delay(
        &self,
        decision: Option<ItemDecision>,
        random: impl FnOnce(u32) -> u64,
    ) -> Option<Duration> {
        let limit = self.schedule.repeats.saturating_add(MAX_EXTRA_REPEATS);
        let backoff = || self.schedule.delay(self.failures.max(1), random);
        let delay = match decision {
            _ if !self.is_possible() || self.stalled > limit => return None,
            None if self.is_due() => backoff(),
            Some(ItemDecision::Retry) => backoff(),
            Some(ItemDecision::RetryAfter(delay)) => delay,
            _ => return None,
        };
        Some(delay.max(self.failure.verdict().wait()))
    }
}
