//! A service that gives the node nothing: `max_pause`, and the last look.

use super::*;

const GAVE_UP: Option<RunErrorKind> = Some(RunErrorKind::PausedTooLong);

#[test]
fn an_outage_costs_few_calls_and_no_item_until_max_pause_fails_the_node() {
    for concurrency in [1, 8] {
        let job = || with_letters(concurrency).given(200);
        let story = job().down(100..300_000, Transient);
        assert!(story.calls.len() < 300);
        assert_eq!(story.losses(), (vec![], None));
        assert_eq!(
            job().down(100..400_000, Transient).losses(),
            (vec![], GAVE_UP)
        );
    }
}

#[test]
fn throttling_with_no_success_ends_at_max_pause_plus_the_named_waits() {
    let last_call = |verdict| {
        let node = strict(1)
            .breaker(PAUSING)
            .with(|it| it.max_wait = Some(ms(5_000)));
        let story = node.given(4).unpaced().down(0..u64::MAX, verdict);
        assert_eq!(story.losses(), (vec![], GAVE_UP));
        assert_eq!(story.error.unwrap().failure.verdict(), verdict);
        story.calls.last().unwrap().1 / 1_000
    };
    assert_eq!(last_call(Throttled(None)), 10);
    assert_eq!(last_call(wait_for(20)), 12);
    assert_eq!(last_call(wait_for(500)), 15);
}

#[test]
fn a_lone_item_is_set_aside_after_its_retries_unless_the_pause_was_asked_for() {
    let story = with_letters(1).given(1).with_bad(&[0], Transient);
    assert_eq!(
        (story.calls, story.set_aside),
        (vec![(0, 0), (0, 110)], vec![0])
    );

    let story = with_letters(4).given(1).with_bad(&[0], Transient);
    assert_eq!(story.calls.len(), 2);
    let story = with_letters(1).given(2).with_bad(&[0, 1], Transient);
    assert_eq!(story.losses(), (vec![], GAVE_UP));

    let lone = |node: Settings| node.breaker(PAUSING).given(1).with_bad(&[0], Transient);
    let story = lone(with_letters(1));
    assert!(story.calls.last().unwrap().1 >= 10_000);
    assert_eq!(story.losses(), (vec![0], None));
    assert_eq!(lone(skipping(1)).losses(), (vec![], GAVE_UP));
}

#[test]
fn waits_that_overlap_put_off_max_pause_only_once() {
    let mut it = strict(3).given(3).unpaced().started();
    for (item, time) in [(0, 0), (1, 20), (2, 500)] {
        it.at(time);
        it.fails(item, wait_for(50));
    }
    assert_eq!(it.machine.outage.asked, ms(70 + 50));
}

#[test]
fn an_outage_is_over_once_its_items_have_outcomes_unless_the_breaker_is_open() {
    let mut it = with_letters(1).given(2);
    it.fails_times(0, 1, Transient);
    it.fails_times(0, 1, Permanent);
    assert!(it.machine.outage.since.is_none());

    let node = with_letters(1).breaker(PAUSING);
    let (letters, error) = node.given(99).down(0..u64::MAX, Unknown).losses();
    assert_eq!((letters.len(), error), (11, GAVE_UP));
}

#[test]
fn a_restart_begins_with_no_outage_and_no_news_of_it() {
    let node = strict(2).breaker(PAUSING.failures(9)).restarts(1);
    let mut it = node.given(2).started();
    it.fails(0, Exhausted);
    script! { it;
        fails(1, Broken) => "Restart in 500, reopen at 500";
        reopens(None) => "call 0, call 1";
    }
    assert!(it.machine.outage.since.is_none());
}

/// Its first item has failed and opened the breaker. The last look is due at 10 seconds.
fn paused(node: Settings, items: u64) -> Driver {
    let mut it = node
        .breaker(PAUSING)
        .given(1)
        .then(Supply::Blocked)
        .started();
    it.fails(0, Exhausted);
    it.actions();
    it.receives(items - 1);
    it
}

#[test]
fn the_last_look_is_one_call_and_for_an_untried_item_if_the_order_allows() {
    script! { paused(with_letters(2), 3);
        at(10_000) => "HalfOpen, call 1, until 40000";
        fails(1, Transient) => "Open, retry 1, close, PausedTooLong at 0";
    }
    script! { paused(with_letters(2), 1);
        at(10_000) => "HalfOpen, call 0, until 40000";
        succeeds(0) => "Closed";
    }
    script! { paused(strict(1), 3);
        at(10_000) => "HalfOpen, call 0, until 40000";
        fails(0, Transient) => "Open, hold 0, close, PausedTooLong at 0";
    }
}

#[test]
fn an_item_that_fails_at_max_pause_has_had_its_last_call_if_calls_are_made_one_at_a_time() {
    for (node, expected) in [
        (strict(1), "Open, hold 0, close, PausedTooLong at 0"),
        (
            with_letters(1),
            "Open, hold 0, HalfOpen, call 1, until 40000",
        ),
        (strict(2), "Open, hold 0, HalfOpen, call 0, until 40000"),
    ] {
        let mut it = paused(node.retries(0), 1);
        it.input_is(Supply::None);
        it.await_call(0);
        it.receives(it.machine.is_serial().into());
        it.at(10_000);
        script! { it; fails(0, Exhausted) => expected; }
    }
}

