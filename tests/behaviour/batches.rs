//! A sink's `batch`, `linger` and `split`.

use steadline::Verdict::*;
use steadline::testing::{Fault, Faults};
use steadline::{OnItemFailure, Pipeline, Rate, RunErrorKind, Settlement};

use crate::rig::*;

fn batches(rig: &Rig) -> String {
    rig.seen
        .batches
        .timeline(|batch| format!("{batch:?}").replace(", ", ","))
}

#[tokio::test(start_paused = true)]
async fn a_batch_goes_when_it_is_full_or_the_input_ends() {
    let rig = Rig::default();
    let report = rig
        .finish(numbers(7).to(rig.bulk(3).linger(secs(600))))
        .await
        .unwrap();
    assert_eq!(batches(&rig), "[0,1,2]@0 [3,4,5]@0 [6]@0");
    assert_eq!(counts(&report, "bulk"), [7, 7, 0, 0, 0]);
}

#[tokio::test(start_paused = true)]
async fn a_batch_lingers_for_100_ms_from_its_first_item() {
    let rig = Rig::with_source(Faults::new().latency(ms(40)));
    rig.finish(Pipeline::new(rig.feed(7)).to(rig.bulk(100)))
        .await
        .unwrap();
    assert_eq!(batches(&rig), "[0,1,2]@140 [3,4,5]@260 [6]@280");
}

#[tokio::test(start_paused = true)]
async fn a_linger_of_zero_writes_what_there_is() {
    let rig = Rig::with_source(Faults::new().latency(ms(40)));
    rig.finish(Pipeline::new(rig.feed(2)).to(rig.bulk(100).linger(ms(0))))
        .await
        .unwrap();
    assert_eq!(batches(&rig), "[0]@40 [1]@80");
}

#[tokio::test(start_paused = true)]
async fn an_empty_input_writes_no_batch() {
    let rig = Rig::default();
    rig.finish(numbers(0).to(rig.bulk(3))).await.unwrap();
    assert_eq!(
        (&*batches(&rig), &*rig.resource(STORE)),
        ("", "open@0 close@0")
    );
}

#[tokio::test(start_paused = true)]
async fn batches_obey_concurrency_and_the_rate_limit() {
    let rig = Rig::with_sink(Faults::new().latency(ms(500)));
    let bulk = rig.bulk(2).concurrency(2).rate_limit(Rate::per_second(10));
    rig.finish(numbers(8).to(bulk)).await.unwrap();
    assert_eq!(batches(&rig), "[0,1]@0 [2,3]@100 [4,5]@1000 [6,7]@1100");
}

#[tokio::test(start_paused = true)]
async fn a_failed_batch_gives_each_of_its_items_an_outcome() {
    let rig = Rig::with_sink(Faults::new().poison([4], Permanent));
    let report = rig
        .finish(numbers(7).to(rig.bulk(3).dead_letters(rig.review())))
        .await
        .unwrap();

    assert_eq!(batches(&rig), "[0,1,2]@0 [3,4,5]@0 [6]@0");
    let letters = rig.seen.letters.values();
    let letters: Vec<_> = letters.iter().map(|it| (it.item, it.index)).collect();
    assert_eq!(letters, [(3, 3), (4, 4), (5, 5)]);
    assert_eq!(counts(&report, "bulk"), [7, 4, 0, 3, 0]);
}

#[tokio::test(start_paused = true)]
async fn a_failed_batch_is_not_written_again_and_ends_the_run() {
    let rig = Rig::with_sink(Faults::new().fail([4], 1, Refused));
    let error = rig
        .finish(numbers(9).to(rig.atomic(3).node_retry(3)))
        .await
        .unwrap_err();

    assert_eq!(batches(&rig), "[0,1,2]@0 [3,4,5]@0");
    assert_eq!((error.index(), error.verdict()), (Some(3), Refused));
}

