//! Learns how many calls a second a service takes, from its throttles. It is given the time.
//!
//! The first pace is a guess, which grows quickly. From then on, a throttle means that the service
//! has given all it will, so the calls that it took are its rate. The pace is set just under that,
//! stays there for a *plateau*, and then grows ever faster, in case the limit has risen.
//!
//! A throttle that comes before the pace has grown, and that no [`trial`] explains, is a *surprise*:
//! the limit has fallen, another caller shares it, or the service throttles at random. Surprises
//! shorten the plateau, and make the pace put up with a share of throttles. A fast pace falls further
//! at each than a slow one, so callers that share a limit drift towards equal parts of it.
//!
//! The figures here work together. `benches/pace.rs` shows what a change to one does.

mod taken;
mod trial;

use std::mem;
use std::time::Duration;

use taken::Taken;
use tokio::time::Instant;
use trial::Answers;

/// The first pace, in calls a second.
const GUESS: f64 = 160.0;
/// A plateau has this many calls, and then lasts this many seconds and this many of the last wait.
const PLATEAU_CALLS: f64 = 50.0;
const PLATEAU: f64 = 0.66;
const PLATEAU_WAITS: f64 = 50.0;
/// Surprises bring those calls down to this many seconds' worth, and no fewer than this. Otherwise the
/// slower of two callers would take longer to grow, and so stay slower.
const BRIEF: f64 = 0.25;
const BRIEF_CALLS: f64 = 4.0;
/// The timed part of a plateau has at most this many calls for each call that was measured.
const TRUSTED: f64 = 60.0;
/// The most surprises that are remembered, and what is left of them after an expected throttle.
const MOST_SURPRISES: f64 = 5.0;
const FADE: f64 = 0.68;
/// A service that has taken no call for this many seconds is closed, and not busy with another caller.
const CLOSED: f64 = 0.5;
/// What each surprise leaves of the plateau, and what it takes off the rate that the latest calls suggest.
const IMPATIENCE: f64 = 0.72;
const DISTRUST: f64 = 0.14;
/// A pace falls at once by about this share for each unit of its square root, and for idle time.
const FALL: f64 = 0.013;
/// At most, this share of the calls and this many more may be throttled before the pace is cut.
const NOISE: f64 = 0.3;
const EXCESS: f64 = 5.6;
/// With no named wait, a measure needs this many calls, and seconds for their answers to come.
const SAMPLE_CALLS: f64 = 12.0;
const SAMPLE: f64 = 0.1;
/// A wait of this length shows a window, and so does one of a second after a steady ration.
const WINDOW_WAIT: f64 = 1.5;
/// A steady ration is used up within this share of the wait that followed it.
const HURRY: f64 = 0.45;
/// A caller's part of a shared ration goes at the geometric mean of its own rate and this one.
const COMMON_RATE: f64 = 500.0;
/// No two calls are held further apart than this, unless the service names a wait.
const LONGEST_REST: f64 = 10.0;

/// How boldly to go, which depends on what a throttle costs.
#[derive(Debug, Clone, Copy)]
struct Manner {
    /// How far under the measured rate the pace is set.
    margin: f64,
    /// How much it has grown after one plateau, and the power of their number that it follows.
    growth: f64,
    steepness: f64,
    /// How many calls a second each call adds to a guess.
    ramp: f64,
    /// The share of a wait's first second that is likely to be rounding.
    rounding: f64,
    /// A smaller ration is not worth the throttles that a hurry costs.
    least_ration: f64,
    /// How far each surprise takes a plateau towards a [`BRIEF`] one.
    haste: f64,
}

/// A bare throttle costs one call.
const BARE: Manner = Manner {
    margin: 0.04,
    growth: 0.0114,
    steepness: 3.0,
    ramp: 1.3,
    rounding: 0.0,
    least_ration: 700.0,
    haste: 0.5,
};

/// One that names a wait stops them all.
const NAMED: Manner = Manner {
    margin: 0.0092,
    growth: 0.022,
    steepness: 3.5,
    ramp: 1.1,
    rounding: 0.75,
    least_ration: 150.0,
    haste: 0.0,
};

