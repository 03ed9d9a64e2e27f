//! A request while it is being put together.

use std::fmt;
use std::sync::Arc;

use bytes::Bytes;
use reqwest::header::{ACCEPT_ENCODING, CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue, RANGE};
use reqwest::{RequestBuilder, StatusCode};
use serde::Serialize;
use steadline::{Failure, Summary, Verdict};

use super::send::{Caller, Check, Prepared};
use super::{Client, Error, Response, Streamed, json};

pub(super) const JSON: HeaderValue = HeaderValue::from_static("application/json");

/// A request that has not been sent. A mistake in any part is reported by [`send`](Self::send).
#[must_use = "a request does nothing until it is sent"]
pub struct Request {
    client: Client,
    builder: RequestBuilder,
    body: Option<Result<Bytes, Summary>>,
    is_json: bool,
    check: Option<Arc<Check>>,
    idempotent: bool,
    accepted: Vec<StatusCode>,
}

impl Request {
    pub(super) fn new(client: Client, builder: RequestBuilder) -> Self {
        Self {
            client,
            builder,
            body: None,
            is_json: false,
            check: None,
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

    /// Sends `value` as JSON. A NaN or an infinity, which JSON cannot hold, is an error.
    pub fn json(mut self, value: &(impl Serialize + ?Sized)) -> Self {
        (self.body, self.is_json) = (Some(json::to_vec(value).map(Bytes::from)), true);
        self
    }

    /// Sends these bytes. There is no streamed body, since one could not be sent again.
    pub fn body(mut self, body: impl Into<Bytes>) -> Self {
        self.body = Some(Ok(body.into()));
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

    /// Has `check` look at each response that would be a success, for a service that reports its
    /// errors in a 200. It takes the place of what a source or a sink looks for by itself.
    ///
    /// Its error fails the attempt, and its verdict counts as a status would: `Throttled` and
    /// `Refused` are repeated, and `Permanent` says that the item was rejected. An error in reading
    /// the response counts as a lost reply.
    ///
    /// ```
    /// use steadline::{Failure, Verdict};
    /// use steadline_connectors::http::{Error, Response};
    ///
    /// #[derive(serde::Deserialize)]
    /// struct Reply {
    ///     error: Option<String>,
    /// }
    ///
    /// fn is_ok(response: &Response) -> Result<(), Failure> {
    ///     let verdict = match response.json::<Reply>()?.error.as_deref() {
    ///         None => return Ok(()),
    ///         Some("ratelimited") => Verdict::Throttled(None),
    ///         Some("msg_too_long") => Verdict::Permanent,
    ///         Some(_) => Verdict::Fatal,
    ///     };
    ///     Err(Error::new(verdict, "the message was not taken").into())
    /// }
    /// # fn post(client: &steadline_connectors::http::Client) {
    /// let request = client.post("https://chat.example.com/messages").check(is_ok);
    /// # }
    /// ```
    pub fn check(
        mut self,
        check: impl Fn(&Response) -> Result<(), Failure> + Send + Sync + 'static,
    ) -> Self {
        self.check = Some(Arc::new(check));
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
        let prepared = self.prepare()?;
        Ok(prepared.send_for(Caller::User, |_| Ok(())).await?.response)
    }

    /// Sends the request, again if need be, and gives the response as soon as its body begins.
    ///
    /// ```
    /// # use steadline_connectors::http::{Client, Error};
    /// async fn longest_line(client: &Client) -> Result<usize, Error> {
    ///     let mut reply = client.get("https://example.com/export.jsonl").stream().await?;
    ///     let mut longest = 0;
    ///     while let Some(line) = reply.line().await? {
    ///         longest = longest.max(line.len());
    ///     }
    ///     Ok(longest)
    /// }
    /// ```
    ///
    /// # Errors
    ///
    /// As for [`send`](Self::send), or if the request has a [`check`](Self::check), which needs the
    /// whole body.
    pub async fn stream(self) -> Result<Streamed, Error> {
        Streamed::open(self.prepare()?).await
    }

    pub(super) fn prepare(self) -> Result<Prepared, Error> {
        let invalid = |cause: reqwest::Error| {
            let problem = "the request is not valid: check that its URL begins with `https://` or `http://`, and its headers, query and body";
            Error::of(
                Verdict::Permanent,
                Summary::new(problem).of(cause.without_url()),
            )
        };
        let mut request = self.builder.build().map_err(invalid)?;
        if self.is_json {
            request.headers_mut().entry(CONTENT_TYPE).or_insert(JSON);
        }
        let defaults = &self.client.0.headers;
        for name in defaults.keys() {
            if !request.headers().contains_key(name) {
                for value in defaults.get_all(name) {
                    request.headers_mut().append(name, value.clone());
                }
            }
        }
        // A range would be one of the compressed bytes.
        if request.headers().contains_key(RANGE) {
            let identity = HeaderValue::from_static("identity");
            request
                .headers_mut()
                .entry(ACCEPT_ENCODING)
                .or_insert(identity);
        }
        let body = self.body.transpose();
        Ok(Prepared {
            body: body.map_err(|problem| Error::of(Verdict::Permanent, problem))?,
            check: self.check,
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
