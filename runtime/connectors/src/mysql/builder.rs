//! A pool's settings.

use std::fmt;
use std::net::Ipv4Addr;
use std::time::Duration;

use mysql_async::{ClientIdentity, Opts, OptsBuilder, SslOpts};
use rustls::RootCertStore;
use rustls::crypto::aws_lc_rs;

use super::{Backend, MySql, Resilience};
use crate::Error;
use crate::kit::{CONNECT_TIMEOUT, Tls, tls_settings};

/// The settings of a [`MySql`] pool.
#[must_use]
pub struct Builder {
    url: String,
    connections: usize,
    connect_timeout: Duration,
    idle_timeout: Duration,
    tls: Tls,
    resilience: Resilience,
}

impl MySql {
    /// A pool with the default settings, for a `mysql://` or `mariadb://` URL. It connects when used.
    ///
    /// # Errors
    ///
    /// As [`Builder::build`].
    pub fn new(url: &str) -> Result<Self, Error> {
        Self::builder(url).build()
    }

    /// Begins a pool with settings of your own.
    pub fn builder(url: &str) -> Builder {
        Builder {
            url: (url.strip_prefix("mariadb:")).map_or(url.into(), |it| format!("mysql:{it}")),
            connections: 16,
            connect_timeout: CONNECT_TIMEOUT,
            idle_timeout: Duration::from_secs(20),
            tls: Tls::default(),
            resilience: Resilience::default(),
        }
    }
}

impl Builder {
    /// The most connections open at once; 16 unless set.
    pub fn connections(mut self, connections: usize) -> Self {
        self.connections = connections;
        self
    }

    /// The longest wait for each of a connection and the start of a transaction; 10 seconds unless set.
    pub fn connect_timeout(mut self, timeout: Duration) -> Self {
        self.connect_timeout = timeout;
        self
    }

    /// How long a commit may be idle before the server ends it; 20 seconds unless set. That frees the
    /// locks of a client whose loss the server has not noticed.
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
    pub fn build(self) -> Result<MySql, Error> {
        let idle_seconds = self.idle_timeout.as_secs();
        if !(1..=24 * 24 * 60 * 60).contains(&idle_seconds) {
            let problem = "`idle_timeout` must be from 1 second to 24 days";
            return Err(Error::setting(problem));
        }
        let backend = Backend {
            options: self.options()?,
            idle_seconds,
        };
        let patience = self.connect_timeout;
        MySql::from_backend(backend, self.connections, patience, self.resilience)
    }

    fn options(&self) -> Result<Opts, Error> {
        let query = self.url.split_once('?').map(|(_, query)| query);
        // The driver would quote what follows a `?` in the password, as the name of a parameter.
        let may_hold_password = query.is_some_and(|it| it.contains('@'));
        let parse = |url: &str| {
            Opts::from_url(url).map_err(|it| match may_hold_password {
                true => Error::setting("write a `?` in the URL's password as `%3F`"),
                false => Error::setting(format!("the URL is not valid: {it}")),
            })
        };
        let mut options = parse(&self.url)?;
        if options.user().is_none() || options.db_name().is_none() {
            let problem =
                "the URL must name a user and a database: mysql://user:password@host/database";
            return Err(Error::setting(problem));
        }
        let is_plain = query.is_some_and(|it| it.split('&').any(|it| it == "require_ssl=false"));
        // The driver's own test takes an IPv4 address in a URL for a name.
        let is_local = options.addr_is_loopback()
            || (options.ip_or_hostname().parse()).is_ok_and(|it: Ipv4Addr| it.is_loopback())
            || options.socket().is_some();
        if is_plain && self.tls.is_set() {
            return Err(Error::setting(
                "a certificate requires TLS, which `require_ssl=false` turns off",
            ));
        } else if !is_plain && (self.tls.is_set() || !is_local) {
            // The driver heeds its other TLS parameters only beside this one.
            let separator = if query.is_some() { '&' } else { '?' };
            options = parse(&format!("{}{separator}require_ssl=true", self.url))?;
        }
        let tls = options.ssl_opts().map(|it| self.trust(it.clone()));
        let keepalive = options.tcp_keepalive().or(Some(Duration::from_secs(60)));
        let options = OptsBuilder::from_opts(options)
            .ssl_opts(tls.transpose()?)
            .tcp_keepalive(keepalive);
        // Otherwise the driver leaves a loopback address, which may be a tunnel, for a socket.
        Ok(options.prefer_socket(false).into())
    }

    fn trust(&self, options: SslOpts) -> Result<SslOpts, Error> {
        // The driver takes the process's provider, and panics if rustls has two to choose from.
        _ = aws_lc_rs::default_provider().install_default();
        if self.tls.is_set() {
            self.tls.client_config()?;
        }
        let options = match &self.tls.roots {
            Some(pem) => (options.with_disable_built_in_roots(true))
                .with_root_certs(vec![pem.clone().into()]),
            None => {
                let system = rustls_native_certs::load_native_certs().certs.into_iter();
                let usable = system.filter(|it| RootCertStore::empty().add(it.clone()).is_ok());
                options.with_root_certs(usable.map(|it| it.to_vec().into()).collect())
            }
        };
        let identity = self.tls.identity.clone();
        Ok(options.with_client_identity(
            identity.map(|(chain, key)| ClientIdentity::new(chain.into(), key.into())),
        ))
    }
}

impl fmt::Debug for Builder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Builder").finish_non_exhaustive()
    }
}
