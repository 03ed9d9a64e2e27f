//! Whose fault a failure is, with several calls in flight.

use std::cell::Cell;

use super::*;
use crate::schedule::evidence::Case;

/// The calls that a bad item costs, where each of `cured` is an item and how often it fails first.
fn cost(node: Settings, bad: u64, verdict: Verdict, cured: &[(u64, u32)]) -> usize {
    let story = node.given(bad + 400).unpaced().serve(|item, call, _| {
        let is_ill = cured.iter().any(|it| it.0 == item && call <= it.1);
        (item == bad || is_ill).then_some(verdict)
    });
    assert_eq!(story.losses(), (vec![bad], None));
    story.calls_for(bad)
}

#[test]
fn a_bad_item_among_good_ones_costs_its_attempts_and_one_more() {
    assert_eq!(cost(with_letters(4), 7, Transient, &[]), 3);
    assert_eq!(cost(with_letters(4).retries(3), 7, Transient, &[]), 5);
    assert_eq!(cost(with_letters(4).retries(3), 7, Exhausted, &[]), 2);
    assert_eq!(cost(with_letters(4).breaker(None), 7, Transient, &[]), 2);
}

#[test]
fn an_unusable_answer_has_exactly_its_retries_and_needs_no_witness() {
    let story = with_letters(1).given(3).with_bad(&[0, 1], Unusable);
    assert_eq!(story.order(), [0, 0, 1, 1, 2]);
    assert_eq!(story.set_aside, [0, 1]);
}

#[test]
fn each_failure_that_an_item_has_lately_come_through_excuses_three_of_another() {
    let cost = |bad, cured| cost(with_letters(2), bad, Transient, cured);
    assert_eq!(cost(50, &[(0, 1)]), 3 + 3);
    assert_eq!(cost(50, &[(0, 2), (30, 1)]), 3 + 6);
    assert_eq!(cost(250, &[(0, 2)]), 3 + 3);
    assert_eq!(cost(250, &[(0, 1), (150, 1)]), 3 + 3);
    assert_eq!(cost(450, &[(0, 2)]), 3);
}

#[test]
fn patience_has_a_limit() {
    let node = with_letters(2).backing_off(40, Backoff::constant(ms(15)));
    let calls = cost(node, 150, Transient, &[(0, 39)]);
    assert!((42 + 3 * 27..=42 + 3 * 30).contains(&calls), "{calls}");
}

#[test]
fn an_item_that_alone_is_always_throttled_is_at_fault() {
    let cost = |cured| {
        cost(
            with_letters(2).backing_off(1, Backoff::none()),
            50,
            Throttled(None),
            cured,
        )
    };
    assert_eq!(cost(&[]), 1 + 20);
    let patient = with_letters(2).backing_off(30, Backoff::none());
    assert_eq!(self::cost(patient, 50, Throttled(None), &[]), 1 + 20);
    assert_eq!(cost(&[(0, 3)]), 1 + 20 + 3 * 2);
}

#[test]
fn a_held_item_is_called_again_once_another_has_succeeded_or_nothing_else_can() {
    script! { with_letters(2).given(2).then(Supply::Blocked).started();
        fails(0, Transient) => "retry 0, until 100";
        at(100) => "call 0";
        fails(0, Transient) => "hold 0";
        at(1_000) => "";
        succeeds(1) => "call 0";
        fails(0, Transient) => "hold 0";
        at(2_000) => "";
        input_is(Supply::None) => "call 0";
        fails(0, Transient) => "letter 0";
    }
}

#[test]
fn a_failure_counts_only_if_another_item_has_succeeded_since_the_last() {
    let mut it = lone(with_letters(2).retries(2));
    it.fails_times(0, 1, Transient);
    for (failures, letters) in [(2, 0), (1, 0), (1, 1)] {
        it.another_succeeds();
        it.fails_times(0, failures, Transient);
        it.actions();
        assert_eq!(it.story.set_aside.len(), letters);
    }
}

#[test]
fn a_bad_item_near_the_end_needs_no_further_witness() {
    let story = with_letters(4).given(4).with_bad(&[1, 2], Transient);
    assert_eq!((story.calls.len(), story.set_aside), (8, vec![1, 2]));
}

#[test]
fn a_success_that_began_before_an_outage_is_no_witness() {
    let service = |item, _, time| (item >= 2 && time < 60_000).then_some(Transient);
    let story = with_letters(4).given(4).serve(service);
    assert_eq!(story.losses(), (vec![], None));
}

#[test]
fn a_service_that_is_up_only_for_the_probes_costs_at_most_the_last_item() {
    let last_call = Cell::new(0);
    let service = |_, _, time| (time - last_call.replace(time) < 100).then_some(Transient);
    let story = with_letters(16).given(20).serve(service);
    assert!(matches!(story.losses(), (lost, None) if lost.iter().all(|&it| it == 19)));
}

#[test]
fn an_item_that_is_throttled_again_and_again_waits_for_another_to_succeed() {
    script! { strict(2).given(2).unpaced().started();
        fails(0, Throttled(None)) => "retry 0, until 100";
        at(100) => "call 0";
        fails(0, Throttled(None)) => "retry 0";
        succeeds(1) => "until 200";
    }
}

