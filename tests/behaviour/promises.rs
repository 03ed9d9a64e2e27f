//! The promises of a run that have no module of their own.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use steadline::OnItemFailure::Skip;
use steadline::Settlement::{Abandoned, Settled};
use steadline::Verdict::*;
use steadline::testing::{Fault, Faults};
use steadline::{Backoff, Pipeline, sink, transform};
use tokio::time::{Instant, sleep, timeout};

use crate::rig::*;

#[tokio::test(start_paused = true)]
async fn the_report_agrees_with_what_happened_wherever_a_run_fails() {
    for seed in 0..30 {
        let faults = |salt: u64| {
            let faults = Faults::new()
                .latency(ms(salt))
                .randomly(0.1, seed * 3 + salt, Permanent);
            faults.randomly(0.01, seed * 3 + salt, Fatal)
        };
        let rig = Rig {
            source: faults(0),
            sink: faults(1),
            ..Rig::new(faults(2))
        };
        let job = Pipeline::new(rig.feed(60).on_item_failure(Skip))
            .then(rig.echo().concurrency(3).dead_letters(rig.review()))
            .to(rig.store().on_item_failure(Skip));
        let result = rig.finish(job).await;

        let [feed, echo, review, store] = report_of(&result).nodes() else {
            panic!("not four nodes")
        };
        assert_eq!((feed.delivered, echo.delivered), (echo.read, store.read));
        assert_eq!(
            (store.delivered, echo.dead_lettered),
            (rig.rows().len() as u64, review.delivered)
        );
        assert_eq!(review.delivered, rig.letters().len() as u64);
        let done = feed.skipped + echo.dead_lettered + store.skipped + store.delivered;
        let unsettled = feed.unsettled + echo.unsettled + store.unsettled;
        assert_eq!(
            (rig.tokens(Settled).len() as u64, feed.read),
            (done, done + unsettled)
        );
        assert!(rig.tokens(Abandoned).len() as u64 >= unsettled);
    }
}

