//! How many rows a batch has, unless the node says.
//!
//! A commit takes as long as `COPY` does for thousands of rows. But a table with triggers or costly
//! indexes could never take a large batch within its timeout. So the size follows the server's speed.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use crate::sql::rules::sink::BATCH;

/// The node's own `batch`. Any other is the user's, and stands.
pub(super) const MOST: usize = 1 << 17;
const COPY_TIME: Duration = Duration::from_millis(250);

pub(super) struct BatchSize(AtomicUsize);

impl BatchSize {
    pub(super) fn note_copied(&self, rows: usize, took: Duration) {
        let fit = rows as f64 * COPY_TIME.div_duration_f64(took).min(2.0);
        self.0.store((fit as usize).clamp(BATCH, MOST), Relaxed);
    }

    pub(super) fn rows(&self) -> usize {
        self.0.load(Relaxed)
    }
}

impl Default for BatchSize {
    fn default() -> Self {
        Self(BATCH.into())
    }
}
