//! Runs that are short, slow, failing or busy.

use std::hint::black_box;
use std::ops::Range;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};
use std::{io, mem, thread};

use futures::{StreamExt, stream};
use steadline::{CircuitBreaker, Context, DeadLetter, Pipeline, sink, transform};
use tokio::sync::mpsc;
use tokio::task::spawn_blocking;

use crate::chain;
use crate::peers::Stack;
use crate::race::{BARE, On, Race, Table, percentile, print_row};
use crate::work::{Busy, Flaky, Ready, Work, drain, mix, run, spin};

pub(crate) fn rows(table: &Table) {
    for items in [1, 100] {
        let runs = move |runs| async move {
            let mut checksum = 0;
            for _ in 0..runs {
                checksum ^= chain::ours::<Ready>(Pipeline::iter(0..items)).await;
            }
            checksum
        };
        let name = format!("a whole run of {items} through 3 transforms, as one item");
        table.row(Race::new(&name, On::OneThread, 500, runs));
    }
    failing::<10>(table);
    failing::<50>(table);
    by_rate(table);
    dead_letters(table);
    busy(table);
    latency(table);
}

#[transform(item_retry(retries = 60, backoff = none), circuit_breaker(failures = 60), timeout = "2s", allow(retry_without_backoff))]
async fn flaky<W: Work>(item: &u64, #[context] cx: &Context) -> io::Result<u64> {
    W::call(*item, cx.attempt()).await
}

fn failing<const PERCENT: u64>(table: &Table) {
    let ours = |items| run(Pipeline::iter(0..items).then(flaky::<Flaky<PERCENT>>()));
    let expert = |items| {
        let stack = Stack::with(60, Duration::ZERO, 60);
        drain(stream::iter(0..items).then(|item| stack.expert::<Flaky<PERCENT>>(item)))
    };
    let name = format!("{PERCENT}% of attempts fail, no backoff");
    table.row(Race::new(&name, On::OneThread, 50_000, ours).against("expert", expert));
}

fn by_rate(table: &Table) {
    let breaker = CircuitBreaker::DEFAULT.failure_rate(0.5);
    let ours = move |items| {
        run(Pipeline::iter(0..items).then(chain::stage::<Ready>().circuit_breaker(breaker)))
    };
    let name = "a breaker with a `failure_rate`";
    table.row(Race::new(name, On::OneThread, 100_000, ours).against(
        "expert, by streak",
        |items| {
            let stack = Stack::new();
            drain(stream::iter(0..items).then(|item| stack.expert::<Ready>(item)))
        },
    ));
}

async fn check(item: u64) -> io::Result<u64> {
    match item % 10 {
        0 => Err(io::ErrorKind::InvalidData.into()),
        _ => Ready::call(item, 1).await,
    }
}

#[transform(on_item_failure = dead_letter)]
async fn checked(item: &u64) -> io::Result<u64> {
    check(*item).await
}

#[sink]
fn review(letter: DeadLetter<u64>) {
    black_box(letter);
}

fn dead_letters(table: &Table) {
    let ours = |items| run(Pipeline::iter(0..items).then(checked().dead_letters(review())));
    let bare = |items| drain(stream::iter(0..items).filter_map(async |it| check(it).await.ok()));
    let name = "10% of items become dead letters";
    table.row(Race::new(name, On::OneThread, 100_000, ours).against(BARE, bare));
}

#[transform(blocking, concurrency = 4)]
fn crunch(item: &u64) -> io::Result<u64> {
    spin(*item, 50)
}

fn busy(table: &Table) {
    let ours = |items| chain::ours::<Busy<1>>(Pipeline::iter(0..items));
    let name = "3 transforms of about 1 µs, 2 threads";
    table.row(
        Race::new(name, On::TwoThreads, 30_000, ours)
            .against("a plain loop", chain::bare::<Busy<1>>)
            .against("expert", chain::expert::<Busy<1>>),
    );

    let ours = |items| run(Pipeline::iter(0..items).then(crunch()));
    let spawned = |items| {
        let calls = stream::iter(0..items).map(|item| spawn_blocking(move || spin(item, 50)));
        drain(
            calls
                .buffered(4)
                .map(|done| done.expect("no panic").expect("no failure")),
        )
    };
    let name = "`blocking`, about 50 µs a call";
    table.row(
        Race::new(name, On::TwoThreads, 2000, ours)
            .against("`spawn_blocking`", spawned)
            .against(BARE, |items| async move { on_two_threads(items) }),
    );
}

/// The limit of two cores: each takes half of the items, with nothing in between.
fn on_two_threads(items: u64) -> u64 {
    let work = |half: Range<u64>| move || half.map(|item| spin(item, 50)).collect::<Vec<_>>();
    let halves = [0..items / 2, items / 2..items].map(|half| thread::spawn(work(half)));
    let results = halves
        .into_iter()
        .flat_map(|it| it.join().expect("no panic"));
    results.flatten().fold(0, mix)
}

/// The times at which they were made, a millisecond apart.
fn ticks() -> impl stream::Stream<Item = Instant> {
    stream::iter(0..750).then(|_| async {
        tokio::time::sleep(Duration::from_micros(1)).await;
        Instant::now()
    })
}

#[transform(circuit_breaker, timeout = "2s")]
async fn relay(made: Instant) -> io::Result<Instant> {
    Ready::call(0, 1).await.map(|_| made)
}

fn latency(table: &Table) {
    let name = "1 item a millisecond through 3 transforms";
    if !table.wants(name) {
        return;
    }
    let mut ages = [Vec::new(), Vec::new()];
    for _ in 0..4 {
        ages[0].extend(On::TwoThreads.block_on(through_nodes()));
        ages[1].extend(On::TwoThreads.block_on(through_channels()));
    }
    for (unit, percent) in [("µs, median", 50), ("µs, 99th percentile", 99)] {
        let [ours, channels] = ages.clone().map(|ages| percentile(ages, percent));
        let peer = ("a task and an `mpsc` for each", channels);
        print_row(name, unit, &[("Steadline", ours), peer]);
    }
}

fn age(made: Instant) -> f64 {
    made.elapsed().as_secs_f64() * 1e6
}

async fn through_nodes() -> Vec<f64> {
    let relayed = Pipeline::stream(ticks())
        .then(relay())
        .then(relay())
        .then(relay());
    let ages = Arc::new(Mutex::new(Vec::new()));
    relayed
        .to(note_age(ages.clone()))
        .run()
        .await
        .expect("no failure");
    mem::take(&mut ages.lock().expect("no panic"))
}

#[sink]
fn note_age(made: Instant, ages: &Mutex<Vec<f64>>) {
    ages.lock().expect("no panic").push(age(made));
}

/// The first task is the source, and the caller's is the sink.
async fn through_channels() -> Vec<f64> {
    let mut items = ticks().boxed();
    for is_source in [true, false, false, false] {
        let ((sender, mut receiver), stack) = (mpsc::channel(256), Stack::new());
        tokio::spawn(async move {
            while let Some(made) = items.next().await {
                if !is_source {
                    stack.expert::<Ready>(0).await;
                }
                sender.send(made).await.expect("the next stage runs");
            }
        });
        items = stream::poll_fn(move |cx| receiver.poll_recv(cx)).boxed();
    }
    items.map(age).collect().await
}
