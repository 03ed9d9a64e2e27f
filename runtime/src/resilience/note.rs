//! What an attempt that is being timed learns from the edge calls that it is waiting for.
//!
//! A call that has queued or retried, or has a key, leaves a note under its waker whenever it is
//! polled. The attempt around it has the same waker, and reads the note right after that poll. So
//! an attempt that never waits pays nothing.

use std::cell::Cell;
use std::task::Waker;
use std::time::Duration;

use crate::failure::{Failure, Verdict};

thread_local! {
    static NOTE: Cell<Option<Note>> = const { Cell::new(None) };
}

#[derive(Clone, Copy)]
pub(crate) struct Note {
    /// The addresses of the waker's data and of the call's state.
    pub(crate) waker: usize,
    pub(crate) call: usize,
    /// For how long the call has had to wait for turns, which is not attempt time.
    pub(crate) queued: Duration,
    pub(crate) retried: bool,
    /// The digest of its idempotency key.
    pub(crate) key: Option<u64>,
}

impl Note {
    #[inline]
    pub(crate) fn under(waker: &Waker) -> Option<Self> {
        NOTE.get().filter(|it| it.waker == waker.data().addr())
    }

    /// Leaves the note, merged with that of any other call under the same waker.
    pub(crate) fn leave(mut self) {
        if let Some(other) = NOTE
            .get()
            .filter(|it| it.waker == self.waker && it.call != self.call)
        {
            self.queued = self.queued.max(other.queued);
            self.retried |= other.retried;
            self.key = self.key.or(other.key);
        }
        NOTE.set(Some(self));
    }

    /// Notes a wait of the attempt itself that does not count towards its timeout. `None` withdraws it.
    pub(crate) fn excuse(waited: Option<Duration>, waker: &Waker) {
        let waker = waker.data().addr();
        let Some(queued) = waited else {
            return Self::withdraw(waker);
        };
        let note = Self {
            waker,
            call: waker,
            queued,
            retried: false,
            key: None,
        };
        note.leave();
    }

    /// Removes the note of a call that has ended.
    pub(crate) fn withdraw(call: usize) {
        NOTE.set(NOTE.get().filter(|it| it.call != call));
    }

    /// The failure of an attempt whose time is up, and which is polled with `waker`.
    #[cold]
    pub(crate) fn cut_off(timeout: Duration, waker: &Waker) -> Failure {
        let (failure, note) = (Failure::timed_out(timeout), Self::under(waker));
        let verdict = match note.is_some_and(|it| it.retried) {
            true => Verdict::Exhausted,
            false => failure.verdict(),
        };
        failure
            .into_verdict(verdict)
            .with_key(note.and_then(|it| it.key))
    }
}
