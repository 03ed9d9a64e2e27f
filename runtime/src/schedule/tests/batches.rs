//! A call for several items, which may fare differently.

use super::*;

#[test]
fn a_transform_halves_a_batch_before_it_sets_any_item_aside() {
    script! { with_letters(1).batch(3).given(3).started();
        fails(0, Permanent) => "call 0";
        succeeds(0) => "call 1..3";
        fails(1, Permanent) => "call 1";
        fails(1, Permanent) => "letter 1, call 2";
    }
    script! { strict(1).batch(3).given(3).started();
        fails(0, Permanent) => "close, Failed at 0";
    }
    script! { skipping(1).batch(3).given(3).started();
        consumes(0, failure(Permanent)) => "skip 0..3, end";
    }
    let mut it = with_letters(1).batch(3).given(3).started();
    script! { it; fails(0, Unknown) => "letter 0..3 in doubt, end"; }
    assert_eq!(it.machine.in_doubt, 3);
}

#[test]
fn only_a_single_item_has_its_retries_again() {
    script! { with_letters(1).batch(4).given(4).started();
        fails(0, Unusable) => "retry 0, until 100";
        at(100) => "call 0..4";
        fails(0, Unusable) => "call 0..2";
        fails(0, Unusable) => "call 0";
        fails(0, Unusable) => "retry 0, until 200";
    }
}

#[test]
fn a_sink_halves_a_batch_only_with_split_and_for_a_permanent_failure() {
    let splitting = || {
        sink(1)
            .batch(4)
            .with(|it| it.split = true)
            .given(4)
            .started()
    };
    script! { splitting(); fails(0, Permanent) => "call 0..2"; }
    script! { splitting(); fails(0, Unusable) => "letter 0..4, end"; }
    script! { splitting(); consumes(0, failure(Permanent)) => "letter 0..4, end"; }
    script! { sink(1).batch(4).given(4).started(); fails(0, Permanent) => "letter 0..4, end"; }
}

#[test]
fn each_item_of_a_batch_meets_its_own_outcome() {
    let mixed = per_item(&[None, None, Some(Permanent), Some(Transient)]);
    let mut it = with_letters(1).batch(4).given(4).started();
    script! { it;
        fails_with(0, mixed.clone()) => "settle 0..2, letter 2, retry 3, until 100";
        at(100) => "call 3";
    }
    assert_eq!(it.machine.successes + it.machine.batched, 2);
    script! { strict(1).retries(0).batch(2).given(2).started();
        fails_with(0, per_item(&[None, Some(Refused)])) => "settle 0, close, Failed at 1";
    }
}

#[test]
fn a_batch_that_is_partly_done_shows_that_the_service_works() {
    let node = || strict(1).breaker(PAUSING).batch(2).given(2).started();
    script! { node();
        fails_with(0, per_item(&[None, Some(Transient)])) => "settle 0, retry 1, until 100";
    }
    script! { node();
        fails_with(0, per_item(&[Some(Transient); 2])) => "Open, retry 0, retry 1, until 100";
        at(1_000) => "HalfOpen, call 0, until 10000";
    }
    script! { node();
        fails(0, Transient) => "Open, retry 0, until 100";
        at(1_000) => "HalfOpen, call 0..2, until 10000";
        fails_with(0, per_item(&[None, Some(Transient)])) => "settle 0, Closed, hold 1, call 1";
    }
}

#[test]
fn a_write_leaves_in_doubt_the_failed_items_that_it_may_have_been_for() {
    let failure = per_item(&[None, Some(Transient), Some(Refused)]).after_write(true);
    script! { with_letters(1).batch(3).given(3).started();
        fails_with(0, failure) => "settle 0, letter 1 in doubt, retry 2, until 100";
    }
}

#[test]
fn a_sink_sends_again_only_the_items_that_were_turned_away() {
    let node = || sink(1).batch(2).given(2).unpaced().started();
    script! { node();
        fails_with(0, per_item(&[None, Some(Refused)])) => "settle 0, retry 1, until 100";
        at(100) => "call 1";
        fails_with(1, per_item(&[Some(Throttled(None))])) => "retry 1, until 200";
        at(200) => "call 1";
        fails(1, Refused) => "close, Failed at 1";
    }
    script! { node();
        fails_with(0, per_item(&[None, Some(Transient)]).after_write(true))
            => "settle 0, close, Failed at 1";
    }
    script! { sink(1).given(1).started();
        fails_with(0, per_item(&[Some(Refused)])) => "close, Failed at 0";
    }
}

#[test]
fn what_counted_against_a_batch_counts_against_neither_half() {
    let story = with_letters(2)
        .batch(2)
        .given(400)
        .with_bad(&[4], Transient);
    assert_eq!((story.calls_for(4), story.set_aside), (2 + 3, vec![4]));
}

#[test]
fn a_batch_that_a_sink_has_written_only_in_part_tells_of_overload() {
    let mut it = sink(99).auto().batch(2).given(99);
    for batch in 0..9 {
        it.actions();
        it.fails_with(2 * batch, per_item(&[None, Some(Refused)]));
    }
    assert!(it.machine.limit() < 8);
}
