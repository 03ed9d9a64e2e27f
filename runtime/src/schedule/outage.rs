//! Which item goes next, and how long a node waits for a service that gives it nothing.
//!
//! With concurrency 1 the oldest item always goes next, so no other item can bear witness against
//! it. The node therefore *looks ahead*: it calls the next items once each, and if one succeeds,
//! those before it are set aside, since they may not succeed after it. Any node takes one last look
//! at `max_pause`, so that no outage that has just ended fails a run.

use std::mem;
use std::time::Duration;

use tokio::time::Instant;

use super::queue::{History, Key};
use super::{Action, Scheduler, Supply};
use crate::failure::{Failure, Fault, Verdict};
use crate::options::FailureAction;
use crate::resilience::{CircuitBreaker, Event};
use crate::run::{Cancel, NodeError, RunErrorKind};
use crate::time::{Clock, after};

/// A look ahead is short, since an outage that ends during one costs the items that it has passed.
const LOOK: (usize, Duration) = (3, Duration::from_millis(300));
/// The first look is at one item. One at more comes this many tries later, when a blip has passed.
const SECOND_LOOK: u32 = 16;
const LAST_LOOK: Duration = Duration::from_secs(30);

#[derive(Default)]
pub(super) struct Outage {
    /// When the node began to get nothing from its service, and how long that has asked it to wait.
    pub(super) since: Option<Instant>,
    pub(super) asked: Duration,
    /// The latest failure that may be the service's.
    pub(super) cause: Option<Failure>,
    /// Items have just been held. It is reported unless that turns out to be their end.
    pub(super) news: Vec<Event>,
    pub(super) look: Option<Look>,
    /// The node's successes when it last gave up on items. It does not do so twice with none between.
    gave_up_at: Option<u64>,
}

impl Outage {
    #[inline]
    pub(super) fn end(&mut self) {
        (self.since, self.asked, self.look) = (None, Duration::ZERO, None);
    }
}

/// Calls that neither a backoff nor the breaker holds back.
pub(super) struct Look {
    from: u64,
    calls: usize,
    /// For how long it may go on from its first call, until that is made.
    time: Option<Duration>,
    pub(super) until: Option<Instant>,
    pub(super) is_last: bool,
}

impl Look {
    pub(super) fn called(&mut self, next: u64, now: Instant) {
        (self.from, self.calls) = (next, self.calls - 1);
        self.until = self.time.take().map(|time| after(now, time)).or(self.until);
    }

    /// It goes on only past an item that is simply bad.
    pub(super) fn failed(&mut self, history: &History) {
        let timed_out = matches!(
            history.failed.failure.downcast_ref(),
            Some(Fault::TimedOut(_))
        );
        let is_unclear = timed_out
            || history.is_deferred()
            || matches!(history.verdict(), Verdict::Unusable | Verdict::Broken);
        if is_unclear && history.failed.index < self.from {
            self.calls = 0;
        }
    }
}

impl Scheduler {
    pub(super) fn is_serial(&self) -> bool {
        self.config.concurrency == 1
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
            _ => fresh.ok_or(next.and_then(|key| key.0)),
        }
    }

    /// Acts on the items that are held, now that it is known what else there is to try.
    pub(super) fn review(&mut self, supply: Supply, clock: &mut Clock) {
        let is_alone = self.queue.len() == 1 && self.in_flight == 0;
        let oldest = match self.is_serial() {
            true => self
                .queue
                .first_from(0)
                .map(|key| &*self.queue.waiting[&key]),
            false => self.queue.iter().next().filter(|_| is_alone),
        };
        let news = mem::take(&mut self.outage.news);
        if let Some(it) = oldest.filter(|it| it.held_for.is_some() && self.outage.look.is_none()) {
            let (index, needed, is_flaky) = (it.failed.index, self.needed(it), self.patience() > 0);
            // As with more calls in flight, an item's first failure does not count.
            let is_due = match it.case.passed_at {
                None => it.tries > needed,
                Some(tries) if is_flaky => it.tries - tries >= needed,
                Some(tries) => it.tries - tries >= SECOND_LOOK && !it.case.looked_far,
            };
            let is_far = it.case.passed_at.is_some() && !is_flaky;
            let has_next = !is_alone || matches!(supply, Supply::Ready(..));
            if is_alone && supply == Supply::Ended && self.config.implied_breaker {
                // A success since its last failure may have been the end of an outage.
                if it.tries >= needed && !it.is_deferred() && it.case.successes == self.successes {
                    return self.blame_before(u64::MAX, clock);
                }
            } else if is_due && has_next && !news.is_empty() && self.may_look_past(it) {
                self.outage.look = Some(Look {
                    from: index + 1,
                    calls: if is_far { LOOK.0 } else { 1 },
                    time: Some(LOOK.1),
                    until: None,
                    is_last: false,
                });
                let oldest = self
                    .queue
                    .waiting
                    .values_mut()
                    .find(|it| it.failed.index == index);
                oldest.into_iter().for_each(|it| {
                    (it.case.passed_at, it.case.looked_far) = (Some(it.tries), is_far)
                });
            }
        }
        self.actions.extend(news.into_iter().map(Action::Emit));
    }

    pub(super) fn may_look_past(&self, oldest: &History) -> bool {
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

    /// `from` leaves out an item that has just failed.
    pub(super) fn take_last_look(&mut self, from: u64, clock: &mut Clock) {
        self.queue.release_held();
        let oldest = self
            .queue
            .first_from(0)
            .map(|key| &*self.queue.waiting[&key]);
        let calls = match oldest {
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
            is_last: true,
        });
    }

    /// A look has found no success.
    pub(super) fn end_look(&mut self, supply: Supply, clock: &mut Clock) -> Option<Action> {
        if !self.outage.look.as_ref()?.is_last {
            self.outage.look = None;
            return None;
        } else if self.in_flight > 0 && !self.config.blocking {
            return Some(Action::Cancel(Cancel::All));
        }
        self.stop_asking(clock);
        (self.outage.look, self.outage.since) = (None, None);
        // With nothing else to try, an item that is alone is likelier bad than the service.
        let letters = self.config.on_item_failure == FailureAction::DeadLetter;
        let is_alone = |it: &History| letters && self.queue.len() == 1 && !it.is_deferred();
        let are_bad = self
            .queue
            .iter()
            .all(|it| it.case.has_evidence() || is_alone(it));
        let is_stuck = matches!(supply, Supply::None | Supply::Ended) && self.in_flight == 0;
        let is_new = self.outage.gave_up_at.replace(self.successes) != Some(self.successes);
        let may = self.config.on_item_failure != FailureAction::Fail && !self.restarts.forbidden;
        if are_bad && is_stuck && is_new && may && !self.queue.is_empty() {
            self.blame_before(u64::MAX, clock);
            let breaker = self.config.gate.breaker.as_ref();
            breaker
                .filter(|_| self.is_paused())
                .inspect(|it| it.close());
            self.watch_breaker(clock);
        } else {
            self.fail(self.refusal(RunErrorKind::PausedTooLong, supply), clock);
        }
        None
    }

    /// The failure of a node that gets nothing from its service. It is no item's.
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
