//! The nodes that take one item at a time and never repeat one: the pipeline's own steps, aggregates
//! and joins.

mod aggregate;
mod batch;
mod caller;
mod join;
mod simple;

use std::future::poll_fn;
use std::sync::Arc;
use std::task::{Context, Poll};

pub(crate) use aggregate::{Fold, aggregate};
pub(crate) use batch::Batch;
pub(crate) use join::{Match, Side, join};
pub(crate) use simple::{Collect, Expand, Filter, Map, Take};

use super::link::End;
use super::task::Closer;
use super::{Env, Inlet, Outlet, Pace, Receiver, Sender, Task};
use crate::error::Halt;
use crate::settle::{Claim, Ticket};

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

    /// How its output ends, once it has nothing more to pass on.
    fn end(&self, input: Option<End>) -> Option<End> {
        input
    }
}

impl<In, Out> Ports<In, Out> {
    fn new(input: Receiver<In>, output: Option<Sender<Out>>, env: &Arc<Env>) -> Self {
        Self {
            inlet: Inlet::new(input, env),
            outlet: Outlet::new(output, env),
            pace: Pace::new(env.run.started),
            passed: 0,
            held: Vec::new(),
            released: Vec::new(),
            env: env.clone(),
        }
    }

    /// Runs `each` on as many items as the burst and the room downstream allow.
    #[inline]
    fn each(
        &mut self,
        most: u64,
        cx: &Context<'_>,
        mut each: impl FnMut(&mut Self, In, Option<&Ticket>),
    ) -> usize {
        let available = self.inlet.available(&self.pace, cx).min(self.pace.left());
        let available = available.min(usize::try_from(most).unwrap_or(usize::MAX));
        if available == 0 || self.outlet.room(cx) == 0 {
            return 0;
        }
        let mut count = 0;
        while count < available && !self.outlet.is_full() {
            // Two calls, so that the compiler drops all that concerns tickets from the first.
            if !self.inlet.unread.has_tickets() {
                let Some(item) = self.inlet.unread.items.next() else {
                    break;
                };
                each(self, item, None);
            } else if let Some((item, ticket)) = self.inlet.pop() {
                each(self, item, ticket.as_ref());
            }
            count += 1;
        }
        count
    }

    #[inline(always)]
    fn pass(&mut self, item: Out, ticket: Option<&Ticket>) {
        self.outlet.push(item, ticket);
        self.passed += 1;
    }

    #[inline]
    fn leave_out(&mut self, ticket: Option<&Ticket>) {
        self.env.counters.skipped.add(1);
        if let Some(claim) = ticket.and_then(|it| it.claim) {
            self.released.push(claim);
        }
    }

    /// Ends a stretch of work on `items` items.
    async fn rest(&mut self, items: usize) {
        self.flush();
        self.pace.spend(items);
        self.pace.breathe(self.inlet.has_more()).await;
    }

    fn flush(&mut self) {
        if !self.held.is_empty() || !self.released.is_empty() {
            let ledger = &self.env.run.ledger;
            ledger.hold(&self.held);
            ledger.release(&self.released);
            self.held.clear();
            self.released.clear();
        }
        if self.passed > 0 || self.outlet.buffered() > 0 {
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
    let ports = Ports::new(input, output, env);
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
                match step.end(ports.inlet.end()) {
                    Some(end) => ports.outlet.end(end),
                    None if work == 0 => return ports.pace.wait(),
                    None => return Poll::Ready(false),
                }
                Poll::Ready(true)
            });
            if done.await {
                return Ok(());
            }
            ports.pace.breathe(ports.inlet.has_more()).await;
        }
    }

    fn interrupt(&mut self, halt: Halt) -> Halt {
        self.ports.inlet.blame(halt)
    }

    fn finish(mut self) -> Option<Closer> {
        self.ports.flush();
        self.ports.outlet.end(End::Interrupted);
        None
    }
}
