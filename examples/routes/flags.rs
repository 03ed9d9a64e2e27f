//! The command line, and the files that it names.

use std::path::{Path, PathBuf};
use std::{fmt, fs, io};

use anyhow::Context;
use clap::Parser;

use crate::sample;

/// Writes each route's great-circle distance, and sets aside the routes that have none.
#[derive(Parser)]
pub(crate) struct Flags {
    /// CSV with the columns origin, destination and count [default: a sample]
    #[arg(long, value_name = "FILE", requires = "airports")]
    routes: Option<PathBuf>,

    /// CSV with the columns iata, latitude and longitude [default: a sample]
    #[arg(long, value_name = "FILE", requires = "routes")]
    airports: Option<PathBuf>,

    /// Where to write routes.jsonl and rejected.jsonl. A job that was interrupted there carries on
    /// [default: target/routes, started afresh]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,

    /// Serve a live page, metrics and health checks here until Ctrl-C, such as 127.0.0.1:9090
    #[arg(long, value_name = "ADDRESS")]
    pub(crate) serve: Option<String>,
}

pub(crate) struct Files {
    pub(crate) routes: PathBuf,
    pub(crate) airports: PathBuf,
    pub(crate) out: PathBuf,
    pub(crate) checkpoint: PathBuf,
    pub(crate) measured: PathBuf,
    pub(crate) rejected: PathBuf,
}

impl Files {
    pub(crate) fn from_flags(flags: &Flags) -> anyhow::Result<Self> {
        let out = flags.out.as_deref().unwrap_or(Path::new("target/routes"));
        let prepare = || {
            let files = Self::new(flags.routes.clone().zip(flags.airports.clone()), out)?;
            if flags.out.is_none() {
                files.forget_earlier_runs()?;
            }
            io::Result::Ok(files)
        };
        prepare().with_context(|| format!("cannot write to {}", out.display()))
    }

    pub(crate) fn new(inputs: Option<(PathBuf, PathBuf)>, out: &Path) -> io::Result<Self> {
        fs::create_dir_all(out)?;
        let (routes, airports) = inputs.map_or_else(|| sample::write(out), Ok)?;
        Ok(Self {
            routes,
            airports,
            out: out.to_owned(),
            checkpoint: out.join("checkpoint.json"),
            measured: out.join("routes.jsonl"),
            rejected: out.join("rejected.jsonl"),
        })
    }

    fn forget_earlier_runs(&self) -> io::Result<()> {
        let files = [&self.checkpoint, &self.rejected].into_iter();
        files.filter(|it| it.exists()).try_for_each(fs::remove_file)
    }
}

impl fmt::Display for Files {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "routes:       {}", self.measured.display())?;
        write!(f, "dead letters: {}", self.rejected.display())
    }
}
