//! A dead letter as one line of JSON, wherever it is kept.

use std::any::type_name;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use steadline::{DeadLetter, Verdict};

use crate::json::{self, Original};
use crate::redact::redact;

pub(super) const VERSION: u32 = 1;

#[derive(Serialize)]
pub(crate) struct Line<'a, T> {
    version: u32,
    id: String,
    time: String,
    node: &'a str,
    index: u64,
    attempts: u32,
    verdict: &'a str,
    error: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    reply: Option<String>,
    /// For a write that is in doubt.
    #[serde(skip_serializing_if = "Option::is_none")]
    key: Option<String>,
    r#type: &'a str,
    item: &'a T,
    #[serde(skip_serializing_if = "Option::is_none")]
    position: Option<&'a RawValue>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    originals: Vec<Original<'a>>,
}

impl<'a, T> Line<'a, T> {
    /// `type_name` is the [`short_name`] of `T`.
    pub(crate) fn new(letter: &'a DeadLetter<T>, type_name: &'a str) -> Self {
        Self {
            version: VERSION,
            id: letter.id.to_string(),
            time: humantime::format_rfc3339_millis(letter.time).to_string(),
            node: &letter.node,
            index: letter.index,
            attempts: letter.attempts,
            verdict: letter.verdict.name(),
            error: redact(format!("{:#}", letter.error)),
            #[cfg(feature = "plain-http")]
            reply: crate::http::excerpt::excerpt(&letter.error, redact),
            #[cfg(not(feature = "plain-http"))]
            reply: None,
            key: (letter.key.filter(|_| letter.verdict == Verdict::Unknown))
                .map(|it| it.to_string()),
            r#type: type_name,
            item: &letter.item,
            position: (letter.position.as_deref()).and_then(|it| serde_json::from_str(it).ok()),
            originals: json::originals(letter),
        }
    }
}

/// What a replay chooses letters by.
#[derive(Deserialize)]
pub(super) struct Envelope<'a> {
    /// The first release wrote none.
    pub(super) id: Option<String>,
    pub(super) node: String,
    pub(super) verdict: String,
    pub(super) r#type: String,
    #[serde(default, borrow)]
    pub(super) originals: Vec<Original<'a>>,
}

/// What an operator is shown.
#[derive(Debug, Deserialize)]
#[expect(missing_docs, reason = "each is the field of that name")]
pub struct Details {
    pub time: String,
    pub node: String,
    pub attempts: u32,
    pub verdict: String,
    pub error: String,
    pub reply: Option<String>,
    pub key: Option<String>,
    pub item: Box<RawValue>,
}

#[derive(Deserialize)]
pub(super) struct Contents<T> {
    pub(super) item: T,
}

/// A type's name without its modules, as in `Vec<Order>`, since another program may replay it.
pub(crate) fn short_name<T>() -> String {
    let paths = type_name::<T>().split_inclusive(['<', '(', '[', ' ', '&']);
    paths.filter_map(|path| path.rsplit("::").next()).collect()
}
