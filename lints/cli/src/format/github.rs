use super::{level_name, path_in_checkout};
use crate::finding::Finding;

pub(super) fn annotation(finding: &Finding) -> String {
    let (start, end) = (finding.location.start(), finding.location.end());
    // GitHub takes columns only for an annotation on one line.
    let extent = if start.line == end.line {
        format!("col={},endColumn={}", start.column, end.column)
    } else {
        format!("endLine={}", end.line)
    };
    format!(
        "::{} file={},line={},{extent},title={}::{}",
        level_name(finding.level),
        escape(&path_in_checkout(&finding.location))
            .replace(':', "%3A")
            .replace(',', "%2C"),
        start.line,
        finding.rule.unwrap_or("steadline"),
        escape(&finding.full_text()),
    )
}

fn escape(text: &str) -> String {
    text.replace('%', "%25")
        .replace('\r', "%0D")
        .replace('\n', "%0A")
}
