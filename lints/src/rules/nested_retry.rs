use steadline_syntax::{Diagnostic, Kind, Level, Related};

use super::{Findings, Reach, Rule};
use crate::analysis::{Analysis, Subject, Tracer};
use crate::body::Site;
use crate::patterns::retry::{
    ForeignRetry, Layered, Retries, foreign_retry, has_layers, layer, layered,
};

pub(super) const RULE: Rule = Rule {
    name: "nested_retry",
    level: Level::Warning,
    reach: Reach::Helpers,
    audits: true,
    summary: "A second layer of retries under item retry, or inside an edge.",
    explanation: "\
Layers of retries multiply. Four attempts around four attempts are sixteen calls to a service that
is already failing, and the breaker, the rate limit and the report see only four of them.

The rule knows the common retry libraries, and loops that go round again on `Err` and leave on `Ok`.
The command also finds a client that is set up elsewhere to retry, and passed in. A call to an
`#[edge]` from a node is not nested retry: when an edge runs out of attempts it says so in its error,
and item retry does not repeat it. Another library does.",
    bad: r#"#[transform]
async fn price(order: &Order, api: &Api) -> anyhow::Result<Price> {
    (|| api.quote(order)).retry(ExponentialBuilder::default()).await
}"#,
    good: r#"#[transform(item_retry = 5)]
async fn price(order: &Order, api: &Api) -> anyhow::Result<Price> {
    api.quote(order).await
}"#,
    fix: None,
    check,
};

fn check(analysis: &Analysis<'_>, findings: &mut Findings) {
    let tracer = Tracer::new(analysis, foreign_retry).only(Site::runs_inline);
    for subject in analysis.nodes().filter(|subject| subject.is_retried()) {
        for trace in tracer.in_node(subject) {
            findings.add(
                subject,
                explain(subject, trace.diagnostic(message(subject, trace.what))),
            );
        }
    }
    for Layered {
        subject,
        site,
        setup,
        retry,
    } in layered(analysis)
    {
        if subject.is_retried() {
            let mut diagnostic = Diagnostic::new(site.region(), message(subject, retry));
            diagnostic.related.push(Related {
                file: setup.body.function.file,
                region: setup.region(),
                label: "the client is set up to retry here".to_owned(),
            });
            findings.add_for(
                subject,
                site.body.function.file,
                explain(subject, diagnostic),
            );
        }
    }
    within_each_other(analysis, findings);
}

fn message(subject: Subject<'_>, inner: ForeignRetry) -> String {
    let outer = match subject.node.kind {
        Kind::Edge => "the edge's own retries",
        _ => "item retry",
    };
    format!(
        "{} retries under {outer}: {}",
        inner.name,
        total(subject.attempts(), inner.calls)
    )
}

fn total(outer: Option<u64>, inner: Option<u64>) -> String {
    match (outer, inner) {
        (Some(outer), Some(inner)) => {
            format!(
                "one failure can cost {outer} × {inner} = {} calls",
                outer.saturating_mul(inner)
            )
        }
        (Some(outer), None) => {
            format!("each of {outer} attempts runs all of the inner retries again")
        }
        (None, _) => "each attempt runs all of the inner retries again".to_owned(),
    }
}

fn explain(subject: Subject<'_>, diagnostic: Diagnostic) -> Diagnostic {
    let off = match subject.node.kind {
        Kind::Edge => "retries = 0",
        _ => "item_retry = off",
    };
    diagnostic
        .note("the breaker, the rate limit and the report see only the outer attempts")
        .help(format!("keep one layer: remove this one, or set `{off}`"))
}

/// Another library's retries around more of them, where Steadline itself repeats nothing.
fn within_each_other(analysis: &Analysis<'_>, findings: &mut Findings) {
    let inner = Tracer::new(analysis, |site| {
        let edge = site.node().and_then(|(id, _)| analysis.subject(id));
        if let Some(edge) = edge.filter(|it| it.node.kind == Kind::Edge && it.is_retried()) {
            return Some(ForeignRetry {
                name: "an edge",
                calls: edge.attempts(),
            });
        }
        if site.is_connector_call() {
            return Some(ForeignRetry {
                name: "Steadline's client",
                calls: None,
            });
        }
        let setups = || analysis.steps_outside_nodes().filter(|it| has_layers(*it));
        let is_layered = site.name() == "send" && has_layers(site);
        foreign_retry(site).or_else(|| is_layered.then(|| setups().find_map(layer))?)
    });
    let retries = Retries::new(analysis);
    findings.search(
        analysis,
        |subject| !subject.is_retried(),
        |site| {
            let (outer, operation) = retries.at(site)?;
            let inner = operation.into_iter().find_map(|step| inner.at(step))?;
            let total = total(outer.calls, inner.what.calls);
            let message = format!("{} retries under {}: {total}", inner.what.name, outer.name);
            Some(inner.diagnostic(message).help("keep one layer of retries"))
        },
    );
}
