//! Learns how many calls a second a service takes, from its throttles. It is given the time.
//!
//! The first pace is a guess, which grows quickly. From then on, a throttle means that the service
//! has given all it will, so the calls that it took are its rate. The pace is set just under that,
//! stays there for a *plateau*, and then grows ever faster, in case the limit has risen.
//!
//! A throttle that comes before the pace has grown, or that shows a lower rate than the last, is a
//! *surprise*: the limit has fallen, another caller shares it, or the service throttles at random,
//! which is for [`noise`] to tell.
//!
//! Callers that share a limit each measure only the part that they have, so any split would last.
//! Surprises therefore make a pace *yield* a share of its rate, which is larger the faster it is, and
//! then *climb* by a share each second, which is the same for all. The faster caller gives up more than
//! it wins back, until the parts are equal.
//!
//! The figures here work together. `benches/pace.rs` shows what a change to one does.

mod noise;
mod taken;
mod trial;

use std::mem;
use std::time::Duration;

use noise::Noise;
use taken::Taken;
use tokio::time::Instant;
use trial::Answers;

/// The first pace, in calls a second.
const GUESS: f64 = 160.0;
/// A plateau has at least this many calls. It lasts this many seconds, and this many of the last wait.
const PLATEAU_CALLS: f64 = 46.0;
const PLATEAU: f64 = 1.1;
const PLATEAU_WAITS: f64 = 46.0;
/// Those waits, and what a pace yields, are given for this rate. They shrink with a root of the rate.
const TYPICAL_RATE: f64 = 100.0;
/// A plateau has at most this many calls for each call that was measured.
const TRUSTED: f64 = 90.0;
/// The most surprises that are remembered.
const MOST_SURPRISES: f64 = 5.0;
/// After this many, no limit that the caller has to itself would fit the answers.
const TRIAL_SURPRISES: f64 = 1.5;
/// A rate that is lower than the last by this share is a surprise.
const SLIP: f64 = 0.05;
/// What each surprise leaves of the plateau, and what it takes off the rate that the latest calls suggest.
const IMPATIENCE: f64 = 0.72;
const DISTRUST: f64 = 0.14;
/// A pace falls at once by about this share for each unit of its square root, and for idle time.
const FALL: f64 = 0.013;
/// With no named wait, a measure needs this many calls, and seconds for their answers to come.
const SAMPLE_CALLS: f64 = 12.0;
const SAMPLE: f64 = 0.1;
/// A rest is the time for which the service has taken no call, divided by this plus the surprises.
const PROBES: f64 = 2.4;
/// A window is left alone for this share of the time for which it was shut before.
const SURELY_SHUT: f64 = 0.45;
/// A steady ration is used up within this share of the wait that followed it.
const HURRY: f64 = 0.45;
/// A caller's part of a shared ration goes at the geometric mean of its own rate and this one, and at
/// least this many times as fast as its own.
const COMMON_RATE: f64 = 500.0;
const HASTE: f64 = 1.4;
/// After this many surprises, a long wait shows a ration even if the pace had grown.
const CROWDED: f64 = 2.9;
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
    /// A wait of this length shows a window, and so does one of a second after a steady ration.
    window_wait: f64,
    /// After the most surprises: the share that a pace yields, and the share that it climbs each second.
    yields: f64,
    climb: f64,
    /// What is left of the surprises after an expected throttle.
    fade: f64,
}

/// A bare throttle costs one call.
const BARE: Manner = Manner {
    margin: 0.033,
    growth: 0.0088,
    steepness: 3.0,
    ramp: 1.3,
    rounding: 0.0,
    least_ration: 700.0,
    window_wait: 0.6,
    yields: 0.1,
    climb: 0.08,
    fade: 0.81,
};