/// What the service took between two throttles. Times are in seconds, here and below.
#[derive(Debug)]
struct Measure {
    calls: f64,
    took: f64,
    /// What else is known of its rate.
    least: f64,
    most: f64,
}

/// The calls that a service took before it stopped taking any, sooner than the pace foresaw.
#[derive(Debug, Clone, Copy)]
struct Ration {
    calls: f64,
    /// Whether it took as many the time before. If not, another caller may have had the rest.
    is_steady: bool,
}

/// A rate, and what has happened since it was set.
#[derive(Debug)]
struct Pace {
    /// `None` for a guess.
    measure: Option<Measure>,
    manner: Manner,
    since: Instant,
    /// For how long the service then took no call, or asked for none.
    waited: f64,
    ration: Option<Ration>,
    base: f64,
    /// In calls.
    plateau: f64,
    /// How many calls had been taken at the latest throttle.
    taken_before: f64,
    /// What is left of the latest rest, as a gap that shrinks with each call.
    rest: f64,
}

impl Pace {
    /// Just under the measured rate. The calls before a wait were the allowance for that wait too.
    fn level(&self) -> Option<f64> {
        let it = self.measure.as_ref()?;
        let waited = self.waited - self.manner.rounding * self.waited.min(1.0);
        let rate = (it.calls / (it.took + waited)).min(it.most).max(it.least);
        Some((rate * (1.0 - self.manner.margin)).max(1.0 / LONGEST_REST))
    }

    fn set_wait(&mut self, waited: f64, moment: f64, surprises: f64) {
        self.waited = waited;
        self.base = self.level().unwrap_or(GUESS);
        if let Some(Ration { calls, is_steady }) = self.ration
            && (waited > WINDOW_WAIT || (is_steady && waited >= 1.0))
        {
            if let Some(measure) = self.measure.as_ref().filter(|_| !is_steady) {
                // The faster caller gets more of each window, so the parts draw together.
                let part = calls / (measure.took + waited);
                self.base = (part * COMMON_RATE).sqrt().max(part);
            } else if calls > self.manner.least_ration {
                // Spread evenly, the job's last ration would take as long as each of the others.
                self.base = self.base.max(calls / moment.min(HURRY * waited));
            }
        }
        let seconds = PLATEAU + PLATEAU_WAITS * waited.min(moment);
        let trusted = self.measure.as_ref().map_or(0.0, |it| TRUSTED * it.calls);
        let brief = (self.base * BRIEF).clamp(BRIEF_CALLS, PLATEAU_CALLS);
        let haste = (surprises * self.manner.haste).min(1.0);
        let least = PLATEAU_CALLS + (brief - PLATEAU_CALLS) * haste;
        self.plateau = (least + trusted.min(self.base * seconds)) * IMPATIENCE.powf(surprises);
    }

    /// The share of a window in which the service took no call, if this caller has it alone.
    fn idle(&self) -> f64 {
        let is_alone = self.waited > WINDOW_WAIT && self.ration.is_some_and(|it| it.is_steady);
        let measure = self.measure.as_ref().filter(|_| is_alone);
        measure.map_or(0.0, |it| self.waited / (it.took + self.waited))
    }

    /// The logarithm of how much a measured pace has grown.
    fn growth(&self, taken: f64) -> f64 {
        self.manner.growth * (taken / self.plateau).powf(self.manner.steepness)
    }

    /// No pace grows faster than a guess.
    fn rate(&self, taken: f64) -> f64 {
        let guess = self.base + self.manner.ramp * taken;
        match self.measure {
            Some(_) => guess.min(self.base * self.growth(taken).exp()),
            None => guess,
        }
    }
}

#[derive(Debug, Default)]
pub(super) struct Pacer {
    pace: Option<Pace>,
    /// Since the pace was set.
    taken: Taken,
    /// The calls that led to the first pace, and when they ran into the limit.
    opening: Option<(Taken, Instant)>,
    /// Kept only until a pace has held.
    answers: Answers,
    has_held: bool,
    first_call: Option<Instant>,
    /// When a throttle was last acted on. The calls then in flight say nothing new.
    acted: Option<Instant>,
    /// How many recent throttles are beyond the share that is put up with.
    excess: f64,
    surprises: f64,
}

