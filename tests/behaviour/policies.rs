//! What a policy is told, what it may decide, and what it may not.

use steadline::OnItemFailure::Skip;
use steadline::Verdict::*;
use steadline::testing::{Fault, Faults};
use steadline::{
    Defaults, ItemDecision, ItemFailure, Marked, NodeDecision, Pipeline, Policy, RestartDecision,
};

use crate::rig::*;

#[tokio::test(start_paused = true)]
async fn each_layer_asks_in_turn_and_says_what_the_options_allow() {
    let policy = Answers::default();
    let rig = Rig {
        opens: Faults::new().fail([ECHO], 1, Refused),
        ..Rig::new(Faults::new().poison([0], Transient))
    };
    let echo = rig.echo().item_retry(1).node_restart(1).node_retry(1);
    rig.run(numbers(1).then(echo.policy(policy.clone())))
        .await
        .unwrap_err();

    assert_eq!(
        policy.asked.values(),
        [
            ("node", Refused, 1, true),
            ("item", Transient, 1, true),
            ("item", Transient, 2, false),
            ("restart", Transient, 1, true),
            ("item", Transient, 1, true),
            ("item", Transient, 2, false),
            ("restart", Transient, 2, false),
            ("node, too late", Transient, 1, false),
        ]
    );
}

struct Silent;

impl Policy for Silent {}

#[tokio::test(start_paused = true)]
async fn the_default_decisions_follow_the_options_exactly() {
    let mut runs = Vec::new();
    for defaults in [Defaults::new(), Defaults::new().policy(Silent)] {
        let faults = Faults::new().latency(ms(3)).randomly(0.5, 1, Transient);
        let rig = Rig {
            opens: Faults::new().fail([ECHO], 2, Refused),
            ..Rig::new(faults.randomly(0.1, 1, Broken).randomly(0.1, 1, Permanent))
        };
        let echo = rig.echo().item_retry(2).node_restart(99).node_retry(2);
        let pipeline = numbers(100).then(echo.dead_letters(rig.review()));
        rig.run(pipeline.defaults(defaults).seed(1)).await.unwrap();
        assert!(rig.letters().len() > 5);
        runs.push((rig.calls(), rig.letters(), rig.seen.events.events()));
    }
    assert_eq!(runs[0], runs[1]);
}

