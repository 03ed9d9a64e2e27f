//! How near one untuned node comes to the pace of a service whose limits it is not told.
//!
//! `benches/run pace [WORD] [SEED]` runs the rows whose names contain `WORD`. The rows named
//! "drawn" take their figures from `SEED`. So do those named "shared", in which two copies use one
//! limit, and "harder", for which there is no target. The clock is paused, so every machine and every
//! build gives the same result, and `cargo test --workspace --bench pace` gives it with less compiling.

use std::io;
use std::ops::RangeInclusive;
use std::time::Duration;

use steadline::testing::{Limit, Service};
use steadline::{DeadLetter, Job, Marked, Pipeline, Report, Verdict, sink, transform};
use tokio::time::sleep;

const ITEMS: u32 = 20_000;
const MOST_IN_FLIGHT: f64 = 256.0;
const FAILURE_LATENCY: Duration = Duration::from_millis(10);
const DRAWS_OF_EACH_KIND: usize = 6;

#[transform(concurrency = auto, on_item_failure = dead_letter)]
async fn ask(_item: &u32, service: &Service, is_noisy: bool) -> io::Result<()> {
    match service.call().await {
        Err(error) if is_noisy => Err(Marked::new(error, Verdict::Throttled(None)).into()),
        result => Ok(result?),
    }
}

#[sink(allow(input_ignored))]
async fn lose(_letter: &DeadLetter<u32>) {}

/// Rates are in calls a second, and times in seconds.
#[derive(Clone, Copy)]
enum Kind {
    Bucket {
        rate: u32,
        burst: u32,
        named: bool,
    },
    /// A bucket whose rate is `low` for a while.
    Dip {
        rate: u32,
        low: u32,
        from: u32,
        lasts: u32,
        named: bool,
    },
    Window {
        calls: u32,
        length: u32,
        named: bool,
    },
    Pool {
        workers: u32,
        queue: u32,
    },
    /// Calls fail at random, or are throttled at random.
    Flaky {
        percent: u32,
        throttled: bool,
    },
}

const DIP_BURST: u32 = 20;

const FIXED: [Kind; 7] = [
    Kind::Bucket {
        rate: 200,
        burst: 20,
        named: false,
    },
    Kind::Bucket {
        rate: 200,
        burst: 20,
        named: true,
    },
    Kind::Bucket {
        rate: 15,
        burst: 15,
        named: false,
    },
    Kind::Dip {
        rate: 300,
        low: 60,
        from: 20,
        lasts: 60,
        named: false,
    },
    Kind::Window {
        calls: 1500,
        length: 10,
        named: true,
    },
    Kind::Pool {
        workers: 40,
        queue: 200,
    },
    Kind::Flaky {
        percent: 2,
        throttled: false,
    },
];

const SHARED: [Kind; 4] = [FIXED[0], FIXED[1], FIXED[4], FIXED[4]];

const HARDER: [Kind; 2] = [
    Kind::Dip {
        rate: 300,
        low: 60,
        from: 20,
        lasts: 60,
        named: true,
    },
    Kind::Flaky {
        percent: 5,
        throttled: true,
    },
];

struct Row {
    origin: &'static str,
    kind: Kind,
    /// In milliseconds.
    latency: RangeInclusive<u32>,
}

impl Row {
    /// A row of the same kind as `like`, with other figures.
    fn drawn(origin: &'static str, like: Kind, random: &mut fastrand::Rng) -> Self {
        // Small figures are as likely as large ones, as they are among real services.
        let mut among = |least: u32, most: u32| {
            let span = f64::from(most) / f64::from(least);
            (f64::from(least) * span.powf(random.f64())).round() as u32
        };
        let kind = match like {
            Kind::Bucket { named, .. } => Kind::Bucket {
                rate: among(5, 500),
                burst: among(2, 200),
                named,
            },
            Kind::Dip { named, .. } => {
                let rate = among(50, 400);
                Kind::Dip {
                    rate,
                    low: rate / among(2, 8),
                    from: among(10, 40),
                    lasts: among(20, 120),
                    named,
                }
            }
            Kind::Window { .. } => {
                let length = among(1, 60);
                Kind::Window {
                    calls: length * among(10, 300),
                    length,
                    named: among(1, 16) < 8,
                }
            }
            Kind::Pool { .. } => Kind::Pool {
                workers: among(4, 150),
                queue: among(1, 400),
            },
            Kind::Flaky { throttled, .. } => Kind::Flaky {
                percent: among(1, if throttled { 12 } else { 4 }),
                throttled,
            },
        };
        let mean = among(20, 1000);
        let spread = mean * among(10, 80) / 100;
        Self {
            origin,
            kind,
            latency: mean - spread..=mean + spread,
        }
    }

