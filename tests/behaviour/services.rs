//! The simulated services of `steadline::testing`.

use std::time::Duration;

use futures::future::join_all;
use steadline::Verdict::{self, *};
use steadline::testing::{Limit, Service};
use tokio::time::{Instant, sleep, timeout};

use crate::rig::{ms, secs};

/// Makes `calls` at once, and gives how many milliseconds each took, or why it failed.
async fn burst(service: &Service, calls: usize) -> Vec<Result<u128, Verdict>> {
    let started = Instant::now();
    let call = async || match service.call().await {
        Ok(()) => Ok(started.elapsed().as_millis()),
        Err(error) => Err(error.verdict()),
    };
    join_all((0..calls).map(|_| call())).await
}

#[tokio::test(start_paused = true)]
async fn a_bucket_gives_its_burst_and_then_its_rate_and_saves_no_more_than_the_burst() {
    let service = Service::new().limit(Limit::token_bucket(10.0, 2));
    let full = [Ok(0), Ok(0), Err(Throttled(None))];
    assert_eq!(burst(&service, 3).await, full);
    for _ in 0..1000 {
        sleep(ms(99)).await;
        assert_eq!(burst(&service, 1).await, full[2..]);
        sleep(ms(1)).await;
        assert_eq!(burst(&service, 2).await, full[1..]);
    }
    sleep(secs(60)).await;
    assert_eq!(burst(&service, 3).await, full);
    assert_eq!((service.calls(), service.served()), (3006, 1004));
}

#[tokio::test(start_paused = true)]
async fn a_window_starts_afresh_on_the_clock_and_a_named_wait_is_rounded_up() {
    let service = Service::new().limit(Limit::fixed_window(2, secs(10)).naming_the_wait());
    let wait = |seconds| Err(Throttled(Some(secs(seconds))));
    sleep(ms(2500)).await;
    assert_eq!(burst(&service, 3).await, [Ok(0), Ok(0), wait(8)]);
    sleep(ms(7499)).await;
    assert_eq!(burst(&service, 1).await, [wait(1)]);
    sleep(ms(1)).await;
    assert_eq!(burst(&service, 3).await, [Ok(0), Ok(0), wait(10)]);
    sleep(secs(37)).await;
    assert_eq!(burst(&service, 3).await, [Ok(0), Ok(0), wait(3)]);

    let slow = Service::new().limit(Limit::token_bucket(0.4, 1).naming_the_wait());
    assert_eq!(burst(&slow, 2).await, [Ok(0), wait(3)]);
}

#[tokio::test(start_paused = true)]
async fn a_pool_queues_what_its_workers_cannot_take_and_fails_the_rest() {
    let service = Service::new().latency(ms(100)..=ms(100));
    let service = service.limit(Limit::worker_pool(2, 3));
    let expected = [Ok(100), Ok(100), Ok(200), Ok(200), Ok(300), Err(Transient)];
    assert_eq!(burst(&service, 6).await, expected);

    timeout(ms(10), burst(&service, 4)).await.unwrap_err();
    assert_eq!(burst(&service, 2).await, [Ok(290), Err(Transient)]);
}

#[tokio::test(start_paused = true)]
async fn a_limit_is_replaced_at_its_time_and_clones_share_it() {
    let service = Service::new()
        .limit_from(secs(20), Limit::NONE)
        .limit_from(secs(10), Limit::fixed_window(1, secs(60)))
        .limit(Limit::token_bucket(1.0, 3));
    for served in [3, 4, 9] {
        burst(&service.clone(), 5).await;
        assert_eq!(service.served(), served);
        sleep(secs(10)).await;
    }
}

#[tokio::test(start_paused = true)]
async fn an_outage_refuses_and_a_hang_never_answers_and_neither_uses_the_limit() {
    let service = Service::new()
        .limit(Limit::fixed_window(1, secs(1000)))
        .failure_latency(secs(1))
        .outage(secs(0)..secs(1))
        .hang(secs(1)..secs(2));
    assert_eq!(burst(&service, 1).await, [Err(Refused)]);
    timeout(secs(100), service.call()).await.unwrap_err();
    assert_eq!(burst(&service, 1).await, [Ok(0)]);
}

#[tokio::test(start_paused = true)]
async fn the_seed_decides_the_latencies_and_which_calls_a_brownout_fails() {
    let answers = async |seed| {
        let service = Service::new().seed(seed).latency(ms(50)..=ms(150));
        burst(&service.brownout(secs(0)..Duration::MAX, 0.25), 2000).await
    };
    let first = answers(1).await;
    assert_eq!(first, answers(1).await);
    assert_ne!(first, answers(2).await);

    let failed = first.iter().filter(|it| **it == Err(Transient)).count();
    assert!((440..560).contains(&failed), "{failed}");
    let times: Vec<_> = first.into_iter().flatten().collect();
    assert!(times.iter().all(|time| (50..=150).contains(time)));
    let mean = times.iter().sum::<u128>() / times.len() as u128;
    assert!((97..=103).contains(&mean), "{mean}");
}
