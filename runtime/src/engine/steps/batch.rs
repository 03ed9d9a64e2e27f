//! `batch`.

use std::task::Context;

use super::{Ports, Step};
use crate::engine::Env;
use crate::engine::gather::Gather;
use crate::engine::link::End;
use crate::identity::Identity;
use crate::settle::{Ticket, claims_of};
use crate::time::{Alarm, Clock};

pub(crate) struct Batch<T> {
    gather: Gather<T>,
    alarm: Alarm,
}

impl<T> Batch<T> {
    pub(crate) fn new(env: &Env) -> Self {
        Self {
            gather: Gather::new(env.config.batch, env.config.linger),
            alarm: Alarm::default(),
        }
    }
}

impl<T: Send + 'static> Step<T> for Batch<T> {
    type Out = Vec<T>;

    fn advance(&mut self, ports: &mut Ports<T, Vec<T>>, cx: &mut Context<'_>) -> usize {
        let (mut work, mut clock) = (0, Clock::default());
        if ports.outlet.room(cx) == 0 {
            return 0;
        }
        while work < ports.pace.left() && !ports.outlet.is_full() {
            work += self.gather.fill(&mut ports.inlet, &ports.pace, cx);
            let stopping = ports.env.run.is_flushing();
            if !self.gather.is_ready(&ports.inlet, stopping, &mut clock) {
                let rang = self
                    .gather
                    .due()
                    .is_some_and(|due| self.alarm.rang(due, cx));
                return work + usize::from(rang);
            }
            let batch = self.gather.take(&ports.inlet, Vec::new());
            let ticket = merged(&batch.tickets, batch.items.len(), &ports.env);
            ports.passed += batch.items.len();
            ports.outlet.push(batch.items, ticket.as_ref());
            work += 1;
        }
        work
    }

    fn end(&self, input: Option<End>) -> Option<End> {
        input.filter(|_| self.gather.is_empty())
    }
}

/// One ticket for `items` items. It has an identity only if all of them have.
fn merged(tickets: &[Option<Ticket>], items: usize, env: &Env) -> Option<Ticket> {
    if tickets.is_empty() {
        return None;
    }
    let mut identities = (0..items).map(|place| tickets.get(place).copied()??.identity);
    let claims = claims_of(tickets).collect();
    Some(Ticket {
        identity: identities.try_fold(env.identity, |all, next| Some(Identity::and(all, next?))),
        claim: env.run.ledger.group(claims),
        ordinal: tickets.iter().flatten().map(|it| it.ordinal).min()?,
        derived: true,
    })
}
