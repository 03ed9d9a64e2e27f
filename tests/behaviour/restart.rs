//! A failed transform is reopened, and resumes at the first item with no outcome.

use steadline::OnItemFailure::Skip;
use steadline::Verdict::*;
use steadline::testing::{EventKind, Fault, Faults};
use steadline::{Jitter, NodeRestart, Pipeline, RunErrorKind, Settlement};

use crate::rig::*;

#[tokio::test(start_paused = true)]
async fn a_restart_backs_off_reopens_and_resumes_at_the_checkpoint() {
    let rig = Rig::new(Faults::new().fail([5], 1, Broken));
    let report = rig
        .run(numbers(7).then(rig.echo().node_restart(restarts(1))))
        .await
        .unwrap();

    assert_eq!(rig.calls(), "0@0 1@0 2@0 3@0 4@0 5@0 5@1000 6@1000");
    assert_eq!(rig.resource(ECHO), "open@0 drop@0 open@1000 close@1000");
    assert_eq!(
        (rig.rows(), report.node("echo").unwrap().restarts),
        (upto(7), 1)
    );
}

#[tokio::test(start_paused = true)]
async fn there_is_no_restart_by_default() {
    let rig = Rig::new(Faults::new().fail([0], 1, Broken));
    rig.run(numbers(1).then(rig.echo())).await.unwrap_err();
    assert_eq!(rig.resource(ECHO), "open@0 drop@0");
}