impl Pacer {
    /// Calls a second, if a throttle has set a pace. It has grown only as far as calls have followed.
    pub(super) fn rate(&self) -> Option<f64> {
        let pace = self.pace.as_ref()?;
        Some((pace.rate(self.taken.count())).min(pace.base.max(self.taken.rate())))
    }

    /// The least time from the last call to the next.
    pub(super) fn gap(&self) -> Duration {
        let gap = |pace: &Pace| pace.rest.max(1.0 / pace.rate(self.taken.count()));
        Duration::from_secs_f64(self.pace.as_ref().map_or(0.0, gap).min(LONGEST_REST))
    }

    pub(super) fn called(&mut self, now: Instant) {
        self.first_call.get_or_insert(now);
        self.taken.add(now);
        if !self.has_held {
            self.answers.add(now);
        }
        self.excess = (self.excess - NOISE * self.doubt()).max(0.0);
        if let Some(pace) = &mut self.pace {
            pace.rest /= 3.0;
        }
    }

    /// A call that `began` then was throttled. If that changes anything, returns a rest to take.
    pub(super) fn throttled(
        &mut self,
        began: Option<Instant>,
        wait: Duration,
        now: Instant,
    ) -> Option<Duration> {
        self.answers.refuse(began.unwrap_or(now));
        if self.pace.as_ref().is_some_and(|it| began <= Some(it.since)) {
            let is_guess = self.level().is_none();
            let (opening, end) = self.opening.as_mut().filter(|_| is_guess)?;
            opening.refuse(began.unwrap_or(*end));
            return None;
        }
        let (began, wait) = (began.unwrap_or(now), wait.as_secs_f64());
        self.taken.refuse(began);
        self.excess = (self.excess + 1.0).min(EXCESS);
        let taken = self.taken.count_by(began);
        let is_shut = taken == 0.0 && self.pace.is_some();
        let is_noise = wait == 0.0 && !is_shut && self.excess < EXCESS * self.doubt().sqrt();
        if is_noise || Some(began) <= self.acted {
            return None;
        }
        self.acted = Some(now);
        // A time that is small beside the job's, however soon that ends.
        let moment = 1.0 + 0.05 * (seconds(self.first_call.unwrap_or(now), now) + wait);
        if let Some(pace) = &mut self.pace {
            let elapsed = seconds(pace.since, now);
            if is_shut {
                pace.set_wait(elapsed + wait, moment, self.surprises);
            }
            if wait == 0.0 && mem::replace(&mut pace.taken_before, taken) >= taken {
                // Long enough for the next call's answer to come before another call is made.
                let least = 3.0 * seconds(began, now).max(0.003);
                // Another caller would get what a long rest leaves.
                let is_shared = self.surprises > 1.0 && !(is_shut && elapsed > CLOSED);
                let part = if is_shared { 12.0 } else { 4.0 };
                pace.rest = (elapsed / part).min(moment / 2.0).max(least);
            }
            if is_shut || (wait == 0.0 && (taken < SAMPLE_CALLS || elapsed < SAMPLE)) {
                return Some(self.gap());
            }
        }
        self.set_pace(began, wait, moment, now);
        Some(self.gap())
    }

    fn level(&self) -> Option<f64> {
        self.pace.as_ref()?.level()
    }

    /// From 0 to 1: how little one throttle says about the pace.
    fn doubt(&self) -> f64 {
        match self.pace.as_ref().is_some_and(|it| it.measure.is_some()) {
            true => self.surprises / MOST_SURPRISES,
            false => 1.0,
        }
    }

