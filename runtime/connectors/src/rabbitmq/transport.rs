//! The stream under a connection: TCP, perhaps with TLS, in the form that lapin takes.

use std::future::ready;
use std::io;
use std::net::{self, SocketAddr};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use async_compat::Compat;
use async_rs::traits::Reactor;
use async_rs::util::RuntimeParts;
use async_rs::{Runtime, Tokio};
use futures_util::Stream;
use lapin::uri::AMQPUri;
use lapin::{AsyncTcpStream, Connection, ConnectionProperties};
use rustls::pki_types::ServerName;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;

use super::error::{Judged, connecting};
use super::frames::Mended;
use crate::Error;

/// Also gives a handle on the socket, since lapin can end a connection only by asking the broker.
pub(super) async fn connect(
    uri: &AMQPUri,
    address: SocketAddr,
    tls: Option<&TlsConnector>,
) -> Result<(Connection, net::TcpStream), Error> {
    let (stream, socket) = dial(&uri.authority.host, address, tls)
        .await
        .map_err(connecting)?;
    let stream = Mutex::new(Some(AsyncTcpStream::Plain(Compat::new(Mended::new(
        stream,
    )))));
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
    host: &str,
    address: SocketAddr,
    tls: Option<&TlsConnector>,
) -> io::Result<(Box<dyn Duplex>, net::TcpStream)> {
    let tcp = TcpStream::connect(address).await?;
    tcp.set_nodelay(true)?;
    let socket = tcp.into_std()?;
    let tcp = TcpStream::from_std(socket.try_clone()?)?;
    let Some(tls) = tls else {
        return Ok((Box::new(tcp), socket));
    };
    let name = ServerName::try_from(host.to_owned())
        .map_err(|error| io::Error::new(io::ErrorKind::InvalidData, error))?;
    Ok((Box::new(tls.connect(name, tcp).await?), socket))
}

trait Duplex: AsyncRead + AsyncWrite + Send + Unpin {}

impl<S: AsyncRead + AsyncWrite + Send + Unpin> Duplex for S {}

/// lapin takes the type of its stream from its reactor. This one names ours, and only keeps time.
#[derive(Debug, Clone)]
struct Timers(Tokio);

impl Reactor for Timers {
    type TcpStream = Compat<Mended<Box<dyn Duplex>>>;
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
