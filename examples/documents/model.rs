//! A mock of a model's API. A word is a token, and a request is a JSON list of texts.

use std::collections::{HashSet, VecDeque};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Request, Response, StatusCode};
use hyper_util::rt::TokioIo;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use steadline::Rate;
use tokio::net::TcpListener;

/// A real API counts by the minute. This one is quicker to watch.
const PERIOD: Duration = Duration::from_secs(5);
const LIMITS: [u32; 2] = [2000, 150_000];
pub(crate) const REQUESTS: Rate = Rate::new(LIMITS[0], PERIOD);
pub(crate) const TOKENS: Rate = Rate::new(LIMITS[1], PERIOD);

#[derive(Serialize, Deserialize)]
pub(crate) struct Answer {
    pub(crate) tokens: u64,
    /// What the model wrote, which is usually JSON.
    pub(crate) content: String,
}

#[derive(Clone, Default)]
pub(crate) struct Model(Arc<Mutex<Account>>);

#[derive(Default)]
pub(crate) struct Account {
    credit: Option<u64>,
    /// The times and the tokens of the last period's requests.
    recent: VecDeque<(Instant, u64)>,
    first_request: Option<Instant>,
    /// Each task and text that has had a good answer.
    answered: HashSet<(String, String)>,
    pub(crate) requests: u64,
    pub(crate) tokens: u64,
    pub(crate) throttled: u64,
    /// The requests with a text that had had a good answer.
    pub(crate) repeats: u64,
}

pub(crate) fn tokens(text: &str) -> u64 {
    text.split_whitespace().count() as u64
}

pub(crate) fn vector(text: &str) -> Vec<f32> {
    vec![tokens(text) as f32, text.len() as f32 / 7.0]
}

impl Model {
    pub(crate) fn account(&self) -> MutexGuard<'_, Account> {
        self.0.lock().expect("the mock does not panic")
    }

    pub(crate) fn set_credit(&self, tokens: Option<u64>) {
        self.account().credit = tokens;
    }

    pub(crate) fn summary(&self) -> String {
        let it = self.account();
        let time = it
            .first_request
            .zip(it.recent.back())
            .map(|(first, last)| last.0 - first);
        let periods = time.unwrap_or(PERIOD).div_duration_f64(PERIOD);
        let share = |used, limit| 100.0 * used as f64 / periods / f64::from(limit);
        format!(
            "the model served {} requests ({:.0}% of its limit) and {} tokens ({:.0}%); {} were throttled, and {} were repeats",
            it.requests,
            share(it.requests, LIMITS[0]),
            it.tokens,
            share(it.tokens, LIMITS[1]),
            it.throttled,
            it.repeats,
        )
    }

    /// Returns its URL.
    pub(crate) async fn serve(&self) -> std::io::Result<String> {
        let (listener, model) = (TcpListener::bind("127.0.0.1:0").await?, self.clone());
        let url = format!("http://{}", listener.local_addr()?);
        tokio::spawn(async move {
            while let Ok((socket, _)) = listener.accept().await {
                let model = model.clone();
                let respond = service_fn(move |request| model.clone().respond(request));
                tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(socket), respond));
            }
        });
        Ok(url)
    }

    async fn respond(self, request: Request<Incoming>) -> anyhow::Result<Response<String>> {
        let task = request.uri().path().to_owned();
        let texts = serde_json::from_slice(&request.collect().await?.to_bytes())?;
        let answer = self.account().answer(&task, texts);
        tokio::time::sleep(Duration::from_millis(fastrand::u64(10..30))).await;
        Ok(match answer {
            Ok(answer) => Response::new(serde_json::to_string(&answer)?),
            Err(status) => Response::builder().status(status).body(String::new())?,
        })
    }
}

impl Account {
    fn answer(&mut self, task: &str, texts: Vec<String>) -> Result<Answer, StatusCode> {
        let (now, tokens) = (Instant::now(), texts.iter().map(|it| tokens(it)).sum());
        while self.recent.pop_front_if(|it| now - it.0 > PERIOD).is_some() {}
        let used: u64 = self.recent.iter().map(|it| it.1).sum();
        if self.credit.is_some_and(|credit| self.tokens >= credit) {
            return Err(StatusCode::PAYMENT_REQUIRED);
        } else if self.recent.len() >= LIMITS[0] as usize || used + tokens > LIMITS[1].into() {
            self.throttled += 1;
            return Err(StatusCode::TOO_MANY_REQUESTS);
        } else if tokens == 0 {
            return Err(StatusCode::BAD_REQUEST);
        }
        self.first_request.get_or_insert(now);
        self.recent.push_back((now, tokens));
        (self.requests, self.tokens) = (self.requests + 1, self.tokens + tokens);

        let result = |text: &String| match task {
            "/embed" => json!(vector(text)),
            _ => json!(text.split_whitespace().nth(1)),
        };
        let mut content = Value::from_iter(texts.iter().map(result)).to_string();
        if fastrand::f64() < 0.02 {
            content.insert_str(0, "Here is the JSON: ");
        } else {
            let is_new = |text| self.answered.insert((task.to_owned(), text));
            let repeated = texts
                .into_iter()
                .map(is_new)
                .filter(|is_new| !is_new)
                .count();
            self.repeats += u64::from(repeated > 0);
        }
        Ok(Answer { tokens, content })
    }
}
