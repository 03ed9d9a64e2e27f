//! The words that `#[classify(…)]` takes.

use syn::Path;

use crate::spelling::{closest, code_list};
use crate::tree::show;
use crate::{Diagnostic, Region};

/// Every verdict, as `#[classify(…)]` and the marks spell it.
pub const VERDICTS: [&str; 9] = [
    "refused",
    "transient",
    "throttled",
    "exhausted",
    "unusable",
    "permanent",
    "broken",
    "unknown",
    "fatal",
];

/// The verdict that `path` names.
///
/// # Errors
///
/// If it names none.
pub fn verdict(path: &Path) -> Result<&'static str, Box<Diagnostic>> {
    let written = show(path);
    let meant = match written.as_str() {
        "retry" | "retryable" | "temporary" => Some("transient"),
        "rate_limited" => Some("throttled"),
        _ => closest(&written, VERDICTS),
    };
    let help = match meant {
        Some(name) if name == written => return Ok(name),
        Some(name) => format!("did you mean `{name}`?"),
        None => format!("write {}", code_list(VERDICTS, "or")),
    };
    let message = format!("there is no verdict called `{written}`");
    Err(Diagnostic::new(Region::of(path), message).help(help).into())
}