#[tokio::test(start_paused = true)]
async fn every_verdict_is_restarted_but_unknown_and_fatal() {
    for verdict in VERDICTS {
        let rig = Rig::new(Faults::new().fail([0], 1, verdict));
        _ = rig
            .run(numbers(1).then(rig.echo().policy(FailsItems).node_restart(restarts(1))))
            .await;
        let never = matches!(verdict, Unknown | Fatal);
        assert_eq!(
            rig.calls(),
            if never { "0@0" } else { "0@0 0@1000" },
            "{verdict}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn restarts_back_off_from_1_to_30_seconds_until_they_run_out() {
    let rig = Rig::new(Faults::new().poison([0], Broken));
    let echo = rig
        .echo()
        .node_restart(NodeRestart::new(6).jitter(Jitter::None));
    let error = rig.run(numbers(1).then(echo)).await.unwrap_err();

    assert_eq!(
        rig.delays(EventKind::Restart),
        [1, 2, 4, 8, 16, 30].map(secs)
    );
    assert_eq!((error.verdict(), error.attempts()), (Broken, 7));
}

struct FailsItems;

impl steadline::Policy for FailsItems {
    async fn decide_item(&self, _: &steadline::ItemFailure) -> steadline::ItemDecision {
        steadline::ItemDecision::Fail
    }
}

#[tokio::test(start_paused = true)]
async fn a_throttled_wait_is_the_least_delay_before_a_restart() {
    let rig = Rig::new(Faults::new().fail([0], 1, Throttled(Some(secs(9)))));
    let echo = rig.echo().policy(FailsItems).node_restart(restarts(1));
    rig.run(numbers(1).then(echo)).await.unwrap();
    assert_eq!(rig.resource(ECHO), "open@0 drop@0 open@9000 close@9000");
}

#[tokio::test(start_paused = true)]
async fn calls_in_flight_may_end_and_their_results_are_kept() {
    for (ordered, rows) in [(true, [0, 1, 2, 3]), (false, [2, 1, 0, 3])] {
        let faults = Faults::new().latency(ms(10)).fail([0], 1, Broken);
        let rig = Rig::new(faults.fail([1], 1, Fault::Slow(secs(2))));
        let echo = rig
            .echo()
            .concurrency(3)
            .ordered(ordered)
            .node_restart(restarts(1));
        rig.run(numbers(4).then(echo)).await.unwrap();

        assert_eq!(
            (&*rig.calls(), rig.rows()),
            ("0@0 1@0 2@0 0@3010 3@3010", rows.into())
        );
        assert_eq!(rig.resource(ECHO), "open@0 drop@2010 open@3010 close@3020");
    }
}

#[tokio::test(start_paused = true)]
async fn a_call_that_takes_over_five_seconds_to_end_is_cut_off_and_made_again() {
    let faults = Faults::new().latency(ms(10)).fail([0], 1, Broken);
    let rig = Rig::new(faults.fail([1], 1, Fault::Hang));
    let echo = rig
        .echo()
        .item_retry(0)
        .concurrency(2)
        .node_restart(restarts(1));
    rig.run(numbers(2).then(echo.dead_letters(rig.review())))
        .await
        .unwrap();
    assert_eq!(
        (&*rig.calls(), rig.rows()),
        ("0@0 1@0 0@6010 1@6010", upto(2))
    );
}

#[tokio::test(start_paused = true)]
async fn item_retries_start_again() {
    let rig = Rig::new(Faults::new().poison([0], Transient));
    let echo = rig.echo().item_retry(retries(2)).node_restart(restarts(1));
    let error = rig.run(numbers(1).then(echo)).await.unwrap_err();

    assert_eq!(rig.calls(), "0@0 0@100 0@200 0@1200 0@1300 0@1400");
    assert_eq!(error.attempts(), 6);
}

#[tokio::test(start_paused = true)]
async fn each_output_skip_and_dead_letter_is_delivered_exactly_once() {
    let (bad, good): (Vec<_>, Vec<_>) = (0..200).partition(|item| item % 7 == 3);
    for (seed, concurrency, ordered) in [(1, 1, true), (2, 8, true), (3, 8, false)] {
        for skip in [true, false] {
            let faults = Faults::new().latency(ms(5)).randomly(0.05, seed, Broken);
            let faults =
                faults
                    .poison(bad.clone(), Permanent)
                    .randomly(0.3, seed, Fault::Slow(ms(7)));
            let rig = Rig::new(faults);
            let echo = rig
                .echo()
                .concurrency(concurrency)
                .ordered(ordered)
                .node_restart(99);
            let feed = Pipeline::new(rig.feed(200));
            let pipeline = if skip {
                feed.then(echo.on_item_failure(Skip))
            } else {
                feed.then(echo.dead_letters(rig.review()))
            };
            let report = rig.run(pipeline.seed(seed)).await.unwrap();

            let kind = if skip {
                EventKind::Skip
            } else {
                EventKind::DeadLetter
            };
            let rejected = rig
                .seen
                .events
                .of(kind)
                .into_iter()
                .filter_map(|it| it.index);
            let (mut rows, mut rejected) = (rig.rows(), rejected.collect::<Vec<_>>());
            if !ordered {
                rows.sort_unstable();
                rejected.sort_unstable();
            }
            assert_eq!((&rows, &rejected), (&good, &bad));
            assert_eq!(rig.letters().len(), if skip { 0 } else { bad.len() });
            assert_eq!(rig.tokens(Settlement::Settled), upto(200));
            assert!(report.node("echo").unwrap().restarts >= 3);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_failure_of_the_input_is_not_restarted() {
    let rig = Rig::with_source(Faults::new().fail([2], 1, Transient));
    let echo = rig.echo().node_restart(restarts(3));
    let error = rig
        .run(Pipeline::new(rig.feed(4)).then(echo))
        .await
        .unwrap_err();

    assert_eq!((error.node(), rig.rows()), ("feed", upto(2)));
    assert_eq!(rig.seen.events.of(EventKind::Restart), []);
    assert_eq!(rig.resource(ECHO), "open@0 drop@0");
}

#[tokio::test(start_paused = true)]
async fn a_restart_waits_until_an_open_breaker_would_admit_a_probe() {
    let rig = Rig::new(Faults::new().fail([0], 2, Transient));
    let echo = rig.echo().item_retry(retries(1)).node_restart(restarts(1));
    rig.run(numbers(1).then(echo.circuit_breaker(fail_after(2).open_for(secs(30)))))
        .await
        .unwrap();

    assert_eq!(rig.calls(), "0@0 0@100 0@30100");
    assert_eq!(rig.resource(ECHO), "open@0 drop@100 open@30100 close@30100");
}

#[tokio::test(start_paused = true)]
async fn a_failed_reopening_spends_a_restart() {
    for (allowed, expected, failure) in [
        (
            3,
            "open@0 drop@0 open@1000 open@2000 open@3000 close@3000",
            None,
        ),
        (
            2,
            "open@0 drop@0 open@1000 open@2000",
            Some(RunErrorKind::Setup),
        ),
    ] {
        let rig = Rig {
            opens: Faults::new().down(ms(1)..ms(2500)),
            ..Rig::new(Faults::new().fail([0], 1, Broken))
        };
        let result = rig
            .run(numbers(1).then(rig.echo().node_restart(restarts(allowed))))
            .await;
        assert_eq!(
            (&*rig.resource(ECHO), result.err().map(|it| it.kind())),
            (expected, failure)
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_reopening_is_repeated_even_if_the_node_is_not_idempotent() {
    let rig = Rig {
        opens: Faults::new().during(ms(1)..ms(1500), Transient),
        ..Rig::new(Faults::new().fail([0], 1, Refused))
    };
    rig.run(numbers(1).then(rig.post().item_retry(0).node_restart(restarts(2))))
        .await
        .unwrap();
    assert_eq!(rig.calls(), "0@0 0@2000");
}

#[tokio::test(start_paused = true)]
async fn the_count_is_zero_again_after_reset_after_outcomes() {
    for concurrency in [1, 2] {
        for (second_break, survives) in [(2, false), (3, true)] {
            let rig = Rig::new(
                Faults::new()
                    .fail([0, second_break], 1, Broken)
                    .poison([1], Permanent),
            );
            let echo = rig.echo().concurrency(concurrency).on_item_failure(Skip);
            let result = rig
                .run(numbers(5).then(echo.node_restart(restarts(1).reset_after(3))))
                .await;
            assert_eq!(result.is_ok(), survives);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn reset_after_counts_from_the_last_restart() {
    let rig = Rig::new(Faults::new().fail([0, 3, 4], 1, Broken));
    let echo = rig.echo().node_restart(restarts(1).reset_after(3));
    assert_eq!(
        rig.run(numbers(5).then(echo)).await.unwrap_err().index(),
        Some(4)
    );
}

#[tokio::test(start_paused = true)]
async fn reset_after_is_ten_thousand_by_default() {
    for (second_break, survives) in [(9999, false), (10_000, true)] {
        let rig = Rig::new(Faults::new().fail([0, second_break], 1, Broken));
        let result = rig
            .run(numbers(10_001).then(rig.echo().node_restart(1)))
            .await;
        assert_eq!(result.is_ok(), survives);
    }
}

#[tokio::test(start_paused = true)]
async fn one_unsettled_unknown_forbids_a_restart_and_a_dead_lettered_one_does_not() {
    let faults = || {
        Faults::new()
            .latency(ms(10))
            .fail([0], 1, Broken)
            .fail([1], 1, Unknown)
    };

    let rig = Rig::new(faults());
    let echo = rig.echo().concurrency(2).node_restart(restarts(3));
    let error = rig.run(numbers(2).then(echo)).await.unwrap_err();
    assert_eq!((&*rig.calls(), error.verdict()), ("0@0 1@0", Unknown));

    let rig = Rig::new(faults());
    let echo = rig.echo().concurrency(2).node_restart(restarts(3));
    rig.run(numbers(2).then(echo.dead_letters(rig.review())))
        .await
        .unwrap();
    assert_eq!((&*rig.calls(), rig.letters()), ("0@0 1@0 0@1010", vec![1]));
}

#[tokio::test(start_paused = true)]
async fn a_close_that_fails_or_hangs_does_not_stand_in_the_way_of_a_restart() {
    for (fault, calls) in [
        (Fault::Fail(Permanent), "0@0 0@1000"),
        (Fault::Hang, "0@0 0@5000"),
    ] {
        let rig = Rig {
            closes: Faults::new().fail([ECHO], 1, fault),
            ..Rig::new(Faults::new().fail([0], 1, Broken))
        };
        rig.run(numbers(1).then(rig.echo().node_restart(restarts(1))))
            .await
            .unwrap();
        assert_eq!(rig.calls(), calls);
        assert_eq!(rig.seen.events.of(EventKind::CloseFailed).len(), 1);
    }
}

#[tokio::test(start_paused = true)]
async fn a_restart_is_abandoned_when_a_later_node_fails() {
    let rig = Rig {
        sink: Faults::new().latency(ms(300)).poison([0], Permanent),
        ..Rig::new(Faults::new().fail([1], 1, Broken))
    };
    let error = rig
        .run(numbers(2).then(rig.echo().node_restart(restarts(1))))
        .await
        .unwrap_err();
    assert_eq!(
        (error.node(), &*rig.calls(), rig.now()),
        ("store", "0@0 1@0", 300)
    );
}

#[tokio::test(start_paused = true)]
async fn healthy_time_gives_restarts_back() {
    for (lull, survives) in [(secs(7 * 24 * 3600), true), (secs(60), false)] {
        let rig = Rig {
            source: Faults::new().latency(lull),
            ..Rig::new(Faults::new().fail(0..8, 1, Broken))
        };
        let job = Pipeline::new(rig.feed(8)).then(rig.echo().node_restart(3));
        assert_eq!(job.to(rig.store()).run().await.is_ok(), survives);
    }
}

#[tokio::test(start_paused = true)]
async fn a_wait_that_is_too_long_is_reported_as_such_when_opening_and_when_reopening() {
    for from in [ms(0), ms(1)] {
        let rig = Rig {
            opens: Faults::new().during(from..secs(9), Throttled(Some(secs(86_400)))),
            ..Rig::new(Faults::new().fail([0], 1, Broken))
        };
        let echo = rig.echo().node_restart(restarts(2));
        let error = rig.run(numbers(1).then(echo)).await.unwrap_err();
        assert_eq!(error.kind(), RunErrorKind::LongWait);
    }
}

#[tokio::test(start_paused = true)]
async fn a_restart_with_no_backoff_does_not_wait_for_the_timers_next_tick() {
    tokio::time::advance(ms(1) / 2).await;
    let rig = Rig::new(Faults::new().fail([0], 1, Broken));
    let restart = NodeRestart::new(1).backoff(steadline::Backoff::none());
    let pipeline = numbers(1).then(rig.echo().node_restart(restart));
    let report = pipeline.discard().await.unwrap();
    assert_eq!(report.node("echo").unwrap().restarts, 1);
    assert_eq!(report.elapsed(), ms(0));
}
