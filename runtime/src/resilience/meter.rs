//! One limit of a quota: so much in any stretch of so long.
//!
//! Calls are spaced by their amounts, a little under the rate, and each waits *before* it starts. So a
//! process that takes over from one that was killed keeps to the limit, though it knows nothing of
//! that one's calls. Spacing alone lets one large call too many into a period, which the log prevents.

use std::collections::VecDeque;
use std::time::Duration;

use tokio::time::Instant;

use super::Rate;
use crate::time::after;

/// The share of the rate at which calls are spaced.
const PACE: f64 = 0.95;
/// The share of a period that may be made up after a late start, and by which a call may reach the
/// service late.
const SLACK: f64 = 0.02;

pub(super) struct Meter {
    pub(super) rate: Rate,
    /// The highest limit that it has had. A call that a lower one does not fit waits for a period of
    /// its own, since no item is at fault for that.
    pub(super) most: u64,
    /// How many processes divide the rate.
    pub(super) copies: u32,
    /// When the calls that have been booked are all paid for.
    paid_at: Option<Instant>,
    /// The number, the amount and the expiry of each recent call, and the sum of the amounts.
    log: VecDeque<(u64, u64, Instant)>,
    sum: u128,
}

impl Meter {
    pub(super) fn new(rate: Rate) -> Self {
        Self {
            rate,
            most: rate.calls.into(),
            copies: 1,
            paid_at: None,
            log: VecDeque::new(),
            sum: 0,
        }
    }

    pub(super) fn fitting_all(self) -> Self {
        let most = u64::MAX;
        Self { most, ..self }
    }

    /// Recent calls still count, and those that are booked are paid for at the new rate.
    pub(super) fn with_rate(mut self, rate: Rate, now: Instant) -> Self {
        let each = |it: Rate| it.period.as_secs_f64() / f64::from(it.calls);
        let scale = each(rate) / each(self.rate);
        let owed = |at: Instant| Duration::try_from_secs_f64((at - now).as_secs_f64() * scale);
        self.paid_at = (self.paid_at).map(|at| after(now, owed(at).unwrap_or(Duration::MAX)));
        (self.rate, self.most) = (rate, self.most.max(rate.calls.into()));
        self
    }

    fn limit(&self) -> u64 {
        self.rate.calls.into()
    }

    fn periods(&self, periods: f64) -> Duration {
        Duration::try_from_secs_f64(self.rate.period.as_secs_f64() * periods)
            .unwrap_or(Duration::MAX)
    }

    fn time_for(&self, amount: u64) -> Duration {
        self.periods(amount as f64 * f64::from(self.copies) / (self.limit() as f64 * PACE))
    }

    /// `time`, had a call been for `now` and not for `was`.
    fn shifted(&self, time: Instant, was: u64, now: u64) -> Instant {
        let later = after(time, self.time_for(now.saturating_sub(was)));
        later
            .checked_sub(self.time_for(was.saturating_sub(now)))
            .unwrap_or(time)
    }

    /// When a call's turn comes. `earlier` is the amount and the turn of a booking that it replaces.
    pub(super) fn book(
        &mut self,
        amount: u64,
        earlier: Option<(u64, Instant)>,
        now: Instant,
    ) -> Instant {
        let (was, due) = earlier.unzip();
        let paid_at = self.shifted(self.paid_at.unwrap_or(now), was.unwrap_or(0), amount);
        let paid_at = paid_at.max(now.checked_sub(self.periods(SLACK)).unwrap_or(now));
        self.paid_at = Some(paid_at);
        // What has been given back since may have brought the turn forward.
        due.map_or(paid_at, |due| {
            self.shifted(due, was.unwrap_or(0), amount).min(paid_at)
        })
    }

    pub(super) fn fits_at(&mut self, amount: u64, now: Instant) -> Instant {
        while let Some((_, amount, _)) = self.log.pop_front_if(|it| it.2 <= now) {
            self.sum -= u128::from(amount);
        }
        let share = u128::from(self.limit() / u64::from(self.copies));
        let (mut sum, mut time) = (self.sum + u128::from(amount), now);
        for &(_, amount, expiry) in &self.log {
            if sum <= share {
                break;
            }
            (sum, time) = (sum - u128::from(amount), expiry);
        }
        time
    }

    pub(super) fn charge(&mut self, number: u64, amount: u64, now: Instant) {
        self.log
            .push_back((number, amount, after(now, self.periods(1.0 + SLACK))));
        self.sum += u128::from(amount);
    }

    pub(super) fn correct(&mut self, number: u64, estimate: u64, used: u64) {
        self.paid_at = self.paid_at.map(|it| self.shifted(it, estimate, used));
        if let Ok(place) = self.log.binary_search_by_key(&number, |it| it.0) {
            self.sum = self.sum - u128::from(estimate) + u128::from(used);
            self.log[place].1 = used;
        }
    }
}
