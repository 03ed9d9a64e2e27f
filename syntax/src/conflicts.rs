//! Options that are well formed, but at odds with each other or with the function.

use std::mem;

use proc_macro2::Span;

use crate::options::{Need, Setting, Value};
use crate::tree::show;
use crate::{Diagnostic, Kind, Node, Opt, Region};

/// Reports each conflict, and drops the option that causes it.
pub(crate) fn resolve(node: &mut Node, errors: &mut Vec<Diagnostic>) {
    if node.kind == Kind::Edge && !node.options.mentions(Opt::Idempotent) {
        errors.push(missing_idempotent());
    }
    let conflicts: Vec<_> = (node.options.iter())
        .filter_map(|setting| Some((setting.spec, conflict(node, setting)?)))
        .collect();
    let mut cannot_fail = false;
    for (spec, error) in conflicts {
        node.options.remove(spec.opt);
        // One change to the return type serves every option that needs a failure.
        if !matches!(spec.needs, Some(Need::Failure)) || !mem::replace(&mut cannot_fail, true) {
            errors.push(error);
        }
    }
}

fn conflict(node: &Node, setting: &Setting) -> Option<Diagnostic> {
    if setting.value.is_off() {
        return None;
    }
    if let Some(error) = names_a_variable(node, setting) {
        return Some(error);
    }
    match setting.spec.needs? {
        Need::Async => needs_async(node, setting),
        Need::Batch => needs_batch(node, setting),
        Need::Bytes => needs_bytes(node, setting),
        Need::NoKey => needs_no_key(node, setting),
        Need::Deadline => needs_deadline(node, setting),
        Need::Failure => needs_failure(node, setting),
        Need::PlainFn => needs_plain_fn(node, setting),
        Need::SharedState => needs_shared_state(node, setting),
        Need::Slice => needs_slice(node, setting).or_else(|| needs_results(node)),
    }
}

fn names_a_variable(node: &Node, setting: &Setting) -> Option<Diagnostic> {
    let (variable, name) = (setting.variable()?, setting.spec.name);
    let message = format!("`{name}` cannot be set from the variable `{variable}`");
    let help = match node.kind {
        Kind::Edge => {
            "set it on a `ReadPolicy` or a `WritePolicy`, and name that with `using`".into()
        }
        _ => format!(
            "set it where the node is made: `{}(..).{name}(..)`",
            node.function.sig.ident
        ),
    };
    let error = Diagnostic::new(setting.value_region, message);
    Some(
        error
            .note("an attribute sees only constants and functions")
            .help(help),
    )
}

fn missing_idempotent() -> Diagnostic {
    Diagnostic::new(
        Span::call_site(),
        "an edge must say whether it is `idempotent`",
    )
    .note(
        "a call that times out may still have taken effect, and only you know whether a repeat is \
         harmless",
    )
    .help(
        "write one of these:\n\
             #[edge(idempotent = true)]   // a read, an upsert, a write with a key\n\
             #[edge(idempotent = false)]  // repeated only when it surely had no effect",
    )
}

fn needs_batch(node: &Node, setting: &Setting) -> Option<Diagnostic> {
    let name = setting.spec.name;
    (!node.options.mentions(Opt::Batch)).then(|| {
        Diagnostic::new(setting.region(), format!("`{name}` needs `batch`"))
            .note(format!(
                "without `batch`, a {} is given each item alone and at once",
                node.kind
            ))
            .help(format!(
                "add `batch = 500` and take the items as `&[T]`, or remove `{name}`"
            ))
    })
}

fn needs_bytes(node: &Node, setting: &Setting) -> Option<Diagnostic> {
    (!node.options.mentions(Opt::Bytes)).then(|| {
        Diagnostic::new(setting.region(), "`max_bytes` needs `bytes`")
            .note("only you know how much memory an item holds")
            .help("add `bytes = size`, which names a `fn size(item: &T) -> usize`")
    })
}

fn needs_no_key(node: &Node, setting: &Setting) -> Option<Diagnostic> {
    let is_ordered = matches!(setting.value, Value::Bool(true));
    (is_ordered && node.options.mentions(Opt::OrderBy)).then(|| {
        Diagnostic::new(
            setting.region(),
            "`ordered = true` cannot be used with `order_by`",
        )
        .note("one key that is stuck would hold back the results of all the others")
        .help("remove `ordered`; each key's results still leave in order")
    })
}

