//! The few nodes that the tests share.

use std::io;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use steadline::{Context, DeadLetter, Job, Key, Mark, Marked, Pipeline, Report, RunError};
use steadline::{Verdict, sink};
use steadline_connectors::rabbitmq::Queue;
use tokio::sync::{mpsc, oneshot, watch};
use tokio::task::JoinHandle;
use tokio::time::timeout;

use crate::server::until;

/// What `store` does with a number.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Treat {
    Write,
    Hold,
    /// As a service does that answers 400.
    Refuse,
}

/// Steers the sinks, and keeps what they were given. Its clones share that.
#[derive(Clone)]
pub(crate) struct Store {
    rule: watch::Sender<fn(u64) -> Treat>,
    calls: Arc<Mutex<Vec<(u64, Key)>>>,
    written: Arc<Mutex<Vec<u64>>>,
    letters: Arc<Mutex<Vec<(u64, Verdict)>>>,
}

impl Store {
    pub(crate) fn new() -> Self {
        Self::with(|_| Treat::Write)
    }

    pub(crate) fn with(rule: fn(u64) -> Treat) -> Self {
        Self {
            rule: watch::Sender::new(rule),
            calls: Arc::default(),
            written: Arc::default(),
            letters: Arc::default(),
        }
    }

    pub(crate) fn release(&self) {
        self.treat(|_| Treat::Write);
    }

    pub(crate) fn treat(&self, rule: fn(u64) -> Treat) {
        self.rule.send_replace(rule);
    }

    /// Runs `queue` into `store`, with room for 100 numbers that are held. They need have no ids.
    pub(crate) fn consume(&self, queue: Queue) -> Running {
        Running::start(
            Pipeline::new(queue.source::<u64>())
                .to(store(self.clone()).concurrency(100).at_least_once()),
        )
    }

    pub(crate) fn calls(&self) -> Vec<(u64, Key)> {
        self.calls.lock().unwrap().clone()
    }

    pub(crate) fn written(&self) -> Vec<u64> {
        self.written.lock().unwrap().clone()
    }

    pub(crate) fn letters(&self) -> Vec<(u64, Verdict)> {
        let mut letters = self.letters.lock().unwrap().clone();
        letters.sort_by_key(|it| it.0);
        letters
    }

    #[track_caller]
    pub(crate) fn until_called(&self, calls: usize) -> impl Future<Output = ()> {
        until(async move || self.calls().len() >= calls)
    }

    #[track_caller]
    pub(crate) fn until_written(&self, numbers: usize) -> impl Future<Output = ()> {
        until(async move || self.written().len() >= numbers)
    }
}

#[sink]
pub(crate) async fn store(number: &u64, #[context] cx: &Context, to: &Store) -> Result<(), Marked> {
    to.calls.lock().unwrap().push((*number, cx.key()));
    let mut rule = to.rule.subscribe();
    let rule = *rule
        .wait_for(|it| it(*number) != Treat::Hold)
        .await
        .unwrap();
    if rule(*number) == Treat::Refuse {
        return Err(io::Error::other("bad request")).mark(Verdict::of_http_status(400));
    }
    to.written.lock().unwrap().push(*number);
    Ok(())
}

/// Writes nothing until it has a whole batch.
#[sink(batch = 3000, linger = "1h")]
pub(crate) async fn bulk(numbers: &[u64], to: &Store) {
    to.written.lock().unwrap().extend(numbers);
}

#[sink]
pub(crate) async fn review(letter: &DeadLetter<u64>, to: &Store) {
    (to.letters.lock().unwrap()).push((letter.item, letter.verdict));
}

/// A pipeline that yields what the test sends it, until the sender is dropped.
pub(crate) fn feed() -> (mpsc::UnboundedSender<u64>, Pipeline<u64>) {
    let (sender, mut receiver) = mpsc::unbounded_channel();
    let numbers = futures::stream::poll_fn(move |cx| receiver.poll_recv(cx));
    (sender, Pipeline::stream(numbers))
}

pub(crate) struct Running {
    stop: oneshot::Sender<()>,
    pub(crate) task: JoinHandle<Result<Report, RunError>>,
}

impl Running {
    pub(crate) fn start(job: Job) -> Self {
        Self::with_grace(job, Duration::from_secs(60))
    }

    pub(crate) fn with_grace(job: Job, grace: Duration) -> Self {
        let (stop, signal) = oneshot::channel();
        let task = tokio::spawn(job.run_until(signal, grace));
        Self { stop, task }
    }

    pub(crate) async fn stop(self) -> Result<Report, RunError> {
        drop(self.stop);
        self.task.await.unwrap()
    }

    /// Waits for the run to end by itself.
    pub(crate) async fn end(self) -> Result<Report, RunError> {
        let ended = timeout(Duration::from_secs(120), self.task).await;
        ended.expect("the run went on").unwrap()
    }
}

pub(crate) fn sorted(mut numbers: Vec<u64>) -> Vec<u64> {
    numbers.sort_unstable();
    numbers
}

pub(crate) fn upto(count: u64) -> Vec<u64> {
    (0..count).collect()
}

#[track_caller]
pub(crate) fn assert_says(error: &impl std::fmt::Display, words: &str) {
    assert!(error.to_string().contains(words), "{error}");
}
