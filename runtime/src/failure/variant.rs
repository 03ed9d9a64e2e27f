//! Reads the name of an error's variant from its derived `Debug`, and none of its data.

use std::error::Error;
use std::fmt::{self, Write};

/// The name of the error's type, with that of its variant if it can be told.
pub(super) fn with_variant(type_name: &str, error: &dyn Error) -> String {
    let own_name = type_name.split('<').flat_map(|it| it.rsplit("::")).next();
    match first_name(error).filter(|it| Some(&**it) != own_name) {
        Some(variant) => format!("{type_name}::{variant}"),
        None => type_name.to_owned(),
    }
}

/// A derived `Debug` writes the name by itself, and then opens the fields. A bare word could as well
/// come from a field, so it counts only if the error is too small to hold one.
fn first_name(error: &dyn Error) -> Option<String> {
    let mut start = FirstWrites(Vec::new());
    _ = write!(start, "{error:#?}");
    let mut writes = start.0.into_iter();
    let name = writes.next()?;
    let is_derived = match writes.next() {
        Some(next) => next == "(\n" || next == " {\n",
        None => size_of_val(error) <= 1,
    };
    let is_name = name.starts_with(char::is_uppercase) && name.chars().all(char::is_alphanumeric);
    (is_derived && is_name).then_some(name)
}

/// Keeps two writes, and refuses the rest.
struct FirstWrites(Vec<String>);

impl Write for FirstWrites {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        (self.0.len() < 2).then_some(()).ok_or(fmt::Error)?;
        self.0.push(text.to_owned());
        Ok(())
    }
}
