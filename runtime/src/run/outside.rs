//! Takes a run's options from a file and from the environment, and follows the file as it is saved.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use steadline_syntax::options::outside::{from_env, from_toml};
use tokio::task::spawn_blocking;
use tokio::time::sleep;

use super::control::Running;
use super::shared::Run;
use crate::options::{Defaults, Settings, Wanted};
use crate::sync::lock;

/// A text counts once two looks have found it, since an editor may empty a file before it writes.
const INTERVAL: Duration = Duration::from_millis(500);
const LONGEST: u64 = 1 << 20;

#[derive(Default)]
pub(crate) struct Outside {
    pub(crate) file: Option<PathBuf>,
    pub(crate) prefix: Option<String>,
    variables: Vec<(String, String)>,
    /// For each node, what the program has set.
    own: Vec<Wanted>,
    /// The file's text that is in force, and what came of it.
    text: String,
    wanted: Vec<Wanted>,
    is_paused: bool,
}

fn read(path: &Path) -> Result<String, String> {
    let text = fs::metadata(path).and_then(|it| match it.is_file() && it.len() <= LONGEST {
        true => fs::read_to_string(path),
        false => Err(std::io::Error::other("it must be a file of at most 1 MiB")),
    });
    text.map_err(|error| {
        format!(
            "the options file {} cannot be read: {error}",
            path.display()
        )
    })
}

impl Outside {
    pub(super) fn and(&mut self, later: Self) {
        self.file = later.file.or(self.file.take());
        self.prefix = later.prefix.or(self.prefix.take());
    }

    /// Sets the options of a run that has yet to start.
    pub(super) fn apply(
        &mut self,
        mut nodes: Vec<(&str, &mut Settings)>,
        defaults: &Defaults,
    ) -> Result<(), String> {
        if let Some(prefix) = &self.prefix {
            let (prefix, all) = (format!("{prefix}__"), std::env::vars_os());
            let own = all.filter_map(|(name, value)| {
                let name = name.to_str()?.strip_prefix(&prefix)?.to_owned();
                Some((name, value.to_string_lossy().into_owned()))
            });
            self.variables = own.collect();
        } else if self.file.is_none() {
            return Ok(());
        }
        self.own = nodes.iter().map(|it| Wanted::by(it.1)).collect();
        self.text = self
            .file
            .as_deref()
            .map(read)
            .transpose()?
            .unwrap_or_default();
        (self.wanted, self.is_paused) = self.parse(&self.text, &mut nodes, defaults)?;
        for (((_, node), own), wanted) in nodes.into_iter().zip(&self.own).zip(&self.wanted) {
            node.options = wanted.options;
            node.set_limits(own.limits, wanted.limits);
            node.breaker.take_if(|_| wanted.sets_breaker);
        }
        Ok(())
    }

    fn parse(
        &self,
        text: &str,
        nodes: &mut [(&str, &mut Settings)],
        defaults: &Defaults,
    ) -> Result<(Vec<Wanted>, bool), String> {
        let targets = Vec::from_iter(nodes.iter().map(|it| (it.0, it.1.role.kind())));
        let name = self.file.clone().unwrap_or_default();
        let (mut all, is_paused) = from_toml(&name.to_string_lossy(), text, &targets)?;
        let prefix = self.prefix.as_deref().unwrap_or_default();
        all.extend(from_env(prefix, &self.variables, &targets)?);
        let each = nodes.iter_mut().zip(&self.own).enumerate();
        let wanted = each.map(|(place, ((_, node), own))| {
            own.with(
                all.iter().filter(|it| it.node == place).collect(),
                node,
                defaults,
            )
        });
        Ok((wanted.collect::<Result<_, _>>()?, is_paused))
    }

    pub(super) fn follow(mut self, run: &Arc<Run>, running: Arc<Running>) {
        let Some(path) = self.file.clone() else {
            return;
        };
        if self.is_paused {
            run.set_paused(true);
        }
        let (chores, run) = (&run.chores, run.clone());
        let (mut seen, mut reported) = (Ok(self.text.clone()), None);
        lock(chores).spawn(async move {
            loop {
                sleep(INTERVAL).await;
                let path = path.clone();
                let Ok(text) = spawn_blocking(move || read(&path)).await else {
                    return;
                };
                if std::mem::replace(&mut seen, text.clone()) == text {
                    let problem = text.and_then(|it| self.reload(it, &run, &running)).err();
                    if let Some(problem) = problem.as_ref().filter(|_| problem != reported) {
                        tracing::error!(target: "steadline", "the options stay as they were: {problem}");
                    }
                    reported = problem;
                }
            }
        });
    }

    /// Makes all the changes since the last text, or none. What a [`Control`](super::Control) has
    /// changed meanwhile stands, unless the text changes it too.
    fn reload(&mut self, text: String, run: &Run, running: &Running) -> Result<(), String> {
        if text == self.text {
            return Ok(());
        }
        let (nodes, defaults) = (&mut *lock(&running.nodes), &running.defaults);
        let mut settings = Vec::from_iter(nodes.iter_mut().map(|it| (&*it.name, &mut it.settings)));
        let (wanted, is_paused) = self.parse(&text, &mut settings, defaults)?;
        for is_checked in [false, true] {
            for ((node, old), new) in nodes.iter_mut().zip(&self.wanted).zip(&wanted) {
                if old.limits != new.limits {
                    let limits = node.limits().changed(old.limits, new.limits);
                    let config = node.check(limits, defaults);
                    let config = config.map_err(|it| format!("`{}`: {it}", node.name))?;
                    is_checked.then(|| node.set(limits, config));
                }
                if is_checked && format!("{:?}", old.options) != format!("{:?}", new.options) {
                    let node = &*node.name;
                    tracing::warn!(target: "steadline", node, "some of the new options apply only from the next run");
                }
            }
        }
        if is_paused != self.is_paused {
            run.set_paused(is_paused);
        }
        (self.text, self.wanted, self.is_paused) = (text, wanted, is_paused);
        run.wake_all();
        Ok(())
    }
}
