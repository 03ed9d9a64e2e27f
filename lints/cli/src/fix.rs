//! Applies fixes to files.

use std::collections::BTreeMap;
use std::fs;
use std::ops::Range;
use std::rc::Rc;

use anyhow::{Context, Result};
use steadline_syntax::Edit;

use crate::finding::Finding;
use crate::source::{Location, Source};

/// New text for a place in a file.
#[derive(Clone)]
pub(crate) struct Patch {
    pub(crate) location: Location,
    pub(crate) text: String,
}

impl Patch {
    /// `None` if the text around the edit makes it unsafe.
    pub(crate) fn new(source: &Rc<Source>, edit: &Edit) -> Option<Self> {
        let (range, text) = match edit {
            Edit::Replace(region, text) => (Location::of(source, *region).range, text.clone()),
            Edit::Append(token, text) => {
                (token.byte_range().end..token.byte_range().end, text.clone())
            }
            Edit::RemoveOption(region) => (
                with_separator(&source.text, Location::of(source, *region).range)?,
                String::new(),
            ),
        };
        Some(Self {
            location: Location::new(source, range),
            text,
        })
    }
}

/// Widens an option to take in its comma, and its line or parentheses if it leaves them empty.
fn with_separator(text: &str, option: Range<usize>) -> Option<Range<usize>> {
    const BLANK: [char; 2] = [' ', '\t'];
    let before = text[..option.start].trim_end_matches(BLANK);
    let after = text[option.end..].trim_start_matches(BLANK);
    let (after, has_comma) = after.strip_prefix(',').map_or((after, false), |rest| {
        (rest.trim_start_matches(BLANK), true)
    });
    let start_of = |rest: &str| text.len() - rest.len();

    let mut code = after
        .lines()
        .map(str::trim)
        .filter(|line| !line.is_empty() && !line.starts_with("//"));
    if !has_comma && !code.next()?.starts_with(')') {
        return None;
    }
    let next_line = after.strip_prefix('\n').or(after.strip_prefix("\r\n"));
    Some(match (before.chars().last()?, next_line) {
        ('(', _) if after.starts_with(')') => before.len() - 1..start_of(after) + 1,
        ('\n', Some(next_line)) => before.len()..start_of(next_line),
        (',', _) if !has_comma => before.len() - 1..option.end,
        _ => option.start..start_of(after),
    })
}

/// Writes every fix that overlaps no earlier one, and returns how many that was.
pub(crate) fn apply(findings: &[Finding]) -> Result<usize> {
    let mut files: BTreeMap<_, Vec<&Finding>> = BTreeMap::new();
    for finding in findings.iter().filter(|finding| !finding.fix.is_empty()) {
        files
            .entry(&finding.location.source.path)
            .or_default()
            .push(finding);
    }
    let mut applied = 0;
    for (path, mut findings) in files {
        findings.sort_by_key(|finding| finding.fix[0].location.range.start);
        let source = &findings[0].location.source;
        let (mut fixed, mut copied) = (String::new(), 0);
        for finding in &findings {
            if finding.fix[0].location.range.start < copied {
                continue;
            }
            for Patch { location, text } in &finding.fix {
                fixed.extend([&source.text[copied..location.range.start], text]);
                copied = location.range.end;
            }
            applied += 1;
        }
        fixed.push_str(&source.text[copied..]);
        fs::write(path, fixed).with_context(|| format!("cannot write {}", source.name))?;
    }
    Ok(applied)
}
