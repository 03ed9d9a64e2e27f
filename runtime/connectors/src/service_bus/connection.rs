//! A connection with its one session, signed in for as long as it lasts.

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use fe2o3_amqp::Session;
use fe2o3_amqp::connection::ConnectionHandle;
use fe2o3_amqp::sasl_profile::SaslProfile;
use fe2o3_amqp::session::SessionHandle;
use rustls::pki_types::ServerName;
use steadline::Verdict;
use tokio::net::TcpStream;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsConnector;

use super::Error;
use super::error::{self, Judged};
use super::requests::Requests;
use crate::kit::CONNECT_TIMEOUT;

/// In milliseconds. A connection that is silent for this long is taken for dead.
const SILENCE: u32 = 60_000;

/// The most that the standard tier takes.
const MAX_FRAME: u32 = 65_536;

type Fetch = Pin<Box<dyn Future<Output = Result<(String, SystemTime), Error>> + Send>>;
pub(super) type Tokens = Arc<dyn Fn() -> Fetch + Send + Sync>;

pub(super) enum Login {
    /// A rule's name and its key, which SASL takes as they are.
    Key(String, String),
    Signature(String),
    Entra(Tokens),
}

pub(super) struct Namespace {
    pub(super) host: ServerName<'static>,
    pub(super) port: u16,
    pub(super) tls: Option<TlsConnector>,
    pub(super) login: Login,
}

pub(super) struct Connection {
    renewal: JoinSet<()>,
    pub(super) session: SessionHandle<()>,
    handle: ConnectionHandle<()>,
}

impl Namespace {
    /// Connects, with the right to attach links to `paths`.
    pub(super) async fn connect(&self, paths: &[&str]) -> Result<Connection, Error> {
        // Its future has tens of kilobytes, and an unoptimised build copies it at each level.
        let mut handle = Box::pin(self.open()).await?;
        let mut session = Session::begin(&mut handle).await.or_refused()?;
        let mut renewal = JoinSet::new();
        let host = self.host.to_str();
        let audiences = Vec::from_iter(paths.iter().map(|path| format!("amqps://{host}/{path}")));
        match &self.login {
            Login::Key(..) => {}
            Login::Signature(token) => {
                let mut cbs = Requests::attach(&mut session, "$cbs").await?;
                let kind = "servicebus.windows.net:sastoken";
                cbs.put_token(kind, token, &audiences).await?;
            }
            Login::Entra(tokens) => {
                let mut cbs = Requests::attach(&mut session, "$cbs").await?;
                let expiry = sign_in(&mut cbs, tokens, &audiences).await?;
                renewal.spawn(stay_signed_in(cbs, tokens.clone(), audiences, expiry));
            }
        }
        Ok(Connection {
            renewal,
            session,
            handle,
        })
    }

    async fn open(&self) -> Result<ConnectionHandle<()>, Error> {
        let host = self.host.to_str();
        let profile = match &self.login {
            Login::Key(name, key) => SaslProfile::from((name, key)),
            _ => SaslProfile::Anonymous,
        };
        let builder = fe2o3_amqp::Connection::builder()
            .container_id("steadline")
            .hostname(&*host)
            .sasl_profile(profile)
            .max_frame_size(MAX_FRAME)
            .idle_time_out(SILENCE);
        let tcp = TcpStream::connect((&*host, self.port)).await;
        let tcp = tcp.and_then(|it| it.set_nodelay(true).map(|()| it));
        let tcp = tcp.map_err(unreachable)?;
        let opened = match &self.tls {
            Some(tls) => {
                let stream = tls.connect(self.host.clone(), tcp).await;
                builder.open_with_stream(stream.map_err(unreachable)?).await
            }
            None => builder.open_with_stream(tcp).await,
        };
        opened.map_err(error::of_opening)
    }
}

fn unreachable(cause: io::Error) -> Error {
    let (verdict, words) = match cause.kind() {
        io::ErrorKind::InvalidData => (Verdict::Fatal, "TLS failed"),
        _ => (Verdict::Refused, "Service Bus cannot be reached"),
    };
    Error::new(verdict, format!("{words}: {cause}"))
}

async fn sign_in(
    cbs: &mut Requests,
    tokens: &Tokens,
    audiences: &[String],
) -> Result<SystemTime, Error> {
    let (token, expiry) = tokens().await?;
    cbs.put_token("jwt", &token, audiences).await?;
    Ok(expiry)
}

/// If a token runs out all the same, the service ends the links, and the next connection says why.
async fn stay_signed_in(
    mut cbs: Requests,
    tokens: Tokens,
    audiences: Vec<String>,
    mut expiry: SystemTime,
) {
    loop {
        let left = expiry.duration_since(SystemTime::now()).unwrap_or_default();
        sleep((left / 2).max(Duration::from_secs(1))).await;
        match timeout(CONNECT_TIMEOUT, sign_in(&mut cbs, &tokens, &audiences)).await {
            Ok(Ok(next)) => expiry = next,
            Ok(Err(error)) => tracing::warn!(%error, "a token was not renewed"),
            Err(_) => tracing::warn!("a token was not renewed in time"),
        }
    }
}

impl Connection {
    pub(super) fn is_open(&self) -> bool {
        !self.handle.is_closed() && !self.session.is_ended()
    }

    pub(super) async fn close(mut self) {
        self.renewal.shutdown().await;
        _ = self.session.end().await;
        _ = self.handle.close().await;
    }
}
