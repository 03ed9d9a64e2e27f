//! One node's name, options and counts, for the length of a run.

use std::time::Duration;

use super::run::Run;
use crate::backoff::Schedule;
use crate::error::Halt;
use crate::event::{Event, EventKind};
use crate::identity::Identity;
use crate::options::Config;
use crate::sync::{Arc, AtomicU64, Ordering};

pub(crate) struct Env {
    pub(crate) name: Arc<str>,
    pub(crate) identity: Identity,
    pub(crate) config: Config,
    pub(crate) counters: Arc<Counters>,
    pub(crate) run: Arc<Run>,
}

#[derive(Default)]
pub(crate) struct Counters {
    pub(crate) read: Counter,
    pub(crate) delivered: Counter,
    pub(crate) skipped: Counter,
    pub(crate) unknown: Counter,
    pub(crate) retries: Counter,
    pub(crate) restarts: Counter,
    pub(crate) nanos: Counter,
}

/// A count that one node writes, so that adding needs no atomic exchange.
#[derive(Default)]
pub(crate) struct Counter(AtomicU64);

impl Counter {
    #[inline]
    pub(crate) fn add(&self, count: u64) {
        self.0.store(self.get() + count, Ordering::Release);
    }

    #[inline]
    pub(crate) fn get(&self) -> u64 {
        self.0.load(Ordering::Acquire)
    }
}

impl Env {
    pub(crate) fn emit(&self, event: Event<'_>) {
        event.trace(&self.name);
        if let Some(observer) = &self.run.observer {
            observer(&self.name, &event);
        }
    }

    pub(crate) fn fail(&self, halt: Halt) {
        self.emit(Event::failed(EventKind::Failed, &halt.failure, halt.attempts).index(halt.index));
        self.run.fail(&self.name, halt);
    }

    /// The jitter depends only on the seed and the arguments, never on the order in which tasks ran.
    pub(super) fn delay(&self, schedule: &Schedule, repeat: u32, subject: u64) -> Duration {
        schedule.delay(repeat, || {
            let draw = self.run.seed.and(self.identity).and(subject);
            draw.and(u64::from(repeat)).low_bits()
        })
    }
}
