//! Being cancelled is not failing, and a failure ends a run soon, with its own error.

use std::future::{pending, ready};
use std::io;

use steadline::Verdict::*;
use steadline::testing::{Fault, Faults};
use steadline::{Pipeline, Rate, aggregate, join, transform};
use tokio::time::sleep;

use crate::rig::*;

#[transform]
async fn owning(item: u64) -> u64 {
    sleep(ms(100)).await;
    item
}

async fn note_closed(closed: Log<bool>, completed: bool) {
    closed.push(completed);
}

#[transform(blocking)]
fn blocking(item: &u64, #[setup(close = note_closed)] _closed: &Log<bool>) -> u64 {
    std::thread::sleep(ms(2));
    *item
}

fn on_threads(closed: &Log<bool>) -> Pipeline<u64> {
    let closed = closed.clone();
    let open = move || ready(io::Result::Ok(closed.clone()));
    numbers(100).then(blocking(open).concurrency(4))
}

#[tokio::test(start_paused = true)]
async fn take_ends_a_run_well_whatever_calls_are_in_flight() {
    let closed = Log::default();
    for pipeline in [
        numbers(100).then(owning()),
        numbers(100).then(owning().concurrency(8)),
        on_threads(&closed),
    ] {
        assert_eq!(pipeline.take(3).collect().await.unwrap(), upto(3));
    }
    assert_eq!(closed.values(), [true]);
}

#[tokio::test(start_paused = true)]
async fn take_has_few_more_items_made_than_it_needs_however_slow_its_reader() {
    let rig = Rig {
        sink: Faults::new().latency(secs(60)),
        ..Rig::new(Faults::new().latency(secs(1)))
    };
    rig.run(numbers(100).then(rig.echo()).take(3))
        .await
        .unwrap();
    assert!(rig.service.calls().len() <= 5, "{}", rig.calls());
}

fn fails_while_it_writes() -> Rig {
    let slow = Faults::new().poison([0], Fault::Slow(secs(3)));
    Rig::with_sink(slow.poison([1], Permanent))
}

#[tokio::test(start_paused = true)]
async fn the_node_before_one_that_fails_is_not_blamed() {
    for pipeline in [numbers(100).then(owning()), on_threads(&Log::default())] {
        let rig = fails_while_it_writes();
        let job = pipeline.to(rig.store().concurrency(4));
        let error = rig.finish(job).await.unwrap_err();
        assert_eq!((error.node(), error.verdict()), ("store", Permanent));
    }
}

#[aggregate]
async fn sum(item: &u64, sum: &mut u64, rig: &Rig) -> Result<(), steadline::Marked> {
    *sum += rig.service.call(*item, ready(*item)).await?;
    Ok(())
}

#[join]
async fn pair(left: &u64, _right: &u64, rig: &Rig) -> Result<u64, steadline::Marked> {
    rig.service.call(*left, ready(*left)).await
}

#[tokio::test(start_paused = true)]
async fn no_window_closes_while_a_node_that_has_failed_ends_its_calls() {
    let (failing, rig) = (fails_while_it_writes(), Rig::default());
    let failing = Rig::new(failing.sink);
    let echo = failing.echo().concurrency(4).ordered(false);
    let items = Pipeline::iter([2, 0, 1]).then(echo);
    let sums = items.aggregate(|_| (), sum(rig.clone()).period(secs(1)));
    rig.run(sums.map(|((), sum)| sum)).await.unwrap_err();
    assert_eq!(rig.rows(), upto(0));
}

#[tokio::test(start_paused = true)]
async fn a_failure_in_one_branch_ends_the_others_within_seconds() {
    for trouble in ["hung", "hung write", "paused", "limited"] {
        let (failing, rig) = (
            Rig::with_sink(Faults::new().poison([0], Permanent)),
            Rig::new(match trouble {
                "paused" => Faults::new().down(secs(0)..secs(9000)),
                "limited" => Faults::new(),
                _ => Faults::new().poison([0], Fault::Hang),
            }),
        );
        let [first, second] = numbers(10).broadcast();
        let second = match trouble {
            "hung write" => second.then(rig.post()),
            "paused" => second.then(
                rig.echo()
                    .circuit_breaker(pause_after(1).max_pause(secs(300))),
            ),
            "limited" => second.then(rig.echo().rate_limit(Rate::per_minute(1))),
            _ => second.then(rig.echo()),
        };
        let job = first.to(failing.store().name("failing"));
        let error = rig
            .finish(job.and(second.to(rig.store())))
            .await
            .unwrap_err();
        assert_eq!((error.node(), error.verdict()), ("failing", Permanent));
        assert!(rig.now() <= 10_000, "{trouble}: {}", rig.now());
    }
}

