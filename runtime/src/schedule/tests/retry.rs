//! What follows the failure of one item's call.

use super::*;
use crate::failure::{Fault, Stamp};
use crate::resilience::{Query, RateLimiter};

fn first_failure(node: Settings, failure: Failure, kept: bool) -> String {
    let mut it = node.given(1).then(Supply::None).unpaced().started();
    match kept {
        true => it.fails_with(0, failure),
        false => it.consumes(0, failure),
    }
    it.actions()
}

fn keyed() -> Failure {
    failure(Unknown).with_key(Some(7))
}

const RETRY: &str = "retry 0, until 100";
const HOLD: &str = "hold 0, until 100";
const FAIL: &str = "close, Failed at 0";
const FAIL_IN_DOUBT: &str = "close, Failed at 0 in doubt";

#[test]
fn a_failure_is_handled_by_its_verdict_and_the_kind_of_node() {
    let once = || with_letters(1).with(|it| it.idempotent = false);
    let nodes = || [strict(1), skipping(1), with_letters(1), once(), sink(1)];
    let (skip, letter, doubt) = ("skip 0", "letter 0", "letter 0 in doubt");
    for (verdict, expected) in [
        (Refused, [RETRY, RETRY, RETRY, RETRY, FAIL]),
        (Throttled(None), [RETRY, RETRY, RETRY, RETRY, FAIL]),
        (Transient, [RETRY, RETRY, RETRY, letter, FAIL]),
        (Unusable, [RETRY, RETRY, RETRY, letter, letter]),
        (Exhausted, [FAIL, HOLD, HOLD, letter, FAIL]),
        (Permanent, [FAIL, skip, letter, letter, letter]),
        (Unknown, [FAIL_IN_DOUBT, FAIL_IN_DOUBT, doubt, doubt, doubt]),
        (Broken, [FAIL; 5]),
        (Fatal, [FAIL; 5]),
    ] {
        let actions = nodes().map(|node| first_failure(node, failure(verdict), true));
        assert_eq!(actions, expected, "{verdict}");
    }
}

#[test]
fn an_item_that_its_call_consumed_is_not_set_aside_for_what_may_be_an_outage() {
    let consumed = |node, verdict| first_failure(node, failure(verdict), false);
    assert_eq!(consumed(skipping(1), Transient), FAIL);
    assert_eq!(consumed(skipping(1), Throttled(None)), FAIL);
    assert_eq!(consumed(skipping(1), Permanent), "skip 0");
    assert_eq!(
        consumed(skipping(1).breaker(None), Throttled(None)),
        "skip 0"
    );
}

#[test]
fn retries_back_off_and_keep_the_order_and_then_the_item_fails() {
    let node = strict(1).backing_off(2, Backoff::exponential(ms(100)));
    let story = node.given(2).with_bad(&[0], Transient);
    assert_eq!(story.calls, [(0, 0), (0, 110), (0, 320)]);
    assert_eq!(story.error.unwrap().attempts, 3);
}

#[test]
fn a_repeat_knows_its_number_and_why_it_is_made() {
    let mut it = strict(1).retries(2).given(1).started();
    assert!(it.attempt(0).repeat().is_none());
    for (number, verdict) in [(2, Refused), (3, Unusable)] {
        it.fails(0, verdict);
        script! { it; at(number * 100) => "retry 0, call 0"; }
        let (attempt, previous) = it.attempt(0).repeat().unwrap();
        assert_eq!((u64::from(attempt), previous.verdict()), (number, verdict));
    }
}

#[test]
fn without_a_pausing_breaker_no_new_item_starts_while_as_many_wait_as_may_run() {
    script! { strict(2).given(5).started();
        fails(0, Transient) => "retry 0, call 2";
        fails(1, Transient) => "retry 1, until 100";
        at(100) => "call 0";
    }
    script! { skipping(2).given(5).started();
        fails(0, Transient) => "retry 0, call 2";
        fails(1, Transient) => "retry 1, call 3";
    }
}

#[test]
fn a_repeat_that_spends_no_retry_backs_off_no_further_than_the_retries_and_never_spins() {
    let times = |retries, backoff, verdict| {
        let node = skipping(1).backing_off(retries, backoff).given(1).unpaced();
        let calls = node.down(0..400, verdict).calls;
        Vec::from_iter(calls.iter().take(4).map(|it| it.1))
    };
    let (growing, throttled) = (Backoff::exponential(ms(100)), Throttled(None));
    assert_eq!(times(2, growing, throttled), [0, 110, 320, 530]);
    assert_eq!(
        times(0, Backoff::linear(ms(50)), throttled),
        [0, 60, 120, 180]
    );
    assert_eq!(times(1, Backoff::none(), throttled), [0, 20, 40, 60]);
}

