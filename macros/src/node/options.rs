//! A node's options as a constant, and the checks that the compiler runs on it.

use proc_macro2::{Ident, Span, TokenStream};
use quote::{quote, quote_spanned};
use steadline_lints::function::{Returns, Role};
use steadline_lints::options::{Setting, Value};
use steadline_lints::{Kind, Node, Region};

use super::Input;
use crate::paths::{generated_at, local, local_at};
use crate::values::Values;

/// Statements that define the variable `__options`.
///
/// Each check is a constant item, since `cargo check` evaluates no other kind and each reports its
/// own error. An item cannot name `Self` or a generic parameter, so such values are checked in an
/// inline constant, when the node is built.
pub(super) fn define(input: &Input<'_>) -> TokenStream {
    let (runtime, options) = (&input.runtime, local("options"));
    let (mut fixed, mut fixed_checks) = (facts(input.node), Vec::new());
    let (mut generic, mut generic_checks) = (TokenStream::new(), Vec::new());
    for setting in input.node.options.iter() {
        let Some(value) = field(setting, &Values(runtime)) else {
            continue;
        };
        let name = Ident::new(setting.spec.name, generated_at(setting.key));
        if input.original.is_generic(&value) {
            generic.extend(quote!(#name: #value,));
            generic_checks.extend(checks(setting, |at| local_at("options", at)));
        } else {
            fixed.extend(quote!(#name: #value,));
            fixed_checks.extend(checks(setting, |at| Ident::new("__OPTIONS", at)));
        }
    }

    let ty = quote!(#runtime::expansion::Options);
    if fixed_checks.is_empty() && generic.is_empty() {
        return quote!(let #options = #ty { #fixed ..#ty::DEFAULT };);
    }
    let value = match generic.is_empty() {
        true => quote!(__OPTIONS),
        false => quote! {
            const {
                let #options = #ty { #generic ..__OPTIONS };
                #(#generic_checks;)*
                #options
            }
        },
    };
    quote! {
        const __OPTIONS: #ty = #ty { #fixed ..#ty::DEFAULT };
        #(const _: () = #fixed_checks;)*
        let #options = #value;
    }
}

/// The fields that describe the function itself.
fn facts(node: &Node) -> TokenStream {
    let function = &node.function;
    let plain = !function.is_async();
    let on_thread = (plain && node.kind == Kind::Source).then(|| quote!(blocking: true,));
    let infallible = matches!(function.returns, Returns::Plain(_));
    let exclusive = function.roles.iter().any(|role| match role {
        Role::Setup { exclusive, .. } => *exclusive,
        _ => matches!(role, Role::Exclusive(_) | Role::ExclusiveSelf),
    });
    let is_optional = |role: &Role| matches!(role, Role::RightItem { optional: true, .. });
    let left_join = function
        .roles
        .iter()
        .any(is_optional)
        .then(|| quote!(left_join: true,));
    quote!(#on_thread #left_join plain: #plain, infallible: #infallible, exclusive: #exclusive,)
}

/// The value of the field of the same name, if the setting has one.
fn field(setting: &Setting, values: &Values<'_>) -> Option<TokenStream> {
    let some = |value| quote!(::core::option::Option::Some(#value));
    let unless_off = |value: &dyn Fn() -> TokenStream| match setting.value.is_off() {
        true => some(quote!(::core::option::Option::None)),
        false => some(some(value())),
    };
    Some(match setting.spec.name {
        "item_retry" | "node_restart" | "node_retry" => some(values.compound(setting)),
        "max_failures" => values.compound(setting),
        "circuit_breaker" => unless_off(&|| values.compound(setting)),
        "timeout" => unless_off(&|| values.simple(setting)),
        "rate_limit" | "window" | "count" | "period" => some(values.simple(setting)),
        "on_item_failure" if setting.value.is_word("dead_letter") => return None,
        "classifier" | "policy" | "name" | "allow" | "crate" => return None,
        _ => values.simple(setting),
    })
}

/// Calls of the runtime's own validation, placed so that a problem underlines its cause.
fn checks(setting: &Setting, options: fn(Span) -> Ident) -> Vec<TokenStream> {
    let check = |Region { start, end }, path: &str, except: &[String]| {
        // Both ends must have the same hygiene for the compiler to join them.
        let (options, end) = (options(start), options(end).span());
        quote_spanned!(end=> #options.assert_valid(#path, &[#(#except),*]))
    };
    let name = setting.spec.name;
    match &setting.value {
        _ if !has_range(&setting) => Vec::new(),
        Value::Group(parts) => {
            let path = |part: &Setting| format!("{name}.{}", part.spec.name);
            let parts: Vec<_> = parts.iter().filter(has_range).collect();
            let written: Vec<_> = parts.iter().copied().map(path).collect();
            let each =
                (parts.iter().zip(&written)).map(|(it, path)| check(it.value_region, path, &[]));
            each.chain([check(setting.region(), name, &written)])
                .collect()
        }
        _ => vec![check(setting.value_region, name, &[])],
    }
}

fn has_range(setting: &&Setting) -> bool {
    !matches!(setting.value, Value::Flag | Value::Bool(_) | Value::Word(_))
}
