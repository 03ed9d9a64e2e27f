//! A bound on retries as a share of the calls that succeed.

use crate::check::when;
use crate::sync::{Arc, AtomicU64, Ordering};

/// What one retry costs. The balance is kept in millionths, so that it fits an atomic.
const RETRY: u64 = 1_000_000;

/// Stops retries from multiplying the load on a service that is failing. Its clones are the same
/// budget.
///
/// Each retry spends one from the balance, and each call that succeeds earns a share of one. With
/// nothing left, calls get their first attempt and no more.
#[derive(Debug, Clone)]
pub struct RetryBudget {
    balance: Arc<AtomicU64>,
    full: u64,
    earning: u64,
}

impl RetryBudget {
    /// A balance of at most `reserve` retries, full at first, to which a success adds `share`.
    ///
    /// `RetryBudget::new(100, 0.1)` allows a burst of 100 retries, and then one for ten successes.
    pub fn new(reserve: u32, share: f64) -> Self {
        let full = u64::from(reserve) * RETRY;
        Self {
            balance: Arc::new(AtomicU64::new(full)),
            full,
            earning: (share * RETRY as f64).round() as u64,
        }
    }

    pub(super) const fn problem(&self) -> Option<&'static str> {
        when(
            self.full == 0 || self.earning == 0,
            "a retry budget needs a reserve of at least 1 and a share above 0, such as `RetryBudget::new(100, 0.1)`",
        )
    }

    /// A full balance is only read, so healthy calls on many threads do not contend.
    #[inline]
    pub(super) fn earn(&self) {
        self.change(|balance| {
            (balance < self.full).then(|| balance.saturating_add(self.earning).min(self.full))
        });
    }

    pub(super) fn spend(&self) -> bool {
        self.change(|balance| balance.checked_sub(RETRY))
    }

    #[inline]
    fn change(&self, change: impl FnMut(u64) -> Option<u64>) -> bool {
        (self.balance)
            .fetch_update(Ordering::Relaxed, Ordering::Relaxed, change)
            .is_ok()
    }
}
