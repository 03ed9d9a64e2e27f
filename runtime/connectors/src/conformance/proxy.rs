//! Stands between a connector and its server, on loopback.

use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};

use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWriteExt, BufReader, copy, sink};
use tokio::net::tcp::{OwnedReadHalf, OwnedWriteHalf};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::JoinSet;

use super::Fault;
use crate::kit;

/// What a [`Proxy`] must know of a wire protocol. Each connection has a clone of its own.
pub trait Protocol: Clone + Send + 'static {
    /// The length of the request that `bytes` begin with, or `None` if they are too few to tell.
    fn length(&self, bytes: &[u8]) -> Option<usize>;

    /// What becomes of `request` while there is a `fault`, which is never an outage.
    fn meet(&mut self, request: &[u8], fault: Fault) -> Action;
}

/// What a [`Proxy`] does with a request.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Action {
    /// Sends it on. The fault is not for this kind of request, and it is not counted.
    Pass,
    /// Sends it on, and closes the client's connection when the server answers.
    LoseReply,
    /// Gives the client this reply, and the server nothing.
    Answer(Vec<u8>),
    /// Sends the server this in its place, such as a statement that raises an error.
    Replace(Vec<u8>),
}

/// Relays connections to a server, and makes [`Fault`]s. Dropping it closes them all.
#[derive(Debug)]
pub struct Proxy {
    port: u16,
    shared: Arc<Shared>,
    _listener: JoinSet<()>,
}

#[derive(Debug, Default)]
struct Shared {
    state: Mutex<State>,
    cuts: watch::Sender<()>,
}

#[derive(Debug, Default)]
struct State {
    fault: Option<Fault>,
    is_down: bool,
    faults_met: usize,
    connections: usize,
}

impl Shared {
    fn state(&self) -> MutexGuard<'_, State> {
        kit::lock(&self.state)
    }

    fn meet(&self, protocol: &mut impl Protocol, request: &[u8]) -> Action {
        let mut state = self.state();
        let action = match state.fault {
            None | Some(Fault::Outage) => Action::Pass,
            Some(fault) => protocol.meet(request, fault),
        };
        if action != Action::Pass {
            state.faults_met += 1;
            state.fault.take_if(|it| *it == Fault::LostReply);
        }
        action
    }
}

impl Proxy {
    /// A proxy for the server on this port of 127.0.0.1, which must be spoken to without TLS.
    pub async fn new(server_port: u16, protocol: impl Protocol) -> Self {
        Self::with_relay(server_port, move |link| relay(link, protocol.clone())).await
    }

    /// A proxy that hands each connection to `relay`, for faults of your own. Of the suite's faults
    /// it makes only an outage.
    pub async fn with_relay<F>(
        server_port: u16,
        mut relay: impl FnMut(Link) -> F + Send + 'static,
    ) -> Self
    where
        F: Future<Output = io::Result<()>> + Send + 'static,
    {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await;
        let listener = listener.expect("a free port on loopback");
        let mut proxy = Self {
            port: listener.local_addr().expect("it is bound").port(),
            shared: Arc::default(),
            _listener: JoinSet::new(),
        };
        let shared = proxy.shared.clone();
        proxy._listener.spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((client, _)) = listener.accept().await {
                let (mut cuts, mut state) = (shared.cuts.subscribe(), shared.state());
                state.connections += 1;
                if state.is_down {
                    state.faults_met += 1;
                    continue;
                }
                let link = Link {
                    client,
                    server: (Ipv4Addr::LOCALHOST, server_port).into(),
                    number: state.connections,
                    shared: shared.clone(),
                };
                drop(state);
                let relayed = relay(link);
                while connections.try_join_next().is_some() {}
                connections.spawn(async move {
                    tokio::select! {
                        biased;
                        _ = cuts.changed() => {}
                        _ = relayed => {}
                    }
                });
            }
        });
        proxy
    }

    /// Its port on 127.0.0.1.
    pub fn port(&self) -> u16 {
        self.port
    }

    /// Begins a fault, or with `None` ends it.
    pub fn set_fault(&self, fault: Option<Fault>) {
        self.shared.state().fault = fault;
        self.set_down(fault == Some(Fault::Outage));
        if fault == Some(Fault::Outage) {
            self.cut();
        }
    }

    /// How many requests have met a fault, with each connection that an outage has turned away.
    pub fn faults_met(&self) -> usize {
        self.shared.state().faults_met
    }

    /// How many connections have been made to it.
    pub fn connections(&self) -> usize {
        self.shared.state().connections
    }

    /// Closes each new connection at once, or stops doing so. Those that are open go on.
    pub fn set_down(&self, is_down: bool) {
        self.shared.state().is_down = is_down;
    }

    /// Closes every connection that is open.
    pub fn cut(&self) {
        self.shared.cuts.send_replace(());
    }
}

