//! The `Link` header (RFC 8288).

use reqwest::header::HeaderMap;

use super::fields::{members, parameter, split};

/// The target of the first `Link` whose relation is `next`, as it is written.
pub fn next_link(headers: &HeaderMap) -> Option<&str> {
    members(headers, "link").find_map(|link| {
        let mut parts = split(link, ';');
        let target = parts.next()?.strip_prefix('<')?.strip_suffix('>')?;
        let mut relations = parameter(parts, "rel")?.split_ascii_whitespace();
        (relations.any(|relation| relation.eq_ignore_ascii_case("next"))).then_some(target)
    })
}
