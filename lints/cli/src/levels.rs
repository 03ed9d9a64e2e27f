//! The levels that the user has given to rules.

use std::collections::HashMap;

use anyhow::{Context, Result, bail};
use serde_json::Value;
use steadline_lints::Rule;
use steadline_syntax::Level;

/// Later settings win. `None` is `allow`.
#[derive(Clone, Default)]
pub(crate) struct Levels {
    rules: HashMap<&'static str, Option<Level>>,
    warnings: Option<Option<Level>>,
}

impl Levels {
    /// Reads the `steadline` table of a workspace's or a package's `metadata`.
    pub(crate) fn read(&mut self, metadata: &Value) -> Result<()> {
        let Some(table) = metadata.get("steadline") else {
            return Ok(());
        };
        for (name, level) in table
            .as_object()
            .context("expected a table of rules and their levels")?
        {
            let level = match level.as_str() {
                Some("allow") => None,
                Some("warn") => Some(Level::Warning),
                Some("deny") => Some(Level::Error),
                _ => bail!("`{name}` must be \"allow\", \"warn\" or \"deny\", not {level}"),
            };
            self.set(name, level)?;
        }
        Ok(())
    }

    pub(crate) fn set(&mut self, name: &str, level: Option<Level>) -> Result<()> {
        if name == "warnings" {
            self.warnings = Some(level);
        } else {
            let rule = Rule::named(name).map_err(anyhow::Error::msg)?;
            self.rules.insert(rule.name, level);
        }
        Ok(())
    }

    /// The level of a finding of `rule`, or `None` if it is allowed.
    pub(crate) fn of(&self, rule: Option<&str>, default: Level) -> Option<Level> {
        let level = rule
            .and_then(|rule| self.rules.get(rule).copied())
            .unwrap_or(Some(default))?;
        match (level, self.warnings) {
            (Level::Warning, Some(level)) => level,
            _ => Some(level),
        }
    }
}
