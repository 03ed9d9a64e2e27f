//! The machine alone: no runtime, no items, and a clock that only the test moves.

use std::cell::Cell;
use std::collections::HashMap;
use std::io;
use std::sync::Arc;
use std::task::Waker;
use std::time::Duration;

use tokio::time::Instant;

use super::{Action, Scheduler, Supply, Totals};
use crate::failure::Failure;
use crate::failure::Verdict::{self, *};
use crate::options::{Defaults, ItemRetry, MaxFailures, NodeRestart, Options, Role, Settings};
use crate::resilience::{Backoff, Jitter};
use crate::run::{RunErrorKind, Stop};
use crate::time::Clock;

const LATENCY: Duration = Duration::from_millis(10);

/// Dead letters, and one retry after exactly 100 ms.
fn node(concurrency: usize) -> Settings {
    let steady = Backoff::constant(Duration::from_millis(100));
    let options = Options {
        item_retry: Some(ItemRetry::new(1).backoff(steady).jitter(Jitter::None)),
        concurrency,
        ..Options::DEFAULT
    };
    Settings {
        dead_letters: true,
        ..Settings::new("node", Role::Transform, options)
    }
}

#[derive(Default)]
struct Story {
    /// Each call's item, and when it began in milliseconds.
    calls: Vec<(u64, u64)>,
    set_aside: Vec<u64>,
    restarts: u32,
    error: Option<RunErrorKind>,
    in_doubt: u64,
}

impl Story {
    fn calls_for(&self, item: u64) -> usize {
        self.calls.iter().filter(|it| it.0 == item).count()
    }

    fn order(&self) -> Vec<u64> {
        self.calls.iter().map(|it| it.0).collect()
    }
}

/// `service` is given the item, which call for it this is, and the time in milliseconds.
fn run(node: Settings, items: u64, service: impl Fn(u64, u32, u64) -> Option<Verdict>) -> Story {
    let config = Arc::new(node.resolve(&Defaults::new()).unwrap());
    let mut machine = Scheduler::new("node".into(), config, "seed".into(), Totals::default());
    let (start, mut story) = (Instant::now(), Story::default());
    let (mut now, mut next, mut in_flight, mut tries) = (start, 0, Vec::new(), HashMap::new());
    loop {
        let (clock, millis) = (&mut Clock(Some(now)), (now - start).as_millis() as u64);
        let supply = if next < items {
            Supply::Ready(next, 1)
        } else {
            Supply::Ended
        };
        match machine.next(supply, Stop::default(), clock, Waker::noop()) {
            Action::Call(attempt) => {
                let tries = *tries
                    .entry(attempt.index)
                    .and_modify(|it| *it += 1)
                    .or_insert(1);
                next = next.max(attempt.index + 1);
                story.calls.push((attempt.index, millis));
                in_flight.push((
                    now + LATENCY,
                    service(attempt.index, tries, millis),
                    attempt,
                ));
            }
            Action::SetAside(failed, _) => story.set_aside.push(failed.index),
            Action::Reopen(at) => {
                (now, story.restarts) = (at, story.restarts + 1);
                machine.reopened(Ok(()), &mut Clock(Some(now)));
            }
            Action::Wait(until) => match in_flight.first() {
                Some(&(ends, ..)) if until.is_none_or(|it| ends <= it) => {
                    let (_, verdict, attempt) = in_flight.remove(0);
                    let clock = &mut Clock(Some(ends));
                    now = ends;
                    match verdict.map(|it| Failure::with(io::Error::other("failed"), it)) {
                        Some(failure) => machine.failed(attempt, failure, true, clock),
                        None => machine.succeeded(attempt, clock),
                    }
                }
                _ => now = until.expect("the machine waits for nothing"),
            },
            Action::End(result) => {
                (story.error, story.in_doubt) = (result.err().map(|it| it.kind), machine.in_doubt);
                return story;
            }
            _ => {}
        }
    }
}

