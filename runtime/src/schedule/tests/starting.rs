//! When a call starts, and when the node may go on without asking.

use super::*;
use crate::resilience::Quota;
use crate::run::{Stop, Waiting};
use crate::schedule::Scheduler;

fn on_quota(mut node: Settings, quota: &Quota) -> Settings {
    node.quota = Some(quota.clone());
    node
}

#[test]
fn calls_start_in_order_up_to_the_concurrency_and_the_node_ends_with_its_input() {
    script! { strict(2).given(3).then(Supply::None);
        start() => "call 0, call 1";
        succeeds(1) => "call 2";
        succeeds(0) => "";
        succeeds(2) => "";
        receives(1) => "call 3";
        input_is(Supply::Ended) => "";
        succeeds(3) => "end";
    }
    assert_eq!(strict(20).given(99).started().story.calls.len(), 20);
}

#[test]
fn a_call_waits_for_its_turn_and_a_long_wait_is_reported_once() {
    script! { limited(strict(2), Rate::per_second(10)).given(2);
        start() => "call 0, until 100";
        at(100) => "call 1";
    }
    script! { limited(strict(2), Rate::per_minute(1)).given(3);
        start() => "call 0, Wait in 60000, until 60000";
        succeeds(0) => "until 60000";
        at(60_000) => "call 1, Wait in 60000, until 120000";
    }
}

#[test]
fn a_node_with_no_call_to_make_gives_up_its_place_in_the_queue() {
    for (unwanted, paused) in [(true, false), (false, true)] {
        let mut it = limited(strict(2), Rate::per_second(1)).given(2).started();
        assert!(it.machine.waiter.is_queued());
        it.stops(Stop {
            unwanted,
            paused,
            ..Stop::default()
        });
        assert!(!it.started().machine.waiter.is_queued());
    }
    let mut it = limited(strict(2), Rate::per_second(1)).given(0);
    script! { it;
        input_is(Supply::Ready(0, 1)) => "call 0, until 1000";
        input_is(Supply::Blocked) => "";
    }
    assert!(!it.machine.waiter.is_queued());
}

#[test]
fn a_batch_that_no_quota_could_fit_is_halved_and_such_an_item_is_set_aside() {
    let quota = Quota::new().units(Rate::per_second(10));
    let mut it = on_quota(sink(1).batch(3), &quota).given(3);
    it.machine.costs.extend([(0, 11), (1, 9)]);
    script! { it;
        start() => "refuse 0..3, refuse 0, letter 0, until 1052";
        at(1_053) => "call 1..3";
    }
}

#[test]
fn a_budget_pays_only_for_calls_that_may_have_landed_and_then_fails_the_node() {
    let quota = Quota::new().budget(2);
    script! { on_quota(strict(1).retries(2), &quota).given(2).started();
        fails(0, Refused) => "retry 0, until 100";
        at(100) => "call 0";
        fails(0, Transient) => "retry 0, until 200";
        at(200) => "call 0";
        succeeds(0) => "close, OverBudget";
    }
}

#[test]
fn a_node_says_what_it_waits_for() {
    let waiting = |mut it: Driver, verdict: Option<Verdict>| {
        it.actions();
        match verdict {
            Some(verdict) => it.fails(0, verdict),
            None => it.succeeds(0),
        }
        it.started().machine.waiting()
    };
    let slow = |concurrency| limited(strict(concurrency), Rate::per_second(1)).given(2);
    let quota = Quota::new().calls(Rate::per_second(100));
    let eager = || strict(1).backing_off(1, Backoff::none()).given(2);
    let cases = [
        (Waiting::No, strict(1).given(1), None),
        (Waiting::No, strict(2).given(2), Some(Transient)),
        (Waiting::Backoff, strict(1).given(2), Some(Transient)),
        (Waiting::Turn, slow(1), None),
        (Waiting::Throttle, eager().unpaced(), Some(wait_for(50))),
        (Waiting::Backoff, eager(), Some(Throttled(None))),
        (
            Waiting::Pause,
            strict(1).breaker(PAUSING).given(2),
            Some(Transient),
        ),
    ];
    for (case, (expected, driver, verdict)) in cases.into_iter().enumerate() {
        assert!(waiting(driver, verdict) == expected, "case {case}");
    }
    let mut paced = slow(2).started();
    script! { paced;
        fails(0, wait_for(50)) => "retry 0, until 50";
        at(50) => "until 1000";
    }
    assert!(paced.machine.waiting() == Waiting::Throttle);
    paced.await_call(1);
    paced.succeeds(1);
    paced.await_call(0);
    assert!(paced.machine.waiting() == Waiting::No);

    let mut failed = strict(1).given(1).started();
    failed.fails(0, Transient);
    assert!(failed.machine.waiting() == Waiting::Backoff);

    let booked = on_quota(strict(1), &quota).given(1).started();
    assert!(booked.machine.waiting() == Waiting::Turn);
}