    /// A call that began at `end` has run into the limit.
    fn set_pace(&mut self, end: Instant, wait: f64, moment: f64, now: Instant) {
        let taken = self.taken.count_by(end);
        let has_not_grown = |it: &Pace| it.growth(taken) < it.manner.margin / 2.0;
        let is_early = self.level().is_none() || self.pace.as_ref().is_some_and(has_not_grown);
        if !is_early {
            (self.answers, self.has_held) = (Answers::default(), true);
        }
        let fit = self.fit(end);
        let is_surprise = is_early && self.level().is_some() && fit.is_none();
        // Surprises show that the burst was misjudged, or that others want a part of the limit.
        // After a named wait, a pace that is too slow lasts, so there only a new one counts.
        let trust = 1.0 - DISTRUST * self.surprises * f64::from(is_surprise || wait == 0.0);
        self.surprises = match is_surprise {
            true => (self.surprises + 1.0).min(MOST_SURPRISES),
            false => self.surprises * FADE,
        };
        let (measure, calls) = (self.measure(end, trust, fit), mem::take(&mut self.taken));
        let (opening, opened) = self.opening.get_or_insert((calls, end));
        let is_steady = self.pace.as_ref().is_some_and(|pace| {
            let before = pace.measure.as_ref().map(|it| it.calls);
            let before = before.unwrap_or_else(|| opening.count_by(*opened));
            // Calls that begin within a timer's tick of a window's edge may fall on either side.
            (taken - before).abs() <= 1.0 + 0.002 * pace.rate(taken)
        });
        let pace = self.pace.insert(Pace {
            measure,
            manner: if wait > 0.0 { NAMED } else { BARE },
            since: now,
            waited: 0.0,
            ration: is_early.then_some(Ration {
                calls: taken,
                is_steady,
            }),
            base: 0.0,
            plateau: 0.0,
            taken_before: 0.0,
            rest: 0.0,
        });
        pace.set_wait(wait, moment, self.surprises);
    }

    /// The rate of a limit that would have given the answers so far.
    fn fit(&self, end: Instant) -> Option<f64> {
        let pace = self.pace.as_ref()?;
        let trial = self.answers.trial(pace.since, end)?;
        let most = pace.rate(self.taken.count());
        let least = most.min(self.taken.count_by(end) / seconds(pace.since, end));
        let bucket = || trial.bucket(0.98 * least, most);
        match pace.measure {
            None => bucket().into_iter().chain(trial.window()).reduce(f64::max),
            // What another caller leaves of a bucket also fits one, and is no fair part of it.
            Some(_) => trial.window().filter(|_| bucket().is_none()),
        }
    }

    fn measure(&self, end: Instant, trust: f64, fit: Option<f64>) -> Option<Measure> {
        let (pace, (opening, opened)) = self.pace.as_ref().zip(self.opening.as_ref())?;
        let level = pace.level();
        // A hurry through a ration is no sign that the rate has risen.
        let unhurried = level.filter(|_| pace.ration.is_some_and(|it| it.is_steady));
        let most = pace.rate(self.taken.count()) * unhurried.map_or(1.0, |it| it / pace.base);
        let latest = self.taken.rate();
        // A burst lets calls go too fast for a while. The opening shows its size, given the rate.
        // A pace that has grown is tried from above, since a slow rate with a large burst fits too.
        let refill = (0..4).fold(level.map_or(latest, |_| most), |rate, _| {
            self.taken
                .refill(opening.burst(rate, *opened), end)
                .min(most)
        });
        // A guess overshoots by far, and a pace that has grown gently by little.
        let likely = refill.max(latest.min(most) * level.map_or(0.65, |_| 1.0));
        let lowest = level.map_or(0.0, |it| it / (1.0 + FALL * it.sqrt() + pace.idle() / 2.0));
        let (least, most) = match fit {
            Some(fit) if level.is_some() => (fit, fit),
            // Two throttles fit many limits, so the first measure can only be raised.
            Some(fit) => (likely.max(fit), most),
            None => (lowest.max(trust * likely), most),
        };
        Some(Measure {
            calls: self.taken.count_by(end),
            took: (seconds(pace.since, end) - pace.waited).max(0.001),
            least,
            most,
        })
    }
}

fn seconds(from: Instant, to: Instant) -> f64 {
    (to - from).as_secs_f64()
}
