//! Carries out skips and dead letters, for every kind of node.
//!
//! Each waits for the success of a call that begins after it. If none does, the fault is not the items', as with a wrong
//! address or a closed account, and they stay unsettled for the next run.

use std::collections::VecDeque;
use std::mem;
use std::sync::Arc;
use std::task::Context;
use std::time::{Duration, SystemTime};

use tokio::time::Instant;

use super::letter_link::{Posted, check};
use super::{DeadLetter, LetterSender};
use crate::failure::{Fault, Verdict};
use crate::flow::{Chunk, End, Sender};
use crate::identity::Key;
use crate::options::FailureAction;
use crate::resilience::{Event, EventKind};
use crate::run::{NodeEnv, NodeError, RunErrorKind};
use crate::schedule::{Allowance, Failed, Totals};
use crate::settle::{ItemMeta, Unwritten, claim_of};
use crate::sync::{Mutex, lock};
use crate::time::Alarm;

/// A node that has had nothing to do for this long waits no longer for a success. Each wait in vain
/// doubles the next, so that the waits soon outlast the gaps in a slow input.
const IDLE: Duration = Duration::from_secs(3);
const MOST_HELD: usize = 10_000;
/// An input that ends with this many failures and no success fails the run.
const ALL_FAILED: u64 = 20;

/// One item that is to be skipped or dead-lettered.
pub(super) struct Rejected<T> {
    /// It waits until the node's progress has gone past this.
    pub(super) after: u64,
    pub(super) failed: Failed,
    pub(super) action: FailureAction,
    /// `None` if the call consumed it.
    pub(super) item: Option<T>,
    pub(super) meta: Option<ItemMeta>,
}

pub(crate) struct SetAside<T> {
    letters: Option<LetterSender<T>>,
    /// The dead-letter link had no room when it was last seen.
    full: bool,
    /// For a node that has no scheduler.
    allowance: Allowance,
    pub(super) earlier: Totals,
    /// The ordinals of the items that a checkpoint has yet to count.
    uncounted: Option<Arc<Mutex<Vec<u64>>>>,
    held: VecDeque<Rejected<T>>,
    pub(super) row_is_void: bool,
    /// How many letters it has made `Unknown` itself.
    pub(super) in_doubt: u64,
    /// How many items have come here, and the first.
    seen: (u64, Option<Failed>),
    idle_since: Option<Instant>,
    /// The node's progress when it last waited in vain, and how long it will wait with no more.
    patience: (u64, Duration),
    alarm: Alarm,
    env: Arc<NodeEnv>,
}

