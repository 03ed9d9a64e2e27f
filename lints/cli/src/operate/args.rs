//! Their part of the command line.

use std::path::PathBuf;

use clap::builder::PossibleValuesParser;
use clap::{Args, Subcommand, ValueEnum};
use steadline_syntax::options::VERDICTS;
use uuid::Uuid;

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Say how far a job has got, whether it is running, and which writes are in doubt
    Status(Status),
    /// Sum up dead letters by node, verdict and reason, or show them
    #[command(after_help = "Exits with 1 if a letter cannot be read, and 2 if it cannot run.")]
    Letters(Letters),
    /// Record whether writes that are in doubt were applied
    Mark(Mark),
    /// Delete a job's checkpoint and journal, so that its next run starts from the beginning
    Reset(Reset),
}

#[derive(Args)]
pub(crate) struct At {
    /// The job's checkpoint, store or file of letters; with --postgres, the store's name
    pub(super) path: PathBuf,
    /// The database that has the store. What the URL leaves out is taken from PGHOST and the like
    #[arg(long, value_name = "URL")]
    pub(super) postgres: Option<String>,
}

#[derive(Clone, Copy, Default, PartialEq, ValueEnum)]
pub(crate) enum Format {
    #[default]
    Human,
    Json,
}

#[derive(Args)]
pub(crate) struct Status {
    #[command(flatten)]
    pub(super) at: At,
    /// How to print it
    #[arg(long, value_enum, default_value_t)]
    pub(super) format: Format,
}

#[derive(Args)]
pub(crate) struct Letters {
    #[command(flatten)]
    pub(super) at: At,
    /// Print each letter, with its item
    #[arg(long)]
    pub(super) show: bool,
    /// Only the letters of this node
    #[arg(long, value_name = "NAME")]
    pub(super) node: Option<String>,
    /// Only those with this verdict
    #[arg(long, value_parser = PossibleValuesParser::new(VERDICTS))]
    pub(super) verdict: Option<String>,
    /// Only those whose error or reply has this text, in any case
    #[arg(long, value_name = "TEXT")]
    pub(super) reason: Option<String>,
    /// Only those that are neither replayed nor marked as applied
    #[arg(long)]
    pub(super) left: bool,
    /// How to print them
    #[arg(long, value_enum, default_value_t)]
    pub(super) format: Format,
}

#[derive(Args)]
pub(crate) struct Mark {
    #[command(flatten)]
    pub(super) at: At,
    /// What the service says became of them
    #[arg(value_enum)]
    pub(super) outcome: Effect,
    /// Ids from `letters --show`, or keys from `status`
    #[arg(required = true)]
    pub(super) ids: Vec<Uuid>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(crate) enum Effect {
    Applied,
    NotApplied,
}

#[derive(Args)]
pub(crate) struct Reset {
    #[command(flatten)]
    pub(super) at: At,
    /// Do it. The job will make every write again
    #[arg(long)]
    pub(super) yes: bool,
}
