//! A cluster's settings.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use super::settings::{Settings, canonical};
use super::{Error, Kafka, Resilience};
use crate::kit::{self, CONNECT_TIMEOUT, Tls};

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
    tls: Tls,
}

impl Builder {
    pub(super) fn new(brokers: &str) -> Self {
        let settings = Settings {
            brokers: brokers.to_owned(),
            security: Vec::new(),
            named: Vec::new(),
            connect_timeout: CONNECT_TIMEOUT,
            resilience: Resilience::default(),
        };
        Self {
            settings,
            protocol: "plaintext",
            tls: Tls::default(),
        }
    }

    /// How long each attempt to open a node waits for the cluster to answer; 10 seconds unless set.
    pub fn connect_timeout(mut self, timeout: Duration) -> Self {
        self.settings.connect_timeout = timeout;
        self
    }

    /// Requires TLS, and checks each broker's certificate and name. Giving a certificate does too.
    pub fn tls(mut self) -> Self {
        if self.protocol == "plaintext" {
            self.protocol = "ssl";
        }
        self
    }

    kit::tls_settings!();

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
        if self.tls.is_set() {
            let is_plain = |(name, it): &(String, String)| {
                name == "security.protocol" && it.to_lowercase().ends_with("plaintext")
            };
            if self.settings.named.iter().any(is_plain) {
                let problem = "certificates need TLS, but `security.protocol` is set to do without";
                return Err(Error::setting(problem));
            }
            self = self.tls();
        }
        let (chain, key) = self.tls.identity.unzip();
        let pems = [
            ("ssl.ca.pem", self.tls.roots),
            ("ssl.certificate.pem", chain),
            ("ssl.key.pem", key),
        ];
        let as_text =
            |(name, pem): (_, Option<Vec<u8>>)| Some((name, String::from_utf8_lossy(&pem?).into()));
        self.settings
            .security
            .extend(pems.into_iter().filter_map(as_text));
        let protocol = ("security.protocol", self.protocol.to_owned());
        self.settings.security.push(protocol);
        self.settings.check()?;
        Ok(Kafka(Arc::new(self.settings)))
    }
}

impl fmt::Debug for Builder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Builder").finish_non_exhaustive()
    }
}
