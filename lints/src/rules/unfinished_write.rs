use steadline_syntax::tree::{last_name, show};
use steadline_syntax::{Diagnostic, Kind, Level};
use syn::Expr;

use super::{Findings, Reach, Rule};
use crate::analysis::{Analysis, Tracer};
use crate::body::{Site, Style};
use crate::library::Library;
use crate::patterns::sql::Sql;
use crate::patterns::write::has_write_verb;

pub(super) const RULE: Rule = Rule {
    name: "unfinished_write",
    level: Level::Warning,
    reach: Reach::Helpers,
    audits: true,
    summary: "A transaction that is never committed, or a buffer that is never flushed.",
    explanation: "\
A transaction that is dropped is rolled back, with no error. A buffered writer holds what it is given
until it is full. Either way the function returns `Ok`, the item is settled, and its data is not there.

Commit, or flush, before returning. Flushing in a `close` function is too late, since a crash comes
first; use `batch` to flush less often. A transaction that only reads is left alone, and so is a
buffer that outlives a call of a transform or an edge.",
    bad: r#"#[sink(batch = 100)]
fn append(lines: &[String], file: &mut std::io::BufWriter<File>) -> io::Result<()> {
    file.write_all(lines.concat().as_bytes())
}"#,
    good: r#"#[sink(batch = 100)]
fn append(lines: &[String], file: &mut std::io::BufWriter<File>) -> io::Result<()> {
    file.write_all(lines.concat().as_bytes())?;
    file.flush()
}"#,
    fix: None,
    check,
};

const BEGINS: &[&str] = &[
    "begin",
    "transaction",
    "unchecked_transaction",
    "start_transaction",
];
const FLUSHES: &[&str] = &[
    "flush",
    "sync_",
    "shutdown",
    "finish",
    "close",
    "into_inner",
];

fn check(analysis: &Analysis<'_>, findings: &mut Findings) {
    let statements = Tracer::new(analysis, |site| may_modify(site).then_some(()));
    let modifies = |site| statements.at(site).is_some();
    findings.search(
        analysis,
        |_| true,
        |site| {
            let (at, message) =
                match is_never_committed(analysis, site) || is_never_ended(analysis, site) {
                    true if site.following().any(modifies) => {
                        (site, "this transaction is never committed")
                    }
                    _ => (
                        early_return(site, &modifies)?,
                        "this returns before the transaction is committed",
                    ),
                };
            let diagnostic = Diagnostic::new(at.region(), message)
                .note("it is rolled back when it is dropped, with no error");
            Some(diagnostic.help("call `commit` on it before returning"))
        },
    );

    let writes = Tracer::new(analysis, |site| is_buffered_write(site).then_some(()));
    let flushes = Tracer::new(analysis, |site| may_flush(site).then_some(()));
    for subject in analysis.nodes().filter(|it| it.node.kind != Kind::Source) {
        let kind = subject.node.kind;
        let is_lost = |write: Site<'_>| kind == Kind::Sink || is_own_buffer(write);
        if let Some(write) = writes
            .in_node(subject)
            .find(|it| it.sites().last().is_some_and(is_lost))
            && flushes.in_node(subject).next().is_none()
        {
            let message = format!(
                "the {kind} `{}` never flushes what it writes",
                subject.name()
            );
            let diagnostic = write.diagnostic(message).note(UNFLUSHED).help(match kind {
                Kind::Sink => {
                    "call `flush` before returning, and use `batch` to do that less often"
                }
                _ => "call `flush` before returning",
            });
            findings.add(subject, diagnostic);
        }
    }
}

const UNFLUSHED: &str =
    "its items are settled while they are still in a buffer, where a crash loses them";

fn may_modify(site: Site<'_>) -> bool {
    match site.chain().find_map(Sql::of) {
        Some(sql) => sql.modifies(),
        None => site.is_driver() && has_write_verb(site),
    }
}

fn begins(site: Site<'_>) -> bool {
    let is_built =
        site.name() == "start" && site.chain().any(|it| it.name() == "build_transaction");
    (is_built || site.calls_as(Style::Method, BEGINS))
        && site.argument(0).is_none()
        && site.may_be_driver()
}

/// Whether it is the statement `BEGIN`, and no `COMMIT` follows.
fn is_never_ended<'a>(analysis: &'a Analysis<'_>, site: Site<'a>) -> bool {
    let commits = |it: Site<'_>| {
        it.name().contains("commit") || it.text().is_some_and(|it| Sql::new(&it).has(&["COMMIT"]))
    };
    let mut later = site
        .following()
        .filter(|it| it.parent().is_none() || it.helper().is_some());
    Sql::of(site).is_some_and(|sql| sql.starts_with("BEGIN") || sql.has(&["START", "TRANSACTION"]))
        && !site.subtree().chain(site.following()).any(commits)
        && !later.any(|it| analysis.deep_inputs(it).into_iter().any(commits))
}

