//! What the breaker hears of, and what the node does while it is open.

use super::*;
use crate::run::{Stop, Waiting};

#[test]
fn an_open_breaker_that_does_not_pause_fails_the_node_at_its_next_call() {
    let node = with_letters(1).breaker(PAUSING.when_open(WhenOpen::Fail));
    let mut it = node.given(2).started();
    script! { it; fails(0, Exhausted) => "Open, letter 0, close, BreakerOpen at 1"; }
    let error = it.story.error.unwrap().failure;
    assert_eq!((error.verdict(), &*error.to_string()), (Refused, "failed"));
}

#[test]
fn a_breaker_that_another_node_opens_pauses_this_one() {
    let breaker = Breaker::new(PAUSING.close_after(2));
    let mut it = sharing(strict(2), &breaker).given(3);
    fail_elsewhere(&breaker, &it);
    script! { it;
        start() => "Open, until 1000";
        at(1_000) => "HalfOpen, call 0, until 2000";
        succeeds(0) => "call 1, until 2000";
        succeeds(1) => "Closed, call 2";
    }
}

#[test]
fn a_pause_for_the_failures_of_others_lasts_only_while_there_is_a_call_to_make() {
    let breaker = Breaker::new(PAUSING);
    let mut it = sharing(strict(1), &breaker).given(0).then(Supply::None);
    fail_elsewhere(&breaker, &it);
    script! { it;
        input_is(Supply::Ready(0, 1)) => "Open, until 1000";
        input_is(Supply::None) => "";
    }
    assert!(it.machine.waiting() == Waiting::No);
    script! { it;
        at(60_000) => "";
        receives(1) => "HalfOpen, call 0, until 70000";
    }
    it.succeeds(0);
    assert!(it.machine.has_actions(), "it knows at once that it closed");
}

#[test]
fn a_node_that_its_breaker_has_failed_stays_failed() {
    let breaker = Breaker::new(PAUSING.when_open(WhenOpen::Fail));
    let node = sharing(strict(2), &breaker);
    let mut it = node.given(1).then(Supply::None).started();
    fail_elsewhere(&breaker, &it);
    script! { it; input_is(Supply::Ready(1, 1)) => "Open, close, until 5000"; }
    breaker.close();
    script! { it; input_is(Supply::Ended) => "Closed, until 5000"; }
    assert!(it.machine.grant(Stop::default()).is_none());
    script! { it; succeeds(0) => "BreakerOpen at 1"; }
}

#[test]
fn the_probe_is_an_untried_item_and_its_success_lets_all_the_others_go_in_order() {
    script! { strict(2).breaker(PAUSING).retries(9).given(4).started();
        fails(1, Exhausted) => "Open, hold 1, until 1000";
        fails(0, Transient) => "retry 0, until 1000";
        at(1_000) => "HalfOpen, call 2, until 2000";
        fails(2, Transient) => "Open, retry 2, until 2000";
        at(2_000) => "HalfOpen, call 3, until 3000";
        succeeds(3) => "Closed, call 0, call 1";
    }
}

#[test]
fn held_items_go_when_another_node_closes_the_breaker() {
    let breaker = Breaker::new(PAUSING);
    let mut it = sharing(strict(2), &breaker).given(2).started();
    script! { it; fails(0, Exhausted) => "Open, hold 0, until 10000"; }
    breaker.close();
    script! { it; at(1) => "Closed, call 0"; }
}

fn opens(it: &Driver) -> bool {
    !it.machine.config.gate.status().is_closed()
}

#[test]
fn the_breaker_does_not_hear_of_a_failure_that_is_the_items_own_unless_it_was_a_probe() {
    let mut it = strict(2)
        .retries(9)
        .breaker(PAUSING.failures(2))
        .given(1)
        .then(Supply::Blocked);
    it.fails_times(0, 1, Transient);
    it.another_succeeds();
    it.fails_times(0, 2, Transient);
    assert!(!opens(&it));

    let mut it = strict(2)
        .retries(9)
        .breaker(PAUSING.close_after(2))
        .given(1)
        .then(Supply::Blocked);
    it.fails_times(0, 1, Transient);
    it.another_succeeds();
    it.await_call(0);
    script! { it; fails(0, Transient) => "Open, retry 0, until 1100"; }
}

#[test]
fn a_pausing_breaker_does_not_hear_of_repeats_that_fail_while_other_calls_run() {
    for (when_open, is_open) in [(WhenOpen::Pause, false), (WhenOpen::Fail, true)] {
        let breaker = PAUSING.failures(2).when_open(when_open);
        let mut it = strict(2).retries(9).breaker(breaker).given(2);
        it.fails_times(0, 2, Transient);
        assert_eq!(opens(&it), is_open);
    }
    let mut it = strict(2).retries(9).breaker(PAUSING).given(2);
    it.fails_times(0, 1, Transient);
    it.await_call(0);
    script! { it; fails(0, Transient) => "Open, retry 0, until 1100"; }
}

#[test]
fn the_breaker_hears_neither_of_a_look_nor_of_the_failure_that_leads_to_it() {
    let mut it = with_letters(1).breaker(PAUSING.failures(3)).given(2);
    it.fails_times(0, 3, Transient);
    it.fails_times(1, 1, Transient);
    assert!(!opens(&it));
    it.fails_times(0, 1, Transient);
    assert!(opens(&it));
}

#[test]
fn an_implied_breaker_does_not_take_failures_that_began_apart_for_a_row() {
    let opens_at = |node: Settings, step: u64| {
        let mut it = node.given(64).started();
        (1..=8).for_each(|nth| it.fails(nth * step, Transient));
        opens(&it)
    };
    assert!(opens_at(with_letters(64), 4));
    assert!(!opens_at(with_letters(64), 5));
    assert!(opens_at(with_letters(64).breaker(PAUSING.failures(8)), 5));
}

#[test]
fn failures_that_have_cut_the_concurrency_do_not_also_open_the_breaker() {
    let fail_all = |failures| {
        let node = strict(99)
            .auto()
            .retries(9)
            .breaker(PAUSING.failures(failures));
        let mut it = node.given(99).started();
        for item in 0..9 {
            it.actions();
            it.fails(item, Transient);
        }
        (it.machine.limit() < 8, opens(&it))
    };
    assert_eq!(fail_all(9), (true, false));
    assert_eq!(fail_all(8), (true, true));

    let mut it = strict(99).auto().retries(99).breaker(PAUSING).given(1);
    it.fails_times(0, 10, Transient);
    assert_eq!(it.machine.limit(), 8, "a probe says nothing of the load");
}
