use steadline_syntax::{Level, Related};
use syn::Expr;

use super::{Findings, Reach, Rule};
use crate::analysis::{Analysis, Tracer};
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
    let calls = Tracer::new(analysis, |site| may_be_refused(site).then_some(()));
    findings.search(analysis, |it| it.is_repeated() && it.is_declared_write(), |site| {
        let write = writes.at(site).filter(|_| !is_in_transaction(site))?;
        let name = site.body.name();
        let each = site.ancestors().find(|it| matches!(it.expr(), Expr::ForLoop(_)));
        let later = site.body.steps().find(|&later| site.leads_to(later) && later.is_propagated() && calls.at(later).is_some());
        let (later, label) = match later {
            Some(later) => (later, "this can fail after the write"),
            None => (each.filter(|_| site.is_propagated())?, "a later round can fail after an earlier one"),
        };
        let mut diagnostic = write
            .diagnostic(format!("this write is not the last step of `{name}`, so a retry may repeat it"))
            .note("a later failure that is `Refused` or `Throttled` runs the whole function again")
            .help("move what follows to another node, or make the write in an `#[edge(idempotent = false)]`");
        diagnostic.related.push(Related { file: site.body.function.file, region: later.region(), label: label.to_owned() });
        Some(diagnostic)
    });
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
    let is_remote = match site.library() {
        Some(library) => library.is_driver(),
        None => site.target().is_none() && site.body.index.is_whole_crate,
    };
    is_remote
        && site.call().is_some()
        && !site.calls(ENDINGS)
        && site.parent().is_some_and(Site::awaits_io)
        && !site.consumers().any(Site::is_mark)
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
