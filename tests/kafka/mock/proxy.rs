//! Stands before a mock broker to count its requests, and to add the TLS and SASL that it lacks.

use std::io;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex};

use rdkafka::types::RDKafkaApiKey as Api;
use steadline_connectors::conformance::{self, Link};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio_rustls::TlsAcceptor;

use crate::cluster::Cluster;

const SASL_HANDSHAKE: i16 = 17;
const SASL_AUTHENTICATE: i16 = 36;
const SASL_AUTHENTICATION_FAILED: u8 = 58;

#[derive(Default)]
pub(super) struct Guard {
    pub(super) tls: Option<TlsAcceptor>,
    /// The one user and password that SASL PLAIN accepts, if it is required.
    pub(super) login: Option<(&'static str, &'static str)>,
}

pub(super) struct Proxy {
    relay: conformance::Proxy,
    requests: Requests,
}

type Requests = Arc<Mutex<Vec<Vec<u8>>>>;

/// One client's connection.
struct Session {
    broker: SocketAddr,
    port: u16,
    login: Option<(&'static str, &'static str)>,
    requests: Requests,
}

impl Proxy {
    pub(super) async fn start(cluster: &Cluster, Guard { tls, login }: Guard) -> Self {
        let broker: SocketAddr = cluster.brokers.parse().unwrap();
        let requests = Requests::default();
        let shared = requests.clone();
        let relay = move |link: Link| {
            let (tls, requests) = (tls.clone(), shared.clone());
            async move {
                let port = link.client.local_addr()?.port();
                let session = Session {
                    broker,
                    port,
                    login,
                    requests,
                };
                match tls {
                    Some(tls) => session.serve(tls.accept(link.client).await?).await,
                    None => session.serve(link.client).await,
                }
            }
        };
        let relay = conformance::Proxy::with_relay(broker.port(), relay).await;
        Self { relay, requests }
    }

    /// By the name that the test certificate is for.
    pub(super) fn address(&self) -> String {
        format!("localhost:{}", self.relay.port())
    }

    /// Each request of this kind so far, without the number that tells one from the next.
    pub(super) fn requests(&self, api: Api) -> Vec<Vec<u8>> {
        let requests = self.requests.lock().unwrap();
        let of_kind = requests.iter().filter(|it| api_of(it) == i16::from(api));
        of_kind.map(|it| it[8..].to_vec()).collect()
    }
}

impl Session {
    async fn serve(&self, mut client: impl AsyncRead + AsyncWrite + Unpin) -> io::Result<()> {
        let mut broker = TcpStream::connect(self.broker).await?;
        let mut is_admitted = self.login.is_none();
        loop {
            let request = read_frame(&mut client).await?;
            self.requests.lock().unwrap().push(request.clone());
            let (api, number) = (api_of(&request), &request[4..8]);
            let reply = match (api, self.login) {
                (SASL_HANDSHAKE, _) => [number, &[0, 0, 0, 0, 0, 1, 0, 5], b"PLAIN"].concat(),
                (SASL_AUTHENTICATE, Some((user, password))) => {
                    is_admitted = request.ends_with(format!("\0{user}\0{password}").as_bytes());
                    let code = if is_admitted {
                        0
                    } else {
                        SASL_AUTHENTICATION_FAILED
                    };
                    [number, &[0, code, 0, 2], b"no", &[0; 4]].concat()
                }
                _ if is_admitted || api == i16::from(Api::ApiVersion) => {
                    write_frame(&mut broker, &request).await?;
                    self.rewrite(api, read_frame(&mut broker).await?)
                }
                _ => return Ok(()),
            };
            write_frame(&mut client, &reply).await?;
        }
    }

    fn rewrite(&self, api: i16, mut reply: Vec<u8>) -> Vec<u8> {
        // The mock answers in version 0: a number, an error, a count, and a range for each API.
        if api == i16::from(Api::ApiVersion) && reply[4..6] == [0, 0] {
            reply[9] += 2;
            let ranges = [SASL_HANDSHAKE, 0, 1, SASL_AUTHENTICATE, 0, 0];
            reply.splice(10..10, ranges.into_iter().flat_map(i16::to_be_bytes));
        }
        let address = |host: &[u8], port: u16| [host, &u32::from(port).to_be_bytes()].concat();
        let theirs = address(b"127.0.0.1", self.broker.port());
        while let Some(at) = reply.windows(theirs.len()).position(|it| it == theirs) {
            reply[at..][..theirs.len()].copy_from_slice(&address(b"localhost", self.port));
        }
        reply
    }
}

fn api_of(request: &[u8]) -> i16 {
    i16::from_be_bytes([request[0], request[1]])
}

pub(super) async fn read_frame(from: &mut (impl AsyncRead + Unpin)) -> io::Result<Vec<u8>> {
    let mut frame = vec![0; from.read_u32().await? as usize];
    from.read_exact(&mut frame).await?;
    Ok(frame)
}

pub(super) async fn write_frame(
    to: &mut (impl AsyncWrite + Unpin),
    frame: &[u8],
) -> io::Result<()> {
    to.write_all(&[&(frame.len() as u32).to_be_bytes(), frame].concat())
        .await?;
    to.flush().await
}
