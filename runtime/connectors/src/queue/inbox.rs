//! What a source needs of a queue.

use std::fmt;
use std::time::Duration;

use steadline::Identity;

use crate::Error;
use crate::broker::Message;

/// The receiving side of a queue that acknowledges single messages.
///
/// Each method makes one attempt, and its error's [verdict](Error::verdict) says whether another is
/// worth making. They are called side by side. After any error but `Throttled` the connection is
/// dropped, and a new one is made.
pub trait Inbox: Send + Sync + 'static {
    /// What the other methods are called with. It is `()` if the client needs none.
    type Connection: Send + Sync + 'static;
    /// What the queue knows one delivery by.
    type Receipt: Clone + Send + Sync + 'static;

    /// The most messages or receipts in one call.
    const BATCH: usize = 100;
    /// How many calls of one kind may be under way at once. Receives may then finish in any order.
    const CALLS: usize = 1;
    /// The most messages that a source holds, unless it is given a `prefetch`.
    const PREFETCH: usize = 10_000;
    /// Whether the queue takes its messages back when their connection ends, as in AMQP.
    ///
    /// A receipt is then used only on its own connection, and a `receive` may wait for ever, since a
    /// stop drops it.
    const ENDS_WITH_CONNECTION: bool = false;

    /// Connects, and fails if the queue is missing. It takes no message yet.
    fn connect(&self) -> impl Future<Output = Result<Self::Connection, Error>> + Send;

    /// Takes at most `room` messages, in the queue's order.
    ///
    /// If there are none it may wait, for a few seconds: a stop waits for it, so as to release what it
    /// brings.
    fn receive(
        &self,
        connection: &Self::Connection,
        room: usize,
    ) -> impl Future<Output = Result<Vec<Delivery<Self::Receipt>>, Error>> + Send;

    /// Removes messages from the queue. A receipt that is out of date is no error.
    fn acknowledge(
        &self,
        connection: &Self::Connection,
        receipts: &[Self::Receipt],
    ) -> impl Future<Output = Result<(), Error>> + Send;

    /// Gives messages back as the source ends, to be delivered again after `delay`, or at once if the
    /// queue has no delays.
    fn release(
        &self,
        connection: &Self::Connection,
        receipts: &[Self::Receipt],
        delay: Duration,
    ) -> impl Future<Output = Result<(), Error>> + Send;

    /// Renews leases. It answers, for each receipt, with how long its lease now lasts, or `None` if that
    /// is lost. It is called once half of a delivery's [lease](Delivery::lease) has gone.
    fn extend(
        &self,
        connection: &Self::Connection,
        receipts: &[Self::Receipt],
    ) -> impl Future<Output = Result<Vec<Option<Duration>>, Error>> + Send;

    /// Whether the connection still stands, as far as is known without asking. Once it does not,
    /// `receive` must fail.
    fn is_open(&self, connection: &Self::Connection) -> bool {
        let _ = connection;
        true
    }

    /// What can be done about a message that keeps coming back.
    fn poison(&self, connection: &Self::Connection) -> Poison {
        let _ = connection;
        Poison::Stays
    }

    /// Adds `copy` to the back of the queue, with every part of it. The delivery that has `receipt`
    /// is acknowledged afterwards. It is called only for [`Poison::PutBack`].
    fn put_back(
        &self,
        connection: &Self::Connection,
        receipt: &Self::Receipt,
        copy: Message,
    ) -> impl Future<Output = Result<(), Error>> + Send {
        let _ = (connection, receipt, copy);
        async { Err(Error::setting("`put_back` is not implemented")) }
    }

    /// For a client that fetches ahead: stops that as the source ends, and gives up what it has.
    fn drain(
        &self,
        connection: &Self::Connection,
    ) -> impl Future<Output = Vec<Delivery<Self::Receipt>>> + Send {
        let _ = connection;
        async { Vec::new() }
    }

    /// Ends the last connection politely, after the last acknowledgement and release. It is given 5 s.
    fn close(&self, connection: Self::Connection) -> impl Future<Output = ()> + Send {
        async { drop(connection) }
    }
}

/// What can be done about a message that ends every run that takes it.
///
/// In each case such a message is sent through the pipeline alone, so that the others get past it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Poison {
    /// Nothing more. The queue's order is never changed.
    Stays,
    /// The queue itself sets it aside after this many deliveries.
    MovedAfter(u32),
    /// The source can [put it back](Inbox::put_back) with a mark, which lets a later run tell it from a
    /// message that has only met an outage, and reject it.
    PutBack,
}

/// A message as a queue hands it out.
#[non_exhaustive]
pub struct Delivery<Receipt> {
    /// What acknowledges, releases or extends it.
    pub receipt: Receipt,
    /// It needs an id to have a key that lasts, and no header that differs between deliveries. Those
    /// that share a [`key`](Message::key) are taken to be in order.
    pub message: Message,
    /// How long from now the queue keeps it from others, unless that has no end.
    pub lease: Option<Duration>,
    /// How often it has been delivered before. If the queue says only that it has been, this is 1.
    pub returns: u32,
    /// Takes the place of the identity that is made of the message's id, key, body, headers, content type
    /// and the properties that name something, such as its `kind`.
    pub identity: Option<Identity>,
}

impl<Receipt> Delivery<Receipt> {
    /// A first delivery, whose lease has no end.
    pub fn new(receipt: Receipt, message: Message) -> Self {
        Self {
            receipt,
            message,
            lease: None,
            returns: 0,
            identity: None,
        }
    }

    /// Sets the [`lease`](Self::lease).
    #[must_use]
    pub fn with_lease(mut self, lease: Duration) -> Self {
        self.lease = Some(lease);
        self
    }

    /// Sets [`returns`](Self::returns).
    #[must_use]
    pub fn with_returns(mut self, returns: u32) -> Self {
        self.returns = returns;
        self
    }
}

impl<Receipt> fmt::Debug for Delivery<Receipt> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Delivery")
            .field("message", &self.message)
            .field("lease", &self.lease)
            .field("returns", &self.returns)
            .finish_non_exhaustive()
    }
}
