//! Which item goes next, and how long a node waits for a service that gives it nothing.
//!
//! With concurrency 1 the oldest item always goes next, so no other item can bear witness against
//! it. The node therefore *looks ahead*: it calls the next item, and if that succeeds, the oldest is
//! set aside, since it may not succeed afterwards. An outage that ends during a look costs the items
//! that the look has passed, so a node looks further only once its input has shown bad items. Any
//! node takes one last look at `max_pause`, so that no outage that has just ended fails a run.

use std::mem;
use std::time::Duration;

use tokio::time::Instant;

use super::queue::{History, Key};
use super::{Action, Scheduler, Supply};
use crate::failure::{Failure, Fault, Verdict};
use crate::options::FailureAction;
use crate::resilience::{CircuitBreaker, Event, Jitter};
use crate::run::{Cancel, NodeError, RunErrorKind};
use crate::time::{Clock, after};

/// The most looks past one item before `max_pause`. Each goes one item further than the last.
const MOST_LOOKS: u32 = 3;
/// How long the last look may take, besides one `timeout`.
const LAST_LOOK: Duration = Duration::from_secs(30);

#[derive(Default)]
pub(super) struct Outage {
    /// When the node began to get nothing from its service.
    pub(super) since: Option<Instant>,
    /// The waits that the service has named since then, which put off `max_pause`.
    pub(super) asked: Duration,
    /// The latest failure that may be the service's.
    pub(super) cause: Option<Failure>,
    /// The events of items that have just been held. They are dropped if those are set aside at once.
    pub(super) news: Vec<Event>,
    pub(super) look: Option<Look>,
    /// The node's successes when it last gave up on items. It does not do so twice with none between.
    gave_up_at: Option<u64>,
    /// How many looks ahead have found bad items.
    pub(super) finds: u32,
}

impl Outage {
    #[inline]
    pub(super) fn end(&mut self) {
        (self.since, self.asked, self.look) = (None, Duration::ZERO, None);
    }
}

/// A few calls that are made at once, whatever the backoff and the breaker say, to find a success.
pub(super) struct Look {
    /// The least index that its next call may be for, and how many calls it has left.
    from: u64,
    calls: usize,
    /// The time that the last look has. Its first call turns this into `until`.
    time: Option<Duration>,
    pub(super) until: Option<Instant>,
}

impl Look {
    pub(super) fn called(&mut self, next: u64, now: Instant) {
        (self.from, self.calls) = (next, self.calls - 1);
        self.until = self.time.take().map(|time| after(now, time)).or(self.until);
    }

    /// A look ends at a failure that does not show a bad item, such as a timeout or a throttle. It
    /// stays with an item that has failed no more often than good ones do.
    pub(super) fn failed(&mut self, history: &History, excusable: u32) {
        let (index, failure) = (history.failed.index, &history.failed.failure);
        let is_unclear = matches!(failure.downcast_ref(), Some(Fault::TimedOut(_)))
            || history.is_deferred()
            || history.failed.items > 1
            || matches!(history.verdict(), Verdict::Unusable | Verdict::Broken);
        if is_unclear && index < self.from {
            self.calls = 0;
        } else if history.verdict() == Verdict::Permanent {
            self.calls = self.calls.saturating_add(1);
        } else if history.tries < excusable {
            self.from = self.from.min(index);
        }
    }

    fn is_last(&self) -> bool {
        self.time.is_some() || self.until.is_some()
    }
}

impl Scheduler {
    #[inline]
    pub(crate) fn is_serial(&self) -> bool {
        self.is_serial
    }

    pub(super) fn is_paused(&self) -> bool {
        !self.waiter.seen.is_closed() && self.config.gate.pause().is_some()
    }

