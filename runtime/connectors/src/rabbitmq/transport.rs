//! The stream under a connection: TCP, perhaps with TLS, in the form that lapin takes.

use std::future::ready;
use std::io;
use std::net::{self, SocketAddr};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use async_compat::Compat;
use async_rs::traits::Reactor;
use async_rs::util::RuntimeParts;
use async_rs::{Runtime, Tokio};
use futures_util::Stream;
use lapin::uri::AMQPUri;
use lapin::{AsyncTcpStream, Connection, ConnectionProperties};
use rustls::ClientConfig;
use rustls::crypto::aws_lc_rs;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName};
use rustls_platform_verifier::BuilderVerifierExt;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;

use super::error::{Error, Judged};
use crate::tls::authorities;

pub(super) fn tls(
    roots: Option<&[u8]>,
    identity: Option<&(Vec<u8>, Vec<u8>)>,
) -> Result<TlsConnector, Error> {
    let unusable = |error| Error::setting(format!("TLS could not be set up: {error}"));
    let config = ClientConfig::builder_with_provider(Arc::new(aws_lc_rs::default_provider()));
    let config = (config.with_safe_default_protocol_versions()).map_err(unusable)?;
    let config = match roots {
        Some(pem) => config.with_root_certificates(authorities(pem).map_err(Error::setting)?),
        None => config.with_platform_verifier().map_err(unusable)?,
    };
    let Some((chain, key)) = identity else {
        return Ok(Arc::new(config.with_no_client_auth()).into());
    };
    let not_pem = |_| Error::setting("`client_certificate` takes a chain and a key in PEM form");
    let chain = CertificateDer::pem_slice_iter(chain).collect::<Result<_, _>>();
    let key = PrivateKeyDer::from_pem_slice(key).map_err(not_pem)?;
    let config = config.with_client_auth_cert(chain.map_err(not_pem)?, key);
    Ok(Arc::new(config.map_err(unusable)?).into())
}

/// Also gives a handle on the socket, since lapin can end a connection only by asking the broker.
pub(super) async fn connect(
    uri: &AMQPUri,
    tls: Option<&TlsConnector>,
) -> Result<(Connection, net::TcpStream), Error> {
    let (stream, socket) = dial(uri, tls).await.map_err(Error::connecting)?;
    let stream = Mutex::new(Some(AsyncTcpStream::Plain(Compat::new(stream))));
    let hand_over = async move |_, _| {
        let stream = stream.lock().ok().and_then(|mut stream| stream.take());
        stream.ok_or_else(|| io::Error::from(io::ErrorKind::NotConnected).into())
    };
    let runtime = Runtime::new(RuntimeParts::new(
        Tokio::current(),
        Timers(Tokio::current()),
    ));
    let properties = ConnectionProperties::default().with_connection_name("steadline".into());
    let connection = Connection::connector(uri.clone(), runtime, hand_over, properties);
    Ok((connection.await.judged()?, socket))
}

async fn dial(
    uri: &AMQPUri,
    tls: Option<&TlsConnector>,
) -> io::Result<(Box<dyn Duplex>, net::TcpStream)> {
    let host = &uri.authority.host;
    let tcp = TcpStream::connect((host.as_str(), uri.authority.port)).await?;
    tcp.set_nodelay(true)?;
    let socket = tcp.into_std()?;
    let tcp = TcpStream::from_std(socket.try_clone()?)?;
    let Some(tls) = tls else {
        return Ok((Box::new(tcp), socket));
    };
    let name = ServerName::try_from(host.clone())
        .map_err(|error| io::Error::new(io::ErrorKind::InvalidData, error))?;
    Ok((Box::new(tls.connect(name, tcp).await?), socket))
}

trait Duplex: AsyncRead + AsyncWrite + Send + Unpin {}

impl<S: AsyncRead + AsyncWrite + Send + Unpin> Duplex for S {}

/// lapin takes the type of its stream from its reactor. This one names ours, and only keeps time.
#[derive(Debug, Clone)]
struct Timers(Tokio);

impl Reactor for Timers {
    type TcpStream = Compat<Box<dyn Duplex>>;
    type Sleep = tokio::time::Sleep;

    fn sleep(&self, duration: Duration) -> Self::Sleep {
        self.0.sleep(duration)
    }

    fn interval(&self, period: Duration) -> impl Stream<Item = Instant> + Send + 'static {
        self.0.interval(period)
    }

    fn register<H>(
        &self,
        _: H,
    ) -> io::Result<impl futures_util::AsyncRead + futures_util::AsyncWrite + Send + Unpin + 'static>
    {
        Err::<Self::TcpStream, _>(io::ErrorKind::Unsupported.into())
    }

    fn tcp_connect_addr(
        &self,
        _: SocketAddr,
    ) -> impl Future<Output = io::Result<Self::TcpStream>> + Send + 'static {
        ready(Err(io::ErrorKind::Unsupported.into()))
    }
}
