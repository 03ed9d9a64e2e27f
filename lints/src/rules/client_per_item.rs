use syn::Expr;

use super::{Findings, Reach, Rule};
use crate::analysis::Analysis;
use crate::body::{Site, Style};
use steadline_syntax::options::Value;
use steadline_syntax::tree::last_name;
use steadline_syntax::{Diagnostic, Level, Opt};

pub(super) const RULE: Rule = Rule {
    name: "client_per_item",
    level: Level::Warning,
    reach: Reach::Function,
    summary: "An HTTP client, a pool or a connection that is built for each item.",
    explanation: "\
The body of a transform or a sink runs for every item and every retry. A client built there pays
for DNS, TCP and TLS each time and shares no pool, so under load it runs the machine out of ports
or the database out of connections.

Take the client as a parameter. If it should be opened again after a restart, mark it `#[setup]`.
A client that depends on the item, or is built only on some condition, is left alone.",
    bad: r#"#[transform]
async fn fetch(url: &str) -> reqwest::Result<String> {
    reqwest::Client::new().get(url).send().await?.text().await
}"#,
    good: r#"#[transform]
async fn fetch(url: &str, http: &reqwest::Client) -> reqwest::Result<String> {
    http.get(url).send().await?.text().await
}"#,
    fix: None,
    check,
};

const HTTP_CLIENTS: &[&str] = &[
    "reqwest::Client::new",
    "reqwest::Client::builder",
    "reqwest::ClientBuilder::new",
    "reqwest::blocking::Client::new",
    "reqwest::blocking::Client::builder",
    "steadline_connectors::http::Client::new",
    "steadline_connectors::http::Client::builder",
];
const ONE_SHOT_REQUESTS: &[&str] = &["reqwest::get", "reqwest::blocking::get"];
const CONNECTIONS: &[&str] = &[
    "tokio_postgres::connect",
    "postgres::Client::connect",
    "lapin::Connection::connect",
    "mongodb::Client::with_uri_str",
    "aws_config::load_from_env",
    "aws_config::load_defaults",
    "steadline_connectors::kafka::Kafka::new",
    "steadline_connectors::kafka::Kafka::builder",
    "steadline_connectors::postgres::Postgres::new",
    "steadline_connectors::postgres::Postgres::builder",
    "steadline_connectors::rabbitmq::RabbitMq::new",
    "steadline_connectors::rabbitmq::RabbitMq::builder",
];
/// sqlx exports each of these from several modules.
const SQLX_DRIVERS: &[&str] = &["Pg", "MySql", "Sqlite", "Any"];

fn check(analysis: &Analysis<'_>, findings: &mut Findings) {
    for subject in analysis
        .nodes()
        .filter(|subject| subject.node.kind.takes_items())
    {
        let unit = if subject.node.options.mentions(Opt::Batch) {
            "batch"
        } else {
            "item"
        };
        for site in subject.body.sites() {
            if let Some(what) = built(site).filter(|_| runs_every_time(site)) {
                let diagnostic = Diagnostic::new(
                    site.region(),
                    format!("`{}` builds {what} for every {unit}", subject.name()),
                )
                .note(
                    "each one connects afresh, which is slow and can use up ports or the server's \
                     connections",
                )
                .help("build it once and take it as a parameter, by `&` or as `#[setup]`");
                findings.add(subject, diagnostic);
            }
        }
    }
}

fn built(site: Site<'_>) -> Option<&'static str> {
    let call = site.call().filter(|call| call.style == Style::Function)?;
    if call.is_any(ONE_SHOT_REQUESTS) {
        return Some("an HTTP client");
    }
    let what = if call.is_any(HTTP_CLIENTS) && site.argument(0).is_none() {
        "an HTTP client"
    } else if call.is_any(CONNECTIONS) {
        "a connection"
    } else {
        let owner = site
            .ty()
            .filter(|ty| ty.starts_with("sqlx::") || !ty.contains("::"))?;
        match (
            SQLX_DRIVERS
                .iter()
                .find_map(|driver| last_name(owner).strip_prefix(driver))?,
            call.name(),
        ) {
            ("Pool", "connect" | "connect_with") | ("PoolOptions", "new") => "a pool",
            ("Connection", "connect" | "connect_with") => "a connection",
            _ => return None,
        }
    };
    let finished = site
        .consumers()
        .find(|next| next.calls(&["build", "connect", "connect_with"]));
    let finished = finished.unwrap_or(site);
    let url = finished.argument(0).and_then(Site::value);
    let is_scratch = matches!(url, Some(Value::Text(url)) if url.contains(":memory:"));
    (!finished.uses_item() && !is_scratch && !is_configured_later(site)).then_some(what)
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