    fn name(&self) -> String {
        let wait = |named| if named { "named wait" } else { "bare 429" };
        let service = match self.kind {
            Kind::Bucket { rate, burst, named } => {
                format!("bucket {rate}/s, burst {burst}, {}", wait(named))
            }
            Kind::Dip {
                rate,
                low,
                from,
                lasts,
                named,
            } => {
                format!(
                    "dip from {rate}/s to {low}/s at {from} s for {lasts} s, {}",
                    wait(named)
                )
            }
            Kind::Window {
                calls,
                length,
                named,
            } => {
                format!("window of {calls} in {length} s, {}", wait(named))
            }
            Kind::Pool { workers, queue } => format!("pool of {workers}, queue of {queue}"),
            Kind::Flaky {
                percent,
                throttled: false,
            } => format!("flaky, {percent}% fail"),
            Kind::Flaky { percent, .. } => format!("flaky, {percent}% are throttled"),
        };
        let (least, most) = (self.latency.start(), self.latency.end());
        format!("{}: {service}; {least}-{most} ms", self.origin)
    }

    fn service(&self) -> Service {
        let ms = |millis: &u32| Duration::from_millis((*millis).into());
        let secs = |seconds: u32| Duration::from_secs(seconds.into());
        let bucket = |rate: u32, burst| Limit::token_bucket(rate.into(), burst);
        let naming = |named, limit: Limit| {
            if named {
                limit.naming_the_wait()
            } else {
                limit
            }
        };
        let service = Service::new()
            .latency(ms(self.latency.start())..=ms(self.latency.end()))
            .failure_latency(FAILURE_LATENCY);
        match self.kind {
            Kind::Bucket { rate, burst, named } => {
                service.limit(naming(named, bucket(rate, burst)))
            }
            Kind::Dip {
                rate,
                low,
                from,
                lasts,
                named,
            } => service
                .limit(naming(named, bucket(rate, DIP_BURST)))
                .limit_from(secs(from), naming(named, bucket(low, DIP_BURST)))
                .limit_from(secs(from + lasts), naming(named, bucket(rate, DIP_BURST))),
            Kind::Window {
                calls,
                length,
                named,
            } => service.limit(naming(named, Limit::fixed_window(calls, secs(length)))),
            Kind::Pool { workers, queue } => {
                service.limit(Limit::worker_pool(workers as usize, queue as usize))
            }
            Kind::Flaky { percent, .. } => {
                service.brownout(Duration::ZERO..Duration::MAX, f64::from(percent) / 100.0)
            }
        }
    }

    /// The seconds that a caller would need who knew the limit, and was at full speed from the start.
    fn least_time(&self, count: u32) -> f64 {
        let latency = f64::from(self.latency.start() + self.latency.end()) / 2000.0;
        let top_rate = MOST_IN_FLIGHT / latency;
        let capped = |rate: u32| top_rate.min(rate.into());
        let items = f64::from(count);
        match self.kind {
            Kind::Bucket { rate, burst, .. } => {
                (items / top_rate).max(f64::from(count - burst) / f64::from(rate) + latency)
            }
            Kind::Dip {
                rate,
                low,
                from,
                lasts,
                ..
            } => {
                let (rate, low) = (capped(rate), capped(low));
                let (from, lasts) = (f64::from(from), f64::from(lasts));
                let in_the_dip = (items - rate * from).clamp(0.0, low * lasts);
                in_the_dip / low + (items - in_the_dip) / rate
            }
            Kind::Window { calls, length, .. } => {
                let full = (count - 1) / calls;
                let last = f64::from(count - full * calls) / top_rate;
                (items / top_rate).max(f64::from(full * length) + last.max(latency))
            }
            Kind::Pool { workers, .. } => items * latency / MOST_IN_FLIGHT.min(workers.into()),
            Kind::Flaky { percent, .. } => {
                let failures = items * f64::from(percent) / f64::from(100 - percent);
                (items * latency + failures * FAILURE_LATENCY.as_secs_f64()) / MOST_IN_FLIGHT
            }
        }
    }

    fn job(&self, service: &Service, items: u32, seed: u64) -> Job {
        let is_noisy = matches!(
            self.kind,
            Kind::Flaky {
                throttled: true,
                ..
            }
        );
        let node = ask(service.clone(), is_noisy).dead_letters(lose());
        Pipeline::iter(0..items).then(node).discard().seed(seed)
    }

