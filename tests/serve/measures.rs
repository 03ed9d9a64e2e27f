//! What the metrics say of a job in trouble.

use std::future::ready;
use std::io;

use steadline::testing::{Fault, Faults, Service};
use steadline::{Job, Output, Pipeline, Server, sink, source, transform};
use tokio::time::sleep;

use crate::support::*;

#[source]
async fn trickle(#[output] out: &mut Output<u64>) -> io::Result<()> {
    for item in 0.. {
        sleep(ms(30)).await;
        out.send(item).await?;
    }
    Ok(())
}

#[transform(blocking, concurrency = 2)]
fn crunch(item: &u64) -> u64 {
    *item
}

#[sink(batch = 1000, linger = "5s")]
fn bulk(_: &[u64]) {}

fn taking(millis: u64) -> Service {
    Service::new().latency(ms(millis)..=ms(millis))
}

fn slow_store() -> Faults {
    Faults::new().latency(ms(70))
}

fn bottlenecks(server: &Server) -> Vec<String> {
    let marked = scrape(server)
        .into_iter()
        .filter(|(_, value)| *value == 1.0);
    let node = |(series, _): (String, _)| {
        let rest = series.strip_prefix("steadline_bottleneck{node=\"")?;
        Some(rest.trim_end_matches("\"}").to_owned())
    };
    marked.filter_map(node).collect()
}

#[tokio::test(start_paused = true)]
async fn the_bottleneck_is_the_node_that_the_others_wait_for() {
    let endless = || Pipeline::iter(0..).map(|item| item);
    let [slow, lingering] = endless().broadcast();
    let slow_fetch = || fetch(taking(70)).concurrency(2);
    let cases: [(Job, _); 7] = [
        (endless().then(slow_fetch()).to(bulk()), "fetch"),
        (
            endless().then(slow_fetch().order_by(|_| 0)).to(bulk()),
            "fetch",
        ),
        (
            endless().then(fetch(taking(70))).to(store(slow_store())),
            "store",
        ),
        (endless().then(crunch()).to(store(slow_store())), "store"),
        (
            slow.to(store(slow_store())).and(lingering.to(bulk())),
            "store",
        ),
        // `fetch` always has calls in flight, and could make more.
        (
            Pipeline::new(trickle())
                .then(fetch(taking(70)).concurrency(8))
                .to(bulk()),
            "trickle",
        ),
        (
            Pipeline::new(trickle())
                .then(fetch(taking(70).outage(ms(0)..secs(99))))
                .to(bulk()),
            "fetch",
        ),
    ];
    let servers = cases.map(|(job, node)| (start(job), node));
    sleep(secs(8)).await;
    for (case, (server, node)) in servers.iter().enumerate() {
        assert_eq!(bottlenecks(server), [*node], "case {case}");
    }
}

#[tokio::test(start_paused = true)]
async fn one_stuck_item_shows_in_its_age_while_the_others_go_on() {
    let faults = Faults::new().latency(ms(10)).poison([100], Fault::Hang);
    let server = start(Pipeline::new(trickle()).to(store(faults).concurrency(4)));
    let oldest = || value(&server, r#"oldest_item_seconds{node="store"}"#).unwrap();
    let progress = || value(&server, r#"last_progress_timestamp_seconds{node="store"}"#);
    sleep(secs(2)).await;
    assert!(oldest() <= 0.1);

    // The item comes after three seconds.
    sleep(secs(61)).await;
    assert!((59.7..=60.0).contains(&oldest()), "{}", oldest());
    let earlier = progress();
    sleep(secs(1)).await;
    assert_ne!(progress(), earlier);
}

/// Sends an item every 30 ms, and revokes each of the first thousand.
#[source]
async fn revoking(#[output] out: &mut Output<u64>) -> io::Result<()> {
    let mut out = out.track(|_, _| ready(io::Result::Ok(())));
    for item in 0_u64.. {
        sleep(ms(30)).await;
        out.send(item, item, item).await?;
        out.revoker().revoke(|item| *item < 1000);
    }
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn revoked_items_do_not_make_later_ones_seem_older() {
    let store = store(slow_store()).concurrency(4);
    let server = start(Pipeline::new(revoking()).to(store));
    sleep(secs(90)).await;
    assert_eq!(
        value(&server, r#"skipped_total{node="store"}"#),
        Some(1000.0)
    );
    assert!(value(&server, r#"oldest_item_seconds{node="store"}"#).unwrap() < 1.0);
}

#[tokio::test(start_paused = true)]
async fn an_outage_shows_in_the_state_the_breaker_and_the_lack_of_progress() {
    let server = start(fetching(taking(50).outage(secs(1)..secs(60))));
    let of_fetch =
        |name: &str, label: &str| value(&server, &format!(r#"{name}{{node="fetch"{label}}}"#));
    let progress = || of_fetch("last_progress_timestamp_seconds", "");
    sleep(secs(30)).await;
    let earlier = progress();
    sleep(secs(10)).await;
    assert_eq!(progress(), earlier);
    assert_eq!(of_fetch("state", r#",state="paused""#), Some(1.0));
    assert_eq!(of_fetch("breaker", r#",state="closed""#), Some(0.0));
    assert!(of_fetch("oldest_item_seconds", "") > Some(38.0));

    sleep(secs(60)).await;
    assert_ne!(progress(), earlier);
    assert_eq!(of_fetch("state", r#",state="paused""#), Some(0.0));
    assert_eq!(of_fetch("breaker", r#",state="closed""#), Some(1.0));
    assert!(of_fetch("oldest_item_seconds", "") < Some(1.0));
}

#[tokio::test(start_paused = true)]
async fn ten_calls_a_second_are_timed() {
    for concurrency in [1, 50] {
        let faults = Faults::new().latency(ms(30));
        let fetch = fetch(taking(30)).concurrency(concurrency);
        let server = start(
            Pipeline::iter(0..)
                .then(fetch)
                .to(store(faults).concurrency(50)),
        );
        sleep(secs(60)).await;
        let read = |series| value(&server, series).unwrap();
        let calls = read(r#"call_seconds_count{node="fetch"}"#);
        assert!((500.0..=600.0).contains(&calls), "{calls}");
        assert_eq!(read(r#"call_seconds_bucket{node="fetch",le="0.025"}"#), 0.0);
        assert_eq!(
            read(r#"call_seconds_bucket{node="fetch",le="0.05"}"#),
            calls
        );
        assert!((read(r#"call_seconds_sum{node="fetch"}"#) / calls - 0.03).abs() < 1e-9);
    }
}

#[test]
fn the_manual_lists_every_metric() {
    let mut job = fetching(Service::new());
    let text = get(&serve(&mut job), "/metrics").body;
    let served = text
        .lines()
        .filter_map(|it| it.strip_prefix("# TYPE steadline_"));
    let served: Vec<_> = served.map(|it| it.split_once(' ').unwrap().0).collect();
    let table = MANUAL.split_once("| Metric |").unwrap().1.lines().skip(2);
    let cells = table.map_while(|row| row.split('|').nth(1));
    let listed: Vec<_> = cells
        .flat_map(|it| it.split('`').skip(1).step_by(2))
        .collect();
    assert_eq!(listed, served);
}
