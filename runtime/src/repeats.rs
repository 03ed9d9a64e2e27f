//! Credits an edge's retries to the node on whose task it runs, so that the report shows them.

use std::cell::Cell;

thread_local! {
    static COUNT: Cell<u64> = const { Cell::new(0) };
}

pub(crate) fn note() {
    COUNT.set(COUNT.get() + 1);
}

/// What `poll` returns, and how many edge calls it repeated.
#[inline]
pub(crate) fn during<T>(poll: impl FnOnce() -> T) -> (T, u64) {
    let before = COUNT.get();
    let polled = poll();
    (polled, COUNT.get() - before)
}
