//! Carries out skips and dead letters, for every kind of node.

use std::sync::Arc;
use std::task::Context;
use std::time::SystemTime;

use super::DeadLetter;
use crate::flow::{Chunk, End, Sender};
use crate::options::FailureAction;
use crate::resilience::{Event, EventKind};
use crate::run::{NodeEnv, NodeError};
use crate::schedule::{Allowance, Failed};
use crate::settle::{ItemMeta, Unwritten, claim_of};

/// One item that is to be skipped or dead-lettered.
pub(super) struct Rejected<T> {
    pub(super) failed: Failed,
    pub(super) action: FailureAction,
    /// `None` if the call consumed it.
    pub(super) item: Option<T>,
    pub(super) meta: Option<ItemMeta>,
}

pub(crate) struct SetAside<T> {
    letters: Option<Sender<DeadLetter<T>>>,
    /// The dead-letter link had no room when it was last seen.
    full: bool,
    /// For a node that has no scheduler.
    allowance: Allowance,
    env: Arc<NodeEnv>,
}

impl<T> SetAside<T> {
    pub(super) fn new(letters: Option<Sender<DeadLetter<T>>>, env: &Arc<NodeEnv>) -> Self {
        Self {
            letters,
            full: false,
            allowance: Allowance::default(),
            env: env.clone(),
        }
    }

    /// Does what `on_item_failure` says, in a node that never repeats a call.
    #[cold]
    pub(crate) fn reject(
        &mut self,
        failed: Failed,
        item: Option<T>,
        meta: Option<ItemMeta>,
        successes: u64,
    ) -> Result<(), NodeError> {
        let action = self.env.config.on_item_failure;
        (self.allowance).spend(&self.env.config, action, &failed, successes)?;
        self.carry_out(Rejected {
            failed,
            action,
            item,
            meta,
        });
        Ok(())
    }

    #[cold]
    pub(super) fn carry_out(&mut self, rejected: Rejected<T>) {
        let (env, failed, meta) = (&*self.env, &rejected.failed, &rejected.meta);
        let (index, attempts, failure) = (failed.index, failed.attempts, &failed.failure);
        let event = |kind| Event::failed(kind, failure, attempts).index(index);
        env.counters.note_failed_item(failure);
        if rejected.action == FailureAction::Skip {
            env.emit(event(EventKind::Skip));
            env.counters.skipped.add(1);
            env.run.ledger.settle(&[*meta]);
        } else if let (Some(letters), Some(item)) = (&self.letters, rejected.item) {
            env.emit(event(EventKind::DeadLetter));
            let unwritten = Unwritten {
                node: env.name.clone(),
                index,
                failure: failure.clone(),
            };
            let meta = ItemMeta {
                claim: Some(env.run.ledger.letter(claim_of(*meta), unwritten)),
                ..meta.unwrap_or_default().part(env.identity)
            };
            let letter = DeadLetter {
                item,
                verdict: failure.verdict(),
                error: rejected.failed.failure,
                node: env.name.to_string(),
                index,
                attempts,
                time: SystemTime::now(),
            };
            let mut chunk = Chunk::default();
            chunk.push(letter, Some(&meta));
            self.full = letters.send(&mut chunk) == Some(0);
        }
    }

    /// Whether another letter fits. If not, the task is woken when one does.
    #[inline]
    pub(super) fn has_room(&mut self, cx: &Context<'_>) -> bool {
        if self.full {
            self.full = self.letters.as_ref().is_some_and(|it| it.room(cx) == 0);
        }
        !self.full
    }

    #[inline]
    pub(super) fn is_closed(&self) -> bool {
        self.letters.as_ref().is_some_and(Sender::is_closed)
    }

    pub(super) fn end(&self, end: End) {
        self.letters.iter().for_each(|letters| letters.end(end));
    }
}