/// One that names a wait stops them all.
const NAMED: Manner = Manner {
    margin: 0.0092,
    growth: 0.022,
    steepness: 3.5,
    ramp: 1.1,
    rounding: 0.75,
    least_ration: 150.0,
    window_wait: 1.5,
    yields: 0.24,
    climb: 0.015,
    fade: 0.7,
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
    /// The same, for the pace before.
    waited_before: f64,
    ration: Option<Ration>,
    /// The rate to begin at, and what it would be had the pace not yielded.
    base: f64,
    unyielded: f64,
    /// How many calls a second each call adds.
    climb: f64,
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
        let level = self.level().unwrap_or(GUESS);
        let size = (level / TYPICAL_RATE).sqrt();
        let (rate, crowding) = match self.rate_in_window(level, moment) {
            Some(rate) => (rate, 0.0),
            // A caller that is alone often has one, from a burst that it has misjudged.
            None => (level, (surprises - 1.0).max(0.0) / (MOST_SURPRISES - 1.0)),
        };
        self.unyielded = rate;
        self.base = rate / (1.0 + crowding * self.manner.yields * size);
        self.climb = crowding * self.manner.climb;

        // A slow caller must not wait longer to grow than a fast one, or it would stay slow.
        let seconds = PLATEAU + PLATEAU_WAITS * waited.min(moment) * size.sqrt();
        let trusted = self.measure.as_ref().map_or(0.0, |it| TRUSTED * it.calls);
        let patience = IMPATIENCE.powf(surprises);
        self.plateau =
            (trusted.min(self.base * seconds) * patience).max(PLATEAU_CALLS * patience.sqrt());
    }

    /// How fast to use the next ration, if the wait shows that the limit is a window.
    fn rate_in_window(&self, level: f64, moment: f64) -> Option<f64> {
        let (Ration { calls, is_steady }, waited) = (self.ration?, self.waited);
        if waited <= self.manner.window_wait && !(is_steady && waited >= 1.0) {
            return None;
        }
        Some(match self.measure.as_ref().filter(|_| !is_steady) {
            // The faster caller gets more of each window, so the parts draw together.
            Some(measure) => {
                let part = calls / (measure.took + waited);
                (part * COMMON_RATE).sqrt().max(part * HASTE)
            }
            // Spread evenly, the job's last ration would take as long as each of the others.
            None if calls > self.manner.least_ration => {
                level.max(calls / moment.min(HURRY * waited))
            }
            None => level,
        })
    }

    /// How long to leave a service that has taken no call for the time `silent`.
    fn rest_after(&self, silent: f64, is_shut: bool, surprises: f64) -> f64 {
        let expected = f64::from(is_shut) * self.waited_before * SURELY_SHUT - silent;
        // Another caller would get what a long rest leaves.
        expected.max(silent / (PROBES + surprises))
    }

    /// The share of a window in which the service took no call, if this caller has it alone.
    fn idle(&self) -> f64 {
        let is_alone =
            self.waited > NAMED.window_wait && self.ration.is_some_and(|it| it.is_steady);
        let measure = self.measure.as_ref().filter(|_| is_alone);
        measure.map_or(0.0, |it| self.waited / (it.took + self.waited))
    }

    /// No pace grows faster than a guess.
    fn rate(&self, taken: f64) -> f64 {
        let guess = self.base + self.manner.ramp * taken;
        if self.measure.is_none() {
            return guess;
        }
        let growth = self.manner.growth * (taken / self.plateau).powf(self.manner.steepness);
        guess.min((self.base + self.climb * taken) * growth.exp())
    }

    /// Whether it is clearly faster than the measure called for.
    fn has_grown(&self, taken: f64) -> bool {
        let mark = self.unyielded * (1.0 + self.manner.margin / 2.0);
        self.measure.is_some() && self.rate(taken) >= mark
    }
}

#[derive(Debug, Default)]
pub(super) struct Pacer {
    pace: Option<Pace>,
    /// Since the pace was set.
    taken: Taken,
    /// The calls that led to the first pace, and when they ran into the limit.
    opening: Option<(Taken, Instant)>,
    /// Kept only until a pace has held, or has met surprises.
    answers: Answers,
    is_trial_over: bool,
    first_call: Option<Instant>,
    /// When a throttle was last acted on. The calls then in flight say nothing new.
    acted: Option<Instant>,
    noise: Noise,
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
        if !self.is_trial_over {
            self.answers.add(now);
        }
        self.noise.called();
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
        let taken = self.taken.count_by(began);
        let is_shut = taken == 0.0 && self.pace.is_some();
        let is_noise = !is_shut && self.noise.excuses(taken) && wait == 0.0;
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
                let silent = seconds(self.taken.last_by(began).unwrap_or(pace.since), now);
                let rest = pace.rest_after(silent, is_shut, self.surprises);
                pace.rest = rest.min(moment / 2.0).max(least);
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

    /// A call that began at `end` has run into the limit.
    fn set_pace(&mut self, end: Instant, wait: f64, moment: f64, now: Instant) {
        let (taken, level) = (self.taken.count_by(end), self.level());
        let has_grown = self.pace.as_ref().is_some_and(|it| it.has_grown(taken));
        if has_grown || self.surprises > TRIAL_SURPRISES {
            (self.answers, self.is_trial_over) = (Answers::default(), true);
        }
        let fit = self.fit(end);
        let is_early = !has_grown && level.is_some() && fit.is_none();
        // Surprises show that the burst was misjudged, or that others want a part of the limit.
        // After a named wait, a pace that is too slow lasts, so there only a new one counts.
        let trust = 1.0 - DISTRUST * self.surprises * f64::from(is_early || wait == 0.0);
        let (measure, calls) = (self.measure(end, trust, fit), mem::take(&mut self.taken));
        let (opening, opened) = self.opening.get_or_insert((calls, end));
        let is_steady = self.pace.as_ref().is_some_and(|pace| {
            let before = pace.measure.as_ref().map(|it| it.calls);
            let before = before.unwrap_or_else(|| opening.count_by(*opened));
            // Calls that begin within a timer's tick of a window's edge may fall on either side.
            (taken - before).abs() <= 1.0 + 0.002 * pace.rate(taken)
        });
        let before = self.pace.take();
        let pace = self.pace.insert(Pace {
            measure,
            manner: if wait > 0.0 { NAMED } else { BARE },
            since: now,
            waited: wait,
            waited_before: before.as_ref().map_or(0.0, |it| it.waited),
            ration: (!has_grown || self.surprises > CROWDED).then_some(Ration {
                calls: taken,
                is_steady,
            }),
            base: 0.0,
            unyielded: 0.0,
            climb: 0.0,
            plateau: 0.0,
            taken_before: 0.0,
            rest: 0.0,
        });
        let has_slipped = has_grown && pace.level() < level.map(|it| it * (1.0 - SLIP));
        // Samples of the least size are alike whoever else is calling, so they show nothing.
        let is_alone = is_steady && taken > 2.0 * SAMPLE_CALLS;
        let is_surprise = (is_early || has_slipped) && !is_alone;
        self.surprises = match is_surprise {
            true => (self.surprises + 1.0).min(MOST_SURPRISES),
            false => self.surprises * pace.manner.fade,
        };
        if before.is_some() {
            self.noise.review(taken, level.is_none(), is_surprise);
        }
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
            None => (lowest.min(most).max(trust * likely), most),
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
