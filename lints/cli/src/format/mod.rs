//! The ways to print findings.

mod github;
mod human;
mod json;
mod sarif;

use std::io::{self, Write};

use clap::ValueEnum;
use steadline_syntax::Level;

use crate::finding::Finding;
use crate::source::{Location, relative};

#[derive(Clone, Copy, Default, ValueEnum)]
pub(crate) enum Format {
    /// As rustc prints its errors
    #[default]
    Human,
    /// rustc's JSON, one finding a line, which rust-analyzer reads
    Json,
    /// SARIF 2.1.0, for code scanning
    Sarif,
    /// Annotations for GitHub Actions
    Github,
}

impl Format {
    pub(crate) fn write(self, findings: &[Finding], out: &mut impl Write) -> io::Result<()> {
        match self {
            Self::Human => human::write(findings, out),
            Self::Json => findings
                .iter()
                .try_for_each(|finding| writeln!(out, "{}", sorted(json::diagnostic(finding)))),
            Self::Sarif => writeln!(out, "{:#}", sorted(sarif::log(findings))),
            Self::Github => findings
                .iter()
                .try_for_each(|finding| writeln!(out, "{}", github::annotation(finding))),
        }
    }
}

/// The order of keys would otherwise depend on which features other crates give serde_json.
fn sorted(mut json: serde_json::Value) -> serde_json::Value {
    json.sort_all_objects();
    json
}

pub(crate) fn level_name(level: Level) -> &'static str {
    match level {
        Level::Warning => "warning",
        Level::Error => "error",
    }
}

/// "1 error", "2 errors".
pub(crate) fn counted(count: impl ToString, noun: &str) -> String {
    let count = count.to_string();
    format!("{count} {noun}{}", if count == "1" { "" } else { "s" })
}

/// CI starts in the root of the repository, which need not be that of the workspace.
fn path_in_checkout(location: &Location) -> String {
    let checkout = std::env::current_dir().and_then(|directory| directory.canonicalize());
    checkout.map_or_else(
        |_| location.source.name.clone(),
        |checkout| relative(&location.source.path, &checkout),
    )
}
