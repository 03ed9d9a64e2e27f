//! A node with dead letters and no tuning throws no good item away, through either client.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::future::{join_all, try_join};
use steadline::testing::{Limit, Service};
use steadline::{DeadLetter, Pipeline, Report, RunError, RunErrorKind, sink, transform};
use steadline_connectors::http::Client;
use tokio::time::sleep;

use crate::server::{Seen, Server, ok, status};
use crate::simulated::refusal;

#[derive(Debug)]
enum Caller {
    Reqwest(reqwest::Client),
    Ours(Client),
}

/// Each with its defaults.
fn callers() -> [Caller; 2] {
    [
        Caller::Reqwest(reqwest::Client::builder().no_proxy().build().unwrap()),
        Caller::Ours(Client::builder().no_proxy().build().unwrap()),
    ]
}

#[transform(concurrency = auto, on_item_failure = dead_letter)]
async fn get(url: &str, caller: &Caller) -> anyhow::Result<()> {
    match caller {
        Caller::Reqwest(client) => _ = client.get(url).send().await?.error_for_status()?,
        Caller::Ours(client) => _ = client.get(url).send().await?,
    }
    Ok(())
}

#[sink]
async fn review(letter: &DeadLetter<String>, letters: &Arc<Mutex<Vec<u64>>>) {
    letters.lock().unwrap().push(letter.index);
}

/// Asks for `items` pages, and fails the test if any is set aside.
async fn job(server: &Server, caller: Caller, copy: u8, items: u32) -> Result<Report, RunError> {
    let letters = Arc::new(Mutex::new(Vec::new()));
    let urls = Vec::from_iter((0..items).map(|item| server.url(&format!("/{copy}?item={item}"))));
    let node = get(caller).dead_letters(review(letters.clone()));
    let result = Pipeline::iter(urls).then(node).discard().run().await;
    assert_eq!(*letters.lock().unwrap(), [0; 0], "{result:?}");
    result
}

async fn loses_nothing(service: impl Fn() -> Service) {
    let each = callers().map(async |caller| {
        let service = service();
        let behind = service.clone();
        let server = Server::new(move |_, _| refusal(&behind).unwrap_or(ok(""))).await;
        let report = job(&server, caller, 0, 300).await.unwrap();
        assert_eq!(report.node("get").unwrap().delivered, 300);
        assert!(service.calls() > 300, "the service refused nothing");
    });
    join_all(each).await;
}

#[tokio::test]
async fn a_bare_429_costs_no_item() {
    loses_nothing(|| Service::new().limit(Limit::token_bucket(60.0, 5))).await;
}

#[tokio::test]
async fn a_429_that_names_a_wait_costs_no_item() {
    let window = || Limit::fixed_window(80, Duration::from_secs(2)).naming_the_wait();
    loses_nothing(|| Service::new().limit(window())).await;
}

#[tokio::test]
async fn an_outage_that_outlasts_the_retries_costs_no_item() {
    loses_nothing(|| Service::new().outage(Duration::ZERO..Duration::from_secs(6))).await;
}

#[transform(concurrency = 8, on_item_failure = dead_letter)]
async fn number(url: &str, client: &Client) -> anyhow::Result<u32> {
    Ok(client.get(url).send().await?.json()?)
}

#[tokio::test]
async fn a_maintenance_page_in_a_200_costs_no_item() {
    let server = Server::new(|seen, count| match count {
        10..30 => ok("<html>Back soon</html>"),
        _ if seen.target == "/40" => ok(r#""forty""#),
        _ => ok(&seen.target[1..]),
    });
    let (server, letters) = (server.await, Arc::new(Mutex::new(Vec::new())));
    let urls = Vec::from_iter((0..60).map(|item| server.url(&format!("/{item}"))));
    let node = number(crate::client()).dead_letters(review(letters.clone()));
    let numbers = Pipeline::iter(urls).then(node).collect().await.unwrap();
    assert_eq!(numbers, Vec::from_iter((0..40).chain(41..60)));
    assert_eq!(*letters.lock().unwrap(), [40]);
}

#[tokio::test]
async fn a_closed_account_fails_the_run_and_costs_no_item() {
    for (code, kind) in [
        (402, RunErrorKind::Failed),
        (403, RunErrorKind::TooManyFailures),
    ] {
        for caller in callers() {
            let server = Server::script([status(code)]).await;
            let error = job(&server, caller, 0, 1000).await.unwrap_err();
            assert_eq!(error.kind(), kind, "{error}");
            assert!(
                error.to_string().contains(&format!("HTTP {code}")),
                "{error}"
            );
        }
    }
}

#[tokio::test]
async fn two_copies_that_share_a_limit_each_get_a_fair_part() {
    let pairs = callers().into_iter().zip(callers());
    let each = pairs.map(async |(first, second)| {
        let service = Service::new().limit(Limit::token_bucket(100.0, 10));
        let served = Arc::new(Mutex::new(Vec::new()));
        let log = served.clone();
        let serve = move |seen: &Seen, _| {
            refusal(&service).unwrap_or_else(|| {
                log.lock().unwrap().push(seen.target.starts_with("/1"));
                ok("")
            })
        };
        let server = Server::new(serve).await;
        let late = async {
            sleep(Duration::from_secs(1)).await;
            job(&server, second, 1, 3000).await
        };
        let enough = async {
            while served.lock().unwrap().len() < 2000 {
                sleep(Duration::from_millis(50)).await;
            }
        };
        tokio::select! {
            ended = try_join(job(&server, first, 0, 3000), late) => panic!("{ended:?}"),
            () = enough => {}
        }

        // The parts drift towards each other, and a few seconds can be lopsided.
        let served = served.lock().unwrap();
        let to_the_late_one = served[500..2000].iter().filter(|late| **late).count();
        assert!(
            (150..=1350).contains(&to_the_late_one),
            "{to_the_late_one} of 1,500"
        );
    });
    join_all(each).await;
}
