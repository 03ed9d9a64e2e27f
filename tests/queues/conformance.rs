//! The manual's adapter passes the suite, and fails it once its service has any of the usual flaws.

use std::convert::Infallible;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Request, Response};
use hyper_util::rt::TokioIo;
use serde_json::{Value, from_slice, json};
use steadline_connectors::broker::Message;
use steadline_connectors::conformance::{self, Backend, Fault, Http, Proxy, Queued, suite};
use steadline_connectors::queue::{Inbox, Outbox, Queue};
use tokio::net::TcpListener;
use tokio::time::sleep;

use crate::adapter::Jobs;
use crate::model::Model;

suite!(queue for Service<SOUND>);

#[test]
fn the_manual_shows_this_adapter_in_under_50_lines() {
    let adapter = include_str!("adapter.rs");
    let manual = std::fs::read_to_string("../docs/guides/writing-a-connector.md").unwrap();
    assert!(manual.contains(&format!("```rust\n{adapter}")));
    assert!(adapter.lines().count() < 50);
}

const LEASE: Duration = Duration::from_secs(2);

const SOUND: u8 = 0;
const NEVER_RELEASES: u8 = 1;
const NEVER_EXTENDS: u8 = 2;
/// It gives a message a new id at each delivery.
const RENAMES: u8 = 3;
const IGNORES_ROOM: u8 = 4;
const DROPS_A_MESSAGE: u8 = 5;
/// Its client sends a request again if it fails.
const TWO_LAYERS: u8 = 6;

macro_rules! fails {
    ($($test:ident: $check:ident, $flaw:ident, $words:literal;)*) => {$(
        #[test]
        #[should_panic(expected = $words)]
        fn $test() {
            conformance::queue::$check::<Service<$flaw>>();
        }
    )*};
}

fails! {
    a_release_that_does_nothing_fails: release, NEVER_RELEASES, "only when its lease had ended";
    an_extension_that_does_nothing_fails: extend, NEVER_EXTENDS, "though its lease had been extended";
    an_id_that_does_not_last_fails: redelivery, RENAMES, "rows are doubled";
    taking_too_many_fails: release, IGNORES_ROOM, "more than it had room for";
    a_send_that_loses_a_message_fails: undisturbed, DROPS_A_MESSAGE, "rows were sent, and";
    two_layers_fail: one_layer, TWO_LAYERS, "got 6 requests";
}

struct Service<const FLAW: u8> {
    model: Arc<Mutex<Model>>,
    proxy: Proxy,
}

fn answer(flaw: u8, model: &mut Model, verb: &str, body: &[u8]) -> serde_json::Result<Value> {
    match verb {
        "/send" => {
            let messages = from_slice::<Vec<Message>>(body)?.into_iter();
            (messages.skip((flaw == DROPS_A_MESSAGE).into())).for_each(|it| model.send(it));
        }
        "/receive" => {
            let (room, lease): (usize, _) = from_slice(body)?;
            let mut lot = model.receive(room + usize::from(flaw == IGNORES_ROOM), lease);
            for (receipt, message, _) in lot.iter_mut().filter(|_| flaw == RENAMES) {
                message.id = Some(receipt.to_string());
            }
            return Ok(json!(lot));
        }
        "/delete" => model.delete(&from_slice::<Vec<u64>>(body)?),
        _ => {
            let (receipts, time): (Vec<u64>, _) = from_slice(body)?;
            match (verb, flaw) {
                ("/release", NEVER_RELEASES) => {}
                ("/release", _) => drop(model.hide(&receipts, time)),
                (_, NEVER_EXTENDS) => return Ok(json!(vec![time; receipts.len()])),
                _ => return Ok(json!(model.hide(&receipts, time))),
            }
        }
    }
    Ok(Value::Null)
}

async fn serve(flaw: u8, listener: TcpListener, model: Arc<Mutex<Model>>) {
    while let Ok((stream, _)) = listener.accept().await {
        let model = model.clone();
        tokio::spawn(async move {
            let respond = async |request: Request<Incoming>| {
                let (head, body) = request.into_parts();
                let body = body.collect().await.unwrap_or_default().to_bytes();
                let answer = answer(flaw, &mut model.lock().unwrap(), head.uri.path(), &body);
                let answer = answer.unwrap_or_default();
                if answer == json!([]) {
                    sleep(Duration::from_millis(20)).await;
                }
                Ok::<_, Infallible>(Response::new(Full::new(Bytes::from(answer.to_string()))))
            };
            let service = service_fn(respond);
            (http1::Builder::new().serve_connection(TokioIo::new(stream), service)).await
        });
    }
}

impl<const FLAW: u8> Backend for Service<FLAW> {
    const OUTAGE: Duration = Duration::from_millis(300);

    async fn create() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let http = Http {
            is_for_rows: |head| head.contains("/send") || head.contains("/receive"),
            throttle: "429 Too Many Requests",
        };
        let proxy = Proxy::new(listener.local_addr().unwrap().port(), http).await;
        let model = Arc::<Mutex<_>>::default();
        tokio::spawn(serve(FLAW, listener, model.clone()));
        Self { model, proxy }
    }

    fn address(&self) -> String {
        format!("http://127.0.0.1:{}", self.proxy.port())
    }

    async fn set_fault(&self, fault: Option<Fault>) {
        self.proxy.set_fault(fault);
    }

    async fn faults_met(&self) -> Option<usize> {
        Some(self.proxy.faults_met())
    }
}

impl<const FLAW: u8> Queued for Service<FLAW> {
    const LEASE: Option<Duration> = Some(LEASE);

    fn queue(address: &str) -> Queue<impl Inbox + Outbox + use<FLAW>> {
        let retry = reqwest::retry::for_host("127.0.0.1").no_budget();
        let retry = retry.max_retries_per_request((FLAW == TWO_LAYERS).into());
        let retry = retry.classify_fn(|it| match it.status().is_some_and(|it| it.is_success()) {
            true => it.success(),
            false => it.retryable(),
        });
        let client = reqwest::Client::builder().no_proxy().retry(retry);
        let jobs = Jobs {
            client: client.build().unwrap(),
            url: address.to_owned(),
            lease: LEASE,
        };
        Queue::new("jobs", jobs)
    }

    async fn count(&self) -> usize {
        self.model.lock().unwrap().jobs.len()
    }
}
