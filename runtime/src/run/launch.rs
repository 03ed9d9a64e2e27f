//! Checks a plan, and prepares its run. Nothing has been read or opened when this refuses one.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::checkpoint::{self, Outline};
use super::control::{Controlled, Running};
use super::counters::{Gauges, NodeGauges};
use super::env::GUARDED;
use super::keyed::Keyed;
use super::plan::unique_names;
use super::quotas::Account;
use super::shared::Run;
use super::watchers::Watcher;
use super::{
    BoxFuture, Closer, Journal, NodeEnv, NodeError, NodePlan, NodeReport, Plan, Report, RunError,
    RunErrorKind,
};
use crate::identity::Identity;
use crate::options::Role;
use crate::resilience::{NodeScope, Relay, Scope};
use crate::sync::{Mutex, lock};

pub(super) struct Launch {
    pub(super) run: Arc<Run>,
    pub(super) tasks: Vec<(Arc<NodeEnv>, BoxFuture<Option<Closer>>)>,
    pub(super) gauges: Gauges,
    pub(super) watchers: Vec<Watcher>,
}

pub(super) async fn launch(plan: Plan, relay: &Relay) -> Result<Launch, RunError> {
    let (mut plan, unconnected) = plan.gather();
    let names = unique_names(plan.nodes.iter().map(|node| &*node.settings.name));
    let refuse = |name: &str, error| refusal(&names, name, error);
    if let Some(name) = unconnected {
        return Err(refuse(
            name,
            NodeError::invalid(
                "one of its branches is not part of this job, so its items would be lost; end every branch with a sink, and combine the jobs with `.and(..)`",
            ),
        ));
    }
    if let Some(problem) = plan.defaults.problem() {
        return Err(refuse("defaults", NodeError::invalid(problem)));
    }
    #[cfg(feature = "config")]
    {
        let nodes = names.iter().zip(&mut plan.nodes);
        let nodes = nodes.map(|(name, node)| (&**name, &mut node.settings));
        let applied = plan.outside.apply(nodes.collect(), &plan.defaults);
        applied.map_err(|problem| refuse(super::error::OUTSIDE, NodeError::invalid(problem)))?;
    }
    let mut configs = Vec::with_capacity(names.len());
    for (node, name) in plan.nodes.iter().zip(&names) {
        if plan.checkpoint.is_some() && node.settings.lacks_positions {
            return Err(refuse(name, NodeError::invalid(checkpoint::NO_POSITIONS)));
        }
        let config = node.settings.resolve(&plan.defaults);
        configs.push(config.map_err(|problem| refuse(name, NodeError::invalid(problem)))?);
    }
    if plan.checkpoint.is_some() && plan.store.is_some() {
        let problem = "a job's checkpoint is its store too; leave out `.store(..)`";
        return Err(refuse(checkpoint::NAME, NodeError::invalid(problem)));
    }
    let (opener, resume) = plan.checkpoint.unzip();
    let resume = resume.map(|open| (open, outline(&plan.nodes, &names)));
    let quotas = configs.iter().zip(&names);
    let mut accounts =
        Account::all(quotas.filter_map(|(it, name)| Some((it.gate.quota.as_ref()?, &**name))));
    let (mut checkpoint, mut journal) = (None, None);
    if let Some(opener) = opener.or(plan.store) {
        let roles = [Role::Source, Role::Transform, Role::Sink];
        let keyed = keyed(&plan.nodes, &names, &roles);
        let opened = async {
            let store = Arc::new(opener.open(resume.is_some()).await?);
            if let Some((open, outline)) = resume {
                checkpoint = Some(open(store.clone(), outline).await?);
            }
            let journal =
                Journal::open(store, checkpoint.as_ref().map(|it| it.found()), &names).await?;
            if journal.is_shared() {
                journal.check_keys(&keyed).await?;
            }
            for account in &mut accounts {
                account.update(&journal).await?;
            }
            Ok(journal)
        };
        let error = |failure| NodeError::new(RunErrorKind::Checkpoint, failure);
        journal = Some(
            opened
                .await
                .map_err(|it| refuse(checkpoint::NAME, error(it)))?,
        );
    }

    let found = checkpoint.as_ref().map(|it| it.found()).unwrap_or_default();
    // The sources of a finished job still get to say that their input has changed.
    let runs = |node: &NodePlan| !found.finished || node.settings.role == Role::Source;
    let count = plan.nodes.iter().filter(|node| runs(node)).count();
    let mut run = Run::new(count, plan.seed, plan.observer, checkpoint);
    (run.journal, run.accounts) = (journal, accounts.into());
    run.is_controlled = !plan.controls.is_empty();
    let graph = plan.nodes.iter_mut();
    run.graph = graph
        .map(|it| (it.number, std::mem::take(&mut it.inputs)))
        .collect();
    let run = Arc::new(run);

    let (mut tasks, mut nodes) = (Vec::with_capacity(count), Vec::with_capacity(names.len()));
    let mut controlled = Vec::new();
    for ((node, config), name) in plan.nodes.into_iter().zip(configs).zip(names) {
        let (identity, config) = (Identity::from(&*name), Arc::new(config));
        let edges = Arc::new(NodeScope {
            name: Some(name.clone()),
            is_source: config.role == Role::Source,
            recent: plan.is_measured.then(Default::default),
            seed: run.seed.map(|seed| seed.and(identity)),
            limiter: config.gate.limiter.clone(),
            quota: config.gate.quota.clone(),
            max_wait: (config.role != Role::Transform).then_some(config.item_retry.max_wait),
            ..NodeScope::default()
        });
        nodes.push(NodeGauges {
            name: name.clone(),
            role: config.role,
            counters: node.counters.clone(),
            breaker: config.gate.breaker.clone(),
            edges: edges.clone(),
            letters: node.letters.clone(),
        });
        let is_left_out = !runs(&node);
        controlled.extend(run.is_controlled.then(|| Controlled {
            name: name.clone(),
            settings: node.settings,
            config: config.clone(),
        }));
        if is_left_out {
            node.counters.end(std::time::Duration::ZERO);
            continue;
        }
        // A run inside a call makes its writes under that call's intent.
        let intent = Scope::intent().filter(|_| !config.at_least_once);
        let is_guarded = run.journal.is_some() || (intent.is_some() && config.writes_once());
        let env = Arc::new(NodeEnv {
            care: (u8::from(config.may_need_journal && is_guarded) * GUARDED).into(),
            sifted: Default::default(),
            has_written: Default::default(),
            name,
            identity,
            number: node.number,
            config,
            counters: node.counters,
            scope: Scope {
                node: edges,
                writes: relay.tally.clone(),
                is_spawned: false,
                spawned_for: None,
                intent,
            },
            run: run.clone(),
        });
        lock(&run.nodes).push(Arc::downgrade(&env));
        tasks.extend((node.start)(env.clone()).map(|task| (env, task)));
    }
    if run.is_controlled {
        let running = Arc::new(Running {
            run: Arc::downgrade(&run),
            defaults: plan.defaults,
            nodes: Mutex::new(controlled),
        });
        (plan.controls.iter()).for_each(|it| it.attach(&run, &running));
        #[cfg(feature = "config")]
        plan.outside.follow(&run, running);
    }
    let gauges = Gauges {
        nodes: nodes.into(),
        started: run.started,
        resumed: (found.read_all || found.items > 0).then_some(found.items),
    };
    for monitor in plan.monitors {
        _ = monitor.set(gauges.clone());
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
        keyed: keyed(nodes, names, &[Role::Transform, Role::Sink]),
        sources: named(Role::Source).count(),
        stateful: stateful.is_some(),
        obscured,
    }
}

fn keyed(nodes: &[NodePlan], names: &[Arc<str>], roles: &[Role]) -> Keyed {
    let (mut steps, mut keyed) = (BTreeMap::<_, String>::new(), BTreeMap::new());
    for (node, name) in nodes.iter().zip(names) {
        let inputs = node.inputs.iter().filter_map(|input| steps.get(input));
        let mut before = String::from_iter(inputs.map(String::as_str));
        if node.settings.renames_items {
            before += &format!(".{}()", node.settings.name);
        } else if roles.contains(&node.settings.role) {
            keyed.insert(name.to_string(), before.clone());
        }
        steps.insert(node.number, before);
    }
    keyed
}

fn refusal(names: &[Arc<str>], name: &str, error: NodeError) -> RunError {
    let row = |name: &Arc<str>| NodeReport {
        name: name.to_string(),
        ..NodeReport::default()
    };
    let report = Report {
        nodes: names.iter().map(row).collect(),
        ..Report::default()
    };
    RunError::new(name.into(), error, None, report)
}
