//! The source: a topic, read as one member of a group.

use std::convert::Infallible;
use std::fmt;
use std::future::ready;
use std::sync::Arc;
use std::time::Duration;

use serde::de::DeserializeOwned;
use steadline::{Failure, Identity, Node, Output, Settlement, Setup, Source, SourceNode, Summary};
use tokio::sync::{mpsc, oneshot};
use tokio::time::timeout;

use super::client::{ClientThread, answer, thread_gone};
use super::member::Ledger;
use super::offsets::{Origin, Token};
use super::poller::{Chunk, LAST_COMMIT, Poller, uncommitted};
use super::{Error, Topic};
use crate::broker::{Decoder, Message};
use crate::kit::lock;

/// How many chunks may wait for the source.
const CHUNKS: usize = 2;

/// A consumer group's view of a topic, on its way to being a source. Made by [`Topic::group`].
///
/// The source never ends by itself. Every second, before it gives up a partition and when the run
/// ends, it commits for each partition the offset below which every message is settled.
#[derive(Debug, Clone)]
#[must_use]
pub struct Group {
    pub(super) topic: Topic,
    pub(super) name: String,
    pub(super) starts_at_end: bool,
    pub(super) skips_deleted: bool,
    pub(super) handover: Duration,
}

impl Topic {
    /// Begins a source that shares the topic's partitions with the other members of a group.
    pub fn group(self, name: &str) -> Group {
        Group {
            topic: self,
            name: name.to_owned(),
            starts_at_end: false,
            skips_deleted: false,
            handover: Duration::from_secs(5),
        }
    }
}

impl Group {
    /// If the group has never read the topic, reads only what comes from now on. A partition that is
    /// added later is still read from its start.
    pub fn start_at_end(mut self) -> Self {
        self.starts_at_end = true;
        self
    }

    /// Where messages were deleted before the group read them, warns and goes on from the oldest
    /// that is left. Otherwise the run fails.
    pub fn skip_deleted(mut self) -> Self {
        self.skips_deleted = true;
        self
    }

    /// How long a rebalance waits for the items of a partition that is moving to be settled; 5
    /// seconds unless set. Its next owner reads the rest again, and no node here starts on them.
    pub fn handover(mut self, wait: Duration) -> Self {
        self.handover = wait;
        self
    }

    /// Sends each message's body, read as JSON.
    pub fn source<T: DeserializeOwned + Send + 'static>(self) -> SourceNode<GroupSource<T>> {
        self.source_with(Decoder::json())
    }

    /// Sends what `decoder` makes of each message. It is called on the consumer's own thread.
    pub fn source_with<T: Send + 'static>(self, decoder: Decoder<T>) -> SourceNode<GroupSource<T>> {
        let name = self.topic.name.to_string();
        let source = GroupSource {
            group: self,
            decoder: Arc::new(decoder),
            open: None,
        };
        Node::source(name, source)
    }
}

/// The body of a source made from a [`Group`].
pub struct GroupSource<T> {
    group: Group,
    decoder: Arc<Decoder<T>>,
    open: Option<Open<T>>,
}

struct Open<T> {
    ledger: Closing,
    chunks: mpsc::Receiver<Chunk<T>>,
    last_commit: oneshot::Receiver<Result<(), Error>>,
    client: ClientThread,
}

impl<T: Send + 'static> Open<T> {
    async fn new(group: Group, decoder: Arc<Decoder<T>>) -> Result<Self, Error> {
        let (sender, chunks) = mpsc::channel(CHUNKS);
        let (reply, last_commit) = oneshot::channel();
        let open = move |is_wanted: &dyn Fn() -> bool| {
            let ledger = Arc::<Ledger>::default();
            let poller = Poller::open(group, decoder, ledger.clone(), sender, is_wanted)?;
            Ok((Closing(ledger), poller))
        };
        let (ledger, client) = ClientThread::start(open, |poller| poller.run(reply)).await?;
        Ok(Self {
            ledger,
            chunks,
            last_commit,
            client,
        })
    }
}

/// Closes the ledger however the run ends, which has the thread commit and leave the group.
struct Closing(Arc<Ledger>);

impl Drop for Closing {
    fn drop(&mut self) {
        self.0.close();
    }
}

impl<T: Send + 'static> Source for GroupSource<T> {
    type Item = T;
    type Raw = Message;

    async fn open(&mut self, _: &Setup) -> Result<(), Failure> {
        self.group.topic.check_name()?;
        if self.group.name.is_empty() {
            return Err(Error::setting("a group's name cannot be empty").into());
        }
        let opens = &self.group.topic.settings.resilience.opens;
        let (group, decoder) = (&self.group, &self.decoder);
        let open = || Open::new(group.clone(), decoder.clone());
        self.open = Some(opens.call(open).await?);
        Ok(())
    }

    async fn read(&mut self, out: &mut Output<T, Message>) -> Result<(), Failure> {
        let open = self.open.as_mut().expect("a source is opened first");
        let topic = Identity::from(&*self.group.topic.name);
        let ledger = open.ledger.0.clone();
        let mut out = out.track(move |tokens: Vec<Token>, settlement| {
            // An abandoned message stays in flight, so no commit passes it.
            if settlement == Settlement::Settled {
                ledger.settle(&tokens);
            }
            ready(Ok::<_, Infallible>(()))
        });
        open.ledger.0.revoker.get_or_init(|| out.revoker());
        while let Some(chunk) = open.chunks.recv().await {
            open.client.thread.unpark();
            for fetched in chunk.messages {
                let Some(token) = lock(&open.ledger.0.offsets).issue(fetched.origin) else {
                    continue;
                };
                match fetched.item {
                    Ok(item) => out.send(item, fetched.name.within(topic), token).await?,
                    Err(rejected) => {
                        let error = undecodable(fetched.origin).of(rejected.error);
                        out.reject(rejected.message, error, token).await?;
                    }
                }
            }
            if let Some(error) = chunk.failure {
                return Err(error.into());
            }
        }
        Err(thread_gone().into())
    }

    async fn close(&mut self, _: bool) -> Result<(), Failure> {
        let Some(open) = self.open.take() else {
            return Ok(());
        };
        drop(open.ledger);
        open.client.thread.unpark();
        // The thread's own limit comes first, unless the client is waiting for a coordinator.
        let limit = LAST_COMMIT + Duration::from_secs(1);
        let committed = timeout(limit, answer(open.last_commit)).await;
        open.client.end().await;
        Ok(committed.unwrap_or_else(|_| Err(uncommitted("the cluster did not answer")))?)
    }
}

fn undecodable(origin: Origin) -> Summary {
    let (offset, partition) = (origin.offset, origin.partition);
    Summary::new(format!(
        "the message at offset {offset} of partition {partition} was rejected"
    ))
}

impl<T> fmt::Debug for GroupSource<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("GroupSource").finish_non_exhaustive()
    }
}
