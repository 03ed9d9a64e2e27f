//! Seeing a run from outside: the monitor, metrics and the report as JSON.

use metrics_util::debugging::{DebugValue, DebuggingRecorder};
use steadline::NodeState::{self, *};
use steadline::Verdict::*;
use steadline::testing::Faults;
use steadline::{Job, OnItemFailure, Pipeline, Report};
use tokio::time::sleep;

use crate::rig::*;

/// The report half a second into `job`, and once it has ended.
async fn watch(mut job: Job) -> (Report, Report) {
    let monitor = job.monitor();
    assert!(monitor.report().nodes().is_empty());
    let run = tokio::spawn(job.run());
    sleep(ms(550)).await;
    let during = monitor.report();
    run.await.unwrap().unwrap();
    (during, monitor.report())
}

fn states(report: &Report) -> Vec<NodeState> {
    report.nodes().iter().map(|node| node.state).collect()
}

#[tokio::test(start_paused = true)]
async fn a_slow_sink_shows_as_work_with_the_nodes_before_it_blocked() {
    let rig = Rig::with_sink(Faults::new().latency(ms(100)));
    let (during, after) = watch(numbers(500).then(rig.echo()).to(rig.store())).await;

    assert_eq!(states(&during), [Blocked, Blocked, Working]);
    assert_eq!(during.node("store").unwrap().delivered, 5);
    let source = during.node("iter").unwrap();
    assert_eq!(source.progress, Some(source.read as f64 / 500.0));
    assert_eq!(states(&after), [Ended; 3]);
    assert_eq!(counts(&after, "store"), [500, 500, 0, 0, 0]);
}

#[tokio::test(start_paused = true)]
async fn backing_off_pausing_and_restarting_show_as_such() {
    let down = || Rig::new(Faults::new().down(ms(0)..ms(700)));
    let cases = [
        (down().echo().item_retry(retries(10)), BackingOff),
        (
            down()
                .echo()
                .item_retry(retries(10))
                .circuit_breaker(pause_after(2)),
            Paused,
        ),
        (
            down().echo().item_retry(0).node_restart(restarts(1)),
            BackingOff,
        ),
    ];
    // Each script's outage began with this test, so the jobs run side by side.
    let watched = cases.map(|(echo, state)| async move {
        let (during, _) = watch(numbers(3).then(echo).to(Rig::default().store())).await;
        assert_eq!(states(&during), [Ended, state, Idle]);
    });
    futures::future::join_all(watched).await;
}

#[tokio::test(start_paused = true)]
async fn a_node_that_has_recovered_shows_as_idle_again() {
    let rig = Rig {
        source: Faults::new().latency(ms(300)),
        ..Rig::new(Faults::new().fail([0], 1, Transient))
    };
    let job = Pipeline::new(rig.feed(2)).then(rig.echo().item_retry(retries(1)));
    let (during, _) = watch(job.to(rig.store())).await;
    assert_eq!(states(&during), [Working, Idle, Idle]);
}

fn flaky(rig: &Rig) -> Job {
    let echo = rig.echo().item_retry(retries(1));
    let echo = echo.on_item_failure(OnItemFailure::Skip);
    numbers(4).then(echo).to(rig.store())
}

#[tokio::test(start_paused = true)]
async fn metrics_end_equal_to_the_report() {
    let recorder = DebuggingRecorder::new();
    let _installed = metrics::set_default_local_recorder(&recorder);
    let rig = Rig::new(Faults::new().poison([2], Transient).latency(ms(70)));
    flaky(&rig).metrics().run().await.unwrap();

    let published = recorder.snapshotter().snapshot().into_vec().into_iter();
    let mut of_echo: Vec<_> = published
        .filter(|(key, ..)| key.key().labels().any(|label| label.value() == "echo"))
        .filter(|(key, ..)| !key.key().name().contains("timestamp"))
        .filter_map(|(key, _, _, value)| {
            let labels = key
                .key()
                .labels()
                .skip(1)
                .map(|it| format!(" {}", it.value()));
            let name = key.key().name().to_owned() + &String::from_iter(labels);
            match value {
                DebugValue::Counter(count) => Some(format!("{name} {count}")),
                DebugValue::Gauge(level) => (level.0 > 0.0).then(|| format!("{name} {level}")),
                DebugValue::Histogram(values) => Some(format!("{name} {values:?}")),
            }
        })
        .collect();
    of_echo.sort();
    assert_eq!(
        of_echo,
        [
            "steadline_backoff_seconds item_retry [0.1]",
            "steadline_breaker closed 1",
            "steadline_call_seconds [0.07, 0.07, 0.07, 0.07, 0.07]",
            "steadline_dead_lettered_total 0",
            "steadline_delivered_total 3",
            "steadline_failed_item_attempts [3.0]",
            "steadline_read_total 4",
            "steadline_restarts_total 0",
            "steadline_retries_total 2",
            "steadline_skipped_total 1",
            "steadline_state ended 1",
        ]
    );
}

#[tokio::test(start_paused = true)]
async fn a_report_serialises() {
    let rig = Rig::new(Faults::new().poison([2], Transient));
    let json = serde_json::to_value(flaky(&rig).run().await.unwrap()).unwrap();

    assert_eq!(
        (&json["seconds"], &json["stopped"]),
        (&0.2.into(), &false.into())
    );
    assert_eq!(
        json["nodes"][1],
        serde_json::json!({
            "name": "echo", "read": 4, "delivered": 3, "skipped": 1, "dead_lettered": 0,
            "first_failure": "transient: steadline::testing::faults::Injected",
            "unsettled": 0, "unknown": 0, "recalled": 0, "retries": 2, "restarts": 0, "seconds": 0.2,
            "state": "ended", "progress": null, "pace": null, "concurrency": null,
            "paused_seconds": 0.0, "throttled_seconds": 0.0, "letters_of": null,
        })
    );
}

#[tokio::test(start_paused = true)]
async fn a_dropped_run_shows_as_ended() {
    let rig = Rig::with_sink(Faults::new().latency(secs(9)));
    let mut job = numbers(500).to(rig.store());
    let monitor = job.monitor();
    tokio::time::timeout(secs(1), job.run()).await.unwrap_err();
    sleep(secs(1)).await;
    let report = monitor.report();
    assert_eq!(
        (states(&report), report.elapsed()),
        (vec![Ended; 2], secs(1))
    );
}
