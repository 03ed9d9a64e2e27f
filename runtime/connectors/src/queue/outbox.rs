//! What a sink needs of a queue.

use std::fmt;
use std::time::Duration;

use tokio::time::Instant;

use crate::Error;
use crate::broker::Message;

/// The sending side of a queue, or of anything that takes messages and answers for each.
///
/// Each method makes one attempt. The [verdict](Error::verdict) of an error says what became of a message:
///
/// | Verdict | The message | The sink |
/// |---|---|---|
/// | `Refused`, `Throttled` | Was not stored | Sends it again |
/// | `Transient`, or a timeout | May have been stored | Fails it as `Unknown`, unless a repeat is dropped or accepted |
/// | Any other | | Fails it with that error |
pub trait Outbox: Send + Sync + 'static {
    /// What `send` is called with. It is `()` if the client needs none.
    type Connection: Send + 'static;
    /// A message in the form that the client takes.
    type Prepared: Send + Sync + 'static;

    /// The most messages in one call, and the size of the sink's batches unless that is set.
    const BATCH: usize = 100;

    /// Connects, and fails if the queue is missing. Each concurrent write has a connection of its own.
    fn connect(&self) -> impl Future<Output = Result<Self::Connection, Error>> + Send;

    /// Converts a message, which has an id, once for all attempts.
    ///
    /// # Errors
    ///
    /// `Permanent`, if the queue would never take it.
    fn prepare(&self, message: Message) -> Result<Self::Prepared, Error>;

    /// Sends messages. The result stands for each entry that was given no [outcome](Entry::outcome) of its own.
    ///
    /// If it fails other than as `Throttled`, or is cut off, the connection is dropped and a new one is made.
    fn send(
        &self,
        connection: &mut Self::Connection,
        entries: &mut [Entry<Self::Prepared>],
    ) -> impl Future<Output = Result<(), Error>> + Send;

    /// How many of these, from the first on, go in the next call. One always does.
    fn fit(&self, entries: &[Entry<Self::Prepared>]) -> usize {
        entries.len().min(Self::BATCH)
    }

    /// How many writes the sink makes at once unless its `concurrency` is set. Above 1, order is lost.
    fn concurrency(&self) -> usize {
        1
    }

    /// For how long the queue drops a message that it has stored already, so that a repeat does no harm.
    fn drops_repeats_for(&self) -> Duration {
        Duration::ZERO
    }

    /// Whether the connection still stands, as far as is known without asking.
    fn is_open(&self, connection: &Self::Connection) -> bool {
        let _ = connection;
        true
    }

    /// Ends the last connection politely. It is given 5 s.
    fn close(&self, connection: Self::Connection) -> impl Future<Output = ()> + Send {
        async { drop(connection) }
    }
}

/// One message of a batch that is being sent.
pub struct Entry<Prepared> {
    /// What [`Outbox::prepare`] made.
    pub message: Prepared,
    /// What became of it in this attempt. Set it as soon as that is known: it holds even if the call is cut off.
    pub outcome: Option<Result<(), Error>>,
    pub(super) place: usize,
    /// When the first attempt that may have stored it began.
    pub(super) in_doubt_since: Option<Instant>,
}

impl<Prepared> Entry<Prepared> {
    pub(crate) fn new(place: usize, message: Prepared) -> Self {
        Self {
            message,
            outcome: None,
            place,
            in_doubt_since: None,
        }
    }

    /// Whether an earlier attempt may have stored it.
    pub fn is_repeat(&self) -> bool {
        self.in_doubt_since.is_some()
    }
}

impl<Prepared> fmt::Debug for Entry<Prepared> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Entry")
            .field("outcome", &self.outcome)
            .finish_non_exhaustive()
    }
}