#[tokio::test(start_paused = true)]
async fn an_item_decision_overrides_the_options() {
    for (decision, calls, expected) in [
        (ItemDecision::Retry, "0@0 0@100", [1, 1, 0, 0, 0]),
        (
            ItemDecision::RetryAfter(secs(7)),
            "0@0 0@7000",
            [1, 1, 0, 0, 0],
        ),
        (ItemDecision::Skip, "0@0", [1, 0, 1, 0, 0]),
        (ItemDecision::DeadLetter, "0@0", [1, 0, 0, 1, 0]),
        (ItemDecision::Fail, "0@0", [1, 0, 0, 0, 1]),
    ] {
        for verdict in [Transient, Permanent] {
            let rig = Rig::new(Faults::new().fail([0], 1, verdict));
            let echo = rig.echo().item_retry(retries(3)).dead_letters(rig.review());
            let result = rig
                .run(numbers(1).then(echo.policy(Answers::item(decision))))
                .await;
            assert_eq!(
                (&*rig.calls(), counts(report_of(&result), "echo")),
                (calls, expected)
            );
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_policy_cannot_retry_sooner_than_the_other_side_asked() {
    let rig = Rig::new(Faults::new().fail([0], 1, Throttled(Some(secs(2)))));
    let policy = Answers::item(ItemDecision::RetryAfter(ms(1)));
    rig.run(numbers(1).then(rig.echo().policy(policy)))
        .await
        .unwrap();
    assert_eq!(rig.calls(), "0@0 0@2000");
}

#[tokio::test(start_paused = true)]
async fn a_dead_letter_with_nowhere_to_go_fails_the_node() {
    let rig = Rig::new(Faults::new().poison([0], Permanent));
    let echo = rig
        .echo()
        .on_item_failure(Skip)
        .policy(Answers::item(ItemDecision::DeadLetter));
    let error = rig.run(numbers(1).then(echo)).await.unwrap_err();
    assert_eq!(counts(error.report(), "echo"), [1, 0, 0, 0, 1]);
}

#[tokio::test(start_paused = true)]
async fn a_restart_decision_overrides_the_options() {
    for (decision, allowed, calls) in [
        (RestartDecision::Restart, 0, "0@0 0@1000"),
        (RestartDecision::RestartAfter(secs(7)), 0, "0@0 0@7000"),
        (RestartDecision::Fail, 3, "0@0"),
    ] {
        let rig = Rig::new(Faults::new().fail([0], 1, Broken));
        let echo = rig.echo().node_restart(restarts(allowed));
        _ = rig
            .run(numbers(1).then(echo.policy(Answers::restart(decision))))
            .await;
        assert_eq!(rig.calls(), calls);
    }
}

#[tokio::test(start_paused = true)]
async fn a_node_decision_overrides_the_options() {
    for (decision, allowed, calls) in [
        (NodeDecision::Retry, 0, "0@1000"),
        (NodeDecision::RetryAfter(secs(7)), 0, "0@7000"),
        (NodeDecision::Fail, 3, ""),
    ] {
        let rig = Rig {
            opens: Faults::new().fail([ECHO], 1, Refused),
            ..Rig::default()
        };
        let echo = rig.echo().node_retry(node_retries(allowed));
        _ = rig
            .run(numbers(1).then(echo.policy(Answers::node(decision))))
            .await;
        assert_eq!(rig.calls(), calls);
    }
}

#[tokio::test(start_paused = true)]
async fn a_policy_may_exceed_each_count_by_100_and_no_more() {
    let rig = Rig::new(Faults::new().fail([0], 999, Transient));
    let echo = rig
        .echo()
        .item_retry(2)
        .policy(Answers::item(ItemDecision::Retry));
    assert_eq!(
        rig.run(numbers(1).then(echo)).await.unwrap_err().attempts(),
        103
    );

    let rig = Rig::new(Faults::new().fail([0], 999, Broken));
    let echo = rig
        .echo()
        .node_restart(2)
        .policy(Answers::restart(RestartDecision::Restart));
    assert_eq!(
        rig.run(numbers(1).then(echo)).await.unwrap_err().attempts(),
        103
    );

    let rig = Rig {
        opens: Faults::new().fail([ECHO], 999, Refused),
        ..Rig::default()
    };
    let echo = rig
        .echo()
        .node_retry(2)
        .policy(Answers::node(NodeDecision::Retry));
    assert_eq!(
        rig.run(numbers(1).then(echo)).await.unwrap_err().attempts(),
        103
    );
}

#[tokio::test(start_paused = true)]
async fn progress_renews_the_allowance_of_a_policy() {
    let rig = Rig::new(Faults::new().fail(0..3, 90, Broken));
    let echo = rig
        .echo()
        .policy(Answers::restart(RestartDecision::Restart));
    let report = rig.run(numbers(3).then(echo)).await.unwrap();
    assert_eq!(report.node("echo").unwrap().restarts, 270);
}

#[tokio::test(start_paused = true)]
async fn no_policy_repeats_an_unknown_or_fatal_failure() {
    for verdict in [Unknown, Fatal] {
        let rig = Rig::new(Faults::new().fail([0], 1, verdict));
        rig.run(numbers(1).then(rig.echo().policy(Answers::stubborn())))
            .await
            .unwrap_err();
        assert_eq!(rig.calls(), "0@0");

        let rig = Rig::with_source(Faults::new().fail([0], 1, verdict));
        rig.run(Pipeline::new(rig.feed(1).policy(Answers::stubborn())))
            .await
            .unwrap_err();
        assert_eq!(timeline(&rig.source), "0@0");
    }
}

#[tokio::test(start_paused = true)]
async fn no_policy_skips_or_dead_letters_a_broken_or_fatal_failure() {
    for verdict in [Broken, Fatal] {
        for decision in [ItemDecision::Skip, ItemDecision::DeadLetter] {
            let rig = Rig::new(Faults::new().poison([0], verdict));
            let echo = rig
                .echo()
                .dead_letters(rig.review())
                .policy(Answers::item(decision));
            let error = rig.run(numbers(1).then(echo)).await.unwrap_err();
            assert_eq!(counts(error.report(), "echo"), [1, 0, 0, 0, 1]);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn other_calls_go_on_while_a_policy_thinks() {
    let policy = Answers {
        thinks: secs(1),
        ..Answers::default()
    };
    let rig = Rig::new(
        Faults::new()
            .fail([0], 1, Transient)
            .poison([1, 2, 3], Fault::Slow(ms(300))),
    );
    let echo = rig
        .echo()
        .item_retry(retries(1))
        .concurrency(2)
        .ordered(false);
    rig.run(numbers(4).then(echo.policy(policy))).await.unwrap();
    assert_eq!(timeline(&rig.sink), "1@300 2@300 3@600 0@1100");
}

#[tokio::test(start_paused = true)]
async fn the_policy_of_a_node_wins_over_that_of_the_pipeline() {
    let (own, shared) = (Answers::default(), Answers::default());
    let first = Rig::new(Faults::new().fail([0], 1, Refused));
    let second = Rig::new(Faults::new().fail([0], 1, Transient));
    let pipeline = numbers(1)
        .then(first.echo().policy(own.clone()))
        .then(second.echo());
    first
        .run(pipeline.defaults(Defaults::new().policy(shared.clone())))
        .await
        .unwrap();

    assert_eq!(own.asked.values(), [("item", Refused, 1, true)]);
    assert_eq!(shared.asked.values(), [("item", Transient, 1, true)]);
}

/// Skips the second item of `echo`, and knows no other.
struct Picky;

impl Policy for Picky {
    async fn decide_item(&self, failure: &ItemFailure) -> ItemDecision {
        assert!(failure.error().downcast_ref::<Marked>().is_some());
        assert_eq!((failure.node(), failure.index()), ("echo", 1));
        ItemDecision::Skip
    }
}

#[tokio::test(start_paused = true)]
async fn a_policy_sees_the_error_and_its_panic_is_fatal() {
    let rig = Rig::new(Faults::new().poison([1, 2], Transient));
    let error = rig
        .run(numbers(3).then(rig.echo().policy(Picky)))
        .await
        .unwrap_err();

    assert_eq!((error.verdict(), error.index()), (Fatal, Some(2)));
    assert_eq!(counts(error.report(), "echo"), [3, 1, 1, 0, 1]);
}

#[tokio::test(start_paused = true)]
async fn a_run_that_has_failed_does_not_wait_to_hear_whether_to_repeat_a_node() {
    let slow = || Answers {
        thinks: secs(3600),
        ..Answers::default()
    };

    let rig = Rig {
        opens: Faults::new().poison([ECHO, STORE], Refused),
        ..Rig::default()
    };
    let job = numbers(1)
        .then(rig.echo().policy(slow()))
        .to(rig.store().node_retry(node_retries(1)));
    assert_eq!(
        (rig.finish(job).await.unwrap_err().node(), rig.now()),
        ("store", 1000)
    );

    let rig = Rig {
        sink: Faults::new().latency(secs(3601)).poison([0], Permanent),
        ..Rig::new(Faults::new().poison([1], Broken))
    };
    let error = rig
        .run(numbers(2).then(rig.echo().policy(slow())))
        .await
        .unwrap_err();
    assert_eq!(
        (error.node(), error.report().node("echo").unwrap().elapsed),
        ("store", secs(3601))
    );
}
