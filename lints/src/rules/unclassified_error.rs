use steadline_syntax::tree::{last_name, show};
use steadline_syntax::{Diagnostic, Level, Opt, Region};
use syn::{Expr, Item};

use super::{Findings, Reach, Rule};
use crate::analysis::{Analysis, Subject, Tracer};
use crate::body::Site;
use crate::library::{Errors, Library};
use crate::patterns::verdict::is_verdictless;
use crate::patterns::words;

pub(super) const RULE: Rule = Rule {
    name: "unclassified_error",
    level: Level::Warning,
    reach: Reach::Helpers,
    audits: false,
    summary: "Retries or a breaker over errors that no rule gives a verdict.",
    explanation: "\
An error that no rule knows is `Permanent`, so the retries that the attribute asks for never happen.
That is so for the errors of tonic, diesel, rusqlite and rdkafka, for a busy server behind the AWS SDK,
MongoDB, redis, lapin or ureq where the function returns their error type, and for an error type of
your own that has no cause and no `Classify`. So it is for a variant or a message that only says that
it will pass, such as `RateLimited` or \"try again\".

Give the node a `classifier`, derive `Classify`, or mark the result, as with `.transient()`. The rule
looks only at edges, and at transforms that set `item_retry` or `circuit_breaker` themselves. The
macros report only an error type that is defined in the node's own module, and has `Error` in its name.",
    bad: r#"#[derive(Debug, thiserror::Error)]
#[error("the service is busy")]
struct BusyError;

#[transform(item_retry = 5)]
async fn price(order: &Order, api: &Api) -> Result<Price, BusyError> {
    api.try_quote(order).await.ok_or(BusyError)
}"#,
    good: r#"#[derive(Debug, thiserror::Error, steadline::Classify)]
#[error("the service is busy")]
#[classify(refused)]
struct BusyError;

#[transform(item_retry = 5)]
async fn price(order: &Order, api: &Api) -> Result<Price, BusyError> {
    api.try_quote(order).await.ok_or(BusyError)
}"#,
    fix: None,
    check,
};

fn check(analysis: &Analysis<'_>, findings: &mut Findings) {
    let is_unknown = |library: &&Library| matches!(library.errors, Errors::Unknown);
    let calls = Tracer::new(analysis, |site: Site<'_>| {
        let is_returned = || site.does_io() && site.is_propagated();
        match site.library().filter(is_unknown) {
            Some(library) => is_returned().then(|| format!("{}'s own errors", library.name)),
            None => says_to_retry(analysis, site).then(|| "errors like this one".to_owned()),
        }
    });
    let verdicts = Tracer::new(analysis, |site| analysis.gives_verdict(site).then_some(()));
    for subject in analysis
        .nodes()
        .filter(|it| it.asks_for_retries() && it.relies_on_verdicts())
    {
        let error = subject.error_type().unwrap_or_default();
        // For any other error, a verdict may be given in code that a macro cannot see.
        if !analysis.index.is_whole_crate && !has_no_cause(subject, &error) {
            continue;
        }
        let message = |whose: &str| {
            format!(
                "no rule gives {whose} a verdict, so `{}` would not retry them",
                subject.name()
            )
        };
        let is_unhelpful = |it: &&Library| matches!(it.errors, Errors::Unknown | Errors::Partly);
        let declared = match Library::of(&error).filter(is_unhelpful) {
            Some(library) => Some(format!("{}'s own errors", library.name)),
            None => has_no_cause(subject, &error)
                .then(|| format!("errors of type `{}`", last_name(&error))),
        };
        let diagnostic = match declared {
            Some(whose) => Some(Diagnostic::new(
                Region::of(&subject.body.function.sig.output),
                message(&whose),
            )),
            None => calls
                .in_node(subject)
                .next()
                .map(|it| it.diagnostic(message(&it.what))),
        };
        // A policy that is named with `using` may have rules of its own.
        let is_judged = || {
            analysis.is_classified(&error)
                || subject.node.options.mentions(Opt::Using)
                || verdicts.in_node(subject).next().is_some()
        };
        if let Some(diagnostic) = diagnostic.filter(|_| !is_judged()) {
            let diagnostic = diagnostic
                .note("an error that is not recognised is `Permanent`, even one that a retry would have cured")
                .help("add a `classifier`, derive `Classify`, or mark the result with `.transient()`");
            findings.add(subject, diagnostic);
        }
    }
}

/// Whether it fails with an error that has no verdict, and whose words say that it will pass.
fn says_to_retry(analysis: &Analysis<'_>, site: Site<'_>) -> bool {
    const PHRASES: &[&str] = &[
        "serviceunavailable",
        "ratelimit",
        "toomanyrequests",
        "throttl",
        "overloaded",
        "tryagain",
        "notready",
        "temporarily",
        "transient",
        "serverbusy",
        "serverisbusy",
        "serviceisbusy",
    ];
    const VARIANTS: &[&str] = &[
        "Busy",
        "Temporary",
        "Unavailable",
        "Timeout",
        "TimedOut",
        "Retry",
        "Retryable",
    ];
    let says_so = |part: Site<'_>| {
        let text = match part.expr() {
            Expr::Path(name) if part.variable().is_none() => show(name),
            Expr::Struct(literal) => show(&literal.path),
            Expr::Lit(text) => show(text),
            _ => return false,
        };
        let joined: String = words(&text).collect();
        VARIANTS.contains(&last_name(&text)) || PHRASES.iter().any(|it| joined.contains(it))
    };
    let error = match site.name() {
        "ok_or" | "ok_or_else" => site.argument(0),
        _ => Some(site).filter(|it| it.is_failure() && !it.is_panic()),
    };
    // An error that is passed on may have a verdict of its own.
    let holds_cause = |part: Site<'_>| part.variable().is_some_and(|it| it.is_error);
    error.is_some_and(|it| {
        it.subtree().any(says_so)
            && !it.subtree().any(holds_cause)
            && is_verdictless(analysis, &[it])
    })
}

/// Whether it is a type of the crate's own that holds nothing but text and numbers.
fn has_no_cause(subject: Subject<'_>, error: &str) -> bool {
    const DATA: &[&str] = &[
        "String",
        "&'static str",
        "u16",
        "u32",
        "u64",
        "i32",
        "i64",
        "usize",
        "StatusCode",
        "Duration",
    ];
    let fields: Vec<_> = match subject.body.index.types.get(error).map(|it| it.item) {
        Some(Item::Enum(item)) => item.variants.iter().flat_map(|it| &it.fields).collect(),
        Some(Item::Struct(item)) => item.fields.iter().collect(),
        _ => return false,
    };
    (subject.calls_out() || subject.node.options.is_on(Opt::ItemRetry))
        && fields
            .iter()
            .all(|it| DATA.contains(&last_name(&show(&it.ty))))
}
