//! The conformance suite passes a sound connector, and fails one that has any of the usual flaws.
//!
//! The connector is for a small HTTP service, which this file also plays.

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
use steadline::{
    BatchSink, Context, Failure, Job, Mark, Node, OnItemFailure, Output, Pipeline, ReadPolicy,
    Source, Summary, Verdict,
};
use steadline_connectors::Error;
use steadline_connectors::conformance::{
    self, BATCH, Backend, Fault, Http, Proxy, Readable, Row, Writable, suite,
};
use tokio::net::TcpListener;

suite!(sink for Service<SOUND>);
suite!(source for Service<SOUND>);

const SOUND: u8 = 0;
/// It adds rows where it should replace them.
const APPENDS: u8 = 1;
/// It takes a lost connection for the end of its work.
const SWALLOWS_ERRORS: u8 = 2;
/// It does not wait for its server.
const IMPATIENT: u8 = 3;
/// It takes a throttle for the fault of its rows.
const BLAMES_ROWS: u8 = 4;
/// One bad row costs its whole batch or page.
const DROPS_NEIGHBOURS: u8 = 5;
/// Its client retries too.
const TWO_LAYERS: u8 = 6;
/// It does not say that it has retried.
const UNMARKED: u8 = 7;
/// It resumes one row too far on.
const SKIPS_ON_RESUME: u8 = 8;
/// It reads from the beginning in each run.
const STARTS_OVER: u8 = 9;

macro_rules! fails {
    ($($test:ident: $side:ident::$check:ident, $flaw:ident, $words:literal;)*) => {$(
        #[test]
        #[should_panic(expected = $words)]
        fn $test() {
            conformance::$side::$check::<Service<$flaw>>();
        }
    )*};
}

fails! {
    a_repeated_insert_fails: sink::lost_reply, APPENDS, "rows are doubled";
    an_insert_that_ignores_a_resume_fails: sink::kills, APPENDS, "rows are doubled";
    a_write_that_is_lost_in_silence_fails: sink::outage, SWALLOWS_ERRORS, "rows are missing";
    a_read_that_ends_early_fails: source::lost_reply, SWALLOWS_ERRORS, "rows are missing";
    an_impatient_sink_fails: sink::outage, IMPATIENT, "but it failed";
    an_impatient_source_fails: source::throttle, IMPATIENT, "but it failed";
    blaming_rows_for_a_throttle_fails: sink::throttle, BLAMES_ROWS, "with 0 set aside";
    losing_a_batch_fails: sink::bad_row, DROPS_NEIGHBOURS, "with 1 set aside";
    losing_a_page_fails: source::bad_row, DROPS_NEIGHBOURS, "rows are missing";
    two_layers_in_a_sink_fail: sink::one_layer, TWO_LAYERS, "got 6 requests";
    two_layers_in_a_source_fail: source::one_layer, TWO_LAYERS, "got 6 requests";
    an_unmarked_error_fails: sink::one_layer, UNMARKED, "not marked as retried";
    a_resume_that_skips_fails: source::kills, SKIPS_ON_RESUME, "rows are missing";
    a_resume_that_starts_over_fails: source::kills, STARTS_OVER, "rows are doubled";
}

struct Service<const FLAW: u8> {
    rows: Arc<Mutex<Vec<Row>>>,
    proxy: Proxy,
}

fn answer(rows: &mut Vec<Row>, path: &str, body: &[u8]) -> Option<Vec<Row>> {
    if let Ok(first) = path[1..].parse() {
        return Some(rows.iter().skip(first).take(BATCH).cloned().collect());
    }
    let batch: Vec<Row> = serde_json::from_slice(body).ok()?;
    if batch.iter().any(Row::is_bad) {
        return None;
    } else if path == "/replace" {
        let ids = batch[0].id..=batch[batch.len() - 1].id;
        rows.retain(|row| !ids.contains(&row.id));
    }
    rows.extend(batch);
    Some(Vec::new())
}

