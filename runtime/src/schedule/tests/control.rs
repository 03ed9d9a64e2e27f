//! Deadlines, and what an operator does to a node that runs.

use super::*;
use crate::options::Defaults;
use crate::run::{Stop, Waiting};

fn in_a_second(node: Settings) -> Settings {
    node.with(|it| it.deadline = Some(ms(1_000)))
}

impl Driver {
    fn pauses(&mut self, paused: bool) {
        self.stops(Stop {
            paused,
            ..Stop::default()
        });
    }

    fn wants(&mut self, node: Settings) {
        let wanted = node.resolve(&Defaults::new()).unwrap();
        self.machine.config.live.set(wanted.live);
        assert!(!self.machine.is_current());
        assert!(self.machine.grant(Stop::default()).is_none());
        self.machine.retune();
    }
}

#[test]
fn a_deadline_counts_from_the_first_call_and_ends_a_backoff_or_a_call() {
    script! { in_a_second(with_letters(3)).given(2).then(Supply::None);
        start() => "call 0, call 1, until 1001";
        fails(0, Transient) => "retry 0, until 100";
        at(500) => "call 0, until 1001";
        receives(1) => "call 2, until 1001";
        at(950) => "until 1001";
        fails(1, Exhausted) => "hold 1, until 1001";
        fails(2, Transient) => "retry 2, until 1001";
        at(1_001) => "letter 1, expire ..2, until 1050";
        fails(0, Throttled(None)) => "letter 0, until 1050";
        at(1_050) => "call 2, until 1501";
        succeeds(2) => "until 1501";
        at(1_501) => "";
    }
}

#[test]
fn a_repeat_does_not_move_a_deadline_and_no_call_starts_before_a_late_item_is_set_aside() {
    let node = in_a_second(with_letters(2)).retries(9);
    script! { node.given(1).then(Supply::None).started();
        fails(0, Transient) => "retry 0, until 100";
        at(100) => "call 0, until 1001";
        fails(0, Transient) => "retry 0, until 200";
        at(1_001) => "letter 0, expire ..1";
    }
    let mut it = in_a_second(with_letters(1)).given(2).started();
    it.fails(0, Transient);
    script! { it; at(1_001) => "retry 0, letter 0, expire ..1, call 1, until 2002"; }
}

#[test]
fn items_that_begin_together_share_a_deadline() {
    script! { in_a_second(strict(3)).given(1).then(Supply::None).started();
        at(1) => "until 1001";
        receives(1) => "call 1, until 1001";
        at(1_001) => "expire ..2";
    }
}

#[test]
fn an_item_past_its_deadline_is_neither_halved_nor_restarted() {
    script! { in_a_second(with_letters(1).batch(2)).given(2).started();
        at(1_001) => "expire ..2";
        fails(0, Permanent) => "letter 0..2, end";
    }
    script! { in_a_second(strict(1).restarts(1)).given(2).started();
        fails(0, Transient) => "retry 0, until 100";
        at(1_001) => "expire ..1, close, Failed at 0";
    }
}

#[test]
fn a_pause_starts_no_call_and_counts_towards_no_deadline() {
    let mut it = in_a_second(strict(1)).given(2).started();
    script! { it;
        pauses(true) => "";
        fails(0, Transient) => "retry 0";
        at(5_000) => "";
    }
    assert!(it.machine.waiting() == Waiting::Pause);
    script! { it; pauses(false) => "call 0, until 6001"; }

    let mut it = strict(1).given(1);
    script! { it; pauses(true) => ""; }
    assert!(it.machine.grant(Stop::default()).is_none());
}

#[test]
fn a_pause_counts_towards_neither_max_pause_nor_the_last_look() {
    script! { strict(1).breaker(PAUSING).given(1).started();
        pauses(true) => "";
        at(500) => "";
        fails(0, Transient) => "Open, retry 0";
        at(2_000) => "";
        pauses(false) => "HalfOpen, call 0, until 12000";
        pauses(true) => "";
        at(3_000) => "";
        pauses(false) => "until 13000";
        at(13_000) => "until 43000";
        pauses(true) => "";
        at(14_000) => "";
        pauses(false) => "until 44000";
    }
}

#[test]
fn a_new_concurrency_applies_at_once_unless_it_would_break_the_order() {
    let mut it = strict(2).given(9).started();
    script! { it;
        wants(strict(3)) => "call 2";
        wants(strict(1)) => "";
        succeeds(0) => "";
    }
    assert!(it.machine.grant(Stop::default()).is_none());
    it.succeeds(1);
    assert!(it.machine.grant(Stop::default()).is_some() && !it.machine.is_serial());

    let mut it = strict(1).given(9).started();
    script! { it; wants(strict(2)) => ""; }
    it.succeeds(0);
    assert!(it.machine.is_serial());
    script! { it; wants(strict(99).auto()) => "call 1, call 2, call 3, call 4, call 5, call 6, call 7, call 8"; }
    assert_eq!((it.machine.is_serial(), it.machine.found()), (false, 8));
}
