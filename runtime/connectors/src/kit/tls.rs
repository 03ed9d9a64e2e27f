//! Whom a client trusts, and what it shows of itself.

use std::time::Duration;

/// The longest wait for one connection to one address, unless set.
pub(crate) const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

/// The certificates that a builder was given, in PEM form. It holds a key, so it has no `Debug`.
#[derive(Clone, Default)]
pub(crate) struct Tls {
    pub(crate) roots: Option<Vec<u8>>,
    /// A certificate chain and its key.
    pub(crate) identity: Option<(Vec<u8>, Vec<u8>)>,
}

impl Tls {
    /// Whether a certificate was given, which requires TLS.
    pub(crate) fn is_set(&self) -> bool {
        self.roots.is_some() || self.identity.is_some()
    }
}

/// The TLS methods of a builder that has a field `tls`.
macro_rules! tls_settings {
    () => {
        /// Trusts the authorities in `pem` in place of the system's.
        pub fn root_certificates(mut self, pem: impl Into<Vec<u8>>) -> Self {
            self.tls.roots = Some(pem.into());
            self
        }

        /// Shows `chain` to a server that asks for a client certificate. It and its `key` are PEM.
        pub fn client_certificate(
            mut self,
            chain: impl Into<Vec<u8>>,
            key: impl Into<Vec<u8>>,
        ) -> Self {
            self.tls.identity = Some((chain.into(), key.into()));
            self
        }
    };
}

pub(crate) use tls_settings;

/// librdkafka takes the PEM as it is. The others use rustls.
#[cfg(any(
    feature = "http",
    feature = "mysql",
    feature = "postgres",
    feature = "rabbitmq",
    feature = "service-bus"
))]
mod with_rustls {
    use std::sync::Arc;

    use rustls::client::WantsClientCert;
    use rustls::client::danger::ServerCertVerifier;
    use rustls::crypto::aws_lc_rs;
    use rustls::pki_types::pem::PemObject;
    use rustls::pki_types::{CertificateDer, PrivateKeyDer};
    use rustls::{ClientConfig, ConfigBuilder, RootCertStore, WantsVerifier};
    use rustls_platform_verifier::BuilderVerifierExt;

    use super::Tls;
    use crate::Error;

    impl Tls {
        /// A client that checks the server's certificate and name.
        pub(crate) fn client_config(&self) -> Result<ClientConfig, Error> {
            self.identify(match self.authorities()? {
                Some(roots) => begin()?.with_root_certificates(roots),
                None => begin()?.with_platform_verifier().map_err(unusable)?,
            })
        }

        /// A client that leaves the checking of the server to `verifier`.
        pub(crate) fn client_config_with(
            &self,
            verifier: Arc<dyn ServerCertVerifier>,
        ) -> Result<ClientConfig, Error> {
            self.identify(
                begin()?
                    .dangerous()
                    .with_custom_certificate_verifier(verifier),
            )
        }

        /// The authorities that take the place of the system's, if any do.
        pub(crate) fn authorities(&self) -> Result<Option<RootCertStore>, Error> {
            let not_pem = || Error::setting("`root_certificates` must be certificates in PEM form");
            let Some(pem) = &self.roots else {
                return Ok(None);
            };
            let mut roots = RootCertStore::empty();
            for certificate in certificates(pem).ok_or_else(not_pem)? {
                roots.add(certificate).map_err(|_| not_pem())?;
            }
            Ok(Some(roots))
        }

        fn identify(
            &self,
            config: ConfigBuilder<ClientConfig, WantsClientCert>,
        ) -> Result<ClientConfig, Error> {
            let Some((chain, key)) = &self.identity else {
                return Ok(config.with_no_client_auth());
            };
            let problem = "`client_certificate` must be a chain and its key in PEM form";
            let pair = certificates(chain).zip(PrivateKeyDer::from_pem_slice(key).ok());
            let (chain, key) = pair.ok_or_else(|| Error::setting(problem))?;
            config.with_client_auth_cert(chain, key).map_err(unusable)
        }
    }

    fn begin() -> Result<ConfigBuilder<ClientConfig, WantsVerifier>, Error> {
        let config = ClientConfig::builder_with_provider(Arc::new(aws_lc_rs::default_provider()));
        (config.with_safe_default_protocol_versions()).map_err(unusable)
    }

    fn certificates(pem: &[u8]) -> Option<Vec<CertificateDer<'static>>> {
        let all: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(pem).collect();
        all.ok().filter(|all| !all.is_empty())
    }

    fn unusable(error: rustls::Error) -> Error {
        Error::setting(format!("TLS could not be set up: {error}"))
    }
}
