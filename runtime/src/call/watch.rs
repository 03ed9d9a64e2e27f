//! Looks after the one call of a node that makes one at a time, while that call waits.

use std::task::Context;

use tokio::time::Instant;

use super::Interrupt;
use crate::resilience::{Note, Stopwatch};
use crate::run::{Cancel, Drain, NodeEnv};
use crate::time::{Alarm, Clock, earliest};

#[derive(Default)]
pub(crate) struct Watch {
    /// While calls take microseconds, reading the clock for each would be much of their cost. So
    /// one that waits is timed from this moment, if it is still waiting then.
    pub(crate) untimed_until: Option<Instant>,
    /// It must be cleared before each call.
    pub(crate) stopwatch: Option<Stopwatch>,
    drain: Drain,
    alarm: Alarm,
}

impl Watch {
    /// `closed` says that the next node or the dead-letter sink has gone.
    #[inline]
    pub(crate) fn poll(
        &mut self,
        env: &NodeEnv,
        index: u64,
        closed: bool,
        cx: &mut Context<'_>,
    ) -> Option<Interrupt> {
        if self.stopwatch.is_none() && (self.untimed_until).is_none_or(|it| self.alarm.rang(it, cx))
        {
            self.untimed_until = None;
            self.stopwatch = Some(Stopwatch::new(Instant::now(), env.config.timeout));
        }
        if let Some(stopwatch) = &mut self.stopwatch {
            stopwatch.excuse(Note::under(cx.waker()));
        }
        loop {
            let cancel = self.drain.cancel(env.stop(closed), &mut Clock::default());
            let due = earliest(self.stopwatch.map(|it| it.due()), self.drain.until);
            if cancel == Some(Cancel::All) || !due.is_some_and(|it| self.alarm.rang(it, cx)) {
                return cancel.map(Interrupt::Cancel);
            }
            match self.stopwatch.as_mut().map(|it| it.check(Instant::now())) {
                Some(Err(_)) => return Some(Interrupt::Timeout),
                Some(Ok(Some(warning))) => env.emit(warning.index(index)),
                _ => {}
            }
        }
    }
}
