//! `cargo steadline`: checks a workspace's pipelines without building them, and operates their jobs.
//!
//! The rules live in `steadline-lints`. This crate finds the files, and presents the results.

mod args;
mod cargo;
mod check;
mod explain;
mod finding;
mod fix;
mod format;
mod load;
mod operate;
mod plan;
mod source;
mod workspace;

use std::io::{self, Write};
use std::process::ExitCode;
use std::thread;

use anyhow::Result;
use clap::Parser;

use crate::args::{Cargo, Command};
use crate::check::Mode;

/// A syntax tree is millions of small allocations, and glibc's allocator took half the run time.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Parsing recurses. This holds the deepest file that `load` accepts, even in a debug build.
const STACK_SIZE: usize = 512 << 20;

/// How a command ended, if it could run at all.
#[derive(Clone, Copy, PartialEq)]
enum Outcome {
    Clean,
    Errors,
}

fn main() -> ExitCode {
    let mut arguments = Vec::from_iter(std::env::args_os());
    // Where a job is deployed there may be no cargo to pass this.
    if arguments.get(1).is_some_and(|it| it != "steadline") {
        arguments.insert(1, "steadline".into());
    }
    let Cargo::Steadline(command) = Cargo::parse_from(arguments);
    let worker = thread::Builder::new()
        .stack_size(STACK_SIZE)
        .spawn(move || run(&command));
    match worker.map(thread::JoinHandle::join) {
        Ok(Ok(Ok(Outcome::Clean))) => ExitCode::SUCCESS,
        Ok(Ok(Ok(Outcome::Errors))) => ExitCode::from(1),
        Ok(Ok(Err(error))) => fail(&error),
        Ok(Err(panic)) => std::panic::resume_unwind(panic),
        Err(error) => fail(&error.into()),
    }
}

fn run(command: &Command) -> Result<Outcome> {
    let mut out = anstream::stdout().lock();
    let outcome = match command {
        Command::Check(args) => check::run(args, Mode::Check, &mut out)?,
        Command::Audit(args) => check::run(args, Mode::Audit, &mut out)?,
        Command::Explain(args) => explain::run(args, &mut out)?,
        Command::Plan(selection) => plan::run(selection, &mut out)?,
        Command::Operate(command) => operate::run(command, &mut out)?,
    };
    out.flush()?;
    Ok(outcome)
}

fn fail(error: &anyhow::Error) -> ExitCode {
    if error.downcast_ref().map(io::Error::kind) != Some(io::ErrorKind::BrokenPipe) {
        eprintln!("error: {error:#}");
    }
    ExitCode::from(2)
}