/// A `return Ok(())` between a write and the commit, for a reason that lies in the item.
fn early_return<'a>(begin: Site<'a>, modifies: &dyn Fn(Site<'a>) -> bool) -> Option<Site<'a>> {
    let ends = |it: &Site<'_>| it.name().contains("commit") || it.name().contains("rollback");
    let write = begins(begin).then(|| begin.following().find(|it| modifies(*it)))??;
    let commit = write
        .following()
        .find(ends)
        .filter(|it| it.name() == "commit")?;
    let mut between = write.following().take_while(|it| *it != commit);
    between.find_map(|test| {
        let exit = test.branches()?.0.pop()?;
        let is_success =
            matches!(exit.expr(), Expr::Return(_)) && show(exit.expr()).ends_with("Ok(())");
        let asks = test
            .condition()?
            .inputs()
            .into_iter()
            .any(|it| it.is_await() || it.is_driver());
        (is_success
            && !asks
            && test.condition()?.uses_item()
            && !test.contains(commit)
            && write.leads_to(test))
        .then_some(exit)
    })
}

fn is_never_committed<'a>(analysis: &'a Analysis<'_>, begin: Site<'a>) -> bool {
    if !begins(begin) {
        return false;
    }
    // MongoDB keeps a transaction in its session.
    if begin.name() == "start_transaction" && begin.chain_end().is_discarded() {
        let may_commit = |it: Site<'_>| {
            it.name().contains("commit")
                || it.name().starts_with("and_run")
                || it.helper().is_some_and(|_| it.is_future())
        };
        return !begin.following().any(may_commit);
    }
    // `commit` takes the transaction by value, so code that only borrows it cannot.
    let keeps_it_open = |held: Site<'a>| {
        held.parent().is_some_and(|user| match user.name() {
            "commit" => false,
            "rollback" => user
                .ancestors()
                .any(|it| matches!(it.expr(), Expr::If(_) | Expr::Match(_))),
            _ if user.target().is_some_and(|it| it.only_acts()) => !analysis
                .deep_inputs(user)
                .iter()
                .any(|it| it.name() == "commit"),
            _ => {
                user.operand() == Some(held)
                    || matches!(user.expr(), Expr::Reference(_) | Expr::Unary(_))
            }
        })
    };
    begin.destinations().into_iter().all(keeps_it_open)
}

fn is_buffer(site: Site<'_>) -> bool {
    site.ty()
        .is_some_and(|ty| Library::of(ty).is_some_and(|it| it.buffers.contains(&last_name(ty))))
}

fn is_buffered_write(site: Site<'_>) -> bool {
    let writes = ["write", "serialize", "to_writer", "send"]
        .iter()
        .any(|it| site.name().starts_with(it));
    let is_in_memory = |writer: Site<'_>| {
        let origin = writer.source().map(|it| it.subtree()).into_iter().flatten();
        origin
            .into_iter()
            .any(|it| it.ty() == Some("Vec") || it.source().unwrap_or(it).name() == "vec")
    };
    let writer = || site.operand().or_else(|| site.argument(0));
    writes
        && site.target().is_none()
        && writer().is_some_and(|it| is_buffer(it) && !is_in_memory(it))
}

/// Whether it writes to a buffer that the function has made, and drops when it returns.
fn is_own_buffer(write: Site<'_>) -> bool {
    let Some(writer) = write.operand().or_else(|| write.argument(0)) else {
        return false;
    };
    let is_kept = |it: Site<'_>| {
        let user = it.parent();
        user.is_none_or(|user| {
            user.operand() != Some(it) && user.name() != "writeln" && user.name() != "write"
        })
    };
    let made = writer
        .source()
        .filter(|it| matches!(it.chain().last().map(Site::expr), Some(Expr::Call(_))));
    made.is_some()
        && writer.ty().is_some_and(|ty| last_name(ty) != "File")
        && !writer
            .variable()
            .is_some_and(|it| write.body.uses(it).any(is_kept))
}

/// Code that cannot be seen may flush a buffer that it is given, or one in `self`.
fn may_flush(site: Site<'_>) -> bool {
    let is_self = |it: Site<'_>| it.variable().is_some_and(|it| it.name == "self");
    let is_given_buffer = site.arguments().any(is_buffer) || site.operand().is_some_and(is_self);
    let is_unseen = site.call().is_some() && site.helper().is_none() && site.library().is_none();
    FLUSHES.iter().any(|it| site.name().contains(it))
        || site.call().is_some_and(|call| call.is("tokio::io::copy"))
        || (is_unseen && is_given_buffer && !is_buffered_write(site))
}
