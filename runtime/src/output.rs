//! A source's outlet.

use std::future::poll_fn;
use std::pin::Pin;
use std::task::Poll;
use std::{fmt, io};

use futures_core::Stream;
use tokio::runtime::Handle;

use crate::cause::{DynError, Wrapper};
use crate::engine::{Env, NO_POSITIONS, Outbox, Pace};
use crate::error::{Halt, RunErrorKind};
use crate::failure::{Failure, catch_panic};
use crate::identity::Identity;
use crate::settle::{Claim, Settlement, Ticket, Tokens};
use crate::sync::{Arc, Mutex, lock};
use crate::verdict::Verdict;

/// The run is stopping, so the item was not taken. A source should return when it gets this, with
/// `?` or otherwise; that is never a failure.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error("the run is stopping")]
pub struct Closed;

impl From<Closed> for io::Error {
    fn from(closed: Closed) -> Self {
        Self::new(io::ErrorKind::BrokenPipe, closed)
    }
}

/// Where a source sends its items. `Raw` is the type of a record that it cannot turn into one.
///
/// A source that is waiting for anything else when the run stops is dropped at that point.
pub struct Output<T, Raw = String> {
    outbox: Arc<Mutex<Outbox<T, Raw>>>,
    /// How many more items may be sent before room is asked for again, out of how many.
    credit: usize,
    granted: usize,
    pace: Pace,
    /// The job has a checkpoint, and the items that are being sent have no positions.
    lacks_positions: bool,
    pub(crate) env: Arc<Env>,
}

impl<T, Raw> Output<T, Raw> {
    pub(crate) fn new(outbox: Arc<Mutex<Outbox<T, Raw>>>, env: &Arc<Env>) -> Self {
        Self {
            outbox,
            credit: 0,
            granted: 0,
            pace: Pace::new(env.run.started),
            lacks_positions: env.run.journal.is_some(),
            env: env.clone(),
        }
    }

    /// Sends one item, first waiting for room if the next node is behind.
    #[inline]
    pub fn send(&mut self, item: T) -> impl Future<Output = Result<(), Closed>> {
        self.put(item, || None)
    }

    /// Sends an item with an identity, so that its [keys](crate::Context::key) outlast this run.
    pub fn send_as(
        &mut self,
        item: T,
        identity: impl Into<Identity>,
    ) -> impl Future<Output = Result<(), Closed>> {
        let ticket = Ticket {
            identity: Some(self.env.identity.plus(identity)),
            ..Ticket::default()
        };
        self.put(item, move || Some(ticket))
    }

    /// Reports a malformed record, which meets the source's `on_item_failure`.
    ///
    /// With `fail`, the default, this fails the run and returns [`Closed`].
    pub fn reject(
        &mut self,
        raw: impl Into<Raw>,
        error: impl Into<Box<DynError>>,
    ) -> impl Future<Output = Result<(), Closed>> {
        self.put_rejected(raw.into(), error.into(), || None)
    }

    /// [`send`](Self::send), for a source that is a plain function.
    ///
    /// # Panics
    ///
    /// If it is called from async code.
    pub fn blocking_send(&mut self, item: T) -> Result<(), Closed> {
        Handle::current().block_on(self.send(item))
    }

    /// [`reject`](Self::reject), for a source that is a plain function.
    ///
    /// # Panics
    ///
    /// If it is called from async code.
    pub fn blocking_reject(
        &mut self,
        raw: impl Into<Raw>,
        error: impl Into<Box<DynError>>,
    ) -> Result<(), Closed> {
        Handle::current().block_on(self.reject(raw, error))
    }

    /// Says how much of the input has been read, in any unit, for a [`Monitor`](crate::Monitor).
    pub fn progress(&mut self, done: u64, total: u64) {
        self.env.counters.input_done.set(done);
        self.env.counters.input_total.set(total);
    }

    #[cfg(feature = "checkpoint")]
    pub(crate) fn has_sent(&self) -> bool {
        lock(&self.outbox).flush();
        self.env.counters.read.get() > 0
    }

    #[cfg(feature = "checkpoint")]
    pub(crate) fn gives_positions(&mut self, gives: bool) {
        self.lacks_positions = !gives && self.env.run.journal.is_some();
        self.granted -= std::mem::take(&mut self.credit);
    }

