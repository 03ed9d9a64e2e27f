//! Whose fault a failure is. An item is set aside only on evidence that the fault is its own.

use std::future::ready;
use std::time::Duration;

use futures::{StreamExt, stream};
use steadline::Verdict::*;
use steadline::testing::{EventKind, Fault, Faults, Limit, Service};
use steadline::{
    CircuitBreaker, MaxFailures, OnItemFailure, Output, Pipeline, Report, RunError, RunErrorKind,
    WhenOpen, WritePolicy, source, transform,
};
use tokio::time::{sleep, timeout};

use crate::pace::ask;
use crate::resume::{Folder, input};
use crate::rig::*;

const MAX_PAUSE: Duration = secs(300);
const PAUSE: CircuitBreaker = CircuitBreaker::DEFAULT.when_open(WhenOpen::Pause);

/// A node with dead letters, and no other option than these.
#[derive(Debug, Clone, Copy)]
struct Case {
    concurrency: usize,
    says_pause: bool,
    timeout: Option<Duration>,
}

fn cases() -> impl Iterator<Item = Case> {
    [1, 8, 64].into_iter().flat_map(|concurrency| {
        [false, true].map(|says_pause| Case {
            concurrency,
            says_pause,
            timeout: None,
        })
    })
}

impl Case {
    fn pipeline(self, rig: &Rig, service: Service, input: Pipeline<u64>) -> Pipeline<u64> {
        let mut node = ask(rig.service.clone(), service).concurrency(self.concurrency);
        if self.says_pause {
            node = node.circuit_breaker(PAUSE);
        }
        let node = node.timeout(self.timeout).dead_letters(rig.review());
        input.seed(1).then(node)
    }

    async fn run(self, rig: &Rig, items: u64) -> Result<Report, RunError> {
        rig.run(self.pipeline(rig, Service::new(), numbers(items)))
            .await
    }

    async fn run_with_checkpoint(self, rig: &Rig, folder: &Folder, items: u64) -> RunError {
        let pipeline = self.pipeline(rig, Service::new(), input(items));
        folder.run(pipeline.to(rig.store())).await.unwrap_err()
    }

    /// Enough to keep the node busy for this many calls, one after another.
    fn items(self, rounds: u64) -> u64 {
        rounds * self.concurrency as u64
    }
}

fn service() -> Faults {
    Faults::new().latency(ms(100))
}

fn sorted(mut items: Vec<u64>) -> Vec<u64> {
    items.sort_unstable();
    items
}

fn calls_for(rig: &Rig, item: u64) -> usize {
    let items = rig.service.items();
    items.into_iter().filter(|it| *it == item).count()
}

