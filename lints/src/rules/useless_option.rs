use std::cell::LazyCell;

use super::{Findings, Reach, Rule};
use crate::analysis::{Analysis, Subject};
use crate::body::Site;
use steadline_syntax::options::{Setting, Settings, Value};
use steadline_syntax::{Diagnostic, Edit, Kind, Level, Opt};

pub(super) const RULE: Rule = Rule {
    name: "useless_option",
    level: Level::Warning,
    reach: Reach::Function,
    audits: false,
    summary: "An option that has no effect.",
    explanation: "\
An option that does nothing promises protection that is not there. The rule reports:

- `node_retry` on a transform or sink with no `#[setup]` parameter;
- `concurrency` on a plain `fn` with no `blocking`;
- `ordered` with no `concurrency`, which only the command reports;
- an edge's `timeout` that is longer than its `deadline`;
- `max_failures` where the first failure already fails the node;
- `backoff` or `jitter` beside `retries = 0`;
- `max_pause` without `when_open = pause`;
- `min_calls` or `sample` without `failure_rate`.

If the missing option is set at run time, set both there, or allow the rule.",
    bad: r#"#[transform(max_failures = 10)]
async fn price(order: &Order, api: &Api) -> anyhow::Result<Price> {
    api.quote(order).await
}"#,
    good: r#"#[transform(max_failures = 10, on_item_failure = dead_letter)]
async fn price(order: &Order, api: &Api) -> anyhow::Result<Price> {
    api.quote(order).await
}"#,
    fix: Some(
        "Removes the option, except for `ordered`, whose `concurrency` may be set at run time.",
    ),
    check,
};

fn check(analysis: &Analysis<'_>, findings: &mut Findings) {
    // Only the command can see that no code sets `concurrency` at run time.
    let is_never_concurrent = LazyCell::new(|| {
        let sets = |site: Site<'_>| site.name() == Opt::Concurrency.name();
        analysis.index.is_whole_crate && !analysis.steps_outside_nodes().any(sets)
    });
    for subject in analysis
        .nodes()
        .filter(|subject| subject.node.function.supported)
    {
        let options = &subject.node.options;
        let is_serial = options.mentions(Opt::Ordered)
            && !options.mentions(Opt::Concurrency)
            && *is_never_concurrent;
        check_group(subject, options, is_serial, findings);
    }
}

fn check_group(subject: Subject<'_>, group: &Settings, is_serial: bool, findings: &mut Findings) {
    for setting in group.iter().filter(|setting| !setting.value.is_word("off")) {
        let name = setting.spec.name;
        if let Some((why, remedy)) = uselessness(subject, group, setting, is_serial) {
            let diagnostic =
                Diagnostic::new(setting.region(), format!("`{name}` has no effect here"))
                    .note(why)
                    .help(format!("{remedy}, or remove `{name}`"))
                    .fix(
                        (setting.spec.opt != Opt::Ordered)
                            .then(|| Edit::RemoveOption(setting.region())),
                    );
            findings.add(subject, diagnostic);
        } else if let Value::Group(parts) = &setting.value {
            check_group(subject, parts, is_serial, findings);
        }
    }
}

/// Why the setting does nothing, and what would give it an effect.
fn uselessness(
    subject: Subject<'_>,
    group: &Settings,
    setting: &Setting,
    is_serial: bool,
) -> Option<(&'static str, &'static str)> {
    let is_or_defaults_to = |name: Opt, word| {
        group
            .value(name)
            .map_or(!group.mentions(name), |value| value.is_word(word))
    };
    Some(match setting.spec.opt {
        Opt::NodeRetry
            if subject.node.kind != Kind::Source && !subject.node.function.has_setup() =>
        {
            (
                "it repeats the opening of `#[setup]` resources, and this node has none",
                match subject.node.kind {
                    Kind::Transform => "use `item_retry` to repeat a failed call",
                    _ => "use an `#[edge]` to repeat a failed write",
                },
            )
        }
        Opt::Concurrency
            if !subject.node.function.is_async()
                && !group.mentions(Opt::Blocking)
                && setting.value.count() != Some(1) =>
        {
            (
                "a plain `fn` runs on the node's own task, so its calls cannot overlap",
                "add `blocking` to run them on other threads",
            )
        }
        Opt::Ordered if is_serial => (
            "with one call at a time, no result can overtake another",
            "add `concurrency = 32`",
        ),
        Opt::MaxFailures
            if is_or_defaults_to(Opt::OnItemFailure, "fail") && !group.mentions(Opt::Policy) =>
        {
            (
                "it limits skips and dead letters, and here the first failed item fails the node",
                "add `on_item_failure = dead_letter`",
            )
        }
        Opt::Backoff | Opt::Jitter
            if group.value(Opt::Retries).and_then(Value::count) == Some(0) =>
        {
            (
                "with `retries = 0` there is nothing to wait for",
                "raise `retries`",
            )
        }
        Opt::MaxPause if is_or_defaults_to(Opt::WhenOpen, "fail") => (
            "this breaker fails the node when it opens, and never pauses",
            "add `when_open = pause`",
        ),
        Opt::MinCalls | Opt::Sample if !group.mentions(Opt::FailureRate) => (
            "this breaker counts only failures in a row",
            "add `failure_rate = 0.5`",
        ),
        Opt::Timeout if matches!((&setting.value, group.value(Opt::Deadline)), (Value::Duration(timeout), Some(Value::Duration(deadline))) if timeout > deadline) => {
            (
                "the `deadline` for the whole call ends the first attempt sooner",
                "make it shorter than the `deadline`",
            )
        }
        _ => return None,
    })
}
