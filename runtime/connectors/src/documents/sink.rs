//! The sink: a document that cannot be made, or that the store refuses, fails alone.

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use serde::Serialize;
use steadline::{BatchSink, BatchSinkNode, Context, Failure, Key, Node, ReadPolicy, Setup};

use super::{Collection, Store, boxed};
use crate::{Error, survey};

/// The writes whose documents are at fault, each by its index.
pub(crate) type Refused = Vec<(usize, Error)>;

/// A place in a store, once it has been found fit to write to.
pub trait Writer: Send + Sync + Sized + 'static {
    /// How many items a batch has unless the node says.
    const BATCH: usize;

    type Store: Store;
    /// What the user has asked for.
    type Settings: Send + Sync;
    type Write: Send + Sync;

    /// One attempt.
    fn open(
        handle: <Self::Store as Store>::Handle,
        settings: &Self::Settings,
    ) -> impl Future<Output = Result<Self, Error>> + Send;

    /// `key` gives the item's key if the item can come again, after a resume or from a broker.
    fn encode(
        &self,
        item: &impl Serialize,
        key: impl FnOnce() -> Option<Key>,
    ) -> Result<Self::Write, Error>;

    /// Makes the writes, and repeats them by `policy`. An error is no document's fault.
    fn send(
        &self,
        writes: &[Self::Write],
        policy: &ReadPolicy,
    ) -> impl Future<Output = Result<Refused, Error>> + Send;
}

/// The body of a sink into a document store.
pub struct DocumentSink<W: Writer, T> {
    collection: Collection<W::Store>,
    settings: Arc<W::Settings>,
    writer: Option<Arc<W>>,
    has_checkpoint: bool,
    item: PhantomData<fn(&T)>,
}

impl<W: Writer, T: Serialize + Sync + 'static> DocumentSink<W, T> {
    pub(crate) fn node(
        collection: Collection<W::Store>,
        settings: W::Settings,
    ) -> BatchSinkNode<Self> {
        let sink = Self {
            collection,
            settings: Arc::new(settings),
            writer: None,
            has_checkpoint: false,
            item: PhantomData,
        };
        Node::batch_sink(sink.collection.name.clone(), W::BATCH, sink)
    }
}

impl<W: Writer, T: Serialize + Sync + 'static> BatchSink for DocumentSink<W, T> {
    type Item = T;

    fn bytes(item: &T) -> usize {
        survey::size(item)
    }

    async fn open(&mut self, setup: &Setup) -> Result<(), Failure> {
        let writer = self.collection.open(|it| W::open(it, &self.settings));
        self.writer = Some(Arc::new(writer.await?));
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
        let policy = &self.collection.resilience().sink;
        for (index, error) in boxed(writer.send(&writes, policy)).await? {
            outcomes[places[index]] = Err(error.into());
        }
        Failure::per_item(outcomes)
    }

    fn fork(&self) -> Option<Self> {
        Some(Self {
            collection: self.collection.clone(),
            settings: self.settings.clone(),
            writer: self.writer.clone(),
            ..*self
        })
    }
}

impl<W: Writer, T> fmt::Debug for DocumentSink<W, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("DocumentSink")
            .field(&self.collection)
            .finish()
    }
}
