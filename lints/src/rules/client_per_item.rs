use steadline_syntax::{Kind, Level, Opt};
use syn::Expr;

use super::{Findings, Reach, Rule};
use crate::analysis::{Analysis, Tracer};
use crate::body::{Site, Style};
use crate::library::Library;

pub(super) const RULE: Rule = Rule {
    name: "client_per_item",
    level: Level::Warning,
    reach: Reach::Helpers,
    audits: false,
    summary: "An HTTP client, a pool or a connection that is built for each item.",
    explanation: "\
The body of a transform or a sink runs for every item and every retry. A client built there pays
for DNS, TCP and TLS each time and shares no pool, so under load it runs the machine out of ports
or the database out of connections. A `ReadPolicy` built there forgets its breaker and its limits.

Take the client as a parameter. If it should be opened again after a restart, mark it `#[setup]`.
A client that depends on the item, or is built only on some condition, is left alone.",
    bad: r#"#[transform]
async fn fetch(url: &str) -> reqwest::Result<String> {
    reqwest::Client::new().get(url).send().await?.error_for_status()?.text().await
}"#,
    good: r#"#[transform]
async fn fetch(url: &str, http: &reqwest::Client) -> reqwest::Result<String> {
    http.get(url).send().await?.error_for_status()?.text().await
}"#,
    fix: None,
    check,
};

fn check(analysis: &Analysis<'_>, findings: &mut Findings) {
    let tracer = Tracer::new(analysis, built).only(runs_every_time);
    for subject in analysis.nodes().filter(|it| it.node.kind != Kind::Source) {
        let unit = match subject.node.kind {
            Kind::Edge => "attempt",
            _ if subject.node.options.mentions(Opt::Batch) => "batch",
            _ => "item",
        };
        for trace in tracer.in_node(subject) {
            let (what, settings) = trace.what;
            // An edge that gives back what it opens is how a connection is opened with retries.
            let is_opener = subject.node.kind == Kind::Edge && !what.contains("HTTP");
            if trace.uses_item(settings) || is_opener {
                continue;
            }
            let cost = match what {
                POLICY => "its breaker, limit or budget starts afresh each time, and so never acts",
                _ => {
                    "each one connects afresh, which is slow and can use up ports or the server's connections"
                }
            };
            let diagnostic = trace
                .diagnostic(format!(
                    "`{}` builds {what} for every {unit}",
                    subject.name()
                ))
                .note(cost)
                .help("build it once and take it as a parameter, by `&` or as `#[setup]`");
            findings.add(subject, diagnostic);
        }
    }
}

const POLICY: &str = "a policy";

/// What `site` builds, and the expression that has its settings.
fn built(site: Site<'_>) -> Option<(&'static str, Site<'_>)> {
    let call = site.call().filter(|_| site.target().is_none())?;
    if call.is_any(&["steadline::ReadPolicy::new", "steadline::WritePolicy::new"]) {
        let keeps_state = site
            .consumers()
            .any(|it| it.calls(&["circuit_breaker", "rate_limit", "budget"]));
        return keeps_state.then_some((POLICY, site));
    }
    let builds = |library: &&'static Library| {
        let is_listed = |it: &&str| {
            if it.contains("::") {
                call.is(it)
            } else {
                *it == call.name() && site.library() == Some(library)
            }
        };
        library
            .clients
            .iter()
            .find(|(_, paths)| paths.iter().any(is_listed))
    };
    let (what, _) = match site.library() {
        Some(library) => builds(&library)?,
        // A macro may see only the end of a path.
        None if call.style == Style::Function && call.name() != "get" => {
            builds(&Library::of("steadline::")?).filter(|_| !call.path.starts_with("Client"))?
        }
        None => return None,
    };
    // The URL of a request is no setting of the client that makes it.
    let settings = match call.name() {
        "get" => site.children().next()?,
        _ => site
            .consumers()
            .find(|next| next.calls(&["build", "load"]))
            .unwrap_or(site),
    };
    let is_scratch = site
        .argument(0)
        .and_then(Site::text)
        .is_some_and(|url| url.contains(":memory:"));
    (!is_scratch && !is_configured_later(site)).then_some((what, settings))
}

/// A builder that is kept in a variable may be given settings from the item.
fn is_configured_later(site: Site<'_>) -> bool {
    site.calls(&["builder"]) && !site.consumers().any(|next| next.calls(&["build"]))
}

fn runs_every_time(site: Site<'_>) -> bool {
    let mut inner = site;
    site.ancestors().all(|outer| {
        let is_tested = outer.children().next() == Some(std::mem::replace(&mut inner, outer));
        match outer.expr() {
            Expr::If(_) | Expr::Match(_) => is_tested,
            Expr::Closure(_) | Expr::Assign(_) => false,
            _ => true,
        }
    })
}
