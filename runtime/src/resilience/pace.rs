//! Learns how many calls a second a service takes, from its throttles. It is given the time.
//!
//! Between two throttles a service has given all it will, so the calls that it took in that time
//! are its rate. The pace is set just under that, stays there for a while, and then grows as a
//! cubic, in case the limit has risen. Growth follows time, while a faster caller meets more of
//! the throttles, so callers that share a limit drift towards equal parts of it.

use std::time::Duration;

use tokio::time::Instant;

/// How far under the measured rate the pace is set.
const MARGIN: f64 = 0.03;
/// The pace is back at the measured rate after this many seconds, and at least this many calls.
const PLATEAU: f64 = 2.0;
const PLATEAU_CALLS: f64 = 30.0;
/// A throttle that names a wait is dear, so the plateau then lasts up to this many such waits.
const PLATEAU_WAITS: f64 = 25.0;
/// A measure needs this many calls, and this many seconds for their answers to come.
const SAMPLE_CALLS: f64 = 10.0;
const SAMPLE: f64 = 0.1;
/// Recent calls are those of about this many seconds.
const RECENT: f64 = 0.25;
/// The least pace after a first throttle. Each call that it lets through too soon brings a rest.
const FIRST_GUESS: f64 = 100.0;
/// No two calls are held further apart than this, unless the service names a wait.
const LONGEST_REST: f64 = 10.0;

#[derive(Debug, Default)]
pub(super) struct Pacer {
    /// When a throttle was last acted on. The calls then in flight say nothing new.
    acted: Option<Instant>,
    /// The rate of recent calls, as of this time.
    recent: Option<(f64, Instant)>,
    pace: Option<Pace>,
    noise: Noise,
}

/// The throttles that come at any pace, such as a shared service's. Were each to cut the pace, it
/// would fall to nothing. A real limit stops a fall, so one that goes on shows their share.
#[derive(Debug, Default)]
struct Noise {
    share: f64,
    /// How many recent throttles that share does not explain.
    excess: f64,
    /// The pace before the present fall, and the cuts, calls and throttles since.
    fall: (f64, u32, f64, f64),
}

impl Noise {
    fn called(&mut self) {
        self.excess = (self.excess - 1.5 * self.share).max(0.0);
    }

    fn explains_throttle(&mut self) -> bool {
        self.excess = (self.excess + 1.0).min(8.0);
        self.share > 0.001 && self.excess < 7.0
    }

    /// The rate to go on with, after `old` has been cut to `rate`.
    fn weigh(&mut self, old: &Pace, rate: f64) -> f64 {
        let (before, cuts, calls, refused) = self.fall;
        self.fall = (before, cuts + 1, calls + old.calls, refused + old.refused);
        if rate * (1.0 - MARGIN) >= old.base || cuts == 0 && old.refused > old.taken() {
            (self.fall, self.share) = ((rate, 0, 0.0, 0.0), 0.8 * self.share);
        } else if cuts >= 7 {
            (self.fall, self.share) = ((before, 0, 0.0, 0.0), (refused / calls).min(0.5));
            return (before * rate).sqrt().max(rate);
        }
        rate
    }
}

/// A rate, and what has happened since it was set. Times are in seconds.
#[derive(Debug)]
struct Pace {
    base: f64,
    plateau: f64,
    since: Instant,
    /// For how long the service has asked us to wait.
    waited: f64,
    calls: f64,
    refused: f64,
    /// The latest rest, and how many calls had been taken before it.
    rest: (f64, f64),
    /// What is left of that rest, as a gap that shrinks with each call.
    easing: f64,
}

impl Pace {
    /// A node's edges may have made more calls than the node has taken turns.
    fn taken(&self) -> f64 {
        (self.calls - self.refused).max(0.0)
    }

    fn elapsed(&self, now: Instant) -> f64 {
        (now - self.since).as_secs_f64()
    }

    fn active(&self, now: Instant) -> f64 {
        (self.elapsed(now) - self.waited).max(0.001)
    }

    /// How many plateaus have passed.
    fn age(&self, now: Instant) -> f64 {
        (self.active(now) / self.plateau).min(self.taken() / PLATEAU_CALLS)
    }

    /// It grows no further than calls have followed it.
    fn rate(&self, recent: f64, now: Instant) -> f64 {
        let grown = self.base * (1.0 + MARGIN * self.age(now).powi(3));
        grown.min(self.base.max(3.0 * recent))
    }

