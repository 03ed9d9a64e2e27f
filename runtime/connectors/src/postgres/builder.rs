//! A pool's settings.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use super::conninfo::Conninfo;
use super::hosts::Hosts;
use super::pool::Pool;
use super::tokens::Tokens;
use super::{Postgres, Resilience, Shared};
use crate::Error;
use crate::kit::{CONNECT_TIMEOUT, Tls, tls_settings};
use crate::sql::rules::check_pool;

/// The settings of a [`Postgres`] pool.
#[must_use]
pub struct Builder {
    url: String,
    connections: usize,
    connect_timeout: Option<Duration>,
    idle_timeout: Duration,
    tls: Tls,
    resilience: Resilience,
}

impl Builder {
    pub(super) fn new(url: &str) -> Self {
        Self {
            url: url.to_owned(),
            connections: 16,
            connect_timeout: None,
            idle_timeout: Duration::from_secs(20),
            tls: Tls::default(),
            resilience: Resilience::default(),
        }
    }

    /// The most connections open at once; 16 unless set.
    pub fn connections(mut self, connections: usize) -> Self {
        self.connections = connections;
        self
    }

    /// The longest wait for each of a free connection, a new one to one address, and the start of a
    /// transaction. Unless set, it is the connection string's, or else 10 seconds.
    ///
    /// Keep it below a policy's timeout: a commit that this one ends is known to have done nothing.
    pub fn connect_timeout(mut self, timeout: Duration) -> Self {
        self.connect_timeout = Some(timeout);
        self
    }

    /// How long a transaction with a token may be idle before the server ends it; 20 seconds unless
    /// set. That frees the token of a client whose loss the server has not noticed.
    pub fn idle_timeout(mut self, timeout: Duration) -> Self {
        self.idle_timeout = timeout;
        self
    }

    tls_settings!();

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
        check_pool(self.connections, self.connect_timeout)?;
        if !(1..=i32::MAX as u128).contains(&self.idle_timeout.as_millis()) {
            return Err(Error::setting(
                "`idle_timeout` must be from 1 millisecond to 24 days",
            ));
        }
        self.resilience.check()?;
        let info = Conninfo::read(&self.url)?;
        let seconds = info.parse::<i32>("connect_timeout")?.filter(|&it| it > 0);
        let in_url = seconds.map(|it| Duration::from_secs(it.unsigned_abs().into()));
        let patience = self.connect_timeout.or(in_url).unwrap_or(CONNECT_TIMEOUT);
        let hosts = Hosts::new(&info, &self.tls, patience)?;
        let shared = Shared {
            pool: Pool::new(hosts, self.connections, patience),
            tokens: Tokens::new(self.idle_timeout),
            resilience: self.resilience,
        };
        Ok(Postgres {
            shared: Arc::new(shared),
            isolation: None,
            uses_tokens: false,
        })
    }
}

impl fmt::Debug for Builder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Builder").finish_non_exhaustive()
    }
}
