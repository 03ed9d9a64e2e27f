//! A broker's settings.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use lapin::uri::{AMQPScheme, AMQPUri};
use steadline::{Backoff, ReadPolicy, WritePolicy};

use super::link::Server;
use super::{Error, RabbitMq, Shared, transport};

/// In seconds. A connection that is silent for twice this long is taken for dead.
const HEARTBEAT: u16 = 15;

/// How each kind of call is repeated. The client repeats nothing itself.
///
/// The preset gives the opening of a node 3 retries from 50 ms. A source that has lost its
/// connection, or a sink with a batch to publish, keeps trying for five minutes, which outlasts a
/// broker's restart. A publish has no timeout of its own, since a broker that is short of memory
/// holds back its confirms, and heartbeats show a dead connection.
///
/// ```
/// # use std::time::Duration;
/// # use steadline_connectors::rabbitmq::Resilience;
/// let hour = Duration::from_secs(3600);
/// let resilience = Resilience::default().reads(|preset| preset.retry_for(hour));
/// ```
#[derive(Debug, Clone)]
#[must_use]
pub struct Resilience {
    pub(super) opens: ReadPolicy,
    pub(super) reads: ReadPolicy,
    pub(super) writes: WritePolicy,
}

impl Resilience {
    /// Changes the policy for a node's first connection, and for [`RabbitMq::declare_queue`].
    pub fn opens(mut self, change: impl FnOnce(ReadPolicy) -> ReadPolicy) -> Self {
        self.opens = change(self.opens);
        self
    }

    /// Changes the policy for each outage that a source meets.
    pub fn reads(mut self, change: impl FnOnce(ReadPolicy) -> ReadPolicy) -> Self {
        self.reads = change(self.reads);
        self
    }

    /// Changes the policy for each batch of a sink. It starts again whenever a message is confirmed.
    pub fn writes(mut self, change: impl FnOnce(WritePolicy) -> WritePolicy) -> Self {
        self.writes = change(self.writes);
        self
    }

    fn problem(&self) -> Option<&'static str> {
        (self.opens.problem().or(self.reads.problem())).or(self.writes.problem())
    }
}

impl Default for Resilience {
    fn default() -> Self {
        let restart = Duration::from_secs(300);
        let backoff = Backoff::exponential(Duration::from_millis(50)).max(Duration::from_secs(5));
        let (read, write) = (ReadPolicy::new, WritePolicy::new().no_timeout());
        Self {
            opens: read().name("rabbitmq open"),
            reads: (read().name("rabbitmq consume").retry_for(restart)).backoff(backoff),
            writes: (write.name("rabbitmq publish").retry_for(restart)).backoff(backoff),
        }
    }
}

/// The settings of a [`RabbitMq`].
#[must_use]
pub struct Builder {
    url: String,
    connect_timeout: Duration,
    roots: Option<Vec<u8>>,
    identity: Option<(Vec<u8>, Vec<u8>)>,
    resilience: Resilience,
}

impl Builder {
    pub(super) fn new(url: &str) -> Self {
        Self {
            url: url.to_owned(),
            connect_timeout: Duration::from_secs(10),
            roots: None,
            identity: None,
            resilience: Resilience::default(),
        }
    }

    /// The longest wait for a connection, with its handshakes; 10 seconds unless set.
    pub fn connect_timeout(mut self, timeout: Duration) -> Self {
        self.connect_timeout = timeout;
        self
    }

    /// Trusts the authorities in `pem` in place of the system's. The URL must be `amqps://`.
    pub fn root_certificates(mut self, pem: impl Into<Vec<u8>>) -> Self {
        self.roots = Some(pem.into());
        self
    }

    /// Shows the broker this certificate chain. Both it and its key are in PEM form.
    pub fn client_certificate(
        mut self,
        chain: impl Into<Vec<u8>>,
        key: impl Into<Vec<u8>>,
    ) -> Self {
        self.identity = Some((chain.into(), key.into()));
        self
    }

    /// Replaces the [preset](Resilience::default).
    pub fn resilience(mut self, resilience: Resilience) -> Self {
        self.resilience = resilience;
        self
    }

    /// Checks the settings. It does not connect.
    ///
    /// # Errors
    ///
    /// If the URL, a certificate or a setting is not valid.
    pub fn build(self) -> Result<RabbitMq, Error> {
        let mut uri: AMQPUri = self.url.parse().map_err(|_| {
            Error::setting(
                "the URL is not valid: write `amqp://user:password@host:port/vhost`, or `amqps://` \
                 for TLS, with special characters percent-encoded",
            )
        })?;
        if let Some(problem) = self.problem(&uri) {
            return Err(Error::setting(problem));
        }
        uri.query.heartbeat.get_or_insert(HEARTBEAT);
        // A URL that ends in a slash names a virtual host with no name, which no broker has.
        if uri.vhost.is_empty() {
            uri.vhost.push('/');
        }
        let tls = (uri.scheme == AMQPScheme::AMQPS)
            .then(|| transport::tls(self.roots.as_deref(), self.identity.as_ref()));
        let server = Server {
            uri,
            tls: tls.transpose()?,
            connect_timeout: self.connect_timeout,
        };
        let resilience = self.resilience;
        Ok(RabbitMq(Arc::new(Shared { server, resilience })))
    }

    fn problem(&self, uri: &AMQPUri) -> Option<&'static str> {
        if uri.scheme == AMQPScheme::AMQP && (self.roots.is_some() || self.identity.is_some()) {
            Some("certificates need TLS, so the URL must begin with `amqps://`")
        } else if self.connect_timeout.is_zero() {
            Some("a `connect_timeout` of zero would let no connection open")
        } else if uri.query.connection_timeout.is_some() {
            Some("set `connect_timeout` on the builder, in place of the URL's `connection_timeout`")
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
