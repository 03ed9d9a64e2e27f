//! `when_open = pause`: an outage costs time, not items, and poison is told apart from it.

use steadline::OnItemFailure::Skip;
use steadline::Verdict::*;
use steadline::testing::{Fault, Faults};
use steadline::{Breaker, BreakerState, CircuitBreaker, Pipeline, RunErrorKind, WhenOpen};

use crate::rig::*;

/// One item at a time, with one retry each, and dead letters.
fn lettering(rig: &Rig, items: u64, breaker: impl Into<Breaker>) -> Pipeline<u64> {
    let echo = rig.echo().item_retry(retries(1)).circuit_breaker(breaker);
    numbers(items).then(echo.dead_letters(rig.review()))
}

#[tokio::test(start_paused = true)]
async fn an_outage_of_minutes_costs_no_item_and_few_calls() {
    for concurrency in [1, 8] {
        for fate in ["fail", "skip", "dead_letter"] {
            let rig = Rig::new(Faults::new().latency(secs(1)).down(secs(10)..secs(240)));
            let breaker = CircuitBreaker::DEFAULT.when_open(WhenOpen::Pause);
            let echo = rig.echo().concurrency(concurrency).circuit_breaker(breaker);
            let pipeline = match fate {
                "fail" => numbers(200).then(echo),
                "skip" => numbers(200).then(echo.on_item_failure(Skip)),
                _ => numbers(200).then(echo.dead_letters(rig.review())),
            };
            rig.run(pipeline.seed(1)).await.unwrap();

            assert_eq!(rig.rows(), upto(200));
            // The calls that opened it, and probes that grow further apart.
            let failed = rig.service.calls().len() - 200;
            assert!(failed < 45, "{concurrency} {fate} {failed}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn with_concurrency_1_and_fail_a_held_item_goes_again_itself() {
    let rig = Rig::new(Faults::new().down(ms(0)..ms(2500)));
    let echo = rig
        .echo()
        .item_retry(retries(1))
        .circuit_breaker(pause_after(3));
    rig.run(numbers(3).then(echo)).await.unwrap();

    assert_eq!(
        rig.calls(),
        "0@0 0@100 0@200 0@1200 0@2200 0@3200 1@3200 2@3200"
    );
    assert_eq!(
        rig.breaker(),
        "open@200 probing@1200 open@1200 probing@2200 open@2200 probing@3200 closed@3200"
    );
}

#[tokio::test(start_paused = true)]
async fn with_no_other_item_a_held_one_goes_again_after_its_backoff() {
    let rig = Rig::new(Faults::new().fail([0], 4, Transient));
    rig.run(lettering(&rig, 1, pause_after(9))).await.unwrap();
    assert_eq!(
        (&*rig.calls(), rig.rows()),
        ("0@0 0@100 0@200 0@300 0@400", vec![0])
    );
}

#[tokio::test(start_paused = true)]
async fn only_a_failure_that_counts_and_can_be_repeated_is_held() {
    for verdict in VERDICTS {
        let rig = Rig::new(Faults::new().fail([0], 2, verdict));
        _ = rig.run(lettering(&rig, 1, pause_after(9))).await;
        let expected = match verdict {
            Refused | Transient | Throttled(_) | Exhausted => ("0@0 0@100 0@200", vec![]),
            Unusable => ("0@0 0@100", vec![0]),
            Permanent | Unknown => ("0@0", vec![0]),
            _ => ("0@0", vec![]),
        };
        assert_eq!((&*rig.calls(), rig.letters()), expected, "{verdict}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_poison_item_at_the_head_of_a_full_window_does_not_stall_the_node() {
    let rig = Rig::new(Faults::new().poison([0], Transient));
    let echo = rig.echo().item_retry(retries(1)).concurrency(2).window(3);
    let echo = echo
        .circuit_breaker(pause_after(3))
        .dead_letters(rig.review());
    rig.run(numbers(5).then(echo)).await.unwrap();
    assert_eq!(rig.calls(), "0@0 1@0 2@0 0@100 0@200 3@200 4@200");
}

#[tokio::test(start_paused = true)]
async fn only_failures_that_follow_a_success_count_against_an_item() {
    let rig = Rig {
        source: Faults::new().fail([1], 1, Fault::Slow(ms(150))),
        ..Rig::new(Faults::new().poison([0], Transient))
    };
    let echo = rig
        .echo()
        .item_retry(retries(2))
        .concurrency(2)
        .circuit_breaker(pause_after(9));
    rig.run(Pipeline::new(rig.feed(2)).then(echo.dead_letters(rig.review())))
        .await
        .unwrap();

    assert_eq!(rig.calls(), "0@0 0@100 1@150 0@200 0@300 0@400");
    assert_eq!(rig.seen.letters.values()[0].attempts, 5);
}

#[tokio::test(start_paused = true)]
async fn after_max_pause_a_lone_item_is_a_dead_letter_and_the_breaker_closes() {
    let rig = Rig::new(Faults::new().poison([0], Transient));
    let breaker = Breaker::new(pause_after(3));
    rig.run(lettering(&rig, 1, &breaker)).await.unwrap();

    assert_eq!(timeline(&rig.letter_sink), "0@5500");
    assert_eq!(breaker.state(), BreakerState::Closed);
}

#[tokio::test(start_paused = true)]
async fn after_max_pause_the_node_fails_if_several_items_wait() {
    for (items, concurrency) in [(2, 1), (2, 8), (500, 1), (500, 8)] {
        let rig = Rig::new(Faults::new().down(ms(0)..secs(60)));
        let echo = rig
            .echo()
            .concurrency(concurrency)
            .circuit_breaker(pause_after(3));
        let pipeline = numbers(items).then(echo.dead_letters(rig.review()));
        let error = rig.run(pipeline).await.unwrap_err();

        assert_eq!(
            (error.kind(), rig.now()),
            (RunErrorKind::PausedTooLong, 5500)
        );
        assert!(rig.letters().is_empty());
    }
}

#[tokio::test(start_paused = true)]
async fn an_outage_that_ends_between_the_last_probe_and_max_pause_fails_nothing() {
    for concurrency in [1, 8] {
        let rig = Rig::new(Faults::new().down(ms(0)..ms(5499)));
        let echo = rig
            .echo()
            .concurrency(concurrency)
            .circuit_breaker(pause_after(3));
        rig.run(numbers(20).then(echo.dead_letters(rig.review())))
            .await
            .unwrap();
        assert_eq!(rig.rows(), upto(20));
    }
}

#[tokio::test(start_paused = true)]
async fn with_concurrency_1_it_looks_ahead_once_and_then_waits_with_the_oldest() {
    let rig = Rig::new(Faults::new().down(ms(0)..ms(2500)));
    rig.run(lettering(&rig, 5, pause_after(3))).await.unwrap();
    assert_eq!(
        rig.calls(),
        "0@0 0@100 0@200 1@200 0@300 0@1300 0@2300 0@3300 1@3300 2@3300 3@3300 4@3300"
    );
}

#[tokio::test(start_paused = true)]
async fn with_concurrency_1_the_success_of_a_later_item_sets_the_earlier_ones_aside() {
    let rig = Rig::new(Faults::new().poison([0], Transient));
    rig.run(lettering(&rig, 3, pause_after(3))).await.unwrap();
    assert_eq!(rig.calls(), "0@0 0@100 0@200 1@200 2@200");
    assert_eq!((rig.rows(), rig.letters()), (vec![1, 2], vec![0]));
}

#[tokio::test(start_paused = true)]
async fn a_probe_is_an_untried_item_if_there_is_one() {
    let rig = Rig::new(Faults::new().latency(ms(10)).down(ms(0)..ms(1500)));
    let echo = rig.echo().concurrency(2).item_retry(retries(1));
    rig.run(numbers(4).then(echo.circuit_breaker(pause_after(1))))
        .await
        .unwrap();
    assert_eq!(rig.calls(), "0@0 1@0 2@1010 3@2020 0@2030 1@2030 2@2040");
}

#[tokio::test(start_paused = true)]
async fn after_max_pause_nothing_is_skipped() {
    let rig = Rig::new(Faults::new().poison([0], Transient));
    let echo = rig.echo().item_retry(retries(1)).on_item_failure(Skip);
    let error = rig
        .run(numbers(1).then(echo.circuit_breaker(pause_after(3))))
        .await
        .unwrap_err();
    assert_eq!(
        (error.kind(), rig.now()),
        (RunErrorKind::PausedTooLong, 5500)
    );
}

#[tokio::test(start_paused = true)]
async fn a_probe_that_hangs_is_cut_off_30_seconds_after_max_pause() {
    let rig = Rig::new(
        Faults::new()
            .fail([0], 1, Transient)
            .poison([0], Fault::Hang),
    );
    let echo = rig
        .echo()
        .item_retry(retries(1))
        .circuit_breaker(pause_after(1));
    let error = rig.run(numbers(1).then(echo)).await.unwrap_err();

    assert_eq!(rig.calls(), "0@0 0@1000");
    assert_eq!(
        (error.kind(), rig.now()),
        (RunErrorKind::PausedTooLong, 35_500)
    );
}

#[tokio::test(start_paused = true)]
async fn an_item_whose_last_call_was_cut_off_is_not_set_aside() {
    let faults = Faults::new().fail([0], 1, Transient);
    let rig = Rig::new(faults.poison([0], Fault::Hang));
    let error = rig.run(lettering(&rig, 1, pause_after(1))).await;
    assert_eq!(error.unwrap_err().kind(), RunErrorKind::PausedTooLong);
    assert_eq!(rig.letters(), [0; 0]);
}

#[tokio::test(start_paused = true)]
async fn max_pause_is_counted_afresh_for_each_outage() {
    let rig = Rig::new(Faults::new().latency(ms(10)).fail([0, 1, 2], 5, Transient));
    let echo = rig
        .echo()
        .item_retry(retries(1))
        .circuit_breaker(pause_after(1));
    rig.run(numbers(3).then(echo)).await.unwrap();
    assert_eq!((rig.rows(), rig.now()), (upto(3), 3 * 5060));
}

#[tokio::test(start_paused = true)]
async fn a_poison_item_costs_max_pause_at_most_while_the_source_is_idle() {
    let rig = Rig {
        source: Faults::new().fail([1], 1, Fault::Slow(secs(3600))),
        ..Rig::new(Faults::new().poison([0], Transient))
    };
    let echo = rig
        .echo()
        .item_retry(retries(1))
        .circuit_breaker(pause_after(3));
    rig.run(Pipeline::new(rig.feed(2)).then(echo.dead_letters(rig.review())))
        .await
        .unwrap();
    assert_eq!(
        (&*timeline(&rig.letter_sink), &*timeline(&rig.sink)),
        ("0@8500", "1@3600000")
    );
}

#[tokio::test(start_paused = true)]
async fn a_call_that_began_before_another_succeeded_does_not_count_against_its_item() {
    let rig = Rig {
        source: Faults::new().fail([1], 1, Fault::Slow(ms(500))),
        ..Rig::new(
            Faults::new()
                .fail([0], 1, Transient)
                .fail([0], 1, Fault::Hang),
        )
    };
    let echo = rig
        .echo()
        .item_retry(retries(0))
        .timeout(secs(1))
        .concurrency(2);
    rig.run(Pipeline::new(rig.feed(2)).then(echo.circuit_breaker(pause_after(9))))
        .await
        .unwrap();
    assert_eq!(
        (&*rig.calls(), rig.rows()),
        ("0@0 0@100 1@500 0@1200", upto(2))
    );
}

#[tokio::test(start_paused = true)]
async fn max_pause_bounds_a_hold_even_if_the_breaker_never_opens() {
    let rig = Rig::new(Faults::new().fail([0], 200, Transient));
    rig.run(lettering(&rig, 1, pause_after(1000)))
        .await
        .unwrap();
    assert_eq!(
        (&*rig.breaker(), &*timeline(&rig.letter_sink)),
        ("", "0@5500")
    );
}

#[tokio::test(start_paused = true)]
async fn an_item_that_comes_after_the_last_probe_does_not_make_poison_an_outage() {
    for (failing, arrives, letters) in [(0..1, 5500, vec![0]), (0..9, 4500, vec![])] {
        let rig = Rig {
            source: Faults::new().fail([1], 1, Fault::Slow(ms(arrives))),
            ..Rig::new(Faults::new().poison(failing, Transient))
        };
        let echo = rig.echo().item_retry(retries(1));
        let echo = echo.circuit_breaker(pause_after(3));
        let pipeline = Pipeline::new(rig.feed(3)).then(echo.dead_letters(rig.review()));
        let result = rig.run(pipeline).await;
        assert_eq!((result.is_ok(), rig.letters()), (letters == [0], letters));
    }
}
