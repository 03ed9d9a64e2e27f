//! Stands between the connector and the broker: notes what is sent, and breaks connections.

use std::collections::{BTreeSet, VecDeque};
use std::future::pending;
use std::io;
use std::sync::{Arc, Mutex, MutexGuard};

use steadline_connectors::conformance::{self, Link};
use steadline_connectors::rabbitmq::{Builder, RabbitMq};
use tokio::io::{AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::tcp::OwnedReadHalf;
use tokio::sync::watch;

use crate::server;

const DECLARE: [u8; 4] = [0, 50, 0, 10];
const PUBLISH: [u8; 4] = [0, 60, 0, 40];
const RETURN: [u8; 4] = [0, 60, 0, 50];
const ACK: [u8; 4] = [0, 60, 0, 80];
const NACK: [u8; 4] = [0, 60, 0, 120];

/// An answer to a publish. Tags count from 1.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Answer {
    /// The broker's next return.
    Return,
    Ack(u64),
    Nack(u64),
    /// The connection is lost.
    Cut,
}

#[derive(Default)]
pub(crate) struct Script {
    /// Connections up to this number hear no more, not even that the other side has gone.
    pub(crate) silent_up_to: usize,
    /// Of a connection's publishes, this many are confirmed. The broker takes the next one too, but
    /// the connection is lost before that confirm, and the rest never arrive. It happens once.
    pub(crate) confirm_only: Option<u64>,
    /// The broker's answers to this many publishes are held back, and these are given instead.
    pub(crate) answers: Option<(usize, Vec<Answer>)>,
    /// Acknowledgements are noted, and never reach the broker.
    pub(crate) loses_acks: bool,
    /// Each `~` in what a client sends becomes the byte 0xFF, which lapin would not send as text.
    pub(crate) garbles: bool,
    /// Asking whether a queue exists takes the right to create it, as on RabbitMQ 4.2.6 and 4.3.0.
    pub(crate) declares_for_real: bool,
    pub(crate) publishes: usize,
    /// The number of each acknowledgement's connection, from 1, and its tag.
    pub(crate) acks: Vec<(usize, u64)>,
}

pub(crate) struct Proxy {
    relay: conformance::Proxy,
    script: Arc<Mutex<Script>>,
}

impl Proxy {
    pub(crate) async fn new() -> Self {
        let script = Arc::<Mutex<Script>>::default();
        let shared = script.clone();
        let relay = move |link| serve(link, shared.clone());
        let relay = conformance::Proxy::with_relay(server::uri().authority.port, relay).await;
        Self { relay, script }
    }

    pub(crate) fn url(&self, heartbeat: Option<u16>) -> String {
        let mut uri = server::uri();
        (uri.authority.port, uri.query.heartbeat) = (self.relay.port(), heartbeat);
        uri.to_string()
    }

    pub(crate) fn builder(&self, heartbeat: Option<u16>) -> Builder {
        RabbitMq::builder(&self.url(heartbeat))
    }

    pub(crate) fn mq(&self) -> RabbitMq {
        self.builder(None).build().unwrap()
    }

    pub(crate) fn script(&self) -> MutexGuard<'_, Script> {
        self.script.lock().unwrap()
    }

    pub(crate) fn connections(&self) -> usize {
        self.relay.connections()
    }

    pub(crate) fn set_down(&self, is_down: bool) {
        self.relay.set_down(is_down);
    }

    pub(crate) fn cut(&self) {
        self.relay.cut();
    }
}

async fn serve(link: Link, script: Arc<Mutex<Script>>) -> io::Result<()> {
    let (number, script) = (link.number, || script.lock().unwrap());
    let (client, broker) = link.open().await?;
    let (mut from_client, mut to_client) = (client.from, client.to);
    let (mut from_broker, mut to_broker) = (broker.from, broker.to);
    let next = async |from: &mut BufReader<OwnedReadHalf>| {
        let frame = read_frame(from).await;
        if number <= script().silent_up_to {
            pending::<()>().await;
        }
        frame
    };

    let confirmed = watch::Sender::new(0);
    let requests = async {
        to_broker.write_u64(from_client.read_u64().await?).await?;
        let mut publishes = 0;
        loop {
            let mut frame = next(&mut from_client).await?;
            if script().garbles {
                let marks = frame[7..].iter_mut().filter(|it| **it == b'~');
                marks.for_each(|it| *it = 0xff);
            }
            if is(&frame, DECLARE) && script().declares_for_real {
                let flags = 14 + usize::from(frame[13]);
                frame[flags] &= !1;
            } else if is(&frame, ACK) {
                script().acks.push((number, tag(&frame)));
                if script().loses_acks {
                    continue;
                }
            } else if is(&frame, PUBLISH) {
                let limit = script().confirm_only;
                if limit.is_some_and(|limit| publishes > limit) {
                    pending::<()>().await;
                } else if limit == Some(publishes) {
                    let _ = confirmed.subscribe().wait_for(|&it| it == publishes).await;
                }
                publishes += 1;
                script().publishes += 1;
            }
            to_broker.write_all(&frame).await?;
        }
    };
    let replies = async {
        let (mut returns, mut held) = (VecDeque::new(), BTreeSet::new());
        loop {
            let mut frame = next(&mut from_broker).await?;
            let is_scripted = script().answers.is_some();
            if is_scripted && is(&frame, RETURN) {
                for _header_and_body in 0..2 {
                    frame.extend(next(&mut from_broker).await?);
                }
                returns.push_back(frame);
                continue;
            } else if is_scripted && is(&frame, ACK) {
                let is_multiple = frame[19] == 1;
                held.extend(if is_multiple { 1 } else { tag(&frame) }..=tag(&frame));
                let due = script().answers.take_if(|(count, _)| held.len() == *count);
                for answer in due.into_iter().flat_map(|(_, answers)| answers) {
                    let single = |method: [u8; 4], tag: u64| {
                        [&frame[..7], &method, &tag.to_be_bytes(), &[0], &frame[20..]].concat()
                    };
                    let frames = match answer {
                        Answer::Return => returns.pop_front().unwrap(),
                        Answer::Ack(tag) => single(ACK, tag),
                        Answer::Nack(tag) => single(NACK, tag),
                        Answer::Cut => return Ok(()),
                    };
                    to_client.write_all(&frames).await?;
                }
                continue;
            }
            let confirm = is(&frame, ACK).then(|| tag(&frame));
            if (script()
                .confirm_only
                .take_if(|limit| confirm > Some(*limit)))
            .is_some()
            {
                return Ok(());
            }
            to_client.write_all(&frame).await?;
            confirmed.send_modify(|it| *it = confirm.unwrap_or(0).max(*it));
        }
    };
    tokio::select! {
        ended = requests => ended,
        ended = replies => ended,
    }
}

/// A type, a channel, a length, the payload and an end mark.
async fn read_frame(from: &mut BufReader<OwnedReadHalf>) -> io::Result<Vec<u8>> {
    let rest = |header: &[u8]| u32::from_be_bytes(header[3..].try_into().unwrap()) as usize + 1;
    conformance::read_frame(from, 7, rest).await
}

fn is(frame: &[u8], method: [u8; 4]) -> bool {
    frame[0] == 1 && frame[7..11] == method
}

fn tag(ack: &[u8]) -> u64 {
    u64::from_be_bytes(ack[11..19].try_into().unwrap())
}
