//! The client and its settings.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use reqwest::{Certificate, Identity, IntoUrl, Method, Proxy, redirect, retry};
use steadline::Summary;

use super::hosts::Hosts;
use super::{Error, Request, Resilience};

/// An HTTP client. Make one and clone it: the clones share connections, and what is known of each host.
#[derive(Clone)]
pub struct Client(pub(super) Arc<Shared>);

pub(super) struct Shared {
    pub(super) transport: reqwest::Client,
    pub(super) hosts: Hosts,
    /// Kept from reqwest, which would also add them to a redirect to another origin.
    pub(super) headers: HeaderMap,
    pub(super) key_header: HeaderName,
    pub(super) max_body: usize,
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
        let transport = reqwest::Client::builder()
            .retry(retry::never())
            .redirect(redirect::Policy::none())
            .connect_timeout(Duration::from_secs(10))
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
            roots: None,
            identity: None,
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
    roots: Option<Vec<u8>>,
    /// A certificate chain and its key, in one PEM text.
    identity: Option<Vec<u8>>,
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

    /// The header in which the service takes an idempotency key; `Idempotency-Key` unless set.
    pub fn idempotency_header(mut self, name: HeaderName) -> Self {
        self.key_header = name;
        self
    }

    /// The largest response body that is read, in bytes; 32 MiB unless set.
    pub fn max_body(mut self, bytes: usize) -> Self {
        self.max_body = bytes;
        self
    }

    /// The longest wait for a connection; 10 seconds unless set.
    ///
    /// Keep it below the timeout of an attempt: only this one proves that a write was not sent.
    pub fn connect_timeout(self, timeout: Duration) -> Self {
        self.transport(|it| it.connect_timeout(timeout))
    }

    /// Trusts the authorities in `pem` in place of the system's.
    pub fn root_certificates(mut self, pem: impl Into<Vec<u8>>) -> Self {
        self.roots = Some(pem.into());
        self
    }

    /// Presents `chain` to servers that ask for a client certificate. It and its `key` are PEM.
    pub fn client_certificate(
        mut self,
        chain: impl Into<Vec<u8>>,
        key: impl Into<Vec<u8>>,
    ) -> Self {
        self.identity = Some([chain.into(), key.into()].join(&b'\n'));
        self
    }

    /// Uses `proxy` in place of those that the environment names.
    pub fn proxy(self, proxy: Proxy) -> Self {
        self.transport(|it| it.proxy(proxy))
    }

    /// Uses no proxy, whatever the environment says.
    pub fn no_proxy(self) -> Self {
        self.transport(reqwest::ClientBuilder::no_proxy)
    }

    /// Speaks only HTTP/2, with or without TLS.
    pub fn http2_prior_knowledge(self) -> Self {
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
    pub fn build(self) -> Result<Client, Error> {
        if let Some(problem) = self.resilience.problem() {
            return Err(Error::unusable(Summary::new(problem)));
        }
        if self.headers.contains_key(&self.key_header) {
            let problem = "an idempotency key cannot be a default header, or the service would take every write for the first";
            return Err(Error::unusable(Summary::new(problem)));
        }
        let not_pem = |problem: &'static str| Error::unusable(Summary::new(problem));
        let mut transport = self.transport;
        if let Some(pem) = &self.roots {
            let roots = Certificate::from_pem_bundle(pem).ok();
            let roots = (roots.filter(|roots| !roots.is_empty()))
                .ok_or_else(|| not_pem("`root_certificates` must be certificates in PEM form"))?;
            transport = transport.tls_certs_only(roots);
        }
        if let Some(pem) = &self.identity {
            let problem = "`client_certificate` must be a chain and its key in PEM form";
            transport = transport.identity(Identity::from_pem(pem).map_err(|_| not_pem(problem))?);
        }
        let unusable =
            |cause| Error::unusable(Summary::new("the HTTP client could not be set up").of(cause));
        Ok(Client(Arc::new(Shared {
            transport: transport.build().map_err(unusable)?,
            hosts: Hosts::new(self.resilience),
            headers: self.headers,
            key_header: self.key_header,
            max_body: self.max_body,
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