/// A client that has connected to a [`Proxy`].
#[derive(Debug)]
pub struct Link {
    /// Its connection.
    pub client: TcpStream,
    /// Where it wants to go.
    pub server: SocketAddr,
    /// Its place among the proxy's connections, from 1.
    pub number: usize,
    shared: Arc<Shared>,
}

/// The proxy's connection with the client, or with the server.
#[derive(Debug)]
pub struct Side {
    /// What that side sends.
    pub from: BufReader<OwnedReadHalf>,
    /// What it gets.
    pub to: OwnedWriteHalf,
}

impl Link {
    /// Connects to the server, and gives the client's side and the server's.
    pub async fn open(self) -> io::Result<(Side, Side)> {
        let side = |stream: TcpStream| {
            stream.set_nodelay(true)?;
            let (from, to) = stream.into_split();
            let from = BufReader::with_capacity(1 << 16, from);
            io::Result::Ok(Side { from, to })
        };
        let server = TcpStream::connect(self.server).await?;
        Ok((side(self.client)?, side(server)?))
    }
}

/// Reads a `header` of so many bytes, and then as many more as `rest` finds in it.
pub async fn read_frame(
    from: &mut (impl AsyncRead + Unpin),
    header: usize,
    rest: impl FnOnce(&[u8]) -> usize,
) -> io::Result<Vec<u8>> {
    let mut frame = vec![0; header];
    from.read_exact(&mut frame).await?;
    frame.resize(header + rest(&frame), 0);
    from.read_exact(&mut frame[header..]).await?;
    Ok(frame)
}

async fn relay(link: Link, mut protocol: impl Protocol) -> io::Result<()> {
    let shared = link.shared.clone();
    let (mut client, mut server) = link.open().await?;
    let (to_client, is_muted) = (tokio::sync::Mutex::new(client.to), AtomicBool::new(false));
    let requests = async {
        let mut bytes = Vec::new();
        while client.from.read_buf(&mut bytes).await? > 0 {
            while let Some(length) = protocol.length(&bytes).filter(|&it| it <= bytes.len()) {
                let request = &bytes[..length];
                match shared.meet(&mut protocol, request) {
                    Action::Answer(reply) => to_client.lock().await.write_all(&reply).await?,
                    Action::Replace(other) => server.to.write_all(&other).await?,
                    action => {
                        is_muted.fetch_or(action == Action::LoseReply, Ordering::SeqCst);
                        server.to.write_all(request).await?;
                    }
                }
                bytes.drain(..length);
            }
        }
        io::Result::Ok(())
    };
    let replies = async {
        loop {
            let bytes = server.from.fill_buf().await?;
            if bytes.is_empty() || is_muted.load(Ordering::SeqCst) {
                return io::Result::Ok(());
            }
            to_client.lock().await.write_all(bytes).await?;
            let length = bytes.len();
            server.from.consume(length);
        }
    };
    tokio::select! {
        ended = requests => ended?,
        ended = replies => ended?,
    }
    // Closing a socket that has unread bytes resets it, and the server might lose the last request.
    drop((client.from, to_client, server.to));
    copy(&mut server.from, &mut sink()).await.map(drop)
}
