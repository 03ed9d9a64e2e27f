//! Runs contenders in turn, checks that they agree, and prints their medians.

use std::time::Instant;

use futures::FutureExt;
use futures::future::BoxFuture;
use tokio::runtime::Builder;

const ROUNDS: usize = 7;

pub(crate) struct Table {
    filter: String,
}

/// Where a race runs.
#[derive(Clone, Copy)]
pub(crate) enum On {
    OneThread,
    TwoThreads,
    /// The paused clock. The figure is then virtual milliseconds for the whole run.
    VirtualTime,
}

type Run = Box<dyn Fn(u64) -> BoxFuture<'static, u64>>;

pub(crate) struct Race {
    name: String,
    on: On,
    items: u64,
    contenders: Vec<(&'static str, Run)>,
}

/// The name of a contender that has no resilience, and so is shown but not compared with.
pub(crate) const BARE: &str = "bare";

impl Table {
    pub(crate) fn new(filter: String) -> Self {
        println!("| Work | Unit | Steadline | Best peer ÷ Steadline | Peers |");
        println!("|---|---|--:|--:|---|");
        Self { filter }
    }

    pub(crate) fn wants(&self, name: &str) -> bool {
        name.contains(&self.filter)
    }

    pub(crate) fn row(&self, mut race: Race) {
        if !self.wants(&race.name) {
            return;
        }
        // For a profiler, which should see nothing else.
        if let Some(items) = std::env::var("ALONE").ok().and_then(|it| it.parse().ok()) {
            race.contenders.truncate(1);
            race.items = items;
        }
        let unit = match race.on {
            On::VirtualTime => "virtual ms",
            _ => "ns an item",
        };
        let names = race.contenders.iter().map(|(name, _)| *name);
        print_row(
            &race.name,
            unit,
            &names.zip(race.medians()).collect::<Vec<_>>(),
        );
    }
}

/// Steadline's figure comes first.
pub(crate) fn print_row(name: &str, unit: &str, figures: &[(&str, f64)]) {
    let (ours, peers) = (figures[0].1, &figures[1..]);
    let compared = peers.iter().filter(|(name, _)| *name != BARE);
    let best = compared.map(|(_, figure)| *figure).reduce(f64::min);
    let ratio = best.map_or(String::new(), |best| format!("{:.2}×", best / ours));
    let peers: Vec<_> = peers
        .iter()
        .map(|(name, it)| format!("{name} {it:.1}"))
        .collect();
    println!(
        "| {name} | {unit} | {ours:.1} | {ratio} | {} |",
        peers.join(", ")
    );
}

impl Race {
    /// Each contender is given the number of items, and returns a checksum of its outputs.
    pub(crate) fn new<F>(name: &str, on: On, items: u64, ours: impl Fn(u64) -> F + 'static) -> Self
    where
        F: Future<Output = u64> + Send + 'static,
    {
        let (name, contenders) = (name.to_owned(), Vec::new());
        Self {
            name,
            on,
            items,
            contenders,
        }
        .against("Steadline", ours)
    }

    pub(crate) fn against<F>(mut self, name: &'static str, run: impl Fn(u64) -> F + 'static) -> Self
    where
        F: Future<Output = u64> + Send + 'static,
    {
        self.contenders
            .push((name, Box::new(move |items| run(items).boxed())));
        self
    }

    pub(crate) fn named(mut self, name: impl FnOnce(&str) -> String) -> Self {
        self.name = name(&self.name);
        self
    }

    fn medians(&self) -> Vec<f64> {
        let mut figures = vec![Vec::new(); self.contenders.len()];
        let mut expected = None;
        for _ in 0..ROUNDS {
            for ((name, run), figures) in self.contenders.iter().zip(&mut figures) {
                let (checksum, figure) = self.time(run(self.items));
                let expected = *expected.get_or_insert(checksum);
                assert_eq!(
                    checksum, expected,
                    "{name} gave other outputs in `{}`",
                    self.name
                );
                figures.push(figure);
            }
        }
        figures
            .into_iter()
            .map(|figures| percentile(figures, 50))
            .collect()
    }

    fn time(&self, run: BoxFuture<'static, u64>) -> (u64, f64) {
        let (on, items) = (self.on, self.items as f64);
        on.block_on(async move {
            let (real, simulated) = (Instant::now(), tokio::time::Instant::now());
            let checksum = run.await;
            let figure = match on {
                On::VirtualTime => simulated.elapsed().as_secs_f64() * 1e3,
                _ => real.elapsed().as_secs_f64() * 1e9 / items,
            };
            (checksum, figure)
        })
    }
}

impl On {
    /// Runs `work` as a task, which is the faster place for every contender.
    pub(crate) fn block_on<T: Send + 'static>(
        self,
        work: impl Future<Output = T> + Send + 'static,
    ) -> T {
        let runtime = match self {
            Self::OneThread => Builder::new_current_thread().enable_time().build(),
            Self::TwoThreads => Builder::new_multi_thread()
                .worker_threads(2)
                .enable_time()
                .build(),
            Self::VirtualTime => Builder::new_current_thread()
                .enable_time()
                .start_paused(true)
                .build(),
        };
        let runtime = runtime.expect("a runtime");
        runtime.block_on(runtime.spawn(work)).expect("no panic")
    }
}

pub(crate) fn percentile(mut figures: Vec<f64>, percent: usize) -> f64 {
    figures.sort_by(f64::total_cmp);
    figures[(figures.len() - 1) * percent / 100]
}
