//! `on_item_failure`, `max_failures`, dead letters and a source's `reject`.

use std::time::SystemTime;

use steadline::OnItemFailure::Skip;
use steadline::Settlement::{Abandoned, Settled};
use steadline::Verdict::*;
use steadline::testing::{Fault, Faults};
use steadline::{DeadLetter, Marked, MaxFailures, Pipeline, RunErrorKind};

use crate::rig::*;

#[tokio::test(start_paused = true)]
async fn the_verdict_decides_what_a_transform_may_skip_or_dead_letter() {
    for verdict in VERDICTS {
        let rig = Rig::new(Faults::new().poison([0], verdict));
        let skipped = rig
            .run(numbers(1).then(rig.echo().on_item_failure(Skip)))
            .await;
        let lettered = rig
            .run(numbers(1).then(rig.echo().dead_letters(rig.review())))
            .await;

        let skips = u64::from(!matches!(verdict, Throttled(_) | Broken | Unknown | Fatal));
        let letters = u64::from(!matches!(verdict, Throttled(_) | Broken | Fatal));
        assert_eq!(
            (skipped.is_ok(), lettered.is_ok()),
            (skips == 1, letters == 1),
            "{verdict}"
        );
        assert_eq!(
            counts(report_of(&skipped), "echo"),
            [1, 0, skips, 0, 1 - skips]
        );
        assert_eq!(
            counts(report_of(&lettered), "echo"),
            [1, 0, 0, letters, 1 - letters]
        );
    }
}

