use steadline_syntax::tree::show;
use steadline_syntax::{Diagnostic, Kind, Level};
use syn::{Expr, FnArg};

use super::{Findings, Reach, Rule};
use crate::analysis::{Analysis, Tracer};
use crate::body::{Body, Handler, Site, Style, Variable};
use crate::library::Library;
use crate::patterns::retry::foreign_retry;
use crate::patterns::status::{NOT_FOUND, THROTTLED, UNAVAILABLE, branch, on_status};
use crate::patterns::verdict::is_verdictless;

pub(super) const RULE: Rule = Rule {
    name: "stringified_error",
    level: Level::Warning,
    reach: Reach::Helpers,
    audits: false,
    summary: "An error turned into text or replaced, so that it can never be classified as transient.",
    explanation: "\
Steadline gives a failure its verdict by finding a type that it knows in the chain of causes. Text
has no causes, so a timeout that was formatted into a message is `Permanent`: it is not retried, the
breaker does not count it, and `skip` drops its item.

The same happens when the error is dropped for a new one, as by `map_err(|_| …)`, and when a bad HTTP
status is turned into a message.

The rule looks only at the errors of I/O, in functions where a verdict changes what happens. It
leaves alone a result that is then marked, as with `.transient()`, and a node with a `classifier`.",
    bad: r#"#[transform]
async fn price(order: &Order, api: &Api) -> anyhow::Result<Price> {
    api.quote(order).await.map_err(|error| anyhow!("no quote: {error}"))
}"#,
    good: r#"#[transform]
async fn price(order: &Order, api: &Api) -> anyhow::Result<Price> {
    api.quote(order).await.context("no quote")
}"#,
    fix: None,
    check,
};

const FORMATTERS: &[&str] = &["format", "anyhow", "eyre", "bail", "format_err"];

fn check(analysis: &Analysis<'_>, findings: &mut Findings) {
    let io = analysis.io();
    let is_io = |site| io.at(site).is_some();
    let tracer = Tracer::new(analysis, |site| {
        lost_cause(analysis, site, &is_io).or_else(|| status_as_text(analysis, site))
    })
    .only(|site| !site.consumers().any(Site::is_mark));
    for subject in analysis
        .nodes()
        .filter(|subject| subject.relies_on_verdicts())
    {
        let cost = match subject.node.kind {
            Kind::Sink => "an outage would be taken for bad items, and drain the input",
            _ => "a timeout or a dropped connection would not be retried",
        };
        for trace in tracer.in_node(subject) {
            // A helper's error matters only if the node fails with it, and gives it no verdict.
            let is_judged = |call: Site<'_>| {
                let mut adapters = call
                    .consumers()
                    .flat_map(Site::arguments)
                    .flat_map(Site::subtree);
                let is_wrapped = || {
                    subject
                        .error_type()
                        .is_some_and(|it| analysis.is_classified(&it))
                };
                adapters.any(|it| analysis.gives_verdict(it)) || is_wrapped()
            };
            let call = trace.site;
            if call.helper().is_none() || (call.is_propagated() && !is_judged(call)) {
                findings.add(subject, trace.located().note(cost));
            }
        }
    }
    conversions(analysis, findings);
}

/// `impl From<io::Error> for AppError`, which `?` calls without naming it.
fn conversions(analysis: &Analysis<'_>, findings: &mut Findings) {
    let index = analysis.index;
    let is_conversion = |id: &usize| index.functions[*id].sig.ident == "from";
    for body in index
        .own()
        .filter(is_conversion)
        .map(|id| analysis.body(id))
    {
        let target = index.self_type(body.function);
        let mut nodes = analysis.nodes().filter(|it| it.relies_on_verdicts());
        if takes_known_error(body)
            && let Some(diagnostic) = loses_its_parameter(analysis, body)
            && let Some(subject) = nodes.find(|it| target.is_some() && it.error_type() == target)
        {
            findings.add_for(subject, body.function.file, diagnostic);
        }
    }
}

fn takes_known_error(body: &Body<'_>) -> bool {
    let Some(FnArg::Typed(parameter)) = body.function.sig.inputs.first() else {
        return false;
    };
    let ty = body.index.type_path(body.function.scope, &parameter.ty);
    ty.is_some_and(|ty| Library::is_known_error(&ty))
}

fn loses_its_parameter<'a>(analysis: &Analysis<'_>, body: &'a Body<'a>) -> Option<Diagnostic> {
    let steps: Vec<_> = body.sites().filter(|it| it.parent().is_none()).collect();
    let is_error = |it: &Variable<'_>| it.parameter == Some(0);
    loses(analysis, &steps, &is_error, *steps.last()?)
}

