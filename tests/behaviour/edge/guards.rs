//! The breaker, the limiter and the budget that calls share.

use std::time::Duration;

use futures::future::join_all;
use steadline::{
    Backoff, Breaker, BreakerState, CircuitBreaker, Rate, RetryBudget, Verdict, WhenOpen,
};
use tokio::time::{Instant, sleep, timeout};

use super::Reply::{Fine, Hangs};
use super::{INVALID, READS, RESET, Service, secs};

fn breaker(failures: u32, when_open: WhenOpen) -> Breaker {
    Breaker::new(
        CircuitBreaker::DEFAULT
            .failures(failures)
            .open_for(secs(30))
            .when_open(when_open),
    )
}

#[tokio::test(start_paused = true)]
async fn a_breaker_counts_whole_calls_and_then_admits_none() {
    let breaker = breaker(2, WhenOpen::Fail);
    let policy = READS.circuit_breaker(&breaker);
    let (down, picky) = (Service::new(&[RESET]), Service::new(&[INVALID]));
    policy.call(|| down.ask()).await.unwrap_err();
    policy.call(|| picky.ask()).await.unwrap_err();
    assert_eq!(breaker.state(), BreakerState::Closed);
    policy.call(|| down.ask()).await.unwrap_err();

    let error = policy.call(|| down.ask()).await.unwrap_err();
    assert_eq!((error.verdict(), error.attempts()), (Verdict::Exhausted, 0));
    assert!(error.to_string().ends_with("its circuit breaker is open"));
    assert_eq!(down.calls(), 8);

    sleep(secs(30)).await;
    let probe = policy.call(|| down.ask()).await.unwrap_err();
    assert_eq!((probe.attempts(), breaker.state()), (1, BreakerState::Open));
    assert!(probe.get_ref().is_some());

    sleep(secs(30)).await;
    let up = Service::new(&[Fine]);
    policy.call(|| up.ask()).await.unwrap();
    assert_eq!(breaker.state(), BreakerState::Closed);
}

#[tokio::test(start_paused = true)]
async fn a_blip_that_many_calls_meet_at_once_does_not_open_it() {
    let policy = READS.circuit_breaker(breaker(2, WhenOpen::Fail));
    let services: Vec<_> = (0..32).map(|_| Service::new(&[RESET, Fine])).collect();
    let calls = services.iter().map(|service| policy.call(|| service.ask()));
    assert!(join_all(calls).await.iter().all(Result::is_ok));
}

#[tokio::test(start_paused = true)]
async fn a_dropped_probe_frees_its_place() {
    let policy = READS.retries(0).circuit_breaker(breaker(1, WhenOpen::Fail));
    let service = Service::new(&[RESET, Hangs, Fine]);
    policy.call(|| service.ask()).await.unwrap_err();
    sleep(secs(30)).await;
    let probe = policy.call(|| service.ask());
    timeout(secs(1), probe).await.unwrap_err();
    assert_eq!(policy.call(|| service.ask()).await.unwrap(), 2);
}

#[tokio::test(start_paused = true)]
async fn a_breaker_that_pauses_holds_calls_until_a_probe_succeeds() {
    let policy = READS
        .retries(0)
        .circuit_breaker(breaker(1, WhenOpen::Pause));
    let service = Service::new(&[RESET, Fine]);
    policy.call(|| service.ask()).await.unwrap_err();

    let hurried = policy.clone().deadline(secs(5));
    let error = hurried.call(|| service.ask()).await.unwrap_err();
    assert_eq!(error.attempts(), 0);

    let slowly = || async {
        sleep(secs(1)).await;
        service.ask().await
    };
    join_all([policy.call(slowly), policy.call(slowly)]).await;
    assert_eq!(service.times(), [0, 31_000, 32_000]);
}

