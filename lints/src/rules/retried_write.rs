use super::{Findings, Reach, Rule};
use crate::analysis::{Analysis, Tracer};
use crate::body::Site;
use steadline_syntax::options::Value;
use steadline_syntax::tree::{last_name, show};
use steadline_syntax::{Kind, Level, Opt};

pub(super) const RULE: Rule = Rule {
    name: "retried_write",
    level: Level::Warning,
    reach: Reach::Helpers,
    summary: "A POST, PATCH or plain INSERT in a retried transform that does not say whether it \
              is `idempotent`.",
    explanation: "\
A request that times out may still have been applied. Unless told otherwise, a transform is taken
to be safe to repeat, so the retry charges the card or inserts the row a second time.

Say which it is. With `idempotent = false`, only failures that surely had no effect are retried.
With `idempotent = true`, you vouch that a repeat is harmless. The rule leaves alone a request with
an idempotency key, an INSERT that handles conflicts, and any write that goes through an `#[edge]`
or a client of `steadline-connectors`. A macro cannot see imports, so it reports only a client whose
type is written with its crate, such as `reqwest::Client`.",
    bad: r#"#[transform]
async fn charge(order: &Order, http: &reqwest::Client) -> reqwest::Result<Receipt> {
    http.post(CHARGES).json(order).send().await?.json().await
}"#,
    good: r#"#[transform(idempotent = false)]
async fn charge(order: &Order, http: &reqwest::Client) -> reqwest::Result<Receipt> {
    http.post(CHARGES).json(order).send().await?.json().await
}"#,
    fix: None,
    check,
};

/// Crates whose clients know nothing of Steadline.
const DRIVERS: &[&str] = &[
    "reqwest",
    "reqwest_middleware",
    "ureq",
    "sqlx",
    "tokio_postgres",
    "deadpool_postgres",
    "rusqlite",
];

const SQL_CALLS: &[&str] = &[
    "query",
    "query_as",
    "query_scalar",
    "query_one",
    "query_opt",
    "raw_sql",
    "execute",
    "batch_execute",
    "simple_query",
];

fn check(analysis: &Analysis<'_>, findings: &mut Findings) {
    let tracer = Tracer::new(analysis, write);
    let undeclared = analysis.nodes().filter(|subject| {
        subject.node.kind == Kind::Transform
            && !subject.node.options.mentions(Opt::Idempotent)
            && subject.is_repeated()
    });
    for subject in undeclared {
        // One option answers for every write in the function.
        if let Some(trace) = tracer.in_node(subject).next() {
            let message = format!(
                "a retry of `{}` may repeat {} that was already applied",
                subject.name(),
                trace.what
            );
            let diagnostic = (trace.diagnostic(message))
                .note("a timeout or a lost reply does not mean that the write failed")
                .help(
                    "add `idempotent = false` to retry only what surely had no effect, or \
                     `idempotent = true` if a repeat is harmless",
                );
            findings.add(subject, diagnostic);
        }
    }
}

fn write(site: Site<'_>) -> Option<&'static str> {
    let found = request(site).or_else(|| insert(site))?;
    is_plain_client(site).then_some(found)
}

fn request(site: Site<'_>) -> Option<&'static str> {
    let method = match site.call()?.name() {
        name @ ("post" | "patch") => name.to_uppercase(),
        "request" => show(site.argument(0)?.expr()),
        _ => return None,
    };
    let found = match last_name(&method) {
        "POST" => "a POST",
        "PATCH" => "a PATCH",
        _ => return None,
    };
    let is_sent = site
        .consumers()
        .any(|next| next.calls(&["send", "send_json", "send_form"]));
    let has_key = site
        .consumers()
        .filter(|next| next.calls(&["header"]))
        .any(|header| {
            let name = header
                .argument(0)
                .map(|name| text(name).unwrap_or_else(|| show(name.expr())));
            name.is_some_and(|name| name.to_lowercase().contains("idempotency"))
        });
    (is_sent && !has_key).then_some(found)
}

fn insert(site: Site<'_>) -> Option<&'static str> {
    if !site.calls(SQL_CALLS) {
        return None;
    }
    let sql = site.arguments().take(2).find_map(text)?.to_uppercase();
    let sql = sql.split_whitespace().collect::<Vec<_>>().join(" ");
    let is_guarded = ["ON CONFLICT", "ON DUPLICATE", "NOT EXISTS"]
        .iter()
        .any(|guard| sql.contains(guard));
    (sql.starts_with("INSERT INTO ") && !is_guarded).then_some("an INSERT")
}

/// A client that cannot be named may be a connector, or have an edge for a method. To a macro, that
/// includes a plain `Client`.
fn is_plain_client(site: Site<'_>) -> bool {
    let index = site.body.index;
    let origin = site.call().and_then(|call| call.path.split_once("::"));
    match origin.map(|(origin, _)| origin) {
        Some(origin) if DRIVERS.contains(&origin) => true,
        Some("crate" | "steadline" | "steadline_connectors") => false,
        _ => index.is_whole_crate && index.manifest.dependency("steadline_connectors").is_none(),
    }
}

fn text(site: Site<'_>) -> Option<String> {
    match site.value()? {
        Value::Text(text) => Some(text),
        _ => None,
    }
}
