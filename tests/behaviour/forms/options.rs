//! An option means the same as a literal and as a constant.

use std::io;
use std::time::Duration;

use steadline::{
    Backoff, CircuitBreaker, Concurrency, Context, ItemDecision, ItemFailure, ItemRetry, Jitter,
    Mark, MaxFailures, NodeRestart, NodeRetry, Pipeline, Policy, Rate, RunErrorKind, WhenOpen,
    sink, transform,
};
use tokio::time::{Instant, sleep};

use super::Log;

const SECOND: Duration = Duration::from_secs(1);
const TWO: u32 = 2;
const THREE: usize = 3;
const TEN: f64 = 10.0;

/// The second at which each call began.
#[derive(Clone)]
struct Calls(Instant, Log<u64>);

impl Calls {
    fn new() -> Self {
        Self(Instant::now(), Log::default())
    }

    fn note(&self) {
        self.1.lock().unwrap().push(self.0.elapsed().as_secs());
    }

    fn fail<T>(&self) -> io::Result<T> {
        self.note();
        Err(io::ErrorKind::ConnectionRefused.into())
    }

    fn seconds(&self) -> Vec<u64> {
        self.1.lock().unwrap().clone()
    }
}

/// Each list of options must make a transform's calls for four items begin at these seconds.
macro_rules! calls_begin {
    ($($test:ident: |$calls:ident| $body:expr, $seconds:expr, $([$($options:tt)*]),+;)*) => {$(
        #[tokio::test(start_paused = true)]
        async fn $test() {$({
            #[transform($($options)*)]
            async fn node(_: &u8, $calls: Calls) -> io::Result<()> {
                $body
            }

            let calls = Calls::new();
            _ = Pipeline::iter(0..4).then(node(calls.clone())).collect().await;
            assert_eq!(calls.seconds(), $seconds, stringify!($($options)*));
        })+}
    )*};
}

async fn slowly(calls: Calls) -> io::Result<()> {
    calls.note();
    sleep(10 * SECOND).await;
    Ok(())
}

const STEADY: Backoff = Backoff::constant(SECOND);
const RETRY: ItemRetry = ItemRetry::new(2).backoff(STEADY).jitter(Jitter::None);
const RESTART: NodeRestart = NodeRestart::new(2).backoff(STEADY).jitter(Jitter::None);
const RATE: Rate = Rate::per_minute(30);
const LIMIT: MaxFailures = MaxFailures::new(2);
const BREAKER: CircuitBreaker = CircuitBreaker::DEFAULT
    .failures(1)
    .open_for(SECOND.saturating_mul(2))
    .when_open(WhenOpen::Pause)
    .max_pause(SECOND.saturating_mul(5));

fn squares(repeat: u32) -> Duration {
    SECOND * repeat * repeat
}

struct Once;

impl Policy for Once {
    async fn decide_item(&self, failure: &ItemFailure) -> ItemDecision {
        match failure.attempt() {
            1 => ItemDecision::RetryAfter(7 * SECOND),
            _ => ItemDecision::Fail,
        }
    }
}

