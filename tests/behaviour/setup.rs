//! `#[setup]`, `close`, and L3: node retry.

use std::io;

use steadline::OnItemFailure::Skip;
use steadline::Verdict::*;
use steadline::testing::{EventKind, Fault, Faults};
use steadline::{Defaults, Jitter, Mark, NodeRetry, Pipeline, RunErrorKind, transform};

use crate::rig::*;

fn opening(opens: Faults) -> Rig {
    Rig {
        opens,
        ..Rig::default()
    }
}

#[tokio::test(start_paused = true)]
async fn the_setup_of_any_node_is_retried_and_no_source_starts_before_it_succeeds() {
    for node in [FEED, ECHO, STORE] {
        for batched in [false, true] {
            let rig = opening(Faults::new().fail([node], 2, Refused));
            let pipeline = Pipeline::new(rig.feed(2)).then(rig.echo());
            let job = if batched {
                pipeline.to(rig.bulk(2))
            } else {
                pipeline.to(rig.store())
            };
            rig.finish(job.defaults(Defaults::new().node_retry(node_retries(2))))
                .await
                .unwrap();

            assert_eq!(rig.resource(node), "open@0 open@1000 open@2000 close@2000");
            assert_eq!(timeline(&rig.source), "0@2000 1@2000");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn by_default_a_failed_setup_ends_the_run_with_nothing_read() {
    let rig = opening(Faults::new().latency(ms(10)).fail([ECHO], 1, Refused));
    let error = rig
        .run(Pipeline::new(rig.feed(2)).then(rig.echo().node_restart(3)))
        .await
        .unwrap_err();

    assert_eq!((error.kind(), error.node()), (RunErrorKind::Setup, "echo"));
    assert_eq!(
        (&*rig.resource(ECHO), &*timeline(&rig.source)),
        ("open@0", "")
    );
}

#[tokio::test(start_paused = true)]
async fn what_was_opened_is_closed_when_another_setup_fails() {
    let rig = opening(Faults::new().poison([STORE], Refused));
    let job = Pipeline::new(rig.feed(2))
        .then(rig.echo())
        .to(rig.store().node_retry(node_retries(1)));
    rig.finish(job).await.unwrap_err();

    assert_eq!(rig.resource(FEED), "open@0 drop@1000");
    assert_eq!(rig.resource(ECHO), "open@0 drop@1000");
}

#[tokio::test(start_paused = true)]
async fn a_setup_is_retried_only_if_its_failure_may_pass_or_is_broken() {
    for verdict in VERDICTS {
        let rig = opening(Faults::new().fail([ECHO], 1, verdict));
        let result = rig.run(numbers(1).then(rig.echo().node_retry(1))).await;
        let retried = matches!(
            verdict,
            Refused | Transient | Throttled(_) | Unusable | Broken
        );
        assert_eq!(result.is_ok(), retried, "{verdict}");
    }
}

#[tokio::test(start_paused = true)]
async fn node_retries_back_off_from_1_to_30_seconds_until_they_run_out() {
    let rig = opening(Faults::new().poison([ECHO], Refused));
    let echo = rig
        .echo()
        .node_retry(NodeRetry::new(6).jitter(Jitter::None));
    let error = rig.run(numbers(1).then(echo)).await.unwrap_err();

    assert_eq!(
        rig.delays(EventKind::NodeRetry),
        [1, 2, 4, 8, 16, 30].map(secs)
    );
    assert_eq!((error.kind(), error.attempts()), (RunErrorKind::Setup, 7));
}

#[tokio::test(start_paused = true)]
async fn a_throttled_setup_waits_as_asked_but_not_for_over_max_wait() {
    let faults = Faults::new().fail([ECHO], 1, Throttled(Some(secs(9))));
    let rig = opening(faults.fail([ECHO], 1, Throttled(Some(secs(301)))));
    let error = rig
        .run(numbers(1).then(rig.echo().node_retry(node_retries(5)).max_wait(secs(300))))
        .await
        .unwrap_err();
    assert_eq!(
        (&*rig.resource(ECHO), error.kind()),
        ("open@0 open@9000", RunErrorKind::LongWait)
    );
}

#[tokio::test(start_paused = true)]
async fn a_source_that_fails_before_its_first_item_is_reopened_and_run_again() {
    let rig = Rig::with_source(Faults::new().fail([0], 1, Transient));
    rig.run(Pipeline::new(rig.feed(2).node_retry(node_retries(1))))
        .await
        .unwrap();

    assert_eq!(
        (&*timeline(&rig.source), rig.rows()),
        ("0@0 0@1000 1@1000", upto(2))
    );
    assert_eq!(rig.resource(FEED), "open@0 drop@1000 open@1000 close@1000");
}

#[tokio::test(start_paused = true)]
async fn nothing_runs_a_source_again_after_its_first_send_or_reject() {
    for rejects in [0, 1] {
        let rig = Rig::with_source(Faults::new().fail([0], rejects, Permanent).fail(
            [1],
            1,
            Refused,
        ));
        let feed = rig
            .feed(2)
            .on_item_failure(Skip)
            .node_retry(3)
            .policy(Answers::stubborn());
        let error = rig.run(Pipeline::new(feed)).await.unwrap_err();
        assert_eq!(
            (&*timeline(&rig.source), error.verdict()),
            ("0@0 1@0", Refused)
        );
    }
}

#[tokio::test(start_paused = true)]
async fn nothing_runs_a_sink_again_after_its_first_item() {
    let rig = Rig::with_sink(Faults::new().fail([0], 1, Refused));
    let store = rig.store().node_retry(3).policy(Answers::stubborn());
    rig.finish(numbers(2).to(store)).await.unwrap_err();
    assert_eq!(
        (&*timeline(&rig.sink), &*rig.resource(STORE)),
        ("0@0", "open@0 drop@0")
    );
}

#[tokio::test(start_paused = true)]
async fn a_panic_in_a_setup_is_fatal() {
    let rig = opening(Faults::new().fail([ECHO], 1, Fault::Panic));
    let error = rig
        .run(numbers(1).then(rig.echo().node_retry(3)))
        .await
        .unwrap_err();
    assert_eq!((error.verdict(), error.attempts()), (Fatal, 1));
}

#[tokio::test(start_paused = true)]
async fn no_node_is_told_that_the_run_completed_if_a_later_one_failed() {
    let rig = Rig::with_sink(Faults::new().latency(ms(10)).poison([1], Permanent));
    rig.run(Pipeline::new(rig.feed(2)).then(rig.echo()))
        .await
        .unwrap_err();
    for node in [FEED, ECHO, STORE] {
        assert_eq!(rig.resource(node), "open@0 drop@20");
    }
}

#[tokio::test(start_paused = true)]
async fn an_error_from_close_fails_the_run() {
    let rig = Rig {
        closes: Faults::new().poison([ECHO], Transient),
        ..Rig::default()
    };
    let error = rig.run(numbers(2).then(rig.echo())).await.unwrap_err();

    assert_eq!((error.kind(), error.node()), (RunErrorKind::Close, "echo"));
    assert_eq!(rig.resource(STORE), "open@0 drop@0");
}

struct Connection {
    calls_left: u32,
    closed: Log<(u32, bool)>,
}

async fn hang_up(connection: Connection, completed: bool) -> io::Result<()> {
    connection.closed.push((connection.calls_left, completed));
    Ok(())
}

#[transform(node_restart = 5)]
async fn ask(item: &u64, #[setup(close = hang_up)] connection: &mut Connection) -> io::Result<u64> {
    let left = connection.calls_left.checked_sub(1);
    connection.calls_left = left
        .ok_or(io::Error::from(io::ErrorKind::BrokenPipe))
        .broken()?;
    Ok(*item)
}

#[tokio::test(start_paused = true)]
async fn a_setup_parameter_is_opened_again_at_each_restart_and_handed_to_close() {
    let closed = Log::default();
    let log = closed.clone();
    let connect = move || {
        let closed = log.clone();
        async move {
            io::Result::Ok(Connection {
                calls_left: 3,
                closed,
            })
        }
    };
    assert_eq!(
        numbers(7).then(ask(connect)).collect().await.unwrap(),
        upto(7)
    );
    assert_eq!(closed.values(), [(0, false), (0, false), (2, true)]);
}
