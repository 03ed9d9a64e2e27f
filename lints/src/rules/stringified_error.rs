use steadline_syntax::tree::{is_variant, show};
use steadline_syntax::{Diagnostic, Kind, Level};
use syn::Expr;

use super::{Findings, Reach, Rule};
use crate::analysis::{Analysis, Tracer};
use crate::body::{Body, Handler, Site, Style};
use crate::library::Library;
use crate::patterns::http::on_bad_status;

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
    let tracer = Tracer::new(analysis, |site| {
        let (text, message) = stringified(analysis, site)
            .map(|text| (text, TEXT))
            .or_else(|| {
                Some((
                    replaced(analysis, site)?,
                    "this drops the error for one that is always `Permanent`",
                ))
            })
            .or_else(|| {
                Some((
                    status_as_text(analysis, site)?,
                    "this turns a bad status into an error that is always `Permanent`",
                ))
            })?;
        Some(Diagnostic::new(text.region(), message))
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
            // A helper's error matters only if the node fails with it.
            if trace.site.helper().is_none() || trace.site.is_propagated() {
                let help = match trace.what.message.contains("status") {
                    true => {
                        "call `.error_for_status()?`, or mark the error with `Verdict::of_http_status`"
                    }
                    false => HELP,
                };
                findings.add(subject, trace.located().note(cost).help(help));
            }
        }
    }
    conversions(analysis, findings);
}

const TEXT: &str = "this turns the error into text, which is always `Permanent`";
const HELP: &str = "keep the error as a cause, with `?` or `.context(\"…\")`, or mark the result with `.transient()`";

/// `impl From<io::Error> for AppError`, which `?` calls without naming it.
fn conversions(analysis: &Analysis<'_>, findings: &mut Findings) {
    let index = analysis.index;
    for body in index
        .own()
        .filter(|&id| index.functions[id].sig.ident == "from")
        .map(|id| analysis.body(id))
    {
        let target = index.self_type(body.function);
        let mut nodes = analysis.nodes().filter(|it| it.relies_on_verdicts());
        if let Some(text) = formats_its_parameter(analysis, body)
            && target
                .as_ref()
                .is_some_and(|it| !analysis.is_classified(it))
            && let Some(subject) = nodes.find(|it| it.error_type() == target)
        {
            findings.add_for(
                subject,
                body.function.file,
                Diagnostic::new(text.region(), TEXT).help(HELP),
            );
        }
    }
}

/// Where a function turns the error that it is given into text, if it does nothing else with it.
fn formats_its_parameter<'a>(analysis: &Analysis<'_>, body: &'a Body<'a>) -> Option<Site<'a>> {
    let error = body.variables.first()?;
    let is_known = error.ty.as_deref().is_some_and(Library::is_known_error);
    let uses = body.uses(error).filter(|it| !it.is_logged());
    let text = uses.map(formatter).collect::<Option<Vec<_>>>()?.pop()?;
    (is_known && !body.steps().any(|it| analysis.gives_verdict(it))).then_some(text)
}

/// Whether it is the `Result` of a call that may fail for a while.
fn is_io_result(result: Site<'_>) -> bool {
    let mut links = result.source().unwrap_or(result).chain();
    let Some(result) = links.find(|it| !it.calls(&["and_then", "map", "inspect_err"])) else {
        return false;
    };
    let is_reply = |call: Site<'_>| call.calls(&["json", "timeout"]);
    result.name() == "error_for_status"
        || (result.does_io() && !result.operand().is_some_and(is_reply))
}

/// Whether `error` builds an error that can have no verdict: text, or a type with no `Classify`.
fn is_verdictless(analysis: &Analysis<'_>, error: Site<'_>) -> bool {
    let is_own_type = |it: Site<'_>| {
        let path = match it.expr() {
            Expr::Path(name) => &name.path,
            Expr::Struct(literal) => &literal.path,
            _ => return false,
        };
        let path = analysis.index.resolve(it.body.function.scope, path);
        let owner = path.rsplit_once("::").map_or("", |(owner, _)| owner);
        [owner, &path]
            .iter()
            .any(|it| analysis.index.types.contains_key(*it))
    };
    let is_built = |it: Site<'_>| {
        it.calls_as(Style::Macro, &["anyhow", "eyre", "bail", "ensure"]) || is_own_type(it)
    };
    let may_be_judged = |it: Site<'_>| {
        analysis.gives_verdict(it) || it.target().is_some() || it.name() == "error_for_status"
    };
    error.subtree().any(is_built) && !error.subtree().any(may_be_judged)
}

