//! A service's allowance of calls and of weighted units, and a job's budget of those units.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::meter::Meter;
use super::{Denied, Rate};
use crate::sync::{Mutex, lock};

/// Limits calls and weighted units together, such as requests and tokens. Its clones are one quota.
///
/// A node that is [given](crate::Node::quota) it waits until a call's estimated
/// [cost](crate::Node::cost) fits, and the call can [correct](crate::Context::spent) that.
///
/// ```
/// use steadline::{Quota, Rate};
///
/// let quota = Quota::new()
///     .calls(Rate::per_minute(500))
///     .units(Rate::per_minute(90_000))
///     .budget(20_000_000);
/// ```
#[derive(Clone, Default)]
#[must_use]
pub struct Quota(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    /// Of calls, and of units.
    meters: [Option<Meter>; 2],
    budget: Option<u64>,
    spent_here: u64,
    /// What the job's total differs by, for its other runs and copies.
    spent_elsewhere: i64,
    /// How many calls have been charged in all, and how many of those are in flight.
    charged: u64,
    in_flight: usize,
}

impl State {
    fn spent(&self) -> u64 {
        self.spent_here.saturating_add_signed(self.spent_elsewhere)
    }
}

/// What a quota allows.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) struct QuotaLimits {
    /// Of calls, and of units.
    pub(crate) rates: [Option<Rate>; 2],
    pub(crate) budget: Option<u64>,
}

impl QuotaLimits {
    pub(crate) fn problem(&self) -> Option<&'static str> {
        self.rates.iter().flatten().find_map(Rate::problem)
    }
}

/// A caller's place in time. It is kept for the next call if this one is not made.
pub(super) struct Booking {
    units: u64,
    due: [Instant; 2],
}

/// A call that is in flight.
pub(crate) struct Charge {
    quota: Quota,
    number: u64,
    estimate: u64,
    /// What the call has said that it used.
    pub(crate) used: Option<u64>,
    /// The service turned it away.
    pub(crate) is_free: bool,
}

impl Quota {
    /// A quota with no limit yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// No stretch of the rate's period has more calls than this. An edge's retry is a call.
    pub fn calls(self, rate: Rate) -> Self {
        lock(&self.0).meters[0] = Some(Meter::new(rate));
        self
    }

    /// No stretch of the rate's period has more units than this.
    pub fn units(self, rate: Rate) -> Self {
        lock(&self.0).meters[1] = Some(Meter::new(rate));
        self
    }

    /// The most units for the whole job, over all its runs and copies. At that point the run ends
    /// with [`OverBudget`](crate::RunErrorKind::OverBudget), and a higher budget lets it go on.
    pub fn budget(self, units: u64) -> Self {
        lock(&self.0).budget = Some(units);
        self
    }

    /// The units that have been used. With a budget and a store, those of the whole job.
    pub fn spent(&self) -> u64 {
        lock(&self.0).spent()
    }

    pub(crate) fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    pub(crate) fn limits(&self) -> QuotaLimits {
        let state = lock(&self.0);
        QuotaLimits {
            rates: state.meters.each_ref().map(|it| Some(it.as_ref()?.rate)),
            budget: state.budget,
        }
    }

    pub(crate) fn set_limits(&self, limits: QuotaLimits) {
        let state = &mut *lock(&self.0);
        state.budget = limits.budget;
        for (meter, rate) in state.meters.iter_mut().zip(limits.rates) {
            // What fitted while there was no limit is not to fail for a new one.
            let unlimited = |rate| Meter::new(rate).fitting_all();
            let old = meter.take().or_else(|| rate.map(unlimited));
            *meter = (old.zip(rate)).map(|(old, rate)| old.with_rate(rate, Instant::now()));
        }
    }

    pub(crate) fn has_budget(&self) -> bool {
        lock(&self.0).budget.is_some()
    }

    /// The most that one call can ever cost.
    pub(crate) fn most(&self) -> u64 {
        lock(&self.0).meters[1]
            .as_ref()
            .map_or(u64::MAX, |it| it.most)
    }

    pub(crate) fn spent_here(&self) -> u64 {
        lock(&self.0).spent_here
    }

    pub(crate) fn set_spent_elsewhere(&self, units: i64) {
        lock(&self.0).spent_elsewhere = units;
    }

    pub(crate) fn share_among(&self, copies: u32) {
        lock(&self.0)
            .meters
            .iter_mut()
            .flatten()
            .for_each(|it| it.copies = copies.max(1));
    }

    /// Charges for a call if it fits now, and `also` lets it start.
    pub(super) fn admit(
        &self,
        units: u64,
        booking: &mut Option<Booking>,
        now: Instant,
        also: impl FnOnce() -> Result<(), Denied>,
    ) -> Result<Charge, Denied> {
        let state = &mut *lock(&self.0);
        let total = units.saturating_add(state.spent());
        if units > 0 && state.budget.is_some_and(|it| total > it) {
            // A call that is in flight may use less than it was charged.
            return Err(match state.in_flight {
                0 => Denied::Spent,
                _ => Denied::Turn(now + Duration::from_millis(50)),
            });
        }
        let earlier = booking.take();
        let (mut due, mut ready) = ([now; 2], now);
        for (which, amount) in [1, units].into_iter().enumerate() {
            if let Some(meter) = &mut state.meters[which] {
                let earlier = earlier
                    .as_ref()
                    .map(|it| ([1, it.units][which], it.due[which]));
                due[which] = meter.book(amount, earlier, now);
                ready = ready.max(due[which]).max(meter.fits_at(amount, now));
            }
        }
        *booking = Some(Booking { units, due });
        if ready > now {
            return Err(Denied::Turn(ready));
        }
        also()?;
        *booking = None;
        state.charged += 1;
        state.in_flight += 1;
        state.spent_here = state.spent_here.saturating_add(units);
        for (meter, amount) in state.meters.iter_mut().zip([1, units]) {
            meter
                .iter_mut()
                .for_each(|it| it.charge(state.charged, amount, now));
        }
        Ok(Charge {
            quota: self.clone(),
            number: state.charged,
            estimate: units,
            used: None,
            is_free: false,
        })
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        let state = &mut *lock(&self.quota.0);
        let paid = self
            .used
            .unwrap_or(if self.is_free { 0 } else { self.estimate });
        state.in_flight -= 1;
        state.spent_here = state
            .spent_here
            .saturating_sub(self.estimate)
            .saturating_add(paid);
        if let Some((meter, used)) = state.meters[1].as_mut().zip(self.used) {
            meter.correct(self.number, self.estimate, used);
        }
    }
}

impl From<&Self> for Quota {
    fn from(quota: &Self) -> Self {
        quota.clone()
    }
}

impl fmt::Debug for Quota {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Quota")
            .field("spent", &self.spent())
            .finish_non_exhaustive()
    }
}
