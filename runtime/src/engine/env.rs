//! One node's name, options and counts, for the length of a run.

use std::time::Duration;

use super::gauges::{Counters, Trouble};
use super::run::Run;
use crate::backoff::Schedule;
use crate::error::Halt;
use crate::event::{Event, EventKind};
use crate::identity::Identity;
use crate::options::Config;
use crate::sync::Arc;

pub(crate) struct Env {
    pub(crate) name: Arc<str>,
    pub(crate) identity: Identity,
    pub(crate) config: Config,
    pub(crate) counters: Arc<Counters>,
    pub(crate) run: Arc<Run>,
}

impl Env {
    pub(crate) fn emit(&self, event: Event<'_>) {
        if matches!(event.kind, EventKind::Restart | EventKind::NodeRetry) {
            self.counters.set_trouble(Trouble::BackingOff);
        }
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
            let draw = self
                .run
                .seed
                .unwrap_or(self.run.id)
                .and(self.identity)
                .and(subject);
            draw.and(u64::from(repeat)).low_bits()
        })
    }
}