#[tokio::test(start_paused = true)]
async fn an_outage_never_drains_the_input_of_a_sink() {
    for verdict in VERDICTS {
        let rig = Rig::with_sink(Faults::new().poison(0..3, verdict));
        for (job, drains) in [
            (
                numbers(3).to(rig.store().on_item_failure(Skip)),
                matches!(verdict, Unusable | Permanent),
            ),
            (
                numbers(3).to(rig.bulk(2).on_item_failure(Skip)),
                matches!(verdict, Unusable | Permanent),
            ),
            (
                numbers(3).to(rig.store().dead_letters(rig.review())),
                matches!(verdict, Unusable | Permanent | Unknown),
            ),
            (
                numbers(3).to(rig.bulk(2).dead_letters(rig.review())),
                matches!(verdict, Unusable | Permanent | Unknown),
            ),
        ] {
            let result = rig.finish(job).await;
            let sink = &report_of(&result).nodes()[1];
            let expected = (drains, if drains { 3 } else { 0 });
            assert_eq!(
                (result.is_ok(), sink.skipped + sink.dead_lettered),
                expected,
                "{verdict}"
            );
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_dead_letter_tells_the_whole_story() {
    let before = SystemTime::now();
    let rig = Rig::new(Faults::new().poison([5], Transient));
    let echo = rig
        .echo()
        .name("lookup")
        .item_retry(2)
        .dead_letters(rig.review());
    rig.run(Pipeline::iter(3..7).then(echo)).await.unwrap();

    let [letter] = &rig.seen.letters.values()[..] else {
        panic!("not one letter")
    };
    assert_eq!((letter.item, letter.index, letter.attempts), (5, 2, 4));
    assert_eq!((&*letter.node, letter.verdict), ("lookup", Transient));
    assert!(letter.error.downcast_ref::<Marked>().is_some());
    assert!((before..=SystemTime::now()).contains(&letter.time));
    assert_eq!(rig.rows(), [3, 4, 6]);
}

#[tokio::test(start_paused = true)]
async fn failures_in_different_nodes_are_each_named_once() {
    let rig = Rig::new(Faults::new().poison([4], Transient));
    let other = Rig::new(Faults::new().poison([6], Transient));
    let pipeline = numbers(8)
        .then(rig.echo().dead_letters(rig.review()))
        .then(other.echo().dead_letters(rig.review()));
    let report = rig.finish(pipeline.to(rig.bulk(8))).await.unwrap();

    let letters = rig.seen.letters.values();
    let letters: Vec<_> = letters.iter().map(|it| (&*it.node, it.item)).collect();
    assert_eq!(letters, [("echo", 4), ("echo#2", 6)]);
    assert_eq!(counts(&report, "echo"), [8, 7, 0, 1, 0]);
    assert_eq!(counts(&report, "echo#2"), [7, 6, 0, 1, 0]);
}

#[tokio::test(start_paused = true)]
async fn max_failures_allows_exactly_its_total() {
    let rig = Rig::new(Faults::new().poison([1, 3, 5], Permanent));
    let allowing =
        |total| numbers(6).then(rig.echo().dead_letters(rig.review()).max_failures(total));

    let error = rig.run(allowing(2)).await.unwrap_err();
    assert_eq!(
        (error.kind(), error.index()),
        (RunErrorKind::TooManyFailures, Some(5))
    );
    assert_eq!(counts(error.report(), "echo"), [6, 3, 0, 2, 1]);
    rig.run(allowing(3)).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn by_default_100_failures_in_a_row_are_allowed_and_a_longer_row_is_left_unsettled() {
    for verdict in [Transient, Permanent] {
        for (row, skipped) in [(100, 100), (101, 0)] {
            let rig = Rig::new(Faults::new().poison(0..row, verdict));
            let echo = rig.echo().item_retry(0).no_circuit_breaker();
            let result = rig.run(numbers(300).then(echo.on_item_failure(Skip))).await;
            assert_eq!(report_of(&result).node("echo").unwrap().skipped, skipped);
            assert_eq!(result.is_ok(), row == 100);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_success_ends_a_row_of_failures_of_any_kind() {
    for concurrency in [1, 2] {
        let rig = Rig::new(
            Faults::new()
                .poison([0, 1, 3, 4, 6], Transient)
                .poison([5], Permanent),
        );
        let echo = rig
            .echo()
            .item_retry(0)
            .no_circuit_breaker()
            .on_item_failure(Skip)
            .concurrency(concurrency);
        let echo = echo.max_failures(MaxFailures::DEFAULT.in_a_row(2));
        let error = rig.run(numbers(8).then(echo)).await.unwrap_err();
        assert_eq!(
            (error.kind(), error.index()),
            (RunErrorKind::TooManyFailures, Some(5))
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_failing_dead_letter_sink_fails_the_run_with_both_errors() {
    let rig = Rig {
        letter_sink: Faults::new().poison([1], Fatal),
        ..Rig::new(Faults::new().poison([1], Permanent))
    };
    let echo = rig.echo().dead_letters(rig.review());
    let error = rig
        .run(Pipeline::new(rig.feed(2)).then(echo))
        .await
        .unwrap_err();

    assert_eq!((error.node(), error.verdict()), ("review", Fatal));
    assert_eq!(error.dead_letter_error().unwrap().verdict(), Permanent);
    assert!(error.to_string().contains("item 1 of `echo`"), "{error}");
    assert_eq!(counts(error.report(), "echo"), [2, 1, 0, 0, 1]);
    assert_eq!(
        (rig.tokens(Settled), rig.tokens(Abandoned)),
        (vec![0], vec![1])
    );
}

#[steadline::sink]
fn last_resort(letter: DeadLetter<DeadLetter<u64>>, items: Log<u64>) {
    items.push(letter.item.item);
}

#[tokio::test(start_paused = true)]
async fn a_letter_that_its_sink_dead_letters_in_turn_is_accounted_for() {
    let rig = Rig {
        letter_sink: Faults::new().poison([1], Permanent),
        ..Rig::new(Faults::new().poison([0, 1], Permanent))
    };
    let items = Log::default();
    let review = rig.review().dead_letters(last_resort(items.clone()));
    let echo = rig.echo().dead_letters(review);
    let report = rig.run(Pipeline::new(rig.feed(3)).then(echo)).await;

    assert_eq!((items.values(), rig.tokens(Settled)), (vec![1], upto(3)));
    assert_eq!(counts(&report.unwrap(), "echo"), [3, 1, 0, 2, 0]);
}

#[tokio::test(start_paused = true)]
async fn a_failing_dead_letter_sink_stops_every_kind_of_node() {
    let bad = || Faults::new().latency(ms(1)).poison([1], Permanent);
    let rig = Rig {
        source: bad(),
        sink: bad(),
        letter_sink: Faults::new().poison([1], Transient),
        ..Rig::new(bad())
    };
    let healthy = Rig::default();
    for job in [
        Pipeline::new(rig.feed(u64::MAX).dead_letters(rig.review())).to(healthy.store()),
        numbers(u64::MAX)
            .then(rig.echo().dead_letters(rig.review()))
            .to(healthy.store()),
        numbers(u64::MAX).to(rig.store().dead_letters(rig.review())),
        numbers(u64::MAX).to(rig.bulk(2).dead_letters(rig.review())),
    ] {
        let error = rig.finish(job).await.unwrap_err();
        assert_eq!((error.node(), error.verdict()), ("review", Transient));
        assert_eq!(error.dead_letter_error().unwrap().verdict(), Permanent);
    }
}

#[tokio::test(start_paused = true)]
async fn a_dead_letter_sink_cannot_skip() {
    let rig = Rig::default();
    let echo = rig.echo().dead_letters(rig.review().on_item_failure(Skip));
    let error = rig.run(numbers(1).then(echo)).await.unwrap_err();
    assert_eq!(
        (error.kind(), error.node(), &*rig.calls()),
        (RunErrorKind::Options, "review", "")
    );
}

#[tokio::test(start_paused = true)]
async fn a_slow_dead_letter_sink_holds_its_node_back() {
    let rig = Rig {
        letter_sink: Faults::new().fail([0], 1, Fault::Slow(secs(1))),
        ..Rig::new(Faults::new().poison(0..2000, Permanent))
    };
    let echo = rig
        .echo()
        .max_failures(MaxFailures::DEFAULT.in_a_row(u64::MAX));
    rig.run(numbers(2000).then(echo.dead_letters(rig.review())))
        .await
        .unwrap();

    let early = rig
        .service
        .calls()
        .into_iter()
        .filter(|call| call.at < secs(1));
    assert!(early.count() < 100);
    assert_eq!(rig.letters(), upto(2000));
}

#[tokio::test(start_paused = true)]
async fn a_rejected_record_meets_the_on_item_failure_of_its_source() {
    let malformed = || Rig::with_source(Faults::new().poison([1], Permanent));

    let rig = malformed();
    let error = rig.run(Pipeline::new(rig.feed(3))).await.unwrap_err();
    assert_eq!(
        (error.node(), error.index(), rig.rows()),
        ("feed", Some(1), vec![0])
    );
    assert_eq!(counts(error.report(), "feed"), [2, 1, 0, 0, 1]);

    let rig = malformed();
    let report = rig
        .run(Pipeline::new(rig.feed(3).on_item_failure(Skip)))
        .await
        .unwrap();
    assert_eq!(
        (counts(&report, "feed"), rig.rows()),
        ([3, 2, 1, 0, 0], vec![0, 2])
    );

    let rig = malformed();
    let report = rig
        .run(Pipeline::new(rig.feed(3).dead_letters(rig.review())))
        .await
        .unwrap();
    assert_eq!(
        (counts(&report, "feed"), rig.letters()),
        ([3, 2, 0, 1, 0], vec![1])
    );
}

#[tokio::test(start_paused = true)]
async fn skip_on_a_source_covers_a_malformed_row_but_not_a_failing_disk() {
    let rig = Rig::with_source(
        Faults::new()
            .poison([3], Permanent)
            .poison(500..1000, Transient),
    );
    let error = rig
        .run(Pipeline::new(rig.feed(1000).on_item_failure(Skip)))
        .await
        .unwrap_err();

    assert_eq!(
        (rig.source.items(), error.verdict()),
        (upto(501), Transient)
    );
    assert_eq!(counts(error.report(), "feed"), [500, 499, 1, 0, 0]);
    assert_eq!(rig.rows().len(), 499);
}

#[tokio::test(start_paused = true)]
async fn rejected_records_count_against_max_failures() {
    let rig = Rig::with_source(Faults::new().poison(0..9, Permanent));
    let feed = rig.feed(9).on_item_failure(Skip).max_failures(2);
    let error = rig.run(Pipeline::new(feed)).await.unwrap_err();
    assert_eq!(
        (error.kind(), error.index()),
        (RunErrorKind::TooManyFailures, Some(2))
    );
}

#[tokio::test(start_paused = true)]
async fn a_write_in_doubt_makes_no_letters_of_the_row_around_it() {
    let faults = Faults::new().poison([50], Unknown);
    let rig = Rig::new(faults.poison(5..1000, Permanent));
    let pipeline = numbers(1000).then(rig.echo().dead_letters(rig.review()));
    rig.run(pipeline).await.unwrap_err();
    assert_eq!(rig.letters(), [50]);
}
