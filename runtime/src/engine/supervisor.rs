//! Starts a run's tasks, and ends the run: work, then tokens, then resources.

use std::future::poll_fn;
use std::mem;
use std::pin::{Pin, pin};
use std::task::Poll;
use std::time::Duration;

use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, timeout_at};
use tracing::Instrument;

use super::gauges::Gauges;
use super::launch::{Launch, launch};
use super::plan::Watcher;
use super::task::Closer;
use super::{Env, Moment, Plan, Run};
use crate::error::{Halt, RunError, RunErrorKind};
use crate::failure::Failure;
use crate::report::Report;
use crate::sync::{Arc, Mutex, lock};
use crate::time::after;

/// The end of a grace is kept for handing back tokens and closing: a tenth, and no more than this.
const MAX_WIND_UP: Duration = Duration::from_secs(1);

/// How long a node is given to account for its items once it is cut off, even with no grace left.
/// Only one that blocks its thread needs any of it.
const LAST_WORD: Duration = Duration::from_millis(50);

const WATCH_INTERVAL: Duration = Duration::from_millis(100);

/// Runs `plan`. When `signal` completes, the run stops reading and has `grace` to finish.
pub(crate) async fn supervise(
    plan: Plan,
    signal: impl Future,
    grace: Duration,
) -> Result<Report, RunError> {
    let mut supervisor = Supervisor::start(launch(plan).await?);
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
    /// What is done at intervals: saving the checkpoint, and showing the report to watchers.
    chores: JoinSet<()>,
    gauges: Gauges,
    watchers: Arc<Mutex<Vec<Watcher>>>,
}

struct Supervised {
    env: Arc<Env>,
    running: bool,
    closer: Option<Closer>,
    closed: bool,
}

fn show(watchers: &Mutex<Vec<Watcher>>, report: &Report) {
    lock(watchers).iter_mut().for_each(|watch| watch(report));
}

impl Supervisor {
    fn start(launch: Launch) -> Self {
        let Launch { run, gauges, .. } = launch;
        let supervised = |(env, _): &(Arc<Env>, _)| Supervised {
            env: env.clone(),
            running: true,
            closer: None,
            closed: false,
        };
        let nodes = launch.tasks.iter().map(supervised).collect();
        let (mut tasks, mut chores) = (JoinSet::new(), JoinSet::new());
        // Last first, so that a source usually finds the others already set up.
        for (place, (_, task)) in launch.tasks.into_iter().enumerate().rev() {
            tasks.spawn(async move { (place, task.await) }.in_current_span());
        }
        if let Some(journal) = &run.journal {
            chores.spawn(run.clone().record_regularly(journal.interval()));
        }
        let watched = !launch.watchers.is_empty();
        let watchers = Arc::new(Mutex::new(launch.watchers));
        if watched {
            let (watchers, gauges) = (watchers.clone(), gauges.clone());
            chores.spawn(async move {
                loop {
                    sleep(WATCH_INTERVAL).await;
                    show(&watchers, &gauges.report());
                }
            });
        }
        Self {
            run,
            nodes,
            tasks,
            chores,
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
                    let halt = Halt::new(RunErrorKind::Failed, Failure::new(error));
                    self.run.fail(self.awaited(), halt);
                }
            }
        }

        // A node that found the next one gone has ended quietly, with whatever it held.
        if self.run.is_cut_off()
            && let Some(node) = self
                .gauges
                .report()
                .nodes()
                .iter()
                .find(|it| it.unsettled > 0)
        {
            self.run
                .fail(&node.name.as_str().into(), Halt::out_of_grace());
        }

        self.run.ledger.abandon();
        let mut returns = mem::take(&mut *lock(&self.run.returns));
        while returns.join_next().await.is_some() {}

        self.chores.shutdown().await;
        let run = &*self.run;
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
                node.env.fail(Halt::new(RunErrorKind::Close, failure));
            }
            node.closed = true;
        }
        if completed() {
            run.record(Moment::Closed).await;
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
            already_finished: self.run.journal.as_ref().is_some_and(|it| it.is_finished()),
            elapsed: self.run.started.elapsed(),
            stopped: self.run.has_input_left()
                && failure.as_ref().is_none_or(|(_, halt)| stopped_first(halt)),
            ..self.gauges.report()
        };
        show(&self.watchers, &report);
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
        for node in self.nodes.iter().filter(|node| node.running) {
            node.env.counters.end(self.run.started.elapsed());
        }
    }
}
