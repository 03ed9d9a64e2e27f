//! The attempts at one request.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use reqwest::header::{CONTENT_LENGTH, HeaderValue};
use reqwest::{Method, StatusCode};
use steadline::{Call, Failure, Verdict};
use tokio::time::Instant;

use super::exchange::Exchange;
use super::{Client, Error, Resilience, Response};

/// Longer than anything will wait, and short enough to add to an `Instant`.
const AGES: Duration = Duration::from_secs(30 * 365 * 24 * 60 * 60);

pub(super) type Check = dyn Fn(&Response) -> Result<(), Failure> + Send + Sync;

/// Whose request it is, which decides its policy.
#[derive(Clone, Copy)]
pub(super) enum Caller {
    User,
    Source,
    Sink,
    /// The user, who reads the body of a success for themselves.
    Stream,
}

pub(super) struct Answer<T> {
    pub(super) response: Response,
    /// For [`Caller::Stream`], where the body will come from.
    pub(super) unread: Option<Box<reqwest::Response>>,
    /// What the caller has read from it.
    pub(super) value: T,
    /// An earlier attempt may have been acted on.
    pub(super) after_doubt: bool,
}

/// A valid request, from which each attempt takes a fresh copy.
pub(super) struct Prepared {
    pub(super) client: Client,
    /// All but the body, which reqwest does not let us share.
    pub(super) request: reqwest::Request,
    pub(super) body: Option<Bytes>,
    pub(super) idempotent: bool,
    pub(super) accepted: Vec<StatusCode>,
    pub(super) check: Option<Arc<Check>>,
}

impl Prepared {
    pub(super) fn fresh(&self) -> reqwest::Request {
        let mut fresh = self.head();
        *fresh.body_mut() = self.body.clone().map(Into::into);
        // Some servers answer 411 without it (RFC 9110, section 8.6).
        if self.body.as_ref().is_none_or(Bytes::is_empty)
            && matches!(*fresh.method(), Method::POST | Method::PUT | Method::PATCH)
        {
            (fresh.headers_mut()).insert(CONTENT_LENGTH, HeaderValue::from_static("0"));
        }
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

    pub(super) fn key(&self) -> Option<&HeaderValue> {
        let key = self.request.headers().get(&self.client.0.key_header);
        key.filter(|key| !key.as_bytes().trim_ascii().is_empty())
    }

    fn start<'a>(&self, resilience: &'a Resilience, caller: Caller) -> Call<'a> {
        let writes = match caller {
            Caller::User | Caller::Stream if self.idempotent => return resilience.reads.start(),
            Caller::Source => return resilience.source.start(),
            Caller::User | Caller::Stream => &resilience.writes,
            Caller::Sink => &resilience.sink,
        };
        match self.key() {
            Some(key) => writes.start_with_key(key),
            None if self.idempotent => writes.start_keyed(),
            None => writes.start(),
        }
    }

    /// Makes attempts until `read` takes a response. Its error is that of the attempt.
    pub(super) async fn send_for<T>(
        &self,
        caller: Caller,
        read: impl Fn(&Response) -> Result<T, Failure>,
    ) -> Result<Answer<T>, Error> {
        let client = &*self.client.0;
        let host = client.hosts.get(self.request.url().authority());
        let mut call = self.start(&host.resilience, caller);
        let mut exchange = Exchange {
            prepared: self,
            host: &host,
            streams: matches!(caller, Caller::Stream),
            grant: None,
            may_be_running: false,
            was_unauthorized: false,
        };
        if let Some(time) = host.held_until() {
            call.not_before(time);
        }
        loop {
            // Not within the attempt, where running out of time would leave a write in doubt.
            if let Some(renewer) = &client.renewer {
                exchange.grant = Some(Box::pin(renewer.grant()).await);
            }
            let attempt = call.attempt_with(exchange.run(&read), |failed| Some(failed.verdict));
            let error = match attempt.await {
                Ok(answer) => return Ok(answer),
                Err(error) => error,
            };
            let failed = error.get_ref();
            let status = failed.and_then(|it| Some(it.response.as_ref()?.status));
            exchange.may_be_running |= error.verdict() == Verdict::Transient;
            exchange.was_unauthorized = status == Some(StatusCode::UNAUTHORIZED);
            // A 503 is no proof that nothing was done, so its wait cannot travel as `Throttled`.
            let asked = failed.and_then(|it| Some(Instant::now() + it.wait?.min(AGES)));
            if let Some(time) = asked.max(host.held_until()) {
                call.not_before(time);
            }
            // A sink's PUT runs under a policy for writes, though it does no harm if it has landed.
            if self.idempotent && matches!(caller, Caller::Sink) {
                call.nothing_landed();
            }
            call.retry(error).await.map_err(|error| match status {
                Some(status) => Error::from(error).with_code(status.as_str().to_owned()),
                None => error.into(),
            })?;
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
            check: self.check.clone(),
        }
    }
}
