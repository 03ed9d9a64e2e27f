//! No node starts on an item that its source has revoked.

use std::sync::Mutex;
use std::sync::mpsc::{Receiver, Sender, channel};

use steadline::Settlement::{Abandoned, Settled};
use steadline::Verdict::*;
use steadline::testing::Faults;
use steadline::{Job, Pipeline, Report, transform};
use tokio::time::sleep;

use crate::rig::*;

fn revoke(rig: &Rig, is_lost: fn(&u64) -> bool) {
    rig.seen.revokers.values()[0].revoke(is_lost);
}

/// Revokes after 150 ms.
async fn run(rig: &Rig, job: Job, is_lost: fn(&u64) -> bool) -> Report {
    let revoking = async {
        sleep(ms(150)).await;
        revoke(rig, is_lost);
    };
    tokio::join!(rig.finish(job), revoking).0.unwrap()
}

fn slow() -> Faults {
    Faults::new().latency(ms(100))
}

fn is_odd(item: &u64) -> bool {
    item % 2 == 1
}

#[tokio::test(start_paused = true)]
async fn a_write_that_has_begun_is_settled_and_the_rest_come_back_abandoned() {
    for (concurrency, begun) in [(1, 2), (3, 6)] {
        let rig = Rig::with_sink(slow());
        let job = Pipeline::new(rig.feed(12)).to(rig.store().concurrency(concurrency));
        let report = run(&rig, job, is_odd).await;

        let (lost, kept): (Vec<_>, Vec<_>) = (0..12).partition(|it| *it >= begun && is_odd(it));
        let skipped = lost.len() as u64;
        assert_eq!(counts(&report, "store"), [12, 12 - skipped, skipped, 0, 0]);
        assert_eq!((rig.rows(), rig.tokens(Settled)), (kept.clone(), kept));
        assert_eq!(rig.tokens(Abandoned), lost);
    }
}

#[tokio::test(start_paused = true)]
async fn a_row_of_revoked_items_is_no_failure_and_later_items_go_on() {
    let rig = Rig::new(slow());
    let echo = rig.echo().dead_letters(rig.review());
    let job = Pipeline::new(rig.feed(100)).keep_original().then(echo);
    let report = run(&rig, job.to(rig.store()), |_| true).await;

    // The second was in its call, and is left out at the sink.
    let lost = rig.tokens(Abandoned);
    assert!(lost.len() > 20 && lost.len() < 99);
    assert_eq!(lost, upto(100)[1..=lost.len()]);
    assert_eq!(rig.rows(), rig.tokens(Settled));
    assert_eq!(rig.rows().len() + lost.len(), 100);
    assert_eq!(rig.service.calls().len(), rig.rows().len() + 1);
    assert_eq!(report.node("echo").unwrap().first_failure, None);
    assert_eq!(rig.letters(), upto(0));
}

#[tokio::test(start_paused = true)]
async fn a_call_keeps_its_retries_and_its_letter() {
    let rig = Rig::new(Faults::new().poison([0], Unusable));
    let echo = rig.echo().item_retry(retries(3)).dead_letters(rig.review());
    let job = Pipeline::new(rig.feed(1)).then(echo).to(rig.store());
    run(&rig, job, |_| true).await;
    assert_eq!(rig.calls(), "0@0 0@100 0@200 0@300");
    assert_eq!((rig.letters(), rig.tokens(Settled)), (vec![0], vec![0]));
}

#[tokio::test(start_paused = true)]
async fn a_batch_that_is_being_gathered_goes_without_them() {
    let rig = Rig::with_sink(slow());
    run(&rig, Pipeline::new(rig.feed(12)).to(rig.bulk(4)), is_odd).await;
    let batches = [[0, 1, 2, 3], [4, 6, 8, 10]];
    assert_eq!(rig.seen.batches.values(), batches);
    assert_eq!(rig.tokens(Abandoned), [5, 7, 9, 11]);
}

#[tokio::test(start_paused = true)]
async fn the_next_item_of_a_key_takes_the_place_of_one_that_is_revoked() {
    let rig = Rig::with_sink(slow());
    let bulk = rig.bulk(2).order_by(|item: &u64| item % 5);
    let report = run(&rig, Pipeline::new(rig.feed(15)).to(bulk), |it| {
        [2, 4, 7, 8].contains(it)
    })
    .await;

    assert_eq!(counts(&report, "bulk"), [15, 11, 4, 0, 0]);
    assert_eq!(rig.tokens(Abandoned), [2, 4, 7, 8]);
    for key in 0..5 {
        let of_key =
            |items: &[u64]| Vec::from_iter(items.iter().copied().filter(|it| it % 5 == key));
        assert_eq!(of_key(&rig.rows()), of_key(&rig.tokens(Settled)));
        let mut batches = rig.seen.batches.values().into_iter();
        assert!(batches.all(|it| of_key(&it).len() <= 1));
    }
}

#[tokio::test(start_paused = true)]
async fn an_item_that_is_written_in_part_is_not_settled() {
    let rig = Rig::with_sink(slow());
    let parts = Pipeline::new(rig.feed(1)).map(|_| upto(5)).flatten();
    run(&rig, parts.to(rig.store()), |_| true).await;
    assert_eq!((rig.rows(), rig.tokens(Abandoned)), (upto(2), vec![0]));
}

#[tokio::test(start_paused = true)]
async fn items_that_were_batched_with_a_revoked_one_are_not_lost() {
    let rig = Rig::with_sink(slow());
    let both = Pipeline::new(rig.feed(1)).merge(Pipeline::iter(1..5));
    let job = both.batch(5, secs(1)).flatten().to(rig.store());
    run(&rig, job, |_| true).await;
    assert_eq!((rig.rows().len(), rig.tokens(Settled)), (5, vec![0]));
}

struct Turnstile(Sender<u64>, Mutex<Receiver<()>>);

#[transform(blocking)]
fn wait_at(item: u64, turnstile: &Turnstile) -> u64 {
    turnstile.0.send(item).unwrap();
    _ = turnstile.1.lock().unwrap().recv();
    item
}

#[tokio::test]
async fn a_thread_does_not_go_on_to_a_revoked_item() {
    let rig = Rig::default();
    let ((arrive, arrivals), (open, opened)) = (channel(), channel());
    let turnstile = std::sync::Arc::new(Turnstile(arrive, Mutex::new(opened)));
    let revoking = std::thread::spawn({
        let rig = rig.clone();
        move || {
            arrivals.recv().unwrap();
            revoke(&rig, |_| true);
            drop(open);
            arrivals.iter().collect::<Vec<_>>()
        }
    });
    let job = Pipeline::new(rig.feed(10)).then(wait_at(turnstile));
    rig.run(job).await.unwrap();
    assert_eq!(revoking.join().unwrap(), rig.rows());
    assert_eq!(rig.rows().len() + rig.tokens(Abandoned).len(), 10);
}