#[tokio::test(start_paused = true)]
async fn after_a_failure_upstream_stops_and_downstream_finishes_what_it_was_given() {
    for fault in [Fault::Fail(Permanent), Fault::Panic] {
        let rig = Rig {
            sink: Faults::new().latency(secs(10)),
            ..Rig::new(Faults::new().poison([5], fault))
        };
        let error = rig
            .finish(numbers(u64::MAX).then(rig.echo()).to(rig.bulk(2)))
            .await
            .unwrap_err();
        assert_eq!(
            (error.node(), rig.rows(), rig.service.items()),
            ("echo", upto(5), upto(6))
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_failed_sink_ends_a_run_whose_other_nodes_are_waiting() {
    for concurrency in [1, 2] {
        let rig = Rig {
            source: Faults::new().poison([2], Fault::Hang),
            sink: Faults::new().latency(ms(10)).poison([0], Permanent),
            ..Rig::new(Faults::new().poison([1], Fault::Hang))
        };
        let echo = rig.echo().concurrency(concurrency);
        let error = rig
            .run(Pipeline::new(rig.feed(3)).then(echo))
            .await
            .unwrap_err();
        assert_eq!((error.node(), rig.now()), ("store", 10));
    }
}

#[transform(concurrency = 8)]
async fn two_waits(item: &u64, took: Log<Duration>) -> u64 {
    let began = Instant::now();
    sleep(ms(10 + item % 7)).await;
    sleep(ms(10 - item % 7)).await;
    took.push(began.elapsed());
    *item
}

#[tokio::test(start_paused = true)]
async fn calls_in_flight_are_polled_however_slow_the_next_node_is() {
    let (rig, took) = (
        Rig::with_sink(Faults::new().latency(secs(60))),
        Log::default(),
    );
    rig.run(numbers(200).then(two_waits(took.clone())))
        .await
        .unwrap();
    assert_eq!(took.values(), [ms(20); 200]);
}

#[tokio::test(start_paused = true)]
async fn an_endless_input_is_read_only_a_bounded_way_ahead_of_a_stalled_sink() {
    for written in [0, 20_000] {
        let rig = Rig::with_sink(Faults::new().poison([written], Fault::Hang));
        let job = numbers(u64::MAX)
            .then(rig.echo().concurrency(4))
            .map(|item| item)
            .to(rig.store());
        let error = job.run_until(sleep(secs(3600)), secs(1)).await.unwrap_err();

        // Three links, each with a chunk of at most 1,024 at both ends, and the window.
        let ahead = error.report().nodes()[0].read - written;
        assert!(ahead <= 3 * 2048 + 256, "{ahead}");
    }
}

#[tokio::test(start_paused = true)]
async fn few_items_are_queued_for_flatten_if_each_has_many_parts() {
    let rig = Rig::with_sink(Faults::new().poison([100_000], Fault::Hang));
    let pages = (0..u64::MAX).map(|page| Vec::from_iter(page * 1000..(page + 1) * 1000));
    let job = Pipeline::iter(pages).flatten().to(rig.store());
    let error = job.run_until(sleep(secs(3600)), secs(1)).await.unwrap_err();

    let ahead = error.report().nodes()[0].read - 100;
    assert!(ahead <= 2 * 16, "{ahead}");
}

#[tokio::test(start_paused = true)]
async fn a_finished_item_moves_on_at_once_when_its_node_would_wait() {
    let slow_last = || Faults::new().poison([2000], Fault::Slow(secs(1)));
    for (source, concurrency) in [(true, 1), (false, 1), (false, 4)] {
        let rig = if source {
            Rig::with_source(slow_last())
        } else {
            Rig::new(slow_last())
        };
        let echo = rig.echo().concurrency(concurrency);
        rig.run(Pipeline::new(rig.feed(2001)).then(echo).map(|item| item))
            .await
            .unwrap();
        assert!(timeline(&rig.sink).ends_with(" 1999@0 2000@1000"));
    }
}

/// On the real clock, since a paused one stands still while any task has work.
#[tokio::test]
async fn endless_work_that_never_waits_leaves_room_for_timers() {
    for failing in [0.0, 1.0] {
        for concurrency in [1, 4] {
            let rig = Rig::new(Faults::new().randomly(failing, 0, Transient));
            let echo = rig
                .echo()
                .item_retry(retries(u32::MAX).backoff(Backoff::none()));
            let job = numbers(u64::MAX)
                .then(echo.concurrency(concurrency))
                .to(rig.store());
            let ticks = async {
                while rig.service.calls().len() < 100 {
                    sleep(ms(1)).await;
                }
            };
            tokio::select! {
                ended = job.run() => panic!("{ended:?}"),
                () = ticks => {}
            }
        }
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_run_can_be_spawned_on_several_threads() {
    let rig = Rig::new(Faults::new().randomly(0.1, 1, Transient));
    let echo = rig
        .echo()
        .item_retry(retries(9).backoff(Backoff::none()))
        .concurrency(8);
    let run = tokio::spawn(
        Pipeline::new(rig.feed(5000))
            .then(echo)
            .to(rig.bulk(64))
            .run(),
    );
    timeout(secs(600), run).await.unwrap().unwrap().unwrap();
    assert_eq!((rig.rows(), rig.tokens(Settled)), (upto(5000), upto(5000)));
}

#[tokio::test(start_paused = true)]
async fn a_filter_that_passes_little_reads_long_chunks_only_while_its_reader_keeps_up() {
    let read = Arc::new(AtomicU64::new(0));
    let leads = Log::default();
    let (counted, seen) = (read.clone(), leads.clone());
    let items = (0..100_000_u64).inspect(move |it| counted.store(*it, Relaxed));
    let passes = move |item: &u64| {
        seen.push(read.load(Relaxed) - item);
        *item >= 90_000
    };

    #[sink]
    async fn slow(_item: u64) {
        sleep(ms(1)).await;
    }

    let job = Pipeline::iter(items).filter(passes).to(slow());
    job.run().await.unwrap();
    let leads = leads.values();
    let longest = |items: std::ops::Range<usize>| *leads[items].iter().max().unwrap();
    assert!(longest(50_000..60_000) > 500);
    assert!(longest(95_000..99_000) < 40);
}
