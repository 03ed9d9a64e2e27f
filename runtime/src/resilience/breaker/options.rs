//! When a breaker opens, and what its node does then.

use std::time::Duration;

use crate::check::{Rule, when};

/// The settings of a circuit breaker.
#[derive(Debug, Clone, Copy)]
pub struct CircuitBreaker {
    pub(crate) failures: u32,
    pub(crate) failure_rate: Option<f64>,
    pub(crate) min_calls: u32,
    pub(crate) sample: Duration,
    pub(crate) open_for: Option<Duration>,
    pub(crate) probes: u32,
    pub(crate) close_after: u32,
    pub(crate) when_open: WhenOpen,
    pub(crate) max_pause: Duration,
}

/// What a node does while its breaker is open.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum WhenOpen {
    /// The node fails, whatever `on_item_failure` says: a refusal is not the item's fault.
    Fail,
    /// The node waits, and holds its items, so that an outage costs time and not items.
    Pause,
}

macro_rules! setters {
    ($($(#[$doc:meta])* $name:ident: $type:ty,)*) => {$(
        $(#[$doc])*
        #[must_use]
        pub const fn $name(mut self, $name: $type) -> Self {
            self.$name = $name;
            self
        }
    )*};
}

impl CircuitBreaker {
    /// Opens after 5 failures in a row, for 30 seconds, and fails its node.
    pub const DEFAULT: Self = Self {
        failures: 5,
        failure_rate: None,
        min_calls: 20,
        sample: Duration::from_secs(30),
        open_for: None,
        probes: 1,
        close_after: 1,
        when_open: WhenOpen::Fail,
        max_pause: Duration::from_secs(5 * 60),
    };

    /// Also opens when this share of the sampled calls fail, from above 0 to 1.
    #[must_use]
    pub const fn failure_rate(mut self, failure_rate: f64) -> Self {
        self.failure_rate = Some(failure_rate);
        self
    }

    /// How long it stays open before it admits a probe; 30 seconds unless set. One that pauses
    /// begins at a tenth of a second, and grows to that as the outage goes on.
    #[must_use]
    pub const fn open_for(mut self, open_for: Duration) -> Self {
        self.open_for = Some(open_for);
        self
    }

    setters! {
        /// Opens after this many failures in a row; 5 unless set.
        failures: u32,
        /// The rate is judged only with this many calls in the sample; 20 unless set.
        min_calls: u32,
        /// How far back the rate looks, in steps of a tenth; 30 seconds unless set.
        sample: Duration,
        /// How many probes may run at once; 1 unless set.
        probes: u32,
        /// How many probes must succeed before it closes; 1 unless set.
        close_after: u32,
        /// What the node does while it is open; [`WhenOpen::Fail`] unless set.
        when_open: WhenOpen,
        /// The longest that a node waits out one outage; 5 minutes unless set.
        max_pause: Duration,
    }

    /// How long it stays open, this far into an outage.
    pub(crate) fn stays_open(&self, outage: Duration) -> Duration {
        let (least, most) = (Duration::from_millis(100), Duration::from_secs(30));
        let unset = if self.pauses() {
            (outage / 8).clamp(least, most)
        } else {
            most
        };
        self.open_for.unwrap_or(unset)
    }

    pub(crate) const fn pauses(&self) -> bool {
        matches!(self.when_open, WhenOpen::Pause)
    }

    pub(crate) const fn rules(&self) -> [Rule; 8] {
        [
            (
                "circuit_breaker.failures",
                when(
                    self.failures == 0,
                    "`failures` must be at least 1, or the breaker would open with nothing wrong",
                ),
            ),
            (
                "circuit_breaker.failure_rate",
                when(
                    matches!(self.failure_rate, Some(rate) if !(rate > 0.0 && rate <= 1.0)),
                    "`failure_rate` is a share, above 0 and at most 1; write 0.5 for half the calls",
                ),
            ),
            (
                "circuit_breaker.min_calls",
                when(
                    self.min_calls == 0,
                    "`min_calls` must be at least 1, since no calls have no rate",
                ),
            ),
            (
                "circuit_breaker.sample",
                when(
                    self.sample.is_zero(),
                    "`sample` must be longer than zero, or it would hold no calls",
                ),
            ),
            (
                "circuit_breaker.open_for",
                when(
                    matches!(self.open_for, Some(time) if time.is_zero()),
                    "`open_for` must be longer than zero, or the breaker would never hold a call back",
                ),
            ),
            (
                "circuit_breaker.probes",
                when(
                    self.probes == 0,
                    "`probes` must be at least 1, or the breaker could never close",
                ),
            ),
            (
                "circuit_breaker.close_after",
                when(
                    self.close_after == 0,
                    "`close_after` must be at least 1 successful probe",
                ),
            ),
            (
                "circuit_breaker.max_pause",
                when(
                    self.pauses()
                        && self.max_pause.as_nanos()
                            <= match self.open_for {
                                Some(time) => time.as_nanos(),
                                None => 0,
                            },
                    "`max_pause` (5m unless set) must be longer than `open_for`, or the node would give up before its first probe",
                ),
            ),
        ]
    }
}

impl Default for CircuitBreaker {
    fn default() -> Self {
        Self::DEFAULT
    }
}
