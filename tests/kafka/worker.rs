//! A running pipeline whose sink a test can watch, hold up and break, and the events of a test.

use std::fs::{self, File};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use steadline::{Context, Key, Pipeline, Report, RunError, Verdict, sink};
use steadline_connectors::broker::Decoder;
use steadline_connectors::kafka::Group;
use tempfile::NamedTempFile;
use tokio::sync::{oneshot, watch};
use tokio::task::JoinHandle;
use tracing::Dispatch;
use tracing::subscriber::DefaultGuard;

use crate::cluster::{PATIENCE, until};

/// The sink fails on this number as a service that answers 400 would.
pub(crate) const POISON: u64 = 1_000_400;

/// Whether the write of a number is held up, given how often that number came before.
type Hold = fn(u64, usize) -> bool;

struct Desk {
    begun: Mutex<Vec<(u64, Key)>>,
    written: Mutex<Vec<u64>>,
    hold: watch::Sender<Hold>,
}

#[sink]
async fn write(number: u64, desk: &Desk, #[context] cx: &Context) -> Result<(), steadline::Marked> {
    let before = {
        let mut begun = desk.begun.lock().unwrap();
        begun.push((number, cx.key()));
        // Only small numbers are ever told apart by this, and counting takes time.
        let earlier = begun.iter().rev().skip(1).take(100);
        earlier.filter(|(other, _)| *other == number).count()
    };
    drop(
        desk.hold
            .subscribe()
            .wait_for(|hold| !hold(number, before))
            .await,
    );
    if number == POISON {
        return Err(steadline::Marked::new(
            std::fmt::Error,
            Verdict::of_http_status(400),
        ));
    }
    desk.written.lock().unwrap().push(number);
    Ok(())
}

pub(crate) struct Worker {
    desk: Arc<Desk>,
    stop: Option<oneshot::Sender<()>>,
    run: JoinHandle<Result<Report, RunError>>,
}

impl Worker {
    pub(crate) fn start(group: Group) -> Self {
        Self::holding(group, |_, _| false)
    }

    pub(crate) fn holding(group: Group, hold: Hold) -> Self {
        Self::of(Pipeline::new(group.source()), 8, hold)
    }

    pub(crate) fn decoding(group: Group, decoder: Decoder<u64>) -> Self {
        Self::of(Pipeline::new(group.source_with(decoder)), 1, |_, _| false)
    }

    pub(crate) fn of(numbers: Pipeline<u64>, concurrency: usize, hold: Hold) -> Self {
        let desk = Arc::new(Desk {
            begun: Mutex::default(),
            written: Mutex::default(),
            hold: watch::Sender::new(hold),
        });
        let (stop, stopped) = oneshot::channel();
        let job = numbers.to(write(desk.clone()).concurrency(concurrency));
        let run = tokio::spawn(job.run_until(stopped, PATIENCE));
        let stop = Some(stop);
        Self { desk, stop, run }
    }

    pub(crate) fn hold(&self, hold: Hold) {
        self.desk.hold.send_replace(hold);
    }

    pub(crate) fn release(&self) {
        self.hold(|_, _| false);
    }

    pub(crate) fn begun(&self) -> Vec<(u64, Key)> {
        self.desk.begun.lock().unwrap().clone()
    }

    pub(crate) fn written(&self) -> Vec<u64> {
        self.desk.written.lock().unwrap().clone()
    }

    pub(crate) async fn has_written(&mut self, count: usize) {
        until(|| self.written().len() >= count || self.run.is_finished()).await;
        if self.written().len() < count {
            panic!("the run ended early: {:?}", (&mut self.run).await);
        }
    }

    /// Stops the run, which must end well, and returns what it wrote.
    pub(crate) async fn stop(mut self) -> Vec<u64> {
        self.signal();
        (&mut self.run).await.unwrap().unwrap();
        self.written()
    }

    pub(crate) fn signal(&mut self) {
        self.stop.take();
    }

    /// Drops the run where it is.
    pub(crate) async fn abort(self) {
        self.run.abort();
        assert!(self.run.await.unwrap_err().is_cancelled());
    }

    pub(crate) async fn failure(&mut self) -> RunError {
        until(|| self.run.is_finished()).await;
        (&mut self.run).await.unwrap().unwrap_err()
    }
}

/// Every event of this thread, and of the clients that it starts.
pub(crate) struct Events {
    file: NamedTempFile,
    _guard: DefaultGuard,
}

impl Events {
    pub(crate) fn record() -> Self {
        // While there is only one subscriber, a thread without it can turn an event off for all.
        static SECOND: OnceLock<Dispatch> = OnceLock::new();
        SECOND.get_or_init(|| Dispatch::new(tracing_subscriber::registry()));
        let file = NamedTempFile::new().unwrap();
        let writer: Arc<File> = Arc::new(file.reopen().unwrap());
        let subscriber = tracing_subscriber::fmt().with_max_level(tracing::Level::TRACE);
        let _guard = tracing::subscriber::set_default(subscriber.with_writer(writer).finish());
        Self { file, _guard }
    }

    pub(crate) fn text(&self) -> String {
        fs::read_to_string(&self.file).unwrap()
    }

    pub(crate) fn count(&self, words: &str) -> usize {
        self.text().matches(words).count()
    }
}

impl Drop for Events {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("{}", self.text());
        }
    }
}

pub(crate) const fn millis(millis: u64) -> Duration {
    Duration::from_millis(millis)
}
