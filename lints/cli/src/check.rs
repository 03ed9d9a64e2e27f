//! `cargo steadline check`

use std::io::Write;

use anyhow::{Result, ensure};
use steadline_syntax::Level;

use crate::args::Check;
use crate::finding::Finding;
use crate::format::{Format, counted};
use crate::workspace::Workspace;
use crate::{Outcome, cargo, fix, load};

/// Fixes that overlap wait for the next pass. The bound is for fixes that undo each other.
const MAX_FIX_PASSES: usize = 16;

pub(crate) fn run(args: &Check, out: &mut impl Write) -> Result<Outcome> {
    ensure!(
        args.cargo.is_none() || matches!(args.format, Format::Human | Format::Json),
        "`--cargo` needs `--format human` or `--format json`"
    );
    let mut workspace = Workspace::select(&args.selection)?;
    for (names, level) in [
        (&args.allow, None),
        (&args.warn, Some(Level::Warning)),
        (&args.deny, Some(Level::Error)),
    ] {
        for target in &mut workspace.targets {
            names
                .iter()
                .try_for_each(|name| target.levels.set(name, level))?;
        }
    }

    let findings = if args.fix {
        fix_all(&workspace)?
    } else {
        find(&workspace)?
    };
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

fn find(workspace: &Workspace) -> Result<Vec<Finding>> {
    let mut findings = Vec::new();
    for target in &workspace.targets {
        let mut loaded = load::read_crate(&target.root_file, &workspace.root)?;
        for mut diagnostic in loaded.as_crate(&target.manifest).check() {
            if let Some(level) = target.levels.of(diagnostic.rule, diagnostic.level) {
                diagnostic.level = level;
                findings.push(Finding::new(diagnostic, &loaded.sources));
            }
        }
        findings.append(&mut loaded.errors);
    }
    findings.sort_by(|a, b| a.key().cmp(&b.key()).then(b.level.cmp(&a.level)));
    findings.dedup_by(|a, b| a.key() == b.key());
    Ok(findings)
}

/// Returns what is left to correct by hand.
fn fix_all(workspace: &Workspace) -> Result<Vec<Finding>> {
    let (mut findings, mut fixed) = (find(workspace)?, 0);
    for _ in 0..MAX_FIX_PASSES {
        match fix::apply(&findings)? {
            0 => break,
            applied => fixed += applied,
        }
        findings = find(workspace)?;
    }
    eprintln!("fixed {}", counted(fixed, "finding"));
    Ok(findings)
}
