//! `plan` reads this file, and its figures must be what the same nodes then cost when they run.

use std::future::pending;
use std::io;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use steadline::{Pipeline, edge, sink, source, transform};
use tokio::time::Instant;

use crate::project::{in_repository, run_in};

/// When each call began.
#[derive(Clone, Default)]
struct Calls(Arc<Mutex<Vec<Instant>>>);

impl Calls {
    fn fail(&self, kind: io::ErrorKind) -> io::Result<()> {
        self.0.lock().unwrap().push(Instant::now());
        Err(kind.into())
    }

    async fn hang(&self) -> io::Result<()> {
        self.0.lock().unwrap().push(Instant::now());
        pending().await
    }
}

#[transform(timeout = "1s", item_retry(jitter = none))]
async fn retried(_: &u8, calls: Calls) -> io::Result<()> {
    calls.hang().await
}

#[transform(timeout = "1s", item_retry(retries = 6, backoff = exponential("2s"), jitter = none))]
async fn capped(_: &u8, calls: Calls) -> io::Result<()> {
    calls.hang().await
}

#[transform(timeout = "1s", item_retry(retries = 12, backoff = linear("5s"), jitter = none))]
async fn capped_later(_: &u8, calls: Calls) -> io::Result<()> {
    calls.hang().await
}

#[transform(timeout = "1s", item_retry(retries = 1, jitter = none), node_restart(jitter = none))]
async fn restarted(_: &u8, calls: Calls) -> io::Result<()> {
    calls.hang().await
}

#[transform(item_retry = off, node_restart(restarts = 1, backoff = none), concurrency = 2)]
async fn drained(item: &u8, calls: Calls) -> io::Result<()> {
    if *item == 0 {
        pending().await
    }
    calls.fail(io::ErrorKind::TimedOut)
}

#[transform(timeout = "1s", deadline = "3s", item_retry(jitter = none))]
async fn overdue(_: &u8, calls: Calls) -> io::Result<()> {
    calls.hang().await
}

#[transform(batch = 8, on_item_failure = skip, circuit_breaker = off, timeout = "1s", item_retry(jitter = none))]
async fn narrowed(items: &[u8], calls: Calls) -> io::Result<Vec<u8>> {
    if items.contains(&7) {
        calls.hang().await?;
    }
    Ok(items.to_vec())
}

#[edge(idempotent = true, jitter = none)]
async fn fetch(calls: &Calls) -> io::Result<()> {
    calls.hang().await
}

#[sink(batch = 5, split)]
fn halved(items: &[u8], calls: Calls) -> io::Result<()> {
    match items.contains(&4) {
        true => calls.fail(io::ErrorKind::InvalidData),
        false => Ok(()),
    }
}

#[source(node_retry(jitter = none))]
async fn opened(#[output] out: &mut steadline::Output<u8>, calls: Calls) -> io::Result<()> {
    calls.fail(io::ErrorKind::ConnectionRefused)?;
    Ok(out.send(0).await?)
}

/// What the plan says of `node` in the row `label`, up to its explanation.
fn planned(node: &str, label: &str) -> String {
    let plan = run_in(&in_repository("tests/cli"), "plan worst_case.rs").stdout;
    let mut rows = (plan.lines()).skip_while(|line| !line.contains(&format!(" {node} (")));
    let row = rows.find_map(|row| row.trim().strip_prefix(label)).unwrap();
    row.split(['=', ':']).next().unwrap().trim().to_owned()
}

/// The calls of a run that must fail, the time until the last began, and the time that it took.
async fn cost<T, E>(run: impl AsyncFnOnce(Calls) -> Result<T, E>) -> (usize, Duration, Duration) {
    let (calls, start) = (Calls::default(), Instant::now());
    assert!(run(calls.clone()).await.is_err());
    let calls = calls.0.lock().unwrap();
    (calls.len(), calls[calls.len() - 1] - start, start.elapsed())
}

#[tokio::test(start_paused = true)]
async fn the_worst_calls_and_time_are_those_of_a_run() {
    let one = || Pipeline::iter([0]);
    let costs = [
        cost(|calls| one().then(retried(calls)).collect()).await,
        cost(|calls| one().then(capped(calls)).collect()).await,
        cost(|calls| one().then(capped_later(calls)).collect()).await,
        cost(|calls| one().then(restarted(calls)).collect()).await,
        cost(async |calls| fetch(&calls).await).await,
    ];
    let figures = [
        ("retried", "5.4s", 5_400),
        ("capped", "1m37s", 97_000),
        ("capped_later", "6m28s", 388_000),
        ("restarted", "15.8s", 15_800),
        ("fetch", "2m0.35s", 120_350),
    ];
    for ((calls, _, took), (node, time, millis)) in costs.into_iter().zip(figures) {
        assert_eq!(planned(node, "worst calls"), calls.to_string());
        assert_eq!(planned(node, "worst time"), time);
        assert_eq!(took, Duration::from_millis(millis), "{node}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_restart_waits_for_the_calls_in_flight_as_planned() {
    let (_, last, _) = cost(|calls| Pipeline::iter([0, 1]).then(drained(calls)).collect()).await;
    let time = planned("drained", "worst time");
    assert!(time.ends_with(&format!("take {last:?}")), "{time}");
}

#[tokio::test(start_paused = true)]
async fn a_batch_is_split_as_often_as_planned() {
    let (calls, ..) = cost(|calls| Pipeline::iter(0..5).to(halved(calls)).run()).await;
    assert_eq!(planned("halved", "worst calls"), calls.to_string());
}

#[tokio::test(start_paused = true)]
async fn a_setup_is_repeated_as_planned() {
    let (calls, _, took) = cost(|calls| Pipeline::new(opened(calls)).collect()).await;
    let expected = format!("{calls} attempts and {took:?} of waits, before any item");
    assert_eq!(planned("opened", "worst setup"), expected);
}

#[tokio::test(start_paused = true)]
async fn a_deadline_ends_an_item_as_planned() {
    let (.., took) = cost(|calls| Pipeline::iter([0]).then(overdue(calls)).collect()).await;
    assert_eq!(planned("overdue", "worst time"), "3s, the deadline");
    // A timer may fire a few milliseconds late.
    assert!((3_000..3_005).contains(&took.as_millis()), "{took:?}");
}

#[tokio::test(start_paused = true)]
async fn a_transform_halves_its_batch_as_planned() {
    let (calls, start) = (Calls::default(), Instant::now());
    let kept = Pipeline::iter(0..8)
        .then(narrowed(calls.clone()))
        .collect()
        .await;
    assert_eq!(kept.unwrap(), [0, 1, 2, 3, 4, 5, 6]);
    let calls = calls.0.lock().unwrap();
    let took = calls[calls.len() - 1] - start + Duration::from_secs(1);
    assert_eq!(planned("narrowed", "worst calls"), calls.len().to_string());
    assert_eq!(planned("narrowed", "worst time"), format!("{took:?}"));
}
