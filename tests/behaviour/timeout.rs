//! `timeout` limits one attempt, and nothing but the attempt.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use steadline::testing::{EventKind, Fault, Faults};
use steadline::{Rate, Verdict, transform};
use tokio::time::{Instant, advance};

use crate::rig::*;

#[tokio::test(start_paused = true)]
async fn each_attempt_has_the_whole_timeout_and_is_retried() {
    for concurrency in [1, 4] {
        let rig = Rig::new(Faults::new().poison([0], Fault::Hang));
        let echo = rig.echo().timeout(secs(2)).item_retry(retries(2));
        let error = rig
            .run(numbers(1).then(echo.concurrency(concurrency)))
            .await
            .unwrap_err();

        assert_eq!((&*rig.calls(), rig.now()), ("0@0 0@2100 0@4200", 6200));
        assert_eq!(
            error.to_string(),
            "`echo` failed on item 0 after 3 attempts (transient: timed out after 2s)"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn each_item_is_timed_from_its_own_start() {
    for (concurrency, calls, timed_out) in [
        (1, "0@0 1@999 2@1998 2@3098", "2@2998"),
        (2, "0@0 1@0 2@999 2@2099", "2@1999"),
    ] {
        let rig = Rig::new(Faults::new().latency(ms(999)).fail([2], 1, Fault::Hang));
        let echo = rig.echo().timeout(secs(1)).item_retry(retries(1));
        rig.run(numbers(3).then(echo.concurrency(concurrency)))
            .await
            .unwrap();
        assert_eq!(
            (&*rig.calls(), &*rig.events(EventKind::Retry)),
            (calls, timed_out)
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_call_that_has_timed_out_is_dropped() {
    let rig = Rig::new(Faults::new().fail([0], 1, Fault::Slow(secs(3))));
    let echo = rig.echo().timeout(secs(1)).item_retry(0).concurrency(2);
    rig.run(numbers(2).then(echo.dead_letters(rig.review())))
        .await
        .unwrap();

    assert_eq!((rig.rows(), rig.now()), (vec![1], 1000));
    assert_eq!(rig.seen.letters.values()[0].verdict, Verdict::Transient);
}

#[tokio::test(start_paused = true)]
async fn there_is_no_timeout_by_default() {
    let rig = Rig::new(Faults::new().latency(secs(86_400)));
    rig.run(numbers(1).then(rig.echo())).await.unwrap();
    assert_eq!((&*rig.calls(), rig.rows()), ("0@0", vec![0]));
}

#[tokio::test(start_paused = true)]
async fn waiting_for_a_stalled_sink_is_not_attempt_time() {
    for concurrency in [1, 8] {
        let rig = Rig {
            sink: Faults::new().latency(secs(10)),
            ..Rig::new(Faults::new().latency(ms(900)))
        };
        let echo = rig.echo().timeout(secs(1)).item_retry(0);
        rig.run(numbers(200).then(echo.concurrency(concurrency)))
            .await
            .unwrap();
        assert_eq!((rig.service.items(), rig.rows()), (upto(200), upto(200)));
    }
}

#[tokio::test(start_paused = true)]
async fn waiting_for_a_turn_at_the_rate_limit_is_not_attempt_time() {
    let rig = Rig::new(Faults::new().latency(ms(900)));
    let echo = rig.echo().timeout(secs(1)).item_retry(0).concurrency(3);
    rig.run(numbers(3).then(echo.rate_limit(Rate::per_minute(12))))
        .await
        .unwrap();
    assert_eq!(rig.calls(), "0@0 1@5000 2@10000");
}

/// Takes a microsecond, until item 1000 hangs and notes when.
#[transform(timeout = "2s", item_retry = off)]
async fn brisk(item: &u64, hung_at: &OnceLock<Instant>) -> std::io::Result<()> {
    if *item == 1000 {
        hung_at.get_or_init(Instant::now);
        std::future::pending::<()>().await;
    }
    advance(Duration::from_micros(1)).await;
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn after_many_quick_calls_a_timeout_is_never_early_and_barely_late() {
    let hung_at = Arc::new(OnceLock::new());
    let hanging = numbers(2000).then(brisk(hung_at.clone()));
    let error = hanging.collect().await.unwrap_err();

    assert_eq!(error.index(), Some(1000));
    let waited = hung_at.get().unwrap().elapsed();
    assert!((secs(2)..=ms(2003)).contains(&waited), "{waited:?}");
}

#[tokio::test(start_paused = true)]
async fn a_call_that_hangs_is_warned_of_after_a_minute_and_then_ever_more_rarely() {
    for concurrency in [1, 2] {
        let rig = Rig::new(Faults::new().poison([1], Fault::Slow(secs(600))));
        let echo = rig.echo().concurrency(concurrency);
        rig.run(numbers(3).then(echo)).await.unwrap();
        assert_eq!(
            rig.events(steadline::testing::EventKind::Slow),
            "1@60000 1@120000 1@240000 1@480000"
        );
    }
}

/// Item 0 is done as its time runs out, and has not yet woken its node.
#[transform(timeout = "1s", concurrency = 2, item_retry = off)]
async fn just_in_time(item: &u64) -> std::io::Result<()> {
    let end = Instant::now() + secs(1);
    let is_done = |_: &mut std::task::Context<'_>| match Instant::now() < end {
        true => std::task::Poll::Pending,
        false => std::task::Poll::Ready(()),
    };
    match item {
        0 => std::future::poll_fn(is_done).await,
        _ => tokio::time::sleep(ms(300)).await,
    }
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_call_that_succeeds_as_its_time_runs_out_does_not_cost_the_next_its_time() {
    numbers(9).then(just_in_time()).collect().await.unwrap();
}
