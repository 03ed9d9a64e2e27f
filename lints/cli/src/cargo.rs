//! Passes on cargo's own messages, for an editor that runs this command in place of `cargo check`.

use std::collections::HashSet;
use std::env;
use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};

use anyhow::{Context, Result};
use cargo_metadata::Message;
use cargo_metadata::diagnostic::Diagnostic;

use crate::Outcome;
use crate::args::{CargoCommand, Check};
use crate::finding::Finding;
use crate::format::Format;

/// Leaves out what the macros report and `findings` already holds.
pub(crate) fn forward(
    command: CargoCommand,
    args: &Check,
    findings: &[Finding],
    out: &mut impl Write,
) -> Result<Outcome> {
    let mut cargo = invocation(command, args)
        .stdout(Stdio::piped())
        .spawn()
        .context("cannot run cargo")?;
    let stdout = cargo.stdout.take().context("cannot read cargo's output")?;
    // A library and its tests give the same warnings, and cargo merges them only in its own output.
    let mut shown = HashSet::new();
    let forwarded = BufReader::new(stdout).lines().try_for_each(|line| {
        let line = line?;
        let diagnostic = match serde_json::from_str(&line) {
            Ok(Message::CompilerMessage(message)) => Some(message.message),
            _ => None,
        };
        match (diagnostic, args.format) {
            (Some(diagnostic), _)
                if findings.iter().any(|finding| repeats(&diagnostic, finding)) =>
            {
                Ok(())
            }
            (_, Format::Json) => writeln!(out, "{line}"),
            (
                Some(Diagnostic {
                    rendered: Some(text),
                    ..
                }),
                _,
            ) if shown.insert(text.clone()) => write!(out, "{text}"),
            _ => Ok(()),
        }
    });
    let status = cargo.wait()?;
    forwarded?;
    Ok(if status.success() {
        Outcome::Clean
    } else {
        Outcome::Errors
    })
}

fn invocation(command: CargoCommand, args: &Check) -> Command {
    let mut cargo = Command::new(env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    cargo.arg(match command {
        CargoCommand::Check => "check",
        CargoCommand::Clippy => "clippy",
    });
    cargo
        .args(["--all-targets", "--keep-going"])
        .arg(match args.format {
            Format::Json => "--message-format=json",
            _ => "--message-format=json-diagnostic-rendered-ansi",
        });
    let selection = &args.selection;
    if let Some(path) = &selection.manifest_path {
        cargo.arg("--manifest-path").arg(path);
    }
    cargo.args(selection.workspace.then_some("--workspace"));
    cargo.args(
        selection
            .packages
            .iter()
            .flat_map(|name| ["--package", name]),
    );
    cargo
}

fn repeats(diagnostic: &Diagnostic, finding: &Finding) -> bool {
    let Finding {
        location, message, ..
    } = finding;
    diagnostic.message.contains(message)
        && (diagnostic.spans.iter()).any(|span| {
            location.source.path.ends_with(&span.file_name)
                && span.line_start == location.start().line
        })
}