calls_begin! {
    item_retry: |calls| calls.fail(), [0, 1, 2],
        [item_retry(retries = 2, backoff = constant("1s"), jitter = none)],
        [item_retry(retries = TWO, backoff = STEADY, jitter = Jitter::None)],
        [item_retry = RETRY];
    exponential_backoff: |calls| calls.fail(), [0, 1, 11, 71],
        [item_retry(backoff = exponential("1s", factor = 10, max = "1m"), jitter = none)],
        [item_retry(backoff = exponential(SECOND, factor = TEN, max = Duration::from_mins(1)), jitter = none)];
    linear_backoff: |calls| calls.fail(), [0, 1, 3, 5],
        [item_retry(retries = 1 + 2, backoff = linear("1s", max = "2s"), jitter = none)];
    the_users_backoff: |calls| calls.fail(), [0, 1, 5, 14],
        [item_retry(backoff = squares, jitter = none)],
        [item_retry(backoff = |repeat: u32| squares(repeat), jitter = none)];
    node_restart: |calls| calls.fail(), [0, 1, 2],
        [item_retry = off, node_restart(restarts = 2, backoff = constant("1s"), jitter = none, reset_after = THREE)],
        [item_retry = ItemRetry::OFF, node_restart = RESTART];
    circuit_breaker: |calls| calls.fail(), [0, 2, 4, 5],
        [item_retry = 0, circuit_breaker(failures = 1, open_for = "2s", when_open = pause, max_pause = "5s")],
        [item_retry = 0, circuit_breaker = BREAKER];
    a_breakers_rate: |calls| calls.fail(), [0, 0],
        [circuit_breaker(failure_rate = 0.5, min_calls = TWO, sample = "1m", probes = TWO, close_after = THREE)];
    max_failures: |calls| calls.fail(), [0, 0, 0],
        [item_retry = off, circuit_breaker = off, on_item_failure = skip, max_failures = 2],
        [item_retry = off, circuit_breaker = off, on_item_failure = skip, max_failures = LIMIT],
        [item_retry = off, circuit_breaker = off, on_item_failure = skip, max_failures(total = off, in_a_row = TWO), allow(skip_hides_outage)];
    a_share_of_failures: |calls| calls.fail(), [0, 0, 0],
        [item_retry = off, circuit_breaker = off, on_item_failure = skip, max_failures(share = 0.5, after = 2)],
        [item_retry = off, circuit_breaker = off, on_item_failure = skip, max_failures(after = TWO, share = 1.0 / TEN, total = 9)];
    max_wait: |calls| Ok(calls.fail().throttled(2 * SECOND)?), [0],
        [max_wait = "1s"],
        [max_wait = SECOND];
    auto_with_room_for_one: |calls| slowly(calls).await, [0, 10, 20, 30],
        [concurrency = auto(max = 1)],
        [concurrency = auto(max = TWO - 1)];
    timeout: |calls| slowly(calls).await, [0, 2, 4],
        [timeout = "1s", item_retry = RETRY],
        [timeout = SECOND, item_retry = RETRY];
    idempotent: |calls| slowly(calls).await, [0],
        [timeout = "1s", idempotent = false];
    concurrency: |calls| slowly(calls).await, [0, 0, 0, 10],
        [concurrency = 3, window = 3, ordered = false, timeout = off, circuit_breaker],
        [concurrency = TWO + 1, window = THREE, ordered = TWO > 2, circuit_breaker = off];
    rate_limit: |calls| slowly(calls).await, [0, 2, 4, 6],
        [concurrency = 4, rate_limit = "30/m"],
        [concurrency = 4, rate_limit = RATE];
    policy: |calls| calls.fail(), [0, 7],
        [policy = Once];
}

#[tokio::test(start_paused = true)]
async fn auto_finds_as_many_calls_as_the_method_does() {
    #[transform(concurrency = auto)]
    async fn node(_: &u16, calls: Calls) -> io::Result<()> {
        slowly(calls).await
    }

    let [written, set] = [Calls::new(), Calls::new()];
    let run = |node| Pipeline::iter(0..2000).then(node).collect();
    let by_method = node(set.clone()).concurrency(Concurrency::AUTO);
    tokio::try_join!(run(node(written.clone())), run(by_method)).unwrap();
    assert_eq!(written.seconds(), set.seconds());
}

const SETUP: NodeRetry = NodeRetry::new(2).backoff(STEADY).jitter(Jitter::None);
const NAME: &str = "archive";

#[sink(batch = THREE, linger = SECOND, split, node_retry = SETUP, name = NAME)]
fn store(rows: &[u8], #[setup] log: &Log<String>, #[context] cx: &Context) -> io::Result<()> {
    log.lock().unwrap().push(format!("{} {rows:?}", cx.node()));
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_sinks_options() {
    let log = Log::default();
    let opened = log.clone();
    let node = store(move || std::future::ready(io::Result::Ok(opened.clone())));
    node.call(vec![1, 2, 3, 4]).await.unwrap();
    assert_eq!(*log.lock().unwrap(), ["archive [1, 2, 3]", "archive [4]"]);

    let calls = Calls::new();
    let noted = calls.clone();
    let node = store(move || std::future::ready(noted.fail()));
    let error = node.call(vec![1]).await.unwrap_err();
    assert_eq!(
        (error.kind(), calls.seconds()),
        (RunErrorKind::Setup, vec![0, 1, 2])
    );
}