    /// Sends items with a token each, such as a broker's delivery tag, and gets every token back.
    ///
    /// `returned` is called with one lot of tokens at a time, while the source reads and after its
    /// body has ended. The run waits for it, and its error fails the run.
    ///
    /// ```
    /// # use steadline::{Output, Settlement, source};
    /// # #[derive(Clone)] struct Queue;
    /// # struct Message { id: String, tag: u64, body: String }
    /// # impl Queue {
    /// #     async fn next(&self) -> Option<Message> { None }
    /// #     async fn ack(&self, _: &[u64]) -> std::io::Result<()> { Ok(()) }
    /// #     async fn requeue(&self, _: &[u64]) -> std::io::Result<()> { Ok(()) }
    /// # }
    /// #[source]
    /// async fn messages(#[output] out: &mut Output<String>, queue: &Queue) -> std::io::Result<()> {
    ///     let acks = queue.clone();
    ///     let mut out = out.track(move |tags: Vec<u64>, settlement| {
    ///         let queue = acks.clone();
    ///         async move {
    ///             match settlement {
    ///                 Settlement::Settled => queue.ack(&tags).await,
    ///                 Settlement::Abandoned => queue.requeue(&tags).await,
    ///             }
    ///         }
    ///     });
    ///     while let Some(message) = queue.next().await {
    ///         out.send(message.body, &message.id, message.tag).await?;
    ///     }
    ///     Ok(())
    /// }
    /// ```
    pub fn track<Token, F, E, Kind>(
        &mut self,
        mut returned: impl FnMut(Vec<Token>, Settlement) -> F + Send + 'static,
    ) -> Tracked<'_, T, Token, Raw>
    where
        Token: Send + 'static,
        F: Future<Output = Result<(), E>> + Send,
        E: crate::AnyError<Kind>,
    {
        let tokens = self.env.run.ledger.open();
        let (book, env) = (tokens.clone(), self.env.clone());
        lock(&self.env.run.returns).spawn(async move {
            while let Some((tokens, settlement)) = book.returned().await {
                let call = async { returned(tokens, settlement).await.map_err(Failure::new) };
                if let Err(failure) = catch_panic(call).await.flatten() {
                    env.fail(Halt::new(RunErrorKind::Settle, failure));
                }
            }
            env.run.ledger.forget(&book);
        });
        Tracked { out: self, tokens }
    }

    #[inline]
    pub(crate) async fn put(
        &mut self,
        item: T,
        ticket: impl FnOnce() -> Option<Ticket>,
    ) -> Result<(), Closed> {
        if self.credit == 0 || self.env.run.is_stopping() {
            self.wait_for_room().await?;
        }
        lock(&self.outbox).push(item, ticket().as_ref());
        self.credit -= 1;
        if self.credit == 0 {
            self.hand_on().await;
        }
        Ok(())
    }

    /// Waits for room, and has `fill` push at most that many items under one lock. It returns how
    /// many it pushed.
    #[cfg(feature = "checkpoint")]
    pub(crate) async fn put_burst(
        &mut self,
        fill: impl FnOnce(&mut Outbox<T, Raw>, usize) -> usize,
    ) -> Result<(), Closed> {
        self.wait_for_room().await?;
        self.granted = fill(&mut lock(&self.outbox), std::mem::take(&mut self.credit));
        self.hand_on().await;
        Ok(())
    }

    pub(crate) async fn put_rejected(
        &mut self,
        raw: Raw,
        error: Box<DynError>,
        ticket: impl FnOnce() -> Option<Ticket>,
    ) -> Result<(), Closed> {
        self.wait_for_room().await?;
        let failure = Failure::with::<_, Wrapper>(error, Verdict::Permanent);
        (self.credit, self.granted) = (0, 1);
        lock(&self.outbox).reject(raw, failure, ticket())?;
        self.hand_on().await;
        Ok(())
    }

    async fn wait_for_room(&mut self) -> Result<(), Closed> {
        self.pace.spend(self.granted - self.credit);
        (self.credit, self.granted) = (0, 0);
        if self.lacks_positions {
            lock(&self.outbox).refuse(NO_POSITIONS);
        }
        let room = poll_fn(|cx| lock(&self.outbox).poll_room(cx)).await?;
        // Nothing sees a plain function wait, so each of its items is handed on at once.
        let burst = if self.env.config.blocking {
            1
        } else {
            self.pace.left().max(1)
        };
        self.granted = room.min(burst);
        self.credit = self.granted;
        Ok(())
    }

