//! How a server says that it has had enough, and how long to stay away.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use reqwest::header::{DATE, HeaderMap, RETRY_AFTER};

use super::Response;
use super::fields::{members, parameter, split};

/// What is left of a quota, and when it is renewed.
const QUOTAS: [(&str, &str); 3] = [
    ("ratelimit-remaining", "ratelimit-reset"),
    ("x-ratelimit-remaining", "x-ratelimit-reset"),
    ("x-rate-limit-remaining", "x-rate-limit-reset"),
];

/// How long a response asks its client to wait.
///
/// It reads `retry-after-ms`, `Retry-After`, and the reset of any quota that is spent, in that
/// order. A point in time is measured from the response's `Date`, or from `now` if it has none, so
/// that a wrong clock does no harm. Junk, zero and the past are `None`.
pub fn wait_hint(headers: &HeaderMap, now: SystemTime) -> Option<Duration> {
    let milliseconds = || seconds(number(text(headers, "retry-after-ms")?)? / 1e3);
    let retry_after = || {
        let value = text(headers, RETRY_AFTER.as_str())?;
        match httpdate::parse_http_date(value) {
            Ok(time) => seconds(since_epoch(time) - server_time(headers, || now)),
            Err(_) => seconds(number(value)?),
        }
    };
    (milliseconds().or_else(retry_after)).or_else(|| quota_wait(headers, || now))
}

/// Whether a 403 is about a rate limit, and not about a right. GitHub and Google say so in the body.
pub(super) fn is_rate_limit(Response { headers, body, .. }: &Response) -> bool {
    let letters = body.iter().take(4096).filter(|it| it.is_ascii_alphabetic());
    let letters = String::from_iter(letters.map(|it| char::from(it.to_ascii_lowercase())));
    let names_a_limit = ["ratelimit", "dailylimit", "quotaexceeded"].map(|it| letters.contains(it));
    headers.contains_key(RETRY_AFTER)
        || spent_quotas(headers).count() > 0
        || names_a_limit.contains(&true)
}

/// For each quota that is spent, its reset if it gives one.
fn spent_quotas(headers: &HeaderMap) -> impl Iterator<Item = Option<&str>> {
    let separate = QUOTAS
        .iter()
        .filter_map(|(remaining, reset)| Some((text(headers, remaining)?, text(headers, reset))));
    // `RateLimit: "name";r=0;t=30`, which earlier drafts wrote as `remaining=0, reset=30`.
    let listed = members(headers, "ratelimit").filter_map(|quota| {
        let named = |name| parameter(split(quota, ';').skip(1), name);
        Some((named("r")?, named("t")))
    });
    let named = |name| parameter(members(headers, "ratelimit"), name);
    let keyed = named("remaining").map(|remaining| (remaining, named("reset")));

    (separate.chain(listed).chain(keyed))
        .filter(|(remaining, _)| number(remaining).is_some_and(|left| left < 1.0))
        .map(|(_, reset)| reset)
}

/// How long until every quota that is spent has been renewed.
pub(super) fn quota_wait(headers: &HeaderMap, now: impl Fn() -> SystemTime) -> Option<Duration> {
    // Every response comes here, and one pass over its few names is cheaper than five look-ups.
    let is_quota = |name: &str| name.starts_with("rate") || name.starts_with("x-rate");
    headers.keys().find(|name| is_quota(name.as_str()))?;

    let waits = spent_quotas(headers).filter_map(|reset| match number(reset?)? {
        // No window is 31 years long, and no reset is before 2001.
        delta @ ..1e9 => seconds(delta),
        epoch @ ..1e12 => seconds(epoch - server_time(headers, &now)),
        milliseconds => seconds(milliseconds / 1e3 - server_time(headers, &now)),
    });
    waits.max()
}

fn text<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    Some(headers.get(name)?.to_str().ok()?.trim())
}

/// Digits, perhaps with a fraction. A sign, an exponent and `NaN` are junk.
fn number(text: &str) -> Option<f64> {
    let plain = text.bytes().all(|it| it.is_ascii_digit() || it == b'.');
    text.parse().ok().filter(|_| plain)
}

fn seconds(seconds: f64) -> Option<Duration> {
    let wait = Duration::try_from_secs_f64(seconds.max(0.0)).unwrap_or(Duration::MAX);
    (!wait.is_zero()).then_some(wait)
}

fn server_time(headers: &HeaderMap, now: impl Fn() -> SystemTime) -> f64 {
    let date = text(headers, DATE.as_str()).and_then(|it| httpdate::parse_http_date(it).ok());
    since_epoch(date.unwrap_or_else(now))
}

fn since_epoch(time: SystemTime) -> f64 {
    let elapsed = time.duration_since(UNIX_EPOCH);
    elapsed.unwrap_or_default().as_secs_f64()
}
