//! How long to wait before work is repeated.

use std::time::Duration;

const DEFAULT_CAP: Duration = Duration::from_secs(30);

/// The delay before each repeat, before [`Jitter`] shortens it.
///
/// A growing delay is capped by [`max`](Self::max): 30 seconds unless set, or ten times the first
/// delay if that is longer.
#[derive(Debug, Clone, Copy)]
pub struct Backoff {
    growth: Growth,
    first: Duration,
    factor: Option<f64>,
    max: Duration,
}

#[derive(Debug, Clone, Copy)]
enum Growth {
    Exponential,
    Linear,
    Constant,
    Custom(fn(u32) -> Duration),
}

impl Backoff {
    const fn new(growth: Growth, first: Duration) -> Self {
        let max = first.saturating_mul(10);
        Self {
            growth,
            first,
            factor: None,
            max: if max.as_nanos() > DEFAULT_CAP.as_nanos() {
                max
            } else {
                DEFAULT_CAP
            },
        }
    }

    /// `base`, then twice that, then four times, and so on.
    pub const fn exponential(base: Duration) -> Self {
        Self::new(Growth::Exponential, base)
    }

    /// `step`, then twice that, then three times, and so on.
    pub const fn linear(step: Duration) -> Self {
        Self::new(Growth::Linear, step)
    }

    /// The same delay each time.
    pub const fn constant(delay: Duration) -> Self {
        Self::new(Growth::Constant, delay)
    }

    /// No delay.
    pub const fn none() -> Self {
        Self::constant(Duration::ZERO)
    }

    /// Your own function of the repeat's number, counted from 1. It has no cap unless one is set.
    pub const fn custom(delay: fn(u32) -> Duration) -> Self {
        Self::new(Growth::Custom(delay), Duration::ZERO).max(Duration::MAX)
    }

    /// How much an exponential delay grows each time; 2 unless set.
    #[must_use]
    pub const fn factor(mut self, factor: f64) -> Self {
        self.factor = Some(factor);
        self
    }

    /// The longest delay.
    #[must_use]
    pub const fn max(mut self, max: Duration) -> Self {
        self.max = max;
        self
    }

    /// The delay before repeat number `repeat`, counted from 1.
    pub fn delay(&self, repeat: u32) -> Duration {
        let uncapped = match self.growth {
            Growth::Custom(delay) => delay(repeat),
            Growth::Linear => self.first.saturating_mul(repeat),
            Growth::Exponential if !self.first.is_zero() => {
                let exponent = f64::from(repeat.saturating_sub(1));
                let seconds = self.first.as_secs_f64() * self.factor.unwrap_or(2.0).powf(exponent);
                Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX)
            }
            Growth::Exponential | Growth::Constant => self.first,
        };
        uncapped.min(self.max)
    }

    pub(crate) const fn problem(&self) -> Option<&'static str> {
        match self.factor {
            Some(_) if !matches!(self.growth, Growth::Exponential) => {
                Some("only an exponential backoff has a `factor`")
            }
            Some(factor) if !factor.is_finite() || factor < 1.0 => Some(
                "a backoff's `factor` must be at least 1.0, or the delays would shrink; write `factor = 2.0`",
            ),
            _ if self.max.as_nanos() < self.first.as_nanos() => Some(
                "this backoff's `max` is shorter than its first delay; raise `max`, or write `constant(..)`",
            ),
            _ => None,
        }
    }
}

/// Shortens each delay by a random amount, so that calls that failed together do not return together.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Jitter {
    /// Anything from nothing to the whole delay.
    Full,
    /// From half the delay to the whole.
    Equal,
    /// The whole delay.
    None,
}

/// One layer's count, backoff and jitter, with every default filled in.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Schedule {
    pub(crate) repeats: u32,
    pub(crate) backoff: Backoff,
    pub(crate) jitter: Jitter,
    /// The longest wait that it obeys when the other side names one.
    pub(crate) max_wait: Duration,
}

impl Schedule {
    pub(crate) fn delay(&self, repeat: u32, random: impl FnOnce(u32) -> u64) -> Duration {
        let whole = self.backoff.delay(repeat);
        let spread = match self.jitter {
            Jitter::Full => whole,
            Jitter::Equal => whole / 2,
            Jitter::None => Duration::ZERO,
        };
        if spread.is_zero() {
            return whole;
        }
        let fraction = (random(repeat) >> 32) as u32;
        let cut = (spread.as_nanos() * u128::from(fraction)) >> 32;
        whole - Duration::from_nanos_u128(cut)
    }
}
