//! Spares a timer for attempts that wait only for another task, such as one behind a channel.
//!
//! Setting a timer takes about as long as such a wait. So after a brief one, the edge's next attempt
//! asks to be polled once the other tasks have had their turn, and is timed only if it still waits then.

use std::cell::Cell;
use std::pin::pin;
use std::ptr;
use std::task::Context;
use std::time::Duration;

use tokio::task::yield_now;

use super::Call;

/// Shorter than any round trip through a socket.
const BRIEF: Duration = Duration::from_micros(5);

/// The addresses of an edge's policy and of its overrides.
type Edge = (usize, usize);

thread_local! {
    /// The edge whose wait was brief, if it has had no longer one since.
    static LATEST: Cell<Option<Edge>> = const { Cell::new(None) };
}

impl Call<'_> {
    fn edge(&self) -> Edge {
        let (config, overrides) = (ptr::from_ref(self.config), ptr::from_ref(self.overrides));
        (config.addr(), overrides.addr())
    }

    /// An attempt has succeeded after this wait. On a paused clock, one of no time tells nothing.
    pub(super) fn note_wait(&self, wait: Duration) {
        match !wait.is_zero() && wait < BRIEF {
            true => LATEST.set(Some(self.edge())),
            false => self.note_long_wait(),
        }
    }

    pub(super) fn note_long_wait(&self) {
        LATEST.set(LATEST.get().filter(|&it| it != self.edge()));
    }

    /// Says whether the timer can wait for the next poll, and if so sees to it that there is one.
    pub(super) fn put_off_timer(&self, cx: &mut Context<'_>) -> bool {
        LATEST.get() == Some(self.edge())
            && self.limits().deadline.is_none()
            && pin!(yield_now()).poll(cx).is_pending()
    }
}