impl<T> SetAside<T> {
    pub(super) fn new(letters: Option<LetterSender<T>>, env: &Arc<NodeEnv>) -> Self {
        let limits = &env.config.max_failures;
        let checkpoint = env.run.checkpoint.as_ref();
        let checkpoint = checkpoint.filter(|_| limits.total.is_some() || limits.share.is_some());
        let uncounted = checkpoint.map(|_| Arc::<Mutex<Vec<u64>>>::default());
        let earlier = checkpoint
            .zip(uncounted.clone())
            .map(|(checkpoint, uncounted)| {
                let (counters, mut counted) = (env.counters.clone(), 0);
                // Those past the watermark will be read again, and counted then.
                let count = move |watermark| {
                    let mut uncounted = lock(&uncounted);
                    counted += uncounted.extract_if(.., |it| *it < watermark).count() as u64;
                    [counted, counted + counters.delivered.get()]
                };
                checkpoint.keep_counts(format!("failures of {}", env.name), Box::new(count))
            });
        let [set_aside, outcomes] = earlier.unwrap_or_default();
        let earlier = Totals {
            set_aside,
            outcomes,
        };
        Self {
            letters,
            full: false,
            allowance: Allowance::after(earlier),
            earlier,
            uncounted,
            held: VecDeque::new(),
            row_is_void: false,
            in_doubt: 0,
            seen: (0, None),
            idle_since: None,
            patience: (0, IDLE),
            alarm: Alarm::default(),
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
        self.release(successes);
        let spent = (self.allowance).spend(&self.env.config, action, &failed, successes);
        self.row_is_void = self.allowance.row_is_void;
        spent?;
        self.hold(Rejected {
            after: successes,
            failed,
            action,
            item,
            meta,
        });
        Ok(())
    }

    #[cold]
    pub(super) fn hold(&mut self, rejected: Rejected<T>) {
        // An earlier run has judged it. A run of nothing else would never have a success to wait for.
        if let Some(Fault::SetAside(_)) = rejected.failed.failure.downcast_ref() {
            return self.carry_out(rejected);
        }
        self.seen.0 += 1;
        self.seen.1.get_or_insert_with(|| rejected.failed.clone());
        self.idle_since = None;
        // A write in doubt must be on record, or the next run would make it again.
        if rejected.failed.failure.verdict() == Verdict::Unknown {
            return self.carry_out(rejected);
        }
        let is_unlimited = self.env.config.max_failures.longest_row() > MOST_HELD as u64;
        self.held.push_back(rejected);
        if is_unlimited || self.held.len() > MOST_HELD {
            self.release(u64::MAX);
        }
    }

    #[inline]
    pub(crate) fn is_holding(&self) -> bool {
        !self.held.is_empty()
    }

    #[inline]
    pub(crate) fn release(&mut self, progress: u64) {
        while let Some(rejected) = self.held.pop_front_if(|it| it.after < progress) {
            self.carry_out(rejected);
        }
    }

    /// Carries out what the node's `progress` has confirmed, or all once it has been idle a while.
    #[inline]
    pub(crate) fn poll(&mut self, progress: u64, is_idle: bool, cx: &mut Context<'_>) {
        self.release(progress);
        if !self.is_holding() || !is_idle || self.row_is_void {
            self.idle_since = None;
            return;
        }
        self.poll_idle(progress, cx);
    }

    #[cold]
    fn poll_idle(&mut self, progress: u64, cx: &mut Context<'_>) {
        let since = *self.idle_since.get_or_insert_with(Instant::now);
        let patience = match self.patience {
            (then, patience) if then == progress => patience,
            _ => IDLE,
        };
        loop {
            let (run, waited) = (&self.env.run, since.elapsed());
            // No success can come from a source that is waiting for its items to be settled.
            let is_in_vain = || run.is_flushing() || run.ledger.is_held_up_by(usize::MAX);
            if waited >= patience || (waited >= IDLE && is_in_vain()) {
                self.patience = (progress, patience.max(waited * 2));
                return self.release(u64::MAX);
            }
            let looks = (waited.as_secs() / IDLE.as_secs()) as u32;
            if !self.alarm.rang(since + IDLE * (looks + 1), cx) {
                return;
            }
        }
    }

    #[cold]
    fn carry_out(&mut self, mut rejected: Rejected<T>) {
        if rejected.action == FailureAction::DeadLetter
            && rejected.failed.failure.verdict() != Verdict::Unknown
            && rejected.meta.is_some_and(|it| self.env.was_written(it))
        {
            // A replay would write it again.
            rejected.failed.failure = rejected.failed.failure.into_verdict(Verdict::Unknown);
            self.env.counters.unknown.add(1);
            self.in_doubt += 1;
        }
        if let Some((uncounted, meta)) = self.uncounted.as_ref().zip(rejected.meta) {
            lock(uncounted).push(meta.ordinal);
        }
        let (env, failed, meta) = (&*self.env, &rejected.failed, &rejected.meta);
        let (index, attempts, failure) = (failed.index, failed.attempts, &failed.failure);
        let event = |kind| Event::failed(kind, failure, attempts).index(index);
        env.counters.note_failed_item(failure);
        env.run.ledger.spoil(claim_of(*meta));
        if rejected.action == FailureAction::Skip {
            env.emit_for(*meta, event(EventKind::Skip));
            env.counters.skipped.add(1);
            env.run.ledger.settle(&[*meta]);
        } else if let (Some(letters), Some(item)) = (&self.letters, rejected.item) {
            env.emit_for(*meta, event(EventKind::DeadLetter));
            let unwritten = Unwritten {
                node: env.name.clone(),
                index,
                failure: failure.clone(),
            };
            let (run, claim) = (&env.run, claim_of(*meta));
            let lasting = meta.and_then(|it| it.lasting_identity());
            let check = meta.and_then(|it| check(&self.env, it, failure));
            let meta = ItemMeta {
                claim: Some(run.ledger.letter(claim, unwritten)),
                ..meta.unwrap_or_default().part(env.identity)
            };
            let in_this_run = || run.id.and(env.identity).and(index);
            let letter = DeadLetter {
                id: Key::new(meta.identity.unwrap_or_else(in_this_run)),
                key: lasting.map(|it| Key::new(env.identity.and(it))),
                position: (run.checkpoint.as_ref()).and_then(|it| it.position_of(meta.ordinal)),
                originals: run.ledger.originals(claim),
                item,
                verdict: failure.verdict(),
                error: rejected.failed.failure,
                node: env.name.to_string(),
                index,
                attempts,
                time: SystemTime::now(),
            };
            let mut chunk = Chunk::default();
            chunk.push(Posted { letter, check }, Some(&meta));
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

    /// Says how the node's output ends.
    pub(super) fn end(&mut self, mut end: End) -> End {
        let (env, (count, first)) = (&self.env, mem::take(&mut self.seen));
        let has_worked = env.counters.delivered.get() > 0 || env.run.found().items > 0;
        let is_judged = end == End::Complete && env.config.max_failures.in_a_row.is_none();
        if let Some(first) = first.filter(|_| is_judged && !has_worked && count >= ALL_FAILED) {
            env.fail(first.error(RunErrorKind::NoSuccess));
            (end, self.row_is_void) = (End::Interrupted, true);
        }
        if self.row_is_void || self.is_closed() {
            self.held.clear();
        }
        self.release(u64::MAX);
        self.letters.iter().for_each(|letters| letters.end(end));
        end
    }
}