#[tokio::test(start_paused = true)]
async fn an_outage_of_up_to_max_pause_costs_no_item() {
    let faults = [Refused.into(), Exhausted.into(), Fault::Hang];
    let periods = [ms(0)..secs(70), ms(500)..secs(2), ms(500)..secs(280)];
    for mut case in cases() {
        for (fault, period) in faults
            .iter()
            .flat_map(|it| periods.clone().map(|p| (*it, p)))
        {
            case.timeout = (fault == Fault::Hang).then_some(secs(10));
            let rig = Rig::new(service().during(period.clone(), fault));
            let result = case.run(&rig, case.items(15)).await;
            let lost = rig.letters();
            assert!(
                result.is_ok() && lost.len() <= usize::from(case.concurrency == 1),
                "{case:?} {fault:?} {period:?}: {lost:?} {result:?}"
            );
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_blip_costs_seconds_and_the_report_shows_the_pause() {
    for case in cases() {
        let rig = Rig::new(service().down(ms(500)..secs(10)));
        let report = case.run(&rig, case.items(15)).await.unwrap();
        let paused = report.node("ask").unwrap().paused;
        assert!(report.elapsed() < secs(15), "{case:?}\n{report}");
        assert!(paused > secs(2) && paused < secs(13), "{case:?}\n{report}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_longer_outage_fails_the_run_and_the_next_run_loses_nothing() {
    for case in cases() {
        let (folder, items) = (Folder::new(), case.items(15) + 200);
        let rig = Rig::new(service().down(ms(500)..Duration::MAX));
        let error = case.run_with_checkpoint(&rig, &folder, items).await;
        assert_eq!(error.kind(), RunErrorKind::PausedTooLong, "{case:?}");
        assert_eq!(rig.letters(), [0; 0], "{case:?}");
        assert_eq!([rig.rows(), folder.rest(items).await].concat(), upto(items));
    }
}

#[tokio::test(start_paused = true)]
async fn when_half_of_all_calls_fail_at_most_two_items_in_ten_thousand_are_set_aside() {
    let mut lost = Vec::new();
    for (seed, case) in (0..).zip(cases()) {
        let rig = Rig::new(service().randomly(0.5, seed, Transient));
        case.run(&rig, 2500).await.unwrap();
        lost.extend(rig.letters().into_iter().map(|item| (case, item)));
    }
    assert!(lost.len() <= 3, "of 15,000: {lost:?}");
}

#[tokio::test(start_paused = true)]
async fn when_the_service_flaps_at_most_two_items_in_ten_thousand_are_set_aside() {
    let (mut lost, mut total) = (Vec::new(), 0);
    for case in cases() {
        for flap in [ms(200), secs(2), secs(20)] {
            let down = |faults: Faults, n: u32| faults.down(flap * (2 * n + 1)..flap * (2 * n + 2));
            let latency = (flap / 10).max(ms(50));
            let rig = Rig::new((0..100).fold(Faults::new().latency(latency), down));
            let items = case.items(30) + 200;
            case.run(&rig, items).await.unwrap();
            lost.extend(rig.letters().into_iter().map(|item| (case, flap, item)));
            total += items as usize;
        }
    }
    assert!(lost.len() * 10_000 <= 2 * total, "of {total}: {lost:?}");
}

#[tokio::test(start_paused = true)]
async fn throttling_of_any_kind_costs_no_item() {
    let limits = [
        Limit::token_bucket(2.0, 1),
        Limit::token_bucket(5.0, 10).naming_the_wait(),
        Limit::fixed_window(50, secs(60)),
        Limit::fixed_window(50, secs(3600)).naming_the_wait(),
    ];
    for case in cases() {
        for limit in limits.clone() {
            let (rig, service) = (Rig::new(service()), Service::new().limit(limit.clone()));
            let result = rig.run(case.pipeline(&rig, service, numbers(300))).await;
            assert!(rig.rows() == upto(300), "{case:?} {limit:?}: {result:?}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn items_that_always_fail_are_set_aside_for_a_few_calls_each_and_with_no_pause() {
    let bad: Vec<u64> = (25..2000).step_by(50).collect();
    for case in cases() {
        let rig = Rig::new(service().poison(bad.clone(), Transient));
        let report = case.run(&rig, 2000).await.unwrap();
        assert_eq!(sorted(rig.letters()), bad, "{case:?}");
        let calls_each = (rig.service.calls().len() - 1960) as f64 / 40.0;
        assert!((4.0..=6.0).contains(&calls_each), "{case:?}: {calls_each}");
        assert_eq!(report.node("ask").unwrap().paused, ms(0), "{case:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn bad_items_that_are_scattered_at_random_cost_no_pause() {
    let mut random = fastrand::Rng::with_seed(1);
    let mut bad = Vec::from_iter((0..2000).filter(|_| random.f64() < 0.02));
    bad.extend([bad[20] + 1, bad[30] + 1]);
    for case in cases() {
        let rig = Rig::new(service().poison(bad.clone(), Transient));
        let report = case.run(&rig, 2000).await.unwrap();
        assert_eq!(sorted(rig.letters()), sorted(bad.clone()), "{case:?}");
        // Two neighbours are more failures in a row than a breaker that is written out allows.
        let allowed = secs(10) * u32::from(case.says_pause && case.concurrency == 1);
        assert!(report.node("ask").unwrap().paused <= allowed, "{case:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn forty_such_items_in_a_row_are_set_aside_and_no_others() {
    for case in cases() {
        let rig = Rig::new(service().poison(100..140, Transient));
        let report = case.run(&rig, 400).await.unwrap();
        assert_eq!(sorted(rig.letters()), Vec::from_iter(100..140), "{case:?}");
        let healthy = ms(100) * 400 / case.concurrency as u32;
        let pause = MAX_PAUSE * u32::from(case.concurrency == 1);
        let limit = healthy + pause + secs(120);
        assert!(report.elapsed() < limit, "{case:?}\n{report}");
    }
}

#[tokio::test(start_paused = true)]
async fn one_such_item_alone_is_waited_for_only_by_a_node_that_says_pause() {
    for case in cases() {
        let rig = Rig::new(service().poison([0], Transient));
        let report = case.run(&rig, 1).await.unwrap();
        assert_eq!(rig.letters(), [0], "{case:?}");
        if case.says_pause {
            assert!(report.elapsed() >= MAX_PAUSE, "{case:?}\n{report}");
        } else {
            assert_eq!(calls_for(&rig, 0), 4, "{case:?}");
            assert!(report.elapsed() < secs(2), "{case:?}\n{report}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn with_the_breaker_off_an_item_is_set_aside_after_its_retries_whatever_the_evidence() {
    let rig = Rig::new(service().down(ms(0)..Duration::MAX));
    let echo = rig.echo().no_circuit_breaker().dead_letters(rig.review());
    rig.run(numbers(10).then(echo)).await.unwrap();
    assert_eq!((rig.letters(), rig.service.calls().len()), (upto(10), 40));
}

#[tokio::test(start_paused = true)]
async fn a_closed_account_fails_the_run_and_leaves_its_items_for_the_next() {
    for case in cases() {
        let (folder, rig) = (
            Folder::new(),
            Rig::new(service().poison(300..1000, Permanent)),
        );
        let error = case.run_with_checkpoint(&rig, &folder, 1000).await;
        assert_eq!(error.kind(), RunErrorKind::TooManyFailures, "{case:?}");
        assert!(
            rig.service.calls().len() <= 401 + case.concurrency,
            "{case:?}"
        );
        assert_eq!(rig.letters(), [0; 0], "{case:?}");
        assert_eq!([rig.rows(), folder.rest(1000).await].concat(), upto(1000));
    }
}

#[tokio::test(start_paused = true)]
async fn a_slow_success_from_before_the_account_closed_blames_no_item() {
    for case in cases() {
        let faults = service().fail([299], 1, Fault::Slow(ms(150)));
        let rig = Rig::new(faults.poison(300..1000, Permanent));
        case.run(&rig, 1000).await.unwrap_err();
        assert_eq!(rig.letters(), [0; 0], "{case:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_hundred_in_a_row_fail_a_sink_and_a_source_too() {
    let closed = || Faults::new().poison(5..1000, Permanent);
    let (folder, rig) = (Folder::new(), Rig::with_sink(closed()));
    let job = input(1000).to(rig.store().dead_letters(rig.review()));
    let error = folder.run(job).await.unwrap_err();
    assert_eq!(error.kind(), RunErrorKind::TooManyFailures);
    assert_eq!(rig.letters(), [0; 0]);
    assert_eq!(folder.rest(1000).await, Vec::from_iter(5..1000));

    let rig = Rig::with_source(closed());
    let feed = rig.feed(1000).dead_letters(rig.review());
    let error = rig.run(Pipeline::new(feed)).await.unwrap_err();
    assert_eq!(error.kind(), RunErrorKind::TooManyFailures);
    assert_eq!(rig.letters(), [0; 0]);
}

#[tokio::test(start_paused = true)]
async fn a_letter_does_not_wait_for_input_that_may_never_come() {
    for case in cases() {
        let rig = Rig::new(service().poison([1], Permanent));
        let quiet = Pipeline::stream(stream::iter(0..2).chain(stream::pending()));
        let run = rig.run(case.pipeline(&rig, Service::new(), quiet));
        timeout(secs(10), run).await.unwrap_err();
        assert_eq!(rig.letters(), [1], "{case:?}");
    }
}

/// The numbers from 0, each `gap` after the one before.
fn trickle(gap: Duration) -> Pipeline<u64> {
    Pipeline::stream(stream::iter(0..).then(move |number| async move {
        sleep(gap).await;
        number
    }))
}

#[tokio::test(start_paused = true)]
async fn a_closed_account_sets_few_items_aside_though_they_come_slowly() {
    for case in cases() {
        for (gap, letters) in [(2, 0), (4, 1), (60, 5), (400, 8)] {
            let rig = Rig::new(service().poison(5..1000, Permanent));
            let run = rig.run(case.pipeline(&rig, Service::new(), trickle(secs(gap))));
            assert_eq!(run.await.unwrap_err().kind(), RunErrorKind::TooManyFailures);
            assert_eq!(rig.letters().len(), letters, "{case:?}, {gap} s apart");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn after_a_success_a_letter_again_waits_only_a_few_seconds() {
    for case in cases() {
        let rig = Rig::new(service().poison([0, 1, 2, 4], Permanent));
        let run = rig.run(case.pipeline(&rig, Service::new(), trickle(secs(60))));
        timeout(secs(5 * 60 + 4), run).await.unwrap_err();
        assert_eq!(rig.letters(), [0, 1, 2, 4], "{case:?}");
    }
}

#[source]
async fn one_at_a_time(#[output] out: &mut Output<u64>) -> anyhow::Result<()> {
    let (done, mut is_done) = tokio::sync::mpsc::unbounded_channel();
    let acknowledge = move |_: Vec<u64>, _| ready(done.send(()).map_err(anyhow::Error::from));
    let mut out = out.track(acknowledge).limited_to(1);
    for number in 0..20 {
        out.send(number, number, number).await?;
        is_done.recv().await;
    }
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_source_that_waits_for_its_bad_items_is_kept_only_a_few_seconds_by_each() {
    for case in cases() {
        let rig = Rig::new(service().poison(0..10, Permanent));
        let run = rig.run(case.pipeline(&rig, Service::new(), Pipeline::new(one_at_a_time())));
        assert!(run.await.unwrap().elapsed() < secs(35), "{case:?}");
        assert_eq!(rig.letters(), upto(10), "{case:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn twenty_set_aside_and_no_success_fail_the_run_with_the_first_reason() {
    for case in cases() {
        let rig = Rig::new(service().poison(0..20, Permanent));
        case.run(&rig, 19).await.unwrap();
        case.run(&rig, 21).await.unwrap();
        let error = case.run(&rig, 20).await.unwrap_err();
        let found = (error.kind(), error.index(), error.verdict());
        assert_eq!(
            found,
            (RunErrorKind::NoSuccess, Some(0), Permanent),
            "{case:?}"
        );
    }
}

#[transform]
async fn pay(item: &u64, faults: &Faults, keys: &Log<u64>, fickle: bool) -> anyhow::Result<u64> {
    const WRITES: WritePolicy = WritePolicy::new();
    let key = if fickle {
        keys.values().len() as u64
    } else {
        *item
    };
    let send = || {
        keys.push(key);
        faults.call(*item, ready(*item))
    };
    Ok(WRITES.call_with_key(key, send).await?)
}

#[tokio::test(start_paused = true)]
async fn a_keyed_write_is_held_through_an_outage_like_a_read() {
    for case in cases() {
        let rig = Rig::new(service().during(ms(500)..secs(70), Fault::LoseReply));
        let mut node = pay(rig.service.clone(), Log::default(), false);
        if case.says_pause {
            node = node.circuit_breaker(PAUSE);
        }
        let node = node
            .concurrency(case.concurrency)
            .dead_letters(rig.review());
        let report = rig.run(numbers(case.items(15)).seed(1).then(node)).await;
        let (report, allowed) = (report.unwrap(), usize::from(case.concurrency == 1));
        assert!(rig.letters().len() <= allowed, "{case:?}\n{report}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_repeat_with_another_key_is_stopped_before_it_is_sent() {
    let (rig, keys) = (
        Rig::new(service().fail([0], 4, Fault::LoseReply)),
        Log::default(),
    );
    let node = pay(rig.service.clone(), keys.clone(), true).circuit_breaker(PAUSE);
    let node = node.concurrency(8).dead_letters(rig.review());
    rig.run(numbers(1).then(node)).await.unwrap();
    assert_eq!(keys.values(), [0; 4]);
    assert_eq!(rig.seen.letters.values()[0].verdict, Unknown);
}

#[tokio::test(start_paused = true)]
async fn one_call_at_a_time_an_item_never_succeeds_after_a_later_one() {
    for case in cases().filter(|case| case.concurrency == 1) {
        for seed in 0..40 {
            let mut random = fastrand::Rng::with_seed(seed);
            let (from, bad) = (ms(random.u64(..3000)), random.u64(..40));
            let faults = service()
                .poison(bad..bad + random.u64(..4), Transient)
                .down(from..from + ms(random.u64(..100_000)))
                .randomly(random.f64() / 2.0, seed, Transient);
            let rig = Rig::new(faults);
            case.run(&rig, 60).await.unwrap();
            let calls = rig.service.calls().into_iter();
            let served = Vec::from_iter(calls.filter(|it| it.fault.is_none()).map(|it| it.item));
            assert!(served.is_sorted(), "{case:?}, seed {seed}: {served:?}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn an_unusable_answer_gets_exactly_its_retries_and_is_never_held() {
    for case in cases() {
        let rig = Rig::new(service().poison(10..40, Unusable).fail([50], 3, Unusable));
        case.run(&rig, 60).await.unwrap();
        assert_eq!(sorted(rig.letters()), Vec::from_iter(10..40), "{case:?}");
        assert!((10..40).chain([50]).all(|item| calls_for(&rig, item) == 4));
        assert_eq!([rig.breaker(), rig.events(EventKind::Hold)], ["", ""]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_share_of_failures_is_judged_only_after_enough_items() {
    let run = async |every, items| {
        let rig = Rig::new(Faults::new().poison((1..items).step_by(every), Permanent));
        let echo = rig.echo().on_item_failure(OnItemFailure::Skip);
        let echo = echo.max_failures(MaxFailures::DEFAULT.share(0.01, 1000));
        rig.run(numbers(items).then(echo)).await
    };
    run(2, 900).await.unwrap();
    run(200, 3000).await.unwrap();
    let error = run(50, 3000).await.unwrap_err();
    assert_eq!(error.kind(), RunErrorKind::TooManyFailures);
    assert!((950..1100).contains(&error.index().unwrap()), "{error}");
}

#[tokio::test(start_paused = true)]
async fn the_counts_of_max_failures_survive_a_resume() {
    let limits = [MaxFailures::new(8), MaxFailures::DEFAULT.share(0.05, 80)];
    for limit in limits {
        let folder = Folder::new();
        let run = async |faults: Faults| {
            let rig = Rig::new(faults.poison((5..100).step_by(10), Permanent));
            let echo = rig.echo().on_item_failure(OnItemFailure::Skip);
            let job = input(100).then(echo.max_failures(limit)).to(rig.store());
            folder.run(job).await.unwrap_err().kind()
        };
        let killed = run(Faults::new().poison([50], Fatal)).await;
        assert_eq!(killed, RunErrorKind::Failed);
        assert_eq!(run(Faults::new()).await, RunErrorKind::TooManyFailures);
    }
}

#[tokio::test(start_paused = true)]
async fn calls_that_end_after_a_row_has_failed_the_node_do_not_make_letters_of_it() {
    let slow = Faults::new().fail([0], 1, Fault::Slow(secs(1)));
    let hangs = slow.fail([1], 1, Fault::Hang);
    let rig = Rig::new(hangs.poison(2..1000, Permanent));
    let echo = rig.echo().concurrency(8).ordered(false).timeout(secs(2));
    let echo = echo.item_retry(0).no_circuit_breaker();
    let pipeline = numbers(1000).then(echo.dead_letters(rig.review()));
    let error = rig.run(pipeline).await.unwrap_err();
    assert_eq!(error.kind(), RunErrorKind::TooManyFailures);
    assert_eq!(rig.letters(), [0; 0]);
}
