//! Stored text may come from anyone, so none of it may act on a terminal.

use std::fmt::Write as _;
use std::io::Write;

use anyhow::Result;
use serde::Serialize;

/// The controls, and the characters that break a line or turn its direction.
fn is_active(it: char) -> bool {
    it.is_control()
        || matches!(it, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// On one line, with escapes as JSON has them.
pub(super) fn plain(text: &str) -> String {
    let mut plain = String::with_capacity(text.len());
    for it in text.chars() {
        match it {
            '\n' => plain += "\\n",
            '\t' => plain += "\\t",
            _ if is_active(it) => _ = write!(plain, "\\u{:04x}", u32::from(it)),
            _ => plain.push(it),
        }
    }
    plain
}

/// At most `most` characters of it.
pub(super) fn start(text: &str, most: usize) -> String {
    match text.char_indices().nth(most) {
        Some((end, _)) => plain(&text[..end]) + "…",
        None => plain(text),
    }
}

pub(super) fn json_line(value: &impl Serialize, out: &mut impl Write) -> Result<()> {
    // These can stand only between the values of JSON that is passed on as it was stored.
    let json = serde_json::to_string(value)?.replace(['\t', '\r', '\n'], " ");
    Ok(writeln!(out, "{}", plain(&json))?)
}

/// "1 letter" or "2 letters".
pub(super) fn count(number: u64, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}
