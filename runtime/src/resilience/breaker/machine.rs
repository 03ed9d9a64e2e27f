//! The breaker's rules, as a plain value that is given the time.

use std::time::Duration;

use tokio::time::Instant;

use super::sample::{Results, Sample};
use super::{BreakerState, CircuitBreaker, Refusal};
use crate::time::after;

pub(super) struct Machine {
    options: CircuitBreaker,
    state: State,
    /// Counts the changes of state, so that a result from before one can be ignored.
    epoch: u64,
    /// When it opened, if it has not closed since.
    opened: Option<Instant>,
}

enum State {
    Closed { streak: u32, sample: Sample },
    Open { until: Instant },
    HalfOpen(Probing),
}

struct Probing {
    running: u32,
    successes: u32,
    /// When the running probes are taken to be hung, and lose their places.
    lease_end: Instant,
    lease: u64,
}

/// Which state admitted a call and, for a probe, which lease its place belongs to.
#[derive(Clone, Copy)]
pub(super) struct Admission {
    pub(super) epoch: u64,
    pub(super) lease: Option<u64>,
}

impl State {
    fn closed() -> Self {
        Self::Closed {
            streak: 0,
            sample: Sample::default(),
        }
    }
}

impl Machine {
    pub(super) fn new(options: CircuitBreaker) -> Self {
        Self {
            options,
            state: State::closed(),
            epoch: 0,
            opened: None,
        }
    }

    pub(super) fn epoch(&self) -> u64 {
        self.epoch
    }

    pub(super) fn has_rate(&self) -> bool {
        self.options.failure_rate.is_some()
    }

    pub(super) fn state(&self) -> BreakerState {
        match self.state {
            State::Closed { .. } => BreakerState::Closed,
            State::Open { .. } => BreakerState::Open,
            State::HalfOpen(_) => BreakerState::HalfOpen,
        }
    }

    /// Closed, with no failure that a success would have to be weighed against.
    pub(super) fn is_clean(&self) -> bool {
        matches!(&self.state, State::Closed { streak: 0, sample } if sample.total.failures == 0)
    }

    pub(super) fn open_until(&self) -> Option<Instant> {
        match self.state {
            State::Open { until } => Some(until),
            _ => None,
        }
    }

    pub(super) fn admit(&mut self, now: Instant) -> Result<Admission, Refusal> {
        if self.open_until().is_some_and(|until| until <= now) {
            self.enter(State::HalfOpen(Probing {
                running: 0,
                successes: 0,
                lease_end: now,
                lease: 0,
            }));
        }
        let lease = match &mut self.state {
            State::Closed { .. } => None,
            State::Open { until } => return Err(Refusal::Open { until: *until }),
            State::HalfOpen(probing) => {
                if probing.lease_end <= now {
                    probing.running = 0;
                    probing.lease += 1;
                }
                if probing.running == self.options.probes {
                    let until = probing.lease_end;
                    return Err(Refusal::Probing { until });
                }
                probing.running += 1;
                probing.lease_end = after(now, self.options.stays_open(Duration::MAX));
                Some(probing.lease)
            }
        };
        let epoch = self.epoch;
        Ok(Admission { epoch, lease })
    }

    /// Frees a probe's place.
    pub(super) fn release(&mut self, admission: Admission) {
        if let State::HalfOpen(probing) = &mut self.state
            && admission.epoch == self.epoch
            && admission.lease == Some(probing.lease)
        {
            probing.running -= 1;
        }
    }

    /// `results` are one call's, or successes of a closed breaker. `now` is asked only if it matters.
    pub(super) fn record(
        &mut self,
        admission: Admission,
        results: Results,
        mut now: impl FnMut() -> Instant,
    ) {
        if admission.epoch != self.epoch {
            return;
        }
        self.release(admission);
        let failures = results.failures;
        let options = &self.options;
        let opens = match &mut self.state {
            State::Open { .. } => false,
            State::Closed { streak, sample } => {
                *streak = if failures == 0 { 0 } else { *streak + 1 };
                let too_often = options.failure_rate.is_some_and(|rate| {
                    sample.add(results, now(), options.sample);
                    let Results { calls, failures } = sample.total;
                    calls >= options.min_calls.into() && failures as f64 / calls as f64 >= rate
                });
                *streak >= options.failures || too_often
            }
            State::HalfOpen(_) if failures > 0 => true,
            State::HalfOpen(probing) => {
                probing.successes += 1;
                if probing.successes >= options.close_after {
                    self.close();
                }
                false
            }
        };
        if opens {
            let outage = now() - *self.opened.get_or_insert(now());
            let until = after(now(), self.options.stays_open(outage));
            self.enter(State::Open { until });
        }
    }

    /// Makes room for a probe now.
    pub(super) fn hasten(&mut self, now: Instant) {
        match &mut self.state {
            State::Closed { .. } => {}
            State::Open { until }
            | State::HalfOpen(Probing {
                lease_end: until, ..
            }) => *until = now,
        }
    }

    pub(super) fn close(&mut self) {
        self.opened = None;
        self.enter(State::closed());
    }

    fn enter(&mut self, state: State) {
        self.state = state;
        self.epoch += 1;
    }
}
