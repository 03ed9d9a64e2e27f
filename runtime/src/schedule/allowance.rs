//! Which failures may be skipped or dead-lettered, and how many. Every kind of node asks here.

use crate::failure::{Failure, Verdict};
use crate::options::{Config, FailureAction};
use crate::resilience::is_too_long;
use crate::run::{NodeError, RunErrorKind};

/// An item that has failed, or a batch of neighbours that have failed together.
#[derive(Clone)]
pub(crate) struct Failed {
    pub(crate) index: u64,
    pub(crate) items: usize,
    pub(crate) failure: Failure,
    /// Every call that was made for it.
    pub(crate) attempts: u32,
}

impl Failed {
    pub(crate) fn once(index: u64, failure: Failure) -> Self {
        Self {
            index,
            items: 1,
            failure,
            attempts: 1,
        }
    }

    pub(crate) fn error(&self, kind: RunErrorKind) -> NodeError {
        NodeError {
            index: Some(self.index),
            attempts: self.attempts,
            ..NodeError::new(kind, self.failure.clone())
        }
    }
}

#[derive(Default)]
pub(crate) struct Allowance {
    pub(super) total: u64,
    in_a_row: u64,
    /// The node's successes when the row began.
    successes: u64,
}

impl Allowance {
    /// Counts `failed` against `max_failures`, or gives the error with which the node fails instead.
    pub(crate) fn spend(
        &mut self,
        config: &Config,
        action: FailureAction,
        failed: &Failed,
        successes: u64,
    ) -> Result<(), NodeError> {
        let verdict = failed.failure.verdict();
        if !config.permits(action, verdict) || is_too_long(verdict.wait()) {
            return Err(failed.error(RunErrorKind::Failed));
        }
        if successes > self.successes {
            (self.in_a_row, self.successes) = (0, successes);
        }
        let total = self.total + failed.items as u64;
        let in_a_row = self.in_a_row + u64::from(verdict != Verdict::Permanent);
        if total > config.max_total || in_a_row > config.max_in_a_row {
            return Err(failed.error(RunErrorKind::TooManyFailures));
        }
        (self.total, self.in_a_row) = (total, in_a_row);
        Ok(())
    }
}
