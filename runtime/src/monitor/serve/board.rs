//! What the run has last shown of itself, and the answer to each request from that.

use std::time::{Duration, Instant};

use hyper::header::{
    ALLOW, CACHE_CONTROL, CONTENT_SECURITY_POLICY, CONTENT_TYPE, X_CONTENT_TYPE_OPTIONS,
};
use hyper::{Method, Request, Response, StatusCode};
use serde_json::{Value, json};

use super::live::Live;
use super::prometheus::Exposition;
use crate::identity::Identity;
use crate::monitor::vitals::Tracker;
use crate::run::{Phase, Report, Snapshot};

/// A run shows itself ten times a second. After this long without, something blocks its runtime.
const SILENCE: Duration = Duration::from_secs(10);

const TEXT: &str = "text/plain; charset=utf-8";
const JSON: &str = "application/json";
const ONLY_OUR_FILES: &str =
    "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src data:";

pub(super) struct Board {
    /// Tells the page when another run has taken over the address.
    run: String,
    phase: Phase,
    shown: Option<Instant>,
    report: Report,
    tracker: Tracker,
    metrics: Exposition,
    live: Live,
}

impl Board {
    pub(super) fn new() -> Self {
        Self {
            run: Identity::random().low_bits().to_string(),
            phase: Phase::Starting,
            shown: None,
            report: Report::default(),
            tracker: Tracker::default(),
            metrics: Exposition::default(),
            live: Live::default(),
        }
    }

    pub(super) fn update(&mut self, snapshot: &Snapshot) {
        let nodes = self.tracker.update(snapshot);
        self.metrics.update(&nodes);
        self.live.update(&nodes, snapshot.report.elapsed());
        (self.phase, self.report) = (snapshot.phase.clone(), snapshot.report.clone());
        self.shown = Some(Instant::now());
    }

    /// The run will show no more.
    pub(super) fn close(&mut self) {
        if !matches!(
            self.phase,
            Phase::Stopped | Phase::Finished | Phase::Failed(_)
        ) {
            self.phase = Phase::Failed("the run was refused or dropped".into());
        }
    }

    fn status(&self, now: Instant) -> &'static str {
        match self.phase {
            Phase::Finished => "finished",
            Phase::Stopped => "stopped",
            Phase::Failed(_) => "failed",
            _ if self.shown.is_some_and(|it| now - it > SILENCE) => "unresponsive",
            Phase::Starting => "starting",
            Phase::Running => "running",
            Phase::Paused => "paused",
            Phase::Stopping => "stopping",
        }
    }

    pub(super) fn answer<B>(&self, request: &Request<B>, now: Instant) -> Response<String> {
        let status = self.status(now);
        let check = |passes| match passes {
            true => respond(StatusCode::OK, TEXT, format!("{status}\n")),
            false => respond(StatusCode::SERVICE_UNAVAILABLE, TEXT, format!("{status}\n")),
        };
        let found = |kind, body: &dyn ToString| respond(StatusCode::OK, kind, body.to_string());
        match request.uri().path() {
            _ if !matches!(*request.method(), Method::GET | Method::HEAD) => {
                respond(StatusCode::METHOD_NOT_ALLOWED, TEXT, "read-only\n".into())
            }
            "/healthz" => check(!matches!(status, "failed" | "unresponsive")),
            "/readyz" => check(matches!(status, "running" | "paused")),
            "/metrics" => found("text/plain; version=0.0.4; charset=utf-8", &self.metrics),
            "/report.json" => found(JSON, &json!(self.report)),
            "/live.json" => found(JSON, &self.live(status, request.uri().query())),
            "/" => found("text/html; charset=utf-8", &include_str!("page/index.html")),
            "/page.css" => found("text/css", &include_str!("page/page.css")),
            "/page.js" => found("text/javascript", &include_str!("page/page.js")),
            "/graph.js" => found("text/javascript", &include_str!("page/graph.js")),
            "/chart.js" => found("text/javascript", &include_str!("page/chart.js")),
            "/parts.js" => found("text/javascript", &include_str!("page/parts.js")),
            _ => respond(StatusCode::NOT_FOUND, TEXT, "not found\n".into()),
        }
    }

    fn live(&self, status: &str, query: Option<&str>) -> Value {
        let after = query.and_then(|it| it.strip_prefix("after=")?.parse().ok());
        let mut live = self.live.json(after.unwrap_or(-1.0));
        (live["run"], live["status"]) = (json!(self.run), json!(status));
        live["report"] = json!(self.report);
        if let Phase::Failed(why) = &self.phase {
            live["failure"] = json!(why);
        }
        live
    }
}

fn respond(status: StatusCode, kind: &str, body: String) -> Response<String> {
    let response = Response::builder()
        .status(status)
        .header(CONTENT_TYPE, kind)
        .header(ALLOW, "GET, HEAD")
        .header(CACHE_CONTROL, "no-store")
        .header(CONTENT_SECURITY_POLICY, ONLY_OUR_FILES)
        .header(X_CONTENT_TYPE_OPTIONS, "nosniff");
    response.body(body).expect("the headers are fixed")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_run_that_has_fallen_silent_is_not_healthy_until_it_shows_itself_or_ends() {
        let health = |phase, silence| {
            let (mut board, report, details) = (Board::new(), Report::default(), Vec::new());
            board.update(&Snapshot {
                phase,
                report,
                details,
            });
            let request = Request::get("/healthz").body(()).unwrap();
            let answer = board.answer(&request, board.shown.unwrap() + silence);
            format!("{} {}", answer.status().as_u16(), answer.body().trim())
        };
        assert_eq!(health(Phase::Running, SILENCE), "200 running");
        assert_eq!(health(Phase::Running, SILENCE * 2), "503 unresponsive");
        assert_eq!(health(Phase::Finished, SILENCE * 2), "200 finished");
    }
}
