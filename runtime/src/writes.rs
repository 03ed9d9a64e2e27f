//! Notices the non-idempotent calls that an attempt makes, however deep in its code.
//!
//! Each thread keeps a running count of such calls that may have landed. Whoever polls an attempt
//! takes the difference across the poll, so attempts can interleave and nest with nothing to reset.

use std::cell::Cell;
use std::mem;

thread_local! {
    static COUNT: Cell<u32> = const { Cell::new(0) };
}

/// The writes of one attempt that may have landed.
#[derive(Default, Clone, Copy)]
pub(crate) struct Writes(u32);

impl Writes {
    #[inline(always)]
    pub(crate) fn watch<T>(&mut self, poll: impl FnOnce() -> T) -> T {
        let before = COUNT.get();
        let polled = poll();
        self.0 = self.0.wrapping_add(COUNT.get().wrapping_sub(before));
        polled
    }

    pub(crate) fn any(self) -> bool {
        self.0 != 0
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
            COUNT.set(COUNT.get().wrapping_add(1));
        }
    }

    pub(crate) fn release(&mut self) {
        if mem::take(&mut self.0) {
            COUNT.set(COUNT.get().wrapping_sub(1));
        }
    }
}