#[test]
fn a_throttle_spends_no_retry_and_its_wait_holds_back_every_call() {
    script! { strict(2).given(3).unpaced().started();
        fails(0, wait_for(20_000)) => "Wait in 20000, retry 0, until 20000";
        fails(1, wait_for(500)) => "retry 1, until 500";
        at(500) => "until 20000";
        at(20_000) => "call 1, call 0";
        succeeds(1) => "call 2";
        fails(0, Transient) => "retry 0, until 20100";
    }
}

#[test]
fn a_wait_beyond_max_wait_fails_the_node_and_no_restart_follows() {
    let node = || {
        with_letters(2)
            .restarts(1)
            .with(|it| it.max_wait = Some(ms(50)))
    };
    script! { node().given(1).started(); fails(0, wait_for(50)) => "retry 0, until 50"; }
    script! { node().given(2).started();
        fails(0, wait_for(51)) => "close, until 5000";
        fails(1, Unknown) => "letter 1 in doubt, LongWait at 0";
    }
    script! { strict(2).policy().given(2).started();
        fails(0, wait_for(400_000)) => "Wait in 400000, ask 0, until 400000";
        answers(0, ItemDecision::Fail) => "until 5000";
        fails(1, wait_for(9_000_000)) => "close, ask";
    }
}

#[test]
fn a_throttle_sets_the_pace_unless_an_edge_has_done_so() {
    let pace_after = |is_of_edge| {
        let mut stamp = Stamp::over(failure(wait_for(50)));
        stamp.is_of_edge = is_of_edge;
        let mut it = strict(1).given(1).started();
        it.fails_with(0, Failure::with(stamp, wait_for(50)));
        it.machine.config.gate.pace()
    };
    assert!(pace_after(false).is_some());
    assert!(pace_after(true).is_none());
}

#[test]
fn the_first_throttle_tells_the_pace_of_each_call_in_flight_and_its_own() {
    let mut it = strict(3).given(3).started();
    it.fails(1, wait_for(50));
    let expected = RateLimiter::of(None, false);
    expected.throttled(None, Some(ms(50)), 3, it.clock().now());
    let told = it.machine.config.gate.limiter.as_ref().unwrap();
    assert_eq!(format!("{told:?}"), format!("{expected:?}"));
}

#[test]
fn a_write_with_a_key_is_held_like_a_read_and_stays_in_doubt_until_it_succeeds() {
    let mut it = with_letters(1).given(2).started();
    script! { it;
        fails_with(0, keyed()) => HOLD;
        at(100) => "call 0";
    }
    assert_eq!((it.attempt(0).key(), it.machine.in_doubt), (Some(7), 1));
    it.succeeds(0);
    assert_eq!(it.machine.in_doubt, 0);

    for (verdict, end) in [
        (Permanent, "letter 0 in doubt, end"),
        (Unknown, "letter 0 in doubt, end"),
        (Fatal, FAIL),
    ] {
        let mut it = with_letters(1).given(1).then(Supply::None).started();
        script! { it;
            fails_with(0, keyed()) => HOLD;
            at(100) => "call 0";
            input_is(Supply::Ended) => "";
            fails(0, verdict) => end;
        }
        assert_eq!(it.machine.in_doubt, 1);
    }
}

#[test]
fn a_write_with_a_key_is_not_repeated_where_that_could_not_be_checked() {
    for (node, kept) in [
        (skipping(1).breaker(None), true),
        (skipping(1).with(|it| it.idempotent = false), true),
        (skipping(1).blocking(), true),
        (skipping(1), false),
    ] {
        let mut it = node.policy().given(1).started();
        match kept {
            true => it.fails_with(0, keyed()),
            false => it.consumes(0, keyed()),
        }
        let question = it.started().question;
        assert!(matches!(question, Some(Query::Item(it)) if it.verdict() == Unknown));
    }
}

#[test]
fn a_write_that_an_earlier_run_left_in_doubt_is_never_called() {
    let interrupted = || Failure::with(Fault::Interrupted, Unknown);
    let applied = Failure::with(Fault::Applied, Permanent);
    let mut it = with_letters(1)
        .with(|it| it.max_failures = 0.into())
        .given(0);
    script! { it;
        recalls(interrupted()) => "letter 0 in doubt, end";
        recalls(applied) => "skip 1, end";
    }
    assert_eq!(it.machine.in_doubt, 1);
    let mut it = skipping(1).restarts(1).given(0);
    script! { it; recalls(interrupted()) => "close, InDoubt at 0 in doubt"; }
    assert!(!it.machine.is_idle(), "the item has no outcome");
}

