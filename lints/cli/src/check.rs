//! `cargo steadline check` and `cargo steadline audit`

use std::io::Write;

use anyhow::{Error, Result, ensure};
use steadline_syntax::Level;

use crate::args::Check;
use crate::finding::Finding;
use crate::format::{Format, counted};
use crate::load::Loader;
use crate::workspace::Workspace;
use crate::{Outcome, cargo, fix};

/// Fixes that overlap wait for the next pass. The bound is for fixes that undo each other.
const MAX_FIX_PASSES: usize = 16;

#[derive(Clone, Copy)]
pub(crate) enum Mode {
    Check,
    Audit,
}

pub(crate) fn run(args: &Check, mode: Mode, out: &mut impl Write) -> Result<Outcome> {
    ensure!(
        args.cargo.is_none() || matches!(args.format, Format::Human | Format::Json),
        "`--cargo` needs `--format human` or `--format json`"
    );
    let mut workspace = Workspace::select(&args.selection)?;
    for (names, level) in [
        (&args.allow, "allow"),
        (&args.warn, "warn"),
        (&args.deny, "deny"),
    ] {
        for target in &mut workspace.targets {
            let mut set = |name: &String| target.levels.set(name, level).map_err(Error::msg);
            names.iter().try_for_each(&mut set)?;
        }
    }

    let (mut findings, functions) = find(&workspace, mode, !args.fix)?;
    if args.fix {
        findings = fix_all(&workspace, mode, findings)?;
    }
    match mode {
        _ if functions > 0 => {}
        Mode::Check => eprintln!(
            "note: found no nodes or edges to check; `cargo steadline audit` checks other async code"
        ),
        Mode::Audit => eprintln!("note: found no async functions to audit"),
    }
    let mut failed = findings.iter().any(|finding| finding.level == Level::Error);
    if let Some(command) = args.cargo {
        failed |= cargo::forward(command, args, &findings, out)? == Outcome::Errors;
    }
    args.format.write(&findings, out)?;
    Ok(if failed {
        Outcome::Errors
    } else {
        Outcome::Clean
    })
}

/// The findings, and how many functions the search started from.
fn find(workspace: &Workspace, mode: Mode, is_last_pass: bool) -> Result<(Vec<Finding>, usize)> {
    let (mut findings, mut functions, mut loader) = (Vec::new(), 0, Loader::new(workspace));
    let mut held = None;
    for target in &workspace.targets {
        drop(held.take());
        let program = held.insert(loader.read(target)?);
        let checked = program.with_crate(&target.manifest, |krate| match mode {
            Mode::Check => krate.check(),
            Mode::Audit => krate.audit(),
        });
        functions += checked.functions;
        let found = checked
            .found
            .into_iter()
            .filter_map(|it| target.levels.apply(it));
        findings.extend(found.map(|it| Finding::new(it, &program.sources)));
        findings.append(&mut program.errors);
    }
    if is_last_pass {
        // Freeing a large syntax tree takes longer than exiting does.
        std::mem::forget((held, loader));
    }
    findings.sort_by(|a, b| a.key().cmp(&b.key()).then(b.level.cmp(&a.level)));
    findings.dedup_by(|a, b| a.key() == b.key());
    Ok((findings, functions))
}

/// Returns what is left to correct by hand.
fn fix_all(workspace: &Workspace, mode: Mode, mut findings: Vec<Finding>) -> Result<Vec<Finding>> {
    let mut fixed = 0;
    for _ in 0..MAX_FIX_PASSES {
        match fix::apply(&findings)? {
            0 => break,
            applied => fixed += applied,
        }
        (findings, _) = find(workspace, mode, false)?;
    }
    eprintln!("fixed {}", counted(fixed, "finding"));
    Ok(findings)
}
