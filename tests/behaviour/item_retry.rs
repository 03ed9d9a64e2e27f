//! Which failures are repeated, how often, and how far apart.

use std::time::Duration;

use steadline::Verdict::*;
use steadline::testing::{EventKind, Faults};
use steadline::{Backoff, ItemRetry, Jitter, OnItemFailure, RunErrorKind};

use crate::rig::*;

#[tokio::test(start_paused = true)]
async fn by_default_an_item_gets_three_retries_with_full_jitter_from_200_ms() {
    let rig = Rig::new(Faults::new().poison([1], Transient));
    let error = rig
        .run(numbers(3).then(rig.echo()).seed(1))
        .await
        .unwrap_err();

    assert_eq!(rig.service.items(), [0, 1, 1, 1, 1]);
    assert_eq!((error.index(), error.attempts()), (Some(1), 4));
    assert_eq!(error.report().node("echo").unwrap().retries, 3);
    let delays = rig.delays(EventKind::Retry);
    assert!(delays[0] < ms(200) && delays[1] < ms(400) && delays[2] < ms(800));
}

#[tokio::test(start_paused = true)]
async fn only_failures_that_may_pass_are_retried() {
    for verdict in VERDICTS {
        let rig = Rig::new(Faults::new().fail([0], 1, verdict));
        let result = rig
            .run(numbers(1).then(rig.echo().item_retry(retries(3))))
            .await;
        if matches!(verdict, Refused | Transient | Throttled(_) | Unusable) {
            assert_eq!((&*rig.calls(), rig.rows()), ("0@0 0@100", vec![0]));
        } else {
            assert_eq!(
                (&*rig.calls(), result.unwrap_err().verdict()),
                ("0@0", verdict)
            );
        }
    }
}

#[tokio::test(start_paused = true)]
async fn with_concurrency_1_an_item_has_its_outcome_before_the_next_starts() {
    let rig = Rig::new(Faults::new().fail([1], 2, Transient).poison([2], Refused));
    let echo = rig
        .echo()
        .item_retry(retries(2))
        .no_circuit_breaker()
        .on_item_failure(OnItemFailure::Skip);
    rig.run(numbers(4).then(echo)).await.unwrap();

    assert_eq!(rig.calls(), "0@0 1@0 1@100 1@200 2@200 2@300 2@400 3@400");
    assert_eq!(rig.rows(), [0, 1, 3]);
}

#[tokio::test(start_paused = true)]
async fn off_means_one_attempt() {
    let rig = Rig::new(Faults::new().fail([0], 1, Transient));
    let result = rig
        .run(numbers(1).then(rig.echo().item_retry(ItemRetry::OFF)))
        .await;
    assert_eq!((&*rig.calls(), result.unwrap_err().attempts()), ("0@0", 1));
}

/// The milliseconds between the calls of an item that always fails.
async fn gaps(retry: ItemRetry) -> Vec<u128> {
    let rig = Rig::new(Faults::new().poison([0], Transient));
    let echo = rig.echo().item_retry(retry.jitter(Jitter::None));
    rig.run(numbers(1).then(echo)).await.unwrap_err();
    let calls = rig.service.calls();
    calls
        .windows(2)
        .map(|it| (it[1].at - it[0].at).as_millis())
        .collect()
}

#[tokio::test(start_paused = true)]
async fn each_backoff_keeps_its_schedule() {
    let exponential = Backoff::exponential(ms(100));
    let squares = Backoff::custom(|repeat| ms(10) * repeat * repeat);
    for (backoff, expected) in [
        (exponential, [100, 200, 400, 800, 1600]),
        (
            exponential.factor(3.0).max(secs(1)),
            [100, 300, 900, 1000, 1000],
        ),
        (
            Backoff::linear(ms(100)).max(ms(350)),
            [100, 200, 300, 350, 350],
        ),
        (Backoff::constant(secs(60)), [60_000; 5]),
        (Backoff::none(), [0; 5]),
        (squares, [10, 40, 90, 160, 250]),
        (squares.max(ms(100)), [10, 40, 90, 100, 100]),
    ] {
        assert_eq!(gaps(ItemRetry::new(5).backoff(backoff)).await, expected);
    }
}

#[tokio::test(start_paused = true)]
async fn the_built_in_backoff_doubles_up_to_30_seconds() {
    assert_eq!(
        gaps(ItemRetry::new(10)).await,
        [
            200, 400, 800, 1600, 3200, 6400, 12_800, 25_600, 30_000, 30_000
        ]
    );
}

#[test]
fn no_count_of_attempts_overflows_the_cap() {
    for backoff in [
        Backoff::exponential(secs(1)),
        Backoff::exponential(secs(1)).factor(f64::MAX),
        Backoff::linear(secs(1)),
    ] {
        for repeat in [64, 1100, u32::MAX] {
            assert_eq!(backoff.delay(repeat), secs(30));
        }
    }
    assert_eq!(Backoff::linear(Duration::MAX).delay(2), Duration::MAX);
    assert_eq!(Backoff::exponential(ms(0)).delay(u32::MAX), ms(0));
}