async fn serve(listener: TcpListener, rows: Arc<Mutex<Vec<Row>>>) {
    while let Ok((stream, _)) = listener.accept().await {
        let rows = rows.clone();
        tokio::spawn(async move {
            let respond = async |request: Request<Incoming>| {
                let (head, body) = request.into_parts();
                let body = body.collect().await.unwrap_or_default().to_bytes();
                let answer = answer(&mut rows.lock().unwrap(), head.uri.path(), &body);
                let response = Response::builder().status(if answer.is_some() { 200 } else { 400 });
                let body = Full::new(Bytes::from(serde_json::to_vec(&answer).unwrap()));
                Ok::<_, Infallible>(response.body(body).unwrap())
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
            is_for_rows: |_| true,
            throttle: "429 Too Many Requests",
        };
        let proxy = Proxy::new(listener.local_addr().unwrap().port(), http).await;
        let rows = Arc::<Mutex<_>>::default();
        tokio::spawn(serve(listener, rows.clone()));
        Self { rows, proxy }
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

impl<const FLAW: u8> Writable for Service<FLAW> {
    fn write(rows: Pipeline<Row>, address: &str, retries: Option<u32>) -> Job {
        let sink = Node::batch_sink("service", BATCH, Client::new(FLAW, address, retries));
        let sink = sink.linger(Duration::from_secs(600));
        rows.to(sink.on_item_failure(OnItemFailure::Skip))
    }

    async fn stored(&self) -> Vec<Row> {
        self.rows.lock().unwrap().clone()
    }
}

impl<const FLAW: u8> Readable for Service<FLAW> {
    fn read(address: &str, retries: Option<u32>) -> Pipeline<Row> {
        let source = Node::source("service", Client::new(FLAW, address, retries));
        Pipeline::new(source.on_item_failure(OnItemFailure::Skip))
    }

    async fn fill(&self, rows: &[Row]) {
        *self.rows.lock().unwrap() = rows.to_vec();
    }
}

struct Client {
    flaw: u8,
    http: reqwest::Client,
    address: String,
    policy: ReadPolicy,
}

impl Client {
    fn new(flaw: u8, address: &str, retries: Option<u32>) -> Self {
        let retries = matches!(flaw, IMPATIENT | SWALLOWS_ERRORS)
            .then_some(0)
            .or(retries);
        let http = reqwest::Client::builder().no_proxy().tls_certs_only([]);
        Self {
            flaw,
            http: http.build().unwrap(),
            address: address.to_owned(),
            policy: ReadPolicy::new().retries(retries.unwrap_or(1000)),
        }
    }

    async fn send(&self, path: &str, rows: &[Row]) -> reqwest::Result<Vec<Row>> {
        let request = self.http.post(format!("{}/{path}", self.address));
        let response = request.json(rows).send().await?;
        response.error_for_status()?.json().await
    }

    async fn call(&self, path: &str, rows: &[Row]) -> Result<Vec<Row>, Failure> {
        let called = self.policy.call(|| async {
            match self.send(path, rows).await {
                Err(_) if self.flaw == TWO_LAYERS => Ok(self.send(path, rows).await?),
                Err(error) if self.flaw == BLAMES_ROWS => Ok(Err(error).permanent()?),
                result => Ok::<_, Failure>(result?),
            }
        });
        match called.await {
            Err(_) if self.flaw == SWALLOWS_ERRORS => Ok(Vec::new()),
            Err(_) if self.flaw == UNMARKED => Err(Error::new(Verdict::Transient, "down").into()),
            result => Ok(result?),
        }
    }
}

impl BatchSink for Client {
    type Item = Row;

    async fn write(&mut self, rows: &[Row], _: &Context) -> Result<(), Failure> {
        let path = match self.flaw {
            APPENDS => "add",
            _ => "replace",
        };
        let has_bad_row = rows.iter().any(Row::is_bad);
        if !has_bad_row || self.flaw == DROPS_NEIGHBOURS {
            return self.call(path, rows).await.map(drop);
        }
        let mut outcomes = Vec::new();
        for row in rows.chunks(1) {
            outcomes.push(self.call(path, row).await.map(drop));
        }
        Failure::per_item(outcomes)
    }
}

impl Source for Client {
    type Item = Row;
    type Raw = String;

    async fn read(&mut self, out: &mut Output<Row>) -> Result<(), Failure> {
        let mut out = out.positions::<usize>()?;
        let mut next = match (out.resume_after(), self.flaw) {
            (None, _) | (_, STARTS_OVER) => 0,
            (Some(last), SKIPS_ON_RESUME) => last + 2,
            (Some(last), _) => last + 1,
        };
        loop {
            let page = self.call(&next.to_string(), &[]).await?;
            if page.is_empty() {
                return Ok(());
            }
            let places = next..;
            next += page.len();
            for (row, place) in page.into_iter().zip(places) {
                if !row.is_bad() {
                    out.send(row, place).await?;
                    continue;
                }
                out.reject("", Summary::new("no text"), place).await?;
                if self.flaw == DROPS_NEIGHBOURS {
                    break;
                }
            }
        }
    }
}
