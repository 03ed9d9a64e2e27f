//! The locks and atomics that the engine's hand-offs are built from.
//!
//! Under `--cfg steadline_loom`, unit tests get loom's instead. The name is our own because plain
//! `--cfg loom` would change tokio too.

#[cfg(not(all(test, steadline_loom)))]
use std::sync as chosen;
pub(crate) use std::sync::Arc;
use std::sync::PoisonError;

pub(crate) use chosen::atomic::{AtomicBool, AtomicU8, AtomicU64, Ordering};
pub(crate) use chosen::{Mutex, MutexGuard};
#[cfg(all(test, steadline_loom))]
use loom::sync as chosen;

/// A panic fails the run by itself, and the counts behind the lock are still needed for the report.
#[inline]
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
