//! `Report` and `RunError`.

use steadline::OnItemFailure::Skip;
use steadline::Verdict::*;
use steadline::testing::{Fault, Faults};
use steadline::{Failure, Marked, Pipeline, RunErrorKind};
use tokio::time::sleep;

use crate::rig::*;

#[tokio::test(start_paused = true)]
async fn a_report_prints_as_a_table() {
    let rig = Rig {
        sink: Faults::new().poison([0], Permanent),
        ..Rig::new(
            Faults::new()
                .fail([1], 12, Transient)
                .poison([2, 3], Permanent),
        )
    };
    let echo = rig
        .echo()
        .item_retry(retries(12))
        .dead_letters(rig.review());
    let job = numbers(10).then(echo).to(rig.store().on_item_failure(Skip));
    let report = rig.finish(job).await.unwrap();

    let expected = "\
node                      read  delivered  retries  skipped  dead letters   time
iter                        10         10        0        0             0  0.0ns
echo                        10          8       12        0             2   1.2s
review (letters of echo)     2          2        0        0             0   1.2s
store                        8          7        0        1             0   1.2s
first failed item of `echo`: permanent: steadline::testing::faults::Injected
first failed item of `store`: permanent: steadline::testing::faults::Injected";
    assert_eq!(
        (&*report.to_string(), report.elapsed()),
        (expected, ms(1200))
    );
}

#[tokio::test(start_paused = true)]
async fn the_table_leaves_out_an_idle_dead_letter_sink() {
    let rig = Rig::default();
    let echo = rig.echo().dead_letters(rig.review());
    let report = rig.run(numbers(0).then(echo)).await.unwrap();

    let expected = "\
node   read  delivered  retries  skipped  dead letters   time
iter      0          0        0        0             0  0.0ns
echo      0          0        0        0             0  0.0ns
store     0          0        0        0             0  0.0ns";
    assert_eq!(report.to_string(), expected);
    assert_eq!(counts(&report, "review"), [0; 5]);
}

#[tokio::test(start_paused = true)]
async fn the_table_shows_restarts_unsettled_and_unknown_items_if_there_are_any() {
    let rig = Rig {
        source: Faults::new().poison([2], Fault::Hang),
        sink: Faults::new().poison([1], Fault::Hang),
        ..Rig::new(Faults::new().fail([0], 1, Broken))
    };
    let job = Pipeline::new(rig.feed(3))
        .then(rig.echo().node_restart(restarts(1)))
        .to(rig.store());
    let error = job.run_until(sleep(secs(2)), secs(10)).await.unwrap_err();

    let expected = "\
node   read  delivered  retries  restarts  skipped  dead letters  unsettled  unknown   time
feed      2          2        0         0        0             0          0        0   2.0s
echo      2          2        1         1        0             0          0        0   2.0s
store     2          1        0         0        0             0          1        1  11.0s
stopped before the input ended";
    assert_eq!(error.report().to_string(), expected);
}

#[tokio::test(start_paused = true)]
async fn an_error_carries_the_node_the_item_the_attempts_the_cause_and_the_report() {
    let rig = Rig::new(Faults::new().poison([2], Refused));
    let error = rig
        .run(numbers(5).then(rig.echo().name("lookup")))
        .await
        .unwrap_err();

    assert_eq!(
        (error.kind(), error.node()),
        (RunErrorKind::Failed, "lookup")
    );
    assert_eq!((error.index(), error.attempts()), (Some(2), 4));
    assert_eq!(error.downcast_ref().map(Marked::verdict), Some(Refused));
    assert_eq!(counts(error.report(), "lookup"), [5, 2, 0, 0, 3]);
    assert!(
        error
            .to_string()
            .starts_with("`lookup` failed on item 2 after 4 attempts (refused")
    );
}

#[tokio::test(start_paused = true)]
async fn a_run_inside_a_node_is_a_lower_layer() {
    let rig = Rig::new(Faults::new().poison([0], Transient));
    let retried = rig.echo().call(0_u64).await.unwrap_err();
    let in_doubt = rig.post().call(0_u64).await.unwrap_err();
    assert_eq!(
        [retried, in_doubt].map(|it| Failure::from(it).verdict()),
        [Exhausted, Unknown]
    );
}
