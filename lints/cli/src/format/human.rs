use std::io::{self, Write};

use annotate_snippets::{Annotation, AnnotationKind, Group, Level, Renderer, Snippet};

use super::{counted, level_name};
use crate::finding::Finding;
use crate::source::Location;

pub(super) fn write(findings: &[Finding], out: &mut impl Write) -> io::Result<()> {
    for finding in findings {
        writeln!(out, "{}\n", render(finding, &Renderer::styled()))?;
    }
    let totals = [
        steadline_syntax::Level::Error,
        steadline_syntax::Level::Warning,
    ]
    .map(|level| {
        counted(
            findings
                .iter()
                .filter(|finding| finding.level == level)
                .count(),
            level_name(level),
        )
    });
    write!(out, "{}", totals.join(", "))?;
    match findings
        .iter()
        .filter(|finding| !finding.fix.is_empty())
        .count()
    {
        0 => writeln!(out),
        fixable => writeln!(out, "; `--fix` corrects {fixable}"),
    }
}

pub(super) fn render(finding: &Finding, renderer: &Renderer) -> String {
    let level = match finding.level {
        steadline_syntax::Level::Warning => Level::WARNING,
        steadline_syntax::Level::Error => Level::ERROR,
    };
    let title = finding
        .rule
        .into_iter()
        .fold(level.primary_title(&finding.message), |title, rule| {
            title.id(rule)
        });
    let related = finding
        .related
        .iter()
        .map(|(location, label)| snippet(location, AnnotationKind::Context, Some(label)));
    let group = Group::with_title(title)
        .element(snippet(&finding.location, AnnotationKind::Primary, None))
        .elements(related)
        .elements(finding.notes.iter().map(|note| Level::NOTE.message(note)))
        .elements(finding.helps.iter().map(|help| Level::HELP.message(help)));
    renderer.render(&[group])
}

fn snippet<'a>(
    location: &'a Location,
    kind: AnnotationKind,
    label: Option<&'a str>,
) -> Snippet<'a, Annotation<'a>> {
    let (lines, range) = location.lines();
    Snippet::source(lines)
        .path(&location.source.name)
        .line_start(location.start().line)
        .annotation(kind.span(range).label(label))
}
