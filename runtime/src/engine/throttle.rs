//! Holds a node's calls back for its rate limit, and for a wait that the other side asked for.

use tokio::time::Instant;

use super::Env;
use crate::event::{Event, EventKind, LONG_WAIT};
use crate::time::Clock;

pub(super) struct Throttle {
    has_limiter: bool,
    asked_until: Option<Instant>,
    /// The turn that this node holds at its limiter.
    turn: Option<Instant>,
    /// The node has had nothing to start since it took the turn.
    lapsed: bool,
}

impl Throttle {
    pub(super) fn new(env: &Env) -> Self {
        Self {
            has_limiter: env.config.limiter.is_some(),
            asked_until: None,
            turn: None,
            lapsed: false,
        }
    }

    /// It could hold no call back.
    #[inline]
    pub(super) fn is_idle(&self) -> bool {
        self.asked_until.is_none() && !self.has_limiter
    }

    pub(super) fn hold_until(&mut self, until: Instant) {
        self.asked_until = self.asked_until.max(Some(until));
    }

    pub(super) fn asked_until(&self) -> Option<Instant> {
        self.asked_until
    }

    /// When the node may start a call, if that is not now.
    #[inline]
    pub(super) fn blocked_until(&mut self, env: &Env, clock: &mut Clock) -> Option<Instant> {
        if self.is_idle() {
            return None;
        }
        self.check(env, clock.now())
    }

    fn check(&mut self, env: &Env, now: Instant) -> Option<Instant> {
        self.asked_until.take_if(|until| *until <= now);
        if self.asked_until.is_some() {
            self.lapse();
            return self.asked_until;
        }
        let limiter = env.config.limiter.as_ref()?;
        // A turn that was saved up and used late would make a burst with the next.
        self.turn.take_if(|turn| self.lapsed && *turn < now);
        self.lapsed = false;
        let turn = *self.turn.get_or_insert_with(|| {
            let turn = limiter.reserve(now);
            if turn - now >= LONG_WAIT {
                env.emit(Event::new(EventKind::Wait).delay(turn - now));
            }
            turn
        });
        (turn > now).then_some(turn)
    }

    #[inline]
    pub(super) fn spend(&mut self) {
        self.turn = None;
    }

    #[inline]
    pub(super) fn lapse(&mut self) {
        self.lapsed = true;
    }
}
