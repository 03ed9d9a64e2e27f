//! What an idempotent call repeats, when, and what its error says.

use std::error::Error;
use std::future::pending;
use std::io::{self, ErrorKind};
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use steadline::{Backoff, EdgeError, Failure, Jitter, Mark, ReadPolicy, Verdict};
use tokio::task::yield_now;
use tokio::time::{Instant, advance, timeout};

use super::Reply::{Fine, Hangs, Says};
use super::{INVALID, READS, REFUSED, RESET, Reply, SECRET, Service, secs, throttled};

async fn fail(policy: ReadPolicy, replies: &[Reply]) -> (EdgeError<io::Error>, Vec<u128>) {
    let service = Service::new(replies);
    let error = policy.call(|| service.ask()).await.unwrap_err();
    (error, service.times())
}

#[tokio::test(start_paused = true)]
async fn what_may_pass_is_repeated_after_a_growing_delay() {
    let service = Service::new(&[REFUSED, RESET, Says(Verdict::Throttled(None)), Fine]);
    assert_eq!(READS.call(|| service.ask()).await.unwrap(), 3);
    assert_eq!(service.times(), [0, 50, 150, 350]);
}

#[tokio::test(start_paused = true)]
async fn other_verdicts_are_kept_and_not_repeated() {
    use Verdict::*;
    for verdict in [Permanent, Broken, Unknown, Exhausted, Fatal] {
        let (error, _) = fail(READS, &[Says(verdict)]).await;
        assert_eq!((error.verdict(), error.attempts()), (verdict, 1));
    }
}

#[tokio::test(start_paused = true)]
async fn the_mark_and_the_original_error_survive_every_conversion() {
    #[derive(Debug, thiserror::Error)]
    #[error(transparent)]
    struct Hidden(EdgeError<io::Error>);

    let error = async || fail(READS, &[RESET]).await.0;
    let boxed: Box<dyn Error + Send + Sync> = error().await.into();
    for failure in [
        Failure::new(anyhow::Error::new(error().await).context("while pricing")),
        Failure::new(eyre::Report::new(error().await)),
        Failure::new(boxed),
        Failure::new(io::Error::from(error().await)),
        Failure::new(Hidden(error().await)),
    ] {
        assert_eq!(failure.verdict(), Verdict::Exhausted);
        let original = failure.downcast_ref::<io::Error>().unwrap();
        assert_eq!(original.kind(), ErrorKind::ConnectionReset);
    }

    let report = anyhow::Error::new(error().await);
    assert_eq!(report.root_cause().to_string(), SECRET);
    assert_eq!(error().await.get_ref().unwrap().to_string(), SECRET);
    assert_eq!(error().await.into_inner().unwrap().to_string(), SECRET);
}

#[tokio::test(start_paused = true)]
async fn an_anyhow_error_is_classified_and_given_back() {
    let service = Service::new(&[RESET]);
    let ask = || async { anyhow::Ok(service.ask().await?) };
    let error = READS.call(ask).await.unwrap_err();
    assert_eq!(error.attempts(), 4);
    assert!(error.into_inner().unwrap().is::<io::Error>());
}

#[tokio::test(start_paused = true)]
async fn the_error_leaves_out_the_text_of_its_cause() {
    let (error, _) = fail(READS.name("rates"), &[RESET]).await;
    let text = "`rates` failed after 4 attempts (connection reset)";
    assert_eq!(error.to_string(), text);
    assert_eq!(
        format!("{error:?}"),
        format!("EdgeError(exhausted: {text})")
    );
}

#[tokio::test(start_paused = true)]
async fn each_attempt_has_the_whole_timeout() {
    let (error, times) = fail(READS.retries(1), &[Hangs]).await;
    assert_eq!(times, [0, 30_050]);
    assert!(error.timed_out() && error.get_ref().is_none());
    assert_eq!(io::Error::from(error).kind(), ErrorKind::TimedOut);

    let slow = Service::new(&[Hangs]);
    assert_eq!(READS.no_timeout().call(|| slow.ask()).await.unwrap(), 0);
}

#[tokio::test(start_paused = true)]
async fn a_deadline_covers_attempts_and_waits() {
    let started = Instant::now();
    let (error, times) = fail(READS.retry_for(secs(45)), &[Hangs]).await;
    assert_eq!((times, started.elapsed()), (vec![0, 30_050], secs(45)));
    assert_eq!(error.verdict(), Verdict::Exhausted);

    let steady = READS.backoff(Backoff::constant(secs(1)));
    let (error, _) = fail(steady.retry_for(secs(10)), &[RESET]).await;
    assert_eq!(error.attempts(), 10);
}

#[tokio::test(start_paused = true)]
async fn a_hint_is_the_least_delay_and_the_backoff_its_floor() {
    let (error, times) = fail(
        READS.retries(2),
        &[throttled(7), throttled(0), throttled(9)],
    )
    .await;
    assert_eq!(times, [0, 7_000, 7_100]);
    assert_eq!(error.verdict(), Verdict::Throttled(Some(secs(9))));
    assert_eq!(error.retry_after(), Some(secs(9)));
}

#[tokio::test(start_paused = true)]
async fn a_hint_that_is_too_long_is_not_slept_on() {
    let started = Instant::now();
    let (error, times) = fail(READS, &[throttled(1_209_600)]).await;
    assert_eq!(error.verdict(), Verdict::Throttled(Some(secs(1_209_600))));
    assert!(error.to_string().ends_with("asked to wait 1209600s"));
    assert_eq!(times, [0]);

    let (error, _) = fail(READS.deadline(secs(10)), &[throttled(60)]).await;
    assert_eq!(error.verdict(), Verdict::Throttled(Some(secs(60))));
    assert_eq!(error.retry_after(), Some(secs(60)));
    assert_eq!(started.elapsed(), secs(0));
}

