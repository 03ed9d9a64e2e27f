//! Limits on failures, restarts, and how a node stops.

use super::*;
use crate::options::MaxFailures;
use crate::resilience::Query;
use crate::run::Stop;
use crate::schedule::{Allowance, Totals};

const UNWANTED: Stop = Stop {
    cut_off: false,
    ..Stop::CUT_OFF
};

fn allowing(limit: MaxFailures) -> Settings {
    with_letters(1).with(|it| it.max_failures = limit)
}

#[test]
fn each_limit_on_failures_ends_the_node() {
    let limits = MaxFailures::DEFAULT;
    for (limit, allowed) in [
        (MaxFailures::new(3), 3),
        (limits.in_a_row(2), 6),
        (limits.share(0.1, 21), 5),
    ] {
        let bad = [2, 3, 10, 11, 20, 21, 22];
        let (letters, error) = allowing(limit).given(30).with_bad(&bad, Permanent).losses();
        assert_eq!(
            (letters.len(), error),
            (allowed, Some(RunErrorKind::TooManyFailures))
        );
    }
}

#[test]
fn a_total_and_a_share_count_items_and_earlier_runs() {
    let letters = |limit, set_aside, outcomes| {
        let mut it = sink(1).batch(2).with(|it| it.max_failures = limit).given(8);
        it.machine.allowance = Allowance::after(Totals {
            set_aside,
            outcomes,
        });
        it.with_bad(&[2, 4, 6], Permanent).set_aside.len()
    };
    assert_eq!(letters(MaxFailures::new(5), 0, 0), 4);
    assert_eq!(letters(MaxFailures::new(5), 2, 10), 2);
    assert_eq!(letters(MaxFailures::DEFAULT.share(0.5, 0), 0, 0), 2);
    assert_eq!(letters(MaxFailures::DEFAULT.share(0.5, 0), 1, 4), 4);
}

#[test]
fn a_row_that_is_too_long_is_void_until_a_restart() {
    let node = allowing(MaxFailures::DEFAULT.in_a_row(1)).restarts(1);
    let mut it = node.given(2).started();
    script! { it; fails(0, Permanent) => "letter 0, call 1"; }
    assert!(!it.machine.allowance.row_is_void);
    script! { it; fails(1, Permanent) => "Restart in 500, reopen at 500"; }
    assert!(it.machine.allowance.row_is_void);
    script! { it; reopens(None) => "call 1"; }
    assert!(!it.machine.allowance.row_is_void);
}

#[test]
fn after_a_failure_the_calls_in_flight_have_five_seconds_and_the_worst_error_is_reported() {
    script! { strict(4).given(5).started();
        fails(1, Permanent) => "close, until 5000";
        fails(2, Fatal) => "until 5000";
        fails(3, Permanent) => "until 5000";
        at(5_000) => "cancel all, until 5000";
        is_cancelled(0, false, true) => "Failed at 2";
    }
}

#[test]
fn a_node_whose_results_are_unwanted_cancels_what_is_harmless_and_has_not_failed() {
    script! { strict(2).given(3).started();
        stops(UNWANTED) => "close, cancel harmless";
        is_cancelled(0, false, false) => "";
        at(60_000) => "";
        succeeds(1) => "end";
    }
}

#[test]
fn the_end_of_the_grace_names_the_first_write_in_doubt_or_else_the_first_item() {
    for (in_doubt, end) in [
        (true, "OutOfGrace at 1 in doubt"),
        (false, "OutOfGrace at 0"),
    ] {
        let mut it = strict(2).given(2).started();
        script! { it;
            fails(1, Refused) => "retry 1, until 100";
            at(100) => "call 1";
            stops(UNWANTED) => "close, cancel harmless";
            stops(Stop::CUT_OFF) => "cancel all";
            is_cancelled(0, false, true) => "";
            is_cancelled(1, in_doubt, true) => end;
        }
        assert_eq!(it.machine.in_doubt, u64::from(in_doubt));
    }
}

#[test]
fn a_cancellation_does_not_stand_in_for_the_failure_before_it() {
    let mut it = strict(1).given(1).started();
    script! { it;
        fails(0, Refused) => "retry 0, until 100";
        at(100) => "call 0";
        stops(Stop::CUT_OFF) => "close, cancel all";
        is_cancelled(0, false, true) => "OutOfGrace at 0";
    }
    let error = it.story.error.unwrap();
    assert_eq!((error.failure.verdict(), error.attempts), (Refused, 2));
}

#[test]
fn a_stop_does_not_wait_for_the_policy() {
    script! { skipping(1).policy().given(2).started();
        fails(0, Permanent) => "ask 0";
        stops(UNWANTED) => "close, skip 0, end";
        answers(0, ItemDecision::Retry) => "end";
    }
    script! { skipping(3).policy().given(3).started();
        fails(0, Permanent) => "ask 0";
        fails(1, Fatal) => "ask 1";
        answers(1, ItemDecision::Fail) => "close, until 5000";
        at(5_000) => "skip 0, cancel all, until 5000";
    }
}

#[test]
fn a_restart_calls_each_item_with_no_outcome_again_in_order_and_with_new_retries() {
    script! { strict(3).restarts(2).given(3).started();
        fails(1, Transient) => "retry 1, until 100";
        fails(2, Broken) => "until 5000";
        at(5_000) => "cancel all, until 5000";
        is_cancelled(0, false, true) => "Restart in 500, reopen at 5500";
        reopens(None) => "call 0, call 1, call 2";
        fails(1, Transient) => "retry 1, until 5600";
        fails(2, Broken) => "until 10500";
        at(10_500) => "cancel all, until 10500";
        is_cancelled(0, false, true) => "Restart in 500, reopen at 11000";
        reopens(failure(Refused)) => "close, Setup";
    }
}

