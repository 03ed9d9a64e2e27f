//! Where the fractions of a JSON text stand, and so which of them one field may be waiting for.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::iter;

/// The elements of an array from this one on are taken to be of one type.
const MAX_TUPLE: usize = 16;

pub(super) struct Number<'a> {
    pub(super) text: &'a str,
    /// A digest of the key that it follows, and of the tags of the objects that it is in.
    pub(super) field: u64,
    /// A digest of the way to it.
    pub(super) path: u64,
}

impl Number<'_> {
    pub(super) fn place(&self) -> (u64, u64) {
        (self.field, self.path)
    }
}

/// An object or an array.
#[derive(Clone, Copy, Default)]
struct Scope<'a> {
    parent: usize,
    path: u64,
    tags: u64,
    key: &'a [u8],
    /// Of an array's element.
    index: Option<usize>,
}

fn digest(parts: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    parts.hash(&mut hasher);
    hasher.finish()
}

/// `text` must be JSON. `is_tag` is given each key whose value is a string, and what that holds.
/// `variant` stands for whatever else has chosen among the type's variants.
pub(super) fn fractions<'a>(
    text: &'a [u8],
    variant: u64,
    mut is_tag: impl FnMut(&'a [u8], &'a [u8]) -> bool,
) -> Vec<Number<'a>> {
    let (mut scopes, mut found) = (vec![Scope::default()], Vec::new());
    let (mut within, mut before) = (0, &text[..0]);
    scopes[0].tags = variant;
    for token in tokens(text) {
        let scope = &mut scopes[within];
        match token {
            b"{" | b"[" => {
                let inner = Scope {
                    parent: within,
                    path: digest((scope.path, scope.key)),
                    tags: 0,
                    key: scope.key,
                    index: (token == b"[").then_some(0),
                };
                within = scopes.len();
                scopes.push(inner);
            }
            b"}" | b"]" => within = scope.parent,
            b"," => scope.index = scope.index.map(|it| MAX_TUPLE.min(it + 1)),
            b":" => scope.key = before,
            [b'"', value @ .., b'"'] if before == b":" && is_tag(scope.key, value) => {
                scope.tags = digest((scope.tags, value));
            }
            [b'-' | b'0'..=b'9', ..] => {
                let text = str::from_utf8(token)
                    .ok()
                    .filter(|it| it.parse::<i64>().is_err());
                found.extend(text.map(|text| (text, within, scope.key, scope.index)));
            }
            _ => {}
        }
        before = token;
    }
    // A tag may come after the numbers that it is about.
    for place in 1..scopes.len() {
        let Scope { parent, tags, .. } = scopes[place];
        scopes[place].tags = scopes[parent].tags.rotate_left(1) ^ tags;
    }
    let number = |(text, within, key, index): (_, usize, &[u8], Option<usize>)| Number {
        text,
        field: digest((scopes[within].tags, key)),
        path: scopes[within].path.wrapping_add(index.unwrap_or(0) as u64),
    };
    found.into_iter().map(number).collect()
}

fn tokens(mut text: &[u8]) -> impl Iterator<Item = &[u8]> {
    let ends_word = |byte: &u8| b",:[]{}".contains(byte) || byte.is_ascii_whitespace();
    iter::from_fn(move || {
        text = text.trim_ascii_start();
        let length = if *text.first()? == b'"' {
            let mut end = 1;
            while *text.get(end)? != b'"' {
                end += 1 + usize::from(text[end] == b'\\');
            }
            end + 1
        } else {
            text.iter().position(ends_word).unwrap_or(text.len()).max(1)
        };
        text.split_off(..length)
    })
}
