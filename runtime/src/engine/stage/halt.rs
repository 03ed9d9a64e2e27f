//! How a stage stops early: a failure, a pause that lasts too long, or a run that is ending.

use std::task::Context;

use super::Stage;
use super::pass::Progress;
use crate::engine::lane::Cut;
use crate::engine::slots::Launch;
use crate::engine::triage::Fresh;
use crate::engine::{DRAIN, Worker};
use crate::error::{Halt, RunErrorKind};
use crate::failure::{Failure, Fault};
use crate::options::Fate;
use crate::time::after;
use crate::verdict::Verdict;

impl<W: Worker, L: Launch<W>> Stage<W, L> {
    #[inline]
    pub(super) fn is_stopping(&self) -> bool {
        self.halt.is_some() || self.is_unwanted()
    }

    /// Nothing that this node could still do would reach a sink.
    #[inline]
    pub(super) fn is_unwanted(&self) -> bool {
        self.delivery.is_closed() || self.env.run.is_cut_off()
    }

    /// Keeps the first reason, unless a later one does more to forbid a restart.
    #[cold]
    pub(super) fn halt_with(&mut self, halt: Halt) {
        let weight = |halt: &Halt| (halt.is_unknown(), !self.is_restartable(halt));
        if self
            .halt
            .as_ref()
            .is_none_or(|first| weight(&halt) > weight(first))
        {
            self.halt = Some(halt);
        }
    }

    /// Lets the calls in flight end, for a while.
    #[cold]
    pub(super) fn drain(&mut self, progress: &mut Progress) {
        let now = self.clock.now();
        // A `take` that is full or a join that is stopped is no reason to leave a write in doubt.
        if self.halt.is_some() || self.env.run.has_failed() {
            self.drain_until.get_or_insert(now + DRAIN);
        }
        let unwanted = self.is_unwanted();
        if unwanted || !self.could_restart() {
            self.inlet.close();
        }
        // A thread cannot be interrupted, and a restart needs the item that it holds.
        let patient = self.env.config.blocking && !unwanted && self.could_restart();
        let until = self.drain_until.filter(|_| !patient);
        if self.env.run.is_cut_off() || until.is_some_and(|until| until <= now) {
            self.cut(Cut::Now);
        } else {
            if unwanted && !self.cut_harmless {
                self.cut_harmless = true;
                self.cut(Cut::IfHarmless);
            }
            progress.wake_by(until);
        }
    }

    pub(super) fn cut(&mut self, cut: Cut) {
        self.recall_loan();
        for landing in self.slots.cut(cut) {
            self.land(landing);
        }
        self.triage.stop_asking_policy();
        self.carry_out_fates();
    }

    /// The node's own failure if it has one, or else `halt` at the item where the node had got to.
    pub(super) fn cut_short(&mut self, halt: Halt) -> Halt {
        let first = self
            .triage
            .first()
            .filter(|_| halt.kind == RunErrorKind::OutOfGrace);
        let halt = first.map_or(halt, |first| first.halt(RunErrorKind::OutOfGrace));
        halt.unless_own(self.halt.take())
    }

    /// Times the outage for as long as the node has something that waits for the breaker.
    #[inline]
    pub(super) fn time_outage(&mut self, progress: &mut Progress) {
        if self.triage.breaker().is_closed() {
            self.outage_began = None;
        } else if let Some(pause) = self.env.config.pause() {
            let probing = self.outage_began.is_some() && self.slots.in_flight() > 0;
            let waiting = progress.refused || probing || self.triage.len() > 0;
            let began = self.outage_began.unwrap_or_else(|| self.clock.now());
            self.outage_began = Some(began).filter(|_| waiting && !self.is_stopping());
            progress.wake_by(self.outage_began.map(|it| after(it, pause.max_pause)));
        }
    }

    #[inline]
    pub(super) fn end_overlong_pause(&mut self, cx: &Context<'_>) {
        let Some(pause) = self.env.config.pause() else {
            return;
        };
        let limit = self.outage_began.map(|began| after(began, pause.max_pause));
        let still_open = !self.triage.breaker().is_closed();
        let ran_out = still_open && limit.is_some_and(|limit| limit <= self.clock.now());
        if (self.triage.take_overdue() || ran_out) && !self.is_stopping() {
            self.give_up_pause(pause.failures as usize, cx);
        }
    }

    /// A few items that fail while there is nothing else to try are likelier poison than an outage.
    #[cold]
    fn give_up_pause(&mut self, threshold: usize, cx: &Context<'_>) {
        self.outage_began = None;
        self.cut(Cut::Now);
        if self.halt.is_some() {
            return;
        }
        // An item that came after the last probe has had no turn, so it is no sign of an outage.
        let poison = self.env.config.on_item_failure == Fate::DeadLetter
            && self.triage.len() < threshold
            && (self.triage.ran_dry() || self.fresh(cx) == Fresh::None);
        if !poison {
            return self.halt_with(self.refusal(RunErrorKind::PausedTooLong));
        }
        self.triage.give_up();
        self.carry_out_fates();
        if let Some(breaker) = &self.env.config.breaker
            && !self.triage.breaker().is_closed()
        {
            breaker.close();
        }
        self.triage.watch_breaker();
    }

    /// The failure of a node whose breaker admits nothing. No call was made, whatever opened it.
    pub(super) fn refusal(&self, kind: RunErrorKind) -> Halt {
        let failure = match self.last_failure.clone() {
            Some(failure) => failure.into_verdict(Verdict::Refused),
            None => Failure::with(Fault::NotAdmitted, Verdict::Refused),
        };
        let first = self.triage.first();
        Halt {
            index: Some(first.map_or(self.inlet.next_index(), |it| it.index)),
            attempts: first.map_or(0, |it| it.attempts),
            ..Halt::new(kind, failure)
        }
    }
}