#[test]
fn no_restart_follows_a_write_in_doubt_a_lost_item_or_a_fatal_failure() {
    let failed = || {
        let mut it = strict(2).restarts(1).given(2).started();
        script! { it; fails(0, Broken) => "until 5000"; }
        it
    };
    script! { failed(); is_cancelled(1, true, true) => "close, Failed at 0"; }
    script! { failed(); is_cancelled(1, false, false) => "close, Failed at 0"; }
    script! { failed(); consumes(1, failure(Permanent)) => "close, Failed at 0"; }
    script! { failed(); fails(1, Unknown) => "close, Failed at 1 in doubt"; }
    script! { failed(); fails(1, Fatal) => "close, Failed at 1"; }
    script! { failed(); fails(1, Broken) => "Restart in 500, reopen at 500"; }
    script! { failed();
        stops(UNWANTED) => "close, cancel harmless, until 5000";
        succeeds(1) => "Failed at 0";
    }
    script! { sink(1).policy().given(1).started();
        fails(0, Refused) => "close, Failed at 0";
    }
}

#[test]
fn a_node_that_is_not_idempotent_restarts_only_after_a_call_that_left_no_trace() {
    let node = || {
        strict(1)
            .retries(0)
            .restarts(2)
            .with(|it| it.idempotent = false)
    };
    script! { node().given(1).started(); fails(0, Broken) => "close, Failed at 0"; }
    script! { node().given(1).started();
        fails(0, Refused) => "Restart in 500, reopen at 500";
        reopens(failure(Transient)) => "Restart in 500, reopen at 1000";
    }
}

#[test]
fn a_thread_is_waited_for_only_if_a_restart_needs_its_item() {
    let blocking = || strict(2).blocking();
    script! { blocking().restarts(1).given(2).started(); fails(0, Broken) => ""; }
    script! { blocking().given(2).started(); fails(0, Broken) => "close, until 5000"; }
}

#[test]
fn a_restart_waits_until_the_breaker_would_admit_a_probe() {
    let node = strict(1).breaker(PAUSING.when_open(WhenOpen::Fail));
    script! { node.restarts(1).given(1).started();
        fails(0, Exhausted) => "Open, Restart in 1000, reopen at 1000";
        reopens(None) => "HalfOpen, call 0";
    }
}

#[test]
fn a_node_has_its_restarts_back_after_enough_outcomes_or_a_healthy_hour() {
    const HOUR: u64 = 3_600_000;
    let restarts_again = |successes, letters, time| {
        let node = with_letters(1).restarts(1);
        let node = node.with(|it| it.node_restart = it.node_restart.map(|it| it.reset_after(3)));
        let mut it = node.given(9).started();
        script! { it;
            succeeds(0) => "call 1";
            fails(1, Broken) => "Restart in 500, reopen at 500";
            reopens(None) => "call 1";
        }
        for item in 1..=successes + letters {
            match item <= successes {
                true => it.succeeds(item),
                false => it.fails(item, Permanent),
            }
            it.actions();
        }
        it.at(time);
        it.fails(1 + successes + letters, Broken);
        it.actions().starts_with("Restart")
    };
    assert!(restarts_again(2, 1, 500));
    assert!(!restarts_again(1, 1, HOUR - 1));
    assert!(restarts_again(1, 0, HOUR));
    assert!(!restarts_again(0, 0, HOUR));
}

#[test]
fn a_policy_decides_about_a_restart() {
    let asked = || {
        let mut it = strict(1).policy().given(1).started();
        script! { it;
            fails(0, Broken) => "ask 0";
            answers(0, ItemDecision::Fail) => "ask";
        }
        it
    };
    assert!(matches!(asked().question, Some(Query::Restart(it)) if !it.can_retry()));
    script! { asked(); answers(None, ItemDecision::Fail) => "close, Failed at 0"; }
    script! { asked(); policy_panics(None) => "close, Failed"; }
    script! { asked();
        answers(None, ItemDecision::RetryAfter(ms(7))) => "Restart in 7, reopen at 7";
    }
    script! { strict(1).policy().given(1).started();
        fails(0, Fatal) => "ask 0";
        answers(0, ItemDecision::Fail) => "close, ask";
        answers(None, ItemDecision::Retry) => "Failed at 0";
    }
}

#[test]
fn a_policy_can_add_only_100_restarts_with_no_outcome_between_them() {
    let mut it = strict(1).policy().given(2).started();
    let mut restarts = |item| {
        it.fails(item, Broken);
        it.answers(item, ItemDecision::Fail);
        assert!(it.actions().ends_with("ask"));
        it.answers(None, ItemDecision::Retry);
        let restarts = it.actions().starts_with("Restart");
        if restarts {
            script! { it; reopens(None) => format!("call {item}"); }
        }
        if item == 0 {
            script! { it; succeeds(0) => "call 1"; }
        }
        restarts
    };
    assert!(restarts(0));
    assert_eq!((0..200).take_while(|_| restarts(1)).count(), 100);
}

#[test]
fn a_lone_item_beyond_the_limit_fails_the_node_at_once() {
    script! { allowing(0.into()).given(1).started();
        fails(0, Exhausted) => "close, TooManyFailures at 0";
    }
}