fn lone(node: Settings) -> Driver {
    node.given(1).then(Supply::Blocked)
}

#[test]
fn only_a_call_that_began_after_an_items_first_is_a_witness() {
    script! { with_letters(2).given(2).then(Supply::Blocked).started();
        fails(1, Transient) => "retry 1, until 100";
        succeeds(0) => "until 100";
        at(100) => "call 1";
        fails(1, Exhausted) => "hold 1";
    }
    script! { with_letters(2).batch(2).given(2).then(Supply::Blocked).started();
        fails_with(0, per_item(&[Some(Transient), None])) => "retry 0, settle 1, until 100";
        at(100) => "call 0";
        fails_with(0, per_item(&[Some(Exhausted)])) => "hold 0";
        receives(1) => "call 2";
        succeeds(2) => "until 200";
        at(200) => "call 0";
        fails_with(0, per_item(&[Some(Exhausted)])) => "letter 0";
    }
}

#[test]
fn a_change_of_the_breaker_puts_the_evidence_in_doubt() {
    let with_one_counted = |breaker| {
        let mut it = lone(sharing(with_letters(2), breaker));
        it.fails_times(0, 1, Transient);
        it.another_succeeds();
        it.fails_times(0, 1, Transient);
        it.started()
    };
    let [opened, closed] = [PAUSING.failures(2); 2].map(Breaker::new);
    let mut it = with_one_counted(&opened);
    (0..2).for_each(|_| fail_elsewhere(&opened, &it));
    it.another_succeeds();
    it.fails_times(0, 1, Transient);
    assert_eq!(it.actions(), "hold 0", "one failure is forgiven");

    let mut it = with_one_counted(&closed).then(Supply::None);
    closed.close();
    it.fails_times(0, 1, Transient);
    assert_eq!(it.actions(), "hold 0, until 200", "it needs a new witness");
}

#[test]
fn a_throttled_item_needs_a_witness_for_each_throttle_even_at_the_end() {
    let node = with_letters(2).breaker(PAUSING);
    let story = node.given(2).unpaced().with_bad(&[0], Throttled(None));
    assert!(story.calls.last().unwrap().1 > 10_000);
}

#[test]
fn failures_that_may_have_been_an_outage_make_the_node_little_more_patient() {
    let excused = |node: Settings| {
        let mut it = node.retries(9).given(1);
        it.fails_times(0, 3, Transient);
        it.await_call(0);
        it.succeeds(0);
        it.machine.excusable()
    };
    assert_eq!(excused(with_letters(1)), 3 * 3);
    assert_eq!(excused(with_letters(1).breaker(PAUSING)), 3 * 2);
    assert_eq!(excused(with_letters(2)), 3);
}

#[test]
fn the_pace_hears_of_an_items_throttles_only_until_they_are_more_than_others_met() {
    let heard = |it: &mut Driver, item| {
        it.await_call(item);
        let pace = |it: &Driver| format!("{:?}", it.machine.config.gate.limiter);
        let before = pace(it);
        it.fails(item, wait_for(1));
        let is_heard = pace(it) != before;
        it.another_succeeds();
        is_heard
    };
    let mut it = lone(with_letters(2).backing_off(1, Backoff::constant(ms(20_000))));
    assert_eq!((0..9).take_while(|_| heard(&mut it, 0)).count(), 1 + 2);
    it.await_call(0);
    it.succeeds(0);
    it.receives(1);
    assert_eq!((0..19).take_while(|_| heard(&mut it, 5)).count(), 1 + 8);
}

#[test]
fn the_node_lets_ever_more_turns_pass_before_an_item_that_is_throttled_again_and_again() {
    let mut case = Case::default();
    let rests = (0..10).filter_map(|throttles| {
        case.throttles = throttles;
        case.take_rest()
    });
    assert_eq!(Vec::from_iter(rests), [2, 4, 8]);

    let mut it = lone(with_letters(2).backing_off(1, Backoff::constant(ms(20_000))));
    for _ in 0..3 {
        it.fails_times(0, 1, wait_for(1));
        it.another_succeeds();
    }
    it.at(100_000);
    assert!(it.actions().contains("until") && it.machine.waiter.not_before.is_some());
    it.await_call(0);
}

#[test]
fn a_policy_can_repeat_an_item_that_is_at_fault_for_its_throttles_only_100_times_more() {
    let mut it = lone(with_letters(2).policy()).unpaced();
    for throttles in 0..=102 {
        it.fails_times(0, 1, Throttled(None));
        it.answers(0, ItemDecision::Retry);
        assert_eq!(it.actions().contains("letter"), throttles == 102);
        it.another_succeeds();
    }
}

#[test]
fn a_policy_cannot_repeat_a_throttled_item_for_ever_once_no_other_is_left() {
    let mut it = lone(with_letters(2).breaker(PAUSING).policy()).unpaced();
    for throttles in 0..200 {
        it.fails_times(0, 1, Throttled(None));
        it.answers(0, ItemDecision::Retry);
        match throttles {
            ..30 => it.another_succeeds(),
            _ if it.actions().contains("letter 0") => return,
            _ => it.input_is(Supply::Ended),
        }
    }
    panic!("nothing ends the repeats");
}
