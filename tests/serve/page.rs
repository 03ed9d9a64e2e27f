//! The live page in a browser, on the real clock. The test changes the service and waits for the page.

use std::sync::{Arc, Mutex};

use serde_json::json;
use steadline::testing::{Faults, Limit, Service};
use steadline::{DeadLetter, Mark, Pipeline, Summary, Verdict, aggregate, sink, transform};
use tokio::runtime::Runtime;
use tokio::sync::oneshot;

use crate::browser::Browser;
use crate::support::*;

type Changing = Arc<Mutex<Service>>;

#[transform(concurrency = 8, circuit_breaker(when_open = pause, open_for = "1s", max_pause = "1h"))]
async fn geocode(item: &u64, service: &Changing) -> anyhow::Result<u64> {
    let service = service.lock().unwrap().clone();
    match service.call().await {
        Err(error) if error.verdict() == Verdict::Throttled(None) => Err(error)?,
        Err(_) => Err(Summary::new("HTTP 503")).transient()?,
        Ok(()) if item % 100 == 50 => Err(Summary::new("HTTP 404"))?,
        Ok(()) => Ok(*item),
    }
}

#[sink]
fn review(_: DeadLetter<u64>) {}

fn healthy() -> Service {
    Service::new().latency(ms(30)..=ms(50))
}

/// Checks the layout in a narrow window and in a wide one, and ends in the wide one.
fn look(browser: &Browser, name: &str) {
    for (size, width, height, direction) in [
        ("narrow", 390, 1900, "down"),
        ("wide", 1200, 1000, "across"),
    ] {
        browser.resize(width, height);
        browser.wait_for(&format!("#graph.{direction}"), "");
        let fits = "document.documentElement.scrollWidth <= innerWidth";
        assert_eq!(browser.evaluate(fits), true, "{name} in a {size} window");
        browser.screenshot(&format!("{name}-{size}"));
    }
}

#[test]
#[ignore = "needs Chromium; run tests/services chromium"]
fn the_page_follows_a_job_through_an_outage_and_a_throttle() {
    let (runtime, (stop, stopped)) = (Runtime::new().unwrap(), oneshot::channel::<()>());
    let _entered = runtime.enter();
    let service = Arc::new(Mutex::new(healthy()));
    let change = |to| *service.lock().unwrap() = to;
    let mut job = Pipeline::iter(0..1_000_000)
        .then(geocode(service.clone()).dead_letters(review()))
        .to(store(Faults::new()));
    let (server, control) = (serve(&mut job), job.control());
    let browser = Browser::open(server.address());
    browser.wait_for("#headline", "Starting");

    let run = runtime.spawn(job.run_until(stopped, secs(600)));
    browser.wait_for("#headline", "geocode is the bottleneck");
    browser.wait_for("#advice", "A call takes about");
    browser.wait_for(
        "#events li",
        "geocode dead-lettered an item permanent: HTTP 404",
    );
    browser.wait_for("#throughput .legend", "store");
    assert_eq!(
        browser.texts(".node h3"),
        ["iter", "geocode", "review", "store"]
    );
    assert_eq!(browser.texts(".link").len(), 3);
    assert_eq!(browser.texts("#pace .line").len(), 0);

    change(healthy().outage(secs(0)..secs(9999)));
    browser.wait_for("#headline", "geocode is waiting out an outage");
    browser.wait_for("#advice", "transient: HTTP 503");
    browser.wait_for(".bottleneck[data-state=paused] h3", "geocode");
    browser.wait_for(".node[data-state=blocked] h3", "iter");
    browser.wait_for("#throughput rect[data-state=paused]", "");
    browser.wait_for("#failures .legend", "geocode: to retry");
    browser.wait_for("#graph", "oldest item");
    look(&browser, "outage");

    change(healthy().limit(Limit::token_bucket(20.0, 5)));
    browser.wait_for("#headline", "geocode is throttled");
    browser.wait_for(".bottleneck[data-state=throttled]", "paced at");
    browser.wait_for("#pace .legend", "geocode");
    browser.wait_for("#pace rect[data-state=throttled]", "");
    look(&browser, "throttle");

    control.pause();
    browser.wait_for("#headline", "The job has been paused");
    browser.wait_for(".node[data-state=paused]:not(.bottleneck) h3", "geocode");
    browser.screenshot("paused");

    control.resume();
    change(healthy());
    drop(stop);
    runtime.block_on(run).unwrap().unwrap();
    browser.wait_for("#headline", "Stopped");
    assert_eq!(browser.log(), json!([]));
    let elsewhere =
        "performance.getEntriesByType('resource').filter(it => !it.name.startsWith(origin))";
    assert_eq!(browser.evaluate(elsewhere), json!([]));
}

#[aggregate(count = 10)]
fn total(item: &u64, sum: &mut u64) {
    *sum += item;
}

#[test]
#[ignore = "needs Chromium; run tests/services chromium"]
fn names_stay_text_in_a_graph_with_branches_and_a_job_that_has_gone_is_noticed() {
    let runtime = Runtime::new().unwrap();
    let _entered = runtime.enter();
    let geocode = geocode(Arc::new(Mutex::new(healthy()))).name(MARKUP);
    let located = Pipeline::iter(0..).then(geocode.dead_letters(review()));
    let [rows, sums] = located.merge(Pipeline::iter(0..5)).broadcast();
    let sums = sums.aggregate(|_| (), total()).discard();
    let mut job = rows.to(store(Faults::new())).and(sums);
    let browser = Browser::open(serve(&mut job).address());
    let run = runtime.spawn(job.run());

    for selector in [
        "#headline",
        ".node h3",
        ".legend li",
        "#nodes td",
        "#events b",
    ] {
        browser.wait_for(selector, MARKUP);
    }
    assert_eq!(browser.texts("img, body script"), [""; 0]);
    assert_eq!(browser.texts(".link").len(), 8);
    let places =
        "new Set([...document.querySelectorAll('.node')].map(it => it.style.gridArea)).size";
    assert_eq!(browser.evaluate(places), 9);
    for (name, width) in [("branches-narrow", 390), ("branches-wide", 1320)] {
        browser.resize(width, 1400);
        browser.screenshot(name);
    }
    assert_eq!(browser.log(), json!([]));

    run.abort();
    browser.wait_for("#headline", "The job cannot be reached");
}
