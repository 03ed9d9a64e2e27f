//! Options that are written outside the program: in a TOML file, or in the environment.
//!
//! Each is put back into the form that it has in an attribute, and read by the same parser.

use std::cell::Cell;
use std::collections::BTreeMap;

use syn::Expr;
use toml::de::{DeTable, DeValue};

use super::lookup::Scope;
use super::{OPTIONS, Opt, Setting, Settings, Shape, Spec, Value, entry};
use crate::spelling::{closest, code_list};
use crate::{Diagnostic, Kind};

/// The rest decide what the program computes, or what a crash may repeat.
const TUNABLE: &[Opt] = &[
    Opt::Concurrency,
    Opt::RateLimit,
    Opt::Quota,
    Opt::Window,
    Opt::ItemRetry,
    Opt::NodeRestart,
    Opt::NodeRetry,
    Opt::CircuitBreaker,
    Opt::OnItemFailure,
    Opt::MaxFailures,
    Opt::MaxWait,
    Opt::Timeout,
    Opt::Deadline,
    Opt::Batch,
    Opt::Linger,
    Opt::MaxBytes,
    Opt::MaxState,
];

/// An attribute names a value of the type `Quota`, where an operator gives its limits.
const QUOTA: Spec = Spec::new(Opt::Quota, Shape::Word, "").parts(&[
    Spec::new(Opt::Calls, Shape::Rate, r#""500/m""#).aliases(&["requests"]),
    Spec::new(Opt::Units, Shape::Rate, r#""90000/m""#).aliases(&["tokens"]),
    // A count has only 32 bits.
    Spec::new(Opt::Budget, Shape::Float, "20000000"),
]);

/// The parser recurses, and no value is nearly this long.
const LONGEST_VALUE: usize = 100;

/// A node of the job: its name, and its kind unless it is a step such as `map`.
pub type Target<'a> = (&'a str, Option<Kind>);

/// The value of one option, or of one part of an option.
pub struct Assignment {
    /// Where it is written, and for which node, as an error begins.
    pub place: String,
    /// The node's place among the targets.
    pub node: usize,
    /// The option.
    pub option: Opt,
    /// The part. `item_retry = 5` has the part `retries`, and `= off` sets that to 0.
    pub part: Option<Opt>,
    /// A literal, a word, `auto` or a backoff.
    pub value: Value,
}

/// A value, and the keys that lead to it.
struct Leaf {
    place: String,
    keys: Vec<String>,
    value: String,
}

/// Reads the file called `name`, and says too whether it pauses the job.
pub fn from_toml(
    name: &str,
    text: &str,
    nodes: &[Target<'_>],
) -> Result<(Vec<Assignment>, bool), String> {
    let starts = Vec::from_iter(text.match_indices('\n').map(|it| it.0));
    let place = |at| format!("{name}, line {}", starts.partition_point(|&it| it < at) + 1);
    let table = DeTable::parse(text).map_err(|error| {
        let at = error.span().map_or(0, |it| it.start);
        format!("{}: {}", place(at), error.message())
    })?;
    let (mut tables, mut leaves) = (vec![(Vec::new(), table.get_ref())], Vec::new());
    while let Some((path, table)) = tables.pop() {
        for (key, value) in table {
            let keys = [&path[..], &[key.get_ref().to_string()]].concat();
            let text = match value.get_ref() {
                DeValue::Table(table) => {
                    tables.push((keys, table));
                    continue;
                }
                DeValue::String(text) => text,
                _ => text[value.span()].trim_start_matches('+'),
            };
            leaves.push((key.span().start, keys, text.to_owned()));
        }
    }
    leaves.sort();

    let (mut found, mut is_paused) = (Vec::new(), false);
    for (at, keys, value) in leaves {
        let place = place(at);
        if let [key] = &keys[..] {
            is_paused = pauses(key, &value).map_err(|it| format!("{place}: {it}"))?;
            continue;
        }
        // `[orders.csv]` is a table within a table, and is meant as one name.
        let named = |length| {
            let name = keys[..length].join(".");
            Some((nodes.iter().position(|it| it.0 == name)?, length))
        };
        let Some((node, length)) = (1..keys.len()).rev().find_map(named) else {
            let is_option = |key: &String| OPTIONS.iter().any(|it| it.name == key);
            let length = keys[1..].iter().position(is_option).unwrap_or(0) + 1;
            let names = Vec::from_iter(nodes.iter().map(|it| it.0));
            return Err(no_node(&place, &keys[..length].join("."), &names));
        };
        let keys = keys[length..].to_vec();
        found.push((node, Leaf { place, keys, value }));
    }
    Ok((read(found, nodes)?, is_paused))
}

fn pauses(key: &str, value: &str) -> Result<bool, String> {
    match closest(key, ["paused"]) {
        Some(_) if key != "paused" => {
            Err(format!("there is no `{key}`\nhelp: did you mean `paused`?"))
        }
        Some(_) => (value.parse()).map_err(|_| "`paused` takes `true` or `false`".to_owned()),
        None => Err(format!(
            "`{key}` belongs to no node\nhelp: put it under the node's name, as in `[price]`"
        )),
    }
}

/// Reads the variables `PREFIX__NODE__OPTION` and `PREFIX__NODE__OPTION__PART`, given with what
/// follows `PREFIX__` in their names.
pub fn from_env(
    prefix: &str,
    variables: &[(String, String)],
    nodes: &[Target<'_>],
) -> Result<Vec<Assignment>, String> {
    let names = Vec::from_iter(nodes.iter().map(|it| word(it.0).to_lowercase()));
    let mut found = Vec::new();
    for (name, value) in variables {
        let (place, value) = (format!("{prefix}__{name}"), value.clone());
        let mut keys = Vec::from_iter(name.to_lowercase().split("__").map(str::to_owned));
        let name = keys.remove(0);
        match Vec::from_iter((0..names.len()).filter(|&it| names[it] == name))[..] {
            _ if keys.is_empty() => {
                return Err(format!("{place}: write `{prefix}__NODE__OPTION`"));
            }
            [] => {
                return Err(no_node(
                    &place,
                    &name,
                    &Vec::from_iter(names.iter().map(|it| &**it)),
                ));
            }
            [node] => found.push((node, Leaf { place, keys, value })),
            ref several => {
                let several = code_list(several.iter().map(|&it| nodes[it].0), "or");
                return Err(format!("{place}: this could be {several}; use a file"));
            }
        }
    }
    read(found, nodes)
}

/// `name` with one `_` for each run of characters that a name cannot hold.
fn word(name: &str) -> String {
    let parts = name.split(|it: char| !it.is_alphanumeric());
    Vec::from_iter(parts.filter(|it| !it.is_empty())).join("_")
}

fn no_node(place: &str, name: &str, names: &[&str]) -> String {
    let help = match closest(name, names.iter().copied()) {
        Some(meant) => format!("did you mean `{meant}`?"),
        None => format!("it has {}", code_list(names, "and")),
    };
    format!("{place}: the job has no node `{name}`\nhelp: {help}")
}

fn read(found: Vec<(usize, Leaf)>, nodes: &[Target<'_>]) -> Result<Vec<Assignment>, String> {
    let mut options = BTreeMap::<_, Vec<Leaf>>::new();
    for (node, leaf) in found {
        let option = (node, word(&leaf.keys[0]), leaf.keys.len() > 1);
        options.entry(option).or_default().push(leaf);
    }
    let mut assignments = Vec::new();
    for ((node, key, _), leaves) in options {
        let place = format!("{}: `{}`", leaves[0].place, nodes[node].0);
        let kind = (nodes[node].1).ok_or_else(|| format!("{place} is a step, and has no options"));
        let setting = parse(kind?, &key, &leaves).map_err(|it| format!("{place}: {it}"))?;
        assignments.extend(parts(&setting).into_iter().map(|(part, value)| Assignment {
            place: place.clone(),
            node,
            option: setting.spec.opt,
            part,
            value,
        }));
    }
    Ok(assignments)
}

fn parse(kind: Kind, key: &str, leaves: &[Leaf]) -> Result<Setting, String> {
    let part = |leaf: &Leaf| match &leaf.keys[1..] {
        [part] => Ok(format!("{} = {}", word(part), expression(&leaf.value))),
        _ => Err(format!(
            "`{}` has no parts\nhelp: a backoff is one string, as in `backoff = 'exponential(\"1s\", max = \"30s\")'`",
            leaf.keys[1]
        )),
    };
    let written = match leaves {
        [leaf, ..] if leaf.keys.len() > 1 => {
            let parts = Result::<Vec<_>, _>::from_iter(leaves.iter().map(part))?;
            format!("{key}({})", parts.join(", "))
        }
        [leaf] if key == Opt::CircuitBreaker.name() && leaf.value == "true" => key.to_owned(),
        [leaf] => format!("{key} = {}", expression(&leaf.value)),
        _ => return Err(format!("`{key}` is set twice")),
    };
    let (mut settings, mut errors) = (Settings::default(), Vec::new());
    let tokens = (written.parse()).map_err(|_| "expected the name of an option".to_owned())?;
    for entry in entry::split(tokens, &mut errors) {
        let spec = (Scope::Attribute(kind).find(&entry)).map_err(|it| worded(*it.error))?;
        match spec.opt {
            Opt::Quota if leaves[0].keys.len() > 1 => settings.add(&QUOTA, &entry, &mut errors),
            Opt::Quota => return Err("set `quota.calls`, `quota.units` or `quota.budget`".into()),
            opt if TUNABLE.contains(&opt) => settings.add(spec, &entry, &mut errors),
            _ => {
                let all = Spec::of(kind).filter(|it| TUNABLE.contains(&it.opt));
                let all = code_list(all.map(|it| it.name), "and");
                return Err(format!(
                    "only the program can set `{key}`\nhelp: from outside, it takes {all}"
                ));
            }
        }
    }
    if let Some(error) = errors.into_iter().next() {
        return Err(worded(error));
    }
    let names_code = Cell::new(false);
    settings.fold(&|_| {
        names_code.set(true);
        None
    });
    let setting = settings.valid.pop().filter(|_| !names_code.get());
    setting.ok_or_else(|| format!("`{key}` takes a plain value, and no constant or function"))
}

/// A number, a word or a call as it stands, and any other text as a string.
fn expression(text: &str) -> String {
    let text = text.trim();
    let is_plain = |it: char| it.is_alphanumeric() || "_.,=\"() -".contains(it);
    let is_small = text.len() <= LONGEST_VALUE && text.matches(['(', '-']).count() <= 1;
    let parsed = (is_small && text.chars().all(is_plain)).then(|| syn::parse_str(text));
    match parsed {
        Some(Ok(Expr::Lit(it))) if it.lit.suffix().is_empty() => text.to_owned(),
        Some(Ok(Expr::Path(_) | Expr::Call(_))) if !text.starts_with(char::is_uppercase) => {
            text.to_owned()
        }
        _ if text.starts_with('-') && text.parse::<f64>().is_ok_and(f64::is_finite) => {
            text.to_owned()
        }
        _ => format!("{text:?}"),
    }
}

/// The error without what holds only in an attribute.
fn worded(mut error: Diagnostic) -> String {
    error.notes.retain(|it| !it.contains("constant"));
    let help = error.help.as_deref().unwrap_or_default();
    let has_parts = |it: &&Spec| !it.parts.is_empty() && help.contains(&format!("`{}(", it.name));
    if let Some(Spec { name, .. }) = OPTIONS.iter().find(has_parts) {
        error = error.note(format!(
            "outside an attribute, `{name}(a = 1)` is `{name}.a = 1`"
        ));
    }
    error.to_string()
}

fn parts(setting: &Setting) -> Vec<(Option<Opt>, Value)> {
    let counted = setting.spec.shape == Shape::Count;
    let first = setting.spec.parts.first().filter(|_| counted);
    match (&setting.value, first) {
        (Value::Group(parts), _) => {
            Vec::from_iter(parts.iter().map(|it| (Some(it.spec.opt), it.value.clone())))
        }
        (Value::Word(_), Some(first)) => vec![(Some(first.opt), Value::Count(0))],
        (value, first) => vec![(first.map(|it| it.opt), value.clone())],
    }
}
