//! What an edge shares with the node on whose task it runs: its retries are credited to the node, so
//! that the report shows them, and its jitter follows the pipeline's seed.

use std::cell::Cell;

use crate::identity::Identity;

thread_local! {
    static COUNT: Cell<u64> = const { Cell::new(0) };
    static SEED: Cell<Option<Identity>> = const { Cell::new(None) };
}

pub(crate) fn note() {
    COUNT.set(COUNT.get() + 1);
}

/// The node's next random number, if its pipeline has a seed.
pub(crate) fn draw() -> Option<u64> {
    let next = SEED.get()?.and(0);
    SEED.set(Some(next));
    Some(next.low_bits())
}

/// What `poll` returns, and how many edge calls it repeated. `seed` moves on with each draw.
#[inline]
pub(crate) fn during<T>(seed: &mut Option<Identity>, poll: impl FnOnce() -> T) -> (T, u64) {
    let before = COUNT.get();
    let outer = seed.is_some().then(|| SEED.replace(*seed));
    let polled = poll();
    if let Some(outer) = outer {
        *seed = SEED.replace(outer);
    }
    (polled, COUNT.get() - before)
}
