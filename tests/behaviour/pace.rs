//! A node goes as fast as its service allows, and a throttle costs it only time.

use std::future::ready;
use std::io;
use std::time::Duration;

use steadline::Verdict::{self, *};
use steadline::testing::{EventKind, Fault, Faults, Limit, Service};
use steadline::{
    Backoff, Concurrency, Failure, ItemRetry, Jitter, NodeState, Rate, ReadPolicy, Report,
    RunErrorKind, sink, transform,
};
use tokio::time::{sleep, timeout};

use crate::rig::*;

/// Calls `service`, unless the item's own script fails it first.
#[transform]
pub(crate) async fn ask(item: &u64, faults: &Faults, service: &Service) -> io::Result<u64> {
    faults.call(*item, service.call()).await??;
    Ok(*item)
}

#[transform]
async fn through_an_edge(item: &u64, faults: &Faults, reads: &ReadPolicy) -> anyhow::Result<u64> {
    Ok(reads.call(|| faults.call(*item, ready(*item))).await?)
}

fn limited(limit: Limit) -> Service {
    let service = Service::new().latency(ms(50)..=ms(150));
    service.failure_latency(ms(10)).limit(limit)
}

async fn drain(service: &Service, concurrency: impl Into<Concurrency>, items: u64) -> Report {
    let node = ask(Faults::new(), service.clone()).concurrency(concurrency);
    let pipeline = numbers(items).seed(1).then(node);
    Rig::default().run(pipeline).await.unwrap()
}

#[tokio::test(start_paused = true)]
async fn a_throttle_spends_no_retry_and_is_no_failure() {
    for throttle in [Throttled(None), Throttled(Some(secs(1)))] {
        let faults = Faults::new().during(ms(0)..secs(60), throttle);
        let rig = Rig::new(faults.latency(ms(10)));
        let echo = rig.echo().item_retry(retries(1)).max_failures(0);
        let echo = echo.concurrency(8).dead_letters(rig.review());
        rig.run(numbers(50).then(echo)).await.unwrap();
        assert_eq!(rig.rows(), upto(50));
    }
}

