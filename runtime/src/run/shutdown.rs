//! When work that is under way is cancelled: at a failure, at a signal, or when nobody wants it.

use std::pin::Pin;
use std::time::Duration;

use tokio::time::{Instant, timeout_at};

use super::shared::Run;
use crate::time::{Clock, after};

/// How long work is given to end after a failure.
pub(crate) const DRAIN: Duration = Duration::from_secs(5);

/// The end of a grace is kept for handing back tokens and closing: a tenth, and no more than this.
const MAX_WIND_UP: Duration = Duration::from_secs(1);

/// How long a node is given to account for its items once it is cut off, even with no grace left.
/// Only one that blocks its thread needs any of it.
const MIN_GRACE: Duration = Duration::from_millis(50);

/// The reasons that a node has to stop.
#[derive(Clone, Copy, Default)]
pub(crate) struct Stop {
    /// Nothing that it could still do would reach a sink.
    pub(crate) unwanted: bool,
    /// It is stopping because of a failure. A `take` that is full is no reason to hurry a write.
    pub(crate) failed: bool,
    pub(crate) cut_off: bool,
    /// An operator has paused the job.
    pub(crate) paused: bool,
}

impl Stop {
    pub(crate) const CUT_OFF: Self = Self {
        unwanted: true,
        failed: false,
        cut_off: true,
        paused: false,
    };

    #[inline]
    pub(crate) fn allows_calls(self) -> bool {
        !self.unwanted && !self.paused
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Cancel {
    /// The calls that can leave no write in doubt.
    Harmless,
    All,
}

/// Decides when a node's calls in flight are cancelled.
#[derive(Default)]
pub(crate) struct Drain {
    /// When it must be asked again.
    pub(crate) until: Option<Instant>,
}

impl Drain {
    #[inline]
    pub(crate) fn cancel(&mut self, stop: Stop, clock: &mut Clock) -> Option<Cancel> {
        let mut is_over = || *self.until.get_or_insert(clock.now() + DRAIN) <= clock.now();
        if stop.cut_off || (stop.failed && is_over()) {
            return Some(Cancel::All);
        }
        stop.unwanted.then_some(Cancel::Harmless)
    }
}

/// Stops the run after a signal, and says whether it came to its `end` within the `grace`.
pub(super) async fn shut_down(
    run: &Run,
    mut end: Pin<&mut impl Future<Output = ()>>,
    grace: Duration,
) -> bool {
    run.stop();
    let mut deadline = after(Instant::now(), grace);
    let cut_off = deadline - (grace / 10).min(MAX_WIND_UP);
    if timeout_at(cut_off, end.as_mut()).await.is_ok() {
        return true;
    }
    run.cut_off();
    if grace < MIN_GRACE {
        deadline += MIN_GRACE;
    }
    timeout_at(deadline, end).await.is_ok()
}
