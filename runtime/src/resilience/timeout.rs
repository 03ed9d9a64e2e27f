//! Times one attempt: ends it at its timeout, and warns while it is slow.

use std::time::Duration;

use tokio::time::Instant;

use super::{Event, EventKind};
use crate::failure::Failure;
use crate::time::after;

const FIRST_WARNING: Duration = Duration::from_secs(60);

#[derive(Clone, Copy)]
pub(crate) struct Stopwatch {
    pub(crate) began: Instant,
    timeout: Duration,
    due: Instant,
}

impl Stopwatch {
    pub(crate) fn new(began: Instant, timeout: Option<Duration>) -> Self {
        let timeout = timeout.unwrap_or(Duration::MAX);
        Self {
            began,
            timeout,
            due: after(began, timeout.min(FIRST_WARNING)),
        }
    }

    pub(crate) fn ends(&self) -> Instant {
        after(self.began, self.timeout)
    }

    /// When it must next be [checked](Self::check).
    #[inline]
    pub(crate) fn due(&self) -> Instant {
        self.due
    }

    /// The warning that is due, if any, or the failure of an attempt that is out of time.
    pub(crate) fn check(&mut self, now: Instant) -> Result<Option<Event>, Failure> {
        let taken = now - self.began;
        if taken >= self.timeout {
            return Err(Failure::timed_out(self.timeout));
        }
        if now < self.due {
            return Ok(None);
        }
        // Warnings grow further apart, so that a call that hangs for days fills no log.
        self.due = self.ends().min(after(now, taken));
        Ok(Some(Event::new(EventKind::Slow).delay(taken)))
    }
}
