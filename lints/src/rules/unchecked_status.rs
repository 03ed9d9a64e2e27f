use steadline_syntax::tree::show;
use steadline_syntax::{Diagnostic, Level};
use syn::Expr;

use super::{Findings, Reach, Rule};
use crate::analysis::Analysis;
use crate::body::{Body, Handler, Site};
use crate::patterns::http::is_send;

pub(super) const RULE: Rule = Rule {
    name: "unchecked_status",
    level: Level::Warning,
    reach: Reach::Helpers,
    audits: true,
    summary: "An HTTP response whose status is never looked at.",
    explanation: "\
reqwest's `send` succeeds whenever the server answers, even with a 500. If nothing looks at the
status, a sink settles an item that was turned away, and a transform passes on an error page or fails
to decode it, which is `Permanent`.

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

const BODY: &[&str] = &["text", "bytes", "json", "bytes_stream", "chunk"];
/// Fields in which an API reports a failure.
const OUTCOMES: &[&str] = &["ok", "success", "error", "errors", "status", "code"];

fn check(analysis: &Analysis<'_>, findings: &mut Findings) {
    findings.search(analysis, |_| true, |site| {
        let gives_response = |helper| site.ty().is_some_and(|ty| ty.ends_with("::Response")) && passes_on_unchecked(analysis.body(helper));
        let is_response = is_send(site) || site.helper().is_some_and(gives_response);
        (is_response && is_heeded(site) && site.destinations().into_iter().all(ignores_status)).then(|| {
            Diagnostic::new(site.region(), "nothing looks at the status of this response")
                .note("a 500 or a 429 is `Ok` here, so it is neither retried nor reported as what it is")
                .help("call `.error_for_status()?` on the response")
        })
    });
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
    let may_check = |step: Site<'_>| step.name().contains("status") || step.helper().is_some();
    helper.steps().any(is_send) && !helper.steps().any(may_check)
}

fn ignores_status(response: Site<'_>) -> bool {
    let Some(user) = response
        .parent()
        .filter(|it| it.operand() == Some(response))
    else {
        return response.is_logged();
    };
    match user.name() {
        "status" => user.destinations().into_iter().all(Site::is_logged),
        "json" => !user.destinations().into_iter().any(is_asked_for_outcome) && !is_matched(user),
        name => BODY.contains(&name),
    }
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
