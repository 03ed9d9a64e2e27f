//! Runs one case.

use std::mem;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use steadline::checkpoint::Checkpoint;
use steadline::{Report, RunError};
use tokio::runtime::{Builder, Handle};
use tokio::task::yield_now;
use tokio::time::{sleep, timeout};

use crate::case::{Case, Stop};
use crate::job::job;
use crate::journal::Journal;
use crate::world::{Clock, World};

/// Longer than any case. The paused clock gets here at once when every task is stuck.
const FOR_EVER: Duration = Duration::from_secs(100 * 365 * 24 * 60 * 60);

pub(crate) enum End {
    Returned(Result<Report, RunError>),
    Dropped,
    Hung,
}

pub(crate) struct Run {
    pub(crate) clock: Clock,
    pub(crate) end: End,
    pub(crate) ended: Duration,
    pub(crate) journal: Journal,
    /// What outlived the run: tasks, nodes and items.
    pub(crate) left: [usize; 3],
}

pub(crate) fn run(case: &Case, clock: Clock, checkpoint: &Path) -> Run {
    let mut builder = match clock {
        Clock::Paused => Builder::new_current_thread(),
        Clock::Real => Builder::new_multi_thread(),
    };
    let builder = builder.worker_threads(3).enable_time();
    let runtime = builder.start_paused(clock == Clock::Paused).build();
    runtime.unwrap().block_on(async {
        let world = World::new(clock, case.seed);
        let end = timeout(FOR_EVER, drive(case, &world, checkpoint)).await;
        let ended = world.elapsed();

        let tasks = || Handle::current().metrics().num_alive_tasks();
        let left = || [tasks(), Arc::strong_count(&world) - 1, world.items_alive()];
        match clock {
            Clock::Paused => sleep(Duration::from_millis(1)).await,
            // A task that is never dropped ends the test as a hang.
            Clock::Real => {
                while left() != [0; 3] {
                    yield_now().await;
                }
            }
        }
        let (left, journal) = (left(), mem::take(&mut *world.journal()));
        Run {
            clock,
            end: end.unwrap_or(End::Hung),
            ended,
            journal,
            left,
        }
    })
}

async fn drive(case: &Case, world: &Arc<World>, checkpoint: &Path) -> End {
    let mut job = job(case, world);
    if case.resumes {
        job = job.checkpoint(Checkpoint::new(checkpoint).every(world.span(2_000)));
    }
    let signal = async |at| {
        world.wait(at).await;
        let journal = &mut *world.journal();
        journal.signalled = Some(world.now(journal));
    };
    match case.stop {
        Stop::Never => End::Returned(job.run().await),
        Stop::Signal { at, grace } => {
            End::Returned(job.run_until(signal(at), world.span(grace)).await)
        }
        Stop::Drop { at } => tokio::select! {
            biased;
            result = job.run() => End::Returned(result),
            () = signal(at) => End::Dropped,
        },
    }
}
