use steadline_syntax::tree::show;
use steadline_syntax::{Kind, Level, Opt};

use super::{Findings, Reach, Rule};
use crate::analysis::{Analysis, Tracer};
use crate::body::Site;
use crate::patterns::http::passes_question;
use crate::patterns::key;
use crate::patterns::retry::{
    Layered, Retries, has_layers, is_read_policy, layered, operation_of_ours,
};
use crate::patterns::write::{Write, is_claimed_first, is_unprotected};

pub(super) const RULE: Rule = Rule {
    name: "retried_write",
    level: Level::Warning,
    reach: Reach::Helpers,
    audits: true,
    summary: "A write that is not safe to repeat, under retries that may repeat it.",
    explanation: "\
A request that times out may still have been applied. Unless told otherwise, a transform is taken
to be safe to repeat, so the retry charges the card or inserts the row a second time. The rule knows
POST and PATCH, a plain INSERT, an increment in SQL, Redis or MongoDB, a push to a list, a message and
an email. It also reports them inside a retry library, a retry loop or a `ReadPolicy`, in any kind
of node. A connector's `commit` repeats its closure, and undoes only the statements in it.

Say which it is. With `idempotent = false`, only failures that surely had no effect are retried.
With `idempotent = true`, you vouch that a repeat is harmless, and only what the code shows to
be wrong is still reported: an increment, a plain INSERT, a push, an email or a payment.

The rule leaves alone a write with an idempotency key, an INSERT that handles conflicts, an update
whose condition a repeat would fail, a POST that only asks, such as for a search or a token, and any
write that goes through an `#[edge]` or a client of `steadline-connectors`.",
    bad: r#"#[transform]
async fn charge(order: &Order, http: &reqwest::Client) -> reqwest::Result<Receipt> {
    http.post(CHARGES).json(order).send().await?.error_for_status()?.json().await
}"#,
    good: r#"#[transform(idempotent = false)]
async fn charge(order: &Order, http: &reqwest::Client) -> reqwest::Result<Receipt> {
    http.post(CHARGES).json(order).send().await?.error_for_status()?.json().await
}"#,
    fix: None,
    check,
};

const WHY: &str = "a timeout or a lost reply does not mean that the write failed";

fn check(analysis: &Analysis<'_>, findings: &mut Findings) {
    let writes = Tracer::new(analysis, Write::at).only(is_unprotected);
    let unkeyed = |site| {
        writes.at(site).filter(|it| {
            !it.sites().any(|step| {
                passes_question(step)
                    || is_given_key(analysis, step)
                    || is_claimed_first(analysis, step, it.what)
            })
        })
    };
    let repeated = analysis
        .nodes()
        .filter(|it| it.is_repeated() && !it.is_declared_write());
    for subject in repeated {
        let is_vouched_for = subject.node.options.mentions(Opt::Idempotent);
        let mut found = subject.body.steps().filter_map(unkeyed);
        // One option answers for every write in the function.
        if let Some(trace) = found.find(|it| !is_vouched_for || it.what.surely_doubles) {
            let help = match (is_vouched_for, subject.node.kind) {
                (false, Kind::Transform) => {
                    "add `idempotent = false` to retry only what surely had no effect, or \
                     `idempotent = true` if a repeat is harmless"
                }
                _ => "set `idempotent = false` to retry only what surely had no effect",
            };
            let diagnostic = trace.diagnostic(message(
                format!("a retry of `{}`", subject.name()),
                trace.what,
            ));
            findings.add(subject, diagnostic.note(WHY).help(help));
        }
    }

    let help = "send an idempotency key, or retry only what surely had no effect, as \
                `#[edge(idempotent = false)]` does";
    let retries = Retries::new(analysis);
    findings.search(
        analysis,
        |_| true,
        |site| {
            let (name, operation) = match retries.at(site) {
                Some((retry, operation)) => (retry.name, operation),
                None if is_read_policy(site) => ("a `ReadPolicy`", operation_of_ours(site)?),
                None => (
                    "another attempt at this transaction",
                    operation_of_ours(site)?,
                ),
            };
            let is_careful = operation
                .iter()
                .copied()
                .chain(site.chain_end().subtree())
                .any(|it| {
                    tells_refusals(it)
                        || it
                            .function()
                            .is_some_and(|id| analysis.body(id).sites().any(tells_refusals))
                });
            // A macro cannot read a test that is a function of its own.
            let is_unseen =
                |it: Site<'_>| it.name() == "when" && !it.argument(0).is_some_and(Site::is_closure);
            let is_careful =
                is_careful || (!analysis.index.is_whole_crate && site.consumers().any(is_unseen));
            let mut steps = operation.into_iter().filter(|_| !is_careful);
            let trace = steps.find_map(unkeyed)?;
            Some(
                trace
                    .diagnostic(message(name, trace.what))
                    .note(WHY)
                    .help(help),
            )
        },
    );

    for Layered { subject, retry, .. } in layered(analysis) {
        let mut found = subject.body.steps().filter_map(unkeyed);
        if let Some(trace) = found.find(|it| it.sites().any(has_layers)) {
            let diagnostic = trace.diagnostic(message(retry.name, trace.what));
            findings.add(subject, diagnostic.note(WHY).help(help));
        }
    }
}

fn message(retry: impl std::fmt::Display, write: Write) -> String {
    format!("{retry} may repeat {} that was already applied", write.what)
}

/// Whether it hands a helper the item's key, or has a helper add a key to the request.
fn is_given_key(analysis: &Analysis<'_>, site: Site<'_>) -> bool {
    let adds_key = |input: Site<'_>| {
        let helper = input
            .helper()
            .filter(|_| input != site)
            .map(|id| analysis.body(id));
        helper.is_some_and(|it| it.function.sig.asyncness.is_none() && it.sites().any(key::guards))
    };
    let whole = site
        .ancestors()
        .take_while(|it| it.call().is_some())
        .last()
        .unwrap_or(site);
    let inputs = whole.chain_end().inputs();
    inputs
        .into_iter()
        .any(|it| key::is_items_key(it) || adds_key(it))
}

/// Whether it picks out the failures after which nothing was done, so as to retry only those.
fn tells_refusals(site: Site<'_>) -> bool {
    const SIGNS: &[&str] = &[
        "is_connect",
        "ConnectionRefused",
        "TOO_MANY_REQUESTS",
        "429",
        "40001",
        "40P01",
        "SERIALIZATION_FAILURE",
        "SerializationFailure",
        "serialization",
        "deadlock",
    ];
    let is_leaf = site.children().next().is_none() || matches!(site.expr(), syn::Expr::Macro(_));
    let text = if is_leaf {
        show(site.expr())
    } else {
        site.name().to_owned()
    };
    let is_broad = |other: Site<'_>| other.calls(&["is_timeout", "is_server_error"]);
    SIGNS.iter().any(|sign| text.contains(sign)) && !site.body.steps().any(is_broad)
}
