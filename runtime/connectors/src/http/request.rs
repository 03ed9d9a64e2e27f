//! A request while it is being put together.

use std::fmt;

use bytes::Bytes;
use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use reqwest::{RequestBuilder, StatusCode};
use serde::Serialize;
use steadline::Summary;

use super::send::Prepared;
use super::{Client, Error, Response};

/// A request that has not been sent. A mistake in any part is reported by [`send`](Self::send).
#[must_use = "a request does nothing until it is sent"]
pub struct Request {
    client: Client,
    builder: RequestBuilder,
    /// It takes the place of any JSON that `builder` holds.
    body: Option<Bytes>,
    idempotent: bool,
    accepted: Vec<StatusCode>,
}

impl Request {
    pub(super) fn new(client: Client, builder: RequestBuilder) -> Self {
        Self {
            client,
            builder,
            body: None,
            idempotent: false,
            accepted: Vec::new(),
        }
    }

    /// Adds a header.
    pub fn header<K, V>(self, name: K, value: V) -> Self
    where
        HeaderName: TryFrom<K, Error: Into<http::Error>>,
        HeaderValue: TryFrom<V, Error: Into<http::Error>>,
    {
        self.with(|it| it.header(name, value))
    }

    /// Sets several headers.
    pub fn headers(self, headers: HeaderMap) -> Self {
        self.with(|it| it.headers(headers))
    }

    /// Sends `token` in the `Authorization` header.
    pub fn bearer_auth(self, token: impl fmt::Display) -> Self {
        self.with(|it| it.bearer_auth(token))
    }

    /// Sends a user name and a password in the `Authorization` header.
    pub fn basic_auth(self, user: impl fmt::Display, password: Option<impl fmt::Display>) -> Self {
        self.with(|it| it.basic_auth(user, password))
    }

    /// Adds parameters to the URL, escaped: `&[("sku", sku)]`, a map or a struct.
    pub fn query(self, parameters: &(impl Serialize + ?Sized)) -> Self {
        self.with(|it| it.query(parameters))
    }

    /// Sends `value` as JSON.
    pub fn json(self, value: &(impl Serialize + ?Sized)) -> Self {
        Self {
            body: None,
            ..self.with(|it| it.json(value))
        }
    }

    /// Sends these bytes. There is no streamed body, since one could not be sent again.
    pub fn body(mut self, body: impl Into<Bytes>) -> Self {
        self.body = Some(body.into());
        self
    }

    /// Sends `key` with every attempt, which lets a POST or PATCH be repeated.
    ///
    /// The service must apply each key only once. [`Context::key`](steadline::Context::key) gives one.
    pub fn idempotency_key(self, key: impl fmt::Display) -> Self {
        let name = self.client.0.key_header.clone();
        self.header(name, key.to_string())
    }

    /// Declares that making this request twice does no harm, as for a search that is sent as a POST.
    pub fn idempotent(mut self) -> Self {
        self.idempotent = true;
        self
    }

    /// Takes `status` for an answer and not a failure, such as 404 for a record that may not exist.
    pub fn accept(mut self, status: StatusCode) -> Self {
        self.accepted.push(status);
        self
    }

    fn with(mut self, change: impl FnOnce(RequestBuilder) -> RequestBuilder) -> Self {
        self.builder = change(self.builder);
        self
    }

    /// Sends the request, again if need be, and reads the whole response.
    ///
    /// # Errors
    ///
    /// If the last attempt fails, or ends in a status other than 2xx, 304 or one that was
    /// [accepted](Self::accept).
    pub async fn send(self) -> Result<Response, Error> {
        self.prepare()?.send().await
    }

    pub(super) fn prepare(self) -> Result<Prepared, Error> {
        let invalid = |cause: reqwest::Error| {
            let problem = "the request is not valid: check that its URL begins with `https://` or `http://`, and its headers, query and body";
            Error::unusable(Summary::new(problem).of(cause.without_url()))
        };
        let mut request = self.builder.build().map_err(invalid)?;
        let defaults = &self.client.0.headers;
        for name in defaults.keys() {
            if !request.headers().contains_key(name) {
                for value in defaults.get_all(name) {
                    request.headers_mut().append(name, value.clone());
                }
            }
        }
        let json = request.body_mut().take();
        let json = || Some(Bytes::copy_from_slice(json?.as_bytes()?));
        Ok(Prepared {
            body: self.body.or_else(json),
            idempotent: self.idempotent || request.method().is_idempotent(),
            client: self.client,
            request,
            accepted: self.accepted,
        })
    }
}

impl fmt::Debug for Request {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Request").finish_non_exhaustive()
    }
}