#[tokio::test(start_paused = true)]
async fn an_item_that_alone_is_always_throttled_is_at_fault() {
    for concurrency in [1, 8, 64] {
        let rig = Rig::new(Faults::new().latency(ms(100)).poison([5], Throttled(None)));
        let echo = rig.echo().concurrency(concurrency);
        let pipeline = numbers(500).then(echo.dead_letters(rig.review()));
        rig.run(pipeline).await.unwrap();
        assert_eq!(rig.letters(), [5], "{concurrency}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_named_wait_of_an_hour_is_obeyed_and_never_silent() {
    let rig = Rig::new(Faults::new().fail([1], 1, Throttled(Some(secs(3600)))));
    let mut job = numbers(3).then(rig.echo()).to(rig.store());
    let monitor = job.monitor();
    let meanwhile = async {
        sleep(secs(1800)).await;
        monitor.report().node("echo").unwrap().state
    };
    let (report, state) = tokio::join!(rig.finish(job), meanwhile);
    assert_eq!(state, NodeState::Throttled);
    assert!(rig.service.calls()[2].at >= secs(3600));
    assert!(report.unwrap().node("echo").unwrap().throttled >= secs(3600));
    let events = rig.seen.events.events();
    assert!(events.iter().any(|it| it.delay >= Some(secs(3600))));
}

#[tokio::test(start_paused = true)]
async fn a_wait_beyond_max_wait_fails_the_run_at_once() {
    for (max_wait, asked) in [(None, secs(91 * 60)), (Some(secs(10)), secs(11))] {
        let rig = Rig::new(Faults::new().fail([1], 1, Throttled(Some(asked))));
        let mut echo = rig.echo().dead_letters(rig.review());
        if let Some(max_wait) = max_wait {
            echo = echo.max_wait(max_wait);
        }
        let error = rig.run(numbers(3).then(echo)).await.unwrap_err();
        assert_eq!((error.kind(), rig.now()), (RunErrorKind::LongWait, 0));
        assert_eq!(rig.letters(), [0; 0]);
    }
}

#[tokio::test(start_paused = true)]
async fn throttling_with_no_named_wait_and_no_success_ends_the_run_after_max_pause() {
    for concurrency in [1, 8, 64] {
        let faults = Faults::new().during(secs(1)..Duration::MAX, Throttled(None));
        let rig = Rig::new(faults.latency(ms(100)));
        let echo = rig.echo().concurrency(concurrency);
        let pipeline = numbers(5000).then(echo.dead_letters(rig.review()));
        let error = rig.run(pipeline).await.unwrap_err();
        assert_eq!(error.kind(), RunErrorKind::PausedTooLong);
        assert!((300_000..400_000).contains(&rig.now()), "{error:?}");
        assert_eq!(rig.letters(), [0; 0]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_lone_edge_call_keeps_its_own_attempts_and_hands_the_throttle_up() {
    let (faults, reads) = (
        Faults::new().poison([0], Throttled(None)),
        ReadPolicy::new(),
    );
    let error = reads.call(|| faults.call(0, ready(()))).await.unwrap_err();
    assert_eq!((error.attempts(), error.verdict()), (4, Throttled(None)));

    let rig = Rig::new(Faults::new().during(ms(0)..secs(60), Throttled(None)));
    let node = through_an_edge(rig.service.clone(), reads);
    rig.run(numbers(20).then(node)).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn after_a_throttle_a_node_keeps_to_the_rate_that_the_service_gives() {
    for concurrency in [32.into(), Concurrency::AUTO] {
        let service = limited(Limit::token_bucket(15.0, 15));
        let report = drain(&service, concurrency, 4500).await;
        let pace = report.node("ask").unwrap().pace.unwrap();
        assert!((12.0..18.0).contains(&pace), "{report}");
        assert!(report.elapsed() < secs(330), "{report}");
        assert!(service.calls() < 4725, "{report}");
    }
}

#[tokio::test(start_paused = true)]
async fn it_finds_out_when_the_service_allows_more() {
    let service = limited(Limit::token_bucket(20.0, 10));
    let service = service.limit_from(secs(30), Limit::token_bucket(200.0, 10));
    let report = drain(&service, 64, 6000).await;
    // Keeping to the first rate would take 300 s, and knowing the second 57 s.
    assert!(report.elapsed() < secs(100), "{report}");
}

#[tokio::test(start_paused = true)]
async fn probing_for_more_never_goes_past_rate_limit() {
    let rig = Rig::new(Faults::new().fail([5], 1, Throttled(None)));
    let echo = rig.echo().concurrency(8).rate_limit(Rate::per_second(10));
    rig.run(numbers(2000).then(echo)).await.unwrap();
    let calls = rig.service.calls();
    assert!(calls.windows(2).all(|it| it[1].at - it[0].at >= ms(100)));
}

/// The part of the copy that gets less, from when the second begins until the `end`.
async fn smaller_part(service: &Service, second: Duration, end: Duration) -> f64 {
    let copies = [Rig::default(), Rig::default()];
    let run = async |copy: &Rig, seed| {
        let node = ask(Faults::new(), service.clone()).concurrency(Concurrency::AUTO);
        copy.run(numbers(u64::MAX).seed(seed).then(node)).await
    };
    let mut head_start = 0;
    let late = async {
        sleep(second).await;
        head_start = copies[0].rows().len();
        run(&copies[1], 2).await
    };
    let both = async { tokio::join!(run(&copies[0], 1), late) };
    timeout(end, both).await.unwrap_err();
    let (first, second) = (copies[0].rows().len() - head_start, copies[1].rows().len());
    first.min(second) as f64 / (first + second) as f64
}

#[tokio::test(start_paused = true)]
async fn two_copies_that_share_a_limit_each_get_a_fair_part() {
    for (limit, rate) in [
        (Limit::token_bucket(50.0, 10), 50),
        (Limit::token_bucket(135.0, 22), 135),
        (Limit::token_bucket(163.0, 5), 163),
        (Limit::fixed_window(250, secs(5)), 50),
        (Limit::fixed_window(254, secs(2)), 127),
    ] {
        for limit in [limit.clone().naming_the_wait(), limit] {
            let service = limited(limit.clone());
            let part = smaller_part(&service, secs(12), secs(120)).await;
            let (served, calls) = (service.served(), service.calls());
            assert!(part > 0.3, "{limit:?}: {part}");
            assert!(served > 100 * rate, "{limit:?}: {served}");
            assert!(calls < served * 8 / 7, "{limit:?}: {calls} for {served}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_late_copy_gets_its_part_of_a_large_quota() {
    let service = limited(Limit::fixed_window(1500, secs(30)).naming_the_wait());
    let part = smaller_part(&service, secs(45), secs(359)).await;
    assert!(part > 0.34, "{part}");
    assert!(service.served() > 17_000, "{}", service.served());
}

#[tokio::test(start_paused = true)]
async fn two_copies_waste_few_calls_on_a_small_window_that_names_no_wait() {
    let service = limited(Limit::fixed_window(77, secs(7)));
    let part = smaller_part(&service, secs(60), secs(600)).await;
    let (served, calls) = (service.served(), service.calls());
    assert!(part > 0.3, "{part}");
    assert!(calls < served * 12 / 10, "{calls} for {served}");
}

#[tokio::test(start_paused = true)]
async fn throttles_that_come_at_random_hardly_slow_a_job() {
    for (limit, least) in [
        (Limit::NONE, secs(10)),
        (Limit::token_bucket(100.0, 20), secs(60)),
        (Limit::token_bucket(20.0, 10), secs(300)),
    ] {
        let faults = Faults::new().randomly(0.08, 1, Throttled(None));
        let node = ask(faults, limited(limit)).concurrency(60);
        let report = Rig::default()
            .run(numbers(6000).seed(1).then(node))
            .await
            .unwrap();
        assert!(report.elapsed() < least * 5 / 4, "{report}");
    }
}

#[tokio::test(start_paused = true)]
async fn where_each_throttle_stops_all_calls_the_rate_is_found_with_few_of_them() {
    for burst in [2, 20, 100] {
        let service = limited(Limit::token_bucket(300.0, burst).naming_the_wait());
        let report = drain(&service, Concurrency::AUTO, 20_000).await;
        // The least is 66.7 s.
        assert!(report.elapsed() < secs(73), "{burst}\n{report}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_short_window_is_not_taken_for_a_slower_bucket() {
    for (calls, length) in [(298, 1), (233, 1), (452, 2)] {
        let limit = Limit::fixed_window(calls, secs(length)).naming_the_wait();
        let service = limited(limit).latency(ms(500)..=ms(900));
        let report = drain(&service, Concurrency::AUTO, 5000).await;
        let found = report.node("ask").unwrap().pace.unwrap() * length as f64 / f64::from(calls);
        assert!((0.96..1.01).contains(&found), "{report}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_small_window_that_names_no_wait_wastes_few_calls() {
    let service = limited(Limit::fixed_window(172, secs(4)));
    drain(&service, Concurrency::AUTO, 10_000).await;
    assert!(service.calls() < 10_500, "{}", service.calls());
}

#[tokio::test(start_paused = true)]
async fn a_large_quota_is_used_up_early_in_its_window() {
    let window = Limit::fixed_window(2000, secs(60));
    for limit in [window.clone().naming_the_wait(), window] {
        let report = drain(&limited(limit), Concurrency::AUTO, 6000).await;
        assert!(report.elapsed() < secs(132), "{report}");
    }
}

#[tokio::test(start_paused = true)]
async fn auto_grows_to_its_maximum_and_no_further() {
    for (concurrency, most) in [(Concurrency::AUTO, 256), (Concurrency::auto(20), 20)] {
        let rig = Rig::new(Faults::new().latency(ms(100)));
        let echo = rig.echo().concurrency(concurrency);
        rig.run(numbers(5000).then(echo)).await.unwrap();
        let calls = rig.service.calls();
        let at_once = calls.chunk_by(|a, b| a.at == b.at).map(<[_]>::len);
        assert_eq!((at_once.max(), rig.rows()), (Some(most), upto(5000)));
    }
}

#[tokio::test(start_paused = true)]
async fn auto_stops_growing_when_more_calls_only_wait_longer() {
    let report = drain(
        &limited(Limit::worker_pool(10, 1000)),
        Concurrency::AUTO,
        5000,
    )
    .await;
    let found = report.node("ask").unwrap().concurrency.unwrap();
    assert!((10..=64).contains(&found), "{report}");
    assert!(report.elapsed() < secs(55), "{report}");
}

#[tokio::test(start_paused = true)]
async fn auto_stays_within_what_a_pool_takes() {
    let service = Service::new()
        .latency(ms(20)..=ms(30))
        .failure_latency(ms(10));
    let service = service.limit(Limit::worker_pool(60, 1));
    let rig = Rig::default();
    let node = ask(Faults::new(), service.clone()).concurrency(Concurrency::AUTO);
    let pipeline = numbers(12_000)
        .seed(1)
        .then(node.dead_letters(rig.review()));
    let report = rig.run(pipeline).await.unwrap();
    assert!(report.elapsed() < ms(5500), "{report}");
    assert!(
        service.calls() < 12_600 && rig.letters().is_empty(),
        "{report}"
    );
}

#[tokio::test(start_paused = true)]
async fn calls_that_overflow_a_pool_do_not_open_the_breaker() {
    for seed in 1..=8 {
        let service = Service::new().latency(ms(15)..=ms(35)).seed(seed);
        let service = (service.failure_latency(ms(10))).limit(Limit::worker_pool(127, 5));
        let rig = Rig::default();
        let node = ask(Faults::new(), service).concurrency(Concurrency::AUTO);
        let pipeline = numbers(5000)
            .seed(seed)
            .then(node.dead_letters(rig.review()));
        let report = rig.run(pipeline).await.unwrap();
        assert_eq!(report.node("ask").unwrap().paused, ms(0), "{report}");
    }
}

#[tokio::test(start_paused = true)]
async fn auto_ends_a_job_without_waiting_for_backoffs_that_full_jitter_may_cut_short() {
    let run = async |concurrency: Concurrency, jitter| {
        let rig = Rig::new(Faults::new().latency(ms(100)).fail(
            (0..10_000).step_by(100),
            1,
            Transient,
        ));
        let retry = ItemRetry::new(3)
            .backoff(Backoff::constant(secs(2)))
            .jitter(jitter);
        let echo = rig.echo().item_retry(retry).concurrency(concurrency);
        let pipeline = numbers(10_000)
            .seed(1)
            .then(echo.dead_letters(rig.review()));
        rig.run(pipeline).await.unwrap();
        let calls = rig.service.calls().into_iter().filter(|it| it.item == 9900);
        let times = Vec::from_iter(calls.map(|it| it.at));
        times[1] - times[0]
    };
    assert_eq!(run(Concurrency::AUTO, Jitter::None).await, ms(2100));
    assert!(run(256.into(), Jitter::Full).await > ms(200));
    assert!(run(Concurrency::AUTO, Jitter::Full).await <= ms(200));
}

#[tokio::test(start_paused = true)]
async fn auto_does_not_sit_out_such_a_backoff_with_a_full_window() {
    let faults = Faults::new().latency(ms(100));
    let rig = Rig::new(faults.fail((0..3000).step_by(100), 1, Transient));
    let delays = ItemRetry::new(3).backoff(Backoff::constant(secs(20)));
    let echo = rig
        .echo()
        .item_retry(delays)
        .concurrency(Concurrency::auto(50));
    let echo = echo.window(500).dead_letters(rig.review());
    let report = rig.run(numbers(3000).seed(1).then(echo)).await.unwrap();
    // The calls take 6 s, and the first backoff, before any item has come through one, up to 20 s.
    assert!(report.elapsed() < secs(28), "{report}");
}

#[tokio::test(start_paused = true)]
async fn a_few_quick_failures_among_many_slow_calls_are_no_outage() {
    for concurrency in [256.into(), Concurrency::AUTO] {
        let service = Service::new().latency(secs(1)..=secs(1));
        let rig = Rig::new(Faults::new().fail((0..3000).step_by(20), 1, Transient));
        let node = ask(rig.service.clone(), service).concurrency(concurrency);
        let pipeline = numbers(3000).seed(1).then(node.dead_letters(rig.review()));
        let report = rig.run(pipeline).await.unwrap();
        let node = report.node("ask").unwrap();
        assert_eq!(node.paused, Duration::ZERO, "{report}");
        assert!(node.concurrency.is_none_or(|it| it > 200), "{report}");
    }
}

#[tokio::test(start_paused = true)]
async fn auto_works_on_a_sink() {
    let rig = Rig::with_sink(Faults::new().latency(ms(100)));
    let store = rig.store().concurrency(Concurrency::auto(50));
    let report = rig.finish(numbers(1000).to(store)).await.unwrap();
    assert!((secs(2)..secs(4)).contains(&report.elapsed()), "{report}");
}

#[tokio::test(start_paused = true)]
async fn rate_limit_counts_the_retries_of_an_edge_and_waiting_is_not_attempt_time() {
    let rig = Rig::new(Faults::new().latency(ms(10)).fail(0..10, 2, Transient));
    let reads = ReadPolicy::new().backoff(Backoff::none()).timeout(ms(100));
    let node = through_an_edge(rig.service.clone(), reads).timeout(ms(200));
    let node = node.concurrency(4).rate_limit(Rate::per_second(1));
    let node = node.item_retry(ItemRetry::OFF);
    rig.run(numbers(10).then(node)).await.unwrap();
    let calls = rig.service.calls();
    assert_eq!(calls.len(), 30);
    assert!(calls.windows(2).all(|it| it[1].at - it[0].at >= secs(1)));
}

#[tokio::test(start_paused = true)]
async fn a_timeout_that_cuts_off_an_edge_which_has_retried_does_not_multiply_its_attempts() {
    let rig = Rig::new(Faults::new().poison([0], Fault::Hang));
    let reads = ReadPolicy::new().backoff(Backoff::none()).timeout(secs(1));
    let node = through_an_edge(rig.service.clone(), reads).timeout(ms(3500));
    let error = rig.run(numbers(1).then(node)).await.unwrap_err();
    assert_eq!((error.verdict(), rig.service.calls().len()), (Exhausted, 4));
}

#[sink(batch = 4)]
async fn each(items: &[u64], rig: &Rig) -> Result<(), Failure> {
    let mut outcomes = Vec::new();
    for &item in items {
        let written = rig
            .sink
            .call(item, async { rig.seen.rows.push(item) })
            .await;
        outcomes.push(written.map_err(Failure::new));
    }
    Failure::per_item(outcomes)
}

#[tokio::test(start_paused = true)]
async fn a_batch_sink_sends_again_only_what_was_surely_not_written() {
    let run = async |verdict: Verdict| {
        let rig = Rig::with_sink(Faults::new().fail([1, 2], 1, verdict));
        let result = rig.finish(numbers(4).to(each(rig.clone()))).await;
        (result.is_ok(), rig.sink.items())
    };
    for verdict in [Refused, Throttled(None), Throttled(Some(secs(5)))] {
        assert_eq!(
            run(verdict).await,
            (true, vec![0, 1, 2, 3, 1, 2]),
            "{verdict}"
        );
    }
    assert_eq!(run(Transient).await, (false, upto(4)));
}

#[tokio::test(start_paused = true)]
async fn a_sinks_call_is_not_repeated_even_after_a_throttle() {
    let rig = Rig::with_sink(Faults::new().fail([1], 1, Throttled(None)));
    rig.run(numbers(3)).await.unwrap_err();
    assert_eq!(rig.sink.items(), [0, 1]);
    assert!(rig.seen.events.of(EventKind::Retry).is_empty());
}

#[sink]
async fn post(item: &u64, faults: &Faults) -> anyhow::Result<()> {
    Ok(ReadPolicy::new()
        .call(|| faults.call(*item, ready(())))
        .await?)
}

#[tokio::test(start_paused = true)]
async fn the_edge_of_a_sink_makes_a_long_wait_itself_up_to_max_wait() {
    for (max_wait, error) in [
        (secs(3600), None),
        (secs(3599), Some(RunErrorKind::LongWait)),
    ] {
        let faults = Faults::new().fail([0], 1, Throttled(Some(secs(3600))));
        let job = numbers(1).to(post(faults.clone()).max_wait(max_wait));
        assert_eq!(job.run().await.err().map(|it| it.kind()), error);
        assert_eq!(faults.calls().len(), if error.is_none() { 2 } else { 1 });
    }
}
