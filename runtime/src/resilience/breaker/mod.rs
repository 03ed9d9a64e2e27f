//! The circuit breaker: a shared handle around a plain state machine.
//!
//! The machine's state is mirrored in one atomic word. While that says closed and clean, a call is
//! admitted and its success recorded without the lock or the clock.

mod machine;
mod options;
mod sample;

use std::task::Waker;
use std::{fmt, mem};

use machine::{Admission, Machine};
pub use options::{CircuitBreaker, WhenOpen};
use sample::Results;
use tokio::time::Instant;

use crate::sync::{Arc, AtomicU64, Mutex, Ordering, lock};
use crate::time::Clock;

/// A circuit breaker that nodes and runs can share. Its clones are the same breaker.
#[derive(Clone)]
pub struct Breaker(Arc<Shared>);

struct Shared {
    options: CircuitBreaker,
    status: AtomicU64,
    guarded: Mutex<Guarded>,
}

struct Guarded {
    machine: Machine,
    refused: Vec<Waker>,
}

/// Whether a breaker admits calls.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum BreakerState {
    /// It admits every call.
    Closed,
    /// It admits none, until the first that comes after `open_for`.
    Open,
    /// It admits a few probes, whose results close it or open it again.
    HalfOpen,
}

/// The machine's epoch, above three flags.
#[derive(Clone, Copy, PartialEq, Eq, Default)]
pub(crate) struct Status(u64);

impl Status {
    /// No breaker ever has it.
    pub(crate) const NEVER: Self = Self(u64::MAX);

    const DIRTY: u64 = 1;
    const NOT_CLOSED: u64 = 2;
    const HAS_RATE: u64 = 4;

    fn of(machine: &Machine) -> Self {
        let dirty = u64::from(!machine.is_clean()) * Self::DIRTY;
        let not_closed = u64::from(machine.state() != BreakerState::Closed) * Self::NOT_CLOSED;
        let has_rate = u64::from(machine.has_rate()) * Self::HAS_RATE;
        Self(machine.epoch() << 3 | has_rate | not_closed | dirty)
    }

    /// The breaker is closed, and has no failure to weigh a success against.
    #[inline]
    pub(crate) fn is_clean(self) -> bool {
        self.0 & Self::DIRTY == 0
    }

    /// It is clean, and does not count successes either.
    #[inline]
    pub(crate) fn ignores_success(self) -> bool {
        self.0 & (Self::DIRTY | Self::HAS_RATE) == 0
    }

    #[inline]
    pub(crate) fn is_closed(self) -> bool {
        self.0 & Self::NOT_CLOSED == 0
    }

    #[inline]
    pub(crate) fn epoch(self) -> u64 {
        self.0 >> 3
    }
}

/// A result that the breaker weighs. For a neutral one, drop the [`Permit`].
#[derive(Clone, Copy)]
pub(crate) enum Outcome {
    Success,
    Failure,
}

/// Why a call was not admitted, and when to ask again at the latest.
#[derive(Clone, Copy)]
pub(crate) enum Refusal {
    Open { until: Instant },
    Probing { until: Instant },
}

/// Permission to make a call. Dropping it frees a probe's place.
#[derive(Default)]
pub(crate) struct Permit {
    epoch: u64,
    probe: Option<Box<Probe>>,
    /// When its call took a turn at a limiter, if it had to.
    pub(crate) began: Option<Instant>,
}

struct Probe {
    breaker: Breaker,
    admission: Admission,
}

impl Permit {
    /// From a breaker that was seen to be closed in `epoch`.
    #[inline]
    pub(crate) fn in_epoch(epoch: u64) -> Self {
        Self {
            epoch,
            ..Self::default()
        }
    }

    pub(crate) fn is_probe(&self) -> bool {
        self.probe.is_some()
    }

    pub(crate) fn epoch(&self) -> u64 {
        self.epoch
    }
}

/// From a breaker that was seen to be closed.
impl From<Status> for Permit {
    #[inline]
    fn from(status: Status) -> Self {
        Self::in_epoch(status.epoch())
    }
}

