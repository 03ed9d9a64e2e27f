//! A read-only HTTP server for one job.
//!
//! It has a thread of its own, so it can say so when the job's runtime is blocked. It sees only the
//! snapshots that the run shows it, which hold no item and no text of an error.

mod board;
mod live;
mod prometheus;

use std::convert::Infallible;
use std::future::ready;
use std::io;
use std::net::{self, SocketAddr, ToSocketAddrs};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use board::Board;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::net::TcpListener;
use tokio::runtime::Builder;
use tokio::sync::oneshot;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use crate::pipeline::Job;
use crate::run::Snapshot;
use crate::sync::{Arc, Mutex, lock};

/// The job's own connections need file descriptors too.
const MOST_CONNECTIONS: usize = 64;
/// How long a connection has for its one request and the answer.
const TIME_LIMIT: Duration = Duration::from_secs(10);

/// A job's HTTP server, from [`Job::serve`]. It listens until the run has ended and this is dropped.
#[derive(Debug)]
pub struct Server {
    address: SocketAddr,
    _thread: Arc<Thread>,
}

impl Server {
    /// Where it listens, with the port that was picked if that was given as 0.
    pub fn address(&self) -> SocketAddr {
        self.address
    }
}

impl Job {
    /// Serves the job's health, its metrics and a live page over HTTP, from now on.
    ///
    /// | Path | Answer |
    /// |---|---|
    /// | `/` | The page: the graph with each node's state, the bottleneck, and plots over time |
    /// | `/healthz` | 200, unless the run has failed or its runtime has been blocked for 10 s |
    /// | `/readyz` | 200 from when every node is set up until the run begins to stop |
    /// | `/metrics` | The metrics, in Prometheus's text format |
    /// | `/report.json` | The [`Report`](crate::Report) as it stands |
    ///
    /// Nothing can be changed through it, and it shows no item and no error's text. It asks for no
    /// password, so whoever can reach the address can read the nodes' names and counts.
    ///
    /// ```no_run
    /// # async fn run(mut job: steadline::Job) -> Result<(), Box<dyn std::error::Error>> {
    /// job.serve("127.0.0.1:9090")?;
    /// job.run().await?;
    /// # Ok(())
    /// # }
    /// ```
    ///
    /// # Errors
    ///
    /// If it cannot listen at `address`.
    pub fn serve(&mut self, address: impl ToSocketAddrs) -> io::Result<Server> {
        let explain = |error: io::Error| {
            io::Error::new(
                error.kind(),
                format!("cannot serve the job at that address: {error}"),
            )
        };
        let listener = net::TcpListener::bind(address).map_err(explain)?;
        let (address, board) = (listener.local_addr()?, Arc::new(Mutex::new(Board::new())));
        let thread = Arc::new(Thread::start(listener, board.clone())?);
        let feed = Feed {
            board,
            _thread: thread.clone(),
        };
        self.plan.is_measured = true;
        self.plan.watchers.push(Box::new(move |it| feed.show(it)));
        Ok(Server {
            address,
            _thread: thread,
        })
    }
}

/// The run's hold on the server.
struct Feed {
    board: Arc<Mutex<Board>>,
    _thread: Arc<Thread>,
}

impl Feed {
    fn show(&self, snapshot: &Snapshot) {
        lock(&self.board).update(snapshot);
    }
}

impl Drop for Feed {
    fn drop(&mut self) {
        lock(&self.board).close();
    }
}

#[derive(Debug)]
struct Thread(Option<(oneshot::Sender<()>, JoinHandle<io::Result<()>>)>);

impl Thread {
    fn start(listener: net::TcpListener, board: Arc<Mutex<Board>>) -> io::Result<Self> {
        let ((stop, stopped), (started, start)) = (oneshot::channel(), std::sync::mpsc::channel());
        // The runtime is made on its thread, since async code may not drop one after an error.
        let work = move || -> io::Result<()> {
            Builder::new_current_thread()
                .enable_all()
                .build()?
                .block_on(async {
                    listener.set_nonblocking(true)?;
                    tokio::spawn(accept(TcpListener::from_std(listener)?, board));
                    _ = started.send(());
                    _ = stopped.await;
                    Ok(())
                })
        };
        let thread = thread::Builder::new()
            .name("steadline-serve".into())
            .spawn(work)?;
        if start.recv().is_err() {
            return Err(thread
                .join()
                .ok()
                .and_then(Result::err)
                .unwrap_or(io::ErrorKind::Other.into()));
        }
        Ok(Self(Some((stop, thread))))
    }
}

impl Drop for Thread {
    /// It waits, so that the next run finds the port free.
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.0.take() {
            drop(stop);
            _ = thread.join();
        }
    }
}

async fn accept(listener: TcpListener, board: Arc<Mutex<Board>>) {
    let mut connections = JoinSet::new();
    loop {
        if connections.len() == MOST_CONNECTIONS {
            connections.join_next().await;
        }
        let Ok((socket, _)) = listener.accept().await else {
            // The process is out of file descriptors, which may pass.
            sleep(Duration::from_millis(100)).await;
            continue;
        };
        let board = board.clone();
        let answer = service_fn(move |request| {
            ready(Ok::<_, Infallible>(
                lock(&board).answer(&request, Instant::now()),
            ))
        });
        let connection = http1::Builder::new()
            .keep_alive(false)
            .serve_connection(TokioIo::new(socket), answer);
        connections.spawn(timeout(TIME_LIMIT, connection));
    }
}