#[tokio::test(start_paused = true)]
async fn the_nodes_after_one_that_fails_finish_however_long_that_takes() {
    let rig = Rig {
        sink: Faults::new().latency(secs(60)),
        ..Rig::new(Faults::new().poison([3], Permanent))
    };
    rig.run(numbers(9).then(rig.echo())).await.unwrap_err();
    assert_eq!(rig.rows(), upto(3));
}

#[tokio::test(start_paused = true)]
async fn a_failing_dead_letter_sink_ends_the_hung_call_of_an_aggregate_or_a_join() {
    let rig = || Rig {
        letter_sink: Faults::new().poison([0], Fatal),
        ..Rig::new(Faults::new().poison([0], Unknown).poison([1], Fault::Hang))
    };
    let (first, second) = (rig(), rig());
    let sums = numbers(3).aggregate(|_| (), sum(first.clone()).dead_letters(first.review()));
    let pair = pair(second.clone()).dead_letters(second.review());
    let pairs = numbers(3).join(numbers(3), |&it| it, |&it| it, pair);
    for job in [sums.discard(), pairs.discard()] {
        assert_eq!(first.finish(job).await.unwrap_err().node(), "review");
    }
}

#[tokio::test(start_paused = true)]
async fn a_later_fatal_failure_outranks_an_earlier_one_in_either_kind_of_sink() {
    let faults = || {
        Faults::new()
            .latency(ms(10))
            .poison([0], Permanent)
            .poison([1], Fatal)
    };
    let (single, batched) = (Rig::with_sink(faults()), Rig::with_sink(faults()));
    for job in [
        numbers(2).to(single.store().concurrency(2)),
        numbers(2).to(batched.bulk(1).concurrency(2)),
    ] {
        let error = single.finish(job).await.unwrap_err();
        assert_eq!((error.verdict(), error.index()), (Fatal, Some(1)));
    }
}

#[tokio::test(start_paused = true)]
async fn a_panic_in_the_key_of_a_join_names_the_item() {
    let key = |fails| {
        move |&item: &u64| {
            if item == fails {
                panic!("no key")
            } else {
                item
            }
        }
    };
    for (left, right, index) in [(2, 9, 2), (9, 1, 1)] {
        let pairs = numbers(3).join(numbers(3), key(left), key(right), pair(Rig::default()));
        assert_eq!(pairs.collect().await.unwrap_err().index(), Some(index));
    }
}

/// Sends as many items as its prefetch, and would send more once some were settled.
#[steadline::source]
async fn prefetching(#[output] out: &mut steadline::Output<u64>) -> io::Result<()> {
    let out = out.track(|_: Vec<()>, _| ready(io::Result::Ok(())));
    let mut out = out.limited_to(256);
    for item in 0..256 {
        out.send(item, item, ()).await?;
    }
    pending().await
}

#[tokio::test(start_paused = true)]
async fn a_node_that_holds_all_that_its_source_may_have_unsettled_says_what_to_change() {
    let (rig, source) = (Rig::default(), || Pipeline::new(prefetching()));
    let sums = source().aggregate(|item| item % 10, sum(rig.clone()).count(100));
    let pairs = numbers(3).join(source(), |&it| it, |&it| it, pair(rig.clone()));
    for (job, advice) in [
        (sums.discard(), "`period`"),
        (pairs.discard(), "smaller input"),
    ] {
        let error = rig.finish(job).await.unwrap_err().to_string();
        assert!(
            error.contains("all 256 items") && error.contains(advice),
            "{error}"
        );
    }

    let sums = source().aggregate(|item| item % 10, sum(rig.clone()).count(20));
    let idle = sums.discard().run_until(sleep(secs(60)), secs(5));
    assert!(idle.await.unwrap().stopped());
}
