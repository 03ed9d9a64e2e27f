use steadline_syntax::{Diagnostic, Level, Opt};
use syn::Expr;

use super::{Findings, Reach, Rule};
use crate::analysis::{Analysis, Tracer};
use crate::body::Site;
use crate::library::Protocol;
use crate::patterns::key;
use crate::patterns::retry::{Retries, is_counter, operation_of_ours};
use crate::patterns::sql::Sql;
use crate::patterns::write::is_unprotected;

pub(super) const RULE: Rule = Rule {
    name: "fresh_key",
    level: Level::Warning,
    reach: Reach::Helpers,
    audits: true,
    summary: "An idempotency key that is made afresh for each attempt.",
    explanation: "\
A key lets the other side tell a repeat from a new request. One that is random, or comes from the
clock or the attempt's number, differs on the retry, so the write is applied twice. The same holds for
the id of an upsert, and the name of an object that is uploaded.

Use `cx.key()`, or derive the key from the item. A key that is made once and passed to an edge, or
into a retry library, is left alone.",
    bad: r#"#[transform]
async fn pay(order: &Order, bank: &Bank) -> anyhow::Result<Receipt> {
    let idempotency_key = Uuid::new_v4();
    bank.charge_once(order, idempotency_key).await
}"#,
    good: r#"#[transform]
async fn pay(order: &Order, bank: &Bank, #[context] cx: &Context) -> anyhow::Result<Receipt> {
    bank.charge_once(order, cx.key()).await
}"#,
    fix: None,
    check,
};

fn check(analysis: &Analysis<'_>, findings: &mut Findings) {
    let keys = Tracer::new(analysis, |site| fresh_key(analysis, site));
    let io = analysis.io();
    let repeated = analysis
        .nodes()
        .filter(|it| it.is_repeated() && !it.is_declared_write());
    for subject in repeated {
        // A node may also make the key for a later one to send.
        let is_sent = |made: Site<'_>| {
            let calls = subject.body.steps().filter(|it| io.at(*it).is_some());
            calls
                .flat_map(|it| it.chain_end().inputs())
                .any(|it| it == made)
        };
        keys.in_node(subject)
            .filter(|trace| is_sent(trace.site))
            .for_each(|trace| findings.add(subject, trace.located()));
    }
    let retries = Retries::new(analysis);
    findings.search(
        analysis,
        |it| !it.is_repeated() || it.is_declared_write(),
        |site| {
            let foreign = retries.at(site).map(|(_, operation)| operation);
            let operation =
                foreign.or_else(|| operation_of_ours(site).filter(|_| site.name() != "commit"))?;
            let counts = |it: &Site<'_>| {
                site.is_loop()
                    && it
                        .variables()
                        .any(|it| it.parameter.is_none() && is_counter(&it.name))
            };
            let numbered = || {
                let mut keys = operation.iter().flat_map(|it| keys_at(analysis, *it, 0));
                keys.find_map(|key| key.inputs().into_iter().find(counts))
                    .map(diagnostic)
            };
            let made = operation.iter().find_map(|step| keys.at(*step));
            made.map(|trace| trace.located()).or_else(numbered)
        },
    );
}

fn fresh_key<'a>(analysis: &'a Analysis<'_>, site: Site<'a>) -> Option<Diagnostic> {
    let is_made_by_helper = |helper| {
        let body = analysis.body(helper);
        let last = body.sites().filter(|it| it.parent().is_none()).last();
        body.steps().any(is_fresh)
            && last.is_some_and(|last| {
                last.inputs()
                    .into_iter()
                    .any(|it| is_fresh(it) && reaches(it, last))
            })
    };
    if !is_fresh(site) && !site.helper().is_some_and(is_made_by_helper) {
        return None;
    }
    let keys = site.body.sites().flat_map(|it| keys_at(analysis, it, 0));
    keys.into_iter()
        // Nothing above a `WritePolicy` repeats its write with another key.
        .filter(|key| is_unprotected(*key) == is_unprotected(site))
        .any(|key| key.inputs().contains(&site) && reaches(site, key))
        .then(|| diagnostic(site))
}

fn diagnostic(site: Site<'_>) -> Diagnostic {
    Diagnostic::new(
        site.region(),
        "this gives each attempt a different idempotency key",
    )
    .note("the other side takes the retry for a new request, and applies it again")
    .help("use `cx.key()`, or a key that is derived from the item")
}

