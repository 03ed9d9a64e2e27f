//! When a breaker opens and closes, and what a refusal does.

use steadline::OnItemFailure::Skip;
use steadline::Verdict::*;
use steadline::testing::{Fault, Faults};
use steadline::{Breaker, BreakerState, CircuitBreaker, Pipeline, RunErrorKind};
use tokio::time::{sleep, timeout};

use crate::rig::*;

/// Tries each item once, and skips those that fail.
fn once_each(rig: &Rig, items: u64, breaker: impl Into<Breaker>) -> Pipeline<u64> {
    let echo = rig.echo().item_retry(0).on_item_failure(Skip);
    numbers(items).then(echo.circuit_breaker(breaker))
}

#[tokio::test(start_paused = true)]
async fn by_default_five_failures_in_a_row_open_it_and_fail_the_node() {
    let rig = Rig::new(Faults::new().poison([0], Transient));
    let echo = rig
        .echo()
        .item_retry(retries(9))
        .circuit_breaker(CircuitBreaker::DEFAULT);
    let error = rig.run(numbers(2).then(echo)).await.unwrap_err();

    assert_eq!(rig.calls(), "0@0 0@100 0@200 0@300 0@400");
    assert_eq!(
        (&*rig.breaker(), error.kind()),
        ("open@400", RunErrorKind::BreakerOpen)
    );
}

