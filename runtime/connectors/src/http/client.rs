//! The client and its settings.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use reqwest::header::{ACCEPT_ENCODING, HeaderMap, HeaderName, HeaderValue};
use reqwest::{IntoUrl, Method, Proxy, redirect, retry};
use steadline::{Failure, Summary, Verdict};

use super::credentials::Renewer;
use super::hosts::Hosts;
use super::{Credentials, Error, Request, Resilience};
use crate::kit::CONNECT_TIMEOUT;
#[cfg(feature = "http")]
use crate::kit::{Tls, tls_settings};

/// An HTTP client. Make one and clone it: the clones share connections, and what is known of each host.
#[derive(Clone)]
pub struct Client(pub(super) Arc<Shared>);

pub(super) struct Shared {
    pub(super) transport: reqwest::Client,
    pub(super) hosts: Hosts,
    /// Kept from reqwest, which would also add them to a redirect to another origin.
    pub(super) headers: HeaderMap,
    pub(super) renewer: Option<Renewer>,
    pub(super) key_header: HeaderName,
    pub(super) max_body: usize,
    pub(super) idle_timeout: Duration,
}

macro_rules! methods {
    ($($name:ident => $method:ident,)*) => {$(
        #[doc = concat!("Begins a ", stringify!($method), " request.")]
        pub fn $name(&self, url: impl IntoUrl) -> Request {
            self.request(Method::$method, url)
        }
    )*};
}

impl Client {
    /// A client with the default settings.
    ///
    /// # Errors
    ///
    /// If TLS cannot be set up.
    pub fn new() -> Result<Self, Error> {
        Self::builder().build()
    }

    /// The settings, to be changed.
    pub fn builder() -> Builder {
        let gzip = (ACCEPT_ENCODING, HeaderValue::from_static("gzip"));
        let transport = reqwest::Client::builder()
            .default_headers(HeaderMap::from_iter([gzip]))
            .retry(retry::never())
            .redirect(redirect::Policy::none())
            .connect_timeout(CONNECT_TIMEOUT)
            .user_agent(HeaderValue::from_static(concat!(
                "steadline/",
                env!("CARGO_PKG_VERSION")
            )));
        Builder {
            transport,
            resilience: Resilience::default(),
            headers: HeaderMap::new(),
            key_header: HeaderName::from_static("idempotency-key"),
            max_body: 32 << 20,
            timeout: None,
            idle_timeout: Duration::from_secs(60),
            renewer: None,
            #[cfg(feature = "http")]
            tls: Tls::default(),
            only_http2: false,
        }
    }

    /// Begins a request.
    pub fn request(&self, method: Method, url: impl IntoUrl) -> Request {
        Request::new(self.clone(), self.0.transport.request(method, url))
    }

    methods! {
        get => GET,
        head => HEAD,
        put => PUT,
        delete => DELETE,
        post => POST,
        patch => PATCH,
    }
}

/// The settings of a [`Client`].
#[must_use]
pub struct Builder {
    transport: reqwest::ClientBuilder,
    resilience: Resilience,
    headers: HeaderMap,
    key_header: HeaderName,
    max_body: usize,
    timeout: Option<Duration>,
    idle_timeout: Duration,
    renewer: Option<Renewer>,
    #[cfg(feature = "http")]
    tls: Tls,
    only_http2: bool,
}

impl Builder {
    /// How requests are repeated.
    pub fn resilience(mut self, resilience: Resilience) -> Self {
        self.resilience = resilience;
        self
    }

    /// Headers for every request that does not set them itself.
    pub fn default_headers(mut self, headers: HeaderMap) -> Self {
        self.headers.extend(headers);
        self
    }

