//! A dead letter as one line of JSON, wherever it is kept.

use std::any::type_name;

use serde::{Deserialize, Serialize};
use steadline::DeadLetter;

use crate::redact::redact;

pub(crate) const VERSION: u32 = 1;

#[derive(Serialize)]
pub(crate) struct Line<'a, T> {
    version: u32,
    time: String,
    node: &'a str,
    index: u64,
    attempts: u32,
    verdict: &'a str,
    error: String,
    r#type: &'a str,
    item: &'a T,
}

impl<'a, T> Line<'a, T> {
    /// `type_name` is the [`short_name`] of `T`.
    pub(crate) fn new(letter: &'a DeadLetter<T>, type_name: &'a str) -> Self {
        Self {
            version: VERSION,
            time: humantime::format_rfc3339_millis(letter.time).to_string(),
            node: &letter.node,
            index: letter.index,
            attempts: letter.attempts,
            verdict: letter.verdict.name(),
            error: redact(format!("{:#}", letter.error)),
            r#type: type_name,
            item: &letter.item,
        }
    }
}

/// What a replay chooses letters by.
#[derive(Deserialize)]
pub(crate) struct Envelope {
    pub(crate) node: String,
    pub(crate) verdict: String,
    pub(crate) r#type: String,
}

#[derive(Deserialize)]
pub(crate) struct Contents<T> {
    pub(crate) item: T,
}

/// A type's name without its modules, as in `Vec<Order>`, since another program may replay it.
pub(crate) fn short_name<T>() -> String {
    let paths = type_name::<T>().split_inclusive(['<', '(', '[', ' ', '&']);
    paths.filter_map(|path| path.rsplit("::").next()).collect()
}