/// The second delay of each of 200 items, sorted. Before the cap of a second it would be 100.
async fn jittered(jitter: Jitter, seed: Option<u64>, concurrency: usize) -> Vec<Duration> {
    let rig = Rig::new(Faults::new().fail(0..200, 2, Transient));
    let backoff = Backoff::exponential(secs(1)).factor(100.0).max(secs(1));
    let echo = rig
        .echo()
        .item_retry(ItemRetry::new(2).backoff(backoff).jitter(jitter));
    let mut pipeline = numbers(200).then(echo.concurrency(concurrency));
    if let Some(seed) = seed {
        pipeline = pipeline.seed(seed);
    }
    rig.run(pipeline).await.unwrap();
    let retries = rig.seen.events.of(EventKind::Retry).into_iter();
    let second = retries.filter(|event| event.attempt == Some(2));
    let mut delays: Vec<_> = second.filter_map(|event| event.delay).collect();
    delays.sort();
    delays
}

#[tokio::test(start_paused = true)]
async fn jitter_spreads_the_capped_delay_evenly() {
    for (jitter, least) in [(Jitter::Full, 0), (Jitter::Equal, 500)] {
        let delays = jittered(jitter, Some(7), 8).await;
        let tenth = |count: u64| ms(least + (1000 - least) * count / 10);
        assert!((tenth(0)..tenth(1)).contains(&delays[0]), "{delays:?}");
        assert!((tenth(4)..tenth(6)).contains(&delays[100]), "{delays:?}");
        assert!((tenth(9)..=tenth(10)).contains(&delays[199]), "{delays:?}");
    }
    assert_eq!(jittered(Jitter::None, None, 8).await, [secs(1); 200]);
}

#[tokio::test(start_paused = true)]
async fn a_seed_fixes_the_jitter_at_any_concurrency() {
    let seeded = jittered(Jitter::Full, Some(1), 1).await;
    assert_eq!(seeded, jittered(Jitter::Full, Some(1), 16).await);
    assert_ne!(seeded, jittered(Jitter::Full, Some(2), 1).await);
    assert_ne!(
        jittered(Jitter::Full, None, 1).await,
        jittered(Jitter::Full, None, 1).await
    );
}

#[tokio::test(start_paused = true)]
async fn a_throttled_wait_is_the_least_delay_and_the_backoff_is_still_a_floor() {
    for (wait, expected) in [
        (Some(secs(7)), 7000),
        (Some(secs(300)), 300_000),
        (Some(ms(30)), 100),
        (Some(ms(0)), 100),
        (None, 100),
    ] {
        let rig = Rig::new(Faults::new().fail([0], 1, Throttled(wait)));
        rig.run(numbers(1).then(rig.echo().item_retry(retries(1))))
            .await
            .unwrap();
        assert_eq!(rig.calls(), format!("0@0 0@{expected}"));
        assert_eq!(rig.delays(EventKind::Retry), [ms(expected)]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_throttled_wait_holds_back_other_items_and_their_retries() {
    let faults = Faults::new().fail([0], 1, Transient);
    let rig = Rig::new(
        faults
            .fail([1], 1, Throttled(Some(secs(2))))
            .latency(ms(10)),
    );
    let echo = rig.echo().item_retry(retries(1)).concurrency(3);
    rig.run(numbers(4).then(echo)).await.unwrap();
    assert_eq!(rig.calls(), "0@0 1@0 2@0 0@2010 1@2017 3@2023");
}

struct ShedLoad;

impl steadline::Policy for ShedLoad {
    async fn decide_item(&self, _: &steadline::ItemFailure) -> steadline::ItemDecision {
        steadline::ItemDecision::Skip
    }
}

#[tokio::test(start_paused = true)]
async fn a_throttled_wait_is_obeyed_even_if_its_item_is_skipped() {
    let rig = Rig::new(Faults::new().poison([0], Throttled(Some(secs(2)))));
    let echo = rig.echo().policy(ShedLoad);
    rig.run(numbers(2).then(echo)).await.unwrap();
    assert_eq!(rig.calls(), "0@0 1@2000");
}

#[tokio::test(start_paused = true)]
async fn a_wait_over_max_wait_fails_the_node_at_once_and_is_in_the_error() {
    for wait in [ms(5_400_001), secs(14 * 24 * 3600), Duration::MAX] {
        let rig = Rig::new(Faults::new().fail([0], 1, Throttled(Some(wait))));
        let echo = rig.echo().node_restart(3).policy(Answers::stubborn());
        let error = rig
            .run(numbers(2).then(echo.dead_letters(rig.review())))
            .await
            .unwrap_err();

        assert_eq!(
            (&*rig.calls(), rig.now(), rig.letters()),
            ("0@0", 0, vec![])
        );
        assert_eq!(error.kind(), RunErrorKind::LongWait);
        assert_eq!(error.verdict(), Throttled(Some(wait)));
        assert!(error.to_string().contains(&format!("{wait:?}")), "{error}");
    }
}
