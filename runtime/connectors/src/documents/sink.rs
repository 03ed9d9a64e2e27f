//! The sink: a document that cannot be made, or that the store refuses, fails alone.

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use serde::Serialize;
use steadline::{BatchSink, BatchSinkNode, Context, Failure, Key, Node, Setup};

use crate::{Error, survey};

/// The writes whose documents are at fault, each by its index.
pub(crate) type Refused = Vec<(usize, Error)>;

/// A place in a store, once it has been found fit to write to.
pub trait Writer: Send + Sync + Sized + 'static {
    /// How many items a batch has unless the node says.
    const BATCH: usize;

    /// What the user has asked for.
    type Target: fmt::Debug + Send + Sync;
    type Write: Send + Sync;

    fn open(target: &Self::Target) -> impl Future<Output = Result<Self, Error>> + Send;

    /// `key` gives the item's key if the item can come again, after a resume or from a broker.
    fn encode(
        &self,
        item: &impl Serialize,
        key: impl FnOnce() -> Option<Key>,
    ) -> Result<Self::Write, Error>;

    /// Makes the writes, with its retries. An error is no document's fault.
    fn send(&self, writes: &[Self::Write]) -> impl Future<Output = Result<Refused, Error>> + Send;
}

/// The body of a sink into a document store.
pub struct DocumentSink<W: Writer, T> {
    target: Arc<W::Target>,
    writer: Option<Arc<W>>,
    has_checkpoint: bool,
    item: PhantomData<fn(&T)>,
}

impl<W: Writer, T: Serialize + Sync + 'static> DocumentSink<W, T> {
    pub(crate) fn node(name: String, target: W::Target) -> BatchSinkNode<Self> {
        let sink = Self {
            target: Arc::new(target),
            writer: None,
            has_checkpoint: false,
            item: PhantomData,
        };
        Node::batch_sink(name, W::BATCH, sink)
    }
}

impl<W: Writer, T: Serialize + Sync + 'static> BatchSink for DocumentSink<W, T> {
    type Item = T;

    fn bytes(item: &T) -> usize {
        survey::size(item)
    }

    async fn open(&mut self, setup: &Setup) -> Result<(), Failure> {
        self.writer = Some(Arc::new(W::open(&self.target).await?));
        self.has_checkpoint = setup.resume().is_some();
        Ok(())
    }

    async fn write(&mut self, items: &[T], cx: &Context) -> Result<(), Failure> {
        let writer = self.writer.as_deref().expect("a sink is opened first");
        let (may_come_again, mut keys) = (self.has_checkpoint || cx.is_tracked(), None);
        let (mut outcomes, mut places, mut writes) =
            (vec![Ok(()); items.len()], Vec::new(), Vec::new());
        for (place, item) in items.iter().enumerate() {
            // To ask for keys fails the run if they do not last, so it waits until one is needed.
            let key = || keys.get_or_insert_with(|| Vec::from_iter(cx.keys()))[place];
            match writer.encode(item, || may_come_again.then(key)) {
                Ok(write) => {
                    places.push(place);
                    writes.push(write);
                }
                Err(error) => outcomes[place] = Err(error.into()),
            }
        }
        for (index, error) in writer.send(&writes).await? {
            outcomes[places[index]] = Err(error.into());
        }
        Failure::per_item(outcomes)
    }

    fn fork(&self) -> Option<Self> {
        Some(Self {
            target: self.target.clone(),
            writer: self.writer.clone(),
            ..*self
        })
    }
}

impl<W: Writer, T> fmt::Debug for DocumentSink<W, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("DocumentSink").field(&self.target).finish()
    }
}
