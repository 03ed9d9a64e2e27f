//! Mistakes that only the compiler can find, each asserted at the user's own type.

use proc_macro2::TokenStream;
use quote::quote_spanned;
use steadline_lints::function::{Returns, Role};
use steadline_lints::options::{Settings, Value};
use steadline_lints::{Kind, Node, Region};

use crate::paths::{Runtime, generated_at};

pub(super) fn types(node: &Node, runtime: &Runtime) -> TokenStream {
    let mut checks = TokenStream::new();
    for role in &node.function.roles {
        if let Role::OwnedItem(ty) = role
            && needs_item_again(node)
        {
            let span = Region::of(ty).start;
            let runtime = runtime.at(span);
            checks.extend(
                quote_spanned!(generated_at(span)=> #runtime::expansion::must_clone::<#ty>();),
            );
        }
    }
    if let Returns::Plain(ty) = &node.function.returns {
        let span = Region::of(ty).start;
        let runtime = runtime.at(span);
        checks.extend(quote_spanned! {generated_at(span)=> {
            use #runtime::expansion::probes::*;
            #runtime::expansion::must_not_be_result((&#runtime::expansion::Probe::<#ty>::NEW).result());
        }});
    }
    checks
}

fn needs_item_again(node: &Node) -> bool {
    let options = &node.options;
    let can_fail =
        matches!(node.function.returns, Returns::Result { .. }) || options.is_on("timeout");
    let retries_by_default = node.kind == Kind::Transform && !options.mentions("item_retry");
    let pauses = match options.value("circuit_breaker") {
        Some(Value::Group(parts)) => parts
            .value("when_open")
            .is_some_and(|it| it.is_word("pause")),
        _ => false,
    };
    can_fail
        && (retries_by_default
            || repeats(options, "item_retry")
            || repeats(options, "node_restart")
            || pauses
            || options.is_on("split")
            || super::dead_letters(node))
}

fn repeats(options: &Settings, layer: &str) -> bool {
    options.get(layer).is_some_and(|setting| {
        let count = match &setting.value {
            Value::Group(parts) => parts.value(setting.spec.parts[0].name),
            value => Some(value),
        };
        !count.is_some_and(|count| count.is_off() || matches!(count, Value::Count(0)))
    })
}
