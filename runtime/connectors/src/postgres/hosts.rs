//! The servers that a connection string names, and the search for one that will do.

use std::collections::HashMap;
use std::error::Error as _;
use std::net::IpAddr;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use steadline::{Failure, Verdict};
use tokio::net::lookup_host;
use tokio::time::timeout;
use tokio_postgres::Config;
use tokio_postgres::config::LoadBalanceHosts;
use tokio_postgres_rustls::MakeRustlsConnect;

use super::conninfo::{Conninfo, invalid, unusable};
use super::error::{Problem, error};
use super::session::{Role, Session};
use super::tls::{self, Reach};
use crate::Error;
use crate::kit::Tls;
use crate::kit::lock;
use crate::sql::rules::Problem::NoConnection;
use crate::sql::rules::attempts::harmless;

/// How long a server that has failed is tried after the others.
const AVOIDED_FOR: Duration = Duration::from_secs(60);

/// The place of a host in the list, and one of its addresses unless it is a socket.
pub(super) type Endpoint = (usize, Option<IpAddr>);

pub(super) struct Hosts {
    hosts: Vec<Host>,
    is_wanted: fn(Role) -> bool,
    /// Whether any other server is better than none.
    settles: bool,
    patience: Duration,
    /// These are tried last, so that not every new connection waits for a server that is dead.
    failed: Mutex<HashMap<Endpoint, Instant>>,
}

struct Host {
    name: String,
    address: Option<IpAddr>,
    config: Config,
    tls: MakeRustlsConnect,
}

impl Hosts {
    pub(super) fn new(info: &Conninfo, tls: &Tls, patience: Duration) -> Result<Self, Error> {
        let ports = info.list::<u16>("port")?;
        let (names, addresses) = (info.list::<String>("host")?, info.list("hostaddr")?);
        let count = names.len().max(addresses.len());
        if ![0, count].contains(&names.len()) || ![0, count].contains(&addresses.len()) {
            return Err(unusable("hostaddr", "must have one address for each host"));
        } else if ports.len() > 1 && ports.len() != count {
            return Err(unusable("port", "must have one port, or one for each host"));
        }
        let host = |place: usize| {
            let port = ports.get(place).or(ports.first()).copied().flatten();
            let name = names.get(place).cloned().flatten();
            let address = addresses.get(place).copied().flatten();
            Host::new(info, tls, name, address, port.unwrap_or(5432))
        };
        let kind = info.get("target_session_attrs").unwrap_or("any");
        Ok(Self {
            hosts: (0..count.max(1)).map(host).collect::<Result<_, _>>()?,
            is_wanted: match kind {
                "any" => |_| true,
                "primary" => |it| it != Role::Standby,
                "standby" | "prefer-standby" => |it| it == Role::Standby,
                "read-write" => |it| it == Role::Writable,
                "read-only" => |it| it != Role::Writable,
                _ => return Err(invalid("target_session_attrs")),
            },
            settles: kind == "prefer-standby",
            patience,
            failed: Mutex::default(),
        })
    }

    pub(super) async fn connect(&self) -> Result<(Session, Endpoint), Error> {
        let (mut second_best, mut last) = (None, None);
        for endpoint in self.endpoints().await? {
            match self.open(endpoint).await {
                Ok((session, role)) if (self.is_wanted)(role) => return Ok((session, endpoint)),
                Ok((session, _)) if self.settles => {
                    _ = second_best.get_or_insert((session, endpoint))
                }
                Ok(_) => last = Some(refused(Problem::WrongKind)),
                Err(error) if matches!(error.verdict(), Verdict::Permanent | Verdict::Fatal) => {
                    return Err(error.with_verdict(Verdict::Fatal));
                }
                Err(error) => last = Some(error),
            }
            self.put_last(endpoint);
        }
        second_best.ok_or_else(|| last.expect("there is an endpoint"))
    }

    pub(super) fn put_last(&self, endpoint: Endpoint) {
        lock(&self.failed).insert(endpoint, Instant::now());
    }

