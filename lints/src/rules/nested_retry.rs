use syn::{Expr, RangeLimits};

use super::{Findings, Reach, Rule};
use crate::analysis::{Analysis, Tracer};
use crate::body::{Site, Style};
use steadline_syntax::tree::{is_variant, last_name};
use steadline_syntax::{Kind, Level};

pub(super) const RULE: Rule = Rule {
    name: "nested_retry",
    level: Level::Warning,
    reach: Reach::Helpers,
    summary: "A second layer of retries under item retry, or inside an edge.",
    explanation: "\
Layers of retries multiply. Four attempts around four attempts are sixteen calls to a service that
is already failing, and the breaker, the rate limit and the report see only four of them.

The rule knows backon, tokio-retry, backoff, tryhard, again, reqwest-retry, tower's retry layer, and
loops that go round again on `Err` and leave on `Ok`. A call to an `#[edge]` is not nested retry:
when an edge runs out of attempts it says so in its error, and item retry does not repeat it.",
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

/// A layer of retries that Steadline knows nothing of.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(not(feature = "whole-crate"), allow(unreachable_pub))]
pub struct ForeignRetry {
    /// What does the retrying, such as "backon" or "a loop".
    pub name: &'static str,
    /// The most calls that it makes, if that can be read from the code.
    pub calls: Option<u64>,
}

const LIBRARIES: &[(&str, &[&str])] = &[
    (
        "tokio-retry",
        &[
            "tokio_retry::Retry::spawn",
            "tokio_retry::RetryIf::spawn",
            "tokio_retry::Retry::start",
            "tokio_retry::RetryIf::start",
            "tokio_retry2::Retry::spawn",
        ],
    ),
    (
        "backoff",
        &[
            "backoff::retry",
            "backoff::retry_notify",
            "backoff::future::retry",
            "backoff::future::retry_notify",
        ],
    ),
    ("tryhard", &["tryhard::retry_fn"]),
    ("again", &["again::retry", "again::retry_if"]),
    (
        "reqwest-retry",
        &["reqwest_retry::RetryTransientMiddleware::new_with_policy"],
    ),
    (
        "tower's retry layer",
        &[
            "tower::retry::RetryLayer::new",
            "tower::ServiceBuilder::retry",
        ],
    ),
];

/// Builder methods whose argument is a number of retries.
const LIMITS: &[&str] = &[
    "with_max_times",
    "take",
    "retries",
    "with_max_retries",
    "build_with_max_retries",
];

const BACKON_DEFAULT_RETRIES: u64 = 3;

fn check(analysis: &Analysis<'_>, findings: &mut Findings) {
    let tracer = Tracer::new(analysis, foreign_retry);
    for subject in analysis.nodes().filter(|subject| subject.is_retried()) {
        let (outer, off) = match subject.node.kind {
            Kind::Edge => ("the edge's own retries", "retries = 0"),
            _ => ("item retry", "item_retry = off"),
        };
        for trace in tracer.in_node(subject) {
            let total = match (subject.attempts(), trace.what.calls) {
                (Some(outer), Some(inner)) => format!(
                    "one failure can cost {outer} × {inner} = {} calls",
                    outer.saturating_mul(inner)
                ),
                (Some(outer), None) => {
                    format!("each of {outer} attempts runs all of the inner retries again")
                }
                (None, _) => "each attempt runs all of the inner retries again".to_owned(),
            };
            let diagnostic = (trace.diagnostic(format!(
                "{} retries under {outer}: {total}",
                trace.what.name
            )))
            .note("the breaker, the rate limit and the report see only the outer attempts")
            .help(format!("keep one layer: remove this one, or set `{off}`"));
            findings.add(subject, diagnostic);
        }
    }
}

pub(crate) fn foreign_retry(site: Site<'_>) -> Option<ForeignRetry> {
    library(site).or_else(|| retry_loop(site))
}

fn library(site: Site<'_>) -> Option<ForeignRetry> {
    let call = site.call()?;
    let known = LIBRARIES
        .iter()
        .find(|(_, paths)| call.is_any(paths))
        .map(|&(name, _)| name);
    let name = known.or_else(|| is_backon(site).then_some("backon"))?;

    let settings = site
        .arguments()
        .filter(|argument| !matches!(argument.expr(), Expr::Closure(_)));
    let settings = settings.map(|argument| argument.source().unwrap_or(argument));
    let steps: Vec<_> = settings
        .flat_map(Site::chain)
        .chain(site.consumers())
        .collect();
    let is_backon_default = || {
        name == "backon"
            && steps
                .iter()
                .any(|step| step.calls(&["default", "new"]) && is_backon_builder(*step))
            && !steps.iter().any(|step| step.calls(&["without_max_times"]))
    };
    let retries = match steps.iter().find(|step| step.calls(LIMITS)) {
        Some(limit) => limit.argument(0).and_then(count),
        None => is_backon_default().then_some(BACKON_DEFAULT_RETRIES),
    };
    (retries != Some(0)).then_some(ForeignRetry {
        name,
        calls: retries.map(|retries| retries + 1),
    })
}

fn is_backon(site: Site<'_>) -> bool {
    let is_closure = |receiver: Site<'_>| {
        matches!(
            receiver.source().unwrap_or(receiver).expr(),
            Expr::Closure(_)
        )
    };
    let has_builder = |argument: Site<'_>| {
        argument
            .source()
            .unwrap_or(argument)
            .subtree()
            .any(is_backon_builder)
    };
    site.calls_as(Style::Method, &["retry"])
        && (site.operand().is_some_and(is_closure) || site.argument(0).is_some_and(has_builder))
}

