//! A node's options as a constant, and the checks that the compiler runs on it.

use proc_macro2::{Delimiter, Group, Ident, TokenStream};
use quote::{ToTokens, quote, quote_spanned};
use steadline_lints::function::{Returns, Role};
use steadline_lints::options::{Setting, Value};
use steadline_lints::{Kind, Node, Region};

use crate::paths::{Runtime, generated_at, local, mentions};
use crate::values::Values;

/// Statements that define the variable `__options`.
pub(super) fn define(node: &Node, runtime: &Runtime) -> TokenStream {
    let (mut constant, mut dependent, mut checks) = (Vec::new(), Vec::new(), Vec::new());
    for setting in node.options.iter() {
        let Some(value) = field(setting, &Values(runtime)) else {
            continue;
        };
        let name = Ident::new(setting.spec.name, generated_at(setting.key));
        // A constant item cannot name `Self` or a generic parameter; such a value waits for the run.
        if mentions(value.clone(), &|ident| {
            super::is_generic(&node.function, ident)
        }) {
            dependent.push(quote!(#name: #value));
        } else {
            constant.push(quote!(#name: #value));
            checks.push(check(setting));
        }
    }

    let function = &node.function;
    let plain = !function.is_async();
    let on_thread = (plain && node.kind == Kind::Source).then(|| quote!(blocking: true,));
    let infallible = matches!(function.returns, Returns::Plain(_));
    let exclusive = function.roles.iter().any(|role| {
        matches!(
            role,
            Role::Exclusive(_)
                | Role::ExclusiveSelf
                | Role::Setup {
                    exclusive: true,
                    ..
                }
        )
    });
    let (options, ty) = (local("options"), quote!(#runtime::expansion::Options));
    quote! {
        const __OPTIONS: #ty = #ty {
            #(#constant,)*
            #on_thread
            plain: #plain,
            infallible: #infallible,
            exclusive: #exclusive,
            ..#ty::DEFAULT
        };
        #(#checks)*
        let #options = #ty { #(#dependent,)* ..__OPTIONS };
    }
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
        "rate_limit" | "window" => some(values.simple(setting)),
        "on_item_failure" if setting.value.is_word("dead_letter") => return None,
        "classifier" | "policy" | "name" | "allow" | "crate" => return None,
        _ => values.simple(setting),
    })
}

/// Runs the runtime's own validation, so that each problem is reported on the tokens that cause it.
fn check(setting: &Setting) -> TokenStream {
    if matches!(setting.value, Value::Flag | Value::Bool(_) | Value::Word(_)) {
        return TokenStream::new();
    }
    let name = setting.spec.name;
    let Value::Group(parts) = &setting.value else {
        return assertion(name, &[], setting.value_region);
    };
    let path = |part: &Setting| format!("{name}.{}", part.spec.name);
    let written: Vec<_> = parts.iter().map(path).collect();
    let mut checks = assertion(name, &written, setting.region());
    checks.extend(
        parts
            .iter()
            .map(|part| assertion(&path(part), &[], part.value_region)),
    );
    checks
}

fn assertion(path: &str, except: &[String], region: Region) -> TokenStream {
    let problem = local("problem");
    let mut arguments = Group::new(Delimiter::Parenthesis, quote!("{}", #problem));
    arguments.set_span(region.end);
    let mut panic = quote_spanned!(region.start=> ::core::panic!);
    arguments.to_tokens(&mut panic);
    quote! {
        const _: () = if let ::core::option::Option::Some(#problem) =
            __OPTIONS.problem(#path, &[#(#except),*])
        {
            #panic
        };
    }
}