fn is_fresh(site: Site<'_>) -> bool {
    let Some(call) = site.call() else {
        return false;
    };
    match call.name() {
        "new_v4" | "now_v7" | "nanoid" | "random" | "thread_rng" | "rng" | "cuid2"
        | "fetch_add" => true,
        _ if call.path.starts_with("fastrand::") => true,
        "new" => call.path.ends_with("Ulid::new") || call.path.ends_with("ObjectId::new"),
        "now" | "now_utc" => !site
            .consumers()
            .any(|next| next.calls(&["date_naive", "date", "format"])),
        "attempt" => site
            .operand()
            .and_then(Site::ty)
            .is_some_and(|ty| ty.ends_with("Context")),
        _ => false,
    }
}

/// False if the value is only one field of what the key comes from, is stored and read back, or
/// only stands in for a key that is missing.
fn reaches<'a>(fresh: Site<'a>, key: Site<'a>) -> bool {
    let is_fallback = |outer: Site<'_>| {
        let names = ["or_insert", "get_or_", "unwrap_or"];
        names.iter().any(|it| outer.name().starts_with(it))
            && outer.arguments().any(|it| it.contains(fresh))
    };
    let is_barrier = |outer: Site<'_>| {
        matches!(
            outer.expr(),
            Expr::Struct(_) | Expr::Await(_) | Expr::Index(_)
        ) || outer.calls(&["json"])
            || is_fallback(outer)
    };
    !fresh
        .ancestors()
        .any(|outer| is_barrier(outer) && (outer == key || !outer.contains(key)))
}

/// The expressions that `site` uses as keys, or hands to a helper that does.
fn keys_at<'a>(analysis: &'a Analysis<'_>, site: Site<'a>, depth: u8) -> Vec<Site<'a>> {
    const MAX_DEPTH: u8 = 2;
    // An edge keeps its key for its own attempts, but a failure after it runs the node again.
    let edge = site
        .node()
        .filter(|_| site.following().any(|it| it.does_io() && site.leads_to(it)));
    let edge = edge.filter(|(_, edge)| edge.options.is_on(Opt::Idempotent));
    let callee = site.helper().or(edge.map(|(id, _)| id));
    let Some(helper) = callee.filter(|_| depth < MAX_DEPTH) else {
        return key::value(site)
            .or_else(|| identity(site))
            .into_iter()
            .filter(|it| !it.is_logged())
            .collect();
    };
    let keys = analysis
        .body(helper)
        .sites()
        .flat_map(|it| keys_at(analysis, it, depth + 1));
    let whole = |it: &Site<'_>| {
        !it.parent()
            .is_some_and(|it| matches!(it.expr(), Expr::Field(_)))
    };
    let variables = keys
        .flat_map(Site::inputs)
        .filter(whole)
        .flat_map(Site::variables);
    variables
        .filter_map(|it| site.passed(it.parameter?))
        .collect()
}

/// The id that makes an upsert or an upload safe to repeat.
fn identity(site: Site<'_>) -> Option<Site<'_>> {
    let place = |statement: Site<'_>| Sql::of(statement)?.conflict_target();
    match site.name() {
        "bind" => {
            let earlier = site
                .chain()
                .skip(1)
                .filter(|link| link.name() == "bind")
                .count();
            site.argument(0)
                .filter(|_| site.chain().find_map(place) == Some(earlier))
        }
        "key" if site.chain().any(|link| link.name() == "put_object") => site.argument(0),
        "item" if site.chain().any(|link| link.name() == "put_item") => {
            let name = site.argument(0)?.text()?.to_lowercase();
            site.argument(1).filter(|_| name == "id" || name == "pk")
        }
        // A query may hold a signature's time, and is no part of the object's name.
        "put" if site.library()?.protocol == Protocol::Http => site
            .argument(0)
            .filter(|url| url.text().is_none_or(|it| !it.contains('?'))),
        _ => {
            let (place, values) = (place(site)?, site.argument(1)?);
            match values
                .subtree()
                .find(|it| matches!(it.expr(), Expr::Array(_)))
            {
                Some(list) => list.children().nth(place),
                None if values.name() == "params" => values.argument(place),
                None => site.argument(1 + place),
            }
        }
    }
}
