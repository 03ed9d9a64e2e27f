//! The task that interleaves two pipelines.

use std::future::poll_fn;
use std::sync::Arc;
use std::task::{Context, Poll};

use super::link::End;
use super::task::Closer;
use super::{Env, Inlet, Outlet, Pace, Receiver, Sender, Task};
use crate::error::Halt;

pub(crate) fn merge<T: Send + 'static>(
    inputs: [Receiver<T>; 2],
    output: Sender<T>,
    env: &Arc<Env>,
) -> impl Task + use<T> {
    Merge {
        inlets: inputs.map(|input| Inlet::new(input, env)),
        outlet: Outlet::new(Some(output), env),
        first: 0,
        pace: Pace::new(env.run.started),
        env: env.clone(),
    }
}

struct Merge<T> {
    inlets: [Inlet<T>; 2],
    outlet: Outlet<T>,
    /// The side that is asked first. They take turns, so that a busy one cannot starve the other.
    first: usize,
    pace: Pace,
    env: Arc<Env>,
}

impl<T> Merge<T> {
    /// Ready with `true` once there is nothing more to do.
    fn pass(&mut self, cx: &Context<'_>) -> Poll<bool> {
        if self.outlet.is_closed() {
            return Poll::Ready(true);
        }
        for side in [self.first, 1 - self.first] {
            let inlet = &mut self.inlets[side];
            let available = inlet.available(&self.pace, cx).min(self.pace.left());
            if available == 0 {
                continue;
            }
            let count = available.min(self.outlet.room(cx));
            if count == 0 {
                return Poll::Pending;
            }
            for ticket in self.outlet.take_from(inlet, count).iter_mut().flatten() {
                // Both sides may carry copies of one item, which are two items from here on.
                *ticket = ticket.part(side as u64);
            }
            self.outlet.flush();
            self.pace.spend(count);
            self.first = 1 - side;
            return Poll::Ready(false);
        }
        match self.inlets.each_ref().map(Inlet::end) {
            [Some(End::Complete), Some(End::Complete)] => self.outlet.end(End::Complete),
            [Some(_), Some(_)] => {}
            _ => return Poll::Pending,
        }
        Poll::Ready(true)
    }
}

impl<T: Send + 'static> Task for Merge<T> {
    async fn work(&mut self) -> Result<(), Halt> {
        self.env.run.node_is_set_up();
        while !poll_fn(|cx| self.pass(cx)).await {
            self.pace.breathe(false).await;
        }
        Ok(())
    }

    fn finish(self) -> Option<Closer> {
        None
    }
}
