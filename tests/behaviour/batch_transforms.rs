//! A transform that takes many items in one call. Downstream, each is still an item of its own.

use std::io;

use steadline::Verdict::{self, *};
use steadline::checkpoint::Checkpoint;
use steadline::testing::Faults;
use steadline::{Context, Key, Marked, Pipeline, RunErrorKind, Settlement, transform};
use tokio::time::{sleep, timeout};

use crate::journal::Memory;
use crate::resume::input;
use crate::rig::*;

/// One bad item fails the whole call.
#[transform(batch = 4)]
async fn together(items: &[u64], rig: &Rig) -> Result<Vec<u64>, Marked> {
    rig.seen.batches.push(items.to_vec());
    sleep(ms(10)).await;
    for &item in items {
        rig.service.call(item, async {}).await?;
    }
    Ok(items.to_vec())
}

#[transform(batch = 4)]
async fn singly(items: Vec<u64>, rig: &Rig) -> Vec<Result<u64, Marked>> {
    rig.seen.batches.push(items.clone());
    sleep(ms(10)).await;
    let calls = items
        .into_iter()
        .map(|item| rig.service.call(item, async move { item }));
    futures::future::join_all(calls).await
}

#[tokio::test(start_paused = true)]
async fn results_leave_singly_and_in_order_and_the_last_batch_is_short() {
    let rig = Rig::default();
    let report = rig
        .run(Pipeline::new(rig.feed(10)).then(together(rig.clone()).concurrency(3)))
        .await;
    assert_eq!(
        rig.seen.batches.values(),
        [&[0, 1, 2, 3][..], &[4, 5, 6, 7], &[8, 9]]
    );
    assert_eq!(
        (rig.rows(), rig.tokens(Settlement::Settled)),
        (upto(10), upto(10))
    );
    assert_eq!(counts(&report.unwrap(), "together"), [10, 10, 0, 0, 0]);
}

#[tokio::test(start_paused = true)]
async fn only_the_items_that_failed_are_sent_again_each_with_its_own_retries() {
    let rig = Rig::new(Faults::new().fail([1], 2, Unusable).poison([6], Unusable));
    let node = singly(rig.clone())
        .item_retry(retries(2))
        .dead_letters(rig.review());
    let report = rig
        .run(Pipeline::new(rig.feed(8)).then(node))
        .await
        .unwrap();

    let batches = [&[0, 1, 2, 3][..], &[1], &[1], &[4, 5, 6, 7], &[6], &[6]];
    assert_eq!(rig.seen.batches.values(), batches);
    assert_eq!(
        (rig.rows(), rig.letters()),
        (vec![0, 1, 2, 3, 4, 5, 7], vec![6])
    );
    assert_eq!(counts(&report, "singly"), [8, 7, 0, 1, 0]);
    assert_eq!(rig.tokens(Settlement::Settled), upto(8));
}

#[tokio::test(start_paused = true)]
async fn one_bad_item_takes_no_good_one_with_it() {
    for (verdict, calls) in [Permanent, Unusable, Transient]
        .into_iter()
        .flat_map(|it| [(it, 1), (it, 8)])
    {
        let rig = Rig::new(Faults::new().poison([5, 42], verdict));
        let node = together(rig.clone())
            .concurrency(calls)
            .dead_letters(rig.review());
        rig.run(numbers(4000).then(node)).await.unwrap();
        assert_eq!(rig.letters(), [5, 42], "{verdict} {calls}");
        assert!(rig.rows().is_sorted());
    }
}

#[tokio::test(start_paused = true)]
async fn some_bad_items_in_every_batch_are_no_outage() {
    let rig = Rig::new(Faults::new().poison((0..400).step_by(4), Transient));
    let node = singly(rig.clone())
        .concurrency(4)
        .item_retry(0)
        .window(400)
        .dead_letters(rig.review());
    _ = rig.run(numbers(800).then(node)).await.unwrap();
    assert_eq!(rig.rows().len(), 700);
}

#[tokio::test(start_paused = true)]
async fn an_outage_sets_no_item_aside() {
    for calls in [1, 8] {
        let rig = Rig::new(Faults::new().down(ms(100)..secs(90)));
        let node = singly(rig.clone())
            .concurrency(calls)
            .dead_letters(rig.review());
        rig.run(numbers(1000).then(node)).await.unwrap();
        assert_eq!(rig.rows(), upto(1000), "{calls}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_write_that_may_have_landed_is_not_sent_again_or_split() {
    let verdicts = |rig: &Rig| {
        Vec::<Verdict>::from_iter(rig.seen.letters.values().iter().map(|it| it.verdict))
    };
    let rig = Rig::new(Faults::new().poison([1], Transient));
    let node = singly(rig.clone())
        .idempotent(false)
        .dead_letters(rig.review());
    rig.run(numbers(4).then(node)).await.unwrap();
    assert_eq!(
        (rig.seen.batches.values().len(), verdicts(&rig)),
        (1, vec![Unknown])
    );

    let rig = Rig::new(Faults::new().poison([1], Permanent));
    let node = together(rig.clone())
        .idempotent(false)
        .dead_letters(rig.review());
    rig.run(numbers(4).then(node)).await.unwrap();
    assert_eq!(
        (rig.seen.batches.values().len(), verdicts(&rig)),
        (1, vec![Permanent; 4])
    );
}

#[transform(batch = 3, on_item_failure = skip)]
fn one_short(items: &[u64]) -> io::Result<Vec<u64>> {
    Ok(items[1..].to_vec())
}

#[tokio::test(start_paused = true)]
async fn a_wrong_count_of_outputs_is_fatal() {
    let error = numbers(3).then(one_short()).collect().await.unwrap_err();
    assert_eq!(
        (error.kind(), error.verdict()),
        (RunErrorKind::Failed, Fatal)
    );
    assert!(
        error.to_string().contains("2 outputs for 3 items"),
        "{error}"
    );
}

#[transform(batch = 2)]
fn keys(_: &[u64], #[context] cx: &Context) -> Vec<Key> {
    cx.keys().collect()
}

#[tokio::test(start_paused = true)]
async fn an_items_key_does_not_depend_on_its_batch() {
    let keys = |batch| {
        Pipeline::new(Rig::default().feed(5))
            .then(keys().batch(batch))
            .collect()
    };
    assert_eq!(keys(1).await.unwrap(), keys(3).await.unwrap());
    assert_eq!(
        together(Rig::default()).call(upto(9)).await.unwrap(),
        upto(9)
    );
}

#[tokio::test(start_paused = true)]
async fn each_result_is_remembered_though_batches_are_cut_elsewhere() {
    let (store, first) = (
        Memory::default(),
        Rig::new(Faults::new().poison([1, 6, 7], Transient)),
    );
    let job = |rig: &Rig, batch| {
        let node = singly(rig.clone())
            .remember()
            .batch(batch)
            .concurrency(4)
            .item_retry(retries(1000));
        input(12)
            .then(node)
            .to(rig.store())
            .checkpoint(Checkpoint::in_store(store.clone()))
            .run()
    };
    timeout(ms(500), job(&first, 4)).await.unwrap_err();

    let second = Rig::default();
    job(&second, 5).await.unwrap();
    assert_eq!(second.seen.batches.values(), [&[1][..], &[6, 7]]);
    assert_eq!(second.rows(), upto(12));
}
