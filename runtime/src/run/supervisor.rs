//! Starts a run's tasks, and ends the run: work, then tokens, then resources.

use std::future::poll_fn;
use std::mem;
use std::pin::pin;
use std::task::Poll;
use std::time::Duration;

use tokio::task::JoinSet;

use super::launch::{Launch, launch};
use super::shared::Run;
use super::shutdown::shut_down;
use super::watchers::{Phase, Watchers};
use super::{Closer, Gauges, Moment, NodeEnv, NodeError, Plan, Report, RunError, RunErrorKind};
use crate::failure::Failure;
use crate::resilience::Relay;
use crate::sync::{Arc, lock};

/// Runs `plan`. When `signal` completes, the run stops reading and has `grace` to finish.
pub(crate) async fn supervise(
    plan: Plan,
    signal: impl Future,
    grace: Duration,
) -> Result<Report, RunError> {
    // A run inside another node's attempt makes its writes for that attempt.
    let relay = Relay::new();
    let mut supervisor = Supervisor::start(launch(plan, &relay).await?);
    let run = supervisor.run.clone();
    let in_time = relay.during(async {
        let (mut end, mut signal) = (pin!(supervisor.end()), pin!(signal));
        let signalled = poll_fn(|cx| match signal.as_mut().poll(cx) {
            Poll::Ready(_) => Poll::Ready(true),
            Poll::Pending => end.as_mut().poll(cx).map(|()| false),
        });
        !signalled.await || shut_down(&run, end, grace).await
    });
    if !in_time.await {
        run.fail(supervisor.awaited(), NodeError::out_of_grace());
    }
    supervisor.result()
}

struct Supervisor {
    run: Arc<Run>,
    nodes: Vec<Supervised>,
    tasks: JoinSet<(usize, Option<Closer>)>,
    gauges: Gauges,
    /// The watchers and their own task, which goes on while resources are being closed.
    watchers: Option<(Watchers, JoinSet<()>)>,
}

struct Supervised {
    env: Arc<NodeEnv>,
    running: bool,
    closer: Option<Closer>,
    closed: bool,
}

impl Supervisor {
    fn start(launch: Launch) -> Self {
        let Launch { run, gauges, .. } = launch;
        let supervised = |(env, _): &(Arc<NodeEnv>, _)| Supervised {
            env: env.clone(),
            running: true,
            closer: None,
            closed: false,
        };
        let nodes = launch.tasks.iter().map(supervised).collect();
        let watchers = Watchers::new(launch.watchers, &gauges, &run).map(|watchers| {
            let nodes = launch.tasks.iter().map(|(env, _)| env.clone()).collect();
            let mut task = JoinSet::new();
            task.spawn(watchers.clone().show_regularly(nodes));
            (watchers, task)
        });
        let mut tasks = JoinSet::new();
        // Last first, so that a source usually finds the others already set up.
        for (place, (env, task)) in launch.tasks.into_iter().enumerate().rev() {
            tasks.spawn((env.scope.clone()).around(async move { (place, task.await) }));
        }
        if let Some(checkpoint) = &run.checkpoint {
            lock(&run.chores).spawn(run.clone().record_regularly(checkpoint.interval()));
        } else if run.journal.is_some() {
            lock(&run.chores).spawn(run.clone().trim_regularly());
        }
        if run.journal.is_some() && run.accounts.try_lock().is_ok_and(|it| !it.is_empty()) {
            lock(&run.chores).spawn(run.clone().update_quotas_regularly());
        }
        Self {
            run,
            nodes,
            tasks,
            gauges,
            watchers,
        }
    }

    async fn end(&mut self) {
        while let Some(joined) = self.tasks.join_next().await {
            match joined {
                Ok((place, closer)) => {
                    self.nodes[place].running = false;
                    self.nodes[place].closer = closer;
                }
                // Only a `Drop` that panics, or the runtime shutting down, gets past a task's frame.
                Err(error) => {
                    let error = NodeError::new(RunErrorKind::Failed, Failure::new(error));
                    self.run.fail(self.awaited(), error);
                }
            }
        }

        // A node that found the next one gone has ended quietly, with whatever it held.
        let report = self.run.is_cut_off().then(|| self.gauges.report());
        if let Some(node) = (report.iter().flat_map(Report::nodes)).find(|it| it.unsettled > 0) {
            (self.run).fail(&node.name.as_str().into(), NodeError::out_of_grace());
        }

        self.run.ledger.abandon();
        let mut returns = mem::take(&mut *lock(&self.run.returns));
        while returns.join_next().await.is_some() {}

        let mut chores = mem::take(&mut *lock(&self.run.chores));
        chores.shutdown().await;
        let run = &*self.run;
        run.update_quotas().await;
        let completed = || run.failure().is_none() && !run.has_input_left();
        run.record(if completed() {
            Moment::AllSettled
        } else {
            Moment::Progress
        })
        .await;
        for node in &mut self.nodes {
            if let Some(close) = node.closer.take()
                && let Err(failure) = close(completed()).await
            {
                node.env.fail(NodeError::new(RunErrorKind::Close, failure));
            }
            node.closed = true;
        }
        if completed() {
            run.record(Moment::Closed).await;
            run.complete_journal().await;
        }
        if let Some(journal) = &run.journal {
            run.check_store(journal.store.end().await);
        }
    }

    /// The node that the run is waiting for.
    fn awaited(&self) -> &Arc<str> {
        let running = self.nodes.iter().find(|node| node.running);
        let node = running.or_else(|| self.nodes.iter().find(|node| !node.closed));
        &node.unwrap_or(&self.nodes[0]).env.name
    }

    fn result(&self) -> Result<Report, RunError> {
        let failure = self.run.failure();
        let stopped_first = |error: &NodeError| error.kind == RunErrorKind::OutOfGrace;
        let report = Report {
            already_finished: self.run.found().finished,
            elapsed: self.run.started.elapsed(),
            stopped: self.run.has_input_left()
                && failure
                    .as_ref()
                    .is_none_or(|(_, error)| stopped_first(error)),
            ..self.gauges.report()
        };
        if let Some((watchers, _)) = &self.watchers {
            let phase = match &failure {
                Some((node, it)) => {
                    Phase::Failed(format!("`{node}`: {}", it.failure.in_safe_words()))
                }
                None if report.stopped => Phase::Stopped,
                None => Phase::Finished,
            };
            watchers.show_end(phase, &report);
        }
        let Some((node, error)) = failure else {
            return Ok(report);
        };
        let letter = error.claim.and_then(|it| self.run.ledger.unwritten(it));
        Err(RunError::new(node, error, letter, report))
    }
}

impl Drop for Supervisor {
    fn drop(&mut self) {
        self.tasks.abort_all();
        self.run.shut_down();
        let elapsed = self.run.started.elapsed();
        (self.gauges.nodes.iter()).for_each(|node| node.counters.end(elapsed));
    }
}