fn down(
    during: std::ops::Range<u64>,
    verdict: Verdict,
) -> impl Fn(u64, u32, u64) -> Option<Verdict> {
    move |_, _, time| during.contains(&time).then_some(verdict)
}

#[test]
fn a_retry_waits_for_its_backoff_and_keeps_the_order() {
    let story = run(node(1), 2, |item, call, _| {
        (item == 0 && call == 1).then_some(Transient)
    });
    assert_eq!(story.calls, [(0, 0), (0, 110), (1, 120)]);
}

#[test]
fn a_bad_item_among_good_ones_costs_its_attempts_and_one_more() {
    let story = run(node(4), 400, |item, _, _| (item == 7).then_some(Transient));
    assert_eq!(
        (story.calls_for(7), story.set_aside, story.error),
        (3, vec![7], None)
    );
}

#[test]
fn a_bad_item_near_the_end_needs_no_further_witness() {
    let story = run(node(4), 4, |item, _, _| {
        (item == 1 || item == 2).then_some(Transient)
    });
    assert_eq!((story.calls.len(), story.set_aside), (8, vec![1, 2]));
}

#[test]
fn a_success_that_began_before_an_outage_is_no_witness() {
    let story = run(node(4), 4, |item, _, time| {
        (item >= 2 && time < 60_000).then_some(Transient)
    });
    assert_eq!((story.set_aside, story.error), (vec![], None));
}

#[test]
fn a_service_that_is_up_only_for_the_probes_costs_only_the_last_item() {
    let last_call = Cell::new(0);
    let story = run(node(16), 100, |_, _, time| {
        (time - last_call.replace(time) < 100).then_some(Transient)
    });
    assert_eq!((story.set_aside, story.error), (vec![99], None));
}

#[test]
fn a_lone_item_is_set_aside_after_its_retries() {
    let story = run(node(1), 1, |_, _, _| Some(Transient));
    assert_eq!(
        (story.calls, story.set_aside),
        (vec![(0, 0), (0, 110)], vec![0])
    );
}

#[test]
fn with_concurrency_1_a_later_success_sets_the_earlier_items_aside() {
    let story = run(node(1), 3, |item, _, _| (item < 1).then_some(Transient));
    assert_eq!(
        (story.order(), story.set_aside),
        (vec![0, 0, 0, 1, 2], vec![0])
    );
}

#[test]
fn with_concurrency_1_an_outage_costs_one_item_at_most_whenever_it_ends() {
    for end in (100..20_000).step_by(7) {
        let story = run(node(1), 20, down(50..end, Transient));
        assert!(story.set_aside.len() <= 1, "{end}: {:?}", story.set_aside);
    }
}

