//! One attempt: the request, its redirects, the body, and what a failure of each means.

use std::sync::Arc;
use std::time::{Duration, SystemTime};
use std::{io, mem};

use reqwest::header::{self, HeaderName};
use reqwest::{Method, StatusCode, Url};
use steadline::{Failure, Marked, Summary, Verdict};

use super::body::{self, Cut};
use super::credentials::Grant;
use super::error::{Failed, Unreadable};
use super::hints::{is_rate_limit, quota_wait, wait_hint};
use super::hosts::Host;
use super::send::{Answer, Prepared};
use super::{Response, StatusError};
use crate::kit::{Cause, causes};

const MAX_REDIRECTS: usize = 10;

/// The headers that go on to another origin. Any other may be a credential, whatever its name.
pub(super) const HARMLESS: [HeaderName; 5] = [
    header::ACCEPT,
    header::ACCEPT_ENCODING,
    header::ACCEPT_LANGUAGE,
    header::RANGE,
    header::USER_AGENT,
];

pub(super) struct Exchange<'a> {
    pub(super) prepared: &'a Prepared,
    pub(super) host: &'a Host,
    /// The body of a success is left unread.
    pub(super) streams: bool,
    /// What the client's hook for credentials gave, if it has one.
    pub(super) grant: Option<Result<Arc<Grant>, Failure>>,
    /// The server may still be working on an earlier attempt.
    pub(super) may_be_running: bool,
    /// The attempt before this one was answered with 401.
    pub(super) was_unauthorized: bool,
}

