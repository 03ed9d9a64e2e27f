//! The sink node of any format. A batch is encoded whole, and then written with one call.

use std::marker::PhantomData;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::Duration;

use steadline::{BatchSink, BatchSinkNode, Context, Failure, Mark, Node, Setup};
use tokio::task::spawn_blocking;

use super::destination::Destination;
use super::{Mode, Problem, node_name, off_thread};

const BATCH: usize = 4096;
const LINGER: Duration = Duration::from_millis(10);

/// Turns items into lines.
pub(crate) trait Encode<T>: Send + 'static {
    /// Refuses options that cannot work, before the run starts.
    fn check(&self) -> Result<(), Problem> {
        Ok(())
    }

    /// Appends one record, with its line end.
    fn encode(&mut self, item: &T, out: &mut Vec<u8>) -> Result<(), Problem>;

    /// What a new file starts with. It is asked for once its first items have been encoded.
    fn preamble(&self) -> Vec<u8> {
        Vec::new()
    }
}

/// A file to write. The sinks made from it and its clones share one open file.
#[derive(Debug, Clone)]
pub(crate) struct Target {
    path: PathBuf,
    mode: Mode,
    open: Arc<Mutex<Weak<Mutex<Destination>>>>,
}

impl Target {
    pub(crate) fn new(path: PathBuf, mode: Mode) -> Self {
        Self {
            path,
            mode,
            open: Arc::default(),
        }
    }

    pub(crate) fn sink<T: Sync + 'static>(
        self,
        encoder: impl Encode<T>,
    ) -> BatchSinkNode<impl BatchSink<Item = T>> {
        let name = node_name(&self.path);
        let sink = FileSink {
            target: self,
            encoder,
            destination: None,
            started: false,
            buffer: Vec::new(),
            item: PhantomData,
        };
        Node::batch_sink(name, BATCH, sink).linger(LINGER)
    }

    fn open(&self) -> Result<Arc<Mutex<Destination>>, Problem> {
        let mut open = lock(&self.open);
        if let Some(destination) = open.upgrade() {
            return Ok(destination);
        }
        let destination = Arc::new(Mutex::new(Destination::open(&self.path, self.mode)?));
        *open = Arc::downgrade(&destination);
        Ok(destination)
    }
}

struct FileSink<T, E> {
    target: Target,
    encoder: E,
    destination: Option<Arc<Mutex<Destination>>>,
    started: bool,
    buffer: Vec<u8>,
    item: PhantomData<fn(&T)>,
}

impl<T, E: Encode<T>> FileSink<T, E> {
    /// Any failure of the disk is fatal, so that no item is skipped or dead-lettered for it.
    async fn on_disk<R: Send + 'static>(
        &mut self,
        work: impl FnOnce(&mut Destination) -> Result<R, Problem> + Send + 'static,
    ) -> Result<R, Failure> {
        let destination = self.destination.clone().expect("a sink is opened first");
        let first = !std::mem::replace(&mut self.started, true);
        let preamble = first.then(|| self.encoder.preamble());
        let done = spawn_blocking(move || {
            let mut destination = lock(&destination);
            preamble.map_or(Ok(()), |preamble| destination.start(&preamble))?;
            work(&mut destination)
        });
        let located = |problem: Problem| problem.at(&self.target.path, None);
        Ok(done.await.fatal()?.map_err(located).fatal()?)
    }
}

impl<T: Sync + 'static, E: Encode<T>> BatchSink for FileSink<T, E> {
    type Item = T;

    // An item that cannot be encoded is found before any of its batch is written.
    const SPLIT: bool = true;

    async fn open(&mut self, _: &Setup) -> Result<(), Failure> {
        let (target, checked) = (self.target.clone(), self.encoder.check());
        let open = move || {
            let opened = checked.and_then(|()| target.open());
            opened.map_err(|problem| problem.at(&target.path, None))
        };
        self.destination = Some(off_thread(open).await?);
        Ok(())
    }

    async fn write(&mut self, batch: &[T], _: &Context) -> Result<(), Failure> {
        let mut lines = std::mem::take(&mut self.buffer);
        lines.clear();
        for item in batch {
            let encoded = self.encoder.encode(item, &mut lines);
            encoded.map_err(|problem| problem.at(&self.target.path, None))?;
        }
        let write = move |destination: &mut Destination| destination.write(&lines).map(|()| lines);
        self.buffer = self.on_disk(write).await?;
        Ok(())
    }

    async fn close(&mut self, completed: bool) -> Result<(), Failure> {
        if completed {
            self.on_disk(Destination::finish).await?;
        }
        self.destination = None;
        Ok(())
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