#[tokio::test(start_paused = true)]
async fn retries_take_turns_and_the_wait_is_not_attempt_time() {
    let policy = (READS.timeout(secs(1))).rate_limit(Rate::per_minute(6));
    let service = Service::new(&[RESET, RESET, Fine]);
    policy.call(|| service.ask()).await.unwrap();
    assert_eq!(service.times(), [0, 10_000, 20_000]);

    let started = Instant::now();
    let hurried = policy.deadline(secs(2));
    let error = hurried.call(|| service.ask()).await.unwrap_err();
    assert_eq!((error.attempts(), started.elapsed()), (0, Duration::ZERO));
}

#[tokio::test(start_paused = true)]
async fn a_budget_is_spent_by_retries_and_earned_by_successes() {
    let policy = READS.budget(RetryBudget::new(4, 0.5));
    let (down, up) = (Service::new(&[RESET]), Service::new(&[Fine]));
    let attempts = async || policy.call(|| down.ask()).await.unwrap_err().attempts();
    assert_eq!(
        [attempts().await, attempts().await, attempts().await],
        [4, 2, 1]
    );

    for (successes, expected) in [(2, [2, 1]), (100, [4, 2])] {
        for _ in 0..successes {
            policy.call(|| up.ask()).await.unwrap();
        }
        assert_eq!([attempts().await, attempts().await], expected);
    }
}

#[tokio::test(start_paused = true)]
async fn bad_settings_fail_before_any_attempt() {
    let service = Service::new(&[Fine]);
    for (policy, word) in [
        (READS.timeout(Duration::ZERO), "`timeout`"),
        (READS.deadline(Duration::ZERO), "`deadline`"),
        (READS.retries(u32::MAX), "for ever"),
        (
            READS.backoff(Backoff::exponential(secs(1)).factor(0.5)),
            "`factor`",
        ),
        (READS.rate_limit(Rate::per_second(0)), "rate of zero"),
        (
            READS.circuit_breaker(breaker(0, WhenOpen::Fail)),
            "`failures`",
        ),
        (READS.budget(RetryBudget::new(10, f64::NAN)), "budget"),
    ] {
        let error = policy.call(|| service.ask()).await.unwrap_err();
        assert_eq!(error.verdict(), Verdict::Fatal);
        assert!(error.to_string().contains(word), "{error}");
        assert!(policy.problem().is_some());
    }
    assert_eq!(service.calls(), 0);
}

#[tokio::test(start_paused = true)]
async fn an_overloaded_limiter_still_serves_its_rate() {
    let limited = READS.rate_limit(Rate::per_second(10));
    for (policy, patience) in [(limited.clone().deadline(secs(1)), 9), (limited, 1)] {
        let service = Service::new(&[Fine]);
        let offered = (0..400).map(async |call| {
            sleep(Duration::from_millis(call * 50)).await;
            timeout(secs(patience), policy.call(|| service.ask())).await
        });
        join_all(offered).await;
        assert!(
            (200..=211).contains(&service.calls()),
            "{}",
            service.calls()
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_call_that_nobody_polls_does_not_block_the_limiter() {
    let (policy, service) = (READS.rate_limit(Rate::per_second(1)), Service::new(&[Fine]));
    policy.call(|| service.ask()).await.unwrap();
    let mut neglected = Box::pin(policy.call(|| service.ask()));
    assert!(futures::poll!(&mut neglected).is_pending());
    policy.call(|| service.ask()).await.unwrap();
    assert_eq!(service.times(), [0, 2000]);
}

#[tokio::test(start_paused = true)]
async fn calls_beside_a_probe_wait_for_it_as_a_nodes_items_do() {
    let policy = READS.retries(0).circuit_breaker(breaker(1, WhenOpen::Fail));
    let service = Service::new(&[RESET, Fine]);
    policy.call(|| service.ask()).await.unwrap_err();
    sleep(secs(30)).await;
    let slowly = || async {
        sleep(secs(1)).await;
        service.ask().await
    };
    let results = join_all([policy.call(slowly), policy.call(slowly)]).await;
    assert!(results.iter().all(Result::is_ok));
    assert_eq!(service.times(), [0, 31_000, 32_000]);
}
