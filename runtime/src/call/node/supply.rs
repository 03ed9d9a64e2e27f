//! What the node could start next, and how much room there is for it.

use std::task::Context;

use super::CallNode;
use crate::call::intake::Taken;
use crate::call::recall::Arrival;
use crate::call::slots::RunCall;
use crate::call::{Shape, Worker};
use crate::options::Role;
use crate::schedule::{Failed, Grant, Supply};

impl<W: Worker, S: Shape<W>, R: RunCall<W>> CallNode<W, S, R> {
    #[inline]
    fn next_index(&self) -> u64 {
        self.inlet.next_index() - self.shape.gathered() as u64
    }

    #[inline]
    fn window_room(&self) -> usize {
        let held = (self.next_index() - self.delivery.delivered) as usize;
        match self.env.config.role {
            Role::Transform => self.env.config.live.window().saturating_sub(held),
            _ => usize::MAX - held,
        }
    }

    /// Has the intake feed the node until a call is ready or nothing more can come.
    #[inline(never)]
    fn take_in(&mut self, cx: &mut Context<'_>) {
        let (capacity, limit) = (self.burst.capacity(), self.steps + self.burst.left());
        while self.steps < limit {
            let is_clear =
                self.shape.gathered() == 0 && self.window_room() > 0 && self.delivery.room(cx) > 0;
            let Some(intake) = &mut self.intake else {
                return;
            };
            let costs = &mut self.scheduler.costs;
            for index in self
                .delivery
                .finished
                .iter_mut()
                .flat_map(|it| it.drain(..))
            {
                intake.release(index);
                if !costs.is_empty() {
                    costs.remove(&index);
                }
            }
            let note_cost = |index, cost| _ = costs.insert(index, cost);
            match intake.poll(&mut self.inlet, is_clear, capacity, cx, note_cost) {
                Taken::Fed if self.shape.ready(&mut self.inlet, capacity, cx) == 0 => {}
                Taken::Nothing
                    if self.inlet.has_more()
                        && self.shape.ready(&mut self.inlet, capacity, cx) == 0 => {}
                Taken::Nothing | Taken::Fed => return,
                Taken::Recalled(
                    index,
                    Arrival {
                        item,
                        meta,
                        outcome,
                    },
                ) => {
                    self.steps += 1;
                    self.env.counters.recalled.add(1);
                    match outcome.expect("it has been recalled") {
                        Ok(output) => self.delivery.put_output(index, output, meta.as_ref()),
                        Err(failure) => {
                            self.kept.insert(index, (Some(item), meta));
                            return self
                                .scheduler
                                .found_in_doubt(Failed::once(index, failure), &mut self.clock);
                        }
                    }
                }
            }
        }
    }

    /// Has the items that no call has taken come in again, which leaves out those that are revoked.
    #[cold]
    fn sift(&mut self) {
        // An action may name the next items.
        if self.scheduler.has_actions() || self.env.run.is_cut_off() {
            return;
        }
        self.env.sifted.set(self.env.run.ledger.revocations());
        let items = self.inlet.rewind(self.shape.give_back());
        if let Some(intake) = &mut self.intake {
            intake.readmit(items);
        }
    }

    pub(super) fn supply(&mut self, cx: &mut Context<'_>) -> Supply {
        if self.env.may_hold_revoked() {
            self.sift();
        }
        if self.intake.is_some() {
            self.take_in(cx);
        }
        match self.shape.ready(&mut self.inlet, self.burst.capacity(), cx) {
            0 if self.inlet.end().is_some() => Supply::Ended,
            0 => Supply::None,
            _ if self.window_room() == 0 => Supply::Full,
            _ if self.delivery.room(cx) == 0 => Supply::Blocked,
            items => Supply::Ready(self.next_index(), items),
        }
    }

    /// A grant, and how many items have room in the window and downstream.
    #[inline(never)]
    pub(super) fn grant(&mut self, cx: &Context<'_>) -> Option<(Grant, usize)> {
        let grant = self.scheduler.grant(self.stop());
        let grant = grant.filter(|_| !self.env.may_hold_revoked())?;
        Some((grant, self.window_room().min(self.delivery.room(cx))))
    }
}