    /// The item that a free slot should take, or `None` for a new one. Otherwise, when to ask again.
    pub(super) fn pick(
        &mut self,
        supply: Supply,
        clock: &mut Clock,
    ) -> Result<Option<Key>, Option<Instant>> {
        let fresh = matches!(supply, Supply::Ready(..)).then_some(None);
        if let Some(look) = &self.outage.look {
            let kept = self.queue.first_from(look.from).map(Some);
            let next = if self.is_serial() {
                kept.or(fresh)
            } else {
                fresh.or(kept)
            };
            return next
                .filter(|_| look.calls > 0 && !self.queue.is_asking())
                .ok_or(None);
        } else if self.queue.is_empty() {
            return fresh.ok_or(None);
        }
        let (next, fresh) = if self.is_serial() {
            (
                self.queue.first_from(0).filter(|_| !self.queue.is_asking()),
                None,
            )
        } else if self.is_paused() && fresh.is_some() {
            // An untried item makes the better probe, since those that have failed may be bad.
            return Ok(None);
        } else {
            // With no breaker to pause it, a node must not meet an outage with a storm of new items.
            let calm = self.config.gate.pause().is_some() || self.queue.len() < self.limit();
            let fresh = fresh.filter(|_| calm);
            if self.in_flight == 0 && fresh.is_none() && supply != Supply::Blocked {
                self.queue.release_held();
            }
            (self.queue.waiting.keys().next().copied(), fresh)
        };
        match next {
            Some(key) if key.0 <= Some(clock.now()) => Ok(Some(key)),
            Some(key) if self.may_hurry(key, supply) => Ok(Some(key)),
            _ => fresh.ok_or(next.and_then(|key| key.0)),
        }
    }

    /// Whether an item that holds up the whole job may skip its backoff, since its failure is one that
    /// good items meet. Full jitter allows any shorter delay, and its later attempts still back off.
    fn may_hurry(&self, key: Key, supply: Supply) -> bool {
        let (config, it) = (&self.config, &self.queue.waiting[&key]);
        matches!(supply, Supply::Full | Supply::Ended)
            && self.concurrency.auto
            && config.gate.pause().is_some()
            && (config.item_retry.jitter == Jitter::Full && config.policy.is_none())
            && it.verdict().counts_against_breaker()
            && it.tries <= self.excusable()
    }

    /// Acts on the items that are held, now that it is known what else there is to try.
    pub(super) fn review(&mut self, supply: Supply, clock: &mut Clock) {
        let is_alone = self.queue.len() == 1 && self.in_flight == 0;
        let oldest = (is_alone || self.is_serial()).then(|| self.queue.oldest());
        let news = mem::take(&mut self.outage.news);
        let is_held = |it: &&History| it.held_for.is_some() && self.outage.look.is_none();
        if let Some(it) = oldest.flatten().filter(is_held) {
            let has_next = !is_alone || matches!(supply, Supply::Ready(..));
            if is_alone && supply == Supply::Ended && self.config.implied_breaker {
                // A success since its last failure may have been the end of an outage.
                if it.tries >= self.needed(it) && it.case.successes == self.successes {
                    return self.blame_before(u64::MAX, clock);
                }
            } else if has_next && !news.is_empty() && self.is_look_due(it, it.tries) {
                let (key, look) = ((it.due, it.failed.index), it.case.looks + 1);
                (self.queue.waiting.entry(key)).and_modify(|it| it.case.looks = look);
                self.outage.look = Some(Look {
                    from: key.1 + 1,
                    calls: look as usize,
                    time: None,
                    until: None,
                });
            }
        }
        self.actions.extend(news.into_iter().map(Action::Emit));
    }

    /// Whether the `oldest` item, after this many `tries`, has failed often enough for another look.
    pub(super) fn is_look_due(&self, oldest: &History, tries: u32) -> bool {
        let looks = oldest.case.looks;
        // As with more calls in flight, an item's first failure does not count.
        tries > self.needed(oldest).saturating_mul(looks + 1)
            && (looks < MOST_LOOKS && looks <= self.outage.finds)
            && self.may_look_past(oldest)
    }

    fn may_look_past(&self, oldest: &History) -> bool {
        let action = oldest.held_for.unwrap_or(self.config.on_item_failure);
        self.is_serial()
            && self
                .config
                .permits(action, oldest.failed.outcome().verdict())
    }

