//! `each_part`: an item is taken apart, and put together again.

use steadline::Verdict::*;
use steadline::checkpoint::Checkpoint;
use steadline::testing::Faults;
use steadline::{OnItemFailure, Pipeline, RunErrorKind, Settlement, sink};
use tokio::time::timeout;

use crate::journal::Memory;
use crate::resume::input;
use crate::rig::*;

/// Item 2 has the parts 20 and 21, and every fourth item has none.
fn split(item: u64) -> (u64, Vec<u64>) {
    (
        item,
        Vec::from_iter((0..item % 4).map(|part| item * 10 + part)),
    )
}

fn wholes(items: impl IntoIterator<Item = u64>) -> Vec<(u64, Vec<u64>)> {
    items.into_iter().map(split).collect()
}

#[tokio::test(start_paused = true)]
async fn wholes_and_parts_keep_their_order_however_the_calls_end() {
    let rig = Rig::new(Faults::new().latency(ms(3)).randomly(0.2, 1, Transient));
    let node = rig.echo().concurrency(16).ordered(false).item_retry(20);
    let items = Pipeline::new(rig.feed(500))
        .map(split)
        .each_part(|it| it.then(node));
    assert_eq!(items.collect().await.unwrap(), wholes(0..500));
    assert_eq!(rig.tokens(Settlement::Settled), upto(500));
}

#[tokio::test(start_paused = true)]
async fn parts_may_be_filtered_flattened_or_taken_apart_again() {
    let items = || Pipeline::iter([3]).map(split);
    let filtered = items().each_part(|it| {
        it.filter(|part| *part != 31)
            .map(|it| vec![it; 2])
            .flatten()
    });
    assert_eq!(
        filtered.collect().await.unwrap(),
        [(3, vec![30, 30, 32, 32])]
    );
    let none = items().each_part(|it| it.filter(|_| false));
    assert_eq!(none.collect().await.unwrap(), [(3, vec![])]);
    let nested = items().each_part(|it| it.map(split).each_part(|it| it));
    assert_eq!(nested.collect().await.unwrap(), [(3, wholes([30, 31, 32]))]);
}

#[tokio::test(start_paused = true)]
async fn a_whole_that_has_lost_a_part_is_left_out_and_settled() {
    let rig = Rig::new(Faults::new().poison([21, 70], Permanent));
    let lettered = Pipeline::new(rig.feed(8))
        .map(split)
        .each_part(|it| it.then(rig.echo().dead_letters(rig.review())));
    assert_eq!(
        lettered.collect().await.unwrap(),
        wholes([0, 1, 3, 4, 5, 6])
    );
    assert_eq!(
        (rig.letters(), rig.tokens(Settlement::Settled)),
        (vec![21, 70], upto(8))
    );

    let skips = || rig.echo().on_item_failure(OnItemFailure::Skip);
    let outer = Pipeline::iter([(0, vec![1, 2]), (1, vec![3])]);
    let nested = outer.each_part(|it| it.map(split).each_part(|it| it.then(skips())));
    assert_eq!(nested.collect().await.unwrap(), [(1, wholes([3]))]);
}

#[tokio::test(start_paused = true)]
async fn a_failure_yields_and_settles_no_whole_that_is_not_complete() {
    let rig = Rig {
        letter_sink: Faults::new().poison([31], Fatal),
        ..Rig::new(Faults::new().poison([31], Permanent))
    };
    let items = Pipeline::new(rig.feed(100))
        .map(split)
        .each_part(|it| it.then(rig.echo().dead_letters(rig.review())));
    rig.run(items.map(|it| it.0)).await.unwrap_err();
    assert_eq!(
        (rig.rows(), rig.tokens(Settlement::Settled)),
        (upto(3), upto(3))
    );
}

#[sink]
fn keep(whole: (u64, Vec<u64>), wholes: &Log<(u64, Vec<u64>)>) {
    wholes.push(whole);
}

#[tokio::test(start_paused = true)]
async fn the_job_resumes_and_buys_no_part_again() {
    let (store, rig, kept) = (
        Memory::default(),
        Rig::new(Faults::new().latency(ms(10))),
        Log::default(),
    );
    let job = || {
        let items = input(1000)
            .map(split)
            .each_part(|it| it.then(rig.echo().remember()));
        items
            .to(keep(kept.clone()))
            .checkpoint(Checkpoint::in_store(store.clone()))
            .run()
    };
    timeout(ms(5500), job()).await.unwrap_err();
    assert!(job().await.unwrap().resumed() > Some(200));

    let mut kept = kept.values();
    kept.sort();
    kept.dedup();
    assert_eq!(kept, wholes(0..1000));
    assert!(rig.service.items().len() <= 1500 + 1);
}

#[tokio::test(start_paused = true)]
async fn a_step_that_mixes_parts_is_refused() {
    type Work = fn(Pipeline<u64>) -> Pipeline<u64>;
    let works: [Work; 4] = [
        |it| it.batch(2, ms(1)).flatten(),
        |it| it.take(1),
        |it| it.merge(numbers(1)),
        |_| numbers(1),
    ];
    for work in works {
        let error = numbers(3)
            .map(split)
            .each_part(work)
            .collect()
            .await
            .unwrap_err();
        assert_eq!(error.kind(), RunErrorKind::Options);
    }
}

#[tokio::test(start_paused = true)]
async fn many_wholes_with_few_parts_pass() {
    let sparse = numbers(50_000).map(|it| (it, Vec::from_iter((it % 20_000 == 0).then_some(it))));
    let rig = Rig::new(Faults::new().latency(secs(1)));
    let all = sparse
        .each_part(|it| it.then(rig.echo()))
        .collect()
        .await
        .unwrap();
    assert_eq!(Vec::from_iter(all.iter().map(|it| it.0)), upto(50_000));
}
