//! `run_until`, and dropping a run.

use std::io;
use std::time::Duration;

use steadline::Settlement::{Abandoned, Settled};
use steadline::Verdict::*;
use steadline::testing::{Fault, Faults};
use steadline::{
    Backoff, Closed, Job, Output, Pipeline, Report, RunError, RunErrorKind, WritePolicy, source,
};
use tokio::runtime::Handle;
use tokio::time::{sleep, timeout};

use crate::rig::*;

/// Signals after a second.
async fn stop(job: Job, grace: Duration) -> Result<Report, RunError> {
    job.run_until(sleep(secs(1)), grace).await
}

#[tokio::test(start_paused = true)]
async fn a_signal_stops_reading_and_what_was_read_is_finished() {
    let rig = Rig {
        source: Faults::new().latency(ms(300)),
        ..Rig::new(Faults::new().latency(ms(500)))
    };
    let job = Pipeline::new(rig.feed(100))
        .then(rig.echo())
        .to(rig.store());
    let report = stop(job, secs(5)).await.unwrap();

    assert_eq!(
        (rig.rows(), rig.tokens(Settled), rig.now()),
        (upto(3), upto(3), 1800)
    );
    assert!(report.stopped());
    assert_eq!(rig.resource(STORE), "open@0 drop@1800");
}

#[tokio::test(start_paused = true)]
async fn a_run_whose_input_had_ended_is_complete_despite_a_signal() {
    let rig = Rig::new(Faults::new().latency(ms(700)));
    let report = stop(numbers(2).then(rig.echo()).to(rig.store()), secs(5))
        .await
        .unwrap();
    assert_eq!(
        (report.stopped(), &*rig.resource(STORE)),
        (false, "open@0 close@1400")
    );
}

#[tokio::test(start_paused = true)]
async fn a_lingering_batch_is_written_at_once() {
    let idle_after_seven = || Rig::with_source(Faults::new().poison([7], Fault::Hang));

    let rig = idle_after_seven();
    let job = Pipeline::new(rig.feed(8)).to(rig.bulk(100_000).linger(secs(600)));
    stop(job, secs(5)).await.unwrap();
    assert_eq!(rig.seen.batches.timed(), [(upto(7), secs(1))]);

    let rig = idle_after_seven();
    let job = Pipeline::new(rig.feed(8))
        .batch(100_000, secs(600))
        .flatten()
        .to(rig.store());
    stop(job, secs(5)).await.unwrap();
    assert_eq!((rig.rows(), rig.now()), (upto(7), 1000));
}