/// `map_err(|_| …)`, `.ok().context(…)`, `Err(_) => bail!(…)` and the like.
fn replaced<'a>(analysis: &Analysis<'_>, site: Site<'a>) -> Option<Site<'a>> {
    let ignores_error = |scope: Site<'_>| {
        !scope
            .subtree()
            .any(|it| it.variables().any(|it| it.is_error) && !it.is_logged())
    };
    if site.name() == "map_err" {
        let closure = site.argument(0)?;
        let Expr::Closure(syntax) = closure.expr() else {
            return None;
        };
        let mut uses = site
            .body
            .bound_by(syntax.inputs.first()?)
            .flat_map(|it| site.body.uses(it));
        let is_lost =
            uses.all(Site::is_logged) && is_io_result(site.operand()?) && site.is_propagated();
        return (is_lost && is_verdictless(analysis, closure)).then_some(site);
    }
    if !site.is_await() || !is_io_result(site) {
        return None;
    }
    site.handlers()
        .into_iter()
        .find_map(|handler| match handler {
            Handler::Replaced(value) => value
                .consumers()
                .next()
                .filter(|next| {
                    value.name() == "ok"
                        && (next.calls(&["context", "with_context"])
                            || (next.name().starts_with("ok_or")
                                && next
                                    .argument(0)
                                    .is_some_and(|it| is_verdictless(analysis, it))))
                })
                .filter(|next| !next.consumers().any(Site::is_mark)),
            Handler::Runs {
                steps,
                is_fallback: false,
            } => {
                let step = steps
                    .into_iter()
                    .find(|it| it.subtree().any(Site::is_failure))?;
                let failure = step
                    .subtree()
                    .find(|it| it.is_failure() && !it.is_panic())?;
                (ignores_error(step)
                    && !site.ancestors().any(Site::is_loop)
                    && is_verdictless(analysis, step))
                .then_some(failure)
            }
            _ => None,
        })
}

/// The failure that a 503 would end in, after a test of a response's status.
fn status_as_text<'a>(analysis: &Analysis<'_>, test: Site<'a>) -> Option<Site<'a>> {
    let steps = on_bad_status(test)?;
    let condition = test.children().next()?;
    // Other code in the function may have dealt with the statuses that can pass.
    let is_judged = |it: Site<'_>| {
        analysis.gives_verdict(it)
            || it.name().starts_with("error_for_status")
            || (it.name() == "is_server_error" && !condition.contains(it))
    };
    let failure = steps
        .iter()
        .flat_map(|it| it.subtree())
        .find(|it| it.is_failure() && !it.is_panic())?;
    (is_verdictless(analysis, failure) && !test.body.steps().any(is_judged)).then_some(failure)
}

/// The expression that formats the error which `handler` deals with.
fn stringified<'a>(analysis: &Analysis<'_>, handler: Site<'a>) -> Option<Site<'a>> {
    if handler.call().is_some() && handler.name() != "map_err" {
        return None;
    }
    let (result, pattern, scope) = match handler.expr() {
        Expr::MethodCall(_) if handler.is_propagated() => {
            let closure = handler.argument(0)?;
            let Expr::Closure(syntax) = closure.expr() else {
                let converter = analysis.body(closure.function()?);
                let is_lost = is_io_result(handler.operand()?)
                    && formats_its_parameter(analysis, converter).is_some();
                return is_lost.then_some(closure);
            };
            (handler.operand()?, syntax.inputs.first()?, closure)
        }
        Expr::Match(test) => {
            // An earlier arm may have dealt with the errors that can pass, unless it is for a miss.
            let mut arms = test.arms.iter().filter(|arm| is_variant(&arm.pat, "Err"));
            let arm = arms.next_back()?;
            if !arms.all(|arm| show(&arm.pat).contains("NotFound")) {
                return None;
            }
            let scope = handler.child(&arm.body)?;
            scope.subtree().any(Site::is_failure).then_some((
                handler.children().next()?,
                &arm.pat,
                scope,
            ))?
        }
        _ => return None,
    };
    if !is_io_result(result)
        || scope
            .subtree()
            .chain(handler.consumers())
            .any(Site::is_mark)
    {
        return None;
    }
    let error = handler.body.bound_by(pattern).next()?;
    let uses = scope.subtree().filter(|site| site.names(error));
    let texts: Option<Vec<_>> = uses
        .filter(|site| !site.is_logged())
        .map(formatter)
        .collect();
    texts?
        .into_iter()
        .find(|text| !may_be_classified(analysis, *text, scope))
}

/// `anyhow!(error)` keeps the error, where `anyhow!("{}", error)` does not.
fn formatter(used: Site<'_>) -> Option<Site<'_>> {
    let user = if used.variable().is_some() {
        used.parent()?
    } else {
        used
    };
    let formats = user.calls_as(Style::Macro, FORMATTERS) && user.argument(0) != Some(used);
    (formats || user.calls(&["to_string"])).then_some(user)
}

/// Whether the text goes into an error of the user's own, whose variant may carry the verdict.
fn may_be_classified(analysis: &Analysis<'_>, text: Site<'_>, scope: Site<'_>) -> bool {
    let index = text.body.index;
    let mut wrappers = text
        .ancestors()
        .take_while(|outer| Some(*outer) != scope.parent());
    wrappers.any(|wrapper| {
        let path = match (wrapper.expr(), wrapper.call()) {
            (Expr::Struct(_), _) => wrapper.ty().unwrap_or_default(),
            (Expr::Call(_), Some(call)) if !wrapper.calls(&["Err", "msg"]) => &call.path,
            _ => return false,
        };
        let owner = path.rsplit_once("::").map_or(path, |(owner, _)| owner);
        let definition = [path, owner]
            .into_iter()
            .find(|path| index.types.contains_key(*path));
        wrapper.target().is_some() || definition.is_none_or(|path| analysis.is_classified(path))
    })
}
