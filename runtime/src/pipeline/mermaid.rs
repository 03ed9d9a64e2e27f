//! Draws a pipeline as a Mermaid flowchart.

use std::collections::HashSet;
use std::fmt::Write;

use super::{Job, Pipeline};
use crate::options::{Config, Defaults, FailureAction, Role};
use crate::run::{Plan, unique_names};

impl Job {
    /// The job as a [Mermaid](https://mermaid.js.org) flowchart, with each node's effective options.
    pub fn mermaid(&self) -> String {
        draw(&self.plan)
    }
}

impl<T> Pipeline<T> {
    /// The pipeline so far as a Mermaid flowchart; see [`Job::mermaid`].
    pub fn mermaid(&self) -> String {
        draw(&self.plan)
    }
}

struct Drawn {
    number: u64,
    inputs: Vec<u64>,
    name: String,
    role: Role,
    policy: Vec<String>,
}

fn draw(plan: &Plan) -> String {
    let mut defaults = Defaults::new();
    plan.visit(&mut HashSet::new(), &mut |plan| {
        defaults = plan.defaults.clone().over(&defaults);
    });
    let mut nodes = Vec::new();
    plan.visit(&mut HashSet::new(), &mut |plan| {
        nodes.extend(plan.nodes.iter().map(|node| Drawn {
            number: node.number,
            inputs: node.inputs.clone(),
            name: node.settings.name.to_string(),
            role: node.settings.role,
            policy: match node.settings.resolve(&defaults) {
                Ok(config) => describe(&config),
                Err(problem) => vec![problem.to_owned()],
            },
        }));
    });
    nodes.sort_by_key(|node| node.number);

    let mut chart = String::from("flowchart LR\n");
    let names = unique_names(nodes.iter().map(|node| &*node.name));
    for (place, (node, name)) in nodes.iter().zip(names).enumerate() {
        let lines = node
            .policy
            .iter()
            .map(|line| format!("<br>{}", escape(line)));
        let label = format!("\"<b>{}</b>{}\"", escape(&name), lines.collect::<String>());
        let (shape, arrow) = match node.role {
            Role::Source => (format!("([{label}])"), "-->"),
            Role::Sink => (format!("[({label})]"), "-->"),
            Role::LetterSink => (format!("[({label})]"), "-. dead letters .->"),
            Role::Transform | Role::Step | Role::Stateful => (format!("[{label}]"), "-->"),
        };
        _ = writeln!(chart, "    n{place}{shape}");
        for input in &node.inputs {
            let from = nodes.partition_point(|node| node.number < *input);
            _ = writeln!(chart, "    n{from} {arrow} n{place}");
        }
    }
    chart
}

fn describe(config: &Config) -> Vec<String> {
    let mut lines = Vec::new();
    let mut line = |shown: bool, text: String| lines.extend(shown.then_some(text));
    for (layer, schedule) in [
        ("item retry", &config.item_retry),
        ("node restart", &config.node_restart),
        ("node retry", &config.node_retry),
    ] {
        line(
            schedule.repeats > 0,
            format!("{layer} {}", schedule.repeats),
        );
    }
    if let Some(breaker) = config.gate.breaker.as_ref().map(|it| it.options()) {
        let action = if breaker.pauses() { "pauses" } else { "fails" };
        line(true, format!("breaker {action} after {}", breaker.failures));
    }
    if let Some(timeout) = config.timeout {
        line(true, format!("timeout {timeout:?}"));
    }
    if let Some(rate) = config.gate.limiter.as_ref().and_then(|it| it.rate()) {
        line(true, format!("rate limit {rate}"));
    }
    let unordered = config.role == Role::Transform && !config.ordered;
    line(
        config.concurrency > 1,
        match config.auto_concurrency {
            true => format!("concurrency auto, at most {}", config.concurrency),
            false => format!("concurrency {}", config.concurrency),
        },
    );
    line(config.concurrency > 1 && unordered, "unordered".into());
    line(config.batch > 1, format!("batch {}", config.batch));
    line(config.split, "split".into());
    line(!config.idempotent, "not idempotent".into());
    line(
        config.on_item_failure == FailureAction::Skip,
        "skips failures".into(),
    );
    line(
        config.policy.is_some() && config.role != Role::Step,
        "own policy".into(),
    );
    lines
}

/// A name is text, so anything that Mermaid or HTML could act on is written as an entity.
fn escape(text: &str) -> String {
    let escape = |c: char| match c {
        _ if c.is_alphanumeric() || " _.,/-".contains(c) => c.to_string(),
        _ => format!("#{};", u32::from(c)),
    };
    text.chars().map(escape).collect()
}