impl Drop for Probe {
    fn drop(&mut self) {
        if self.admission.lease.is_some() {
            self.breaker
                .update(|machine| machine.release(self.admission));
        }
    }
}

impl Breaker {
    /// A closed breaker. Its options are checked when a run that uses it starts.
    pub fn new(options: CircuitBreaker) -> Self {
        let machine = Machine::new(options);
        Self(Arc::new(Shared {
            options,
            status: AtomicU64::new(Status::of(&machine).0),
            guarded: Mutex::new(Guarded {
                machine,
                refused: Vec::new(),
            }),
        }))
    }

    /// Its state now.
    pub fn state(&self) -> BreakerState {
        lock(&self.0.guarded).machine.state()
    }

    pub(crate) fn options(&self) -> &CircuitBreaker {
        &self.0.options
    }

    #[inline]
    pub(crate) fn status(&self) -> Status {
        Status(self.0.status.load(Ordering::Relaxed))
    }

    pub(crate) fn open_until(&self) -> Option<Instant> {
        lock(&self.0.guarded).machine.open_until()
    }

    /// After a refusal, `waker` is woken when it is worth asking again before the time given.
    #[inline]
    pub(crate) fn admit(&self, clock: &mut Clock, waker: &Waker) -> Result<Permit, Refusal> {
        let status = self.status();
        if status.is_closed() {
            return Ok(status.into());
        }
        self.admit_probe(clock.now(), waker)
    }

    #[cold]
    fn admit_probe(&self, now: Instant, waker: &Waker) -> Result<Permit, Refusal> {
        let mut guarded = lock(&self.0.guarded);
        let admitted = guarded.machine.admit(now);
        self.publish(&guarded.machine);
        if admitted.is_err() && !guarded.refused.iter().any(|known| known.will_wake(waker)) {
            guarded.refused.push(waker.clone());
        }
        admitted.map(|admission| Permit {
            epoch: admission.epoch,
            began: None,
            probe: admission.lease.map(|_| {
                let breaker = self.clone();
                Box::new(Probe { breaker, admission })
            }),
        })
    }

    #[inline]
    pub(crate) fn record(&self, permit: Permit, outcome: Outcome, clock: &mut Clock) {
        if !(matches!(outcome, Outcome::Success) && self.status().ignores_success()) {
            self.weigh(permit, outcome, clock);
        }
    }

    fn weigh(&self, permit: Permit, outcome: Outcome, clock: &mut Clock) {
        let admission = Admission {
            epoch: permit.epoch,
            lease: (permit.probe).and_then(|mut probe| probe.admission.lease.take()),
        };
        let failures = u64::from(matches!(outcome, Outcome::Failure));
        let results = Results { calls: 1, failures };
        self.update(|machine| machine.record(admission, results, || clock.now()));
    }

    /// Records calls that began while the breaker was clean, as `status` showed.
    pub(crate) fn record_successes(&self, status: Status, calls: u64) {
        let admission = Admission {
            epoch: status.epoch(),
            lease: None,
        };
        let results = Results { calls, failures: 0 };
        self.update(|machine| machine.record(admission, results, Instant::now));
    }

    pub(crate) fn hasten(&self, now: Instant) {
        lock(&self.0.guarded).machine.hasten(now);
    }

    pub(crate) fn close(&self) {
        self.update(Machine::close);
    }

    fn update(&self, change: impl FnOnce(&mut Machine)) {
        let mut guarded = lock(&self.0.guarded);
        change(&mut guarded.machine);
        self.publish(&guarded.machine);
        if !guarded.refused.is_empty() {
            let refused = mem::take(&mut guarded.refused);
            drop(guarded);
            refused.into_iter().for_each(Waker::wake);
        }
    }

    fn publish(&self, machine: &Machine) {
        let Status(status) = Status::of(machine);
        self.0.status.store(status, Ordering::Relaxed);
    }
}

impl From<CircuitBreaker> for Breaker {
    fn from(options: CircuitBreaker) -> Self {
        Self::new(options)
    }
}

impl From<&Self> for Breaker {
    fn from(breaker: &Self) -> Self {
        breaker.clone()
    }
}

impl fmt::Debug for Breaker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Breaker").field(&self.state()).finish()
    }
}
