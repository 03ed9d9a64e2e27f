//! L2, node restart: reopens a failed transform, and resumes at the first item with no outcome.
//!
//! The stage keeps every item until its outcome is delivered, so there is nothing to replay.

use std::time::Duration;

use tokio::time::{Instant, sleep_until};

use super::Stage;
use crate::engine::run::unless;
use crate::engine::setup::{discard, open};
use crate::engine::slots::Launch;
use crate::engine::{MAX_THROTTLE, Worker};
use crate::error::{Halt, RunErrorKind};
use crate::event::{Event, EventKind};
use crate::options::Role;
use crate::policy::{MAX_EXTRA_REPEATS, Question, RestartDecision, RestartFailure};
use crate::time::after;

#[derive(Default)]
pub(super) struct Restarts {
    /// The restarts that count against the limit.
    spent: u32,
    without_progress: u32,
    outcomes_since: u64,
    /// A failed call consumed its item.
    pub(super) item_lost: bool,
}

impl Restarts {
    #[inline]
    pub(super) fn note_outcomes(&mut self, count: u64) {
        self.outcomes_since += count;
    }

    /// Spends a restart, and says which it is.
    fn next(&mut self, reset_after: u64) -> u32 {
        if self.outcomes_since >= reset_after {
            self.spent = 0;
        }
        if self.outcomes_since > 0 {
            self.without_progress = 0;
        }
        self.outcomes_since = 0;
        self.without_progress = self.without_progress.saturating_add(1);
        self.spent = self.spent.saturating_add(1);
        self.spent
    }
}

impl<W: Worker, L: Launch<W>> Stage<W, L> {
    pub(super) fn is_restartable(&self, halt: &Halt) -> bool {
        let idempotent = self.env.config.idempotent || halt.kind == RunErrorKind::Setup;
        halt.failure.is_safe_to_repeat(idempotent) && halt.failure.verdict().wait() <= MAX_THROTTLE
    }

    /// Whether the node's failure leaves any chance of a restart.
    pub(super) fn could_restart(&self) -> bool {
        let config = &self.env.config;
        config.role == Role::Transform
            && (config.node_restart.repeats > 0 || config.policy.is_some())
            && self.halt.as_ref().is_some_and(|it| self.is_restartable(it))
    }

    /// Returns once the node can work again, or else with the failure that ends it.
    pub(super) async fn restart(&mut self, halt: Halt) -> Result<(), Halt> {
        // Where `interrupt` finds it, should the grace end during a wait.
        self.halt = Some(halt.clone());
        let mut halt = halt;
        while let Some(delay) = self.decide_restart(&halt).await? {
            let now = Instant::now();
            let breaker = self.env.config.breaker.as_ref();
            let resume = after(now, delay.max(halt.failure.verdict().wait()));
            let resume = resume.max(breaker.and_then(|it| it.open_until()).unwrap_or(now));
            let event = Event::failed(EventKind::Restart, &halt.failure, self.restarts.spent);
            self.env.emit(event.index(halt.index).delay(resume - now));

            let Some(worker) = self.slots.recall() else {
                break;
            };
            let (env, delivery) = (&self.env, &mut self.delivery);
            let reopen = async {
                discard(worker, env).await;
                sleep_until(resume).await;
                env.counters.restarts.add(1);
                open(worker, env).await
            };
            match unless(move || delivery.is_closed(), reopen).await {
                None => break,
                Some(Err(failure)) => halt = Halt::new(RunErrorKind::Setup, failure),
                Some(Ok(())) => {
                    self.triage.restart(Instant::now());
                    self.throttle.lapse();
                    (self.halt, self.drain_until, self.outage_began) = (None, None, None);
                    return Ok(());
                }
            }
        }
        Err(halt)
    }

    /// The delay before the next restart, if there is to be one.
    async fn decide_restart(&mut self, halt: &Halt) -> Result<Option<Duration>, Halt> {
        if self.env.config.role != Role::Transform || self.is_unwanted() {
            return Ok(None);
        }
        let env = self.env.clone();
        let schedule = &env.config.node_restart;
        let attempt = self.restarts.next(env.config.reset_after);
        let possible = self.is_restartable(halt) && !self.restarts.item_lost;
        let question = RestartFailure {
            question: Question {
                node: env.name.clone(),
                error: halt.failure.clone(),
                attempt,
                can_retry: possible && attempt <= schedule.repeats,
            },
        };
        let delivery = &mut self.delivery;
        let decision = match env.config.policy.clone() {
            Some(policy) => unless(move || delivery.is_closed(), policy.restart(question))
                .await
                .unwrap_or(Ok(RestartDecision::Fail)),
            None => Ok(question.default_decision()),
        };
        let limit = schedule.repeats.saturating_add(MAX_EXTRA_REPEATS);
        let allowed = possible && self.restarts.without_progress <= limit;
        match decision {
            Ok(RestartDecision::Restart) if allowed => {
                Ok(Some(env.delay(schedule, attempt, u64::MAX - 1)))
            }
            Ok(RestartDecision::RestartAfter(delay)) if allowed => Ok(Some(delay)),
            Ok(_) => Ok(None),
            Err(panic) => Err(Halt::new(RunErrorKind::Failed, panic)),
        }
    }
}
