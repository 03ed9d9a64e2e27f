//! Checks a plan, and prepares its run. Nothing has been read or opened when this refuses one.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::gauges::{Gauges, NodeGauges};
use super::journal::{self, Outline};
use super::plan::{Watcher, unique_names};
use super::task::Closer;
use super::{BoxFuture, Env, NodePlan, Plan, Run};
use crate::error::{Halt, RunError, RunErrorKind};
use crate::identity::Identity;
use crate::options::Role;
use crate::report::{NodeReport, Report};

pub(super) struct Launch {
    pub(super) run: Arc<Run>,
    pub(super) tasks: Vec<(Arc<Env>, BoxFuture<Option<Closer>>)>,
    pub(super) gauges: Gauges,
    pub(super) watchers: Vec<Watcher>,
}

pub(super) async fn launch(plan: Plan) -> Result<Launch, RunError> {
    let (plan, unconnected) = plan.gather();
    let names = unique_names(plan.nodes.iter().map(|node| &*node.settings.name));
    let refuse = |name: &str, halt| refusal(&names, name, halt);
    if let Some(name) = unconnected {
        return Err(refuse(
            name,
            Halt::invalid(
                "one of its branches is not part of this job, so its items would be lost; end every branch with a sink, and combine the jobs with `.and(..)`",
            ),
        ));
    }
    if let Some(problem) = plan.defaults.problem() {
        return Err(refuse("defaults", Halt::invalid(problem)));
    }
    let mut configs = Vec::with_capacity(names.len());
    for (node, name) in plan.nodes.iter().zip(&names) {
        if plan.journal.is_some() && node.settings.lacks_positions {
            return Err(refuse(name, Halt::invalid(journal::NO_POSITIONS)));
        }
        let config = node.settings.resolve(&plan.defaults);
        configs.push(config.map_err(|problem| refuse(name, Halt::invalid(problem)))?);
    }
    let journal = match plan.journal {
        None => None,
        Some(open) => Some(
            open(outline(&plan.nodes, &names))
                .await
                .map_err(|failure| {
                    refuse(journal::NAME, Halt::new(RunErrorKind::Checkpoint, failure))
                })?,
        ),
    };

    // The sources of a finished job still get to say that their input has changed.
    let finished = journal.as_ref().is_some_and(|it| it.is_finished());
    let runs = |node: &NodePlan| !finished || node.settings.role == Role::Source;
    let resumed = journal
        .as_ref()
        .filter(|it| it.has_read_all() || it.items_done() > 0);
    let resumed = resumed.map(|journal| journal.items_done());
    let count = plan.nodes.iter().filter(|node| runs(node)).count();
    let run = Arc::new(Run::new(count, plan.seed, plan.observer, journal));

    let (mut tasks, mut nodes) = (Vec::with_capacity(count), Vec::with_capacity(names.len()));
    for ((node, config), name) in plan.nodes.into_iter().zip(configs).zip(names) {
        nodes.push(NodeGauges {
            name: name.clone(),
            role: config.role,
            counters: node.counters.clone(),
            letters: node.letters.clone(),
        });
        if !runs(&node) {
            node.counters.end(std::time::Duration::ZERO);
            continue;
        }
        let env = Arc::new(Env {
            identity: Identity::from(&*name),
            name,
            config,
            counters: node.counters,
            run: run.clone(),
        });
        tasks.push((env.clone(), (node.start)(env)));
    }
    let gauges = Gauges {
        nodes: nodes.into(),
        started: run.started,
        resumed,
    };
    for monitor in plan.monitors {
        monitor.attach(gauges.clone());
    }
    let watchers = plan.watchers;
    Ok(Launch {
        run,
        tasks,
        gauges,
        watchers,
    })
}

fn outline(nodes: &[NodePlan], names: &[Arc<str>]) -> Outline {
    let named = |role| {
        let nodes = nodes.iter().zip(names);
        nodes
            .filter(move |(node, _)| node.settings.role == role)
            .map(|(_, name)| name.to_string())
    };
    let mut ends: Vec<_> = [Role::Source, Role::Stateful, Role::Sink]
        .into_iter()
        .flat_map(named)
        .collect();
    ends.sort();

    let mut all = nodes.iter().zip(names);
    let stateful =
        all.find_map(|(node, name)| (node.settings.role == Role::Stateful).then_some(name));
    let (mut batched_by, mut obscured) = (BTreeMap::new(), Vec::new());
    for (node, name) in nodes.iter().zip(names) {
        let upstream = (node.inputs.iter()).find_map(|input| batched_by.get(input).copied());
        let batches = node.settings.role == Role::Step && node.settings.options.batch > 1;
        batched_by.extend((upstream.or(batches.then_some(name))).map(|it| (node.number, it)));
        obscured.extend((stateful.or(upstream)).map(|cause| (name.clone(), cause.clone())));
    }
    Outline {
        ends,
        sources: named(Role::Source).count(),
        stateful: stateful.is_some(),
        obscured,
    }
}

fn refusal(names: &[Arc<str>], name: &str, halt: Halt) -> RunError {
    let row = |name: &Arc<str>| NodeReport {
        name: name.to_string(),
        ..NodeReport::default()
    };
    let report = Report {
        nodes: names.iter().map(row).collect(),
        ..Report::default()
    };
    RunError::new(name.into(), halt, None, report)
}
