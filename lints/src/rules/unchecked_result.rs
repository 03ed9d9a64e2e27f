use steadline_syntax::{Diagnostic, Level};
use syn::Expr;

use super::{Findings, Reach, Rule};
use crate::analysis::Analysis;
use crate::body::{Position, Site, Style};
use crate::patterns::write::has_write_verb;

pub(super) const RULE: Rule = Rule {
    name: "unchecked_result",
    level: Level::Warning,
    reach: Reach::Helpers,
    audits: true,
    summary: "A set of results, or a confirmation, that is never looked at.",
    explanation: "\
Some calls succeed though part of the work failed. `join_all` and a `JoinSet` give one `Result` for
each future, and a task or a `timeout` puts its own around that of the work. A batch call of
SQS, Kinesis, DynamoDB or Elasticsearch lists the entries that it turned away. The confirmation of RabbitMQ
or JetStream takes a second `.await`. If nothing looks, or only a log does, those items are lost.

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

/// These put a `Result` of their own around that of the work.
const WRAPPERS: &[&str] = &["spawn", "spawn_blocking", "timeout"];

type Found = Option<(&'static str, &'static str)>;

fn batch(send: Site<'_>) -> Found {
    let batches = send.library().filter(|_| send.name() == "send")?.batches;
    let is_batch = |link: Site<'_>| {
        // Elasticsearch is as often called with a plain HTTP client.
        let is_bulk = |url: String| url.ends_with("/_bulk");
        link.calls(batches) || link.arguments().filter_map(Site::text).any(is_bulk)
    };
    send.builder().any(is_batch).then_some(())?;
    let checks_status = |next: &Site<'_>| next.name().starts_with("error_for_status");
    let send = send.consumers().find(checks_status).unwrap_or(send);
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
        .find(|(member, _)| site.call().is_some_and(|call| call.is_listed(member)))?;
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
    let is_stream = |it: Site<'_>| {
        it.calls(&["buffer_unordered", "buffered"])
            || it.ty().is_some_and(|ty| ty.contains("Futures"))
    };
    let is_run = site.is_future() || matches!(site.expr(), Expr::Macro(_));
    let gathers = match site.name() {
        "join_all" | "join" | "join_next" | "try_join_all" | "try_join" => is_run,
        "collect" | "next" | "count" | "for_each" => {
            is_run && site.inputs().into_iter().any(is_stream)
        }
        // One task, or one call with a time limit, whose outer `Result` is checked.
        _ if site.is_await() => site.is_propagated() && site.operand()?.variable().is_some(),
        _ => site.calls(WRAPPERS) && site.target().is_none() && is_run && site.is_propagated(),
    };
    let call = gathers.then(|| site.inputs().into_iter().find(|it| yields_result(*it)))??;
    let is_left_wrapped = |it: &Site<'_>| {
        it.calls(WRAPPERS)
            && (*it == site || (!it.contains(site) && it.consumers().all(Site::is_await)))
    };
    // `JoinSet::join_all` takes off the tasks' own results.
    let is_unwrapped = site.calls_as(Style::Method, &["join_all"]);
    let wrappers = call.ancestors().filter(is_left_wrapped).count();
    let wrappers = wrappers.saturating_sub(usize::from(is_unwrapped));
    let is_single = site.is_await() || site.calls(WRAPPERS);
    let is_sure = !is_single || (wrappers > 0 && (call.target().is_some() || has_write_verb(call)));
    let is_heeded = |it: Site<'_>| it.is_heeded(1 + wrappers);
    let is_heeded = || match site.argument(0).map(Site::expr) {
        Some(Expr::Closure(each)) if site.name() == "for_each" => {
            let variables = each.inputs.iter().flat_map(|it| site.body.bound_by(it));
            variables.flat_map(|it| site.body.uses(it)).any(is_heeded)
        }
        _ if site.name() == "for_each" => true,
        _ => is_heeded(site),
    };
    (is_sure && !is_heeded() && !has_checked_write(site)).then_some(match wrappers {
        0 => (
            "the results of these calls",
            "check each result, or use `try_join_all`, `try_join!` or `try_collect`",
        ),
        _ => (
            "the result of the work inside this",
            "the outer `Result` says only that the work ended; check the inner one too, as with `??`",
        ),
    })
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
    let is_counted = |it: Site<'_>| it.parent().is_some_and(|user| user.calls(&["successful"]));
    site.destinations()
        .into_iter()
        .all(|it| it.is_logged() || is_counted(it))
}

/// Whether it is a call that can fail, and whose failure becomes the result of its future.
fn yields_result(site: Site<'_>) -> bool {
    let can_fail = match site.target() {
        Some(function) => {
            let is_work = function.sig.asyncness.is_some()
                || site.ancestors().any(|it| it.name() == "spawn_blocking");
            is_work && function.returns_result()
        }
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
                || it.calls(WRAPPERS)
                || it.calls(&["push", "join", "try_join"])
        })
    };
    can_fail
        && is_passed_on()
        && !is_tested()
        && is_in_future()
        && !site.consumers().any(|it| it.calls(&["unwrap", "expect"]))
}
