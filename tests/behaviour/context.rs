//! What a call knows about itself, and its idempotency key.

use std::collections::HashSet;
use std::future::ready;

use steadline::Verdict::{self, *};
use steadline::testing::Faults;
use steadline::{Context, Key, Marked, Pipeline, sink, transform};

use crate::rig::*;

#[derive(Clone)]
struct Seen {
    node: String,
    index: u64,
    attempt: u32,
    previous: Option<Verdict>,
    key: Key,
}

#[transform(item_retry = 2, node_restart = 1)]
async fn watch(
    item: &u64,
    faults: &Faults,
    log: Log<Seen>,
    #[context] cx: &Context,
) -> Result<u64, Marked> {
    log.push(Seen {
        node: cx.node().to_owned(),
        index: cx.index(),
        attempt: cx.attempt(),
        previous: cx.previous_error().map(|error| error.verdict()),
        key: cx.key(),
    });
    faults.call(*item, ready(*item)).await
}

#[tokio::test(start_paused = true)]
async fn a_call_knows_its_node_index_attempt_and_previous_error_and_keeps_its_key() {
    let log = Log::default();
    let faults = Faults::new().fail([11], 1, Refused).fail([11], 1, Broken);
    Pipeline::iter(10..13)
        .then(watch(faults, log.clone()))
        .collect()
        .await
        .unwrap();

    let calls = log.values();
    let seen: Vec<_> = calls
        .iter()
        .map(|it| (it.index, it.attempt, it.previous))
        .collect();
    assert_eq!(
        seen,
        [
            (0, 1, None),
            (1, 1, None),
            (1, 2, Some(Refused)),
            (1, 1, Some(Broken)),
            (2, 1, None)
        ]
    );
    assert_eq!([calls[2].key, calls[3].key], [calls[1].key; 2]);
    assert_eq!(calls[0].node, "watch");
}

async fn keys(pipeline: Pipeline<u64>, name: &'static str) -> Vec<Key> {
    let log = Log::default();
    pipeline
        .then(watch(Faults::new(), log.clone()).name(name))
        .collect()
        .await
        .unwrap();
    log.values().iter().map(|seen| seen.key).collect()
}

fn assert_distinct(keys: &[Vec<Key>], count: usize) {
    assert_eq!(keys.iter().flatten().collect::<HashSet<_>>().len(), count);
}

#[tokio::test(start_paused = true)]
async fn a_key_follows_the_identity_of_its_item_into_another_run() {
    let rig = Rig::default();
    let whole = keys(Pipeline::new(rig.feed(5)), "charge").await;
    let resumed = keys(
        Pipeline::new(rig.feed(5)).filter(|&item| item >= 3),
        "charge",
    )
    .await;
    assert_eq!(resumed, whole[3..]);

    let other_node = keys(Pipeline::new(rig.feed(5)), "refund").await;
    assert_distinct(&[whole, other_node], 10);
}

/// Keys are stored by the other side, so a change in how they are derived would repeat writes.
#[tokio::test(start_paused = true)]
async fn a_key_is_the_same_in_every_version() {
    let keys = keys(Pipeline::new(Rig::default().feed(1)), "charge").await;
    assert_eq!(keys[0].to_string(), "cfdff376-5edb-8da8-8470-2771badf06b7");
}

#[tokio::test(start_paused = true)]
async fn each_part_of_a_flattened_item_has_a_lasting_key_of_its_own() {
    let rig = Rig::default();
    let parts = |from| {
        Pipeline::new(rig.feed(3))
            .filter(move |&it| it >= from)
            .map(|_| vec![7; 4])
            .flatten()
    };
    let whole = keys(parts(0), "charge").await;
    assert_eq!(keys(parts(2), "charge").await, whole[8..]);
    assert_distinct(&[whole], 12);
}

#[tokio::test(start_paused = true)]
async fn with_no_identity_a_key_is_unique_to_its_run_even_with_a_seed() {
    let run = || keys(numbers(100).seed(1), "charge");
    assert_distinct(&[run().await, run().await], 200);
}

#[sink(batch = 2)]
fn keyed(_rows: &[u64], log: Log<Key>, #[context] cx: &Context) {
    log.push(cx.key());
}

#[tokio::test(start_paused = true)]
async fn the_key_of_a_batch_stands_for_exactly_its_items() {
    let (rig, log) = (Rig::default(), Log::default());
    for items in [3, 4] {
        rig.finish(Pipeline::new(rig.feed(items)).to(keyed(log.clone()).at_least_once()))
            .await
            .unwrap();
    }
    let keys = log.values();
    assert_eq!(keys[0], keys[2]);
    assert_distinct(&[keys], 3);
}
