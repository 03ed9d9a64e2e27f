//! A broker's settings.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use lapin::uri::{AMQPScheme, AMQPUri};
use steadline::{ReadPolicy, WritePolicy};

use super::link::Server;
use super::{Error, RabbitMq, Shared};
use crate::kit::{self, CONNECT_TIMEOUT, Connector, Tls, Unused};

/// In seconds. A connection that is silent for twice this long is taken for dead.
const HEARTBEAT: u16 = 15;

/// How each kind of call is repeated. The client repeats nothing itself.
///
/// `opens` also covers [`RabbitMq::declare_queue`]. `sink` starts again whenever a message is
/// confirmed. Its attempts have no timeout, since a broker that is short of memory holds back its
/// confirms, and heartbeats show a dead connection.
///
/// ```
/// # use std::time::Duration;
/// # use steadline_connectors::rabbitmq::Resilience;
/// let hour = Duration::from_secs(3600);
/// let resilience = Resilience::default().source(|preset| preset.retry_for(hour));
/// ```
///
/// There are no calls for `reads` and `writes` to cover:
///
/// ```compile_fail,E0277
/// # use steadline_connectors::rabbitmq::Resilience;
/// let resilience = Resilience::default().reads(|preset| preset);
/// ```
pub type Resilience = crate::Resilience<RabbitMq>;

impl Connector for RabbitMq {
    type Opens = ReadPolicy;
    type Source = ReadPolicy;
    type Sink = WritePolicy;
    type Reads = Unused;
    type Writes = Unused;
    type Extra = ();

    fn preset() -> Resilience {
        Resilience {
            opens: kit::patient_read("rabbitmq open"),
            source: kit::patient_read("rabbitmq consume"),
            sink: kit::patient_write("rabbitmq publish").no_timeout(),
            reads: Unused,
            writes: Unused,
            extra: (),
        }
    }
}

/// The settings of a [`RabbitMq`].
#[must_use]
pub struct Builder {
    url: String,
    connect_timeout: Duration,
    tls: Tls,
    resilience: Resilience,
}

impl Builder {
    pub(super) fn new(url: &str) -> Self {
        Self {
            url: url.to_owned(),
            connect_timeout: CONNECT_TIMEOUT,
            tls: Tls::default(),
            resilience: Resilience::default(),
        }
    }

    /// The longest wait for a connection to one address, with its handshakes; 10 seconds unless set.
    pub fn connect_timeout(mut self, timeout: Duration) -> Self {
        self.connect_timeout = timeout;
        self
    }

    kit::tls_settings!();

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
        self.resilience.check()?;
        uri.query.heartbeat.get_or_insert(HEARTBEAT);
        // A URL that ends in a slash names a virtual host with no name, which no broker has.
        if uri.vhost.is_empty() {
            uri.vhost.push('/');
        }
        let tls = (uri.scheme == AMQPScheme::AMQPS).then(|| self.tls.client_config());
        let server = Server {
            uri,
            tls: tls.transpose()?.map(|config| Arc::new(config).into()),
            connect_timeout: self.connect_timeout,
        };
        let resilience = self.resilience;
        Ok(RabbitMq(Arc::new(Shared { server, resilience })))
    }

    fn problem(&self, uri: &AMQPUri) -> Option<&'static str> {
        if uri.scheme == AMQPScheme::AMQP && self.tls.is_set() {
            Some("certificates need TLS, so the URL must begin with `amqps://`")
        } else if self.connect_timeout.is_zero() {
            Some("a `connect_timeout` of zero would let no connection open")
        } else if uri.query.connection_timeout.is_some() {
            Some("set `connect_timeout` on the builder, in place of the URL's `connection_timeout`")
        } else {
            None
        }
    }
}

impl fmt::Debug for Builder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Builder").finish_non_exhaustive()
    }
}
