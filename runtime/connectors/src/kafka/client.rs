//! What a consumer and a producer share: a thread, and a log.
//!
//! Making, asking and dropping a librdkafka client all block, so each client lives on a thread of
//! its own. A node only ever sends to that thread, or awaits it.

use std::sync::Mutex;
use std::thread::{self, JoinHandle, Thread};
use std::time::Duration;

use rdkafka::config::RDKafkaLogLevel as Level;
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use tokio::sync::oneshot;
use tracing::{Dispatch, Span, dispatcher};

use super::Error;
use super::error::{self, code_of};
use crate::kit::lock;

/// The longest that a client's thread waits before it looks around.
pub(super) const TICK: Duration = Duration::from_millis(50);

/// How long a node that has finished its work waits for its client to say goodbye.
const FAREWELL: Duration = Duration::from_secs(1);

/// Where a client's thread gives one result to its node.
pub(super) type Reply<T> = oneshot::Sender<Result<T, Error>>;

pub(super) struct ClientThread {
    pub(super) thread: Thread,
    ended: oneshot::Receiver<()>,
}

impl ClientThread {
    /// Runs `open` on a new thread, and then `serve` with the second half of what it made. The first
    /// half is returned. `open` is given a way to tell whether anyone still waits for it.
    pub(super) async fn start<Ours: Send + 'static, Its>(
        open: impl FnOnce(&dyn Fn() -> bool) -> Result<(Ours, Its), Error> + Send + 'static,
        serve: impl FnOnce(Its) + Send + 'static,
    ) -> Result<(Ours, Self), Error> {
        let (reply, opened) = oneshot::channel();
        let (alive, ended) = oneshot::channel();
        let thread = spawn(move || {
            let _alive = alive;
            match open(&|| !reply.is_closed()) {
                Ok((ours, its)) => {
                    drop(reply.send(Ok(ours)));
                    serve(its);
                }
                Err(error) => drop(reply.send(Err(error))),
            }
        })?
        .thread()
        .clone();
        Ok((answer(opened).await?, Self { thread, ended }))
    }

    /// Waits a little for the thread to end. With the cluster out of reach, it ends later by itself.
    pub(super) async fn end(self) {
        drop(tokio::time::timeout(FAREWELL, self.ended).await);
    }
}

/// Runs `work` on a new thread, whose events go where this one's do.
pub(super) fn spawn(work: impl FnOnce() + Send + 'static) -> Result<JoinHandle<()>, Error> {
    let (dispatch, span) = (dispatcher::get_default(Dispatch::clone), Span::current());
    let work = move || dispatcher::with_default(&dispatch, || span.in_scope(work));
    let spawned = thread::Builder::new().name("kafka".into()).spawn(work);
    spawned.map_err(|error| error::fatal(format!("no thread: {error}")))
}

pub(super) async fn answer<T>(reply: oneshot::Receiver<Result<T, Error>>) -> Result<T, Error> {
    reply.await.unwrap_or_else(|_| Err(thread_gone()))
}

pub(super) fn thread_gone() -> Error {
    error::fatal("the client's thread has panicked")
}

/// Passes on what a client says as events, and keeps its last complaint.
#[derive(Default)]
pub(super) struct Log(Mutex<Option<Complaint>>);

#[derive(Clone)]
pub(super) struct Complaint {
    pub(super) code: Code,
    pub(super) reason: String,
}

impl Complaint {
    pub(super) fn is_about_security(&self) -> bool {
        matches!(self.code, Code::Authentication | Code::SSL)
    }

    /// Takes the place of `last`, unless it may only be a consequence of that.
    pub(super) fn follow(self, last: &mut Option<Self>) {
        let says_less = |last: &Self| match self.code {
            Code::AllBrokersDown => true,
            Code::BrokerTransportFailure => last.is_about_security(),
            _ => false,
        };
        if !last.as_ref().is_some_and(says_less) {
            *last = Some(self);
        }
    }
}

impl Log {
    pub(super) fn line(level: Level, facility: &str, line: &str) {
        // A failure comes as an error too, and one list of settings serves both kinds of client.
        let is_news = facility != "FAIL" && !line.contains("will be ignored by this");
        if is_news && level as i32 <= Level::Warning as i32 {
            tracing::warn!(facility, "{line}");
        } else {
            tracing::debug!(facility, "{line}");
        }
    }

    pub(super) fn error(&self, error: &KafkaError, reason: &str) {
        let (code, reason) = (code_of(error), reason.to_owned());
        tracing::warn!(?code, "{reason}");
        Complaint { code, reason }.follow(&mut lock(&self.0));
    }

    pub(super) fn last(&self) -> Option<Complaint> {
        lock(&self.0).clone()
    }

    pub(super) fn take(&self) -> Option<Complaint> {
        lock(&self.0).take()
    }
}

/// Implements `ClientContext` for a type with a field `log`.
macro_rules! logs {
    ($context:ty) => {
        impl rdkafka::ClientContext for $context {
            fn log(&self, level: rdkafka::config::RDKafkaLogLevel, facility: &str, line: &str) {
                Log::line(level, facility, line);
            }

            fn error(&self, error: rdkafka::error::KafkaError, reason: &str) {
                self.log.error(&error, reason);
            }
        }
    };
}

pub(super) use logs;
