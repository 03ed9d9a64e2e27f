//! Ends the wait of batches that cannot fill, because they hold all that their source may have unsettled.
//!
//! It is not enough that the source is at its limit. Behind a slow node it always is, and the batches
//! would then go with one item each. A graph can share the items out, so the batches count together.

use crate::run::NodeEnv;
use crate::sync::{Arc, lock};

/// One batch's part in its run's count of what is lingering.
pub(super) struct Share {
    env: Arc<NodeEnv>,
    items: usize,
    flushes: u64,
}

impl Share {
    pub(super) fn new(env: &Arc<NodeEnv>) -> Self {
        Self {
            env: env.clone(),
            items: 0,
            flushes: lock(&env.run.lingering).flushes,
        }
    }

    /// Whether the batch, which now has so many `items`, should go.
    pub(super) fn is_in_vain(&mut self, items: usize) -> bool {
        let run = &self.env.run;
        let mut totals = lock(&run.lingering);
        totals.items = totals.items - self.items + items;
        self.items = items;
        if totals.flushes == self.flushes && run.ledger.is_held_up_by(totals.items) {
            totals.flushes += 1;
            run.wake_all();
        }
        totals.flushes != self.flushes
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        lock(&self.env.run.lingering).items -= self.items;
    }
}
