//! Loom tries the interleavings of the synchronisation that is written in this crate. A lost
//! wake-up shows as a deadlock. `.ci/run` has the command.

use std::future::poll_fn;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use loom::future::block_on;
use loom::model::Builder;
use loom::thread::spawn;

use crate::call::ReadySet;
use crate::flow::{Capacity, Chunk, End, Receiver, Sender, Upstream, link};
use crate::resilience::{Breaker, BreakerState, CircuitBreaker, Outcome, Permit};
use crate::run::Run;
use crate::settle::{Ledger, Settlement, Tokens};
use crate::sync::{Arc, AtomicBool, Ordering};
use crate::time::Clock;

/// With no bound, these tests take minutes. `LOOM_MAX_PREEMPTIONS` raises it.
fn model(test: impl Fn() + Send + Sync + 'static) {
    let mut builder = Builder::new();
    builder.preemption_bound.get_or_insert(3);
    builder.check(test);
}

/// Runs `task` as a node's task is run: polled again only when it is woken.
fn until<T>(mut task: impl FnMut(&mut Context<'_>) -> Option<T>) -> T {
    block_on(poll_fn(|cx| task(cx).map_or(Poll::Pending, Poll::Ready)))
}

fn send(sender: &Sender<u32>, items: impl IntoIterator<Item = u32>) -> Option<usize> {
    let mut chunk = Chunk::default();
    chunk.items.extend(items);
    sender.send(&mut chunk)
}

fn receive_all(mut receiver: Receiver<u32>) -> (Vec<u32>, End) {
    let mut all = Chunk::default();
    loop {
        let end = poll_fn(|cx| receiver.poll_chunk(&mut all, Capacity::new(0), cx));
        if let Some(end) = block_on(end) {
            return (all.items, end);
        }
    }
}

#[test]
fn a_full_link_wakes_both_ends_and_keeps_the_order() {
    model(|| {
        let (sender, receiver) = link();
        let sending = spawn(move || {
            assert_eq!(send(&sender, 0..20), Some(0));
            until(|cx| (sender.room(cx) > 0).then_some(()));
            send(&sender, 20..22);
            sender.end(End::Complete);
        });
        assert_eq!(receive_all(receiver), ((0..22).collect(), End::Complete));
        sending.join().unwrap();
    });
}

#[test]
fn a_sender_that_is_dropped_interrupts_after_its_items() {
    model(|| {
        let (sender, receiver) = link();
        let sending = spawn(move || send(&sender, [1]));
        assert_eq!(receive_all(receiver), (vec![1], End::Interrupted));
        sending.join().unwrap();
    });
}

#[test]
fn closing_a_link_frees_its_sender_and_loses_no_item() {
    model(|| {
        let (sender, mut receiver) = link();
        let sending = spawn(move || {
            let taken = send(&sender, 0..20).is_some();
            until(|cx| (sender.room(cx) > 0).then_some(()));
            assert!(sender.is_closed());
            taken
        });
        let left = receiver.close();
        assert_eq!(left, if sending.join().unwrap() { 20 } else { 0 });
    });
}

/// Makes `slots` slots, wakes `chosen` of them from a thread each, and waits to hear of them all.
fn wake_slots(slots: usize, chosen: [usize; 2]) {
    model(move || {
        let ready = Arc::new(chosen.map(|_| AtomicBool::new(false)));
        let (mut woken, mut threads, mut heard) = (ReadySet::default(), Vec::new(), [false; 2]);
        until(|cx| {
            if threads.is_empty() {
                let wakers: Vec<_> = (0..slots).map(|_| woken.add(cx.waker())).collect();
                threads.extend((0..2).map(|which| {
                    let (ready, waker) = (ready.clone(), wakers[chosen[which]].clone());
                    spawn(move || {
                        // The wake-up alone must make this visible.
                        ready[which].store(true, Ordering::Relaxed);
                        waker.wake();
                    })
                }));
            }
            while let Some(slot) = woken.next() {
                assert!(chosen.contains(&slot));
                for which in (0..2).filter(|&which| chosen[which] == slot) {
                    heard[which] |= ready[which].load(Ordering::Relaxed);
                }
            }
            (heard == [true; 2]).then_some(())
        });
        threads.into_iter().for_each(|it| it.join().unwrap());
    });
}

#[test]
fn two_wakes_of_one_slot_are_both_heard() {
    wake_slots(1, [0, 0]);
}

#[test]
fn wakes_of_slots_in_one_word_are_both_heard() {
    wake_slots(2, [0, 1]);
}

#[test]
fn wakes_of_slots_in_two_words_are_both_heard() {
    wake_slots(65, [0, 64]);
}

/// Registers a task in `run`, does `first`, and waits for `holds` with no other waker.
fn wait_in(run: &Run, first: fn(&Run), holds: fn(&Run) -> bool) {
    block_on(async {
        run.register(poll_fn(|cx| Poll::Ready(cx.waker().clone())).await);
        first(run);
        poll_fn(|_| {
            if holds(run) {
                Poll::Ready(())
            } else {
                Poll::Pending
            }
        })
        .await;
    });
}

fn race_in_a_run(other: fn(&Run), first: fn(&Run), holds: fn(&Run) -> bool) {
    model(move || {
        let run = Arc::new(Run::new(2, None, None, None));
        let shared = run.clone();
        let other = spawn(move || other(&shared));
        wait_in(&run, first, holds);
        other.join().unwrap();
    });
}

#[test]
fn a_task_that_registers_late_still_sees_a_stop() {
    race_in_a_run(Run::stop, |_| {}, Run::is_stopping);
}

#[test]
fn a_task_that_registers_late_still_sees_a_cut_off() {
    race_in_a_run(Run::cut_off, |_| {}, Run::is_cut_off);
}

#[test]
fn the_gate_opens_whichever_node_is_set_up_last() {
    race_in_a_run(
        Run::node_is_set_up,
        Run::node_is_set_up,
        Run::all_are_set_up,
    );
}

const OPEN_FOR: Duration = Duration::from_secs(3_600);

fn breaker(failures: u32) -> Breaker {
    Breaker::new((CircuitBreaker::DEFAULT.failures(failures)).open_for(OPEN_FOR))
}

fn admit(breaker: &Breaker, waker: &Waker) -> Option<Permit> {
    breaker.admit(&mut Clock::default(), waker).ok()
}

fn record(breaker: &Breaker, permit: Permit, outcome: Outcome) {
    breaker.record(permit, outcome, &mut Clock::default());
}

/// As [`model`], on a paused clock, with a breaker whose time to stay open is just over.
fn with_breaker_due(test: impl Fn(Breaker) + Send + Sync + 'static) {
    let mut builder = tokio::runtime::Builder::new_current_thread();
    let runtime = Arc::new(builder.enable_time().start_paused(true).build().unwrap());
    // Loom's threads all run on this one, so they share its clock.
    let shared = runtime.clone();
    let _entered = runtime.enter();
    model(move || {
        let breaker = breaker(1);
        record(
            &breaker,
            admit(&breaker, Waker::noop()).unwrap(),
            Outcome::Failure,
        );
        shared.block_on(tokio::time::advance(OPEN_FOR));
        test(breaker);
    });
}

#[test]
fn failures_that_land_together_open_a_breaker_once() {
    model(|| {
        let breaker = breaker(2);
        let [first, second, third] = [(); 3].map(|()| admit(&breaker, Waker::noop()).unwrap());
        let threads = [first, second].map(|permit| {
            let breaker = breaker.clone();
            spawn(move || record(&breaker, permit, Outcome::Failure))
        });
        record(&breaker, third, Outcome::Failure);
        threads.into_iter().for_each(|it| it.join().unwrap());
        assert_eq!(breaker.state(), BreakerState::Open);
        let status = breaker.status();
        assert_eq!((status.epoch(), status.is_closed()), (1, false));
    });
}

#[test]
fn one_probe_is_admitted_of_two_that_ask_together() {
    with_breaker_due(|breaker| {
        let shared = breaker.clone();
        let other = spawn(move || admit(&shared, Waker::noop()));
        let (own, other) = (admit(&breaker, Waker::noop()), other.join().unwrap());
        assert!(own.is_some() != other.is_some());
    });
}

#[test]
fn a_refused_task_is_woken_when_the_probe_succeeds_or_is_dropped() {
    for succeeds in [true, false] {
        with_breaker_due(move |breaker| {
            let (probe, shared) = (admit(&breaker, Waker::noop()).unwrap(), breaker.clone());
            let probing = spawn(move || {
                if succeeds {
                    record(&shared, probe, Outcome::Success);
                }
            });
            let permit = until(|cx| admit(&breaker, cx.waker()));
            assert_eq!(permit.is_probe(), !succeeds);
            probing.join().unwrap();
        });
    }
}

fn take_back(tokens: &Tokens<u32>) -> Vec<(u32, Settlement)> {
    let mut back = Vec::new();
    while let Some((lot, settlement, _)) = block_on(tokens.returned()) {
        back.extend(lot.into_iter().map(|token| (token, settlement)));
    }
    back
}

#[test]
fn a_token_comes_back_once_after_its_last_claim() {
    model(|| {
        let ledger = Arc::new(Ledger::new(None));
        let tokens = ledger.open();
        let (claim, _) = tokens.issue(7);
        ledger.hold(&[claim]);
        tokens.seal();
        let threads = [(); 2].map(|()| {
            let (ledger, written) = (ledger.clone(), Arc::new(AtomicBool::new(false)));
            let seen = written.clone();
            let thread = spawn(move || {
                written.store(true, Ordering::Relaxed);
                ledger.release(&[claim]);
            });
            (thread, seen)
        });
        assert_eq!(take_back(&tokens), [(7, Settlement::Settled)]);
        for (thread, written) in threads {
            assert!(written.load(Ordering::Relaxed));
            thread.join().unwrap();
        }
    });
}

#[test]
fn a_token_comes_back_once_when_its_release_races_with_the_end() {
    model(|| {
        let ledger = Arc::new(Ledger::new(None));
        let tokens = ledger.open();
        let (claim, _never_released) = (tokens.issue(1).0, tokens.issue(2).0);
        let (writer, ender) = (ledger.clone(), ledger.clone());
        let threads = [
            spawn(move || writer.release(&[claim])),
            spawn(move || ender.abandon()),
        ];
        let back = take_back(&tokens);
        assert!(
            matches!(back[..], [(1, _), (2, Settlement::Abandoned)]),
            "{back:?}"
        );
        threads.into_iter().for_each(|it| it.join().unwrap());
    });
}
