//! One attempt: the request, its redirects, the body, and what a failure of each means.

use std::error::Error;
use std::time::{Duration, SystemTime};
use std::{fmt, io, iter, mem};

use bytes::{Bytes, BytesMut};
use reqwest::header::{self, HeaderName};
use reqwest::{Method, StatusCode, Url};
use steadline::{Classify, Summary, Verdict};

use super::hints::{quota_wait, wait_hint};
use super::hosts::Host;
use super::send::Prepared;
use super::{Response, StatusError};

const MAX_REDIRECTS: usize = 10;

/// The headers that go on to another origin. Any other may be a credential, whatever its name.
const HARMLESS: [HeaderName; 5] = [
    header::ACCEPT,
    header::ACCEPT_ENCODING,
    header::ACCEPT_LANGUAGE,
    header::RANGE,
    header::USER_AGENT,
];

/// A failed attempt.
#[derive(Debug, Classify)]
pub(super) struct Failed {
    method: Method,
    origin: String,
    pub(super) verdict: Verdict,
    pub(super) wait: Option<Duration>,
    source: Summary,
}

impl fmt::Display for Failed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} to {}", self.method, self.origin)
    }
}

impl Error for Failed {
    /// Only the root cause: those between say "error" in the words of each layer of the transport.
    /// Rules and `downcast_ref` still see them all.
    fn source(&self) -> Option<Cause<'_>> {
        causes(&self.source).last()
    }
}

pub(super) struct Exchange<'a> {
    pub(super) prepared: &'a Prepared,
    pub(super) host: &'a Host,
    /// The server may still be working on an earlier attempt.
    pub(super) may_be_running: bool,
}

/// Why a body was not read to its end.
enum Cut {
    TooLarge,
    Lost(reqwest::Error),
}

impl Exchange<'_> {
    pub(super) async fn run(&self) -> Result<Response, Failed> {
        let transport = &self.prepared.client.0.transport;
        let mut request = self.prepared.fresh();
        let (mut hops, mut abroad) = (0, false);
        loop {
            let sent = transport.execute(request).await;
            let mut reply = sent.map_err(|error| self.not_answered(error, hops))?;
            let Some(target) = self.location(&reply) else {
                return self.conclude(&mut reply, abroad).await;
            };
            let leaves = target.origin() != self.prepared.request.url().origin();
            if let Some((verdict, words)) = self.forbid(&reply, &target, leaves, hops) {
                let (response, _) = self.read(&mut reply).await;
                return Err(self.failed(verdict, Summary::new(words).of(StatusError(response))));
            }
            (hops, abroad) = (hops + 1, abroad || leaves);
            request = self.redirected(target, abroad);
        }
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
        let mut request = self.prepared.fresh();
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
                let summary = Summary::new("the response was cut short").of(error.without_url());
                Err(self.failed(Verdict::Transient, summary))
            }
        }
    }

    async fn read(&self, reply: &mut reqwest::Response) -> (Response, Option<Cut>) {
        let (body, cut) = read_body(reply, self.prepared.client.0.max_body).await;
        let response = Response {
            status: reply.status(),
            headers: mem::take(reply.headers_mut()),
            url: reply.url().clone(),
            body,
        };
        (response, cut)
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
            429 => Verdict::Throttled(wait),
            // Some services say that a quota is spent with a 403.
            403 if wait.is_some() => Verdict::Throttled(wait),
            // The key is in use by the attempt whose answer was lost.
            409 if self.may_be_running && !self.prepared.idempotent => Verdict::Transient,
            301..=303 => self.answered_in_vain(),
            _ => Verdict::of_http_status(status),
        };
        let summary = Summary::new(format!("HTTP {status}")).of(StatusError(response));
        Failed {
            wait,
            ..self.failed(verdict, summary)
        }
    }

    fn not_answered(&self, error: reqwest::Error, hops: usize) -> Failed {
        // After a redirect, an earlier hop has been delivered.
        let unsent = match hops {
            0 => Verdict::Refused,
            _ => Verdict::Transient,
        };
        let (verdict, words) = if error.is_builder() {
            (Verdict::Permanent, "the URL is not an HTTP or HTTPS one")
        } else if error.is_connect() && causes(&error).any(is_tls_failure) {
            (Verdict::Permanent, "the TLS handshake failed")
        } else if error.is_connect() {
            (unsent, "could not connect")
        } else if causes(&error).any(is_refused_stream) {
            (unsent, "the server did not take the request")
        } else {
            (Verdict::Transient, "the connection was lost")
        };
        let summary = Summary::new(words).of(error.without_url());
        self.failed(verdict, summary)
    }

    fn failed(&self, verdict: Verdict, summary: Summary) -> Failed {
        let request = &self.prepared.request;
        Failed {
            method: request.method().clone(),
            origin: request.url().origin().ascii_serialization(),
            verdict,
            wait: None,
            source: summary,
        }
    }
}

/// As much of the body as arrives within `limit`.
async fn read_body(reply: &mut reqwest::Response, limit: usize) -> (Bytes, Option<Cut>) {
    let promised = reply.content_length().unwrap_or(0);
    if promised > limit as u64 {
        return (Bytes::new(), Some(Cut::TooLarge));
    }
    // Most bodies come in one chunk, which is then not copied.
    let (mut first, mut all) = (Bytes::new(), BytesMut::new());
    let cut = loop {
        match reply.chunk().await {
            Ok(None) => break None,
            Ok(Some(chunk)) if chunk.len() > limit - first.len() - all.len() => {
                break Some(Cut::TooLarge);
            }
            Ok(Some(chunk)) if first.is_empty() && all.is_empty() => first = chunk,
            Ok(Some(chunk)) => {
                all.reserve((promised as usize).saturating_sub(all.len()));
                all.extend_from_slice(&mem::take(&mut first));
                all.extend_from_slice(&chunk);
            }
            Err(error) => break Some(Cut::Lost(error)),
        }
    };
    (if all.is_empty() { first } else { all.freeze() }, cut)
}

type Cause<'a> = &'a (dyn Error + 'static);

fn causes(error: Cause<'_>) -> impl Iterator<Item = Cause<'_>> {
    iter::successors(Some(error), |&error| {
        match error.downcast_ref::<io::Error>() {
            // `io::Error::source` skips the error that it wraps.
            Some(io) => io.get_ref().map(|inner| inner as Cause<'_>),
            None => error.source(),
        }
    })
}

/// rustls reports a bad certificate, or a peer that does not speak TLS, as invalid data.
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