/// Where the error of a call that may fail for a while is turned into one that has no verdict.
fn lost_cause<'a>(
    analysis: &Analysis<'_>,
    site: Site<'a>,
    is_io: &dyn Fn(Site<'a>) -> bool,
) -> Option<Diagnostic> {
    if site.calls(&["map_err", "or_else"]) {
        let converts =
            |it: &Site<'_>| site.name() == "map_err" || it.subtree().any(Site::is_failure);
        let converter = site.argument(0).filter(converts)?;
        (site.is_propagated() && is_io_result(site.operand()?, is_io)).then_some(())?;
        return match converter.expr() {
            Expr::Closure(closure) => {
                let bound: Vec<_> = site.body.bound_by(closure.inputs.first()?).collect();
                let is_error =
                    |it: &Variable<'_>| bound.iter().any(|error| std::ptr::eq(*error, it));
                loses(analysis, &[converter], &is_error, site)
            }
            path if ["::msg", "::to_string"]
                .iter()
                .any(|it| show(path).ends_with(it)) =>
            {
                Some(diagnostic(converter, TEXT))
            }
            _ => loses_its_parameter(analysis, analysis.body(converter.function()?)).map(|found| {
                Diagnostic {
                    region: converter.region(),
                    ..found
                }
            }),
        };
    }
    let is_outcome = site.is_await() || (site.call().is_some() && !site.is_awaited());
    (is_outcome && is_io_result(site, is_io)).then_some(())?;
    site.handlers()
        .into_iter()
        .find_map(|handler| match handler {
            Handler::Replaced(value) if value.name() == "ok" => {
                let next = value.consumers().next()?;
                let builds = || {
                    next.argument(0)
                        .is_some_and(|it| is_verdictless(analysis, &[it]))
                };
                let is_lost = next.name().ends_with("context")
                    || (next.name().starts_with("ok_or") && builds());
                (is_lost && !next.consumers().any(Site::is_mark)).then(|| diagnostic(next, DROPPED))
            }
            Handler::Runs {
                steps,
                is_fallback: false,
            } => {
                let mut parts = steps.iter().flat_map(|it| it.subtree());
                let failure = parts.find(|it| it.is_failure() && !it.is_panic())?;
                let is_marked = failure.ancestors().any(Site::is_mark);
                let is_retried = site.ancestors().any(|it| foreign_retry(it).is_some());
                loses(analysis, &steps, &|it| it.is_error, failure)
                    .filter(|_| !is_marked && !is_retried)
            }
            _ => None,
        })
}

const TEXT: &str = "this turns the error into text, which is always `Permanent`";
const DROPPED: &str = "this drops the error for one that is always `Permanent`";

fn diagnostic(site: Site<'_>, message: &str) -> Diagnostic {
    Diagnostic::new(site.region(), message).help(
        "keep the error as a cause, with `?` or `.context(\"…\")`, or mark the result with \
         `.transient()`",
    )
}

/// Whether `steps` build an error with no verdict, and keep no more of the old one than its text.
fn loses<'a>(
    analysis: &Analysis<'_>,
    steps: &[Site<'a>],
    is_error: &dyn Fn(&Variable<'_>) -> bool,
    otherwise: Site<'a>,
) -> Option<Diagnostic> {
    let parts = steps.iter().flat_map(|it| it.subtree());
    let is_asked = |it: Site<'_>| {
        it.consumers()
            .next()
            .is_some_and(|next| next.name().starts_with("is_"))
    };
    let uses = parts.filter(|it| it.variables().any(is_error) && !it.is_logged() && !is_asked(*it));
    let texts: Vec<_> = uses.map(formatter).collect::<Option<_>>()?;
    is_verdictless(analysis, steps).then(|| match texts.first() {
        Some(&text) => diagnostic(text, TEXT),
        None => diagnostic(otherwise, DROPPED),
    })
}

/// Whether it is the `Result` of a call that may fail for a while.
fn is_io_result<'a>(result: Site<'a>, is_io: &dyn Fn(Site<'a>) -> bool) -> bool {
    let mut links = result.source().unwrap_or(result).chain();
    let Some(result) = links.find(|it| !it.calls(&["and_then", "map", "inspect_err"])) else {
        return false;
    };
    let call = result
        .operand()
        .filter(|_| result.is_await())
        .unwrap_or(result);
    let is_helper_io = || call.target().is_some_and(|it| it.returns_result()) && is_io(call);
    match call.name() {
        "error_for_status" => true,
        "json" => false,
        "timeout" => call
            .inputs()
            .into_iter()
            .any(|it| it.is_driver() || (it.helper().is_some() && is_io(it))),
        _ => is_io(result) || is_helper_io(),
    }
}

/// The failure that a 503 or a 429 would end in, after a test of a response's status.
fn status_as_text<'a>(analysis: &'a Analysis<'_>, test: Site<'a>) -> Option<Diagnostic> {
    let fails = |code| {
        let steps = on_status(analysis, test, code)?;
        let mut parts = steps.iter().flat_map(|it| it.subtree());
        let failure = parts.find(|it| it.is_failure() && !it.is_panic())?;
        let is_marked = test.following().any(Site::is_mark);
        (!is_marked && is_verdictless(analysis, &steps)).then_some(failure)
    };
    // Many programs mean to give up on every 4xx.
    let names_throttle = || branch(test, THROTTLED) != branch(test, NOT_FOUND);
    let failure = fails(UNAVAILABLE).or_else(|| fails(THROTTLED).filter(|_| names_throttle()))?;
    let message = "this turns a bad status into an error that is always `Permanent`";
    let help = "call `.error_for_status()?`, or mark the error with `Verdict::of_http_status`";
    Some(Diagnostic::new(failure.region(), message).help(help))
}

/// `anyhow!(error)` keeps the error, where `anyhow!("{}", error)` does not.
fn formatter(used: Site<'_>) -> Option<Site<'_>> {
    let user = if used.variable().is_some() {
        used.parent()?
    } else {
        used
    };
    let formats = user.calls_as(Style::Macro, FORMATTERS) && user.argument(0) != Some(used);
    (formats || user.calls(&["to_string", "msg"])).then_some(user)
}