    /// Gets credentials that expire from `hook`, for every request that does not set their header
    /// itself.
    ///
    /// The hook is called for the first request, and again when a request is answered with 401 or
    /// the credentials are [about to expire](Credentials::expires_in). All the requests that need
    /// new ones wait for one call. If the new ones get a 401 too, that is `Fatal`.
    ///
    /// ```
    /// # use std::time::Duration;
    /// use steadline_connectors::http::{Client, Credentials, Error};
    ///
    /// #[derive(serde::Deserialize)]
    /// struct Token {
    ///     access_token: String,
    ///     expires_in: u64,
    /// }
    ///
    /// fn client(secret: String) -> Result<Client, Error> {
    ///     let login = Client::new()?;
    ///     let hook = move || {
    ///         let request = login.post("https://id.example.com/token").bearer_auth(&secret);
    ///         async {
    ///             let token: Token = request.send().await?.json()?;
    ///             let lifetime = Duration::from_secs(token.expires_in);
    ///             Ok(Credentials::bearer(token.access_token).expires_in(lifetime))
    ///         }
    ///     };
    ///     Client::builder().credentials(hook).build()
    /// }
    /// ```
    pub fn credentials<F>(mut self, hook: impl Fn() -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<Credentials, Failure>> + Send + 'static,
    {
        self.renewer = Some(Renewer::new(hook));
        self
    }

    /// The header in which the service takes an idempotency key; `Idempotency-Key` unless set.
    pub fn idempotency_header(mut self, name: HeaderName) -> Self {
        self.key_header = name;
        self
    }

    /// The largest response body that is read, in bytes, both as it arrives and once it is
    /// decompressed; 32 MiB unless set. Of a body that is streamed, it limits only a line.
    pub fn max_body(mut self, bytes: usize) -> Self {
        self.max_body = bytes;
        self
    }

    /// The longest that one attempt at any request may take; 30 seconds unless set. It overrides the
    /// timeouts in [`resilience`](Self::resilience).
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = Some(timeout);
        self
    }

    /// The longest silence in a body that is [streamed](Request::stream); 60 seconds unless set.
    pub fn idle_timeout(mut self, timeout: Duration) -> Self {
        self.idle_timeout = timeout;
        self
    }

    /// The longest wait for a connection; 10 seconds unless set.
    ///
    /// Keep it below the timeout of an attempt: only this one proves that a write was not sent.
    pub fn connect_timeout(self, timeout: Duration) -> Self {
        self.transport(|it| it.connect_timeout(timeout))
    }

    #[cfg(feature = "http")]
    tls_settings!();

    /// Uses `proxy` in place of those that the environment names.
    pub fn proxy(self, proxy: Proxy) -> Self {
        self.transport(|it| it.proxy(proxy))
    }

    /// Uses no proxy, whatever the environment says.
    pub fn no_proxy(self) -> Self {
        self.transport(reqwest::ClientBuilder::no_proxy)
    }

    /// Speaks only HTTP/2, with or without TLS.
    pub fn http2_prior_knowledge(mut self) -> Self {
        self.only_http2 = true;
        self.transport(reqwest::ClientBuilder::http2_prior_knowledge)
    }

    fn transport(
        mut self,
        change: impl FnOnce(reqwest::ClientBuilder) -> reqwest::ClientBuilder,
    ) -> Self {
        self.transport = change(self.transport);
        self
    }

    /// Makes the client.
    ///
    /// # Errors
    ///
    /// If a setting is invalid, or TLS cannot be set up.
    pub fn build(mut self) -> Result<Client, Error> {
        if let Some(timeout) = self.timeout {
            self.resilience = (self.resilience.reads(|it| it.timeout(timeout)))
                .writes(|it| it.timeout(timeout))
                .source(|it| it.timeout(timeout))
                .sink(|it| it.timeout(timeout));
        }
        self.resilience.for_host().check()?;
        if self.headers.contains_key(&self.key_header) {
            let problem = "an idempotency key cannot be a default header, or the service would take every write for the first";
            return Err(Error::setting(problem));
        }
        #[cfg(feature = "http")]
        {
            let mut tls = self.tls.client_config()?;
            tls.alpn_protocols.push(b"h2".into());
            if !self.only_http2 {
                tls.alpn_protocols.push(b"http/1.1".into());
            }
            self.transport = self.transport.tls_backend_preconfigured(tls);
        }
        let unusable = |cause| {
            Error::of(
                Verdict::Fatal,
                Summary::new("the HTTP client could not be set up").of(cause),
            )
        };
        Ok(Client(Arc::new(Shared {
            transport: self.transport.build().map_err(unusable)?,
            hosts: Hosts::new(self.resilience),
            headers: self.headers,
            renewer: self.renewer,
            key_header: self.key_header,
            max_body: self.max_body,
            idle_timeout: self.idle_timeout,
        })))
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Client").finish_non_exhaustive()
    }
}

impl fmt::Debug for Builder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Builder").finish_non_exhaustive()
    }
}
