//! `cargo steadline plan`

mod options;
mod worst_case;

use std::collections::HashSet;
use std::io::{self, Write};
use std::rc::Rc;

use anyhow::Result;
use steadline_lints::Outline;
use steadline_syntax::Opt;
use steadline_syntax::options::Value;

use crate::Outcome;
use crate::args::Selection;
use crate::format::counted;
use crate::load::Loader;
use crate::source::{Location, Source};
use crate::workspace::Workspace;

pub(crate) fn run(selection: &Selection, out: &mut impl Write) -> Result<Outcome> {
    let workspace = Workspace::select(selection)?;
    let (mut shown, mut errors) = (HashSet::new(), 0);
    let mut loader = Loader::new(&workspace);
    for target in &workspace.targets {
        let loaded = loader.read(target)?;
        let (outlines, mistakes) = loaded.with_crate(&target.manifest, |krate| krate.outline());
        errors += loaded.errors.len() + mistakes.len();
        for outline in &outlines {
            let at = Location::of(
                &loaded.sources[outline.file],
                outline.node.function.sig.ident.span(),
            );
            if shown.insert((at.source.path.clone(), at.range.start)) {
                describe(outline, &at, &outlines, &loaded.sources, out)?;
            }
        }
    }
    writeln!(out, "{}", counted(shown.len(), "annotated function"))?;
    if errors == 0 {
        return Ok(Outcome::Clean);
    }
    eprintln!(
        "error: the plan leaves out what is malformed; `cargo steadline check` shows {}",
        counted(errors, "error")
    );
    Ok(Outcome::Errors)
}

fn describe(
    outline: &Outline,
    at: &Location,
    all: &[Outline],
    sources: &[Rc<Source>],
    out: &mut impl Write,
) -> io::Result<()> {
    let node = &outline.node;
    let name = match node.options.value(Opt::Name) {
        Some(Value::Text(name)) => name,
        _ => at.text(),
    };
    writeln!(out, "{} {name} ({at})", node.kind)?;
    let overrides = outline.overrides.iter().map(|call| {
        let at = Location::of(&sources[call.file], call.region);
        (
            "at run time",
            format!(
                "`.{}(…)` at {at} may change these values and figures",
                call.label
            ),
        )
    });
    let mut rows = options::rows(node)
        .chain(worst_case::rows(outline, all))
        .chain(overrides);
    rows.try_for_each(|(label, text)| writeln!(out, "  {label:17}{text}"))?;
    writeln!(out)
}