    /// The service's rate, and the plateau to go with it.
    fn measure(&self, recent: f64, wait: f64, now: Instant) -> (f64, f64) {
        let last = self.rate(recent, now).min(recent) * self.taken() / self.calls;
        // While the pace was still rising, the service had more to give than was asked.
        let mut rate = last * (self.taken() / self.active(now) / last).min(1.0).powf(0.4);
        if self.waited > 0.0 && self.age(now) < 1.0 {
            // What a service saves up during a wait lets a short run go too fast.
            let least = self.taken() / self.elapsed(now);
            rate = (least * rate).sqrt().max(0.7 * rate);
        }
        let certainty = (rate / last).min(1.0).powi(6);
        (rate, PLATEAU.max(PLATEAU_WAITS * wait * certainty))
    }

    /// With no measure yet, a throttle brings a rest, which grows for as long as nothing is taken.
    fn rest(&mut self, now: Instant) {
        let rest = match self.taken() > self.rest.1 {
            true => self.elapsed(now) / (self.taken() + 1.0) / 3.0,
            false => (2.0 * self.rest.0).min(self.elapsed(now) / 2.0).max(0.01),
        };
        self.easing = rest.min(LONGEST_REST);
        self.rest = (self.easing, self.taken().max(self.rest.1));
    }
}

impl Pacer {
    /// Calls a second, if a throttle has set a pace.
    pub(super) fn rate(&self) -> Option<f64> {
        let (recent, then) = self.recent?;
        Some(self.pace.as_ref()?.rate(recent, then))
    }

    /// The least time from the last call to the next.
    pub(super) fn gap(&self) -> Duration {
        let gap = (self.pace.as_ref().zip(self.rate())).map(|(it, rate)| it.easing.max(1.0 / rate));
        Duration::from_secs_f64(gap.unwrap_or(0.0).min(LONGEST_REST))
    }

    /// Brings the rate of recent calls up to date, with this many more.
    fn count(&mut self, calls: usize, now: Instant) -> f64 {
        let fade = |then: Instant| (-(now - then).as_secs_f64() / RECENT).exp();
        let before = self.recent.map_or(0.0, |(rate, then)| rate * fade(then));
        self.recent.insert((before + calls as f64 / RECENT, now)).0
    }

    pub(super) fn called(&mut self, now: Instant) {
        self.count(1, now);
        self.noise.called();
        // A pace that has grown for this long with no throttle holds nothing back.
        self.pace.take_if(|pace| pace.age(now) > 200.0);
        if let Some(pace) = &mut self.pace {
            (pace.calls, pace.easing) = (pace.calls + 1.0, pace.easing / 3.0);
        }
    }

    /// A call that `began` then was throttled. If that changes anything, returns a rest to take.
    pub(super) fn throttled(
        &mut self,
        began: Option<Instant>,
        wait: Duration,
        now: Instant,
    ) -> Option<Duration> {
        if let Some(pace) = &mut self.pace {
            pace.refused += f64::from(began > Some(pace.since));
        }
        if self.noise.explains_throttle() || (began <= self.acted && self.pace.is_some()) {
            return None;
        }
        self.acted = Some(now);
        let (recent, wait) = (self.recent.map_or(0.0, |it| it.0), wait.as_secs_f64());
        let (rate, plateau) = match &mut self.pace {
            // Only a guess, so it grows soon.
            None => (recent.max(FIRST_GUESS), (wait / 2.0).clamp(0.125, PLATEAU)),
            Some(pace) if wait > 0.0 && pace.taken() < 1.0 => {
                pace.waited = pace.elapsed(now) + wait;
                return Some(self.gap());
            }
            Some(pace)
                if wait == 0.0 && (pace.taken() < SAMPLE_CALLS || pace.active(now) < SAMPLE) =>
            {
                pace.rest(now);
                return Some(self.gap());
            }
            Some(pace) => {
                let (rate, plateau) = pace.measure(recent, wait, now);
                (self.noise.weigh(pace, rate), plateau)
            }
        };
        self.pace = Some(Pace {
            base: (rate * (1.0 - MARGIN)).max(1.0 / LONGEST_REST),
            plateau,
            since: now,
            waited: wait,
            calls: 0.0,
            refused: 0.0,
            rest: (0.0, 0.0),
            easing: 0.0,
        });
        Some(self.gap())
    }
}
