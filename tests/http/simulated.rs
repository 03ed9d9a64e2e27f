//! A simulated service, answering over HTTP.

use futures::FutureExt;
use steadline::Verdict::Throttled;
use steadline::testing::Service;

use crate::server::{Reply, reply, status};

/// How `service` answers one call, if it does not serve it. It must have no latency.
pub(crate) fn refusal(service: &Service) -> Option<Reply> {
    let answer = service.call().now_or_never().expect("it has no latency");
    Some(match answer.err()?.verdict() {
        Throttled(None) => status(429),
        Throttled(Some(wait)) => reply(429, &[&format!("retry-after: {}", wait.as_secs())], ""),
        _ => status(503),
    })
}
