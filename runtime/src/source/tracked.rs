//! Items that each carry a token, which their source gets back.

use std::fmt;

use super::{Closed, Output};
use crate::failure::{AnyError, DynError, Failure, catch_panic};
use crate::identity::Identity;
use crate::run::{NodeError, RunErrorKind};
use crate::settle::{Claim, ItemMeta, Revoker, Settlement, Tokens};
use crate::sync::{Arc, lock};

impl<T, Raw> Output<T, Raw> {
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
        E: AnyError<Kind>,
    {
        self.env.guard_followers();
        let tokens = self.env.run.ledger.open();
        let (tracker, env) = (tokens.clone(), self.env.clone());
        lock(&self.env.run.returns).spawn(self.env.scope.clone().around(async move {
            while let Some((tokens, settlement, keys)) = tracker.returned().await {
                let call = async { returned(tokens, settlement).await.map_err(Failure::new) };
                match catch_panic(call).await.flatten() {
                    Ok(()) => env.run.journal.iter().for_each(|it| it.settle(&keys)),
                    Err(failure) => env.fail(NodeError::new(RunErrorKind::Settle, failure)),
                }
            }
            env.run.ledger.forget(&tracker);
        }));
        Tracked { out: self, tokens }
    }
}

/// An [`Output`] whose items each carry a token. Made by [`Output::track`].
pub struct Tracked<'a, T, Token, Raw = String> {
    out: &'a mut Output<T, Raw>,
    tokens: Arc<Tokens<Token>>,
}

impl<T, Token, Raw> Tracked<'_, T, Token, Raw> {
    /// Says that the source gets no more items while this many are unsettled, as with a broker's
    /// prefetch. Batches that hold them all then go without lingering, and an aggregate or a join that
    /// does fails, and does not wait for ever.
    pub fn limited_to(self, unsettled: usize) -> Self {
        self.tokens.set_limit(unsettled);
        self
    }

    /// Runs `wait`, in which the source waits for all that it has sent to be settled. Meanwhile, batches
    /// that hold it all go without lingering.
    pub async fn await_settlement<Done>(&mut self, wait: impl Future<Output = Done>) -> Done {
        struct Awaiting<'a, Token>(&'a Tokens<Token>);

        impl<Token> Drop for Awaiting<'_, Token> {
            fn drop(&mut self) {
                self.0.set_awaits_all(false);
            }
        }

        self.tokens.set_awaits_all(true);
        let _awaiting = Awaiting(&self.tokens);
        self.out.env.run.wake_all();
        wait.await
    }

    /// A handle for saying, from any thread, that messages which were sent have gone to another consumer.
    pub fn revoker(&self) -> Revoker<Token> {
        Revoker(self.tokens.clone())
    }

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
                self.out.wait_for(self.tokens.catch_up()).await?;
            }
            self.out
                .put_rejected(raw, error, move || meta(None, claim))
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
            Box::pin(self.out.wait_for(self.tokens.catch_up())).await?;
        }
        self.out.put(item, move || meta(identity, claim)).await
    }
}

#[inline]
fn meta(identity: Option<Identity>, claim: Claim) -> Option<ItemMeta> {
    Some(ItemMeta {
        identity,
        claim: Some(claim),
        ..ItemMeta::default()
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
