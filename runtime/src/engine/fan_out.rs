//! The task that deals items to several branches: `broadcast` and `route`.

use std::future::poll_fn;
use std::task::{Context, Poll};

use super::link::End;
use super::task::Closer;
use super::{Env, Inlet, Outlet, Pace, Receiver, Sender, Task};
use crate::error::{Halt, RunErrorKind};
use crate::settle::{Claim, Ticket};
use crate::sync::{Arc, AtomicBool, Ordering};

/// Whether a branch still wants items. A closed link alone could also mean that it has failed, and
/// then the items that it misses must not be settled.
#[derive(Clone, Default)]
pub(crate) struct Demand(Arc<AtomicBool>);

impl Demand {
    pub(super) fn satisfy(&self) {
        self.0.store(true, Ordering::Release);
    }

    fn is_satisfied(&self) -> bool {
        self.0.load(Ordering::Acquire)
    }
}

pub(crate) type Predicate<T> = Box<dyn FnMut(&T) -> bool + Send>;

/// How an item finds its branches.
pub(crate) enum Deal<T> {
    /// Each gets a copy.
    Broadcast(fn(&T) -> T),
    /// The first whose predicate holds gets it.
    Route(Vec<Predicate<T>>),
}

pub(crate) fn fan_out<T: Send + 'static>(
    deal: Deal<T>,
    input: Receiver<T>,
    branches: Vec<(Sender<T>, Demand)>,
    upstream: Vec<Demand>,
    env: &Arc<Env>,
) -> impl Task + use<T> {
    let branch = |(sender, demand)| Branch {
        outlet: Outlet::new(Some(sender), env),
        demand,
        wanted: true,
    };
    FanOut {
        deal,
        inlet: Inlet::new(input, env),
        branches: branches.into_iter().map(branch).collect(),
        upstream,
        pace: Pace::new(env.run.started),
        ticket: Vec::new(),
        dealt: 0,
        copies: Vec::new(),
        env: env.clone(),
    }
}

struct Branch<T> {
    outlet: Outlet<T>,
    demand: Demand,
    wanted: bool,
}

struct FanOut<T> {
    deal: Deal<T>,
    inlet: Inlet<T>,
    branches: Vec<Branch<T>>,
    upstream: Vec<Demand>,
    pace: Pace,
    /// Of the item that is being dealt.
    ticket: Vec<Option<Ticket>>,
    /// The items that are in the branches' buffers, and the claims that were copied for them.
    dealt: u64,
    copies: Vec<Claim>,
    env: Arc<Env>,
}

impl<T> FanOut<T> {
    /// Ready with `true` once there is nothing more to do.
    fn pass(&mut self, cx: &Context<'_>) -> Poll<Result<bool, Halt>> {
        if self.has_lost_a_branch() {
            return Poll::Ready(Ok(true));
        }
        let mut count = self.inlet.available(&self.pace, cx).min(self.pace.left());
        for branch in &mut self.branches {
            branch.wanted = !branch.demand.is_satisfied();
        }
        if !self.branches.is_empty() && self.branches.iter().all(|branch| !branch.wanted) {
            self.upstream.iter().for_each(Demand::satisfy);
            return Poll::Ready(Ok(true));
        }
        for branch in self.branches.iter_mut().filter(|branch| branch.wanted) {
            if count > 0 {
                count = count.min(branch.outlet.room(cx));
            }
        }
        for _ in 0..count {
            if let Some(item) = self.inlet.unread.pop_into(&mut self.ticket) {
                self.deal(item)?;
            }
        }
        self.flush();
        self.pace.spend(count);
        match self.inlet.end() {
            Some(end) => self.end(end),
            None if count == 0 => return Poll::Pending,
            None => return Poll::Ready(Ok(false)),
        }
        Poll::Ready(Ok(true))
    }

    #[inline]
    fn deal(&mut self, item: T) -> Result<(), Halt> {
        let ticket = self.ticket.first().and_then(Option::as_ref);
        let claim = ticket.and_then(|it| it.claim);
        let last = match &mut self.deal {
            Deal::Broadcast(copy) => {
                let mut wanted = self.branches.iter_mut().filter(|branch| branch.wanted);
                let last = wanted.next_back();
                for branch in wanted {
                    let item = copy(&item);
                    if let Some(claim) = claim {
                        self.copies.push(claim);
                    }
                    branch.outlet.push(item, ticket);
                }
                last
            }
            Deal::Route(predicates) => {
                let Some(place) = predicates.iter_mut().position(|holds| holds(&item)) else {
                    return Err(unrouted(self.inlet.next_index() - 1));
                };
                Some(&mut self.branches[place]).filter(|branch| branch.wanted)
            }
        };
        if let Some(branch) = last {
            branch.outlet.push(item, ticket);
            self.dealt += 1;
        } else {
            self.env.counters.skipped.add(1);
            self.env.run.ledger.release(claim.as_slice());
        }
        Ok(())
    }

    fn has_lost_a_branch(&self) -> bool {
        // In this order, since `take` is satisfied before it closes its link.
        let lost = |it: &Branch<T>| it.outlet.is_closed() && !it.demand.is_satisfied();
        self.branches.iter().any(lost)
    }

    fn flush(&mut self) {
        self.env.run.ledger.hold(&self.copies);
        self.copies.clear();
        let mut delivered = true;
        for branch in self
            .branches
            .iter_mut()
            .filter(|it| it.outlet.buffered() > 0)
        {
            delivered &= branch.outlet.flush_for(0) || branch.demand.is_satisfied();
        }
        let dealt = std::mem::take(&mut self.dealt);
        if delivered {
            self.env.counters.delivered.add(dealt);
        }
    }

    fn end(&mut self, end: End) {
        self.flush();
        for branch in &mut self.branches {
            branch.outlet.end(end);
        }
    }
}

#[cold]
fn unrouted(index: u64) -> Halt {
    let message = format!("has no branch for item {index}; add `.otherwise()` to take the rest");
    Halt::stated(RunErrorKind::Unrouted, index, message)
}

impl<T: Send + 'static> Task for FanOut<T> {
    async fn work(&mut self) -> Result<(), Halt> {
        self.env.run.node_is_set_up();
        while !poll_fn(|cx| self.pass(cx)).await? {
            self.pace.breathe(self.inlet.has_more()).await;
        }
        Ok(())
    }

    fn interrupt(&mut self, halt: Halt) -> Halt {
        // A `Clone` that panics leaves some branches with a copy, so the item's own claim stays out.
        self.inlet.blame(halt)
    }

    fn finish(mut self) -> Option<Closer> {
        self.end(End::Interrupted);
        None
    }
}
