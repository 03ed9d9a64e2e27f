//! Clock reads and timers, made as rarely as they can be.

use std::pin::{Pin, pin};
use std::task::{Context, Waker};
use std::time::Duration;

use tokio::task::coop::unconstrained;
use tokio::time::{Instant, Sleep, sleep_until};

/// Longer than any run, and short enough to add to an `Instant` on every platform.
const NEVER: Duration = Duration::from_secs(30 * 365 * 24 * 60 * 60);

pub(crate) fn after(start: Instant, wait: Duration) -> Instant {
    start + wait.min(NEVER)
}

pub(crate) fn earliest(a: Option<Instant>, b: Option<Instant>) -> Option<Instant> {
    match (a, b) {
        (Some(a), Some(b)) => Some(a.min(b)),
        _ => a.or(b),
    }
}

/// One reading of the clock, taken on first use and shared by a whole polling pass.
#[derive(Default)]
pub(crate) struct Clock(pub(crate) Option<Instant>);

impl Clock {
    #[inline]
    pub(crate) fn now(&mut self) -> Instant {
        *self.0.get_or_insert_with(Instant::now)
    }
}

/// The one timer of a task.
///
/// It is moved only to an earlier time, so a series of later and later deadlines costs one timer
/// operation each time it rings. It may therefore ring early; its owner then looks at the clock.
#[derive(Default)]
pub(crate) struct Alarm {
    sleep: Option<Pin<Box<Sleep>>>,
    set_for: Option<(Instant, Waker)>,
}

impl Alarm {
    /// Wakes the task by `deadline`. Returns true, and does not, if the alarm has just rung.
    pub(crate) fn rang(&mut self, deadline: Instant, cx: &mut Context<'_>) -> bool {
        let sleep = (self.sleep).get_or_insert_with(|| Box::pin(sleep_until(deadline)));
        let rang = match &self.set_for {
            Some((at, task)) if *at <= deadline && task.will_wake(cx.waker()) => sleep.is_elapsed(),
            _ => {
                self.set_for = Some((deadline, cx.waker().clone()));
                sleep.as_mut().reset(deadline);
                // With its cooperative budget spent, a task would not be registered.
                pin!(unconstrained(sleep.as_mut())).poll(cx).is_ready()
            }
        };
        self.set_for.take_if(|_| rang);
        rang
    }
}
