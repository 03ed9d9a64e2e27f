use steadline_syntax::tree::last_name;
use steadline_syntax::{Diagnostic, Kind, Level};
use syn::Expr;

use super::{Findings, Reach, Rule};
use crate::analysis::{Analysis, Subject, Tracer};
use crate::body::{Handler, Site, Style};
use crate::patterns::http::is_send;
use crate::patterns::write::has_write_verb;

pub(super) const RULE: Rule = Rule {
    name: "swallowed_error",
    level: Level::Warning,
    reach: Reach::Helpers,
    audits: true,
    summary: "A sink that discards a write's result, so that a lost item is settled.",
    explanation: "\
A sink's `Ok` is the only evidence that an item was written. If the sink drops a failed write's
result, or only logs it, the item is counted as delivered and the source is told to forget it.

Return the error. To carry on past bad items, set `on_item_failure`, which counts them and can keep
them. The same holds for an edge or a transform that returns only `()`, and for a source that goes on
after its `send` has failed. A best-effort write beside one that is checked, such as to a cache, is left
alone.",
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
fn check(analysis: &Analysis<'_>, findings: &mut Findings) {
    let swallowed = Tracer::new(analysis, |site| is_lost_write(site).then_some(site));
    for subject in analysis.nodes().filter(|it| it.node.kind != Kind::Source) {
        let matters = |write: Site<'_>| exists_to_write(subject) || write.name() == "commit";
        for trace in swallowed.in_node(subject).filter(|it| matters(it.what)) {
            let is_best_effort = trace
                .sites()
                .any(|site| stores_elsewhere(site, &|it| swallowed.at(it).is_some()));
            if trace.what.calls(COMMITS) || (!is_best_effort && trace.uses_item(trace.what)) {
                let message = format!(
                    "if this `{}` fails, the {} `{}` still succeeds",
                    trace.what.name(),
                    subject.node.kind,
                    subject.name()
                );
                let diagnostic = trace
                    .diagnostic(message)
                    .note("the item would be settled as written, and never read again")
                    .help(
                        "return the error with `?`; to carry on past it, set `on_item_failure = \
                 dead_letter` or `skip`",
                    );
                findings.add(subject, diagnostic);
            }
        }
    }

    findings.audit(analysis, |site| {
        // Elsewhere a write with no known client is as likely to be a reply on a channel.
        let matters = site.is_driver() && site.body.function.returns_result();
        (matters
            && is_lost_write(site)
            && (site.calls(COMMITS) || !stores_elsewhere(site, &is_lost_write)))
        .then(|| {
            let message = format!(
                "if this `{}` fails, `{}` still succeeds",
                site.name(),
                site.body.name()
            );
            Diagnostic::new(site.region(), message).help("return the error with `?`")
        })
    });

    for subject in analysis.nodes().filter(|it| it.node.kind == Kind::Source) {
        for send in subject.body.steps().filter(|it| sends_for_ever(*it)) {
            let diagnostic = Diagnostic::new(
                send.region(),
                format!(
                    "the source `{}` goes on after its output is closed",
                    subject.name()
                ),
            )
            .note("`send` fails once the run is stopping, which is how a source learns of that")
            .help("return the error with `?`, or leave the loop");
            findings.add(subject, diagnostic);
        }
    }
}

fn exists_to_write(subject: Subject<'_>) -> bool {
    match subject.node.kind {
        Kind::Sink => true,
        Kind::Transform | Kind::Edge => subject.body.function.only_acts(),
        Kind::Source | Kind::Aggregate | Kind::Join => false,
    }
}

fn sends_for_ever(site: Site<'_>) -> bool {
    let is_output = |it: Site<'_>| it.ty().is_some_and(|ty| last_name(ty) == "Output");
    let never_ends = |each: Site<'_>| {
        let leaves = |it: Site<'_>| matches!(it.expr(), Expr::Break(_) | Expr::Return(_));
        matches!(each.expr(), Expr::Loop(_)) && !each.subtree().any(leaves)
    };
    site.calls(&["send", "blocking_send"])
        && site.operand().is_some_and(is_output)
        && site.ancestors().any(never_ends)
        && is_swallowed(site)
}

