//! What becomes of an item that fails for good.

/// What a node does with an item that is not retried, or has run out of retries.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum FailureAction {
    Fail,
    Skip,
    DeadLetter,
}

/// What a node does with an item that has failed for good.
///
/// The third choice, a dead letter, is made by [`Node::dead_letters`](crate::Node::dead_letters).
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum OnItemFailure {
    /// The node fails.
    Fail,
    /// The item is counted and left out.
    Skip,
}

/// How many skips and dead letters a node allows before it fails.
///
/// Built in: any total, and 100 in a row. A plain count converts to a total. With a checkpoint, a
/// total and a share are those of the whole job.
#[derive(Debug, Clone, Copy)]
pub struct MaxFailures {
    pub(crate) total: Option<u64>,
    pub(crate) in_a_row: Option<u64>,
    pub(crate) share: Option<(f64, u64)>,
}

impl MaxFailures {
    /// Nothing is set.
    pub const DEFAULT: Self = Self {
        total: None,
        share: None,
        in_a_row: None,
    };

    /// Allows `total` in the whole job.
    pub const fn new(total: u64) -> Self {
        Self {
            total: Some(total),
            ..Self::DEFAULT
        }
    }

    /// Allows this many with no success between them. `u64::MAX` lifts the limit.
    #[must_use]
    pub const fn in_a_row(mut self, failures: u64) -> Self {
        self.in_a_row = Some(failures);
        self
    }

    /// Allows this share of the items, from 0 to 1, once more than `after` have had an outcome.
    #[must_use]
    pub const fn share(mut self, share: f64, after: u64) -> Self {
        self.share = Some((share, after));
        self
    }

    pub(crate) fn longest_row(&self) -> u64 {
        self.in_a_row.unwrap_or(100)
    }
}

impl From<u64> for MaxFailures {
    fn from(total: u64) -> Self {
        Self::new(total)
    }
}

impl super::Overlay for MaxFailures {
    fn over(self, earlier: Self) -> Self {
        Self {
            total: self.total.or(earlier.total),
            share: self.share.or(earlier.share),
            in_a_row: self.in_a_row.or(earlier.in_a_row),
        }
    }
}
