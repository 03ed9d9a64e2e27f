//! `blocking`: calls on other threads, which go from one item to the next by themselves.

use std::collections::HashSet;
use std::io;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Barrier, Mutex, mpsc};
use std::thread::{self, ThreadId};

use futures::StreamExt;
use steadline::Settlement::Settled;
use steadline::Verdict::Fatal;
use steadline::{Backoff, Context, Key, Pipeline, transform};

use crate::rig::*;

/// Fails at first, and then returns only once as many calls as `together` counts have arrived.
#[transform(blocking)]
fn meet(item: &u64, together: &Barrier, #[context] cx: &Context) -> io::Result<(u64, ThreadId)> {
    assert!(*item < 8, "item {item} is too large");
    if cx.attempt() == 1 {
        return Err(io::ErrorKind::TimedOut.into());
    }
    together.wait();
    Ok((*item, thread::current().id()))
}

#[tokio::test(start_paused = true)]
async fn blocking_calls_run_side_by_side_off_the_runtime_and_are_retried() {
    let meet = meet(Barrier::new(4)).concurrency(4).item_retry(retries(1));
    let results = numbers(4).then(meet).collect().await.unwrap();

    let (items, threads): (Vec<_>, Vec<_>) = results.into_iter().unzip();
    assert_eq!(items, upto(4));
    assert!(!threads.contains(&thread::current().id()));
}

#[tokio::test(start_paused = true)]
async fn a_panic_in_a_blocking_call_is_fatal() {
    let error = numbers(9)
        .then(meet(Barrier::new(1)))
        .collect()
        .await
        .unwrap_err();
    assert_eq!((error.verdict(), error.index()), (Fatal, Some(8)));
}

#[derive(Default)]
struct Calls {
    made: Mutex<Vec<(u64, u32, Key)>>,
    running: AtomicUsize,
    most_running: AtomicUsize,
}

/// Every hundredth item fails once, and item 2500 always does.
#[transform(blocking, circuit_breaker(failures = 50))]
fn quick(item: &u64, calls: &Calls, #[context] cx: &Context) -> io::Result<u64> {
    assert_eq!(
        (cx.index(), cx.previous_error().is_some()),
        (*item, cx.attempt() > 1)
    );
    calls
        .most_running
        .fetch_max(calls.running.fetch_add(1, SeqCst) + 1, SeqCst);
    calls
        .made
        .lock()
        .unwrap()
        .push((*item, cx.attempt(), cx.key()));
    calls.running.fetch_sub(1, SeqCst);
    match item {
        2500 => Err(io::ErrorKind::InvalidData.into()),
        _ if item % 100 == 99 && cx.attempt() == 1 => Err(io::ErrorKind::TimedOut.into()),
        _ => Ok(*item),
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn quick_calls_keep_their_order_their_tokens_and_their_limit() {
    for concurrency in [1, 3] {
        let (rig, calls) = (Rig::default(), Arc::<Calls>::default());
        let quick = quick(calls.clone())
            .concurrency(concurrency)
            .item_retry(retries(1).backoff(Backoff::none()))
            .dead_letters(rig.review());
        let report = rig.run(Pipeline::new(rig.feed(5000)).then(quick)).await;

        assert_eq!(counts(&report.unwrap(), "quick"), [5000, 4999, 0, 1, 0]);
        assert!(
            rig.rows()
                .into_iter()
                .eq((0..5000).filter(|&it| it != 2500))
        );
        assert_eq!(
            (rig.letters(), rig.tokens(Settled)),
            (vec![2500], upto(5000))
        );
        let made = calls.made.lock().unwrap();
        let keys: HashSet<_> = made.iter().map(|call| call.2).collect();
        assert_eq!((made.len(), keys.len()), (5050, 5000));
        assert!(calls.most_running.load(SeqCst) <= concurrency);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn with_concurrency_1_no_item_starts_before_the_last_has_its_outcome() {
    let calls = Arc::<Calls>::default();
    let quick = quick(calls.clone()).item_retry(retries(1).backoff(Backoff::none()));
    let error = numbers(5000).then(quick).collect().await.unwrap_err();

    let items: Vec<_> = calls
        .made
        .lock()
        .unwrap()
        .iter()
        .map(|call| call.0)
        .collect();
    assert!(items.is_sorted());
    assert_eq!((error.index(), items.last()), (Some(2500), Some(&2500)));
}

/// Item 30 waits to be let go. Each item is noted as it begins.
#[transform(blocking)]
fn gated(item: &u64, gate: &mut mpsc::Receiver<()>, begun: mpsc::Sender<u64>) -> u64 {
    begun.send(*item).unwrap();
    if *item == 30 {
        _ = gate.recv();
    }
    *item
}

async fn results_pass_a_slow_call_and_dropping_the_run_starts_no_other() {
    let ((open, gate), (begin, begun)) = (mpsc::channel(), mpsc::channel());
    let mut results = numbers(1000).then(gated(gate, begin)).into_stream();
    for item in 0..30 {
        assert_eq!(results.next().await.unwrap().unwrap(), item);
    }
    drop((results, open));
    // The channel ends when the node's state is dropped, which its thread holds.
    let last = tokio::task::spawn_blocking(move || begun.iter().last());
    assert!(last.await.unwrap() <= Some(30));
}

#[tokio::test]
async fn a_slow_call_holds_back_no_result() {
    results_pass_a_slow_call_and_dropping_the_run_starts_no_other().await;
}

#[tokio::test(start_paused = true)]
async fn a_slow_call_holds_back_no_result_on_a_paused_clock() {
    results_pass_a_slow_call_and_dropping_the_run_starts_no_other().await;
}