    async fn measure(&self, seed: u64) -> Score {
        let service = self.service().seed(seed);
        let result = self.job(&service, ITEMS, seed).run().await;
        let report = result.as_ref().unwrap_or_else(|error| {
            println!("{error}");
            error.report()
        });
        let node = report.node("ask").expect("the node is in the report");
        Score {
            time: report.elapsed().as_secs_f64() / self.least_time(ITEMS),
            calls: service.calls() as f64 / f64::from(ITEMS),
            lost: u64::from(ITEMS) - node.delivered,
            share: 1.0,
        }
    }

    /// A second copy begins after a tenth of the time that one would need, and both stop at its end.
    /// A quota that is spent cannot be shared, so that time has at least ten windows.
    async fn measure_shared(&self, seed: u64) -> Score {
        let items = match self.kind {
            Kind::Window { calls, .. } => (ITEMS / calls).max(10) * calls + 1,
            _ => ITEMS,
        };
        let (service, time) = (self.service().seed(seed), self.least_time(items));
        let [mut first, mut second] = [seed, !seed].map(|it| self.job(&service, u32::MAX, it));
        let monitors = [first.monitor(), second.monitor()];
        let count = |report: &Report| {
            report
                .node("ask")
                .map_or((0, 0), |it| (it.delivered, it.dead_lettered))
        };
        let counts = || monitors.each_ref().map(|it| count(&it.report()));
        tokio::spawn(first.run());
        sleep(Duration::from_secs_f64(0.1 * time)).await;
        let [(head_start, _), _] = counts();
        tokio::spawn(second.run());
        sleep(Duration::from_secs_f64(0.9 * time)).await;
        let [(first, first_lost), (second, second_lost)] = counts();
        let (first, served) = (first - head_start, service.served() as f64);
        Score {
            time: f64::from(items) / served,
            calls: service.calls() as f64 / served,
            lost: first_lost + second_lost,
            share: first.min(second) as f64 / (first + second) as f64,
        }
    }
}

#[derive(Clone, Copy)]
struct Score {
    time: f64,
    calls: f64,
    lost: u64,
    /// That of the copy which got less.
    share: f64,
}

impl Score {
    fn worse(self, other: Self) -> Self {
        Self {
            time: self.time.max(other.time),
            calls: self.calls.max(other.calls),
            lost: self.lost.max(other.lost),
            share: self.share.min(other.share),
        }
    }

    fn print(&self, name: &str) {
        let Self {
            time,
            calls,
            lost,
            share,
        } = self;
        println!("{name:<80} {time:>10.3} {calls:>10.3} {lost:>6} {share:>6.2}");
    }
}

fn main() -> io::Result<()> {
    let (mut word, mut seed) = (String::new(), 1);
    for argument in std::env::args().skip(1).filter(|it| !it.starts_with('-')) {
        match argument.parse() {
            Ok(number) => seed = number,
            Err(_) => word = argument,
        }
    }
    let fixed = FIXED.map(|kind| Row {
        origin: "fixed",
        kind,
        latency: 50..=150,
    });
    let mut random = fastrand::Rng::with_seed(seed);
    let mut rows = Vec::from(fixed);
    for (origin, kinds) in [
        ("drawn", &FIXED[..]),
        ("shared", &SHARED),
        ("harder", &HARDER),
    ] {
        let kinds = kinds.iter().flat_map(|kind| [*kind; DRAWS_OF_EACH_KIND]);
        rows.extend(kinds.map(|like| Row::drawn(origin, like, &mut random)));
    }
    rows.retain(|row| row.name().contains(&word));

    let heading = format!("{ITEMS} items, seed {seed}");
    println!("{heading:<80} time/least calls/item   lost  share");
    for rows in rows.chunk_by(|a, b| a.origin == b.origin) {
        let mut scores = Vec::new();
        for row in rows {
            let mut runtime = tokio::runtime::Builder::new_current_thread();
            let runtime = runtime.enable_time().start_paused(true).build()?;
            let score = match row.origin {
                "shared" => runtime.block_on(row.measure_shared(seed)),
                _ => runtime.block_on(row.measure(seed)),
            };
            score.print(&row.name());
            scores.push(score);
        }
        let worst = scores.into_iter().reduce(Score::worse);
        worst.inspect(|it| it.print("the worst of each column"));
    }
    Ok(())
}
