//! What `send` promises to a source's body.

use std::future::{pending, ready};
use std::io;

use futures::FutureExt;
use steadline::Verdict::Permanent;
use steadline::{Closed, Output, Pipeline, source};
use tokio::time::sleep;
use tracing::{Instrument, Span};

use crate::rig::*;

#[source]
async fn slow_to_acknowledge(#[output] out: &mut Output<u64>, told: Log<Closed>) {
    let mut out = out.track(|_: Vec<()>, _| sleep(secs(2)).map(io::Result::Ok));
    loop {
        if let Err(closed) = out.send_anonymous(0, ()).await {
            return told.push(closed);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_source_that_waits_for_its_tokens_to_be_taken_back_is_told_of_a_stop() {
    let told = Log::default();
    let job = Pipeline::new(slow_to_acknowledge(told.clone())).discard();
    job.run_until(sleep(secs(1)), secs(60)).await.unwrap();
    assert_eq!(told.timed(), [(Closed, secs(1))]);
}

#[source(allow(swallowed_error))]
async fn deaf(#[output] out: &mut Output<u64>) {
    loop {
        _ = out.send(0).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_source_that_ignores_closed_is_dropped() {
    let items = Pipeline::new(deaf()).take(2).collect().await.unwrap();
    assert_eq!(items, [0, 0]);
}

/// Gives up on each `send` that has to wait, and sends the item again.
#[source]
async fn impatient(#[output] out: &mut Output<u64>) -> io::Result<()> {
    for item in 0..50_000 {
        while out.send(item).now_or_never().transpose()?.is_none() {
            tokio::task::yield_now().await;
        }
    }
    Ok(())
}

#[tokio::test]
async fn a_send_that_is_dropped_has_not_sent() {
    let items = Pipeline::new(impatient()).collect().await.unwrap();
    assert!(items == upto(50_000), "{} items", items.len());
}

#[source]
async fn cannot_tidy_up(#[output] out: &mut Output<u64>) -> io::Result<()> {
    while out.send(0).await.is_ok() {}
    Err(io::ErrorKind::PermissionDenied.into())
}

#[tokio::test(start_paused = true)]
async fn a_sources_own_permanent_error_after_a_stop_fails_the_run() {
    let items = Pipeline::new(cannot_tidy_up()).take(2).collect().await;
    assert_eq!(items.unwrap_err().verdict(), Permanent);
}

#[source]
fn on_a_thread(#[output] out: &mut Output<Span>) -> io::Result<()> {
    Ok(out.blocking_send(Span::current())?)
}

#[source]
async fn in_its_callback(#[output] out: &mut Output<u64>, spans: Log<Span>) -> io::Result<()> {
    let mut out = out.track(move |_: Vec<()>, _| {
        spans.push(Span::current());
        ready(io::Result::Ok(()))
    });
    out.send_anonymous(0, ()).await?;
    pending().await
}

#[tokio::test]
async fn a_sources_thread_and_its_callback_are_in_the_span_of_the_run() {
    // The thread must know of spans too. This subscriber prints nothing, and any test may set it.
    _ = tracing::subscriber::set_global_default(tracing_subscriber::registry());
    let (span, spans) = (tracing::info_span!("job"), Log::default());
    let run = Pipeline::new(on_a_thread()).collect();
    let mut seen = run.instrument(span.clone()).await.unwrap();
    let run = Pipeline::new(in_its_callback(spans.clone()))
        .take(1)
        .collect();
    run.instrument(span.clone()).await.unwrap();

    seen.extend(spans.values());
    let ids: Vec<_> = seen.iter().map(Span::id).collect();
    assert!(span.id().is_some());
    assert_eq!(ids, [span.id(), span.id()]);
}
