//! `#[join]`.

use std::collections::HashSet;
use std::io;

use steadline::Settlement::{Abandoned, Settled};
use steadline::Verdict::*;
use steadline::testing::Faults;
use steadline::{Context, Key, Pipeline, RunErrorKind, join};

use crate::rig::*;

/// A pair is written as `left * 100 + right`.
#[join]
async fn inner(left: &u64, right: &u64, faults: &Faults) -> io::Result<u64> {
    let pair = left * 100 + right;
    Ok(faults.call(pair, async { pair }).await?)
}

#[join]
fn outer(left: &u64, right: Option<&u64>, #[context] cx: &Context) -> (u64, Option<u64>, Key) {
    (*left, right.copied(), cx.key())
}

fn last_digit(item: &u64) -> u64 {
    item % 10
}

fn rights() -> Pipeline<u64> {
    Pipeline::iter([21, 13, 11, 19])
}

#[tokio::test(start_paused = true)]
async fn an_inner_join_gives_every_pair_in_the_order_of_the_left() {
    let rig = Rig::default();
    let joined = numbers(4).join(rights(), last_digit, last_digit, inner(Faults::new()));
    let report = rig.run(joined).await.unwrap();
    assert_eq!(rig.rows(), [121, 111, 313]);
    assert_eq!(counts(&report, "inner"), [8, 5, 3, 0, 0]);
}

#[tokio::test(start_paused = true)]
async fn a_left_join_keeps_items_with_no_partner_and_each_call_has_its_own_key() {
    let joined = numbers(3).join(rights(), last_digit, last_digit, outer());
    let rows = joined.collect().await.unwrap();
    let pairs: Vec<_> = rows.iter().map(|row| (row.0, row.1)).collect();
    assert_eq!(pairs, [(0, None), (1, Some(21)), (1, Some(11)), (2, None)]);
    assert_eq!(
        rows.iter().map(|row| row.2).collect::<HashSet<_>>().len(),
        4
    );
}

#[tokio::test(start_paused = true)]
async fn both_sides_can_come_from_one_source() {
    let [left, right] = numbers(20_000).broadcast();
    let joined = left.join(right, |&item| item, |&item| item + 1, outer());
    let rows = joined.collect().await.unwrap();
    assert_eq!(rows.len(), 20_000);
    assert!(
        (0..)
            .zip(rows)
            .all(|(item, row)| (row.0, row.1) == (item, item.checked_sub(1)))
    );
}

#[tokio::test(start_paused = true)]
async fn a_long_left_side_is_not_held() {
    let slow = Rig::with_source(Faults::new().latency(secs(1)));
    let join = outer().max_state(2);
    let joined = numbers(20_000).join(Pipeline::new(slow.feed(2)), last_digit, last_digit, join);
    assert_eq!(joined.collect().await.unwrap().len(), 20_000);
}

#[tokio::test(start_paused = true)]
async fn a_right_side_past_the_bound_fails_clearly() {
    let joined = numbers(1).join(rights(), last_digit, last_digit, outer().max_state(3));
    let error = joined.collect().await.unwrap_err();
    assert_eq!(error.kind(), RunErrorKind::StateLimit);
    assert_eq!(
        error.to_string(),
        "`outer` would hold more than 3 items; raise its `max_state`, or put the smaller input on the right"
    );
}

#[tokio::test(start_paused = true)]
async fn a_failed_right_side_gives_no_false_absence() {
    let (rig, right) = (
        Rig::default(),
        Rig::with_source(Faults::new().poison([1], Fatal)),
    );
    let joined = numbers(3).join(
        Pipeline::new(right.feed(3)),
        last_digit,
        last_digit,
        outer(),
    );
    rig.run(joined.map(|row| row.0)).await.unwrap_err();
    assert_eq!((rig.rows(), right.tokens(Abandoned)), (vec![], vec![0]));
}

#[tokio::test(start_paused = true)]
async fn an_item_of_either_side_is_settled_only_when_all_its_pairs_are_written() {
    let (left, right) = (
        Rig::with_sink(Faults::new().poison([1101], Fatal)),
        Rig::default(),
    );
    let [lefts, rights] = [left.feed(12), right.feed(3)].map(Pipeline::new);
    let joined = lefts.join(rights, last_digit, last_digit, inner(Faults::new()));
    left.run(joined).await.unwrap_err();

    assert_eq!(left.rows(), [0, 101, 202, 1000]);
    assert_eq!(
        (left.tokens(Settled), left.tokens(Abandoned)),
        (upto(11), vec![11])
    );
    assert_eq!(
        (right.tokens(Settled), right.tokens(Abandoned)),
        (vec![0, 2], vec![1])
    );
}

#[tokio::test(start_paused = true)]
async fn a_left_item_whose_call_fails_gives_none_of_its_pairs() {
    let rig = Rig::default();
    let join = inner(Faults::new().poison([111], Permanent)).dead_letters(rig.review());
    rig.run(numbers(4).join(rights(), last_digit, last_digit, join))
        .await
        .unwrap();
    assert_eq!((rig.rows(), rig.letters()), (vec![313], vec![1]));
}
