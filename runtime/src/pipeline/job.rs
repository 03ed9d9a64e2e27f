//! A pipeline that is complete, and the ways to run it.

use std::future::pending;
use std::time::Duration;

use crate::options::Defaults;
use crate::run::{BoxFuture, Control, Plan, Report, RunError, supervise};
use crate::store::{Opener, Store};

/// A pipeline that ends in a sink.
#[derive(Debug)]
#[must_use = "a job does nothing until `.run().await`"]
pub struct Job {
    pub(crate) plan: Plan,
}

impl Job {
    /// Sets options for every node.
    pub fn defaults(mut self, defaults: Defaults) -> Self {
        self.plan.defaults = defaults.over(&self.plan.defaults);
        self
    }

    /// Makes the jitter the same in every run.
    pub fn seed(mut self, seed: u64) -> Self {
        self.plan.seed = Some(seed);
        self
    }

    /// Gives a job that has no checkpoint a store for its journal, so that a message which is
    /// delivered again is not written or paid for again.
    ///
    /// ```no_run
    /// # fn job() -> steadline::Job { unimplemented!() }
    /// let job = job().store(steadline::store::Files::new("worker.store"));
    /// ```
    pub fn store(mut self, store: impl Store) -> Self {
        self.plan.store = Some(Opener::new(store));
        self
    }

    /// A handle that changes this job's limits while it runs, and pauses it.
    pub fn control(&mut self) -> Control {
        self.plan.controls.push_mut(Control::default()).clone()
    }

    /// Takes options from a TOML file, with a table for each node. They override the program's.
    ///
    /// ```toml
    /// paused = false
    ///
    /// [price]
    /// concurrency = 8
    /// item_retry.retries = 5
    /// ```
    ///
    /// A mistake in the file, or its absence, refuses the run. When it is saved during a run,
    /// `paused`, `concurrency`, `window`, `rate_limit` and `quota` apply within a second.
    #[cfg(feature = "config")]
    pub fn options_file(mut self, path: impl Into<std::path::PathBuf>) -> Self {
        self.plan.outside.file = Some(path.into());
        // It makes the same changes as a handle.
        self.control();
        self
    }

    /// Takes options from the variables `PREFIX__NODE__OPTION` and `PREFIX__NODE__OPTION__PART`,
    /// such as `ORDERS__PRICE__CONCURRENCY=8`. They override the program's and the
    /// [file's](Self::options_file).
    #[cfg(feature = "config")]
    pub fn options_env(mut self, prefix: impl Into<String>) -> Self {
        self.plan.outside.prefix = Some(prefix.into());
        self
    }

    /// Runs until the input ends or a node fails. Dropping the future ends every task.
    pub async fn run(self) -> Result<Report, RunError> {
        self.run_until(pending::<()>(), Duration::ZERO).await
    }

    /// As [`run`](Self::run), but when `signal` completes, stops reading, finishes what was read
    /// and returns within `grace`.
    ///
    /// If everything was finished, the result is `Ok` and [`Report::stopped`] is true. Otherwise the
    /// work is cut off, and the error's kind is [`OutOfGrace`](crate::RunErrorKind::OutOfGrace); a
    /// write that was cut off is reported as `Unknown`. The last tenth of the grace, or its last
    /// second if that is less, is kept for handing back tokens and closing resources.
    pub async fn run_until(self, signal: impl Future, grace: Duration) -> Result<Report, RunError> {
        supervise(self.plan, signal, grace).await
    }
}

/// `job.await` is `job.run().await`.
impl IntoFuture for Job {
    type Output = Result<Report, RunError>;
    type IntoFuture = BoxFuture<Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(self.run())
    }
}
