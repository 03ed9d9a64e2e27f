//! The start of a failed request's reply, for its dead letter.
//!
//! A server may quote what it was sent in any words, as in "wrong key: sk-1234". So whatever the
//! request's headers, path and query held is taken out, besides what looks like a secret.

use std::fmt;

use base64::prelude::{BASE64_STANDARD, Engine};
use reqwest::Request;
use reqwest::header::{self, HeaderName};
use steadline::Failure;

use super::error::Failed;
use super::exchange::HARMLESS;

const LONGEST: usize = 1024;
/// How much is searched, so that a secret which begins within the excerpt is found whole.
const SEARCHED: usize = 32 << 10;
/// Shorter values, such as a page's number, would be found in any text.
const SHORTEST: usize = 6;
const KEY_IN_A_PATH: usize = 20;

const DESCRIPTIVE: [HeaderName; 2] = [header::CONTENT_TYPE, header::CONTENT_LENGTH];

/// The values that a request carried, any of which may be a credential.
#[derive(Default)]
pub(super) struct Sent(Vec<String>);

impl Sent {
    pub(super) fn by(request: &Request) -> Self {
        let is_private = |name| !HARMLESS.contains(name) && !DESCRIPTIVE.contains(name);
        let headers = request.headers().iter().filter(|it| is_private(it.0));
        let headers = headers.map(|it| String::from_utf8_lossy(it.1.as_bytes()).into_owned());
        let headers = headers.flat_map(|it| basic_credentials(&it).into_iter().chain([it]));
        let url = request.url();
        let decoded = url.query_pairs().map(|it| it.1.into_owned());
        let encoded = url.query().unwrap_or_default().split('&');
        let encoded = encoded.map(|it| it.split_once('=').map_or(it, |it| it.1).to_owned());
        // A webhook's key is in its path, whose shorter segments are ordinary words.
        let segments = url.path().split('/').filter(|it| it.len() >= KEY_IN_A_PATH);
        let path = segments.chain([url.path()]).map(str::to_owned);
        Self(headers.chain(decoded).chain(encoded).chain(path).collect())
    }
}

/// The user and the password in a header, as the server reads them. Either may be an API key.
fn basic_credentials(header: &str) -> Option<String> {
    let (_, encoded) = (header.split_once(' ')).filter(|it| it.0.eq_ignore_ascii_case("basic"))?;
    let decoded = BASE64_STANDARD.decode(encoded.trim()).ok()?;
    Some(String::from_utf8_lossy(&decoded).replacen(':', " ", 1))
}

impl fmt::Debug for Sent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Sent").finish_non_exhaustive()
    }
}

/// `redact` takes out what looks like a secret.
pub(crate) fn excerpt(failure: &Failure, redact: fn(String) -> String) -> Option<String> {
    let failed = failure.downcast_ref::<Failed>()?;
    let body = &failed.response.as_ref()?.body;
    let mut text = String::from_utf8_lossy(&body[..body.len().min(SEARCHED)]).into_owned();
    let words = (failed.sent.0.iter()).flat_map(|it| it.split([' ', ';', ',', '=', '"']));
    let mut secrets = Vec::from_iter(words.filter(|it| it.len() >= SHORTEST && *it != "Bearer"));
    secrets.sort_by_key(|it| std::cmp::Reverse(it.len()));
    for secret in secrets {
        // JSON may have a backslash before each slash.
        for form in [secret.to_owned(), secret.replace('/', r"\/")] {
            text = text.replace(&form, "[redacted]");
        }
    }
    text.truncate(text.floor_char_boundary(4 * LONGEST));
    let text = redact(text);
    let text = text.trim();
    Some(text[..text.floor_char_boundary(LONGEST)].to_owned()).filter(|it| !it.is_empty())
}
