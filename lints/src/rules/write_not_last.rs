use steadline_syntax::{Kind, Level, Related};
use syn::Expr;

use super::{Findings, Reach, Rule};
use crate::analysis::{Analysis, Definition, Subject, Tracer};
use crate::body::Site;
use crate::library::Protocol;
use crate::patterns::write::{Write, is_unprotected};

pub(super) const RULE: Rule = Rule {
    name: "write_not_last",
    level: Level::Warning,
    reach: Reach::Helpers,
    audits: false,
    summary: "A function with `idempotent = false` that can still fail after its write.",
    explanation: "\
`idempotent = false` says that the function makes one write, as its last step. So a failure that is
`Refused` or `Throttled` is taken to mean that nothing was done, and is retried. If it comes from a
later step, such as a deadlock or a 429, the write is made again. A write in a loop has the same fault.

Move the later step to a node of its own, or make the write through an `#[edge(idempotent = false)]`,
which Steadline watches. Reading the reply, and statements in one transaction, are left alone.",
    bad: r#"#[transform(idempotent = false)]
async fn pay(order: &Order, http: &reqwest::Client) -> reqwest::Result<Receipt> {
    http.post(CHARGES).json(order).send().await?.error_for_status()?;
    http.get(RECEIPT).send().await?.error_for_status()?.json().await
}"#,
    good: r#"#[transform(idempotent = false)]
async fn pay(order: &Order, http: &reqwest::Client) -> reqwest::Result<()> {
    http.post(CHARGES).json(order).send().await?.error_for_status().map(drop)
}

#[transform]
async fn receipt(_paid: &(), http: &reqwest::Client) -> reqwest::Result<Receipt> {
    http.get(RECEIPT).send().await?.error_for_status()?.json().await
}"#,
    fix: None,
    check,
};

/// First words of the names of writes, for a client whose code cannot be seen.
const VERBS: &[&str] = &[
    "charge", "pay", "refund", "transfer", "debit", "send", "publish", "enqueue",
];
/// These finish the call before them, and are never refused.
const ENDINGS: &[&str] = &[
    "json", "text", "bytes", "chunk", "commit", "flush", "close", "collect",
];

fn check(analysis: &Analysis<'_>, findings: &mut Findings) {
    let writes = Tracer::new(analysis, |site| {
        Write::at(site).map(drop).or_else(|| by_name(site))
    })
    .only(is_unprotected);
    let calls =
        Tracer::new(analysis, |site| may_be_refused(site).then_some(())).only(keeps_refusals);
    let applies = |it: Subject<'_>| it.is_repeated() && it.is_declared_write();
    findings.search(analysis, applies, |site| {
        let write = writes.at(site)?;
        // A transaction's write is made by its commit.
        let site = match is_in_transaction(site) {
            true => site.following().find(|it| it.name() == "commit")?,
            false => site,
        };
        let mut later = site.body.steps().filter(|later| {
            let is_joined = later.parent().is_some_and(|it| it.name() == "try_join");
            site.leads_to(*later)
                && (later.is_propagated() || is_joined)
                && calls.at(*later).is_some()
        });
        // A request, a pipeline or a prepared statement is sent by the next call.
        let is_async = |it: &Definition<'_>| it.sig.asyncness.is_some();
        let is_built = !site.is_awaited()
            && is_async(site.body.function)
            && !site.target().is_some_and(is_async);
        let is_unsent = is_built || site.name().starts_with("prepare");
        let (later, label) = match later.nth(usize::from(is_unsent)) {
            Some(later) => (later, "this can fail after the write"),
            None => (
                enclosing_for(site).filter(|_| !is_unsent)?,
                "a later round can fail after an earlier one",
            ),
        };
        let name = site.body.name();
        let message =
            format!("this write is not the last step of `{name}`, so a retry may repeat it");
        let mut diagnostic = write.diagnostic(message).note(WHY).help(HELP);
        diagnostic.related.push(Related {
            file: site.body.function.file,
            region: later.region(),
            label: label.to_owned(),
        });
        Some(diagnostic)
    });
}

const WHY: &str = "a later failure that is `Refused` or `Throttled` runs the whole function again";
const HELP: &str =
    "move what follows to another node, or make the write in an `#[edge(idempotent = false)]`";

fn enclosing_for(write: Site<'_>) -> Option<Site<'_>> {
    let each = write
        .ancestors()
        .find(|it| matches!(it.expr(), Expr::ForLoop(_)));
    each.filter(|_| write.is_propagated())
}

fn by_name(site: Site<'_>) -> Option<()> {
    let verb = site.name().split('_').next()?;
    let is_opaque = site.target().is_none() && site.library().is_none() && site.name() != "send";
    // To a macro, any call may be an edge.
    (VERBS.contains(&verb)
        && is_opaque
        && site.body.index.is_whole_crate
        && site.parent()?.awaits_io())
    .then_some(())
}

fn may_be_refused(site: Site<'_>) -> bool {
    // These retry by themselves, but hand a lasting throttle up.
    if site.is_connector_call() || site.node().is_some_and(|(_, it)| it.kind == Kind::Edge) {
        return true;
    }
    let is_remote = match site.library() {
        Some(library) => library.is_driver(),
        None => site.target().is_none() && site.body.index.is_whole_crate,
    };
    is_remote
        && site.call().is_some()
        && !site.calls(ENDINGS)
        && site.parent().is_some_and(Site::awaits_io)
}

/// A mark replaces the verdict, and most marks with one that does not let a write be repeated.
fn keeps_refusals(site: Site<'_>) -> bool {
    let mut marks = site.consumers().filter(|it| it.is_mark());
    marks.all(|mark| mark.calls(&["refused", "throttled"]))
}

/// A statement in a transaction is undone if a later one fails. A helper that is lent a connection
/// may be in its caller's.
fn is_in_transaction(site: Site<'_>) -> bool {
    let is_elsewhere = site
        .library()
        .is_some_and(|it| it.protocol != Protocol::Sql);
    let is_lent = |it: Site<'_>| {
        let is_parameter = it.variable().is_some_and(|it| it.parameter.is_some());
        is_parameter
            && site.body.function.node.is_none()
            && it
                .ty()
                .is_none_or(|ty| ty.contains("Transaction") || ty.ends_with("Connection"))
    };
    let mut around = site
        .chain_end()
        .inputs()
        .into_iter()
        .chain(site.ancestors());
    !is_elsewhere && around.any(|it| it.calls(&["begin", "transaction"]) || is_lent(it))
}
