//! `/metrics` and the manual's alert rules against Prometheus's own `promtool`, and the manual's
//! walk-throughs against a shell.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::process::Command;

use serde_json::json;
use steadline::Verdict::*;
use steadline::testing::{Fault, Faults, Limit, Service};
use steadline::{DeadLetter, Job, OnItemFailure, Pipeline, Server, sink};
use tokio::time::sleep;

use crate::support::*;

fn shell(command: &str, folder: &Path) -> String {
    let mut shell = Command::new("sh");
    shell.args(["-c", command]).current_dir(folder);
    let output = shell.env("no_proxy", "*").output().unwrap();
    let [printed, errors] = [output.stdout, output.stderr].map(|it| String::from_utf8(it).unwrap());
    assert!(output.status.success(), "{command}: {printed}{errors}");
    printed
}

/// The first block in this language under this heading of the manual.
fn block(heading: &str, language: &str) -> &'static str {
    let section = MANUAL.split_once(&format!("# {heading}\n")).unwrap().1;
    let rest = section.split_once(&format!("```{language}\n")).unwrap().1;
    rest.split_once("```").unwrap().0
}

fn service() -> Service {
    Service::new().latency(ms(20)..=ms(60))
}

#[tokio::test(start_paused = true)]
#[ignore = "needs promtool; run tests/services prometheus"]
async fn promtool_parses_every_metric_and_finds_no_fault() {
    let limited = service().limit(Limit::token_bucket(100.0, 10));
    let fetch = fetch(limited.brownout(secs(0)..secs(99), 0.1)).name(MARKUP);
    let store = store(Faults::new().poison([3], Permanent)).on_item_failure(OnItemFailure::Skip);
    let server = start(Pipeline::iter(0..10_000).then(fetch).to(store));
    sleep(secs(20)).await;

    let (text, folder) = (get(&server, "/metrics").body, tempfile::tempdir().unwrap());
    for name in text
        .lines()
        .filter_map(|it| it.strip_prefix("# TYPE ")?.split(' ').next())
    {
        assert!(text.contains(&format!("\n{name}")), "{name} has no sample");
    }
    assert!(text.contains(r#"{node="<img src=x onerror=alert(1)>\"\\\n</script>"}"#));
    fs::write(folder.path().join("metrics"), text).unwrap();
    shell("promtool check metrics <metrics", folder.path());
}

#[sink]
fn review(_: DeadLetter<u64>) {}

/// Scrapes `job` each minute, and has `promtool` confirm that only `alert` fires after the last.
async fn assert_alert(job: Job, minutes: u32, alert: Option<&str>) {
    let (server, mut scrapes) = (start(job), BTreeMap::<_, Vec<_>>::new());
    for minute in 0..=minutes as usize {
        for (series, value) in scrape(&server) {
            let values = scrapes.entry(series).or_default();
            values.resize(minute, "_".to_owned());
            values.push(value.to_string());
        }
        sleep(secs(60)).await;
    }
    let series =
        |(series, values): (_, Vec<_>)| json!({ "series": series, "values": values.join(" ") });
    let firing = alert.map(|it| json!({ "labels": format!("{{alertname=\"{it}\"}}"), "value": 1 }));
    let test = json!({
        "interval": "1m",
        "input_series": Vec::from_iter(scrapes.into_iter().map(series)),
        "promql_expr_test": [{
            "expr": "group by (alertname) (ALERTS{alertstate=\"firing\"})",
            "eval_time": format!("{minutes}m"),
            "exp_samples": Vec::from_iter(firing),
        }],
    });
    let folder = tempfile::tempdir().unwrap();
    let tests = json!({ "rule_files": ["rules.yml"], "tests": [test] });
    fs::write(folder.path().join("tests.yml"), tests.to_string()).unwrap();
    fs::write(folder.path().join("rules.yml"), block("Alerts", "yaml")).unwrap();
    shell("promtool test rules tests.yml", folder.path());
}

#[tokio::test(start_paused = true)]
#[ignore = "needs promtool; run tests/services prometheus"]
async fn each_alert_of_the_manual_fires_for_its_own_trouble() {
    let limited = || service().limit(Limit::token_bucket(2.0, 2));
    let storing = |faults: Faults| {
        let store = store(faults.latency(secs(1))).concurrency(2);
        Pipeline::iter(0..).to(store.dead_letters(review()))
    };
    tokio::join!(
        assert_alert(storing(Faults::new().poison([9], Permanent)), 20, None),
        assert_alert(fetching(limited()), 20, None),
        assert_alert(
            fetching(limited().outage(secs(30)..secs(999))),
            4,
            Some("SteadlinePaused")
        ),
        assert_alert(
            storing(Faults::new().poison([9], Fault::Hang)),
            20,
            Some("SteadlineStuck")
        ),
        assert_alert(
            storing(Faults::new().randomly(0.1, 1, Permanent)),
            20,
            Some("SteadlineDeadLetters")
        ),
        assert_alert(
            storing(Faults::new().poison([9], Unknown)),
            20,
            Some("SteadlineWriteInDoubt")
        ),
    );
}

/// Runs the commands under `heading`. Their output must be the manual's, whose numbers are rough.
fn follow(heading: &str, server: &Server) {
    let steps = block(heading, "text").replace("127.0.0.1:9090", &server.address().to_string());
    assert!(steps.starts_with("$ "));
    for step in steps.split("$ ").skip(1) {
        let (command, expected) = step.split_once('\n').unwrap();
        let printed = shell(command, Path::new("."));
        let agree =
            |(printed, expected): (&str, &str)| match [printed, expected].map(str::parse::<f64>) {
                [Ok(printed), Ok(expected)] => (printed - expected).abs() <= expected / 4.0,
                _ => printed == expected,
            };
        let words = [&*printed, expected].map(|it| Vec::from_iter(it.split_whitespace()));
        let mut pairs = words[0].iter().copied().zip(words[1].iter().copied());
        assert!(
            words[0].len() == words[1].len() && pairs.all(agree),
            "{command}\n{printed}"
        );
    }
}

#[tokio::test(start_paused = true)]
#[ignore = "needs curl; run tests/services prometheus"]
async fn why_is_it_slow() {
    let server = start(fetching(service().limit(Limit::token_bucket(100.0, 10))));
    sleep(secs(60)).await;
    follow("Why is it slow?", &server);
}

#[tokio::test(start_paused = true)]
#[ignore = "needs curl; run tests/services prometheus"]
async fn is_it_alive() {
    let server = start(fetching(service().outage(secs(1)..secs(999))));
    sleep(secs(91)).await;
    follow("Is it alive?", &server);
}
