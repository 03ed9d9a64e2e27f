//! The command line.

use std::path::PathBuf;

use clap::{Args, Parser, Subcommand, ValueEnum};

use crate::format::Format;

/// Cargo passes a subcommand its own name as the first argument.
#[derive(Parser)]
#[command(name = "cargo", bin_name = "cargo", version, propagate_version = true)]
pub(crate) enum Cargo {
    /// Find resilience bugs in Steadline pipelines before they run, and operate the jobs
    #[command(subcommand)]
    Steadline(Command),
}

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Run the lint rules, without building
    #[command(
        after_help = "Exits with 0 if there are no errors, 1 if there are, and 2 if it cannot run."
    )]
    Check(Check),
    /// Look for the same bugs in async code that does not use Steadline
    Audit(Check),
    /// Describe a rule, or list them all
    Explain(Explain),
    /// Show each node's effective options, and the most calls and time that one item can cost
    Plan(Selection),
    #[command(flatten)]
    Operate(crate::operate::Command),
}

#[derive(Args)]
pub(crate) struct Check {
    /// How to print the findings
    #[arg(long, value_enum, default_value_t)]
    pub(crate) format: Format,
    /// Apply the fixes that are safe, then report what is left
    #[arg(long)]
    pub(crate) fix: bool,
    /// Silence a rule
    #[arg(short = 'A', long, value_name = "RULE")]
    pub(crate) allow: Vec<String>,
    /// Make a rule a warning
    #[arg(short = 'W', long, value_name = "RULE")]
    pub(crate) warn: Vec<String>,
    /// Make a rule an error; `warnings` stands for every warning
    #[arg(short = 'D', long, value_name = "RULE")]
    pub(crate) deny: Vec<String>,
    /// Run this cargo command too and pass on its messages, as an editor needs
    #[arg(long, value_enum, value_name = "COMMAND", conflicts_with = "files")]
    pub(crate) cargo: Option<CargoCommand>,
    #[command(flatten)]
    pub(crate) selection: Selection,
}

#[derive(Clone, Copy, ValueEnum)]
pub(crate) enum CargoCommand {
    Check,
    Clippy,
}

#[derive(Args)]
pub(crate) struct Explain {
    /// The rule's name
    pub(crate) rule: Option<String>,
    /// Describe every rule, as one Markdown page
    #[arg(long, conflicts_with = "rule")]
    pub(crate) all: bool,
}

#[derive(Args)]
#[command(next_help_heading = "What to read")]
pub(crate) struct Selection {
    /// Files to read as crate roots, in place of a package
    #[arg(conflicts_with_all = ["manifest_path", "packages", "workspace"])]
    pub(crate) files: Vec<PathBuf>,
    /// The path of a Cargo.toml
    #[arg(long, value_name = "PATH")]
    pub(crate) manifest_path: Option<PathBuf>,
    /// A package of the workspace
    #[arg(short, long = "package", value_name = "NAME")]
    pub(crate) packages: Vec<String>,
    /// Every package of the workspace
    #[arg(long, conflicts_with = "packages")]
    pub(crate) workspace: bool,
}
