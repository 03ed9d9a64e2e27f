//! The task of a transform, and of a sink that takes one item at a time.
//!
//! It works in passes. A pass takes the results of calls that have ended, starts what it can, and
//! hands on what is finished; it never waits in between, so calls in flight are always polled.
//! [`Triage`] makes every decision about a failed item. With concurrency 1 and nothing wrong, a
//! [sprint](Stage::sprint) takes the place of the slots.

mod delivery;
mod halt;
mod land;
mod lending;
mod pass;
mod restart;
mod sprint;
mod start;

use std::future::poll_fn;
use std::sync::Arc;

use delivery::Delivery;
use lending::Lending;
use pass::Next;
use restart::Restarts;
use tokio::time::Instant;

use super::lane::Cut;
use super::link::End;
use super::rejects::Rejects;
use super::slots::{Launch, Slots, fly};
use super::task::{Closer, closer};
use super::throttle::Throttle;
use super::triage::{Call, Triage};
use super::{Env, Inlet, Outlet, Pace, Receiver, Sender, Task, Worker};
use crate::dead_letter::DeadLetter;
use crate::error::Halt;
use crate::failure::Failure;
use crate::time::{Alarm, Clock};

/// With no `output`, the node is a sink, and a success settles its item.
pub(crate) fn stage<W: Worker>(
    worker: W,
    input: Receiver<W::In>,
    output: Option<Sender<W::Out>>,
    letters: Option<Sender<DeadLetter<W::In>>>,
    env: &Arc<Env>,
) -> impl Task + use<W> {
    let config = &env.config;
    let (outlet, rejects) = (Outlet::new(output, env), Rejects::new(letters, env));
    let lending = config.blocking.then(|| Lending::new(env.run.started));
    let mut slots = Slots::new(worker, fly::<W>, env);
    slots.backlog = lending.as_ref().map(|it| it.backlog.clone());
    Stage {
        inlet: Inlet::new(input, env),
        delivery: Delivery::new(outlet, rejects, config.ordered),
        slots,
        lending,
        triage: Triage::new(env),
        throttle: Throttle::new(env),
        pace: Pace::new(env.run.started),
        alarm: Alarm::default(),
        clock: Clock::default(),
        sequential: config.concurrency == 1 && !config.blocking,
        outage_began: None,
        last_failure: None,
        halt: None,
        drain_until: None,
        cut_harmless: false,
        restarts: Restarts::default(),
        env: env.clone(),
    }
}

struct Stage<W: Worker, L: Launch<W>> {
    inlet: Inlet<W::In>,
    delivery: Delivery<W::In, W::Out>,
    slots: Slots<W, L, Call>,
    lending: Option<Box<Lending<W::In, W::Out>>>,
    triage: Triage<W::In>,
    throttle: Throttle,
    pace: Pace,
    alarm: Alarm,
    clock: Clock,
    sequential: bool,
    /// When the node began to wait for its breaker to close.
    outage_began: Option<Instant>,
    /// The latest failure that the breaker counted, which is what an open breaker is about.
    last_failure: Option<Failure>,
    /// Why the node has failed. It starts nothing more, and lets its calls end.
    halt: Option<Halt>,
    drain_until: Option<Instant>,
    /// The calls that can leave no doubt have been cut off.
    cut_harmless: bool,
    restarts: Restarts,
    env: Arc<Env>,
}

impl<W: Worker, L: Launch<W>> Task for Stage<W, L> {
    async fn work(&mut self) -> Result<(), Halt> {
        if !self.slots.set_up().await? {
            return Ok(());
        }
        loop {
            match poll_fn(|cx| self.pass(cx)).await {
                Next::Breathe => self.pace.breathe(self.inlet.has_more()).await,
                Next::Sprint(items) => self.sprint(items).await,
                Next::Done if self.env.run.is_cut_off() && !self.is_finished() => {
                    return Err(self.cut_short(Halt::out_of_grace()));
                }
                Next::Done => match self.halt.take() {
                    Some(halt) => Box::pin(self.restart(halt)).await?,
                    None => return Ok(()),
                },
            }
        }
    }

    fn interrupt(&mut self, halt: Halt) -> Halt {
        self.cut(Cut::Now);
        self.cut_short(halt)
    }

    fn finish(mut self) -> Option<Closer> {
        self.delivery.end(End::Interrupted);
        self.slots.recall().take().map(closer)
    }
}
