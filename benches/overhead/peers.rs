//! Retry, a breaker and a timeout around one call, as each peer does it best.

use std::io;
use std::time::Duration;

use backon::{ExponentialBuilder, Retryable};
use failsafe::backoff::Constant;
use failsafe::failure_policy::{ConsecutiveFailures, consecutive_failures};
use tokio::time::{sleep, timeout};
use tower::{ServiceBuilder, ServiceExt, service_fn};
use tower_resilience::circuitbreaker::CircuitBreakerLayer;
use tower_resilience::retry::RetryLayer;
use tower_resilience::timelimiter::TimeLimiterLayer;

use crate::work::Work;

const TIMEOUT: Duration = Duration::from_secs(2);
pub(crate) const BACKOFF: Duration = Duration::from_millis(200);

pub(crate) struct Stack {
    breaker: failsafe::StateMachine<ConsecutiveFailures<Constant>, ()>,
    retries: u32,
    backoff: Duration,
}

impl Stack {
    /// It is leaked, so that no contender pays for counting references.
    pub(crate) fn new() -> &'static Self {
        Self::with(3, BACKOFF, 5)
    }

    pub(crate) fn with(retries: u32, backoff: Duration, failures: u32) -> &'static Self {
        let open_for = failsafe::backoff::constant(Duration::from_secs(30));
        let breaker = failsafe::StateMachine::new(consecutive_failures(failures, open_for), ());
        Box::leak(Box::new(Self {
            breaker,
            retries,
            backoff,
        }))
    }

    #[inline]
    async fn guarded(&self, call: impl Future<Output = io::Result<u64>>) -> io::Result<u64> {
        if !self.breaker.is_call_permitted() {
            return Err(io::ErrorKind::ConnectionRefused.into());
        }
        let result = call.await;
        match result {
            Ok(_) => self.breaker.on_success(),
            Err(_) => self.breaker.on_error(),
        }
        result
    }

    /// A loop written by hand around failsafe's breaker and tokio's timeout.
    #[inline]
    pub(crate) async fn expert<W: Work>(&self, item: u64) -> u64 {
        self.retry(|attempt| self.guarded(timed::<W>(item, attempt)))
            .await
    }

    /// The same with no timeout.
    #[inline]
    pub(crate) async fn untimed<W: Work>(&self, item: u64) -> u64 {
        self.retry(|attempt| self.guarded(W::call(item, attempt)))
            .await
    }

    #[inline]
    pub(crate) async fn retry<F>(&self, call: impl Fn(u32) -> F) -> u64
    where
        F: Future<Output = io::Result<u64>>,
    {
        let mut attempt = 1;
        loop {
            match call(attempt).await {
                Ok(output) => return output,
                Err(error) => {
                    assert!(error.kind() == io::ErrorKind::TimedOut && attempt <= self.retries)
                }
            }
            if !self.backoff.is_zero() {
                sleep(self.backoff).await;
            }
            attempt += 1;
        }
    }

    pub(crate) async fn backon<W: Work>(&self, item: u64) -> u64 {
        let backoff = ExponentialBuilder::new()
            .with_min_delay(self.backoff)
            .with_factor(1.0)
            .with_max_times(self.retries as usize);
        let mut attempt = 0;
        let call = || {
            attempt += 1;
            self.guarded(timed::<W>(item, attempt))
        };
        call.retry(backoff).await.expect("the retries suffice")
    }
}

#[inline]
async fn timed<W: Work>(item: u64, attempt: u32) -> io::Result<u64> {
    timeout(TIMEOUT, W::call(item, attempt)).await?
}

/// The three layers of tower-resilience, for work that does not fail.
pub(crate) fn tower<W: Work>() -> impl FnMut(u64) -> futures::future::BoxFuture<'static, u64> + Send
{
    let breaker = CircuitBreakerLayer::builder()
        .consecutive_failures(5)
        .build();
    let retry = RetryLayer::builder()
        .max_attempts(4)
        .fixed_backoff(BACKOFF)
        .build();
    let service = ServiceBuilder::new()
        .layer(retry)
        .map_err(drop)
        .layer(breaker.expect("valid options"))
        .layer(
            TimeLimiterLayer::builder()
                .timeout_duration(TIMEOUT)
                .build(),
        )
        .service(service_fn(|item| W::call(item, 1)));
    move |item| {
        let call = service.clone().oneshot(item);
        Box::pin(async { call.await.expect("the call succeeds") })
    }
}
