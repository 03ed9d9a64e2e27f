//! `concurrency = auto`.

use super::*;
use crate::options::Concurrency;
use crate::resilience::Permit;
use crate::schedule::{Attempt, Finder};

/// A finder whose calls each begin with the limit reached, and end before the next.
struct Busy {
    finder: Finder,
    calls: u64,
}

impl Busy {
    fn up_to(max: usize) -> Self {
        let finder = Finder::of(Concurrency::auto(max)).unwrap();
        Self { finder, calls: 0 }
    }

    /// It has been cut from 100 calls to 96, for failures.
    fn cut() -> Self {
        let mut it = Self::up_to(100);
        assert_eq!((it.succeed(40, 10), it.fail(8, 1)), (100, 96));
        it
    }

    fn call(&self, number: u64) -> Attempt {
        Attempt {
            index: 0,
            items: 1,
            number,
            among: self.finder.limit() as u32,
            permit: Permit::default(),
            charge: None,
            history: None,
        }
    }

    /// Each returns the limit afterwards.
    fn succeed(&mut self, calls: u32, millis: u64) -> usize {
        for _ in 0..calls {
            self.calls += 1;
            let (call, others) = (self.call(self.calls), self.finder.limit() - 1);
            (self.finder).succeeded(&call, ms(millis), others, self.calls);
        }
        self.finder.limit()
    }

    fn fail(&mut self, calls: u32, one_in: u64) -> usize {
        for _ in 0..calls {
            self.calls += one_in;
            (self.finder).failed(&self.call(self.calls), one_in, self.calls);
        }
        self.finder.limit()
    }
}

#[test]
fn the_limit_grows_by_three_with_each_success_while_it_is_reached() {
    assert_eq!(Busy::up_to(5).finder.limit(), 5);
    let mut it = Busy::up_to(100);
    it.finder.succeeded(&it.call(1), ms(10), 2, 1);
    assert_eq!(it.finder.limit(), 8);
    it.finder.succeeded(&it.call(2), ms(10), 3, 2);
    assert_eq!(it.finder.limit(), 11);
    assert_eq!((it.succeed(10, 10), it.succeed(100, 10)), (41, 100));
}

#[test]
fn a_throttle_leaves_the_number_of_calls_to_the_pace_unless_it_has_been_cut() {
    let (mut fresh, mut cut) = (Busy::up_to(100), Busy::cut());
    fresh.finder.throttled();
    cut.finder.throttled();
    assert_eq!((fresh.finder.limit(), cut.finder.limit()), (100, 96));
}

#[test]
fn calls_that_slow_down_cut_the_limit_unless_fewer_are_no_quicker() {
    let slowed = |millis| {
        let mut it = Busy::up_to(1_000);
        it.succeed(16, 10);
        it.succeed(16, millis);
        it
    };
    assert_eq!(slowed(24).finder.limit(), 104);
    assert_eq!(slowed(30).finder.limit(), 46);
    assert_eq!(slowed(30).succeed(30, 15), 46);
    assert_eq!(slowed(30).succeed(30, 30), 46 + 6 * 3);
    assert!(slowed(30).succeed(30, 28) > 46);
}

#[test]
fn calls_are_slow_beside_the_first_to_begin_or_the_best_since_the_limit_stopped_racing() {
    let is_cut = |max, rounds: &[(u32, u64)]| {
        let mut it = Busy::up_to(max);
        let limits = rounds.iter().map(|&(calls, time)| it.succeed(calls, time));
        !limits.is_sorted()
    };
    assert!(!is_cut(8, &[(16, 0), (16, 2)]), "timers are not that exact");
    assert!(!is_cut(8, &[(1, 1), (15, 10), (16, 10)]));
    assert!(is_cut(8, &[(16, 20), (400, 10), (16, 30)]));
    assert!(is_cut(8, &[(16, 10), (400, 20), (16, 30)]));
    assert!(!is_cut(9_999, &[(16, 20), (400, 10), (16, 30)]));

    let mut it = Busy::up_to(8);
    it.calls = 16;
    assert_eq!(it.succeed(16, 10), 8, "the first calls have all failed");
}

#[test]
fn after_a_cut_the_limit_stays_low_and_then_grows_ever_faster() {
    let mut it = Busy::cut();
    assert_eq!((it.succeed(195, 10), it.succeed(105, 10)), (96, 98));
    assert_eq!(it.succeed(75, 10), 100);

    for (max, cut, successes, grown) in [(8, 7, 300, 8), (400, 387, 774, 398)] {
        let mut it = Busy::up_to(max);
        it.succeed(200, 10);
        assert_eq!((it.fail(8, 1), it.succeed(successes, 10)), (cut, grown));
    }
}

#[test]
fn more_failures_than_are_usual_cut_the_limit() {
    assert_eq!(Busy::up_to(100).fail(100, 6), 8);
    assert_eq!(Busy::up_to(100).fail(7, 1), 8);
    assert_eq!(Busy::up_to(100).fail(9, 1), 7);
    assert_eq!(Busy::cut().fail(100, 26), 96);
    assert_eq!(Busy::cut().fail(12, 10), 92);
}

#[test]
fn the_share_of_failures_that_a_low_limit_does_not_cure_becomes_usual() {
    let tolerates = |failures: &[u32], one_in| {
        let mut it = Busy::cut();
        for (round, &failures) in failures.iter().enumerate() {
            it.fail(8 * u32::from(round > 0), 1);
            it.fail(failures, 30);
            it.succeed(300, 10);
        }
        it.finder.limit() == it.fail(400, one_in)
    };
    assert!(tolerates(&[30], 9) && !tolerates(&[30], 8));
    assert!(tolerates(&[30, 0], 13) && !tolerates(&[30, 0], 12));
    assert!(tolerates(&[150], 6) && !tolerates(&[150], 5));
    assert_eq!(Busy::cut().fail(2_000, 10), 81, "each cut makes more usual");
}

#[test]
fn a_cut_goes_to_just_under_the_calls_in_flight_when_the_failures_began() {
    let cut = |first, later| {
        let mut it = Busy::up_to(100);
        it.succeed(40, 10);
        let is_cut = (41..49).map(|number| {
            let among = if number == 41 { first } else { later };
            let call = it.call(number);
            it.finder.failed(&Attempt { among, ..call }, 1, number)
        });
        assert!(is_cut.eq((0..8).map(|it| it == 7)));
        it.finder.limit()
    };
    assert_eq!((cut(99, 50), cut(50, 100)), (95, 88));
}

#[test]
fn calls_that_began_before_a_cut_say_nothing_new() {
    let mut it = Busy::cut();
    let old = it.call(it.calls);
    for _ in 0..300 {
        assert!(it.finder.failed(&old, 0, it.calls));
        it.finder.succeeded(&old, ms(99), 95, it.calls);
    }
    assert!(!it.finder.failed(&it.call(it.calls + 1), 1, it.calls + 1));
    assert_eq!(it.finder.limit(), 96);
}

#[test]
fn the_machine_tells_the_finder_how_each_call_ends() {
    let auto = || strict(20).auto();
    let mut it = auto().given(99).started();
    script! { it; succeeds(0) => "call 8, call 9, call 10, call 11"; }
    it.fails(1, wait_for(50));
    assert_eq!(it.machine.limit(), 20);
}
