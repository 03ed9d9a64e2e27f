//! Skips and dead letters: which failures they may take, how many, and their delivery.

use std::sync::Arc;
use std::task::Context;
use std::time::SystemTime;

use super::chunk::Chunk;
use super::link::{End, Sender};
use super::{Env, MAX_THROTTLE};
use crate::dead_letter::DeadLetter;
use crate::error::{Halt, RunErrorKind, Unwritten};
use crate::event::{Event, EventKind};
use crate::failure::Failure;
use crate::options::Fate;
use crate::settle::{Ticket, claim_of};
use crate::verdict::Verdict;

/// An item that has failed for good.
pub(super) struct Failed<T> {
    pub(super) index: u64,
    /// `None` if the call consumed it.
    pub(super) item: Option<T>,
    pub(super) ticket: Option<Ticket>,
    pub(super) failure: Failure,
    pub(super) attempts: u32,
}

impl<T> Failed<T> {
    pub(super) fn halt(&self, kind: RunErrorKind) -> Halt {
        Halt {
            kind,
            failure: self.failure.clone(),
            index: Some(self.index),
            attempts: self.attempts,
            claim: claim_of(self.ticket),
        }
    }
}

pub(super) struct Rejects<T> {
    letters: Option<Sender<DeadLetter<T>>>,
    /// The dead-letter link had no room when it was last seen.
    full: bool,
    total: u64,
    in_a_row: u64,
    env: Arc<Env>,
}

impl<T> Rejects<T> {
    pub(super) fn new(letters: Option<Sender<DeadLetter<T>>>, env: &Arc<Env>) -> Self {
        Self {
            letters,
            full: false,
            total: 0,
            in_a_row: 0,
            env: env.clone(),
        }
    }

    /// Counts a failed call's `items` against `max_failures`, or says why the node must fail instead.
    pub(super) fn admit(
        &mut self,
        fate: Fate,
        failure: &Failure,
        items: usize,
    ) -> Result<(), RunErrorKind> {
        let (config, verdict) = (&self.env.config, failure.verdict());
        if verdict.wait() > MAX_THROTTLE {
            return Err(RunErrorKind::LongWait);
        }
        let has_sink = fate != Fate::DeadLetter || self.letters.is_some();
        if !has_sink || !config.permits(fate, verdict) || failure.is_cut_off_in_doubt() {
            return Err(RunErrorKind::Failed);
        }
        let total = self.total + items as u64;
        let in_a_row = self.in_a_row + u64::from(verdict != Verdict::Permanent);
        if total > config.max_total || in_a_row > config.max_in_a_row {
            return Err(RunErrorKind::TooManyFailures);
        }
        (self.total, self.in_a_row) = (total, in_a_row);
        Ok(())
    }

    #[inline]
    pub(super) fn note_success(&mut self) {
        self.in_a_row = 0;
    }

    /// Carries out a fate that was [admitted](Self::admit).
    #[cold]
    pub(super) fn deliver(&mut self, fate: Fate, failed: Failed<T>) {
        let env = &*self.env;
        let Failed {
            index,
            ticket,
            failure,
            attempts,
            ..
        } = failed;
        let event = |kind| Event::failed(kind, &failure, attempts).index(index);
        env.counters.note_failed_item(&failure);
        if fate == Fate::Skip {
            env.emit(event(EventKind::Skip));
            env.counters.skipped.add(1);
            env.run.ledger.release(claim_of(ticket).as_slice());
        } else if let (Some(letters), Some(item)) = (&self.letters, failed.item) {
            env.emit(event(EventKind::DeadLetter));
            let unwritten = Unwritten {
                node: env.name.clone(),
                index,
                failure: failure.clone(),
            };
            let ticket = Ticket {
                claim: Some(env.run.ledger.letter(claim_of(ticket), unwritten)),
                ..ticket.unwrap_or_default().part(env.identity)
            };
            let letter = DeadLetter {
                item,
                verdict: failure.verdict(),
                error: failure,
                node: env.name.to_string(),
                index,
                attempts,
                time: SystemTime::now(),
            };
            let mut chunk = Chunk::default();
            chunk.push(letter, Some(&ticket));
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

    /// The dead-letter sink has failed.
    #[inline]
    pub(super) fn is_closed(&self) -> bool {
        self.letters.as_ref().is_some_and(Sender::is_closed)
    }

    pub(super) fn end(&self, end: End) {
        if let Some(letters) = &self.letters {
            letters.end(end);
        }
    }
}
