//! How near one untuned node comes to the pace of a service whose limits it is not told.
//!
//! `cargo bench --bench pace -- [WORD] [SEED]` runs the rows whose names contain `WORD`. The rows named
//! "drawn" take their figures from `SEED`. The clock is paused, so every machine and every build gives
//! the same result, and `cargo test --bench pace` gives it with less compiling.

use std::io;
use std::ops::RangeInclusive;
use std::time::Duration;

use steadline::testing::{Limit, Service};
use steadline::{DeadLetter, Pipeline, sink, transform};

const ITEMS: u32 = 20_000;
const MOST_IN_FLIGHT: f64 = 256.0;
const FAILURE_LATENCY: Duration = Duration::from_millis(10);
const DRAWS_OF_EACH_KIND: usize = 6;

#[transform(concurrency = auto, on_item_failure = dead_letter)]
async fn ask(_item: &u32, service: &Service) -> io::Result<()> {
    Ok(service.call().await?)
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
    Flaky {
        percent: u32,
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
    Kind::Flaky { percent: 2 },
];

struct Row {
    origin: &'static str,
    kind: Kind,
    /// In milliseconds.
    latency: RangeInclusive<u32>,
}

impl Row {
    /// A row of the same kind as `like`, with other figures.
    fn drawn(like: Kind, random: &mut fastrand::Rng) -> Self {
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
            Kind::Dip { .. } => {
                let rate = among(50, 400);
                Kind::Dip {
                    rate,
                    low: rate / among(2, 8),
                    from: among(10, 40),
                    lasts: among(20, 120),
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
            Kind::Flaky { .. } => Kind::Flaky {
                percent: among(1, 4),
            },
        };
        let mean = among(20, 1000);
        let spread = mean * among(10, 80) / 100;
        Self {
            origin: "drawn",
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
            } => {
                format!("dip from {rate}/s to {low}/s at {from} s for {lasts} s")
            }
            Kind::Window {
                calls,
                length,
                named,
            } => {
                format!("window of {calls} in {length} s, {}", wait(named))
            }
            Kind::Pool { workers, queue } => format!("pool of {workers}, queue of {queue}"),
            Kind::Flaky { percent } => format!("flaky, {percent}% fail"),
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
            } => service
                .limit(bucket(rate, DIP_BURST))
                .limit_from(secs(from), bucket(low, DIP_BURST))
                .limit_from(secs(from + lasts), bucket(rate, DIP_BURST)),
            Kind::Window {
                calls,
                length,
                named,
            } => service.limit(naming(named, Limit::fixed_window(calls, secs(length)))),
            Kind::Pool { workers, queue } => {
                service.limit(Limit::worker_pool(workers as usize, queue as usize))
            }
            Kind::Flaky { percent } => {
                service.brownout(Duration::ZERO..Duration::MAX, f64::from(percent) / 100.0)
            }
        }
    }

    /// The seconds that a caller would need who knew the limit, and was at full speed from the start.
    fn least_time(&self) -> f64 {
        let latency = f64::from(self.latency.start() + self.latency.end()) / 2000.0;
        let top_rate = MOST_IN_FLIGHT / latency;
        let capped = |rate: u32| top_rate.min(rate.into());
        let items = f64::from(ITEMS);
        match self.kind {
            Kind::Bucket { rate, burst, .. } => {
                (items / top_rate).max(f64::from(ITEMS - burst) / f64::from(rate))
            }
            Kind::Dip {
                rate,
                low,
                from,
                lasts,
            } => {
                let (rate, low) = (capped(rate), capped(low));
                let (from, lasts) = (f64::from(from), f64::from(lasts));
                let in_the_dip = (items - rate * from).clamp(0.0, low * lasts);
                in_the_dip / low + (items - in_the_dip) / rate
            }
            Kind::Window { calls, length, .. } => {
                let full = (ITEMS - 1) / calls;
                let last = f64::from(ITEMS - full * calls);
                (items / top_rate).max(f64::from(full * length) + last / top_rate)
            }
            Kind::Pool { workers, .. } => items * latency / MOST_IN_FLIGHT.min(workers.into()),
            Kind::Flaky { percent } => {
                let failures = items * f64::from(percent) / f64::from(100 - percent);
                (items * latency + failures * FAILURE_LATENCY.as_secs_f64()) / MOST_IN_FLIGHT
            }
        }
    }

    async fn measure(&self, seed: u64) -> Score {
        let service = self.service().seed(seed);
        let node = ask(service.clone()).dead_letters(lose());
        let job = Pipeline::iter(0..ITEMS).then(node).discard();
        let result = job.seed(seed).run().await;
        let report = result.as_ref().unwrap_or_else(|error| {
            println!("{error}");
            error.report()
        });
        let node = report.node("ask").expect("the node is in the report");
        Score {
            time: report.elapsed().as_secs_f64() / self.least_time(),
            calls: service.calls() as f64 / f64::from(ITEMS),
            lost: u64::from(ITEMS) - node.delivered,
        }
    }
}

#[derive(Default)]
struct Score {
    time: f64,
    calls: f64,
    lost: u64,
}

impl Score {
    fn print(&self, name: &str) {
        let Self { time, calls, lost } = self;
        println!("{name:<66} {time:>10.3} {calls:>10.3} {lost:>6}");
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
    let drawn = FIXED.iter().flat_map(|kind| [*kind; DRAWS_OF_EACH_KIND]);
    let rows = fixed
        .into_iter()
        .chain(drawn.map(|like| Row::drawn(like, &mut random)));

    let heading = format!("{ITEMS} items, seed {seed}");
    println!("{heading:<66} time/least calls/item   lost");
    let mut worst = Score::default();
    for row in rows.filter(|row| row.name().contains(&word)) {
        let mut runtime = tokio::runtime::Builder::new_current_thread();
        let runtime = runtime.enable_time().start_paused(true).build()?;
        let score = runtime.block_on(row.measure(seed));
        score.print(&row.name());
        worst = Score {
            time: worst.time.max(score.time),
            calls: worst.calls.max(score.calls),
            lost: worst.lost.max(score.lost),
        };
    }
    worst.print("the worst of each column");
    Ok(())
}
