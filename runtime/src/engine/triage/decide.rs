//! From a failed call to a retry, a hold or a fate.

use std::mem;
use std::task::{Context, Poll};
use std::time::Duration;

use tokio::time::Instant;

use super::{Call, Deciding, History, Triage, Troubled};
use crate::breaker::{Breaker, Outcome};
use crate::engine::lane::Lane;
use crate::engine::rejects::Failed;
use crate::engine::{MAX_THROTTLE, Worker};
use crate::event::{Event, EventKind};
use crate::failure::Failure;
use crate::options::{Fate, Role};
use crate::policy::{ItemDecision, ItemFailure, MAX_EXTRA_REPEATS, Question};
use crate::settle::Ticket;
use crate::time::{Clock, after};
use crate::verdict::Verdict;

/// What a failed call leaves in its lane.
pub(in crate::engine) struct Remains<T> {
    item: Option<T>,
    ticket: Option<Ticket>,
    previous: Option<Failure>,
}

impl<T> Remains<T> {
    pub(in crate::engine) fn of(lane: Option<&mut Lane<impl Worker<In = T>>>) -> Self {
        let (item, ticket, previous) = lane.map_or((None, None, None), |lane| {
            (
                lane.item.take(),
                lane.cx.ticket().copied(),
                lane.cx.previous.take(),
            )
        });
        Self {
            item,
            ticket,
            previous,
        }
    }
}

/// More than this would keep the task from yielding.
const MAX_AT_ONCE: u32 = 16;

impl<T> Triage<T> {
    /// Deals with a failure that needs nothing but another call straight away, if this is one.
    #[inline]
    pub(in crate::engine) fn retries_at_once(
        &self,
        lane: &Lane<impl Worker<In = T>>,
        failure: &Failure,
    ) -> bool {
        let (env, verdict, tries) = (&*self.env, failure.verdict(), lane.cx.attempt);
        let bears = |breaker: &Breaker| match verdict.counts_against_breaker() {
            true => breaker.bears_failure(self.breaker.epoch()),
            false => breaker.status().epoch() == self.breaker.epoch(),
        };
        let again = env.config.item_retry.backoff.is_none()
            && env.config.policy.is_none()
            && tries <= MAX_AT_ONCE
            && verdict.wait().is_zero()
            && lane.item.is_some()
            && self.has_retry_for(failure, tries)
            && env.config.breaker.as_ref().is_none_or(bears);
        if again {
            let event = Event::failed(EventKind::Retry, failure, tries);
            env.emit(event.index(lane.cx.index).delay(Duration::ZERO));
            env.counters.retries.add(1);
        }
        again
    }

    #[cold]
    pub(in crate::engine) fn failed(
        &mut self,
        call: Call,
        remains: Remains<T>,
        failure: Failure,
        clock: &mut Clock,
    ) {
        let verdict = failure.verdict();
        let cut_off = failure.is_cut_off();
        let mut history = (call.history).unwrap_or_else(|| Box::new(History::new(self.calls)));
        history.attempts = history.attempts.saturating_add(1);
        history.attempt = history.attempt.saturating_add(1);
        history.last_failed = self.calls;
        if verdict == Verdict::Unknown {
            self.env.counters.unknown.add(1);
        }

        self.watch_breaker();
        let suspect = self.is_suspect(&history);
        let was_probe = call.permit.is_probe();
        if was_probe {
            self.ran_dry = history.attempts > 1;
        }
        match &self.env.config.breaker {
            Some(breaker) if verdict.counts_against_breaker() && !suspect && !cut_off => {
                breaker.record(call.permit, Outcome::Failure, clock);
            }
            _ => drop(call.permit),
        }
        self.watch_breaker();

        if let Some(pause) = self.env.config.pause().filter(|_| !suspect) {
            // Other nodes' successes can keep a shared breaker from ever staying open.
            let limit = history.held_since.map(|it| after(it, pause.max_pause));
            self.overdue |= !was_probe && !cut_off && limit.is_some_and(|it| it <= clock.now());
        }
        history.tries = history.tries.saturating_add(1);

        let interrupted = cut_off && verdict != Verdict::Unknown;
        let failed = Failed {
            index: call.index,
            item: remains.item,
            ticket: remains.ticket,
            failure: remains.previous.filter(|_| interrupted).unwrap_or(failure),
            attempts: history.attempts,
        };
        let due = clock.now();
        let troubled = Troubled {
            failed,
            history,
            due,
        };
        self.len += 1;
        if interrupted && troubled.failed.item.is_some() {
            self.back_off(troubled);
        } else if cut_off || verdict.wait() > MAX_THROTTLE {
            self.decided.push_back((troubled, Fate::Fail));
        } else {
            self.ask(troubled, due);
        }
    }

    fn may_repeat(&self, failure: &Failure) -> bool {
        let config = &self.env.config;
        config.role == Role::Transform && failure.is_safe_to_repeat(config.idempotent)
    }

    /// Whether the options allow another call after this many `tries`.
    fn has_retry_for(&self, failure: &Failure, tries: u32) -> bool {
        failure.verdict().may_pass()
            && self.may_repeat(failure)
            && tries <= self.env.config.item_retry.repeats
    }

