//! The levels that the user has given to rules.

use std::collections::HashMap;

use steadline_syntax::{Diagnostic, Level};

use crate::Rule;

/// The levels that a manifest or a command line sets. Later settings win.
#[derive(Clone, Default)]
pub struct Levels {
    /// `None` is `allow`.
    rules: HashMap<&'static str, Option<Level>>,
    warnings: Option<Option<Level>>,
}

impl Levels {
    /// Sets a rule, or `warnings`, to `allow`, `warn` or `deny`.
    ///
    /// # Errors
    ///
    /// A sentence that says which of the two is unknown.
    pub fn set(&mut self, name: &str, level: &str) -> Result<(), String> {
        let level = match level {
            "allow" => None,
            "warn" => Some(Level::Warning),
            "deny" => Some(Level::Error),
            _ => return Err(format!("`{name}` must be \"allow\", \"warn\" or \"deny\"")),
        };
        if name == "warnings" {
            self.warnings = Some(level);
        } else if !crate::rules::RETIRED.contains(&name) {
            self.rules.insert(Rule::named(name)?.name, level);
        }
        Ok(())
    }

    /// The finding at its level, or `None` if it is allowed.
    pub fn apply(&self, finding: Diagnostic) -> Option<Diagnostic> {
        let set = finding.rule.and_then(|rule| self.rules.get(rule).copied());
        let level = match (set.unwrap_or(Some(finding.level))?, self.warnings) {
            (Level::Warning, Some(level)) => level?,
            (level, _) => level,
        };
        Some(Diagnostic { level, ..finding })
    }
}
