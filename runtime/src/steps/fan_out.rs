//! The task that deals items to several branches: `broadcast` and `route`.

use std::future::poll_fn;
use std::task::{Context, Poll};

use crate::flow::{Burst, End, Inlet, Outlet, Sender};
use crate::run::{BranchDone, Closer, NodeError, RunErrorKind, Task};
use crate::settle::{Claim, ItemMeta};

pub(crate) type Predicate<T> = Box<dyn FnMut(&T) -> bool + Send>;

/// How an item finds its branches.
pub(crate) enum FanOutMode<T> {
    /// Each gets a copy.
    Broadcast(fn(&T) -> T),
    /// The first whose predicate holds gets it.
    Route(Vec<Predicate<T>>),
}

struct Branch<T> {
    outlet: Outlet<T>,
    done: BranchDone,
    wanted: bool,
}

pub(crate) struct FanOut<T> {
    mode: FanOutMode<T>,
    inlet: Inlet<T>,
    branches: Vec<Branch<T>>,
    upstream: Vec<BranchDone>,
    burst: Burst,
    /// Of the item that is being dealt.
    meta: Vec<Option<ItemMeta>>,
    /// The items that are in the branches' buffers, and the claims that were copied for them.
    dealt: u64,
    copies: Vec<Claim>,
}

impl<T> FanOut<T> {
    pub(crate) fn new(
        mode: FanOutMode<T>,
        inlet: Inlet<T>,
        branches: Vec<(Sender<T>, BranchDone)>,
        upstream: Vec<BranchDone>,
    ) -> Self {
        let branch = |(sender, done)| Branch {
            outlet: Outlet::new(Some(sender), &inlet.env),
            done,
            wanted: true,
        };
        Self {
            mode,
            branches: branches.into_iter().map(branch).collect(),
            upstream,
            burst: Burst::new(inlet.env.run.started),
            inlet,
            meta: Vec::new(),
            dealt: 0,
            copies: Vec::new(),
        }
    }

    /// Ready with `true` once there is nothing more to do.
    fn poll(&mut self, cx: &mut Context<'_>) -> Poll<Result<bool, NodeError>> {
        if self.has_lost_a_branch() {
            return Poll::Ready(Ok(true));
        }
        let mut count = self
            .inlet
            .available(self.burst.capacity(), cx)
            .min(self.burst.left());
        for branch in &mut self.branches {
            branch.wanted = !branch.done.get();
        }
        if !self.branches.is_empty() && self.branches.iter().all(|branch| !branch.wanted) {
            self.upstream.iter().for_each(BranchDone::set);
            return Poll::Ready(Ok(true));
        }
        for branch in self.branches.iter_mut().filter(|branch| branch.wanted) {
            if count > 0 {
                count = count.min(branch.outlet.room(cx));
            }
        }
        for _ in 0..count {
            if let Some(item) = self.inlet.unread.pop_into(&mut self.meta) {
                self.deal(item)?;
            }
        }
        self.flush();
        self.burst.spend(count);
        match self.inlet.end() {
            Some(end) => self.end(end),
            None if count == 0 => return Poll::Pending,
            None => return Poll::Ready(Ok(false)),
        }
        Poll::Ready(Ok(true))
    }

    #[inline]
    fn deal(&mut self, item: T) -> Result<(), NodeError> {
        let meta = self.meta.first().and_then(Option::as_ref);
        let claim = meta.and_then(|it| it.claim);
        let last = match &mut self.mode {
            FanOutMode::Broadcast(copy) => {
                let mut wanted = self.branches.iter_mut().filter(|branch| branch.wanted);
                let last = wanted.next_back();
                for branch in wanted {
                    let item = copy(&item);
                    if let Some(claim) = claim {
                        self.copies.push(claim);
                    }
                    branch.outlet.chunk.push(item, meta);
                }
                last
            }
            FanOutMode::Route(predicates) => {
                let Some(place) = predicates.iter_mut().position(|holds| holds(&item)) else {
                    return Err(unrouted(self.inlet.next_index() - 1));
                };
                Some(&mut self.branches[place]).filter(|branch| branch.wanted)
            }
        };
        if let Some(branch) = last {
            branch.outlet.chunk.push(item, meta);
            self.dealt += 1;
        } else {
            self.inlet.env.counters.skipped.add(1);
            self.inlet.env.run.ledger.release(claim.as_slice());
        }
        Ok(())
    }

    fn has_lost_a_branch(&self) -> bool {
        // In this order, since `take` says that it is done before it closes its link.
        let lost = |it: &Branch<T>| it.outlet.is_closed() && !it.done.get();
        self.branches.iter().any(lost)
    }

    fn flush(&mut self) {
        self.inlet.env.run.ledger.hold(&self.copies);
        self.copies.clear();
        let mut delivered = true;
        for branch in self
            .branches
            .iter_mut()
            .filter(|it| !it.outlet.chunk.is_empty())
        {
            delivered &= branch.outlet.flush_for(0) || branch.done.get();
        }
        let dealt = std::mem::take(&mut self.dealt);
        if delivered {
            self.inlet.env.counters.delivered.add(dealt);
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
fn unrouted(index: u64) -> NodeError {
    let message = format!("has no branch for item {index}; add `.otherwise()` to take the rest");
    NodeError::stated(RunErrorKind::Unrouted, index, message)
}

impl<T: Send + 'static> Task for FanOut<T> {
    async fn work(&mut self) -> Result<(), NodeError> {
        self.inlet.env.run.node_is_set_up();
        while !poll_fn(|cx| self.poll(cx)).await? {
            self.burst.maybe_yield(self.inlet.has_more()).await;
        }
        Ok(())
    }

    fn interrupt(&mut self, error: NodeError) -> NodeError {
        // A `Clone` that panics leaves some branches with a copy, so the item's own claim stays out.
        self.inlet.blame(error)
    }

    fn finish(mut self) -> Option<Closer> {
        self.end(End::Interrupted);
        None
    }
}
