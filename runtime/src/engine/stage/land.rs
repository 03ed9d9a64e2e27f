//! What a stage does with a call that has ended.

use super::Stage;
use super::delivery::Outcome;
use crate::engine::slots::{Landing, Launch};
use crate::engine::triage::{Call, Remains};
use crate::engine::{MAX_THROTTLE, Worker};
use crate::event::{Event, EventKind, LONG_WAIT};
use crate::failure::Failure;
use crate::time::after;

impl<W: Worker, L: Launch<W>> Stage<W, L> {
    pub(super) fn land(&mut self, landing: Landing<W::Out, Call>) {
        let Landing {
            slot,
            job: call,
            result,
        } = landing;
        let lane = self.slots.lane(slot);
        match result {
            Ok(output) => {
                let ticket = lane.and_then(|lane| {
                    lane.item = None;
                    lane.cx.ticket()
                });
                self.delivery.put_output(call.index, output, ticket);
                self.succeeded(call);
            }
            Err(failure) => {
                let remains = Remains::of(lane);
                self.failed(call, remains, failure);
            }
        }
        if self.triage.len() > 0 {
            self.carry_out_fates();
        }
    }

    #[inline(always)]
    pub(super) fn succeeded(&mut self, call: Call) {
        self.delivery.rejects.note_success();
        self.restarts.note_outcomes(1);
        self.triage.succeeded(call, &mut self.clock);
    }

    #[cold]
    pub(super) fn failed(&mut self, call: Call, remains: Remains<W::In>, failure: Failure) {
        // The call may have run for a while, and a wait must be counted from its end.
        self.clock.forget();
        let verdict = failure.verdict();
        let wait = verdict.wait();
        if !wait.is_zero() && wait <= MAX_THROTTLE {
            self.throttle.hold_until(after(self.clock.now(), wait));
            if wait >= LONG_WAIT {
                self.env.emit(Event::new(EventKind::Wait).delay(wait));
            }
        }
        if self.env.config.breaker.is_some()
            && verdict.counts_against_breaker()
            && !failure.is_cut_off()
        {
            self.last_failure = Some(failure.clone());
        }
        self.triage.failed(call, remains, failure, &mut self.clock);
    }

    /// Skips, dead-letters or fails on the items that have run out of chances.
    pub(super) fn carry_out_fates(&mut self) -> usize {
        let mut count = 0;
        while let Some((troubled, fate)) = self.triage.next_decided() {
            count += 1;
            let failed = &troubled.failed;
            match self.delivery.rejects.admit(fate, &failed.failure, 1) {
                Ok(()) => {
                    let index = failed.index;
                    let outcome = Outcome::Rejected(fate, Box::new(troubled.failed));
                    self.delivery.put(index, outcome);
                    self.restarts.note_outcomes(1);
                }
                Err(kind) => {
                    self.halt_with(failed.halt(kind));
                    self.restarts.item_lost |= failed.item.is_none();
                    self.triage.keep(troubled);
                }
            }
        }
        count
    }
}
