//! A node's options as a constant, and the checks that the compiler runs on it.

use proc_macro2::{Ident, Span, TokenStream};
use quote::{quote, quote_spanned};
use steadline_syntax::function::{Returns, Role};
use steadline_syntax::options::{Setting, Value};
use steadline_syntax::{Kind, Region};

use super::Input;
use super::returns::is_result;
use crate::paths::{generated_at, local, local_at};
use crate::values::Values;

/// Statements that define the variable `__options`.
///
/// Each check is a constant item, since `cargo check` evaluates no other kind and each reports its
/// own error. An item cannot name `Self` or a generic parameter, so such values are checked in an
/// inline constant, when the node is built. One that calls a function is computed by the
/// constructor, and checked with those that methods set.
pub(super) fn define(input: &Input<'_>) -> TokenStream {
    let (runtime, options) = (&input.runtime, local("options"));
    let (mut fixed, mut fixed_checks) = (facts(input), Vec::new());
    let (mut generic, mut generic_checks) = (TokenStream::new(), Vec::new());
    let mut computed = TokenStream::new();
    for setting in input.node.options.iter() {
        // `dead_letter` is a part of the node's type.
        let Some(value) = Values(runtime)
            .field(setting)
            .filter(|_| !setting.value.is_word("dead_letter"))
        else {
            continue;
        };
        if let Value::Auto(_) = setting.value {
            fixed.extend(quote!(auto_concurrency: true,));
        }
        let name = Ident::new(setting.spec.name, generated_at(setting.key));
        if setting.is_computed() {
            computed.extend(quote!(#name: #value,));
        } else if input.original.is_generic(&value) {
            generic.extend(quote!(#name: #value,));
            generic_checks.extend(checks(setting, |at| local_at("options", at)));
        } else {
            fixed.extend(quote!(#name: #value,));
            fixed_checks.extend(checks(setting, |at| Ident::new("__OPTIONS", at)));
        }
    }

    let ty = quote!(#runtime::expansion::Options);
    if fixed_checks.is_empty() && generic.is_empty() {
        return quote!(let #options = #ty { #fixed #computed ..#ty::DEFAULT };);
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
    let value = match computed.is_empty() {
        true => value,
        false => quote!(#ty { #computed ..#value }),
    };
    quote! {
        const __OPTIONS: #ty = #ty { #fixed ..#ty::DEFAULT };
        #(const _: () = #fixed_checks;)*
        let #options = #value;
    }
}

/// The fields that describe the function itself.
fn facts(input: &Input<'_>) -> TokenStream {
    let (node, function) = (input.node, &input.node.function);
    let plain = !function.is_async();
    let on_thread = (plain && node.kind == Kind::Source).then(|| quote!(blocking: true,));
    let is_plain = matches!(function.returns, Returns::Plain(_));
    let infallible = match is_result(input, &function.returns) {
        _ if node.each_result().is_some_and(|it| it.may_be_result()) => quote!(false),
        Some(is_result) => quote!(!#is_result),
        None => quote!(#is_plain),
    };
    let exclusive = function.roles.iter().any(Role::is_exclusive);
    let is_optional = |role: &Role| matches!(role, Role::RightItem { optional: true, .. });
    let left_join = function
        .roles
        .iter()
        .any(is_optional)
        .then(|| quote!(left_join: true,));
    quote!(#on_thread #left_join plain: #plain, infallible: #infallible, exclusive: #exclusive,)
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