#[tokio::test(start_paused = true)]
async fn a_long_backoff_is_cut_off_within_the_grace_and_its_items_are_counted() {
    for (grace, ended) in [(secs(5), 5500), (secs(30), 30_000), (secs(0), 1000)] {
        let rig = Rig::new(Faults::new().poison([1], Transient));
        let echo = rig
            .echo()
            .item_retry(retries(3).backoff(Backoff::constant(secs(60))));
        let job = Pipeline::new(rig.feed(3))
            .then(echo.dead_letters(rig.review()))
            .to(rig.store());
        let error = stop(job, grace).await.unwrap_err();

        assert_eq!(
            (error.kind(), error.node(), error.index()),
            (RunErrorKind::OutOfGrace, "echo", Some(1))
        );
        assert_eq!(
            (counts(error.report(), "echo"), rig.now()),
            ([3, 1, 0, 0, 2], ended)
        );
        if !grace.is_zero() {
            assert_eq!(
                (rig.tokens(Settled), rig.tokens(Abandoned)),
                (vec![0], vec![1, 2])
            );
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_retry_that_fits_in_the_grace_is_made() {
    let rig = Rig::new(Faults::new().fail([0], 1, Throttled(Some(secs(3)))));
    stop(numbers(1).then(rig.echo()).to(rig.store()), secs(5))
        .await
        .unwrap();
    assert_eq!(rig.calls(), "0@0 0@3000");
}

#[tokio::test(start_paused = true)]
async fn a_write_that_is_cut_off_is_unknown_and_is_not_dead_lettered() {
    let hang = || Faults::new().poison([0], Fault::Hang);
    let (rig, healthy) = (
        Rig {
            sink: hang(),
            ..Rig::new(hang())
        },
        Rig::default(),
    );
    let feed = || Pipeline::new(rig.feed(1));
    for (job, node) in [
        (feed().to(rig.store().dead_letters(rig.review())), "store"),
        (feed().to(rig.bulk(9).dead_letters(rig.review())), "bulk"),
        (
            feed()
                .then(rig.post().at_least_once().dead_letters(rig.review()))
                .to(healthy.store()),
            "post",
        ),
        (
            feed()
                .then(rig.post().at_least_once().concurrency(2))
                .to(healthy.store()),
            "post",
        ),
    ] {
        let error = stop(job, secs(5)).await.unwrap_err();
        assert_eq!(
            (error.kind(), error.node(), error.verdict()),
            (RunErrorKind::OutOfGrace, node, Unknown)
        );
        assert_eq!(counts(error.report(), node), [1, 0, 0, 0, 1]);
        assert_eq!(error.report().node(node).unwrap().unknown, 1);
    }
    assert_eq!((rig.letters(), rig.tokens(Abandoned)), (vec![], vec![0; 4]));
}

#[tokio::test(start_paused = true)]
async fn cancellation_is_never_retried_or_dead_lettered() {
    for concurrency in [1, 2] {
        let rig = Rig::new(Faults::new().poison([0], Fault::Hang));
        let echo = rig
            .echo()
            .concurrency(concurrency)
            .node_restart(3)
            .policy(Answers::stubborn());
        let job = numbers(1)
            .then(echo.dead_letters(rig.review()))
            .to(rig.store());
        let error = stop(job, secs(5)).await.unwrap_err();
        sleep(secs(3600)).await;

        assert_eq!((&*rig.calls(), rig.letters()), ("0@0", vec![]));
        assert_eq!(error.report().node("echo").unwrap().unknown, 0);
    }
}

#[tokio::test(start_paused = true)]
async fn whatever_a_run_waits_for_it_returns_within_the_grace() {
    let always = |verdict| Rig::new(Faults::new().poison([0], verdict));
    let slow_policy = Answers {
        thinks: secs(3600),
        ..Answers::default()
    };
    let long = Backoff::constant(secs(3600));
    let (paused, broken) = (always(Transient), always(Broken));
    let closing = Rig {
        closes: Faults::new().poison([ECHO], Fault::Hang),
        ..Rig::default()
    };
    for echo in [
        paused
            .echo()
            .circuit_breaker(pause_after(1).max_pause(secs(3600))),
        paused.echo().policy(slow_policy.clone()),
        broken.echo().node_restart(restarts(1).backoff(long)),
        closing.echo(),
    ] {
        let clock = Rig::default();
        let error = stop(numbers(1).then(echo).to(clock.store()), secs(5))
            .await
            .unwrap_err();
        assert_eq!(error.node(), "echo");
        assert!(clock.now() <= 6000, "{error}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_signal_during_setup_ends_the_run_at_once() {
    for fault in [Fault::Hang, Fault::Fail(Refused)] {
        let rig = Rig {
            opens: Faults::new().poison([STORE], fault),
            ..Rig::default()
        };
        let store = rig
            .store()
            .node_retry(node_retries(9).backoff(Backoff::constant(secs(60))));
        let report = stop(Pipeline::new(rig.feed(1)).to(store), secs(5))
            .await
            .unwrap();
        assert_eq!(
            (report.stopped(), rig.now(), &*timeline(&rig.source)),
            (true, 1000, "")
        );
    }
}

#[source]
async fn tidy(#[output] out: &mut Output<u64>, log: Log<Closed>) -> std::io::Result<()> {
    let closed = loop {
        if let Err(closed) = out.send(0).await {
            break closed;
        }
    };
    sleep(ms(10)).await;
    log.push(closed);
    Err(closed.into())
}

#[tokio::test(start_paused = true)]
async fn a_source_that_is_told_closed_may_tidy_up_and_has_not_failed() {
    let (rig, log) = (Rig::with_sink(Faults::new().latency(ms(7))), Log::default());
    let report = stop(Pipeline::new(tidy(log.clone())).to(rig.store()), secs(30))
        .await
        .unwrap();

    assert_eq!(log.timed(), [(Closed, ms(1010))]);
    assert_eq!(report.node("tidy").unwrap().read, rig.rows().len() as u64);
}

#[tokio::test(start_paused = true)]
async fn dropping_a_run_ends_every_task_with_no_new_attempt_or_dead_letter() {
    let rig = Rig::new(
        Faults::new()
            .poison([0], Transient)
            .poison([1], Fault::Hang),
    );
    let echo = rig
        .echo()
        .item_retry(retries(3))
        .concurrency(2)
        .policy(Answers::stubborn());
    let pipeline = Pipeline::new(rig.feed(u64::MAX)).then(echo.dead_letters(rig.review()));
    timeout(ms(250), pipeline.to(rig.bulk(9)).run())
        .await
        .unwrap_err();
    let calls = rig.calls();
    sleep(secs(3600)).await;

    assert_eq!(Handle::current().metrics().num_alive_tasks(), 0);
    assert_eq!(
        (rig.calls(), rig.letters(), rig.tokens(Settled)),
        (calls, vec![], vec![])
    );
}

#[source]
fn endless(#[output] out: &mut Output<u64>, told: &tokio::sync::Notify) {
    while out.blocking_send(0).is_ok() {}
    told.notify_one();
}

#[tokio::test]
async fn a_plain_source_that_waits_for_room_hears_of_a_stop() {
    let rig = Rig::with_sink(Faults::new().poison([0], Fault::Hang));
    let told = std::sync::Arc::new(tokio::sync::Notify::new());
    let mut job = Pipeline::new(endless(told.clone())).to(rig.store());
    let monitor = job.monitor();
    let blocked = async {
        let state = || monitor.report().node("endless").map(|node| node.state);
        while rig.sink.calls().is_empty() || state() != Some(steadline::NodeState::Blocked) {
            sleep(ms(1)).await;
        }
    };
    tokio::select! {
        ended = job.run_until(blocked, secs(30)) => panic!("the source was not told: {ended:?}"),
        () = told.notified() => {}
    }
}

/// Takes `latency` to claim a job, and then waits for another.
#[source]
async fn claims(#[output] out: &mut Output<u64>, latency: Duration) -> anyhow::Result<()> {
    let claim = || async {
        sleep(latency).await;
        io::Result::Ok(7)
    };
    out.send(WritePolicy::new().call(claim).await?).await?;
    std::future::pending().await
}

#[tokio::test(start_paused = true)]
async fn a_source_is_in_doubt_at_a_stop_only_while_its_write_is_in_flight() {
    let rig = Rig::default();
    let job = |latency| Pipeline::new(claims(latency)).to(rig.store());
    stop(job(ms(10)), secs(5)).await.unwrap();
    assert_eq!(rig.rows(), [7]);
    assert_eq!(
        stop(job(secs(20)), secs(5)).await.unwrap_err().verdict(),
        Unknown
    );
}

/// Once it is told to stop, it returns what `last_word` makes of that.
#[source]
async fn last_words(
    #[output] out: &mut Output<u64>,
    last_word: fn(Closed) -> anyhow::Error,
) -> anyhow::Result<()> {
    loop {
        out.send(0).await.map_err(last_word)?;
    }
}

#[tokio::test(start_paused = true)]
async fn a_source_that_fails_while_it_tidies_up_fails_the_run() {
    let ends = async |last_word: fn(Closed) -> anyhow::Error| {
        let rig = Rig::with_sink(Faults::new().latency(ms(100)));
        let ended = stop(
            Pipeline::new(last_words(last_word)).to(rig.store()),
            secs(60),
        )
        .await;
        ended.map(drop).map_err(|error| error.verdict())
    };
    assert_eq!(ends(|closed| io::Error::from(closed).into()).await, Ok(()));
    assert_eq!(ends(|closed| anyhow::anyhow!("{closed}")).await, Ok(()));
    let lost = |_| io::Error::from(io::ErrorKind::ConnectionReset).into();
    assert_eq!(ends(lost).await, Err(Transient));
}
