use syn::Expr;

use super::{Findings, Reach, Rule};
use crate::analysis::{Analysis, Subject, Tracer};
use crate::body::{Site, Style};
use steadline_syntax::function::Role;
use steadline_syntax::tree::show;
use steadline_syntax::{Diagnostic, Kind, Level};

pub(super) const RULE: Rule = Rule {
    name: "edge_drains_argument",
    level: Level::Warning,
    reach: Reach::Helpers,
    audits: false,
    summary: "An edge that drains or takes from a `&mut` argument before it can still fail.",
    explanation: "\
A `&mut` argument keeps what a failed attempt did to it. If the first attempt empties a buffer and
then fails, the second writes an empty batch, succeeds, and the rows are gone.

Read the data by reference, and clear it once the edge has returned. The rule leaves alone what is
taken but not sent, such as rows that are already written, and a field that the body assigns to again.",
    bad: r#"#[edge(idempotent = true)]
async fn flush(db: &Db, rows: &mut Vec<Row>) -> anyhow::Result<()> {
    db.upsert(std::mem::take(rows)).await
}"#,
    good: r#"#[edge(idempotent = true)]
async fn flush(db: &Db, rows: &[Row]) -> anyhow::Result<()> {
    db.upsert(rows.to_vec()).await
}"#,
    fix: None,
    check,
};

fn check(analysis: &Analysis<'_>, findings: &mut Findings) {
    // The helper's parameter that it takes from.
    let helpers = Tracer::new(analysis, |site| {
        let place = drained(site).filter(|place| !is_refilled(*place))?;
        Some((
            place.subtree().last()?.variable()?.parameter?,
            is_sent(site),
        ))
    });
    for subject in analysis
        .nodes()
        .filter(|subject| subject.node.kind == Kind::Edge && subject.is_retried())
    {
        for site in subject.body.steps() {
            let helper = helpers
                .at(site)
                .filter(|it| it.sites().count() == 2)
                .map(|it| it.what);
            let place = drained(site).or_else(|| site.passed(helper?.0));
            let Some(place) = place.filter(|place| is_exclusive(subject, *place)) else {
                continue;
            };
            let is_sent =
                helper.is_some_and(|(_, is_sent)| is_sent) || (!site.is_future() && is_sent(site));
            if is_sent && !is_refilled(place) {
                let message = format!(
                    "a retry of `{}` would not get back what this takes from `{}`",
                    subject.name(),
                    show(place.expr())
                );
                let diagnostic = Diagnostic::new(site.region(), message)
                    .note("a `&mut` argument keeps the changes of a failed attempt")
                    .help("read it by reference, and clear it after the edge has returned `Ok`");
                findings.add(subject, diagnostic);
            }
        }
    }
}

/// The place that `site` moves data out of.
fn drained(site: Site<'_>) -> Option<Site<'_>> {
    let place = if site
        .call()?
        .is_any(&["std::mem::take", "std::mem::replace", "core::mem::take"])
    {
        site.argument(0)?
    } else {
        let takes = site.calls_as(
            Style::Method,
            &[
                "drain",
                "split_off",
                "split_to",
                "pop",
                "pop_front",
                "pop_back",
            ],
        ) || (site.calls_as(Style::Method, &["take"]) && site.argument(0).is_none());
        // An awaited `pop` is the remote call itself.
        site.operand().filter(|_| takes && !site.is_future())?
    };
    if matches!(place.expr(), Expr::Reference(_)) {
        place.children().next()
    } else {
        Some(place)
    }
}

fn is_exclusive(subject: Subject<'_>, place: Site<'_>) -> bool {
    match place.expr() {
        Expr::Field(_) | Expr::Unary(_) | Expr::Reference(_) => place
            .children()
            .next()
            .is_some_and(|base| is_exclusive(subject, base)),
        _ => {
            let role = place
                .variable()
                .and_then(|variable| subject.node.function.roles.get(variable.parameter?));
            matches!(role, Some(Role::Exclusive(_) | Role::ExclusiveSelf))
        }
    }
}

/// Whether what was taken goes into a call that can fail. A client that makes the call does not.
fn is_sent(taken: Site<'_>) -> bool {
    let mut carriers = vec![taken];
    for site in taken.following() {
        if site
            .source()
            .is_some_and(|source| carriers.iter().any(|carrier| source.contains(*carrier)))
        {
            carriers.push(site);
        }
    }
    carriers.into_iter().any(|carrier| {
        carrier
            .ancestors()
            .any(|outer| outer.awaits_io() && !outer.chain().any(|link| link == carrier))
    })
}

fn is_refilled(place: Site<'_>) -> bool {
    let name = show(place.expr());
    place.body.sites().any(|site| match site.expr() {
        Expr::Assign(assignment) => show(&assignment.left).trim_start_matches(['*', ' ']) == name,
        _ => false,
    })
}