#[test]
fn a_grant_is_given_only_while_nothing_stands_in_the_way_of_the_next_call() {
    let has_grant = |it: &Driver| it.machine.grant(Stop::default()).is_some();
    let after = |node: Settings, step: &dyn Fn(&mut Driver)| {
        let mut it = node.given(2).then(Supply::None).unpaced().started();
        assert!(has_grant(&it));
        step(&mut it);
        has_grant(&it.started())
    };
    assert!(after(strict(2), &|it| it.succeeds(0)));
    assert!(after(skipping(2), &|it| it.fails(0, Permanent)));
    assert!(!after(strict(2), &|it| it.fails(0, Unusable)));
    let off = || skipping(2).breaker(CircuitBreaker::DEFAULT);
    assert!(!after(off(), &|it| it.fails(0, Exhausted)));
    assert!(!after(skipping(2).policy(), &|it| {
        it.fails(0, wait_for(50));
        it.answers(0, ItemDecision::Skip);
    }));

    for node in [
        limited(strict(1), Rate::per_second(1)),
        on_quota(strict(1), &Quota::new()),
        strict(1).with(|it| it.deadline = Some(ms(1))),
    ] {
        assert!(!has_grant(&node.given(1)));
    }
    let mut it = skipping(1).given(1).started();
    assert!(it.machine.grant(Stop::CUT_OFF).is_none());
    assert!(!it.machine.has_actions());
    it.fails(0, Permanent);
    assert!(it.machine.has_actions() && !has_grant(&it));

    let mut it = strict(1).given(1).unpaced();
    it.fails_times(0, 1, Throttled(None));
    it.await_call(0);
    assert!(!has_grant(&it), "the service has yet to take a call");

    let breaker = Breaker::new(PAUSING);
    let it = sharing(strict(1), &breaker).given(1);
    fail_elsewhere(&breaker, &it);
    assert!(!has_grant(&it));
}

#[test]
fn a_grant_covers_only_a_first_call_that_the_breaker_need_not_hear_of() {
    let breaker = Breaker::new(PAUSING.failures(2));
    let mut it = sharing(strict(2), &breaker).given(2).started();
    let grant = it.machine.grant(Stop::default()).unwrap();
    it.fails(0, Unusable);
    script! { it; at(100) => "retry 0, call 0"; }
    assert!(it.machine.covers(grant, it.attempt(1)));
    assert!(!it.machine.covers(grant, it.attempt(0)));

    fail_elsewhere(&breaker, &it);
    assert!(!it.machine.covers(grant, it.attempt(1)));
    breaker.close();
    let it = it.started();
    let grant = it.machine.grant(Stop::default()).unwrap();
    assert!(!it.machine.covers(grant, it.attempt(1)), "it began earlier");

    let it = strict(1).breaker(PAUSING.failure_rate(0.5)).given(1);
    let (grant, it) = (it.machine.grant(Stop::default()).unwrap(), it.started());
    assert!(!it.machine.covers(grant, it.attempt(0)));
}

#[test]
fn calls_under_a_grant_count_like_any_others() {
    let mut it = strict(1).batch(3).given(3).started();
    let (mut attempt, clock) = (it.take(0), &mut it.clock());
    let (machine, stop) = (&mut it.machine, Stop::default());
    let grant = machine.grant(stop).unwrap();
    let counts = |it: &Scheduler| (it.calls, it.newest_success(), it.successes);

    machine.follow(&mut attempt, 3, 2);
    machine.succeeded_under(grant, 0);
    assert_eq!((attempt.index, counts(machine)), (3, (2, 1, 1)));
    machine.succeeded(attempt, clock);
    machine.succeeded_under(grant, 5);
    assert_eq!((counts(machine), machine.batched), ((7, 7, 7), 3));
    assert_eq!(machine.began_under(grant, 10).number, 8);
    assert!(!machine.is_idle());
}
