//! Times one attempt: ends it at its timeout, and warns while it is slow.

use std::time::Duration;

use tokio::time::Instant;

use super::{Event, EventKind, Note};
use crate::failure::Failure;
use crate::time::after;

const FIRST_WARNING: Duration = Duration::from_secs(60);

#[derive(Clone, Copy)]
pub(crate) struct Stopwatch {
    pub(crate) began: Instant,
    timeout: Duration,
    due: Instant,
    /// The time that it has spent queueing, which does not count.
    excused: Duration,
}

impl Stopwatch {
    pub(crate) fn new(began: Instant, timeout: Option<Duration>) -> Self {
        let timeout = timeout.unwrap_or(Duration::MAX);
        Self {
            began,
            timeout,
            excused: Duration::ZERO,
            due: after(began, timeout.min(FIRST_WARNING)),
        }
    }

    pub(crate) fn ends(&self) -> Instant {
        after(after(self.began, self.timeout), self.excused)
    }

    #[inline]
    pub(crate) fn excuse(&mut self, note: Option<Note>) {
        if let Some(note) = note {
            self.excused = self.excused.max(note.queued);
        }
    }

    /// When it must next be [checked](Self::check).
    #[inline]
    pub(crate) fn due(&self) -> Instant {
        self.due
    }

    /// The warning that is due, if any, or the failure of an attempt that is out of time.
    pub(crate) fn check(&mut self, now: Instant) -> Result<Option<Event>, Failure> {
        let taken = now - self.began;
        if now >= self.ends() {
            return Err(Failure::timed_out(self.timeout));
        }
        if now < self.due || taken < FIRST_WARNING {
            self.due = self.due.max(self.ends().min(self.began + FIRST_WARNING));
            return Ok(None);
        }
        // Warnings grow further apart, so that a call that hangs for days fills no log.
        self.due = self.ends().min(after(now, taken));
        Ok(Some(Event::new(EventKind::Slow).delay(taken)))
    }
}
