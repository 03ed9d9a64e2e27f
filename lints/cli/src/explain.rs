//! `cargo steadline explain`, whose full output is `docs/reference/lints.md`.

use std::io::{self, Write};

use anyhow::Result;
use steadline_lints::{RULES, Reach, Rule};

use crate::Outcome;
use crate::args::Explain;
use crate::format::level_name;

const INTRODUCTION: &str = "\
# Lint rules

<!-- Written by `cargo steadline explain --all`. Edit the rule's file in lints/src/rules instead. -->

Most rules run inside the macros, so a plain `cargo check` reports them.
[`cargo steadline check`](analyzer.md) runs them all, and follows calls into helpers, which a macro cannot.
[`cargo steadline audit`](analyzer.md#audit) runs some of them on code that does not use Steadline.

To silence a rule for one function, name it in the attribute:
`#[sink(allow(blocking_call, reason = \"the file is tiny\"))]`.
";

pub(crate) fn run(args: &Explain, out: &mut impl Write) -> Result<Outcome> {
    match &args.rule {
        Some(name) => describe(Rule::named(name).map_err(anyhow::Error::msg)?, out)?,
        None if args.all => manual(out)?,
        None => list(out)?,
    }
    Ok(Outcome::Clean)
}

fn list(out: &mut impl Write) -> io::Result<()> {
    let width = RULES
        .iter()
        .map(|rule| rule.name.len())
        .max()
        .unwrap_or_default();
    RULES.iter().try_for_each(|rule| {
        writeln!(
            out,
            "{:width$}  {:7}  {}",
            rule.name,
            level_name(rule.level),
            rule.summary
        )
    })
}

fn manual(out: &mut impl Write) -> io::Result<()> {
    writeln!(
        out,
        "{INTRODUCTION}\n| Rule | Level | Runs in | Finds |\n|---|---|---|---|"
    )?;
    for Rule {
        name,
        level,
        reach,
        audits,
        summary,
        ..
    } in RULES
    {
        let tools = if *reach == Reach::Crate {
            "`check`"
        } else {
            "macros, `check`"
        };
        let audit = if *audits { ", `audit`" } else { "" };
        writeln!(
            out,
            "| [`{name}`](#{name}) | {} | {tools}{audit} | {summary} |",
            level_name(*level)
        )?;
    }
    RULES
        .iter()
        .try_for_each(|rule| writeln!(out).and_then(|()| describe(rule, out)))
}

fn describe(rule: &Rule, out: &mut impl Write) -> io::Result<()> {
    let Rule {
        name,
        summary,
        explanation,
        bad,
        good,
        ..
    } = rule;
    let reach = match rule.reach {
        Reach::Function => "the macros and the command",
        Reach::Helpers => "the macros and the command, which also follows calls into helpers",
        Reach::Crate => "the command only",
    };
    writeln!(
        out,
        "## {name}\n\n{summary}\n\n- Level: {}\n- Runs in: {reach}",
        level_name(rule.level)
    )?;
    if let Some(fix) = rule.fix {
        writeln!(out, "- `--fix`: {fix}")?;
    }
    writeln!(
        out,
        "\n{explanation}\n\nReported:\n\n```rust\n{bad}\n```\n\nInstead:\n\n```rust\n{good}\n```"
    )
}
