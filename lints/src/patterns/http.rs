//! Requests that are made with a plain HTTP client.

use steadline_syntax::tree::{last_name, show};

use super::words;
use crate::body::Site;
use crate::library::Protocol;

/// A POST to a URL that ends in one of these asks a question, and changes nothing.
const QUESTIONS: &[&str] = &[
    "search",
    "msearch",
    "mget",
    "query",
    "graphql",
    "token",
    "oauth",
    "oauth2",
    "login",
    "lookup",
    "embed",
    "embeddings",
    "completions",
    "moderations",
    "rerank",
    "predict",
    "infer",
    "inference",
    "classify",
    "translate",
    "geocode",
    "validate",
    "verify",
    "score",
    "quote",
    "analyze",
    "count",
    "calculate",
    "detect",
    "estimate",
    "preview",
    "resolve",
    "sentiment",
    "summarize",
    "tokenize",
];
/// A function whose name starts with one of these only reads.
const READERS: &[&str] = &["get", "fetch", "find", "list", "read", "load"];

fn is_http(site: Site<'_>) -> bool {
    site.may_be_driver()
        && site
            .library()
            .is_none_or(|it| it.protocol == Protocol::Http)
}

/// Whether it sends a request, and gives a response whatever the status is.
pub(crate) fn is_send(site: Site<'_>) -> bool {
    let starts = |link: Site<'_>| {
        link.calls(&["get", "post", "put", "patch", "delete", "request"])
            && link.argument(0).is_some()
    };
    match site.library() {
        Some(library) => library.is_driver() && gives_status(site),
        None => {
            site.name() == "send"
                && is_http(site)
                && site.argument(0).is_none()
                && site.chain().any(starts)
        }
    }
}

/// Whether it succeeds whatever the status of the response, or of the program that it runs.
pub(crate) fn gives_status(site: Site<'_>) -> bool {
    let Some((call, library)) = site.call().zip(site.library()) else {
        return false;
    };
    library.statuses.iter().any(|it| call.is_listed(it))
}

/// What to call the request that it starts, if that is sent and is not safe to repeat.
pub(crate) fn write(site: Site<'_>) -> Option<&'static str> {
    let (method, url) = match site.name() {
        name @ ("post" | "patch") => (name.to_uppercase(), site.argument(0)?),
        name if name == "request" || is_builder(site) => {
            (show(site.argument(0)?.expr()), site.argument(1)?)
        }
        _ => return None,
    };
    let what = match last_name(&method) {
        "POST" => "a POST",
        "PATCH" => "a PATCH",
        _ => return None,
    };
    let sends = |step: Site<'_>| step.name().starts_with("send") || step.calls(&["execute"]);
    let is_sent = site.consumers().any(sends)
        || (site.library().is_some() && super::write::statement(site).into_iter().any(sends));
    ((is_http(site) || is_builder(site)) && is_sent && !is_question(site, url)).then_some(what)
}

/// Whether it is a helper that starts a request, and leaves the rest to its caller.
fn is_builder(site: Site<'_>) -> bool {
    site.target().is_some()
        && site
            .ty()
            .is_some_and(|ty| ty.starts_with("reqwest") && ty.ends_with("RequestBuilder"))
}

/// Whether it gives a helper the path of a question, as in `api.post("/search", query)`.
pub(crate) fn passes_question(call: Site<'_>) -> bool {
    let mut texts = call.arguments().filter_map(Site::text);
    call.helper().is_some() && texts.any(|text| text.contains('/') && ends_in_question(&text))
}

fn ends_in_question(url: &str) -> bool {
    let path = url.split('?').next().unwrap_or_default();
    let last = path
        .rsplit('/')
        .find(|it| !it.is_empty() && !it.starts_with('{'));
    words(last.unwrap_or_default()).any(|word| QUESTIONS.contains(&word.as_str()))
}

fn is_question(request: Site<'_>, url: Site<'_>) -> bool {
    let texts: Vec<_> = request
        .chain_end()
        .inputs()
        .into_iter()
        .filter_map(Site::text)
        .collect();
    if texts
        .iter()
        .any(|text| text.trim_start().starts_with("mutation"))
    {
        return false;
    }
    let asks = |text: &String| {
        matches!(
            text.as_str(),
            "grant_type" | "prompt" | "max_tokens" | "model"
        ) || text.trim_start().starts_with("query ")
    };
    let is_question = |word: String| QUESTIONS.contains(&word.as_str());
    let name = request.body.name().to_string();
    let mut name = words(&name);
    let by_name = name
        .next()
        .is_some_and(|verb| READERS.contains(&verb.as_str()) || is_question(verb));
    let by_url = match url
        .text()
        .filter(|text| words(text).count() > 2 || text.contains('/'))
    {
        Some(text) => ends_in_question(&text),
        None => words(&show(url.expr())).any(is_question),
    };
    by_url || (!moves_money(request) && (by_name || texts.iter().any(asks)))
}

/// Whether the URL of the request that it starts names a payment.
pub(crate) fn moves_money(request: Site<'_>) -> bool {
    const WORDS: &[&str] = &["charge", "payment", "refund", "transfer", "payout"];
    let url = request
        .arguments()
        .last()
        .map(|url| url.text().unwrap_or_else(|| show(url.expr())));
    url.is_some_and(|url| {
        let last = url.rsplit('/').next().unwrap_or_default();
        request.name() == "post"
            && words(last).any(|word| WORDS.contains(&word.trim_end_matches('s')))
    })
}
