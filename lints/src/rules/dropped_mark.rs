use steadline_syntax::tree::{last_name, show};
use steadline_syntax::{Diagnostic, Kind, Level};
use syn::Expr;

use super::{Findings, Reach, Rule};
use crate::analysis::Analysis;
use crate::body::Site;

pub(super) const RULE: Rule = Rule {
    name: "dropped_mark",
    level: Level::Warning,
    reach: Reach::Crate,
    audits: false,
    summary: "`into_inner` on an `EdgeError`, which drops its verdict.",
    explanation: "\
An `EdgeError` says that its call was already retried, or that a write may have landed. The error
inside it does not, so item retry runs the edge again: four attempts become sixteen.

Keep the `EdgeError` as a cause. Code that asks for its `verdict()` first is left alone.",
    bad: r#"#[edge(idempotent = true)]
async fn read(path: &Path) -> io::Result<String> {
    tokio::fs::read_to_string(path).await
}

#[transform]
async fn load(path: &Path) -> io::Result<String> {
    read(path).await.map_err(|error| error.into_inner().unwrap_or(io::ErrorKind::TimedOut.into()))
}"#,
    good: r#"#[edge(idempotent = true)]
async fn read(path: &Path) -> io::Result<String> {
    tokio::fs::read_to_string(path).await
}

#[transform]
async fn load(path: &Path) -> io::Result<String> {
    Ok(read(path).await?)
}"#,
    fix: None,
    check,
};

fn check(analysis: &Analysis<'_>, findings: &mut Findings) {
    findings.search(analysis, |subject| subject.is_retried(), unwrapped);

    // `?` calls a conversion without naming it, so each is checked where it is written.
    let index = analysis.index;
    for id in index
        .own()
        .filter(|&id| index.functions[id].sig.ident == "from")
    {
        if let Some(diagnostic) = analysis.body(id).steps().find_map(unwrapped)
            && analysis.nodes().any(|it| {
                it.is_retried() && it.node.kind == Kind::Transform && !it.allows(RULE.name)
            })
        {
            findings.add_to_crate(index.functions[id].file, diagnostic);
        }
    }
}

fn unwrapped(site: Site<'_>) -> Option<Diagnostic> {
    let drops = match site.name() {
        "into_inner" => {
            let error = site.operand()?;
            let handled = site.ancestors().find(|it| it.name() == "map_err").or(error
                .source()
                .filter(|_| error.variable().is_some_and(|it| it.is_error)));
            error.ty().is_some_and(|ty| last_name(ty) == "EdgeError")
                || handled.is_some_and(calls_edge)
        }
        "map_err" => site.argument(0).is_some_and(|it| {
            matches!(it.expr(), Expr::Path(_)) && show(it.expr()).ends_with("EdgeError::into_inner")
        }),
        _ => false,
    };
    let keeps_verdict = |it: Site<'_>| it.name() == "verdict" || it.is_mark();
    (drops && !site.body.steps().any(keeps_verdict)).then(|| {
        Diagnostic::new(site.region(), "this drops the verdict of an edge's error")
            .note("item retry cannot tell that the call was already retried, and runs it all again")
            .help("keep the `EdgeError` as a cause, with `?` or in a `#[source]` field")
    })
}

/// Whether it is the result of an edge. What `?` leaves is only the value.
fn calls_edge(result: Site<'_>) -> bool {
    let mut links = result
        .chain()
        .take_while(|link| !matches!(link.expr(), Expr::Try(_)));
    links.any(|link| link.node().is_some_and(|(_, node)| node.kind == Kind::Edge))
}
