use syn::Expr;

use super::{Findings, Reach, Rule};
use crate::analysis::Analysis;
use crate::body::Site;
use steadline_syntax::tree::show;
use steadline_syntax::{Diagnostic, Level};

pub(super) const RULE: Rule = Rule {
    name: "policy_ignores_limit",
    level: Level::Warning,
    reach: Reach::Crate,
    audits: false,
    summary: "A `Policy` that answers retry without looking at `can_retry`.",
    explanation: "\
A policy's answer overrides the node's options. One that never asks `can_retry()` repeats a failure
long after the configured count is spent, until the runtime stops it 100 repeats later.

The rule leaves alone a method that consults `default_decision()`, that counts attempts itself, or
that passes the failure on to other code.",
    bad: r#"impl Policy for Patient {
    async fn decide_item(&self, failure: &ItemFailure) -> ItemDecision {
        ItemDecision::RetryAfter(self.wait)
    }
}"#,
    good: r#"impl Policy for Patient {
    async fn decide_item(&self, failure: &ItemFailure) -> ItemDecision {
        if failure.can_retry() {
            ItemDecision::RetryAfter(self.wait)
        } else {
            failure.default_decision()
        }
    }
}"#,
    fix: None,
    check,
};

const DECISIONS: &[&str] = &["decide_item", "decide_restart", "decide_node"];
const REPEATS: &[&str] = &["Retry", "RetryAfter", "Restart", "RestartAfter"];
const LIMITS: &[&str] = &[
    "can_retry",
    "default_decision",
    "attempt",
    "attempts",
    "restarts",
];

fn check(analysis: &Analysis<'_>, findings: &mut Findings) {
    let index = analysis.index;
    for id in index.own() {
        let function = &index.functions[id];
        let is_decision = DECISIONS.iter().any(|name| function.sig.ident == name)
            && function
                .owner
                .is_some_and(|owner| index.implements(function.scope, owner, "Policy"));
        if !is_decision || analysis.body(id).sites().any(may_heed_limit) {
            continue;
        }
        if let Some(repeat) = analysis.body(id).sites().find(|site| is_repeat(*site)) {
            let message = format!(
                "`{}` answers `{}` without asking `can_retry()`",
                function.sig.ident,
                show(repeat.expr())
            );
            let diagnostic = Diagnostic::new(repeat.region(), message)
                .note(
                    "the node's own limit no longer applies, so a failure that lasts is repeated \
                     up to 100 more times",
                )
                .help(
                    "repeat only `if failure.can_retry()`, and otherwise return \
                     `failure.default_decision()`",
                );
            findings.add_to_crate(function.file, diagnostic);
        }
    }
}

fn is_repeat(site: Site<'_>) -> bool {
    let Expr::Path(variant) = site.expr() else {
        return false;
    };
    variant
        .path
        .segments
        .last()
        .is_some_and(|last| REPEATS.iter().any(|name| last.ident == name))
}

fn may_heed_limit(site: Site<'_>) -> bool {
    if !site
        .variables()
        .any(|variable| variable.parameter == Some(1))
    {
        return false;
    }
    match site
        .parent()
        .filter(|_| site.variable().is_some())
        .map(|parent| (parent, parent.expr()))
    {
        Some((parent, Expr::MethodCall(_))) if parent.operand() == Some(site) => {
            parent.calls(LIMITS)
        }
        Some((_, Expr::Field(field))) => LIMITS.contains(&show(&field.member).as_str()),
        _ => true,
    }
}
