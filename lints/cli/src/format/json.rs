use annotate_snippets::Renderer;
use serde_json::{Value, json};

use super::{human, level_name};
use crate::finding::Finding;
use crate::source::Location;

pub(super) fn diagnostic(finding: &Finding) -> Value {
    let related = finding
        .related
        .iter()
        .map(|(location, label)| span(location, Some(label), None));
    let spans = [span(&finding.location, None, None)]
        .into_iter()
        .chain(related);
    let footers = finding
        .footers()
        .map(|(level, text)| message(level, text, Vec::new()));
    let patches: Vec<_> = finding
        .fix
        .iter()
        .map(|patch| span(&patch.location, None, Some(&patch.text)))
        .collect();
    let fix = (!patches.is_empty()).then(|| message("help", "apply Steadline's fix", patches));

    let mut diagnostic = message(level_name(finding.level), &finding.message, spans.collect());
    diagnostic["$message_type"] = json!("diagnostic");
    diagnostic["code"] = json!(
        finding
            .rule
            .map(|rule| json!({ "code": format!("steadline::{rule}"), "explanation": null }))
    );
    diagnostic["children"] = footers.chain(fix).collect();
    diagnostic["rendered"] = json!(human::render(finding, &Renderer::plain()) + "\n\n");
    diagnostic
}

fn message(level: &str, text: &str, spans: Vec<Value>) -> Value {
    json!({
        "level": level,
        "message": text,
        "spans": spans,
        "code": null,
        "children": [],
        "rendered": null,
    })
}

fn span(location: &Location, label: Option<&str>, replacement: Option<&str>) -> Value {
    let (start, end) = (location.start(), location.end());
    let lines = (start.line..).zip(location.lines().0.lines()).map(|(number, text)| {
        json!({
            "text": text,
            "highlight_start": if number == start.line { start.column } else { 1 },
            "highlight_end": if number == end.line { end.column } else { text.chars().count() + 1 },
        })
    });
    json!({
        "file_name": location.source.name,
        "byte_start": location.range.start,
        "byte_end": location.range.end,
        "line_start": start.line,
        "line_end": end.line,
        "column_start": start.column,
        "column_end": end.column,
        "is_primary": label.is_none(),
        "text": lines.collect::<Value>(),
        "label": label,
        "suggested_replacement": replacement,
        "suggestion_applicability": replacement.map(|_| "MachineApplicable"),
        "expansion": null,
    })
}
