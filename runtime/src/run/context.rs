//! What a node's function can know about the call that it is in, and about its setup.

use std::any::Any;
use std::fmt;
use std::panic::resume_unwind;
use std::sync::Arc;

use tracing::Span;

use super::NodeEnv;
use crate::failure::Failure;
use crate::identity::{Identity, Key};
use crate::options::{FailureAction, Role};
use crate::resilience::Scope;
use crate::settle::{ItemMeta, claims_of};
use crate::sync::{Mutex, lock};

/// What a [`Drafter`](crate::Drafter) has made of a batch so far.
pub(crate) type Draft = Option<Box<dyn Any + Send>>;

/// Describes the current call. Ask for it with `#[context] cx: &Context`.
pub struct Context {
    pub(crate) env: Arc<NodeEnv>,
    pub(crate) index: u64,
    pub(crate) attempt: u32,
    pub(crate) previous: Option<Failure>,
    /// An owned item is cloned for the call, since a layer may need it again.
    pub(crate) keep_item: bool,
    /// How many items the call is for, and the metas of those that have one, in order.
    pub(crate) items: usize,
    pub(crate) metas: Vec<Option<ItemMeta>>,
    pub(crate) draft: Mutex<Draft>,
    /// Tells apart the calls that a join makes for one item.
    pub(crate) pair: u64,
    pub(crate) spent: Mutex<Option<u64>>,
    /// The index and the attempt of the last call that began a write.
    writing: Mutex<Option<(u64, u32)>>,
}

impl Context {
    pub(crate) fn new(env: Arc<NodeEnv>) -> Self {
        Self {
            keep_item: env.config.keep_item,
            env,
            index: 0,
            attempt: 1,
            previous: None,
            items: 1,
            metas: Vec::new(),
            draft: Mutex::new(None),
            pair: 0,
            spent: Mutex::new(None),
            writing: Mutex::new(None),
        }
    }

    #[inline]
    pub(crate) fn meta(&self) -> Option<&ItemMeta> {
        self.metas.first()?.as_ref()
    }

    /// The span in which its items were sent, if any.
    pub(crate) fn span(&self) -> Span {
        self.env.run.ledger.span_of(&self.metas, self.node())
    }

    /// The node's name, as the report shows it.
    pub fn node(&self) -> &str {
        &self.env.name
    }

    /// The item's place in the node's input, from 0. For a batch, that of its first item.
    pub fn index(&self) -> u64 {
        self.index
    }

    /// Which attempt this is, from 1. A node restart counts from 1 again.
    pub fn attempt(&self) -> u32 {
        self.attempt
    }

    /// Why the item's last attempt failed, if it has had one.
    pub fn previous_error(&self) -> Option<&Failure> {
        self.previous.as_ref()
    }

    /// An idempotency key, the same for every attempt, and different for every item and node.
    ///
    /// If the source gave the item an [`Identity`], the key also survives a redelivery and a
    /// resume, as long as the nodes keep their names. Otherwise it is unique to this run. A batch's
    /// key stands for exactly those items in that order.
    ///
    /// # Panics
    ///
    /// If the item can come again and would then have another key, as a batch, an aggregate and a
    /// message with no id would. That fails the run, with the reason. It is allowed in a node that is
    /// [`at_least_once`](crate::Node::at_least_once), or whose writes the journal guards.
    pub fn key(&self) -> Key {
        self.require_lasting_keys(self.env.config.takes_batches);
        Key::new(self.identities().fold(self.env.identity, Identity::and))
    }

    /// The [key](Self::key) that each item of a batch would have by itself, in order.
    ///
    /// # Panics
    ///
    /// As for one item's key.
    pub fn keys(&self) -> impl ExactSizeIterator<Item = Key> {
        self.require_lasting_keys(false);
        (self.identities()).map(|item| Key::new(self.env.identity.and(item)))
    }

