use super::{Findings, Reach, Rule};
use crate::analysis::{Analysis, Tracer};
use crate::body::Site;
use crate::library::Protocol;
use steadline_syntax::{Kind, Level, Opt};

pub(super) const RULE: Rule = Rule {
    name: "spawned_write",
    level: Level::Warning,
    reach: Reach::Crate,
    audits: false,
    summary: "A call to a non-idempotent edge inside `tokio::spawn`, in a function that is retried.",
    explanation: "\
Once an attempt has begun a non-idempotent edge call, Steadline does not repeat that attempt. It
learns of the call by polling it. A spawned task is polled elsewhere, so the call goes unnoticed,
and a timeout or a later failure runs the function, and the write, again.

Use `steadline::spawn`, whose task counts as part of the attempt, or await the edge in the function
itself. `join!` and `try_join!` run several at once with no task.
The rule also knows `WritePolicy`, and the connectors' `commit` and their POST or PATCH with no key.",
    bad: r#"#[edge(idempotent = false)]
async fn charge(bank: Bank, order: Order) -> anyhow::Result<Receipt> {
    bank.charge(order).await
}

#[transform]
async fn pay(order: Order, bank: Bank) -> anyhow::Result<Receipt> {
    Ok(tokio::spawn(charge(bank, order)).await??)
}"#,
    good: r#"#[edge(idempotent = false)]
async fn charge(bank: Bank, order: Order) -> anyhow::Result<Receipt> {
    bank.charge(order).await
}

#[transform]
async fn pay(order: Order, bank: Bank) -> anyhow::Result<Receipt> {
    Ok(steadline::spawn(charge(bank, order)).await??)
}"#,
    fix: None,
    check,
};

fn check(analysis: &Analysis<'_>, findings: &mut Findings) {
    let writes = Tracer::new(analysis, write).only(Site::runs_inline);
    let spawned = Tracer::new(analysis, |site| {
        writes
            .at(site)
            .filter(|_| is_spawned(site))
            .map(|write| write.what)
    });
    for subject in analysis
        .nodes()
        .filter(|subject| subject.is_repeated() && !subject.is_declared_write())
    {
        for trace in spawned.in_node(subject) {
            let message = format!(
                "`{}` is not idempotent, and a retry of `{}` could repeat it",
                trace.what,
                subject.name()
            );
            let diagnostic = (trace.diagnostic(message))
                .note(
                    "it is called in a spawned task, where Steadline cannot see that the write \
                     has begun",
                )
                .help("use `steadline::spawn`, or await the edge without a task");
            findings.add(subject, diagnostic);
        }
    }
}

/// The name of the non-idempotent call that `site` is.
fn write(site: Site<'_>) -> Option<&str> {
    let call = site.call()?;
    let is_write = match site.node() {
        Some((_, edge)) => edge.kind == Kind::Edge && !edge.options.is_on(Opt::Idempotent),
        None => {
            let library = site.library().filter(|it| it.protocol == Protocol::Ours)?;
            let is_listed = library
                .writes
                .iter()
                .any(|(_, members)| members.contains(&call.name()));
            let is_read = call.path.contains("ReadPolicy") || !call.path.contains("::");
            is_listed && !is_read && !site.consumers().any(|next| next.calls(library.keys))
        }
    };
    is_write.then(|| call.name())
}

/// An argument that is awaited first, as in `spawn(log(charge().await))`, runs before the task.
fn is_spawned(site: Site<'_>) -> bool {
    let mut is_deferred = !site.is_awaited();
    site.ancestors().any(|outer| {
        is_deferred |= matches!(outer.expr(), syn::Expr::Async(_));
        let is_ours = outer.call().is_some_and(|it| it.path == "steadline::spawn");
        is_deferred && outer.calls(&["spawn", "spawn_local"]) && !is_ours
    })
}
