//! Options that are well formed, but at odds with each other or with the function.

use proc_macro2::Span;

use crate::function::Role;
use crate::options::{Setting, Value};
use crate::syntax::show;
use crate::{Diagnostic, Kind, Node};

/// Reports each conflict, and drops the option that causes it.
pub(crate) fn resolve(node: &mut Node, errors: &mut Vec<Diagnostic>) {
    if node.kind == Kind::Edge && !node.options.mentions("idempotent") {
        errors.push(missing_idempotent());
    }
    let conflicts: Vec<_> = (node.options.iter())
        .filter_map(|setting| Some((setting.spec.name, conflict(node, setting)?)))
        .collect();
    for (name, error) in conflicts {
        node.options.remove(name);
        errors.push(error);
    }
}

fn conflict(node: &Node, setting: &Setting) -> Option<Diagnostic> {
    if setting.value.is_off() {
        return None;
    }
    match setting.spec.name {
        "linger" | "split" => needs_batch(node, setting),
        "retries" => needs_deadline(node, setting),
        "timeout" => needs_async(node, setting),
        "blocking" => needs_plain_fn(node, setting),
        "concurrency" => needs_shared_state(node, setting),
        "batch" => needs_slice(node, setting),
        "item_retry" | "node_restart" | "node_retry" | "circuit_breaker" | "on_item_failure"
        | "max_failures" | "classifier" => needs_failure(node, setting),
        _ => None,
    }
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
    (!node.options.mentions("batch")).then(|| {
        Diagnostic::new(setting.region(), format!("`{name}` needs `batch`"))
            .note("without `batch`, a sink is given each item alone and at once")
            .help(format!(
                "add `batch = 500` and take the items as `&[T]`, or remove `{name}`"
            ))
    })
}

fn needs_deadline(node: &Node, setting: &Setting) -> Option<Diagnostic> {
    let bounded = node.options.mentions("deadline") || node.options.mentions("using");
    (setting.value.is_word("forever") && !bounded).then(|| {
        Diagnostic::new(setting.region(), "`retries = forever` needs a `deadline`")
            .note("without one, a service that never comes back would hang the run in silence")
            .help("write `retries = forever, deadline = \"10m\"`")
    })
}

fn needs_async(node: &Node, setting: &Setting) -> Option<Diagnostic> {
    (!node.function.is_async() && node.kind != Kind::Edge).then(|| {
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
    let Value::Count(calls @ 2..) = setting.value else {
        return None;
    };
    let exclusive = node
        .function
        .params()
        .find_map(|(input, role)| match role {
            Role::ExclusiveSelf
            | Role::Exclusive(_)
            | Role::Setup {
                exclusive: true, ..
            } => Some(show(input)),
            _ => None,
        })?;
    let message = format!("`concurrency = {calls}` cannot be used with `{exclusive}`");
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
                "`batch` gives a sink many items at once, but this one takes a single `{item}`"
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