    fn ask(&mut self, troubled: Troubled<T>, now: Instant) {
        let (
            config,
            Troubled {
                failed, history, ..
            },
        ) = (&self.env.config, &troubled);
        let verdict = failed.failure.verdict();
        let still_held = history.held_since.is_some() && verdict.counts_against_breaker();
        let can_retry = failed.item.is_some()
            && self.has_retry_for(&failed.failure, history.tries)
            && !still_held;
        let default = match config.on_item_failure {
            _ if can_retry => ItemDecision::Retry,
            fate if !config.permits(fate, verdict) => ItemDecision::Fail,
            Fate::Skip => ItemDecision::Skip,
            _ => ItemDecision::DeadLetter,
        };
        let policy = config.policy.clone();
        let Some(policy) = policy.filter(|_| config.role == Role::Transform) else {
            return self.apply(troubled, default, default, now);
        };
        let answer = policy.item(ItemFailure {
            question: Question {
                node: self.env.name.clone(),
                error: failed.failure.clone(),
                attempt: history.attempt,
                can_retry,
            },
            index: failed.index,
            default,
        });
        self.deciding.push(Deciding {
            troubled,
            default,
            answer,
        });
    }

    /// Acts on the answers that the policy has ready, and says whether there were any.
    #[inline]
    pub(in crate::engine) fn poll_policy(&mut self, cx: &mut Context<'_>) -> bool {
        !self.deciding.is_empty() && self.poll_answers(cx)
    }

    #[cold]
    fn poll_answers(&mut self, cx: &mut Context<'_>) -> bool {
        let asked = self.deciding.len();
        for mut deciding in mem::take(&mut self.deciding) {
            match deciding.answer.as_mut().poll(cx) {
                Poll::Pending => self.deciding.push(deciding),
                Poll::Ready(Ok(decision)) => {
                    self.apply(
                        deciding.troubled,
                        decision,
                        deciding.default,
                        Instant::now(),
                    );
                }
                Poll::Ready(Err(panic)) => {
                    deciding.troubled.failed.failure = panic;
                    self.decided.push_back((deciding.troubled, Fate::Fail));
                }
            }
        }
        self.deciding.len() < asked
    }

    pub(in crate::engine) fn is_asking_policy(&self) -> bool {
        !self.deciding.is_empty()
    }

    /// The node can wait no longer for its policy, so the options decide.
    pub(in crate::engine) fn stop_asking_policy(&mut self) {
        for Deciding {
            troubled, default, ..
        } in mem::take(&mut self.deciding)
        {
            self.apply(troubled, default, default, Instant::now());
        }
    }

    fn apply(
        &mut self,
        mut troubled: Troubled<T>,
        decision: ItemDecision,
        default: ItemDecision,
        now: Instant,
    ) {
        let (
            env,
            Troubled {
                failed, history, ..
            },
        ) = (&*self.env, &troubled);
        let (schedule, verdict) = (&env.config.item_retry, failed.failure.verdict());
        let repeatable = failed.item.is_some() && self.may_repeat(&failed.failure);
        let allowed =
            repeatable && history.tries <= schedule.repeats.saturating_add(MAX_EXTRA_REPEATS);
        let delay = match decision {
            ItemDecision::Retry if allowed => {
                Some(env.delay(schedule, history.tries, failed.index))
            }
            ItemDecision::RetryAfter(delay) if allowed => Some(delay),
            _ => None,
        };
        if let Some(delay) = delay.map(|delay| delay.max(verdict.wait())) {
            let event = Event::failed(EventKind::Retry, &failed.failure, history.attempt);
            env.emit(event.index(failed.index).delay(delay));
            troubled.due = after(now, delay);
            return self.back_off(troubled);
        }

        let fate = match decision {
            ItemDecision::Fail => Fate::Fail,
            ItemDecision::Skip if env.config.permits(Fate::Skip, verdict) => Fate::Skip,
            ItemDecision::DeadLetter => Fate::DeadLetter,
            _ => env.config.on_item_failure,
        };
        let ran_out = default != ItemDecision::Retry;
        let may_be_outage = ran_out && repeatable && verdict.counts_against_breaker();
        if !may_be_outage || env.config.pause().is_none() {
            self.decided.push_back((troubled, fate));
        } else if self.is_on_trial(history) {
            self.condemned.push((troubled, fate));
            self.review();
        } else {
            self.hold(troubled, now);
            self.review();
        }
    }

    pub(super) fn hold(&mut self, mut troubled: Troubled<T>, now: Instant) {
        let (
            env,
            Troubled {
                failed, history, ..
            },
        ) = (&*self.env, &mut troubled);
        let delay = env.delay(&env.config.item_retry, history.attempt, failed.index);
        let event = Event::failed(EventKind::Hold, &failed.failure, history.attempt);
        env.emit(event.index(failed.index).delay(delay));
        history.tries = 0;
        history.held_since.get_or_insert(now);
        troubled.due = after(now, delay);
        self.held.push_back(troubled);
    }
}