    /// Sets aside the items that wait before this index.
    pub(super) fn blame_before(&mut self, index: u64, clock: &mut Clock) {
        for history in self.queue.take_before(index) {
            let action = history.held_for.unwrap_or(self.config.on_item_failure);
            self.set_aside(history, action, clock);
        }
    }

    /// When the node takes its last look.
    pub(super) fn pause_limit(&self) -> Option<Instant> {
        let breaker = self.config.gate.pause().unwrap_or(&CircuitBreaker::DEFAULT);
        let asked = self.outage.asked.min(self.config.item_retry.max_wait);
        Some(after(after(self.outage.since?, breaker.max_pause), asked))
    }

    /// Begins the last look. With concurrency 1 it starts at `from`, to pass an item that has just failed.
    pub(super) fn take_last_look(&mut self, from: u64, clock: &mut Clock) {
        self.queue.release_held();
        let calls = match self.queue.oldest() {
            Some(oldest) if self.may_look_past(oldest) => usize::MAX,
            _ if self.is_serial() && from > 0 => 0,
            _ => 1,
        };
        let time = LAST_LOOK.saturating_add(self.config.timeout.unwrap_or_default());
        self.outage.look = Some(Look {
            from: if self.is_serial() { from } else { 0 },
            calls,
            time: Some(time),
            until: (self.in_flight > 0).then(|| after(clock.now(), time)),
        });
    }

    /// Ends a look that has found no success. After the last one the node fails, unless all that it
    /// holds are items that seem bad.
    pub(super) fn end_look(&mut self, supply: Supply, clock: &mut Clock) -> Option<Action> {
        if self.outage.look.as_ref().is_some_and(|it| !it.is_last()) {
            self.outage.look = None;
            return None;
        } else if self.in_flight > 0 && !self.config.blocking {
            return Some(match self.cancelled.replace(Cancel::All) {
                None => Action::Cancel(Cancel::All),
                Some(_) => Action::Wait(None),
            });
        }
        self.stop_asking(clock);
        (self.outage.look, self.outage.since) = (None, None);
        // With nothing else to try, an item that is alone is likelier bad than the service.
        let letters = self.config.on_item_failure == FailureAction::DeadLetter;
        let is_alone = |it: &History| letters && self.queue.len() == 1 && !it.is_deferred();
        let is_bad = |it: &History| it.case.has_evidence() || is_alone(it);
        // A call that was cut off says nothing against its item.
        let are_bad = self.cancelled.is_none() && self.queue.iter().all(is_bad);
        let is_stuck = supply.is_dry() && self.in_flight == 0;
        let is_new = self.outage.gave_up_at.replace(self.successes) != Some(self.successes);
        let may = self.config.on_item_failure != FailureAction::Fail;
        if are_bad && is_stuck && is_new && may && !self.queue.is_empty() {
            self.blame_before(u64::MAX, clock);
            if let (Some(breaker), true) = (&self.config.gate.breaker, self.is_paused()) {
                breaker.close();
            }
        } else {
            self.fail(self.refusal(RunErrorKind::PausedTooLong, supply), clock);
        }
        None
    }

    /// The error of a node that gets nothing from its service. It names the first item, and blames none.
    pub(super) fn refusal(&self, kind: RunErrorKind, supply: Supply) -> NodeError {
        let failure = match self.outage.cause.clone() {
            Some(failure) if matches!(failure.verdict(), Verdict::Throttled(_)) => failure,
            Some(failure) => failure.into_verdict(Verdict::Refused),
            None => Failure::with(Fault::NotAdmitted, Verdict::Refused),
        };
        let mut error = NodeError::new(kind, failure);
        match (self.queue.first(), supply) {
            (Some(first), _) => (error.index, error.attempts) = (Some(first.index), first.attempts),
            (None, Supply::Ready(index, _)) => error.index = Some(index),
            (None, _) => {}
        }
        error
    }
}
