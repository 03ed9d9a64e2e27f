//! The shared rules alone, with no runtime. The scheduler's tests cover what it makes of them.

use std::io;
use std::sync::Arc;
use std::task::Waker;
use std::time::Duration;

use tokio::time::Instant;

use super::*;
use crate::failure::Failure;
use crate::failure::Verdict::{self, *};
use crate::time::Clock;

const fn seconds(count: u64) -> Duration {
    Duration::from_secs(count)
}

fn failure(verdict: Verdict) -> Failure {
    Failure::with(io::Error::other("failed"), verdict)
}

/// Two repeats, after 1 and 2 seconds, and a named wait of up to a minute.
fn delay(
    verdict: Verdict,
    decision: Option<ItemDecision>,
    change: impl FnOnce(&mut Retry<'_>),
) -> Option<u64> {
    let schedule = Schedule {
        repeats: 2,
        backoff: Backoff::linear(seconds(1)),
        jitter: Jitter::None,
        max_wait: seconds(60),
    };
    let mut retry = Retry {
        schedule: &schedule,
        failure: &failure(verdict),
        failures: 1,
        stalled: 1,
        safe: true,
        curable: true,
    };
    change(&mut retry);
    retry.delay(decision, |_| 0).map(|it| it.as_secs())
}

#[test]
fn the_options_repeat_what_is_safe_and_curable_while_repeats_are_left() {
    let after = |failures| delay(Transient, None, |it| it.failures = failures);
    assert_eq!([0, 1, 2, 3].map(after), [Some(1), Some(1), Some(2), None]);
    assert_eq!(delay(Transient, None, |it| it.safe = false), None);
    assert_eq!(delay(Transient, None, |it| it.curable = false), None);
}

#[test]
fn a_named_wait_is_obeyed_up_to_a_limit() {
    let after = |wait| delay(Throttled(Some(seconds(wait))), None, |_| ());
    assert_eq!([0, 60, 61].map(after), [Some(1), Some(60), None]);
    assert!(!is_long_wait(seconds(300)) && is_long_wait(seconds(301)));
}

#[test]
fn a_policy_may_repeat_anything_that_is_safe_100_times_more() {
    let again = Some(ItemDecision::RetryAfter(seconds(9)));
    assert_eq!(delay(Permanent, again, |it| it.curable = false), Some(9));
    assert_eq!(delay(Transient, again, |it| it.safe = false), None);
    let after = |stalled| delay(Transient, again, |it| it.stalled = stalled);
    assert_eq!([102, 103].map(after), [Some(9), None]);
}

/// The times at which a stopwatch asks to be checked, each with what it then says.
fn checks(timeout: u64, queued: u64) -> Vec<(u64, &'static str)> {
    let start = Instant::now();
    let (mut watch, mut checks) = (Stopwatch::new(start, Some(seconds(timeout))), Vec::new());
    assert!(matches!(watch.check(start), Ok(None)));
    for queued in [queued, 0] {
        watch.excuse(Some(Note {
            waker: 0,
            call: 0,
            queued: seconds(queued),
            retried: false,
            key: None,
        }));
    }
    while checks.len() < 9 && checks.last().is_none_or(|it: &(_, _)| it.1 != "over") {
        let due = watch.due();
        assert!(matches!({ watch }.check(due - seconds(1)), Ok(None)));
        let said = watch
            .check(due)
            .map_or("over", |it| it.map_or("", |_| "slow"));
        checks.push(((due - start).as_secs(), said));
    }
    checks
}

#[test]
fn an_attempt_ends_at_its_timeout_and_warnings_before_that_grow_further_apart() {
    assert_eq!(checks(5, 0), [(5, "over")]);
    assert_eq!(checks(200, 0), [(60, "slow"), (120, "slow"), (200, "over")]);
}

#[test]
fn time_spent_queueing_does_not_count_towards_a_timeout() {
    assert_eq!(checks(5, 10), [(5, ""), (15, "over")]);
    assert_eq!(checks(5, 100), [(5, ""), (60, "slow"), (105, "over")]);
}

fn admit(gate: &Gate, waiter: &mut Waiter, now: Instant) -> Result<Permit, Denied> {
    gate.admit(waiter, &mut Clock(Some(now)), Waker::noop())
}

#[test]
fn a_gate_keeps_to_the_longest_wait_that_was_named() {
    let (gate, waiter, now) = (Gate::default(), &mut Waiter::default(), Instant::now());
    let until = now + seconds(2);
    waiter.hold_until(until);
    waiter.hold_until(now + seconds(1));
    assert!(matches!(admit(&gate, waiter, now), Err(Denied::Asked(it)) if it == until));
    assert!(admit(&gate, waiter, until).is_ok_and(|it| it.began.is_none()));
}

#[test]
fn a_long_wait_is_reported_unless_it_only_moves_the_last_a_little() {
    let (waiter, now) = (&mut Waiter::default(), Instant::now());
    let reported = |wait| waiter.report_wait(now + seconds(wait), now).is_some();
    assert_eq!([9, 10, 19, 20].map(reported), [false, true, false, true]);
}

#[test]
fn a_call_is_charged_only_once_it_has_its_turn() {
    let (quota, now) = (Quota::new(), Instant::now());
    let gate = Gate {
        breaker: None,
        limiter: Some(RateLimiter::new(Rate::per_second(1))),
        quota: Some(quota.clone()),
    };
    let waiter = &mut Waiter::default();
    waiter.cost = 5;
    assert!(admit(&gate, waiter, now).is_ok_and(|it| it.began == Some(now)));
    assert!(matches!(admit(&gate, waiter, now), Err(Denied::Turn(_))));
    assert!(waiter.place.is_some() && waiter.charge.is_some());
    assert_eq!(quota.spent(), 5);
}

#[test]
fn successes_under_a_grant_count_towards_a_failure_rate() {
    for (successes, state) in [(1, BreakerState::Open), (2, BreakerState::Closed)] {
        let breaker = Breaker::new(CircuitBreaker::DEFAULT.failure_rate(0.5).min_calls(2));
        let gate = Gate {
            breaker: Some(breaker.clone()),
            ..Gate::default()
        };
        gate.record_successes(gate.status(), successes);
        gate.record(gate.status().into(), Outcome::Failure, &mut Clock(None));
        assert_eq!(breaker.state(), state);
    }
}

#[test]
fn a_grant_that_has_nothing_to_tell_does_not_end_a_row_of_failures() {
    let options = CircuitBreaker::DEFAULT.failures(2);
    for (options, successes) in [(options, 1), (options.failure_rate(1.0), 0)] {
        let gate = Gate {
            breaker: Some(Breaker::new(options)),
            ..Gate::default()
        };
        let granted = gate.status();
        for _ in 0..2 {
            gate.record_successes(granted, successes);
            gate.record(granted.into(), Outcome::Failure, &mut Clock(None));
        }
        assert!(!gate.status().is_closed());
    }
}

/// The writes of an attempt that does this.
fn writes_of(attempt: impl FnOnce()) -> Writes {
    let baseline = Writes::default().baseline();
    attempt();
    Writes::since(baseline)
}

fn write() -> Write {
    let mut write = Write::default();
    assert!(write.begin());
    write
}

#[test]
fn a_write_counts_until_it_is_known_not_to_have_landed() {
    let seen = |then: fn(&mut Write)| {
        let writes = writes_of(|| then(&mut write()));
        (writes.any(), writes.any_unconfirmed())
    };
    assert_eq!(seen(|_| ()), (true, true));
    assert_eq!(seen(|it| it.confirm()), (true, false));
    assert_eq!(seen(|it| it.release()), (false, false));
    assert_eq!(seen(|it| _ = (it.begin(), it.release())), (false, false));
    assert_eq!(seen(|it| _ = (it.release(), it.release())), (false, false));
    assert_eq!(seen(|it| _ = (it.release(), it.confirm())), (false, false));
}

#[test]
fn a_failure_after_a_write_is_unknown_and_keeps_the_key_of_an_only_write() {
    let guarded = |count, verdict, in_doubt| {
        let writes = writes_of(|| (0..count).for_each(|_| _ = write()));
        let failure = writes.guard(failure(verdict).with_key(Some(7)), in_doubt);
        (failure.verdict(), failure.follows_write(), failure.key())
    };
    assert_eq!(guarded(0, Refused, false), (Refused, false, None));
    assert_eq!(guarded(0, Refused, true), (Unknown, true, None));
    assert_eq!(guarded(1, Refused, false), (Unknown, true, Some(7)));
    assert_eq!(guarded(1, Refused, true), (Unknown, true, None));
    assert_eq!(guarded(2, Refused, false), (Unknown, true, None));
    assert_eq!(guarded(1, Fatal, false), (Fatal, true, None));
}

#[test]
fn a_repeat_may_make_no_other_write_until_it_has_sent_its_key_again() {
    let mut key = Some(7);
    let mut tries = |keys: [_; 2]| with_expected_key(&mut key, || keys.map(Write::is_expected));
    assert_eq!(tries([None, Some(8)]), [false, false]);
    assert!(Write::is_expected(None), "it concerns only that attempt");
    assert_eq!(tries([Some(7), Some(8)]), [true, true]);
    assert_eq!(tries([None, Some(8)]), [true, true]);
}

fn working_for(relay: &Relay, is_spawned: bool) -> Scope {
    Scope {
        node: Arc::default(),
        writes: relay.tally.clone(),
        is_spawned,
        spawned_for: None,
        intent: None,
    }
}

#[test]
fn only_a_write_on_the_task_of_the_node_can_have_its_key_checked() {
    let relay = Relay::new();
    let on = |is_spawned| working_for(&relay, is_spawned);
    assert!(on(false).enter(|| write().is_counted() && !Write::default().is_counted()));
    assert!(!on(true).enter(|| write().is_counted()));
}

#[test]
fn a_write_of_a_spawned_task_counts_for_its_attempt_and_is_refused_once_that_has_ended() {
    let begins = |scope: &Scope| {
        let (scope, write) = (scope.clone(), || Write::default().begin());
        std::thread::spawn(move || scope.enter(write))
            .join()
            .unwrap()
    };
    let outer = Relay::new();
    let inner = working_for(&outer, true).enter(Relay::new);
    let scope = working_for(&inner, true);
    assert!(begins(&scope));

    let mut waiting = Box::pin(outer.during(std::future::pending::<()>()));
    let cx = &mut std::task::Context::from_waker(Waker::noop());
    assert!(writes_of(|| _ = waiting.as_mut().poll(cx)).any());
    assert!(begins(&scope));
    assert!(writes_of(|| drop(waiting)).any());
    assert!(!begins(&scope));

    let outer = Relay::new();
    let scope = working_for(&working_for(&outer, true).enter(Relay::new), true);
    assert!(!begins(&scope), "the inner attempt has ended");
}
