//! With concurrency 1, the look ahead that tells a bad item from an outage.

use super::*;
use crate::failure::Fault;

#[test]
fn a_later_success_sets_the_earlier_items_aside() {
    let story = with_letters(1).given(3).with_bad(&[0], Transient);
    assert_eq!(
        (story.order(), story.set_aside),
        (vec![0, 0, 0, 1, 2], vec![0])
    );
}

#[test]
fn an_outage_costs_one_item_at_most_whenever_it_ends() {
    for end in (100..3_000).step_by(7) {
        let story = with_letters(1).given(9).down(50..end, Transient);
        assert!(story.set_aside.len() <= 1, "{end}: {:?}", story.set_aside);
    }
}

#[test]
fn each_find_of_bad_items_lets_a_look_go_one_further_up_to_three() {
    let waits_for_max_pause = |bad: &[u64]| {
        let story = with_letters(1).given(20).with_bad(bad, Transient);
        assert_eq!(story.set_aside, bad);
        story.calls.last().unwrap().1 > 10_000
    };
    assert!(waits_for_max_pause(&[0, 1]));
    assert!(!waits_for_max_pause(&[0, 2, 3]));
    assert!(waits_for_max_pause(&[0, 2, 3, 4]));
    assert!(!waits_for_max_pause(&[0, 2, 4, 5, 6]));
    assert!(waits_for_max_pause(&[0, 2, 4, 6, 8, 9, 10, 11]));
}

#[test]
fn a_look_goes_on_past_an_item_that_is_surely_bad() {
    let service = |item, _, _| [Some(Transient), Some(Permanent), None][item as usize];
    let story = with_letters(1).given(3).serve(service);
    assert_eq!(
        (story.order(), story.set_aside),
        (vec![0, 0, 0, 1, 2], vec![1, 0])
    );
}

#[test]
fn a_look_does_not_pass_an_item_for_a_failure_that_good_ones_meet() {
    let story = with_letters(1).given(5).serve(|item, call, _| {
        (item == 1 || call <= [1, 0, 2, 0, 0][item as usize]).then_some(Transient)
    });
    assert_eq!(story.losses(), (vec![1], None));

    let story = with_letters(1).given(4).serve(|item, call, _| {
        (call <= [1, u32::MAX, u32::MAX, 0][item as usize]).then_some(Transient)
    });
    assert_eq!((story.calls_for(2), story.set_aside), (3 + 1, vec![1, 2]));
}

#[test]
fn a_long_row_is_passed_at_max_pause() {
    let bad = Vec::from_iter(0..40);
    let story = with_letters(1).given(50).with_bad(&bad, Transient);
    assert_eq!(story.set_aside, bad);
    assert!((300_000..301_000).contains(&story.calls.last().unwrap().1));
}

#[test]
fn one_item_that_came_through_failures_makes_the_node_patient_with_the_next() {
    let service = |item, call, _| (call <= [1, 4, 0][item as usize]).then_some(Transient);
    let story = with_letters(1).given(3).serve(service);
    assert_eq!((story.calls_for(1), story.set_aside), (5, vec![]));
}

#[test]
fn a_look_follows_a_failure_once_there_is_a_next_item() {
    let mut it = with_letters(1)
        .breaker(PAUSING.failures(99))
        .given(1)
        .then(Supply::None);
    it.machine.outage.finds = 1;
    it.fails_times(0, 3, Transient);
    script! { it;
        start() => "hold 0, until 300";
        receives(2) => "until 300";
        at(300) => "call 0";
        fails(0, Transient) => "hold 0, call 1";
        fails(1, Transient) => "retry 1, until 400";
        at(400) => "call 0";
        fails(0, Transient) => "hold 0, call 1";
        fails(1, Transient) => "hold 1, call 2";
        succeeds(2) => "letter 0, letter 1";
    }
}

#[test]
fn one_look_ends_before_the_next_begins() {
    let mut it = with_letters(1)
        .breaker(PAUSING.failures(99))
        .given(1)
        .then(Supply::None);
    it.machine.outage.finds = 1;
    it.fails_times(0, 6, Transient);
    it.await_call(0);
    script! { it;
        receives(1) => "";
        fails(0, Transient) => "hold 0, call 1";
        fails(1, Exhausted) => "hold 1, until 700";
        at(700) => "call 0";
        fails(0, Transient) => "hold 0, call 1";
    }
}

#[test]
fn a_node_does_not_look_past_an_item_that_it_could_not_set_aside() {
    let node = strict(1).breaker(PAUSING.failures(99));
    let story = node.given(2).with_bad(&[0], Transient);
    assert_eq!(story.calls_for(1), 0);
}

#[test]
fn a_look_waits_for_the_policy_and_so_does_the_next_item() {
    let mut it = with_letters(1).retries(0).policy().given(3).started();
    script! { it;
        fails(0, Transient) => "ask 0";
        answers(0, ItemDecision::DeadLetter) => "hold 0, until 100";
        at(100) => "call 0";
        fails(0, Transient) => "ask 0";
        answers(0, ItemDecision::DeadLetter) => "hold 0, call 1";
        fails(1, Permanent) => "ask 1";
        answers(1, ItemDecision::DeadLetter) => "letter 1, call 2";
    }
    script! { strict(1).batch(2).policy().given(2).started();
        fails_with(0, per_item(&[Some(Transient); 2])) => "ask 0, ask 1";
        answers(1, ItemDecision::RetryAfter(ms(0))) => "retry 1";
    }
}

#[test]
fn no_restart_lets_an_item_succeed_after_a_later_one() {
    let node = with_letters(1)
        .restarts(1)
        .with(|it| it.max_failures = 0.into());
    let story = node.given(2).with_bad(&[0], Transient);
    assert_eq!(story.order(), [0, 0, 0, 1]);
}

#[test]
fn the_last_look_stops_at_an_item_that_is_not_simply_bad() {
    let goes_on = |batch, failure| {
        let node = with_letters(1).retries(9).batch(batch).breaker(PAUSING);
        let mut it = node.given(4).started();
        script! { it; fails(0, Transient) => "Open, retry 0, until 100"; }
        it.at(10_000);
        it.await_call(0);
        it.fails_with(0, failure);
        it.actions().contains("call")
    };
    assert!(goes_on(1, failure(Transient)));
    assert!(!goes_on(2, failure(Transient)));
    assert!(!goes_on(1, failure(Throttled(None))));
    assert!(!goes_on(1, failure(Unusable)));
    assert!(!goes_on(
        1,
        Failure::with(Fault::TimedOut(ms(1)), Transient)
    ));
}

#[test]
fn an_outage_that_ends_at_the_last_look_is_no_find_of_bad_items() {
    let mut it = with_letters(1).batch(2).breaker(PAUSING).given(2).started();
    script! { it;
        fails_with(0, per_item(&[Some(Transient); 2])) => "Open, retry 0, retry 1, until 100";
        at(10_000) => "HalfOpen, call 0, until 40000";
        succeeds(0) => "Closed, call 1";
    }
    assert_eq!(it.machine.outage.finds, 0);
}

#[test]
fn each_further_look_past_an_item_takes_as_many_failures_again() {
    let mut it = with_letters(1).breaker(PAUSING.failures(99)).given(9);
    it.machine.outage.finds = 2;
    let order = it.down(0..3_000, Transient).order();
    assert_eq!(order[..13], [0, 0, 0, 1, 0, 0, 1, 2, 0, 0, 1, 2, 3]);
}