    fn require_lasting_keys(&self, is_of_batch: bool) {
        let lasts = |place| self.meta_at(place).lasting_identity().is_some();
        let problem = match is_of_batch {
            _ if self.env.config.at_least_once => return,
            true => {
                "a batch may be cut elsewhere when its items come again, so `cx.key()` would not be the same; send each item's own key from `cx.keys()`, or accept repeats with `.at_least_once()` on this node"
            }
            false if (0..self.items).all(lasts) => return,
            false => {
                "an item that is a batch, an aggregate or a message with no id has another key when it comes again; take a key from the data, give the messages ids, or accept repeats with `.at_least_once()` on this node"
            }
        };
        let comes_again = self.env.run.checkpoint.is_some() || self.is_tracked();
        if comes_again && !Scope::intent().is_some_and(|it| it.is_declared()) {
            resume_unwind(Box::new(Failure::stated(problem)));
        }
    }

    /// Takes what the sink's [`Drafter`](crate::Drafter) has made of this batch.
    ///
    /// # Panics
    ///
    /// If the sink has none, its drafts are not `D`s, or this one has been taken.
    pub fn draft<D: 'static>(&self) -> D {
        let draft = lock(&self.draft).take().and_then(|it| it.downcast().ok());
        *draft.expect("a call has one draft, of the type that its sink's `drafter` makes")
    }

    /// Says how many units of the node's [`Quota`](crate::Quota) this call has used, in place of the
    /// estimate. If it is said more than once, the amounts add up.
    pub fn spent(&self, units: u64) {
        let spent = &mut *lock(&self.spent);
        *spent = Some(spent.unwrap_or(0).saturating_add(units));
    }

    /// Says that the rest of this call is a write that must not be made twice, and waits until the
    /// journal knows. It is `idempotent = false` for a node that can tell only when it is called.
    ///
    /// # Errors
    ///
    /// If the write must not be made. Return the error.
    pub async fn begin_write(&self) -> Result<(), Failure> {
        if let Some(intent) = Scope::intent() {
            intent.record(false).await.map_err(Failure::stated)?;
        }
        *lock(&self.writing) = Some((self.index, self.attempt));
        Ok(())
    }

    /// Whether this call of a transform has begun a write. That of a sink is one from the start.
    pub(crate) fn is_writing(&self) -> bool {
        !self.env.config.writes() && *lock(&self.writing) == Some((self.index, self.attempt))
    }

    #[inline]
    pub(crate) fn meta_at(&self, place: usize) -> ItemMeta {
        self.metas.get(place).copied().flatten().unwrap_or_default()
    }

    /// Whether an item of this call comes from a source that [tracks](crate::Output::track) it, as a
    /// queue's does. Once a sink returns `Ok`, that source may discard the item for good.
    pub fn is_tracked(&self) -> bool {
        // With a checkpoint, every source gives positions instead.
        let run = &self.env.run;
        run.checkpoint.is_none() && claims_of(&self.metas).any(|it| run.ledger.holds_token(it))
    }

    fn identities(&self) -> impl ExactSizeIterator<Item = Identity> {
        (0..self.items).map(|place| {
            let in_this_run = || {
                self.env
                    .run
                    .id
                    .and(self.index + place as u64)
                    .and(self.pair)
            };
            self.meta_at(place).identity.unwrap_or_else(in_this_run)
        })
    }
}

impl fmt::Debug for Context {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Context")
            .field("node", &self.node())
            .field("index", &self.index)
            .field("attempt", &self.attempt)
            .finish_non_exhaustive()
    }
}

/// Describes a node that is being opened.
pub struct Setup {
    pub(crate) env: Arc<NodeEnv>,
}

impl Setup {
    /// Whether this node has been made [`at_least_once`](crate::Node::at_least_once).
    pub fn is_at_least_once(&self) -> bool {
        let config = &self.env.config;
        config.at_least_once && config.role != Role::LetterSink
    }

    /// The most items in one of the node's batches.
    pub fn batch(&self) -> usize {
        self.env.config.batch
    }

    /// Whether an item that fails is skipped or becomes a dead letter. If not it ends the run, so a sink
    /// should write nothing that comes after it.
    pub fn sets_items_aside(&self) -> bool {
        self.env.config.on_item_failure != FailureAction::Fail
    }

    /// The node's name, as the report shows it.
    pub fn node(&self) -> &str {
        &self.env.name
    }
}

impl fmt::Debug for Setup {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Setup").field(&self.node()).finish()
    }
}
