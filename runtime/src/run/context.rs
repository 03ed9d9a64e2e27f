//! What a node's function can know about the call that it is in, and about its setup.

use std::fmt;
use std::sync::Arc;

use super::NodeEnv;
use crate::failure::Failure;
use crate::identity::{Identity, Key};
use crate::settle::{ItemMeta, claims_of};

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
    /// Tells apart the calls that a join makes for one item.
    pub(crate) pair: u64,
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
            pair: 0,
        }
    }

    #[inline]
    pub(crate) fn meta(&self) -> Option<&ItemMeta> {
        self.metas.first()?.as_ref()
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
    pub fn key(&self) -> Key {
        Key::new(self.identities().fold(self.env.identity, Identity::and))
    }

    /// The [key](Self::key) that each item of a batch would have by itself, in order.
    pub fn keys(&self) -> impl ExactSizeIterator<Item = Key> {
        (self.identities()).map(|item| Key::new(self.env.identity.and(item)))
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
            let meta = self.metas.get(place).copied().flatten();
            let in_this_run = || {
                self.env
                    .run
                    .id
                    .and(self.index + place as u64)
                    .and(self.pair)
            };
            meta.and_then(|it| it.identity).unwrap_or_else(in_this_run)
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