#[test]
fn with_concurrency_1_each_find_of_bad_items_lets_a_look_go_one_further_up_to_three() {
    let waits_for_max_pause = |bad: &[u64]| {
        let story = run(node(1), 20, |it, _, _| {
            bad.contains(&it).then_some(Transient)
        });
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
    let story = run(node(1), 3, |it, _, _| {
        [Some(Transient), Some(Permanent), None][it as usize]
    });
    assert_eq!(
        (story.order(), story.set_aside),
        (vec![0, 0, 0, 1, 2], vec![1, 0])
    );
}

#[test]
fn a_look_does_not_pass_an_item_for_a_failure_that_good_ones_meet() {
    let story = run(node(1), 5, |item, call, _| {
        (item == 1 || call <= [1, 0, 2, 0, 0][item as usize]).then_some(Transient)
    });
    assert_eq!((story.set_aside, story.error), (vec![1], None));
}

#[test]
fn with_concurrency_1_a_long_row_is_passed_at_max_pause() {
    let story = run(node(1), 50, |item, _, _| (item < 40).then_some(Transient));
    assert_eq!(story.set_aside, Vec::from_iter(0..40));
    assert!((300_000..301_000).contains(&story.calls.last().unwrap().1));
}

#[test]
fn one_item_that_came_through_failures_makes_the_node_patient_with_the_next() {
    let failures = |item| [1, 4, 0][item as usize];
    let story = run(node(1), 3, |item, call, _| {
        (call <= failures(item)).then_some(Transient)
    });
    assert_eq!((story.calls_for(1), story.set_aside), (5, vec![]));
}

#[test]
fn an_outage_costs_few_calls_and_no_item_until_max_pause_fails_the_node() {
    for concurrency in [1, 8] {
        let story = run(node(concurrency), 200, down(100..300_000, Transient));
        assert!(story.calls.len() < 300);
        assert_eq!((story.set_aside, story.error), (vec![], None));

        let story = run(node(concurrency), 200, down(100..400_000, Transient));
        assert_eq!(
            (story.set_aside, story.error),
            (vec![], Some(RunErrorKind::PausedTooLong))
        );
    }
}

#[test]
fn a_throttle_spends_no_retry_and_its_wait_holds_back_every_call() {
    let wait = Throttled(Some(Duration::from_secs(1)));
    let story = run(node(2), 4, |item, call, _| {
        (item == 0 && call < 5).then_some(wait)
    });
    assert_eq!(
        (story.calls_for(0), story.calls[2].1, story.set_aside),
        (5, 1010, vec![])
    );
}

#[test]
fn throttling_ends_at_max_pause_or_at_once_if_its_wait_is_too_long() {
    let story = run(node(2), 4, down(0..u64::MAX, Throttled(None)));
    assert_eq!(
        (story.set_aside, story.error),
        (vec![], Some(RunErrorKind::PausedTooLong))
    );

    let story = run(
        node(1),
        4,
        down(0..1, Throttled(Some(Duration::from_hours(2)))),
    );
    assert_eq!(
        (story.calls.len(), story.error),
        (1, Some(RunErrorKind::LongWait))
    );
}

#[test]
fn an_item_that_alone_is_always_throttled_is_at_fault() {
    let story = run(node(4), 5000, |item, _, _| {
        (item == 3).then_some(Throttled(None))
    });
    assert_eq!((story.set_aside, story.error), (vec![3], None));
}

#[test]
fn an_unusable_answer_has_exactly_its_retries_and_needs_no_witness() {
    let story = run(node(1), 3, |item, _, _| (item < 2).then_some(Unusable));
    assert_eq!(
        (story.order(), story.set_aside),
        (vec![0, 0, 1, 1, 2], vec![0, 1])
    );
}

#[test]
fn each_limit_on_failures_ends_the_node() {
    let limits = MaxFailures::DEFAULT;
    for (limit, allowed) in [
        (MaxFailures::new(3), 3),
        (limits.in_a_row(1), 1),
        (limits.share(0.1, 20), 4),
    ] {
        let mut node = node(1);
        node.options.max_failures = limit;
        let story = run(node, 100, |item, _, _| (item % 10 < 2).then_some(Permanent));
        assert_eq!(
            (story.set_aside.len(), story.error),
            (allowed, Some(RunErrorKind::TooManyFailures))
        );
    }
}

#[test]
fn a_restart_repeats_the_item_unless_its_write_is_in_doubt() {
    for (verdict, restarts, in_doubt) in [(Broken, 2, 0), (Unknown, 0, 1), (Fatal, 0, 0)] {
        let mut node = Settings {
            dead_letters: false,
            ..node(1)
        };
        node.options.node_restart = Some(NodeRestart::new(2));
        let story = run(node, 2, |_, _, _| Some(verdict));
        assert_eq!(story.order(), vec![0; 1 + restarts as usize]);
        assert_eq!(
            (story.restarts, story.in_doubt, story.error),
            (restarts, in_doubt, Some(RunErrorKind::Failed))
        );
    }
}