    async fn open(&self, (place, address): Endpoint) -> Result<(Session, Role), Error> {
        let Host { config, tls, .. } = &self.hosts[place];
        let mut config = config.clone();
        if let Some(address) = address {
            config.hostaddr(address);
        }
        // The driver's own timeout leaves out the handshake.
        let opened = timeout(self.patience, Session::open(&config, tls)).await;
        let opened = opened.map_err(|_| refused(NoConnection(self.patience)))?;
        opened.map_err(|failure| harmless(error(failure)))
    }

    /// At least one, in the order in which to try them.
    async fn endpoints(&self) -> Result<Vec<Endpoint>, Error> {
        let lookups = self.hosts.iter().map(|host| host.addresses(self.patience));
        let (mut endpoints, mut last) = (Vec::new(), None);
        for (place, addresses) in join_all(lookups).await.into_iter().enumerate() {
            match addresses {
                Ok(addresses) => endpoints.extend(addresses.into_iter().map(|it| (place, it))),
                Err(error) => last = Some(error),
            }
        }
        if endpoints.is_empty() {
            let cause = last.unwrap_or_else(|| std::io::ErrorKind::NotFound.into());
            return Err(refused(Problem::NoAddress(cause)));
        }
        if self.hosts[0].config.get_load_balance_hosts() == LoadBalanceHosts::Random {
            endpoints.sort_by_cached_key(|_| getrandom::u32().ok());
        }
        let mut failed = lock(&self.failed);
        failed.retain(|_, at| at.elapsed() < AVOIDED_FOR);
        endpoints.sort_by_key(|endpoint| failed.get(endpoint).copied());
        Ok(endpoints)
    }
}

fn refused(problem: impl Into<Failure>) -> Error {
    error(problem).with_verdict(Verdict::Refused)
}

impl Host {
    fn new(
        info: &Conninfo,
        tls: &Tls,
        name: Option<String>,
        address: Option<IpAddr>,
        port: u16,
    ) -> Result<Self, Error> {
        let Some(name) = name.or(address.map(|it| it.to_string())) else {
            return Err(Error::setting(
                "the connection string names no host: write `postgres://user:password@host:port/database`, or set `PGHOST`",
            ));
        };
        let is_loopback = |address: IpAddr| address.to_canonical().is_loopback();
        let is_local =
            name.eq_ignore_ascii_case("localhost") || name.parse().is_ok_and(is_loopback);
        let reach = match address {
            None if name.starts_with('/') => Reach::Socket,
            _ if is_local && address.is_none_or(is_loopback) => Reach::Loopback,
            _ => Reach::Network,
        };
        let (mode, tls) = tls::connector(info, tls, reach)?;
        let mut config = driver_config(info)?;
        config.host(&name).port(port).ssl_mode(mode);
        let known_as = match reach {
            Reach::Socket => "localhost",
            _ => &name,
        };
        if let Some(password) = info.password(known_as, port)? {
            config.password(password);
        }
        Ok(Self {
            name,
            address,
            config,
            tls,
        })
    }

    async fn addresses(&self, patience: Duration) -> std::io::Result<Vec<Option<IpAddr>>> {
        if self.address.is_some() || self.name.starts_with('/') {
            return Ok(vec![self.address]);
        }
        let found = timeout(patience, lookup_host((&*self.name, 0))).await??;
        Ok(found.map(|it| Some(it.ip())).collect())
    }
}

/// The settings that are the same for each host, and that the driver reads as libpq does.
fn driver_config(info: &Conninfo) -> Result<Config, Error> {
    // A NAT forgets a connection long before the system's first keepalive, after two hours.
    let mut text = "keepalives_idle=60".to_owned();
    for key in [
        "fallback_application_name",
        "application_name",
        "channel_binding",
        "dbname",
        "keepalives",
        "keepalives_count",
        "keepalives_idle",
        "keepalives_interval",
        "keepalives_retries",
        "load_balance_hosts",
        "options",
        "sslnegotiation",
        "tcp_user_timeout",
        "user",
    ] {
        if let Some(value) = info.get(key) {
            let key = key
                .trim_start_matches("fallback_")
                .replace("count", "retries");
            text += &format!(
                " {key}='{}'",
                value.replace('\\', "\\\\").replace('\'', "\\'")
            );
        }
    }
    text.parse().map_err(|error: tokio_postgres::Error| {
        let cause = error.source().map(ToString::to_string).unwrap_or_default();
        Error::setting(format!("the connection string is not valid: {cause}"))
    })
}
