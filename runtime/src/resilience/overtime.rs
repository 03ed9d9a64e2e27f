//! What an attempt whose time is up learns from the edge calls that it is waiting for.
//!
//! Each such call leaves a note whenever it is polled. The attempt clears the note, is polled once
//! more, and reads it. So an attempt that ends in time pays nothing.

use std::cell::Cell;
use std::task::{Context, Poll};
use std::time::Duration;

use tokio::time::Instant;

use crate::failure::{Failure, Verdict};
use crate::time::{Alarm, after};

thread_local! {
    static NOTE: Cell<Note> = const { Cell::new(Note::NONE) };
}

#[derive(Clone, Copy)]
pub(crate) struct Note {
    /// For how long the call has had to wait for turns, which is not attempt time.
    pub(crate) queued: Duration,
    pub(crate) retried: bool,
    /// The digest of its idempotency key.
    pub(crate) key: Option<u64>,
}

impl Note {
    const NONE: Self = Self {
        queued: Duration::ZERO,
        retried: false,
        key: None,
    };

    pub(crate) fn leave(self) {
        let other = NOTE.get();
        NOTE.set(Self {
            queued: self.queued.max(other.queued),
            retried: self.retried || other.retried,
            key: self.key.or(other.key),
        });
    }
}

pub(crate) struct Overtime {
    since: Instant,
    failure: Failure,
    alarm: Alarm,
}

impl Overtime {
    /// The attempt will be polled again at once.
    #[cold]
    pub(crate) fn begin(failure: Failure, cx: &Context<'_>) -> Box<Self> {
        cx.waker().wake_by_ref();
        Box::new(Self {
            since: Instant::now(),
            failure,
            alarm: Alarm::default(),
        })
    }

    #[cold]
    pub(crate) fn before_poll(&self) {
        NOTE.set(Note::NONE);
    }

    /// For an attempt that is still waiting: its failure, once the time that it has queued is up too.
    #[cold]
    pub(crate) fn after_poll(&mut self, cx: &mut Context<'_>) -> Poll<Failure> {
        let (note, mut failure) = (NOTE.get(), self.failure.clone());
        let ends = after(self.since, note.queued);
        while Instant::now() < ends {
            if !self.alarm.rang(ends, cx) {
                return Poll::Pending;
            }
        }
        if note.retried {
            failure = failure.into_verdict(Verdict::Exhausted);
        }
        Poll::Ready(failure.with_key(note.key))
    }
}
