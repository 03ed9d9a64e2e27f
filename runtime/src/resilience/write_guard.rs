//! Notices the non-idempotent calls that an attempt makes, however deep in its code.
//!
//! Each thread keeps a running count of such calls that may have landed. Whoever polls an attempt
//! takes the difference across the poll, so attempts can interleave and nest with nothing to reset.
//! A task that works for an attempt counts in a [`Relay`], which the attempt adds to its own count.

use std::cell::Cell;
use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::{iter, mem};

use super::Scope;
use crate::failure::{Failure, Verdict};

/// A call counts in the low half while it may have landed, and in the high half until it surely has.
const MAY_HAVE_LANDED: u64 = 1;
const UNCONFIRMED: u64 = 1 << 32;

thread_local! {
    static COUNT: Cell<u64> = const { Cell::new(0) };
    static EXPECTED_KEY: Cell<Option<u64>> = const { Cell::new(None) };
}

/// Polls a repeat of an attempt whose write with `key` may have landed. Until it has sent that key
/// again, which clears it, it may make no other write.
pub(crate) fn with_expected_key<T>(key: &mut Option<u64>, poll: impl FnOnce() -> T) -> T {
    let outer = EXPECTED_KEY.replace(*key);
    let polled = poll();
    *key = EXPECTED_KEY.replace(outer);
    polled
}

/// A count of writes that may have landed.
#[derive(Default, Clone, Copy)]
pub(crate) struct Writes(u64);

impl Writes {
    /// Taken before an attempt that has made these writes is polled again. Afterwards,
    /// [`since`](Self::since) gives all of its writes.
    #[inline(always)]
    pub(crate) fn baseline(self) -> Self {
        Self(COUNT.get().wrapping_sub(self.0))
    }

    #[inline]
    pub(crate) fn since(baseline: Self) -> Self {
        baseline.baseline()
    }

    pub(crate) fn any(self) -> bool {
        self.0 != 0
    }

    pub(crate) fn any_unconfirmed(self) -> bool {
        self.0 >= UNCONFIRMED
    }

    /// Marks the failure of an attempt `Unknown`, so that nothing repeats it, if the attempt made
    /// any of these writes or is itself a write that is `in_doubt`. It keeps the key of a write that
    /// is the only one.
    pub(crate) fn guard(self, failure: Failure, in_doubt: bool) -> Failure {
        let is_only = !in_doubt && self.0 == MAY_HAVE_LANDED + UNCONFIRMED;
        let key = failure
            .find_key()
            .filter(|_| is_only && failure.verdict() != Verdict::Fatal);
        let failure = failure.with_key(key).after_write(in_doubt || self.any());
        match failure.verdict() {
            Verdict::Fatal => failure,
            _ if in_doubt || self.any() => failure.into_verdict(Verdict::Unknown),
            _ => failure,
        }
    }
}

/// One call's place in the count.
///
/// It is not released on drop: a call that is abandoned in mid-attempt may still land, and one that
/// has succeeded has.
#[derive(Default)]
pub(crate) struct Write(bool);

impl Write {
    /// Whether a write with this key may be made by the attempt that is being polled.
    pub(crate) fn is_expected(key: Option<u64>) -> bool {
        let is_expected = EXPECTED_KEY
            .get()
            .is_none_or(|expected| key == Some(expected));
        if is_expected {
            EXPECTED_KEY.set(None);
        }
        is_expected
    }

    /// `false` means that the attempt for which this task works has ended, and may be repeated.
    /// The write must then not be made.
    pub(crate) fn begin(&mut self) -> bool {
        mem::replace(&mut self.0, true) || add(MAY_HAVE_LANDED + UNCONFIRMED)
    }

    /// Whether it may have landed, and was made on the node's own task. Only there can the key of a
    /// repeat be checked.
    pub(crate) fn is_counted(&self) -> bool {
        self.0 && Scope::with(|scope| !scope.is_spawned) == Some(true)
    }

    #[inline]
    pub(crate) fn confirm(&mut self) {
        if mem::take(&mut self.0) {
            add(UNCONFIRMED.wrapping_neg());
        }
    }

    pub(crate) fn release(&mut self) {
        if mem::take(&mut self.0) {
            add((MAY_HAVE_LANDED + UNCONFIRMED).wrapping_neg());
        }
    }
}

/// Changes the count of this thread, and of each attempt that the task works for. Says whether all
/// of those attempts are still running.
fn add(change: u64) -> bool {
    COUNT.set(COUNT.get().wrapping_add(change));
    let running = Scope::with(|scope| {
        let tallies = iter::successors(Some(&scope.writes), |it| it.outer.as_ref());
        tallies.fold(true, |running, tally| {
            // In this order, and the reverse when a relay ends, so that one side sees the other.
            tally.count.fetch_add(change, SeqCst);
            running && !tally.ended.load(SeqCst)
        })
    });
    running.unwrap_or(true)
}

/// The writes of tasks that work for one attempt.
#[derive(Default)]
pub(crate) struct Tally {
    count: AtomicU64,
    ended: AtomicBool,
    outer: Option<Arc<Tally>>,
}

/// Brings the writes of other tasks to the attempt that waits for them.
pub(crate) struct Relay {
    pub(crate) tally: Arc<Tally>,
    relayed: u64,
}

impl Relay {
    pub(crate) fn new() -> Self {
        let tally = Arc::new(Tally {
            outer: Scope::with(|scope| scope.writes.clone()),
            ..Tally::default()
        });
        Self { tally, relayed: 0 }
    }

    pub(crate) async fn during<T>(mut self, tasks: impl Future<Output = T>) -> T {
        let mut tasks = pin!(tasks);
        poll_fn(|cx| {
            self.catch_up();
            tasks.as_mut().poll(cx)
        })
        .await
    }

    fn catch_up(&mut self) {
        let before = mem::replace(&mut self.relayed, self.tally.count.load(SeqCst));
        COUNT.set(COUNT.get().wrapping_add(self.relayed.wrapping_sub(before)));
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        self.tally.ended.store(true, SeqCst);
        self.catch_up();
    }
}
