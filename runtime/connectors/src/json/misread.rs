//! Why a text is not the JSON of a type, in words that hold none of its values.

pub(crate) struct Misread {
    /// Its text may quote a value, unless it is about the syntax.
    pub(crate) error: serde_json::Error,
    /// The field, if there is one to name, and what was expected there.
    pub(crate) reason: String,
    /// What the type's own code said, if that is left out of `reason` because it may quote a value.
    #[cfg_attr(not(feature = "jsonl"), expect(dead_code))]
    pub(crate) private: Option<String>,
}

impl Misread {
    /// serde's messages quote what they found, and then say what they expected.
    pub(super) fn new(error: serde_json::Error, field: Option<String>) -> Self {
        const QUOTING: [&str; 4] = [
            "invalid type",
            "invalid value",
            "invalid length",
            "unknown ",
        ];
        let message = without_position(&error);
        let starts_with = |starts: &[&str]| starts.iter().any(|start| message.starts_with(start));
        let (reason, private) = if !error.is_data() {
            (format!("not JSON: {message}"), None)
        } else if starts_with(&["missing field `", "duplicate field `"]) {
            (message, None)
        } else if starts_with(&QUOTING)
            && let Some((_, expected)) = message.rsplit_once(", expected ")
        {
            (format!("expected {expected}"), None)
        } else {
            ("the value was refused".to_owned(), Some(message))
        };
        let reason = match field {
            Some(field) => format!("field `{field}`: {reason}"),
            None => reason,
        };
        Self {
            error,
            reason,
            private,
        }
    }
}

pub(super) fn without_position(error: &serde_json::Error) -> String {
    let mut message = error.to_string();
    if let Some(position) = message.rfind(" at line ").filter(|_| error.line() > 0) {
        message.truncate(position);
    }
    message
}
