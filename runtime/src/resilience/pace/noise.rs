//! Tells throttles that come at random from those of a limit.
//!
//! A pace that fell at each random throttle would fall for ever. But a caller that puts up with the
//! throttles of a shared limit takes the part of one that heeds them, so patience needs evidence.

/// At most, this share of the calls and this many more may be throttled before the pace is cut.
const SHARE: f64 = 0.32;
const EXCESS: f64 = 4.0;
/// A guess puts up with more, since a service with no limit is slow to get back to full speed.
const FIRST_EXCESS: f64 = 14.0;
/// What each pace leaves of the evidence, and the power of it that doubt follows.
const FADE: f64 = 0.76;
const STEEPNESS: f64 = 2.4;
/// The evidence in a pace that fell short, and in one that long outlived its first throttle.
const SHORTFALL: f64 = 0.13;
const OUTLIVED: f64 = 0.3;
/// Such a pace had taken less than this share of its calls by then.
const SOON: f64 = 0.27;
/// A pace was pressing against a limit if it met this many throttles for each call, and this many more.
const PRESSING: f64 = 0.14;
const PRESSING_EXCESS: f64 = 5.0;

#[derive(Debug)]
pub(super) struct Noise {
    /// From 0 to 1.
    evidence: f64,
    /// The share of throttles that is put up with, how many recent ones are beyond it, and how many may be.
    share: f64,
    excess: f64,
    most_excess: f64,
    /// The throttles of this pace, and how many calls had been taken at the first.
    throttles: f64,
    first: Option<f64>,
}

impl Default for Noise {
    fn default() -> Self {
        Self {
            evidence: 0.0,
            share: SHARE,
            excess: 0.0,
            most_excess: FIRST_EXCESS,
            throttles: 0.0,
            first: None,
        }
    }
}

impl Noise {
    pub(super) fn called(&mut self) {
        self.excess = (self.excess - self.share).max(0.0);
    }

    /// Says whether to put up with a throttle, which came after `taken` calls of this pace.
    pub(super) fn excuses(&mut self, taken: f64) -> bool {
        self.excess = (self.excess + 1.0).min(self.most_excess.max(EXCESS));
        self.first.get_or_insert(taken);
        self.throttles += 1.0;
        self.excess < self.most_excess
    }

    /// Learns from a pace that has ended.
    pub(super) fn review(&mut self, taken: f64, was_guess: bool, fell_short: bool) {
        let was_pressing = self.throttles > PRESSING * taken + PRESSING_EXCESS;
        let outlived = self.first.is_some_and(|first| first < SOON * taken);
        let evidence = FADE * self.evidence + SHORTFALL * f64::from(fell_short);
        self.evidence = match was_pressing {
            true => evidence / 2.0,
            false => (evidence + OUTLIVED * f64::from(outlived && !was_guess)).min(1.0),
        };
        let doubt = self.evidence.powf(STEEPNESS);
        (self.share, self.most_excess) = (SHARE * doubt, EXCESS * doubt.sqrt());
        (self.throttles, self.first) = (0.0, None);
    }
}