#[tokio::test(start_paused = true)]
async fn only_verdicts_that_may_mean_an_outage_count() {
    for verdict in VERDICTS {
        let rig = Rig::new(Faults::new().poison([0], verdict));
        _ = rig.run(once_each(&rig, 1, fail_after(1))).await;
        let counted = matches!(verdict, Refused | Transient | Exhausted | Unknown);
        assert_eq!(
            rig.breaker(),
            if counted { "open@0" } else { "" },
            "{verdict}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_success_ends_the_streak() {
    let rig = Rig::new(Faults::new().poison([0, 1, 3, 4, 6, 7], Transient));
    rig.run(once_each(&rig, 9, fail_after(3))).await.unwrap();
    assert_eq!((&*rig.breaker(), rig.rows()), ("", vec![2, 5, 8]));
}

#[tokio::test(start_paused = true)]
async fn a_neutral_verdict_leaves_the_streak() {
    let faults = Faults::new()
        .poison([0, 2, 4], Transient)
        .poison([1], Permanent);
    let rig = Rig::new(faults.poison([3], Unusable));
    let error = rig
        .run(once_each(&rig, 9, fail_after(3)))
        .await
        .unwrap_err();
    assert_eq!(
        (rig.service.items(), error.kind()),
        (upto(5), RunErrorKind::BreakerOpen)
    );
}

#[tokio::test(start_paused = true)]
async fn it_opens_at_its_failure_rate_once_it_has_enough_calls() {
    let by_rate = fail_after(100).failure_rate(0.5).min_calls(4);
    for (failing, calls) in [
        (&[0, 2][..], 4),
        (&[0, 1, 2], 4),
        (&[3, 4, 5], 6),
        (&[3, 6, 8], 10),
    ] {
        let rig = Rig::new(Faults::new().poison(failing.iter().copied(), Transient));
        let result = rig.run(once_each(&rig, 10, by_rate)).await;
        assert_eq!(
            (rig.service.items(), result.is_ok()),
            (upto(calls), calls == 10)
        );
    }
}

#[tokio::test(start_paused = true)]
async fn the_rate_forgets_calls_older_than_its_sample() {
    for (sample, calls) in [(secs(10), 104), (secs(600), 110)] {
        let faults = Faults::new().fail([99], 1, Fault::Slow(secs(60)));
        let rig = Rig::new(faults.poison(100..110, Transient));
        let breaker = fail_after(100).failure_rate(0.8).min_calls(5);
        _ = rig.run(once_each(&rig, 110, breaker.sample(sample))).await;
        assert_eq!(rig.service.items(), upto(calls));
    }
}

#[tokio::test(start_paused = true)]
async fn a_refusal_fails_the_node_and_is_not_the_fault_of_the_item() {
    let rig = Rig::new(Faults::new().poison([0], Transient));
    let echo = || {
        rig.echo()
            .item_retry(retries(5))
            .circuit_breaker(fail_after(2))
    };
    for pipeline in [
        numbers(3).then(echo().on_item_failure(Skip)),
        numbers(3).then(echo().dead_letters(rig.review())),
    ] {
        let error = rig.run(pipeline).await.unwrap_err();
        assert_eq!(error.kind(), RunErrorKind::BreakerOpen);
        assert_eq!(counts(error.report(), "echo"), [3, 0, 0, 0, 3]);
    }
}

#[tokio::test(start_paused = true)]
async fn six_failures_that_land_together_open_it_once() {
    let rig = Rig::new(Faults::new().latency(ms(100)).fail(0..6, 1, Transient));
    let echo = rig.echo().item_retry(retries(1)).concurrency(6);
    rig.run(numbers(6).then(echo.circuit_breaker(pause_after(5))))
        .await
        .unwrap();
    assert_eq!(rig.breaker(), "open@100 probing@1100 closed@1200");
}

#[tokio::test(start_paused = true)]
async fn a_call_begun_while_closed_changes_nothing_when_it_ends_while_half_open() {
    for stale in [Fault::Slow(ms(1400)), Fault::Hang] {
        let faults = Faults::new().fail([0], 1, stale).fail([1], 1, Transient);
        let rig = Rig::new(faults.fail([2], 1, Fault::Slow(ms(800))));
        let echo = rig
            .echo()
            .item_retry(retries(1))
            .concurrency(4)
            .timeout(ms(1500));
        rig.run(numbers(4).then(echo.circuit_breaker(pause_after(1))))
            .await
            .unwrap();

        assert_eq!(rig.breaker(), "open@0 probing@1000 closed@1800");
        assert!(
            rig.calls().starts_with("0@0 1@0 2@1000 ") && rig.calls().contains(" 1@1800"),
            "{}",
            rig.calls()
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_neutral_verdict_frees_the_place_of_a_probe() {
    let rig = Rig::new(
        Faults::new()
            .latency(ms(10))
            .fail([0], 1, Transient)
            .poison([0], Permanent),
    );
    let echo = rig.echo().item_retry(retries(1)).on_item_failure(Skip);
    rig.run(numbers(3).then(echo.circuit_breaker(pause_after(1))))
        .await
        .unwrap();

    assert_eq!(rig.calls(), "0@0 0@1010 1@1020 2@1030");
    assert_eq!(rig.breaker(), "open@10 probing@1010 closed@1030");
}

#[tokio::test(start_paused = true)]
async fn probes_and_close_after_set_how_it_closes() {
    let rig = Rig::new(
        Faults::new()
            .fail([0], 1, Transient)
            .poison(1..9, Fault::Slow(ms(100))),
    );
    let breaker = pause_after(1).probes(2).close_after(3);
    let echo = rig
        .echo()
        .item_retry(retries(1))
        .concurrency(8)
        .circuit_breaker(breaker);
    rig.run(numbers(7).then(echo)).await.unwrap();

    assert_eq!(
        rig.calls(),
        "0@0 1@1000 2@1000 3@1100 4@1100 0@1200 5@1200 6@1200"
    );
    assert_eq!(rig.breaker(), "open@0 probing@1000 closed@1200");
}

#[tokio::test(start_paused = true)]
async fn failures_that_span_several_items_and_a_restart_open_it() {
    let rig = Rig::new(Faults::new().fail([1], 1, Broken).poison(0..9, Transient));
    let echo = rig
        .echo()
        .item_retry(0)
        .on_item_failure(Skip)
        .node_restart(restarts(1));
    let error = rig
        .run(numbers(9).then(echo.circuit_breaker(fail_after(3))))
        .await
        .unwrap_err();

    assert_eq!(
        (&*rig.calls(), &*rig.breaker()),
        ("0@0 1@0 1@1000 2@1000", "open@1000")
    );
    assert_eq!(error.kind(), RunErrorKind::BreakerOpen);
}

async fn opened() -> Breaker {
    let (rig, breaker) = (
        Rig::new(Faults::new().poison([0], Transient)),
        Breaker::new(fail_after(1)),
    );
    rig.run(once_each(&rig, 1, &breaker)).await.unwrap();
    assert_eq!(breaker.state(), BreakerState::Open);
    breaker
}

#[tokio::test(start_paused = true)]
async fn runs_share_a_breaker_through_its_handle() {
    let (breaker, rig) = (opened().await, Rig::default());
    let error = rig.run(once_each(&rig, 1, &breaker)).await.unwrap_err();
    assert_eq!(
        (error.kind(), &*rig.calls()),
        (RunErrorKind::BreakerOpen, "")
    );

    sleep(secs(1)).await;
    rig.run(once_each(&rig, 2, &breaker)).await.unwrap();
    assert_eq!(
        (breaker.state(), rig.rows()),
        (BreakerState::Closed, upto(2))
    );
}

#[tokio::test(start_paused = true)]
async fn nodes_share_a_breaker_through_its_handle() {
    let breaker = Breaker::new(pause_after(1));
    let first = Rig::with_source(Faults::new().fail([1], 1, Fault::Slow(ms(500))));
    let second = Rig::new(Faults::new().fail([0], 1, Transient));
    let pipeline = Pipeline::new(first.feed(2))
        .then(first.echo().circuit_breaker(&breaker))
        .then(second.echo().circuit_breaker(&breaker));
    first.run(pipeline).await.unwrap();
    assert_eq!((&*first.calls(), first.rows()), ("0@0 1@1000", upto(2)));
}

#[tokio::test(start_paused = true)]
async fn a_probe_that_is_dropped_or_panics_frees_its_place() {
    for fault in [Fault::Hang, Fault::Panic] {
        let breaker = opened().await;
        sleep(secs(1)).await;
        let rig = Rig::new(Faults::new().fail([0], 1, fault));
        _ = timeout(ms(10), rig.run(once_each(&rig, 1, &breaker))).await;
        assert_eq!(breaker.state(), BreakerState::HalfOpen);

        let next = Rig::default();
        next.run(once_each(&next, 1, &breaker)).await.unwrap();
        assert_eq!(
            (&*next.calls(), breaker.state()),
            ("0@0", BreakerState::Closed)
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_probe_that_hangs_loses_its_place_after_open_for() {
    let breaker = opened().await;
    sleep(secs(1)).await;
    let (stuck, next) = (
        Rig::new(Faults::new().poison([0], Fault::Hang)),
        Rig::default(),
    );
    let hung = tokio::spawn(once_each(&stuck, 1, &breaker).collect());
    sleep(ms(10)).await;

    next.run(once_each(&next, 1, &breaker)).await.unwrap();
    assert_eq!(
        (&*next.calls(), breaker.state()),
        ("0@1000", BreakerState::Closed)
    );
    hung.abort();
}

#[tokio::test(start_paused = true)]
async fn a_poison_item_does_not_open_it_once_a_later_call_has_succeeded() {
    let rig = Rig::new(Faults::new().poison([0], Transient));
    let echo = rig
        .echo()
        .item_retry(retries(4))
        .concurrency(2)
        .circuit_breaker(fail_after(2));
    rig.run(numbers(2).then(echo.dead_letters(rig.review())))
        .await
        .unwrap();

    assert_eq!(rig.calls(), "0@0 1@0 0@100 0@200 0@300 0@400");
    assert_eq!((&*rig.breaker(), rig.letters()), ("", vec![0]));
}

#[tokio::test(start_paused = true)]
async fn a_success_that_began_before_the_first_failure_proves_nothing() {
    let rig = Rig::new(
        Faults::new()
            .fail([0], 1, Fault::Slow(ms(50)))
            .poison([1], Transient),
    );
    let echo = rig
        .echo()
        .item_retry(retries(4))
        .concurrency(2)
        .circuit_breaker(fail_after(2));
    rig.run(numbers(2).then(echo.dead_letters(rig.review())))
        .await
        .unwrap_err();
    assert_eq!(
        (&*rig.calls(), &*rig.breaker()),
        ("0@0 1@0 1@100 1@200", "open@200")
    );
}