#[test]
fn the_last_look_has_its_time_from_its_first_call_which_a_slow_one_before_it_does_not_prevent() {
    let node = strict(1).with(|it| it.timeout = Some(Some(ms(7_000))));
    script! { paused(limited(node, Rate::per_minute(1)), 1);
        at(10_000) => "HalfOpen, Wait in 50000, until 60000";
        at(60_000) => "call 0, until 97000";
    }
    let mut it = paused(with_letters(1), 1);
    script! { it;
        at(1_000) => "HalfOpen, call 0, until 10000";
        at(10_000) => "until 40000";
        fails_with(0, Failure::timed_out(ms(1))) => "Open, hold 0, HalfOpen, call 0, until 40000";
    }
}

#[test]
fn calls_that_outlast_the_last_look_are_cut_off_and_the_node_fails() {
    let hung = |node| {
        let mut it = paused(node, 1).then(Supply::Ended);
        script! { it; at(10_000) => "HalfOpen, call 0, until 40000"; }
        it
    };
    script! { hung(with_letters(1));
        at(40_000) => "cancel all";
        is_cancelled(0, false, true) => "close, PausedTooLong at 0";
    }
    script! { hung(with_letters(1).blocking()); at(40_000) => "close, until 45000"; }
    script! { paused(with_letters(2).blocking(), 2).then(Supply::Ended);
        at(10_000) => "HalfOpen, call 1, until 40000";
        at(40_000) => "close, until 45000";
    }
}

#[test]
fn a_success_in_the_moment_of_that_cut_does_not_let_a_write_in_doubt_be_made_again() {
    let node = with_letters(2).breaker(PAUSING);
    let mut it = node
        .with(|it| it.idempotent = false)
        .given(2)
        .then(Supply::None)
        .started();
    it.fails(0, Refused);
    script! { it;
        at(1_000) => "Open, retry 0, HalfOpen, call 0, until 10000";
        at(10_000) => "until 40000";
        at(40_000) => "cancel all";
        succeeds(0) => "Closed";
    }
    let grant = it.machine.grant(Default::default());
    script! { it; is_cancelled(1, true, true) => "close, PausedTooLong at 1"; }
    assert!(grant.is_none());
}

#[test]
fn the_last_look_does_not_wait_for_ever_for_the_policy() {
    let mut it = with_letters(1).breaker(PAUSING).policy().given(1).started();
    script! { it;
        fails(0, Exhausted) => "Open, ask 0";
        answers(0, ItemDecision::DeadLetter) => "hold 0, until 100";
        at(10_000) => "HalfOpen, call 0, until 40000";
        fails(0, Exhausted) => "Open, ask 0, until 40000";
        at(40_000) => "letter 0, Closed, end";
    }
}

#[test]
fn at_max_pause_items_with_evidence_against_them_are_set_aside_if_nothing_else_can_be_tried() {
    let at_the_end = |node: Settings, supply, is_witnessed| {
        let node = node.retries(9).breaker(PAUSING);
        let mut it = node.given(1).then(Supply::Blocked).unpaced();
        it.fails_times(0, 1, Throttled(None));
        if is_witnessed {
            it.another_succeeds();
        }
        it.fails_times(0, 1, Throttled(None));
        it.actions();
        it.at(20_000);
        it.input_is(Supply::None);
        it.fails_times(0, 1, Throttled(None));
        it.await_call(0);
        it.input_is(supply);
        it.fails(0, Throttled(None));
        it.actions()
    };
    let gives_up = "retry 0, close, PausedTooLong at 0";
    assert_eq!(
        at_the_end(skipping(2), Supply::None, true),
        "retry 0, skip 0"
    );
    assert_eq!(at_the_end(skipping(2), Supply::Blocked, true), gives_up);
    assert_eq!(at_the_end(strict(2), Supply::None, true), gives_up);
    assert_eq!(at_the_end(with_letters(2), Supply::None, false), gives_up);
}

#[test]
fn a_node_gives_up_on_items_only_once_between_two_successes() {
    script! { paused(with_letters(1), 1).then(Supply::None);
        at(10_000) => "HalfOpen, call 0, until 40000";
        fails(0, Exhausted) => "Open, hold 0, letter 0, Closed";
        receives(1) => "call 1";
        fails(1, Exhausted) => "Open, hold 1, until 10100";
        at(20_000) => "HalfOpen, call 1, until 50000";
        fails(1, Exhausted) => "Open, hold 1, close, PausedTooLong at 1";
    }
    script! { paused(with_letters(1), 1).then(Supply::None);
        at(10_000) => "HalfOpen, call 0, until 40000";
        fails(0, Unknown) => "Open, letter 0 in doubt, close, PausedTooLong";
    }
}
