//! The lists and parameters that header values are made of.

use reqwest::header::HeaderMap;

/// Every member of the list in the header `name`, over all its lines.
pub(super) fn members<'a>(
    headers: &'a HeaderMap,
    name: &str,
) -> impl Iterator<Item = &'a str> + use<'a> {
    let lines = headers.get_all(name).into_iter();
    lines
        .filter_map(|line| str::from_utf8(line.as_bytes()).ok())
        .flat_map(|line| split(line, ','))
}

/// Splits at each `separator` that is outside `"…"` and `<…>`.
pub(super) fn split(text: &str, separator: char) -> impl Iterator<Item = &str> {
    let (mut closer, mut escaped) = (None, false);
    let separates = move |next| {
        match (closer, next) {
            _ if escaped => escaped = false,
            (Some('"'), '\\') => escaped = true,
            (Some(end), _) if end == next => closer = None,
            (Some(_), _) => {}
            (None, '"') => closer = Some('"'),
            (None, '<') => closer = Some('>'),
            (None, _) => return next == separator,
        }
        false
    };
    text.split(separates).map(str::trim)
}

/// The value of the first `name=value` among `parts`, without its quotes.
pub(super) fn parameter<'a>(
    mut parts: impl Iterator<Item = &'a str>,
    name: &str,
) -> Option<&'a str> {
    parts.find_map(|part| {
        let (key, value) = part.split_once('=')?;
        (key.trim().eq_ignore_ascii_case(name)).then(|| value.trim().trim_matches('"'))
    })
}
