//! Things that code does, which more than one rule looks for.

pub(crate) mod http;
pub(crate) mod key;
pub(crate) mod retry;
pub(crate) mod sql;
pub(crate) mod status;
pub(crate) mod verdict;
pub(crate) mod write;

/// The words of a name or a URL, in lower case. A capital after a small letter starts one.
pub(crate) fn words(text: &str) -> impl Iterator<Item = String> {
    let parts = text.split(|c: char| !c.is_ascii_alphanumeric());
    let same_word = |a: &u8, b: &u8| !(a.is_ascii_lowercase() && b.is_ascii_uppercase());
    let words = parts.flat_map(move |part| part.as_bytes().chunk_by(same_word));
    words.map(|word| String::from_utf8_lossy(word).to_lowercase())
}
