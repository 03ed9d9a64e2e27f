use steadline_syntax::tree::show;
use steadline_syntax::{Diagnostic, Level};
use syn::Expr;

use super::{Findings, Reach, Rule};
use crate::analysis::Analysis;
use crate::body::{Body, Handler, Site};
use crate::patterns::http::{gives_status, is_send};
use crate::patterns::retry::foreign_retry;
use crate::patterns::status::{UNAVAILABLE, singles_out};

pub(super) const RULE: Rule = Rule {
    name: "unchecked_status",
    level: Level::Warning,
    reach: Reach::Helpers,
    audits: true,
    summary: "An HTTP response, or a program, whose status is never looked at.",
    explanation: "\
reqwest's `send` succeeds whenever the server answers, even with a 500. If nothing looks at the
status, a sink settles an item that was turned away, and a transform passes on an error page or fails
to decode it, which is `Permanent`. A test for one status, such as 404, is not enough. hyper and
Elasticsearch do the same, and so does a `Command` whose program fails.

Call `error_for_status()`. A response that is handed to other code is left alone, and so is one whose
decoded body is asked whether it is an error.",
    bad: r#"#[sink]
async fn deliver(order: &Order, http: &reqwest::Client) -> reqwest::Result<()> {
    http.put(ORDERS).json(order).send().await?;
    Ok(())
}"#,
    good: r#"#[sink]
async fn deliver(order: &Order, http: &reqwest::Client) -> reqwest::Result<()> {
    http.put(ORDERS).json(order).send().await?.error_for_status()?;
    Ok(())
}"#,
    fix: None,
    check,
};

/// Methods of a response, or of its `Result`, that take no notice of the status.
const HEEDLESS: &[&str] = &[
    "text",
    "bytes",
    "bytes_stream",
    "chunk",
    "headers",
    "content_length",
    "is_ok",
    "is_err",
];
/// These give what their closure gives.
const RUNNERS: &[&str] = &["call", "call_keyed", "call_with_key", "try_join_all"];
/// Fields in which an API reports a failure.
const OUTCOMES: &[&str] = &["ok", "success", "error", "errors", "status", "code"];

fn check(analysis: &Analysis<'_>, findings: &mut Findings) {
    findings.search(
        analysis,
        |_| true,
        |site| response(analysis, site).or_else(|| program(site)),
    );
}

fn response<'a>(analysis: &'a Analysis<'_>, site: Site<'a>) -> Option<Diagnostic> {
    let gives_response = |helper| {
        site.ty().is_some_and(|ty| ty.ends_with("::Response"))
            && passes_on_unchecked(analysis.body(helper))
    };
    (is_send(site) || site.function().is_some_and(gives_response)).then_some(())?;
    let passes_on = |runner: &Site<'_>| {
        runner.calls(RUNNERS) || runner.chain().any(|it| foreign_retry(it).is_some())
    };
    let only_awaited = site.consumers().all(Site::is_await);
    let result = site
        .runner()
        .filter(|it| only_awaited && passes_on(it))
        .unwrap_or(site);
    (is_heeded(result) && result.destinations().into_iter().all(ignores_status)).then(|| {
        Diagnostic::new(
            site.region(),
            "nothing looks at the status of this response",
        )
        .note("a 500 or a 429 is `Ok` here, so it is neither retried nor reported as what it is")
        .help(
            match site
                .library()
                .is_none_or(|it| it.name.starts_with("reqwest"))
            {
                true => "call `.error_for_status()?` on the response",
                false => "return an error unless the status is a success",
            },
        )
    })
}

fn program(site: Site<'_>) -> Option<Diagnostic> {
    let is_command = |link: Site<'_>| link.ty().is_some_and(|ty| ty.ends_with("process::Command"));
    let only_reads = |output: Site<'_>| {
        let field = output.parent().map(Site::expr);
        output.is_logged() || matches!(field, Some(Expr::Field(it)) if show(&it.member) != "status")
    };
    let is_ignored = gives_status(site)
        && site.inputs().into_iter().any(is_command)
        && site.is_propagated()
        && site.destinations().into_iter().all(only_reads);
    is_ignored.then(|| {
        Diagnostic::new(site.region(), "nothing looks at how this program ended")
            .note("the call is `Ok` if the program could be started, even if it then failed")
            .help("return an error unless `status.success()`")
    })
}

/// A request whose failure the function lets pass is for `swallowed_error` to judge.
fn is_heeded(request: Site<'_>) -> bool {
    let fails = |handler: &Handler<'_>| match handler {
        Handler::Runs { steps, .. } => steps
            .iter()
            .flat_map(|it| it.subtree())
            .any(Site::is_failure),
        _ => false,
    };
    (request.is_awaited() || request.is_propagated()) && request.handlers().iter().all(fails)
}

fn passes_on_unchecked(helper: &Body<'_>) -> bool {
    let may_check = |part: Site<'_>| match part.expr() {
        Expr::Path(name) => show(name).contains("status") || part.function().is_some(),
        _ => part.name().contains("status") || part.helper().is_some(),
    };
    helper.steps().any(is_send) && !helper.sites().any(may_check)
}

fn ignores_status(response: Site<'_>) -> bool {
    let Some(user) = response
        .parent()
        .filter(|it| it.operand() == Some(response))
    else {
        return response.is_logged();
    };
    match user.name() {
        "status" | "status_code" => user.destinations().into_iter().all(lets_failures_pass),
        "json" => !user.destinations().into_iter().any(is_asked_for_outcome) && !is_matched(user),
        name => HEEDLESS.contains(&name) || response.is_logged(),
    }
}

/// Whether a status is only logged, or tested in a way that takes a 503 for a success.
fn lets_failures_pass(status: Site<'_>) -> bool {
    let decides = |test: &Site<'_>| test.condition().is_some_and(|it| it.contains(status));
    let test = status.ancestors().find(decides);
    // The arm that takes both may still go on to look at it.
    let is_bound = |test: Site<'_>| test.subtree().any(|it| it.source() == test.condition());
    status.is_logged()
        || test.is_some_and(|it| singles_out(it, UNAVAILABLE) == Some(false) && !is_bound(it))
}

fn is_asked_for_outcome(decoded: Site<'_>) -> bool {
    decoded.parent().is_some_and(|user| match user.expr() {
        Expr::Field(field) => OUTCOMES.contains(&show(&field.member).as_str()),
        _ => user
            .children()
            .filter_map(Site::text)
            .any(|key| OUTCOMES.contains(&key.as_str())),
    })
}

/// Whether the body is decoded as an enum, one of whose variants may be the error.
fn is_matched(decode: Site<'_>) -> bool {
    let end = decode.chain_end();
    let is_match = |it: Site<'_>| matches!(it.expr(), Expr::Match(_));
    let mut tested = decode
        .body
        .steps()
        .filter(|it| is_match(*it))
        .filter_map(|it| it.children().next());
    tested.any(|it| it == end || it.source() == Some(end))
}
