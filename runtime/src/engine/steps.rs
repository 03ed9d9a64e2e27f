//! The pipeline's own steps, which run plain code and cannot fail except by panicking.

use std::future::poll_fn;
use std::sync::Arc;
use std::task::{Context, Poll};

use tokio::sync::oneshot;

use super::chunk::Chunk;
use super::gather::Gather;
use super::link::End;
use super::task::Closer;
use super::{Env, Inlet, Outlet, Pace, Receiver, Sender, Task};
use crate::error::{Halt, RunErrorKind};
use crate::identity::Identity;
use crate::settle::{Claim, Ticket, claim_of};
use crate::time::{Alarm, Clock};

/// A step's ends, and the account of the burst that it is in.
pub(crate) struct Ports<In, Out> {
    inlet: Inlet<In>,
    outlet: Outlet<Out>,
    pace: Pace,
    /// The items whose results are in the outlet's buffer.
    passed: usize,
    /// Claims that were copied, and claims whose items are done with.
    held: Vec<Claim>,
    released: Vec<Claim>,
    env: Arc<Env>,
}

pub(crate) trait Step<In>: Send + 'static {
    type Out: Send + 'static;

    /// Does some work, and returns how much. With none, it has arranged for the task to be woken.
    fn advance(&mut self, ports: &mut Ports<In, Self::Out>, cx: &mut Context<'_>) -> usize;

    /// Whether it has items that it has yet to pass on.
    fn is_holding(&self) -> bool {
        false
    }
}

impl<In, Out> Ports<In, Out> {
    /// Runs `each` on as many items as the burst and the room downstream allow.
    #[inline]
    fn each(
        &mut self,
        cx: &Context<'_>,
        mut each: impl FnMut(&mut Self, In, Option<Ticket>),
    ) -> usize {
        let available = self.inlet.available(&self.pace, cx).min(self.pace.left());
        if available == 0 || self.outlet.room(cx) == 0 {
            return 0;
        }
        let mut count = 0;
        while count < available
            && !self.outlet.is_full()
            && let Some((item, ticket)) = self.inlet.pop()
        {
            each(self, item, ticket);
            count += 1;
        }
        count
    }

    #[inline]
    fn pass(&mut self, item: Out, ticket: Option<Ticket>) {
        self.outlet.push(item, ticket);
        self.passed += 1;
    }

    #[inline]
    fn leave_out(&mut self, ticket: Option<Ticket>) {
        self.env.counters.skipped.add(1);
        self.released.extend(claim_of(ticket));
    }

    fn flush(&mut self) {
        let ledger = &self.env.run.ledger;
        ledger.hold(&self.held);
        ledger.release(&self.released);
        self.held.clear();
        self.released.clear();
        if self.passed > 0 {
            self.outlet.flush_for(std::mem::take(&mut self.passed));
        }
    }
}

pub(crate) fn step<In: Send + 'static, S: Step<In>>(
    step: S,
    input: Receiver<In>,
    output: Option<Sender<S::Out>>,
    env: &Arc<Env>,
) -> impl Task + use<In, S> {
    let ports = Ports {
        inlet: Inlet::new(input, env),
        outlet: Outlet::new(output, env),
        pace: Pace::new(env.run.started),
        passed: 0,
        held: Vec::new(),
        released: Vec::new(),
        env: env.clone(),
    };
    StepTask { step, ports }
}

struct StepTask<In, S: Step<In>> {
    step: S,
    ports: Ports<In, S::Out>,
}

impl<In: Send + 'static, S: Step<In>> Task for StepTask<In, S> {
    async fn work(&mut self) -> Result<(), Halt> {
        let Self { step, ports } = self;
        ports.env.run.node_is_set_up();
        loop {
            let done = poll_fn(|cx| {
                if ports.outlet.is_closed() {
                    return Poll::Ready(true);
                }
                let work = step.advance(ports, cx);
                ports.flush();
                ports.pace.spend(work);
                match ports.inlet.end().filter(|_| !step.is_holding()) {
                    Some(end) => ports.outlet.end(end),
                    None if work == 0 => return Poll::Pending,
                    None => return Poll::Ready(false),
                }
                Poll::Ready(true)
            });
            if done.await {
                return Ok(());
            }
            ports.pace.breathe().await;
        }
    }

    fn interrupt(&mut self, halt: Halt) -> Halt {
        let panicked = halt.kind == RunErrorKind::Failed;
        let last = self.ports.inlet.next_index().checked_sub(1);
        Halt {
            index: last.filter(|_| panicked),
            ..halt
        }
    }

    fn finish(mut self) -> Option<Closer> {
        self.ports.flush();
        self.ports.outlet.end(End::Interrupted);
        None
    }
}

