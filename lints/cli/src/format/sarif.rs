use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};
use steadline_lints::RULES;

use super::{level_name, path_in_checkout};
use crate::finding::Finding;
use crate::source::Location;

const ESCAPED_IN_PATHS: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'/')
    .remove(b'.')
    .remove(b'_')
    .remove(b'-');

/// Stands in for a rule where an option, a signature or a whole file is malformed.
const MALFORMED: &str = "malformed";

pub(super) fn log(findings: &[Finding]) -> Value {
    let rules = RULES
        .iter()
        .filter(|rule| {
            findings
                .iter()
                .any(|finding| finding.rule == Some(rule.name))
        })
        .map(|rule| {
            json!({
                "id": rule.name,
                "shortDescription": { "text": rule.summary },
                "help": { "text": rule.explanation, "markdown": rule.explanation },
                "defaultConfiguration": { "level": level_name(rule.level) },
            })
        });
    json!({
        "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
        "version": "2.1.0",
        "runs": [{
            "tool": { "driver": {
                "name": env!("CARGO_PKG_NAME"),
                "version": env!("CARGO_PKG_VERSION"),
                "rules": rules.collect::<Value>(),
            } },
            "columnKind": "unicodeCodePoints",
            "results": findings.iter().map(result).collect::<Value>(),
        }],
    })
}

fn result(finding: &Finding) -> Value {
    let related = finding.related.iter().enumerate().map(|(id, (location, label))| {
        json!({ "id": id, "physicalLocation": physical(location), "message": { "text": label } })
    });
    let replacements = finding.fix.iter().map(|patch| {
        json!({
            "deletedRegion": region(&patch.location),
            "insertedContent": { "text": patch.text },
        })
    });
    let fix = (!finding.fix.is_empty()).then(|| {
        json!({ "artifactChanges": [{
            "artifactLocation": artifact(&finding.location),
            "replacements": replacements.collect::<Value>(),
        }] })
    });
    json!({
        "ruleId": finding.rule.unwrap_or(MALFORMED),
        "level": level_name(finding.level),
        "message": { "text": finding.full_text() },
        "locations": [{ "physicalLocation": physical(&finding.location) }],
        "relatedLocations": related.collect::<Value>(),
        "fixes": fix.into_iter().collect::<Value>(),
    })
}

fn physical(location: &Location) -> Value {
    json!({ "artifactLocation": artifact(location), "region": region(location) })
}

fn artifact(location: &Location) -> Value {
    json!({ "uri": utf8_percent_encode(&path_in_checkout(location), ESCAPED_IN_PATHS).to_string() })
}

fn region(location: &Location) -> Value {
    let (start, end) = (location.start(), location.end());
    json!({
        "startLine": start.line,
        "startColumn": start.column,
        "endLine": end.line,
        "endColumn": end.column,
    })
}
