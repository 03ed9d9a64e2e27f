//! Guessing what was meant, and listing what is possible.

use std::fmt::Display;

/// The candidate that `written` is most likely a slip for.
pub fn closest<'a>(
    written: &str,
    candidates: impl IntoIterator<Item = &'a str>,
) -> Option<&'a str> {
    let written = written.to_lowercase();
    let tolerance = (written.len() / 3).clamp(1, 3);
    candidates
        .into_iter()
        .map(|candidate| (strsim::osa_distance(&written, candidate), candidate))
        .filter(|&(distance, _)| distance <= tolerance)
        .min_by_key(|&(distance, _)| distance)
        .map(|(_, candidate)| candidate)
}

/// "a, b or c", with `last` in the place of "or".
pub fn list(items: impl IntoIterator<Item = impl Display>, last: &str) -> String {
    let items: Vec<_> = items.into_iter().map(|item| item.to_string()).collect();
    match items.as_slice() {
        [rest @ .., end] if !rest.is_empty() => format!("{} {last} {end}", rest.join(", ")),
        _ => items.concat(),
    }
}

/// Like [`list`], with each item in backticks.
pub fn code_list(items: impl IntoIterator<Item = impl Display>, last: &str) -> String {
    list(items.into_iter().map(|item| format!("`{item}`")), last)
}
