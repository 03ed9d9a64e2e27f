//! A namespace's settings.

use std::error::Error as StdError;
use std::fmt;
use std::sync::Arc;
use std::time::SystemTime;

use rustls::pki_types::ServerName;
use steadline::{Summary, Verdict};

use super::connection::{Login, Namespace, Tokens};
use super::{Error, Resilience, ServiceBus};
use crate::kit::Tls;

/// The settings of a [`ServiceBus`].
#[must_use]
pub struct Builder {
    address: String,
    tokens: Option<Tokens>,
    tls: Tls,
    resilience: Resilience,
}

impl Builder {
    pub(super) fn new(address: &str) -> Self {
        Self {
            address: address.trim().to_owned(),
            tokens: None,
            tls: Tls::default(),
            resilience: Resilience::default(),
        }
    }

    /// Signs in with Entra ID. `fetch` gives a token for the scope `https://servicebus.azure.net/.default`,
    /// and when it expires. It is called for each connection, and again halfway to each expiry.
    pub fn token<F, E>(mut self, fetch: impl Fn() -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<(String, SystemTime), E>> + Send + 'static,
        E: Into<Box<dyn StdError + Send + Sync>>,
    {
        let failed = |cause: E| {
            let summary = Summary::new("no token could be fetched for Service Bus").of(cause);
            Error::of(Verdict::Refused, summary)
        };
        self.tokens = Some(Arc::new(move || {
            let token = fetch();
            Box::pin(async move { token.await.map_err(failed) })
        }));
        self
    }

    /// Trusts the authorities in `pem` in place of the system's.
    pub fn root_certificates(mut self, pem: impl Into<Vec<u8>>) -> Self {
        self.tls.roots = Some(pem.into());
        self
    }

    /// Replaces the [preset](Resilience::default).
    pub fn resilience(self, resilience: Resilience) -> Self {
        Self { resilience, ..self }
    }

    /// Checks the settings. It does not connect.
    ///
    /// # Errors
    ///
    /// If the address, a certificate or a policy is not valid, or there is no way to sign in.
    pub fn build(self) -> Result<ServiceBus, Error> {
        self.resilience.check()?;
        let is_plain =
            (self.part("UseDevelopmentEmulator")).is_some_and(|it| it.eq_ignore_ascii_case("true"));
        if is_plain && self.tls.is_set() {
            let problem = "certificates need TLS, which `UseDevelopmentEmulator` turns off";
            return Err(Error::setting(problem));
        }
        let (host, port) = self.endpoint().ok_or_else(|| {
            Error::setting(
                "a Service Bus address looks like `Endpoint=sb://NAME.servicebus.windows.net/;…`",
            )
        })?;
        let tls = (!is_plain).then(|| self.tls.client_config()).transpose()?;
        let namespace = Namespace {
            host,
            port: port.unwrap_or(if is_plain { 5672 } else { 5671 }),
            tls: tls.map(|config| Arc::new(config).into()),
            login: self.login()?,
        };
        Ok(ServiceBus {
            namespace: Arc::new(namespace),
            resilience: self.resilience,
        })
    }

    fn part(&self, name: &str) -> Option<&str> {
        let mut parts = self.address.split(';').filter_map(|it| it.split_once('='));
        let (_, value) = parts.find(|(it, _)| it.trim().eq_ignore_ascii_case(name))?;
        Some(value.trim()).filter(|it| !it.is_empty())
    }

    fn endpoint(&self) -> Option<(ServerName<'static>, Option<u16>)> {
        let endpoint = self.part("Endpoint").unwrap_or(&self.address);
        let endpoint = endpoint.trim_start_matches("sb://").trim_end_matches('/');
        let (host, port) = match endpoint.split_once(':') {
            Some((host, port)) => (host, Some(port.parse().ok()?)),
            None => (endpoint, None),
        };
        Some((host.to_owned().try_into().ok()?, port))
    }

    fn login(&self) -> Result<Login, Error> {
        let key = (self.part("SharedAccessKeyName")).zip(self.part("SharedAccessKey"));
        match (&self.tokens, self.part("SharedAccessSignature"), key) {
            (Some(tokens), ..) => Ok(Login::Entra(tokens.clone())),
            (_, Some(signature), _) => Ok(Login::Signature(signature.to_owned())),
            (.., Some((name, key))) => Ok(Login::Key(name.to_owned(), key.to_owned())),
            _ => Err(Error::setting(
                "Service Bus needs a `SharedAccessKeyName` and a `SharedAccessKey` in its address, \
                 or a `SharedAccessSignature`, or a `token`",
            )),
        }
    }
}

impl fmt::Debug for Builder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Builder").finish_non_exhaustive()
    }
}
