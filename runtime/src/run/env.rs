//! One node's name, options and counts, for the length of a run.

use std::sync::OnceLock;
use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::Relaxed;

use tokio::time::sleep;
use tracing::Span;

use super::counters::{Counter, Counters};
use super::shared::Run;
use super::{DRAIN, NodeError, Stop, Waiting};
use crate::identity::Identity;
use crate::options::{Config, FailureAction, Role};
use crate::resilience::{Event, EventKind, Scope};
use crate::settle::{ItemMeta, claim_of};
use crate::sync::{Arc, lock};

pub(crate) const NO_STORE: &str = "its items can be delivered again after a crash, and nothing would keep their calls from being made twice; send an idempotency key with the write, give the job a store with `.store(..)`, or accept that with `.at_least_once()` on this node";

// The flags of `NodeEnv::care`.
/// The node's items can be delivered again, and its calls may need the journal.
pub(super) const GUARDED: u8 = 1;
/// Some of its items were sent in a span.
const TRACED: u8 = 2;
/// Its next call is to be timed.
const SAMPLED: u8 = 4;

pub(crate) struct NodeEnv {
    pub(crate) name: Arc<str>,
    pub(crate) identity: Identity,
    /// Its number in the plan.
    pub(super) number: u64,
    pub(crate) config: Arc<Config>,
    pub(crate) counters: Arc<Counters>,
    pub(crate) scope: Scope,
    /// Why its calls need more care than most. A source sets its flags before it sends an item, and
    /// the link orders the two.
    pub(super) care: AtomicU8,
    /// How many revocations there had been when the node last went through the items that it holds.
    pub(crate) sifted: Counter,
    /// For a sink that knows which items it has written in an earlier run.
    pub(crate) has_written: OnceLock<Box<HasWritten>>,
    pub(crate) run: Arc<Run>,
}

type HasWritten = dyn Fn(&Run, ItemMeta) -> bool + Send + Sync;

impl NodeEnv {
    #[inline]
    pub(crate) fn is_plain(&self) -> bool {
        self.care.load(Relaxed) == 0
    }

    #[inline]
    pub(crate) fn is_guarded(&self) -> bool {
        self.care.load(Relaxed) & GUARDED != 0
    }

    #[inline]
    pub(crate) fn is_traced(&self) -> bool {
        self.care.load(Relaxed) & TRACED != 0
    }

    #[inline]
    pub(crate) fn is_observed(&self) -> bool {
        self.care.load(Relaxed) & (TRACED | SAMPLED) != 0
    }

    pub(super) fn ask_for_sample(&self) {
        if self.scope.node.recent.is_some() {
            self.care.fetch_or(SAMPLED, Relaxed);
        }
    }

    pub(crate) fn take_sample(&self) -> bool {
        self.care.fetch_and(!SAMPLED, Relaxed) & SAMPLED != 0
    }

    /// This node, and those after it.
    pub(crate) fn followers(&self) -> impl Iterator<Item = Arc<Self>> {
        let followers = self.run.followers_of(self.number);
        let nodes = lock(&self.run.nodes).clone().into_iter();
        (nodes.filter_map(|it| it.upgrade())).filter(move |it| followers.contains(&it.number))
    }

    /// Whether a sink after this node has something of the item from an earlier run.
    pub(crate) fn was_written(&self, item: ItemMeta) -> bool {
        let has_it =
            |node: Arc<Self>| (node.has_written.get()).is_some_and(|it| it(&self.run, item));
        self.run.checkpoint.is_some() && self.followers().any(has_it)
    }

    /// Whether a message for which it has written a letter stays set aside when it comes again. A
    /// resume takes such letters back instead.
    pub(crate) fn keeps_letters(&self) -> bool {
        self.run.journal.as_ref().is_some_and(|it| it.is_shared())
            && self.config.on_item_failure == FailureAction::DeadLetter
            && matches!(self.config.role, Role::Transform | Role::Sink)
    }

    /// Tells the nodes after a source that it is about to send an item in a span.
    pub(crate) fn trace_followers(&self) {
        if !self.is_traced() {
            (self.followers()).for_each(|node| _ = node.care.fetch_or(TRACED, Relaxed));
        }
    }

    /// Tells the nodes after a source that its items can be delivered again.
    pub(crate) fn guard_followers(&self) {
        let may_write = |config: &Config| config.may_need_journal || config.role == Role::Stateful;
        for node in self.followers().filter(|it| may_write(&it.config)) {
            node.care.fetch_or(GUARDED, Relaxed);
            if self.run.journal.is_none() && (node.config.writes_once() || node.config.remember) {
                node.fail(NodeError::invalid(NO_STORE));
            }
        }
    }

    #[inline]
    pub(crate) fn may_hold_revoked(&self) -> bool {
        self.sifted.get() != self.run.ledger.revocations()
    }

    /// Skips an item that its source has revoked, and says whether it did.
    #[inline]
    pub(crate) fn skip_if_revoked(&self, meta: Option<ItemMeta>) -> bool {
        let ledger = &self.run.ledger;
        let is_revoked = ledger.revocations() > 0
            && claim_of(meta).is_some_and(|it| ledger.release_if_revoked(it));
        if is_revoked {
            self.counters.skipped.add(1);
            self.counters.revoked.add(1);
        }
        is_revoked
    }

    pub(crate) fn emit(&self, event: Event) {
        if matches!(event.kind, EventKind::Restart | EventKind::NodeRetry) {
            self.counters.set_waiting(Waiting::Backoff);
        }
        event.of_node(&self.scope.node);
        if let Some(observer) = &self.run.observer {
            observer(&self.name, &event);
        }
    }

    /// Emits an event in the span of the item that it is about.
    pub(crate) fn emit_for(&self, item: Option<ItemMeta>, event: Event) {
        let span = (self.is_traced()).then(|| self.run.ledger.span_of(&[item], &self.name));
        let _entered = span.map(Span::entered);
        self.emit(event);
    }

    /// What the node's jitter derives from, so that it never depends on the order in which tasks ran.
    pub(crate) fn seed(&self) -> Identity {
        self.run.seed.unwrap_or(self.run.id).and(self.identity)
    }

    /// Fails the run, and reports that.
    pub(crate) fn fail(&self, error: NodeError) {
        let event = Event::failed(EventKind::Failed, &error.failure, error.attempts);
        self.emit(event.index(error.index));
        self.fail_run(error);
    }

    /// The nodes after this one finish what they were given. The others get a few seconds.
    pub(crate) fn fail_run(&self, error: NodeError) {
        if self.run.fail(&self.name, error) && !self.run.is_cut_off() {
            let (run, number) = (self.run.clone(), self.number);
            lock(&self.run.chores).spawn(async move {
                sleep(DRAIN).await;
                run.abandon_all_but_followers_of(number);
            });
        }
    }

    /// `closed` says that the next node or the dead-letter sink has gone.
    #[inline]
    pub(crate) fn stop(&self, closed: bool) -> Stop {
        if !closed && self.run.is_undisturbed() {
            return Stop::default();
        }
        let cut_off = self.run.is_cut_off();
        let unwanted = closed || cut_off || self.run.has_abandoned(self.number);
        Stop {
            unwanted,
            failed: unwanted && self.run.has_failed(),
            cut_off,
            paused: self.run.is_paused() && self.config.role != Role::LetterSink,
        }
    }
}
