//! Starts a run's tasks, and ends the run: work, then tokens, then resources.

use std::future::poll_fn;
use std::mem;
use std::pin::{Pin, pin};
use std::task::Poll;
use std::time::Duration;

use tokio::task::JoinSet;
use tokio::time::{Instant, timeout_at};
use tracing::Instrument;

use super::env::Counters;
use super::run::Run;
use super::task::Closer;
use super::{Env, Plan};
use crate::error::{Halt, RunError, RunErrorKind};
use crate::failure::Failure;
use crate::identity::Identity;
use crate::report::{NodeReport, Report};
use crate::sync::{Arc, lock};
use crate::time::after;

/// The end of a grace is kept for handing back tokens and closing: a tenth, and no more than this.
const MAX_WIND_UP: Duration = Duration::from_secs(1);

/// How long a node is given to account for its items once it is cut off, even with no grace left.
/// Only one that blocks its thread needs any of it.
const LAST_WORD: Duration = Duration::from_millis(50);

/// Runs `plan`. When `signal` completes, the run stops reading and has `grace` to finish.
pub(crate) async fn supervise(
    plan: Plan,
    signal: impl Future,
    grace: Duration,
) -> Result<Report, RunError> {
    let mut supervisor = Supervisor::start(plan)?;
    let run = supervisor.run.clone();
    let in_time = {
        let (mut ending, mut signal) = (pin!(supervisor.end()), pin!(signal));
        let signalled = poll_fn(|cx| match signal.as_mut().poll(cx) {
            Poll::Ready(_) => Poll::Ready(true),
            Poll::Pending => ending.as_mut().poll(cx).map(|()| false),
        });
        !signalled.await || shut_down(&run, ending, grace).await
    };
    if !in_time {
        run.fail(supervisor.awaited(), Halt::out_of_grace());
    }
    supervisor.result()
}

async fn shut_down(
    run: &Run,
    mut ending: Pin<&mut impl Future<Output = ()>>,
    grace: Duration,
) -> bool {
    run.stop();
    let deadline = after(Instant::now(), grace);
    let cut_off = deadline - (grace / 10).min(MAX_WIND_UP);
    if timeout_at(cut_off, ending.as_mut()).await.is_ok() {
        return true;
    }
    run.cut_off();
    let deadline = if grace < LAST_WORD {
        deadline + LAST_WORD
    } else {
        deadline
    };
    timeout_at(deadline, ending).await.is_ok()
}

struct Supervisor {
    run: Arc<Run>,
    nodes: Vec<Supervised>,
    tasks: JoinSet<(usize, Option<Closer>)>,
}

struct Supervised {
    env: Arc<Env>,
    letters: Option<Arc<Counters>>,
    running: bool,
    closer: Option<Closer>,
    closed: bool,
}

impl Supervisor {
    fn start(plan: Plan) -> Result<Self, RunError> {
        let names = plan.names();
        let refuse = |name: &str, problem| {
            let row = |name: &Arc<str>| NodeReport {
                name: name.to_string(),
                ..NodeReport::default()
            };
            let report = Report {
                nodes: names.iter().map(row).collect(),
                ..Report::default()
            };
            RunError::new(name.into(), Halt::invalid(problem), None, report)
        };
        if let Some(problem) = plan.defaults.problem() {
            return Err(refuse("defaults", problem));
        }
        let run = Arc::new(Run::new(names.len(), plan.seed, plan.observer));
        let mut nodes = Vec::with_capacity(names.len());
        let mut starts = Vec::with_capacity(names.len());
        for (node, name) in plan.nodes.into_iter().zip(&names) {
            let config = node.settings.resolve(&plan.defaults);
            let env = Arc::new(Env {
                name: name.clone(),
                identity: Identity::from(&**name),
                config: config.map_err(|problem| refuse(name, problem))?,
                counters: node.counters,
                run: run.clone(),
            });
            starts.push((node.start, env.clone()));
            nodes.push(Supervised {
                env,
                letters: node.letters,
                running: true,
                closer: None,
                closed: false,
            });
        }
        let mut tasks = JoinSet::new();
        // Last first, so that a source usually finds the others already set up.
        for (place, (start, env)) in starts.into_iter().enumerate().rev() {
            let task = start(env);
            tasks.spawn(async move { (place, task.await) }.in_current_span());
        }
        Ok(Self { run, nodes, tasks })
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
                    let halt = Halt::new(RunErrorKind::Failed, Failure::new(error));
                    self.run.fail(self.awaited(), halt);
                }
            }
        }

        self.run.ledger.abandon();
        let mut returns = mem::take(&mut *lock(&self.run.returns));
        while returns.join_next().await.is_some() {}

        for node in &mut self.nodes {
            if let Some(close) = node.closer.take() {
                let completed = self.run.failure().is_none() && !self.run.has_input_left();
                if let Err(failure) = close(completed).await {
                    node.env.fail(Halt::new(RunErrorKind::Close, failure));
                }
            }
            node.closed = true;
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
        let stopped_first = |halt: &Halt| halt.kind == RunErrorKind::OutOfGrace;
        let report = Report {
            nodes: self.nodes.iter().map(Supervised::report).collect(),
            elapsed: self.run.started.elapsed(),
            stopped: self.run.has_input_left()
                && failure.as_ref().is_none_or(|(_, halt)| stopped_first(halt)),
        };
        let Some((node, halt)) = failure else {
            return Ok(report);
        };
        let letter = halt.claim.and_then(|it| self.run.ledger.unwritten(it));
        Err(RunError::new(node, halt, letter, report))
    }
}

impl Drop for Supervisor {
    fn drop(&mut self) {
        self.tasks.abort_all();
        self.run.disband();
    }
}

impl Supervised {
    fn report(&self) -> NodeReport {
        let counters = &self.env.counters;
        let (delivered, skipped) = (counters.delivered.get(), counters.skipped.get());
        let dead_lettered = self.letters.as_ref().map_or(0, |sink| sink.delivered.get());
        // Loaded last, so that it covers the others even while the node is running.
        let read = counters.read.get();
        NodeReport {
            name: self.env.name.to_string(),
            read,
            delivered,
            skipped,
            dead_lettered,
            unsettled: read - delivered - skipped - dead_lettered,
            unknown: counters.unknown.get(),
            retries: counters.retries.get(),
            restarts: counters.restarts.get(),
            elapsed: Duration::from_nanos(counters.nanos.get()),
        }
    }
}
