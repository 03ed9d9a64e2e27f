//! An HTTP/1.1 server that answers from a script, and can break the protocol at will.

use std::collections::HashMap;
use std::fmt::Display;
use std::sync::{Arc, Mutex};

use serde_json::Value;
use steadline_connectors::http::Url;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::task::{JoinHandle, JoinSet};
use tokio::time::Instant;

/// A request that was read whole.
#[derive(Debug, Clone)]
pub(crate) struct Seen {
    pub(crate) method: String,
    pub(crate) target: String,
    pub(crate) headers: HashMap<String, String>,
    pub(crate) body: String,
    pub(crate) at: Instant,
}

impl Seen {
    pub(crate) fn query(&self, name: &str) -> Option<String> {
        let url = Url::parse("http://127.0.0.1").unwrap();
        let url = url.join(&self.target).unwrap();
        let pair = url.query_pairs().find(|(key, _)| key == name);
        pair.map(|(_, value)| value.into_owned())
    }

    pub(crate) fn json(&self) -> Value {
        self.body.parse().unwrap()
    }
}

#[derive(Clone)]
pub(crate) enum Reply {
    /// Sends this and keeps the connection.
    Send(String),
    /// Sends this and closes it.
    Cut(String),
    /// As `Send`, for a reply that is not text.
    Binary(Vec<u8>),
}

pub(crate) const CLOSE: Reply = Reply::Cut(String::new());
pub(crate) const HANG: Reply = Reply::Send(String::new());

pub(crate) fn reply(status: u16, headers: &[&str], body: impl Display) -> Reply {
    let (body, headers) = (body.to_string(), headers.iter());
    let headers: String = headers.map(|header| format!("{header}\r\n")).collect();
    let length = body.len();
    Reply::Send(format!(
        "HTTP/1.1 {status} X\r\n{headers}content-length: {length}\r\n\r\n{body}"
    ))
}

pub(crate) fn ok(body: impl Display) -> Reply {
    reply(200, &[], body)
}

pub(crate) fn status(status: u16) -> Reply {
    reply(status, &[], "")
}

pub(crate) fn redirect(status: u16, to: &str) -> Reply {
    reply(status, &[&format!("location: {to}")], "")
}

pub(crate) struct Server {
    origin: String,
    seen: Arc<Mutex<Vec<Seen>>>,
    task: JoinHandle<()>,
}

impl Server {
    /// Gives `replies` in order, and then the last one for ever.
    pub(crate) async fn script(replies: impl Into<Vec<Reply>>) -> Self {
        let replies = replies.into();
        Self::new(move |_, number| replies[number.min(replies.len() - 1)].clone()).await
    }

    /// `answer` is given each request, and how many came before it.
    pub(crate) async fn new(
        answer: impl Fn(&Seen, usize) -> Reply + Send + Sync + 'static,
    ) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let origin = format!("http://{}", listener.local_addr().unwrap());
        let seen = Arc::new(Mutex::new(Vec::new()));
        let log = seen.clone();
        let answer = Arc::new(move |request: Seen| {
            let mut log = log.lock().unwrap();
            let reply = answer(&request, log.len());
            log.push(request);
            reply
        });
        let task = tokio::spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((socket, _)) = listener.accept().await {
                connections.spawn(serve(socket, answer.clone()));
            }
        });
        Self { origin, seen, task }
    }

    pub(crate) fn url(&self, target: &str) -> String {
        format!("{}{target}", self.origin)
    }

    pub(crate) fn seen(&self) -> Vec<Seen> {
        self.seen.lock().unwrap().clone()
    }

    pub(crate) fn count(&self) -> usize {
        self.seen.lock().unwrap().len()
    }

    pub(crate) fn targets(&self) -> Vec<String> {
        self.seen().into_iter().map(|it| it.target).collect()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.task.abort();
    }
}

/// A port that is ours, and refuses connections for as long as the socket is kept.
pub(crate) fn dead_port() -> (TcpSocket, String) {
    let socket = TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let url = format!("http://{}/", socket.local_addr().unwrap());
    (socket, url)
}

async fn serve(mut socket: TcpStream, answer: Arc<impl Fn(Seen) -> Reply>) -> Option<()> {
    loop {
        match answer(read_request(&mut socket).await?) {
            Reply::Send(text) => socket.write_all(text.as_bytes()).await.ok()?,
            Reply::Binary(bytes) => socket.write_all(&bytes).await.ok()?,
            Reply::Cut(text) => return socket.write_all(text.as_bytes()).await.ok(),
        }
    }
}

async fn read_request(socket: &mut TcpStream) -> Option<Seen> {
    let mut bytes = Vec::new();
    loop {
        socket
            .read_buf(&mut bytes)
            .await
            .ok()
            .filter(|&read| read > 0)?;
        let mut headers = [httparse::EMPTY_HEADER; 32];
        let mut request = httparse::Request::new(&mut headers);
        let Ok(parsed) = request.parse(&bytes) else {
            socket
                .write_all(b"HTTP/1.1 400 Bad Request\r\n\r\n")
                .await
                .ok()?;
            return None;
        };
        let httparse::Status::Complete(head) = parsed else {
            continue;
        };
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        let headers: HashMap<_, _> = (request.headers.iter())
            .map(|header| (header.name.to_lowercase(), text(header.value)))
            .collect();
        let length = headers
            .get("content-length")
            .map_or(0, |it| it.parse().unwrap());
        if let Some(body) = bytes.get(head..head + length) {
            return Some(Seen {
                method: request.method?.to_owned(),
                target: request.path?.to_owned(),
                headers,
                body: text(body),
                at: Instant::now(),
            });
        }
    }
}
