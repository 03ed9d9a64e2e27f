//! Stands between the connector and the server, and breaks connections at chosen messages.

use std::collections::VecDeque;
use std::future::pending;
use std::io;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use steadline_connectors::conformance::{self, Link, read_frame};
use tokio::io::{AsyncRead, AsyncWriteExt, BufReader, copy, sink};
use tokio::net::tcp::OwnedReadHalf;
use tokio::time::sleep;

use crate::server;

/// A message from the client.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Step {
    Connect,
    Begin,
    Execute,
    CopyData,
    Commit,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Fault {
    /// The server answers this query with an error that may pass, and the connection goes on.
    Refuse,
    /// The server never gets the message.
    DropBefore,
    /// The server acts on it, and the client gets no reply.
    DropAfter,
    /// The client loses its connection, and the server gets the message this much later.
    Late(Duration),
    /// Neither side hears any more, not even that the other has gone.
    Stall,
    /// A stall that the server notices after this long, as it would by TCP keepalives.
    StallFor(Duration),
    /// The server's process for this connection is told to end.
    Terminate,
    /// The server crashes without getting the message, and starts again.
    CrashBefore,
    /// The server acts on it, then crashes and starts again.
    CrashAfter,
}

struct Script {
    choose: Box<dyn FnMut(Step) -> Option<Fault> + Send>,
    seen: Vec<(Step, Option<Fault>)>,
    era: u32,
}

pub(crate) struct Proxy {
    pub(crate) port: u16,
    script: Arc<Mutex<Script>>,
    _relay: conformance::Proxy,
}

impl Proxy {
    pub(crate) async fn new(choose: impl FnMut(Step) -> Option<Fault> + Send + 'static) -> Self {
        let (choose, seen) = (Box::new(choose), Vec::new());
        let script = Arc::new(Mutex::new(Script {
            choose,
            seen,
            era: 0,
        }));
        let shared = script.clone();
        let relay = move |link| serve(link, shared.clone());
        let relay = conformance::Proxy::with_relay(server::port(), relay).await;
        Self {
            port: relay.port(),
            script,
            _relay: relay,
        }
    }

    /// Applies each fault in turn, at the next message of its step. `None` lets that message pass.
    pub(crate) async fn scripted<F: Into<Option<Fault>>>(
        faults: impl IntoIterator<Item = (Step, F)>,
    ) -> Self {
        let mut faults: VecDeque<_> = faults.into_iter().map(|(at, it)| (at, it.into())).collect();
        Self::new(move |step| faults.pop_front_if(|(at, _)| *at == step)?.1).await
    }

    /// Has each connection that is open now break at its next message, as a NAT that forgot it would.
    pub(crate) fn forget_connections(&self) {
        self.script.lock().unwrap().era += 1;
    }

    pub(crate) fn count(&self, step: Step) -> usize {
        let script = self.script.lock().unwrap();
        script.seen.iter().filter(|(at, _)| *at == step).count()
    }

    pub(crate) fn faults(&self) -> Vec<Fault> {
        let script = self.script.lock().unwrap();
        script.seen.iter().filter_map(|(_, fault)| *fault).collect()
    }
}

async fn serve(link: Link, script: Arc<Mutex<Script>>) -> io::Result<()> {
    let (client, server) = link.open().await?;
    let (mut from_client, mut to_client) = (client.from, client.to);
    let (mut from_server, mut to_server) = (server.from, server.to);

    let (mut process, era) = (0, script.lock().unwrap().era);
    let replies = async {
        loop {
            let message = read_message(&mut from_server, 1).await?;
            to_client.write_all(&message).await?;
            if message[0] == b'K' {
                process = i32::from_be_bytes(message[5..9].try_into().unwrap());
                return copy(&mut from_server, &mut to_client).await;
            }
        }
    };
    let requests = async {
        // The first message has no tag.
        let mut tag = 0;
        loop {
            let message = read_message(&mut from_client, std::mem::replace(&mut tag, 1)).await?;
            if script.lock().unwrap().era != era {
                return Ok((Fault::DropBefore, message));
            }
            let fault = step_of(&message).and_then(|step| {
                let mut script = script.lock().unwrap();
                let fault = (script.choose)(step);
                script.seen.push((step, fault));
                fault
            });
            match fault {
                Some(Fault::Refuse) => to_server.write_all(&raise("out_of_memory")).await?,
                Some(fault) => return io::Result::Ok((fault, message)),
                None => to_server.write_all(&message).await?,
            }
        }
    };
    let (fault, message) = tokio::select! {
        closed = replies => return closed.map(drop),
        faulted = requests => faulted?,
    };

    match fault {
        Fault::DropBefore | Fault::Refuse => {}
        Fault::Stall => pending().await,
        Fault::StallFor(time) => sleep(time).await,
        Fault::CrashBefore => restart((to_client, from_client)).await,
        Fault::Terminate => {
            if let Ok(other) = server::connect("public").await {
                let _ = other
                    .execute("SELECT pg_terminate_backend($1)", &[&process])
                    .await;
            }
            to_server.write_all(&message).await?;
            copy(&mut from_server, &mut to_client).await?;
        }
        Fault::Late(delay) => {
            drop((to_client, from_client));
            sleep(delay).await;
            to_server.write_all(&message).await?;
            to_server.shutdown().await?;
            until_closed(from_server).await;
        }
        Fault::DropAfter | Fault::CrashAfter => {
            to_server.write_all(&message).await?;
            to_server.shutdown().await?;
            until_closed(from_server).await;
            if fault == Fault::CrashAfter {
                restart((to_client, from_client)).await;
            }
        }
    }
    Ok(())
}

/// The client finds the server down as soon as it loses its connection.
async fn restart(connection: impl Send) {
    static ONE_AT_A_TIME: tokio::sync::Mutex<()> = tokio::sync::Mutex::const_new(());
    let _turn = ONE_AT_A_TIME.lock().await;
    server::crash().await;
    drop(connection);
    sleep(Duration::from_millis(500)).await;
    server::start().await;
}

async fn until_closed(mut from_server: BufReader<OwnedReadHalf>) {
    let _ = copy(&mut from_server, &mut sink()).await;
}

/// A query that fails with the error of this name.
pub(crate) fn raise(error: &str) -> Vec<u8> {
    let query = format!("DO $$ BEGIN RAISE {error}; END $$\0");
    let length = (4 + query.len() as u32).to_be_bytes();
    [b"Q", &length[..], query.as_bytes()].concat()
}

async fn read_message(from: &mut (impl AsyncRead + Unpin), tag: usize) -> io::Result<Vec<u8>> {
    let rest = |header: &[u8]| u32::from_be_bytes(header[tag..].try_into().unwrap()) as usize - 4;
    read_frame(from, tag + 4, rest).await
}

pub(crate) fn step_of(message: &[u8]) -> Option<Step> {
    const CANCEL: [u8; 4] = 80_877_102_u32.to_be_bytes();
    match message[0] {
        0 if message[4..8] != CANCEL => Some(Step::Connect),
        b'Q' if message[5..].starts_with(b"BEGIN") => Some(Step::Begin),
        b'Q' if message.ends_with(b"COMMIT\0") => Some(Step::Commit),
        b'E' => Some(Step::Execute),
        b'd' => Some(Step::CopyData),
        _ => None,
    }
}