pub(crate) struct Map<F>(pub(crate) F);

impl<In, Out: Send + 'static, F: FnMut(In) -> Out + Send + 'static> Step<In> for Map<F> {
    type Out = Out;

    fn advance(&mut self, ports: &mut Ports<In, Out>, cx: &mut Context<'_>) -> usize {
        ports.each(cx, |ports, item, ticket| ports.pass(self.0(item), ticket))
    }
}

pub(crate) struct Filter<F>(pub(crate) F);

impl<T: Send + 'static, F: FnMut(&T) -> bool + Send + 'static> Step<T> for Filter<F> {
    type Out = T;

    fn advance(&mut self, ports: &mut Ports<T, T>, cx: &mut Context<'_>) -> usize {
        ports.each(cx, |ports, item, ticket| {
            if self.0(&item) {
                ports.pass(item, ticket);
            } else {
                ports.leave_out(ticket);
            }
        })
    }
}

/// `flatten`.
pub(crate) struct Expand;

impl<In: IntoIterator<Item: Send + 'static>> Step<In> for Expand {
    type Out = In::Item;

    fn advance(&mut self, ports: &mut Ports<In, In::Item>, cx: &mut Context<'_>) -> usize {
        ports.each(cx, |ports, parts, ticket| {
            let before = ports.outlet.buffered();
            if let Some(Ticket { identity, claim }) = ticket {
                for (place, part) in (0_u64..).zip(parts) {
                    let identity = identity.map(|whole| whole.and(place));
                    ports.outlet.push(part, Some(Ticket { identity, claim }));
                    ports.held.extend(claim.filter(|_| place > 0));
                }
            } else {
                ports.outlet.extend(parts.into_iter());
            }
            if ports.outlet.buffered() == before {
                ports.leave_out(ticket);
            } else {
                ports.passed += 1;
            }
        })
    }
}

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
            let stopping = ports.env.run.is_stopping();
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
            ports.outlet.push(batch.items, ticket);
            work += 1;
        }
        work
    }

    fn is_holding(&self) -> bool {
        !self.gather.is_empty()
    }
}

/// One ticket for `items` items. It has an identity only if all of them have.
fn merged(tickets: &[Option<Ticket>], items: usize, env: &Env) -> Option<Ticket> {
    if tickets.is_empty() {
        return None;
    }
    let mut identities = (0..items).map(|place| tickets.get(place).copied()??.identity);
    let claims = tickets.iter().copied().filter_map(claim_of).collect();
    Some(Ticket {
        identity: identities.try_fold(env.identity, |all, next| Some(Identity::and(all, next?))),
        claim: env.run.ledger.group(claims),
    })
}

/// `collect`. Its items are settled only with the whole input, since a failed run drops them.
pub(crate) struct Collect<T> {
    items: Chunk<T>,
    result: Option<oneshot::Sender<Vec<T>>>,
}

impl<T> Collect<T> {
    pub(crate) fn new(result: oneshot::Sender<Vec<T>>) -> Self {
        Self {
            items: Chunk::default(),
            result: Some(result),
        }
    }
}

impl<T: Send + 'static> Step<T> for Collect<T> {
    type Out = ();

    fn advance(&mut self, ports: &mut Ports<T, ()>, cx: &mut Context<'_>) -> usize {
        let count = ports.inlet.available(&ports.pace, cx);
        ports.inlet.move_to(&mut self.items, count);
        if ports.inlet.end() == Some(End::Complete)
            && let Some(result) = self.result.take()
        {
            let Chunk { items, tickets } = std::mem::take(&mut self.items);
            ports.passed = items.len();
            ports
                .released
                .extend(tickets.into_iter().filter_map(claim_of));
            drop(result.send(items.into()));
        }
        count
    }
}
