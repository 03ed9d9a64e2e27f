use std::collections::HashSet;

use syn::Expr;

use super::{Findings, Reach, Rule};
use crate::analysis::Analysis;
use crate::body::{Site, Style};
use steadline_syntax::tree::is_variant;
use steadline_syntax::{Diagnostic, Kind, Level};

pub(super) const RULE: Rule = Rule {
    name: "stringified_error",
    level: Level::Warning,
    reach: Reach::Function,
    summary: "An error turned into text, so that it can never be classified as transient.",
    explanation: "\
Steadline gives a failure its verdict by finding a type that it knows in the chain of causes. Text
has no causes, so a timeout that was formatted into a message is `Permanent`: it is not retried, the
breaker does not count it, and `skip` drops its item.

The rule looks only at the errors of I/O, in functions where a verdict changes what happens. It
leaves alone a result that is then marked, as with `.transient()`, and a node with a `classifier`.",
    bad: r#"#[transform]
async fn price(order: &Order, api: &Api) -> anyhow::Result<Price> {
    api.quote(order).await.map_err(|error| anyhow!("no quote: {error}"))
}"#,
    good: r#"#[transform]
async fn price(order: &Order, api: &Api) -> anyhow::Result<Price> {
    api.quote(order).await.context("no quote")
}"#,
    fix: None,
    check,
};

const FORMATTERS: &[&str] = &["format", "anyhow", "eyre", "bail", "format_err"];

fn check(analysis: &Analysis<'_>, findings: &mut Findings) {
    let classified = analysis.index.classified_types();
    for subject in analysis
        .nodes()
        .filter(|subject| subject.relies_on_verdicts())
    {
        let cost = match subject.node.kind {
            Kind::Sink => "an outage would be taken for bad items, and drain the input",
            _ => "a timeout or a dropped connection would not be retried",
        };
        for text in subject
            .body
            .sites()
            .filter_map(|site| stringified(site, &classified))
        {
            let diagnostic = Diagnostic::new(
                text.region(),
                "this turns the error into text, which is always `Permanent`",
            )
            .note(cost)
            .help(
                "keep the error as a cause, with `?` or `.context(\"…\")`, or mark the result \
                 with `.transient()`",
            );
            findings.add(subject, diagnostic);
        }
    }
}

/// The expression that formats the error which `handler` deals with.
fn stringified<'a>(handler: Site<'a>, classified: &HashSet<String>) -> Option<Site<'a>> {
    let (result, pattern, scope) = match handler.expr() {
        Expr::MethodCall(_) if handler.calls(&["map_err"]) && is_returned(handler) => {
            let closure = handler.argument(0)?;
            let Expr::Closure(syntax) = closure.expr() else {
                return None;
            };
            (handler.operand()?, syntax.inputs.first()?, closure)
        }
        Expr::Match(test) => {
            // An earlier arm with a guard may have dealt with the errors that can pass.
            let arm = test
                .arms
                .iter()
                .find(|arm| is_variant(&arm.pat, "Err"))
                .filter(|_| test.arms.len() == 2)?;
            let scope = handler.child(&arm.body)?;
            scope.subtree().any(Site::is_failure).then_some((
                handler.children().next()?,
                &arm.pat,
                scope,
            ))?
        }
        _ => return None,
    };
    if !result.does_io()
        || scope
            .subtree()
            .chain(handler.consumers())
            .any(Site::is_mark)
    {
        return None;
    }
    let error = handler.body.bound_by(pattern).next()?;
    let uses = scope.subtree().filter(|site| site.names(error));
    let texts: Option<Vec<_>> = uses
        .filter(|site| !is_logged(*site))
        .map(formatter)
        .collect();
    texts?
        .into_iter()
        .find(|text| !may_be_classified(*text, scope, classified))
}

fn is_returned(site: Site<'_>) -> bool {
    let end = site.chain_end();
    site.consumers()
        .any(|next| matches!(next.expr(), Expr::Try(_)))
        || end
            .parent()
            .map_or(end.following().next().is_none(), |parent| {
                matches!(parent.expr(), Expr::Return(_))
            })
}

fn is_logged(used: Site<'_>) -> bool {
    used.ancestors().chain([used]).any(Site::is_log)
}

/// `anyhow!(error)` keeps the error, where `anyhow!("{}", error)` does not.
fn formatter(used: Site<'_>) -> Option<Site<'_>> {
    let user = if used.variable().is_some() {
        used.parent()?
    } else {
        used
    };
    let formats = user.calls_as(Style::Macro, FORMATTERS) && user.argument(0) != Some(used);
    (formats || user.calls(&["to_string"])).then_some(user)
}

/// Whether the text goes into an error of the user's own, whose variant may carry the verdict.
fn may_be_classified(text: Site<'_>, scope: Site<'_>, classified: &HashSet<String>) -> bool {
    let index = text.body.index;
    let mut wrappers = text
        .ancestors()
        .take_while(|outer| Some(*outer) != scope.parent());
    wrappers.any(|wrapper| {
        let path = match (wrapper.expr(), wrapper.call()) {
            (Expr::Struct(_), _) => wrapper.ty().unwrap_or_default(),
            (Expr::Call(_), Some(call)) if !wrapper.calls(&["Err", "msg"]) => &call.path,
            _ => return false,
        };
        let owner = path.rsplit_once("::").map_or(path, |(owner, _)| owner);
        let definition = [path, owner]
            .into_iter()
            .find(|path| index.types.contains_key(*path));
        wrapper.target().is_some() || definition.is_none_or(|path| classified.contains(path))
    })
}