fn needs_results(node: &Node) -> Option<Diagnostic> {
    let function = &node.function;
    let lacks =
        node.kind == Kind::Transform && function.supported && function.batch_result().is_none();
    lacks.then(|| {
        let output = function.returns.output();
        let region = output.map_or(function.sig.ident.span().into(), Region::of);
        Diagnostic::new(region, "a transform with `batch` must return a `Vec`, with a result for each item")
            .note("the next node is given the results singly")
            .help("return `Vec<T>` or `Vec<Result<T, E>>`, in a `Result` if the whole call can fail; to make one value of many items, put `.batch(size, linger)` before a transform that has no `batch`")
    })
}

fn needs_deadline(node: &Node, setting: &Setting) -> Option<Diagnostic> {
    let bounded = node.options.mentions(Opt::Deadline) || node.options.mentions(Opt::Using);
    (setting.value.is_word("forever") && !bounded).then(|| {
        Diagnostic::new(setting.region(), "`retries = forever` needs a `deadline`")
            .note("without one, a service that never comes back would hang the run in silence")
            .help("write `retries = forever, deadline = \"10m\"`")
    })
}

fn needs_async(node: &Node, setting: &Setting) -> Option<Diagnostic> {
    (!node.function.is_async()).then(|| {
        Diagnostic::new(setting.region(), "`timeout` needs an `async fn`")
            .note("a call can be cut off only at an `.await`, and a plain function has none")
            .help(format!(
                "write `async fn {}`, or set the timeout on the blocking client that it calls",
                node.function.sig.ident
            ))
    })
}

fn needs_plain_fn(node: &Node, setting: &Setting) -> Option<Diagnostic> {
    node.function.is_async().then(|| {
        Diagnostic::new(setting.region(), "`blocking` needs a plain `fn`")
            .note(
                "`blocking` moves each call to a thread where it may block, and nothing awaits \
                 there",
            )
            .help(
                "remove `async`, or remove `blocking` and wrap the blocking part in \
                 `tokio::task::spawn_blocking`",
            )
    })
}

fn needs_shared_state(node: &Node, setting: &Setting) -> Option<Diagnostic> {
    let (value, calls) = match setting.value {
        Value::Count(calls @ 2..) => (calls.to_string(), calls.to_string()),
        Value::Auto(_) => ("auto".to_owned(), "several".to_owned()),
        _ => return None,
    };
    let (exclusive, _) = node
        .function
        .params()
        .find(|(_, role)| role.is_exclusive())?;
    let exclusive = show(exclusive);
    let message = format!("`concurrency = {value}` cannot be used with `{exclusive}`");
    Some(
        Diagnostic::new(setting.region(), message)
            .note(format!(
                "{calls} calls would run at once, and only one can hold a `&mut`"
            ))
            .help(
                "take it by `&`, with a `Mutex` or an atomic around what changes, or remove \
                 `concurrency`",
            ),
    )
}

fn needs_slice(node: &Node, setting: &Setting) -> Option<Diagnostic> {
    let function = &node.function;
    let item = function.item()?;
    (function.supported && function.batch_element().is_none()).then(|| {
        let item = show(item);
        Diagnostic::new(
            setting.region(),
            format!(
                "`batch` gives a {} many items at once, but this one takes a single `{item}`",
                node.kind
            ),
        )
        .help(format!(
            "take `&[{item}]` (or `Vec<{item}>`, to own them), or remove `batch`"
        ))
    })
}

fn needs_failure(node: &Node, setting: &Setting) -> Option<Diagnostic> {
    let output = node.function.returns.output()?;
    let (name, function, output) = (setting.spec.name, &node.function.sig.ident, show(output));
    (!node.can_fail()).then(|| {
        Diagnostic::new(
            setting.region(),
            format!("`{name}` has no failure to act on: `{function}` cannot fail"),
        )
        .note(format!("it returns `{output}`, which is not a `Result`"))
        .help(format!("return `Result<{output}, E>`, or remove `{name}`"))
    })
}
