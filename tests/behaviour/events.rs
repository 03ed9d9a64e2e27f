//! What `tracing` is told, and what is kept out of events, reports and errors.

use std::{fmt, io};

use steadline::OnItemFailure::Skip;
use steadline::Verdict::*;
use steadline::testing::{EventKind, Faults};
use steadline::{
    Classify, Failure, Marked, Output, Pipeline, Rate, ReadPolicy, Verdict, edge, source, transform,
};
use tracing::Instrument;
use tracing::subscriber::{DefaultGuard, set_default, set_global_default};

use crate::rig::*;

impl io::Write for Log<String> {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        self.push(String::from_utf8_lossy(line).trim().to_owned());
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Keeps the events of this thread, as lines.
pub(crate) fn listen() -> (Log<String>, DefaultGuard) {
    // Otherwise a test on another thread, with no subscriber, can switch an event off for everyone.
    _ = set_global_default(tracing_subscriber::registry());
    let lines = Log::default();
    let writer = lines.clone();
    let format = tracing_subscriber::fmt().without_time().with_ansi(false);
    (
        lines,
        set_default(format.with_writer(move || writer.clone()).finish()),
    )
}

#[tokio::test(start_paused = true)]
async fn each_layer_reports_its_node_attempt_verdict_and_delay() {
    let (lines, _listening) = listen();
    let faults = Faults::new().fail([0], 2, Transient).fail([2], 1, Broken);
    let rig = Rig {
        opens: Faults::new().fail([ECHO], 1, Refused),
        sink: Faults::new().poison([0], Permanent),
        ..Rig::new(faults.poison([2], Unknown).poison([3], Fatal))
    };
    let echo = rig
        .echo()
        .item_retry(retries(1))
        .window(1)
        .circuit_breaker(pause_after(2));
    let echo = echo.node_restart(restarts(1)).node_retry(node_retries(1));
    let job = numbers(4)
        .then(echo.dead_letters(rig.review()))
        .to(rig.store().on_item_failure(Skip));
    rig.finish(job).await.unwrap_err();

    let without_reason = |line: &String| {
        let words = line.split(' ').filter(|word| !word.starts_with("reason="));
        words.collect::<Vec<_>>().join(" ")
    };
    let lines: Vec<_> = lines.values().iter().map(without_reason).collect();
    let expected = r#"
WARN steadline: retrying setup node="echo" attempt=1 verdict="refused" delay=1s
INFO steadline: retrying node="echo" index=0 attempt=1 verdict="transient" delay=100ms
WARN steadline: breaker opened node="echo" delay=1s
INFO steadline: holding an item node="echo" index=0 attempt=2 verdict="transient" delay=100ms
INFO steadline: breaker is probing node="echo"
INFO steadline: breaker closed node="echo"
WARN steadline: restarting node="echo" index=2 attempt=1 verdict="broken" delay=1s
WARN steadline: skipped an item node="store" index=0 attempt=1 verdict="permanent"
WARN steadline: dead-lettered an item node="echo" index=2 attempt=2 verdict="unknown"
ERROR steadline: failed node="echo" index=3 attempt=1 verdict="fatal"
"#;
    assert_eq!(lines.join("\n"), expected.trim());
}

#[tokio::test(start_paused = true)]
async fn events_belong_to_the_span_of_the_caller() {
    let (lines, _listening) = listen();
    let rig = Rig::new(Faults::new().fail([0], 1, Transient));
    let run = rig.run(numbers(1).then(rig.echo()));
    run.instrument(tracing::info_span!("nightly"))
        .await
        .unwrap();
    assert!(lines.values()[0].starts_with("INFO nightly: steadline: retrying"));
}

#[tokio::test(start_paused = true)]
async fn a_healthy_run_says_nothing() {
    let (lines, _listening) = listen();
    let rig = Rig::default();
    rig.run(numbers(100).then(rig.echo().circuit_breaker(pause_after(1))))
        .await
        .unwrap();
    assert_eq!(lines.values(), [""; 0]);
}

#[tokio::test(start_paused = true)]
async fn a_long_wait_is_a_warning() {
    let (lines, _listening) = listen();
    let rig = Rig::new(Faults::new().fail([0], 1, Throttled(Some(secs(20)))));
    let echo = rig
        .echo()
        .item_retry(0)
        .on_item_failure(Skip)
        .rate_limit(Rate::per_minute(1));
    rig.run(numbers(1).then(echo)).await.unwrap();

    assert_eq!(rig.delays(EventKind::Wait), [secs(20), secs(40)]);
    assert_eq!(
        lines.values()[0],
        r#"WARN steadline: waiting node="echo" delay=20s"#
    );
}

const SECRET: &str = "hunter2";

#[source(on_item_failure = skip)]
async fn accounts(#[output] out: &mut Output<String>) -> io::Result<()> {
    out.reject(SECRET, format!("{SECRET} is malformed")).await?;
    Ok(out.send(SECRET.to_owned()).await?)
}

#[transform(item_retry = 1, node_restart = 1, circuit_breaker(failures = 3))]
async fn log_in(password: &str, panics: bool) -> anyhow::Result<u64> {
    assert!(!panics, "{password} is too short");
    let error = io::Error::new(io::ErrorKind::TimedOut, format!("no answer for {password}"));
    Err(anyhow::Error::new(error).context(format!("while trying {password}")))
}

#[tokio::test(start_paused = true)]
async fn no_item_or_text_of_an_error_is_in_an_event_a_report_or_our_errors() {
    for panics in [false, true] {
        let (lines, _listening) = listen();
        let rig = Rig::default();
        let error = rig
            .run(Pipeline::new(accounts()).then(log_in(panics)))
            .await
            .unwrap_err();

        let (report, events) = (error.report(), rig.seen.events.events());
        let ours = format!(
            "{error:#} {error:#?} {:?} {report} {report:?} {events:?}",
            error.error()
        );
        let reason = if panics {
            "reason=panicked"
        } else {
            "reason=timed out"
        };
        assert!(lines.values().last().unwrap().contains(reason));
        assert!(!(ours + &lines.values().concat()).contains(SECRET));
        // Whoever asks for the cause still gets it.
        assert!(format!("{:#}", anyhow::Error::new(error)).contains(SECRET));
    }
}

#[tokio::test(start_paused = true)]
async fn an_edge_reports_its_breaker_as_a_node_does() {
    let (lines, _listening) = listen();
    let policy = ReadPolicy::new().retries(0);
    let policy = policy.circuit_breaker(fail_after(1));
    let service = Faults::new().fail([0], 1, Transient);
    for _ in 0..2 {
        _ = policy.call(|| service.call(0, async {})).await;
        tokio::time::sleep(secs(1)).await;
    }
    assert_eq!(
        lines.values(),
        [
            r#"WARN steadline: breaker opened edge="edge" delay=1s"#,
            r#"INFO steadline: breaker is probing edge="edge""#,
            r#"INFO steadline: breaker closed edge="edge""#,
        ]
    );
}

#[edge(idempotent = true)]
async fn look_up(item: u64, service: &Faults) -> Result<(), Marked> {
    service.call(item, async {}).await
}

const OPENING: u64 = 99;

async fn connect(service: Faults) -> anyhow::Result<Faults> {
    look_up(OPENING, &service).await?;
    Ok(service)
}

#[transform]
async fn enrich(item: &u64, #[setup] service: &Faults, spawns: bool) -> anyhow::Result<u64> {
    let (item, service) = (*item, service.clone());
    let call = async move { look_up(item, &service).await };
    match spawns {
        true => steadline::spawn(call).await??,
        false => call.await?,
    }
    Ok(item)
}

#[tokio::test(start_paused = true)]
async fn an_edge_names_the_node_and_the_item_that_it_works_for() {
    for (concurrency, spawns) in [(1, false), (4, false), (4, true)] {
        let (lines, _listening) = listen();
        // An earlier run on this thread has left an item behind, which the opening is not for.
        Rig::default().run(numbers(9)).await.unwrap();
        let service = Faults::new()
            .latency(ms(10))
            .fail([OPENING, 11, 12], 1, Transient);
        let enrich = enrich(move || connect(service.clone()), spawns).concurrency(concurrency);
        Rig::default()
            .run(Pipeline::iter(10..14).then(enrich))
            .await
            .unwrap();

        let start = |line: &String| line.split(" attempt=").next().unwrap().to_owned();
        let mut lines: Vec<_> = lines.values().iter().map(start).collect();
        lines.sort();
        let expected = ["", " index=1", " index=2"].map(|index| {
            format!(r#"INFO steadline: retrying node="enrich" edge="look_up"{index}"#)
        });
        assert_eq!(lines, expected);
    }
}

#[derive(Debug, thiserror::Error, Classify)]
#[error("declared")]
enum Declared {
    SoldOut,
    Unknown(String),
}

#[derive(Debug, thiserror::Error)]
#[error("plain")]
enum Plain {
    Missing(String),
    Rejected { by: String },
    Closed,
}

#[derive(Debug, thiserror::Error)]
#[error("small")]
enum Small {
    NotFound,
    _Other,
}

#[derive(Debug, thiserror::Error)]
#[error("whole")]
struct Whole(String);

#[derive(thiserror::Error)]
#[error("by hand")]
struct ByHand(&'static str);

impl fmt::Debug for ByHand {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0)
    }
}

#[test]
fn an_unrecognised_error_is_named_by_its_variant_where_that_cannot_be_its_data() {
    let name = || "Alice".to_owned();
    let hidden = anyhow::Error::new(Declared::SoldOut).context(name());
    let cases = [
        (Failure::new(Declared::SoldOut), "Declared::SoldOut"),
        (Failure::new(Declared::Unknown(name())), "Declared::Unknown"),
        (Failure::new(hidden), "Declared::SoldOut"),
        (Failure::new(Plain::Missing(name())), "Plain::Missing"),
        (
            Failure::new(Plain::Rejected { by: name() }),
            "Plain::Rejected",
        ),
        (Failure::new(Small::NotFound), "Small::NotFound"),
        (Failure::new(Whole(name())), "Whole"),
        // These two look alike from outside.
        (Failure::new(Plain::Closed), "Plain"),
        (Failure::new(ByHand("Alice")), "ByHand"),
        (Failure::new(ByHand("Alice(\n")), "ByHand"),
    ];
    for (failure, path) in cases {
        assert_eq!(failure.verdict(), Verdict::Permanent);
        assert_eq!(
            failure.summary().to_string(),
            format!("behaviour::events::{path}")
        );
    }
    let text = Failure::new(anyhow::anyhow!(name()));
    assert_eq!(text.summary().to_string(), "an unrecognised error");
}