#[test]
fn a_policy_is_told_what_the_options_say() {
    let told = |node: Settings, verdict| {
        let mut it = node.policy().given(1).started();
        script! { it; fails(0, verdict) => "ask 0"; }
        match it.question {
            Some(Query::Item(it)) => (it.default_decision(), it.can_retry(), it.attempt()),
            _ => panic!("it is asked about the item"),
        }
    };
    assert_eq!(told(strict(1), Transient), (ItemDecision::Retry, true, 1));
    assert_eq!(told(skipping(1), Permanent).0, ItemDecision::Skip);
    assert_eq!(told(skipping(1), Unknown), (ItemDecision::Fail, false, 1));
    assert_eq!(told(with_letters(1), Unknown).0, ItemDecision::DeadLetter);
    assert_eq!(
        first_failure(sink(1).policy(), failure(Permanent), true),
        "letter 0"
    );
}

#[test]
fn a_policy_is_obeyed_as_far_as_is_safe() {
    use ItemDecision::*;
    // A node that has failed asks about a restart.
    for (node, verdict, decision, expected) in [
        (strict(1), Permanent, Retry, RETRY),
        (strict(1), Transient, RetryAfter(ms(7)), "retry 0, until 7"),
        (
            strict(1),
            Throttled(None),
            RetryAfter(ms(7)),
            "retry 0, until 7",
        ),
        (strict(1), Transient, Skip, "skip 0, end"),
        (strict(1), Transient, DeadLetter, "ask"),
        (skipping(1), Permanent, DeadLetter, "ask"),
        (skipping(1), Transient, Skip, "skip 0, end"),
        (with_letters(1), Permanent, Fail, "ask"),
        (with_letters(1), Unknown, Retry, "letter 0 in doubt, end"),
        (with_letters(1), Unknown, Skip, "letter 0 in doubt, end"),
    ] {
        script! { node.policy().given(1).unpaced().started();
            fails(0, verdict) => "ask 0";
            answers(0, decision) => expected;
        }
    }
    let mut it = with_letters(1).policy().given(2).started();
    script! { it;
        fails(0, Permanent) => "ask 0";
        policy_panics(0) => "close, ask";
        answers(None, Fail) => "Failed at 0";
    }
    assert_eq!(it.story.error.unwrap().failure.verdict(), Fatal);
}

#[test]
fn a_policy_can_add_only_100_repeats() {
    let mut it = skipping(1).policy().given(1).started();
    for _ in 0..101 {
        script! { it;
            fails(0, Permanent) => "ask 0";
            answers(0, ItemDecision::RetryAfter(ms(0))) => "retry 0, call 0";
        }
    }
    script! { it;
        fails(0, Permanent) => "ask 0";
        answers(0, ItemDecision::Retry) => "skip 0, end";
    }
}

#[test]
fn a_retry_with_no_backoff_is_made_at_once() {
    script! { strict(1).backing_off(1, Backoff::none()).given(1).started();
        fails(0, Transient) => "retry 0, call 0";
    }
}

#[test]
fn a_throttle_is_waited_out_however_often_the_item_has_failed() {
    let mut it = skipping(1)
        .breaker(PAUSING.failures(999).max_pause(ms(60_000)))
        .given(1);
    it.fails_times(0, 102, Transient);
    it.fails_times(0, 1, Throttled(None));
    assert!(it.actions().starts_with("retry 0"));
}

#[test]
fn a_job_that_has_nothing_else_to_do_skips_the_backoff_after_a_failure_that_good_items_meet() {
    let is_hurried = |node: Settings, supply, verdict, failures| {
        let mut it = node.given(2).then(Supply::None).unpaced();
        it.fails_times(1, 1, Transient);
        it.await_call(1);
        it.succeeds(1);
        it.fails_times(0, failures, verdict);
        it.input_is(supply);
        it.actions().contains("call 0")
    };
    let retry = ItemRetry::new(9).backoff(Backoff::constant(ms(10_000)));
    let node = || with_letters(2).with(|it| it.item_retry = Some(retry));
    assert!(is_hurried(node().auto(), Supply::Ended, Transient, 3));
    assert!(is_hurried(node().auto(), Supply::Full, Transient, 1));
    assert!(!is_hurried(node().auto(), Supply::Ended, Transient, 4));
    assert!(!is_hurried(node().auto(), Supply::None, Transient, 1));
    assert!(!is_hurried(node().auto(), Supply::Ended, Unusable, 1));
    for node in [
        node(),
        node().auto().breaker(None),
        node().auto().retries(9),
    ] {
        assert!(!is_hurried(node, Supply::Ended, Transient, 1));
    }

    let mut it = node().auto().policy().given(2).started();
    for item in [1, 0] {
        it.fails(item, Transient);
        it.answers(item, ItemDecision::RetryAfter(ms(100 * (1 - item))));
        it.actions();
        (item == 1).then(|| it.succeeds(1));
    }
    script! { it; start() => "until 100"; }
}