impl Exchange<'_> {
    pub(super) async fn run<T>(
        &self,
        read: &impl Fn(&Response) -> Result<T, Failure>,
    ) -> Result<Answer<T>, Failed> {
        if let Some(Err(failure)) = &self.grant {
            return Err(self.no_credentials(failure));
        }
        let transport = &self.prepared.client.0.transport;
        let mut request = self.request();
        let (mut hops, mut abroad) = (0, false);
        loop {
            if !cfg!(feature = "http") && request.url().scheme() == "https" {
                let words = "HTTPS needs the feature `http`, and only `plain-http` is on";
                return Err(self.failed(Verdict::Fatal, Summary::new(words)));
            }
            let sent = transport.execute(request).await;
            let mut reply = sent.map_err(|error| self.not_answered(error, hops))?;
            let Some(target) = self.location(&reply) else {
                let answer = self.check(self.conclude(&mut reply, abroad).await?, read)?;
                let unread = self.streams.then(|| Box::new(reply));
                return Ok(Answer { unread, ..answer });
            };
            let leaves = target.origin() != self.prepared.request.url().origin();
            if let Some((verdict, words)) = self.forbid(&reply, &target, leaves, hops) {
                let (response, _) = self.read(&mut reply).await;
                return Err(self.answered(verdict, Summary::new(words), response));
            }
            (hops, abroad) = (hops + 1, abroad || leaves);
            request = self.redirected(target, abroad);
        }
    }

    fn grant(&self) -> Option<&Grant> {
        self.grant.as_ref()?.as_deref().ok()
    }

    fn request(&self) -> reqwest::Request {
        let mut request = self.prepared.fresh();
        if let Some(grant) = self.grant() {
            grant.add_to(request.headers_mut());
        }
        request
    }

    /// Where a redirect leads, unless the caller wants to see it.
    fn location(&self, reply: &reqwest::Response) -> Option<Url> {
        let status = reply.status();
        if !matches!(status.as_u16(), 301..=303 | 307 | 308) || self.accepts(status) {
            return None;
        }
        let location = reply.headers().get(header::LOCATION)?;
        let location = str::from_utf8(location.as_bytes()).ok()?;
        reply.url().join(location).ok()
    }

    /// Why a redirect is not followed, if it is not.
    fn forbid(
        &self,
        reply: &reqwest::Response,
        target: &Url,
        leaves: bool,
        hops: usize,
    ) -> Option<(Verdict, &'static str)> {
        let request = &self.prepared.request;
        let only_fetches = matches!(*request.method(), Method::GET | Method::HEAD);
        let words = if !only_fetches && !matches!(reply.status().as_u16(), 307 | 308) {
            let words = "the request was redirected in a way that would turn it into a GET";
            return Some((self.answered_in_vain(), words));
        } else if leaves && (!only_fetches || self.prepared.body.is_some()) {
            "the request was redirected to another origin, where its body is not sent"
        } else if !["https", reply.url().scheme()].contains(&target.scheme()) {
            "the request was redirected to a scheme other than HTTPS"
        } else if hops == MAX_REDIRECTS {
            "the request was redirected more than 10 times"
        } else {
            return None;
        };
        Some((Verdict::Permanent, words))
    }

    fn redirected(&self, target: Url, abroad: bool) -> reqwest::Request {
        let mut request = self.request();
        *request.url_mut() = target;
        if abroad {
            let all = mem::take(request.headers_mut());
            for (name, value) in all.iter().filter(|(name, _)| HARMLESS.contains(name)) {
                request.headers_mut().append(name, value.clone());
            }
        }
        request
    }

    async fn conclude(
        &self,
        reply: &mut reqwest::Response,
        abroad: bool,
    ) -> Result<Response, Failed> {
        let status = reply.status();
        let succeeded =
            status.is_success() || status == StatusCode::NOT_MODIFIED || self.accepts(status);
        let wait = match status.as_u16() {
            403 | 408 | 429 | 500.. => wait_hint(reply.headers(), SystemTime::now()),
            // On a 202, `Retry-After` says when to look at the result, and holds nothing back.
            _ => quota_wait(reply.headers(), SystemTime::now),
        };
        if let Some(wait) = wait.filter(|_| !abroad) {
            self.host.hold(wait);
        }
        if let Some(grant) = self
            .grant()
            .filter(|_| !abroad && !status.is_server_error())
        {
            grant.note(status != StatusCode::UNAUTHORIZED);
        }

        if succeeded && self.streams {
            return Ok(body::head(reply));
        }
        let (response, cut) = self.read(reply).await;
        match cut {
            // The status says enough, however much of the explanation has arrived.
            _ if !succeeded => Err(self.rejected(response, wait)),
            None => Ok(response),
            Some(Cut::TooLarge) => {
                let limit = self.prepared.client.0.max_body;
                let words = format!("the response is larger than `max_body`, {limit} bytes");
                Err(self.failed(self.answered_in_vain(), Summary::new(words)))
            }
            Some(Cut::Lost(error)) => {
                let summary = Summary::new("the response was cut short").of(error);
                Err(self.failed(Verdict::Transient, summary))
            }
        }
    }

    /// Has the request's check and then the caller look at a response that came as a success.
    fn check<T>(
        &self,
        response: Response,
        read: &impl Fn(&Response) -> Result<T, Failure>,
    ) -> Result<Answer<T>, Failed> {
        let checked = (self.prepared.check.as_ref()).map_or(Ok(()), |check| check(&response));
        let failure = match checked.and_then(|()| read(&response)) {
            Ok(value) => {
                let after_doubt = self.may_be_running;
                return Ok(Answer {
                    response,
                    unread: None,
                    value,
                    after_doubt,
                });
            }
            Err(failure) => failure,
        };
        // A reply that cannot be read is like one that was lost: it does not say what was done.
        let is_unreadable = failure.downcast_ref::<Unreadable>().is_some()
            || failure.downcast_ref::<serde_json::Error>().is_some();
        let verdict = match failure.verdict() {
            Verdict::Permanent if is_unreadable => Verdict::Transient,
            verdict => verdict,
        };
        let words = format!(
            "HTTP {}, but {}",
            response.status.as_u16(),
            failure.summary()
        );
        let summary = Summary::new(words).of(Marked::new(failure, verdict));
        Err(self
            .failed(verdict, summary)
            .with(response, &self.request()))
    }

    async fn read(&self, reply: &mut reqwest::Response) -> (Response, Option<Cut>) {
        body::read(reply, self.prepared.client.0.max_body).await
    }

    fn accepts(&self, status: StatusCode) -> bool {
        self.prepared.accepted.contains(&status)
    }

    /// The verdict when the server may have acted, and its answer cannot be used.
    fn answered_in_vain(&self) -> Verdict {
        match self.prepared.idempotent {
            true => Verdict::Permanent,
            false => Verdict::Unknown,
        }
    }

    fn rejected(&self, response: Response, wait: Option<Duration>) -> Failed {
        let status = response.status.as_u16();
        let verdict = match status {
            // They have expired, unless they are new and have never been taken either.
            401 if (self.grant()).is_some_and(|it| !self.was_unauthorized || it.has_worked()) => {
                Verdict::Refused
            }
            429 => Verdict::Throttled(wait),
            403 if wait.is_some() || is_rate_limit(&response) => Verdict::Throttled(wait),
            // The key is in use by the attempt whose answer was lost.
            409 if self.may_be_running && !self.prepared.idempotent => Verdict::Transient,
            301..=303 => self.answered_in_vain(),
            _ => Verdict::of_http_status(status),
        };
        let summary = Summary::new(format!("HTTP {status}"));
        Failed {
            wait,
            ..self.answered(verdict, summary, response)
        }
    }

    fn answered(&self, verdict: Verdict, summary: Summary, response: Response) -> Failed {
        let summary = summary.of(StatusError(response.clone()));
        self.failed(verdict, summary)
            .with(response, &self.request())
    }

    fn not_answered(&self, error: reqwest::Error, hops: usize) -> Failed {
        // After a redirect, an earlier hop has been delivered.
        let unsent = match hops {
            0 => Verdict::Refused,
            _ => Verdict::Transient,
        };
        let error = Arc::new(error.without_url());
        // The built-in rules know a refused certificate, and a proxy that wants a password.
        let judged = Failure::from(error.clone());
        let (verdict, words) = if error.is_builder() {
            (
                Verdict::Permanent,
                "the URL is not an HTTP or HTTPS one".into(),
            )
        } else if judged.verdict() == Verdict::Fatal {
            (Verdict::Fatal, judged.summary().to_string())
        } else if error.is_connect() && causes(&*error).any(is_tls_failure) {
            (Verdict::Fatal, "the TLS handshake failed".into())
        } else if error.is_connect() {
            (unsent, "could not connect".into())
        } else if causes(&*error).any(is_refused_stream) {
            (unsent, "the server did not take the request".into())
        } else {
            (Verdict::Transient, "the connection was lost".into())
        };
        self.failed(verdict, Summary::new(words).of(error))
    }

    /// Nothing was sent, and the item is not at fault, whatever the hook's own verdict says.
    fn no_credentials(&self, failure: &Failure) -> Failed {
        let summary = Summary::new(format!("no credentials: {}", failure.summary()));
        let verdict = match failure.verdict() {
            // Among the causes, their marks would be taken for this request's.
            Verdict::Exhausted | Verdict::Unknown => return self.failed(Verdict::Refused, summary),
            Verdict::Refused | Verdict::Transient => Verdict::Refused,
            throttled @ Verdict::Throttled(_) => throttled,
            _ => Verdict::Fatal,
        };
        self.failed(verdict, summary.of(Marked::new(failure.clone(), verdict)))
    }

    fn failed(&self, verdict: Verdict, summary: Summary) -> Failed {
        let request = &self.prepared.request;
        Failed {
            method: request.method().clone(),
            origin: request.url().origin().ascii_serialization(),
            verdict,
            wait: None,
            response: None,
            sent: Default::default(),
            source: Box::new(summary),
        }
    }
}

/// rustls reports a peer that does not speak TLS, or not as we do, as invalid data.
fn is_tls_failure(cause: Cause<'_>) -> bool {
    (cause.downcast_ref::<io::Error>()).is_some_and(|io| io.kind() == io::ErrorKind::InvalidData)
}

/// The two ways in which HTTP/2 promises that a request was not processed (RFC 9113, section 8.7).
fn is_refused_stream(cause: Cause<'_>) -> bool {
    cause.downcast_ref::<h2::Error>().is_some_and(|error| {
        let graceful = error.is_go_away() && error.reason() == Some(h2::Reason::NO_ERROR);
        let refused = error.is_reset() && error.reason() == Some(h2::Reason::REFUSED_STREAM);
        error.is_remote() && (graceful || refused)
    })
}