#[tokio::test(start_paused = true)]
async fn with_split_one_bad_row_costs_one_row() {
    let rig = Rig::with_sink(Faults::new().poison([321], Permanent));
    let pipeline = Pipeline::new(rig.feed(500)).then(rig.echo());
    let report = rig
        .finish(pipeline.to(rig.atomic(500).dead_letters(rig.review())))
        .await
        .unwrap();

    assert!(
        rig.rows()
            .into_iter()
            .eq((0..500).filter(|&row| row != 321))
    );
    assert_eq!((rig.letters(), rig.service.items()), (vec![321], upto(500)));
    assert_eq!(rig.seen.letters.values()[0].index, 321);
    assert_eq!(rig.seen.batches.values().len(), 1 + 2 * 9);
    assert_eq!(counts(&report, "atomic"), [500, 499, 0, 1, 0]);
    assert_eq!(rig.tokens(Settlement::Settled), upto(500));
}

#[tokio::test(start_paused = true)]
async fn split_bisects_in_order_and_settles_only_what_was_written() {
    let rig = Rig::with_sink(Faults::new().poison([2], Permanent));
    let error = rig
        .finish(Pipeline::new(rig.feed(4)).to(rig.atomic(4)))
        .await
        .unwrap_err();

    assert_eq!(batches(&rig), "[0,1,2,3]@0 [0,1]@0 [2,3]@0 [2]@0");
    assert_eq!((error.index(), rig.rows()), (Some(2), vec![0, 1]));
    assert_eq!(rig.tokens(Settlement::Settled), [0, 1]);
    assert_eq!(rig.tokens(Settlement::Abandoned), [2, 3]);
}

#[tokio::test(start_paused = true)]
async fn a_batch_in_doubt_is_dead_lettered_whole_and_never_split() {
    let rig = Rig::with_sink(Faults::new().fail([1], 1, Unknown));
    let report = rig
        .finish(numbers(3).to(rig.atomic(3).dead_letters(rig.review())))
        .await
        .unwrap();

    assert_eq!((&*batches(&rig), rig.letters()), ("[0,1,2]@0", upto(3)));
    assert_eq!(report.node("atomic").unwrap().unknown, 3);
}

#[tokio::test(start_paused = true)]
async fn every_item_of_a_failed_batch_counts_against_max_failures() {
    let rig = Rig::with_sink(Faults::new().poison([0, 3], Permanent));
    let bulk = rig
        .bulk(3)
        .on_item_failure(OnItemFailure::Skip)
        .max_failures(5);
    let error = rig.finish(numbers(6).to(bulk)).await.unwrap_err();

    assert_eq!(error.kind(), RunErrorKind::TooManyFailures);
    assert_eq!(counts(error.report(), "bulk"), [6, 0, 3, 0, 3]);
}

#[tokio::test(start_paused = true)]
async fn writes_in_flight_end_before_a_failed_sink_does() {
    let faults = Faults::new().latency(ms(10)).poison([0], Permanent);
    let rig = Rig::with_sink(faults.fail([1], 1, Fault::Slow(secs(2))));
    let error = rig
        .finish(numbers(3).to(rig.bulk(1).concurrency(2)))
        .await
        .unwrap_err();

    assert_eq!((rig.rows(), rig.now()), (vec![1], 2010));
    assert_eq!(counts(error.report(), "bulk"), [3, 1, 0, 0, 2]);
}

/// A caller that saw only `Refused` would think it safe to run the job again.
#[tokio::test(start_paused = true)]
async fn a_cancelled_write_is_reported_beside_the_failure_that_cancelled_it() {
    let faults = || {
        Faults::new()
            .latency(ms(10))
            .poison([0], Refused)
            .poison([1], Fault::Hang)
    };
    let rig = Rig::with_sink(faults());
    let single = rig.finish(numbers(2).to(rig.store().concurrency(2))).await;
    let rig = Rig::with_sink(faults());
    let batched = rig.finish(numbers(2).to(rig.bulk(1).concurrency(2))).await;

    for error in [single.unwrap_err(), batched.unwrap_err()] {
        assert_eq!((error.verdict(), error.index()), (Refused, Some(0)));
        assert!(
            error.to_string().ends_with("may have been applied"),
            "{error}"
        );
    }
}