    async fn hand_on(&mut self) {
        lock(&self.outbox).flush();
        self.pace.spend(std::mem::take(&mut self.granted));
        if !self.env.config.blocking {
            self.pace.breathe().await;
        }
    }

    /// Sends a burst under one lock. It takes no item that it cannot send.
    pub(crate) async fn drain_iter(
        &mut self,
        mut items: impl Iterator<Item = T>,
    ) -> Result<(), Closed> {
        let (least, most) = items.size_hint();
        let (mut done, total) = (0, most.filter(|&most| most == least).unwrap_or(0));
        loop {
            self.wait_for_room().await?;
            let wanted = std::mem::take(&mut self.credit);
            let sent = lock(&self.outbox).extend(items.by_ref().take(wanted));
            done += sent as u64;
            self.progress(done, total as u64);
            if sent < wanted {
                return Ok(());
            }
            self.hand_on().await;
        }
    }

    /// As [`drain_iter`](Self::drain_iter), for a stream.
    pub(crate) async fn drain_stream(
        &mut self,
        mut items: Pin<&mut impl Stream<Item = T>>,
    ) -> Result<(), Closed> {
        loop {
            self.wait_for_room().await?;
            let ended = poll_fn(|cx| {
                let mut outbox = lock(&self.outbox);
                while self.credit > 0 && !self.env.run.is_stopping() {
                    match items.as_mut().poll_next(cx) {
                        Poll::Ready(Some(item)) => outbox.push(item, None),
                        Poll::Ready(None) => return Poll::Ready(true),
                        Poll::Pending => return self.pace.wait(),
                    }
                    self.credit -= 1;
                }
                self.credit = 0;
                Poll::Ready(false)
            });
            if ended.await {
                return Ok(());
            }
            self.hand_on().await;
        }
    }
}

impl<T, Raw> fmt::Debug for Output<T, Raw> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Output").field(&self.env.name).finish()
    }
}

/// An [`Output`] whose items each carry a token. Made by [`Output::track`].
pub struct Tracked<'a, T, Token, Raw = String> {
    out: &'a mut Output<T, Raw>,
    tokens: Arc<Tokens<Token>>,
}

impl<T, Token, Raw> Tracked<'_, T, Token, Raw> {
    /// Sends an item. If it is not taken, its token comes back abandoned.
    #[inline]
    pub fn send(
        &mut self,
        item: T,
        identity: impl Into<Identity>,
        token: Token,
    ) -> impl Future<Output = Result<(), Closed>> {
        let (identity, issued) = (identity.into(), self.tokens.issue(token));
        // Two sources may well use the same numbers.
        self.put(item, Some(self.out.env.identity.plus(identity)), issued)
    }

    /// Sends an item that has nothing to identify it in another run.
    pub fn send_anonymous(
        &mut self,
        item: T,
        token: Token,
    ) -> impl Future<Output = Result<(), Closed>> {
        self.put(item, None, self.tokens.issue(token))
    }

    /// Reports a malformed record. Its token is settled once it is skipped or dead-lettered.
    pub fn reject(
        &mut self,
        raw: impl Into<Raw>,
        error: impl Into<Box<DynError>>,
        token: Token,
    ) -> impl Future<Output = Result<(), Closed>> {
        let (raw, error) = (raw.into(), error.into());
        let (claim, behind) = self.tokens.issue(token);
        async move {
            if behind {
                self.tokens.catch_up().await;
            }
            self.out
                .put_rejected(raw, error, move || ticket(None, claim))
                .await
        }
    }

    #[inline]
    async fn put(
        &mut self,
        item: T,
        identity: Option<Identity>,
        (claim, behind): (Claim, bool),
    ) -> Result<(), Closed> {
        if behind {
            Box::pin(self.tokens.catch_up()).await;
        }
        self.out.put(item, move || ticket(identity, claim)).await
    }
}

#[inline]
fn ticket(identity: Option<Identity>, claim: Claim) -> Option<Ticket> {
    Some(Ticket {
        identity,
        claim: Some(claim),
        ..Ticket::default()
    })
}

impl<T, Token, Raw> Drop for Tracked<'_, T, Token, Raw> {
    fn drop(&mut self) {
        self.tokens.seal();
    }
}

impl<T, Token, Raw> fmt::Debug for Tracked<'_, T, Token, Raw> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Tracked").field(&self.out.env.name).finish()
    }
}