fn is_backon_builder(site: Site<'_>) -> bool {
    let builders = ["ExponentialBuilder", "ConstantBuilder", "FibonacciBuilder"];
    site.ty()
        .is_some_and(|ty| builders.contains(&last_name(ty)))
}

fn retry_loop(site: Site<'_>) -> Option<ForeignRetry> {
    let calls = match site.expr() {
        Expr::Loop(_) | Expr::While(_) => None,
        Expr::ForLoop(_) => site.children().next().and_then(iterations),
        _ => return None,
    };
    let own = |inner: &Site<'_>| inner.ancestors().find(|outer| is_loop(*outer)) == Some(site);
    let attempt = site.subtree().filter(own).find_map(retried_call)?;
    let tries_alternatives = match site.expr() {
        Expr::ForLoop(each) => site.body.bound_by(&each.pat).any(|variable| {
            attempt.subtree().any(|part| part.names(variable)) && !is_counter(&variable.name)
        }),
        Expr::While(each) => matches!(*each.cond, Expr::Let(_)),
        _ => false,
    };
    let is_paced = site.subtree().any(|inner| {
        inner.calls(&["sleep"]) || inner.variables().any(|variable| is_counter(&variable.name))
    });
    (!tries_alternatives && (is_paced || calls.is_some()) && calls != Some(1)).then_some(
        ForeignRetry {
            name: "a loop",
            calls,
        },
    )
}

/// The call that `test` looks at, if the loop ends when it succeeds and may go on when it fails.
fn retried_call(test: Site<'_>) -> Option<Site<'_>> {
    let outcome = match test.expr() {
        Expr::Match(arms) => {
            let leaves = |arm: &syn::Arm| test.child(&arm.body).is_some_and(always_leaves);
            let (ok, rest): (Vec<_>, Vec<_>) =
                arms.arms.iter().partition(|arm| is_variant(&arm.pat, "Ok"));
            let retries =
                !ok.is_empty() && ok.into_iter().all(leaves) && !rest.into_iter().all(leaves);
            test.children().next().filter(|_| retries)?
        }
        Expr::If(branch) => {
            let condition = test.children().next()?;
            let on_success = match condition.expr() {
                Expr::Let(test) => is_variant(&test.pat, "Ok"),
                _ => condition.calls(&["is_ok"]),
            };
            let leaves = branch.then_branch.stmts.last().is_some_and(|last| {
                matches!(last, syn::Stmt::Expr(Expr::Return(_) | Expr::Break(_), _))
            });
            condition
                .children()
                .next()
                .filter(|_| on_success && leaves)?
        }
        Expr::MethodCall(_)
            if test.calls(&["is_err"]) && matches!(test.parent()?.expr(), Expr::While(_)) =>
        {
            test.operand()?
        }
        _ => return None,
    };
    let outcome = outcome.source().unwrap_or(outcome);
    outcome.chain().any(Site::does_io).then_some(outcome)
}

fn always_leaves(site: Site<'_>) -> bool {
    match site.expr() {
        Expr::Return(_) | Expr::Break(_) => true,
        Expr::Block(_) => {
            let goes_on = site
                .subtree()
                .any(|inner| matches!(inner.expr(), Expr::Continue(_)));
            !goes_on && site.children().last().is_some_and(always_leaves)
        }
        _ => site.is_panic() || site.calls(&["bail"]),
    }
}

fn is_loop(site: Site<'_>) -> bool {
    matches!(
        site.expr(),
        Expr::Loop(_) | Expr::While(_) | Expr::ForLoop(_)
    )
}

fn is_counter(name: &str) -> bool {
    name.split('_')
        .any(|word| matches!(word, "attempt" | "attempts" | "retry" | "retries" | "tries"))
}

fn iterations(range: Site<'_>) -> Option<u64> {
    let Expr::Range(bounds) = range.expr() else {
        return None;
    };
    let mut ends = range.children().map(count);
    let (start, end) = (ends.next()??, ends.next()??);
    (end + u64::from(matches!(bounds.limits, RangeLimits::Closed(_)))).checked_sub(start)
}

fn count(site: Site<'_>) -> Option<u64> {
    site.value()?.count().map(u64::from)
}
