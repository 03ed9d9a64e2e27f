//! `concurrency`, `ordered` and `window`.

use steadline::Verdict::Transient;
use steadline::testing::{Fault, Faults};

use crate::rig::*;

#[tokio::test(start_paused = true)]
async fn a_call_starts_as_soon_as_a_slot_is_free() {
    let rig = Rig::new(
        Faults::new()
            .latency(ms(100))
            .fail([1], 1, Fault::Slow(ms(150))),
    );
    rig.run(numbers(8).then(rig.echo().concurrency(3)))
        .await
        .unwrap();
    assert_eq!(rig.calls(), "0@0 1@0 2@0 3@100 4@100 5@200 6@200 7@250");
}

#[tokio::test(start_paused = true)]
async fn results_keep_their_order_unless_told_otherwise() {
    for (ordered, expected) in [
        (true, "0@100 1@100 2@100 3@300"),
        (false, "2@0 1@50 0@100 3@300"),
    ] {
        let faults = Faults::new()
            .fail([0], 1, Transient)
            .fail([1], 1, Fault::Slow(ms(50)));
        let rig = Rig::new(faults.fail([3], 1, Fault::Slow(ms(300))));
        let echo = rig.echo().item_retry(retries(1)).concurrency(4);
        rig.run(numbers(4).then(echo.ordered(ordered)))
            .await
            .unwrap();
        assert_eq!(timeline(&rig.sink), expected);
    }
}

#[tokio::test(start_paused = true)]
async fn a_full_window_starts_nothing_until_its_first_item_is_delivered() {
    let rig = Rig::new(Faults::new().fail([0], 1, Fault::Slow(secs(1))));
    rig.run(numbers(6).then(rig.echo().concurrency(2).window(4)))
        .await
        .unwrap();
    assert_eq!(rig.calls(), "0@0 1@0 2@0 3@0 4@1000 5@1000");
}

#[tokio::test(start_paused = true)]
async fn a_slow_item_takes_one_place_in_an_unordered_window() {
    let rig = Rig::new(Faults::new().fail([0], 1, Fault::Slow(secs(1))));
    let echo = rig.echo().concurrency(2).window(2).ordered(false);
    rig.run(numbers(5).then(echo)).await.unwrap();
    assert_eq!(rig.calls(), "0@0 1@0 2@0 3@0 4@0");
}

#[tokio::test(start_paused = true)]
async fn the_window_is_64_times_the_concurrency_within_limits() {
    for (concurrency, window) in [(2, 128), (200, 10_000), (10_500, 10_500)] {
        let rig = Rig::new(Faults::new().fail([0], 1, Fault::Slow(secs(1))));
        rig.run(numbers(window + 10).then(rig.echo().concurrency(concurrency)))
            .await
            .unwrap();
        let early = rig
            .service
            .calls()
            .into_iter()
            .filter(|call| call.at < secs(1));
        assert_eq!(early.count() as u64, window);
    }
}

#[tokio::test(start_paused = true)]
async fn an_item_in_backoff_frees_its_slot() {
    let rig = Rig::new(Faults::new().latency(ms(30)).fail([0], 1, Transient));
    let echo = rig.echo().item_retry(retries(1)).concurrency(2);
    rig.run(numbers(6).then(echo)).await.unwrap();
    assert_eq!(rig.calls(), "0@0 1@0 2@30 3@30 4@60 5@60 0@130");
}

#[tokio::test(start_paused = true)]
async fn an_outage_is_not_met_with_a_storm() {
    let rig = Rig::new(Faults::new().down(ms(0)..ms(150)));
    let echo = rig.echo().item_retry(retries(3)).concurrency(2);
    rig.run(numbers(4).then(echo)).await.unwrap();
    assert_eq!(rig.calls(), "0@0 1@0 0@100 1@100 0@200 1@200 2@200 3@200");
}

#[tokio::test(start_paused = true)]
async fn a_sink_writes_concurrently_too() {
    let rig = Rig::with_sink(Faults::new().latency(ms(100)));
    rig.finish(numbers(5).to(rig.store().concurrency(2)))
        .await
        .unwrap();
    assert_eq!(timeline(&rig.sink), "0@0 1@0 2@100 3@100 4@200");
}