#[tokio::test(start_paused = true)]
async fn jitter_is_random_unless_it_is_seeded() {
    let policy = || {
        READS
            .backoff(Backoff::constant(secs(1000)))
            .jitter(Jitter::Full)
    };
    let times = async |policy| fail(policy, &[RESET]).await.1;
    assert_eq!(times(policy().seed(1)).await, times(policy().seed(1)).await);
    assert_ne!(times(policy().seed(1)).await, times(policy().seed(2)).await);
    assert_ne!(times(policy()).await, times(policy()).await);
}

#[tokio::test(start_paused = true)]
async fn retries_with_no_delay_let_other_tasks_run() {
    let up = Arc::new(AtomicBool::new(false));
    let flag = up.clone();
    tokio::spawn(async move { flag.store(true, Ordering::Relaxed) });
    let ask = || async {
        let refused = io::Error::from(ErrorKind::ConnectionRefused);
        up.load(Ordering::Relaxed).then_some(()).ok_or(refused)
    };
    READS.backoff(Backoff::none()).call(ask).await.unwrap();
}

fn invalid_is_transient(error: &io::Error) -> Option<Verdict> {
    (error.kind() == ErrorKind::InvalidData).then_some(Verdict::Transient)
}

#[tokio::test(start_paused = true)]
async fn rules_extend_or_replace_the_built_in_ones() {
    let attempts = async |policy, reply| fail(policy, &[reply]).await.0.attempts();
    assert_eq!(attempts(READS, INVALID).await, 1);
    assert_eq!(
        attempts(READS.extend(invalid_is_transient), INVALID).await,
        4
    );
    assert_eq!(attempts(READS.extend(invalid_is_transient), RESET).await, 4);
    assert_eq!(
        attempts(READS.replace(invalid_is_transient), INVALID).await,
        4
    );
    assert_eq!(
        attempts(READS.replace(invalid_is_transient), RESET).await,
        1
    );

    let always = |verdict| READS.extend(move |_: &io::Error| Some(verdict));
    assert_eq!(attempts(always(Verdict::Permanent), RESET).await, 1);
    for mark in [Verdict::Exhausted, Verdict::Unknown] {
        assert_eq!(attempts(always(Verdict::Transient), Says(mark)).await, 1);
    }
}

#[tokio::test(start_paused = true)]
async fn a_loop_written_by_hand_gives_its_own_verdicts() {
    let (service, policy) = (Service::new(&[INVALID, Fine]), READS);
    let mut call = policy.start();
    call.not_before(Instant::now() + secs(40));
    while let Err(error) = call.attempt_with(service.ask(), invalid_is_transient).await {
        call.retry(error).await.unwrap();
    }
    assert_eq!(service.times(), [40_000, 40_050]);
}

#[tokio::test(start_paused = true)]
async fn an_error_behind_a_pointer_keeps_its_verdict() {
    #[derive(Debug, thiserror::Error, steadline::Classify)]
    enum Derived {
        #[error("busy")]
        #[classify(transient)]
        Busy,
    }

    let reset = || io::Error::from(ErrorKind::ConnectionReset);
    let shared: Arc<dyn Error + Send + Sync> = Arc::new(reset());
    for failure in [
        Failure::from(shared),
        Failure::from(Box::new(reset())),
        Failure::from(Arc::new(reset())),
        Failure::from(Box::new(Derived::Busy)),
        Failure::from(Arc::new(Derived::Busy)),
    ] {
        assert_eq!(failure.verdict(), Verdict::Transient);
    }
    let exhausted = io::Error::from(fail(READS, &[RESET]).await.0);
    assert_eq!(
        Failure::from(Box::new(exhausted)).verdict(),
        Verdict::Exhausted
    );
}

#[tokio::test(start_paused = true)]
async fn the_summary_of_an_unknown_error_is_its_type_and_not_a_wrappers() {
    let parse = || async { Ok::<u8, anyhow::Error>(SECRET.parse().transient()?) };
    let error = READS.call(parse).await.unwrap_err();
    let summary = Failure::new(anyhow::Error::new(error))
        .summary()
        .to_string();
    assert!(summary.ends_with("ParseIntError"), "{summary}");
}

/// Makes a call that waits for a microsecond.
async fn wait_briefly(policy: &ReadPolicy) {
    let brief = || async {
        yield_now().await;
        advance(Duration::from_micros(1)).await;
        io::Result::Ok(())
    };
    policy.call(brief).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_call_that_hangs_after_a_brief_one_times_out() {
    let policy = READS.retries(0).timeout(secs(2));
    wait_briefly(&policy).await;
    let (began, hangs) = (Instant::now(), pending::<io::Result<()>>);
    let ended = timeout(secs(60), policy.call(hangs)).await;
    assert_eq!(ended.unwrap().unwrap_err().verdict(), Verdict::Exhausted);
    assert_eq!(began.elapsed().as_secs(), 2);
}

#[tokio::test(start_paused = true)]
async fn a_deadline_counts_from_the_first_wait_even_after_a_brief_call() {
    let policy = READS.retries(0).deadline(secs(2));
    wait_briefly(&policy).await;
    let began = Instant::now();
    let mut call = pin!(policy.call(pending::<io::Result<()>>));
    assert!(futures::poll!(&mut call).is_pending());
    advance(secs(1)).await;
    call.await.unwrap_err();
    assert_eq!(began.elapsed().as_secs(), 2);
}
