//! Seeing what a run is doing while it runs.

#[cfg(any(feature = "metrics", feature = "serve"))]
mod measures;
#[cfg(feature = "metrics")]
mod metrics;
#[cfg(feature = "progress")]
mod progress;
#[cfg(feature = "serve")]
mod serve;
#[cfg(any(feature = "metrics", feature = "serve"))]
mod vitals;

use std::fmt;
use std::sync::{Arc, OnceLock};

#[cfg(feature = "serve")]
pub use self::serve::Server;
use crate::pipeline::Job;
use crate::run::{Gauges, Report};

/// A view of a run from outside, from [`Job::monitor`]. Looking costs the run nothing.
#[derive(Clone, Default)]
pub struct Monitor(Arc<OnceLock<Gauges>>);

impl Monitor {
    /// The counts and each node's [state](crate::NodeReport::state) now. It has no nodes before the
    /// run starts.
    pub fn report(&self) -> Report {
        self.0.get().map(Gauges::report).unwrap_or_default()
    }
}

impl fmt::Debug for Monitor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Monitor").field(&self.report()).finish()
    }
}

impl Job {
    /// A handle that shows this job's counts and states while it runs, and afterwards.
    pub fn monitor(&mut self) -> Monitor {
        let monitor = Monitor::default();
        self.plan.monitors.push(monitor.0.clone());
        monitor
    }
}
