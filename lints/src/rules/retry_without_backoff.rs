use super::{Findings, Reach, Rule};
use crate::analysis::Analysis;
use steadline_syntax::options::{Setting, Settings, Spec, Value};
use steadline_syntax::{Diagnostic, Edit, Level, Opt};

pub(super) const RULE: Rule = Rule {
    name: "retry_without_backoff",
    level: Level::Warning,
    reach: Reach::Function,
    audits: false,
    summary: "Several retries of I/O with no wait between them.",
    explanation: "\
With no backoff, all the attempts are spent within a few milliseconds. Few faults pass that quickly,
so the item fails anyway, and a service that is overloaded gets several times its load.

The rule leaves alone a single immediate retry, a node with a `rate_limit`, and a body that does
no I/O.",
    bad: r#"#[transform(item_retry(retries = 5, backoff = none))]
async fn price(order: &Order, api: &Api) -> anyhow::Result<Price> {
    api.quote(order).await
}"#,
    good: r#"#[transform(item_retry(retries = 5, backoff = exponential("200ms", max = "30s")))]
async fn price(order: &Order, api: &Api) -> anyhow::Result<Price> {
    api.quote(order).await
}"#,
    fix: Some("Writes the layer's default backoff."),
    check,
};

fn check(analysis: &Analysis<'_>, findings: &mut Findings) {
    for subject in analysis
        .nodes()
        .filter(|subject| !subject.node.options.mentions(Opt::RateLimit))
    {
        let options = &subject.node.options;
        let groups = options.iter().filter_map(|setting| match &setting.value {
            Value::Group(layer) => Some(layer),
            _ => None,
        });
        for backoff in groups
            .chain([options])
            .filter_map(missing_wait)
            .filter(|_| subject.calls_out())
        {
            let default = backoff.spec.default;
            let diagnostic = Diagnostic::new(
                backoff.region(),
                format!("`{}` is repeated with no wait", subject.name()),
            )
            .note(
                "every attempt is spent before a fault can pass, and adds to the load that may \
                 have caused it",
            )
            .help(format!("write `backoff = {default}`"))
            .fix([Edit::Replace(backoff.value_region, default.to_owned())]);
            findings.add(subject, diagnostic);
        }
    }
}

fn missing_wait(layer: &Settings) -> Option<&Setting> {
    let setting = layer.get(Opt::Backoff)?;
    let Value::Backoff(backoff) = &setting.value else {
        return None;
    };
    let is_zero = |first: &Spec| {
        let wait = backoff.parts.value(first.opt);
        matches!(wait, Some(Value::Duration(wait)) if wait.is_zero())
    };
    let repeats = layer
        .value(Opt::Retries)
        .or(layer.value(Opt::Restarts))
        .and_then(Value::count);
    (backoff.curve.parts().first().is_none_or(is_zero) && repeats.is_none_or(|repeats| repeats > 1))
        .then_some(setting)
}
