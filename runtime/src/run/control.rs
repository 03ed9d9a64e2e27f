//! Changes a run while it runs: its limits, and whether it is paused.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};
use std::{error, fmt};

use super::shared::Run;
use crate::options::{Concurrency, Config, Defaults, Limits, Settings};
use crate::resilience::{Quota, Rate};
use crate::sync::{Mutex, lock};

/// Changes a job's limits while it runs, and pauses it. From [`Job::control`](crate::Job::control).
///
/// ```
/// use steadline::{Pipeline, Rate, sink};
///
/// #[sink(rate_limit = "1/m")]
/// async fn show(item: u32) {
///     println!("{item}");
/// }
///
/// # #[tokio::main(flavor = "current_thread", start_paused = true)]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let mut job = Pipeline::iter(0..100).to(show());
/// let control = job.control();
/// let run = tokio::spawn(job.run());
/// tokio::time::sleep(std::time::Duration::from_secs(1)).await;
/// control.rate_limit("show", Rate::per_second(50))?;
/// assert!(run.await??.elapsed().as_secs() < 5);
/// # Ok(())
/// # }
/// ```
#[derive(Clone, Default)]
pub struct Control(Arc<Mutex<Handle>>);

#[derive(Default)]
struct Handle {
    starts_paused: bool,
    running: Option<Arc<Running>>,
}

/// Why a [`Control`] has changed nothing.
#[derive(Debug, Clone)]
pub struct ControlError(String);

/// A run, with what is needed to check a change as its start checked the options.
pub(super) struct Running {
    pub(super) run: Weak<Run>,
    pub(super) defaults: Defaults,
    pub(super) nodes: Mutex<Vec<Controlled>>,
}

pub(super) struct Controlled {
    pub(super) name: Arc<str>,
    pub(super) settings: Settings,
    pub(super) config: Arc<Config>,
}

impl Control {
    /// Starts no more calls of a transform or a sink. Those in flight end, and dead letters are still
    /// written. The time counts towards no `deadline` or `max_pause`.
    ///
    /// A pause holds even through a shutdown, whose grace then runs out. It can precede the run.
    pub fn pause(&self) {
        self.set_paused(true);
    }

    /// Ends a [pause](Self::pause).
    pub fn resume(&self) {
        self.set_paused(false);
    }

    /// Sets how many calls a node may have in flight. None that has begun is cut off.
    pub fn concurrency(
        &self,
        node: &str,
        calls: impl Into<Concurrency>,
    ) -> Result<(), ControlError> {
        self.change(node, |it| it.concurrency = calls.into())
    }

    /// Sets a node's rate limit, or lifts it with `None`. A limiter that it shares changes for all.
    pub fn rate_limit(
        &self,
        node: &str,
        rate: impl Into<Option<Rate>>,
    ) -> Result<(), ControlError> {
        self.change(node, |it| it.rate = rate.into())
    }

    /// Gives a node's quota each limit that `limits` has. What has been spent still counts.
    pub fn quota(&self, node: &str, limits: &Quota) -> Result<(), ControlError> {
        self.change(node, |it| {
            let with = |quota| Limits { quota, ..*it };
            *it = it.changed(with(Default::default()), with(limits.limits()));
        })
    }

    fn set_paused(&self, is_paused: bool) {
        let handle = &mut *lock(&self.0);
        handle.starts_paused = is_paused;
        let run = handle.running.as_ref().and_then(|it| it.run.upgrade());
        run.inspect(|run| run.set_paused(is_paused));
    }

    fn change(&self, name: &str, change: impl FnOnce(&mut Limits)) -> Result<(), ControlError> {
        let running = lock(&self.0).running.clone();
        let (run, running) = (running.and_then(|it| Some((it.run.upgrade()?, it))))
            .ok_or_else(|| ControlError("the job is not running".to_owned()))?;
        let nodes = &mut *lock(&running.nodes);
        let Some(node) = nodes.iter_mut().find(|it| *it.name == *name) else {
            let names = Vec::from_iter(nodes.iter().map(|it| &*it.name)).join("`, `");
            let problem = format!("the job has no node `{name}`; it has `{names}`");
            return Err(ControlError(problem));
        };
        let mut limits = node.limits();
        change(&mut limits);
        let checked = node.check(limits, &running.defaults);
        let config = checked.map_err(|problem| ControlError(format!("`{name}`: {problem}")))?;
        node.set(limits, config);
        run.wake_all();
        Ok(())
    }

    pub(super) fn attach(&self, run: &Run, running: &Arc<Running>) {
        let handle = &mut *lock(&self.0);
        handle.running = Some(running.clone());
        if handle.starts_paused {
            run.set_paused(true);
        }
    }
}

impl Controlled {
    /// The node's present limits. Another node may have changed a limiter or a quota that the two share.
    pub(super) fn limits(&self) -> Limits {
        let rate = self.config.gate.limiter.as_ref().and_then(|it| it.rate());
        Limits {
            rate,
            ..self.settings.limits()
        }
    }

    pub(super) fn check(
        &mut self,
        new: Limits,
        defaults: &Defaults,
    ) -> Result<Config, &'static str> {
        if self.config.gate.limiter.is_none() {
            return Err("only a transform or a sink has limits");
        }
        let config = self.settings.trying(self.settings.options, new, defaults)?;
        match config.concurrency == 1 || self.config.live.can_fork.load(Relaxed) {
            true => Ok(config),
            false => {
                Err("`concurrency` must be 1 unless the node is set up, and implements `fork`")
            }
        }
    }

    /// `config` is what [`check`](Self::check) has given for `new`.
    pub(super) fn set(&mut self, new: Limits, config: Config) {
        self.settings.limiter.clone_from(&self.config.gate.limiter);
        self.settings.set_limits(self.limits(), new);
        if new.concurrency.auto {
            // The number is found from the calls' times, which only those that take turns have.
            self.config.gate.limiter.iter().for_each(|it| it.activate());
        }
        self.config.live.set(config.live);
        tracing::info!(target: "steadline", node = &*self.name, "limits changed to {new}");
    }
}

impl fmt::Debug for Control {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Control").finish_non_exhaustive()
    }
}

impl fmt::Display for ControlError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl error::Error for ControlError {}
