//! Notices the non-idempotent calls that an attempt makes, however deep in its code.
//!
//! Each thread keeps a running count of such calls that may have landed. Whoever polls an attempt
//! takes the difference across the poll, so attempts can interleave and nest with nothing to reset.

use std::cell::Cell;
use std::mem;

/// A call counts in the low half while it may have landed, and in the high half until it surely has.
const MAY_HAVE_LANDED: u64 = 1;
const UNCONFIRMED: u64 = 1 << 32;

thread_local! {
    static COUNT: Cell<u64> = const { Cell::new(0) };
}

/// The writes of one attempt that may have landed.
#[derive(Default, Clone, Copy)]
pub(crate) struct Writes(u64);

#[derive(Clone, Copy)]
pub(crate) struct Mark(u64);

impl Writes {
    /// Where the count stands before a poll.
    #[inline(always)]
    pub(crate) fn mark() -> Mark {
        Mark(COUNT.get())
    }

    /// Adds the writes of the poll that began at `mark`. After a success, nobody asks.
    #[inline]
    pub(crate) fn add_since(&mut self, mark: Mark) {
        self.0 = self.0.wrapping_add(COUNT.get().wrapping_sub(mark.0));
    }

    pub(crate) fn any(self) -> bool {
        self.0 != 0
    }

    pub(crate) fn any_unconfirmed(self) -> bool {
        self.0 >= UNCONFIRMED
    }
}

/// One call's place in the count.
///
/// It is not released on drop: a call that is abandoned in mid-attempt may still land, and one that
/// has succeeded has.
#[derive(Default)]
pub(crate) struct Claim(bool);

impl Claim {
    #[inline]
    pub(crate) fn hold(&mut self) {
        if !mem::replace(&mut self.0, true) {
            COUNT.set(COUNT.get().wrapping_add(MAY_HAVE_LANDED + UNCONFIRMED));
        }
    }

    #[inline]
    pub(crate) fn confirm(&mut self) {
        if mem::take(&mut self.0) {
            COUNT.set(COUNT.get().wrapping_sub(UNCONFIRMED));
        }
    }

    pub(crate) fn release(&mut self) {
        if mem::take(&mut self.0) {
            COUNT.set(COUNT.get().wrapping_sub(MAY_HAVE_LANDED + UNCONFIRMED));
        }
    }
}
