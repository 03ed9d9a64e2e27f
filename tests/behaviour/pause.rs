//! `when_open = pause`: an outage costs time, not items, and poison is told apart from it.

use steadline::OnItemFailure::Skip;
use steadline::Verdict::*;
use steadline::testing::{EventKind, Fault, Faults};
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
            // The calls that opened it, and a probe every 31 seconds.
            let failed = rig.service.calls().len() - 200;
            assert_eq!(failed, concurrency.max(5) + 7, "{concurrency} {fate}");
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
async fn a_probe_is_an_untried_item_or_else_the_one_that_failed_longest_ago() {
    let rig = Rig::new(Faults::new().down(ms(0)..ms(4500)));
    rig.run(lettering(&rig, 3, pause_after(3))).await.unwrap();

    let calls = rig.calls();
    assert!(
        calls.starts_with("0@0 0@100 1@100 2@1100 0@2100 1@3100 2@4100 0@5100 "),
        "{calls}"
    );
    assert_eq!((rig.rows(), rig.letters()), (upto(3), vec![]));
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
            Refused | Transient | Exhausted => ("0@0 0@100 0@200", vec![]),
            Throttled(_) => ("0@0 0@100", vec![0]),
            Permanent | Unknown => ("0@0", vec![0]),
            _ => ("0@0", vec![]),
        };
        assert_eq!((&*rig.calls(), rig.letters()), expected, "{verdict}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_suspect_that_runs_out_is_given_up_once_a_later_call_succeeds() {
    let rig = Rig::new(
        Faults::new()
            .poison([0], Transient)
            .poison([2, 3], Fault::Slow(ms(500))),
    );
    rig.run(lettering(&rig, 4, pause_after(3))).await.unwrap();

    assert_eq!(rig.calls(), "0@0 0@100 1@100 0@200 0@300 2@300 3@800");
    assert_eq!(rig.events(EventKind::Hold), "0@100");
    assert_eq!(
        (&*timeline(&rig.letter_sink), &*rig.breaker()),
        ("0@800", "")
    );
}

#[tokio::test(start_paused = true)]
async fn a_success_that_began_before_the_last_failure_does_not_condemn_a_suspect() {
    let faults = Faults::new()
        .poison([0], Transient)
        .poison([2], Fault::Slow(ms(500)));
    let rig = Rig::new(faults.poison([3], Fault::Slow(ms(700))));
    let echo = rig
        .echo()
        .item_retry(retries(1))
        .concurrency(3)
        .circuit_breaker(pause_after(3));
    rig.run(numbers(4).then(echo.dead_letters(rig.review())))
        .await
        .unwrap();

    assert_eq!(rig.calls(), "0@0 1@0 2@0 3@0 0@100 0@200");
    assert_eq!(timeline(&rig.letter_sink), "0@700");
}

#[tokio::test(start_paused = true)]
async fn a_suspect_that_runs_out_is_given_up_at_once_if_no_other_item_can_go() {
    let rig = Rig::new(Faults::new().poison([0], Transient));
    rig.run(lettering(&rig, 2, pause_after(3))).await.unwrap();
    assert_eq!(rig.calls(), "0@0 0@100 1@100 0@200 0@300");
    assert_eq!(timeline(&rig.letter_sink), "0@300");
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
async fn a_suspect_that_has_run_out_is_held_if_the_breaker_opens_first() {
    let rig = Rig::new(
        Faults::new()
            .fail([0], 4, Transient)
            .fail([2], 3, Transient),
    );
    rig.run(lettering(&rig, 3, pause_after(3))).await.unwrap();

    assert_eq!(
        rig.calls(),
        "0@0 0@100 1@100 0@200 0@300 2@300 2@400 2@500 0@1500 2@1500"
    );
    assert_eq!((rig.rows(), rig.letters()), (upto(3), vec![]));
}

#[tokio::test(start_paused = true)]
async fn retries_start_again_when_an_item_turns_suspect() {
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
async fn no_item_is_suspect_while_it_is_open_and_retries_start_again_afterwards() {
    let rig = Rig::new(Faults::new().poison([0], Transient).fail([2], 2, Transient));
    let echo = rig
        .echo()
        .item_retry(retries(2))
        .concurrency(2)
        .circuit_breaker(pause_after(2));
    rig.run(numbers(3).then(echo.dead_letters(rig.review())))
        .await
        .unwrap();

    assert_eq!(
        rig.calls(),
        "0@0 1@0 2@0 0@100 2@100 0@1100 2@2100 0@2100 0@2200 0@2300"
    );
    assert_eq!(
        rig.breaker(),
        "open@100 probing@1100 open@1100 probing@2100 closed@2100"
    );
    assert_eq!((rig.rows(), rig.letters()), (vec![1, 2], vec![0]));
}

#[tokio::test(start_paused = true)]
async fn after_max_pause_a_few_last_items_are_dead_letters_and_the_breaker_closes() {
    let (rig, breaker) = (
        Rig::new(Faults::new().poison(0..2, Transient)),
        Breaker::new(pause_after(3)),
    );
    rig.run(lettering(&rig, 2, &breaker)).await.unwrap();

    assert!(rig.breaker().starts_with("open@100 "));
    assert_eq!(timeline(&rig.letter_sink), "0@5600 1@5600");
    assert_eq!(breaker.state(), BreakerState::Closed);
}

#[tokio::test(start_paused = true)]
async fn after_max_pause_the_node_fails_if_as_many_items_wait_as_open_the_breaker() {
    let rig = Rig::new(Faults::new().poison(0..3, Transient));
    let error = rig
        .run(lettering(&rig, 3, pause_after(3)))
        .await
        .unwrap_err();

    assert_eq!(
        (error.kind(), rig.now()),
        (RunErrorKind::PausedTooLong, 5600)
    );
    assert_eq!(counts(error.report(), "echo"), [3, 0, 0, 0, 3]);
}

#[tokio::test(start_paused = true)]
async fn after_max_pause_the_node_fails_if_an_untried_item_could_start() {
    let rig = Rig::new(Faults::new().poison(0..20, Transient));
    let echo = rig
        .echo()
        .item_retry(retries(20))
        .circuit_breaker(pause_after(10));
    let error = rig
        .run(numbers(20).then(echo.dead_letters(rig.review())))
        .await
        .unwrap_err();

    assert_eq!(rig.service.items().last(), Some(&5));
    assert_eq!(
        (error.kind(), rig.letters()),
        (RunErrorKind::PausedTooLong, vec![])
    );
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
        (RunErrorKind::PausedTooLong, 5700)
    );
}

#[tokio::test(start_paused = true)]
async fn max_pause_bounds_a_probe_that_hangs() {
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
        (RunErrorKind::PausedTooLong, 5500)
    );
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
        ("0@5700", "1@3600000")
    );
}

#[tokio::test(start_paused = true)]
async fn a_call_that_began_before_its_item_turned_suspect_is_not_one_of_its_new_tries() {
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
        ("", "0@5600")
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
