//! Things that code does, which more than one rule looks for.

pub(crate) mod http;
pub(crate) mod key;
pub(crate) mod retry;
pub(crate) mod sql;
pub(crate) mod write;

/// The words of a name or a URL, in lower case.
fn words(text: &str) -> impl Iterator<Item = String> {
    let words = text.split(|c: char| !c.is_ascii_alphanumeric());
    words.filter(|word| !word.is_empty()).map(str::to_lowercase)
}
