//! A node's effective options, in words.

use std::time::Duration;

use steadline_syntax::options::{AUTO_MAX, Shape, Spec, Value};
use steadline_syntax::{Node, Opt};
use syn::spanned::Spanned;

/// These change nothing about how a failure is handled.
const UNSHOWN: &[Opt] = &[Opt::Name, Opt::Allow, Opt::Crate];

/// Each is shown only if the second is written, since it has no effect otherwise.
const DEPENDENT: &[(Opt, Opt)] = &[
    (Opt::Linger, Opt::Batch),
    (Opt::Split, Opt::Batch),
    (Opt::MaxBytes, Opt::Bytes),
];

pub(super) fn rows(node: &Node) -> impl Iterator<Item = (&'static str, String)> {
    let is_idle = |opt| {
        DEPENDENT
            .iter()
            .any(|&(it, needed)| it == opt && !node.options.mentions(needed))
    };
    Spec::of(node.kind)
        .filter(move |spec| !UNSHOWN.contains(&spec.opt) && !is_idle(spec.opt))
        .map(|spec| {
            let text = match node.effective(spec.opt) {
                _ if spec.opt == Opt::CircuitBreaker && node.implies_breaker() => {
                    "when_open = pause, since it sets items aside".to_owned()
                }
                _ if spec.opt == Opt::Ordered && node.options.mentions(Opt::OrderBy) => {
                    "within each key".to_owned()
                }
                Some(value @ Value::Expr(_)) => show(&value),
                Some(value) if spec.parts.is_empty() || value.is_off() => show(&value),
                None if spec.parts.is_empty() || spec.shape == Shape::Switch => {
                    spec.default.to_owned()
                }
                _ => parts(node, spec),
            };
            let origin = if node.options.get(spec.opt).is_some() {
                ""
            } else {
                " (default)"
            };
            (spec.name, text + origin)
        })
}

fn parts(node: &Node, spec: &Spec) -> String {
    let part = |part: &Spec| {
        Some(format!(
            "{} = {}",
            part.name,
            show(&node.effective_part(spec.opt, part.opt)?)
        ))
    };
    spec.parts
        .iter()
        .filter_map(part)
        .collect::<Vec<_>>()
        .join(", ")
}

pub(super) fn show(value: &Value) -> String {
    match value {
        Value::Flag => "true".to_owned(),
        Value::Bool(value) => value.to_string(),
        Value::Count(count) => count.to_string(),
        Value::Float(number) => number.to_string(),
        Value::Duration(duration) => time(duration.as_secs_f64()),
        Value::Rate { count, per } => format!("{count} in {}", time(per.as_secs_f64())),
        Value::Auto(parts) => {
            let max = parts.value(Opt::Max);
            format!(
                "auto, up to {}",
                max.map_or(AUTO_MAX.default.to_owned(), show)
            )
        }
        Value::Word(word) => (*word).to_owned(),
        Value::Text(text) => format!("{text:?}"),
        Value::Expr(expr) => format!("`{}`", expr.span().source_text().unwrap_or_default()),
        Value::Rules(rules) => rules
            .iter()
            .map(steadline_syntax::tree::show)
            .collect::<Vec<_>>()
            .join(", "),
        Value::Backoff(backoff) if backoff.curve.parts().is_empty() => {
            backoff.curve.name().to_owned()
        }
        Value::Backoff(backoff) => format!(
            "{}({})",
            backoff.curve.name(),
            show(&Value::Group(backoff.parts.clone()))
        ),
        Value::Group(parts) => {
            let parts = parts
                .iter()
                .map(|part| format!("{} = {}", part.spec.name, show(&part.value)));
            parts.collect::<Vec<_>>().join(", ")
        }
    }
}

/// As an attribute would have it: `200ms`, `1.5s`, `1h30m`.
pub(super) fn time(seconds: f64) -> String {
    if seconds == 0.0 {
        return "0s".to_owned();
    }
    if seconds < 1.0 {
        return format!("{:?}", Duration::from_secs_f64(seconds));
    }
    let millis = (seconds * 1e3).round();
    let fields = [
        ((millis / 3.6e6).floor(), "h"),
        ((millis % 3.6e6 / 6e4).floor(), "m"),
        (millis % 6e4 / 1e3, "s"),
    ];
    fields
        .iter()
        .filter(|(amount, _)| *amount > 0.0)
        .map(|(amount, unit)| format!("{amount}{unit}"))
        .collect()
}
