//! `order_by`: the items of one key go one at a time, and the other keys go on.

use std::collections::HashMap;
use std::io;
use std::sync::{Arc, Mutex};

use steadline::Verdict::*;
use steadline::testing::{Fault, Faults};
use steadline::{Failure, Marked, Pipeline, sink, transform};
use tokio::time::sleep;

use crate::rig::*;

const KEYS: u64 = 7;

fn customer(item: &u64) -> u64 {
    item % KEYS
}

/// Checks that no two calls for a key overlap, and that no item comes after a later one.
#[derive(Clone, Default)]
struct Accounts {
    faults: Faults,
    busy: Arc<Mutex<HashMap<u64, u64>>>,
    applied: Log<u64>,
}

impl Accounts {
    async fn apply(&self, item: u64) -> Result<(), Marked> {
        assert_eq!(
            self.busy.lock().unwrap().insert(customer(&item), item),
            None
        );
        sleep(ms(1 + item * 7 % 13)).await;
        let applied = self
            .faults
            .call(item, async { self.applied.push(item) })
            .await;
        self.busy.lock().unwrap().remove(&customer(&item));
        applied
    }

    fn assert_in_order(&self, count: u64) {
        let mut applied = self.applied.values();
        assert!(!applied.is_sorted(), "keys overlap");
        applied.sort_by_key(customer);
        let mut expected = upto(count);
        expected.sort_by_key(customer);
        assert_eq!(applied, expected);
    }
}

#[transform(concurrency = 16, order_by = customer)]
async fn apply(item: &u64, accounts: &Accounts) -> Result<u64, Marked> {
    accounts.apply(*item).await.map(|()| *item)
}

#[sink(concurrency = 16, order_by = customer)]
async fn write(item: u64, accounts: &Accounts) -> Result<(), Marked> {
    accounts.apply(item).await
}

#[sink(concurrency = 2, batch = 4, linger = "1h", order_by = customer)]
async fn write_many(items: &[u64], accounts: &Accounts) -> Result<(), Failure> {
    let outcomes = futures::future::join_all(items.iter().map(|&it| accounts.apply(it))).await;
    Failure::per_item(outcomes.into_iter().map(|it| Ok(it?)))
}

fn accounts(faults: Faults) -> Accounts {
    Accounts {
        faults,
        ..Accounts::default()
    }
}

#[tokio::test(start_paused = true)]
async fn each_key_keeps_its_order_through_retries_an_outage_throttles_and_restarts() {
    for seed in 0..10 {
        let faults = Faults::new()
            .randomly(0.1, seed, Transient)
            .down(secs(2)..secs(40));
        let faults = faults.randomly(0.05, seed + 100, Throttled(None));
        let (accounts, rig) = (
            accounts(faults.randomly(0.005, seed + 200, Broken)),
            Rig::default(),
        );
        let node = apply(accounts.clone())
            .node_restart(100)
            .dead_letters(rig.review());
        let mut outputs = numbers(700).then(node).seed(seed).collect().await.unwrap();
        accounts.assert_in_order(700);
        outputs.sort_by_key(customer);
        assert!(outputs.is_sorted_by_key(|it| (customer(it), *it)));
    }
}

#[tokio::test(start_paused = true)]
async fn a_sink_keeps_it_too_and_a_batch_has_each_key_once() {
    let single = Accounts::default();
    numbers(300).to(write(single.clone())).await.unwrap();
    single.assert_in_order(300);

    let many = accounts(Faults::new().randomly(0.1, 1, Refused));
    let report = numbers(300).to(write_many(many.clone())).await.unwrap();
    many.assert_in_order(300);
    assert!(
        report.elapsed() < secs(60),
        "a batch does not wait for items that wait for it"
    );
}

#[tokio::test(start_paused = true)]
async fn a_stuck_key_delays_no_other_and_opens_no_breaker() {
    let stuck = (0..700).filter(|it| customer(it) == 3);
    let (accounts, rig) = (
        accounts(Faults::new().poison(stuck, Transient)),
        Rig::default(),
    );
    let node = apply(accounts.clone()).dead_letters(rig.review());
    _ = rig.run(numbers(700).then(node)).await;

    let rows = rig.seen.rows.timed();
    assert_eq!(rows.len(), 600);
    assert!(rows[599].1 < secs(1), "{:?}", rows[599]);
    assert!(rig.letters().is_sorted() && rig.letters().iter().all(|it| customer(it) == 3));
    let opened = rig
        .seen
        .events
        .events()
        .into_iter()
        .filter(|it| it.at < rows[599].1);
    assert_eq!(
        opened
            .filter(|it| matches!(it.kind, steadline::testing::EventKind::Breaker(_)))
            .count(),
        0
    );
}

#[tokio::test(start_paused = true)]
async fn the_window_bounds_what_waits_for_a_key() {
    let rig = Rig::new(Faults::new().poison([0], Fault::Hang));
    let mut job = numbers(100_000)
        .then(rig.echo().concurrency(4).window(50).order_by(|_| ()))
        .discard();
    let monitor = job.monitor();
    let watch = async {
        sleep(secs(1)).await;
        monitor.report().node("echo").unwrap().read
    };
    let read = tokio::select! { _ = job.run() => unreachable!(), read = watch => read };
    assert_eq!(rig.service.items(), [0]);
    assert!((50..100).contains(&read), "{read}");
}

#[tokio::test(start_paused = true)]
async fn a_failed_run_has_started_nothing_after_the_item_that_failed() {
    let rig = Rig::new(Faults::new().latency(ms(5)).poison([10], Permanent));
    let result = rig
        .run(Pipeline::new(rig.feed(100)).then(rig.echo().concurrency(8).order_by(customer)))
        .await;
    let [read, delivered, .., unsettled] = counts(result.unwrap_err().report(), "echo");
    assert_eq!(read, delivered + unsettled);
    let mut same_key = rig.service.items();
    same_key.retain(|it| customer(it) == 3);
    assert_eq!(same_key, [3, 10]);
}

#[tokio::test(start_paused = true)]
async fn a_node_with_one_call_at_a_time_does_not_look_ahead_within_a_key() {
    let rig = Rig::new(Faults::new().down(secs(0)..secs(300)));
    let node = rig.echo().order_by(|_| ()).dead_letters(rig.review());
    rig.run(numbers(3).then(node)).await.unwrap();
    assert!(rig.service.items().is_sorted(), "{:?}", rig.service.items());
    assert_eq!(rig.rows(), upto(3));
}

struct Event {
    customer: String,
}

fn name(event: &Event) -> &str {
    &event.customer
}

#[transform(concurrency = 2, order_by = name)]
async fn greet(event: &Event) -> io::Result<usize> {
    sleep(ms(10)).await;
    Ok(event.customer.len())
}

#[tokio::test(start_paused = true)]
async fn the_attributes_key_may_borrow_from_its_item() {
    let events = ["a", "a", "bb"].map(|it| {
        Arc::new(Event {
            customer: it.to_owned(),
        })
    });
    assert_eq!(
        Pipeline::iter(events)
            .then(greet())
            .collect()
            .await
            .unwrap(),
        [1, 2, 1]
    );
}
