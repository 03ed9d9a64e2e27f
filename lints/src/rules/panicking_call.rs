use steadline_syntax::{Kind, Level};

use super::{Findings, Reach, Rule};
use crate::analysis::{Analysis, Tracer};
use crate::body::Site;

pub(super) const RULE: Rule = Rule {
    name: "panicking_call",
    level: Level::Warning,
    reach: Reach::Helpers,
    audits: false,
    summary: "`unwrap` or `expect` on a call to another system.",
    explanation: "\
A panic is `Fatal`. So a dropped connection that a retry would have cured ends the whole run, and no
retry, breaker or dead letter gets a say.

Return the error with `?`.",
    bad: r#"#[transform]
async fn fetch(url: &str, http: &reqwest::Client) -> reqwest::Result<String> {
    http.get(url).send().await.unwrap().error_for_status()?.text().await
}"#,
    good: r#"#[transform]
async fn fetch(url: &str, http: &reqwest::Client) -> reqwest::Result<String> {
    http.get(url).send().await?.error_for_status()?.text().await
}"#,
    fix: None,
    check,
};

fn check(analysis: &Analysis<'_>, findings: &mut Findings) {
    let calls = Tracer::new(analysis, |site| {
        (site.is_driver() && site.does_io()).then_some(())
    });
    let unwraps = Tracer::new(analysis, |site: Site<'_>| {
        let result = site
            .operand()
            .filter(|_| site.calls(&["unwrap", "expect"]))?;
        let result = result.source().unwrap_or(result);
        let through_helper = || {
            let call = result.operand().filter(|it| {
                result.is_await() && it.target().is_some_and(|it| it.returns_result())
            });
            call.is_some_and(|call| calls.at(call).is_some())
        };
        // A stream's `next` gives an `Option`, and `interact` fails only if its closure panics.
        let is_direct = calls.at(result).is_some()
            && !result
                .chain()
                .take(2)
                .any(|it| it.calls(&["next", "interact"]));
        (is_direct || result.name() == "error_for_status" || through_helper()).then(|| site.name())
    });
    for subject in analysis.nodes().filter(|it| {
        it.node.kind == Kind::Transform || it.node.kind == Kind::Edge || it.relies_on_verdicts()
    }) {
        // One chain may unwrap several times.
        if let Some(trace) = unwraps.in_node(subject).next() {
            let diagnostic = trace
                .diagnostic(format!(
                    "this `{}` turns a failed call into a panic",
                    trace.what
                ))
                .note("a panic is `Fatal`: it is never retried, and it ends the run")
                .help("return the error with `?`");
            findings.add(subject, diagnostic);
        }
    }
}
