use syn::Expr;

use super::{Findings, Reach, Rule};
use crate::analysis::Analysis;
use crate::body::{Position, Site, Style};
use steadline_syntax::tree::{is_variant, last_name};
use steadline_syntax::{Diagnostic, Kind, Level};

pub(super) const RULE: Rule = Rule {
    name: "swallowed_error",
    level: Level::Warning,
    reach: Reach::Function,
    summary: "A sink that discards a write's result, so that a lost item is settled.",
    explanation: "\
A sink's `Ok` is the only evidence that an item was written. If the sink drops a failed write's
result, or only logs it, the item is counted as delivered and the source is told to forget it.

Return the error. To carry on past bad items, set `on_item_failure`, which counts them and can keep
them. A best-effort write beside one that is checked, such as to a cache, is left alone.",
    bad: r#"#[sink]
async fn store(order: &Order, db: &Db) -> anyhow::Result<()> {
    let _ = db.insert(order).await;
    Ok(())
}"#,
    good: r#"#[sink(on_item_failure = dead_letter)]
async fn store(order: &Order, db: &Db) -> anyhow::Result<()> {
    db.insert(order).await?;
    Ok(())
}"#,
    fix: None,
    check,
};

/// Until one of these succeeds, no earlier write counts.
const COMMITS: &[&str] = &["flush", "commit", "sync_all", "sync_data"];
/// These return a `Result` even where they are not async.
const IO_WRITES: &[&str] = &[
    "write_all",
    "write_record",
    "serialize",
    "to_writer",
    "write",
    "writeln",
];
/// First words of the names of async writes.
const VERBS: &[&str] = &[
    "write", "insert", "upsert", "update", "execute", "put", "post", "save", "store", "publish",
    "send", "upload", "append",
];

fn check(analysis: &Analysis<'_>, findings: &mut Findings) {
    for subject in analysis
        .nodes()
        .filter(|subject| subject.node.kind == Kind::Sink)
    {
        let sites = || subject.body.sites().filter(|site| site.runs_inline());
        let stores_elsewhere = sites().any(|site| {
            let is_checked = matches!(site.expr(), Expr::Await(_)) || is_write(site);
            is_checked && site.uses_item() && !is_swallowed(site)
        });
        for write in sites().filter(|site| is_write(*site) && is_swallowed(*site)) {
            if is_cleanup(write) || (stores_elsewhere && !write.calls(COMMITS)) {
                continue;
            }
            let name = write.call().map_or("", |call| call.name());
            let diagnostic = Diagnostic::new(
                write.region(),
                format!(
                    "if this `{name}` fails, the sink `{}` still succeeds",
                    subject.name()
                ),
            )
            .note("the item would be settled as written, and never read again")
            .help(
                "return the error with `?`; to carry on past it, set `on_item_failure = \
                 dead_letter` or `skip`",
            );
            findings.add(subject, diagnostic);
        }
    }
}

fn is_write(site: Site<'_>) -> bool {
    let Some(call) = site.call() else {
        return false;
    };
    let verb = call.name().split('_').next().unwrap_or_default();
    let destination = if call.style == Style::Method {
        site.operand()
    } else {
        site.argument(0)
    };
    if site.calls(COMMITS) {
        return !destination.is_some_and(is_infallible);
    }
    if site.is_future() {
        return VERBS.contains(&verb) && site.uses_item();
    }
    site.calls(IO_WRITES)
        && site.uses_item()
        && destination.is_some_and(|to| is_known_writer(to) || call.is("std::fs::write"))
}

/// `write!` to a `String` cannot fail, so a destination of unknown type is given the benefit.
fn is_known_writer(destination: Site<'_>) -> bool {
    let writers = ["File", "BufWriter", "LineWriter", "Writer", "TcpStream"];
    destination
        .ty()
        .is_some_and(|ty| writers.contains(&last_name(ty)))
}

fn is_infallible(destination: Site<'_>) -> bool {
    let origin = destination.source().unwrap_or(destination);
    origin.chain().any(|link| link.calls(&["stdout", "stderr"]))
        || destination
            .ty()
            .is_some_and(|ty| matches!(last_name(ty), "Vec" | "String"))
}

fn is_swallowed(write: Site<'_>) -> bool {
    let keeps_result = |next: Site<'_>| {
        matches!(next.expr(), Expr::Await(_))
            || next.calls(&[
                "ok",
                "map_err",
                "inspect_err",
                "context",
                "unwrap_or_default",
            ])
    };
    let end = write.chain_end();
    // A bare statement shows that the call returns no `Result`, or else rustc has warned already.
    let is_bare =
        matches!(end.position(), Position::Statement) && !end.calls(&["ok", "unwrap_or_default"]);
    write.consumers().all(keeps_result) && ((end.is_discarded() && !is_bare) || is_only_logged(end))
}

/// `if let Err(error) = write { log(error) }`, or the same as a `match`.
fn is_only_logged(result: Site<'_>) -> bool {
    let is_err = |pattern| is_variant(pattern, "Err");
    let Some(test) = result.parent() else {
        return false;
    };
    let handlers: Vec<_> = match (test.expr(), test.parent()) {
        (Expr::Let(binding), Some(branch))
            if is_err(&binding.pat) && matches!(branch.expr(), Expr::If(_)) =>
        {
            branch.children().skip(1).collect()
        }
        (Expr::Match(arms), _)
            if arms.arms.len() == 2 && test.children().next() == Some(result) =>
        {
            arms.arms
                .iter()
                .filter(|arm| is_err(&arm.pat))
                .filter_map(|arm| test.child(&arm.body))
                .collect()
        }
        _ => return false,
    };
    let only_logs = |handler: &Site<'_>| match handler.expr() {
        Expr::Block(_) => handler.children().all(Site::is_log),
        _ => handler.is_log(),
    };
    handlers.iter().all(only_logs) && (!handlers.is_empty() || matches!(test.expr(), Expr::Let(_)))
}

/// Whether the sink is about to fail anyway.
fn is_cleanup(write: Site<'_>) -> bool {
    let next = write.chain_end().following().next();
    next.is_some_and(|next| match next.expr() {
        Expr::Return(_) => next.children().any(Site::is_failure),
        _ => next.is_failure(),
    })
}
