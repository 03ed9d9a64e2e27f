//! Calls an aggregate's or a join's function: one call at a time, and none twice.

use std::ops::ControlFlow::{self, Break, Continue};
use std::sync::Arc;
use std::task::{Context, Poll};

use super::Ports;
use crate::dead_letter::DeadLetter;
use crate::engine::gauges::Trouble;
use crate::engine::lane::{Cut, Lane};
use crate::engine::link::End;
use crate::engine::rejects::{Failed, Rejects};
use crate::engine::setup::NodeRetries;
use crate::engine::task::{Closer, closer};
use crate::engine::{Env, Sender, Worker};
use crate::error::{Halt, RunErrorKind};
use crate::failure::Failure;
use crate::verdict::Verdict;

pub(super) struct Caller<W: Worker, T, Out> {
    pub(super) ports: Ports<T, Out>,
    pub(super) lane: Lane<W>,
    pub(super) rejects: Rejects<T>,
}

impl<W: Worker, T, Out> Caller<W, T, Out> {
    /// `load` is what the function's arguments are borrowed from. It stays in the lane.
    pub(super) fn new(
        worker: W,
        load: W::In,
        ports: Ports<T, Out>,
        letters: Option<Sender<DeadLetter<T>>>,
        env: &Arc<Env>,
    ) -> Self {
        let mut lane = Lane::new(worker, env);
        lane.item = Some(load);
        let rejects = Rejects::new(letters, env);
        Self {
            ports,
            lane,
            rejects,
        }
    }

    /// `Ok(false)` means that the run stopped first.
    pub(super) async fn set_up(&mut self) -> Result<bool, Halt> {
        let env = &self.ports.env;
        let opened = NodeRetries::default()
            .set_up(&mut self.lane.worker, env)
            .await?;
        if opened {
            env.counters.set_trouble(Trouble::None);
            env.run.node_is_set_up();
        }
        Ok(opened)
    }

    #[inline]
    pub(super) fn load(&mut self) -> &mut W::In {
        self.lane.item.as_mut().expect("the load is only ever lent")
    }

    /// How many items can be taken now, or how the work ends.
    pub(super) fn poll_items(&mut self, cx: &Context<'_>) -> Poll<ControlFlow<End, usize>> {
        if self.is_unwanted() {
            return Poll::Ready(Break(End::Interrupted));
        }
        self.ports.flush();
        let Ports {
            inlet,
            outlet,
            pace,
            ..
        } = &mut self.ports;
        let has_room = self.rejects.has_room(cx) && outlet.room(cx) > 0;
        let available = inlet.available(pace, cx).min(pace.left());
        match inlet.end() {
            Some(end) => Poll::Ready(Break(end)),
            None if available > 0 && has_room => Poll::Ready(Continue(available)),
            None => Poll::Pending,
        }
    }

    pub(super) fn is_unwanted(&self) -> bool {
        self.ports.outlet.is_closed() || self.rejects.is_closed()
    }

    /// Pops the next item, and describes it to the calls that follow.
    #[inline(always)]
    pub(super) fn pop(&mut self) -> Option<T> {
        self.lane.cx.index = self.ports.inlet.next_index();
        self.ports.inlet.unread.pop_into(&mut self.lane.cx.tickets)
    }

    #[inline(always)]
    pub(super) fn call(&mut self) -> impl Future<Output = Result<W::Out, Failure>> {
        let ports = &mut self.ports;
        self.lane.attempt(|_| ports.waiting())
    }

    /// Skips or dead-letters the item that was popped last, unless the node must end.
    #[cold]
    pub(super) fn reject(&mut self, item: Option<T>, failure: Failure) -> Result<(), Halt> {
        let failed = Failed {
            index: self.lane.cx.index,
            item,
            ticket: self.lane.cx.ticket().copied(),
            failure,
            attempts: 1,
        };
        let env = &self.ports.env;
        if failed.failure.verdict() == Verdict::Unknown {
            env.counters.unknown.add(1);
        }
        if failed.failure.is_cut_off() {
            let out_of_grace = env
                .run
                .is_cut_off()
                .then(|| failed.halt(RunErrorKind::OutOfGrace));
            return out_of_grace.map_or(Ok(()), Err);
        }
        let fate = env.config.on_item_failure;
        let admitted = self.rejects.admit(fate, &failed.failure, 1);
        admitted.map_err(|kind| failed.halt(kind))?;
        self.rejects.deliver(fate, failed);
        Ok(())
    }

    #[cold]
    pub(super) fn over_limit(&self, index: u64, held: &str, advice: &str) -> Halt {
        let limit = self.ports.env.config.max_state;
        let message =
            format!("would hold more than {limit} {held}; raise its `max_state`, or {advice}");
        Halt::stated(RunErrorKind::StateLimit, index, message)
    }

    pub(super) fn end(&mut self, end: End) {
        self.ports.flush();
        self.ports.outlet.end(end);
        self.rejects.end(end);
    }

    pub(super) fn finish(mut self) -> Option<Closer> {
        self.end(End::Interrupted);
        Some(closer(self.lane.worker))
    }
}

impl<In, Out> Ports<In, Out> {
    /// Hands on what is finished while a call waits, and says whether to cut that off.
    #[inline(never)]
    fn waiting(&mut self) -> Option<Cut> {
        self.flush();
        let unwanted = self.outlet.is_closed().then_some(Cut::IfHarmless);
        self.env.run.is_cut_off().then_some(Cut::Now).or(unwanted)
    }
}
