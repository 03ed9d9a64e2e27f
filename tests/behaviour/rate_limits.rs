//! `rate_limit` spaces attempts evenly.

use steadline::Verdict::{Broken, Throttled, Transient};
use steadline::testing::{Fault, Faults};
use steadline::{Backoff, Pipeline, Rate, RateLimiter};

use crate::rig::*;

#[tokio::test(start_paused = true)]
async fn calls_are_evenly_spaced_at_any_concurrency() {
    for concurrency in [1, 8] {
        let rig = Rig::new(Faults::new().latency(ms(5)));
        let echo = rig
            .echo()
            .rate_limit(Rate::per_second(50))
            .concurrency(concurrency);
        rig.run(numbers(4).then(echo)).await.unwrap();
        assert_eq!((&*rig.calls(), rig.now()), ("0@0 1@20 2@40 3@60", 65));
    }
}

#[tokio::test(start_paused = true)]
async fn retries_take_turns_too_and_a_long_pause_earns_no_burst() {
    let rig = Rig {
        source: Faults::new().fail([1], 1, Fault::Slow(secs(60))),
        ..Rig::new(Faults::new().fail([1], 2, Transient))
    };
    let echo = rig
        .echo()
        .item_retry(retries(2).backoff(Backoff::none()))
        .concurrency(8);
    rig.run(Pipeline::new(rig.feed(4)).then(echo.rate_limit(Rate::per_second(50))))
        .await
        .unwrap();
    assert_eq!(rig.calls(), "0@0 1@60000 1@60020 1@60040 2@60060 3@60080");
}

#[tokio::test(start_paused = true)]
async fn neither_a_throttled_wait_nor_an_outage_earns_a_burst() {
    for verdict in [Throttled(Some(secs(1))), Transient] {
        let rig = Rig::new(Faults::new().latency(ms(5)).fail([0], 1, verdict));
        let echo = rig
            .echo()
            .item_retry(retries(1))
            .concurrency(8)
            .circuit_breaker(pause_after(1));
        rig.run(numbers(3).then(echo.rate_limit(Rate::per_second(50))))
            .await
            .unwrap();
        let times: Vec<_> = rig.service.calls().iter().map(|call| call.at).collect();
        assert_eq!(times, [0, 1005, 1025, 1045].map(ms));
    }
}

#[tokio::test(start_paused = true)]
async fn a_rate_above_one_call_a_millisecond_is_reached_and_not_exceeded() {
    let rig = Rig::default();
    rig.run(numbers(5001).then(rig.echo().rate_limit(Rate::per_second(10_000))))
        .await
        .unwrap();
    assert_eq!(rig.now(), 500);
}

#[tokio::test(start_paused = true)]
async fn nodes_and_runs_share_a_limiter() {
    let limiter = RateLimiter::new(Rate::per_second(10));
    let rig = Rig::default();
    let job = || {
        numbers(3)
            .then(rig.echo().rate_limit(&limiter))
            .to(rig.store().rate_limit(&limiter))
    };
    tokio::try_join!(job().run(), job().run()).unwrap();

    let calls = rig.service.calls().into_iter().chain(rig.sink.calls());
    let mut times: Vec<_> = calls.map(|call| call.at).collect();
    times.sort();
    assert_eq!(
        times,
        (0..12).map(|turn| ms(100 * turn)).collect::<Vec<_>>()
    );
}

#[tokio::test(start_paused = true)]
async fn a_turn_is_not_saved_across_a_restart() {
    let rig = Rig::new(Faults::new().latency(ms(5)).fail([0], 1, Broken));
    let echo = rig.echo().concurrency(8).node_restart(restarts(1));
    rig.run(numbers(3).then(echo.rate_limit(Rate::per_second(10))))
        .await
        .unwrap();
    assert_eq!(rig.calls(), "0@0 0@1005 1@1105 2@1205");
}
