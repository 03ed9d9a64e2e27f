use steadline_syntax::{Diagnostic, Level};
use syn::Expr;

use super::{Findings, Reach, Rule};
use crate::analysis::Analysis;
use crate::body::{Position, Site};
use crate::patterns::http::is_send;
use crate::patterns::write::has_write_verb;

pub(super) const RULE: Rule = Rule {
    name: "unchecked_result",
    level: Level::Warning,
    reach: Reach::Helpers,
    audits: true,
    summary: "A set of results, or a confirmation, that is never looked at.",
    explanation: "\
Some calls succeed though part of the work failed. `join_all` and a `JoinSet` give one `Result` for
each future. A batch call of SQS, Kinesis, DynamoDB or Elasticsearch lists the entries that it turned
away. RabbitMQ's confirmation takes a second `.await`. If nothing looks, those items are lost.

Use `try_join_all`, or go through the results. Futures that handle their own errors are left alone,
and so are those beside a write that is checked.",
    bad: r#"#[sink(batch = 100)]
async fn store(orders: &[Order], db: &Db) -> anyhow::Result<()> {
    join_all(orders.iter().map(|order| db.insert(order))).await;
    Ok(())
}"#,
    good: r#"#[sink(batch = 100)]
async fn store(orders: &[Order], db: &Db) -> anyhow::Result<()> {
    try_join_all(orders.iter().map(|order| db.insert(order))).await?;
    Ok(())
}"#,
    fix: None,
    check,
};

fn check(analysis: &Analysis<'_>, findings: &mut Findings) {
    findings.search(
        analysis,
        |_| true,
        |site| {
            let (what, help) = batch(site)
                .or_else(|| confirmation(site))
                .or_else(|| results(site))?;
            let diagnostic = Diagnostic::new(site.region(), format!("nothing looks at {what}"));
            Some(
                diagnostic
                    .note("what failed is lost, and the call still succeeds")
                    .help(help),
            )
        },
    );
}

type Found = Option<(&'static str, &'static str)>;

fn batch(site: Site<'_>) -> Found {
    let send = if is_send(site) {
        // Elasticsearch is as often called with a plain HTTP client.
        let mut texts = site.inputs().into_iter().filter_map(Site::text);
        let checked = site
            .consumers()
            .find(|next| next.name() == "error_for_status");
        checked.filter(|_| texts.any(|url| url.ends_with("/_bulk")))?
    } else {
        let is_batch = site.library()?.batches.contains(&site.name());
        site.consumers()
            .find(|next| next.name() == "send")
            .filter(|_| is_batch)?
    };
    is_unread(send).then_some((
        "which entries of this batch failed",
        "read the failed entries from the output, and return an error for them",
    ))
}

fn confirmation(site: Site<'_>) -> Found {
    let (_, awaits) = site
        .library()?
        .confirmed
        .iter()
        .find(|(member, _)| *member == site.name())?;
    let is_early = site.consumers().filter(|next| next.is_await()).count() < *awaits;
    let waits_for_all = site
        .following()
        .any(|it| it.calls(&["wait_for_confirms", "flush"]));
    (is_early && !waits_for_all && site.chain_end().is_discarded()).then_some((
        "whether the broker took this message",
        "`.await` the confirmation that this returns, and check it",
    ))
}

fn results(site: Site<'_>) -> Found {
    let is_stream = || {
        site.inputs().into_iter().any(|it| {
            it.calls(&["buffer_unordered", "buffered"])
                || it.ty().is_some_and(|ty| ty.contains("Futures"))
        })
    };
    let gathers = match site.name() {
        "join_all" | "join" | "join_next" => true,
        "collect" | "next" | "count" => site.is_future() && is_stream(),
        _ => false,
    };
    let is_run = || site.is_future() || matches!(site.expr(), Expr::Macro(_));
    (gathers
        && is_run()
        && is_unread(site)
        && !is_tried(site)
        && site.inputs().into_iter().any(yields_result)
        && !has_checked_write(site))
    .then_some((
        "the results of these calls",
        "check each result, or use `try_join_all`, `try_join!` or `try_collect`",
    ))
}

/// Whether `?`, `unwrap` or a pattern is applied to what it gives, which may be all the checking
/// that it needs. A task's outer `Result` says only that the task did not panic.
fn is_tried(site: Site<'_>) -> bool {
    let tries =
        |it: &Site<'_>| matches!(it.expr(), Expr::Try(_)) || it.calls(&["unwrap", "expect"]);
    let needed = 1 + usize::from(site.name() == "join_next");
    let holders = site
        .following()
        .filter(|it| it.source().is_some_and(|source| source.contains(site)));
    let is_checked = |holder: Site<'_>| {
        let end = holder.chain_end();
        let is_tested = end
            .parent()
            .is_some_and(|it| matches!(it.expr(), Expr::Let(_) | Expr::Match(_)));
        let count = holder.consumers().filter(tries).count();
        count >= needed || (count > 0 && !end.is_discarded()) || (is_tested && holder != site)
    };
    holders.chain([site]).any(is_checked)
}

/// Whether the function checks a write of its own, beside which these are taken for best effort.
fn has_checked_write(site: Site<'_>) -> bool {
    let inputs = site.inputs();
    let mut writes = site
        .body
        .steps()
        .filter(|it| has_write_verb(*it) && it.is_future());
    writes.any(|write| write.is_propagated() && !inputs.contains(&write))
}

fn is_unread(site: Site<'_>) -> bool {
    let is_counted = |it: Site<'_>| {
        it.parent()
            .is_some_and(|user| user.calls(&["len", "successful", "is_some"]))
    };
    site.destinations()
        .into_iter()
        .all(|it| it.is_logged() || is_counted(it))
}

/// Whether it is a call that can fail, and whose failure becomes the result of its future.
fn yields_result(site: Site<'_>) -> bool {
    let can_fail = match site.target() {
        Some(function) => function.sig.asyncness.is_some() && function.returns_result(),
        None => site.call().is_some() && (site.is_driver() || has_write_verb(site)),
    };
    let is_passed_on =
        || site.is_propagated() || matches!(site.chain_end().position(), Position::Value);
    let is_tested = || {
        site.chain_end()
            .parent()
            .is_some_and(|it| matches!(it.expr(), Expr::Let(_) | Expr::Match(_)))
    };
    let is_in_future = || {
        site.ancestors().any(|it| {
            it.is_closure()
                || matches!(it.expr(), Expr::Async(_))
                || it.calls(&["push", "spawn", "join"])
        })
    };
    can_fail
        && is_passed_on()
        && !is_tested()
        && is_in_future()
        && !site.consumers().any(|it| it.calls(&["unwrap", "expect"]))
}