fn is_lost_write(site: Site<'_>) -> bool {
    is_write(site) && site.runs_inline() && is_swallowed(site) && !is_cleanup(site)
}

/// Whether the function around `write` also hands the item to something whose failure it heeds.
fn stores_elsewhere<'a>(write: Site<'a>, is_lost: &dyn Fn(Site<'a>) -> bool) -> bool {
    let others = write
        .body
        .steps()
        .filter(|it| it.runs_inline() && !it.chain_end().contains(write));
    others
        .filter(|it| it.call().is_some() && (it.is_future() || is_write(*it)))
        .any(|other| {
            let is_read = ["get", "fetch", "find", "load", "lookup", "lock"]
                .iter()
                .any(|it| other.name().starts_with(it))
                && !other.is_driver();
            other.uses_item() && !is_read && !is_swallowed(other) && !is_lost(other)
        })
}

fn is_write(site: Site<'_>) -> bool {
    let Some(call) = site.call() else {
        return false;
    };
    let destination = || match call.style {
        Style::Method => site.operand(),
        _ => site.argument(0),
    };
    if site.calls(COMMITS) {
        return !destination().is_some_and(is_infallible);
    }
    if site.is_future() || (site.is_driver() && site.does_io()) {
        let is_known = site.library().is_some_and(|it| {
            it.writes
                .iter()
                .any(|(_, members)| members.contains(&call.name()))
        });
        let sets = site.is_driver()
            && site.calls(&["set", "set_ex", "hset", "query_async", "replace_one"]);
        let acts = site.target().is_some_and(|it| it.only_acts());
        return (has_write_verb(site) || is_known || sets || acts) && site.uses_item();
    }

    site.calls(IO_WRITES)
        && site.uses_item()
        && destination().is_some_and(|to| is_known_writer(to) || call.is("std::fs::write"))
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
    is_bad_status_only_logged(write)
        || write.handlers().iter().any(|handler| match handler {
            Handler::Dropped => true,
            Handler::Replaced(value) => value.is_discarded(),
            Handler::EndsLoop => false,
            Handler::Runs { steps, .. } => {
                // A count of failures, or another round of a loop, may still end in an error.
                let may_fail_later = || write.chain_end().following().any(Site::is_failure);
                let is_logging = |it: &Site<'_>| it.only_logs(false);
                let is_retried = write.ancestors().any(Site::is_loop) && may_fail_later();
                !is_retried
                    && (steps.iter().all(is_logging)
                        || (steps.iter().all(|it| it.only_logs(true)) && !may_fail_later()))
            }
        })
}

/// `if !response.status().is_success() { warn!(…) }`
fn is_bad_status_only_logged(request: Site<'_>) -> bool {
    let is_idle = |response: Site<'_>| {
        let test = response.ancestors().find(|it| it.condition().is_some());
        match response.consumers().next() {
            Some(check) if check.name().starts_with("error_for_status") => is_swallowed(check),
            Some(check) if check.name() == "status" => {
                test.is_some_and(|it| it.children().skip(1).all(|it| it.only_logs(true)))
            }
            _ => false,
        }
    };
    let mut uses = if is_send(request) {
        request.destinations()
    } else {
        Vec::new()
    };
    uses.retain(|it| !it.is_logged());
    !uses.is_empty() && uses.into_iter().all(is_idle) && !request.following().any(Site::is_failure)
}

/// Whether the sink is about to fail anyway.
fn is_cleanup(write: Site<'_>) -> bool {
    let next = write.chain_end().following().next();
    next.is_some_and(|next| match next.expr() {
        Expr::Return(_) => next.children().any(Site::is_failure),
        _ => next.is_failure(),
    })
}
