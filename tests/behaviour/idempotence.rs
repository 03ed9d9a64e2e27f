//! `idempotent = false`: a write that may have landed is never repeated, by any layer.

use steadline::Verdict::*;
use steadline::testing::{Fault, Faults};
use steadline::{ItemDecision, OnItemFailure};

use crate::rig::*;

#[tokio::test(start_paused = true)]
async fn only_what_was_turned_away_is_retried_or_restarted() {
    for (item_retry, again) in [(3, "0@0 0@100"), (0, "0@0 0@1000")] {
        for verdict in VERDICTS {
            let rig = Rig::new(Faults::new().fail([0], 1, verdict));
            let post = rig
                .post()
                .item_retry(retries(item_retry))
                .node_restart(restarts(3));
            let result = rig.run(numbers(1).then(post)).await;

            let expected = match verdict {
                Refused => (again, None),
                Throttled(_) => ("0@0 0@100", None),
                Transient | Exhausted | Unusable => ("0@0", Some(Unknown)),
                _ => ("0@0", Some(verdict)),
            };
            assert_eq!(
                (&*rig.calls(), result.err().map(|it| it.verdict())),
                expected
            );
        }
    }
}

#[tokio::test(start_paused = true)]
async fn no_layer_or_policy_repeats_a_lost_reply_or_a_timeout() {
    for fault in [Fault::LoseReply, Fault::Hang] {
        for concurrency in [1, 4] {
            let rig = Rig::new(Faults::new().fail([0], 1, fault));
            let post = rig.post().timeout(secs(1)).concurrency(concurrency);
            let post = post
                .node_restart(3)
                .node_retry(3)
                .circuit_breaker(pause_after(1));
            let error = rig
                .run(numbers(1).then(post.policy(Answers::stubborn())))
                .await
                .unwrap_err();

            assert_eq!((&*rig.calls(), error.verdict()), ("0@0", Unknown));
            assert_eq!(error.report().node("post").unwrap().unknown, 1);
            assert!(
                error.to_string().contains("may have been applied"),
                "{error}"
            );
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_write_in_doubt_is_dead_lettered_as_unknown() {
    let rig = Rig::new(
        Faults::new()
            .fail([1], 1, Refused)
            .fail([1], 1, Fault::LoseReply),
    );
    let post = rig.post().item_retry(retries(5)).dead_letters(rig.review());
    let report = rig.run(numbers(3).then(post)).await.unwrap();

    assert_eq!(rig.calls(), "0@0 1@0 1@100 2@100");
    let letter = &rig.seen.letters.values()[0];
    assert_eq!(
        (letter.item, letter.verdict, letter.attempts),
        (1, Unknown, 2)
    );
    assert_eq!(counts(&report, "post"), [3, 2, 0, 1, 0]);
    assert_eq!(report.node("post").unwrap().unknown, 1);
}

#[tokio::test(start_paused = true)]
async fn a_write_in_doubt_is_never_skipped() {
    let rig = Rig::new(Faults::new().fail([0], 1, Fault::LoseReply));
    let post = rig.post().on_item_failure(OnItemFailure::Skip);
    let post = post.policy(Answers::item(ItemDecision::Skip));
    let error = rig.run(numbers(1).then(post)).await.unwrap_err();
    assert_eq!(counts(error.report(), "post"), [1, 0, 0, 0, 1]);
}

#[tokio::test(start_paused = true)]
async fn a_write_that_a_restart_would_cut_off_forbids_the_restart() {
    let faults = Faults::new().latency(ms(10)).fail([0], 1, Refused);
    let rig = Rig::new(faults.fail([1], 1, Fault::Hang));
    let post = rig
        .post()
        .item_retry(0)
        .concurrency(2)
        .node_restart(restarts(3));
    let error = rig.run(numbers(2).then(post)).await.unwrap_err();

    assert_eq!((&*rig.calls(), rig.now()), ("0@0 1@0", 5010));
    assert_eq!((error.verdict(), error.index()), (Refused, Some(0)));
    assert_eq!(error.report().node("post").unwrap().unknown, 1);
}

#[tokio::test(start_paused = true)]
async fn a_write_in_flight_is_left_to_end_when_a_later_node_fails() {
    for concurrency in [1, 2] {
        let rig = Rig {
            sink: Faults::new().latency(ms(10)).poison([0], Permanent),
            ..Rig::new(Faults::new().fail([1], 1, Fault::Slow(secs(2))))
        };
        let post = rig.post().concurrency(concurrency);
        let error = rig.run(numbers(2).then(post)).await.unwrap_err();

        assert_eq!((error.node(), rig.now()), ("store", 2000));
        assert_eq!(error.report().node("post").unwrap().unknown, 0);
    }
}
