use super::{Findings, Reach, Rule};
use crate::analysis::{Analysis, Subject};
use steadline_syntax::options::Value;
use steadline_syntax::{Diagnostic, Kind, Level, Opt};

pub(super) const RULE: Rule = Rule {
    name: "skip_hides_outage",
    level: Level::Warning,
    reach: Reach::Function,
    audits: false,
    summary: "A transform that skips failed items, and cannot tell a bad item from an outage.",
    explanation: "\
`on_item_failure = skip` is meant for bad items. While a service is down, every item runs out of
retries and is skipped as well. If the service is back before `max_failures` is reached, the run
succeeds, with a hole in its output that nothing can fill.

A `circuit_breaker` tells the two apart, and `dead_letter` keeps what fails. The rule leaves alone
a transform that does no I/O, and one whose own `max_failures` says what loss is acceptable.",
    bad: r#"#[transform(on_item_failure = skip)]
async fn price(order: &Order, api: &Api) -> anyhow::Result<Price> {
    api.quote(order).await
}"#,
    good: r#"#[transform(on_item_failure = skip, circuit_breaker(when_open = pause))]
async fn price(order: &Order, api: &Api) -> anyhow::Result<Price> {
    api.quote(order).await
}"#,
    fix: None,
    check,
};

fn check(analysis: &Analysis<'_>, findings: &mut Findings) {
    for subject in analysis
        .nodes()
        .filter(|subject| subject.node.kind == Kind::Transform)
    {
        let options = &subject.node.options;
        let Some(skip) = options
            .get(Opt::OnItemFailure)
            .filter(|action| action.value.is_word("skip"))
        else {
            continue;
        };
        if options.may_be_on(Opt::CircuitBreaker)
            || options.mentions(Opt::Policy)
            || !subject.calls_out()
        {
            continue;
        }
        if let Some(loss) = unchosen_loss(subject) {
            let diagnostic = Diagnostic::new(
                skip.region(),
                format!("in an outage, `{}` would skip {loss}", subject.name()),
            )
            .note(
                "an item that runs out of retries is skipped just as a bad one is, and the run \
                 can still succeed",
            )
            .help(
                "add `circuit_breaker(when_open = pause)`, use `dead_letter`, or set \
                 `max_failures` to the loss that you accept",
            );
            findings.add(subject, diagnostic);
        }
    }
}

fn unchosen_loss(subject: Subject<'_>) -> Option<String> {
    let limit = |part| {
        subject
            .node
            .effective_part(Opt::MaxFailures, part)
            .filter(|limit| !limit.is_off())
    };
    match (limit(Opt::Total), limit(Opt::InARow)) {
        (None, None) => Some("every item".to_owned()),
        (None, Some(Value::Count(items))) if !subject.node.options.mentions(Opt::MaxFailures) => {
            Some(format!("up to {items} good items in a row"))
        }
        _ => None,
    }
}
