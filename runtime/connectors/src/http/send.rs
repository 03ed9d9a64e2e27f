//! The attempts at one request.

use std::time::Duration;

use bytes::Bytes;
use reqwest::StatusCode;
use steadline::Verdict;
use tokio::time::Instant;

use super::exchange::Exchange;
use super::{Client, Error, Response};

/// Longer than anything will wait, and short enough to add to an `Instant`.
const AGES: Duration = Duration::from_secs(30 * 365 * 24 * 60 * 60);

/// A valid request, from which each attempt takes a fresh copy.
pub(super) struct Prepared {
    pub(super) client: Client,
    /// All but the body, which reqwest does not let us share.
    pub(super) request: reqwest::Request,
    pub(super) body: Option<Bytes>,
    pub(super) idempotent: bool,
    pub(super) accepted: Vec<StatusCode>,
}

impl Prepared {
    pub(super) fn fresh(&self) -> reqwest::Request {
        let mut fresh = self.head();
        *fresh.body_mut() = self.body.clone().map(Into::into);
        fresh
    }

    /// Not `try_clone`, which also allocates for settings that we never use.
    fn head(&self) -> reqwest::Request {
        let mut head =
            reqwest::Request::new(self.request.method().clone(), self.request.url().clone());
        let headers = self.request.headers();
        // The transport adds a few, and a plain clone would have to grow twice for them.
        head.headers_mut().reserve(headers.len() + 4);
        for (name, value) in headers {
            head.headers_mut().append(name, value.clone());
        }
        head
    }

    pub(super) fn has_key(&self) -> bool {
        let key = self.request.headers().get(&self.client.0.key_header);
        key.is_some_and(|key| !key.as_bytes().trim_ascii().is_empty())
    }

    pub(super) async fn send(&self) -> Result<Response, Error> {
        let host = self.client.0.hosts.get(self.request.url().authority());
        let mut call = match self.idempotent {
            true => host.resilience.reads.start(),
            false if self.has_key() => host.resilience.writes.start_keyed(),
            false => host.resilience.writes.start(),
        };
        let mut exchange = Exchange {
            prepared: self,
            host: &host,
            may_be_running: false,
        };
        if let Some(time) = host.held_until() {
            call.not_before(time);
        }
        loop {
            let attempt = call.attempt_with(exchange.run(), |failed| Some(failed.verdict));
            let error = match attempt.await {
                Ok(response) => return Ok(response),
                Err(error) => error,
            };
            exchange.may_be_running |= error.verdict() == Verdict::Transient;
            // A 503 is no proof that nothing was done, so its wait cannot travel as `Throttled`.
            let asked = error.get_ref().and_then(|failed| failed.wait);
            let asked = asked.map(|wait| Instant::now() + wait.min(AGES));
            if let Some(time) = asked.max(host.held_until()) {
                call.not_before(time);
            }
            call.retry(error).await.map_err(Error::of_call)?;
        }
    }
}

impl Clone for Prepared {
    fn clone(&self) -> Self {
        Self {
            client: self.client.clone(),
            request: self.head(),
            body: self.body.clone(),
            idempotent: self.idempotent,
            accepted: self.accepted.clone(),
        }
    }
}
