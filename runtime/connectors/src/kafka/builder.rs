//! A cluster's settings.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use super::settings::{Settings, canonical};
use super::{Error, Kafka, Resilience};

/// How a [login](Builder::login) proves its password.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Sasl {
    /// `PLAIN`, which sends the password itself.
    Plain,
    /// `SCRAM-SHA-256`.
    ScramSha256,
    /// `SCRAM-SHA-512`.
    ScramSha512,
}

/// The settings of a [`Kafka`].
#[must_use]
pub struct Builder {
    settings: Settings,
    protocol: &'static str,
}

impl Builder {
    pub(super) fn new(brokers: &str) -> Self {
        let settings = Settings {
            brokers: brokers.to_owned(),
            security: Vec::new(),
            named: Vec::new(),
            connect_timeout: Duration::from_secs(30),
            resilience: Resilience::default(),
        };
        let protocol = "plaintext";
        Self { settings, protocol }
    }

    /// How long a node that is opening waits for the cluster to answer; 30 seconds unless set.
    pub fn connect_timeout(mut self, timeout: Duration) -> Self {
        self.settings.connect_timeout = timeout;
        self
    }

    /// Requires TLS, and checks each broker's certificate and name.
    pub fn tls(mut self) -> Self {
        if self.protocol == "plaintext" {
            self.protocol = "ssl";
        }
        self
    }

    /// Requires TLS, and trusts the authorities in `pem` in place of the system's.
    pub fn root_certificates(self, pem: impl Into<Vec<u8>>) -> Self {
        self.with_pem("ssl.ca.pem", &pem.into())
    }

    /// Requires TLS, and shows this certificate to the brokers. Both it and its key are PEM.
    pub fn client_certificate(
        self,
        certificate: impl Into<Vec<u8>>,
        key: impl Into<Vec<u8>>,
    ) -> Self {
        self.with_pem("ssl.certificate.pem", &certificate.into())
            .with_pem("ssl.key.pem", &key.into())
    }

    /// Requires TLS, and logs in. To do without TLS, [set](Self::set) `security.protocol` to
    /// `sasl_plaintext`.
    pub fn login(mut self, mechanism: Sasl, user: &str, password: &str) -> Self {
        let mechanism = match mechanism {
            Sasl::Plain => "PLAIN",
            Sasl::ScramSha256 => "SCRAM-SHA-256",
            Sasl::ScramSha512 => "SCRAM-SHA-512",
        };
        self.protocol = "sasl_ssl";
        self.settings.security.extend([
            ("sasl.mechanisms", mechanism.to_owned()),
            ("sasl.username", user.to_owned()),
            ("sasl.password", password.to_owned()),
        ]);
        self
    }

    /// Replaces the [preset](Resilience::default).
    pub fn resilience(mut self, resilience: Resilience) -> Self {
        self.settings.resilience = resilience;
        self
    }

    /// Gives one of librdkafka's own settings, such as `compression.type`. One that a guarantee
    /// rests on is refused by [`build`](Self::build).
    pub fn set(mut self, name: &str, value: &str) -> Self {
        let setting = (canonical(name).to_owned(), value.to_owned());
        self.settings.named.push(setting);
        self
    }

    /// Checks the settings. Nothing is connected to until a node opens.
    ///
    /// # Errors
    ///
    /// If a setting is not valid, or would break a guarantee.
    pub fn build(mut self) -> Result<Kafka, Error> {
        let protocol = ("security.protocol", self.protocol.to_owned());
        self.settings.security.push(protocol);
        self.settings.check()?;
        Ok(Kafka(Arc::new(self.settings)))
    }

    fn with_pem(mut self, name: &'static str, pem: &[u8]) -> Self {
        let pem = String::from_utf8_lossy(pem).into_owned();
        self.settings.security.push((name, pem));
        self.tls()
    }
}

impl fmt::Debug for Builder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Builder").finish_non_exhaustive()
    }
}
