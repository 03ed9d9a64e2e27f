//! A pool's settings.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use tokio_postgres::Config;

use super::error::{Error, Problem};
use super::pool::Pool;
use super::tokens::Tokens;
use super::{Postgres, Resilience, Shared, tls};

/// The settings of a [`Postgres`] pool.
#[must_use]
pub struct Builder {
    url: String,
    connections: usize,
    connect_timeout: Duration,
    idle_timeout: Duration,
    roots: Option<Vec<u8>>,
    resilience: Resilience,
}

impl Builder {
    pub(super) fn new(url: &str) -> Self {
        Self {
            url: url.to_owned(),
            connections: 16,
            connect_timeout: Duration::from_secs(10),
            idle_timeout: Duration::from_secs(20),
            roots: None,
            resilience: Resilience::default(),
        }
    }

    /// The most connections open at once; 16 unless set.
    pub fn connections(mut self, connections: usize) -> Self {
        self.connections = connections;
        self
    }

    /// The longest wait for a connection and the start of its transaction; 10 seconds unless set.
    ///
    /// Keep it below a policy's timeout: a commit that this one ends is known to have done nothing.
    pub fn connect_timeout(mut self, timeout: Duration) -> Self {
        self.connect_timeout = timeout;
        self
    }

    /// How long a transaction with a token may be idle before the server ends it; 20 seconds unless
    /// set. That frees the token of a client whose loss the server has not noticed.
    pub fn idle_timeout(mut self, timeout: Duration) -> Self {
        self.idle_timeout = timeout;
        self
    }

    /// Requires TLS, and trusts the authorities in `pem` in place of the system's.
    pub fn root_certificates(mut self, pem: impl Into<Vec<u8>>) -> Self {
        self.roots = Some(pem.into());
        self
    }

    /// Replaces the [preset](Resilience::default).
    pub fn resilience(mut self, resilience: Resilience) -> Self {
        self.resilience = resilience;
        self
    }

    /// Makes the pool, which connects when it is used.
    ///
    /// # Errors
    ///
    /// If the URL, a certificate or a setting is not valid.
    pub fn build(self) -> Result<Postgres, Error> {
        if let Some(problem) = self.problem() {
            return Err(Problem::Setting(problem).into());
        }
        let mut config: Config = self.url.parse().map_err(|_| Problem::Url)?;
        if config.get_hosts().is_empty() && config.get_hostaddrs().is_empty() {
            let problem = "the connection string names no host: write `postgres://user:password@host:port/database`";
            return Err(Problem::Setting(problem).into());
        }
        let tls = tls::connector(&mut config, self.roots.as_deref())?;
        let shared = Shared {
            pool: Pool::new(config, tls, self.connections, self.connect_timeout),
            tokens: Tokens::new(self.idle_timeout),
            resilience: self.resilience,
        };
        Ok(Postgres {
            shared: Arc::new(shared),
            isolation: None,
            uses_tokens: false,
        })
    }

    fn problem(&self) -> Option<&'static str> {
        if !(1..=100_000).contains(&self.connections) {
            Some("`connections` must be from 1 to 100,000")
        } else if self.connect_timeout.is_zero() {
            Some("a `connect_timeout` of zero would let no connection open")
        } else if !(1..=i32::MAX as u128).contains(&self.idle_timeout.as_millis()) {
            Some("`idle_timeout` must be from 1 millisecond to 24 days")
        } else {
            self.resilience.problem()
        }
    }
}

impl fmt::Debug for Builder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Builder").finish_non_exhaustive()
    }
}
