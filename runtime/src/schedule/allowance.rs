//! Which failures may be skipped or dead-lettered, and how many. Every kind of node asks here.

use crate::failure::{Failure, Verdict};
use crate::options::{Config, FailureAction};
use crate::run::{NodeError, RunErrorKind};

/// An item that has failed, or a batch of neighbours that have failed together.
#[derive(Clone)]
pub(crate) struct Failed {
    pub(crate) index: u64,
    pub(crate) items: usize,
    pub(crate) failure: Failure,
    /// Every call that was made for it.
    pub(crate) attempts: u32,
    /// The digest of the idempotency key of a write for it that may have landed.
    pub(crate) key: Option<u64>,
}

impl Failed {
    pub(crate) fn once(index: u64, failure: Failure) -> Self {
        Self {
            index,
            items: 1,
            failure,
            attempts: 1,
            key: None,
        }
    }

    /// The failure that it ends with if it is not called again: `Unknown`, if a keyed write is in doubt.
    pub(super) fn outcome(&self) -> Failure {
        match self.key.is_some() && self.failure.verdict() != Verdict::Fatal {
            true => self.failure.clone().into_verdict(Verdict::Unknown),
            false => self.failure.clone(),
        }
    }

    pub(crate) fn error(&self, kind: RunErrorKind) -> NodeError {
        NodeError {
            index: Some(self.index),
            attempts: self.attempts,
            ..NodeError::new(kind, self.outcome())
        }
    }
}

/// How many items a node has set aside, and of how many.
#[derive(Clone, Copy, Default)]
pub(crate) struct Totals {
    pub(crate) set_aside: u64,
    pub(crate) outcomes: u64,
}

#[derive(Default)]
pub(crate) struct Allowance {
    /// The totals of the job's earlier runs.
    earlier: Totals,
    pub(super) total: u64,
    in_a_row: u64,
    /// The node's successes when the row began.
    successes: u64,
    /// A row has grown too long, so its items are not to blame.
    pub(crate) row_is_void: bool,
}

impl Allowance {
    pub(crate) fn after(earlier: Totals) -> Self {
        Self {
            earlier,
            ..Self::default()
        }
    }

    /// Counts `failed` against `max_failures`, or gives the error with which the node fails instead.
    pub(crate) fn spend(
        &mut self,
        config: &Config,
        action: FailureAction,
        failed: &Failed,
        successes: u64,
    ) -> Result<(), NodeError> {
        if !config.permits(action, failed.failure.verdict()) {
            return Err(failed.error(RunErrorKind::Failed));
        }
        if successes > self.successes {
            (self.in_a_row, self.successes) = (0, successes);
        }
        let (limits, total) = (&config.max_failures, self.total + failed.items as u64);
        let set_aside = self.earlier.set_aside + total;
        let outcomes = self.earlier.outcomes + total + successes;
        let over_share =
            |(share, after)| outcomes > after && set_aside as f64 > share * outcomes as f64;
        let is_too_long = self.in_a_row >= limits.longest_row();
        self.row_is_void |= is_too_long;
        if is_too_long
            || limits.total.is_some_and(|limit| set_aside > limit)
            || limits.share.is_some_and(over_share)
        {
            return Err(failed.error(RunErrorKind::TooManyFailures));
        }
        (self.total, self.in_a_row) = (total, self.in_a_row + 1);
        Ok(())
    }
}
